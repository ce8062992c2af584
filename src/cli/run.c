// airy COMMAND INPUT -o OUTPUT [options]
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"
#include "io/file.h"
#include "run/device.h"
#include "run/driver.h"
#include "run/files/course.h"

// Either may be NULL.
typedef struct {
  airy_target *plot, *report;
} summaries;

static void print_help(const airy_command *command) {
  printf("Usage: airy %s %s -o OUTPUT%s [options]\n\n%c%s.\n", command->name, command->input,
         command->format->extensions[0], toupper(command->summary[0]), command->summary + 1);
  airy_cli_print_options("Options", command->options, false);
  airy_cli_print_options("Options of every command", airy_cli_shared_options, false);
  airy_cli_print_options(NULL, airy_cli_run_options, false);
  printf("\nThe precision is %s by default.\n", airy_precision_names[command->precision]);
  printf("\nExample:\n  airy %s %s\n", command->name, command->example);
}

static int check_usage(const airy_command *command, const airy_cli_options *options,
                       const char *const *words, airy_err *err) {
  int rc;
  NEED(words[0], AIRY_EINPUT, "%s is missing; see airy %s --help", command->input, command->name);
  NEED(!words[1] || command->many_inputs, AIRY_EINPUT,
       "'%s' is one input too many; airy %s takes one", words[1], command->name);
  NEED(options->output || options->dry_run, AIRY_EINPUT, "the output is missing; pass -o NAME%s",
       command->format->extensions[0]);
  TRY(airy_target_check_ending("-o", options->output, command->format->extensions, err));
  TRY(airy_target_check_ending("--plot", options->plot, (const char *[]){".png", NULL}, err));
  NEED(!options->tuning || !options->report || !airy_file_same(options->tuning, options->report),
       AIRY_EINPUT, "--report %s would replace the input of --tuning; choose another name",
       options->report);
  TRY(airy_target_check_ending("--report", options->report, (const char *[]){".json", NULL}, err));
done:
  return rc;
}

// Collective.
static int check_targets(const airy_cli *cli, airy_targets *targets, const airy_inputs *inputs,
                         airy_err *err) {
  bool checks = airy_cli_speaks(cli) && targets->count;
  return airy_agree(cli->comm, checks ? airy_targets_check(targets, inputs, err) : AIRY_OK, err);
}

static int print_plan(const airy_ctx *ctx, const airy_command *command, const airy_output *output,
                      airy_err *err) {
  int rc;
  airy_workers_size needs;
  TRY(airy_plan_fit(ctx, &output->plan, &needs, err));
  airy_facts facts = {{{"ranks", .number = airy_comm_size(ctx->comm)},
                       {"threads", .number = needs.workers},
                       {"device", .text = ctx->device.kind},
                       {"precision", .text = airy_precision_names[ctx->settings.precision]},
                       {"units", .number = (double)output->plan.units},
                       {"pieces_per_unit", .number = (double)output->plan.pieces},
                       {"working_memory_bytes", .number = (double)needs.bytes},
                       {"input_memory_bytes", .number = (double)airy_machine_held_memory_bytes()}}};
  if (ctx->device.gpu)
    ADD_FACTS(&facts, {"device_name", .text = ctx->device.info.name},
              {"device_memory_bytes", .number = (double)needs.device_bytes});
  command->describe(output->job, &facts);
  ADD_FACTS(&facts, {ctx->device.gpu ? "estimated_gpu_seconds" : "estimated_core_seconds",
                     .number = output->plan.seconds});
  for (const airy_fact *fact = facts.at; fact->name; fact++) {
    bool size = airy_text_ends_with(fact->name, "_bytes");
    int length = (int)(strlen(fact->name) - (size ? strlen("_bytes") : 0));
    for (int i = 0; i < length; i++) putchar(fact->name[i] == '_' ? ' ' : fact->name[i]);
    printf(":%*s", 23 - length, "");
    if (size || fact->text)
      puts(size ? airy_text_bytes((int64_t)fact->number).text : fact->text);
    else
      printf(airy_is_whole(fact->number) ? "%.0f\n" : "%.3g\n", fact->number);
  }
done:
  return rc;
}

static int draw_plot(const airy_command *command, const airy_output *output, airy_target *plot,
                     airy_err *err) {
  int rc;
  TRY(airy_target_begin(output->targets, plot, err));
  TRY(command->plot(output->job, output->targets->at[0]->name, plot->partial, err));
  rc = airy_targets_publish(output->targets, &plot, 1, err);
done:
  airy_target_discard(output->targets, plot);
  return rc;
}

// Collective.
static int finish(const airy_cli *cli, const airy_ctx *ctx, const airy_command *command,
                  const airy_output *output, const summaries *extra, bool quiet, airy_err *err) {
  bool speaks = airy_cli_speaks(cli);
  int rc = speaks && extra->plot ? draw_plot(command, output, extra->plot, err) : AIRY_OK;
  double seconds = airy_clock_s() - cli->began_s;
  airy_report report = airy_report_gather(ctx, command->work, seconds);
  ADD_FACTS(&report.facts, {"command", .text = command->name},
            {"units", .number = (double)output->plan.units},
            {"resumed_from", .number = (double)output->resumed_from});
  command->describe(output->job, &report.facts);
  if (speaks && extra->report && !rc)
    rc = airy_report_save(output->targets, extra->report, &report, 1, false, err);
  TRY(airy_agree(cli->comm, rc, err));
  airy_cli_end_progress();
  airy_err summary;
  airy_err_set(&summary, "%s %s (%s) in %s", output->found_finished ? "found finished" : "wrote",
               output->targets->at[0]->name, command->summarise(output->job).text,
               airy_text_duration(seconds).text);
  if (speaks && !quiet) fprintf(stderr, "airy: %s\n", summary.text);
done:
  return rc;
}

