// What a computing thread has of its own: memory, timers, and on a GPU a stream.
#pragma once

#include <stdatomic.h>

#include "core/pool.h"
#include "run/context.h"

enum { AIRY_WORKER_MARKS = 128 };

typedef struct {
  airy_pool pool;
  airy_stream *stream; // NULL on the CPU
  void *scratch;
  void (*release)(void *scratch); // for what it holds outside the pool; may be NULL

  const atomic_bool *abandon;
  void (*look_up)(void *self); // set if this is the main thread, which must still see a stop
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

// workers.c puts these around each piece. The second waits for the stream.
int airy_worker_begin(airy_worker *worker, airy_err *err);
int airy_worker_end(airy_worker *worker, airy_err *err);

void airy_worker_clear(airy_worker *worker);
