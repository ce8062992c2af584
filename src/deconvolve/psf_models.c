// The Born-Wolf and Gaussian PSFs. One octant is computed, so that they are exactly symmetric.
#include <inttypes.h>
#include <math.h>
#include <omp.h>

#include "deconvolve/psf.h"

enum { DEFAULT_SIZE = 181, PIXEL_POINTS = 5, SAMPLES_A_PIXEL = 32, MOST_PHASE = 20000 };

typedef struct {
  int64_t radius[3];
  double *values;
} drawing;

static void set_mirrors(const drawing *d, int64_t z, int64_t y, int64_t x, double value) {
  const int64_t *r = d->radius;
  for (int signs = 0; signs < 8; signs++) {
    int64_t row = (r[0] + (signs & 4 ? -z : z)) * (2 * r[1] + 1) + r[1] + (signs & 2 ? -y : y);
    d->values[row * (2 * r[2] + 1) + r[2] + (signs & 1 ? -x : x)] = value;
  }
}

// Gauss-Legendre points and weights on [0, 1].
static void find_points(int count, double *at, double *weight) {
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

// The intensity at [radius + 1][z], so that a cubic at the axis finds its mirror image.
typedef struct {
  double step_um, *values;
  int64_t radii, planes;
} profiles;

static int tabulate(const profiles *p, double radial_rate, double axial_rate, int threads,
                    airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t planes = p->planes;
  double phase = radial_rate * (double)p->radii + 2 * axial_rate * (double)planes, *at, *weight,
         *defocus, *fields;
  NEED(phase < MOST_PHASE, AIRY_EINPUT,
       "the widefield PSF would span thousands of wavelengths; check the voxel's size and "
       "--lambda, or lower --size and --nslice");
  int points = (int)(phase / 3.5) + 16;
  ALLOC(&pool, at, points);
  ALLOC(&pool, weight, points);
  ALLOC(&pool, defocus, 2 * planes * points);
  ALLOC(&pool, fields, (2 * planes + 8) * threads);
  find_points(points, at, weight);
  for (int64_t i = 0; i < planes * points; i++) {
    double q = at[i / planes], angle = axial_rate * (double)(i % planes) * q * q;
    defocus[2 * i] = weight[i / planes] * q * cos(angle);
    defocus[2 * i + 1] = weight[i / planes] * q * sin(angle);
  }
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
  for (int64_t r = 0; r < p->radii; r++) {
    double *restrict field = fields + (2 * planes + 8) * omp_get_thread_num();
    for (int64_t i = 0; i < 2 * planes; i++) field[i] = 0;
    for (int q = 0; q < points; q++) {
      double bessel = j0(radial_rate * (double)(r - 1) * at[q]);
      for (int64_t i = 0; i < 2 * planes; i++) field[i] += bessel * defocus[2 * planes * q + i];
    }
    for (int64_t z = 0; z < planes; z++)
      p->values[r * planes + z] = field[2 * z] * field[2 * z] + field[2 * z + 1] * field[2 * z + 1];
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// Adds Lagrange's cubic through the four nearest radii, for each plane.
static void add_profile(const profiles *p, double radius_um, double weight, double *restrict sum) {
  int64_t below = (int64_t)(radius_um / p->step_um), n = p->planes;
  double t = radius_um / p->step_um - (double)below;
  double a = -t * (t - 1) * (t - 2) / 6, b = (t + 1) * (t - 1) * (t - 2) / 2;
  double c = -(t + 1) * t * (t - 2) / 2, d = (t + 1) * t * (t - 1) / 6;
  const double *v = p->values + below * n;
  for (int64_t z = 0; z < n; z++)
    sum[z] += weight * (a * v[z] + b * v[z + n] + c * v[z + 2 * n] + d * v[z + 3 * n]);
}

static int draw_widefield(const airy_psf_source *source, const double *um, int threads,
                          const drawing *d, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const int64_t *r = d->radius;
  double k = 2e3 * AIRY_PI / source->wavelength_nm, na = source->aperture;
  double at[PIXEL_POINTS], weight[PIXEL_POINTS], *sums;
  double corner_um =
      hypot((double)(r[AXIS_Y] + 1) * um[AXIS_Y], (double)(r[AXIS_X] + 1) * um[AXIS_X]);
  // Coarse pixels hold several rings each.
  profiles p = {.step_um = fmin(fmin(um[AXIS_Y], um[AXIS_X]) / SAMPLES_A_PIXEL, 0.15 / (k * na)),
                .planes = r[AXIS_Z] + 1};
  p.radii = (int64_t)fmin(corner_um / p.step_um, 8 * MOST_PHASE) + 4;
  p.step_um = fmax(p.step_um, corner_um / (double)(p.radii - 3));
  ALLOC(&pool, p.values, airy_times(p.radii, p.planes));
  ALLOC(&pool, sums, (p.planes + 8) * threads);
  TRY(tabulate(&p, k * na * p.step_um,
               r[AXIS_Z] ? k * um[AXIS_Z] * na * na / (2 * source->immersion_index) : 0, threads,
               err));
  find_points(PIXEL_POINTS, at, weight);
#pragma omp parallel for num_threads(threads)
  for (int64_t y = 0; y <= r[AXIS_Y]; y++)
    for (int64_t x = 0; x <= r[AXIS_X]; x++) {
      double *sum = sums + (p.planes + 8) * omp_get_thread_num();
      for (int64_t z = 0; z < p.planes; z++) sum[z] = 0;
      for (int j = 0; j < PIXEL_POINTS; j++)
        for (int i = 0; i < PIXEL_POINTS; i++) {
          double y_um = ((double)y + at[j] - 0.5) * um[AXIS_Y],
                 x_um = ((double)x + at[i] - 0.5) * um[AXIS_X];
          add_profile(&p, sqrt(y_um * y_um + x_um * x_um), weight[j] * weight[i], sum);
        }
      for (int64_t z = 0; z < p.planes; z++) set_mirrors(d, z, y, x, sum[z]);
    }
done:
  airy_pool_free(&pool);
  return rc;
}

// A pixel's width counts even in a single row or column.
static int check_calibration(const airy_form *image, airy_err *err) {
  airy_form wide = *image;
  wide.size[AXIS_Y] = wide.size[AXIS_X] = 2;
  return airy_form_check_um(&wide, NULL, "the widefield PSF", err);
}

static int size_widefield(const airy_psf_source *source, const airy_form *image, double *radius,
                          airy_err *err) {
  int rc;
  NEED(source->aperture > 0 && source->aperture < source->immersion_index &&
           isfinite(source->immersion_index),
       AIRY_EINPUT, "NA is %g, expected above 0 and below ni, which is %g", source->aperture,
       source->immersion_index);
  NEED(source->wavelength_nm >= 10 && source->wavelength_nm <= 1e5, AIRY_EINPUT,
       "lambda is %g, expected a wavelength in nm, such as 520", source->wavelength_nm);
  for (int a = 0; a < 3; a++) {
    int64_t side = source->size[a] ? source->size[a]
                   : a == AXIS_Z   ? 2 * image->size[a] - 1
                                   : DEFAULT_SIZE;
    NEED(side > 0 && side % 2, AIRY_EINPUT, "%s is %" PRId64 ", expected an odd number",
         a == AXIS_Z ? "nslice" : "size", side);
    radius[a] = (double)(side - 1) / 2;
  }
done:
  return rc;
}

int airy_deconvolve_psf_draw(const airy_form *image, int threads, airy_pool *pool,
                             airy_psf_source *source, airy_err *err) {
  int rc;
  bool widefield = source->kind == AIRY_PSF_WIDEFIELD;
  double radius[3], sigma[3];
  drawing d;
  NEED(widefield || source->kind == AIRY_PSF_GAUSSIAN, AIRY_EINPUT, "the PSF is of no known kind");
  if (widefield) TRY(check_calibration(image, err));
  if (!widefield && source->sigma_in_um)
    TRY(airy_form_check_um(image, source->sigma, "a sigma in um", err));
  if (widefield) TRY(size_widefield(source, image, radius, err));
  if (!widefield)
    for (int a = 0; a < 3; a++) {
      sigma[a] = source->sigma[a] / (source->sigma_in_um ? image->voxel_um[a] : 1);
      NEED(sigma[a] >= 0 && isfinite(sigma[a]), AIRY_EINPUT, "sigma is %g, expected 0 or more",
           source->sigma[a]);
      radius[a] = floor(4 * sigma[a] + 0.5);
    }
  for (int a = 0; a < 3; a++) {
    d.radius[a] = (int64_t)fmin(radius[a], (double)image->size[a] - 1);
    source->size[a] = 2 * d.radius[a] + 1;
  }
  ALLOC(pool, d.values, airy_voxels(source->size));
  source->values = d.values;
  source->offset = 0;
  if (widefield) return draw_widefield(source, image->voxel_um, threads, &d, err);
  const airy_box octant = {{0}, {d.radius[0] + 1, d.radius[1] + 1, d.radius[2] + 1}};
  AIRY_EACH_ROW(octant, z, y) {
    for (int64_t x = 0; x < octant.size[AXIS_X]; x++) {
      double at[] = {(double)z, (double)y, (double)x}, square = 0;
      for (int a = 0; a < 3; a++) square += at[a] ? at[a] * at[a] / (sigma[a] * sigma[a]) : 0;
      set_mirrors(&d, z, y, x, exp(-square / 2));
    }
  }
done:
  return rc;
}
