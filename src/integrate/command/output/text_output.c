#include "integrate/command/output/text_output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/parallel.h"
#include "integrate/command/output/nexus.h"
#include "integrate/command/output/text_formats.h"
#include "io/file.h"

enum { MOST_FILES = 256, MOST_GROUP_BINS = 1 << 22, MOST_WIDTH = 32 };

#define REQUIRE(ok, ...) NEED(ok, AIRY_EINPUT, __VA_ARGS__)

// Where the file's own name has %d, %5d or %05d, or NULL.
static const char *find_field(const char *output, const char **end) {
  for (const char *at = basename(output); (at = strchr(at, '%')); at++) {
    *end = at + 1 + strspn(at + 1, "0123456789");
    if (*(*end)++ == 'd' && strtol(at + 1, NULL, 10) <= MOST_WIDTH) return at;
  }
  return NULL;
}

static const char *find_stem_field(const char *output) { return strstr(basename(output), "%s"); }

static airy_integrate_output_kind kind_of(const char *name, bool bare) {
  if (!name || airy_text_ends_with(name, ".h5") || airy_text_ends_with(name, ".nxs"))
    return AIRY_INTEGRATE_TO_NEXUS;
  if (airy_text_ends_with(name, ".fxye")) return AIRY_INTEGRATE_TO_FXYE;
  if (airy_text_ends_with(name, ".xml")) return AIRY_INTEGRATE_TO_CANSAS;
  return bare ? AIRY_INTEGRATE_TO_BARE_COLUMNS : AIRY_INTEGRATE_TO_COLUMNS;
}

