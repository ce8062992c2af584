#include "io/text/json.h"

#include <string.h>

json_t *airy_json_parse_python(char *text) {
  for (const char *const *word = (const char *const[]){"NaN", "Infinity", NULL}; *word; word++)
    for (char *at = text; (at = strstr(at, *word));) {
      memset(at, ' ', strlen(*word));
      *at = '0';
    }
  return json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL);
}

const char *airy_json_text(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

json_t *airy_json_append(json_t *list, json_t *item) {
  if (!json_array_append_new(list, item)) return list;
  json_decref(list);
  return NULL;
}
