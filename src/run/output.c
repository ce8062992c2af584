#include "run/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "io/file.h"
#include "run/driver.h"
#include "run/state.h"

enum { WRITE_BACK_BYTES = 1 << 20 };

typedef enum { START, CONTINUE, FINISHED } course;

typedef struct {
  airy_output *output;
  airy_pool pool;
  const char *partial;
  int fd; // each rank's own handle on the partial file, to sync it without the others
  int64_t unflushed_bytes;
  // Rank 0.
  airy_state_file file;
  airy_state state;
  const char *disposable; // the partial file, while it is this run's and holds no marked work
} run;

// AIRY_EINPUT, with the reason, if the partial file cannot be continued.
static int check_partial(run *r, airy_err *err) {
  int rc;
  const airy_fingerprint *fingerprint = &r->output->stamp->fingerprint;
  int64_t bytes;
  TRY(airy_state_load(&r->file, &r->pool, &r->state, err));
  NEED(!strcmp(r->state.fingerprint.text, fingerprint->text), AIRY_EINPUT,
       "it was begun with other inputs or settings");
  if (!r->state.finished) goto done;
  TRY(airy_file_check(r->partial, &bytes, err));
  NEED(bytes == r->state.partial_bytes && r->output->format->matches(r->partial, fingerprint),
       AIRY_EINPUT, "it is damaged");
done:
  return rc;
}

static int choose_course(run *r, course *chosen, airy_err *err) {
  int rc;
  const airy_output *output = r->output;
  const airy_targets *targets = output->targets;
  const char *state_path;
  PRINT(&r->pool, state_path, "%s" AIRY_STATE_SUFFIX, targets->output);
  TRY(airy_state_lock(&r->file, state_path, &r->pool, err));
  TRY(airy_targets_check(targets, output->inputs, err)); // again, now that no other run can act
  *chosen = START;
  if (!targets->resume) goto done;
  if (output->format->matches(targets->output, &output->stamp->fingerprint)) {
    *chosen = FINISHED;
    goto done;
  }
  if (airy_file_exists(r->partial)) {
    airy_err reason;
    int damage = check_partial(r, &reason);
    NEED(!damage || (damage == AIRY_EINPUT && targets->overwrite), damage,
         "cannot resume %s: %s; pass --overwrite to start afresh", r->partial, reason.text);
    if (damage) r->state = (airy_state){0};
    if (r->state.finished) *chosen = CONTINUE;
  }
  NEED(targets->overwrite || r->state.may_overwrite || !airy_file_exists(targets->output),
       AIRY_EINPUT, "%s exists, from other inputs or settings; pass --overwrite to replace it",
       targets->output);
done:
  return rc;
}

static int start_afresh(run *r, airy_err *err) {
  int rc;
  const airy_output *output = r->output;
  // Never truncated, as ranks of a killed run may still be writing to it.
  NEED(!unlink(r->partial) || errno == ENOENT, AIRY_ERUN, "%s: %s", r->partial, strerror(errno));
  r->disposable = r->partial;
  r->state = (airy_state){.fingerprint = output->stamp->fingerprint,
                          .units = output->plan.units,
                          .may_overwrite = output->targets->overwrite || r->state.may_overwrite};
  memcpy(r->state.choices, output->plan.choices, sizeof r->state.choices);
  TRY(airy_state_save(&r->file, &r->state, err));
  TRY(output->format->create(output->job, r->partial, output->stamp, err));
  TRY(airy_file_reserve(r->partial, err));
  TRY(airy_file_check(r->partial, &r->state.partial_bytes, err));
done:
  return rc;
}

// Collective.
static int take_up_plan(airy_ctx *ctx, run *r, airy_err *err) {
  int rc;
  airy_output *output = r->output;
  memcpy(output->plan.choices, r->state.choices, sizeof r->state.choices);
  TRY(airy_plan_make(ctx, output->work, output->job, false, &output->plan, err));
  bool fits = airy_comm_rank(ctx->comm) || r->state.units == output->plan.units;
  TRY(airy_agree(ctx->comm, fits ? AIRY_OK : FAILURE(AIRY_EINPUT, "%s is damaged", r->file.path),
                 err));
  for (int64_t unit = 0; unit < r->state.units; unit++)
    output->resumed_from += r->state.finished[unit];
done:
  return rc;
}

