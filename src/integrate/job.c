#include "integrate/job.h"

#include <math.h>

#include "core/base.h"
#include "integrate/batch.h"
#include "run/workers.h"

// Frames that are unpacked whole take long anyway, and lose little in a smaller batch.
enum { MOST_BATCH_BYTES = 256 << 20 };

// A unit of merged rows is about so long, so that most of its batches are full.
enum { MERGED_UNIT_FRAMES = 128 };

static const double weights_s = 2e-8; // for a pixel

int64_t airy_integrate_fetch_room(const airy_ctx *ctx) {
  return (ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes) / 4;
}

static const airy_integrate_device *device_for(const airy_integrate_job *job, const airy_ctx *ctx) {
  if (ctx->device.gpu) return &airy_integrate_gpu;
  bool needs_matrix =
      airy_integrate_is_robust(&job->model) || job->model.setup.errors == AIRY_ERRORS_AZIMUTHAL;
  return job->poses && !needs_matrix ? &airy_integrate_cpu_direct : &airy_integrate_cpu;
}

// Returns the most that one frame holds while it is read.
static int64_t size_readers(airy_integrate_job *job, const airy_ctx *ctx) {
  job->device = device_for(job, ctx);
  job->cpu_level = ctx->cpu_level;
  job->precision = ctx->settings.precision;
  job->threads = ctx->settings.threads;
  job->reader_bytes = 0;
  job->budget_bytes = airy_workers_budget(ctx);
  job->room_bytes = airy_integrate_fetch_room(ctx);
  int64_t held = 0;
  for (int kind = 0; kind < airy_integrate_kinds(job); kind++) {
    int64_t fetch = 0, reader = 0, unpacked = 0;
    for (const airy_frame *f = job->rows[kind].frame; f < job->rows[kind].frame + job->frames;
         f++) {
      if (f->fault) continue;
      fetch = airy_max(fetch, airy_frames_fetch_bytes(f));
      reader = airy_max(reader, airy_frame_reader_bytes(f));
      if (f->needs_fetch && (f->gzipped || f->storage == AIRY_STORED_HDF5)) unpacked = fetch;
    }
    job->fetch_bytes[kind] = airy_round_up(fetch, AIRY_CACHE_LINE);
    job->keeps[kind] = unpacked;
    job->reader_bytes += reader;
    held += reader + 4 * unpacked; // several batches are fetched ahead
  }
  return held;
}

// Sources keep what they can in half of the memory that one unit leaves. Returns all that they
// hold.
static int64_t give_sources_room(const airy_integrate_job *job, const airy_plan *plan) {
  int64_t left = job->budget_bytes - plan->worker_bytes - plan->result_bytes - plan->input_bytes -
                 plan->device_worker_bytes;
  int64_t held = 0, sources = airy_integrate_kinds(job) * airy_integrate_detectors(job);
  for (const airy_integrate_job *d = job; d; d = d->next)
    for (int kind = 0; kind < airy_integrate_kinds(d); kind++)
      if (d->keeps[kind]) held += d->rows[kind].source->chunk_bytes;
  int64_t room = airy_min((left - held) / 2, job->room_bytes);
  for (const airy_integrate_job *d = job; d; d = d->next)
    for (int kind = 0; kind < airy_integrate_kinds(d); kind++) {
      if (!d->keeps[kind]) continue;
      d->rows[kind].source->room_bytes = airy_max(room / sources, 1);
      held += d->rows[kind].source->room_bytes;
    }
  return held;
}

static void measure_detector(const airy_integrate_job *job, airy_plan *plan) {
  airy_plan own = {0};
  job->device->measure(job, &own);
  plan->worker_bytes += own.worker_bytes;
  plan->device_bytes += job->poses ? 0 : own.device_bytes;
  plan->device_worker_bytes += own.device_worker_bytes + (job->poses ? 2 * own.device_bytes : 0);
  plan->device_buffer_bytes = airy_max(plan->device_buffer_bytes, own.device_buffer_bytes);
  plan->seconds += own.seconds;
  if (job->poses)
    plan->seconds += weights_s * (double)job->frames * (double)job->model.weights.pixels;
}

static void measure(airy_integrate_job *job, int64_t batch, int64_t unit_rows, airy_plan *plan) {
  for (airy_integrate_job *d = job; d; d = d->next) {
    d->batch = batch;
    d->unit_rows = job->adds ? unit_rows : batch;
  }
  *plan = (airy_plan){
      .choices =
          {[AIRY_INTEGRATE_BATCH] = batch, [AIRY_INTEGRATE_UNIT_ROWS] = job->adds ? unit_rows : 0},
      .units = airy_integrate_units_in_all(job),
      .pieces = 1,
      .units_per_input = 1,
      .result_bytes = airy_integrate_unit_bytes(job),
      .input_bytes = job->adds ? 0 : airy_integrate_input_bytes(job),
      .worker_bytes = airy_integrate_worker_bytes(job)};
  for (const airy_integrate_job *d = job; d; d = d->next) measure_detector(d, plan);
  plan->loader_bytes = give_sources_room(job, plan);
}

static int64_t most_frames(const airy_integrate_job *job) {
  for (const airy_integrate_job *d = job; d; d = d->next)
    if (d->poses) return 1;
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list is never empty
  return job->device->most_frames(job);
}

static int64_t most_unit_rows(const airy_integrate_job *job, int64_t batch) {
  if (airy_integrate_parts(job) > 1) return 1;
  int64_t merge = airy_integrate_merge(job), rows = 1;
  while (rows * merge % batch && (rows + 1) * merge <= MERGED_UNIT_FRAMES) rows++;
  return rows;
}

