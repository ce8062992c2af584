// One rank's worker threads, the units they are on, and their buffers.
// Workers call airy_crew_work; everything else is for the main thread.
#pragma once

#include "run/work.h"

typedef struct {
  int workers, results, inputs; // how many of each
  int64_t bytes, device_bytes;
} airy_crew_size;

// --memory, or without it what a rank's share leaves beside all that the process holds already.
int64_t airy_crew_budget(const airy_ctx *ctx);

// As many workers as threads and memory allow, or two for a GPU. AIRY_EINPUT if not even one fits.
int airy_crew_fit(const airy_ctx *ctx, const airy_plan *plan, airy_crew_size *size, airy_err *err);

typedef struct airy_crew airy_crew;

// Borrows its arguments. Free *out even after a failure, once no thread is working.
int airy_crew_create(const airy_work *work, const void *job, const airy_plan *plan, airy_gpu *gpu,
                     airy_crew_size size, airy_crew **out, airy_err *err);
void airy_crew_free(airy_crew *crew);

// Adds the workers' timers to `stages`.
void airy_crew_add_stages(const airy_crew *crew, airy_stages *stages);

// Computes pieces as worker `index` until the crew is dismissed.
void airy_crew_work(airy_crew *crew, int index);

// Computes at most one piece on the main thread, which calls `look_up` now and then meanwhile.
void airy_crew_help(airy_crew *crew, void (*look_up)(void *self), void *self);

// Workers drop their pieces and return. Finished units can still be taken.
void airy_crew_dismiss(airy_crew *crew);

// The units that would occupy idle workers, and the further ones that would keep a queue.
void airy_crew_wants(airy_crew *crew, int64_t *needed, int64_t *spare);

// Queues a unit and loads its input, unless *added comes back false for lack of room.
int airy_crew_add(airy_crew *crew, int64_t unit, airy_stages *stages, bool *added, airy_err *err);

// A finished unit's result, or NULL. Release it once it is written.
void *airy_crew_finished(airy_crew *crew, int64_t *unit);
void airy_crew_release(airy_crew *crew, int64_t unit);

// True when no unit is under way or waits to be taken.
bool airy_crew_idle(airy_crew *crew);

// The first failure of any worker.
int airy_crew_failure(airy_crew *crew, airy_err *err);

// Sleeps until a piece has ended since the last call, or the time is up.
void airy_crew_wait(airy_crew *crew, double seconds);
