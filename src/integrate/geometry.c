#include "integrate/geometry.h"

#include <math.h>

#include "core/base.h"

const char *const airy_integrate_radial_unit_names[] = {
    "q_nm^-1", "q_A^-1",   "2th_deg",   "2th_rad",         "r_mm", "r_m", "d_A",
    "d_nm",    "d*2_A^-2", "d*2_nm^-2", "log10(q.m)_None", NULL};

const airy_integrate_radial_unit airy_integrate_radial_units[] = {
    {AIRY_INTEGRATE_RADIAL_Q, 1e-9, "q (1/nm)", "nm^-1"},
    {AIRY_INTEGRATE_RADIAL_Q, 1e-10, "q (1/A)", "angstrom^-1"},
    {AIRY_INTEGRATE_RADIAL_TWO_THETA, 1 / AIRY_DEGREE, "2 theta (deg)", "degree"},
    {AIRY_INTEGRATE_RADIAL_TWO_THETA, 1, "2 theta (rad)", "rad"},
    {AIRY_INTEGRATE_RADIAL_RADIUS, 1e3, "Radius (mm)", "mm"},
    {AIRY_INTEGRATE_RADIAL_RADIUS, 1, "Radius (m)", "m"},
    {AIRY_INTEGRATE_RADIAL_SPACING, 1e10, "d (A)", "angstrom"},
    {AIRY_INTEGRATE_RADIAL_SPACING, 1e9, "d (nm)", "nm"},
    {AIRY_INTEGRATE_RADIAL_INVERSE_SPACING_SQUARED, 1e-20, "1/d^2 (1/A^2)", "angstrom^-2"},
    {AIRY_INTEGRATE_RADIAL_INVERSE_SPACING_SQUARED, 1e-18, "1/d^2 (1/nm^2)", "nm^-2"},
    {AIRY_INTEGRATE_RADIAL_LOG_Q, 1, "log10 of q in 1/m", "lg(re 1 m^-1)"}};

static int sum_along_x(const airy_surface *surface, const double *column_at, int64_t places,
                       airy_pool *pool, const double **profiles, airy_err *err) {
  int rc;
  int64_t along_y = surface->knots[AIRY_Y] - 4;
  double *sums, basis[4];
  ALLOC(pool, sums, airy_times(along_y, places));
  for (int64_t j = 0; j < places; j++) {
    int64_t first = airy_surface_basis(surface, AIRY_X, column_at[j], basis);
    for (int64_t m = 0; m < along_y; m++)
      for (int k = 0; k < 4; k++)
        sums[m * places + j] += basis[k] * surface->coefficient[(first + k) * along_y + m];
  }
  *profiles = sums;
done:
  return rc;
}

int airy_integrate_geometry_init(airy_integrate_geometry *geometry,
                                 const airy_integrate_setup *setup, airy_integrate_radial_unit unit,
                                 const airy_fit2d_spline *spline, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  const airy_poni *poni = &setup->poni;
  double c1 = cos(poni->rot1_rad), c2 = cos(poni->rot2_rad), c3 = cos(poni->rot3_rad);
  double s1 = sin(poni->rot1_rad), s2 = sin(poni->rot2_rad), s3 = sin(poni->rot3_rad);
  double distance_m = poni->distance_m, twice_axis = 2 * setup->polarization_axis_rad;
  *geometry = (airy_integrate_geometry){
      .rows = setup->rows,
      .columns = setup->columns,
      .poni = *poni,
      .flip_rows = poni->orientation == 1 || poni->orientation == 2,
      .flip_columns = poni->orientation == 1 || poni->orientation == 4,
      .x = {c2 * s3, c1 * c3 + s1 * s2 * s3, -distance_m * (c1 * s2 * s3 - c3 * s1)},
      .y = {c2 * c3, c3 * s1 * s2 - c1 * s3, -distance_m * (c1 * c3 * s2 + s1 * s3)},
      .z = {s2, -c2 * s1, distance_m * c1 * c2},
      .unit = unit,
      .chi_start_deg = setup->chi_zero ? 0 : -180,
      .solid_angle = !setup->no_solid_angle,
      .polarised = setup->polarised,
      .polarization_xy = {setup->polarization * cos(twice_axis),
                          -setup->polarization * sin(twice_axis)},
      .spline = spline};
  int64_t places = setup->columns + 1;
  for (int where = AIRY_INTEGRATE_CORNERS; where <= AIRY_INTEGRATE_CENTRES; where++) {
    double *column_at;
    ALLOC(pool, column_at, places);
    for (int64_t j = 0; j < places; j++) {
      double stored = (double)j + 0.5 * where;
      column_at[j] = geometry->flip_columns ? (double)setup->columns - stored : stored;
    }
    geometry->column_at[where] = column_at;
    if (spline)
      for (int axis = AIRY_X; axis <= AIRY_Y; axis++)
        TRY(sum_along_x(&spline->shift[axis], column_at, places, pool,
                        &geometry->profiles[axis][where], err));
  }
done:
  return rc;
}
