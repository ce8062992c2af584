#include "run/files/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "core/lock.h"
#include "io/draft.h"
#include "io/file.h"
#include "run/driver.h"
#include "run/files/course.h"
#include "run/files/ledger.h"

enum { WRITE_BACK_BYTES = 1 << 20 };

// Bad input that shows this soon leaves nothing behind, as if it had shown before the work.
static const double worth_keeping_s = 10;

static const double brief_run_s = 1; // which has made no commit

typedef struct {
  airy_ctx *ctx;
  airy_output *output;
  airy_pool pool;
  airy_course course;
  const char *partial; // the first target's
  int fd;              // each rank's own handle on it, to sync it without the others
  int64_t unflushed_bytes;
  airy_checkpoint checkpoint;
  airy_ledger ledger;
  // Rank 0.
  airy_state state;
  int64_t marked;  // units that the state file has as finished
  bool disposable; // the partial files are this run's, and hold no work that is worth keeping
} run;

static bool is_root(const run *r) { return airy_comm_rank(r->ctx->comm) == 0; }

static int save_state(const run *r, airy_err *err) {
  const airy_targets *targets = r->output->targets;
  int rc = airy_claim_check(targets->claimant.token, r->partial, err);
  return rc ? rc : airy_state_save(r->partial, targets->at[0]->path, &r->state, err);
}

// Has the state name this job as the present format does.
static int describe_job(run *r, airy_err *err) {
  int rc;
  const airy_identity *identity = r->output->identity;
  uint32_t *digests;
  ALLOC(&r->pool, digests, identity->inputs->count);
  r->state.job = (airy_trace){.fingerprint = identity->stamp.fingerprint,
                              .settings = identity->stamp.settings,
                              .digests = digests,
                              .inputs = identity->inputs->count};
  for (const airy_input *input = identity->inputs->first; input; input = input->next)
    *digests++ = input->digest;
done:
  return rc;
}

// Open MPI keeps OUTPUT.partial-JOB-PID.lock while ranks on several nodes write, and a kill leaves
// it.
static void remove_stale_locks(run *r) {
  const char *path = airy_file_folder(r->partial, &r->pool), *name = basename(r->partial);
  DIR *folder = path ? opendir(path) : NULL;
  if (!folder) return;
  size_t length = strlen(name);
  for (const struct dirent *entry; (entry = readdir(folder));)
    if (!strncmp(entry->d_name, name, length) &&
        !fnmatch("-+([0-9])-+([0-9]).lock", entry->d_name + length, FNM_EXTMATCH))
      unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
}

static int create_files(const run *r, airy_err *err) {
  int rc;
  const airy_output *output = r->output;
  for (int64_t i = 0; i < output->targets->count; i++)
    if (airy_target_holds_units(output->targets->at[i]))
      TRY(airy_target_begin(output->targets, output->targets->at[i], err));
  TRY(output->format->create(output->job, r->partial, &output->identity->stamp, err));
  rc = airy_file_reserve(r->partial, err);
done:
  return rc;
}

static int start_afresh(run *r, airy_err *err) {
  int rc;
  const airy_output *output = r->output;
  airy_targets *targets = output->targets;
  airy_state *state = &r->state;
  TRY(airy_claim_check(targets->claimant.token, r->partial, err));
  r->disposable = true;
  if (r->course == AIRY_START) airy_checkpoint_remove(&r->checkpoint);
  airy_checkpoint_remove_scratch(&r->checkpoint);
  state->units = output->plan.units;
  state->may_overwrite |= targets->overwrite;
  memcpy(state->choices, output->plan.choices, sizeof state->choices);
  TRY(save_state(r, err));
  TRY(create_files(r, err));
  if (output->plan.scratch_bytes) {
    TRY(airy_draft_begin(r->checkpoint.scratch, r->partial, NULL, err));
    TRY(airy_file_create(r->checkpoint.scratch, NULL, 0, output->plan.scratch_bytes, err));
  }
  rc = airy_targets_check_room(targets, r->checkpoint.scratch, err);
done:
  return rc;
}

