// The fixed cost model behind the plan, in nanoseconds. The CPU's is fitted to one AVX-512 core.
// The GPU's is worked out for a card of 30 TFLOP/s and 3 TB/s, and has not been fitted to one.
#pragma once

#include "vis/job.h"

#define AIRY_VIS_ASTROMETRY_NS 5e4
enum { AIRY_VIS_GPU_BLOCK = 16384 }; // sources, where memory allows

typedef struct {
  double per_time;   // directions
  double per_sample; // one time and channel
  double per_collect, per_table;
  double per_mixing; // what a sample costs more without tables
} airy_vis_costs;

// Of the job's scheme, on its device and in its precision.
airy_vis_costs airy_vis_costs_of(const airy_vis_job *job);

// By baseline, a sample takes at least this for each distinct one.
double airy_vis_least_term_ns(const airy_vis_job *job);

static inline double airy_vis_tile_ns(const airy_vis_costs *costs, int64_t times,
                                      int64_t channels) {
  return (double)times * (costs->per_time + (double)channels * costs->per_sample);
}
