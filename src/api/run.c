// One run of a job: its options and targets are checked, its inputs read and its plan made. Then
// run/files/output.h computes it into files, which without an output are files in memory.
#include <math.h>
#include <string.h>
#include <strings.h>

#include "api/job.h"
#include "core/guest.h"
#include "core/lock.h"
#include "io/file.h"
#include "io/plot.h"
#include "run/device.h"
#include "run/driver.h"
#include "run/files/course.h"

typedef struct {
  airy_job *job;
  const airy_command *command;
  const airy_comm *comm;
  double began_s;
  airy_pool pool;
  airy_option_values values;
  airy_order order;
  airy_request request;
  airy_targets targets;
  airy_target *plot, *report; // either may be NULL
  airy_ctx ctx;
  airy_inputs inputs;
  airy_identity identity;
  airy_output output;
} run;

static bool is_root(const run *r) { return airy_comm_rank(r->comm) == 0; }

// A callback may wait for another thread of the host, such as one that forks or runs a job.
static void warn_host(void *self, const char *text) {
  AIRY_LENDING(AIRY_LOCK_HDF5);
  const airy_job_settings *host = self;
  if (host->warn) host->warn(host->user, text);
}

static void tell_host_of_progress(void *self, int64_t done, int64_t total) {
  AIRY_LENDING(AIRY_LOCK_HDF5);
  const airy_job_settings *host = self;
  if (host->progress) host->progress(host->user, done, total);
}

static bool ask_host_to_stop(void *self) {
  AIRY_LENDING(AIRY_LOCK_HDF5);
  const airy_job_settings *host = self;
  return host->stop && host->stop(host->user);
}

// Outputs record the command line that would give them.
static int take_arguments(run *r, airy_err *err) {
  AIRY_IN_C_LOCALE;
  int rc;
  const airy_command *command = r->command;
  const char **words, **arguments;
  int64_t word_count = 0, count = 0;
  TRY(airy_option_values_init(&r->values, command->options, command->config_bytes, &r->pool, err));
  ALLOC(&r->pool, words, r->job->argument_count + 1);
  ALLOC(&r->pool, arguments, r->job->argument_count + 1);
  for (const airy_job_argument *argument = r->job->arguments; argument; argument = argument->next) {
    const char *text = argument->text;
    if (argument->option) {
      TRY(airy_option_values_set(&r->values, argument->option, "--", text, err));
      PRINT(&r->pool, text, "--%s%s%s", argument->option->name, text ? "=" : "", text ? text : "");
    } else {
      words[word_count++] = text;
    }
    arguments[count++] = text;
  }
  const airy_job_launch *launch = &r->job->launch;
  const airy_common_options *options = &r->values.common;
  r->order = (airy_order){.command = command->name,
                          .arguments = launch->arguments ? launch->arguments : arguments,
                          .words = launch->arguments ? launch->inputs : words,
                          .options = command->options,
                          .config = r->values.config,
                          .config_bytes = command->config_bytes,
                          .any_device = !strcasecmp(options->device, "auto")};
  r->request = (airy_request){.config = r->values.config,
                              .options = command->options,
                              .given = r->values.given,
                              .words = words,
                              .output = options->output,
                              .targets = &r->targets,
                              .reports = options->report || r->job->settings.full_report,
                              .dry = options->dry_run,
                              .in_memory = !options->output && !options->dry_run};
done:
  return rc;
}

static int check_usage(const run *r, airy_err *err) {
  int rc;
  const airy_command *command = r->command;
  const airy_common_options *options = &r->values.common;
  const char *const *words = r->request.words;
  bool listed = command->input_option && airy_request_gives(&r->request, command->input_option);
  NEED(words[0] || listed, AIRY_EINPUT, "%s is missing; see airy %s --help", command->input,
       command->name);
  NEED(!words[0] || !words[1] || command->many_inputs, AIRY_EINPUT,
       "'%s' is one input too many; airy %s takes one", words[1], command->name);
  NEED(!command->convert || !(options->resume || options->time_limit_s || options->plot),
       AIRY_EINPUT, "airy %s takes no --resume, --time-limit or --plot", command->name);
  if (r->request.in_memory) {
    NEED(!r->job->launch.comm && !command->convert, AIRY_EINPUT,
         "the output is missing; pass -o NAME%s", command->format->extensions[0]);
    NEED(airy_comm_size(r->comm) == 1, AIRY_EINPUT,
         "a job of several ranks needs an output, as no rank has all of its results");
    NEED(!options->resume, AIRY_EINPUT, "--resume needs an output, as nothing else is saved");
  }
  TRY(airy_target_check_ending("-o", options->output, command->format->extensions, err));
  NEED(!options->plot || airy_plots_are_built, AIRY_EINPUT,
       "--plot needs cairo, and this airy was built with -DAIRY_PLOTS=OFF");
  TRY(airy_target_check_ending("--plot", options->plot, (const char *[]){".png", NULL}, err));
  NEED(!options->tuning || !options->report || !airy_file_same(options->tuning, options->report),
       AIRY_EINPUT, "--report %s would replace the input of --tuning; choose another name",
       options->report);
  TRY(airy_target_check_ending("--report", options->report, (const char *[]){".json", NULL}, err));
done:
  return rc;
}

