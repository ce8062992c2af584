#include "relax/command/output.h"

#include <float.h>
#include <unistd.h>

#include "io/file.h"
#include "mpi/shared_file.h"
#include "relax/command/agreement.h"
#include "relax/command/writer.h"
#include "relax/derived.h"
#include "relax/surfaces/simion.h"
#include "relax/tile.h"

enum { FORMAT_VERSION = 1 };

int airy_relax_plan_output(airy_relax_task *task, const airy_relax_config *config, bool numbered,
                           airy_err *err) {
  int rc;
  airy_relax_job *job = &task->job;
  const char *output = task->output ? task->output : "";
  task->target = airy_text_ends_with(output, ".npy")   ? AIRY_RELAX_TO_NPY
                 : airy_text_ends_with(output, ".txt") ? AIRY_RELAX_TO_TEXT
                 : airy_simion_named(output)           ? AIRY_RELAX_TO_SIMION
                                                       : AIRY_RELAX_TO_HDF5;
  bool hdf5 = task->target == AIRY_RELAX_TO_HDF5;
  task->family = numbered && airy_text_ends_with(output, ".pa0");
  task->field = config->field;
  task->basis = hdf5 && (config->basis || numbered);
  job->capacitance = config->capacitance;
  job->keeps_bases = job->capacitance || task->family;
  job->bases = task->basis || job->keeps_bases;
  job->charges = hdf5 && job->electrodes;
  const char *extra = config->field                    ? "--field"
                      : config->capacitance            ? "--capacitance"
                      : config->basis && !task->family ? "--basis"
                                                       : NULL;
  NEED(hdf5 || !extra, AIRY_EINPUT, "%s cannot hold %s; choose a name ending in .h5", output,
       extra);
  NEED(job->electrodes || !job->bases, AIRY_EINPUT,
       "%s needs electrodes, which a scene names and a .pa# array numbers",
       job->capacitance ? "--capacitance" : "--basis");
  NEED(task->target != AIRY_RELAX_TO_TEXT || job->grid.dimensions == 2, AIRY_EINPUT,
       "%s cannot hold a 3-D grid; choose a name ending in .h5 or .npy", output);
  NEED(task->target != AIRY_RELAX_TO_SIMION || task->simion.header_bytes, AIRY_EINPUT,
       "%s needs a SIMION array as the input, for its header", output);
  NEED(numbered || !airy_text_ends_with(output, ".pa0"), AIRY_EINPUT,
       "%s needs a .pa# array as the input, for its table of electrodes; or write .pa", output);
  NEED(task->target != AIRY_RELAX_TO_SIMION || !config->spacing, AIRY_EINPUT,
       "%s cannot hold --spacing, as it copies the input's header", output);
done:
  return rc;
}

int airy_relax_check_range(const airy_relax_task *task, airy_err *err) {
  int rc = AIRY_OK;
  bool simion = task->target == AIRY_RELAX_TO_SIMION;
  if (!simion && airy_relax_value_bytes(task) == 8) goto done;
  airy_relax_range fixed = airy_relax_fixed_span(&task->job);
  double most = simion ? task->simion.most_volts : FLT_MAX;
  if (task->family) fixed.high = fmax(fixed.high, airy_simion_basis_volts);
  NEED(fixed.low > -most && fixed.high <= most, AIRY_EINPUT,
       "%s cannot hold a potential of %g, as %s ends at %g",
       task->output ? task->output : "the output", fixed.high > most ? fixed.high : fixed.low,
       simion ? "the input's header" : "single precision", most);
done:
  return rc;
}

int64_t airy_relax_output_bytes(const airy_relax_task *task) {
  const airy_relax_job *job = &task->job;
  int64_t arrays =
      1 + task->field * job->grid.dimensions + (task->basis || task->family) * job->electrodes;
  return airy_times(
      airy_relax_nodes(job->level),
      arrays * (task->target == AIRY_RELAX_TO_TEXT ? 20 : airy_relax_value_bytes(task)));
}

// With `layers` above 0, that many arrays on the grid.
static airy_h5_dataset on_the_grid(const airy_relax_grid *grid, int64_t layers) {
  airy_h5_dataset what = {.rank = layers > 0, .shape = {layers}};
  for (int a = grid->dimensions - 1; a >= 0; a--) what.shape[what.rank++] = grid->nodes[a];
  return what;
}

