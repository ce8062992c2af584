// How a worker takes in one frame of a batch, with its variances, as judged floats.
#pragma once

#include "integrate/cpu/lanes.h"
#include "integrate/job.h"

// Starts zeroed.
typedef struct {
  const airy_integrate_piece *piece;
  int lane;
  airy_frame_reader reader[2];
  airy_integrate_valid_values valid[2];
} airy_integrate_intake;

// Where a run of pixels goes, as airy_integrate_lane_kernels.convert takes it. The second may be
// NULL.
typedef struct {
  float *to[2];
  int64_t stride;
} airy_integrate_intake_target;

const airy_integrate_lane_kernels *airy_integrate_lane_kernels_of(const airy_integrate_job *job);

// A bad frame fails these, unless the job skips such. It then has its fault in the batch, and
// further reads do nothing.
int airy_integrate_intake_start(airy_integrate_intake *intake, const airy_integrate_piece *piece,
                                int lane, airy_err *err);

// Up to a tile's pixels. With no target they are only checked. The batch's intakes lie in one
// array, have all started, and are read in turn.
int airy_integrate_intake_read(airy_integrate_intake *intake, int64_t count,
                               airy_integrate_intake_target target, airy_err *err);

// All pixels, one after the other. The arrays have room to a multiple of AIRY_INTEGRATE_LANES.
int airy_integrate_intake_read_all(airy_integrate_intake *intake, float *values, float *variances,
                                   airy_err *err);

void airy_integrate_intake_clear(airy_integrate_intake *intake);

// The normalization and the monitor.
static inline double airy_integrate_intake_divisor(const airy_integrate_piece *piece, int lane) {
  double monitor = piece->frame[AIRY_INTEGRATE_VALUES][lane].monitor;
  return airy_integrate_model_divisor(&piece->job->model) * (monitor ? monitor : 1);
}
