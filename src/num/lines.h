// Fourier transforms for convolutions, of lines whose points are whole vectors: [point][re,
// im][lane]. Each lane is a transform of its own, so that no step shuffles. They work in place,
// with the sign and scale of fft.h, and leave the frequencies in an order that only the inverse has
// to know.
#pragma once

#include "core/machine.h"

enum { AIRY_MOST_PASSES = 32, AIRY_WIDEST_RADIX = 12 };

typedef struct {
  int64_t length;
  int passes, radix[AIRY_MOST_PASSES];
  const void *roots; // airy_lines_roots of -1 / length, which the caller provides
} airy_lines_plan;

// The quickest plan for a length from `least` up, which has no prime factor over 5.
airy_lines_plan airy_lines_plan_for(int64_t least, int widest_radix);

int64_t airy_lines_frequency(const airy_lines_plan *plan, int64_t place);

// exp(2 pi i j turns) for each j below count, as [j][re, im].
void airy_lines_roots(airy_precision precision, int64_t count, double turns, void *roots);

// Memory that the caller will want next. Each butterfly prefetches a piece, so that arithmetic and
// memory are busy at once.
enum { AIRY_MOST_PREFETCHES = 1024 };
typedef struct {
  int count, issued;
  const char *address[AIRY_MOST_PREFETCHES];
} airy_prefetch_queue;

// The line is aligned to its vectors, which have the width of the CPU level.
typedef void airy_lines_transform(const airy_lines_plan *plan, void *line, bool inverse,
                                  airy_prefetch_queue *queue);
