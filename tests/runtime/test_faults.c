// Runs the examples with each allocation, and each call that writes, failing in turn. The
// linker sends those calls here.
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "check.h"
#include "deconvolve/command/command.h"
#include "image/command/command.h"
#include "integrate/command/command.h"
#include "io/file.h"
#include "optics/command/command.h"
#include "relax/command/command.h"
#include "run/driver.h"
#include "vis/command/command.h"

static atomic_long calls, failing_call;
static bool allocations_fail;

static bool fails(bool allocation) {
  if (allocation != allocations_fail || ++calls != failing_call) return false;
  errno = allocation ? ENOMEM : ENOSPC;
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names
#define WRAP(type, name, failure, allocation, parameters, arguments) \
  type __real_##name parameters;                                     \
  type __wrap_##name parameters;                                     \
  type __wrap_##name parameters { return fails(allocation) ? (failure) : __real_##name arguments; }

WRAP(void *, calloc, NULL, true, (size_t count, size_t size), (count, size))
WRAP(ssize_t, write, -1, false, (int fd, const void *data, size_t size), (fd, data, size))
WRAP(int, fsync, -1, false, (int fd), (fd))
WRAP(int, fdatasync, -1, false, (int fd), (fd))
WRAP(int, rename, -1, false, (const char *from, const char *to), (from, to))
WRAP(int, fallocate, -1, false, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size))
WRAP(herr_t, H5Dwrite, -1, false,
     (hid_t set, hid_t type, hid_t from, hid_t to, hid_t list, const void *data),
     (set, type, from, to, list, data))
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

typedef struct {
  const airy_command *command;
  const char *input, *poni, *path, *dataset; // the input is an example, unless there is a PONI file
  int64_t memory_bytes, values;
  const char *options[4][2];
} example;

enum { MOST_BYTES = 496 * 4 * 11 * 2 * 16 };

static const example examples[] = {
    {&airy_vis_command, "vis/obsparam.yaml", NULL, "test_faults.uvh5", "Data/visdata", 2 << 20,
     MOST_BYTES / 16},
    {&airy_integrate_command, "test_faults.frames", "test_faults.poni", "test_faults.h5",
     "entry/results/intensity", 0, 3000},
    {&airy_optics_command, "optics/telescope.yaml", NULL, "test_faults.h5", "det_samp", 0, 5625},
    {&airy_relax_command, "relax/plates.txt", NULL, "test_faults.h5", "potential", 0, 1025},
    {&airy_relax_command, "relax/heat_sink.yaml", NULL, "test_faults.h5", "potential", 0, 16281},
    {&airy_image_command,
     "image/nuclei.tif",
     NULL,
     "test_faults.h5",
     "data",
     0,
     15360,
     {{"op", "threshold:value=50"},
      {"op", "label"},
      {"op", "measure:file=test_faults.csv"},
      {"op", "project"}}},
    {&airy_deconvolve_command,
     "deconvolve/bead.tif",
     NULL,
     "test_faults.h5",
     "data",
     0,
     14415,
     {{"psf", "gaussian"}, {"sigma", "0.4"}, {"iterations", "2"}}}};

static int simulate(const example *e, bool resume, airy_err *err) {
  int rc;
  const airy_command *command = e->command;
  const char *path = e->path;
  char input[1000];
  int64_t config[8192] = {0};
  airy_ctx ctx;
  airy_inputs inputs = {0};
  airy_identity identity;
  airy_targets targets = {.overwrite = true, .resume = resume};
  airy_output output = {command->work, command->format, .targets = &targets, .identity = &identity};
  assert_true(command->config_bytes <= sizeof config);
  snprintf(input, sizeof input, "%s/%s", e->poni ? "." : getenv("AIRY_EXAMPLES"), e->input);
  TRY(airy_opt_set_presets(command->options, config, err));
  if (e->poni) TRY(airy_opt_set(airy_opt_find(command->options, "poni"), config, e->poni, err));
  for (int i = 0; i < COUNT_OF(e->options) && *e->options[i]; i++)
    TRY(airy_opt_set(airy_opt_find(command->options, e->options[i][0]), config, e->options[i][1],
                     err));
  TRY(airy_ctx_init(&ctx, airy_comm_alone(),
                    &(airy_settings){.threads = 1, .memory_bytes = e->memory_bytes}, err));
  const char *words[] = {input, NULL};
  airy_request request = {.config = config, .words = words, .output = path, .targets = &targets};
  airy_order order = {command->name, words, words, command->options, config, command->config_bytes};
  TRY(airy_targets_add(&targets, (airy_target){.name = path}, NULL, err));
  TRY(command->read(&ctx, &request, &inputs, &output.job, err));
  TRY(airy_targets_check(&targets, &inputs, err));
  TRY(airy_plan_make(&ctx, command->work, output.job, true, &output.plan, err));
  TRY(airy_identity_start(&identity, ctx.comm, &inputs, &inputs.pool, err));
  TRY(airy_identity_settle(&identity, &ctx, &order, &inputs.pool, err));
  rc = airy_output_run(&ctx, &output, err);
done:
  command->free(output.job);
  airy_targets_clear(&targets);
  airy_pool_free(&inputs.pool);
  return rc;
}

