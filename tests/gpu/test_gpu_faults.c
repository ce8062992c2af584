// Puts a table before the named back end's that counts what is alive, fails each call in turn, and
// plays a card with little memory or small groups.
#include "device.h"
#include "gpu/back_end.h"
#include "num/fft.h"
#include "optics/job.h"
#include "run/driver.h"
#include "vis/job.h"
#include "vis/plain_vis.h"

static airy_ctx ctx;
static airy_err err;
static const airy_back_end_table *real;
static atomic_long calls, failing_call, alive[AIRY_MADE_FFT + 1], buffer_bytes;
static size_t most_group = AIRY_GROUP;

static int fault(airy_err *e) {
  if (++calls != failing_call) return AIRY_OK;
  airy_err_set(e, "the planted fault");
  return AIRY_ERUN;
}

static int counted(airy_made_kind kind, int rc) {
  if (!rc) alive[kind]++;
  return rc;
}

static size_t tallied(size_t bytes) {
  buffer_bytes += (long)bytes;
  return bytes;
}

#define FAILING(name, parameters, call) \
  static int name parameters { return fault(e) ? AIRY_ERUN : (call); }

FAILING(make_stream, (void *d, void **out, airy_err *e),
        counted(AIRY_MADE_STREAM, real->make_stream(d, out, e)))
FAILING(make_buffer, (void *s, size_t bytes, void **out, airy_err *e),
        counted(AIRY_MADE_BUFFER, real->make_buffer(s, tallied(bytes), out, e)))
FAILING(make_pinned, (void *s, size_t bytes, void **out, void **host, airy_err *e),
        counted(AIRY_MADE_PINNED, real->make_pinned(s, bytes, out, host, e)))
FAILING(make_event, (void *s, void **out, airy_err *e),
        counted(AIRY_MADE_EVENT, real->make_event(s, out, e)))
FAILING(make_fft, (void *s, const airy_fft_shape *shape, void **out, airy_err *e),
        counted(AIRY_MADE_FFT, real->make_fft(s, shape, out, e)))
FAILING(upload, (void *s, airy_buf to, const void *from, size_t bytes, airy_err *e),
        real->upload(s, to, from, bytes, e))
FAILING(download, (void *s, void *to, airy_buf from, size_t bytes, airy_err *e),
        real->download(s, to, from, bytes, e))
FAILING(zero, (void *s, airy_buf buf, size_t bytes, airy_err *e), real->zero(s, buf, bytes, e))
FAILING(record, (void *s, void *event, airy_err *e), real->record(s, event, e))
FAILING(launch,
        (void *s, void *kernel, const size_t groups[3], const size_t group[3], const airy_arg *args,
         int count, airy_err *e),
        real->launch(s, kernel, groups, group, args, count, e))
FAILING(gemm, (void *s, const airy_gemm *g, airy_err *e), real->gemm(s, g, e))
FAILING(run_fft, (void *s, void *plan, bool inverse, airy_buf data, airy_err *e),
        real->fft(s, plan, inverse, data, e))

static int make_kernel(void *s, void *program, const char *name, void **out,
                       airy_kernel_limits *limits, airy_err *e) {
  int rc = fault(e)
               ? AIRY_ERUN
               : counted(AIRY_MADE_KERNEL, real->make_kernel(s, program, name, out, limits, e));
  if (!rc && limits->most_group > most_group) limits->most_group = most_group;
  return rc;
}

// A failed wait still waits, as the work has ended one way or the other.
static int sync_stream(void *s, airy_err *e) { return real->sync(s, e) || fault(e); }

static void release(void *device, airy_made_kind kind, void *handle) {
  alive[kind] -= kind != AIRY_MADE_PROGRAM;
  real->release(device, kind, handle);
}

static void assert_nothing_alive(void) {
  for (int kind = 0; kind < COUNT_OF(alive); kind++)
    CHECK(!alive[kind], "%ld of kind %d are left\n", (long)alive[kind], kind);
}

static random_setup setup;
static double complex found[MOST_BASELINES * MOST_CHANNELS * 4], expected[COUNT_OF(found)];
static airy_vis_job job;

