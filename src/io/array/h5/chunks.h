// The chunks that a box of a dataset touches. HDF5 reads each as it is stored, and any thread then
// unpacks it into the box. Only for a dataset whose `packing` is not AIRY_STORED_HDF5.
#pragma once

#include "io/array/h5/stack.h"

typedef struct {
  const int64_t *at, *size; // for each of the dataset's axes
  void *values;             // packed, in the stored byte order
} airy_h5_box;

typedef struct {
  int64_t number; // among the box's chunks
  void *stored;   // for `free`, even after a failure
  int64_t bytes;
} airy_h5_chunk;

int64_t airy_h5_chunks_count(const airy_h5_stack *stack, const airy_h5_box *box);

// Each is false if the chunk is missing, went without a filter, or is corrupt.
bool airy_h5_chunk_read(const airy_h5_stack *stack, const airy_h5_box *box, int64_t number,
                        airy_h5_chunk *chunk);
bool airy_h5_chunk_unpack(const airy_h5_stack *stack, const airy_h5_chunk *chunk,
                          const airy_h5_box *box, airy_cpu_level level, airy_frame_reader *reader);

// The same reading into the caller's room, for the chunk at a corner, which must have that length.
bool airy_h5_chunk_read_at(const airy_h5_stack *stack, const hsize_t *corner, int64_t bytes,
                           void *room);
