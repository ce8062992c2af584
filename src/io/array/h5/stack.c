#include "io/array/h5/stack.h"

#include <inttypes.h>
#include <string.h>

#include "core/base.h"
#include "io/hdf5/filters.h"
#include "io/hdf5/links.h"
#include "io/hdf5/values.h"

// HDF5 finds a chunk's address by walking all the chunks, so it reads those of a long stack itself:
// where the walk would take longer than copying the frame.
enum { ADDRESSED_CHUNKS = 4096, BYTES_PER_STEP = 1024, MOST_FRAMES = 1 << 26 };

// Where the dataset really is, at the end of any links.
static int find_home(airy_pool *pool, airy_h5_stack *stack, airy_err *err) {
  int rc;
  char *name;
  const char *path = airy_h5_home(stack->dataset, pool);
  ssize_t name_length = H5Iget_name(stack->dataset, NULL, 0);
  HAVE_MEMORY(path);
  ALLOC(pool, name, name_length + 1);
  H5Iget_name(stack->dataset, name, name_length + 1);
  stack->like.path = path;
  stack->like.dataset = name;
done:
  return rc;
}

static bool holds_wide_numbers(airy_h5_stack *stack) {
  H5T_class_t kind = H5Tget_class(airy_h5_keep(&stack->scope, H5Dget_type(stack->dataset)));
  return kind == H5T_FLOAT || kind == H5T_INTEGER;
}

int airy_h5_dataset_open(airy_pool *pool, hid_t file, const char *name, bool takes_wide_numbers,
                         airy_h5_stack *stack, airy_err *err) {
  int rc;
  airy_h5_scope *scope = &stack->scope;
  airy_h5_number number;
  TRY(airy_h5_open_linked(file, name, scope, &stack->dataset, err));
  TRY(airy_h5_check_storage(stack->dataset, stack->takes_missing_sources, err));
  TRY(find_home(pool, stack, err));
  stack->space = airy_h5_keep(scope, H5Dget_space(stack->dataset));
  stack->layout = airy_h5_keep(scope, H5Dget_create_plist(stack->dataset));
  stack->rank = H5Sget_simple_extent_dims(stack->space, stack->shape, NULL);
  if (!airy_h5_number_of(stack->dataset, &number)) {
    NEED(takes_wide_numbers && holds_wide_numbers(stack), AIRY_EINPUT,
         "%s::%s holds neither integers nor floats of up to 64 bits", stack->like.path,
         stack->like.dataset);
    number = (airy_h5_number){.element = {.kind = AIRY_FLOAT, .bytes = 8}, .converted = true};
  }
  stack->like.type = number.element;
  stack->converted = number.converted;
  stack->packing = AIRY_STORED_HDF5;
  if (H5Pget_layout(stack->layout) != H5D_CHUNKED) goto done;
  H5Pget_chunk(stack->layout, stack->rank, stack->chunk);
  if (!stack->converted) stack->packing = airy_h5_packing(stack->layout, stack->like.type.bytes);
done:
  return rc;
}

hid_t airy_h5_stack_type(airy_h5_stack *stack) {
  return stack->converted ? airy_h5_native_type(stack->like.type)
                          : airy_h5_keep(&stack->scope, H5Dget_type(stack->dataset));
}

int airy_h5_stack_open(airy_pool *pool, hid_t file, const char *name, airy_h5_stack *stack,
                       airy_err *err) {
  int rc;
  airy_frame *like = &stack->like;
  TRY(airy_h5_dataset_open(pool, file, name, false, stack, err));
  NEED(stack->rank >= 2, AIRY_EINPUT, "%s::%s has %d axes, expected rows and columns at least",
       like->path, like->dataset, stack->rank);
  like->rows = (int64_t)(stack->shape[stack->rank - 2] & INT64_MAX);
  like->columns = (int64_t)(stack->shape[stack->rank - 1] & INT64_MAX);
  like->storage = AIRY_STORED_HDF5;
  like->needs_fetch = true;
  stack->frames = 1;
  for (int axis = 0; axis < stack->rank - 2; axis++)
    stack->frames = airy_times(stack->frames, (int64_t)(stack->shape[axis] & INT64_MAX));
  NEED(stack->frames <= MOST_FRAMES && airy_times(like->rows, like->columns) <= AIRY_MOST_PIXELS,
       AIRY_EINPUT,
       "%s::%s has %" PRId64 " frames of %" PRId64 " by %" PRId64
       ", expected at most %d of %d pixels",
       like->path, like->dataset, stack->frames, like->rows, like->columns, MOST_FRAMES,
       AIRY_MOST_PIXELS);
  stack->depth = stack->rank > 2 ? airy_max((int64_t)stack->chunk[stack->rank - 3], 1) : 1;
  for (int axis = 0; axis < stack->rank - 3; axis++)
    if (stack->chunk[axis] > 1) stack->packing = AIRY_STORED_HDF5;
  rc = airy_h5_check_filters(stack->dataset, err); // or each frame would pass for a corrupt one
done:
  return rc;
}

int64_t airy_h5_stack_corner(const airy_h5_stack *stack, int64_t index, hsize_t *corner) {
  int row = stack->rank - 2;
  corner[row] = corner[row + 1] = 0;
  for (int axis = row - 1; axis >= 0; index /= (int64_t)stack->shape[axis--])
    corner[axis] = index % stack->shape[axis];
  return row ? (int64_t)corner[row - 1] % stack->depth : 0;
}

