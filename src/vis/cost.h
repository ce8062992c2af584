// The fixed cost model behind the plan, in nanoseconds. The CPU's is fitted to one AVX-512 core.
// The GPU's is worked out from the stand-in's counts, for an H100 whose products reach 30 TFLOP/s,
// and has not been fitted to a card.
#pragma once

#include "vis/job.h"

#define AIRY_VIS_ASTROMETRY_NS 5e4
#define AIRY_VIS_FRESH_BYTE_NS 0.8 // for two workers to touch new memory

typedef struct {
  double once;        // arranging the baselines, uploads, and a worker's first touch of its memory
  double per_time;    // directions
  double per_sample;  // one time and channel
  double per_source;  // the part of that for each risen source
  double per_collect; // what each batch and each piece repeats of that
  double per_table;
  double per_mixing; // what a sample costs more without tables
} airy_vis_costs;

// The point sources that the plan expects above the horizon.
double airy_vis_risen_points(const airy_vis_job *job);

// Of the job's scheme and batches, on its device and in its precision.
airy_vis_costs airy_vis_costs_of(const airy_vis_job *job);

// A scheme of this kind, which has terms, cannot beat `ns` in all with more than this many.
double airy_vis_most_terms(const airy_vis_job *job, airy_vis_scheme_kind kind, double ns);

// No plan for a GPU is quicker than this. The job may be aimed at any device.
double airy_vis_least_gpu_ns(const airy_vis_job *job);

// With the job's tiles and pieces.
double airy_vis_job_ns(const airy_vis_job *job, const airy_vis_costs *costs);

static inline double airy_vis_tile_ns(const airy_vis_costs *costs, int64_t times,
                                      int64_t channels) {
  return (double)times * (costs->per_time + (double)channels * costs->per_sample);
}
