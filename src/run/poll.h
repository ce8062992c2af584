// What a solver asks between its iterations: whether to go on, to save a checkpoint, or to stop.
#pragma once

#include "run/worker.h"

// Serves one unit.
typedef struct {
  const airy_ctx *ctx;       // asked for a stop on the main thread; NULL on any other
  const airy_worker *worker; // asked for a stop where ctx is NULL
  const airy_comm *comm;     // of the ranks that share the unit
  int64_t bytes;             // of this rank's part of a checkpoint
  int64_t iterations;        // that the unit takes, for the message; 0 if that is not known
  int (*save)(void *self, airy_err *err); // collective, and agrees on failure
  void *self;

  // What airy_poll_ask remembers. It starts zeroed.
  bool begun;
  int64_t first_iteration;
  double asked_s, save_at_s; // on airy_clock_s
} airy_poll;

// Collective. `iteration` counts those that a checkpoint would now hold. It saves every 10 minutes,
// and when any rank must stop or is `failing`; the last two then return AIRY_ESTOPPED, unless the
// save returns a failure.
int airy_poll_ask(airy_poll *poll, int64_t iteration, bool failing, airy_err *err);
