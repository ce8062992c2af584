// Each number of a small job, in turn, at the ends of the floats' ranges. A call must then fail, or
// give finite results.
#include <float.h>

#include "airy.h"
#include "check.h"

enum { MOST_RESULTS = 64 };

typedef int job(const double *x, const airy_settings *settings, double *results, airy_err *err);

static void widen(const float *values, int count, double *results) {
  for (int i = 0; i < count; i++) results[i] = values[i];
}

static int simulate(const double *x, const airy_settings *settings, double *results,
                    airy_err *err) {
  airy_vis *vis;
  airy_vis_setup setup = {.latitude_rad = -0.536,
                          .longitude_rad = 0.374 * x[0],
                          .height_m = x[1],
                          .antennas = 2,
                          .enu_m = (double[]){0, 0, 0, x[2], 3, x[3]},
                          .beams = 1,
                          .beam = &(airy_vis_beam){.kind = AIRY_BEAM_AIRY, .diameter_m = x[4]},
                          .baselines = 2,
                          .pairs = (int32_t[]){0, 0, 0, 1},
                          .channels = 1,
                          .frequency_hz = x + 5,
                          .sky = {.sources = 1,
                                  .ra_rad = (double[]){6.1},
                                  .dec_rad = (double[]){-0.5},
                                  .stokes_jy = x + 6}};
  int rc = airy_vis_create(&setup, settings, &vis, err);
  if (!rc) rc = airy_vis_simulate(vis, 1, (double[]){2460000 * x[7]}, results, err);
  airy_vis_free(vis);
  return rc;
}

static int relax(const double *x, const airy_settings *settings, airy_relax_goal goal,
                 double *results, airy_err *err) {
  airy_relax *solver;
  double source[16] = {[5] = x[0]}, coefficient[16];
  for (int i = 0; i < 16; i++) coefficient[i] = i == 6 ? x[1] : x[2];
  airy_relax_setup setup = {.grid = {.dimensions = 2, .nodes = {4, 4}, .spacing_m = {x[3], x[3]}},
                            .goal = goal,
                            .fixed = (uint8_t[16]){0},
                            .coefficient = coefficient};
  results[1] = results[4] = x[4];
  int rc = airy_relax_create(&setup, settings, &solver, err);
  if (!rc) rc = airy_relax_solve(solver, results, source, NULL, err);
  airy_relax_free(solver);
  return rc;
}

static int converge(const double *x, const airy_settings *settings, double *results,
                    airy_err *err) {
  return relax(x, settings, (airy_relax_goal){0}, results, err);
}

static int sweep(const double *x, const airy_settings *settings, double *results, airy_err *err) {
  return relax(x, settings, (airy_relax_goal){.method = AIRY_SOR, .iterations = 5}, results, err);
}

static int integrate(const double *x, const airy_settings *settings, double *results,
                     airy_err *err) {
  airy_integrator *integrator;
  double frame[64];
  float curves[8] = {0};
  for (int i = 0; i < 64; i++) frame[i] = x[0];
  airy_integrate_setup setup = {
      .rows = 8,
      .columns = 8,
      .bins = 4,
      .poni = {.distance_m = x[1], .wavelength_m = 1e-10 * x[2], .pixel1_m = x[3], .pixel2_m = 1},
      .normalization = x[4],
      .errors = AIRY_ERRORS_AZIMUTHAL};
  airy_integrate_frames frames = {
      .count = 1, .type = {AIRY_FLOAT, 8}, .values = frame, .monitor = x + 5};
  airy_integrate_results to = {curves, curves + 4, results + 8, results + 12, results + 16};
  int rc = airy_integrator_create(&setup, settings, &integrator, err);
  if (!rc) rc = airy_integrator_run(integrator, &frames, &to, err);
  airy_integrator_free(integrator);
  widen(curves, 8, results);
  return rc;
}

