#include "deconvolve/job.h"

#include <omp.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  airy_deconvolve_job *job;
  int64_t unit;
  const airy_deconvolve_stack_plan *stack_plan;
  int64_t volume;
  const airy_deconvolve_channel *channel;
  airy_box core, box; // without and with the halo
} piece;

static piece find_unit(airy_deconvolve_job *job, int64_t unit) {
  const airy_deconvolve_stack_plan *stack_plan = job->stack_plans;
  for (int64_t left = job->series.count; left > 1; left -= left / 2)
    if (stack_plan[left / 2].first_unit <= unit) stack_plan += left / 2;
  const airy_stack *output = &stack_plan->pair->output;
  int64_t own = unit - stack_plan->first_unit, c = own / output->times / stack_plan->tiles;
  int64_t tile = own / output->times % stack_plan->tiles;
  piece p = {.job = job,
             .unit = unit,
             .stack_plan = stack_plan,
             .volume = own % output->times * output->channels + c,
             .channel = &stack_plan->channels[c],
             .core = airy_tiles_box(output->form.size, stack_plan->tile, tile)};
  p.box = airy_deconvolve_widen(job, stack_plan, p.channel->psf, p.core);
  return p;
}

// Collective over the ranks of the job's method. `ctx` is NULL off the main thread.
static int deconvolve(const piece *p, airy_deconvolve_solver *s, const airy_ctx *ctx,
                      airy_err *err) {
  int rc;
  airy_deconvolve_job *job = p->job;
  const airy_comm *comm = s->method.comm;
  airy_pool pool = {0};
  airy_deconvolve_watch watch = {.ctx = ctx,
                                 .unit = p->unit,
                                 .units = job->units,
                                 .divergence = job->divergence,
                                 .voxels = job->voxels};
  airy_deconvolve_shape shape = {p->channel->psf};
  int64_t resumed_from = 0;
  memcpy(shape.size, p->box.size, sizeof shape.size);
  memcpy(shape.voxel_um, p->stack_plan->pair->output.form.voxel_um, sizeof shape.voxel_um);
  TRY(airy_agree(comm,
                 airy_checkpoint_of_unit(&job->checkpoint, p->unit, &pool, &watch.checkpoint, err),
                 err));
  TRY(airy_deconvolve_shape_to(s, &shape, err));
  TRY(airy_deconvolve_find_mean(p->stack_plan, p->volume, comm, s->method.threads, err));
  s->mean = p->stack_plan->means[p->volume];
  if (s->mean) {
    s->background = fmin(p->channel->background / s->mean, 1e30);
    TRY(airy_agree(comm, airy_deconvolve_load(s, p->stack_plan, p->volume, p->box, err), err));
    TRY(airy_deconvolve_iterate(s, &watch, &resumed_from, err));
  }
#pragma omp atomic
  job->iterations_run += s->method.rank ? 0 : s->method.iterations - resumed_from;
done:
  airy_pool_free(&pool);
  return rc;
}

static int take_result(const piece *p, const airy_deconvolve_solver *s, const airy_view *to,
                       airy_err *err) {
  return airy_err_prefix(airy_deconvolve_result(s, p->box.at, to, err), err, "%s",
                         p->stack_plan->pair->name);
}

static void release(void *solver) {
  if (solver) airy_deconvolve_clear(solver);
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  int rc;
  const airy_deconvolve_job *job = self;
  airy_deconvolve_solver *solver;
  ALLOC(&worker->pool, solver, 1);
  *solver = (airy_deconvolve_solver){.method = job->method, .worker = worker};
  worker->scratch = solver;
  worker->release = release;
done:
  return rc;
}

static int run(const void *self, airy_worker *worker, int64_t unit, int64_t part, const void *input,
               void *result, airy_err *err) {
  (void)part;
  (void)input;
  int rc;
  piece p = find_unit((airy_deconvolve_job *)self, unit);
  airy_view to = airy_pair_result(p.stack_plan->pair, p.volume, p.core, result);
  omp_set_max_active_levels(omp_get_active_level() + 1); // for this worker's own team
  TRY(deconvolve(&p, worker->scratch, NULL, err));
  rc = take_result(&p, worker->scratch, &to, err);
done:
  return rc == AIRY_ESTOPPED ? AIRY_OK : rc; // the driver knows why, and drops the result
}

