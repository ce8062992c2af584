// airy bench COMMAND [KEY=VALUE...] [-o times.json]
#include <stdio.h>

#include "cli/cli.h"
#include "run/driver.h"

static void print_help(const airy_command *command) {
  printf("Usage: airy bench %s [KEY=VALUE...] [-o times.json] [options]\n\n", command->name);
  printf("Time a made-up job in each precision, or in the one named. No result is written.\n");
  airy_cli_print_options("Keys", command->bench_options, true);
  airy_cli_print_options("Options", airy_cli_shared_options, false);
}

static int discard(void *self, int64_t unit, void *result, airy_err *err) {
  (void)self, (void)unit, (void)result, (void)err;
  return AIRY_OK;
}

// Collective. The time covers planning and computing, but not making the job up.
static int measure(airy_cli *cli, const airy_command *command, const airy_cli_options *options,
                   const void *config, airy_report *report, airy_err *err) {
  int rc;
  airy_ctx ctx;
  void *job = NULL;
  airy_plan plan = {0};
  TRY(airy_cli_context(cli, options, &ctx, err));
  TRY(command->invent(&ctx, config, &job, err));
  double began_s = airy_clock_s();
  TRY(airy_plan_make(&ctx, command->work, job, true, &plan, err));
  TRY(airy_run(&ctx, command->work, job, &plan, NULL, &(airy_sink){.write = discard}, err));
  double seconds = airy_clock_s() - began_s;
  *report = airy_report_gather(&ctx, command->work, seconds);
  airy_facts_add(&report->facts, (airy_fact){"benchmark", .text = command->name});
  command->describe(job, &report->facts);
  airy_cli_end_progress();
  if (!airy_cli_speaks(cli)) goto done;
  printf("%s on cpu %s in %s, %d x %d threads: %s\n  %-12s %10s %10s\n", command->name,
         airy_cpu_level_names[ctx.cpu_level], airy_precision_names[ctx.settings.precision],
         airy_comm_size(cli->comm), ctx.settings.threads, command->summarise(job).text, "stage",
         "calls", "seconds");
  for (int i = 0; report->stage_names[i]; i++)
    printf("  %-12s %10.0f %10.4f\n", report->stage_names[i], report->stages.calls[i],
           report->stages.seconds[i]);
  printf("  %-12s %10s %10.4f\n", "wall clock", "", seconds);
done:
  command->free(job);
  return rc;
}

static int prepare(airy_cli *cli, const airy_command *command, airy_cli_options *options,
                   void **config, airy_err *err) {
  int rc;
  const char **words;
  TRY(airy_cli_parse(cli, 3, command->bench_options, true, command->config_bytes, options, config,
                     &words, err));
  NEED(!words[0], AIRY_EINPUT, "'%s' is not KEY=VALUE; see airy bench %s --help", words[0],
       command->name);
  if (!options->output || !airy_cli_speaks(cli)) goto done;
  NEED(airy_text_ends_with(options->output, ".json"), AIRY_EINPUT,
       "-o is '%s', expected a name ending in .json", options->output);
  rc = airy_target_check(options->output, options->overwrite, &(airy_inputs){0}, err);
done:
  return rc;
}

int airy_cli_bench(airy_cli *cli, const airy_command *command, airy_err *err) {
  int rc, count = 0;
  bool speaks = airy_cli_speaks(cli);
  airy_cli_options options;
  void *config = NULL;
  airy_report reports[2];
  TRY(airy_agree(cli->comm, prepare(cli, command, &options, &config, err), err));
  if (options.help) {
    if (speaks) print_help(command);
    goto done;
  }
  int named = options.precision;
  for (options.precision = AIRY_DOUBLE; options.precision <= AIRY_SINGLE; options.precision++)
    if (named < 0 || named == options.precision)
      TRY(measure(cli, command, &options, config, &reports[count++], err));
  if (speaks && options.output) rc = airy_report_save(options.output, reports, count, true, err);
  rc = airy_agree(cli->comm, rc, err);
done:
  return rc;
}
