// A dataset as a stack of frames: its last two axes are a frame, and any others count them.
#pragma once

#include "io/array/frame_list.h"
#include "io/hdf5/h5.h"

typedef struct {
  bool takes_missing_sources; // given by the caller; as in airy_h5_check_storage
  airy_h5_scope scope;
  hid_t dataset, space, layout;
  int rank;
  hsize_t shape[H5S_MAX_RANK];
  int64_t frames;
  airy_frame like; // what its frames share
  bool converted;  // as in airy_h5_number

  hsize_t chunk[H5S_MAX_RANK];
  int64_t depth;        // the frames that a chunk has parts of
  airy_storage packing; // of a chunk; AIRY_STORED_HDF5 unless we can unpack one
} airy_h5_stack;

// A dataset of numbers of any rank, without `frames`, `depth` or the size of `like`. Numbers of
// over 64 bits are refused, or taken as doubles.
int airy_h5_dataset_open(airy_pool *pool, hid_t file, const char *name, bool takes_wide_numbers,
                         airy_h5_stack *stack, airy_err *err);

// The type in which to ask HDF5 for the values, so that they come as `like` has them.
hid_t airy_h5_stack_type(airy_h5_stack *stack);

// As a stack of frames. Both calls follow links, and their names live in the pool. Release the
// scope even after a failure.
int airy_h5_stack_open(airy_pool *pool, hid_t file, const char *name, airy_h5_stack *stack,
                       airy_err *err);

// Where a frame starts. Returns how many come before it in its chunks.
int64_t airy_h5_stack_corner(const airy_h5_stack *stack, int64_t index, hsize_t *corner);

// What it takes to hold and unpack one chunk, or 0 if that is a frame's own reader's to count.
int64_t airy_h5_stack_chunk_bytes(const airy_h5_stack *stack);

// Of a dataset that is not virtual.
int airy_h5_stack_list(const airy_h5_stack *stack, airy_frame_list *list, airy_err *err);
