#include "io/array/h5/virtual.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/array/h5/detector.h"
#include "io/array/h5/footprint.h"
#include "io/file.h"
#include "io/hdf5/links.h"

enum { KEPT_SOURCES = 64 };

// The frames that a selection touches, in runs of `block` that start `stride` apart.
typedef struct {
  int64_t start, stride, block, count;
  bool exact; // it touches all of those, so that they pair off with the other side's
  bool whole; // and takes all of each
} selection;

// A virtual dataset's frames, and which of them a mapping has touched so far.
typedef struct {
  airy_frame *frame; // NULL while they are only counted
  bool *mapped;
  int64_t present;              // the frames that mappings have found in their sources
  airy_h5_footprint *footprint; // NULL unless the frames are a detector's
  int64_t *pixels;              // [frame], with the footprint: those that mappings have given it
} cover;

typedef struct {
  const char *path, *name; // as the mapping has them
  airy_h5_stack stack;     // closed
  airy_frame_list list;
  const char *problem; // NULL unless its file is missing
} listed_source;

// The last few, as there may be a mapping for each frame of a source.
typedef struct {
  listed_source at[KEPT_SOURCES];
  int64_t count;
} recent_sources;

static int64_t frame_at(const selection *s, int64_t i) {
  return s->start + i / s->block * s->stride + i % s->block;
}