static int set_number(hid_t file, const char *name, hid_t type, const void *value, airy_err *err) {
  return airy_h5_set_numbers(file, "/", name, type, (airy_h5_dataset){.values = value}, err);
}

// They are written over in place, so that a kill cannot harm the file's structure.
static int set_result(hid_t file, const airy_relax_result *result, airy_err *err) {
  int rc;
  TRY(set_number(file, "iterations", H5T_NATIVE_INT64, &result->iterations, err));
  TRY(set_number(file, "residual", H5T_NATIVE_DOUBLE, &result->residual, err));
  TRY(set_number(file, "error_estimate", H5T_NATIVE_DOUBLE, &result->error_estimate, err));
done:
  return rc;
}

airy_relax_result airy_relax_find_result(const airy_relax_task *task) {
  airy_relax_result result = task->job.result;
  airy_h5_scope scope = {0};
  hid_t file;
  double iterations = -1;
  if (result.iterations < 0 && task->output &&
      !airy_h5_open(task->output, &scope, &file, &(airy_err){""})) {
    airy_h5_numbers(file, "/", "iterations", 1, &iterations);
    airy_h5_numbers(file, "/", "residual", 1, &result.residual);
    airy_h5_numbers(file, "/", "error_estimate", 1, &result.error_estimate);
    if (airy_is_whole(iterations)) result.iterations = (int64_t)iterations;
  }
  airy_h5_release(&scope);
  return result;
}

static int add_attributes(const airy_relax_task *task, hid_t file, airy_err *err) {
  int rc;
  const airy_relax_grid *grid = &task->job.grid;
  double origin_m[3];
  for (int a = 0; a < 3; a++) origin_m[a] = task->scene.origin[a] * task->scene.unit_m;
  airy_h5_dataset vector = {.rank = 1, .shape = {grid->dimensions}, .values = grid->spacing_m};
  TRY(set_number(file, "airy_format", H5T_NATIVE_INT, &(int){FORMAT_VERSION}, err));
  TRY(airy_h5_set_numbers(file, "/", "spacing", H5T_NATIVE_DOUBLE, vector, err));
  vector.values = origin_m;
  TRY(airy_h5_set_numbers(file, "/", "origin", H5T_NATIVE_DOUBLE, vector, err));
  TRY(airy_h5_set_attribute(file, "/", "edges", airy_relax_show_edges(grid).text, err));
  TRY(airy_h5_set_attribute(file, "/", "physics", airy_relax_physics_names[grid->physics], err));
  TRY(airy_h5_set_attribute(file, "/", "coordinates",
                            airy_relax_coordinates_names[grid->cylindrical], err));
  rc = set_result(file, &task->job.result, err);
done:
  return rc;
}

static int create_hdf5(const airy_relax_task *task, const char *path, const airy_stamp *stamp,
                       airy_err *err) {
  int rc;
  const airy_relax_job *job = &task->job;
  const airy_relax_grid *grid = &job->grid;
  int64_t count = job->electrodes;
  hid_t file = -1;
  TRY(airy_h5_create(path, &file, err));
  hid_t type = airy_relax_value_bytes(task) == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  TRY(airy_stamp_write_h5(file, stamp, err));
  TRY(add_attributes(task, file, err));
  TRY(airy_h5_add(file, "potential", type, on_the_grid(grid, 0), err));
  if (task->field) TRY(airy_h5_add(file, "field", type, on_the_grid(grid, grid->dimensions), err));
  if (count)
    TRY(airy_h5_add_texts(file, "names", task->scene.name,
                          (airy_h5_dataset){.rank = 1, .shape = {count}}, err));
  if (count)
    TRY(airy_h5_add(file, "charge", type, (airy_h5_dataset){.rank = 1, .shape = {count}}, err));
  if (task->basis) TRY(airy_h5_add(file, "basis", type, on_the_grid(grid, count), err));
  if (job->capacitance)
    TRY(airy_h5_add(file, "capacitance", type,
                    (airy_h5_dataset){.rank = 2, .shape = {count, count}}, err));
done:
  return airy_h5_close(file, path, rc, err);
}

