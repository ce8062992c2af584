#include "integrate/command/output/output.h"

#include <inttypes.h>

#include "core/base.h"
#include "integrate/command/output/nexus.h"
#include "integrate/command/output/text_output.h"
#include "io/file.h"

enum { MOST_WARNINGS = 100 };

int airy_integrate_output_check(airy_integrate_reduction *r, const airy_request *request,
                                airy_integrate_setup *setup, airy_err *err) {
  int rc;
  r->output = request->output;
  r->targets = request->targets;
  r->partial.of_parts = airy_integrate_parts(&r->job) > 1;
  TRY(airy_integrate_text_output_check(r, request, setup, err));
  if (r->kind != AIRY_INTEGRATE_TO_NEXUS) return airy_integrate_text_output_list(r, request, err);
  if (!r->output || !r->partial.of_parts) goto done;
  r->targets->at[0]->kind = AIRY_TARGET_STAGING;
  airy_target nexus = {.name = r->targets->at[0]->name,
                       .kind = AIRY_TARGET_EXPORTED,
                       .suffix = AIRY_PARTIAL_SUFFIX ".rows"};
  rc = airy_targets_add(r->targets, nexus, &r->nexus, err);
done:
  return rc;
}

int64_t airy_integrate_output_bytes(const airy_integrate_reduction *r) {
  int64_t per_bin = (r->job.model.setup.errors ? 8 : 4) + (r->job.keeps_sums ? 24 : 0);
  if (r->kind != AIRY_INTEGRATE_TO_NEXUS)
    per_bin = (per_bin / 4 + !r->job.model.binning.cake) * AIRY_INTEGRATE_TEXT_NUMBER_BYTES;
  if (r->kind == AIRY_INTEGRATE_TO_CANSAS) per_bin *= 3; // its tags
  if (r->partial.of_parts)
    per_bin += airy_integrate_parts(&r->job) * (int64_t)sizeof(airy_integrate_row_sums);
  return airy_times(airy_integrate_rows(&r->job), airy_times(r->job.model.weights.bins, per_bin));
}

static int create(void *job, const char *path, const airy_stamp *stamp, airy_err *err) {
  const airy_integrate_reduction *r = job;
  return airy_integrate_nexus_create(r, r->partial.of_parts, path, stamp, err);
}

static int open_file(void *job, const airy_comm *comm, const char *path, airy_err *err) {
  airy_integrate_reduction *r = job;
  return airy_integrate_nexus_open(r, comm, path, &r->partial, err);
}

static int close_file(void *job, airy_err *err) {
  airy_integrate_reduction *r = job;
  return airy_integrate_nexus_close(r, &r->partial, AIRY_OK, err);
}

static int write_unit(void *job, int64_t unit, void *result, airy_err *err) {
  const airy_integrate_reduction *r = job;
  airy_integrate_share share = airy_integrate_share_of(job, unit, result);
  return airy_integrate_nexus_write(r, &r->partial, unit, &share, err);
}

static void warn_of_frame(const airy_integrate_reduction *r, int64_t place, int fault) {
  const airy_integrate_job *job = &r->job;
  airy_err reason;
  airy_frame_refuse(airy_integrate_frame_at(job, place), airy_min(fault, AIRY_FRAME_BAD_MONITOR),
                    &reason);
  airy_warn(&r->log, "%s%s; row %" PRId64 " %s", reason.text,
            job->rows[AIRY_INTEGRATE_VARIANCES].frame ? " (or else its variance)" : "",
            place / airy_integrate_detectors(job) / airy_integrate_merge(job),
            job->adds ? "goes without it" : "is NaN");
}

// The file knows of the bad frames of all ranks, and of earlier runs.
static int count_bad_frames(void *job, const char *path, airy_err *err) {
  int rc;
  airy_integrate_reduction *r = job;
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  airy_integrate_share all = airy_integrate_share_of_rows(job, 0, airy_integrate_rows(job), NULL);
  int64_t places = all.frames * airy_integrate_detectors(job);
  hid_t file;
  if (!path && !r->nexus) {
    r->bad_frames = airy_integrate_text_output_bad_frames(r);
    return AIRY_OK;
  }
  ALLOC(&pool, all.fault, places);
  TRY(airy_h5_open(path ? path : r->nexus->path, &scope, &file, err));
  TRY(airy_integrate_nexus_read(r, file, false, &all, err));
  for (int64_t i = 0; i < places; i++)
    if (all.fault[i] && ++r->bad_frames <= MOST_WARNINGS) warn_of_frame(r, i, all.fault[i]);
  if (r->bad_frames > MOST_WARNINGS)
    airy_warn(&r->log, "%" PRId64 " more frames are bad, and their rows %s",
              r->bad_frames - MOST_WARNINGS, r->job.adds ? "go without them" : "are NaN");
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

static int locate(const void *job, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  return airy_integrate_nexus_locate(job, path, unit, audit, err);
}

static int read_stamp(const void *job, const airy_target *target, const char *path, airy_pool *pool,
                      airy_stamp *stamp, airy_err *err) {
  const airy_integrate_reduction *r = job;
  return target->kind == AIRY_TARGET_EXPORTED && target != r->nexus
             ? airy_integrate_text_output_read_stamp(r, path, pool, stamp, err)
             : airy_stamp_read_h5(path, pool, stamp, err);
}

static int copy_rows(const airy_integrate_reduction *r, const char *partial,
                     const airy_integrate_open_file *to, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  hid_t from;
  char *room;
  TRY(airy_h5_open(partial, &scope, &from, err));
  ALLOC(&pool, room, airy_integrate_rows_bytes(&r->job, 1));
  for (int64_t row = 0; row < airy_integrate_rows(&r->job); row++) {
    airy_integrate_share share = airy_integrate_share_of_rows(&r->job, row, 1, room);
    TRY(airy_integrate_nexus_read(r, from, true, &share, err));
    TRY(airy_integrate_nexus_write(r, to, 0, &share, err));
  }
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

// By rank 0.
static int export_nexus(airy_integrate_reduction *r, const char *partial, const airy_stamp *stamp,
                        airy_err *err) {
  int rc;
  airy_integrate_open_file file = {0};
  if (r->nexus->standing == AIRY_OURS) return AIRY_OK;
  TRY(airy_target_begin(r->targets, r->nexus, err));
  TRY(airy_integrate_nexus_create(r, false, r->nexus->partial, stamp, err));
  rc = airy_integrate_nexus_open(r, airy_comm_alone(), r->nexus->partial, &file, err);
  if (!rc) rc = copy_rows(r, partial, &file, err);
  TRY(airy_integrate_nexus_close(r, &file, rc, err));
  TRY(airy_file_sync(r->nexus->partial, err));
  rc = airy_targets_publish(r->targets, &r->nexus, 1, err);
done:
  airy_target_discard(r->targets, r->nexus);
  return rc;
}

static int export(void *job, airy_ctx *ctx, const char *partial, const airy_stamp *stamp,
                  airy_err *err) {
  airy_integrate_reduction *r = job;
  if (r->texts) return airy_integrate_text_output_write(r, ctx, partial, stamp, err);
  return r->nexus && airy_comm_rank(ctx->comm) == 0 ? export_nexus(r, partial, stamp, err)
                                                    : AIRY_OK;
}

const airy_format airy_integrate_format = {
    .extensions =
        (const char *const[]){".h5", ".nxs", ".xy", ".xye", ".dat", ".fxye", ".xml", NULL},
    .create = create,
    .open = open_file,
    .close = close_file,
    .write = write_unit,
    .locate = locate,
    .read_stamp = read_stamp,
    .review = count_bad_frames,
    .export = export};