static bool fits(const airy_integrate_job *job, const airy_ctx *ctx, const airy_plan *plan) {
  const airy_device *device = &ctx->device;
  int64_t cap =
      ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes / 4;
  bool keeps = false;
  for (const airy_integrate_job *d = job; d; d = d->next)
    keeps |= d->keeps[AIRY_INTEGRATE_VALUES] || d->keeps[AIRY_INTEGRATE_VARIANCES];
  if (keeps) cap /= 2; // they need room too
  int64_t bytes = plan->worker_bytes + plan->result_bytes + plan->input_bytes +
                  (ctx->settings.memory_bytes ? plan->device_worker_bytes : 0);
  return bytes <= cap &&
         plan->device_bytes + 2 * plan->device_worker_bytes <= device->budget_bytes &&
         plan->device_buffer_bytes <= airy_gpu_buffer_limit(device->gpu);
}

// Full batches are quickest, unless they would leave workers idle.
static int choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  airy_integrate_job *job = self;
  int64_t held = airy_max(1, size_readers(job, ctx));
  for (airy_integrate_job *d = job->next; d; d = d->next)
    held = airy_max(held, size_readers(d, ctx));
  int64_t most = most_frames(job), rows = airy_integrate_rows(job);
  if (!ctx->device.gpu) most = airy_clamp(MOST_BATCH_BYTES / held, 1, most);
  int64_t workers = (int64_t)airy_comm_size(ctx->comm) * (ctx->device.gpu ? 1 : job->threads);
  int64_t rounds = airy_div_up(rows, workers * most_unit_rows(job, most));
  int64_t unit_rows = airy_div_up(rows, workers * rounds);
  for (int64_t batch = airy_min(most, unit_rows * airy_integrate_merge(job));; batch--) {
    measure(job, batch, unit_rows, plan);
    if ((batch == 1 && job->unit_rows == 1) || fits(job, ctx, plan)) break;
    unit_rows = airy_max(airy_min(unit_rows, (batch - 1) / airy_integrate_merge(job)), 1);
  }
  (void)err;
  return AIRY_OK;
}

static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_integrate_job *job = self;
  int64_t batch = plan->choices[AIRY_INTEGRATE_BATCH];
  int64_t unit_rows = plan->choices[AIRY_INTEGRATE_UNIT_ROWS];
  for (airy_integrate_job *d = job; d; d = d->next) size_readers(d, ctx);
  NEED_SOUND_PLAN(batch >= 1 && batch <= most_frames(job));
  NEED_SOUND_PLAN(
      !job->adds ||
      (unit_rows >= 1 && unit_rows <= (airy_integrate_parts(job) > 1 ? 1 : MERGED_UNIT_FRAMES)));
  measure(job, batch, unit_rows, plan);
  for (const airy_integrate_job *d = job; d; d = d->next)
    plan->gpu_seconds += d->poses ? INFINITY : airy_integrate_gpu_seconds(d); // the host weighs
done:
  return rc;
}

int airy_integrate_start_device(airy_integrate_job *job, const airy_ctx *ctx, airy_err *err) {
  bool by_bins = ctx->device.gpu || airy_integrate_is_robust(&job->model);
  int rc = by_bins ? airy_integrate_weights_sort(&job->model.weights, &job->pool, err) : AIRY_OK;
  return rc || !job->device->start ? rc : job->device->start(job, ctx, err);
}

static int start(void *self, const airy_ctx *ctx, airy_err *err) {
  int rc = AIRY_OK;
  for (airy_integrate_job *d = self; d; d = d->next) {
    d->ctx = ctx;
    if (d->adds && !d->fetching) {
      d->fetching = airy_pool_alloc(&d->pool, 1, sizeof(pthread_mutex_t));
      HAVE_MEMORY(d->fetching);
      pthread_mutex_init(d->fetching, NULL);
    }
    if (!d->poses) TRY(airy_integrate_start_device(d, ctx, err));
  }
done:
  return rc;
}

static int load(const void *self, int64_t unit, void *input, airy_err *err) {
  airy_integrate_share share = airy_integrate_share_of(self, unit, NULL);
  return airy_integrate_load(self, share.first_frame, share.frames, input, err);
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  return airy_integrate_equip(self, worker, err);
}

static int run(const void *self, airy_worker *worker, int64_t unit, int64_t piece,
               const void *input, void *result, airy_err *err) {
  (void)piece;
  airy_integrate_share share = airy_integrate_share_of(self, unit, result);
  return airy_integrate_run(self, worker, &share, input, err);
}

static int64_t weigh(const void *self, int64_t unit) {
  return airy_integrate_share_of(self, unit, NULL).frames;
}

const airy_work airy_integrate_work = {
    .stage_names =
        (const char *const[]){"decode", "transpose", "product", "finish", "weights", NULL},
    .choose = choose,
    .adopt = adopt,
    .start = start,
    .load = load,
    .equip = equip,
    .run = run,
    .weigh = weigh};

int airy_integrate_offer_skip(airy_err *err) {
  airy_err cause = *err;
  return FAILURE(AIRY_EINPUT, "%s; --skip-bad would give it a row of NaN", cause.text);
}

void airy_integrate_job_clear(airy_integrate_job *job) {
  airy_integrate_leave_gpu(job);
  airy_pool_free(&job->pool);
}
