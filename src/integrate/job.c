#include "integrate/job.h"

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "run/workers.h"

// Frames that are unpacked whole take long anyway, and lose little in a smaller batch.
enum { MOST_BATCH_BYTES = 256 << 20, CACHE_LINE = 64 };

static int kinds_of(const airy_integrate_job *job) {
  return job->model.setup.errors == AIRY_ERRORS_VARIANCE ? 2 : 1;
}

static int64_t bytes_per_bin(const airy_integrate_job *job) {
  return (job->keeps_sums ? 3 * 8 : 0) + (job->model.setup.errors ? 2 * 4 : 4);
}

airy_integrate_batch_results airy_integrate_batch(const airy_integrate_job *job, int64_t unit,
                                                  void *result) {
  airy_integrate_batch_results batch = {
      .first = unit * job->batch,
      .frames = (int)airy_min(job->batch, job->frames - unit * job->batch)};
  int64_t plane = batch.frames * job->model.weights.bins;
  double *sums = result;
  float *curves = (float *)(sums + (job->keeps_sums ? 3 * plane : 0));
  batch.results = (airy_integrate_results){
      .intensity = curves, .errors = job->model.setup.errors ? curves + plane : NULL};
  if (job->keeps_sums) {
    batch.results.sum_signal = sums;
    batch.results.sum_normalization = sums + plane;
    batch.results.count = sums + 2 * plane;
  }
  batch.fault = (uint8_t *)result + plane * bytes_per_bin(job);
  return batch;
}

int64_t airy_integrate_fetch_room(const airy_ctx *ctx) {
  return (ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes) / 4;
}

// Returns the most that one frame holds while it is read.
static int64_t size_readers(airy_integrate_job *job, const airy_ctx *ctx) {
  job->device = ctx->device.gpu ? &airy_integrate_gpu : &airy_integrate_cpu;
  job->cpu_level = ctx->cpu_level;
  job->precision = ctx->settings.precision;
  job->threads = ctx->settings.threads;
  job->reader_bytes = 0;
  job->budget_bytes = airy_workers_budget(ctx);
  job->room_bytes = airy_integrate_fetch_room(ctx);
  int64_t held = 0;
  for (int kind = 0; kind < kinds_of(job); kind++) {
    int64_t fetch = 0, reader = 0, unpacked = 0;
    for (const airy_frame *f = job->rows[kind].frame; f < job->rows[kind].frame + job->frames;
         f++) {
      if (f->fault) continue;
      fetch = airy_max(fetch, airy_frames_fetch_bytes(f));
      reader = airy_max(reader, airy_frame_reader_bytes(f));
      if (f->needs_fetch && (f->gzipped || f->storage == AIRY_STORED_HDF5)) unpacked = fetch;
    }
    job->fetch_bytes[kind] = airy_round_up(fetch, CACHE_LINE);
    job->keeps[kind] = unpacked;
    job->reader_bytes += reader;
    held += reader + 4 * unpacked; // several batches are fetched ahead
  }
  return held;
}

static int64_t frames_bytes(const airy_integrate_job *job) {
  return airy_round_up(2 * job->batch * (int64_t)sizeof(airy_frame), CACHE_LINE);
}

// Sources keep what they can in half of the memory that one unit leaves. Returns all that they
// hold.
static int64_t give_sources_room(const airy_integrate_job *job, const airy_plan *plan) {
  int64_t left = job->budget_bytes - plan->worker_bytes - plan->result_bytes - plan->input_bytes -
                 plan->device_worker_bytes;
  int64_t held = 0;
  for (int kind = 0; kind < kinds_of(job); kind++)
    if (job->keeps[kind]) held += job->rows[kind].source->chunk_bytes;
  int64_t room = airy_min((left - held) / 2, job->room_bytes);
  for (int kind = 0; kind < kinds_of(job); kind++) {
    if (!job->keeps[kind]) continue;
    job->rows[kind].source->room_bytes = airy_max(room / kinds_of(job), 1);
    held += job->rows[kind].source->room_bytes;
  }
  return held;
}

static void measure(const airy_integrate_job *job, airy_plan *plan) {
  *plan = (airy_plan){
      .choices = {[AIRY_INTEGRATE_BATCH] = job->batch},
      .units = airy_div_up(job->frames, job->batch),
      .pieces = 1,
      .units_per_input = 1,
      .result_bytes = job->batch * (job->model.weights.bins * bytes_per_bin(job) + 1),
      .input_bytes = frames_bytes(job) + job->batch * (job->fetch_bytes[0] + job->fetch_bytes[1])};
  job->device->measure(job, plan);
  plan->loader_bytes = give_sources_room(job, plan);
}

