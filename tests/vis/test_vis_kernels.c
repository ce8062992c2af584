// Every scheme of the matrix path, CPU level and precision against the plain sum, on random set-ups
// and plans, on the device named.
#include "device.h"
#include "plain_vis.h"
#include "run/driver.h"
#include "vis/job.h"

enum { TIMES = 2, MOST_VALUES = TIMES * MOST_BASELINES * MOST_CHANNELS * 4 };

static double complex found[MOST_VALUES], expected[MOST_VALUES];
static airy_ctx device;
static airy_err err;

static int keep_tile(void *job, int64_t unit, void *result, airy_err *unused) {
  (void)unused;
  const airy_vis_model *model = &((airy_vis_job *)job)->model;
  airy_vis_tile tile = airy_vis_tile_of(job, unit);
  const double complex *value = result;
  for (int64_t row = 0; row < tile.times * model->baselines; row++)
    for (int64_t i = 0; i < tile.channels * 4; i++)
      found[((tile.first_time * model->baselines + row) * model->channels + tile.first_channel) *
                4 +
            i] = *value++;
  return AIRY_OK;
}

static void assert_autocorrelations_are_hermitian(const airy_vis_model *model) {
  for (int64_t b = 0; b < model->baselines; b++) {
    const double complex *v = found + b * model->channels * 4;
    if (model->pairs[2 * b] == model->pairs[2 * b + 1])
      assert_true(cimag(v[0]) == 0 && cimag(v[1]) == 0 && v[2] == conj(v[3]));
  }
}

static random_setup r;

static void check_setup(int seed, bool each_in_both_precisions) {
  static const double utc_jd[TIMES] = {PLAIN_JD, PLAIN_JD + 100.4};
  dice d = seeded(seed);

  int64_t values = r.setup.baselines * r.setup.channels * 4;
  for (int time = 0; time < TIMES; time++)
    plain_simulate(&r.setup, utc_jd[time], expected + time * values);
  airy_ctx ctx = device;
  airy_vis_job job = {.times = TIMES, .utc_jd = utc_jd};

  assert_ok(airy_vis_model_from_setup(&r.setup, 1, &ctx.log, &job.pool, &job.model, &err));
  for (int level = ctx.device.gpu ? 0 : (int)ctx.cpu_level; level >= 0; level--)
    for (int trial = 0; trial < 2 * AIRY_VIS_BY_NUFFT; trial++) {
      if (!each_in_both_precisions && trial % 2 != trial / 2 % 2) continue;
      airy_plan plan = {.choices = {[AIRY_VIS_SCHEME] = trial / 2}};
      plan.choices[AIRY_VIS_TILE_TIMES] = roll(&d, 1, 3);
      plan.choices[AIRY_VIS_TILE_CHANNELS] = roll(&d, 1, 3);
      plan.choices[AIRY_VIS_PIECES] = roll(&d, 1, 3);
      plan.choices[AIRY_VIS_BATCH_BLOCKS] = roll(&d, 1, 3);
      plan.choices[AIRY_VIS_TABULATE] = roll(&d, 0, 1);
      plan.choices[AIRY_VIS_BLOCK_SOURCES] = roll(&d, 30, 400);
      plan.choices[AIRY_VIS_SPLITS] = roll(&d, 1, 4);
      ctx.cpu_level = (airy_cpu_level)level;
      ctx.settings.precision = trial % 2 ? AIRY_SINGLE : AIRY_DOUBLE;
      memset(found, 0, TIMES * values * sizeof *found);
      assert_ok(airy_plan_make(&ctx, &airy_vis_work, &job, false, &plan, &err));
      assert_ok(airy_run(&ctx, &airy_vis_work, &job, &plan, NULL,
                         &(airy_sink){.self = &job, .write = keep_tile}, &err));
      double error = plain_error(found, expected, TIMES * values);
      CHECK(error < (trial % 2 ? 1e-5 : 1e-9), "seed %d, level %d, %s, %s: error %g\n", seed, level,
            airy_vis_scheme_names[trial / 2], airy_precision_names[trial % 2], error);
      assert_autocorrelations_are_hermitian(&job.model);
    }
  airy_vis_job_clear(&job);
}

static void check_random(int seed, int antennas) {
  dice d = seeded(seed);
  plain_make_job(&d, antennas, &r);
  check_setup(seed, true);
}

// Small enough for a simulator or a sanitizer of the device, yet with every kind of beam.
TEST(one_tiny_array_matches_the_plain_sum) {
  dice d = seeded(1);
  do plain_make_job(&d, 5, &r);
  while (r.setup.beams < PLAIN_BEAM_KINDS || !r.setup.sky.polarised || r.setup.sky.sources < 260 ||
         r.setup.sky.sources > 320);
  for (int i = 0; i < PLAIN_BEAM_KINDS; i++) {
    r.beam[i].kind = plain_beam_kinds[i];
    r.beam[i].sigma_rad = 0;
    r.beam[i].diameter_m = 300;
    r.beam_of[i] = r.pairs[i][0] = i;
    r.pairs[i][1] = i * 2 % 5;
  }
  r.setup.pyuvsim_pol_angle = true; // for the scalar beams
  r.setup.baselines = 5;
  r.setup.channels = 1;
  check_setup(1, false);
}

TEST(small_arrays_match_the_plain_sum) {
  for (int seed = 0; seed < (device.device.gpu ? 24 : 60); seed++)
    check_random(seed, 1 + seed % 12);
}

TEST(arrays_of_many_strips_match_the_plain_sum) {
  for (int seed = 107; seed >= 100; seed -= device.device.gpu ? 4 : 1)
    check_random(seed, 25 + seed % 100 * 10);
  check_random(200, MOST_ANTENNAS); // more than one run of slots
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(one_tiny_array_matches_the_plain_sum),
                                     cmocka_unit_test(small_arrays_match_the_plain_sum),
                                     cmocka_unit_test(arrays_of_many_strips_match_the_plain_sum)};
  int code = open_named_device(argc, argv, &device);
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&device);
  return code;
}
