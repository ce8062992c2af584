// The command line's options, and their help.
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

enum { HELP_COLUMN = 32 };

#define AT(field) offsetof(airy_cli_options, field)

const airy_opt airy_cli_shared_options[] = {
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

const airy_opt airy_cli_run_options[] = {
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

// Tables end with a NULL one.
typedef struct {
  const airy_opt *table;
  void *config;
  uint64_t *given; // may be NULL
} binding;

static int find(const binding *bindings, const char *dashes, const char *name,
                const airy_opt **option, void **config, airy_err *err) {
  const char *names[64] = {0};
  int count = 0;
  for (; bindings->table; bindings++) {
    *config = bindings->config;
    *option = airy_opt_find(bindings->table, name);
    if (*option && bindings->given) *bindings->given |= UINT64_C(1) << (*option - bindings->table);
    if (*option) return AIRY_OK;
    for (const airy_opt *row = bindings->table; row->name && count < 63; row++)
      names[count++] = row->name;
  }
  return FAILURE(AIRY_EINPUT, "unknown option '%s%s'; %s", dashes, name,
                 airy_words_suggest(names, name).text);
}

// Takes the option at argv[*at], and its value from after `=` or from the next argument.
static int take_option(airy_cli *cli, int *at, const binding *bindings, const char *dashes,
                       airy_err *err) {
  int rc;
  const char *word = cli->argv[*at], *name;
  if (!strcmp(word, "-o")) word = "--output";
  if (!strcmp(word, "-h")) word = "--help";
  word += strspn(word, "-");
  const char *value = strchr(word, '=');
  PRINT(&cli->pool, name, "%.*s", (int)strcspn(word, "="), word);
  const airy_opt *option;
  void *config;
  TRY(find(bindings, dashes, name, &option, &config, err));
  if (option->type == AIRY_OPT_FLAG) {
    NEED(!value, AIRY_EINPUT, "%s%s takes no value", dashes, name);
  } else if (value) {
    value++;
  } else {
    value = cli->argv[++*at];
    NEED(value && strncmp(value, "--", 2) != 0, AIRY_EINPUT, "%s%s needs a value", dashes, name);
  }
  airy_err cause;
  rc = airy_opt_set(option, config, value, &cause);
  NEED(!rc, rc, "%s%s", dashes, cause.text);
done:
  return rc;
}

int airy_cli_parse(airy_cli *cli, int first, const airy_opt *own, bool keyed, size_t config_bytes,
                   airy_cli_options *options, void **config, const char ***words, airy_err *err) {
  int rc;
  *options = (airy_cli_options){.precision = -1};
  *config = airy_pool_alloc(&cli->pool, 1, config_bytes);
  HAVE_MEMORY(*config);
  ALLOC(&cli->pool, *words, cli->argc);
  TRY(airy_opt_set_presets(airy_cli_shared_options, options, err));
  TRY(airy_opt_set_presets(own, *config, err));
  binding keys[] = {{own, *config, &options->given}, {0}};
  binding dashed[] = {{airy_cli_shared_options, options},
                      {keyed ? NULL : airy_cli_run_options, options},
                      keys[0],
                      {0}};
  bool options_ended = false;
  for (int at = first, count = 0; at < cli->argc; at++) {
    const char *word = cli->argv[at];
    if (!options_ended && !strcmp(word, "--"))
      options_ended = true;
    else if (!options_ended && word[0] == '-' && word[1])
      TRY(take_option(cli, &at, dashed, "--", err));
    else if (keyed && strchr(word, '='))
      TRY(take_option(cli, &at, keys, "", err));
    else
      (*words)[count++] = word;
  }
done:
  return rc;
}

// The man page, the completions and the manual's tables are read from this layout.
void airy_cli_print_options(const char *title, const airy_opt *table, bool keyed) {
  if (title) printf("\n%s:\n", title);
  for (; table->name; table++) {
    int width =
        printf(keyed ? "  %s=%s" : "  --%s %s", table->name, table->value ? table->value : "");
    for (int i = 0; table->choices && table->choices[i]; i++)
      width += printf("%s%s", i ? "|" : "", table->choices[i]);
    if (width > HELP_COLUMN - 2) {
      putchar('\n');
      width = 0;
    }
    printf("%*s%s", HELP_COLUMN - width, "", table->help);
    if (table->preset) printf(" [%s]", table->preset);
    putchar('\n');
  }
}
