// The distinct baselines in the frame that suits a NUFFT: each is
// first * axis[0] + second * axis[1] + height * up, and the axes span the plane that fits best.
#pragma once

#include "vis/scheme.h"

typedef struct {
  bool lattice;         // the coordinates are whole numbers; else they are metres
  airy_vis_xyz axis[2]; // east, north and up
  double (*term)[3];    // [term][first, second, height in metres]
  double extent[3];     // the largest magnitude of each
  double longest_m;
} airy_vis_footprint;

// A vector's coordinates, in a footprint that is no lattice.
airy_vis_xyz airy_vis_footprint_place(const airy_vis_footprint *footprint, airy_vis_xyz v);

// Of a scheme with terms. A lattice counts if no baseline is over `slack_m` from it, and its cell
// is at least `least_cell_m` wide, which may be infinite.
int airy_vis_footprint_build(const airy_vis_scheme *scheme, double slack_m, double least_cell_m,
                             airy_pool *pool, airy_vis_footprint *footprint, airy_err *err);
