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
  AIRY_VIS_SCHEME, // its next three bytes are a NUFFT's two widths and its rule for boxes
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

// The integration times by which rows are smeared. Zeros unless time smears.
enum { AIRY_VIS_MOST_INTEGRATIONS = 16 };
typedef struct {
  double (*seconds)[AIRY_VIS_MOST_INTEGRATIONS]; // [time][rank], the distinct ones and then zeros
  uint8_t *rank_of;                              // [time][baseline], if `most` is over 1
  int most;                                      // at any one time
  double longest_s;
} airy_vis_integrations;

typedef struct {
  airy_pool pool; // holds the model
  airy_vis_model model;
  int64_t times;
  const double *utc_jd;
  airy_vis_integrations integrations;
  airy_vis_noise noise;

  bool compares; // choosing is to estimate both methods, even where one is plainly slower
  double matrix_seconds, nufft_seconds; // those estimates; 0 for a method that does not fit

  airy_pool plan_pool;
  int64_t choices[AIRY_PLAN_CHOICES];
  airy_vis_scheme scheme; // has only its kind if that is the direct sum
  airy_vis_scheme direct; // zeros unless some sky may be summed directly
  airy_vis_nufft_plan nufft;
  airy_precision precision;
  bool on_gpu;
  const airy_vis_steps *steps;
  airy_vis_resident *resident;
  const airy_vis_sky_kernels *sky_kernels;
  const airy_vis_antenna_kernels *antenna_kernels;
  const airy_vis_direct_kernels *direct_kernels;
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

static inline int64_t airy_vis_nufft_choice(int spreading_width, int reading_width,
                                            airy_vis_box_rule rule) {
  return AIRY_VIS_BY_NUFFT | spreading_width << 8 | reading_width << 16 | (int)rule << 24;
}

static inline bool airy_vis_sums_directly(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  if (airy_vis_uses_nufft(job)) return !airy_vis_nufft_takes(job->nufft.rule, sky);
  return job->scheme.kind == AIRY_VIS_DIRECT || sky->shapes;
}

bool airy_vis_sums_any_directly(const airy_vis_job *job);

// A tile's input holds the screen's planes, each streamed sky's, and the gains. These give where
// one starts, in doubles. Times and channels count within the tile.
static inline int64_t airy_vis_screen_start(const airy_vis_job *job, int64_t time) {
  return airy_times(time, airy_vis_screen_reals(&job->model.ionosphere));
}
int64_t airy_vis_sky_start(const airy_vis_job *job, const airy_vis_sky_model *sky);
int64_t airy_vis_gains_start(const airy_vis_job *job, int64_t time, int64_t channel);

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
int airy_vis_job_start_nufft(airy_vis_job *job, airy_vis_box_rule rule, airy_pool *pool,
                             airy_err *err);

// Arranges the job's direct sum.
int airy_vis_job_start_direct(airy_vis_job *job, airy_pool *pool, airy_err *err);

// Fills in a plan from the job's choices and scheme.
void airy_vis_size(const airy_vis_job *job, airy_plan *plan);

// The `choose` of airy_vis_work.
int airy_vis_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
