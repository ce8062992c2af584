// The parts of the program, which alone prints and exits.
#pragma once

#include "run/command.h"

// One run of the program.
typedef struct {
  const airy_comm *comm;
  double began_s;
  int argc;
  char **argv;
  airy_pool pool;
} airy_cli;

static inline bool airy_cli_speaks(const airy_cli *cli) { return airy_comm_rank(cli->comm) == 0; }

// The options of every command and benchmark.
typedef struct {
  const char *output, *plot, *report, *device, *tuning;
  int precision; // -1 until set
  int64_t threads, memory_bytes;
  double time_limit_s;
  bool overwrite, resume, dry_run, quiet, help;
  uint64_t given; // a bit for each row of the command's own options
} airy_cli_options;

extern const airy_opt airy_cli_shared_options[], airy_cli_run_options[];

// Parses argv from `first` on. Words that are not options go to `words`, which ends with NULL.
// With `keyed`, the table `own` is set by KEY=VALUE words; otherwise by options, and the options
// for runs are taken too. All that is returned lives in cli->pool.
int airy_cli_parse(airy_cli *cli, int first, const airy_opt *own, bool keyed, size_t config_bytes,
                   airy_cli_options *options, void **config, const char ***words, airy_err *err);

void airy_cli_print_options(const char *title, const airy_opt *table, bool keyed);

// Collective. A context that reports to the terminal, and stops on signals and in time. It is
// on the CPU still.
int airy_cli_context(const airy_cli *cli, const airy_command *command,
                     const airy_cli_options *options, airy_ctx *ctx, airy_err *err);

// SIGTERM, SIGINT and SIGUSR1 then ask for a stop. Call it before any thread starts.
void airy_cli_catch_signals(void);

// Clears the progress bar, before other text or another run.
void airy_cli_end_progress(void);

// Collective.
int airy_cli_check_same_command(airy_cli *cli, airy_err *err);
int airy_cli_dispatch(airy_cli *cli, airy_err *err);
int airy_cli_run(airy_cli *cli, const airy_command *command, airy_err *err);
int airy_cli_bench(airy_cli *cli, const airy_command *command, airy_err *err);
