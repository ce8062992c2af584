// A model, its times and its plan: the workload that the driver runs.
//
// The driver's unit is a tile of times and channels, whose result is
// [time][baseline][channel][product][re, im] in double. Piece p of P takes every P-th block of the
// catalogue, so that pieces see equal shares of the sky above the horizon.
#pragma once

#include "run/work.h"
#include "vis/kernels.h"

enum { AIRY_VIS_COORDINATES = AIRY_STAGE_OWN, AIRY_VIS_BEAM, AIRY_VIS_PHASOR, AIRY_VIS_PRODUCT };

// The order of airy_plan.choices, which state files store.
enum {
  AIRY_VIS_SCHEME,
  AIRY_VIS_TILE_TIMES,
  AIRY_VIS_TILE_CHANNELS,
  AIRY_VIS_PIECES,
  AIRY_VIS_BATCH_BLOCKS, // blocks of directions that are held, to serve all of a tile's channels
  AIRY_VIS_TABULATE      // a worker sums each channel's beam planes into one, before lookups
};

typedef struct {
  airy_pool pool; // holds the model
  airy_vis_model model;
  int64_t times;
  const double *utc_jd;

  airy_pool plan_pool;
  int64_t choices[AIRY_PLAN_CHOICES];
  airy_vis_scheme scheme;
  airy_precision precision;
  const airy_vis_sky_kernels *sky_kernels;
  const airy_vis_sum_kernels *sum_kernels;
} airy_vis_job;

typedef struct {
  int64_t first_time, times, first_channel, channels;
} airy_vis_tile;

extern const airy_work airy_vis_work;

// Frees what the job holds, but not the job.
void airy_vis_job_clear(airy_vis_job *job);

airy_vis_tile airy_vis_tile_of(const airy_vis_job *job, int64_t unit);

static inline int64_t airy_vis_tile_reals(const airy_vis_model *model, int64_t times,
                                          int64_t channels) {
  return times * channels * model->baselines * model->products * 2;
}

// For a job that has adopted a plan: the cost model's seconds on one core.
double airy_vis_estimate_s(const airy_vis_job *job);

// The parts of airy_vis_work. `airy_vis_size` is `adopt` for a scheme that is already built.
int airy_vis_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
int airy_vis_size(const airy_vis_job *job, airy_plan *plan, airy_err *err);
int airy_vis_equip(const void *self, airy_worker *worker, airy_err *err);
int airy_vis_run(const void *self, airy_worker *worker, int64_t unit, int64_t index,
                 const void *input, void *result, airy_err *err);

// The doubles of a channel's beam tables.
int64_t airy_vis_table_size(const airy_vis_model *model);
