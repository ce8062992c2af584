#include "io/array/h5/chunks.h"

#include <stdlib.h>
#include <string.h>

#include "core/base.h"

static int64_t chunks_along(const airy_h5_stack *stack, const airy_h5_box *box, int axis) {
  int64_t side = (int64_t)stack->chunk[axis];
  return airy_div_up(box->at[axis] % side + box->size[axis], side);
}

int64_t airy_h5_chunks_count(const airy_h5_stack *stack, const airy_h5_box *box) {
  int64_t count = 1;
  for (int axis = 0; axis < stack->rank; axis++) count *= chunks_along(stack, box, axis);
  return count;
}

static void find_corner(const airy_h5_stack *stack, const airy_h5_box *box, int64_t number,
                        hsize_t *corner) {
  for (int axis = stack->rank - 1; axis >= 0; axis--) {
    int64_t along = chunks_along(stack, box, axis);
    corner[axis] = (box->at[axis] / stack->chunk[axis] + number % along) * stack->chunk[axis];
    number /= along;
  }
}

static int64_t stored_bytes(const airy_h5_stack *stack, const hsize_t *corner) {
  hsize_t bytes = 0;
  return H5Dget_chunk_storage_size(stack->dataset, corner, &bytes) < 0 ? 0 : (int64_t)bytes;
}

static bool read_stored(const airy_h5_stack *stack, const hsize_t *corner, int64_t bytes,
                        void *to) {
  uint32_t skipped_filters = 0;
  if (!bytes || !to) return false;
#if H5_VERSION_GE(2, 0, 0)
  size_t room = (size_t)bytes;
  herr_t status = H5Dread_chunk2(stack->dataset, H5P_DEFAULT, corner, &skipped_filters, to, &room);
#else
  herr_t status = H5Dread_chunk(stack->dataset, H5P_DEFAULT, corner, &skipped_filters, to);
#endif
  return status >= 0 && !skipped_filters;
}

bool airy_h5_chunk_read_at(const airy_h5_stack *stack, const hsize_t *corner, int64_t bytes,
                           void *room) {
  return stored_bytes(stack, corner) == bytes && read_stored(stack, corner, bytes, room);
}

bool airy_h5_chunk_read(const airy_h5_stack *stack, const airy_h5_box *box, int64_t number,
                        airy_h5_chunk *chunk) {
  hsize_t corner[H5S_MAX_RANK];
  find_corner(stack, box, number, corner);
  *chunk = (airy_h5_chunk){.number = number, .bytes = stored_bytes(stack, corner)};
  if (chunk->bytes) chunk->stored = malloc(chunk->bytes);
  return read_stored(stack, corner, chunk->bytes, chunk->stored);
}

// The number of the box's row that holds a row of the chunk, or -1. `within` is that row's place.
static int64_t row_in_box(int rank, const hsize_t *corner, const hsize_t *within,
                          const airy_h5_box *box) {
  int64_t row = 0;
  for (int axis = 0; axis < rank - 1; axis++) {
    int64_t index = (int64_t)(corner[axis] + within[axis]) - box->at[axis];
    if (index < 0 || index >= box->size[axis]) return -1;
    row = row * box->size[axis] + index;
  }
  return row;
}

bool airy_h5_chunk_unpack(const airy_h5_stack *stack, const airy_h5_chunk *chunk,
                          const airy_h5_box *box, airy_cpu_level level, airy_frame_reader *reader) {
  int last = stack->rank - 1;
  hsize_t corner[H5S_MAX_RANK] = {0}, within[H5S_MAX_RANK] = {0};
  airy_err ignored;
  airy_frame rows = {.path = "",
                     .rows = 1,
                     .columns = (int64_t)stack->chunk[last],
                     .type.bytes = stack->like.type.bytes,
                     .storage = stack->packing,
                     .bytes = chunk->bytes,
                     .memory = chunk->stored};
  for (int axis = 0; axis < last; axis++) rows.rows *= (int64_t)stack->chunk[axis];
  find_corner(stack, box, chunk->number, corner);
  int64_t size = rows.type.bytes, left = (int64_t)corner[last] - box->at[last];
  int64_t first = airy_max(left, 0), end = airy_min(left + rows.columns, box->size[last]);
  if (rows.storage == AIRY_STORED_PLAIN && rows.bytes != airy_frame_unpacked_bytes(&rows))
    return false;
  void *room = malloc(rows.columns * size);
  bool ok = room && !airy_frame_start(reader, &rows, level, &ignored);
  for (int64_t i = 0; ok && i < rows.rows; i++) {
    const void *values;
    int64_t row = row_in_box(stack->rank, corner, within, box);
    ok = !airy_frame_read(reader, rows.columns, room, &values, &ignored);
    if (ok && row >= 0)
      memcpy((char *)box->values + (row * box->size[last] + first) * size,
             (const char *)values + (first - left) * size, (end - first) * size);
    for (int axis = last - 1; axis >= 0; axis--) {
      if (++within[axis] < stack->chunk[axis]) break;
      within[axis] = 0;
    }
  }
  free(room);
  return ok;
}
