// A solid includes its surface. With holes, it is what is left of its inside, and the surface of
// that: a hole's wall stays, and no skin does where a hole ends on a face or on another hole. So a
// line is moved aside by a hair in each direction, and takes what any of those finds. A sheet has
// no inside along its normal, and there its holes include their surfaces too.
#include "relax/scene/tracer.h"

enum { SLACKS_OF_A_SHEET = 4 }; // a thicker solid is met by a line that is moved aside

int airy_relax_tracer_close(airy_relax_tracer *tracer, airy_err *err) {
  airy_buffer_free(&tracer->found.buffer);
  airy_buffer_free(&tracer->entry.buffer);
  return tracer->found.failed || tracer->entry.failed ? OUT_OF_MEMORY : AIRY_OK;
}

// Holes grow by `margin` along the line, and what is shorter than `least` is left out.
static void lay_entry(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                      const airy_relax_line *line, double margin, double least) {
  const airy_relax_part *solid = parts->at[0];
  airy_relax_segments *own = &tracer->entry;
  if (parts->count == 1 && !least) {
    airy_relax_shape_lay(&solid->shape, line, 0, solid->entry, &tracer->found);
    return;
  }
  own->count = 0;
  airy_relax_shape_lay(&solid->shape, line, 0, solid->entry, own);
  for (int64_t i = 1; i < parts->count && own->count; i++)
    airy_relax_shape_lay(&parts->at[i]->shape, line, margin, NULL, own);
  for (int64_t i = 0; i < own->count; i++)
    if (own->at[i].high - own->at[i].low >= least)
      airy_relax_segments_lay(&tracer->found, own->at[i]);
}

static void lay_holed_entry(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                            const airy_relax_line *line) {
  static const double hairs[] = {1, 0.618}; // unequal, or a moved line could lie in a diagonal
  const airy_relax_bounds *bounds = &parts->at[0]->shape.bounds;
  double slack = tracer->geometry->slack;
  bool flat[3];
  for (int a = 0; a < 3; a++)
    flat[a] = bounds->high[a] - bounds->low[a] <= SLACKS_OF_A_SHEET * slack;
  for (int corner = 0; corner < 4; corner++) {
    airy_relax_line moved = *line;
    bool repeats = false;
    for (int i = 0; i < 2; i++) {
      int a = (line->axis + 1 + i) % 3, high = corner >> i & 1;
      repeats |= flat[a] && high;
      if (flat[a]) continue;
      moved.at[a] += (high ? slack : -slack) * hairs[i];
      moved.slack[a] = 0;
    }
    if (repeats) continue;
    if (flat[line->axis])
      lay_entry(tracer, parts, &moved, slack, 0);
    else
      lay_entry(tracer, parts, &moved, 0, slack);
  }
}

void airy_relax_trace_nodes(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                            const int64_t node[3], int axis) {
  const airy_relax_geometry *geometry = tracer->geometry;
  airy_relax_line line = {.axis = axis};
  for (int a = 0; a < 3; a++) {
    double index = (double)airy_relax_wrap(&geometry->axis[a], node[a]);
    line.at[a] = airy_relax_position(geometry, a, index);
    line.slack[a] = geometry->slack;
  }
  tracer->found.count = 0;
  for (int64_t first = 0; first < parts->count;) {
    airy_relax_selection entry = airy_relax_select_entry(parts, first);
    if (entry.at[0]->entry->shapes > 1) // selected or not, so that the choice changes no bit
      lay_holed_entry(tracer, &entry, &line);
    else
      lay_entry(tracer, &entry, &line, 0, 0);
    first += entry.count;
  }
}

void airy_relax_trace(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                      const airy_relax_line *line) {
  tracer->found.count = 0;
  for (int64_t first = 0; first < parts->count;) {
    airy_relax_selection entry = airy_relax_select_entry(parts, first);
    lay_entry(tracer, &entry, line, 0, 0);
    first += entry.count;
  }
}
