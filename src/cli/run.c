// airy COMMAND INPUT -o OUTPUT [options]
#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "api/job.h"
#include "cli/cli.h"

// The options that decide what is printed.
typedef struct {
  bool help, quiet, dry;
} printing;

static int print_help(airy_cli *cli, const airy_command *command, airy_err *err) {
  int rc = AIRY_OK;
  printf("Usage: airy %s %s -o OUTPUT%s [options]\n\n%c%s.\n", command->name, command->input,
         command->format->extensions[0], toupper(command->summary[0]), command->summary + 1);
  if (command->options->name) airy_cli_print_options("Options", command->options, false);
  if (airy_opt_find(command->options, "op")) rc = airy_cli_print_ops(cli, err);
  airy_cli_print_options("Options of every command", airy_shared_options, false);
  airy_cli_print_options(NULL, airy_run_options, false);
  printf("\nThe precision is %s by default.\n", airy_precision_names[command->precision]);
  printf("\nExample:\n  airy %s %s\n", command->name, command->example);
  return rc;
}

static void print_fact(const char *name, const json_t *value) {
  bool is_size = airy_text_ends_with(name, "_bytes");
  int length = (int)(strlen(name) - (is_size ? strlen("_bytes") : 0));
  double number = json_is_number(value) ? json_number_value(value) : NAN;
  for (int i = 0; i < length; i++) putchar(name[i] == '_' ? ' ' : name[i]);
  printf(":%*s", 23 - length, "");
  if (json_is_string(value))
    puts(json_string_value(value));
  else if (is_size)
    puts(airy_text_bytes((int64_t)number).text);
  else
    printf(airy_is_whole(number) ? "%.0f\n" : "%.3g\n", number);
}

static int print_plan(const char *report, airy_err *err) {
  json_t *plan = json_loads(report, 0, NULL), *value;
  const char *name;
  if (!plan) return OUT_OF_MEMORY;
  json_object_foreach(plan, name, value) { print_fact(name, value); }
  json_decref(plan);
  return AIRY_OK;
}

static int make_job(airy_cli *cli, const airy_command *command, airy_job **job, printing *prints,
                    airy_err *err) {
  int rc, count, input_count = 0;
  const airy_opt *tables[] = {airy_shared_options, airy_run_options, command->options, NULL};
  airy_job_settings settings = airy_cli_callbacks();
  airy_cli_argument *arguments;
  const char **inputs;
  TRY(airy_cli_parse(cli, 2, tables, NULL, &arguments, &count, err));
  TRY(airy_job_create(command->name, &settings, job, err));
  ALLOC(&cli->pool, inputs, count + 1);
  for (const airy_cli_argument *argument = arguments; argument < arguments + count; argument++) {
    if (!argument->option) {
      inputs[input_count++] = argument->text;
      TRY(airy_job_add_input(*job, argument->text, err));
      continue;
    }
    const char *name = argument->option->name;
    prints->quiet |= !strcmp(name, "quiet");
    prints->dry |= !strcmp(name, "dry-run");
    if (strcmp(name, "help") != 0) {
      TRY(airy_job_set(*job, name, argument->text, err));
    } else {
      NEED(!argument->text, AIRY_EINPUT, "--help takes no value");
      prints->help = true;
    }
  }
  airy_job_set_launch(*job, (airy_job_launch){.comm = cli->comm,
                                              .began_s = cli->began_s,
                                              .arguments = (const char *const *)cli->argv + 2,
                                              .inputs = inputs});
done:
  return rc;
}

int airy_cli_run(airy_cli *cli, const airy_command *command, airy_err *err) {
  int rc;
  bool speaks = airy_cli_speaks(cli);
  airy_job *job = NULL;
  printing prints = {0};
  TRY(airy_agree(cli->comm, make_job(cli, command, &job, &prints, err), err));
  if (prints.help) {
    rc = airy_agree(cli->comm, speaks ? print_help(cli, command, err) : AIRY_OK, err);
    goto done;
  }
  TRY(airy_job_run(job, err));
  airy_cli_end_progress();
  if (prints.dry)
    rc = airy_agree(cli->comm, speaks ? print_plan(airy_job_report(job), err) : AIRY_OK, err);
  else if (speaks && !prints.quiet)
    fprintf(stderr, "airy: %s\n", airy_job_summary(job));
done:
  airy_job_free(job);
  return rc;
}
