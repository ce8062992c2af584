// Parallel lines through a box, and what a scene's materials sum to along one of them.
//
// The box's face is parted wherever a shape's bounds pass through it, and a line runs through the
// middle of each part. That is exact for layers along the grid, however thin. Where a shape is
// round, the parts are divided further.
#pragma once

#include "relax/scene/walk.h"

// What one line stands for along an axis across it, in cells from the box's low side.
typedef struct {
  double low, high;
} airy_relax_strip;

// Lengths are in cells, and leave out what is inside electrodes.
typedef struct {
  double length;
  double k;      // the harmonic mean, if it has a length
  double source; // q times the length
} airy_relax_line_sums;

// As far as the line lies in the box.
airy_relax_line_sums airy_relax_sum_line(airy_relax_tracer *tracer,
                                         const airy_relax_selection *parts,
                                         const airy_relax_line *line, const airy_relax_bounds *box);

typedef struct {
  int axis[2]; // across the lines
  int64_t count[2];
  airy_relax_strip *strip[2];
  airy_relax_line_sums *line; // [count[1]][count[0]]
  int ring;                   // which of the two is a radius, or -1
  double inner;               // the box's least, in cells
} airy_relax_samples;

// By lines along an axis, in a box no wider than a cell. They last until the walker's next call.
// There are none if the box has no volume, or if memory ran short, which the walk then reports.
airy_relax_samples airy_relax_sample(airy_relax_walker *walker, const airy_relax_selection *parts,
                                     const airy_relax_bounds *box, int axis);

// Of a piece of the box's face, in a unit that is the same throughout a grid.
static inline double airy_relax_sample_area(const airy_relax_samples *samples,
                                            const airy_relax_strip piece[2]) {
  double area = airy_relax_greater(piece[0].high - piece[0].low, 0) *
                airy_relax_greater(piece[1].high - piece[1].low, 0);
  if (samples->ring < 0) return area;
  return area * (samples->inner + (piece[samples->ring].low + piece[samples->ring].high) / 2);
}
