// Integration on a device, through the library and on compressed frames.
#include "device.h"
#include "integrate/units.h"
#include "packing.h"
#include "run/driver.h"

static airy_ctx device;
static const char *device_name;

enum { MOST_FRAMES = 35, MOST_PIXELS = 5000, MOST_BINS = 600 };

typedef struct {
  float intensity[MOST_FRAMES * MOST_BINS], errors[MOST_FRAMES * MOST_BINS];
  double signal[MOST_FRAMES * MOST_BINS], count[MOST_FRAMES * MOST_BINS];
  uint8_t fault[MOST_FRAMES];
} outcome;

static outcome found, expected;
static uint16_t counts[MOST_FRAMES * MOST_PIXELS];

static airy_integrate_setup random_setup(dice *d, int most_side) {
  airy_integrate_setup setup = {roll(d, most_side / 2, most_side),
                                roll(d, most_side / 2, most_side)};
  double height_m = (double)setup.rows * 1e-3, width_m = (double)setup.columns * 1e-3;
  setup.poni = (airy_poni){0.1,
                           uniform(d, -0.2, 1) * height_m,
                           uniform(d, 0, 1) * width_m,
                           uniform(d, -0.1, 0.1),
                           uniform(d, -0.1, 0.1),
                           uniform(d, -3, 3),
                           1e-10,
                           NULL,
                           1e-3,
                           1e-3,
                           NULL,
                           roll(d, 0, 4)};
  for (int i = 0; i < COUNT_OF(counts); i++) counts[i] = (uint16_t)roll(d, 0, i % 97 ? 30 : 3000);
  return setup;
}

// With room for every shape, each pixel's shares add up to one.
TEST(the_library_conserves_the_signal) {
  airy_err err;
  dice d = seeded(1);
  for (int trial = 0; trial < 24; trial++) {
    airy_integrate_setup setup = random_setup(&d, 70);
    if (trial >= 18) // the beam on a corner of four pixels, or at the centre of one
      setup.poni = (airy_poni){0.1, trial % 2 ? 0.016 : 0.0165, trial % 2 ? 0.016 : 0.0165,
                               .pixel1_m = 1e-3, .pixel2_m = 1e-3};
    setup.unit = "r_mm";
    setup.split = trial % 3;
    setup.chi_zero = roll(&d, 0, 1);
    setup.radial_range = (double[]){-2, 130};
    setup.bins = roll(&d, 1, 60);
    setup.azimuth_bins = trial / 3 % 2 ? roll(&d, 1, 10) : 0;
    double start_deg = uniform(&d, -300, 300);
    setup.azimuth_range_deg = (double[]){start_deg, start_deg + 360};
    airy_integrator *integrator;
    airy_settings settings = {trial % 4 ? AIRY_SINGLE : AIRY_DOUBLE, device_name, roll(&d, 1, 3)};
    assert_ok(airy_integrator_create(&setup, &settings, &integrator, &err));
    airy_range radial, azimuth;
    airy_integrator_axes(integrator, &radial, &azimuth);
    assert_near(radial.first - radial.step / 2, -2, 1e-12);
    assert_near(azimuth.step * (double)azimuth.count, 360, 1e-4);
    int64_t pixels = setup.rows * setup.columns, bins = radial.count * azimuth.count;
    for (int call = 0; call < 2; call++) {
      airy_integrate_frames frames = {roll(&d, 1, MOST_FRAMES), {AIRY_UNSIGNED, 2}, counts};
      airy_integrate_results results = {found.intensity, NULL, found.signal, NULL, found.count};
      assert_ok(airy_integrator_run(integrator, &frames, &results, &err));
      for (int64_t frame = 0; frame < frames.count; frame++) {
        double signal = 0, count = 0, total = 0;
        for (int64_t i = frame * bins; i < (frame + 1) * bins; i++) {
          signal += found.signal[i];
          count += found.count[i];
        }
        for (int64_t i = 0; i < pixels; i++) total += counts[frame * pixels + i];
        assert_near(signal, total, 1e-7 * total);
        assert_near(count, (double)pixels, 1e-7 * (double)pixels);
      }
    }
    airy_integrator_free(integrator);
  }
}

