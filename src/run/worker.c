#include "run/worker.h"

#include <math.h>

// A stop waits for what is queued on a GPU, so a worker queues about this much.
static const double queue_s = 0.25;
enum { LEAST_MARKS = 4 };

bool airy_worker_abandoned(const airy_worker *worker) {
  if (worker->look_for_stop) worker->look_for_stop(worker->self);
  return worker->abandon && atomic_load_explicit(worker->abandon, memory_order_relaxed);
}

static int add_mark(airy_worker *worker, int stage, airy_err *err) {
  int rc;
  airy_event **mark = &worker->mark[worker->marks];
  if (!*mark) TRY(airy_event_create(worker->stream, mark, err));
  TRY(airy_event_record(worker->stream, *mark, err));
  worker->stage_of[worker->marks++] = stage;
done:
  return rc;
}

int airy_worker_begin(airy_worker *worker, airy_err *err) {
  worker->clock_s = airy_clock_s();
  worker->marks = 0;
  return worker->stream ? add_mark(worker, 0, err) : AIRY_OK;
}

int airy_worker_ready(airy_worker *worker, airy_gpu *gpu, airy_worker_equip *equip, const void *job,
                      airy_err *err) {
  int rc;
  if (gpu && !worker->stream) TRY(airy_stream_create(gpu, &worker->stream, err));
  if (equip && !worker->scratch) TRY(equip(job, worker, err));
  rc = airy_worker_begin(worker, err);
done:
  return rc;
}

int airy_worker_end(airy_worker *worker, airy_err *err) {
  int rc = worker->stream ? airy_stream_sync(worker->stream, err) : AIRY_OK;
  double slowest_s = 0;
  for (int i = 1; !rc && i < worker->marks; i++) {
    double seconds = 0;
    rc = airy_event_seconds(worker->stream, worker->mark[i - 1], worker->mark[i], &seconds, err);
    worker->stages.calls[worker->stage_of[i]]++;
    worker->stages.seconds[worker->stage_of[i]] += seconds;
    slowest_s = fmax(slowest_s, seconds);
  }
  // Grows by steps, as the next stages may be slower than these were.
  worker->most_marks = (int)fmin(queue_s / (slowest_s + 1e-9),
                                 fmin(2 * worker->most_marks + LEAST_MARKS, AIRY_WORKER_MARKS));
  worker->marks = 0;
  return rc;
}

int airy_worker_lap(airy_worker *worker, int stage, airy_err *err) {
  int rc = AIRY_OK;
  if (!worker->stream) {
    airy_stage_lap(&worker->stages, stage, &worker->clock_s);
    goto done;
  }
  TRY(add_mark(worker, stage, err));
  if (worker->marks < LEAST_MARKS || worker->marks < worker->most_marks) goto done;
  TRY(airy_worker_end(worker, err));
  rc = add_mark(worker, 0, err);
done:
  return rc;
}

void airy_worker_clear(airy_worker *worker) {
  if (worker->release) worker->release(worker->scratch);
  airy_stream_free(worker->stream);
  airy_pool_free(&worker->pool);
  *worker = (airy_worker){0};
}