// The stored bytes of the chunks that hold a frame, or 0 if any is missing.
static int64_t chunk_bytes(const airy_h5_stack *stack, hsize_t *corner) {
  const hsize_t *chunk = stack->chunk;
  int row = stack->rank - 2, column = row + 1;
  int64_t total = 0;
  for (int axis = 0; axis < row; axis++) corner[axis] -= corner[axis] % chunk[axis];
  for (corner[row] = 0; corner[row] < stack->shape[row]; corner[row] += chunk[row])
    for (corner[column] = 0; corner[column] < stack->shape[column];
         corner[column] += chunk[column]) {
      hsize_t bytes = 0;
      if (H5Dget_chunk_storage_size(stack->dataset, corner, &bytes) < 0 || !bytes) return 0;
      total += (int64_t)bytes;
    }
  corner[row] = corner[column] = 0;
  return total;
}

// Releases of HDF5 disagree on whether a chunk's address counts a user block.
static bool has_user_block(hid_t dataset) {
  airy_h5_scope scope = {0};
  hsize_t bytes = 0;
  hid_t file = airy_h5_keep(&scope, H5Iget_file_id(dataset));
  H5Pget_userblock(airy_h5_keep(&scope, H5Fget_create_plist(file)), &bytes);
  airy_h5_release(&scope);
  return bytes;
}

static bool has_a_chunk_a_frame(const airy_h5_stack *stack) {
  int row = stack->rank - 2;
  return stack->depth == 1 &&
         !memcmp(stack->chunk + row, stack->shape + row, 2 * sizeof *stack->chunk);
}

int64_t airy_h5_stack_chunk_bytes(const airy_h5_stack *stack) {
  bool by_hdf5 = stack->packing == AIRY_STORED_HDF5;
  if (!stack->chunk[0] || (has_a_chunk_a_frame(stack) && !by_hdf5)) return 0;
  int64_t bytes = stack->like.type.bytes;
  for (int axis = 0; axis < stack->rank; axis++)
    bytes = airy_times(bytes, (int64_t)stack->chunk[axis]);
  int copies = by_hdf5 ? 2 : airy_storage_copies(stack->packing);
  return copies * bytes +
         airy_min(bytes, (int64_t)(H5Dget_storage_size(stack->dataset) & INT64_MAX));
}

static int list_chunked(const airy_h5_stack *stack, airy_frame_list *list, airy_err *err) {
  int rc = AIRY_OK;
  hsize_t corner[H5S_MAX_RANK];
  airy_storage storage = has_a_chunk_a_frame(stack) ? stack->packing : AIRY_STORED_HDF5;
  bool addressed =
      storage != AIRY_STORED_HDF5 &&
      stack->frames <=
          airy_max(ADDRESSED_CHUNKS, airy_frame_unpacked_bytes(&stack->like) / BYTES_PER_STEP) &&
      !has_user_block(stack->dataset);
  int64_t bytes = 0;
  for (airy_frame f = stack->like; f.index < stack->frames; f.index++) {
    if (!airy_h5_stack_corner(stack, f.index, corner)) bytes = chunk_bytes(stack, corner);
    unsigned skipped_filters = 0;
    haddr_t address = HADDR_UNDEF;
    if (addressed && bytes)
      H5Dget_chunk_info_by_coord(stack->dataset, corner, &skipped_filters, &address, &(hsize_t){0});
    f.fault = bytes ? AIRY_FRAME_SOUND : AIRY_FRAME_UNWRITTEN;
    f.storage = skipped_filters ? AIRY_STORED_HDF5 : storage;
    f.needs_fetch = skipped_filters || address > INT64_MAX;
    f.offset = f.needs_fetch ? 0 : (int64_t)address;
    f.bytes = bytes;
    int64_t unpacked = airy_frame_unpacked_bytes(&f);
    bool too_short = stack->packing != AIRY_STORED_HDF5 &&
                     bytes < unpacked / airy_storage_most_ratio(stack->packing);
    if (bytes && (storage == AIRY_STORED_PLAIN ? bytes != unpacked : too_short))
      f.fault = AIRY_FRAME_CORRUPT;
    TRY(airy_frame_list_add(list, f, err));
  }
done:
  return rc;
}

// The most frames that what has been written can hold.
static int64_t room_for_frames(const airy_h5_stack *stack) {
  hsize_t chunks = H5Dget_storage_size(stack->dataset) > 0;
  if (H5Pget_layout(stack->layout) != H5D_CHUNKED) return chunks ? stack->frames : 0;
  H5Dget_num_chunks(stack->dataset, stack->space, &chunks);
  int64_t frames = (int64_t)chunks;
  for (int axis = 0; axis < stack->rank - 2; axis++)
    frames = airy_times(frames, (int64_t)stack->chunk[axis]);
  return frames;
}

int airy_h5_stack_list(const airy_h5_stack *stack, airy_frame_list *list, airy_err *err) {
  int rc = AIRY_OK;
  if (stack->frames > AIRY_MOST_MISSING_FRAMES)
    rc = airy_frames_check_claim(stack->like.path, stack->frames, room_for_frames(stack), err);
  if (rc) return rc;
  if (H5Pget_layout(stack->layout) == H5D_CHUNKED) return list_chunked(stack, list, err);
  haddr_t address = H5Dget_offset(stack->dataset);
  airy_frame f = stack->like;
  if (!H5Dget_storage_size(stack->dataset)) f.fault = AIRY_FRAME_UNWRITTEN;
  if (address <= INT64_MAX / 2 && !stack->converted) {
    f.storage = AIRY_STORED_PLAIN;
    f.needs_fetch = false;
    f.offset = (int64_t)address;
    f.bytes = airy_frame_unpacked_bytes(&f);
  }
  for (; !rc && f.index < stack->frames; f.index++, f.offset += f.bytes)
    rc = airy_frame_list_add(list, f, err);
  return rc;
}