static int adopt_files(run *r, airy_err *err) {
  int rc;
  const airy_targets *targets = r->output->targets;
  NEED(r->state.units == r->output->plan.units, AIRY_EINPUT, "%s" AIRY_STATE_SUFFIX " is damaged",
       r->partial);
  for (int64_t i = 0; i < targets->count; i++)
    if (airy_target_holds_units(targets->at[i])) TRY(airy_target_adopt(targets->at[i], err));
done:
  return rc;
}

// Collective.
static int prepare_files(run *r, airy_err *err) {
  int rc;
  airy_output *output = r->output;
  if (r->course == AIRY_CONTINUE) {
    memcpy(output->plan.choices, r->state.choices, sizeof r->state.choices);
    TRY(airy_plan_make(r->ctx, output->work, output->job, false, &output->plan, err));
  }
  r->ledger = (airy_ledger){.format = output->format,
                            .job = output->job,
                            .partial = r->partial,
                            .ctx = r->ctx,
                            .plan = &output->plan};
  rc = airy_ledger_init(&r->ledger, &r->pool, err);
  if (!rc && is_root(r)) {
    if (airy_file_exists(r->partial)) remove_stale_locks(r);
    rc = describe_job(r, err);
    if (!rc) rc = r->course == AIRY_CONTINUE ? adopt_files(r, err) : start_afresh(r, err);
  }
  rc = airy_agree(r->ctx->comm, rc, err);
done:
  return rc;
}

// With `finished` NULL, all units are.
static void count_resumed(airy_output *output, const bool *finished) {
  for (int64_t unit = 0; unit < output->plan.units; unit++)
    if (!finished || finished[unit])
      output->resumed_from += output->work->weigh ? output->work->weigh(output->job, unit) : 1;
}

static int64_t count_marked(const airy_state *state) {
  int64_t count = 0;
  if (!state->finished) return 0;
  for (int64_t unit = 0; unit < state->units; unit++) count += state->finished[unit];
  return count;
}

// Collective.
static int verify_saved_work(run *r, airy_err *err) {
  int64_t damaged;
  airy_err reason;
  int rc = airy_ledger_verify(&r->ledger, &r->state, &damaged, &reason);
  if (rc == AIRY_EINPUT)
    return FAILURE(rc, "cannot resume %s: %s; pass --overwrite without --resume to start afresh",
                   r->partial, reason.text);
  if (rc) return FAILURE(rc, "%s", reason.text);
  if (!is_root(r)) return AIRY_OK;
  if (damaged)
    airy_warn(&r->ctx->log, "the saved work in %s is damaged; doing %s again", r->partial,
              airy_text_count(damaged, "unit").text);
  r->marked = count_marked(&r->state);
  count_resumed(r->output, r->state.finished);
  return AIRY_OK;
}

static int write_in_format(void *self, int64_t unit, void *result, airy_err *err) {
  const airy_output *output = ((const run *)self)->output;
  AIRY_AT_LOCK_DEPTH(AIRY_LOCK_HDF5, !output->writes_bytes_only);
  return output->format->write(output->job, unit, result, err);
}

static int write_unit(void *self, int64_t unit, void *result, airy_err *err) {
  int rc = AIRY_OK;
  run *r = self;
  const airy_output *output = r->output;
  // A solver may open its file by name for each unit.
  if (output->plan.together)
    TRY(airy_agree(r->ctx->comm, airy_claim_check(r->checkpoint.token, r->partial, err), err));
  TRY(write_in_format(r, unit, result, err));
  r->unflushed_bytes += output->plan.result_bytes;
  if (r->unflushed_bytes >= WRITE_BACK_BYTES) {
    airy_file_write_back(r->partial);
    r->unflushed_bytes = 0;
  }
done:
  return rc;
}

static void enter_unit(void *self, int64_t unit, const void *result) {
  airy_ledger_enter(&((run *)self)->ledger, unit, result);
}

static int sync_partials(void *self, airy_err *err) {
  const run *r = self;
  if (fdatasync(r->fd)) return FAILURE(AIRY_ERUN, "%s: %s", r->partial, strerror(errno));
  return r->output->format->sync ? r->output->format->sync(r->output->job, err) : AIRY_OK;
}

// Units that were computed from a changed input are not finished.
static int seal_units(void *self, airy_err *err) {
  AIRY_HOLDING(AIRY_LOCK_HDF5);
  run *r = self;
  int rc = airy_ledger_settle(&r->ledger, err);
  return rc ? rc : airy_inputs_verify(r->output->identity->inputs, err);
}

