// All that a job needs to know of a command.
#pragma once

#include "core/options.h"
#include "run/files/output.h"
#include "run/report.h"
#include "run/results.h"

// What the caller asks for.
typedef struct {
  void *config; // `read` may set more, as from a file; the fingerprint comes after
  const airy_opt *options;
  const bool *given;        // for each of their rows, whether the caller set it; may be NULL
  const char *const *words; // the inputs; ends with NULL
  const char *output;       // as typed; may be NULL in a dry run
  airy_targets *targets;    // starts with the output, if there is one; `read` adds further files
  bool reports, dry;
  bool in_memory; // the output is a file in memory, and the job may leave nothing on a disk
} airy_request;

static inline bool airy_request_gives(const airy_request *request, const char *option) {
  return request->given &&
         request->given[airy_opt_find(request->options, option) - request->options];
}

typedef struct {
  const char *name, *summary;
  const char *input;   // its name in the usage line
  const char *example; // arguments
  bool many_inputs;
  const char *input_option; // one that may stand in for the inputs, or NULL
  airy_precision precision; // unless one is asked for
  const airy_opt *options, *bench_options;
  size_t config_bytes; // of the struct that both tables set
  const airy_work *work;
  const airy_format *format;
  bool writes_bytes_only; // the format's `write` does not call HDF5

  // For a command that only converts a file, in place of `work` and of all below. Rank 0 does the
  // whole of it, names its own files, and cannot resume. It gives the report's facts.
  int (*convert)(airy_ctx *ctx, const airy_request *request, airy_facts *facts,
                 airy_phrase *summary, airy_err *err);

  // Turns what -o says into the name of the output, for these inputs. May be NULL.
  int (*name_output)(const char *const *words, airy_pool *pool, const char **output, airy_err *err);

  // `read` and `make_bench` are collective, and agree on failure. Free *job even then. `read` lists
  // every file that it uses in `inputs`. `make_bench` makes up a job for a benchmark, if it has
  // one.
  int (*read)(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
              airy_err *err);
  int (*make_bench)(airy_ctx *ctx, const void *config, void **job, airy_err *err);
  // Collective, once the plan is made. It may still set options, for the record. May be NULL.
  int (*settle)(void *job, const airy_ctx *ctx, airy_err *err);
  void (*free)(void *job);
  // For a command with several benchmarks, which the first of its keys chooses among: the one that
  // is most like a job. `read` must then not depend on the device.
  const char *(*benchmark_like)(const void *job);

  // Adds sizes and the plan, once that is adopted. `output_bytes` is among them.
  void (*describe)(const void *job, airy_facts *facts);
  airy_phrase (*summarise)(const void *job);
  // After a run in memory, the results that are not in its output. May be NULL.
  int (*add_results)(const void *job, airy_results *results, airy_err *err);
  // By rank 0, from the finished output.
  int (*plot)(const void *job, const char *output, const char *png, airy_err *err);
} airy_command;
