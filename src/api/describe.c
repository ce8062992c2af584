// All commands, options and ops as JSON, from the rows that parse them.
#include <jansson.h>

#include "api/commands.h"
#include "api/options.h"
#include "core/guest.h"
#include "image/op.h"
#include "io/plot.h"

// Jansson's calls fail on a NULL value, and free what they were given. So a failure anywhere below
// makes the whole NULL.
static json_t *append(json_t *list, json_t *value) {
  if (!json_array_append_new(list, value)) return list;
  json_decref(list);
  return NULL;
}

static json_t *put(json_t *object, const char *key, json_t *value) {
  if (!json_object_set_new(object, key, value)) return object;
  json_decref(object);
  return NULL;
}

static json_t *describe_words(const char *const *words) {
  json_t *list = json_array();
  for (; *words; words++) list = append(list, json_string(*words));
  return list;
}

static json_t *describe_option(const airy_opt *option) {
  static const char *const types[] = {
      [AIRY_OPT_FLAG] = "flag",     [AIRY_OPT_INTEGER] = "integer", [AIRY_OPT_REAL] = "real",
      [AIRY_OPT_CHOICE] = "choice", [AIRY_OPT_TEXT] = "text",       [AIRY_OPT_LIST] = "list",
      [AIRY_OPT_BYTES] = "bytes",   [AIRY_OPT_SECONDS] = "seconds", [AIRY_OPT_PARSED] = "text"};
  json_t *row = json_pack("{s:s, s:s, s:s?, s:s?, s:s?, s:b, s:b}", "name", option->name, "type",
                          types[option->type], "value", option->value, "default", option->preset,
                          "help", option->help, "files", option->role == AIRY_OPT_FILES, "required",
                          option->required);
  if (option->choices) row = put(row, "choices", describe_words(option->choices));
  if (option->type == AIRY_OPT_INTEGER || option->type == AIRY_OPT_REAL) {
    row = put(row, "min", option->min > -DBL_MAX ? json_real(option->min) : json_null());
    row = put(row, "max", option->max < DBL_MAX ? json_real(option->max) : json_null());
  }
  return row;
}

static json_t *append_options(json_t *list, const airy_opt *table) {
  for (; table->name; table++)
    if (table != airy_opt_find(airy_shared_options, "help"))
      list = append(list, describe_option(table));
  return list;
}

static json_t *describe_command(const airy_command *command) {
  json_t *object =
      json_pack("{s:s, s:s, s:s, s:b, s:s}", "name", command->name, "summary", command->summary,
                "input", command->input, "many_inputs", command->many_inputs, "precision",
                airy_precision_names[command->precision]);
  object = put(object, "endings", describe_words(command->format->extensions));
  return put(object, "options", append_options(json_array(), command->options));
}

static json_t *describe_ops(void) {
  json_t *list = json_array();
  airy_pool pool = {0};
  for (int i = 0; airy_image_op_at(i); i++) {
    const airy_image_op *op = airy_image_op_at(i);
    const airy_opt *keys;
    json_t *object = json_pack("{s:s, s:s}", "name", op->name, "summary", op->summary);
    int rc = airy_image_op_keys(op, &pool, &keys, &(airy_err){""});
    list = append(list, put(object, "keys", rc ? NULL : append_options(json_array(), keys)));
  }
  airy_pool_free(&pool);
  return list;
}

char *airy_describe(void) {
  AIRY_IN_C_LOCALE;
  json_t *commands = json_array();
  for (const airy_command *const *command = airy_commands; *command; command++)
    commands = append(commands, describe_command(*command));
  json_t *all = json_pack("{s:s, s:b, s:b}", "version", airy_version(), "mpi", airy_mpi_is_built,
                          "plots", airy_plots_are_built);
  all = put(all, "commands", commands);
  all = put(all, "options",
            append_options(append_options(json_array(), airy_shared_options), airy_run_options));
  all = put(all, "ops", describe_ops());
  char *text = json_dumps(all, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
  json_decref(all);
  return text;
}