static int write_unit(void *self, int64_t unit, void *result, airy_err *err) {
  run *r = self;
  int rc = r->output->format->write(r->output->job, unit, result, err);
  r->unflushed_bytes += r->output->plan.result_bytes;
  if (r->unflushed_bytes >= WRITE_BACK_BYTES) { // the disk starts now, and a later sync is short
    sync_file_range(r->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    r->unflushed_bytes = 0;
  }
  return rc;
}

static int sync_partial(void *self, airy_err *err) {
  const run *r = self;
  return fdatasync(r->fd) ? FAILURE(AIRY_ERUN, "%s: %s", r->partial, strerror(errno)) : AIRY_OK;
}

static int mark_units(void *self, const bool *finished, airy_err *err) {
  run *r = self;
  airy_state state = r->state;
  state.finished = finished;
  int rc = airy_state_save(&r->file, &state, err);
  if (!rc) r->disposable = NULL;
  return rc;
}

// Collective.
static int fill(airy_ctx *ctx, run *r, airy_err *err) {
  airy_output *output = r->output;
  r->fd = open(r->partial, O_RDWR | O_CLOEXEC);
  int rc = r->fd >= 0 ? AIRY_OK
                      : FAILURE(AIRY_ERUN, "%s: %s; all ranks must share this file system",
                                r->partial, strerror(errno));
  TRY(airy_agree(ctx->comm, rc, err));
  rc = airy_agree(ctx->comm, output->format->open(output->job, ctx->comm, r->partial, err), err);
  airy_sink sink = {r, write_unit, sync_partial, mark_units};
  if (!rc)
    rc = airy_run(ctx, output->work, output->job, &output->plan, r->state.finished, &sink, err);
  airy_err later;
  int closed = output->format->close(output->job, rc ? &later : err);
  if (!rc) rc = airy_agree(ctx->comm, closed ? closed : sync_partial(r, err), err);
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
        !fnmatch("-[0-9]*-[0-9]*.lock", entry->d_name + length, 0))
      unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
}

int airy_output_run(airy_ctx *ctx, airy_output *output, airy_err *err) {
  const airy_comm *comm = ctx->comm;
  bool root = airy_comm_rank(comm) == 0;
  run r = {.output = output, .fd = -1, .file.fd = -1};
  course chosen = START;
  r.partial = airy_pool_printf(&r.pool, "%s" AIRY_PARTIAL_SUFFIX, output->targets->output);
  int rc = !r.partial ? FAILURE(AIRY_ERUN, "out of memory")
           : root     ? choose_course(&r, &chosen, err)
                      : AIRY_OK;
  TRY(airy_agree(comm, rc, err));
  airy_comm_broadcast(comm, &chosen, sizeof chosen);
  if (chosen == FINISHED) {
    output->resumed_from = output->plan.units;
    goto done;
  }
  double clock_s = airy_clock_s();
  if (root && airy_file_exists(r.partial)) remove_stale_locks(&r);
  TRY(chosen == CONTINUE ? take_up_plan(ctx, &r, err)
                         : airy_agree(comm, root ? start_afresh(&r, err) : AIRY_OK, err));
  airy_stage_lap(&ctx->stages, AIRY_STAGE_WRITE, &clock_s);
  TRY(fill(ctx, &r, err));
  TRY(airy_agree(comm, root ? airy_file_publish(r.partial, output->targets->output, err) : AIRY_OK,
                 err));
done:
  if (r.fd >= 0) close(r.fd);
  bool litter = rc && rc != AIRY_ESTOPPED && r.disposable;
  if (litter) unlink(r.disposable);
  airy_state_unlock(&r.file, litter || (!rc && !airy_file_exists(r.partial)));
  airy_pool_free(&r.pool);
  return rc;
}
