#include "integrate/command/output/nexus.h"

#include <stdlib.h>
#include <string.h>

#include "core/base.h"

enum { FORMAT_VERSION = 2, SUMS_PER_BIN = sizeof(airy_integrate_row_sums) / sizeof(double) };

#define RESULTS "/entry/results"
#define PROCESS "/entry/process"
#define SCAN "/entry/scan"

// The datasets that units fill. The kept values follow, from KEPT on.
enum { INTENSITY, ERRORS, SIGNAL, NORMALIZATION, COUNT, FAULT, PARTS, KEPT };

static int outputs_of(const airy_integrate_reduction *r) { return KEPT + r->scan.kept_count; }

static airy_phrase name_of(const airy_integrate_reduction *r, int which) {
  static const char *const names[KEPT] = {RESULTS "/intensity",  RESULTS "/intensity_errors",
                                          RESULTS "/sum_signal", RESULTS "/sum_normalization",
                                          RESULTS "/count",      PROCESS "/frame_fault",
                                          PROCESS "/parts"};
  if (which < KEPT) return airy_text_print("%s", names[which]);
  return airy_text_print(SCAN "/%s", r->scan.kept[which - KEPT].name);
}

static bool has_output(const airy_integrate_reduction *r, bool of_parts, int which) {
  if (of_parts || which == PARTS) return of_parts && (which == FAULT || which == PARTS);
  if (which == ERRORS) return r->job.model.setup.errors;
  return (which != SIGNAL && which != NORMALIZATION && which != COUNT) || r->job.keeps_sums;
}

static hid_t type_of(int which) {
  if (which == FAULT) return H5T_NATIVE_UINT8;
  return which == INTENSITY || which == ERRORS ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

static airy_h5_dataset shape_of(const airy_integrate_reduction *r, int which) {
  const airy_integrate_job *job = &r->job;
  const airy_integrate_binning *b = &job->model.binning;
  if (which == FAULT)
    return (airy_h5_dataset){.rank = 1, .shape = {job->frames * airy_integrate_detectors(job)}};
  if (which == PARTS)
    return (airy_h5_dataset){
        .rank = 2,
        .shape = {airy_integrate_units_in_all(job), job->model.weights.bins * SUMS_PER_BIN}};
  airy_h5_dataset all = {.rank = r->scan.rank};
  memcpy(all.shape, r->scan.shape, sizeof r->scan.shape);
  if (which >= KEPT) return all;
  if (b->cake) all.shape[all.rank++] = b->bins[AIRY_INTEGRATE_AZIMUTH];
  all.shape[all.rank++] = b->bins[AIRY_INTEGRATE_RADIAL];
  return all;
}

// Some of what a share has in a dataset.
typedef struct {
  int axes; // of which it has only a part
  int64_t start[AIRY_H5_MOST_AXES], count[AIRY_H5_MOST_AXES];
  int64_t skipped; // the share's values that come before it
} box;

// A map's rows do not follow each other, and so have a box each.
static int64_t boxes_of(const airy_integrate_reduction *r, int which,
                        const airy_integrate_share *share) {
  return which == FAULT || which == PARTS || r->scan.rank == 1 ? 1 : share->rows;
}

static box box_of(const airy_integrate_reduction *r, int which, int64_t unit,
                  const airy_integrate_share *share, int64_t number) {
  box b = {.axes = 1, .start = {unit}};
  memcpy(b.count, shape_of(r, which).shape, sizeof b.count);
  if (which == PARTS) {
    b.count[0] = 1;
  } else if (which == FAULT) {
    b.start[0] = share->first_frame * airy_integrate_detectors(&r->job);
    b.count[0] = share->frames * airy_integrate_detectors(&r->job);
  } else {
    b.axes = r->scan.rank;
    airy_integrate_scan_place(&r->scan, share->first_row + number, b.start);
    for (int axis = 0; axis < b.axes; axis++) b.count[axis] = b.axes == 1 ? share->rows : 1;
    b.skipped = number * (which >= KEPT ? 1 : r->job.model.weights.bins);
  }
  return b;
}

typedef int box_mover(hid_t dataset, hid_t type, const int64_t *start, const int64_t *count,
                      void *values, airy_err *err);

static int write_box(hid_t dataset, hid_t type, const int64_t *start, const int64_t *count,
                     void *values, airy_err *err) {
  return airy_h5_write_box(dataset, type, start, count, values, err);
}

static int move_boxes(const airy_integrate_reduction *r, box_mover *move, hid_t dataset, int which,
                      int64_t unit, const airy_integrate_share *share, void *values,
                      airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; !rc && i < boxes_of(r, which, share); i++) {
    box b = box_of(r, which, unit, share, i);
    rc = move(dataset, type_of(which), b.start, b.count,
              (char *)values + b.skipped * (int64_t)H5Tget_size(type_of(which)), err);
  }
  return rc;
}

