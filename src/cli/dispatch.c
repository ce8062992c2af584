// Chooses the command, and answers --help, --version and devices.
#include <stdio.h>
#include <string.h>

#include "api/commands.h"
#include "cli/cli.h"
#include "core/base.h"

static void print_help(void) {
  printf("Usage: airy COMMAND INPUT -o OUTPUT [options]\n\nCommands:\n");
  for (const airy_command *const *command = airy_commands; *command; command++)
    printf("  %-10s %s\n", (*command)->name, (*command)->summary);
  printf(
      "  bench      time a command on a made-up job\n"
      "  devices    list what this machine can compute on\n\n"
      "The same line runs alone, under mpirun and under srun.\n"
      "See airy COMMAND --help, airy bench COMMAND --help and airy --version.\n");
}

static void print_back_end(airy_back_end back_end) {
  const char *name = airy_back_end_names[back_end];
  airy_gpu_info infos[AIRY_MOST_GPUS];
  airy_err reason;
  int count;
  if (airy_gpu_list(back_end, infos, &count, &reason)) {
    printf("%-10s unavailable: %s\n", name, reason.text);
    return;
  }
  for (int i = 0; i < count; i++)
    printf("%s:%-*d %s, %s%s%s\n", name, 9 - (int)strlen(name), i, infos[i].name,
           airy_text_bytes(infos[i].memory_bytes).text, infos[i].is_gpu ? "" : ", not a GPU",
           infos[i].has_doubles ? "" : ", unusable without double precision");
}

static int print_devices(const airy_cli *cli, airy_err *err) {
  airy_ctx ctx;
  // Tasks that MPI has not joined may still each list their devices.
  const airy_comm *comm = airy_comm_size(cli->comm) > 1 ? cli->comm : airy_comm_alone();
  int rc = airy_ctx_init(&ctx, comm, &(airy_settings){0}, err);
  if (rc || !airy_cli_speaks(cli)) return rc;
  printf("%-10s level %s, %d threads, %s\n", "cpu", airy_cpu_level_names[ctx.cpu_level],
         ctx.settings.threads, airy_text_bytes(ctx.memory_share_bytes).text);
  for (int i = 0; i < AIRY_BACK_ENDS; i++) print_back_end((airy_back_end)i);
  return rc;
}

static bool asks_for_help(const char *word) {
  return !strcmp(word, "--help") || !strcmp(word, "-h");
}

int airy_cli_dispatch(airy_cli *cli, airy_err *err) {
  bool bench = cli->argc > 1 && !strcmp(cli->argv[1], "bench");
  const char *word = cli->argv[airy_min(1 + bench, cli->argc)];
  if (!word) return FAILURE(AIRY_EINPUT, "a command is missing; see airy --help");
  if (asks_for_help(word)) {
    if (airy_cli_speaks(cli)) print_help();
    return AIRY_OK;
  }
  if (!bench && !strcmp(word, "--version")) {
    if (airy_cli_speaks(cli)) printf("airy %s\n", airy_version());
    return AIRY_OK;
  }
  if (!bench && !strcmp(word, "devices"))
    return cli->argc == 2 || asks_for_help(cli->argv[2])
               ? print_devices(cli, err)
               : FAILURE(AIRY_EINPUT, "airy devices takes no arguments");
  const char *const others[] = {"bench", "devices", "--help", "--version", NULL};
  const airy_command *command;
  int rc = airy_command_find(word, bench ? (const char *[]){NULL} : others, &command, err);
  if (rc) return rc;
  if (bench && !command->make_bench)
    return FAILURE(AIRY_EINPUT, "airy %s has no benchmark; see airy bench vis", command->name);
  return bench ? airy_cli_bench(cli, command, err) : airy_cli_run(cli, command, err);
}
