// The command's job: frames in files, integrated into a file.
#pragma once

#include "integrate/command/config.h"
#include "integrate/job.h"

// The datasets that ranks write, with a row for each frame.
enum {
  AIRY_INTEGRATE_OUT_INTENSITY,
  AIRY_INTEGRATE_OUT_ERRORS,
  AIRY_INTEGRATE_OUT_SIGNAL,
  AIRY_INTEGRATE_OUT_NORMALIZATION,
  AIRY_INTEGRATE_OUT_COUNT,
  AIRY_INTEGRATE_OUT_FAULT,
  AIRY_INTEGRATE_OUTPUTS
};

typedef struct {
  airy_integrate_job job; // first, so that this is a job too
  airy_frames sources[2]; // of values and variances
  const char *poni_text;
  const char *output; // NULL in a benchmark or a dry run without one
  bool as_text;
  airy_targets *targets;
  airy_target **texts; // [frame]
  bool has_many_inputs;
  int64_t bad_frames; // counted by rank 0 from the finished output
  airy_log log;

  // Of the partial file.
  const char *path;
  hid_t file, dataset[AIRY_INTEGRATE_OUTPUTS];
  airy_h5_scope scope;
} airy_integrate_reduction;

// Reads and checks all input, and finds the weights. Not collective.
int airy_integrate_reduction_read(const airy_ctx *ctx, const airy_request *request,
                                  airy_inputs *inputs, airy_integrate_reduction *reduction,
                                  airy_err *err);

// Frames in memory, of a powder on a detector with a few invalid pixels.
int airy_integrate_make_bench(const airy_ctx *ctx, const airy_integrate_config *config,
                              airy_integrate_job *job, airy_err *err);
