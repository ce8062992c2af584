// airy bench COMMAND [KEY=VALUE...] [-o times.json]
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"
#include "core/sleepers.h"
#include "run/device.h"
#include "run/driver.h"

static void print_help(const airy_command *command) {
  printf("Usage: airy bench %s [KEY=VALUE...] [-o times.json] [options]\n\n", command->name);
  printf(
      "Time a made-up job on each device in each precision, or those named. No result is "
      "written.\n");
  airy_cli_print_options("Keys", command->bench_options, true);
  airy_cli_print_options("Options", airy_shared_options, false);
  airy_cli_print_options("On a GPU", airy_bench_options, false);
}

static int discard(void *self, int64_t unit, void *result, airy_err *err) {
  (void)self;
  (void)unit;
  (void)result;
  (void)err;
  return AIRY_OK;
}

static int plan_job(const airy_command *command, airy_ctx *ctx, void *job, airy_plan *plan,
                    airy_err *err) {
  int rc = airy_plan_make(ctx, command->work, job, true, plan, err);
  return rc || !command->settle ? rc : command->settle(job, ctx, err);
}

// Collective. Runs one unit, so that a GPU has compiled its kernels and started its libraries. It
// is a unit of another copy of the job, as the timed one must still do all of its own set-up.
static int warm_up(airy_cli *cli, const airy_command *command, airy_ctx ctx, const void *config,
                   airy_err *err) {
  int rc;
  void *job = NULL;
  airy_plan plan = {0};
  ctx.settings.progress = NULL;
  TRY(command->make_bench(&ctx, config, &job, err));
  TRY(plan_job(command, &ctx, job, &plan, err));
  bool *skipped = airy_pool_alloc(&cli->pool, plan.units, sizeof *skipped);
  TRY(airy_agree(cli->comm, skipped ? AIRY_OK : OUT_OF_MEMORY, err));
  memset(skipped + 1, true, plan.units - 1);
  rc = airy_run(&ctx, command->work, job, &plan, skipped, &(airy_sink){.write = discard}, err);
done:
  command->free(job);
  airy_gpu_take_counts(ctx.device.gpu, (double[AIRY_GPU_COUNTS]){0});
  return rc;
}

static void print_times(const airy_ctx *ctx, const airy_command *command, const char *name,
                        const void *job, const airy_report *report, double seconds) {
  const airy_device *device = &ctx->device;
  printf("%s on %s (%s) in %s, %d x %d threads: %s\n  %-12s %10s %10s\n", name, device->kind,
         device->gpu ? device->info.name : airy_cpu_level_names[ctx->cpu_level],
         airy_precision_names[ctx->settings.precision], airy_comm_size(ctx->comm),
         ctx->settings.threads, command->summarise(job).text, "stage", "calls", "seconds");
  for (int i = 0; report->stage_names[i]; i++)
    printf("  %-12s %10.0f %10.4f\n", report->stage_names[i], report->stages.calls[i],
           report->stages.seconds[i]);
  printf("  %-12s %10s %10.4f\n", "wall clock", "", seconds);
  fflush(stdout);
}

// Collective. The time covers planning, copies and computing, but not making the job up.
static int measure(airy_cli *cli, const airy_command *command, airy_ctx ctx, const void *config,
                   airy_report *report, airy_err *err) {
  int rc;
  const char *name = command->benchmark_like
                         ? airy_opt_show(command->bench_options, config, &cli->pool)
                         : command->name;
  void *job = NULL;
  airy_plan plan = {0};
  TRY(command->make_bench(&ctx, config, &job, err));
  double began_s = airy_clock_s();
  TRY(plan_job(command, &ctx, job, &plan, err));
  TRY(airy_run(&ctx, command->work, job, &plan, NULL, &(airy_sink){.write = discard}, err));
  double seconds = airy_clock_s() - began_s;
  *report = airy_report_gather(&ctx, command->work, seconds);
  ADD_FACTS(&report->facts, {"benchmark", .text = name});
  command->describe(job, &report->facts);
  airy_cli_end_progress();
  if (airy_cli_speaks(cli)) print_times(&ctx, command, name, job, report, seconds);
done:
  command->free(job);
  return rc;
}