static int propagate(const double *x, const airy_settings *settings, double *results,
                     airy_err *err) {
  airy_optics *optics;
  double transmission[16] = {[5] = 1, [6] = x[0]}, opd_m[16] = {[5] = x[1]};
  airy_optics_array maps[] = {{"t", 4, 4, transmission}, {"opd", 4, 4, opd_m}};
  airy_optics_setup setup = {
      .system =
          "npix: 4\nwavelength: 1 um\nnormalize: none\nplanes:\n"
          "- {optic: FITSOpticalElement, transmission: t, opd: opd, pixelscale: 1 m}\n"
          "- {optic: Detector, pixelscale: 10 mas, fov_pixels: 2, oversample: 1}",
      .arrays = 2,
      .array = maps};
  int rc = airy_optics_create(&setup, settings, &optics, NULL, err);
  if (!rc) rc = airy_optics_propagate(optics, results, err);
  airy_optics_free(optics);
  return rc;
}

static airy_image_layout row_of(double voxel_um) {
  return (airy_image_layout){.times = 1,
                             .channels = 1,
                             .size = {1, 1, 5},
                             .type = {AIRY_FLOAT, 8},
                             .voxel_um = {voxel_um, voxel_um, voxel_um}};
}

static int filter(const double *x, const airy_settings *settings, double *results, airy_err *err) {
  airy_chain *chain;
  float out[5] = {0};
  airy_image_layout layout = row_of(x[0]);
  int rc = airy_chain_create((const char *[]){"sobel", NULL}, &layout, settings, &chain, err);
  if (!rc) rc = airy_chain_run(chain, (double[]){1, 2, x[1], 4, 5}, out, err);
  airy_chain_free(chain);
  widen(out, 5, results);
  return rc;
}

static int deconvolve(const double *x, const airy_settings *settings, double *results,
                      airy_err *err) {
  airy_deconvolver *deconvolver;
  float out[5] = {0};
  airy_deconvolve_setup setup = {
      .image = row_of(x[0]),
      .psfs = 1,
      .psf = &(airy_psf_source){.size = {1, 1, 3}, .values = (double[]){x[1], 2 * x[1], x[2]}},
      .backgrounds = 1,
      .background = x + 3,
      .tv = 0.001 * x[4],
      .iterations = 10,
      .tallies = true};
  int rc = airy_deconvolver_create(&setup, settings, &deconvolver, err);
  if (!rc)
    rc = airy_deconvolver_run(deconvolver, (double[]){1, x[5] / 2, x[5], x[5] / 2, 1}, out,
                              results + 5, err);
  airy_deconvolver_free(deconvolver);
  widen(out, 5, results);
  for (int i = 0; !rc && i < 5; i++) assert_true(out[i] < FLT_MAX); // as if it were cut off
  return rc;
}

static void try_extremes(job *run, int numbers) {
  static const double extremes[] = {1e308, -1e308, 1e160, 3e38, 1e20, 1e-45, 1e-308, 5e-324};
  for (int precision = AIRY_DOUBLE; precision <= AIRY_SINGLE; precision++) {
    airy_settings settings = {.precision = (airy_precision)precision, .threads = 1};
    airy_err err;
    assert_ok(run((double[]){1, 1, 1, 1, 1, 1, 1, 1}, &settings, (double[MOST_RESULTS]){0}, &err));
    for (int which = 0; which < numbers; which++)
      for (int i = 0; i < COUNT_OF(extremes); i++) {
        double x[] = {1, 1, 1, 1, 1, 1, 1, 1}, results[MOST_RESULTS] = {0};
        x[which] = extremes[i];
        if (run(x, &settings, results, &err)) continue;
        for (int k = 0; k < MOST_RESULTS; k++)
          CHECK(isfinite(results[k]), "result %d is %g with x[%d] = %g in precision %d\n", k,
                results[k], which, x[which], precision);
      }
  }
}

TEST(of_vis) { try_extremes(simulate, 8); }
TEST(of_multigrid) { try_extremes(converge, 5); }
TEST(of_sweeps) { try_extremes(sweep, 5); }
TEST(of_integrate) { try_extremes(integrate, 6); }
TEST(of_optics) { try_extremes(propagate, 2); }
TEST(of_image) { try_extremes(filter, 2); }
TEST(of_deconvolve) { try_extremes(deconvolve, 6); }

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(of_vis),       cmocka_unit_test(of_multigrid),
                                     cmocka_unit_test(of_sweeps),    cmocka_unit_test(of_integrate),
                                     cmocka_unit_test(of_optics),    cmocka_unit_test(of_image),
                                     cmocka_unit_test(of_deconvolve)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