// `finished` NULL marks all units.
static int mark_units(void *self, const bool *finished, airy_err *err) {
  AIRY_HOLDING(AIRY_LOCK_HDF5);
  int rc;
  run *r = self;
  airy_state *state = &r->state;
  if (!state->finished) {
    if (airy_ledger_sum_headers(&r->ledger, &state->header_checksum, err)) return AIRY_ERUN;
    ALLOC(&r->pool, state->finished, state->units);
  }
  TRY(airy_targets_verify(r->output->targets, err));
  TRY(airy_file_check(r->partial, &state->partial_bytes, err));
  for (int64_t unit = 0; unit < state->units; unit++)
    state->finished[unit] = !finished || finished[unit];
  state->checksums = r->ledger.checksums;
  if (count_marked(state) > r->marked) state->idle_runs = 0;
  TRY(save_state(r, err));
  r->disposable = false;
done:
  return rc;
}

// Collective.
static int compute(const run *r, const airy_sink *sink, airy_err *err) {
  AIRY_LENDING(AIRY_LOCK_HDF5);
  const airy_output *output = r->output;
  return airy_run(r->ctx, output->work, output->job, &output->plan, r->state.finished, sink, err);
}

// Collective. The claim is checked after each opening, which shows that the file was this run's.
static int fill(run *r, airy_err *err) {
  airy_output *output = r->output;
  const airy_comm *comm = r->ctx->comm;
  r->fd = open(r->partial, O_RDWR | O_CLOEXEC);
  int rc = r->fd >= 0 ? AIRY_OK
                      : FAILURE(AIRY_ERUN, "%s: %s; all ranks must share this file system",
                                r->partial, strerror(errno));
  TRY(airy_agree(comm, rc, err));
  if (output->work->take_checkpoint) output->work->take_checkpoint(output->job, &r->checkpoint);
  rc = output->format->open(output->job, comm, r->partial, err);
  if (!rc) rc = airy_claim_check(r->checkpoint.token, r->partial, err);
  rc = airy_agree(comm, rc, err);
  if (!rc && r->course == AIRY_CONTINUE) rc = verify_saved_work(r, err);
  airy_sink sink = {.self = r,
                    .write = write_unit,
                    .written = enter_unit,
                    .sync = sync_partials,
                    .seal = seal_units,
                    .checksums = r->ledger.checksums,
                    .mark = mark_units,
                    .checkpoint = r->checkpoint};
  if (!rc) rc = compute(r, &sink, err);
  airy_err later;
  int closed = output->format->close(output->job, rc ? &later : err);
  if (!rc) rc = airy_agree(comm, closed ? closed : sync_partials(r, err), err);
done:
  return rc;
}

static int check_own_files(const airy_output *output, airy_err *err) {
  int rc;
  TRY(airy_targets_verify(output->targets, err));
  for (int64_t i = 0; i < output->targets->count; i++) {
    const airy_target *target = output->targets->at[i];
    if (airy_target_holds_units(target))
      TRY(airy_course_check_stamp(output, target, target->partial, err));
  }
done:
  return rc;
}

// Collective. A changed input or a lost file explains whatever else went wrong.
static int check_undisturbed(run *r, int rc, airy_err *err) {
  const airy_comm *comm = r->ctx->comm;
  airy_err cause;
  if (airy_agree(comm, is_root(r) ? check_own_files(r->output, &cause) : AIRY_OK, &cause))
    return FAILURE(AIRY_ERUN, "%s", cause.text);
  if (!airy_agree(comm, airy_inputs_verify(r->output->identity->inputs, &cause), &cause)) return rc;
  if (is_root(r)) airy_checkpoint_remove(&r->checkpoint);
  return FAILURE(AIRY_ERUN, "%s", cause.text);
}

// By rank 0, before anything is published.
static int review(const run *r, airy_err *err) {
  int rc;
  const airy_output *output = r->output;
  TRY(airy_targets_check_vacant(output->targets, err));
  if (output->format->review) rc = output->format->review(output->job, r->partial, err);
done:
  return rc;
}

