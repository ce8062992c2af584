// The NUFFT against the matrix path on random arrays, skies, tolerances and windows, on the device
// named, and the choice between the two.
#include "device.h"
#include "plain_vis.h"
#include "run/driver.h"
#include "vis/command/bench.h"

enum { MOST_VALUES = MOST_BASELINES * MOST_CHANNELS * 4 };
enum { LATTICE, ROUGH_LATTICE, TILTED, ROUGH, LINE, MAST, SHAPES };

static const double utc_jd = PLAIN_JD;
static double complex found[MOST_VALUES], expected[MOST_VALUES];
static airy_ctx device;
static airy_err err;
static random_setup r;

// A lattice's antennas fill three sectors that are offset by thirds of a cell, as HERA's do.
static void shape_array(dice *d, int shape, double size_m) {
  double cell[2][3], tilt = shape == LATTICE || shape == TILTED ? 0.3 : 0.02;
  double turn = uniform(d, 0, 6), skew = uniform(d, 1, 2);
  for (int k = 0; k < 2; k++) {
    cell[k][0] = size_m * cos(turn + k * skew);
    cell[k][1] = size_m * sin(turn + k * skew);
    cell[k][2] = size_m * uniform(d, -tilt, tilt);
  }
  for (int i = 0; i < r.setup.antennas; i++) {
    double sector = roll(d, 0, 2) / 3., at[2];
    for (int k = 0; k < 2; k++)
      at[k] = shape <= ROUGH_LATTICE ? roll(d, -2, 2) + sector * (k + 1) : uniform(d, -2, 2);
    if (shape >= LINE) {
      at[1] = 0;
      at[0] *= shape == LINE;
    }
    for (int k = 0; k < 3; k++) r.enu_m[i][k] = 100 + at[0] * cell[0][k] + at[1] * cell[1][k];
    if (shape == ROUGH_LATTICE || shape == ROUGH || shape == MAST)
      r.enu_m[i][2] += pow(10, uniform(d, -4, 0));
  }
  r.pairs[0][1] = r.pairs[0][0]; // an autocorrelation, which sets the scale
}

static void start_job(airy_vis_job *job, airy_vis_method method, double tolerance) {
  *job = (airy_vis_job){.times = 1, .utc_jd = &utc_jd};
  r.setup.method = method;
  r.setup.tolerance = tolerance;
  assert_ok(airy_vis_model_from_setup(&r.setup, 1, &device.log, &job->pool, &job->model, &err));
}

static void simulate_by_matrix(void) {
  airy_vis *vis;
  r.setup.method = AIRY_VIS_MATRIX;
  assert_ok(airy_vis_create(&r.setup, &(airy_settings){.threads = 1}, &vis, &err));
  assert_ok(airy_vis_simulate(vis, 1, &utc_jd, (double *)expected, &err));
  airy_vis_free(vis);
}

static int keep_tile(void *job, int64_t unit, void *result, airy_err *unused) {
  (void)unused;
  airy_vis_tile tile = airy_vis_tile_of(job, unit);
  for (int64_t b = 0; b < r.setup.baselines; b++)
    memcpy(found + (b * r.setup.channels + tile.first_channel) * 4,
           (double complex *)result + b * tile.channels * 4, tile.channels * 4 * sizeof *found);
  return AIRY_OK;
}

static double error_of(airy_ctx *ctx, airy_vis_job *job, airy_plan *plan) {
  memset(found, 0, sizeof found);
  assert_ok(airy_plan_make(ctx, &airy_vis_work, job, false, plan, &err));
  assert_ok(airy_run(ctx, &airy_vis_work, job, plan, NULL,
                     &(airy_sink){.self = job, .write = keep_tile}, &err));
  return plain_error(found, expected, r.setup.baselines * r.setup.channels * 4);
}

// Any pair that reaches the tolerance without a wasteful grid.
static int64_t roll_windows(dice *d, airy_vis_nufft_plan *nufft) {
  for (;;) {
    int spreading = roll(d, 2, AIRY_KAISER_WIDEST), reading = roll(d, 1, AIRY_KAISER_WIDEST);
    if (airy_vis_nufft_set_windows(nufft, spreading, reading) &&
        nufft->spreading.oversampling * nufft->reading.oversampling < 5)
      return airy_vis_nufft_choice(spreading, reading, nufft->rule);
  }
}

static void check_setup(int seed, int shape, double tolerance) {
  dice d = seeded(seed);
  airy_ctx ctx = device;
  airy_vis_job job;
  airy_plan plan = {0};
  simulate_by_matrix();
  start_job(&job, AIRY_VIS_NUFFT, tolerance);
  if (!ctx.device.gpu) ctx.cpu_level = (airy_cpu_level)roll(&d, 0, (int)ctx.cpu_level);
  assert_ok(airy_plan_make(&ctx, &airy_vis_work, &job, true, &plan, &err));
  assert_true(airy_vis_uses_nufft(&job));
  if (shape <= ROUGH_LATTICE) assert_true(job.nufft.footprint.lattice);
  if (shape == LATTICE || shape == TILTED)
    assert_int_equal(airy_vis_nufft_grid_for(&job.nufft, &job.nufft.widest).layers, 1);
  if (seed % 2) {
    plan.choices[AIRY_VIS_SCHEME] = roll_windows(&d, &job.nufft);
    for (int i = AIRY_VIS_TILE_CHANNELS; i <= AIRY_VIS_BATCH_BLOCKS; i++)
      plan.choices[i] = roll(&d, 1, 2);
    plan.choices[AIRY_VIS_BLOCK_SOURCES] = roll(&d, 150, 400);
  }
  double error = error_of(&ctx, &job, &plan);
  CHECK(error < 5 * tolerance, "seed %d, shape %d: error %g at a tolerance of %g\n", seed, shape,
        error, tolerance);
  airy_vis_job_clear(&job);
}

