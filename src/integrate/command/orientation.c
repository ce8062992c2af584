// The frame is sampled in small patches on a grid. Under the right geometry, patches that are next
// to each other in 2 theta are alike. So the geometry's misfit is the sum of their contrasts.
#include "integrate/command/orientation.h"

#include <math.h>
#include <stdlib.h>

#include "core/base.h"
#include "integrate/validity.h"

enum { GRID = 128, PATCH_SIDE = 4 };

// Upside down, Dioptas's own frame of ceria has 0.71 of the misfit, and real frames that are the
// right way up have 0.99 or more.
static const double least_gain = 0.1, least_deviations = 5;

typedef struct {
  double sum, pixels;
  double row, column; // of its middle
  double two_theta_rad;
} patch;

typedef struct {
  int64_t columns, step, side;
  int64_t down, across; // patches
  airy_integrate_valid_values valid;
  const uint8_t *mask; // may be NULL
  patch *patches;
} sampling;

static void add_row(const sampling *s, int64_t row, int64_t from, int64_t to,
                    const double *values) {
  if (row % s->step >= s->side || row / s->step >= s->down) return;
  patch *patches = s->patches + row / s->step * s->across;
  for (int64_t column = from; column < airy_min(to, s->across * s->step); column++) {
    if (column % s->step >= s->side || (s->mask && s->mask[row * s->columns + column])) continue;
    float value = airy_integrate_judge(s->valid, values[column - from]);
    if (isnan(value)) continue;
    patches[column / s->step].sum += value;
    patches[column / s->step].pixels++;
  }
}

static void add_values(void *self, int64_t first, int64_t count, const double *values) {
  const sampling *s = self;
  for (int64_t length; count; first += length, values += length, count -= length) {
    int64_t column = first % s->columns;
    length = airy_min(count, s->columns - column);
    add_row(s, first / s->columns, column, column + length, values);
  }
}

// Moves the patches that have all their pixels to the front, and counts them.
static int64_t keep_whole_patches(const sampling *s) {
  int64_t kept = 0;
  for (int64_t i = 0; i < s->down; i++)
    for (int64_t j = 0; j < s->across; j++) {
      patch p = s->patches[i * s->across + j];
      p.row = (double)(i * s->step) + 0.5 * (double)s->side;
      p.column = (double)(j * s->step) + 0.5 * (double)s->side;
      if (p.pixels == (double)(s->side * s->side)) s->patches[kept++] = p;
    }
  return kept;
}

// A spline's few pixels do not matter here.
static double two_theta_at(const airy_integrate_geometry *g, double row, double column) {
  double p1 = row * g->poni.pixel1_m - g->poni.poni1_m;
  double p2 = column * g->poni.pixel2_m - g->poni.poni2_m;
  double x = g->x[0] * p1 + g->x[1] * p2 + g->x[2], y = g->y[0] * p1 + g->y[1] * p2 + g->y[2];
  return atan2(hypot(x, y), g->z[0] * p1 + g->z[1] * p2 + g->z[2]);
}

static int by_two_theta(const void *a, const void *b) {
  double first = ((const patch *)a)->two_theta_rad, second = ((const patch *)b)->two_theta_rad;
  return (first > second) - (first < second);
}

// Adds a bound of the misfit's variance to *variance. A contrast is at most 1, so that a few
// bright spots count for little.
static double misfit(const airy_integrate_geometry *g, bool upside_down, patch *patches,
                     int64_t count, double *variance) {
  double sum = 0;
  for (patch *p = patches; p < patches + count; p++)
    p->two_theta_rad = two_theta_at(g, upside_down ? (double)g->rows - p->row : p->row, p->column);
  qsort(patches, count, sizeof *patches, by_two_theta);
  for (int64_t i = 1; i < count; i++) {
    double a = patches[i - 1].sum, b = patches[i].sum;
    double contrast = a == b ? 0 : fabs(a - b) / (fabs(a) + fabs(b));
    sum += contrast;
    *variance += contrast * contrast;
  }
  return sum;
}

int airy_integrate_check_orientation(const airy_integrate_images *images, airy_frames *frames,
                                     const airy_integrate_model *model, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const airy_integrate_geometry *geometry = &model->geometry;
  const airy_frame *frame = images->like;
  int64_t step = (int64_t)ceil(sqrt((double)(frame->rows * frame->columns)) / GRID);
  sampling s = {.columns = frame->columns,
                .step = step,
                .side = airy_min(step, PATCH_SIDE),
                .down = frame->rows / step,
                .across = frame->columns / step,
                .valid = airy_integrate_valid_in_frame(model, frame->type, frame->marks),
                .mask = images->mask};
  ALLOC(&pool, s.patches, s.down * s.across);
  rc = airy_frames_visit(frames, frame, add_values, &s, err);
  if (rc) {
    if (rc == AIRY_EINPUT) rc = AIRY_OK; // the run tells of a bad frame, or skips it
    goto done;
  }
  int64_t count = keep_whole_patches(&s);
  double variance = 0, upright = misfit(geometry, false, s.patches, count, &variance);
  double gain = upright - misfit(geometry, true, s.patches, count, &variance);
  NEED(gain <= fmax(least_gain * upright, least_deviations * sqrt(variance)), AIRY_EINPUT,
       "it states no orientation, and the rings of %s fit it better upside down, as Dioptas turns "
       "frames; pass --orientation 2 if Dioptas made it, or 3 if pyFAI did",
       frame->path);
done:
  airy_pool_free(&pool);
  return rc;
}