// By rank 0. The first goes last, so that its name shows that all are there.
static int publish_filled(run *r, airy_err *err) {
  int rc;
  airy_targets *targets = r->output->targets;
  airy_target **filled = airy_pool_alloc(&r->pool, targets->count, sizeof(airy_target *));
  int64_t count = 0;
  HAVE_MEMORY(filled);
  for (int64_t i = 1; i < targets->count; i++)
    if (targets->at[i]->kind == AIRY_TARGET_FILLED) filled[count++] = targets->at[i];
  TRY(airy_targets_publish(targets, filled, count, err));
  if (targets->at[0]->kind != AIRY_TARGET_STAGING)
    return airy_targets_publish(targets, targets->at, 1, err);
  for (int64_t i = 0; i < targets->count; i++)
    if (targets->at[i]->kind == AIRY_TARGET_STAGING) airy_target_discard(targets, targets->at[i]);
done:
  return rc;
}

// Collective.
static int publish(run *r, airy_err *err) {
  int rc;
  const airy_output *output = r->output;
  const airy_comm *comm = r->ctx->comm;
  TRY(airy_agree(comm, is_root(r) ? review(r, err) : AIRY_OK, err));
  if (output->format->export)
    rc = output->format->export(output->job, r->ctx, r->partial, &output->identity->stamp, err);
  TRY(airy_agree(comm, rc, err));
  rc = airy_agree(comm, is_root(r) ? publish_filled(r, err) : AIRY_OK, err);
done:
  return rc;
}

// Collective, for finished work that could not be published. Its files stay even if this fails.
static void keep_finished_work(run *r) {
  airy_err ignored;
  r->disposable = false;
  if (!airy_agree(r->ctx->comm, airy_ledger_settle(&r->ledger, &ignored), &ignored) && is_root(r))
    mark_units(r, NULL, &ignored);
}

// Collective. A folder takes long to export, so a kill then must not lose the units of a long run.
static void commit_before_export(run *r, double began_s) {
  const airy_targets *targets = r->output->targets;
  bool has_folder = false;
  for (int64_t i = 0; i < targets->count; i++) has_folder |= targets->at[i]->folder_marks != NULL;
  if (!has_folder) return;
  int64_t is_long = r->state.finished || airy_clock_s() > began_s + brief_run_s;
  airy_comm_max(r->ctx->comm, &is_long);
  if (is_long) keep_finished_work(r);
}

// Collective, after a stop.
static void count_idle_run(run *r, uint64_t saved_before) {
  int64_t published = r->output->targets->published;
  airy_comm_sum_integers(r->ctx->comm, &published, 1);
  if (!is_root(r) || (r->state.finished && !r->state.checksums)) return;
  bool idle = !published && count_marked(&r->state) <= r->marked &&
              airy_checkpoint_progress(&r->checkpoint) == saved_before;
  r->output->idle_runs = idle ? r->state.idle_runs + 1 : 0;
  if (r->output->idle_runs == r->state.idle_runs) return;
  r->state.idle_runs = r->output->idle_runs;
  save_state(r, &(airy_err){""});
}

// Collective.
static int work(run *r, airy_err *err) {
  int rc;
  double began_s = airy_clock_s(), clock_s = began_s;
  TRY(prepare_files(r, err));
  airy_stage_lap(&r->ctx->stages, AIRY_STAGE_WRITE, &clock_s);
  r->marked = count_marked(&r->state);
  uint64_t saved_before = is_root(r) ? airy_checkpoint_progress(&r->checkpoint) : 0;
  rc = check_undisturbed(r, fill(r, err), err);
  if (!rc) {
    commit_before_export(r, began_s);
    rc = publish(r, err);
    if (rc) keep_finished_work(r);
    r->output->found_finished = r->output->targets->at[0]->standing == AIRY_UNPROVEN;
  }
  if (rc == AIRY_ESTOPPED) count_idle_run(r, saved_before);
  if (rc == AIRY_EINPUT && r->course == AIRY_START && airy_clock_s() < began_s + worth_keeping_s)
    r->disposable = true;
done:
  return rc;
}

