// A model, its times and its plan: the workload that the driver runs.
//
// The driver's unit is a tile of times and channels, whose result is
// [time][baseline][channel][product][re, im] in double, and then each time's sidereal time.
// Piece p of P takes every P-th part of the catalogue, so that pieces see equal shares of the sky
// above the horizon.
#pragma once

#include "run/work.h"
#include "vis/cpu/nufft.h"
#include "vis/noise.h"

enum {
  AIRY_VIS_COORDINATES = AIRY_STAGE_OWN,
  AIRY_VIS_BEAM,
  AIRY_VIS_PHASOR,
  AIRY_VIS_PRODUCT,
  AIRY_VIS_SPREAD,
  AIRY_VIS_FFT
};

// The order of airy_plan.choices, which state files store.
enum {
  AIRY_VIS_SCHEME, // its second and third bytes are the widths of a NUFFT's windows
  AIRY_VIS_TILE_TIMES,
  AIRY_VIS_TILE_CHANNELS,
  AIRY_VIS_PIECES,
  AIRY_VIS_BATCH_BLOCKS,  // blocks of directions that are held, to serve all of a tile's channels
  AIRY_VIS_TABULATE,      // on the CPU: a worker sums each channel's beam planes into one
  AIRY_VIS_BLOCK_SOURCES, // on a GPU
  AIRY_VIS_SPLITS,        // on a GPU: the parts of a block that are summed side by side
  AIRY_VIS_CHOICES
};
_Static_assert((int)AIRY_VIS_CHOICES <= AIRY_PLAN_CHOICES, "a state file holds no more choices");

typedef struct airy_vis_steps airy_vis_steps;
typedef struct airy_vis_resident airy_vis_resident;

typedef struct {
  airy_pool pool; // holds the model
  airy_vis_model model;
  int64_t times;
  const double *utc_jd;
  airy_vis_noise noise;

  bool compares; // choosing is to estimate both methods, even where one is plainly slower
  double matrix_seconds, nufft_seconds; // those estimates; 0 for a method that does not fit

  airy_pool plan_pool;
  double risen; // the sources that the plan expects above the horizon
  int64_t choices[AIRY_PLAN_CHOICES];
  airy_vis_scheme scheme;
  airy_vis_nufft_plan nufft;
  airy_precision precision;
  bool on_gpu;
  const airy_vis_steps *steps;
  airy_vis_resident *resident;
  const airy_vis_sky_kernels *sky_kernels;
  const airy_vis_sum_kernels *sum_kernels;
  const airy_vis_nufft_kernels *nufft_kernels;
} airy_vis_job;

typedef struct {
  int64_t first_time, times, first_channel, channels;
} airy_vis_tile;

extern const airy_work airy_vis_work;

static inline bool airy_vis_uses_nufft(const airy_vis_job *job) {
  return job->scheme.kind == AIRY_VIS_BY_NUFFT;
}

static inline int64_t airy_vis_nufft_choice(int spreading_width, int reading_width) {
  return AIRY_VIS_BY_NUFFT | spreading_width << 8 | reading_width << 16;
}

// Frees what the job holds, but not the job.
void airy_vis_job_clear(airy_vis_job *job);

airy_vis_tile airy_vis_tile_of(const airy_vis_job *job, int64_t unit);

static inline int64_t airy_vis_tile_reals(const airy_vis_model *model, int64_t times,
                                          int64_t channels) {
  return times * channels * model->baselines * model->products * 2;
}

static inline double *airy_vis_tile_lst_rad(const airy_vis_model *model, airy_vis_tile tile,
                                            double *result) {
  return result + airy_vis_tile_reals(model, tile.times, tile.channels);
}

// Takes a context's device and precision.
void airy_vis_job_aim(airy_vis_job *job, const airy_ctx *ctx);

// Starts the job's NUFFT from its scheme, at its tolerance.
int airy_vis_job_start_nufft(airy_vis_job *job, airy_pool *pool, airy_err *err);

// Fills in a plan from the job's choices and scheme.
void airy_vis_size(const airy_vis_job *job, airy_plan *plan);

// The `choose` of airy_vis_work.
int airy_vis_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
