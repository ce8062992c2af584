// The frames that only HDF5 can find: those of long stacks, of virtual datasets in parts, and of
// chunks that are not one frame each.
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/array/h5/stack.h"
#include "io/hdf5/values.h"

enum { MOST_KEPT_BYTES = 384 << 20, GROUP_BYTES = 32 << 20, GROUP_CHUNKS = 512 };

struct airy_h5_fetcher {
  airy_h5_stack stack;
  hid_t type;
  airy_pool pool;
  int64_t group_bytes; // of stored chunks that are unpacked together
  int threads;

  // Where chunks are several frames deep, those that the last ones held.
  uint8_t *kept;
  int64_t most_kept, first_kept, count_kept;
  bool kept_corrupt;
};

// Frames that follow one another in the same chunks.
typedef struct {
  const airy_h5_stack *stack;
  int64_t first, count;
  uint8_t *values;
} layer;

typedef struct {
  airy_frame stored;
  int64_t top, left;
} chunk;

static bool unpack_chunk(const layer *l, const chunk *c, airy_cpu_level level,
                         airy_frame_reader *reader) {
  const airy_frame *like = &l->stack->like;
  const hsize_t *shape = l->stack->chunk + l->stack->rank - 2;
  int64_t height = (int64_t)shape[0], width = (int64_t)shape[1], size = like->type.bytes;
  hsize_t corner[H5S_MAX_RANK];
  airy_err ignored;
  int64_t skipped = airy_h5_stack_corner(l->stack, l->first, corner);
  void *room = malloc(width * size);
  bool ok = room && !airy_frame_start(reader, &c->stored, level, &ignored);
  for (int64_t line = 0; ok && line < c->stored.rows; line++) {
    const void *values;
    int64_t frame = line / height - skipped, row = c->top + line % height;
    ok = !airy_frame_read(reader, width, room, &values, &ignored);
    if (ok && frame >= 0 && frame < l->count && row < like->rows)
      memcpy(l->values + ((frame * like->rows + row) * like->columns + c->left) * size, values,
             airy_min(width, like->columns - c->left) * size);
  }
  free(room);
  return ok;
}

