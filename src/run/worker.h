// What a computing thread has of its own: memory, timers, and on a GPU a stream.
#pragma once

#include <stdatomic.h>

#include "core/pool.h"
#include "run/context.h"

enum { AIRY_WORKER_MARKS = 128 };

typedef struct {
  airy_pool pool;
  airy_stream *stream; // NULL on the CPU
  bool pinned_results; // a piece may download straight into its result
  void *scratch;
  void (*release)(void *scratch); // for what it holds outside the pool; may be NULL

  const atomic_bool *abandon;        // NULL for a rank's worker, whose job asks the context
  void (*look_for_stop)(void *self); // set if this is the main thread, which must still see a stop
  void *self;

  airy_stages stages;
  double clock_s;
  int marks;      // the ends of a GPU's stages, which are timed once it has passed them
  int most_marks; // before it waits for them
  airy_event *mark[AIRY_WORKER_MARKS];
  int stage_of[AIRY_WORKER_MARKS];
} airy_worker;

// A long piece polls this, and returns at once if it is true. Its result is then dropped.
bool airy_worker_abandoned(const airy_worker *worker);

// Charges the work since the last lap to a stage.
int airy_worker_lap(airy_worker *worker, int stage, airy_err *err);

// Starts the timers afresh, so that the time since the last lap goes to no stage.
int airy_worker_begin(airy_worker *worker, airy_err *err);

// Waits for the stream, and adds its laps to the timers. The driver ends each piece or unit so.
int airy_worker_end(airy_worker *worker, airy_err *err);

typedef int airy_worker_equip(const void *job, airy_worker *worker, airy_err *err);

// The driver opens each piece or unit so. It makes the stream and the scratch, if they are not yet
// there, and begins. `gpu` and `equip` may be NULL.
int airy_worker_ready(airy_worker *worker, airy_gpu *gpu, airy_worker_equip *equip, const void *job,
                      airy_err *err);

// Frees all that it holds, and zeroes it.
void airy_worker_clear(airy_worker *worker);
