// One axis of the exact Euclidean distance transform, on lines of REAL.
#include <string.h>
#include <tgmath.h>

#include "image/cpu/rows.h"
#include "num/simd.h"

enum { COLUMNS = 32, STRIP = 256, BYTES = sizeof(REAL) };

// Each value becomes the least of f[j] + (voxel (i - j))^2: the lower envelope of parabolas
// (Felzenszwalb and Huttenlocher 2012), with crossings compared by products, not quotients.
static void envelop(REAL *f, int64_t stride, int64_t count, double voxel_um, double (*hull)[3]) {
  enum { PLACE, VALUE, HEIGHT };
  const double square = voxel_um * voxel_um;
  int64_t top = -1;
  for (int64_t i = 0; i < count; i++) {
    double value = f[i * stride], place = (double)i, height = value + square * place * place;
    if (isinf(value)) continue;
    while (top > 0 && (height - hull[top][HEIGHT]) * (hull[top][PLACE] - hull[top - 1][PLACE]) <=
                          (hull[top][HEIGHT] - hull[top - 1][HEIGHT]) * (place - hull[top][PLACE]))
      top--;
    top++;
    hull[top][PLACE] = place;
    hull[top][VALUE] = value;
    hull[top][HEIGHT] = height;
  }
  if (top < 0) return;
  for (int64_t i = 0, k = 0; i < count; i++) {
    double place = (double)i;
    while (k < top && hull[k + 1][HEIGHT] - hull[k][HEIGHT] <=
                          2 * square * place * (hull[k + 1][PLACE] - hull[k][PLACE]))
      k++;
    f[i * stride] =
        (REAL)(hull[k][VALUE] + square * (place - hull[k][PLACE]) * (place - hull[k][PLACE]));
  }
}

// Nothing beyond a zero can be nearer than it, so each stretch between zeros stands alone.
static void envelop_stretches(REAL *f, int64_t stride, int64_t count, double voxel_um,
                              double (*hull)[3]) {
  for (int64_t i = 0; i < count; i++) {
    if (f[i * stride] == 0) continue;
    int64_t first = airy_max(i - 1, 0);
    while (i < count - 1 && f[i * stride] != 0) i++;
    envelop(f + first * stride, stride, i + 1 - first, voxel_um, hull);
  }
}

// From a mask, a scan each way gives the distances of many columns at once.
static void scan(REAL *f, int64_t stride, int64_t count, int64_t columns, REAL voxel_um) {
  for (int64_t i = 1; i < count; i++) {
    REAL *restrict row = f + i * stride, *restrict last = row - stride;
    for (int64_t x = 0; x < columns; x++) row[x] = row[x] < last[x] + 1 ? row[x] : last[x] + 1;
  }
  for (int64_t i = count - 1; i >= 0; i--) {
    REAL *row = f + i * stride, *next = i ? row - stride : f;
    if (i)
      for (int64_t x = 0; x < columns; x++) next[x] = next[x] < row[x] + 1 ? next[x] : row[x] + 1;
    for (int64_t x = 0; x < columns; x++) row[x] = (row[x] * voxel_um) * (row[x] * voxel_um);
  }
}

static void load(const airy_image_worker *w, const airy_view *in, bool from_mask, const char *row,
                 int64_t count, REAL *line) {
  if (!from_mask) {
    memcpy(line, row, count * sizeof *line);
    return;
  }
  airy_image_points_of(w, BYTES == 8 || airy_sample_is_wide(in->type))
      ->apply((airy_image_formula){.how = IMAGE_OR},
              (airy_sample[]){in->type, in->type, BYTES == 8 ? AIRY_F64 : AIRY_F32}, row, NULL,
              count, line);
  for (int64_t x = 0; x < count; x++) line[x] = line[x] != 0 ? INFINITY : 0;
}

static int envelope(airy_image_worker *w, const airy_view *in, const airy_image_envelope *e,
                    const airy_view *out, airy_err *err) {
  int rc, axis = e->axis;
  const airy_box *box = &out->box;
  int64_t length = in->box.size[axis], strip = e->from_mask ? STRIP : COLUMNS, pitch;
  char *lines;
  TRY(airy_image_lines_fit(w, axis == AXIS_X ? 1 : length,
                           (axis == AXIS_X ? length : strip) * BYTES, &lines, &pitch, err));
  TRY(airy_buffer_fit(&w->table, length * (int64_t)sizeof(double[3]), err));
  REAL *f = (REAL *)lines;
  if (axis == AXIS_X) {
    AIRY_EACH_ROW(*box, z, y) {
      REAL *row = (REAL *)airy_view_row(out, z, y);
      load(w, in, e->from_mask, airy_view_row(in, z, y), length, f);
      envelop_stretches(f, 1, length, e->voxel_um, (void *)w->table.at);
      for (int64_t x = 0; x < box->size[AXIS_X]; x++) row[x] = sqrt(f[box->at[AXIS_X] + x]);
    }
    goto done;
  }
  int64_t at[2], *along = &at[axis], *across = &at[1 - axis];
  for (*across = box->at[1 - axis]; *across < airy_box_end(box, 1 - axis); ++*across)
    for (int64_t x = box->at[AXIS_X]; x < airy_box_end(box, AXIS_X); x += strip) {
      int64_t columns = airy_min(strip, airy_box_end(box, AXIS_X) - x);
      for (*along = 0; *along < length; ++*along)
        load(w, in, e->from_mask, airy_view_at(in, at[0], at[1], x), columns,
             f + *along * pitch / BYTES);
      if (e->from_mask)
        scan(f, pitch / BYTES, length, columns, (REAL)e->voxel_um);
      else
        for (int64_t i = 0; i < columns; i++)
          envelop_stretches(f + i, pitch / BYTES, length, e->voxel_um, (void *)w->table.at);
      for (*along = box->at[axis]; *along < airy_box_end(box, axis); ++*along)
        memcpy(airy_view_at(out, at[0], at[1], x), lines + *along * pitch, columns * BYTES);
    }
done:
  return rc;
}

const airy_image_distance AIRY_AT_LEVEL(AIRY_JOIN(airy_image_distance, REAL)) = {
    .envelope = envelope};
