#include "integrate/geometry.h"

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "core/text.h"

const char *const airy_integrate_unit_names[] = {"q_nm^-1",
                                                 "q_A^-1",
                                                 "2th_deg",
                                                 "2th_rad",
                                                 "r_mm",
                                                 "r_m",
                                                 "d_A",
                                                 "d_nm",
                                                 "d*2_A^-2",
                                                 "d*2_nm^-2",
                                                 "log10(q.m)_None",
                                                 "chi_deg",
                                                 "chigi_deg",
                                                 "qip_nm^-1",
                                                 "qoop_nm^-1",
                                                 "qip_A^-1",
                                                 "qoop_A^-1",
                                                 NULL};

const airy_integrate_unit airy_integrate_units[] = {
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
    {AIRY_INTEGRATE_RADIAL_LOG_Q, 1, "log10 of q in 1/m", "lg(re 1 m^-1)"},
    {AIRY_INTEGRATE_CHI, 1 / AIRY_DEGREE, "Azimuth (deg)", "degree"},
    {AIRY_INTEGRATE_GRAZING_CHI, 1 / AIRY_DEGREE, "Angle from the normal (deg)", "degree"},
    {AIRY_INTEGRATE_GRAZING_Q_IN_PLANE, 1e-9, "q in plane (1/nm)", "nm^-1"},
    {AIRY_INTEGRATE_GRAZING_Q_OUT_OF_PLANE, 1e-9, "q out of plane (1/nm)", "nm^-1"},
    {AIRY_INTEGRATE_GRAZING_Q_IN_PLANE, 1e-10, "q in plane (1/A)", "angstrom^-1"},
    {AIRY_INTEGRATE_GRAZING_Q_OUT_OF_PLANE, 1e-10, "q out of plane (1/A)", "angstrom^-1"}};

airy_integrate_unit airy_integrate_unit_named(const char *name) {
  return airy_integrate_units[airy_words_find(airy_integrate_unit_names, name)];
}

// For the sample's orientations 1 to 8.
static const double sample_axes[8][2][2] = {
    {{1, 0}, {0, 1}},   {{-1, 0}, {0, 1}}, {{-1, 0}, {0, -1}}, {{1, 0}, {0, -1}},
    {{0, -1}, {-1, 0}}, {{0, -1}, {1, 0}}, {{0, 1}, {1, 0}},   {{0, 1}, {-1, 0}}};

airy_integrate_pose airy_integrate_pose_of(const airy_poni *poni, double incidence_deg) {
  return (airy_integrate_pose){.distance_m = poni->distance_m,
                               .poni1_m = poni->poni1_m,
                               .poni2_m = poni->poni2_m,
                               .rot1_rad = poni->rot1_rad,
                               .rot2_rad = poni->rot2_rad,
                               .rot3_rad = poni->rot3_rad,
                               .incidence_deg = incidence_deg};
}

void airy_integrate_geometry_place(airy_integrate_geometry *geometry, airy_integrate_pose pose) {
  double c1 = cos(pose.rot1_rad), c2 = cos(pose.rot2_rad), c3 = cos(pose.rot3_rad);
  double s1 = sin(pose.rot1_rad), s2 = sin(pose.rot2_rad), s3 = sin(pose.rot3_rad);
  double distance_m = pose.distance_m;
  const double x[] = {c2 * s3, c1 * c3 + s1 * s2 * s3, -distance_m * (c1 * s2 * s3 - c3 * s1)};
  const double y[] = {c2 * c3, c3 * s1 * s2 - c1 * s3, -distance_m * (c1 * c3 * s2 + s1 * s3)};
  const double z[] = {s2, -c2 * s1, distance_m * c1 * c2};
  memcpy(geometry->x, x, sizeof x);
  memcpy(geometry->y, y, sizeof y);
  memcpy(geometry->z, z, sizeof z);
  geometry->poni.distance_m = distance_m;
  geometry->poni.poni1_m = pose.poni1_m;
  geometry->poni.poni2_m = pose.poni2_m;
  geometry->incidence_rad = pose.incidence_deg * AIRY_DEGREE;
}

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
                                 const airy_integrate_setup *setup, const airy_fit2d_spline *spline,
                                 airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  const airy_poni *poni = &setup->poni;
  double twice_axis = 2 * setup->polarization_axis_rad;
  *geometry =
      (airy_integrate_geometry){.rows = setup->rows,
                                .columns = setup->columns,
                                .poni = *poni,
                                .flip_rows = poni->orientation == 1 || poni->orientation == 2,
                                .flip_columns = poni->orientation == 1 || poni->orientation == 4,
                                .unit = {airy_integrate_unit_named(setup->unit),
                                         airy_integrate_unit_named(setup->azimuth_unit)},
                                .tilt_rad = setup->tilt_deg * AIRY_DEGREE,
                                .chi_start_deg = setup->chi_zero ? 0 : -180,
                                .solid_angle = !setup->no_solid_angle,
                                .polarised = setup->polarised,
                                .polarization_xy = {setup->polarization * cos(twice_axis),
                                                    -setup->polarization * sin(twice_axis)},
                                .spline = spline};
  memcpy(geometry->sample, sample_axes[setup->sample_orientation - 1], sizeof geometry->sample);
  airy_integrate_geometry_place(geometry, airy_integrate_pose_of(poni, setup->incidence_deg));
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

bool airy_integrate_poses_are_equal(const airy_integrate_pose *a, const airy_integrate_pose *b) {
  return a->distance_m == b->distance_m && a->poni1_m == b->poni1_m && a->poni2_m == b->poni2_m &&
         a->rot1_rad == b->rot1_rad && a->rot2_rad == b->rot2_rad && a->rot3_rad == b->rot3_rad &&
         a->incidence_deg == b->incidence_deg;
}