// Full batches are quickest, unless they would leave workers idle.
static int choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  airy_integrate_job *job = self;
  const airy_device *device = &ctx->device;
  int64_t held = size_readers(job, ctx), most = job->device->most_frames(job);
  if (!device->gpu) most = airy_clamp(MOST_BATCH_BYTES / airy_max(held, 1), 1, most);
  int64_t workers = (int64_t)airy_comm_size(ctx->comm) * (device->gpu ? 1 : job->threads);
  int64_t rounds = airy_div_up(job->frames, workers * most);
  int64_t cap =
      ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes / 4;
  if (job->keeps[AIRY_INTEGRATE_VALUES] || job->keeps[AIRY_INTEGRATE_VARIANCES])
    cap /= 2; // they need room too
  for (job->batch = airy_div_up(job->frames, workers * rounds);; job->batch--) {
    measure(job, plan);
    int64_t bytes = plan->worker_bytes + plan->result_bytes + plan->input_bytes +
                    (ctx->settings.memory_bytes ? plan->device_worker_bytes : 0);
    bool fits_device = plan->device_bytes + 2 * plan->device_worker_bytes <= device->budget_bytes &&
                       plan->device_buffer_bytes <= airy_gpu_buffer_limit(device->gpu);
    if (job->batch == 1 || (bytes <= cap && fits_device)) break;
  }
  (void)err;
  return AIRY_OK;
}

static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_integrate_job *job = self;
  size_readers(job, ctx);
  job->batch = plan->choices[AIRY_INTEGRATE_BATCH];
  NEED_SOUND_PLAN(job->batch >= 1 && job->batch <= job->device->most_frames(job));
  measure(job, plan);
  plan->gpu_seconds = airy_integrate_gpu_seconds(job);
done:
  return rc;
}

static int start(void *self, const airy_ctx *ctx, airy_err *err) {
  airy_integrate_job *job = self;
  bool by_bins = ctx->device.gpu || airy_integrate_is_robust(&job->model);
  int rc = by_bins ? airy_integrate_weights_sort(&job->model.weights, &job->pool, err) : AIRY_OK;
  return rc || !job->device->start ? rc : job->device->start(job, ctx, err);
}

// A batch's frames, and then room for those that the main thread must fetch.
static int load(const void *self, int64_t unit, void *data, airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_job *job = self;
  int64_t first = unit * job->batch, count = airy_min(job->batch, job->frames - first);
  char *room = (char *)data + frames_bytes(job);
  for (int kind = 0; kind < kinds_of(job); kind++)
    for (int64_t i = 0; i < count; i++, room += job->fetch_bytes[kind]) {
      airy_frame *frame = (airy_frame *)data + kind * job->batch + i;
      *frame = job->rows[kind].frame[first + i];
      TRY(airy_frames_fetch(job->rows[kind].source, frame, room, err));
    }
done:
  return rc;
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  const airy_integrate_job *job = self;
  return job->device->equip(job, worker, err);
}

static void spoil_row(const airy_integrate_results *r, int64_t first, int64_t bins) {
  for (int64_t at = first; at < first + bins; at++) {
    r->intensity[at] = NAN;
    if (r->errors) r->errors[at] = NAN;
    if (r->count) r->sum_signal[at] = r->sum_normalization[at] = r->count[at] = NAN;
  }
}

static int run(const void *self, airy_worker *worker, int64_t unit, int64_t piece,
               const void *input, void *result, airy_err *err) {
  (void)piece;
  const airy_integrate_job *job = self;
  const airy_frame *frames = input;
  airy_integrate_piece p = {.job = job,
                            .worker = worker,
                            .batch = airy_integrate_batch(job, unit, result),
                            .frame = {frames, kinds_of(job) == 2 ? frames + job->batch : NULL}};
  int64_t bins = job->model.weights.bins;
  memset(p.batch.fault, AIRY_FRAME_SOUND, p.batch.frames);
  int rc = job->device->run(&p, err);
  for (int i = 0; i < p.batch.frames; i++)
    if (p.batch.fault[i]) spoil_row(&p.batch.results, i * bins, bins);
  return rc;
}

static int64_t weigh(const void *self, int64_t unit) {
  const airy_integrate_job *job = self;
  return airy_min(job->batch, job->frames - unit * job->batch);
}

const airy_work airy_integrate_work = {
    .stage_names = (const char *const[]){"decode", "transpose", "product", "finish", NULL},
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