TEST(the_library_takes_monitors_and_variances_and_refuses_bad_calls) {
  airy_err err;
  airy_integrator *integrator;
  airy_integrate_setup setup = {2, 2, .poni = {1, .pixel1_m = 1e-4, .pixel2_m = 1e-4}};
  assert_refused(airy_integrator_create(&setup, NULL, &integrator, &err), "Wavelength");
  assert_null(integrator);
  setup.unit = "2th_deg";
  setup.bins = 1;
  setup.split = AIRY_SPLIT_NO;
  setup.no_solid_angle = true;
  setup.errors = AIRY_ERRORS_VARIANCE;
  setup.mask = (uint8_t[]){0, 0, 1, 0};
  assert_ok(
      airy_integrator_create(&setup, &(airy_settings){.device = device_name}, &integrator, &err));
  airy_integrate_frames frames = {1, {AIRY_FLOAT, 8}, (double[]){1, 2, 50, 9}, (double[]){2}};
  airy_integrate_results results = {found.intensity, found.errors};
  assert_refused(airy_integrator_run(integrator, &frames, &results, &err), "variances");
  frames.variance = (float[]){4, 16, 50, 16};
  assert_ok(airy_integrator_run(integrator, &frames, &results, &err));
  assert_near(found.intensity[0], 12. / 6, 1e-7);
  assert_near(found.errors[0], 6. / 6, 1e-7);
  frames.monitor = (double[]){0};
  assert_refused(airy_integrator_run(integrator, &frames, &results, &err), "monitor of frame 0");
  airy_integrator_free(integrator);
}

// One pixel of 7 counts, whose centre lies 30 mm along x and 40 mm along y from the beam.
TEST(the_library_adds_the_polarization_axis_to_chi) {
  airy_err err;
  airy_integrator *integrator;
  const double chi = atan2(0.04, 0.03), cos_2theta = 12. / 13, sin_2theta = 5. / 13;
  airy_integrate_setup setup = {.rows = 1,
                                .columns = 1,
                                .poni = {.distance_m = 0.12,
                                         .poni1_m = -0.0395,
                                         .poni2_m = -0.0295,
                                         .pixel1_m = 1e-3,
                                         .pixel2_m = 1e-3},
                                .unit = "r_mm",
                                .bins = 1,
                                .no_solid_angle = true,
                                .polarised = true,
                                .polarization = -0.9,
                                .polarization_axis_rad = 0.3};
  assert_ok(
      airy_integrator_create(&setup, &(airy_settings){.device = device_name}, &integrator, &err));
  airy_integrate_frames frames = {1, {AIRY_FLOAT, 8}, (double[]){7}};
  assert_ok(
      airy_integrator_run(integrator, &frames, &(airy_integrate_results){found.intensity}, &err));
  double factor =
      (1 + cos_2theta * cos_2theta + 0.9 * cos(2 * (chi + 0.3)) * sin_2theta * sin_2theta) / 2;
  assert_near(found.intensity[0], 7 / factor, 1e-5);
  airy_integrator_free(integrator);
}

typedef struct {
  airy_integrate_job job;
  outcome *out;
} attempt;

static int keep(void *self, int64_t unit, void *result, airy_err *err) {
  (void)err;
  const attempt *a = self;
  airy_integrate_share batch = airy_integrate_share_of(&a->job, unit, result);
  int64_t bins = a->job.model.weights.bins;
  size_t bytes = batch.rows * bins * sizeof(float);
  memcpy(a->out->intensity + batch.first_row * bins, batch.results.intensity, bytes);
  if (batch.results.errors)
    memcpy(a->out->errors + batch.first_row * bins, batch.results.errors, bytes);
  memcpy(a->out->fault + batch.first_row, batch.fault, batch.rows);
  return AIRY_OK;
}

static void integrate(airy_ctx *ctx, const airy_integrate_setup *setup, const airy_frame *frames,
                      int count, outcome *out) {
  airy_err err;
  attempt a = {{.frames = count, .rows = {{frames}}, .skips_bad = true}, out};
  airy_plan plan = {0};
  assert_ok(airy_integrate_model_create(ctx, setup, &(airy_calibration){"", .poni = setup->poni},
                                        "", &a.job.pool, &a.job.model, &err));
  assert_ok(airy_plan_make(ctx, &airy_integrate_work, &a.job, true, &plan, &err));
  assert_ok(airy_run(ctx, &airy_integrate_work, &a.job, &plan, NULL, &(airy_sink){&a, keep}, &err));
  airy_integrate_job_clear(&a.job);
}

