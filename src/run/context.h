// What a run has to work with: ranks, threads, memory, callbacks and timers.
#pragma once

#include "core/log.h"
#include "core/machine.h"
#include "gpu/gpu.h"
#include "mpi/comm.h"

// A workload numbers its own stages from AIRY_STAGE_OWN.
enum { AIRY_STAGE_READ, AIRY_STAGE_WRITE, AIRY_STAGE_OWN, AIRY_MOST_STAGES = 16 };

typedef struct {
  double calls[AIRY_MOST_STAGES], seconds[AIRY_MOST_STAGES];
} airy_stages;

// Charges the time since *clock_s to a stage, and moves *clock_s to now.
static inline void airy_stage_lap(airy_stages *stages, int stage, double *clock_s) {
  double now_s = airy_clock_s();
  stages->calls[stage]++;
  stages->seconds[stage] += now_s - *clock_s;
  *clock_s = now_s;
}

static inline void airy_stages_add(airy_stages *sum, const airy_stages *more) {
  for (int stage = 0; stage < AIRY_MOST_STAGES; stage++) {
    sum->calls[stage] += more->calls[stage];
    sum->seconds[stage] += more->seconds[stage];
  }
}

typedef struct {
  const char *kind; // cpu, cuda or opencl
  airy_gpu *gpu;    // NULL on the CPU
  airy_gpu_info info;
  int64_t budget_bytes; // a rank's share of its free memory, the least of all ranks'
  int sharers;          // the most ranks on any one card
  double slowness;      // of auto's slowest card, beside the one that estimates are made for
  bool may_move;        // it is auto's, and has yet to consider a GPU
} airy_device;

typedef struct {
  const airy_comm *comm;
  int node_rank, node_ranks;
  airy_device device;
  airy_settings settings; // with the thread count filled in
  airy_log log;           // silent except on rank 0
  airy_cpu_level cpu_level;
  int64_t memory_share_bytes; // this rank's part of its node
  double stop_at_s;           // on airy_clock_s; 0 for never
  airy_stages stages;         // summed over this rank's threads
} airy_ctx;

extern const char *const airy_precision_names[];

// Collective. It starts on the CPU, and holds nothing until run/device.h opens another device.
int airy_ctx_init(airy_ctx *ctx, const airy_comm *comm, const airy_settings *settings,
                  airy_err *err);

// True if this rank has been asked to stop, or must, to have `saving_s` left for saving.
bool airy_ctx_stopping(const airy_ctx *ctx, double saving_s);

// Tells the caller, from rank 0.
void airy_ctx_progress(const airy_ctx *ctx, int64_t done, int64_t total);
