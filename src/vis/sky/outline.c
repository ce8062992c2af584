#include "vis/sky/outline.h"

#include "core/base.h"
#include "vis/field/tracking.h"

enum { SQUARES = AIRY_VIS_OUTLINE_SQUARES, CORNERS = SQUARES + 1 };

static const double least_cosine = 0.5; // of a source's angle from the sky's mean

// The plane that touches the sky at its mean, where great circles are straight.
typedef struct {
  airy_vis_frame frame;
  double low[2], high[2];
} chart;

static airy_vis_xyz source_in(const chart *c, double *const xyz[3], int64_t i) {
  return airy_vis_in_frame(c->frame, airy_vis_xyz_of(xyz[0][i], xyz[1][i], xyz[2][i]));
}

static bool fit_chart(double *const xyz[3], int64_t sources, chart *c) {
  double sum[3] = {0};
  for (int64_t i = 0; i < sources; i += 1 + sources / 4096)
    for (int axis = 0; axis < 3; axis++) sum[axis] += xyz[axis][i];
  *c = (chart){
      .frame = airy_vis_icrs_frame(atan2(sum[1], sum[0]), atan2(sum[2], hypot(sum[0], sum[1]))),
      .low = {INFINITY, INFINITY},
      .high = {-INFINITY, -INFINITY}};
  for (int64_t i = 0; i < sources; i++) {
    airy_vis_xyz s = source_in(c, xyz, i);
    if (s.z < least_cosine) return false;
    double at[2] = {s.x / s.z, s.y / s.z};
    for (int k = 0; k < 2; k++) {
      c->low[k] = at[k] < c->low[k] ? at[k] : c->low[k];
      c->high[k] = at[k] > c->high[k] ? at[k] : c->high[k];
    }
  }
  return true;
}

static airy_vis_xyz point_at(const chart *c, const double step[2], double column, double row) {
  airy_vis_xyz offset = airy_vis_blend(c->low[0] + column * step[0], c->frame.x,
                                       c->low[1] + row * step[1], c->frame.y);
  return airy_vis_unit(airy_vis_blend(1, c->frame.z, 1, offset));
}

int airy_vis_outline_build(double *const xyz[3], int64_t sources, airy_pool *pool,
                           airy_vis_outline *outline, airy_err *err) {
  int rc;
  chart c;
  bool used[CORNERS][CORNERS] = {{false}};
  *outline = (airy_vis_outline){0};
  if (!fit_chart(xyz, sources, &c)) return AIRY_OK;
  double step[2];
  for (int k = 0; k < 2; k++) step[k] = (c.high[k] - c.low[k] + 1e-12) / SQUARES;
  for (int64_t i = 0; i < sources; i++) {
    airy_vis_xyz s = source_in(&c, xyz, i);
    int64_t column = airy_min((int64_t)((s.x / s.z - c.low[0]) / step[0]), SQUARES - 1);
    int64_t row = airy_min((int64_t)((s.y / s.z - c.low[1]) / step[1]), SQUARES - 1);
    for (int corner = 0; corner < 4; corner++) used[row + corner / 2][column + corner % 2] = true;
  }
  ALLOC(pool, outline->point, AIRY_VIS_MOST_OUTLINE_POINTS);
  outline->cell = hypot(step[0], step[1]);
  outline->centre = point_at(&c, step, SQUARES / 2., SQUARES / 2.);
  for (int row = 0; row < CORNERS; row++)
    for (int column = 0; column < CORNERS; column++) {
      if (!used[row][column]) continue;
      airy_vis_xyz point = outline->point[outline->points++] = point_at(&c, step, column, row);
      outline->radius =
          fmax(outline->radius, airy_vis_length(airy_vis_blend(1, point, -1, outline->centre)));
    }
done:
  return rc;
}
