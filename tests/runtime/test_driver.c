// The driver, on a toy workload whose result shows any change in the order of folding. It runs on
// any number of ranks.
#include <omp.h>
#include <time.h>

#include "check.h"
#include "run/driver.h"

enum { MOST_UNITS = 64, NONE = -1 };

typedef struct {
  airy_plan plan;
  int64_t failing_unit, unwritable_unit, stop_after_writes;
  long nap_ns;
  double writes[MOST_UNITS], value[MOST_UNITS], synced[MOST_UNITS];
  int64_t write_count;
  bool marked[MOST_UNITS];
} toy;

static const airy_comm *world;
static airy_err err;

static double piece_value(int64_t input, int64_t unit, int64_t piece) {
  return (double)(input + 3 * unit + piece + 1);
}

static int load(const void *job, int64_t input, void *data, airy_err *unused) {
  (void)job;
  (void)unused;
  *(int64_t *)data = input;
  return AIRY_OK;
}

static int equip(const void *job, airy_worker *worker, airy_err *unused) {
  (void)job;
  (void)unused;
  worker->scratch = worker;
  return AIRY_OK;
}

static int run(const void *job, airy_worker *worker, int64_t unit, int64_t piece, const void *input,
               void *result, airy_err *failure) {
  (void)worker;
  const toy *t = job;
  nanosleep(&(struct timespec){.tv_nsec = t->nap_ns * (1 + (unit + 2 * piece) % 3)}, NULL);
  *(double *)result = piece_value(*(const int64_t *)input, unit, piece);
  airy_err_set(failure, "the unit failed");
  return unit == t->failing_unit ? AIRY_ERUN : AIRY_OK;
}

static void fold(const void *job, int64_t unit, void *sum, const void *result) {
  (void)job;
  (void)unit;
  *(double *)sum = 2 * *(double *)sum + *(const double *)result;
}

static int write_unit(void *self, int64_t unit, void *result, airy_err *failure) {
  toy *t = self;
  airy_err_set(failure, "the write failed");
  if (unit == t->unwritable_unit) return AIRY_ERUN;
  t->writes[unit]++;
  t->write_count++;
  t->value[unit] = *(double *)result;
  return AIRY_OK;
}

static int sync_units(void *self, airy_err *unused) {
  (void)unused;
  toy *t = self;
  memcpy(t->synced, t->writes, sizeof t->synced);
  return AIRY_OK;
}

static int mark(void *self, const bool *finished, airy_err *unused) {
  (void)unused;
  toy *t = self;
  memcpy(t->marked, finished, t->plan.units);
  return AIRY_OK;
}

static bool stop(void *self) {
  const toy *t = self;
  return t->stop_after_writes != NONE && t->write_count >= t->stop_after_writes;
}

static toy toy_of(int64_t units, int64_t pieces, int64_t units_per_input) {
  return (toy){.plan = {.units = units,
                        .pieces = pieces,
                        .units_per_input = units_per_input,
                        .result_bytes = 8,
                        .input_bytes = 8,
                        .worker_bytes = 8},
               .failing_unit = NONE,
               .unwritable_unit = NONE,
               .stop_after_writes = NONE,
               .nap_ns = 20000};
}

// Afterwards every rank has the writes, values and marks of all.
static int run_toy(toy *t, int threads, int64_t memory_bytes, const bool *finished) {
  static const airy_work work = {.load = load, .equip = equip, .run = run, .fold = fold};
  airy_ctx ctx;
  airy_settings settings = {
      .threads = threads, .memory_bytes = memory_bytes, .stop = stop, .user = t};
  assert_ok(airy_ctx_init(&ctx, world, &settings, &err));
  int rc = airy_run(&ctx, &work, t, &t->plan, finished,
                    &(airy_sink){.self = t, .write = write_unit, .sync = sync_units, .mark = mark},
                    &err);
  airy_comm_sum(world, t->writes, MOST_UNITS);
  airy_comm_sum(world, t->value, MOST_UNITS);
  airy_comm_sum(world, t->synced, MOST_UNITS);
  airy_comm_broadcast(world, t->marked, sizeof t->marked);
  return rc;
}

