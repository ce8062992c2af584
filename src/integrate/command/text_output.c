#include "integrate/command/text_output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "core/parallel.h"
#include "integrate/command/output.h"
#include "io/file.h"

enum { MOST_FILES = 256, MOST_GROUP_BINS = 1 << 22, MOST_WIDTH = 32 };

#define BAD_FRAME "bad frame: "

// Where the file's own name has %d, %5d or %05d, or NULL.
static const char *find_field(const char *output, const char **end) {
  for (const char *at = basename(output); (at = strchr(at, '%')); at++) {
    *end = at + 1 + strspn(at + 1, "0123456789");
    if (*(*end)++ == 'd' && strtol(at + 1, NULL, 10) <= MOST_WIDTH) return at;
  }
  return NULL;
}

int airy_integrate_text_output_check(airy_integrate_reduction *r, const airy_integrate_setup *setup,
                                     airy_err *err) {
  int rc = AIRY_OK;
  const char *name = r->output, *end;
  r->as_text = name && !airy_text_ends_with(name, ".h5") && !airy_text_ends_with(name, ".nxs");
  if (!r->as_text) goto done;
  NEED(!setup->azimuth_bins || airy_text_ends_with(name, ".dat"), AIRY_EINPUT,
       "%s cannot hold a cake; expected a name ending in .h5, .nxs or .dat", name);
  NEED(!r->job.keeps_sums && !(setup->azimuth_bins && setup->errors), AIRY_EINPUT,
       "%s cannot hold %s; expected a name ending in .h5 or .nxs", name,
       r->job.keeps_sums ? "--sums" : "a cake's errors");
  NEED(r->job.frames == 1 || find_field(name, &end), AIRY_EINPUT,
       "%s can hold one frame, but there are %" PRId64 "; put %%05d in the name, or write .h5",
       name, r->job.frames);
done:
  return rc;
}

int airy_integrate_text_output_check_default_unit(const airy_integrate_reduction *r,
                                                  airy_err *err) {
  if (airy_text_ends_with(r->output, ".xye"))
    return FAILURE(AIRY_EINPUT,
                   "%s would hold q in 1/nm, where GSAS-II and TOPAS expect 2 theta; pass --unit "
                   "2th_deg, or --unit q_nm^-1 if you mean q",
                   r->output);
  airy_warn(&r->log,
            "%s has q in 1/nm, as its header says, but other programs may not look there; pass "
            "--unit q_A^-1 for SasView, --unit 2th_deg for a Rietveld program, or --unit q_nm^-1",
            r->output);
  return AIRY_OK;
}

// NULL if memory is short.
static const char *name_of_row(const char *output, int64_t row, airy_pool *pool) {
  const char *end, *field = find_field(output, &end);
  if (!field) return output;
  return airy_pool_printf(pool, field[1] == '0' ? "%.*s%0*" PRId64 "%s" : "%.*s%*" PRId64 "%s",
                          (int)(field - output), output, (int)strtol(field + 1, NULL, 10), row,
                          end);
}

int airy_integrate_text_output_list(airy_integrate_reduction *r, const airy_request *request,
                                    airy_err *err) {
  int rc;
  r->targets = request->targets;
  r->targets->at[0]->kind = AIRY_TARGET_STAGING;
  r->has_many_inputs = request->words[1];
  r->texts = airy_pool_alloc(&r->job.pool, r->job.frames, sizeof(airy_target *));
  HAVE_MEMORY(r->texts);
  for (int64_t row = 0; row < r->job.frames; row++) {
    airy_target text = {.name = name_of_row(r->output, row, &r->job.pool),
                        .kind = AIRY_TARGET_EXPORTED,
                        .suffix = AIRY_PARTIAL_SUFFIX ".text"};
    HAVE_MEMORY(text.name);
    TRY(airy_targets_add(r->targets, text, &r->texts[row], err));
  }
done:
  return rc;
}

// Each line of it stays a comment.
static void put_comment(FILE *file, const char *label, const char *text) {
  fprintf(file, "# %s", label);
  for (; *text; text++) {
    if (*text != '\r' && *text != '\n')
      fputc(*text, file);
    else if (text[1] && !(*text == '\r' && text[1] == '\n'))
      fputs("\n#   ", file);
  }
  fputc('\n', file);
}

typedef struct {
  const airy_integrate_reduction *reduction;
  airy_stamp stamp;
  float *intensity, *errors; // of a group of rows
  uint8_t fault[MOST_FILES];
} table;

