// The deconvolution of a series of stacks, as work for the driver. A unit is a volume or a tile.
#pragma once

#include "deconvolve/solver.h"
#include "run/work.h"
#include "volume/series.h"

typedef struct {
  const airy_deconvolve_psf *psf;
  int64_t source; // among the set-up's PSFs
  double background;
} airy_deconvolve_channel;

// One input and its output. Its units go by channel, tile and time, so that shapes seldom change.
typedef struct {
  airy_stack_pair *pair;
  airy_deconvolve_channel *channels; // of the output
  double *means;                     // [volume]; NaN until known
  int64_t tile[3], tiles, first_unit;
} airy_deconvolve_stack_plan;

// Starts zeroed.
typedef struct airy_deconvolve_job {
  airy_pool pool;
  const airy_ctx *ctx;
  airy_stack_series series; // an output with neither a path nor memory is dropped
  airy_deconvolve_stack_plan *stack_plans;
  int64_t volumes, halo[3]; // a halo of -1 is twice the PSF's radius
  airy_deconvolve_method method;
  bool streams;       // even if a GPU could hold it all
  const char *change; // NULL, or why airy 0.1.0 gave another result

  bool tiles_only_if_asked;

  int64_t units;
  airy_deconvolve_needs needs; // of the largest unit
  airy_checkpoint checkpoint;
  airy_stack_writer writer;
  airy_worker worker; // the rank's, if the plan is `together`

  // What this rank has done in this run.
  double *divergence, *voxels; // [iteration]
  int64_t iterations_run;
} airy_deconvolve_job;

extern const airy_work airy_deconvolve_work;

// Once the series is there. Checks the set-up but for its image, and prepares its PSFs.
int airy_deconvolve_job_bind(airy_deconvolve_job *job, const airy_deconvolve_setup *setup,
                             airy_err *err);

// A core of that stack's tiles with its halo, as far as the image goes.
airy_box airy_deconvolve_widen(const airy_deconvolve_job *job,
                               const airy_deconvolve_stack_plan *stack_plan,
                               const airy_deconvolve_psf *psf, airy_box core);

// As airy_sink.write.
int airy_deconvolve_job_write(void *self, int64_t unit, void *result, airy_err *err);

// Collective. Takes volume `source` of a stack as this volume of the job's one input, and puts the
// result into the first volume of another.
int airy_deconvolve_job_run_one(const airy_deconvolve_job *bound, const airy_ctx *ctx,
                                int64_t volume, const airy_stack *from, int64_t source,
                                const airy_stack *to, airy_stack_writer *writer, airy_err *err);

// Refuses beforehand a job that airy_deconvolve_job_run_one could not fit on the context's GPU.
int airy_deconvolve_job_check_gpu(const airy_deconvolve_job *bound, const airy_ctx *ctx,
                                  airy_err *err);

// As airy_format's `locate` and `bytes_in_result`.
int airy_deconvolve_job_locate(const airy_deconvolve_job *job, int64_t unit, airy_audit *audit,
                               airy_err *err);
int64_t airy_deconvolve_job_result_bytes(const void *job, int64_t unit);

void airy_deconvolve_job_clear(airy_deconvolve_job *job);

// In plan.c, for airy_work.
int airy_deconvolve_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
int airy_deconvolve_adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);

// How much of its result a rank writes at once, when ranks work together.
enum { AIRY_DECONVOLVE_BAND_BYTES = 2 << 20 };

// In intake.c. What each thread takes to read a stack.
int64_t airy_deconvolve_reading_bytes(const airy_stack *stack);

// Collective. Finds the mean of an output's volume, unless it is known.
int airy_deconvolve_find_mean(const airy_deconvolve_stack_plan *stack_plan, int64_t volume,
                              const airy_comm *comm, int threads, airy_err *err);

// Collective. The same for all volumes that are in tiles, or with `floats` that may hold a NaN.
int airy_deconvolve_find_means(const airy_deconvolve_job *job, bool floats, airy_err *err);

// Fills the solver's y from a box of the input.
int airy_deconvolve_load(const airy_deconvolve_solver *s,
                         const airy_deconvolve_stack_plan *stack_plan, int64_t volume, airy_box box,
                         airy_err *err);