// By rank 0. Removes what a job that is over, or has failed with nothing to keep, would leave.
static void tidy(run *r, int rc) {
  airy_targets *targets = r->output->targets;
  if (airy_claim_check(targets->claimant.token, r->partial, &(airy_err){""})) return;
  bool failed = rc && rc != AIRY_ESTOPPED;
  if (failed && r->disposable && !airy_checkpoint_progress(&r->checkpoint)) {
    for (int64_t i = targets->count - 1; i >= 0; i--) airy_target_discard(targets, targets->at[i]);
  } else if (rc) {
    return;
  }
  if (airy_file_exists(r->partial)) return;
  airy_checkpoint_remove(&r->checkpoint);
  airy_checkpoint_remove_scratch(&r->checkpoint);
  airy_state_remove(r->partial);
}

// Collective.
static int name_checkpoint(run *r, airy_err *err) {
  const airy_targets *targets = r->output->targets;
  airy_state *state = &r->state;
  // Only a run of format version 1 has its files in a linked folder itself.
  if (!state->folder_id && (r->course == AIRY_START || r->course == AIRY_FINISHED))
    state->folder_id = targets->claimant.token;
  int rc = airy_checkpoint_name(&r->checkpoint, r->partial, state->folder_id, &r->pool, err);
  airy_identity_of_checkpoint(r->output->identity, r->checkpoint.fingerprints);
  r->checkpoint.may_discard = targets->overwrite;
  r->checkpoint.token = targets->claimant.token;
  return airy_agree(r->ctx->comm, rc, err);
}

static int take_finished(run *r, airy_err *err) {
  int rc = AIRY_OK;
  airy_output *output = r->output;
  const airy_target *first = output->targets->at[0];
  output->found_finished = true;
  count_resumed(output, NULL);
  if (output->format->review && is_root(r))
    rc = output->format->review(output->job,
                                first->kind == AIRY_TARGET_STAGING ? NULL : first->path, err);
  return airy_agree(r->ctx->comm, rc, err);
}

int airy_output_run(airy_ctx *ctx, airy_output *output, airy_err *err) {
  const airy_comm *comm = ctx->comm;
  run r = {.ctx = ctx, .output = output, .partial = output->targets->at[0]->partial, .fd = -1};
  int rc = is_root(&r) ? airy_course_choose(output, &r.pool, &r.state, &r.course, err) : AIRY_OK;
  TRY(airy_agree(comm, rc, err));
  airy_comm_broadcast(comm, &r.course, sizeof r.course);
  airy_comm_broadcast(comm, &r.state.folder_id, sizeof r.state.folder_id);
  TRY(airy_targets_share(output->targets, comm, err));
  TRY(name_checkpoint(&r, err));
  rc = r.course == AIRY_FINISHED ? take_finished(&r, err) : work(&r, err);
  if (is_root(&r)) tidy(&r, rc);
done:
  if (r.fd >= 0) close(r.fd);
  airy_pool_free(&r.pool);
  return rc;
}

static int fill_in_memory(run *r, airy_err *err) {
  const airy_output *output = r->output;
  airy_sink sink = {.self = r, .write = write_in_format, .checkpoint = r->checkpoint};
  airy_err later;
  if (output->work->take_checkpoint) output->work->take_checkpoint(output->job, &r->checkpoint);
  int rc = output->format->open(output->job, r->ctx->comm, r->partial, err);
  if (!rc) rc = compute(r, &sink, err);
  int closed = output->format->close(output->job, rc ? &later : err);
  return rc ? rc : closed;
}

int airy_output_run_in_memory(airy_ctx *ctx, airy_output *output, airy_err *err) {
  int rc;
  airy_targets *targets = output->targets;
  airy_memory_file scratch = {0};
  run r = {.ctx = ctx, .output = output, .partial = targets->at[0]->partial, .fd = -1};
  TRY(airy_targets_claim(targets, err)); // files such as a plot, which the caller has named
  TRY(airy_targets_check(targets, output->identity->inputs, err));
  TRY(create_files(&r, err));
  if (output->plan.scratch_bytes) {
    TRY(airy_memory_file_create(&scratch, NULL, 0, err));
    r.checkpoint.scratch = scratch.path;
  }
  TRY(fill_in_memory(&r, err));
  TRY(airy_inputs_verify(output->identity->inputs, err));
  rc = publish(&r, err);
done:
  for (int64_t i = 0; i < targets->count; i++) airy_target_discard(targets, targets->at[i]);
  airy_memory_file_close(&scratch);
  airy_pool_free(&r.pool);
  return rc;
}
