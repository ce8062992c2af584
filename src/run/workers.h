// One rank's worker threads, the units they are on, and their buffers.
// Workers call airy_workers_work; everything else is for the main thread.
#pragma once

#include "run/work.h"

typedef struct {
  int workers, results, inputs; // how many of each
  int64_t bytes, device_bytes;
} airy_workers_size;

// --memory, or without it what a rank's share leaves beside all that the process holds already.
int64_t airy_workers_budget(const airy_ctx *ctx);

// As many workers as threads and memory allow, or two for a GPU. AIRY_EINPUT if not even one fits.
int airy_workers_fit(const airy_ctx *ctx, const airy_plan *plan, airy_workers_size *size,
                     airy_err *err);

typedef struct airy_workers airy_workers;

// Borrows its arguments. Free *out even after a failure, once no thread is working.
int airy_workers_create(const airy_work *work, const void *job, const airy_plan *plan,
                        airy_gpu *gpu, airy_workers_size size, airy_workers **out, airy_err *err);
void airy_workers_free(airy_workers *workers);

// Adds the workers' timers to `stages`.
void airy_workers_add_stages(const airy_workers *workers, airy_stages *stages);

// Computes pieces as worker `index` until they are dismissed.
void airy_workers_work(airy_workers *workers, int index);

// Computes at most one piece on the main thread, which calls `look_for_stop` now and then
// meanwhile.
void airy_workers_help(airy_workers *workers, void (*look_for_stop)(void *self), void *self);

// Workers drop their pieces and return. Finished units can still be taken.
void airy_workers_dismiss(airy_workers *workers);

// The units that would occupy idle workers, and the further ones that would keep a queue.
void airy_workers_wants(airy_workers *workers, int64_t *needed, int64_t *spare);

// Queues a unit and loads its input, unless *added comes back false for lack of room.
int airy_workers_add(airy_workers *workers, int64_t unit, airy_stages *stages, bool *added,
                     airy_err *err);

// A finished unit's result, or NULL. Release it once it is written.
void *airy_workers_finished(airy_workers *workers, int64_t *unit);
void airy_workers_release(airy_workers *workers, int64_t unit);

// True when no unit is under way or waits to be taken.
bool airy_workers_idle(airy_workers *workers);

// The first failure of any worker.
int airy_workers_failure(airy_workers *workers, airy_err *err);

// Sleeps until a piece has ended since the last call, or the time is up.
void airy_workers_wait(airy_workers *workers, double seconds);
