// The library inside a program that forks, has set a locale, or uses OpenMP itself.
#include <glob.h>
#include <locale.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "airy.h"
#include "check.h"
#include "core/guest.h"
#include "core/lock.h"
#include "core/text.h"

static airy_settings settings = {.threads = 2};

// A small job for each object, whose one result has a closed form.
typedef struct {
  int (*create)(void **object, airy_err *err);
  int (*run)(void *object, double *result, airy_err *err);
  void (*free)(void *object);
  double expected, tolerance;
} job;

static int create_vis(void **object, airy_err *err) {
  airy_vis_setup setup = {.latitude_rad = -0.536,
                          .longitude_rad = 0.374,
                          .antennas = 1,
                          .enu_m = (double[]){0, 0, 0},
                          .beams = 1,
                          .beam = &(airy_vis_beam){.kind = AIRY_BEAM_UNIFORM},
                          .baselines = 1,
                          .pairs = (int32_t[]){0, 0},
                          .channels = 1,
                          .frequency_hz = (double[]){150e6},
                          .sky = {.sources = 1,
                                  .ra_rad = (double[]){6.1},
                                  .dec_rad = (double[]){-0.5},
                                  .stokes_jy = (double[]){3}}};
  return airy_vis_create(&setup, &settings, (airy_vis **)object, err);
}

static int run_vis(void *object, double *result, airy_err *err) {
  double out_jy[8] = {0};
  int rc = airy_vis_simulate(object, 1, (double[]){2460000}, out_jy, err);
  *result = out_jy[0];
  return rc;
}

static void free_vis(void *object) { airy_vis_free(object); }

enum { SIDE = 161 }; // enough nodes for two threads

static int create_relax(void **object, airy_err *err) {
  static const uint8_t fixed[SIDE * SIDE];
  airy_relax_setup setup = {.grid = {.dimensions = 2, .nodes = {SIDE, SIDE}, .spacing_m = {1, 1}},
                            .fixed = fixed};
  return airy_relax_create(&setup, &settings, (airy_relax **)object, err);
}

// The centre of a square has the mean of its four sides.
static int run_relax(void *object, double *result, airy_err *err) {
  static double u[SIDE][SIDE];
  for (int x = 0; x < SIDE; x++) u[0][x] = 10;
  int rc = airy_relax_solve(object, &u[0][0], NULL, NULL, err);
  *result = u[SIDE / 2][SIDE / 2];
  return rc;
}

static void free_relax(void *object) { airy_relax_free(object); }

static int create_integrator(void **object, airy_err *err) {
  char path[] = "/tmp/airy-guest-XXXXXX";
  int fd = mkstemp(path);
  dprintf(fd,
          "PixelSize1: 0.0001\nPixelSize2: 0.0001\nDistance: 0.125\nPoni1: 0.0015\n"
          "Poni2: 0.0025\nRot1: 0.0\nRot2: 0.0\nRot3: 0.0\nWavelength: 1.5e-10\n");
  close(fd);
  airy_integrate_setup setup = {
      .rows = 40, .columns = 50, .bins = 10, .poni_path = path, .no_solid_angle = true};
  int rc = airy_integrator_create(&setup, &settings, (airy_integrator **)object, err);
  unlink(path);
  return rc;
}

static int run_integrator(void *object, double *result, airy_err *err) {
  uint8_t frame[40 * 50];
  float curve[10] = {0};
  memset(frame, 7, sizeof frame);
  airy_integrate_frames frames = {.count = 1, .type = {AIRY_UNSIGNED, 1}, .values = frame};
  int rc = airy_integrator_run(object, &frames, &(airy_integrate_results){curve}, err);
  *result = curve[4];
  return rc;
}

static void free_integrator(void *object) { airy_integrator_free(object); }

// Workers read a sweep's later points.
static int create_optics(void **object, airy_err *err) {
  airy_optics_setup setup = {
      .system =
          "npix: 32\nwavelength: 1.5 um\nplanes:\n"
          "- {optic: SquareAperture, size: 1.2 m}\n"
          "- {optic: ScalarTransmission, name: grey, transmission: 1.0}\n"
          "- {optic: Detector, pixelscale: 2.5 mas, fov_pixels: 1, oversample: 1}\n"
          "sweep:\n- grey.transmission: [1.0, 0.75, 0.25, 0.5]\n"};
  return airy_optics_create(&setup, &settings, (airy_optics **)object, NULL, err);
}

static int run_optics(void *object, double *result, airy_err *err) {
  double psf[4] = {1};
  int rc = airy_optics_propagate(object, psf, err);
  *result = psf[3] / psf[0];
  return rc;
}