// A NUFFT gets a lattice with one beam, whose grid is small.
static void make_bench_job(int seed, int antennas, int scheme) {
  static const double utc_jd = PLAIN_JD;
  dice d = seeded(seed);
  plain_make_job(&d, antennas, &setup);
  setup.setup.channels = 1;
  setup.setup.tolerance = 1e-11;
  if (scheme == AIRY_VIS_BY_NUFFT)
    for (int i = 0; i < antennas; i++) {
      setup.enu_m[i][0] = 14.6 * i * i;
      setup.enu_m[i][1] = 14.6 * (i % 2);
      setup.enu_m[i][2] = 0;
      setup.beam_of[i] = 0;
    }
  plain_simulate(&setup.setup, utc_jd, expected);
  airy_vis_job_clear(&job);
  job = (airy_vis_job){.times = 1, .utc_jd = &utc_jd};
  assert_ok(airy_vis_model_from_setup(&setup.setup, 1, &ctx.log, &job.pool, &job.model, &err));
}

static int keep(void *self, int64_t unit, void *result, airy_err *e) {
  (void)self;
  (void)unit;
  (void)e;
  memcpy(found, result, job.model.baselines * 4 * sizeof *found);
  return AIRY_OK;
}

// A success is never wrong, and nothing is left either way.
static int simulate(airy_plan *plan, bool choose) {
  memset(found, 0, sizeof found);
  calls = buffer_bytes = 0;
  int rc = airy_plan_make(&ctx, &airy_vis_work, &job, choose, plan, &err);
  if (!rc) rc = airy_run(&ctx, &airy_vis_work, &job, plan, NULL, &(airy_sink){.write = keep}, &err);
  if (!rc) assert_near(plain_error(found, expected, job.model.baselines * 4), 0, 1e-9);
  assert_nothing_alive();
  return rc;
}

static airy_plan plan_of(int scheme) {
  make_bench_job(3, 5, scheme);
  return (airy_plan){
      .choices = {[AIRY_VIS_SCHEME] = scheme == AIRY_VIS_BY_NUFFT
                                          ? airy_vis_nufft_choice(15, 1, AIRY_VIS_NO_BOXES)
                                          : scheme,
                  [AIRY_VIS_TILE_TIMES] = 1,
                  [AIRY_VIS_TILE_CHANNELS] = 1,
                  [AIRY_VIS_PIECES] = 1,
                  [AIRY_VIS_BATCH_BLOCKS] = 2,
                  [AIRY_VIS_TABULATE] = 0,
                  [AIRY_VIS_BLOCK_SOURCES] = 400,
                  [AIRY_VIS_SPLITS] = 2}};
}

TEST(each_failed_call_of_a_job_is_one_error_and_leaves_nothing) {
  for (int scheme = 0; scheme < AIRY_VIS_SCHEMES; scheme++) {
    airy_plan plan = plan_of(scheme);
    for (failing_call = 1; simulate(&plan, false); failing_call++)
      CHECK(strstr(err.text, "the planted fault"), "call %ld: %s\n", (long)failing_call, err.text);
    // Only the last waits may fail unseen: those before two streams and an FFT's plan are freed.
    assert_true(failing_call > 50 && failing_call >= calls - 1 - (scheme == AIRY_VIS_BY_NUFFT));
  }
  failing_call = 0;
}

static int keep_flux(void *self, int64_t unit, void *result, airy_err *e) {
  const double *psf = airy_optics_result(self, result);
  double flux = 0;
  (void)unit;
  (void)e;
  for (int i = 0; i < 16 * 16; i++) flux += psf[i];
  assert_near(flux, 1, 1e-12);
  return AIRY_OK;
}

TEST(a_thousand_failed_propagations_leave_nothing) {
  airy_optics_job optics = {.style.on_gpu = true};
  airy_plan plan = {0};
  airy_sink sink = {.self = &optics, .write = keep_flux};
  assert_ok(
      airy_yaml_from_text("{npix: 8, wavelength: 1 um, planes: [optic: CircularAperture, "
                          "{optic: ScalarTransmission, plane: image}]}",
                          "system", &optics.pool, &optics.root, &err));
  assert_ok(airy_optics_job_load(&optics, &ctx, NULL, &err));
  assert_ok(airy_plan_make(&ctx, &airy_optics_work, &optics, true, &plan, &err));
  // Each call fails once. Then only the early ones do, which come before anything is compiled.
  for (int failures = 0, laps = 0; failures < 1000;) {
    calls = 0;
    failing_call = laps ? 1 + failures % 8 : failures + 1;
    if (airy_run(&ctx, &airy_optics_work, &optics, &plan, NULL, &sink, &err))
      failures++;
    else
      assert_true(!laps++ && failures > 20);
    assert_nothing_alive();
  }
  failing_call = 0;
  airy_optics_job_clear(&optics);
}

