// The CPU's table of kernels, with those that take a voxel at a time.
#include <string.h>

#include "image/cpu/rows.h"

const airy_image_rows *airy_image_rows_of(const airy_image_worker *w) {
  static const airy_image_rows *const levels[] = {AIRY_LEVEL_ADDRESSES(airy_image_rows)};
  return levels[w->level];
}

const airy_image_sums *airy_image_sums_of(const airy_image_worker *w, airy_sample real) {
  static const airy_image_sums *const floats[] = {AIRY_LEVEL_ADDRESSES(airy_image_sums_float)};
  static const airy_image_sums *const doubles[] = {AIRY_LEVEL_ADDRESSES(airy_image_sums_double)};
  return (real == AIRY_F64 ? doubles : floats)[w->level];
}

const airy_image_points *airy_image_points_of(const airy_image_worker *w, bool wide) {
  static const airy_image_points *const floats[] = {AIRY_LEVEL_ADDRESSES(airy_image_points_float)};
  static const airy_image_points *const doubles[] = {
      AIRY_LEVEL_ADDRESSES(airy_image_points_double)};
  return (wide ? doubles : floats)[w->level];
}

void airy_image_row_convert(const airy_image_worker *w, airy_sample from, const void *values,
                            int64_t count, airy_sample to, void *out) {
  if (from == to)
    memcpy(out, values, count * airy_sample_bytes(to));
  else
    airy_image_points_of(w, airy_sample_is_wide(from) || airy_sample_is_wide(to))
        ->apply((airy_image_formula){.how = IMAGE_COPY}, (airy_sample[]){from, from, to}, values,
                NULL, count, out);
}

static void repeat(const char *value, airy_sample type, int64_t count, char *to) {
#define REPEAT(name, stored) \
  if (type == (name))        \
    for (int64_t i = 0; i < count; i++) ((stored *)to)[i] = *(const stored *)value;
  AIRY_EACH_SAMPLE(REPEAT)
}

void airy_image_line_pad(airy_sample type, int64_t before, int64_t own, int64_t after, char *line) {
  int64_t bytes = airy_sample_bytes(type);
  char *end = line + (before + own) * bytes;
  if (before) repeat(line + before * bytes, type, before, line);
  if (after) repeat(end - bytes, type, after, end);
}

void airy_image_line_load(const airy_image_worker *w, const airy_view *in, int64_t z, int64_t y,
                          int64_t x, int64_t count, airy_sample type, void *line) {
  const airy_box *box = &in->box;
  int64_t first = airy_box_nearest(box, AXIS_X, x),
          own = airy_box_nearest(box, AXIS_X, x + count - 1) + 1 - first;
  int64_t lead = airy_clamp(first - x, 0, count - own), bytes = airy_sample_bytes(type);
  char *middle = (char *)line + lead * bytes;
  airy_image_row_convert(
      w, in->type,
      airy_view_at(in, airy_box_nearest(box, AXIS_Z, z), airy_box_nearest(box, AXIS_Y, y), first),
      own, type, middle);
  airy_image_line_pad(type, lead, own, count - lead - own, line);
}

int airy_image_lines_fit(airy_image_worker *w, int64_t lines, int64_t bytes, char **first,
                         int64_t *pitch, airy_err *err) {
  *pitch = airy_round_up(bytes, 64) | 64;
  int rc = airy_buffer_fit(&w->lines, airy_times(lines, *pitch) + 64 + AIRY_IMAGE_LINE_SLACK, err);
  if (!rc) *first = w->lines.at + -(uintptr_t)w->lines.at % 64;
  return rc;
}

static int point(airy_image_worker *w, const airy_view *in, const airy_view *other,
                 airy_image_formula formula, const airy_view *out, airy_err *err) {
  (void)err;
  airy_sample types[] = {in->type, other ? other->type : in->type, out->type};
  const airy_image_points *points =
      airy_image_points_of(w, airy_sample_is_wide(types[0]) || airy_sample_is_wide(types[1]) ||
                                  airy_sample_is_wide(types[2]));
  int64_t x = out->box.at[AXIS_X];
  if (formula.how == IMAGE_COPY && in->type == out->type) {
    airy_view_copy(in, out);
    return AIRY_OK;
  }
  AIRY_EACH_ROW(out->box, z, y) {
    points->apply(formula, types, airy_view_at(in, z, y, x),
                  other ? airy_view_at(other, z, y, x) : NULL, out->box.size[AXIS_X],
                  airy_view_row(out, z, y));
  }
  return AIRY_OK;
}

