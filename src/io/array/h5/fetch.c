#include "io/array/h5/fetch.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/parallel.h"
#include "io/array/h5/chunks.h"

enum { MOST_KEPT_BYTES = 384 << 20, GROUP_BYTES = 32 << 20, GROUP_CHUNKS = 512 };

struct airy_h5_fetcher {
  airy_h5_stack stack;
  hid_t type;
  airy_pool pool;
  int64_t group_bytes; // of stored chunks that are unpacked together
  int threads;
  airy_frame_reader *readers; // [thread]

  // Where chunks are several frames deep, those that the last ones held.
  uint8_t *kept;
  int64_t most_kept, first_kept, count_kept;
  bool kept_corrupt;
};

// Chunks of one box that are unpacked together.
typedef struct {
  const airy_frames *frames;
  const airy_h5_box *box;
  int count;
  airy_h5_chunk chunks[GROUP_CHUNKS];
} group;

static int unpack_chunk(void *self, int64_t index, int thread, airy_err *err) {
  const group *g = self;
  struct airy_h5_fetcher *f = g->frames->fetcher;
  if (airy_h5_chunk_unpack(&f->stack, &g->chunks[index], g->box, g->frames->cpu_level,
                           &f->readers[thread]))
    return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "a chunk is corrupt");
}

// HDF5 reads the chunks, and threads unpack them.
static bool unpack_chunks(const airy_frames *frames, const airy_h5_box *box) {
  const struct airy_h5_fetcher *f = frames->fetcher;
  int64_t total = airy_h5_chunks_count(&f->stack, box);
  bool ok = true;
  // The workers have nothing to do without these frames, so their cores are free.
  omp_set_max_active_levels(omp_get_active_level() + 1);
  group g = {.frames = frames, .box = box};
  for (int64_t next = 0; ok && next < total; next += g.count) {
    int64_t bytes = 0;
    g.count = 0;
    do {
      ok = airy_h5_chunk_read(&f->stack, box, next + g.count, &g.chunks[g.count]);
      bytes += g.chunks[g.count++].bytes;
    } while (ok && g.count < airy_min(GROUP_CHUNKS, total - next) && bytes < f->group_bytes);
    ok = ok && !airy_parallel_for((int)airy_min(g.count, f->threads), g.count, unpack_chunk, &g,
                                  &(airy_err){""});
    for (int i = 0; i < g.count; i++) free(g.chunks[i].stored);
  }
  return ok;
}

// Frames that follow one another in the same chunks. HDF5 has the last word on chunks that we
// cannot unpack.
static bool read_frames(const airy_frames *frames, int64_t first, int64_t count, void *values) {
  const airy_h5_stack *stack = &frames->fetcher->stack;
  hsize_t corner[H5S_MAX_RANK];
  int64_t at[H5S_MAX_RANK], size[H5S_MAX_RANK];
  airy_h5_stack_corner(stack, first, corner);
  for (int axis = 0, row = stack->rank - 2; axis < stack->rank; axis++) {
    at[axis] = (int64_t)corner[axis];
    size[axis] = axis >= row ? (int64_t)stack->shape[axis] : axis == row - 1 ? count : 1;
  }
  airy_h5_box box = {.at = at, .size = size, .values = values};
  if (stack->packing != AIRY_STORED_HDF5 && unpack_chunks(frames, &box)) return true;
  return !airy_h5_read_box(stack->dataset, frames->fetcher->type, at, size, values,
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
    f->kept_corrupt = !read_frames(frames, f->first_kept, f->count_kept, f->kept);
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
  stack->takes_missing_sources = frames->missing_files == AIRY_MISSING_TAKEN;
  TRY(airy_h5_open(frame->path, &stack->scope, &file, err));
  TRY(airy_h5_stack_open(&f->pool, file, frame->dataset, stack, err));
  NEED(stack->like.rows == frame->rows && stack->like.columns == frame->columns &&
           stack->like.type.bytes == frame->type.bytes,
       AIRY_EINPUT, "%s changed while the job ran", frame->path);
  f->type = airy_h5_stack_type(stack);
  int64_t bytes = airy_frame_unpacked_bytes(frame);
  // Half of the room keeps frames, a quarter holds stored chunks, and a quarter unpacks them.
  int64_t quarter = airy_frames_room(frames) / 4;
  f->group_bytes = airy_min(quarter, GROUP_BYTES);
  f->threads = (int)airy_clamp(quarter / airy_max(frames->chunk_bytes, 1), 1, frames->threads);
  ALLOC(&f->pool, f->readers, f->threads);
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
  if (frame->storage != AIRY_STORED_HDF5 &&
      airy_h5_chunk_read_at(stack, corner, frame->bytes, room))
    return AIRY_OK;
  bool sound = frames->fetcher->kept ? read_through_kept(frames, frame->index, room)
                                     : read_frames(frames, frame->index, 1, room);
  if (!sound) frame->fault = AIRY_FRAME_CORRUPT;
  frame->storage = AIRY_STORED_PLAIN;
  frame->bytes = airy_frame_unpacked_bytes(frame);
  return AIRY_OK;
}

void airy_h5_fetcher_free(struct airy_h5_fetcher *fetcher) {
  if (!fetcher) return;
  airy_h5_release(&fetcher->stack.scope);
  if (fetcher->readers)
    for (int i = 0; i < fetcher->threads; i++) airy_frame_reader_clear(&fetcher->readers[i]);
  airy_pool_free(&fetcher->pool);
  free(fetcher);
}
