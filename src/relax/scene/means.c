// A box's face is parted wherever a shape's bounds pass through it, and a line runs through the
// middle of each part. That is exact for layers along the grid, however thin. Where a shape is
// round, the parts are divided further.
#include "relax/scene/means.h"

#include <stdlib.h>

// Lines across a cell. With these, a source of 5 cells' radius sums to within 1e-3 of its own.
enum { FLAT_LINES = 16, SOLID_LINES = 3 };

// How the lines lie across one axis.
typedef struct {
  int axis;
  double *breaks;
  int64_t parts;
  double lines_a_cell; // 0 for one in each part
} comb;

static int compare_numbers(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)a, *(const double *)b);
}

static comb comb_across(const airy_relax_geometry *geometry, const airy_relax_selection *parts,
                        const airy_relax_bounds *box, int axis, double *room) {
  comb c = {.axis = axis, .breaks = room, .parts = 1};
  double low = box->low[axis], high = box->high[axis];
  room[0] = low;
  for (int64_t i = 0; i < parts->count; i++) {
    const airy_relax_shape *shape = &parts->at[i]->shape;
    double ends[] = {shape->bounds.low[axis], shape->bounds.high[axis]};
    for (int e = 0; e < 2; e++)
      if (ends[e] > low && ends[e] < high) room[c.parts++] = ends[e];
    if (shape->round[axis])
      c.lines_a_cell = geometry->spacing[AIRY_RELAX_Y] ? SOLID_LINES : FLAT_LINES;
  }
  if (c.parts > 2) qsort(room + 1, c.parts - 1, sizeof *room, compare_numbers);
  room[c.parts] = high;
  return c;
}

// The lines in one part of a comb.
typedef struct {
  int count;
  double first, step;
  double width; // of each, in cells
} teeth;

static teeth teeth_of(const airy_relax_geometry *geometry, const comb *c, int64_t part) {
  double low = c->breaks[part], length = c->breaks[part + 1] - low;
  double cells = geometry->spacing[c->axis] ? length / geometry->spacing[c->axis] : 1;
  if (!(cells > 0)) return (teeth){0};
  // A whole cell's width may be rounded up.
  int count = 1 + (int)(airy_relax_lesser(cells, 1) * c->lines_a_cell * (1 - 1e-6));
  return (teeth){.count = count,
                 .first = low + length / count / 2,
                 .step = length / count,
                 .width = cells / count};
}

static void add_line(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                     const airy_relax_line *line, const airy_relax_bounds *box, double area,
                     airy_relax_integrals *sums) {
  const airy_relax_geometry *geometry = tracer->geometry;
  double low = box->low[line->axis], high = box->high[line->axis];
  double per_cell = 1 / geometry->spacing[line->axis], reached = low;
  double empty = 0, filled = 0, resistance = 0, source = 0;
  airy_relax_trace(tracer, parts, line);
  for (int64_t i = 0; i < tracer->found.count; i++) {
    const airy_relax_segment *segment = &tracer->found.at[i];
    double from = airy_relax_greater(segment->low, low),
           to = airy_relax_lesser(segment->high, high);
    if (!(from < to)) continue;
    double length = (to - from) * per_cell;
    empty += (from - reached) * per_cell;
    reached = to;
    if (segment->entry->electrode) continue;
    filled += length;
    resistance += length / segment->entry->coefficient;
    source += length * segment->entry->source;
  }
  empty += (high - reached) * per_cell;
  if (geometry->axis[AIRY_RELAX_Z].radial && line->axis != AIRY_RELAX_Z)
    area *= line->at[AIRY_RELAX_Z] / geometry->spacing[AIRY_RELAX_Z];
  double open = empty + filled;
  sums->whole += area * (high - low) * per_cell;
  sums->open += area * open;
  sums->source += area * source;
  if (open > 0) sums->k += area * open * (open / (empty + resistance));
}

static void add_box(airy_relax_walker *walker, const airy_relax_selection *parts,
                    const airy_relax_bounds *box, int axis, airy_relax_integrals *sums) {
  const airy_relax_geometry *geometry = walker->sampler.geometry;
  if (!(box->high[axis] > box->low[axis])) return;
  comb one = comb_across(geometry, parts, box, (axis + 1) % 3, walker->breaks);
  comb other = comb_across(geometry, parts, box, (axis + 2) % 3, one.breaks + one.parts + 1);
  airy_relax_line line = {.axis = axis};
  for (int64_t part = 0; part < one.parts * other.parts; part++) {
    teeth s = teeth_of(geometry, &one, part % one.parts);
    teeth t = teeth_of(geometry, &other, part / one.parts);
    for (int i = 0; i < s.count; i++)
      for (int j = 0; j < t.count; j++) {
        line.at[one.axis] = s.first + i * s.step;
        line.at[other.axis] = t.first + j * t.step;
        add_line(&walker->sampler, parts, &line, box, s.width * t.width, sums);
      }
  }
}

static airy_relax_integrals integrate_region(airy_relax_walker *walker,
                                             const airy_relax_selection *parts,
                                             const airy_relax_region *region, int axis) {
  airy_relax_integrals sums = {0};
  for (int i = 0; i < region->count; i++) add_box(walker, parts, &region->piece[i], axis, &sums);
  return sums;
}

airy_relax_integrals airy_relax_integrate(airy_relax_walker *walker,
                                          const airy_relax_selection *parts,
                                          const airy_relax_bounds *indices, int axis) {
  airy_relax_region region;
  airy_relax_region_of(walker->sampler.geometry, indices, &region);
  airy_relax_selection near =
      airy_relax_select(walker->sampler.geometry, parts, &region, walker->spare);
  return integrate_region(walker, &near, &region, axis);
}

// Where no material's surface passes.
static double uniform_coefficient(const airy_relax_selection *parts) {
  return parts->materials ? parts->at[0]->entry->coefficient : 1;
}

double airy_relax_link_coefficient(airy_relax_walker *walker, const airy_relax_selection *parts,
                                   const int64_t node[3], int axis, double from, double to) {
  const airy_relax_geometry *geometry = walker->sampler.geometry;
  if (!parts->material_crosses) return uniform_coefficient(parts);
  airy_relax_bounds indices;
  airy_relax_region region;
  for (int a = 0; a < 3; a++) {
    double index = (double)airy_relax_wrap(&geometry->axis[a], node[a]);
    indices.low[a] = index + (a == axis ? from : -0.5);
    indices.high[a] = index + (a == axis ? to : 0.5);
  }
  airy_relax_region_of(geometry, &indices, &region);
  airy_relax_selection near = airy_relax_select(geometry, parts, &region, walker->spare);
  if (!near.material_crosses) return uniform_coefficient(&near);
  airy_relax_integrals sums = integrate_region(walker, &near, &region, axis);
  return sums.open > 0 ? sums.k / sums.open : NAN;
}