static void put_header(FILE *file, const table *t, int64_t row, airy_frame_fault fault) {
  const airy_integrate_job *job = &t->reduction->job;
  airy_err source = airy_frame_name(&job->rows->frame[row]);
  fprintf(file, "# airy %s\n# fingerprint: %s\n", airy_version(), t->stamp.fingerprint.text);
  if (fault) airy_frame_refuse(&job->rows->frame[row], fault, &source);
  airy_text_repair(source.text);
  put_comment(file, fault ? BAD_FRAME : "source: ", source.text);
  put_comment(file, "command: ", t->stamp.command);
  put_comment(file, "settings: ", t->stamp.settings);
  put_comment(file, "calibration:\n#   ", t->reduction->poni_text);
  fprintf(file, "# %s", job->model.setup.unit);
  airy_range azimuth = airy_integrate_axis(&job->model, AIRY_INTEGRATE_AZIMUTH);
  if (job->model.binning.cake)
    for (int64_t i = 0; i < azimuth.count; i++)
      fprintf(file, " chi=%.8g", azimuth.first + (double)i * azimuth.step);
  fprintf(file, "%s%s\n", job->model.binning.cake ? "" : " intensity", t->errors ? " error" : "");
}

// Leaves the disk at work on it. Returns errno's value, or 0.
static int write_draft(const table *t, int64_t row, int64_t in_group, const char *path) {
  const airy_integrate_model *model = &t->reduction->job.model;
  airy_range radial = airy_integrate_axis(model, AIRY_INTEGRATE_RADIAL);
  FILE *file = fopen(path, "r+e");
  if (!file) return errno;
  put_header(file, t, row, airy_min(t->fault[in_group], AIRY_FRAME_BAD_MONITOR));
  int64_t first = in_group * model->weights.bins;
  for (int64_t i = 0; i < radial.count; i++) {
    fprintf(file, "%.7e", radial.first + (double)i * radial.step);
    for (int64_t at = first + i; at < first + model->weights.bins; at += radial.count)
      fprintf(file, " %.7e", t->intensity[at]);
    if (t->errors) fprintf(file, " %.7e", t->errors[first + i]);
    fputc('\n', file);
  }
  int failure = fflush(file) || ferror(file) ? errno : 0;
  sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
  return fclose(file) ? errno : failure;
}

typedef struct {
  const table *table;
  int64_t first_row;
  airy_target *const *text;
  const int64_t *in_group;
} group_drafts;

static int write_step(void *self, int64_t i, int thread, airy_err *err) {
  (void)thread;
  const group_drafts *drafts = self;
  const char *path = drafts->text[i]->partial;
  int64_t in_group = drafts->in_group[i];
  int failure = write_draft(drafts->table, drafts->first_row + in_group, in_group, path);
  return failure ? FAILURE(AIRY_ERUN, "%s: %s", path, strerror(failure)) : AIRY_OK;
}

static int sync_step(void *self, int64_t i, int thread, airy_err *err) {
  (void)thread;
  int rc;
  const char *path = ((const group_drafts *)self)->text[i]->partial;
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  NEED(fd >= 0 && !fsync(fd), AIRY_ERUN, "%s: %s", path, strerror(errno));
done:
  if (fd >= 0) close(fd);
  return rc;
}

// All of a group's files are written before any is synced, which lets the disk take them together.
static int write_group(table *t, hid_t file, int64_t first, int64_t count, int threads,
                       airy_err *err) {
  int rc;
  const airy_integrate_reduction *r = t->reduction;
  airy_target *text[MOST_FILES];
  int64_t in_group[MOST_FILES], due = 0;
  group_drafts drafts = {.table = t, .first_row = first, .text = text, .in_group = in_group};
  for (int64_t i = 0; i < count; i++) {
    if (r->texts[first + i]->standing == AIRY_OURS) continue;
    text[due] = r->texts[first + i];
    in_group[due++] = i;
  }
  if (!due) return AIRY_OK;
  TRY(airy_integrate_read_rows(r, file, AIRY_INTEGRATE_OUT_FAULT, first, count, t->fault, err));
  TRY(airy_integrate_read_rows(r, file, AIRY_INTEGRATE_OUT_INTENSITY, first, count, t->intensity,
                               err));
  if (t->errors)
    TRY(airy_integrate_read_rows(r, file, AIRY_INTEGRATE_OUT_ERRORS, first, count, t->errors, err));
  for (int64_t i = 0; i < due; i++) TRY(airy_target_begin(r->targets, text[i], err));
  TRY(airy_parallel_for(threads, due, write_step, &drafts, err));
  TRY(airy_parallel_for(threads, due, sync_step, &drafts, err));
  rc = airy_targets_publish(r->targets, text, due, err);
done:
  for (int64_t i = 0; i < due; i++) airy_target_discard(r->targets, text[i]);
  return rc;
}