int airy_relax_plain_header(const airy_relax_task *task, char header[AIRY_NPY_HEADER_BYTES]) {
  airy_h5_dataset array = on_the_grid(&task->job.grid, 0);
  if (task->target == AIRY_RELAX_TO_NPY)
    return airy_npy_header(airy_relax_value_bytes(task), array.rank, array.shape, header);
  memcpy(header, task->simion.header, sizeof task->simion.header);
  return task->target == AIRY_RELAX_TO_SIMION ? task->simion.header_bytes : 0;
}

// A basis's file has no stamp.
static int create(void *self, const char *path, const airy_stamp *stamp, airy_err *err) {
  const airy_relax_task *task = self;
  char header[AIRY_NPY_HEADER_BYTES];
  if (task->target == AIRY_RELAX_TO_HDF5) return create_hdf5(task, path, stamp, err);
  int length = airy_relax_plain_header(task, header),
      each = task->target == AIRY_RELAX_TO_TEXT ? 0 : airy_relax_value_bytes(task);
  int64_t bytes = length + each * airy_relax_nodes(task->job.level);
  return airy_file_create(path, header, length,
                          bytes + (task->family && stamp ? AIRY_SIMION_TRAILER_BYTES : 0), err);
}

static int open_file(void *self, const airy_comm *comm, const char *path, airy_err *err) {
  airy_relax_task *task = self;
  task->partial = path;
  task->file = -1;
  return task->target == AIRY_RELAX_TO_HDF5 ? airy_h5_open_shared(comm, path, &task->file, err)
                                            : AIRY_OK;
}

static int close_file(void *self, airy_err *err) {
  const airy_relax_task *task = self;
  return airy_h5_close(task->file, task->partial, AIRY_OK, err);
}

// By rank 0, with a value for each electrode or each pair.
static int write_small(const airy_relax_task *task, const char *name, const double *values,
                       airy_err *err) {
  airy_h5_scope scope = {0};
  int64_t count = task->job.electrodes;
  hid_t dataset = airy_h5_keep(&scope, H5Dopen2(task->file, name, H5P_DEFAULT));
  int rc = airy_comm_rank(task->job.comm)
               ? AIRY_OK
               : airy_h5_write_box(dataset, H5T_NATIVE_DOUBLE, (int64_t[]){0, 0},
                                   (int64_t[]){count, count}, values, err);
  airy_h5_release(&scope);
  return rc;
}

// Collective.
static int write_potential(const airy_relax_task *task, airy_err *err) {
  const airy_relax_job *job = &task->job;
  airy_pool pool = {0};
  double *charges = airy_pool_alloc(&pool, job->electrodes, sizeof *charges);
  int rc = charges ? airy_relax_write_dataset(task, "potential", -1, AIRY_RELAX_THE_POTENTIAL, err)
                   : OUT_OF_MEMORY;
  if (task->field)
    for (int a = 0; !rc && a < job->grid.dimensions; a++)
      rc = airy_relax_write_dataset(task, "field", a, a, err);
  TRY(airy_agree(job->comm, rc, err));
  TRY(airy_agree(job->comm, set_result(task->file, &job->result, err), err));
  if (job->bases) rc = airy_h5_flush(task->file, task->partial, err); // this unit may be marked
  TRY(airy_agree(job->comm, rc, err));
  if (!job->electrodes) goto done;
  TRY(airy_relax_find_charges(job, charges, err));
  rc = write_small(task, "charge", charges, err);
done:
  airy_pool_free(&pool);
  return rc;
}

static int write_unit(void *self, int64_t unit, void *result, airy_err *err) {
  const airy_relax_task *task = self;
  char header[AIRY_NPY_HEADER_BYTES];
  (void)result;
  if (unit > task->job.electrodes) return write_small(task, "capacitance", task->job.maxwell, err);
  if (unit)
    return task->basis
               ? airy_relax_write_dataset(task, "basis", unit - 1, AIRY_RELAX_THE_POTENTIAL, err)
               : AIRY_OK;
  if (task->target == AIRY_RELAX_TO_HDF5) return write_potential(task, err);
  return airy_relax_write_plain(task, task->partial, airy_relax_plain_header(task, header), 1, err);
}