static void check_random(int seed, int shape, int most_beams, int most_channels) {
  dice d = seeded(seed);
  do plain_make_job(&d, roll(&d, 2, 12), &r);
  while (r.setup.beams > most_beams);
  r.setup.channels = airy_min(r.setup.channels, most_channels);
  shape_array(&d, shape, uniform(&d, 3, 6));
  check_setup(seed, shape, pow(10, uniform(&d, -12, -3)));
}

TEST(one_tiny_array_matches_the_matrix_path) {
  dice d = seeded(3);
  do plain_make_job(&d, 4, &r);
  while (r.setup.beams != 1 || r.setup.baselines < 8 || r.setup.sky.sources > 200);
  r.setup.channels = 1;
  r.beam[0] = (airy_vis_beam){.kind = AIRY_BEAM_UNIFORM};
  r.setup.pyuvsim_pol_angle = true; // for the scalar beam
  shape_array(&d, TILTED, 1);
  check_setup(2, TILTED, 1e-4);
}

// Each size of FFT takes PoCL a second to compile.
TEST(random_arrays_match_the_matrix_path) {
  if (device.device.gpu && !device.device.info.is_gpu)
    for (int seed = 0; seed < 2; seed++) check_random(seed, seed ? ROUGH : ROUGH_LATTICE, 2, 1);
  else
    for (int seed = 0; seed < 84; seed++) check_random(seed, seed / 2 % SHAPES, 3, 3);
}

// One source on the horizon, seen by baselines in the corners of their band: no errors average out.
TEST(the_worst_source_keeps_the_tolerance_with_any_windows) {
  if (device.device.gpu && !device.device.info.is_gpu) return;
  dice d = seeded(5);
  plain_make_job(&d, 20, &r);
  r.setup.beams = r.setup.channels = r.setup.sky.sources = 1;
  r.setup.baselines = 20;
  r.setup.beam_of = NULL;
  r.beam[0] = (airy_vis_beam){.kind = AIRY_BEAM_UNIFORM};
  r.setup.sky.polarised = false;
  r.setup.sky.spectrum = AIRY_SPECTRUM_FLAT;
  for (int i = 0; i < 20; i++) {
    r.pairs[i][0] = 0;
    r.pairs[i][1] = i;
    r.enu_m[i][2] = 0;
    for (int k = 0; k < 2; k++) r.enu_m[i][k] = i ? (i >> k & 1 ? 1 : -1) * uniform(&d, 58, 60) : 0;
  }
  for (int seed = 1; seed < 24; seed += 2) {
    plain_position(&r.setup, utc_jd, uniform(&d, 0, 6), AIRY_PI / 2 - 0.01, r.ra, r.dec);
    check_setup(seed, TILTED, seed % 4 == 1 ? 1e-9 : 1e-6);
  }
}

static bool auto_takes_nufft(airy_vis_sizes sizes, int64_t memory_bytes) {
  airy_ctx ctx = device;
  airy_vis_job job = {0};
  airy_plan plan = {0};
  ctx.settings.memory_bytes = memory_bytes;
  assert_ok(airy_vis_make_bench(&ctx, &sizes, &job, &err));
  assert_ok(airy_plan_make(&ctx, &airy_vis_work, &job, true, &plan, &err));
  bool taken = airy_vis_uses_nufft(&job);
  assert_true(plan.worker_bytes <= (memory_bytes ? memory_bytes : 1 << 30));
  airy_vis_job_clear(&job);
  return taken;
}

TEST(auto_takes_a_nufft_only_where_it_pays_and_fits) {
  if (device.device.gpu) return;
  airy_vis_sizes survey = {.antennas = 200,
                           .sources = 100000,
                           .channels = 4,
                           .times = 4,
                           .beams = 1,
                           .beam_step_deg = 0,
                           .array = AIRY_VIS_FLAT_DISC,
                           .width_m = 300},
                 other = survey;
  assert_true(auto_takes_nufft(survey, 0));
  assert_false(auto_takes_nufft(survey, 6 << 20));
  other.sources = 100;
  assert_false(auto_takes_nufft(other, 0));
  other = survey;
  other.width_m = 1e6;
  assert_false(auto_takes_nufft(other, 0));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_tiny_array_matches_the_matrix_path),
      cmocka_unit_test(random_arrays_match_the_matrix_path),
      cmocka_unit_test(the_worst_source_keeps_the_tolerance_with_any_windows),
      cmocka_unit_test(auto_takes_a_nufft_only_where_it_pays_and_fits)};
  int code = open_named_device(argc, argv, &device);
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&device);
  return code;
}