// Collective. With `optional`, a device that is not there is passed over.
static int measure_device(airy_cli *cli, const airy_command *command,
                          const airy_option_values *values, const char *device, bool optional,
                          airy_report *reports, int *count, airy_err *err) {
  int rc;
  airy_ctx ctx;
  const airy_common_options *options = &values->common;
  airy_job_settings console = airy_cli_callbacks();
  airy_settings host = {.warn = console.warn, .progress = console.progress, .stop = console.stop};
  TRY(airy_ctx_from_options(&ctx, cli->comm, command, options, host, err));
  airy_sleepers_hold(ctx.settings.threads); // until the program ends
  rc = airy_device_open(&ctx, device, err);
  if (rc == AIRY_EINPUT && optional) return AIRY_OK;
  TRY(rc);
  for (int precision = 0; airy_precision_names[precision]; precision++) {
    ctx.settings.precision = (airy_precision)precision;
    if (options->precision >= 0 && options->precision != precision) continue;
    if (ctx.device.gpu && !options->cold) TRY(warm_up(cli, command, ctx, values->config, err));
    TRY(measure(cli, command, ctx, values->config, &reports[(*count)++], err));
  }
done:
  airy_device_close(&ctx);
  return rc;
}

static int prepare(airy_cli *cli, const airy_command *command, airy_option_values *values,
                   airy_targets *targets, airy_err *err) {
  int rc, count;
  const airy_common_options *options = &values->common;
  airy_cli_argument *arguments;
  TRY(airy_option_values_init(values, command->bench_options, command->config_bytes, &cli->pool,
                              err));
  TRY(airy_cli_parse(cli, 3, (const airy_opt *[]){airy_shared_options, airy_bench_options, NULL},
                     command->bench_options, &arguments, &count, err));
  for (const airy_cli_argument *argument = arguments; argument < arguments + count; argument++) {
    NEED(argument->option, AIRY_EINPUT, "'%s' is not KEY=VALUE; see airy bench %s --help",
         argument->text, command->name);
    TRY(airy_option_values_set(values, argument->option, argument->dashes, argument->text, err));
  }
  if (options->help || !options->output || !airy_cli_speaks(cli)) goto done;
  TRY(airy_target_check_ending("-o", options->output, (const char *[]){".json", NULL}, err));
  airy_target times = {.name = options->output, .kind = AIRY_TARGET_SUMMARY, .unstamped = true};
  targets->overwrite = options->overwrite;
  TRY(airy_targets_add(targets, times, NULL, err));
  TRY(airy_targets_check(targets, &(airy_inputs){0}, err));
  rc = airy_targets_claim(targets, err);
done:
  return rc;
}

int airy_cli_bench(airy_cli *cli, const airy_command *command, airy_err *err) {
  int rc, count = 0;
  bool speaks = airy_cli_speaks(cli);
  airy_option_values values;
  airy_report *reports = NULL;
  airy_targets targets = {0};
  TRY(airy_agree(cli->comm, prepare(cli, command, &values, &targets, err), err));
  if (values.common.help) {
    if (speaks) print_help(command);
    goto done;
  }
  bool all = !strcasecmp(values.common.device, "auto"),
       each = command->benchmark_like && !values.given[0];
  const char *const *names = command->bench_options->choices;
  int benchmarks = 1;
  if (each)
    while (names[benchmarks]) benchmarks++;
  reports =
      airy_pool_alloc(&cli->pool, INT64_C(2) * benchmarks * (1 + AIRY_BACK_ENDS), sizeof *reports);
  TRY(airy_agree(cli->comm, reports ? AIRY_OK : OUT_OF_MEMORY, err));
  for (int b = 0; b < benchmarks; b++) {
    if (each) TRY(airy_opt_set(command->bench_options, values.config, names[b], err));
    TRY(measure_device(cli, command, &values, all ? "cpu" : values.common.device, false, reports,
                       &count, err));
    if (!all) continue;
    for (int i = 0; i < AIRY_BACK_ENDS; i++)
      TRY(measure_device(cli, command, &values, airy_back_end_names[i], true, reports, &count,
                         err));
  }
  if (targets.count) rc = airy_report_save(&targets, targets.at[0], reports, count, true, err);
  rc = airy_agree(cli->comm, rc, err);
done:
  for (int i = 0; i < count; i++) airy_facts_clear(&reports[i].facts);
  airy_targets_clear(&targets);
  return rc;
}
