#include "integrate/batch.h"

#include <string.h>

#include "core/base.h"
#include "integrate/overflow.h"
#include "io/hdf5/handles.h"

typedef struct {
  const airy_integrate_job *job;
  int64_t detectors;
  void **scratch; // [detector], the device's
  void *input;
  airy_integrate_row_sums *sums; // [row][bin]
} workspace;

static int64_t frames_bytes(const airy_integrate_job *job) {
  return airy_round_up(2 * job->batch * (int64_t)sizeof(airy_frame), AIRY_CACHE_LINE);
}

int64_t airy_integrate_input_bytes(const airy_integrate_job *job) {
  return frames_bytes(job) + job->batch * (job->fetch_bytes[0] + job->fetch_bytes[1]);
}

int airy_integrate_load(const airy_integrate_job *job, int64_t first, int64_t count, void *input,
                        airy_err *err) {
  int rc = AIRY_OK;
  char *room = (char *)input + frames_bytes(job);
  for (int kind = 0; kind < airy_integrate_kinds(job); kind++)
    for (int64_t i = 0; i < count; i++, room += job->fetch_bytes[kind]) {
      airy_frame *frame = (airy_frame *)input + kind * job->batch + i;
      *frame = job->rows[kind].frame[first + i];
      TRY(airy_frames_fetch(job->rows[kind].source, frame, room, err));
    }
done:
  return rc;
}

static int allocate(const airy_integrate_job *job, airy_pool *pool, workspace *w, airy_err *err) {
  int rc = AIRY_OK;
  int64_t input_bytes = 0;
  char *input;
  if (!job->adds) goto done;
  for (const airy_integrate_job *d = job; d; d = d->next)
    input_bytes = airy_max(input_bytes, airy_integrate_input_bytes(d));
  ALLOC(pool, input, input_bytes);
  w->input = input;
  if (airy_integrate_parts(job) == 1)
    ALLOC_HUGE(pool, w->sums, job->unit_rows * job->model.weights.bins);
done:
  return rc;
}

int64_t airy_integrate_worker_bytes(const airy_integrate_job *job) {
  airy_pool pool = {.measuring = true};
  allocate(job, &pool, &(workspace){0}, &(airy_err){""});
  int64_t moving_bytes = 0;
  for (const airy_integrate_job *d = job; d; d = d->next)
    if (d->poses && d->device != &airy_integrate_cpu_direct)
      moving_bytes = airy_max(moving_bytes, d->frame_weights_bytes);
  return pool.bytes + moving_bytes;
}

static void release(void *self) {
  const workspace *w = self;
  void **scratch = w->scratch;
  for (const airy_integrate_job *d = w->job; d; d = d->next) d->device->release(*scratch++);
}

int airy_integrate_equip(const airy_integrate_job *job, airy_worker *worker, airy_err *err) {
  int rc;
  workspace *w;
  ALLOC(&worker->pool, w, 1);
  w->job = job;
  w->detectors = airy_integrate_detectors(job);
  ALLOC(&worker->pool, w->scratch, w->detectors);
  TRY(allocate(job, &worker->pool, w, err));
  void **scratch = w->scratch;
  for (const airy_integrate_job *d = job; d; d = d->next)
    TRY(d->device->equip(d, worker, scratch++, err));
  worker->scratch = w;
  worker->release = release;
done:
  return rc;
}

// A batch of one frame, under a job of its own that lasts no longer.
static int run_at_pose(const airy_integrate_piece *p, airy_err *err) {
  int rc;
  airy_integrate_job own = *p->job;
  airy_integrate_piece piece = *p;
  airy_ctx ctx = {.device = own.ctx->device,
                  .settings.threads = 1,
                  .cpu_level = own.cpu_level,
                  .memory_share_bytes = own.ctx->memory_share_bytes};
  own.pool = (airy_pool){0};
  own.next = NULL;
  piece.job = &own;
  airy_integrate_geometry_place(&own.model.geometry, own.poses[p->batch.first]);
  if (own.device == &airy_integrate_cpu_direct) return own.device->run(&piece, err);
  TRY(airy_integrate_model_weigh(&ctx, &own.model, NULL, &own.pool, err));
  TRY(airy_integrate_start_device(&own, &ctx, err));
  TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_WEIGHTS, err));
  rc = own.device->run(&piece, err);
done:
  if (rc && p->worker->stream) airy_stream_sync(p->worker->stream, &(airy_err){""});
  airy_integrate_job_clear(&own);
  return rc;
}

