// The command line's options, and their help.
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "image/op.h"

enum { HELP_COLUMN = 32 };

// Takes the option at argv[*at], and its value from after `=` or from the next argument.
static int take_option(airy_cli *cli, int *at, const airy_opt *const *tables, const char *dashes,
                       airy_cli_argument *argument, airy_err *err) {
  int rc;
  const char *word = cli->argv[*at], *name;
  if (!strcmp(word, "-o")) word = "--output";
  if (!strcmp(word, "-h")) word = "--help";
  word += strspn(word, "-");
  const char *equals = strchr(word, '=');
  PRINT(&cli->pool, name, "%.*s", (int)strcspn(word, "="), word);
  argument->dashes = dashes;
  TRY(airy_option_find(tables, dashes, name, &argument->option, err));
  if (equals) {
    argument->text = equals + 1;
  } else if (argument->option->type != AIRY_OPT_FLAG) {
    argument->text = cli->argv[++*at];
    NEED(argument->text && strncmp(argument->text, "--", 2) != 0, AIRY_EINPUT, "%s%s needs a value",
         dashes, name);
  }
done:
  return rc;
}

int airy_cli_parse(airy_cli *cli, int first, const airy_opt *const *dashed, const airy_opt *keys,
                   airy_cli_argument **arguments, int *count, airy_err *err) {
  int rc;
  bool options_ended = false;
  *count = 0;
  ALLOC(&cli->pool, *arguments, cli->argc);
  for (int at = first; at < cli->argc; at++) {
    const char *word = cli->argv[at];
    if (!options_ended && !strcmp(word, "--")) {
      options_ended = true;
      continue;
    }
    airy_cli_argument *argument = &(*arguments)[(*count)++];
    if (!options_ended && word[0] == '-' && word[1])
      TRY(take_option(cli, &at, dashed, "--", argument, err));
    else if (keys && strchr(word, '='))
      TRY(take_option(cli, &at, (const airy_opt *[]){keys, NULL}, "", argument, err));
    else
      argument->text = word;
  }
done:
  return rc;
}

// After `width` characters of a line.
static void print_meaning(int width, const char *meaning) {
  if (width > HELP_COLUMN - 2) {
    putchar('\n');
    width = 0;
  }
  printf("%*s%s", HELP_COLUMN - width, "", meaning);
}

static void print_row(const airy_opt *row, const char *before, char between, const char *value) {
  int width = printf("%s%s%c%s", before, row->name, between, value ? value : "");
  if (row->choices)
    for (const char *const *choice = row->choices; *choice; choice++)
      width += printf("%s%s", choice == row->choices ? "" : "|", *choice);
  print_meaning(width, row->help);
  if (row->preset) printf(" [%s]", row->preset);
  if (row->required) printf(" [required]");
  putchar('\n');
}

// The man page, the completions and the manual's tables are read from this layout.
void airy_cli_print_options(const char *title, const airy_opt *table, bool keyed) {
  if (title) printf("\n%s:\n", title);
  for (; table->name; table++)
    print_row(table, keyed ? "  " : "  --", keyed ? '=' : ' ', table->value);
}

int airy_cli_print_ops(airy_cli *cli, airy_err *err) {
  int rc = AIRY_OK;
  printf("\nOps, and their keys:\n");
  for (int i = 0; airy_image_op_at(i); i++) {
    const airy_image_op *op = airy_image_op_at(i);
    const airy_opt *key;
    TRY(airy_image_op_keys(op, &cli->pool, &key, err));
    print_meaning(printf("  %s", op->name), op->summary);
    putchar('\n');
    for (; key->name; key++)
      print_row(key, "    ", '=', key->type == AIRY_OPT_FLAG ? "true|false" : key->value);
  }
done:
  return rc;
}