int airy_integrate_text_output_write(const airy_integrate_reduction *r, airy_ctx *ctx,
                                     const char *partial, const airy_stamp *stamp, airy_err *err) {
  int rc;
  int64_t bins = r->job.model.weights.bins, frames = r->job.frames,
          ranks = airy_comm_size(ctx->comm);
  int64_t group =
      airy_clamp(airy_min(MOST_GROUP_BINS / bins, airy_div_up(frames, ranks)), 1, MOST_FILES);
  double clock_s = airy_clock_s();
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  hid_t file;
  table t = {.reduction = r, .stamp = *stamp};
  // Each file names its own source, and would grow with the job if it named the others.
  if (r->has_many_inputs && frames > 1)
    TRY(airy_stamp_for_input(stamp, "...", &pool, &t.stamp, err));
  TRY(airy_h5_open(partial, &scope, &file, err));
  ALLOC(&pool, t.intensity, group * bins);
  if (r->job.model.setup.errors) ALLOC(&pool, t.errors, group * bins);
  for (int64_t first = airy_comm_rank(ctx->comm) * group; first < frames; first += ranks * group) {
    NEED(!r->targets->published || !airy_ctx_stopping(ctx, 0), AIRY_ESTOPPED,
         "stopped while writing the text files");
    TRY(write_group(&t, file, first, airy_min(group, frames - first), ctx->settings.threads, err));
  }
  airy_stage_lap(&ctx->stages, AIRY_STAGE_WRITE, &clock_s);
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

// What follows the label on its line of the header, or "".
static int read_comment(const char *path, const char *label, airy_pool *pool, const char **text,
                        airy_err *err) {
  int rc;
  char *line = NULL;
  size_t room = 0, length = strlen(label);
  FILE *file = fopen(path, "re");
  NEED(file, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  *text = "";
  while (!**text && getline(&line, &room, file) > 1 && *line == '#')
    if (!strncmp(line + strlen("# "), label, length))
      PRINT(pool, *text, "%s", airy_text_trim(line + strlen("# ") + length));
done:
  free(line);
  if (file) fclose(file);
  return rc;
}

int airy_integrate_text_output_read_stamp(const char *path, airy_pool *pool, airy_stamp *stamp,
                                          airy_err *err) {
  int rc;
  const char *fingerprint;
  TRY(read_comment(path, "fingerprint: ", pool, &fingerprint, err));
  stamp->fingerprint = airy_fingerprint_from(fingerprint);
  TRY(read_comment(path, "command: ", pool, &stamp->command, err));
  rc = read_comment(path, "settings: ", pool, &stamp->settings, err);
done:
  return rc;
}

int64_t airy_integrate_text_output_bad_frames(const airy_integrate_reduction *r) {
  int64_t count = 0;
  for (int64_t row = 0; row < r->job.frames; row++) {
    airy_pool pool = {0};
    const char *fault;
    count +=
        !read_comment(r->texts[row]->name, BAD_FRAME, &pool, &fault, &(airy_err){""}) && *fault;
    airy_pool_free(&pool);
  }
  return count;
}

int airy_integrate_text_output_read(const airy_integrate_reduction *r, float *intensity,
                                    airy_err *err) {
  int rc;
  const int64_t *bins = r->job.model.binning.bins;
  airy_pool pool = {0};
  const char *name = r->texts[0]->name;
  char *rest;
  TRY(airy_file_read_text(name, INT64_MAX / 2, &pool, &rest, err));
  for (int64_t i = 0; i < bins[AIRY_INTEGRATE_RADIAL];) {
    char *line = strsep(&rest, "\n");
    NEED(line, AIRY_EINPUT, "%s is truncated", name);
    if (*line == '#') continue;
    line += strcspn(line, " ");
    for (int64_t j = 0; j < bins[AIRY_INTEGRATE_AZIMUTH]; j++)
      intensity[j * bins[AIRY_INTEGRATE_RADIAL] + i] = strtof(line, &line);
    i++;
  }
done:
  airy_pool_free(&pool);
  return rc;
}