static void *values_of(const airy_integrate_share *share, int which) {
  void *const values[KEPT] = {[INTENSITY] = share->results.intensity,
                              [ERRORS] = share->results.errors,
                              [SIGNAL] = share->results.sum_signal,
                              [NORMALIZATION] = share->results.sum_normalization,
                              [COUNT] = share->results.count,
                              [FAULT] = share->fault,
                              [PARTS] = share->part};
  return values[which];
}

// NeXus asks for the units of UDUNITS. `unit` has pyFAI's name for the quantity and its unit.
static int add_axis(hid_t file, const char *name, const airy_integrate_model *model, int axis,
                    airy_pool *pool, airy_err *err) {
  int rc;
  airy_range range = airy_integrate_axis(model, axis);
  double *centres;
  ALLOC(pool, centres, range.count);
  for (int64_t i = 0; i < range.count; i++) centres[i] = range.first + (double)i * range.step;
  TRY(airy_h5_add(file, name, H5T_NATIVE_DOUBLE,
                  (airy_h5_dataset){.rank = 1, .shape = {range.count}, .values = centres}, err));
  TRY(airy_h5_set_attribute(file, name, "units", model->geometry.unit[axis].udunits, err));
  TRY(airy_h5_set_attribute(file, name, "long_name", model->geometry.unit[axis].label, err));
  rc = airy_h5_set_attribute(file, name, "unit",
                             axis ? model->setup.azimuth_unit : model->setup.unit, err);
done:
  return rc;
}

static int describe_results(const airy_integrate_reduction *r, hid_t file, airy_pool *pool,
                            airy_err *err) {
  int rc;
  const airy_integrate_model *model = &r->job.model;
  bool cake = model->binning.cake;
  int rank = r->scan.rank + cake + 1;
  TRY(add_axis(file, RESULTS "/radial", model, AIRY_INTEGRATE_RADIAL, pool, err));
  if (cake) TRY(add_axis(file, RESULTS "/azimuth", model, AIRY_INTEGRATE_AZIMUTH, pool, err));
  if (r->scan.kept_count) TRY(airy_h5_set_attribute(file, SCAN, "NX_class", "NXcollection", err));
  const char *const attributes[][3] = {
      {"/", "NX_class", "NXroot"},
      {"/", "default", "entry"},
      {"/entry", "NX_class", "NXentry"},
      {"/entry", "default", "results"},
      {PROCESS, "NX_class", "NXprocess"},
      {RESULTS, "NX_class", "NXdata"},
      {RESULTS, "signal", "intensity"},
      {RESULTS "/intensity", "interpretation", cake ? "image" : "spectrum"},
      {PROCESS "/frame_fault", "meaning",
       "0 sound, 1 truncated, 2 corrupt, 3 never written, 4 bad monitor"}};
  for (int i = 0; i < COUNT_OF(attributes); i++)
    TRY(airy_h5_set_attribute(file, attributes[i][0], attributes[i][1], attributes[i][2], err));
  const char *const indices[] = {"radial_indices", "azimuth_indices"};
  for (int i = 0; i <= cake; i++)
    TRY(airy_h5_set_numbers(file, RESULTS, indices[i], H5T_NATIVE_INT,
                            (airy_h5_dataset){.values = &(int){rank - 1 - i}}, err));
  const char *axes[AIRY_H5_MOST_AXES] = {".", ".", "."};
  axes[r->scan.rank] = "azimuth";
  axes[rank - 1] = "radial";
  rc = airy_h5_set_texts(file, RESULTS, "axes", axes, rank, err);
done:
  return rc;
}

