// Deconvolution on a device, against direct sums and closed forms.
#include <float.h>
#include <malloc.h>
#include <unistd.h>

#include "deconvolve/job.h"
#include "device.h"
#include "num/lines.h"
#include "plain_deconvolve.h"
#include "run/driver.h"

static airy_ctx ctx;

enum { MOST_VOXELS = 20000, MOST_TAPS = 1000, MOST_STEPS = 200 };

typedef struct {
  plain_recipe recipe;
  bool streams;
  int stop_after; // looks for a stop; 0 for none
  double h[MOST_TAPS], divergence[MOST_STEPS];
  float image[MOST_VOXELS], result[MOST_VOXELS];
  int64_t device_bytes, iterations_run;
} problem;

static problem trial;

// A peak with tails that fall fast enough for w to vanish, and with holes.
static void roll_psf(dice *d, bool mirrored) {
  const int64_t *r = trial.recipe.radius, side[] = {2 * r[0] + 1, 2 * r[1] + 1, 2 * r[2] + 1};
  double sum = 0, fall = uniform(d, 0.3, 2);
  for (int64_t i = 0; i < airy_voxels(side); i++) {
    int64_t at[] = {i / side[2] / side[1] - r[0], i / side[2] % side[1] - r[1], i % side[2] - r[2]};
    double away = (double)(labs(at[0]) + labs(at[1]) + labs(at[2]));
    double share = mirrored || !i ? 0.9 : roll(d, 0, 3) ? uniform(d, 0.01, 0.9) : 0;
    sum += trial.h[i] = away > 0 ? share * exp(-fall * away) : 1;
  }
  for (int64_t i = 0; i < airy_voxels(side); i++) trial.h[i] /= sum;
  trial.recipe.h = trial.h;
}

static void roll_image(dice *d) {
  for (int64_t i = 0; i < airy_voxels(trial.recipe.size); i++)
    trial.image[i] = (float)(roll(d, 0, 20) ? uniform(d, -10, 100) : uniform(d, 0, 3000));
}

static bool stop_in_time(void *user) { return ++*(int *)user == trial.stop_after; }

static int solve(airy_ctx own, const char *checkpoint) {
  airy_err err;
  const plain_recipe *r = &trial.recipe;
  airy_deconvolve_job job = {.ctx = &own, .method.tallies = true, .checkpoint.path = checkpoint};
  airy_plan plan = {0};
  airy_psf_source psf = {.size = {2 * r->radius[0] + 1, 2 * r->radius[1] + 1, 2 * r->radius[2] + 1},
                         .values = r->h,
                         .origin_at_peak = true};
  airy_deconvolve_setup setup = {{1,
                                  1,
                                  {r->size[0], r->size[1], r->size[2]},
                                  {AIRY_FLOAT, 4},
                                  {r->voxel[0], r->voxel[1], r->voxel[2]}},
                                 1,
                                 &psf,
                                 1,
                                 &r->background,
                                 r->iterations,
                                 !r->momentum,
                                 r->periodic,
                                 trial.streams,
                                 .tv = r->tv};
  int looks = 0;
  own.settings.stop = stop_in_time;
  own.settings.user = &looks;
  assert_ok(airy_series_hold(&job.series, &setup.image, &err));
  job.series.at->input.memory = trial.image;
  job.series.at->output.memory = trial.result;
  assert_ok(airy_deconvolve_job_bind(&job, &setup, &err));
  assert_ok(airy_plan_make(&own, &airy_deconvolve_work, &job, true, &plan, &err));
  int rc = airy_run(&own, &airy_deconvolve_work, &job, &plan, NULL,
                    &(airy_sink){&job, airy_deconvolve_job_write}, &err);
  CHECK(!rc || rc == AIRY_ESTOPPED, "%s\n", err.text);
  for (int k = 0; k < r->iterations; k++) trial.divergence[k] = job.divergence[k] / job.voxels[k];
  trial.device_bytes = job.needs.device_bytes;
  trial.iterations_run = job.iterations_run;
  airy_deconvolve_job_clear(&job);
  return rc;
}

static airy_ctx in_precision(airy_precision precision) {
  airy_ctx own = ctx;
  own.settings.precision = precision;
  return own;
}

