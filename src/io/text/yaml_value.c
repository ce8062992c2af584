#include "io/text/yaml_value.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void append_keys(const airy_yaml *node, airy_phrase *keys) {
  if (node->parent) append_keys(node->parent, keys);
  size_t used = strlen(keys->text);
  if (node->key)
    snprintf(keys->text + used, sizeof keys->text - used, "%s%s", used ? "." : "", node->key);
}

airy_err airy_yaml_place(const airy_yaml *node) {
  airy_phrase keys = {""};
  append_keys(node, &keys);
  airy_err place;
  airy_err_set(&place, "%s:%" PRId64 ": %s", node->path, node->line,
               *keys.text ? keys.text : "the top level");
  return place;
}

airy_phrase airy_yaml_show(const airy_yaml *node) {
  airy_phrase shown;
  if (node->kind == AIRY_YAML_SCALAR)
    snprintf(shown.text, sizeof shown.text, "'%.80s'", node->text);
  else
    snprintf(shown.text, sizeof shown.text, "a %s of %" PRId64,
             node->kind == AIRY_YAML_LIST ? "list" : "map", node->count);
  return shown;
}

const airy_yaml *airy_yaml_get(const airy_yaml *map, const char *key) {
  if (!map || map->kind != AIRY_YAML_MAP) return NULL;
  for (int64_t i = 0; i < map->count; i++)
    if (!strcmp(map->items[i]->key, key)) return map->items[i]->null ? NULL : map->items[i];
  return NULL;
}

int airy_yaml_need(const airy_yaml *map, const char *key, const airy_yaml **node, airy_err *err) {
  int rc;
  *node = airy_yaml_get(map, key);
  NEED_AT(*node, map, "lacks the key '%s'", key);
done:
  return rc;
}

static bool listed(const char *const *words, const char *word) {
  if (!words) return false;
  for (; *words; words++)
    if (!strcmp(*words, word)) return true;
  return false;
}

int airy_yaml_check_keys(const airy_yaml *map, const char *const *known,
                         const char *const *unsupported, airy_err *err) {
  int rc = AIRY_OK;
  if (!map) goto done;
  EXPECT(map->kind == AIRY_YAML_MAP, map, "a map of 'key: value' lines");
  for (int64_t i = 0; i < map->count; i++) {
    const airy_yaml *item = map->items[i];
    if (listed(unsupported, item->key))
      NEED_AT(item->null, item, "%s", "is not supported");
    else
      NEED_AT(listed(known, item->key), item, "is an unknown key; %s",
              airy_words_suggest(known, item->key).text);
  }
done:
  return rc;
}

int airy_yaml_text(const airy_yaml *node, const char **text, airy_err *err) {
  int rc = AIRY_OK;
  if (!node) goto done;
  EXPECT(*node->text, node, "text");
  *text = node->text;
done:
  return rc;
}

int airy_yaml_flag(const airy_yaml *node, bool *flag, airy_err *err) {
  static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
  int rc = AIRY_OK;
  if (!node) goto done;
  int index = airy_words_find(words, node->text);
  EXPECT(index >= 0, node, "true or false");
  *flag = index % 2;
done:
  return rc;
}

int airy_yaml_choice(const airy_yaml *node, const char *const *choices, int *index, airy_err *err) {
  int rc = AIRY_OK;
  if (!node) goto done;
  *index = airy_words_find(choices, node->text);
  EXPECT(*index >= 0, node, airy_words_list(choices).text);
done:
  return rc;
}

int airy_yaml_number(const airy_yaml *node, double *value, airy_err *err) {
  int rc = AIRY_OK;
  if (!node) goto done;
  char digits[128] = "";
  size_t length = 0;
  for (const char *c = node->text; *c && length < sizeof digits - 1; c++)
    if (*c != '_') digits[length++] = *c; // YAML 1.1 groups digits so
  EXPECT(length < sizeof digits - 1 && airy_text_number(digits, value) && isfinite(*value), node,
         strchr(digits, ',') ? "a number with a decimal point and no commas" : "a finite number");
done:
  return rc;
}

int airy_yaml_positive(const airy_yaml *node, double *value, airy_err *err) {
  int rc;
  TRY(airy_yaml_number(node, value, err));
  EXPECT(!node || *value > 0, node, "a positive number");
done:
  return rc;
}

int airy_yaml_integer(const airy_yaml *node, int64_t *value, airy_err *err) {
  int rc = AIRY_OK;
  if (!node) goto done;
  double number = 0;
  TRY(airy_yaml_number(node, &number, err));
  EXPECT(airy_is_whole(number), node, "a whole number");
  *value = (int64_t)number;
done:
  return rc;
}

// Unquoted, YAML cuts [(0, 1)] at its commas, into '(0' and '1)'. This joins them again.
static char *python_text(const airy_yaml *node, airy_pool *pool) {
  if (node->kind == AIRY_YAML_SCALAR)
    return airy_pool_printf(pool, *node->text && strchr("[(", *node->text) ? "%s" : "[%s]",
                            node->text);
  size_t length = 3;
  for (int64_t i = 0; i < node->count; i++) length += strlen(node->items[i]->text) + 1;
  char *text = airy_pool_alloc(pool, (int64_t)length, 1);
  if (!text) return NULL;
  char *end = stpcpy(text, "[");
  for (int64_t i = 0; i < node->count; i++) end = stpcpy(stpcpy(end, node->items[i]->text), ",");
  *end = ']';
  return text;
}

// Such as 10,7 or 1,024, which would otherwise pass for two values.
static bool may_be_one_number(const char *text) {
  const char *comma = text + strspn(text, "+-0123456789");
  return comma > text && *comma == ',' && isdigit((unsigned char)comma[1]) &&
         !strchr(comma + 1, ',');
}

int airy_yaml_list(const airy_yaml *node, airy_pool *pool, const airy_yaml **list, airy_err *err) {
  int rc = AIRY_OK;
  if (!node) goto done;
  EXPECT(node->kind != AIRY_YAML_MAP, node, "a list");
  EXPECT(!may_be_one_number(node->text), node, "a number with no comma, or a list in brackets");
  *list = node;
  if (node->kind == AIRY_YAML_LIST && !(node->count && *node->items[0]->text == '(')) goto done;
  char *text = python_text(node, pool);
  HAVE_MEMORY(text);
  for (char *c = text; *c; c++) *c = (char)(*c == '(' ? '[' : *c == ')' ? ']' : *c);
  rc = airy_yaml_parse(text, node, pool, list, err);
  if (rc != AIRY_ERUN) EXPECT(!rc && (*list)->kind == AIRY_YAML_LIST, node, "a list");
done:
  return rc;
}
