#include "run/together.h"

#include <math.h>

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

int airy_run_together(airy_ctx *ctx, const airy_work *work, void *job, const airy_plan *plan,
                      const bool *finished, const airy_sink *sink, airy_err *err) {
  airy_pool pool = {0};
  bool *ended = finished ? airy_pool_copy(&pool, finished, plan->units, sizeof *ended)
                         : airy_pool_alloc(&pool, plan->units, sizeof *ended);
  int rc = airy_agree(ctx->comm, ended ? AIRY_OK : OUT_OF_MEMORY, err);
  if (!rc && work->start) rc = airy_agree(ctx->comm, work->start(job, ctx, err), err);
  if (!rc) airy_comm_broadcast(ctx->comm, ended, plan->units);
  bool unmarked = false;
  double commit_at_s = airy_clock_s() + 1;
  for (int64_t unit = 0; !rc && unit < plan->units; unit++) {
    if (ended[unit]) continue;
    double clock_s = airy_clock_s();
    bool due = unmarked && clock_s >= commit_at_s;
    airy_comm_broadcast(ctx->comm, &due, sizeof due);
    if (due) {
      unmarked = false;
      TRY(commit(ctx, sink, ended, err));
      commit_at_s = airy_clock_s() + fmax(1, 20 * (airy_clock_s() - clock_s));
    }
    rc = work->solve(job, ctx, unit, &sink->checkpoint, err);
    if (rc && unmarked) commit(ctx, sink, ended, &(airy_err){""}); // the first failure is told
    if (rc) break;
    clock_s = airy_clock_s();
    rc = airy_agree(ctx->comm, sink->write(sink->self, unit, NULL, err), err);
    if (!rc && sink->written) sink->written(sink->self, unit, NULL);
    airy_stage_lap(&ctx->stages, AIRY_STAGE_WRITE, &clock_s);
    ended[unit] = true;
    unmarked = true;
  }
done:
  if (work->finish) work->finish(job);
  airy_pool_free(&pool);
  return rc;
}