// Every command has an HDF5 format, which it knows by the name's ending.
static int name_output_in_memory(run *r, airy_err *err) {
  int rc;
  const char *const *ending = r->command->format->extensions;
  while (ending[1] && !airy_text_ends_with(*ending, "h5")) ending++;
  PRINT(&r->pool, r->request.output, AIRY_MEMORY_PREFIX "%s%s",
        r->command->name_output ? "{name}" : "result", *ending);
done:
  return rc;
}

static int list_targets(run *r, airy_err *err) {
  int rc = AIRY_OK;
  const airy_common_options *options = &r->values.common;
  airy_targets *targets = &r->targets;
  targets->overwrite = options->overwrite;
  targets->resume = options->resume;
  targets->in_memory = r->request.in_memory;
  if (targets->in_memory) TRY(name_output_in_memory(r, err));
  const char *output = r->request.output;
  if (!output) goto done;
  if (r->command->name_output)
    TRY(r->command->name_output(r->request.words, &r->pool, &output, err));
  if (!r->command->convert)
    TRY(airy_targets_add(targets, (airy_target){.name = output}, NULL, err));
  airy_target summary = {.name = options->plot, .kind = AIRY_TARGET_SUMMARY, .unstamped = true};
  if (summary.name) TRY(airy_targets_add(targets, summary, &r->plot, err));
  summary.name = options->report;
  if (summary.name) rc = airy_targets_add(targets, summary, &r->report, err);
done:
  return rc;
}

// Collective.
static int prepare(run *r, airy_err *err) {
  int rc = take_arguments(r, err);
  if (!rc) rc = check_usage(r, err);
  if (!rc) rc = list_targets(r, err);
  TRY(airy_agree(r->comm, rc, err));
  airy_settings host = {.warn = warn_host,
                        .progress = tell_host_of_progress,
                        .stop = ask_host_to_stop,
                        .user = &r->job->settings};
  TRY(airy_ctx_from_options(&r->ctx, r->comm, r->command, &r->values.common, host, err));
  double limit_s = r->values.common.time_limit_s;
  if (limit_s) r->ctx.stop_at_s = r->began_s + limit_s - fmin(limit_s / 10, 30); // time to save
done:
  return rc;
}