static double expected[MOST_VOXELS], expected_divergence[MOST_STEPS];

static double distance(void) {
  double error = 0, size = 0;
  for (int64_t i = 0; i < airy_voxels(trial.recipe.size); i++) {
    error += pow(trial.result[i] - expected[i], 2);
    size += pow(expected[i], 2);
  }
  return sqrt(error / size);
}

static void check(airy_ctx own) {
  double tolerance = own.settings.precision == AIRY_SINGLE ? 2e-5 : 1e-7; // the result is a float
  solve(own, NULL);
  assert_near(distance(), 0, tolerance);
  for (int k = 0; k < trial.recipe.iterations; k++)
    assert_near(trial.divergence[k], expected_divergence[k],
                tolerance * (expected_divergence[0] + 100));
}

// A GPU's library compiles each shape of plane, so there only the depth varies.
TEST(random_problems_match_direct_sums) {
  for (int seed = 1; seed <= (ctx.device.gpu ? 12 : 60); seed++) {
    dice d = seeded(seed);
    plain_recipe *r = &trial.recipe;
    trial = (problem){{.iterations = 4,
                       .voxel = {uniform(&d, 0.5, 3), uniform(&d, 0.8, 1.2), 1},
                       .background = seed % 3 * 20,
                       .tv = roll(&d, 0, 1) * 0.02,
                       .momentum = roll(&d, 0, 2),
                       .periodic = !ctx.device.gpu && seed % 4 == 0},
                      .streams = ctx.device.gpu && seed % 2};
    for (int a = 0; a < 3; a++) {
      r->size[a] = ctx.device.gpu ? (a ? 7 : roll(&d, 1, 20)) : roll(&d, 1, a == seed % 3 ? 70 : 7);
      r->radius[a] = ctx.device.gpu && a ? 1 : airy_min(roll(&d, 0, 4), r->size[a] - 1);
    }
    roll_psf(&d, seed % 5 < 2);
    roll_image(&d);
    plain_deconvolve(r, trial.image, expected, expected_divergence);
    for (airy_cpu_level level = ctx.device.gpu ? ctx.cpu_level : 0; level <= ctx.cpu_level; level++)
      for (int precision = ctx.device.gpu ? AIRY_SINGLE : AIRY_DOUBLE; precision <= AIRY_SINGLE;
           precision++) {
        airy_ctx own = in_precision((airy_precision)precision);
        own.cpu_level = level;
        check(own);
      }
  }
}

TEST(one_tiny_periodic_problem_in_double) {
  dice d = seeded(3);
  trial = (problem){{{5, 3, 4}, {2, 2, 1}, 2, .voxel = {2, 1, 1}, 5, 0.02, true, true}};
  for (int mirrored = 0; mirrored < 2; mirrored++) {
    roll_psf(&d, mirrored);
    roll_image(&d);
    plain_deconvolve(&trial.recipe, trial.image, expected, expected_divergence);
    check(in_precision(AIRY_DOUBLE));
    trial.streams = ctx.device.gpu;
  }
}

static void pose(int64_t planes, int64_t iterations, double tv) {
  dice d = seeded(7);
  trial = (problem){{{planes, 7, 7}, {1, 1, 1}, iterations, .voxel = {1, 1, 1}, .tv = tv, true}};
  roll_psf(&d, false);
  roll_image(&d);
}

TEST(a_stopped_volume_resumes_to_the_same_bits) {
  static float unbroken[MOST_VOXELS];
  char folder[] = "deconvolve-XXXXXX";
  assert_non_null(mkdtemp(folder));
  for (int variant = 0; variant < 4; variant++) {
    pose(5, 6, variant % 2 * 0.01);
    trial.streams = ctx.device.gpu && variant >= 2;
    trial.recipe.momentum = variant != 3;
    solve(in_precision(AIRY_SINGLE), NULL);
    memcpy(unbroken, trial.result, sizeof unbroken);
    memset(trial.result, 0, sizeof unbroken);
    trial.stop_after = 7 + variant % 2; // before the fourth iteration, or within it
    assert_int_equal(solve(in_precision(AIRY_SINGLE), folder), AIRY_ESTOPPED);
    trial.stop_after = 0;
    assert_int_equal(solve(in_precision(AIRY_SINGLE), folder), AIRY_OK);
    assert_int_equal(trial.iterations_run, 3);
    assert_memory_equal(unbroken, trial.result, sizeof unbroken);
  }
  assert_int_equal(rmdir(folder), 0);
}