static void assert_finished_but_for(const toy *t, const bool *skipped) {
  for (int64_t unit = 0; unit < t->plan.units; unit++) {
    double expected = 0, wanted = !(skipped && skipped[unit]);
    for (int64_t piece = 0; piece < t->plan.pieces; piece++)
      expected = 2 * expected + piece_value(unit / t->plan.units_per_input, unit, piece);
    assert_near(t->synced[unit], wanted, 0);
    assert_near(t->value[unit], wanted * expected, 0);
  }
}

TEST(every_unit_is_written_once_with_pieces_in_order) {
  dice d = seeded(4);
  for (int trial = 0; trial < 60; trial++) {
    int units = roll(&d, 1, trial % 2 ? 4 : MOST_UNITS), pieces = roll(&d, 1, 6);
    toy t = toy_of(units, pieces, roll(&d, 1, 5));
    bool skipped[MOST_UNITS];
    for (int unit = 0; unit < units; unit++) skipped[unit] = trial % 3 == 0 && roll(&d, 0, 1);
    int threads = roll(&d, 1, 5);
    assert_ok(run_toy(&t, threads, trial % 4 ? 0 : INT64_C(8) * roll(&d, 4, 9), skipped));
    assert_finished_but_for(&t, skipped);
  }
}

TEST(too_little_memory_names_the_size_needed) {
  toy t = toy_of(4, 2, 1);
  assert_refused(run_toy(&t, 2, 31, NULL), "needs 32 B");
}

// Whatever ends the first run, exactly what was written is marked, and a second does the rest.
static void assert_resumes(toy *first, int code, const char *message) {
  first->nap_ns = 1000000;
  assert_int_equal(run_toy(first, 2, 0, NULL), code);
  assert_non_null(strstr(err.text, message));
  double marks = 0;
  for (int64_t unit = 0; unit < first->plan.units; unit++) {
    assert_near(first->marked[unit], first->writes[unit], 0);
    assert_near(first->marked[unit], first->synced[unit], 0);
    marks += first->marked[unit];
  }
  assert_true(marks > 0 && marks < MOST_UNITS);
  toy second = toy_of(first->plan.units, first->plan.pieces, first->plan.units_per_input);
  assert_ok(run_toy(&second, 3, 0, first->marked));
  assert_finished_but_for(&second, first->marked);
}

TEST(a_stop_on_one_rank_keeps_finished_work) {
  toy t = toy_of(MOST_UNITS, 3, 4);
  if (airy_comm_rank(world) == airy_comm_size(world) - 1) t.stop_after_writes = 2;
  assert_resumes(&t, AIRY_ESTOPPED, "stopped with");
}

TEST(a_failure_reaches_all_ranks_and_keeps_finished_work) {
  toy t = toy_of(MOST_UNITS, 2, 4);
  t.failing_unit = 40;
  assert_resumes(&t, AIRY_ERUN, "the unit failed");
  t = toy_of(MOST_UNITS, 2, 4);
  t.unwritable_unit = 40;
  assert_resumes(&t, AIRY_ERUN, "the write failed");
}

TEST(a_slow_rank_gets_few_units) {
  if (airy_comm_size(world) == 1) skip();
  for (int slow = 0; slow < 2; slow++) {
    toy t = toy_of(MOST_UNITS, 1, 1);
    if (airy_comm_rank(world) == slow) t.nap_ns = 250000000;
    assert_ok(run_toy(&t, 1, 0, NULL));
    assert_finished_but_for(&t, NULL);
    assert_true(airy_comm_rank(world) != slow || t.write_count <= 5);
  }
}

TEST(it_runs_where_openmp_gives_no_threads) {
  toy t = toy_of(9, 3, 2);
  int levels = omp_get_max_active_levels();
  omp_set_max_active_levels(0);
  assert_ok(run_toy(&t, 4, 0, NULL));
  omp_set_max_active_levels(levels);
  assert_finished_but_for(&t, NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_unit_is_written_once_with_pieces_in_order),
      cmocka_unit_test(too_little_memory_names_the_size_needed),
      cmocka_unit_test(a_stop_on_one_rank_keeps_finished_work),
      cmocka_unit_test(a_failure_reaches_all_ranks_and_keeps_finished_work),
      cmocka_unit_test(a_slow_rank_gets_few_units),
      cmocka_unit_test(it_runs_where_openmp_gives_no_threads)};
  int failures = airy_comm_start(&world, &err) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
  airy_comm_finish(world);
  return failures;
}