// The potential's figures are attributes, and are written with it.
static const char *const filled[] = {"potential", "field",          "charge",
                                     "basis",     "capacitance",    "iterations",
                                     "residual",  "error_estimate", NULL};

static int locate_plain(const airy_relax_task *task, const char *path, airy_audit *audit,
                        airy_err *err) {
  int64_t bytes;
  int rc = airy_file_check(path, &bytes, err);
  if (task->family) bytes -= AIRY_SIMION_TRAILER_BYTES; // which comes with the export
  return rc ? rc : airy_audit_bytes(audit, path, 0, bytes, err);
}

static int locate_basis(const airy_relax_task *task, const char *path, int64_t electrode,
                        airy_audit *audit, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_job *job = &task->job;
  int64_t bytes = 8 * airy_relax_nodes(job->level);
  if (task->basis) TRY(airy_audit_box(audit, path, "basis", 1, &electrode, &(int64_t){1}, err));
  if (job->keeps_bases) rc = airy_audit_bytes(audit, job->scratch, electrode * bytes, bytes, err);
done:
  return rc;
}

static int locate(const void *self, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  int rc;
  const airy_relax_task *task = self;
  bool hdf5 = task->target == AIRY_RELAX_TO_HDF5;
  if (unit == AIRY_HEADERS) return hdf5 ? airy_audit_h5_header(audit, path, filled, err) : AIRY_OK;
  if (unit > task->job.electrodes)
    return airy_audit_box(audit, path, "capacitance", 0, NULL, NULL, err);
  if (unit) return locate_basis(task, path, unit - 1, audit, err);
  if (!hdf5) return locate_plain(task, path, audit, err);
  TRY(airy_audit_box(audit, path, "potential", 0, NULL, NULL, err));
  if (task->field) TRY(airy_audit_box(audit, path, "field", 0, NULL, NULL, err));
  if (task->job.electrodes) rc = airy_audit_box(audit, path, "charge", 0, NULL, NULL, err);
done:
  return rc;
}

static int read_stamp(const void *self, const airy_target *target, const char *path,
                      airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  (void)self;
  (void)target;
  return airy_stamp_read_h5(path, pool, stamp, err);
}

// Whoever reads a SIMION array takes the surfaces beside it for its own.
static int list_surfaces(airy_relax_task *task, airy_err *err) {
  int rc;
  airy_target copy = {.kind = AIRY_TARGET_EXPORTED, .unstamped = true};
  TRY(airy_relax_surfaces_beside(task->output, &task->job.pool, &copy.name, err));
  if (task->surfaces && airy_file_same(copy.name, task->surfaces)) goto done;
  if (airy_relax_has_surfaces(task))
    rc = airy_targets_add(task->targets, copy, &task->surfaces_copy, err);
  else
    NEED(!airy_file_exists(copy.name), AIRY_EINPUT,
         "%s exists, and would be taken for the surfaces of %s; move it away, or choose another "
         "name",
         copy.name, task->output);
done:
  return rc;
}

// A family has NAME.pa1 and so on, beside NAME.pa0.
int airy_relax_list_targets(airy_relax_task *task, airy_targets *targets, airy_err *err) {
  int rc;
  airy_pool *pool = &task->job.pool;
  task->targets = targets;
  targets->at[0]->unstamped = task->target != AIRY_RELAX_TO_HDF5;
  targets->agree = airy_relax_outputs_agree;
  targets->job = task;
  task->bases = airy_pool_alloc(pool, task->job.electrodes, sizeof(airy_target *));
  HAVE_MEMORY(task->bases);
  if (task->target == AIRY_RELAX_TO_SIMION) TRY(list_surfaces(task, err));
  if (task->family)
    for (int64_t e = 0; e < task->job.electrodes; e++) {
      airy_target basis = {.kind = AIRY_TARGET_EXPORTED, .unstamped = true};
      PRINT(pool, basis.name, "%.*s%s", (int)strlen(task->output) - 1, task->output,
            task->scene.name[e]);
      TRY(airy_targets_add(targets, basis, &task->bases[e], err));
    }
done:
  return rc;
}

