#include "integrate/command/output.h"

#include <inttypes.h>
#include <string.h>

#include "core/base.h"
#include "integrate/command/text_output.h"

enum { FORMAT_VERSION = 2, MOST_WARNINGS = 100 };

#define RESULTS "/entry/results"
#define PROCESS "/entry/process"

static const char *const names[AIRY_INTEGRATE_OUTPUTS] = {
    RESULTS "/intensity",  RESULTS "/intensity_errors",
    RESULTS "/sum_signal", RESULTS "/sum_normalization",
    RESULTS "/count",      PROCESS "/frame_fault"};

static bool has_output(const airy_integrate_job *job, int which) {
  if (which == AIRY_INTEGRATE_OUT_ERRORS) return job->model.setup.errors;
  return which == AIRY_INTEGRATE_OUT_INTENSITY || which == AIRY_INTEGRATE_OUT_FAULT ||
         job->keeps_sums;
}

static hid_t type_of(int which) {
  if (which == AIRY_INTEGRATE_OUT_FAULT) return H5T_NATIVE_UINT8;
  return which <= AIRY_INTEGRATE_OUT_ERRORS ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

static airy_h5_dataset shape_of(const airy_integrate_job *job, int which, int64_t frames) {
  const airy_integrate_binning *b = &job->model.binning;
  if (which == AIRY_INTEGRATE_OUT_FAULT) return (airy_h5_dataset){.rank = 1, .shape = {frames}};
  if (b->cake)
    return (airy_h5_dataset){
        .rank = 3,
        .shape = {frames, b->bins[AIRY_INTEGRATE_AZIMUTH], b->bins[AIRY_INTEGRATE_RADIAL]}};
  return (airy_h5_dataset){.rank = 2, .shape = {frames, b->bins[AIRY_INTEGRATE_RADIAL]}};
}

int64_t airy_integrate_output_bytes(const airy_integrate_reduction *r) {
  int64_t per_bin = (r->job.model.setup.errors ? 8 : 4) + (r->job.keeps_sums ? 24 : 0);
  if (r->as_text)
    per_bin = (per_bin / 4 + !r->job.model.binning.cake) * AIRY_INTEGRATE_TEXT_NUMBER_BYTES;
  return airy_times(r->job.frames, r->job.model.weights.bins * per_bin);
}

// NeXus asks for the units of UDUNITS. `unit` has pyFAI's name for the quantity and its unit.
static int add_axis(hid_t file, const char *name, airy_range range, const char *udunits,
                    const char *unit, airy_pool *pool, airy_err *err) {
  int rc;
  double *centres;
  ALLOC(pool, centres, range.count);
  for (int64_t i = 0; i < range.count; i++) centres[i] = range.first + (double)i * range.step;
  TRY(airy_h5_add(file, name, H5T_NATIVE_DOUBLE,
                  (airy_h5_dataset){.rank = 1, .shape = {range.count}, .values = centres}, err));
  TRY(airy_h5_set_attribute(file, name, "units", udunits, err));
  rc = airy_h5_set_attribute(file, name, "unit", unit, err);
done:
  return rc;
}

static int add_results(const airy_integrate_job *job, hid_t file, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_integrate_model *model = &job->model;
  bool cake = model->binning.cake;
  for (int i = 0; i < AIRY_INTEGRATE_OUTPUTS; i++)
    if (has_output(job, i))
      TRY(airy_h5_add(file, names[i], type_of(i), shape_of(job, i, job->frames), err));
  TRY(add_axis(file, RESULTS "/radial", airy_integrate_axis(model, AIRY_INTEGRATE_RADIAL),
               model->unit.udunits, model->setup.unit, pool, err));
  if (cake)
    TRY(add_axis(file, RESULTS "/azimuth", airy_integrate_axis(model, AIRY_INTEGRATE_AZIMUTH),
                 "degree", "chi_deg", pool, err));
  const char *const attributes[][3] = {
      {"/", "NX_class", "NXroot"},
      {"/", "default", "entry"},
      {"/entry", "NX_class", "NXentry"},
      {"/entry", "default", "results"},
      {PROCESS, "NX_class", "NXprocess"},
      {RESULTS, "NX_class", "NXdata"},
      {RESULTS, "signal", "intensity"},
      {RESULTS "/radial", "long_name", model->unit.label},
      {RESULTS "/intensity", "interpretation", cake ? "image" : "spectrum"},
      {PROCESS "/frame_fault", "meaning",
       "0 sound, 1 truncated, 2 corrupt, 3 never written, 4 bad monitor"}};
  for (int i = 0; i < COUNT_OF(attributes); i++)
    TRY(airy_h5_set_attribute(file, attributes[i][0], attributes[i][1], attributes[i][2], err));
  const char *const indices[] = {"radial_indices", "azimuth_indices"};
  for (int i = 0; i <= cake; i++)
    TRY(airy_h5_set_numbers(file, RESULTS, indices[i], H5T_NATIVE_INT,
                            (airy_h5_dataset){.values = &(int){1 + cake - i}}, err));
  const char *const axes[] = {".", cake ? "azimuth" : "radial", "radial"};
  rc = airy_h5_set_texts(file, RESULTS, "axes", axes, 2 + cake, err);
done:
  return rc;
}

// The files and datasets are listed once, as a run may have millions of frames.
static int add_sources(const airy_integrate_job *job, hid_t file, airy_pool *pool, airy_err *err) {
  int rc;
  const char **sources;
  int64_t *source_of, *index, count = 0;
  ALLOC(pool, sources, job->frames);
  ALLOC(pool, source_of, job->frames);
  ALLOC(pool, index, job->frames);
  for (int64_t i = 0; i < job->frames; i++) {
    const airy_frame *f = &job->rows->frame[i];
    if (!i || f->path != f[-1].path || f->dataset != f[-1].dataset) {
      char *name;
      PRINT(pool, name, "%s%s%s", f->path, f->dataset ? "::" : "", f->dataset ? f->dataset : "");
      airy_text_repair(name);
      sources[count++] = name;
    }
    source_of[i] = count - 1;
    index[i] = f->index;
  }
  airy_h5_dataset column = {.rank = 1, .shape = {job->frames}, .values = source_of};
  TRY(airy_h5_add_texts(file, PROCESS "/sources", sources,
                        (airy_h5_dataset){.rank = 1, .shape = {count}}, err));
  TRY(airy_h5_add(file, PROCESS "/frame_source", H5T_NATIVE_INT64, column, err));
  column.values = index;
  rc = airy_h5_add(file, PROCESS "/frame_index", H5T_NATIVE_INT64, column, err);
done:
  return rc;
}

static int add_contents(const airy_integrate_reduction *r, hid_t file, const airy_stamp *stamp,
                        airy_pool *pool, airy_err *err) {
  int rc;
  const char *const texts[][2] = {
      {PROCESS "/program", "airy"},         {PROCESS "/version", airy_version()},
      {PROCESS "/command", stamp->command}, {PROCESS "/settings", stamp->settings},
      {PROCESS "/inputs", stamp->inputs},   {PROCESS "/poni", r->poni_text}};
  TRY(airy_stamp_write_h5(file, stamp, err));
  TRY(airy_h5_set_numbers(file, "/", "airy_format", H5T_NATIVE_INT,
                          (airy_h5_dataset){.values = &(int){FORMAT_VERSION}}, err));
  for (int i = 0; i < COUNT_OF(texts); i++)
    TRY(airy_h5_add_texts(file, texts[i][0], &texts[i][1], (airy_h5_dataset){0}, err));
  TRY(add_sources(&r->job, file, pool, err));
  rc = add_results(&r->job, file, pool, err);
done:
  return rc;
}

static int create(void *job, const char *path, const airy_stamp *stamp, airy_err *err) {
  airy_pool pool = {0};
  hid_t file;
  int rc = airy_h5_create(path, &file, err);
  if (!rc) rc = add_contents(job, file, stamp, &pool, err);
  airy_pool_free(&pool);
  return airy_h5_close(file, path, rc, err);
}

static int open_file(void *job, const airy_comm *comm, const char *path, airy_err *err) {
  int rc;
  airy_integrate_reduction *r = job;
  r->path = path;
  TRY(airy_h5_open_shared(comm, path, &r->file, err));
  for (int i = 0; i < AIRY_INTEGRATE_OUTPUTS; i++) {
    if (!has_output(job, i)) continue;
    r->dataset[i] = airy_h5_keep(&r->scope, H5Dopen2(r->file, names[i], H5P_DEFAULT));
    NEED(r->dataset[i] >= 0, AIRY_ERUN, "%s: %s: %s", path, names[i], airy_h5_reason().text);
  }
done:
  return rc;
}

static int close_file(void *job, airy_err *err) {
  airy_integrate_reduction *r = job;
  airy_h5_release(&r->scope);
  return airy_h5_close(r->file, r->path, AIRY_OK, err);
}

static int write_batch(void *job, int64_t unit, void *result, airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_reduction *r = job;
  airy_integrate_batch_results b = airy_integrate_batch(job, unit, result);
  const void *values[AIRY_INTEGRATE_OUTPUTS] = {b.results.intensity,  b.results.errors,
                                                b.results.sum_signal, b.results.sum_normalization,
                                                b.results.count,      b.fault};
  for (int i = 0; !rc && i < AIRY_INTEGRATE_OUTPUTS; i++)
    if (values[i])
      rc = airy_h5_write_box(r->dataset[i], type_of(i), (int64_t[3]){b.first},
                             shape_of(job, i, b.frames).shape, values[i], err);
  return rc;
}

int airy_integrate_read_rows(const airy_integrate_reduction *r, hid_t file, int which,
                             int64_t first, int64_t count, void *values, airy_err *err) {
  airy_h5_scope scope = {0};
  hid_t dataset = airy_h5_keep(&scope, H5Dopen2(file, names[which], H5P_DEFAULT));
  int rc = airy_h5_read_box(dataset, type_of(which), (int64_t[3]){first},
                            shape_of(&r->job, which, count).shape, values, err);
  airy_h5_release(&scope);
  return rc;
}

// The file knows of the bad frames of all ranks, and of earlier runs.
static int count_bad_frames(void *job, const char *path, airy_err *err) {
  int rc;
  airy_integrate_reduction *r = job;
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  hid_t file;
  uint8_t *faults;
  if (!path) {
    r->bad_frames = airy_integrate_text_output_bad_frames(r);
    return AIRY_OK;
  }
  ALLOC(&pool, faults, r->job.frames);
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(airy_integrate_read_rows(r, file, AIRY_INTEGRATE_OUT_FAULT, 0, r->job.frames, faults, err));
  for (int64_t row = 0; row < r->job.frames; row++) {
    if (!faults[row] || ++r->bad_frames > MOST_WARNINGS) continue;
    airy_err reason;
    airy_frame_refuse(&r->job.rows->frame[row], airy_min(faults[row], AIRY_FRAME_BAD_MONITOR),
                      &reason);
    airy_warn(&r->log, "%s%s; row %" PRId64 " is NaN", reason.text,
              r->job.rows[AIRY_INTEGRATE_VARIANCES].frame ? " (or else its variance)" : "", row);
  }
  if (r->bad_frames > MOST_WARNINGS)
    airy_warn(&r->log, "%" PRId64 " more frames are bad, and their rows are NaN",
              r->bad_frames - MOST_WARNINGS);
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

static int locate(const void *job, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_job *own = job;
  const char *filled[AIRY_INTEGRATE_OUTPUTS + 1] = {0};
  for (int i = 0; i < AIRY_INTEGRATE_OUTPUTS; i++) filled[i] = names[i] + strlen("/");
  if (unit == AIRY_HEADERS) return airy_audit_h5_header(audit, path, filled, err);
  int64_t first = unit * own->batch, frames = airy_min(own->batch, own->frames - first);
  for (int i = 0; i < AIRY_INTEGRATE_OUTPUTS; i++)
    if (has_output(job, i)) TRY(airy_audit_box(audit, path, names[i], 1, &first, &frames, err));
done:
  return rc;
}

static int read_stamp(const void *job, const airy_target *target, const char *path, airy_pool *pool,
                      airy_stamp *stamp, airy_err *err) {
  (void)job;
  return target->kind == AIRY_TARGET_EXPORTED
             ? airy_integrate_text_output_read_stamp(path, pool, stamp, err)
             : airy_stamp_read_h5(path, pool, stamp, err);
}

static int export(void *job, airy_ctx *ctx, const char *partial, const airy_stamp *stamp,
                  airy_err *err) {
  const airy_integrate_reduction *r = job;
  return r->as_text ? airy_integrate_text_output_write(r, ctx, partial, stamp, err) : AIRY_OK;
}

const airy_format airy_integrate_format = {
    .extensions = (const char *const[]){".h5", ".nxs", ".xy", ".xye", ".dat", NULL},
    .create = create,
    .open = open_file,
    .close = close_file,
    .write = write_batch,
    .locate = locate,
    .read_stamp = read_stamp,
    .review = count_bad_frames,
    .export = export};
