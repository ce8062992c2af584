// The command's job: frames in files, integrated into a file.
#pragma once

#include "integrate/command/scan.h"

typedef enum {
  AIRY_INTEGRATE_TO_NEXUS,
  AIRY_INTEGRATE_TO_COLUMNS,
  AIRY_INTEGRATE_TO_BARE_COLUMNS,
  AIRY_INTEGRATE_TO_FXYE,
  AIRY_INTEGRATE_TO_CANSAS
} airy_integrate_output_kind;

// An HDF5 file that is being written.
typedef struct {
  bool of_parts; // it holds the sums of the rows' parts, and not the rows
  const char *path;
  hid_t file, *dataset;
} airy_integrate_open_file;

typedef struct {
  airy_integrate_job job;
  airy_frames sources[2];
} airy_integrate_further_detector;

typedef struct {
  airy_integrate_job job; // first, so that this is a job too
  airy_frames sources[2]; // of values and variances
  airy_integrate_further_detector *further;
  int64_t further_count;
  int64_t input_frames; // of each detector, before --frames
  airy_integrate_scan scan;
  const char *poni_text;
  const char *output; // NULL in a benchmark or a dry run without one
  airy_integrate_output_kind kind;
  airy_targets *targets;
  airy_target **texts; // [row]
  airy_target *nexus;  // if the partial file holds parts, the output that is made from it
  bool has_many_inputs;
  int64_t bad_frames; // counted by rank 0 from the finished output
  airy_log log;
  airy_integrate_open_file partial;
} airy_integrate_reduction;

// Reads and checks all input, and finds the weights. In lockstep.
int airy_integrate_reduction_read(const airy_ctx *ctx, const airy_request *request,
                                  airy_inputs *inputs, airy_integrate_reduction *reduction,
                                  airy_err *err);

// Frames in memory, of a powder on a detector with a few invalid pixels.
int airy_integrate_make_bench(const airy_ctx *ctx, const airy_integrate_config *config,
                              airy_integrate_job *job, airy_err *err);
