#include "run/together.h"

// Collective.
static int commit(const airy_ctx *ctx, const airy_sink *sink, const bool *finished, airy_err *err) {
  int rc = AIRY_OK;
  if (!sink->mark) goto done;
  TRY(airy_agree(ctx->comm, sink->sync(sink->self, err), err));
  TRY(airy_agree(ctx->comm, sink->seal(sink->self, err), err));
  if (airy_comm_rank(ctx->comm) == 0) rc = sink->mark(sink->self, finished, err);
  rc = airy_agree(ctx->comm, rc, err);
done:
  return rc;
}

// Collective. Solves a unit on the rank's worker, and adds that worker's timers to the context's.
static int solve(airy_ctx *ctx, const airy_work *work, void *job, int64_t unit,
                 const airy_checkpoint *checkpoint, airy_err *err) {
  if (!work->rank_worker) return work->solve(job, ctx, unit, checkpoint, err);
  airy_worker *worker = work->rank_worker(job);
  int rc = airy_worker_ready(worker, ctx->device.gpu, work->equip, job, err);
  rc = airy_agree(ctx->comm, rc, err);
  if (!rc) rc = work->solve(job, ctx, unit, checkpoint, err);
  if (rc)
    airy_worker_end(worker, &(airy_err){""}); // the first failure is told
  else
    rc = airy_agree(ctx->comm, airy_worker_end(worker, err), err);
  airy_stages_add(&ctx->stages, &worker->stages);
  worker->stages = (airy_stages){0};
  return rc;
}

// Collective.
static int write_unit(airy_ctx *ctx, const airy_sink *sink, int64_t unit, airy_err *err) {
  double clock_s = airy_clock_s();
  int rc = airy_agree(ctx->comm, sink->write(sink->self, unit, NULL, err), err);
  if (!rc && sink->written) sink->written(sink->self, unit, NULL);
  airy_stage_lap(&ctx->stages, AIRY_STAGE_WRITE, &clock_s);
  return rc;
}

int airy_run_together(airy_ctx *ctx, const airy_work *work, void *job, const airy_plan *plan,
                      const bool *finished, const airy_sink *sink, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  bool *ended = finished ? airy_pool_copy(&pool, finished, plan->units, sizeof *ended)
                         : airy_pool_alloc(&pool, plan->units, sizeof *ended);
  TRY(airy_agree(ctx->comm, ended ? AIRY_OK : OUT_OF_MEMORY, err));
  if (work->start) TRY(airy_agree(ctx->comm, work->start(job, ctx, err), err));
  airy_comm_broadcast(ctx->comm, ended, plan->units);
  bool unmarked = false;
  double commit_at_s = airy_next_commit_s(0);
  for (int64_t unit = 0; unit < plan->units; unit++) {
    if (ended[unit]) continue;
    double began_s = airy_clock_s();
    bool due = unmarked && began_s >= commit_at_s;
    airy_comm_broadcast(ctx->comm, &due, sizeof due);
    if (due) {
      unmarked = false;
      TRY(commit(ctx, sink, ended, err));
      commit_at_s = airy_next_commit_s(airy_clock_s() - began_s);
    }
    rc = solve(ctx, work, job, unit, &sink->checkpoint, err);
    if (rc && unmarked) commit(ctx, sink, ended, &(airy_err){""}); // the first failure is told
    if (rc) goto done;
    TRY(write_unit(ctx, sink, unit, err));
    ended[unit] = true;
    unmarked = true;
  }
done:
  if (work->finish) work->finish(job);
  airy_pool_free(&pool);
  return rc;
}