const airy_frame *airy_integrate_frame_at(const airy_integrate_job *job, int64_t place) {
  int64_t detectors = airy_integrate_detectors(job);
  for (int64_t i = 0; i < place % detectors; i++) job = job->next;
  return &job->rows->frame[place / detectors];
}

// The files and datasets are listed once, as a run may have millions of frames.
static int add_sources(const airy_integrate_job *job, hid_t file, airy_pool *pool, airy_err *err) {
  int rc;
  const char **sources;
  int64_t detectors = airy_integrate_detectors(job), places = job->frames * detectors;
  int64_t *source_of, *index, count = 0;
  ALLOC(pool, sources, places);
  ALLOC(pool, source_of, places);
  ALLOC(pool, index, places);
  for (int64_t number = 0; job; job = job->next, number++)
    for (int64_t i = 0; i < job->frames; i++) {
      const airy_frame *f = &job->rows->frame[i];
      if (!i || f->path != f[-1].path || f->dataset != f[-1].dataset) {
        char *name;
        PRINT(pool, name, "%s%s%s", f->path, f->dataset ? "::" : "", f->dataset ? f->dataset : "");
        airy_text_repair(name);
        sources[count++] = name;
      }
      source_of[i * detectors + number] = count - 1;
      index[i * detectors + number] = f->index;
    }
  airy_h5_dataset column = {.rank = 1, .shape = {places}, .values = source_of};
  TRY(airy_h5_add_texts(file, PROCESS "/sources", sources,
                        (airy_h5_dataset){.rank = 1, .shape = {count}}, err));
  TRY(airy_h5_add(file, PROCESS "/frame_source", H5T_NATIVE_INT64, column, err));
  column.values = index;
  rc = airy_h5_add(file, PROCESS "/frame_index", H5T_NATIVE_INT64, column, err);
done:
  return rc;
}

static int add_contents(const airy_integrate_reduction *r, bool of_parts, hid_t file,
                        const airy_stamp *stamp, airy_pool *pool, airy_err *err) {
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
  for (int i = 0; i < outputs_of(r); i++)
    if (has_output(r, of_parts, i))
      TRY(airy_h5_add(file, name_of(r, i).text, type_of(i), shape_of(r, i), err));
  if (of_parts) goto done;
  TRY(add_sources(&r->job, file, pool, err));
  rc = describe_results(r, file, pool, err);
done:
  return rc;
}

int airy_integrate_nexus_create(const airy_integrate_reduction *r, bool of_parts, const char *path,
                                const airy_stamp *stamp, airy_err *err) {
  airy_pool pool = {0};
  hid_t file;
  int rc = airy_h5_create(path, &file, err);
  if (!rc) rc = add_contents(r, of_parts, file, stamp, &pool, err);
  airy_pool_free(&pool);
  return airy_h5_close(file, path, rc, err);
}

int airy_integrate_nexus_open(const airy_integrate_reduction *r, const airy_comm *comm,
                              const char *path, airy_integrate_open_file *file, airy_err *err) {
  int rc;
  file->path = path;
  TRY(airy_h5_open_shared(comm, path, &file->file, err));
  file->dataset = calloc(outputs_of(r), sizeof *file->dataset);
  HAVE_MEMORY(file->dataset);
  for (int i = 0; i < outputs_of(r); i++) {
    if (!has_output(r, file->of_parts, i)) continue;
    file->dataset[i] = H5Dopen2(file->file, name_of(r, i).text, H5P_DEFAULT);
    NEED(file->dataset[i] >= 0, AIRY_ERUN, "%s: %s: %s", path, name_of(r, i).text,
         airy_h5_reason().text);
  }
done:
  return rc;
}

