// One shape, and the two questions that the rest of a scene's code asks of it.
#pragma once

#include "relax/scene/segments.h"

typedef struct {
  double low[3], high[3];
} airy_relax_bounds;

// What lies within the bounds, and along the round axes within the radius too.
typedef struct {
  airy_relax_bounds bounds;
  double centre[3], radius;
  bool round[3];
  bool point; // it stands for its nearest node
} airy_relax_shape;

typedef struct {
  int axis;
  double at[3];    // along the other two
  double slack[3]; // a shape that it misses by so little along those still counts
} airy_relax_line;

// Lays the stretches that the shape fills on the line, each longer by `margin` at both ends, as
// those of the entry. With no entry it clears them.
void airy_relax_shape_lay(const airy_relax_shape *shape, const airy_relax_line *line, double margin,
                          const airy_relax_entry *entry, airy_relax_segments *segments);

typedef enum { AIRY_RELAX_OUTSIDE, AIRY_RELAX_INSIDE, AIRY_RELAX_CROSSED } airy_relax_relation;

// Where a box lies. AIRY_RELAX_CROSSED is always a safe answer, and costs only time. Any other must
// also be given for each box within that one.
airy_relax_relation airy_relax_shape_relate(const airy_relax_shape *shape,
                                            const airy_relax_bounds *box);

// Without the calls that fmin and fmax make for the sake of NaN.
static inline double airy_relax_lesser(double a, double b) { return a < b ? a : b; }
static inline double airy_relax_greater(double a, double b) { return a > b ? a : b; }
