#include "vis/sky/box.h"

// The Sun moves a source by up to 3e-5 against its neighbours, and aberration stretches a field by
// 1e-4.
static const double deflection = 6e-5, stretch = 1.001;
static const double steepest = 2; // of a plane; near the horizon the best one stands upright

// How far a linear function of a source may lie beyond its values at the outline's points.
static double margin_of(const airy_vis_outline *outline) {
  return deflection + outline->cell * outline->cell / 2;
}

static double farthest_of(const airy_vis_model *model, const airy_vis_sky_model *sky) {
  const airy_vis_tracking *tracking = &model->tracking;
  if (!tracking->tracks) return 1;
  if (!sky->outline.points) return 2;
  airy_vis_xyz centre = airy_vis_icrs_frame(tracking->ra_rad, tracking->dec_rad).z;
  double offset = airy_vis_length(airy_vis_blend(1, sky->outline.centre, -1, centre));
  return fmin(stretch * (offset + sky->outline.radius) + deflection, 2);
}

airy_vis_box airy_vis_box_of_all(const airy_vis_footprint *footprint, const airy_vis_model *model,
                                 const airy_vis_sky_model *sky) {
  return (airy_vis_box){
      .radius = {airy_vis_length(footprint->axis[0]), airy_vis_length(footprint->axis[1])},
      .span = 1,
      .farthest = farthest_of(model, sky)};
}

airy_vis_box airy_vis_box_bound(const airy_vis_footprint *footprint, const airy_vis_model *model,
                                const airy_vis_sky_model *sky) {
  airy_vis_box box = airy_vis_box_of_all(footprint, model, sky);
  double radius = stretch * sky->outline.radius + deflection + margin_of(&sky->outline);
  for (int k = 0; k < 2; k++) {
    box.radius[k] *= radius;
    box.slope[k] = steepest;
  }
  box.span = 2 * radius;
  return box;
}

typedef struct {
  double low, high;
} interval;

// Of toward . s over the sources, which `points` fence in.
static interval interval_of(airy_vis_xyz toward, const airy_vis_xyz *points, int64_t count,
                            double margin) {
  interval found = {INFINITY, -INFINITY};
  for (int64_t i = 0; i < count; i++) {
    double value = airy_vis_dot(toward, points[i]);
    found.low = fmin(found.low, value);
    found.high = fmax(found.high, value);
  }
  margin *= airy_vis_length(toward);
  return (interval){found.low - margin, found.high + margin};
}

// The sphere's own slope at the box's middle, which leaves only its curvature.
static void find_slope(const airy_vis_footprint *footprint, airy_vis_xyz middle, double slope[2]) {
  airy_vis_xyz normal = airy_vis_cross(footprint->axis[0], footprint->axis[1]);
  double upright = airy_vis_dot(normal, middle);
  for (int k = 0; k < 2; k++) {
    double rise = airy_vis_cross(footprint->axis[!k], middle).z * (k ? -1 : 1);
    slope[k] =
        fabs(rise) < steepest * fabs(upright) ? rise / upright : copysign(steepest, rise * upright);
  }
}

airy_vis_box airy_vis_box_at(const airy_vis_footprint *footprint, const airy_vis_model *model,
                             const airy_vis_sky_model *sky, const airy_vis_epoch *epoch) {
  const airy_vis_outline *outline = &sky->outline;
  const airy_vis_xyz up = {0, 0, 1};
  airy_vis_xyz points[AIRY_VIS_MOST_OUTLINE_POINTS];
  int64_t count = 0;
  for (int64_t i = 0; i < outline->points; i++) {
    points[count] = airy_vis_direction(epoch, outline->point[i]);
    count += points[count].z > -stretch * outline->cell - deflection;
  }
  if (!count) count = 1; // no source has risen, so any box will do
  double margin = margin_of(outline);
  airy_vis_box box = {.farthest = farthest_of(model, sky)};
  for (int k = 0; k < 2; k++) {
    interval along = interval_of(footprint->axis[k], points, count, margin);
    box.middle[k] = (along.low + along.high) / 2;
    box.radius[k] = (along.high - along.low) / 2;
  }
  find_slope(footprint, airy_vis_direction(epoch, outline->centre), box.slope);
  airy_vis_xyz plane =
      airy_vis_blend(box.slope[0], footprint->axis[0], box.slope[1], footprint->axis[1]);
  interval left = interval_of(airy_vis_blend(1, up, -1, plane), points, count, margin);
  interval level = interval_of(up, points, count, margin);
  if (level.high - level.low <= left.high - left.low) {
    left = level;
    box.slope[0] = box.slope[1] = 0;
  }
  box.lowest = left.low + box.slope[0] * box.middle[0] + box.slope[1] * box.middle[1];
  box.span = left.high - left.low;
  return box;
}
