// The pixels that a virtual dataset's mappings cover. HDF5 gives its fill value for the others,
// such as those between a detector's modules, and that would pass for data.
#pragma once

#include "io/array/h5/stack.h"

enum { AIRY_H5_KEPT_PATCHES = 256 };

// Along a frame's rows and its columns, `count` runs of `block` pixels that start `stride` apart.
typedef struct {
  int64_t start[2], stride[2], count[2], block[2];
} airy_h5_patch;

// Starts zeroed. Free `uncovered`.
typedef struct {
  bool whole;         // a mapping covers all
  uint8_t *uncovered; // [row][column]; NULL until one covers a part
  int patches;        // those that were seen, as there may be a mapping for each frame of a module
  airy_h5_patch patch[AIRY_H5_KEPT_PATCHES];
} airy_h5_footprint;

// Adds a mapping's selection of the stack, and gives the pixels that it takes of a frame. One that
// is not regular counts as its bounds.
int airy_h5_footprint_add(airy_h5_footprint *footprint, const airy_h5_stack *stack, hid_t selection,
                          int64_t *pixels, airy_err *err);

// The pixels that any mapping covers.
int64_t airy_h5_footprint_pixels(const airy_h5_footprint *footprint, const airy_h5_stack *stack);
