#include "run/driver.h"

#include <inttypes.h>
#include <omp.h>

#include "run/device.h"
#include "run/scheduler.h"
#include "run/together.h"

typedef struct {
  airy_ctx *ctx;
  const airy_sink *sink;
  airy_workers *workers;
  airy_scheduler scheduler;
  int64_t marked;
  double commit_at_s, commit_cost_s;
  bool sink_broken;
  int rc; // the first failure
  airy_err *err;
} driver;

int airy_plan_fit(const airy_ctx *ctx, const airy_plan *plan, airy_workers_size *size,
                  airy_err *err) {
  airy_plan one_worker = *plan;
  one_worker.units = one_worker.pieces = 1;
  int rc = airy_workers_fit(ctx, plan->together ? &one_worker : plan, size, err);
  if (plan->together) size->workers = ctx->settings.threads;
  return rc;
}

static int make_plan(airy_ctx *ctx, const airy_work *work, void *job, bool choose, airy_plan *plan,
                     airy_err *err) {
  bool chooses = choose && work->choose && airy_comm_rank(ctx->comm) == 0;
  int rc = chooses ? work->choose(job, ctx, plan, err) : AIRY_OK;
  TRY(airy_agree(ctx->comm, rc, err));
  airy_comm_broadcast(ctx->comm, plan->choices, sizeof plan->choices);
  airy_workers_size size;
  rc = work->adopt(job, ctx, plan, err);
  if (!rc) rc = airy_plan_fit(ctx, plan, &size, err);
  rc = airy_agree(ctx->comm, rc, err);
done:
  return rc;
}

int airy_plan_make(airy_ctx *ctx, const airy_work *work, void *job, bool choose, airy_plan *plan,
                   airy_err *err) {
  int rc = make_plan(ctx, work, job, choose, plan, err);
  double core_seconds = plan->seconds;
  if (rc || !choose || !airy_device_consider(ctx, core_seconds, plan->gpu_seconds)) return rc;
  rc = make_plan(ctx, work, job, true, plan, err);
  bool suits = rc ? rc != AIRY_EINPUT : airy_device_gains(ctx, core_seconds, plan->seconds);
  if (suits) return rc;
  airy_device_close(ctx); // the job does not fit the card, or would lose there after all
  return make_plan(ctx, work, job, true, plan, err);
}

// A failed rank stops the job, but goes on with its messages. Returns true on success.
static bool attempt(driver *d, int rc, const airy_err *err) {
  if (rc && !d->rc) {
    d->rc = rc;
    *d->err = *err;
  }
  if (rc) d->scheduler.stopping = true;
  return !rc;
}

static void look_for_stop(void *self) {
  driver *d = self;
  airy_err err;
  attempt(d, airy_workers_failure(d->workers, &err), &err);
  if (airy_ctx_stopping(d->ctx, d->commit_cost_s)) d->scheduler.stopping = true;
  if (d->scheduler.stopping) airy_workers_dismiss(d->workers);
}

// One at a time, so that a slow disk starves neither the workers nor the other ranks.
static bool write_one(driver *d) {
  int64_t unit;
  void *result = airy_workers_finished(d->workers, &unit);
  if (!result) return false;
  airy_err err;
  double clock_s = airy_clock_s();
  if (!d->sink_broken && attempt(d, d->sink->write(d->sink->self, unit, result, &err), &err)) {
    d->scheduler.ended[d->scheduler.written++] = unit;
    if (d->sink->written) d->sink->written(d->sink->self, unit, result);
  } else {
    d->sink_broken = true;
  }
  airy_stage_lap(&d->ctx->stages, AIRY_STAGE_WRITE, &clock_s);
  airy_workers_release(d->workers, unit);
  return true;
}

static void feed(driver *d) {
  airy_scheduler *scheduler = &d->scheduler;
  int64_t needed, spare;
  airy_workers_wants(d->workers, &needed, &spare);
  airy_scheduler_exchange(scheduler, needed, spare);
  airy_err err;
  while (!scheduler->stopping && scheduler->begun < scheduler->granted) {
    bool added;
    int64_t unit = scheduler->own[scheduler->begun];
    attempt(d, airy_workers_add(d->workers, unit, &d->ctx->stages, &added, &err), &err);
    if (!added) break;
    scheduler->begun++;
  }
}

static bool seal(driver *d) {
  airy_err err;
  return !d->sink->seal || attempt(d, d->sink->seal(d->sink->self, &err), &err);
}

