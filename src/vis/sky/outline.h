// A few points that fence in a sky which covers only one field.
#pragma once

#include "core/pool.h"
#include "gpu/kernels/vis/shared.h"

enum {
  AIRY_VIS_OUTLINE_SQUARES = 32, // along each side
  AIRY_VIS_MOST_OUTLINE_POINTS = (AIRY_VIS_OUTLINE_SQUARES + 1) * (AIRY_VIS_OUTLINE_SQUARES + 1)
};

// The field is cut into squares, and the points are the corners of those that hold a source.
typedef struct {
  int64_t points;      // 0 for a sky that is too wide
  airy_vis_xyz *point; // ICRS unit vectors
  double cell;         // no source is farther than this from any corner of its square
  airy_vis_xyz centre;
  double radius; // the longest chord from there to a point
} airy_vis_outline;

int airy_vis_outline_build(double *const xyz[3], int64_t sources, airy_pool *pool,
                           airy_vis_outline *outline, airy_err *err);
