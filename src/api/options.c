#include "api/options.h"

#include <string.h>

#include "io/file.h"

#define AT(field) offsetof(airy_common_options, field)

const airy_opt airy_shared_options[] = {
    {"output", AIRY_OPT_TEXT, AT(output), .value = "FILE",
     .help = "where the result goes (also -o)"},
    {"device", AIRY_OPT_TEXT, AT(device), "auto", "NAME",
     .help = "auto, cpu, cuda[:N] or opencl[:N]"},
    {"threads", AIRY_OPT_INTEGER, AT(threads), .value = "N", .min = 1, .max = 4096,
     .help = "threads per rank [OMP_NUM_THREADS, else the rank's cores]"},
    {"precision", AIRY_OPT_CHOICE, AT(precision), .choices = airy_precision_names,
     .help = "of the arithmetic and the output [the command's own]"},
    {"memory", AIRY_OPT_BYTES, AT(memory_bytes), .value = "SIZE",
     .help = "cap per rank on working arrays, such as 64M or 8G [the rank's share]"},
    {"overwrite", AIRY_OPT_FLAG, AT(overwrite), .help = "replace existing files"},
    {"quiet", AIRY_OPT_FLAG, AT(quiet), .help = "errors and warnings only"},
    {"help", AIRY_OPT_FLAG, AT(help), .help = "show this (also -h)"},
    {0}};

const airy_opt airy_run_options[] = {
    {"resume", AIRY_OPT_FLAG, AT(resume), .help = "continue a stopped run, if there is one"},
    {"time-limit", AIRY_OPT_SECONDS, AT(time_limit_s), .value = "TIME",
     .help = "save and exit 75 within this time, such as 90s, 30m or 2h"},
    {"tuning", AIRY_OPT_TEXT, AT(tuning), .value = "FILE.json",
     .help = "times from airy bench; --device auto takes the winner"},
    {"plot", AIRY_OPT_TEXT, AT(plot), .value = "FILE.png", .help = "draw the result"},
    {"report", AIRY_OPT_TEXT, AT(report), .value = "FILE.json", .help = "write sizes and times"},
    {"dry-run", AIRY_OPT_FLAG, AT(dry_run),
     .help = "check the input, print the plan, write nothing"},
    {0}};

const airy_opt airy_bench_options[] = {
    {"cold", AIRY_OPT_FLAG, AT(cold), .help = "also time the start of a GPU's libraries"}, {0}};

static int64_t count_rows(const airy_opt *table) {
  int64_t count = 0;
  while (table[count].name) count++;
  return count;
}

int airy_option_values_init(airy_option_values *values, const airy_opt *own, size_t config_bytes,
                            airy_pool *pool, airy_err *err) {
  int rc;
  *values = (airy_option_values){.common.precision = -1, .own = own};
  values->config = airy_pool_alloc(pool, 1, config_bytes);
  HAVE_MEMORY(values->config);
  ALLOC(pool, values->given, count_rows(own));
  TRY(airy_opt_set_presets(airy_shared_options, &values->common, err));
  rc = airy_opt_set_presets(own, values->config, err);
done:
  return rc;
}

// Of an option that is text or a real number, and has a value already.
static int check_repeat(const airy_opt *option, const void *config, const char *dashes,
                        const char *value, airy_err *err) {
  const void *field = (const char *)config + option->offset;
  double number;
  if (option->type == AIRY_OPT_REAL) {
    if (airy_text_number(value, &number) && number == *(const double *)field) return AIRY_OK;
    return FAILURE(AIRY_EINPUT, "%s%s is given as %.15g and as %s, expected only one", dashes,
                   option->name, *(const double *)field, value);
  }
  const char *first = *(const char *const *)field;
  if (!strcmp(first, value) || (option->role == AIRY_OPT_FILES && airy_file_same(first, value)))
    return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s%s is given as '%s' and as '%s', expected only one", dashes,
                 option->name, first, value);
}

int airy_option_values_set(airy_option_values *values, const airy_opt *option, const char *dashes,
                           const char *value, airy_err *err) {
  int rc;
  airy_err cause;
  bool is_own = airy_opt_find(values->own, option->name) == option;
  if (option->type == AIRY_OPT_FLAG)
    NEED(!value, AIRY_EINPUT, "%s%s takes no value", dashes, option->name);
  else
    NEED(value, AIRY_EINPUT, "%s%s needs a value", dashes, option->name);
  if (is_own && option->once && values->given[option - values->own])
    TRY(check_repeat(option, values->config, dashes, value, err));
  rc = airy_opt_set(option, is_own ? values->config : &values->common, value, &cause);
  NEED(!rc, rc, "%s%s", dashes, cause.text);
  if (is_own) values->given[option - values->own] = true;
done:
  return rc;
}

int airy_option_find(const airy_opt *const *tables, const char *dashes, const char *name,
                     const airy_opt **option, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char **names;
  int64_t count = 0;
  for (const airy_opt *const *table = tables; *table; table++) {
    *option = airy_opt_find(*table, name);
    if (*option) return AIRY_OK;
    count += count_rows(*table);
  }
  ALLOC(&pool, names, count + 1);
  count = 0;
  for (; *tables; tables++)
    for (const airy_opt *row = *tables; row->name; row++) names[count++] = row->name;
  rc = FAILURE(AIRY_EINPUT, "unknown option '%s%s'; %s", dashes, name,
               airy_words_suggest(names, name).text);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_ctx_from_options(airy_ctx *ctx, const airy_comm *comm, const airy_command *command,
                          const airy_common_options *options, airy_settings host, airy_err *err) {
  host.precision = options->precision < 0 ? command->precision : (airy_precision)options->precision;
  host.threads = (int)options->threads;
  host.memory_bytes = options->memory_bytes;
  if (options->quiet) host.progress = NULL;
  return airy_ctx_init(ctx, comm, &host, err);
}