// The device takes the frames compressed, and those after `sound` with a damaged byte. The CPU
// takes them plain, and sums in double.
static void compare_with_plain_frames(dice *d, airy_integrate_setup setup, int sound, int count) {
  static uint8_t stored[MOST_FRAMES][3 * MOST_PIXELS];
  airy_err err;
  airy_ctx cpu;
  airy_frame plain[MOST_FRAMES], packed[MOST_FRAMES];
  int64_t pixels = setup.rows * setup.columns, bins = setup.bins * airy_max(setup.azimuth_bins, 1);
  setup.has_dummy = true;
  setup.dummy = 5;
  for (int i = 0; i < count; i++) {
    plain[i] = (airy_frame){.path = "test",
                            .index = i,
                            .rows = setup.rows,
                            .columns = setup.columns,
                            .type = {AIRY_UNSIGNED, 2},
                            .bytes = 2 * pixels,
                            .memory = counts + i * pixels,
                            .monitor = 1 + i};
    packed[i] = plain[i];
    packed[i].storage = AIRY_STORED_BITSHUFFLE_LZ4;
    packed[i].memory = stored[i];
    packed[i].bytes = pack_lz4(&packed[i], i == 1 ? 64 : 256 << i % 5, plain[i].memory, stored[i]);
    if (i >= sound)
      stored[i][i % 2 ? roll(d, 12, (int)packed[i].bytes - 1) : 16 + i / 2 % 2] ^= 0xF0;
  }
  assert_ok(airy_ctx_init(&cpu, airy_comm_alone(), &(airy_settings){.threads = 1}, &err));
  device.settings.precision = AIRY_SINGLE;
  integrate(&cpu, &setup, plain, sound, &expected);
  integrate(&device, &setup, packed, count, &found);
  for (int64_t i = 0; i < sound * bins; i++) {
    assert_near((double)found.intensity[i], expected.intensity[i], 1e-5 * expected.intensity[i]);
    if (setup.errors)
      assert_near((double)found.errors[i], expected.errors[i], 1e-5 * expected.errors[i] + 1e-5);
  }
  int faults = 0;
  for (int i = sound; i < count; i++) {
    faults += found.fault[i] == AIRY_FRAME_CORRUPT;
    assert_int_equal(!!isnan(found.intensity[i * bins]), found.fault[i] != AIRY_FRAME_SOUND);
  }
  assert_true(sound == count || faults > 0);
}

static airy_integrate_setup of_kind(airy_integrate_setup setup, int kind) {
  setup.split = kind % 3;
  setup.bins = kind == 1 ? 17 : 2;
  setup.azimuth_bins = kind == 1 ? 3 : 0;
  setup.errors = kind == 3   ? AIRY_ERRORS_NO
                 : kind == 1 ? AIRY_ERRORS_AZIMUTHAL
                             : AIRY_ERRORS_POISSON;
  setup.sigma_clip = kind == 2 ? 6 : 0;
  setup.clip_iterations = 2;
  setup.median = kind == 3;
  return setup;
}

TEST(compressed_frames_give_the_sums_of_plain_ones) {
  dice d = seeded(2);
  for (int kind = 0; kind < 4; kind++)
    compare_with_plain_frames(&d, of_kind(random_setup(&d, 70), kind), kind ? 5 : MOST_FRAMES,
                              MOST_FRAMES);
}

TEST(one_tiny_job_of_each_kind) {
  dice d = seeded(3);
  for (int kind = 0; kind < 3; kind++)
    compare_with_plain_frames(&d, of_kind(random_setup(&d, kind ? 10 : 24), kind), kind ? 1 : 3,
                              kind ? 1 : 7);
}

int main(int argc, char **argv) {
  int rc = open_named_device(argc, argv, &device);
  if (rc) return rc;
  device_name = argc > 1 ? argv[1] : NULL;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_library_conserves_the_signal),
      cmocka_unit_test(the_library_takes_monitors_and_variances_and_refuses_bad_calls),
      cmocka_unit_test(the_library_adds_the_polarization_axis_to_chi),
      cmocka_unit_test(compressed_frames_give_the_sums_of_plain_ones),
      cmocka_unit_test(one_tiny_job_of_each_kind)};
  rc = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&device);
  return rc;
}