static int run_batch(airy_integrate_piece *p, const airy_frame *frames, airy_err *err) {
  const airy_integrate_job *job = p->job;
  p->frame[AIRY_INTEGRATE_VALUES] = frames;
  p->frame[AIRY_INTEGRATE_VARIANCES] = airy_integrate_kinds(job) == 2 ? frames + job->batch : NULL;
  memset(p->batch.fault, AIRY_FRAME_SOUND, p->batch.frames);
  if (!job->poses) return job->device->run(p, err);
  if (!frames->fault) return run_at_pose(p, err);
  return airy_integrate_reject(p, 0, frames->fault, err); // it may have no pose
}

static int run_rows(const airy_integrate_job *job, airy_worker *worker,
                    const airy_integrate_share *share, const void *input, airy_err *err) {
  int rc;
  int64_t bins = job->model.weights.bins;
  airy_integrate_piece p = {.job = job,
                            .worker = worker,
                            .scratch = *((const workspace *)worker->scratch)->scratch,
                            .batch = {.first = share->first_frame,
                                      .frames = (int)share->frames,
                                      .results = share->results,
                                      .fault = share->fault}};
  TRY(run_batch(&p, input, err));
  if (airy_worker_abandoned(worker)) goto done;
  for (int64_t i = 0; i < share->frames; i++)
    if (share->fault[i])
      airy_integrate_spoil_row(&share->results, i, bins);
    else
      TRY(airy_integrate_check_row(&share->results, i, bins, "frame", share->first_frame + i, err));
done:
  return rc;
}

static int load_on_worker(const airy_integrate_piece *p, void *input, airy_err *err) {
  if (!p->job->fetch_bytes[0] && !p->job->fetch_bytes[1])
    return airy_integrate_load(p->job, p->batch.first, p->batch.frames, input, err);
  pthread_mutex_lock(p->job->fetching); // a fetch lends the lock of HDF5 to its threads
  airy_h5_host host = airy_h5_enter();
  int rc = airy_integrate_load(p->job, p->batch.first, p->batch.frames, input, err);
  airy_h5_leave(host);
  pthread_mutex_unlock(p->job->fetching);
  return rc ? rc : airy_worker_lap(p->worker, AIRY_STAGE_READ, err);
}

// Adds the share's frames of the detector with this number to their rows' sums, in order.
static int add_detector(const airy_integrate_job *job, int64_t number, airy_worker *worker,
                        const airy_integrate_share *share, airy_integrate_row_sums *sums,
                        airy_err *err) {
  int rc = AIRY_OK;
  const workspace *w = worker->scratch;
  uint8_t fault[AIRY_INTEGRATE_MOST_BATCH];
  airy_integrate_piece p = {.job = job, .worker = worker, .scratch = w->scratch[number]};
  for (int64_t at = 0; at < share->frames && !airy_worker_abandoned(worker); at += job->batch) {
    p.batch =
        (airy_integrate_batch_results){.first = share->first_frame + at,
                                       .frames = (int)airy_min(job->batch, share->frames - at),
                                       .fault = fault};
    for (int lane = 0; lane < p.batch.frames; lane++)
      p.row_sums[lane] = sums + (at + lane) / airy_integrate_merge(job) * job->model.weights.bins;
    TRY(load_on_worker(&p, w->input, err));
    TRY(run_batch(&p, w->input, err));
    for (int lane = 0; lane < p.batch.frames; lane++)
      share->fault[(at + lane) * w->detectors + number] = fault[lane];
  }
done:
  return rc;
}

int airy_integrate_run(const airy_integrate_job *job, airy_worker *worker,
                       const airy_integrate_share *share, const void *input, airy_err *err) {
  if (!job->adds) return run_rows(job, worker, share, input, err);
  int rc = AIRY_OK;
  airy_integrate_row_sums *sums = share->part ? share->part : ((workspace *)worker->scratch)->sums;
  int64_t number = 0;
  memset(sums, 0, share->rows * job->model.weights.bins * sizeof *sums);
  for (const airy_integrate_job *d = job; d; d = d->next)
    TRY(add_detector(d, number++, worker, share, sums, err));
  if (share->part || airy_worker_abandoned(worker)) goto done;
  TRY(airy_integrate_divide_sums(job, sums, share, err));
  rc = airy_worker_lap(worker, AIRY_INTEGRATE_STAGE_FINISH, err);
done:
  return rc;
}