static void free_optics(void *object) { airy_optics_free(object); }

static const airy_image_layout row = {
    .times = 1, .channels = 1, .size = {1, 1, 7}, .type = {AIRY_UNSIGNED, 2}};
static const uint16_t blurred[] = {0, 0, 100, 200, 100, 0, 0};

static int create_chain(void **object, airy_err *err) {
  const char *ops[] = {"multiply:value=1.5", NULL};
  return airy_chain_create(ops, &row, &settings, (airy_chain **)object, err);
}

static int run_chain(void *object, double *result, airy_err *err) {
  float out[7] = {0};
  int rc = airy_chain_run(object, blurred, out, err);
  *result = out[3];
  return rc;
}

static void free_chain(void *object) { airy_chain_free(object); }

static int create_deconvolver(void **object, airy_err *err) {
  airy_deconvolve_setup setup = {
      .image = row,
      .psfs = 1,
      .psf = &(airy_psf_source){.size = {1, 1, 3}, .values = (double[]){1, 2, 1}},
      .iterations = 200};
  return airy_deconvolver_create(&setup, &settings, (airy_deconvolver **)object, err);
}

static int run_deconvolver(void *object, double *result, airy_err *err) {
  float sharp[7] = {0};
  int rc = airy_deconvolver_run(object, blurred, sharp, NULL, err);
  *result = sharp[3];
  return rc;
}

static void free_deconvolver(void *object) { airy_deconvolver_free(object); }

// A PSF's peak falls as the square of the wavelength. Workers read each point's numbers.
static const char swept_system[] =
    "npix: 32\nwavelength: 1 um\nsweep: [wavelength: [1.0 um, 1.5 um]]\nplanes:\n"
    "- {optic: CircularAperture, radius: 0.5 m}\n"
    "- {optic: Detector, pixelscale: 0.25 arcsec, fov_pixels: 1, oversample: 1}";

static int create_command(void **object, airy_err *err) {
  int rc;
  airy_job **command = (airy_job **)object;
  airy_job_settings host = {.warn = settings.warn,
                            .progress = settings.progress,
                            .stop = settings.stop,
                            .user = settings.user};
  TRY(airy_job_create("optics", &host, command, err));
  TRY(airy_job_put_text(*command, "system", swept_system, err));
  TRY(airy_job_add_input(*command, "system", err));
  TRY(airy_job_set(*command, "time-limit", "1.5h", err));
  TRY(airy_job_set(*command, "device", "cpu", err));
  rc = airy_job_set(*command, "threads", airy_text_print("%d", settings.threads).text, err);
done:
  return rc;
}

static int run_command(void *object, double *result, airy_err *err) {
  int rc;
  TRY(airy_job_run(object, err));
  NEED(strstr(airy_job_report(object), "\"pixel\": 0.25,"), AIRY_ERUN, "the report is wrong");
  const double *peaks = airy_job_result(object, "psf")->data;
  *result = peaks[0] / peaks[1];
done:
  return rc;
}

static void free_command(void *object) { airy_job_free(object); }

#define JOB(name, value, within)                                                          \
  {                                                                                       \
    .create = create_##name, .run = run_##name, .free = free_##name, .expected = (value), \
    .tolerance = (within)                                                                 \
  }

static const job jobs[] = {JOB(vis, 1.5, 1e-9),     JOB(relax, 2.5, 1e-4), JOB(integrator, 7, 1e-5),
                           JOB(optics, 0.25, 1e-9), JOB(chain, 300, 0),    JOB(command, 2.25, 1e-9),
                           JOB(deconvolver, 400, 4)};

static bool runs_right(const job *j, void *object) {
  airy_err err = {""};
  double result = NAN;
  bool right = !j->run(object, &result, &err) && fabs(result - j->expected) <= j->tolerance;
  if (!right) print_error("job %d gives %g. %s\n", (int)(j - jobs), result, err.text);
  return right;
}

static bool works_afresh(const job *j) {
  airy_err err;
  void *object;
  if (j->create(&object, &err)) {
    print_error("%s\n", err.text);
    return false;
  }
  bool right = runs_right(j, object);
  j->free(object);
  return right;
}

