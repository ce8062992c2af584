// The options that all commands share.
#pragma once

#include "run/command.h"

typedef struct {
  const char *output, *plot, *report, *device, *tuning;
  int precision; // -1 until set
  int64_t threads, memory_bytes;
  double time_limit_s;
  bool overwrite, resume, dry_run, quiet, help, cold;
} airy_common_options;

// Runs take the first table and the second, and benchmarks the first and the third.
extern const airy_opt airy_shared_options[], airy_run_options[], airy_bench_options[];

// The values that one run or benchmark has been given.
typedef struct {
  airy_common_options common;
  const airy_opt *own; // the command's table
  void *config;        // which that table sets
  bool *given;         // for each of its rows
} airy_option_values;

// Starts from the presets.
int airy_option_values_init(airy_option_values *values, const airy_opt *own, size_t config_bytes,
                            airy_pool *pool, airy_err *err);

// The option is a row of any of these tables. `value` is borrowed, and NULL for a flag.
// Messages put `dashes` before its name.
int airy_option_values_set(airy_option_values *values, const airy_opt *option, const char *dashes,
                           const char *value, airy_err *err);

// `tables` ends with NULL.
int airy_option_find(const airy_opt *const *tables, const char *dashes, const char *name,
                     const airy_opt **option, airy_err *err);

// Collective. A context on the CPU, with these options and the callbacks of `host`.
int airy_ctx_from_options(airy_ctx *ctx, const airy_comm *comm, const airy_command *command,
                          const airy_common_options *options, airy_settings host, airy_err *err);
