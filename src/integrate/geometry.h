// Where a detector's pixels lie, seen from the sample.
#pragma once

#include "io/diffraction/fit2d_spline.h"

typedef enum {
  AIRY_INTEGRATE_RADIAL_RADIUS,
  AIRY_INTEGRATE_RADIAL_TWO_THETA,
  AIRY_INTEGRATE_RADIAL_Q,
  AIRY_INTEGRATE_RADIAL_SPACING,
  AIRY_INTEGRATE_RADIAL_INVERSE_SPACING_SQUARED,
  AIRY_INTEGRATE_RADIAL_LOG_Q,
  AIRY_INTEGRATE_CHI,
  AIRY_INTEGRATE_GRAZING_CHI,
  AIRY_INTEGRATE_GRAZING_Q_IN_PLANE,
  AIRY_INTEGRATE_GRAZING_Q_OUT_OF_PLANE
} airy_integrate_quantity;

typedef struct {
  airy_integrate_quantity kind;
  double factor;     // from metres or radians
  const char *label; // for a plot
  const char *udunits;
} airy_integrate_unit;

// In the same order.
extern const char *const airy_integrate_unit_names[];
extern const airy_integrate_unit airy_integrate_units[];

static inline bool airy_integrate_is_grazing(airy_integrate_quantity kind) {
  return kind == AIRY_INTEGRATE_GRAZING_CHI || kind == AIRY_INTEGRATE_GRAZING_Q_IN_PLANE ||
         kind == AIRY_INTEGRATE_GRAZING_Q_OUT_OF_PLANE;
}

// It follows from 2 theta or from the distance to the beam.
static inline bool airy_integrate_is_radial(airy_integrate_quantity kind) {
  return kind != AIRY_INTEGRATE_CHI && !airy_integrate_is_grazing(kind);
}

static inline bool airy_integrate_needs_wavelength(airy_integrate_quantity kind) {
  return kind != AIRY_INTEGRATE_RADIAL_RADIUS && kind != AIRY_INTEGRATE_RADIAL_TWO_THETA &&
         kind != AIRY_INTEGRATE_CHI && kind != AIRY_INTEGRATE_GRAZING_CHI;
}

// Of a name that is in the list.
airy_integrate_unit airy_integrate_unit_named(const char *name);

// What may change from frame to frame.
typedef struct {
  double distance_m, poni1_m, poni2_m, rot1_rad, rot2_rad, rot3_rad, incidence_deg;
} airy_integrate_pose;

airy_integrate_pose airy_integrate_pose_of(const airy_poni *poni, double incidence_deg);
bool airy_integrate_poses_are_equal(const airy_integrate_pose *a, const airy_integrate_pose *b);

enum { AIRY_INTEGRATE_CORNERS, AIRY_INTEGRATE_CENTRES };

typedef struct {
  int64_t rows, columns;
  airy_poni poni; // with the pixel sizes filled in, and no texts
  bool flip_rows, flip_columns;
  double x[3], y[3], z[3]; // in metres, as the factors of p1, p2 and 1

  airy_integrate_unit unit[2]; // of the two axes
  double sample[2][2];         // from (x, y) to the sample's horizontal and vertical
  double incidence_rad, tilt_rad;
  double chi_start_deg; // -180 or 0
  bool solid_angle;
  double polarised;           // 1, or 0 for no correction
  double polarization_xy[2];  // the factors of x^2 - y^2 and of 2xy
  const double *column_at[2]; // b, at the corners and centres of a row

  const float *corners;   // as a NexusDetector's; may be NULL
  const double *parallax; // the table of parallax.h; may be NULL

  const airy_fit2d_spline *spline; // may be NULL
  bool masks_outside_spline;
  // [shift][corners, centres][coefficient along y][columns + 1]: the surfaces, summed along x.
  const double *profiles[2][2];
} airy_integrate_geometry;

// Its arrays live in the pool. Borrows the spline.
int airy_integrate_geometry_init(airy_integrate_geometry *geometry,
                                 const airy_integrate_setup *setup, const airy_fit2d_spline *spline,
                                 airy_pool *pool, airy_err *err);

void airy_integrate_geometry_place(airy_integrate_geometry *geometry, airy_integrate_pose pose);