// Collective.
static int check_targets(run *r, airy_err *err) {
  bool checks = is_root(r) && r->targets.count;
  const char *ending = r->command->format->folder_ending;
  if (ending && r->request.output && airy_text_ends_with(r->request.output, ending) &&
      r->targets.count)
    r->targets.at[0]->kind = AIRY_TARGET_STAGING; // the command adds the folder itself
  return airy_agree(r->comm, checks ? airy_targets_check(&r->targets, &r->inputs, err) : AIRY_OK,
                    err);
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
static int open_device(airy_ctx *ctx, const char *benchmark, const airy_common_options *options,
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

// Collective.
static int read_inputs(run *r, airy_err *err) {
  int rc;
  const airy_command *command = r->command;
  const airy_common_options *options = &r->values.common;
  TRY(command->read(&r->ctx, &r->request, &r->inputs, &r->output.job, err));
  TRY(airy_inputs_compare_ranks(&r->inputs, err));
  TRY(check_targets(r, err));
  if (command->benchmark_like)
    rc = open_device(&r->ctx, command->benchmark_like(r->output.job), options, err);
done:
  return rc;
}

// Collective.
static int settle_identity(run *r, airy_err *err) {
  return airy_agree(r->comm, airy_identity_settle(&r->identity, &r->ctx, &r->order, &r->pool, err),
                    err);
}

// Collective.
static int make_plan(run *r, airy_err *err) {
  int rc;
  const airy_command *command = r->command;
  if (!r->request.dry) {
    TRY(airy_identity_start(&r->identity, r->comm, &r->inputs, &r->pool, err));
    if (r->targets.resume && r->order.any_device) {
      TRY(settle_identity(r, err));
      airy_course_return_to_device(&r->ctx, &r->output);
    }
  }
  TRY(airy_plan_make(&r->ctx, command->work, r->output.job, true, &r->output.plan, err));
  if (command->settle) rc = command->settle(r->output.job, &r->ctx, err);
done:
  return rc;
}

static int report_plan(run *r, airy_err *err) {
  int rc;
  const airy_ctx *ctx = &r->ctx;
  const airy_plan *plan = &r->output.plan;
  airy_workers_size needs;
  airy_facts facts = {0};
  TRY(airy_plan_fit(ctx, plan, &needs, err));
  ADD_FACTS(&facts, {"ranks", .number = airy_comm_size(ctx->comm)},
            {"threads", .number = needs.workers}, {"device", .text = ctx->device.kind},
            {"precision", .text = airy_precision_names[ctx->settings.precision]},
            {"units", .number = (double)plan->units},
            {"pieces_per_unit", .number = (double)plan->pieces},
            {"working_memory_bytes", .number = (double)needs.bytes},
            {"input_memory_bytes", .number = (double)airy_machine_held_memory_bytes()});
  if (ctx->device.gpu)
    ADD_FACTS(&facts, {"device_name", .text = ctx->device.info.name},
              {"device_memory_bytes", .number = (double)needs.device_bytes});
  r->command->describe(r->output.job, &facts);
  ADD_FACTS(&facts, {ctx->device.gpu ? "estimated_gpu_seconds" : "estimated_core_seconds",
                     .number = plan->seconds});
  r->job->report = airy_facts_text(&facts);
  HAVE_MEMORY(r->job->report);
done:
  airy_facts_clear(&facts);
  return rc;
}

// The kernel would end the host rather than refuse a file in memory its pages.
static int check_room_in_memory(const run *r, airy_err *err) {
  airy_facts facts = {0};
  r->command->describe(r->output.job, &facts);
  double bytes = airy_facts_number(&facts, "output_bytes") + (double)r->output.plan.scratch_bytes;
  airy_facts_clear(&facts);
  if (bytes <= (double)r->ctx.memory_share_bytes) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "the results need %s, and the memory is %s; give an output",
                 airy_text_bytes((int64_t)fmin(bytes, 0x1p62)).text,
                 airy_text_bytes(r->ctx.memory_share_bytes).text);
}

// Each input of a batch has its number before its results' names.
static int gather_results(run *r, airy_err *err) {
  int rc = AIRY_OK;
  airy_results *results = &r->job->results;
  results->numbered = r->command->name_output && r->request.words[1];
  for (int64_t i = 0; i < r->targets.count; i++) {
    const airy_target *target = r->targets.at[i];
    bool stands_in =
        target->kind == AIRY_TARGET_EXPORTED && r->targets.at[0]->kind == AIRY_TARGET_STAGING;
    if (airy_target_is_in_memory(target) && (target->kind == AIRY_TARGET_FILLED || stands_in))
      TRY(airy_results_take_file(results, target->item, &target->memory, err));
  }
  if (r->command->add_results) rc = r->command->add_results(r->output.job, results, err);
done:
  return rc;
}

static int draw_plot(run *r, airy_err *err) {
  int rc;
  const airy_target *output = r->targets.at[0];
  TRY(airy_target_begin(&r->targets, r->plot, err));
  TRY(r->command->plot(r->output.job, r->request.in_memory ? output->path : output->name,
                       r->plot->partial, err));
  rc = airy_targets_publish(&r->targets, &r->plot, 1, err);
done:
  airy_target_discard(&r->targets, r->plot);
  return rc;
}

// Collective.
static int finish(run *r, airy_err *err) {
  const airy_output *output = &r->output;
  int rc = is_root(r) && r->plot ? draw_plot(r, err) : AIRY_OK;
  if (!rc && r->request.in_memory) rc = gather_results(r, err);
  double seconds = airy_clock_s() - r->began_s;
  airy_report report = airy_report_gather(&r->ctx, output->work, seconds);
  ADD_FACTS(&report.facts, {"command", .text = r->command->name},
            {"units", .number = (double)output->plan.units},
            {"resumed_from", .number = (double)output->resumed_from});
  r->command->describe(output->job, &report.facts);
  if (!rc) {
    r->job->report = airy_report_text(&report);
    if (!r->job->report) rc = OUT_OF_MEMORY;
  }
  if (!rc && is_root(r) && r->report)
    rc = airy_report_save(&r->targets, r->report, &report, 1, false, err);
  airy_facts_clear(&report.facts);
  airy_err_set(&r->job->summary, "%s %s (%s) in %s",
               output->found_finished ? "found finished" : "wrote",
               r->request.in_memory ? "to memory" : r->targets.at[0]->name,
               r->command->summarise(output->job).text, airy_text_duration(seconds).text);
  return airy_agree(r->comm, rc, err);
}

// Collective.
static int read_and_compute(run *r, airy_err *err) {
  int rc;
  TRY(check_targets(r, err)); // before inputs that may take long to read
  if (!r->command->benchmark_like)
    TRY(open_device(&r->ctx, r->command->name, &r->values.common, err));
  double clock_s = airy_clock_s();
  TRY(read_inputs(r, err));
  TRY(make_plan(r, err));
  if (r->request.dry) return airy_agree(r->comm, report_plan(r, err), err);
  TRY(settle_identity(r, err));
  airy_stage_lap(&r->ctx.stages, AIRY_STAGE_READ, &clock_s);
  if (r->request.in_memory) {
    TRY(check_room_in_memory(r, err));
    TRY(airy_output_run_in_memory(&r->ctx, &r->output, err));
  } else {
    rc = airy_output_run(&r->ctx, &r->output, err);
    if (rc == AIRY_ESTOPPED) explain_stop(&r->output, err);
  }
  if (!rc) rc = finish(r, err);
done:
  return rc;
}

static int convert_alone(run *r, airy_err *err) {
  int rc;
  airy_report report = {.stage_names = {"read", "write"}};
  airy_phrase summary;
  if (r->report && !r->request.dry) TRY(airy_targets_claim(&r->targets, err));
  TRY(r->command->convert(&r->ctx, &r->request, &report.facts, &summary, err));
  double seconds = airy_clock_s() - r->began_s;
  if (!r->request.dry) {
    report.stages = r->ctx.stages;
    ADD_FACTS(&report.facts, {"command", .text = r->command->name}, {"seconds", .number = seconds});
    airy_err_set(&r->job->summary, "wrote %s (%s) in %s", r->request.output, summary.text,
                 airy_text_duration(seconds).text);
    if (r->report) TRY(airy_report_save(&r->targets, r->report, &report, 1, false, err));
  }
  r->job->report = r->request.dry ? airy_facts_text(&report.facts) : airy_report_text(&report);
  HAVE_MEMORY(r->job->report);
done:
  airy_facts_clear(&report.facts);
  return rc;
}

// Collective.
static int convert(run *r, airy_err *err) {
  int rc = check_targets(r, err);
  return rc ? rc : airy_agree(r->comm, is_root(r) ? convert_alone(r, err) : AIRY_OK, err);
}

// Collective. The commands' readers and formats call HDF5 and CFITSIO freely, so this thread has
// their lock except while the units are computed.
static int run_as_guest(run *r, airy_err *err) {
  AIRY_AS_GUEST(r->ctx.settings.threads);
  AIRY_HOLDING(AIRY_LOCK_HDF5);
  const airy_held *outer = airy_held_use(r->job->held); // a callback may run another job
  int rc = r->command->convert ? convert(r, err) : read_and_compute(r, err);
  if (r->command->free) r->command->free(r->output.job);
  airy_held_use(outer);
  airy_h5_restore_handler();
  return rc;
}

int airy_job_run(airy_job *job, airy_err *err) {
  const airy_command *command = job->command;
  run r = {
      .job = job, .command = command, .comm = job->launch.comm, .began_s = job->launch.began_s};
  if (!r.comm) {
    r.comm = job->comm ? job->comm : airy_comm_alone();
    r.began_s = airy_clock_s();
  }
  r.output = (airy_output){.work = command->work,
                           .format = command->format,
                           .targets = &r.targets,
                           .identity = &r.identity,
                           .writes_bytes_only = command->writes_bytes_only};
  airy_job_forget_run(job);
  int rc = prepare(&r, err);
  r.inputs =
      (airy_inputs){.step.comm = r.comm, .held = job->held, .never_resumed = r.request.in_memory};
  if (!rc) rc = run_as_guest(&r, err);
  if (rc) airy_job_forget_run(job);
  airy_targets_clear(&r.targets);
  airy_device_close(&r.ctx);
  airy_pool_free(&r.inputs.pool);
  airy_pool_free(&r.pool);
  return rc;
}
