#include "relax/scene/shape.h"

#include <math.h>

void airy_relax_shape_lay(const airy_relax_shape *shape, const airy_relax_line *line, double margin,
                          const airy_relax_entry *entry, airy_relax_segments *segments) {
  const airy_relax_bounds *bounds = &shape->bounds;
  int along = line->axis;
  double squared = 0, reach = shape->radius;
  for (int a = 0; a < 3; a++) {
    if (a == along) continue;
    double at = line->at[a], slack = line->slack[a];
    if (at < bounds->low[a] - slack || at > bounds->high[a] + slack) return;
    if (!shape->round[a]) continue;
    squared += (at - shape->centre[a]) * (at - shape->centre[a]);
    reach = airy_relax_greater(reach, shape->radius + slack);
  }
  if (squared > reach * reach) return;
  double low = bounds->low[along], high = bounds->high[along];
  if (shape->round[along]) {
    double half = sqrt(airy_relax_greater(shape->radius * shape->radius - squared, 0));
    low = airy_relax_greater(shape->centre[along] - half, low);
    high = airy_relax_lesser(shape->centre[along] + half, high);
  }
  if (low > high) return;
  airy_relax_segments_lay(
      segments, (airy_relax_segment){.low = low - margin, .high = high + margin, .entry = entry});
}

airy_relax_relation airy_relax_shape_relate(const airy_relax_shape *shape,
                                            const airy_relax_bounds *box) {
  const airy_relax_bounds *bounds = &shape->bounds;
  bool within = true;
  double nearest = 0, farthest = 0; // squared, from the centre
  for (int a = 0; a < 3; a++) {
    if (box->high[a] < bounds->low[a] || box->low[a] > bounds->high[a]) return AIRY_RELAX_OUTSIDE;
    within &= box->low[a] >= bounds->low[a] && box->high[a] <= bounds->high[a];
    if (!shape->round[a]) continue;
    double past_low = box->low[a] - shape->centre[a], past_high = shape->centre[a] - box->high[a];
    double near = airy_relax_greater(airy_relax_greater(past_low, past_high), 0);
    double far = airy_relax_lesser(past_low, past_high);
    nearest += near * near;
    farthest += far * far;
  }
  double limit = shape->radius * shape->radius;
  if (nearest > limit) return AIRY_RELAX_OUTSIDE;
  return within && farthest <= limit ? AIRY_RELAX_INSIDE : AIRY_RELAX_CROSSED;
}