static airy_worker *rank_worker(void *self) { return &((airy_deconvolve_job *)self)->worker; }

static int solve(void *self, airy_ctx *ctx, int64_t unit, const airy_checkpoint *checkpoint,
                 airy_err *err) {
  (void)checkpoint;
  airy_deconvolve_job *job = self;
  piece p = find_unit(job, unit);
  return deconvolve(&p, job->worker.scratch, ctx, err);
}

// This rank's planes of the core, from the solver, through a band that stays in the cache.
static int write_own(const piece *p, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const airy_deconvolve_solver *s = p->job->worker.scratch;
  const airy_stack *output = &p->stack_plan->pair->output;
  airy_box own = airy_deconvolve_result_box(s), part = p->core;
  int64_t first = p->box.at[AXIS_Z] + own.at[AXIS_Z], band[3],
          room = AIRY_DECONVOLVE_BAND_BYTES / sizeof(float);
  float *values;
  part.at[AXIS_Z] = airy_max(first, p->core.at[AXIS_Z]);
  part.size[AXIS_Z] = airy_max(
      airy_min(first + own.size[AXIS_Z], airy_box_end(&p->core, AXIS_Z)) - part.at[AXIS_Z], 0);
  for (int a = AXIS_X; a >= 0; room /= band[a--]) band[a] = airy_clamp(room, 1, part.size[a]);
  ALLOC(&pool, values, airy_voxels(band));
  for (int64_t i = 0; !rc && i < airy_tiles_count(part.size, band); i++) {
    airy_box box = airy_tiles_box(part.size, band, i);
    for (int a = 0; a < 3; a++) box.at[a] += part.at[a];
    airy_view view = airy_pair_result(p->stack_plan->pair, p->volume, box, values);
    TRY(take_result(p, s, &view, err));
    if (output->path) rc = airy_stack_write(&p->job->writer, output, p->volume, &view, err);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_deconvolve_job_write(void *self, int64_t unit, void *result, airy_err *err) {
  int rc = AIRY_OK;
  airy_deconvolve_job *job = self;
  airy_pool pool = {0};
  airy_checkpoint own;
  piece p = find_unit(job, unit);
  const airy_stack *output = &p.stack_plan->pair->output;
  airy_view view = airy_pair_result(p.stack_plan->pair, p.volume, p.core, result);
  if (!result) TRY(write_own(&p, err));
  if (result && output->path) TRY(airy_stack_write(&job->writer, output, p.volume, &view, err));
  TRY(airy_checkpoint_of_unit(&job->checkpoint, unit, &pool, &own, err));
  if (own.path && !job->method.rank) unlink(own.path);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_deconvolve_job_locate(const airy_deconvolve_job *job, int64_t unit, airy_audit *audit,
                               airy_err *err) {
  piece p = find_unit((airy_deconvolve_job *)job, unit);
  return airy_stack_locate(&p.stack_plan->pair->output, p.volume, p.core, audit, err);
}

int64_t airy_deconvolve_job_result_bytes(const void *job, int64_t unit) {
  piece p = find_unit((airy_deconvolve_job *)job, unit);
  return airy_voxels(p.core.size) * airy_sample_bytes(p.stack_plan->pair->output.form.type);
}

void airy_deconvolve_job_clear(airy_deconvolve_job *job) {
  airy_worker_clear(&job->worker);
  airy_pool_free(&job->series.pool);
  airy_pool_free(&job->pool);
}

static void take_checkpoint(void *self, const airy_checkpoint *checkpoint) {
  ((airy_deconvolve_job *)self)->checkpoint = *checkpoint;
}

static int64_t weigh(const void *self, int64_t unit) {
  (void)unit;
  return ((const airy_deconvolve_job *)self)->method.iterations;
}

const airy_work airy_deconvolve_work = {
    .stage_names = (const char *const[]){"transfer", "planes", "columns", "exchange", NULL},
    .choose = airy_deconvolve_choose,
    .adopt = airy_deconvolve_adopt,
    .equip = equip,
    .run = run,
    .rank_worker = rank_worker,
    .solve = solve,
    .take_checkpoint = take_checkpoint,
    .weigh = weigh};
