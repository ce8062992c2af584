// The values are visited in the order in which they are stored. Runs that are packed on both sides
// are copied whole. Otherwise a file is read in windows, from which the values are scattered.
#include "io/array/strided.h"

#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"

// Reading through a gap of a page costs about as much as another call.
enum { WINDOW_BYTES = 64 << 10, MOST_SKIPPED_BYTES = 4096 };

typedef struct {
  int64_t size, from, to; // the last two are steps in bytes
} axis;

typedef struct {
  const airy_strided *source;
  int count;
  axis axes[AIRY_STRIDED_MOST_AXES]; // the fastest in the source first
  char *window;
  int64_t window_first, window_end;
} walk;

// Leaves out axes of one value, and joins those that continue one another.
static void order_axes(walk *w) {
  const airy_strided *s = w->source;
  int64_t to = s->value_bytes;
  for (int a = s->rank - 1; a >= 0; a--) {
    axis next = {.size = s->size[a], .from = s->stride[a], .to = to};
    to *= next.size;
    if (next.size == 1) continue;
    axis *last = &w->axes[airy_max(w->count - 1, 0)];
    if (w->count && next.from == last->from * last->size)
      last->size *= next.size;
    else
      w->axes[w->count++] = next;
  }
  if (!w->count) w->axes[w->count++] = (axis){.size = 1, .from = to, .to = to};
  for (int sorted = 1; sorted < w->count; sorted++)
    for (axis *a = &w->axes[sorted]; a > w->axes && llabs(a->from) < llabs(a[-1].from); a--) {
      axis slower = a[-1];
      a[-1] = *a;
      *a = slower;
    }
}

static inline void scatter_sized(const char *from, axis along, int size, char *to) {
  for (int64_t i = 0; i < along.size; i++) memcpy(to + i * along.to, from + i * along.from, size);
}

static void scatter(const char *from, axis along, int size, char *to) {
  switch (size) { // a constant size makes each copy one move
    case 1: scatter_sized(from, along, 1, to); break;
    case 2: scatter_sized(from, along, 2, to); break;
    case 4: scatter_sized(from, along, 4, to); break;
    default: scatter_sized(from, along, 8, to);
  }
}

// The end of the values from `at` on that have no wide gap between them. `index` is of that value.
static int64_t end_of_cluster(const walk *w, const int64_t *index, int64_t at) {
  int64_t span = w->source->value_bytes, end = at + span;
  for (int a = 0; a < w->count; a++) {
    const axis *along = &w->axes[a];
    if (along->from < 0 || along->from - span > MOST_SKIPPED_BYTES) break;
    end += (along->size - 1 - index[a]) * along->from;
    span += (along->size - 1) * along->from;
  }
  return end;
}

static int scatter_from_file(walk *w, int64_t *index, int64_t at, char *to, airy_err *err) {
  int rc = AIRY_OK;
  const airy_strided *s = w->source;
  axis part = w->axes[0];
  for (index[0] = 0; index[0] < w->axes[0].size; index[0] += part.size) {
    int64_t first = at + index[0] * part.from;
    if (first < w->window_first || first + s->value_bytes > w->window_end) {
      w->window_first = first;
      w->window_end = airy_min(end_of_cluster(w, index, first), first + WINDOW_BYTES);
      TRY(airy_file_read_at(s->fd, s->path, first, w->window_end - first, w->window, err));
    }
    int64_t held = part.from > 0 ? (w->window_end - first - s->value_bytes) / part.from + 1 : 1;
    part.size = airy_min(held, w->axes[0].size - index[0]);
    scatter(w->window + (first - w->window_first), part, s->value_bytes, to + index[0] * part.to);
  }
done:
  return rc;
}

int airy_strided_read(const airy_strided *from, void *values, airy_err *err) {
  int rc = AIRY_OK;
  char window[WINDOW_BYTES];
  walk w = {.source = from, .window = window};
  order_axes(&w);
  const axis run = w.axes[0];
  bool packed = run.from == from->value_bytes && run.to == from->value_bytes;
  int64_t index[AIRY_STRIDED_MOST_AXES] = {0}, at = from->offset;
  char *to = values;
  for (int a = 0; a < w.count;) {
    if (from->memory && packed)
      memcpy(to, from->memory + at, run.size * run.to);
    else if (from->memory)
      scatter(from->memory + at, run, from->value_bytes, to);
    else if (packed)
      TRY(airy_file_read_at(from->fd, from->path, at, run.size * run.to, to, err));
    else
      TRY(scatter_from_file(&w, index, at, to, err));
    for (a = 1; a < w.count; a++) { // on to the next run
      int64_t steps = index[a] + 1 < w.axes[a].size ? 1 : -index[a];
      index[a] += steps;
      at += steps * w.axes[a].from;
      to += steps * w.axes[a].to;
      if (index[a]) break;
    }
  }
done:
  return rc;
}
