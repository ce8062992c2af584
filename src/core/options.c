#include "core/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const airy_unit byte_units[] = {
    {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10},
    {"M", 0x1p20},   {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
    {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 0x1p40},  {"TiB", 0x1p40}, {0}};
// A bare number is refused: SLURM would read it as minutes, and others as seconds.
static const airy_unit time_units[] = {{"s", 1},    {"m", 60},    {"min", 60},
                                       {"h", 3600}, {"d", 86400}, {0}};

const airy_opt *airy_opt_find(const airy_opt *table, const char *name) {
  for (; table->name; table++)
    if (!strcmp(table->name, name)) return table;
  return NULL;
}

static airy_phrase show_range(const airy_opt *option) {
  if (option->min <= -DBL_MAX && option->max >= DBL_MAX) return airy_text_print("a number");
  return airy_text_print("%g to %g", option->min, option->max);
}

int airy_opt_set(const airy_opt *option, void *config, const char *text, airy_err *err) {
  int rc = AIRY_OK;
  void *field = (char *)config + option->offset;
  const char *name = option->name;
  airy_texts *list = field;
  double number;
  if (option->type == AIRY_OPT_TEXT || option->type == AIRY_OPT_LIST)
    NEED(*text, AIRY_EINPUT, "%s is empty, expected %s", name, option->value);
  switch (option->type) {
    case AIRY_OPT_FLAG: *(bool *)field = true; break;
    case AIRY_OPT_INTEGER:
      NEED(airy_text_number(text, &number) && airy_is_whole(number) && number >= option->min &&
               number <= option->max,
           AIRY_EINPUT, "%s is '%s', expected a whole number from %.0f to %.0f", name, text,
           option->min, option->max);
      *(int64_t *)field = (int64_t)number;
      break;
    case AIRY_OPT_REAL:
      NEED(airy_text_number(text, &number) && number >= option->min && number <= option->max,
           AIRY_EINPUT, "%s is '%s', expected %s", name, text, show_range(option).text);
      *(double *)field = number;
      break;
    case AIRY_OPT_CHOICE:
      *(int *)field = airy_words_find(option->choices, text);
      NEED(*(int *)field >= 0, AIRY_EINPUT, "%s is '%s', expected %s", name, text,
           airy_words_list(option->choices).text);
      break;
    case AIRY_OPT_TEXT: *(const char **)field = text; break;
    case AIRY_OPT_LIST:
      NEED(list->count < AIRY_MOST_REPEATS, AIRY_EINPUT, "%s is given over %d times", name,
           AIRY_MOST_REPEATS);
      list->at[list->count++] = text;
      break;
    case AIRY_OPT_BYTES:
      NEED(airy_text_quantity(text, byte_units, &number) && number >= 1 && number <= 0x1p56,
           AIRY_EINPUT, "%s is '%s', expected a size such as 64M or 8G", name, text);
      *(int64_t *)field = (int64_t)number;
      break;
    case AIRY_OPT_SECONDS:
      NEED(airy_text_quantity(text, time_units, &number) && number > 0, AIRY_EINPUT,
           "%s is '%s', expected a time such as 90s, 30m or 2h", name, text);
      *(double *)field = number;
      break;
    case AIRY_OPT_PARSED:
      NEED(option->parser->parse(text, field), AIRY_EINPUT, "%s is '%s', expected %s", name, text,
           option->parser->expected);
      *(const char **)field = text;
      break;
  }
done:
  return rc;
}

int airy_opt_set_presets(const airy_opt *table, void *config, airy_err *err) {
  int rc = AIRY_OK;
  for (; table->name && !rc; table++)
    if (table->preset) rc = airy_opt_set(table, config, table->preset, err);
  return rc;
}

static const char *show_list(const airy_texts *list, airy_pool *pool) {
  size_t length = 1;
  for (int i = 0; i < list->count; i++) length += strlen(list->at[i]) + 1;
  char *text = airy_pool_alloc(pool, (int64_t)length, 1), *end = text;
  for (int i = 0; text && i < list->count; i++)
    end = stpcpy(stpcpy(end, i ? ";" : ""), list->at[i]);
  return text;
}

const char *airy_opt_show(const airy_opt *option, const void *config, airy_pool *pool) {
  const void *field = (const char *)config + option->offset;
  switch (option->type) {
    case AIRY_OPT_FLAG: return *(const bool *)field ? "yes" : "no";
    case AIRY_OPT_INTEGER:
    case AIRY_OPT_BYTES: return airy_pool_printf(pool, "%" PRId64, *(const int64_t *)field);
    case AIRY_OPT_REAL: return airy_pool_printf(pool, "%.15g", *(const double *)field);
    case AIRY_OPT_SECONDS: return airy_pool_printf(pool, "%.15gs", *(const double *)field);
    case AIRY_OPT_CHOICE: return option->choices[*(const int *)field];
    case AIRY_OPT_PARSED:
    case AIRY_OPT_TEXT: return *(char *const *)field ? *(char *const *)field : "";
    case AIRY_OPT_LIST: break;
  }
  const airy_texts *list = field;
  return option->role == AIRY_OPT_FILES ? airy_pool_printf(pool, "%d", list->count)
                                        : show_list(list, pool);
}
