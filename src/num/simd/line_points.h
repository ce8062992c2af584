// The points of lines.h, for files that are compiled for each CPU level with -DREAL=.
#pragma once

#include "gpu/kernels/prelude.h"
#include "num/lines.h"
#include "num/simd.h"

typedef AIRY_STRICT_VECTOR(REAL, AIRY_VECTOR_BYTES) airy_reals;
enum { AIRY_REALS = AIRY_VECTOR_BYTES / sizeof(REAL) };

#define LANES airy_reals
#include "gpu/kernels/butterflies.h"

// Larger pieces come in bursts, for which the arithmetic waits.
enum { AIRY_PREFETCH_BYTES = 8 * AIRY_VECTOR_BYTES };

static inline void airy_prefetch_add(airy_prefetch_queue *queue, const void *start, int64_t bytes) {
  int count = queue->count;
  for (int64_t at = 0; at < bytes && count < AIRY_MOST_PREFETCHES; at += AIRY_PREFETCH_BYTES)
    queue->address[count++] = (const char *)start + at;
  queue->count = count;
}

#define AIRY_IN_PRECISION(name) AIRY_AT_LEVEL(AIRY_JOIN(name, REAL))

airy_lines_transform AIRY_IN_PRECISION(airy_lines);