// Reads a chunk as it is stored. False if it is missing or went without a filter.
static bool read_chunk(const airy_h5_stack *stack, const hsize_t *corner, int64_t bytes, void *to) {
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

static int64_t stored_bytes(const airy_h5_stack *stack, const hsize_t *corner) {
  hsize_t bytes = 0;
  return H5Dget_chunk_storage_size(stack->dataset, corner, &bytes) < 0 ? 0 : (int64_t)bytes;
}

static bool unpack_group(const airy_frames *frames, const layer *l, const chunk *chunks,
                         int count) {
  bool ok = true;
  // The workers have nothing to do without these frames, so their cores are free.
  omp_set_max_active_levels(omp_get_active_level() + 1);
#pragma omp parallel reduction(& : ok) num_threads(airy_clamp(count, 1, frames->fetcher->threads))
  {
    airy_frame_reader reader = {0};
#pragma omp for schedule(dynamic) nowait
    for (int i = 0; i < count; i++) ok &= unpack_chunk(l, &chunks[i], frames->cpu_level, &reader);
    airy_frame_reader_clear(&reader);
  }
  return ok;
}

// HDF5 reads the chunks, and threads unpack them.
static bool unpack_layer(const airy_frames *frames, const layer *l) {
  const airy_h5_stack *stack = l->stack;
  int row = stack->rank - 2, column = row + 1, count = 0;
  int64_t height = (int64_t)stack->chunk[row], width = (int64_t)stack->chunk[column];
  int64_t across = airy_div_up(stack->like.columns, width);
  int64_t total = airy_div_up(stack->like.rows, height) * across;
  hsize_t corner[H5S_MAX_RANK];
  int64_t skipped = airy_h5_stack_corner(stack, l->first, corner);
  if (row) corner[row - 1] -= skipped;
  airy_pool pool = {0};
  chunk chunks[GROUP_CHUNKS];
  bool ok = true;
  for (int64_t i = 0; ok && i < total; i++) {
    corner[row] = i / across * height;
    corner[column] = i % across * width;
    int64_t bytes = stored_bytes(stack, corner);
    void *stored = airy_pool_alloc(&pool, bytes, 1);
    ok = read_chunk(stack, corner, bytes, stored);
    chunks[count++] = (chunk){
        {"", .rows = stack->depth * height, .columns = width, .type.bytes = stack->like.type.bytes,
         .storage = stack->packing, .bytes = bytes, .memory = stored},
        (int64_t)corner[row],
        (int64_t)corner[column]};
    if (ok && count < GROUP_CHUNKS && pool.bytes < frames->fetcher->group_bytes && i + 1 < total)
      continue;
    ok = ok && unpack_group(frames, l, chunks, count);
    airy_pool_free(&pool);
    count = 0;
  }
  return ok;
}

// HDF5 has the last word on chunks that we cannot unpack.
static bool read_layer(const airy_frames *frames, const layer *l) {
  const airy_h5_stack *stack = l->stack;
  if (stack->packing != AIRY_STORED_HDF5 && unpack_layer(frames, l)) return true;
  hsize_t corner[H5S_MAX_RANK];
  int64_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
  airy_h5_stack_corner(stack, l->first, corner);
  for (int axis = 0, row = stack->rank - 2; axis < stack->rank; axis++) {
    start[axis] = (int64_t)corner[axis];
    count[axis] = axis >= row ? (int64_t)stack->shape[axis] : axis == row - 1 ? l->count : 1;
  }
  return !airy_h5_read_box(stack->dataset, frames->fetcher->type, start, count, l->values,
                           &(airy_err){""});
}

static bool read_through_kept(const airy_frames *frames, int64_t index, void *room) {
  struct airy_h5_fetcher *f = frames->fetcher;
  const airy_h5_stack *stack = &f->stack;
  if (index < f->first_kept || index >= f->first_kept + f->count_kept) {
    hsize_t corner[H5S_MAX_RANK];
    int64_t within = airy_h5_stack_corner(stack, index, corner), earlier = within % f->most_kept;
    int64_t left = airy_min(stack->depth - within,
                            (int64_t)(stack->shape[stack->rank - 3] - corner[stack->rank - 3]));
    f->first_kept = index - earlier;
    f->count_kept = airy_min(f->most_kept, earlier + left);
    f->kept_corrupt = !read_layer(frames, &(layer){stack, f->first_kept, f->count_kept, f->kept});
  }
  int64_t bytes = airy_frame_unpacked_bytes(&stack->like);
  memcpy(room, f->kept + (index - f->first_kept) * bytes, bytes);
  return !f->kept_corrupt;
}

static int open_fetcher(airy_frames *frames, const airy_frame *frame, airy_err *err) {
  int rc;
  hid_t file;
  struct airy_h5_fetcher *f = frames->fetcher = calloc(1, sizeof *f);
  HAVE_MEMORY(f);
  airy_h5_stack *stack = &f->stack;
  TRY(airy_h5_open(frame->path, &stack->scope, &file, err));
  TRY(airy_h5_stack_open(&f->pool, file, frame->dataset, stack, err));
  NEED(stack->like.rows == frame->rows && stack->like.columns == frame->columns &&
           stack->like.type.bytes == frame->type.bytes,
       AIRY_EINPUT, "%s changed while the job ran", frame->path);
  f->type = stack->converted ? airy_h5_native_type(stack->like.type)
                             : airy_h5_keep(&stack->scope, H5Dget_type(stack->dataset));
  int64_t bytes = airy_frame_unpacked_bytes(frame);
  // Half of the room keeps frames, a quarter holds stored chunks, and a quarter unpacks them.
  int64_t quarter = airy_frames_room(frames) / 4;
  f->group_bytes = airy_min(quarter, GROUP_BYTES);
  f->threads = (int)airy_clamp(quarter / airy_max(frames->chunk_bytes, 1), 1, frames->threads);
  f->most_kept = airy_clamp(airy_min(2 * quarter, MOST_KEPT_BYTES) / bytes, 1, stack->depth);
  if (f->most_kept > 1) ALLOC(&f->pool, f->kept, f->most_kept * bytes);
  frames->open = *frame;
done:
  return rc;
}

int airy_h5_fetch_frame(airy_frames *frames, airy_frame *frame, void *room, airy_err *err) {
  int rc = frames->fetcher ? AIRY_OK : open_fetcher(frames, frame, err);
  if (rc) return rc;
  const airy_h5_stack *stack = &frames->fetcher->stack;
  hsize_t corner[H5S_MAX_RANK];
  airy_h5_stack_corner(stack, frame->index, corner);
  if (frame->storage != AIRY_STORED_HDF5 && stored_bytes(stack, corner) == frame->bytes &&
      read_chunk(stack, corner, frame->bytes, room))
    return AIRY_OK;
  bool sound = frames->fetcher->kept ? read_through_kept(frames, frame->index, room)
                                     : read_layer(frames, &(layer){stack, frame->index, 1, room});
  if (!sound) frame->fault = AIRY_FRAME_CORRUPT;
  frame->storage = AIRY_STORED_PLAIN;
  frame->bytes = airy_frame_unpacked_bytes(frame);
  return AIRY_OK;
}

void airy_h5_fetcher_free(struct airy_h5_fetcher *fetcher) {
  if (!fetcher) return;
  airy_h5_release(&fetcher->stack.scope);
  airy_pool_free(&fetcher->pool);
  free(fetcher);
}