static int envelope(airy_image_worker *w, const airy_view *in, const airy_image_envelope *axis,
                    const airy_view *out, airy_err *err) {
  static const airy_image_distance *const floats[] = {
      AIRY_LEVEL_ADDRESSES(airy_image_distance_float)};
  static const airy_image_distance *const doubles[] = {
      AIRY_LEVEL_ADDRESSES(airy_image_distance_double)};
  return (out->type == AIRY_F64 ? doubles : floats)[w->level]->envelope(w, in, axis, out, err);
}

static int multiply(airy_image_worker *w, const airy_view *a, airy_buf b, int64_t count,
                    double scale, airy_err *err) {
  (void)err;
  airy_image_sums_of(w, a->type)->multiply(a->buf.handle, b.handle, count, scale);
  return AIRY_OK;
}

// The rows of a plane that follow each other, and so can be taken as one.
static int64_t joined_rows(const airy_view *view) {
  return view->stride[AXIS_Y] == view->box.size[AXIS_X] ? view->box.size[AXIS_Y] : 1;
}

static int range(airy_image_worker *w, const airy_view *in, double *low_high, airy_err *err) {
  (void)err;
  const airy_image_points *points = airy_image_points_of(w, airy_sample_is_wide(in->type));
  int64_t rows = joined_rows(in);
  low_high[0] = INFINITY;
  low_high[1] = -INFINITY;
  AIRY_EACH_ROW(in->box, z, y) {
    points->widen_range(in->type, airy_view_row(in, z, y), rows * in->box.size[AXIS_X], low_high);
    y += rows - 1;
  }
  return AIRY_OK;
}

// Neighbours often share a bin, so where bins are few they count in separate copies.
static int count(airy_image_worker *w, const airy_view *in, const airy_image_bins *bins,
                 const uint32_t **counts, airy_err *err) {
  int rc;
  enum { COPIES = 4, FEW = 4096 };
  const airy_image_points *points = airy_image_points_of(w, airy_sample_is_wide(in->type));
  int64_t length = in->box.size[AXIS_X], apart = bins->count <= FEW ? bins->count + 16 : 0;
  int64_t bytes = (bins->count + (COPIES - 1) * apart) * 4;
  TRY(airy_buffer_fit(&w->table, bytes, err));
  TRY(airy_buffer_fit(&w->lines, length * 4, err));
  uint32_t *tally = memset(w->table.at, 0, bytes);
  int32_t *index = (int32_t *)w->lines.at;
  AIRY_EACH_ROW(in->box, z, y) {
    points->bin(in->type, airy_view_row(in, z, y), length, bins, index);
    int64_t x = 0;
    for (; x + COPIES <= length; x += COPIES)
      for (int copy = 0; copy < COPIES; copy++) tally[copy * apart + index[x + copy]]++;
    for (; x < length; x++) tally[index[x]]++;
  }
  if (apart)
    for (int copy = 1; copy < COPIES; copy++)
      for (int64_t i = 0; i < bins->count; i++) tally[i] += tally[copy * apart + i];
  *counts = tally;
done:
  return rc;
}

const airy_image_kernels airy_image_cpu = {.point = point,
                                           .window = airy_image_cpu_window,
                                           .separable = airy_image_cpu_separable,
                                           .resample = airy_image_cpu_resample,
                                           .reduce = airy_image_cpu_reduce,
                                           .envelope = envelope,
                                           .multiply = multiply,
                                           .range = range,
                                           .count = count,
                                           .find_parts = airy_image_cpu_find_parts,
                                           .list_runs = airy_image_cpu_list_runs,
                                           .paint = airy_image_cpu_paint};
