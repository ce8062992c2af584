// Chooses the command, and answers --help, --version and devices.
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "core/base.h"
#include "deconvolve/command/command.h"
#include "image/command/command.h"
#include "integrate/command/command.h"
#include "optics/command/command.h"
#include "relax/command/command.h"
#include "vis/command/command.h"

static const airy_command *const commands[] = {&airy_vis_command,        &airy_relax_command,
                                               &airy_integrate_command,  &airy_optics_command,
                                               &airy_deconvolve_command, &airy_image_command};
enum { COMMANDS = sizeof commands / sizeof(airy_command *) };

static void print_help(void) {
  printf("Usage: airy COMMAND INPUT -o OUTPUT [options]\n\nCommands:\n");
  for (int i = 0; i < COMMANDS; i++)
    printf("  %-10s %s\n", commands[i]->name, commands[i]->summary);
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
  const char *names[COMMANDS + 5] = {0};
  for (int i = 0; i < COMMANDS; i++) {
    names[i] = commands[i]->name;
    if (!strcmp(word, names[i]))
      return (bench ? airy_cli_bench : airy_cli_run)(cli, commands[i], err);
  }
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
  if (!bench)
    memcpy(names + COMMANDS, (const char *[]){"bench", "devices", "--help", "--version"},
           4 * sizeof *names);
  return FAILURE(AIRY_EINPUT, "unknown command '%s'; %s", word,
                 airy_words_suggest(names, word).text);
}