// After a failed sync the kernel may have dropped the data, though a second one would succeed.
static bool sync_writes(driver *d) {
  airy_scheduler *scheduler = &d->scheduler;
  airy_err err;
  double clock_s = airy_clock_s();
  bool ok = !d->sink->sync || attempt(d, d->sink->sync(d->sink->self, &err), &err);
  if (ok && airy_comm_rank(d->ctx->comm)) ok = seal(d); // rank 0 can wait until it marks
  if (ok) {
    scheduler->synced = scheduler->written;
  } else {
    scheduler->written = scheduler->synced;
    d->sink_broken = true;
  }
  airy_stage_lap(&d->ctx->stages, AIRY_STAGE_WRITE, &clock_s);
  return ok;
}

// Rank 0 syncs even with no units of its own, as it wrote the header.
static void commit(driver *d) {
  airy_scheduler *scheduler = &d->scheduler;
  if (scheduler->written == scheduler->synced && scheduler->finished_count == d->marked) return;
  double began_s = airy_clock_s();
  airy_err err;
  bool synced = sync_writes(d);
  airy_scheduler_exchange(scheduler, 0, 0);
  if (synced && d->sink->mark && scheduler->finished_count > d->marked && seal(d))
    attempt(d, d->sink->mark(d->sink->self, scheduler->finished, &err), &err);
  d->marked = scheduler->finished_count;
  d->commit_cost_s = airy_clock_s() - began_s;
  d->commit_at_s = airy_next_commit_s(d->commit_cost_s);
}

static bool may_leave(driver *d) {
  airy_scheduler *scheduler = &d->scheduler;
  if (!airy_scheduler_drained(scheduler) || !airy_workers_idle(d->workers)) return false;
  if (scheduler->written > scheduler->synced) sync_writes(d);
  return airy_scheduler_leave(scheduler);
}

// `unaided` means that OpenMP gave no other thread, as inside a caller's parallel region.
static void coordinate(driver *d, bool unaided) {
  airy_scheduler *scheduler = &d->scheduler;
  for (;;) {
    look_for_stop(d);
    bool wrote = write_one(d);
    if (airy_clock_s() >= d->commit_at_s) commit(d);
    feed(d);
    bool leaving = may_leave(d);
    airy_ctx_progress(d->ctx, scheduler->written_by_all, scheduler->units);
    if (leaving) break;
    if (unaided) airy_workers_help(d->workers, look_for_stop, d);
    if (!wrote) airy_workers_wait(d->workers, airy_scheduler_patience_s(scheduler));
  }
  airy_err err;
  attempt(d, airy_workers_failure(d->workers, &err), &err);
  airy_workers_dismiss(d->workers);
  if (airy_comm_rank(d->ctx->comm) == 0 && scheduler->finished_count < scheduler->units) commit(d);
}

int airy_run(airy_ctx *ctx, const airy_work *work, void *job, const airy_plan *plan,
             const bool *finished, const airy_sink *sink, airy_err *err) {
  if (plan->together) return airy_run_together(ctx, work, job, plan, finished, sink, err);
  airy_pool pool = {0};
  driver d = {.ctx = ctx, .sink = sink, .commit_at_s = airy_next_commit_s(0), .err = err};
  airy_workers_size size = {0};
  int rc = airy_workers_fit(ctx, plan, &size, err);
  if (!rc && work->start) rc = work->start(job, ctx, err);
  if (!rc) rc = airy_workers_create(work, job, plan, ctx->device.gpu, size, &d.workers, err);
  if (!rc)
    rc = airy_scheduler_init(&d.scheduler, ctx->comm, plan->units, finished, sink->checksums, &pool,
                             err);
  TRY(airy_agree(ctx->comm, rc, err));
  d.marked = d.scheduler.finished_count;
  if (size.workers > 1 && omp_get_thread_limit() <= size.workers)
    airy_warn(&ctx->log,
              "OMP_THREAD_LIMIT is %d, but %d computing threads need one more to serve them",
              omp_get_thread_limit(), size.workers);
#pragma omp parallel num_threads(size.workers + 1)
  {
    if (omp_get_thread_num() == 0)
      coordinate(&d, omp_get_num_threads() == 1);
    else
      airy_workers_work(d.workers, omp_get_thread_num() - 1);
  }
  airy_workers_add_stages(d.workers, &ctx->stages);
  TRY(airy_agree(ctx->comm, d.rc, err));
  int64_t count = d.scheduler.finished_count;
  airy_comm_broadcast(ctx->comm, &count, sizeof count);
  NEED(count == plan->units, AIRY_ESTOPPED, "stopped with %" PRId64 " of %" PRId64 " units done",
       count, plan->units);
done:
  airy_workers_free(d.workers);
  if (work->finish) work->finish(job);
  airy_pool_free(&pool);
  return rc;
}
