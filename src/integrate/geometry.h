// Where a detector's pixels lie, seen from the sample.
#pragma once

#include "io/diffraction/fit2d_spline.h"

typedef enum {
  AIRY_INTEGRATE_RADIAL_RADIUS,
  AIRY_INTEGRATE_RADIAL_TWO_THETA,
  // The rest are of the scattering vector, and need the wavelength.
  AIRY_INTEGRATE_RADIAL_Q,
  AIRY_INTEGRATE_RADIAL_SPACING,
  AIRY_INTEGRATE_RADIAL_INVERSE_SPACING_SQUARED,
  AIRY_INTEGRATE_RADIAL_LOG_Q
} airy_integrate_radial_kind;

typedef struct {
  airy_integrate_radial_kind kind;
  double factor;     // from metres or radians
  const char *label; // for a plot
  const char *udunits;
} airy_integrate_radial_unit;

// In the same order.
extern const char *const airy_integrate_radial_unit_names[];
extern const airy_integrate_radial_unit airy_integrate_radial_units[];

enum { AIRY_INTEGRATE_CORNERS, AIRY_INTEGRATE_CENTRES };

typedef struct {
  int64_t rows, columns;
  airy_poni poni; // with the pixel sizes filled in, and no texts
  bool flip_rows, flip_columns;
  double x[3], y[3], z[3]; // in metres, as the factors of p1, p2 and 1

  airy_integrate_radial_unit unit;
  double chi_start_deg; // -180 or 0
  bool solid_angle;
  double polarised;           // 1, or 0 for no correction
  double polarization_xy[2];  // the factors of x^2 - y^2 and of 2xy
  const double *column_at[2]; // b, at the corners and centres of a row

  const airy_fit2d_spline *spline; // may be NULL
  bool masks_outside_spline;
  // [shift][corners, centres][coefficient along y][columns + 1]: the surfaces, summed along x.
  const double *profiles[2][2];
} airy_integrate_geometry;

// Its arrays live in the pool. Borrows the spline.
int airy_integrate_geometry_init(airy_integrate_geometry *geometry,
                                 const airy_integrate_setup *setup, airy_integrate_radial_unit unit,
                                 const airy_fit2d_spline *spline, airy_pool *pool, airy_err *err);
