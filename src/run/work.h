// What a workload tells the driver: how to plan, and how to compute one piece of one unit.
//
// A unit is what ranks are handed, and what is written and resumed. Its result is the sum of its
// pieces, folded in order. Threads take pieces, so that even a lone unit keeps them all busy.
//
// Or all ranks go through the units together, in order, as when they share one array.
#pragma once

#include <math.h>

#include "run/files/checkpoint.h"
#include "run/worker.h"

enum { AIRY_PLAN_CHOICES = 8 };

typedef struct {
  int64_t choices[AIRY_PLAN_CHOICES]; // the workload's own; a resumed run gets them back

  bool together;     // its memory is then one worker's
  bool pins_results; // on a GPU, if there are enough units to repay it
  int most_workers;  // 0 for any number; less if each has threads of its own
  int64_t units, pieces;
  int64_t units_per_input; // consecutive units that share what `load` reads
  int64_t result_bytes, input_bytes, worker_bytes;
  int64_t loader_bytes;                      // that `load` itself holds
  int64_t device_bytes, device_worker_bytes; // on a GPU: for the whole run, and for each worker
  int64_t device_buffer_bytes; // the largest single buffer among those, or of pinned memory
  int64_t scratch_bytes;       // of a solver's scratch file

  // Estimates, by which --device auto chooses. A GPU is one H100, and its time includes what a host
  // of 16 cores does for it. A plan for the CPU gives `gpu_seconds` too, or a bound from below, so
  // that a job which would lose does not pay for opening a card.
  double seconds; // on one core, or on a GPU
  double gpu_seconds;
} airy_plan;

// Tells the plan of buffers that the job will make on a GPU.
static inline void airy_plan_note_buffers(airy_plan *plan, const int64_t *bytes, int count) {
  for (int i = 0; i < count; i++)
    if (bytes[i] > plan->device_buffer_bytes) plan->device_buffer_bytes = bytes[i];
}

// For `adopt`, as the choices may come from a state file.
#define NEED_SOUND_PLAN(ok) \
  NEED(ok, AIRY_EINPUT, "the saved plan is damaged, or from a later version of airy")

typedef struct {
  const char *const *stage_names; // from AIRY_STAGE_OWN on; ends with NULL

  // Makes every choice that affects bits, from the problem, the kind of device and an explicit
  // memory cap. Only a GPU too short of memory for those choices may steer them too. May be NULL.
  int (*choose)(void *job, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
  // Readies the job for plan->choices, and fills in the rest of the plan. May be called again.
  int (*adopt)(void *job, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
  // Around a run, for what stays on a GPU. May be NULL. `finish` follows even a failed `start`.
  int (*start)(void *job, const airy_ctx *ctx, airy_err *err);
  void (*finish)(void *job);
  // On the main thread, which may use HDF5. Not called if input_bytes is 0.
  int (*load)(const void *job, int64_t input, void *data, airy_err *err);

  // Makes worker->scratch, with the worker's pool and stream, before its first piece or unit. May
  // be NULL.
  airy_worker_equip *equip;

  // On worker threads.
  int (*run)(const void *job, airy_worker *worker, int64_t unit, int64_t piece, const void *input,
             void *result, airy_err *err);
  void (*fold)(const void *job, int64_t unit, void *sum, const void *result);

  // Where the job keeps the rank's worker, for a plan that is `together`. The driver gives it its
  // stream, equips it and collects its timers. It lasts until the job calls airy_worker_clear, so
  // that the library's later calls find it ready. NULL if `solve` needs no worker.
  airy_worker *(*rank_worker)(void *job);
  // In place of `load`, `run` and `fold`, for such a plan. It is collective, agrees on failure, and
  // keeps the result in the job for the sink.
  int (*solve)(void *job, airy_ctx *ctx, int64_t unit, const airy_checkpoint *checkpoint,
               airy_err *err);

  // Before a run into files, for a job that keeps some of its own beside its checkpoint. May be
  // NULL.
  void (*take_checkpoint)(void *job, const airy_checkpoint *checkpoint);

  // What a unit adds to the report's resumed_from, such as its frames. NULL: 1.
  int64_t (*weigh)(const void *job, int64_t unit);
} airy_work;

// Where results go. Called on the main thread, by all ranks if they work together.
typedef struct {
  void *self;
  int (*write)(void *self, int64_t unit, void *result, airy_err *err); // may spoil the result
  // All but `write` may be NULL, though for a `together` plan `mark` needs `sync` and `seal`.
  // `written` follows a write that all ranks in it have done well, and `sync` makes this rank's
  // writes last.
  void (*written)(void *self, int64_t unit, const void *result);
  int (*sync)(void *self, airy_err *err);
  // Gives the synced units their checksums. It comes before rank 0 may hear of them, or marks any.
  int (*seal)(void *self, airy_err *err);
  uint64_t *checksums; // [unit]; rank 0 gets those of the others
  // On rank 0: records the units whose writes have lasted.
  int (*mark)(void *self, const bool *finished, airy_err *err);
  airy_checkpoint checkpoint; // a solver's files, if it is to have any
} airy_sink;

// When the next commit is due, on airy_clock_s, after one that has just taken so long.
static inline double airy_next_commit_s(double cost_s) {
  return airy_clock_s() + fmax(1, 20 * cost_s);
}
