// Fit2D's distortion files: the shifts of a detector's pixels, as two bicubic B-splines.
#pragma once

#include "core/pool.h"

enum { AIRY_X, AIRY_Y };

typedef struct {
  int64_t knots[2]; // along x and y
  const double *knot[2];
  const double *coefficient; // [knots[x] - 4][knots[y] - 4]
} airy_surface;

typedef struct {
  int64_t rows, columns;
  double pixel_m[2];     // along x and y
  airy_surface shift[2]; // along x and y, in pixels
} airy_fit2d_spline;

int airy_fit2d_spline_read(const char *path, airy_pool *pool, airy_fit2d_spline *spline,
                           airy_err *err);

// The four basis functions of an axis that are not zero at `at`, and the index of the first.
// Beyond the knots the surface is level, as FITPACK's is.
int64_t airy_surface_basis(const airy_surface *surface, int axis, double at, double basis[4]);
