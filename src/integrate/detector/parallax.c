// A ray that meets the sensor at rho0 from the PONI is seen at rho0 + sin(a) x its mean path in the
// sensor, as in pyFAI's ThinSensor. That is solved for rho0 by iteration.
#include "integrate/detector/parallax.h"

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "core/text.h"

static const double kev_metres = 12.398419843e-10;

// An energy stands twice at an absorption edge, with the value below the edge first.
static const struct {
  const char *material;
  double energy_kev, mu_per_m;
} rows[] = {
#include "sensor_rows.inc"
};

static int refuse_material(const char *material, airy_err *err) {
  const char *names[COUNT_OF(rows) + 1] = {0};
  for (int i = 0, count = 0; i < COUNT_OF(rows); i++)
    if (!i || strcmp(rows[i].material, rows[i - 1].material) != 0)
      names[count++] = rows[i].material;
  return FAILURE(AIRY_EINPUT, "the sensor's material '%s' is unknown; expected %s", material,
                 airy_words_list(names).text);
}

// Linear in energy, which is coarse, but is what the calibration was fitted with.
static int find_attenuation(const char *material, double energy_kev, double *mu_per_m,
                            airy_err *err) {
  int first = 0, last = COUNT_OF(rows) - 1;
  while (first <= last && strcmp(rows[first].material, material) != 0) first++;
  if (first > last) return refuse_material(material, err);
  while (strcmp(rows[last].material, material) != 0) last--;
  if (energy_kev < rows[first].energy_kev || energy_kev > rows[last].energy_kev)
    return FAILURE(AIRY_EINPUT,
                   "the Wavelength is %g keV, but parallax in %s is known from %g to %g",
                   energy_kev, material, rows[first].energy_kev, rows[last].energy_kev);
  int i = first;
  while (i + 1 < last && rows[i + 1].energy_kev <= energy_kev) i++;
  double share = (energy_kev - rows[i].energy_kev) / (rows[i + 1].energy_kev - rows[i].energy_kev);
  *mu_per_m = rows[i].mu_per_m + share * (rows[i + 1].mu_per_m - rows[i].mu_per_m);
  return AIRY_OK;
}

static double mean_path_m(double mu_per_m, double thickness_m, double cosine) {
  double u = fmin(mu_per_m * thickness_m / cosine, 700);
  return (1 - u / expm1(u)) / mu_per_m;
}

static double shift_over_sine_m(double mu_per_m, double thickness_m, double distance_m,
                                double cosine) {
  enum { MOST_ITERATIONS = 200 };
  double seen_m = distance_m / cosine * sqrt(1 - cosine * cosine), stretch = 0;
  for (int i = 0; i < MOST_ITERATIONS; i++) {
    double ray_m = hypot(distance_m, seen_m / (1 + stretch)), before = stretch;
    stretch = mean_path_m(mu_per_m, thickness_m, distance_m / ray_m) / ray_m;
    if (fabs(stretch - before) < 1e-13) break;
  }
  return distance_m / cosine * stretch / (1 + stretch);
}

int airy_integrate_parallax_table(const airy_calibration *calibration, airy_pool *pool,
                                  const double **table, airy_err *err) {
  int rc;
  const airy_poni *poni = &calibration->poni;
  double mu_per_m = 0, *shift_m;
  NEED(calibration->sensor_material, AIRY_EINPUT,
       "Parallax needs the sensor's material in Detector_config, or pass --ignore-parallax");
  NEED(poni->wavelength_m > 0, AIRY_EINPUT,
       "Parallax needs the Wavelength, or pass --ignore-parallax");
  TRY(find_attenuation(calibration->sensor_material, kev_metres / poni->wavelength_m, &mu_per_m,
                       err));
  ALLOC(pool, shift_m, AIRY_INTEGRATE_PARALLAX_STEPS + 2);
  shift_m[0] = 1 / mu_per_m;
  for (int i = 1; i < AIRY_INTEGRATE_PARALLAX_STEPS + 2; i++)
    shift_m[i] = shift_over_sine_m(mu_per_m, calibration->sensor_thickness_m, poni->distance_m,
                                   fmin((double)i / AIRY_INTEGRATE_PARALLAX_STEPS, 1));
  *table = shift_m;
done:
  return rc;
}
