// The parts of the program, which alone prints and exits.
#pragma once

#include "api/options.h"

// One run of the program.
typedef struct {
  const airy_comm *comm;
  double began_s;
  int argc;
  char **argv;
  airy_pool pool;
} airy_cli;

static inline bool airy_cli_speaks(const airy_cli *cli) { return airy_comm_rank(cli->comm) == 0; }

// An option as it was typed, or a word that is none.
typedef struct {
  const airy_opt *option; // NULL for such a word
  const char *dashes, *text;
} airy_cli_argument;

// Splits argv from `first` on. `dashed` has the tables of the options, and ends with NULL. `keys`
// is a table that KEY=VALUE words set, or NULL. The arguments live in cli->pool.
int airy_cli_parse(airy_cli *cli, int first, const airy_opt *const *dashed, const airy_opt *keys,
                   airy_cli_argument **arguments, int *count, airy_err *err);

void airy_cli_print_options(const char *title, const airy_opt *table, bool keyed);
int airy_cli_print_ops(airy_cli *cli, airy_err *err); // of airy image

// Callbacks that report to the terminal, and stop on signals.
airy_job_settings airy_cli_callbacks(void);

// SIGTERM, SIGINT and SIGUSR1 then ask for a stop. Call it before any thread starts.
void airy_cli_catch_signals(void);

// Clears the progress bar, before other text or another run.
void airy_cli_end_progress(void);

// Collective.
int airy_cli_check_same_command(airy_cli *cli, airy_err *err);
int airy_cli_dispatch(airy_cli *cli, airy_err *err);
int airy_cli_run(airy_cli *cli, const airy_command *command, airy_err *err);
int airy_cli_bench(airy_cli *cli, const airy_command *command, airy_err *err);