// The child has the parent's object, if there is one, and then makes its own.
static void assert_works_in_a_child(const job *j, void *object) {
  int status;
  pid_t child = fork();
  if (!child) {
    alarm(30);
    _exit(!((!object || runs_right(j, object)) && works_afresh(j)));
  }
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

TEST(objects_work_on_both_sides_of_a_fork) {
  for (const job *j = jobs; j < jobs + COUNT_OF(jobs); j++) {
    airy_err err;
    void *object;
    assert_ok(j->create(&object, &err));
    assert_true(runs_right(j, object));
    assert_works_in_a_child(j, object);
    assert_true(runs_right(j, object));
    j->free(object);
  }
}

static void *hold_locks(void *held) {
  for (int i = 0; i < AIRY_LOCKS; i++) airy_lock((airy_lock_name)i);
  sem_post(held);
  usleep(50000);
  for (int i = 0; i < AIRY_LOCKS; i++) airy_unlock((airy_lock_name)i);
  return NULL;
}

TEST(a_child_inherits_no_held_lock) {
  sem_t held;
  pthread_t other;
  sem_init(&held, 0, 0);
  assert_int_equal(pthread_create(&other, NULL, hold_locks, &held), 0);
  sem_wait(&held);
  assert_works_in_a_child(jobs, NULL);
  pthread_join(other, NULL);
}

static bool writes_commas(void) {
  char text[8];
  snprintf(text, sizeof text, "%.1f", 1.5);
  return !strcmp(text, "1,5");
}

static int speak_german(void **state) {
  (void)state;
  return !setlocale(LC_ALL, "de_DE") || !writes_commas();
}

static int speak_c(void **state) {
  (void)state;
  settings = (airy_settings){.threads = 2};
  return !setlocale(LC_ALL, "C");
}

TEST(numbers_have_points_in_any_locale) {
  for (const job *j = jobs; j < jobs + COUNT_OF(jobs); j++) assert_true(works_afresh(j));
  int commas = 0;
#pragma omp parallel num_threads(2) reduction(+ : commas)
  commas += writes_commas();
  assert_int_equal(commas, 2);
}

TEST(opencl_leaves_the_locale_alone) {
  airy_err err;
  void *object;
  settings.device = "opencl";
  if (create_chain(&object, &err)) skip();
  free_chain(object);
  assert_true(works_afresh(&jobs[COUNT_OF(jobs) - 1])); // whose FFTs are VkFFT's
  assert_true(writes_commas());
}

TEST(a_workers_message_has_a_point) {
  airy_err err;
  airy_chain *chain;
  float out[7];
  const char *ops[] = {"add:value=0.5", "measure", NULL};
  assert_ok(airy_chain_create(ops, &row, &settings, &chain, &err));
  assert_refused(airy_chain_run(chain, blurred, out, &err), "the value 0.5,");
  airy_chain_free(chain);
}

TEST(a_commands_messages_and_record_have_points) {
  airy_err err;
  airy_job *command;
  assert_ok(airy_job_create("relax", NULL, &command, &err));
  assert_refused(airy_job_set(command, "tolerance", "0.75", &err), "to 0.5");
  assert_ok(airy_job_set(command, "tolerance", "0.25", &err));
  assert_ok(airy_job_put_text(command, "a.yaml", "grid: {nodes: [5, 4]}", &err));
  assert_ok(airy_job_add_input(command, "a.yaml", &err));
  assert_ok(airy_job_run(command, &err));
  const airy_array *record = airy_job_result(command, "@airy_settings");
  assert_non_null(memmem(record->data, record->type.bytes, "=0.25 ", strlen("=0.25 ")));
  airy_job_free(command);
  assert_true(writes_commas());
}

static void note_warning(void *commas, const char *text) {
  (void)text;
  ((bool *)commas)[0] = writes_commas();
}

static void note_progress(void *commas, int64_t done, int64_t total) {
  (void)done;
  (void)total;
  ((bool *)commas)[1] = writes_commas();
}

static bool note_stop(void *commas) {
  ((bool *)commas)[2] = writes_commas();
  return false;
}

TEST(callbacks_have_the_hosts_locale) {
  bool commas[3];
  settings = (airy_settings){.threads = omp_get_num_procs() + 1, // which gets a warning
                             .warn = note_warning,
                             .progress = note_progress,
                             .stop = note_stop,
                             .user = commas};
  const job callers[] = {jobs[0], JOB(command, 2.25, 1e-9)};
  for (int caller = 0; caller < COUNT_OF(callers); caller++) {
    memset(commas, false, sizeof commas);
    assert_true(works_afresh(&callers[caller]));
    for (int i = 0; i < COUNT_OF(commas); i++) assert_true(commas[i]);
  }
}

// What a command may have changed of its process.
typedef struct {
  struct rlimit files;
  void (*handlers[NSIG])(int);
  bool blocked[NSIG];
  const char *last_variable;
} process_state;

static void note_process(process_state *state) {
  sigset_t mask;
  memset(state, 0, sizeof *state);
  getrlimit(RLIMIT_NOFILE, &state->files);
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number <= SIGSYS; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    state->handlers[number] = action.sa_handler;
    state->blocked[number] = sigismember(&mask, number);
  }
  for (char **variable = environ; *variable; variable++) state->last_variable = *variable;
}

