// The Born-Wolf and Gaussian PSFs. One octant is computed, so that they are exactly symmetric.
#include <inttypes.h>
#include <math.h>
#include <omp.h>

#include "deconvolve/psf_profiles.h"

enum { DEFAULT_SIZE = 181, SAMPLES_A_PIXEL = 32 };

static int tabulate(const airy_psf_profiles *p, double radial_rate, double axial_rate, int threads,
                    airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t planes = p->planes;
  double phase = radial_rate * (double)p->radii + 2 * axial_rate * (double)planes, *at, *weight,
         *defocus, *fields;
  NEED(phase < AIRY_PSF_MOST_PHASE, AIRY_EINPUT,
       "the widefield PSF would span thousands of wavelengths; check the voxel's size and "
       "--lambda, or lower --size and --nslice");
  int points = (int)(phase / 3.5) + 16;
  ALLOC(&pool, at, points);
  ALLOC(&pool, weight, points);
  ALLOC(&pool, defocus, 2 * planes * points);
  ALLOC(&pool, fields, (2 * planes + 8) * threads);
  airy_psf_find_points(points, at, weight);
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

static int draw_widefield(const airy_psf_source *source, const double *um, int threads,
                          const airy_psf_drawing *d, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const int64_t *r = d->radius;
  double k = 2e3 * AIRY_PI / source->wavelength_nm, na = source->aperture;
  double corner_um = airy_psf_corner_um(d, um);
  // Coarse pixels hold several rings each.
  airy_psf_profiles p = {
      .step_um = fmin(fmin(um[AXIS_Y], um[AXIS_X]) / SAMPLES_A_PIXEL, 0.15 / (k * na)),
      .planes = r[AXIS_Z] + 1};
  p.radii = (int64_t)fmin(corner_um / p.step_um, 8 * AIRY_PSF_MOST_PHASE) + 4;
  p.step_um = fmax(p.step_um, corner_um / (double)(p.radii - 3));
  ALLOC(&pool, p.values, airy_times(p.radii, p.planes));
  TRY(tabulate(&p, k * na * p.step_um,
               r[AXIS_Z] ? k * um[AXIS_Z] * na * na / (2 * source->immersion_index) : 0, threads,
               err));
  rc = airy_psf_average_pixels(&p, um, threads, d, err);
done:
  airy_pool_free(&pool);
  return rc;
}

// A pixel's width counts even in a single row or column.
static int check_calibration(const airy_form *image, airy_err *err) {
  airy_form wide = *image;
  wide.size[AXIS_Y] = wide.size[AXIS_X] = 2;
  return airy_form_check_um(&wide, NULL, "the PSF of an objective", err);
}

static int size_objective(const airy_psf_source *source, const airy_form *image, double *radius,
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
  bool vectorial = airy_deconvolve_psf_is_vectorial(source);
  bool objective = vectorial || source->kind == AIRY_PSF_WIDEFIELD;
  double radius[3], sigma[3];
  airy_psf_drawing d;
  NEED(objective || source->kind == AIRY_PSF_GAUSSIAN, AIRY_EINPUT, "the PSF is of no known kind");
  if (objective) TRY(check_calibration(image, err));
  if (!objective && source->sigma_in_um)
    TRY(airy_form_check_um(image, source->sigma, "a sigma in um", err));
  if (objective) TRY(size_objective(source, image, radius, err));
  if (!objective)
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
  if (vectorial) return airy_psf_draw_vectorial(source, image, threads, &d, err);
  if (objective) return draw_widefield(source, image->voxel_um, threads, &d, err);
  const airy_box octant = {{0}, {d.radius[0] + 1, d.radius[1] + 1, d.radius[2] + 1}};
  AIRY_EACH_ROW(octant, z, y) {
    for (int64_t x = 0; x < octant.size[AXIS_X]; x++) {
      double at[] = {(double)z, (double)y, (double)x}, square = 0;
      for (int a = 0; a < 3; a++) square += at[a] ? at[a] * at[a] / (sigma[a] * sigma[a]) : 0;
      for (int sign = -1; sign <= 1; sign += 2)
        airy_psf_set_mirrors(&d, sign * z, y, x, exp(-square / 2));
    }
  }
done:
  return rc;
}
