// Runs a job into its partial files, from scratch or from where it stopped, and publishes them when
// they are whole.
#pragma once

#include "run/files/format.h"
#include "run/files/identity.h"
#include "run/work.h"

typedef struct {
  const airy_work *work;
  const airy_format *format;
  void *job;
  airy_plan plan; // made already; a resume may replace it
  airy_targets *targets;
  const airy_identity *identity;
  bool writes_bytes_only; // so other threads may use HDF5 meanwhile
  // The results.
  int64_t resumed_from; // the work that earlier runs had finished
  bool found_finished;
  int64_t idle_runs; // after a stop, on rank 0: so many in a row have saved nothing new
} airy_output;

// Collective. The targets stay claimed. The caller may hold HDF5's lock, which is lent while units
// are computed.
int airy_output_run(airy_ctx *ctx, airy_output *output, airy_err *err);

// The same on one rank, for an output in memory. Nothing is saved on the way.
int airy_output_run_in_memory(airy_ctx *ctx, airy_output *output, airy_err *err);
