// The hot loops of frames' decoders, compiled for each CPU level.
#pragma once

#include "core/machine.h"

enum { AIRY_UNPACK_SLACK = 128 };

typedef struct airy_unpack_kernels {
  // Joins bit planes into `count` values, a multiple of 8. Reads up to the slack past the planes.
  void (*unshuffle_bits)(const uint8_t *planes, int64_t count, int value_bytes, void *values);

  // Decodes up to `count` of CBF's byte offsets, as far as they are whole before `end`. Moves *at
  // and *previous on, and returns how many.
  int64_t (*add_offsets)(const uint8_t **at, const uint8_t *end, uint64_t *previous, int64_t count,
                         int value_bytes, void *values);
} airy_unpack_kernels;

extern const airy_unpack_kernels AIRY_LEVEL_TABLES(airy_unpack);