TEST(commands_leave_the_process_as_it_was) {
  static const char *const lines[][4] = {
      {"integrate", "integrate/ceria_master.h5", "poni", "integrate/ceria.poni"},
      {"image", "image/nuclei.tif"}};
  process_state before, after;
  airy_err err;
  getrlimit(RLIMIT_NOFILE, &before.files);
  before.files.rlim_cur = before.files.rlim_max - 1;
  setrlimit(RLIMIT_NOFILE, &before.files);
  note_process(&before);
  for (int i = 0; i < COUNT_OF(lines); i++) {
    const char *const *line = lines[i], *folder = getenv("AIRY_EXAMPLES");
    airy_job *command;
    assert_ok(airy_job_create(line[0], NULL, &command, &err));
    assert_ok(airy_job_add_input(command, airy_text_print("%s/%s", folder, line[1]).text, &err));
    assert_ok(airy_job_set(command, "device", "cpu", &err));
    if (line[3])
      assert_ok(
          airy_job_set(command, line[2], airy_text_print("%s/%s", folder, line[3]).text, &err));
    assert_ok(airy_job_run(command, &err));
    airy_job_free(command);
  }
  note_process(&after);
  assert_memory_equal(&before, &after, sizeof before);
}

static int count_sleepers(void) {
  glob_t tasks;
  int count = 0;
  glob("/proc/self/task/*/comm", 0, NULL, &tasks);
  for (size_t i = 0; i < tasks.gl_pathc; i++) {
    char name[32];
    FILE *file = fopen(tasks.gl_pathv[i], "r");
    if (!file) continue;
    count += fgets(name, sizeof name, file) && !strcmp(name, "airy-sleeper\n");
    fclose(file);
  }
  globfree(&tasks);
  return count;
}

static void await_sleepers(int count) {
  for (int tries = 0; tries < 2000 && count_sleepers() != count; tries++) usleep(10000);
  assert_int_equal(count_sleepers(), count);
}

// The processor time that a thread burns while it waits 5 ms for another, at the least.
static double spin_s(int threads) {
  double least_s = INFINITY;
  for (int i = 0; i < 5; i++) {
#pragma omp parallel num_threads(threads)
    {
      struct timespec before, after;
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
      if (omp_get_thread_num()) usleep(5000);
#pragma omp barrier
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
      if (!omp_get_thread_num())
        least_s = fmin(least_s, (double)(after.tv_sec - before.tv_sec) +
                                    1e-9 * (double)(after.tv_nsec - before.tv_nsec));
    }
  }
  return least_s;
}

TEST(waiting_threads_sleep_during_a_call_only) {
  int threads = omp_get_num_procs();
  if (threads < 2) skip();
  await_sleepers(0);
  {
    AIRY_AS_GUEST(threads);
    await_sleepers(2);
    assert_true(spin_s(threads) < 1e-4); // libgomp's 300,000 turns take longer on any processor
  }
  await_sleepers(0);
}

TEST(a_users_wait_policy_wins) {
  static const char *const variables[][2] = {{"OMP_WAIT_POLICY", "active"},
                                             {"GOMP_SPINCOUNT", "10000"}};
  await_sleepers(0);
  for (int i = 0; i < COUNT_OF(variables); i++) {
    setenv(variables[i][0], variables[i][1], 1);
    AIRY_AS_GUEST(omp_get_num_procs());
    unsetenv(variables[i][0]);
    usleep(50000);
    assert_int_equal(count_sleepers(), 0);
  }
}

#define IN_GERMAN(test) cmocka_unit_test_setup_teardown(test, speak_german, speak_c)

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(waiting_threads_sleep_during_a_call_only), // before a fork or a large team
      cmocka_unit_test(a_users_wait_policy_wins),
      cmocka_unit_test(objects_work_on_both_sides_of_a_fork),
      cmocka_unit_test(a_child_inherits_no_held_lock),
      cmocka_unit_test(commands_leave_the_process_as_it_was),
      IN_GERMAN(numbers_have_points_in_any_locale),
      IN_GERMAN(a_workers_message_has_a_point),
      IN_GERMAN(a_commands_messages_and_record_have_points),
      IN_GERMAN(callbacks_have_the_hosts_locale),
      IN_GERMAN(opencl_leaves_the_locale_alone)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
