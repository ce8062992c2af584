// Runs a job into OUTPUT.partial, from scratch or from where it stopped, and renames it when whole.
#pragma once

#include "run/targets.h"
#include "run/work.h"

// How a workload's results become a file.
typedef struct {
  const char *const *extensions; // ends with NULL
  // By rank 0: the header, and the file at its full length.
  int (*create)(void *job, const char *path, const airy_stamp *stamp, airy_err *err);
  // Collective. `close` follows even a failed `open`.
  int (*open)(void *job, const airy_comm *comm, const char *path, airy_err *err);
  int (*close)(void *job, airy_err *err);
  // The data must have reached the operating system on return.
  int (*write)(void *job, int64_t unit, void *result, airy_err *err);
  // True if the file is sound, and its header has this fingerprint.
  bool (*matches)(const char *path, const airy_fingerprint *fingerprint);
} airy_format;

typedef struct {
  const airy_work *work;
  const airy_format *format;
  void *job;
  airy_plan plan; // made already; a resume may replace it
  const airy_targets *targets;
  const airy_inputs *inputs;
  const airy_stamp *stamp; // needed on rank 0 only
  int64_t resumed_from;    // the result: units that earlier runs had finished
} airy_output;

// Collective.
int airy_output_run(airy_ctx *ctx, airy_output *output, airy_err *err);