// A regular selection of a stack of three axes. An unlimited one ends with the stack.
static bool read_pattern(hid_t space, const airy_h5_stack *stack, selection *s) {
  hsize_t start[3], stride[3], count[3], block[3], frames = stack->frames;
  if (stack->rank != 3 || H5Sis_regular_hyperslab(space) <= 0 ||
      H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
    return false;
  s->start = (int64_t)(start[0] < frames ? start[0] : frames);
  if (block[0] < frames) s->block = airy_max((int64_t)block[0], 1);
  if (count[0] > 1 && stride[0] < frames) s->stride = airy_max((int64_t)stride[0], s->block);
  int64_t left = stack->frames - s->start;
  s->count = left / s->stride * s->block + airy_min(left % s->stride, s->block);
  if (count[0] < frames) s->count = airy_min(s->count, (int64_t)count[0] * s->block);
  for (int axis = 1; axis < 3; axis++)
    s->whole &= !start[axis] && count[axis] * block[axis] == stack->shape[axis];
  return true;
}

// Any other selection counts as the frames from its first to its last.
static void read_bounds(hid_t space, const airy_h5_stack *stack, selection *s) {
  hsize_t low[H5S_MAX_RANK], high[H5S_MAX_RANK], first = 0, last = 0;
  s->exact = s->whole = false;
  if (H5Sget_simple_extent_ndims(space) != stack->rank ||
      H5Sget_select_bounds(space, low, high) < 0)
    return;
  for (int axis = 0; axis < stack->rank - 2; axis++) {
    first = first * stack->shape[axis] + low[axis];
    last = last * stack->shape[axis] + high[axis];
  }
  if (first > last || last >= (hsize_t)stack->frames) return;
  s->start = (int64_t)first;
  s->count = (int64_t)(last - first) + 1;
  s->whole = H5Sget_select_npoints(space) == s->count * stack->like.rows * stack->like.columns;
  s->exact = s->whole || s->count == 1;
}

static selection read_selection(hid_t space, const airy_h5_stack *stack) {
  int64_t all = airy_max(stack->frames, 1);
  selection s = {.stride = all, .block = all, .count = stack->frames, .exact = true, .whole = true};
  if (H5Sget_select_type(space) != H5S_SEL_ALL &&
      (H5Sget_simple_extent_ndims(space) != stack->rank || !read_pattern(space, stack, &s)))
    read_bounds(space, stack, &s);
  return s;
}

static int list_stack(airy_frames *frames, airy_h5_stack *stack, airy_frame_list *list,
                      airy_err *err);

static bool have_one_shape(const airy_h5_stack *a, const airy_h5_stack *b) {
  return a->like.rows == b->like.rows && a->like.columns == b->like.columns;
}

// Whole frames are read straight from the source. Parts pass on only their faults.
static void pair_frames(const airy_h5_stack *stack, selection to, const airy_h5_stack *source,
                        selection from, const airy_frame *sources, cover own) {
  bool whole = to.whole && from.whole && have_one_shape(source, stack);
  for (int64_t i = 0; i < to.count; i++) {
    int64_t at = frame_at(&to, i);
    airy_frame *frame = &own.frame[at];
    const airy_frame *its = i < from.count ? &sources[frame_at(&from, i)] : NULL;
    bool paired = (to.exact && from.exact) || to.count == from.count;
    airy_marks marks = its ? airy_marks_join(frame->marks, its->marks) : frame->marks;
    if (whole && its) {
      *frame = *its;
    } else if (!own.mapped[at] || !frame->fault) {
      frame->fault = !paired ? AIRY_FRAME_SOUND : its ? its->fault : AIRY_FRAME_UNWRITTEN;
    }
    frame->marks = marks;
    own.mapped[at] = true;
  }
}

static void lose_frames(selection to, const char *problem, cover own) {
  for (int64_t i = 0; i < to.count; i++) {
    int64_t at = frame_at(&to, i);
    own.frame[at].fault = AIRY_FRAME_UNWRITTEN;
    own.frame[at].problem = problem;
    own.mapped[at] = true;
  }
}

static bool takes_missing(const airy_frames *frames) {
  return frames->input && frames->missing_files == AIRY_MISSING_TAKEN;
}

static int list_source(airy_frames *frames, const char *path, const char *name,
                       recent_sources *recent, const listed_source **found, airy_err *err) {
  int rc;
  for (*found = recent->at; *found < recent->at + KEPT_SOURCES && (*found)->name; ++*found)
    if (!strcmp((*found)->path, path) && !strcmp((*found)->name, name)) return AIRY_OK;
  airy_h5_scope scope = {0};
  hid_t file;
  listed_source *source = &recent->at[recent->count++ % KEPT_SOURCES];
  *found = source;
  source->stack = (airy_h5_stack){.takes_missing_sources = takes_missing(frames)};
  source->list.count = 0;
  source->problem = NULL;
  PRINT(&frames->pool, source->path, "%s", path);
  PRINT(&frames->pool, source->name, "%s", name);
  if (takes_missing(frames) && airy_h5_lacks_file(path, name)) {
    PRINT(&frames->pool, source->problem, "the virtual source %s::%s is missing or damaged", path,
          name);
    goto done;
  }
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(airy_h5_stack_open(&frames->pool, file, name, &source->stack, err));
  rc = list_stack(frames, &source->stack, &source->list, err);
done:
  airy_h5_release(&source->stack.scope);
  airy_h5_release(&scope);
  return rc;
}

static int add_to_footprint(const airy_h5_stack *stack, hid_t place, selection to, const cover *own,
                            airy_err *err) {
  int64_t pixels;
  int rc = airy_h5_footprint_add(own->footprint, stack, place, &pixels, err);
  for (int64_t i = 0; !rc && i < to.count; i++) own->pixels[frame_at(&to, i)] += pixels;
  return rc;
}

static int follow_mapping(airy_frames *frames, const airy_h5_stack *stack, size_t mapping,
                          int64_t block, bool *more, recent_sources *recent, cover *own,
                          airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  const listed_source *source;
  airy_h5_source named;
  hid_t layout = stack->layout;
  TRY(airy_h5_name_source(layout, stack->like.path, mapping, block, &pool, &named, err));
  hid_t place = airy_h5_keep(&scope, H5Pget_virtual_vspace(layout, mapping));
  selection to = read_selection(place, stack);
  *more = named.numbered && (block + 1) * to.block < to.count;
  if (named.numbered) {
    to.start += block * to.stride;
    to.count = airy_min(to.block, to.count - block * to.block);
  }
  if (own->footprint) TRY(add_to_footprint(stack, place, to, own, err));
  int64_t masks = frames->pixel_masks.count;
  TRY(list_source(frames, named.path, named.dataset, recent, &source, err));
  if (frames->input && !have_one_shape(&source->stack, stack))
    frames->pixel_masks.count = masks; // those of a module do not fit the whole
  if (source->problem) {
    if (own->frame) lose_frames(to, source->problem, *own);
    goto done;
  }
  selection from = read_selection(airy_h5_keep(&scope, H5Pget_virtual_srcspace(layout, mapping)),
                                  &source->stack);
  own->present += airy_min(to.count, from.count);
  if (own->frame) pair_frames(stack, to, &source->stack, from, source->list.at, *own);
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

static int follow_mappings(airy_frames *frames, const airy_h5_stack *stack, cover *own,
                           airy_err *err) {
  int rc = AIRY_OK;
  recent_sources *recent = calloc(1, sizeof *recent);
  HAVE_MEMORY(recent);
  size_t mappings = 0;
  H5Pget_virtual_count(stack->layout, &mappings);
  for (size_t mapping = 0; mapping < mappings; mapping++) {
    bool more = true;
    for (int64_t block = 0; more; block++)
      TRY(follow_mapping(frames, stack, mapping, block, &more, recent, own, err));
  }
done:
  if (recent)
    for (int i = 0; i < KEPT_SOURCES; i++) free(recent->at[i].list.at);
  free(recent);
  return rc;
}

// Pixels that no mapping covers are masked, and a frame that lacks any of the others is bad.
static int mind_gaps(airy_frames *frames, const airy_h5_stack *stack, const cover *own,
                     airy_err *err) {
  int rc = AIRY_OK;
  const airy_frame *like = &stack->like;
  int64_t covered = airy_h5_footprint_pixels(own->footprint, stack);
  for (int64_t i = 0; i < stack->frames; i++) {
    if (own->frame[i].fault || own->pixels[i] >= covered) continue;
    own->frame[i].fault = AIRY_FRAME_UNWRITTEN;
    frames->lacks_parts = true;
  }
  airy_frame mask = {.path = like->path,
                     .dataset = like->dataset,
                     .rows = like->rows,
                     .columns = like->columns,
                     .type = {AIRY_UNSIGNED, 1},
                     .bytes = like->rows * like->columns};
  if (covered == mask.bytes) goto done;
  // A scan's many files have one layout, which is held once.
  if (!frames->last_gaps.memory || !airy_frames_are_alike(&frames->last_gaps, &mask) ||
      memcmp(frames->last_gaps.memory, own->footprint->uncovered, mask.bytes) != 0) {
    mask.memory = airy_pool_copy(&frames->pool, own->footprint->uncovered, mask.bytes, 1);
    HAVE_MEMORY(mask.memory);
    frames->last_gaps = mask;
  }
  rc = airy_frame_list_add(&frames->pixel_masks, frames->last_gaps, err);
done:
  return rc;
}

// Of a stack that lies in another file than the input.
static int read_own_detector(airy_frames *frames, airy_h5_stack *stack, airy_err *err) {
  airy_frame *like = &stack->like;
  hid_t file = airy_h5_keep(&stack->scope, H5Iget_file_id(stack->dataset));
  return airy_h5_read_detector(frames, file, like->path, like->dataset, airy_h5_list_dataset,
                               &like->marks, err);
}

static int list_stack(airy_frames *frames, airy_h5_stack *stack, airy_frame_list *list,
                      airy_err *err) {
  int rc;
  airy_pool pool = {0};
  cover own = {0};
  TRY(airy_frames_link(frames, stack->like.path, airy_h5_is_growing(stack->dataset), err));
  if (frames->input && !airy_file_same(frames->input, stack->like.path))
    TRY(read_own_detector(frames, stack, err));
  frames->converts |= stack->converted;
  frames->chunk_bytes = airy_max(frames->chunk_bytes, airy_h5_stack_chunk_bytes(stack));
  if (H5Pget_layout(stack->layout) != H5D_VIRTUAL) return airy_h5_stack_list(stack, list, err);
  if (stack->frames > AIRY_MOST_MISSING_FRAMES) TRY(follow_mappings(frames, stack, &own, err));
  TRY(airy_frames_check_claim(stack->like.path, stack->frames, own.present, err));
  int64_t first = list->count;
  for (airy_frame f = stack->like; f.index < stack->frames; f.index++) {
    f.fault = AIRY_FRAME_UNWRITTEN; // until a mapping covers it
    TRY(airy_frame_list_add(list, f, err));
  }
  if (!stack->frames) goto done;
  own.frame = list->at + first;
  ALLOC(&pool, own.mapped, stack->frames);
  if (frames->input) {
    ALLOC(&pool, own.pixels, stack->frames);
    ALLOC(&pool, own.footprint, 1);
  }
  TRY(follow_mappings(frames, stack, &own, err));
  if (own.footprint) rc = mind_gaps(frames, stack, &own, err);
done:
  if (own.footprint) free(own.footprint->uncovered);
  airy_pool_free(&pool);
  return rc;
}

int airy_h5_list_dataset(airy_frames *frames, hid_t file, const char *name, airy_frame_list *list,
                         airy_err *err) {
  airy_h5_stack stack = {.takes_missing_sources = takes_missing(frames)};
  int rc = airy_h5_stack_open(&frames->pool, file, name, &stack, err);
  if (!rc) rc = list_stack(frames, &stack, list, err);
  airy_h5_release(&stack.scope);
  return rc;
}