static int load_basis(airy_relax_job *job, int64_t electrode, airy_err *err) {
  int rc, fd;
  airy_relax_box tile = airy_relax_tile(job->level);
  TRY(airy_file_open(job->scratch, &fd, NULL, err) ? AIRY_ERUN : AIRY_OK);
  for (int64_t i = 0; i < airy_relax_box_rows(&tile); i++)
    TRY(airy_relax_read_basis(job, fd, electrode, airy_relax_box_row(&tile, i),
                              job->potential + airy_relax_tile_place(job, &tile, i), err));
done:
  if (fd >= 0) close(fd);
  return rc;
}

// Collective.
static int draft_basis(airy_relax_task *task, int64_t electrode, airy_err *err) {
  airy_relax_job *job = &task->job;
  airy_target *basis = task->bases[electrode];
  int rc = airy_target_resolve(task->targets, basis, err);
  TRY(airy_agree(job->comm, rc ? rc : load_basis(job, electrode, err), err));
  if (airy_comm_rank(job->comm) == 0) {
    rc = airy_target_begin(task->targets, basis, err);
    if (!rc) rc = create(task, basis->partial, NULL, err);
  }
  TRY(airy_agree(job->comm, rc, err));
  rc = airy_relax_write_plain(task, basis->partial, task->simion.header_bytes,
                              airy_simion_basis_volts, err);
done:
  return rc;
}

static int add_trailer(const airy_relax_task *task, const char *partial, airy_err *err) {
  int rc;
  airy_shared_file *file;
  char trailer[AIRY_SIMION_TRAILER_BYTES];
  int64_t end = task->simion.header_bytes + 8 * airy_relax_nodes(task->job.level);
  airy_simion_trailer(task->first_nodes, trailer);
  TRY(airy_shared_file_open(airy_comm_alone(), partial, &file, err));
  rc = airy_shared_file_write(file, end, trailer, sizeof trailer, err);
  rc = airy_shared_file_close(airy_comm_alone(), file, rc, err);
done:
  return rc;
}

static int draft_surfaces(const airy_relax_task *task, airy_err *err) {
  int rc, fd;
  airy_pool pool = {0};
  int64_t bytes;
  char *content;
  TRY(airy_file_open(task->surfaces, &fd, &bytes, err));
  ALLOC(&pool, content, bytes);
  TRY(airy_file_read_at(fd, task->surfaces, 0, bytes, content, err));
  TRY(airy_target_begin(task->targets, task->surfaces_copy, err));
  TRY(airy_file_save(task->surfaces_copy->partial, content, bytes, err));
  rc = airy_targets_check_unproven(task->targets, &task->surfaces_copy, 1, err);
done:
  if (fd >= 0) close(fd);
  airy_pool_free(&pool);
  return rc;
}

// The files that go with a SIMION array. The old ones stay until all of the new ones are whole.
static int export_family(void *self, airy_ctx *ctx, const char *partial, const airy_stamp *stamp,
                         airy_err *err) {
  (void)stamp;
  int rc = AIRY_OK;
  airy_relax_task *task = self;
  int64_t count = task->family ? task->job.electrodes : 0;
  for (int64_t e = 0; e < count; e++) TRY(draft_basis(task, e, err));
  if (!(count || task->surfaces_copy) || airy_comm_rank(ctx->comm)) goto done;
  if (task->family) TRY(add_trailer(task, partial, err));
  if (task->surfaces_copy) TRY(draft_surfaces(task, err));
  TRY(airy_targets_check_unproven(task->targets, task->targets->at, 1, err));
  TRY(airy_targets_publish(task->targets, task->bases, count, err));
  if (task->surfaces_copy) rc = airy_targets_publish(task->targets, &task->surfaces_copy, 1, err);
done:
  for (int64_t e = 0; e < count; e++) airy_target_discard(task->targets, task->bases[e]);
  if (task->surfaces_copy) airy_target_discard(task->targets, task->surfaces_copy);
  return rc;
}

const airy_format airy_relax_format = {
    .extensions = (const char *const[]){".h5", ".npy", ".txt", ".pa", ".pa0", NULL},
    .create = create,
    .open = open_file,
    .close = close_file,
    .write = write_unit,
    .locate = locate,
    .read_stamp = read_stamp,
    .export = export_family};