static int run_transforms(int shapes) {
  int rc;
  airy_stream *stream = NULL;
  airy_fft *fft = NULL;
  airy_buf buf;
  calls = 0;
  TRY(airy_stream_create(ctx.device.gpu, &stream, &err));
  TRY(airy_gpu_alloc(stream, 4096, &buf, &err));
  TRY(airy_fft_create(stream, &fft, &err));
  for (int batch = 1; batch <= shapes; batch++) {
    TRY(airy_fft_run(
        fft, &(airy_fft_shape){.rank = 1, .size = {4}, .batch = batch, .precision = AIRY_SINGLE},
        false, buf, &err));
    assert_int_equal(alive[AIRY_MADE_FFT], airy_min(batch, AIRY_FFT_PLANS));
  }
done:
  airy_fft_free(fft);
  assert_int_equal(alive[AIRY_MADE_FFT], 0);
  airy_stream_free(stream);
  assert_nothing_alive();
  return rc;
}

TEST(the_plan_cache_is_bounded_and_a_failure_leaves_no_plan) {
  assert_ok(run_transforms(AIRY_FFT_PLANS + 1));
  for (failing_call = 1; failing_call <= 7; failing_call++)
    assert_int_equal(run_transforms(2), AIRY_ERUN);
  failing_call = 0;
}

TEST(work_is_cut_to_a_small_card_or_refused) {
  make_bench_job(6, 18, AIRY_VIS_BY_BEAM);
  airy_plan plan;
  int64_t budget = ctx.device.budget_bytes;
  assert_ok(simulate(&plan, true));
  int64_t block = plan.choices[AIRY_VIS_BLOCK_SOURCES];
  ctx.device.budget_bytes = buffer_bytes * 3 / 4;
  assert_ok(simulate(&plan, true));
  assert_true(plan.choices[AIRY_VIS_BLOCK_SOURCES] < block &&
              buffer_bytes <= ctx.device.budget_bytes);
  ctx.device.budget_bytes = 10000;
  assert_refused(simulate(&plan, true), "where a rank has 9.77 KiB free");
  ctx.device.budget_bytes = budget;
}

TEST(kernels_work_in_the_small_groups_that_a_card_may_impose) {
  most_group = 24;
  for (int scheme = 0; scheme < AIRY_VIS_SCHEMES; scheme++) {
    airy_plan plan = plan_of(scheme);
    assert_ok(simulate(&plan, false));
  }
  most_group = AIRY_GROUP;
}

static int interpose(airy_back_end_table *table) {
  if (airy_back_end_load((airy_back_end)airy_words_find(airy_back_end_names, ctx.device.kind),
                         &real, &err))
    return 1;
  *table = *real;
  table->make_stream = make_stream;
  table->make_buffer = make_buffer;
  table->make_pinned = make_pinned;
  table->make_event = make_event;
  table->make_kernel = make_kernel;
  table->make_fft = make_fft;
  table->release = release;
  table->sync = sync_stream;
  table->upload = upload;
  table->download = download;
  table->zero = zero;
  table->record = record;
  table->launch = launch;
  table->gemm = gemm;
  table->fft = run_fft;
  airy_gpu_close(ctx.device.gpu);
  return airy_gpu_open_table(table, 0, &ctx.device.gpu, &err);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_failed_call_of_a_job_is_one_error_and_leaves_nothing),
      cmocka_unit_test(a_thousand_failed_propagations_leave_nothing),
      cmocka_unit_test(the_plan_cache_is_bounded_and_a_failure_leaves_no_plan),
      cmocka_unit_test(work_is_cut_to_a_small_card_or_refused),
      cmocka_unit_test(kernels_work_in_the_small_groups_that_a_card_may_impose)};
  airy_back_end_table table;
  int code = open_named_device(argc, argv, &ctx);
  if (!code) code = interpose(&table);
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_vis_job_clear(&job);
  airy_device_close(&ctx);
  return code;
}