static void read_back(const example *e, void *values) {
  airy_err err;
  airy_h5_scope scope = {0};
  hid_t file;
  assert_ok(airy_h5_open(e->path, &scope, &file, &err));
  hid_t dataset = airy_h5_keep(&scope, H5Dopen2(file, e->dataset, H5P_DEFAULT));
  hid_t type = airy_h5_keep(&scope, H5Dget_type(dataset));
  assert_ok(airy_h5_read(file, e->dataset, type, e->values, values, &err));
  airy_h5_release(&scope);
}

// A run may shrug a failure off, as with the sync of a folder, but then it must be right.
static void fail_each_call(const example *e, bool allocations) {
  static char expected[MOST_BYTES], found[MOST_BYTES];
  const char *path = e->path;
  char state[100];
  snprintf(state, sizeof state, "%s" AIRY_PARTIAL_SUFFIX AIRY_STATE_SUFFIX, path);
  memset(expected, 0, sizeof expected);
  memset(found, 0, sizeof found);
  airy_err err;
  allocations_fail = allocations;
  calls = failing_call = 0;
  assert_ok(simulate(e, false, &err));
  long total = calls, failures = 0;
  read_back(e, expected);
  for (long call = 1; call <= total; call++) {
    unlink(path);
    calls = 0;
    failing_call = call;
    int rc = simulate(e, false, &err);
    failing_call = 0;
    if (rc) {
      failures++;
      CHECK(rc == AIRY_ERUN && !airy_file_exists(path), "call %ld gave %d: %s\n", call, rc,
            err.text);
      assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET), 0);
      assert_ok(simulate(e, true, &err));
    }
    read_back(e, found);
    assert_memory_equal(found, expected, sizeof found);
    assert_false(airy_file_exists(state));
  }
  CHECK(total > 8 && failures >= total - 3, "%s: %ld of %ld calls failed\n", e->input, failures,
        total);
  unlink(path);
  unlink("test_faults.csv");
}

TEST(each_failed_allocation_is_an_error_that_loses_nothing) {
  for (int i = 0; i < COUNT_OF(examples); i++) fail_each_call(&examples[i], true);
}
TEST(each_failed_write_is_an_error_that_loses_nothing) {
  for (int i = 0; i < COUNT_OF(examples); i++) fail_each_call(&examples[i], false);
}

static int write_frames(void **state) {
  (void)state;
  static const char poni[] =
      "PixelSize1: 1e-3\nPixelSize2: 1e-3\nDistance: 0.1\nPoni1: 0\nPoni2: 0\n"
      "Rot1: 0\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n";
  static const int counts[3][2][2] = {{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}, {{9, 8}, {7, 6}}};
  const example *e = &examples[1];
  airy_h5_dataset frames = {3, {3, 2, 2}, {1, 2, 2}, counts};
  airy_err err;
  hid_t file;
  unlink(e->input);
  return airy_file_save(e->poni, poni, sizeof poni - 1, &err) ||
         airy_h5_create(e->input, &file, &err) ||
         airy_h5_add(file, "frames", H5T_NATIVE_INT, frames, &err) ||
         airy_h5_close(file, e->input, AIRY_OK, &err);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_failed_allocation_is_an_error_that_loses_nothing),
      cmocka_unit_test(each_failed_write_is_an_error_that_loses_nothing)};
  return cmocka_run_group_tests(tests, write_frames, NULL);
}