// jobs/airy.sbatch looks for the words on idle runs.
static void explain_stop(const airy_output *output, airy_err *err) {
  airy_err cause = *err;
  airy_phrase idle = {""};
  if (output->idle_runs)
    idle = airy_text_print("; %s in a row %s saved nothing new",
                           airy_text_count(output->idle_runs, "run").text,
                           output->idle_runs == 1 ? "has" : "have");
  airy_err_set(err, "%s%s; run again with --resume to finish %s", cause.text, idle.text,
               output->targets->at[0]->name);
}

// Collective.
static int open_device(airy_ctx *ctx, const char *benchmark, const airy_cli_options *options,
                       airy_err *err) {
  int rc = AIRY_OK;
  const char *winner = NULL, *tuning = options->tuning;
  if (tuning)
    rc = airy_device_from_tuning(tuning, benchmark, ctx->settings.precision, &winner, err);
  TRY(airy_agree(ctx->comm, rc, err));
  if (!winner || strcasecmp(options->device, "auto") != 0)
    return airy_device_open(ctx, options->device, err);
  rc = airy_err_prefix(airy_device_open(ctx, winner, err), err, "the winner in %s", tuning);
done:
  return rc;
}

static int list_targets(const airy_cli_options *options, airy_targets *targets, summaries *extra,
                        airy_err *err) {
  int rc = AIRY_OK;
  targets->overwrite = options->overwrite;
  targets->resume = options->resume;
  if (!options->output) goto done;
  TRY(airy_targets_add(targets, (airy_target){.name = options->output}, NULL, err));
  airy_target summary = {.name = options->plot, .kind = AIRY_TARGET_SUMMARY, .unstamped = true};
  if (summary.name) TRY(airy_targets_add(targets, summary, &extra->plot, err));
  summary.name = options->report;
  if (summary.name) rc = airy_targets_add(targets, summary, &extra->report, err);
done:
  return rc;
}

static int prepare(airy_cli *cli, const airy_command *command, airy_cli_options *options,
                   airy_request *request, summaries *extra, airy_err *err) {
  int rc;
  const char **words;
  TRY(airy_cli_parse(cli, 2, command->options, false, command->config_bytes, options,
                     &request->config, &words, err));
  if (options->help) goto done;
  TRY(check_usage(command, options, words, err));
  request->options = command->options;
  request->given = options->given;
  request->words = words;
  request->output = options->output;
  request->reports = options->report;
  request->dry = options->dry_run;
  if (options->output && command->name_output)
    TRY(command->name_output(words, &cli->pool, &options->output, err));
  rc = list_targets(options, request->targets, extra, err);
done:
  return rc;
}

int airy_cli_run(airy_cli *cli, const airy_command *command, airy_err *err) {
  int rc;
  bool speaks = airy_cli_speaks(cli);
  airy_cli_options options;
  airy_targets targets = {0};
  airy_request request = {.targets = &targets};
  summaries extra = {0};
  airy_ctx ctx = {0};
  airy_inputs inputs = {.step.comm = cli->comm};
  airy_identity identity;
  airy_output output = {
      .work = command->work, .format = command->format, .targets = &targets, .identity = &identity};
  TRY(airy_agree(cli->comm, prepare(cli, command, &options, &request, &extra, err), err));
  if (options.help) {
    if (speaks) print_help(command);
    goto done;
  }
  airy_order order = {.command = command->name,
                      .arguments = (const char *const *)cli->argv + 2,
                      .words = request.words,
                      .options = command->options,
                      .config = request.config,
                      .config_bytes = command->config_bytes,
                      .any_device = !strcasecmp(options.device, "auto")};
  TRY(airy_cli_context(cli, command, &options, &ctx, err));
  TRY(check_targets(cli, &targets, &inputs, err)); // before inputs that may take long to read
  if (!command->benchmark_like) TRY(open_device(&ctx, command->name, &options, err));
  double clock_s = airy_clock_s();
  TRY(command->read(&ctx, &request, &inputs, &output.job, err));
  TRY(airy_inputs_compare_ranks(&inputs, err));
  TRY(check_targets(cli, &targets, &inputs, err));
  if (command->benchmark_like)
    TRY(open_device(&ctx, command->benchmark_like(output.job), &options, err));
  if (!options.dry_run) TRY(airy_identity_start(&identity, cli->comm, &inputs, &cli->pool, err));
  if (!options.dry_run && options.resume && order.any_device) {
    TRY(airy_agree(cli->comm, airy_identity_settle(&identity, &ctx, &order, &cli->pool, err), err));
    airy_course_return_to_device(&ctx, &output);
  }
  TRY(airy_plan_make(&ctx, command->work, output.job, true, &output.plan, err));
  if (command->settle) TRY(command->settle(output.job, &ctx, err));
  if (options.dry_run) {
    rc = airy_agree(cli->comm, speaks ? print_plan(&ctx, command, &output, err) : AIRY_OK, err);
    goto done;
  }
  TRY(airy_agree(cli->comm, airy_identity_settle(&identity, &ctx, &order, &cli->pool, err), err));
  airy_stage_lap(&ctx.stages, AIRY_STAGE_READ, &clock_s);
  rc = airy_output_run(&ctx, &output, err);
  if (rc == AIRY_ESTOPPED) explain_stop(&output, err);
  if (!rc) rc = finish(cli, &ctx, command, &output, &extra, options.quiet, err);
done:
  command->free(output.job);
  airy_targets_clear(&targets);
  airy_device_close(&ctx);
  airy_pool_free(&inputs.pool);
  return rc;
}