int airy_integrate_nexus_close(const airy_integrate_reduction *r, airy_integrate_open_file *file,
                               int rc, airy_err *err) {
  if (file->dataset)
    for (int i = 0; i < outputs_of(r); i++)
      if (file->dataset[i] > 0) H5Dclose(file->dataset[i]);
  free(file->dataset);
  file->dataset = NULL;
  return airy_h5_close(file->file, file->path, rc, err);
}

int airy_integrate_nexus_write(const airy_integrate_reduction *r,
                               const airy_integrate_open_file *file, int64_t unit,
                               const airy_integrate_share *share, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  int64_t faults = airy_integrate_merge(&r->job) * airy_integrate_detectors(&r->job);
  double *kept = NULL;
  for (int i = 0; i < outputs_of(r); i++) {
    if (!has_output(r, file->of_parts, i)) continue;
    if (i == KEPT) ALLOC(&pool, kept, share->rows);
    if (kept)
      for (int64_t row = 0; row < share->rows; row++)
        kept[row] = airy_integrate_kept_value(&r->job, &r->scan.kept[i - KEPT],
                                              share->first_row + row, share->fault + row * faults);
    TRY(move_boxes(r, write_box, file->dataset[i], i, unit, share,
                   kept ? kept : values_of(share, i), err));
  }
done:
  airy_pool_free(&pool);
  return rc;
}

static int locate_headers(const airy_integrate_reduction *r, const char *path, airy_audit *audit,
                          airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char **filled;
  ALLOC(&pool, filled, outputs_of(r) + 1);
  for (int i = 0; i < outputs_of(r); i++)
    PRINT(&pool, filled[i], "%s", name_of(r, i).text + strlen("/"));
  rc = airy_audit_h5_header(audit, path, filled, err);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_integrate_nexus_locate(const airy_integrate_reduction *r, const char *path, int64_t unit,
                                airy_audit *audit, airy_err *err) {
  if (unit == AIRY_HEADERS) return locate_headers(r, path, audit, err);
  int rc = AIRY_OK;
  airy_integrate_share share = airy_integrate_share_of(&r->job, unit, NULL);
  for (int which = 0; which < outputs_of(r); which++) {
    if (!has_output(r, r->partial.of_parts, which)) continue;
    for (int64_t i = 0; i < boxes_of(r, which, &share); i++) {
      box b = box_of(r, which, unit, &share, i);
      TRY(airy_audit_box(audit, path, name_of(r, which).text, b.axes, b.start, b.count, err));
    }
  }
done:
  return rc;
}

static int read_output(const airy_integrate_reduction *r, hid_t file, int which, int64_t unit,
                       const airy_integrate_share *share, void *values, airy_err *err) {
  if (!values) return AIRY_OK;
  airy_h5_scope scope = {0};
  hid_t dataset = airy_h5_keep(&scope, H5Dopen2(file, name_of(r, which).text, H5P_DEFAULT));
  int rc = move_boxes(r, airy_h5_read_box, dataset, which, unit, share, values, err);
  airy_h5_release(&scope);
  return rc;
}

static int add_up_parts(const airy_integrate_reduction *r, hid_t file,
                        const airy_integrate_share *share, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t bins = r->job.model.weights.bins, parts = airy_integrate_parts(&r->job);
  airy_integrate_row_sums *sums, *part;
  ALLOC(&pool, sums, share->rows * bins);
  ALLOC(&pool, part, bins);
  for (int64_t i = 0; i < share->rows * parts; i++) {
    TRY(read_output(r, file, PARTS, share->first_row * parts + i, share, part, err));
    for (int64_t bin = 0; bin < bins; bin++)
      airy_integrate_add_sums(&sums[i / parts * bins + bin], part[bin]);
  }
  rc = airy_integrate_divide_sums(&r->job, sums, share, err);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_integrate_nexus_read(const airy_integrate_reduction *r, hid_t file, bool of_parts,
                              const airy_integrate_share *share, airy_err *err) {
  int rc = AIRY_OK;
  for (int which = 0; which < PARTS; which++)
    if (has_output(r, of_parts, which))
      TRY(read_output(r, file, which, 0, share, values_of(share, which), err));
  if (of_parts && share->results.intensity) rc = add_up_parts(r, file, share, err);
done:
  return rc;
}