// For columns whose unit the user did not choose. Their readers assume one.
static int check_default_unit(const airy_integrate_reduction *r, airy_err *err) {
  if (airy_text_ends_with(r->output, ".xye") || r->kind == AIRY_INTEGRATE_TO_BARE_COLUMNS)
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

static int check_unit(const airy_integrate_reduction *r, const airy_request *request,
                      const airy_integrate_setup *setup, airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_config *config = request->config;
  airy_integrate_quantity quantity = airy_integrate_unit_named(setup->unit).kind;
  if (r->kind == AIRY_INTEGRATE_TO_FXYE) {
    REQUIRE(quantity == AIRY_INTEGRATE_RADIAL_TWO_THETA,
            "%s holds 2 theta, but the unit is %s; pass --unit 2th_deg", r->output, setup->unit);
    REQUIRE(setup->errors, "%s needs errors; pass --errors counts, or another model", r->output);
  } else if (r->kind == AIRY_INTEGRATE_TO_CANSAS) {
    REQUIRE(quantity == AIRY_INTEGRATE_RADIAL_Q,
            "%s holds q, but the unit is %s; pass --unit q_A^-1 or q_nm^-1", r->output,
            setup->unit);
  } else if (!airy_request_gives(request, "unit") && !config->config_gives_unit) {
    rc = check_default_unit(r, err);
  }
done:
  return rc;
}

int airy_integrate_text_output_check(airy_integrate_reduction *r, const airy_request *request,
                                     airy_integrate_setup *setup, airy_err *err) {
  int rc;
  const airy_integrate_config *config = request->config;
  const char *name = r->output, *end;
  int64_t rows = airy_integrate_rows(&r->job);
  r->kind = kind_of(name, config->bare);
  REQUIRE(!config->bare || !name || r->kind == AIRY_INTEGRATE_TO_BARE_COLUMNS,
          "--bare needs an output that ends in .xy, .xye or .dat");
  if (r->kind == AIRY_INTEGRATE_TO_NEXUS) goto done;
  REQUIRE(!setup->azimuth_bins || airy_text_ends_with(name, ".dat"),
          "%s cannot hold a cake; expected a name ending in .h5, .nxs or .dat", name);
  REQUIRE(!setup->azimuth_bins || !config->bare,
          "--bare holds curves only, but there are azimuth bins");
  const char *unfit = r->job.keeps_sums                      ? "--sums"
                      : config->scan_shape                   ? "--scan-shape"
                      : setup->azimuth_bins && setup->errors ? "a cake's errors"
                                                             : NULL;
  REQUIRE(!unfit, "%s cannot hold %s; expected a name ending in .h5 or .nxs", name, unfit);
  REQUIRE(rows == 1 || find_field(name, &end) || find_stem_field(name),
          "%s can hold one frame, but there are %" PRId64
          "; put %%05d or %%s in the name, or write .h5",
          name, rows);
  if (r->kind != AIRY_INTEGRATE_TO_COLUMNS) setup->empty = NAN; // by which they are left out
  rc = check_unit(r, request, setup, err);
done:
  return rc;
}

// The number comes first, as a frame's name may hold a percent sign.
static int name_row(const airy_integrate_reduction *r, int64_t row, airy_pool *pool,
                    const char **name, airy_err *err) {
  int rc = AIRY_OK;
  const char *end, *field = find_field(r->output, &end);
  *name = r->output;
  if (field)
    PRINT(pool, *name, field[1] == '0' ? "%.*s%0*" PRId64 "%s" : "%.*s%*" PRId64 "%s",
          (int)(field - *name), *name, (int)strtol(field + 1, NULL, 10), row, end);
  field = find_stem_field(*name);
  if (field)
    PRINT(pool, *name, "%.*s%s%s", (int)(field - *name), *name,
          airy_integrate_stem_of(&r->job.rows->frame[row * airy_integrate_merge(&r->job)]).text,
          field + strlen("%s"));
done:
  return rc;
}

static int by_name(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int check_names(const airy_integrate_reduction *r, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t rows = airy_integrate_rows(&r->job);
  const char **names;
  ALLOC(&pool, names, rows);
  for (int64_t row = 0; row < rows; row++) names[row] = r->texts[row]->name;
  qsort((void *)names, rows, sizeof *names, by_name);
  for (int64_t i = 1; i < rows; i++)
    REQUIRE(strcmp(names[i - 1], names[i]) != 0,
            "-o %s gives two rows the name %s; put %%05d in it too", r->output, names[i]);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_integrate_text_output_list(airy_integrate_reduction *r, const airy_request *request,
                                    airy_err *err) {
  int rc;
  int64_t rows = airy_integrate_rows(&r->job);
  bool bare = r->kind == AIRY_INTEGRATE_TO_BARE_COLUMNS;
  r->targets->at[0]->kind = AIRY_TARGET_STAGING;
  r->targets->at[0]->unstamped = bare;
  r->has_many_inputs = request->words[0] && request->words[1];
  r->texts = airy_pool_alloc(&r->job.pool, rows, sizeof(airy_target *));
  HAVE_MEMORY(r->texts);
  for (int64_t row = 0; row < rows; row++) {
    airy_target text = {
        .kind = AIRY_TARGET_EXPORTED, .unstamped = bare, .suffix = AIRY_PARTIAL_SUFFIX ".text"};
    TRY(name_row(r, row, &r->job.pool, &text.name, err));
    TRY(airy_targets_add(r->targets, text, &r->texts[row], err));
  }
  if (find_stem_field(r->output)) rc = check_names(r, err);
done:
  return rc;
}

// Some rows, and those of their files that are due.
typedef struct {
  const airy_integrate_reduction *reduction;
  airy_stamp stamp;
  airy_integrate_share share;
  airy_target *text[MOST_FILES];
  int64_t in_group[MOST_FILES];
} group;

// Leaves the disk at work on it.
static int write_step(void *self, int64_t i, int thread, airy_err *err) {
  (void)thread;
  const group *g = self;
  const airy_integrate_results *results = &g->share.results;
  const airy_integrate_job *job = &g->reduction->job;
  const char *path = g->text[i]->partial;
  int64_t row = g->in_group[i], first = row * job->model.weights.bins;
  airy_integrate_page page = {
      .reduction = g->reduction,
      .stamp = &g->stamp,
      .row = g->share.first_row + row,
      .intensity = results->intensity + first,
      .errors = results->errors ? results->errors + first : NULL,
      .fault = g->share.fault + row * airy_integrate_merge(job) * airy_integrate_detectors(job)};
  FILE *file = fopen(path, "r+e");
  int failure = errno;
  if (file) {
    failure = !airy_integrate_page_put(file, &page) ? ENOMEM
              : fflush(file) || ferror(file)        ? errno
                                                    : 0;
    sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
    if (fclose(file)) failure = errno;
  }
  return failure ? FAILURE(AIRY_ERUN, "%s: %s", path, strerror(failure)) : AIRY_OK;
}

static int sync_step(void *self, int64_t i, int thread, airy_err *err) {
  (void)thread;
  return airy_file_sync(((const group *)self)->text[i]->partial, err);
}

// All of a group's files are written before any is synced, which lets the disk take them together.
static int write_group(group *g, hid_t file, int threads, airy_err *err) {
  int rc;
  const airy_integrate_reduction *r = g->reduction;
  int64_t due = 0;
  for (int64_t i = 0; i < g->share.rows; i++) {
    airy_target *text = r->texts[g->share.first_row + i];
    if (text->standing == AIRY_OURS) continue;
    g->text[due] = text;
    g->in_group[due++] = i;
  }
  if (!due) return AIRY_OK;
  TRY(airy_integrate_nexus_read(r, file, r->partial.of_parts, &g->share, err));
  for (int64_t i = 0; i < due; i++) TRY(airy_target_begin(r->targets, g->text[i], err));
  TRY(airy_parallel_for(threads, due, write_step, g, err));
  TRY(airy_parallel_for(threads, due, sync_step, g, err));
  rc = airy_targets_publish(r->targets, g->text, due, err);
done:
  for (int64_t i = 0; i < due; i++) airy_target_discard(r->targets, g->text[i]);
  return rc;
}

int airy_integrate_text_output_write(const airy_integrate_reduction *r, airy_ctx *ctx,
                                     const char *partial, const airy_stamp *stamp, airy_err *err) {
  int rc;
  int64_t bins = r->job.model.weights.bins, rows = airy_integrate_rows(&r->job),
          ranks = airy_comm_size(ctx->comm);
  int64_t most =
      airy_clamp(airy_min(MOST_GROUP_BINS / bins, airy_div_up(rows, ranks)), 1, MOST_FILES);
  double clock_s = airy_clock_s();
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  hid_t file;
  char *room;
  group g = {.reduction = r, .stamp = *stamp};
  // Each file names its own source, and would grow with the job if it named the others.
  if (r->has_many_inputs && rows > 1) TRY(airy_stamp_for_input(stamp, "...", &pool, &g.stamp, err));
  TRY(airy_h5_open(partial, &scope, &file, err));
  ALLOC(&pool, room, airy_integrate_rows_bytes(&r->job, most));
  for (int64_t first = airy_comm_rank(ctx->comm) * most; first < rows; first += ranks * most) {
    NEED(!r->targets->published || !airy_ctx_stopping(ctx, 0), AIRY_ESTOPPED,
         "stopped while writing the text files");
    g.share = airy_integrate_share_of_rows(&r->job, first, airy_min(most, rows - first), room);
    TRY(write_group(&g, file, ctx->settings.threads, err));
  }
  airy_stage_lap(&ctx->stages, AIRY_STAGE_WRITE, &clock_s);
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

typedef struct {
  const char *text; // that follows the label on the first of them, or ""
  int64_t count;
} comments;

// Those with this label. A file has one run of comments, which for columns is its start.
static int read_comments(const airy_integrate_reduction *r, const char *path, const char *label,
                         airy_pool *pool, comments *found, airy_err *err) {
  int rc;
  char *line = NULL;
  size_t room = 0, length = strlen(label);
  bool begun = r->kind != AIRY_INTEGRATE_TO_FXYE && r->kind != AIRY_INTEGRATE_TO_CANSAS;
  FILE *file = fopen(path, "re");
  *found = (comments){.text = ""};
  NEED(file, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  while (getline(&line, &room, file) > 1 && (*line == '#' || !begun)) {
    begun = *line == '#';
    if (begun && !strncmp(line + strlen("# "), label, length) && !found->count++)
      PRINT(pool, found->text, "%s", airy_text_trim(line + strlen("# ") + length));
  }
done:
  free(line);
  if (file) fclose(file);
  return rc;
}

int airy_integrate_text_output_read_stamp(const airy_integrate_reduction *r, const char *path,
                                          airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  int rc;
  comments found;
  TRY(read_comments(r, path, "fingerprint: ", pool, &found, err));
  stamp->fingerprint = airy_fingerprint_from(found.text);
  TRY(read_comments(r, path, "command: ", pool, &found, err));
  stamp->command = found.text;
  TRY(read_comments(r, path, "settings: ", pool, &found, err));
  stamp->settings = found.text;
done:
  return rc;
}

int64_t airy_integrate_text_output_bad_frames(const airy_integrate_reduction *r) {
  int64_t count = 0;
  for (int64_t row = 0; row < airy_integrate_rows(&r->job); row++) {
    airy_pool pool = {0};
    comments found;
    read_comments(r, r->texts[row]->name, AIRY_INTEGRATE_BAD_FRAME, &pool, &found, &(airy_err){""});
    count += found.count;
    airy_pool_free(&pool);
  }
  return count;
}

int airy_integrate_text_output_read(const airy_integrate_reduction *r, int64_t row,
                                    float *intensity, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  char *rest;
  for (int64_t i = 0; i < r->job.model.weights.bins; i++) intensity[i] = NAN;
  TRY(airy_file_read_text(r->texts[row]->name, INT64_MAX / 2, &pool, &rest, err));
  while (rest) airy_integrate_page_read_line(r, strsep(&rest, "\n"), intensity);
done:
  airy_pool_free(&pool);
  return rc;
}