TEST(streaming_spares_the_device_and_changes_nothing) {
  if (!ctx.device.gpu) skip();
  pose(200, 3, 0);
  solve(in_precision(AIRY_SINGLE), NULL);
  int64_t resident_bytes = trial.device_bytes;
  for (int64_t i = 0; i < MOST_VOXELS; i++) expected[i] = trial.result[i];
  trial.streams = true;
  solve(in_precision(AIRY_SINGLE), NULL);
  assert_near(distance(), 0, 1e-6);
  assert_in_range(trial.device_bytes, 1, resident_bytes * 6 / 10);
}

TEST(extreme_images_stay_finite_and_not_negative) {
  const float levels[][2] = {{0, 0},     {-5, -1},       {0, 1e-44F}, {1e-30F, 1e-29F},
                             {0, 65535}, {65535, 65535}, {0, 1e35F},  {1e37F, 1e37F}};
  mallopt(M_PERTURB, 0x100); // fresh memory, such as a device pins, then holds NaN
  for (int i = 0; i < 2 * COUNT_OF(levels); i++) {
    const float *level = levels[i / 2];
    pose(4, 20, i % 2 * 0.005);
    trial.recipe.background = i % 2 * 100;
    int64_t count = airy_voxels(trial.recipe.size);
    for (int64_t v = 0; v < count; v++) trial.image[v] = level[v % 61 == 9];
    solve(in_precision(AIRY_SINGLE), NULL);
    for (int64_t v = 0; v < count; v++) {
      CHECK(isfinite(trial.result[v]) && trial.result[v] >= 0, "%g from %g\n", trial.result[v],
            level[1]);
      if (level[1] <= 0) assert_true(trial.result[v] == 0);
      if (level[0] == level[1] && i % 2 == 0)
        assert_near((double)trial.result[v], level[0], 0.1 * level[0]);
    }
  }
  mallopt(M_PERTURB, 0);
}

// Their levels differ only in the width of a vector, of which one lane is checked.
TEST(lines_of_any_plan_are_fourier_transforms) {
  enum { LONGEST = 3200, LANES = 2 };
  static _Alignas(16) double line[LONGEST][2][LANES], roots[2 * LONGEST];
  static airy_prefetch_queue none;
  extern airy_lines_transform airy_lines_double_plain;
  for (int64_t least = 1; least < 2400; least += 1 + least / 6) {
    airy_lines_plan plan = airy_lines_plan_for(least, AIRY_WIDEST_RADIX);
    int64_t n = plan.length, spike = n * 2 / 3;
    assert_in_range(n, least, least + least / 3);
    airy_lines_roots(AIRY_DOUBLE, n, -1 / (double)n, roots);
    plan.roots = roots;
    memset(line, 0, sizeof line);
    line[spike][0][1] = 1;
    airy_lines_double_plain(&plan, line, false, &none);
    for (int64_t i = 0; i < n; i++) {
      double angle =
          -2 * AIRY_PI * (double)(spike * airy_lines_frequency(&plan, i) % n) / (double)n;
      assert_near(hypot(line[i][0][1] - cos(angle), line[i][1][1] - sin(angle)), 0, 1e-14);
    }
    airy_lines_double_plain(&plan, line, true, &none);
    for (int64_t i = 0; i < n; i++)
      assert_near(hypot(line[i][0][1] / (double)n - (i == spike), line[i][1][1] / (double)n), 0,
                  1e-14);
  }
}

int main(int argc, char **argv) {
  int rc = open_named_device(argc, argv, &ctx);
  if (rc) return rc;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems_match_direct_sums),
      cmocka_unit_test(one_tiny_periodic_problem_in_double),
      cmocka_unit_test(a_stopped_volume_resumes_to_the_same_bits),
      cmocka_unit_test(streaming_spares_the_device_and_changes_nothing),
      cmocka_unit_test(extreme_images_stay_finite_and_not_negative),
      cmocka_unit_test(lines_of_any_plan_are_fourier_transforms)};
  rc = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&ctx);
  return rc;
}
