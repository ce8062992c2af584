#include "deconvolve/psf_profiles.h"

#include <math.h>
#include <omp.h>

enum { PIXEL_POINTS = 5 };

void airy_psf_find_points(int count, double *at, double *weight) {
  for (int i = 0; i < count; i++) {
    double x = cos(AIRY_PI * (i + 0.75) / (count + 0.5)), slope = 1;
    for (int step = 0; step < 4; step++) {
      double p = 1, lower = 0;
      for (int n = 1; n <= count; n++) {
        double next = ((2 * n - 1) * x * p - (n - 1) * lower) / n;
        lower = p;
        p = next;
      }
      slope = count * (x * p - lower) / (x * x - 1);
      x -= p / slope;
    }
    at[i] = (1 - x) / 2;
    weight[i] = 1 / ((1 - x * x) * slope * slope);
  }
}

void airy_psf_add_profile(const airy_psf_profiles *p, double radius_um, double weight,
                          double *restrict sum) {
  int64_t below = (int64_t)(radius_um / p->step_um), n = p->planes;
  double t = radius_um / p->step_um - (double)below;
  double a = -t * (t - 1) * (t - 2) / 6, b = (t + 1) * (t - 1) * (t - 2) / 2;
  double c = -(t + 1) * t * (t - 2) / 2, d = (t + 1) * t * (t - 1) / 6;
  const double *v = p->values + below * n;
  for (int64_t z = 0; z < n; z++)
    sum[z] += weight * (a * v[z] + b * v[z + n] + c * v[z + 2 * n] + d * v[z + 3 * n]);
}

void airy_psf_set_mirrors(const airy_psf_drawing *d, int64_t z, int64_t y, int64_t x,
                          double value) {
  const int64_t *r = d->radius;
  for (int signs = 0; signs < 4; signs++) {
    int64_t row = (r[0] + z) * (2 * r[1] + 1) + r[1] + (signs & 2 ? -y : y);
    d->values[row * (2 * r[2] + 1) + r[2] + (signs & 1 ? -x : x)] = value;
  }
}

double airy_psf_corner_um(const airy_psf_drawing *d, const double *um) {
  return hypot((double)(d->radius[AXIS_Y] + 1) * um[AXIS_Y],
               (double)(d->radius[AXIS_X] + 1) * um[AXIS_X]);
}

int airy_psf_average_pixels(const airy_psf_profiles *p, const double *um, int threads,
                            const airy_psf_drawing *d, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const int64_t *r = d->radius;
  double at[PIXEL_POINTS], weight[PIXEL_POINTS], *sums;
  ALLOC(&pool, sums, (p->planes + 8) * threads);
  airy_psf_find_points(PIXEL_POINTS, at, weight);
#pragma omp parallel for num_threads(threads)
  for (int64_t y = 0; y <= r[AXIS_Y]; y++)
    for (int64_t x = 0; x <= r[AXIS_X]; x++) {
      double *sum = sums + (p->planes + 8) * omp_get_thread_num();
      for (int64_t z = 0; z < p->planes; z++) sum[z] = 0;
      for (int j = 0; j < PIXEL_POINTS; j++)
        for (int i = 0; i < PIXEL_POINTS; i++) {
          double y_um = ((double)y + at[j] - 0.5) * um[AXIS_Y],
                 x_um = ((double)x + at[i] - 0.5) * um[AXIS_X];
          airy_psf_add_profile(p, sqrt(y_um * y_um + x_um * x_um), weight[j] * weight[i], sum);
        }
      for (int64_t z = -r[AXIS_Z]; z <= r[AXIS_Z]; z++)
        airy_psf_set_mirrors(d, z, y, x,
                             sum[p->planes > 2 * r[AXIS_Z] ? z + r[AXIS_Z]
                                 : z < 0                   ? -z
                                                           : z]);
    }
done:
  airy_pool_free(&pool);
  return rc;
}
