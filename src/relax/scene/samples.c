#include "relax/scene/samples.h"

#include <stdlib.h>

// Lines across a cell. With these, a source of 5 cells' radius sums to within 1e-3 of its own.
enum { FLAT_LINES = 16, SOLID_LINES = 3 };

static int compare_numbers(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)a, *(const double *)b);
}

// Lists the box's ends and the shapes' bounds between them, in order. Returns the number of parts.
static int64_t find_breaks(const airy_relax_selection *parts, const airy_relax_bounds *box,
                           int axis, double *breaks) {
  int64_t count = 1;
  breaks[0] = box->low[axis];
  for (int64_t i = 0; i < parts->count; i++) {
    const airy_relax_bounds *bounds = &parts->at[i]->shape.bounds;
    double ends[] = {bounds->low[axis], bounds->high[axis]};
    for (int e = 0; e < 2; e++)
      if (ends[e] > box->low[axis] && ends[e] < box->high[axis]) breaks[count++] = ends[e];
  }
  if (count > 2) qsort(breaks + 1, count - 1, sizeof *breaks, compare_numbers);
  breaks[count] = box->high[axis];
  return count;
}

// 0 if one in each part is exact.
static int lines_a_cell(const airy_relax_geometry *geometry, const airy_relax_selection *parts,
                        int axis) {
  if (!parts->material_crosses && !parts->electrode_crosses) return 0;
  for (int64_t i = 0; i < parts->count; i++)
    if (parts->at[i]->shape.round[axis])
      return geometry->spacing[AIRY_RELAX_Y] ? SOLID_LINES : FLAT_LINES;
  return 0;
}

static int64_t most_strips(const airy_relax_selection *parts) {
  return 2 * parts->count + 1 + FLAT_LINES;
}

static int64_t lay_strips(const airy_relax_walker *walker, const airy_relax_selection *parts,
                          const airy_relax_bounds *box, int axis, airy_relax_strip *strip) {
  const airy_relax_geometry *geometry = walker->sampler.geometry;
  double spacing = geometry->spacing[axis], *breaks = walker->breaks;
  strip[0] = (airy_relax_strip){0, 1};
  if (!spacing) return 1;
  int64_t count = 0, part_count = find_breaks(parts, box, axis, breaks);
  double density = lines_a_cell(geometry, parts, axis) * (1 - 1e-6); // a cell may be rounded up
  density /= airy_relax_greater((breaks[part_count] - breaks[0]) / spacing, 1);
  for (int64_t part = 0; part < part_count; part++) {
    double low = (breaks[part] - breaks[0]) / spacing;
    double width = (breaks[part + 1] - breaks[part]) / spacing;
    if (!(width > 0 && isfinite(width))) continue;
    int lines = 1 + (int)(width * density);
    for (int i = 0; i < lines; i++)
      strip[count++] = (airy_relax_strip){low + width * i / lines, low + width * (i + 1) / lines};
  }
  return count;
}

airy_relax_line_sums airy_relax_sum_line(airy_relax_tracer *tracer,
                                         const airy_relax_selection *parts,
                                         const airy_relax_line *line,
                                         const airy_relax_bounds *box) {
  double low = box->low[line->axis], high = box->high[line->axis];
  double per_cell = 1 / tracer->geometry->spacing[line->axis], reached = low;
  double empty = 0, filled = 0, resistance = 0, source = 0;
  airy_relax_trace(tracer, parts, line);
  for (int64_t i = 0; i < tracer->found.count; i++) {
    const airy_relax_segment *segment = &tracer->found.at[i];
    double from = airy_relax_greater(segment->low, low);
    double to = airy_relax_lesser(segment->high, high);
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
  double open = empty + filled;
  return (airy_relax_line_sums){
      .length = open, .k = open > 0 ? open / (empty + resistance) : 0, .source = source};
}

static void sum_lines(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                      const airy_relax_bounds *box, int axis, airy_relax_samples *s) {
  airy_relax_line line = {.axis = axis};
  airy_relax_line_sums *sums = s->line;
  for (int64_t j = 0; j < s->count[1]; j++)
    for (int64_t i = 0; i < s->count[0]; i++) {
      airy_relax_strip strips[] = {s->strip[0][i], s->strip[1][j]};
      for (int n = 0; n < 2; n++) {
        int a = s->axis[n];
        line.at[a] =
            box->low[a] + (strips[n].low + strips[n].high) / 2 * tracer->geometry->spacing[a];
      }
      *sums++ = airy_relax_sum_line(tracer, parts, &line, box);
    }
}

airy_relax_samples airy_relax_sample(airy_relax_walker *walker, const airy_relax_selection *parts,
                                     const airy_relax_bounds *box, int axis) {
  const airy_relax_geometry *geometry = walker->sampler.geometry;
  airy_relax_samples s = {.axis = {(axis + 1) % 3, (axis + 2) % 3}, .ring = -1};
  if (!(box->high[axis] > box->low[axis])) return s;
  airy_relax_strip *strips =
      airy_relax_walker_room(walker, &walker->strips, 2 * most_strips(parts), sizeof *strips);
  if (!strips) return s;
  for (int n = 0; n < 2; n++) {
    s.strip[n] = strips + n * most_strips(parts);
    s.count[n] = lay_strips(walker, parts, box, s.axis[n], s.strip[n]);
    if (!geometry->axis[s.axis[n]].radial) continue;
    s.ring = n;
    s.inner = box->low[s.axis[n]] / geometry->spacing[s.axis[n]];
  }
  s.line = airy_relax_walker_room(walker, &walker->lines, s.count[0] * s.count[1], sizeof *s.line);
  if (!s.line) s.count[0] = s.count[1] = 0;
  sum_lines(&walker->sampler, parts, box, axis, &s);
  return s;
}
