// The benchmark's job: beads on a noisy background. tools/peers/deconvolve_arrays.py has the same
// PSFs.
#include "deconvolve/command/bench.h"

static void draw_beads(const airy_stack *stack) {
  uint16_t *value = stack->memory;
  uint32_t noise = 1;
  for (int64_t i = 0, count = airy_voxels(stack->form.size); i < count; i++) {
    noise = noise * 1664525 + 1013904223;
    value[i] = (uint16_t)(noise >> 20 == 0 ? 20000 : 200 + (noise >> 26));
  }
}

// A slanted Gaussian with a tail on one side.
static int draw_lightsheet(airy_psf_source *psf, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_box all = {{0}, {psf->size[0], psf->size[1], psf->size[2]}};
  double *value;
  ALLOC(pool, value, airy_voxels(all.size));
  psf->kind = AIRY_PSF_SAMPLES;
  psf->values = value;
  AIRY_EACH_ROW(all, z, y) {
    for (int64_t x = 0; x < all.size[AXIS_X]; x++) {
      double u[] = {(double)z, (double)y, (double)x};
      for (int a = 0; a < 3; a++) u[a] = (2 * u[a] + 1) / (double)all.size[a] - 1;
      double slanted = u[2] - 0.4 * u[0];
      *value++ = exp(-8 * u[0] * u[0] - 18 * u[1] * u[1] - 18 * slanted * slanted) +
                 0.02 * exp(-2 * ((u[0] - 0.3) * (u[0] - 0.3) + u[1] * u[1] + u[2] * u[2]));
    }
  }
done:
  return rc;
}

int airy_deconvolve_make_bench(const airy_deconvolve_config *config, airy_deconvolve_job *job,
                               airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const int64_t *size = config->size, *sides = config->psf_sides;
  airy_psf_source psf = {.kind = AIRY_PSF_WIDEFIELD,
                         .size = {sides[0], sides[1], sides[2]},
                         .aperture = 1.4,
                         .immersion_index = 1.515,
                         .wavelength_nm = 520};
  airy_deconvolve_setup setup = {.image = {config->volumes,
                                           1,
                                           {size[0], size[1], size[2]},
                                           {AIRY_UNSIGNED, 2},
                                           {0.25, 0.1, 0.1}},
                                 .psfs = 1,
                                 .psf = &psf,
                                 .iterations = config->iterations,
                                 .plain = config->method == AIRY_METHOD_RL,
                                 .wiener = config->method == AIRY_METHOD_WIENER,
                                 .periodic = config->edge,
                                 .tv = config->tv};
  TRY(airy_series_make_bench(&job->series, &setup.image, err));
  draw_beads(&job->series.at->input);
  if (config->symmetry) TRY(draw_lightsheet(&psf, &pool, err));
  rc = airy_deconvolve_job_bind(job, &setup, err);
done:
  airy_pool_free(&pool);
  return rc;
}
