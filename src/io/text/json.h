// What readers and writers of JSON share, over Jansson.
#pragma once

#include <jansson.h>

// JSON as Python writes it, whose NaN and Infinity become 0 in the text. NULL if it is none.
json_t *airy_json_parse_python(char *text);

// The text under a key, or "". `object` may be NULL, or of another kind.
const char *airy_json_text(const json_t *object, const char *key);

// Takes over both, and returns the list. NULL if memory is short, or either is NULL.
json_t *airy_json_append(json_t *list, json_t *item);
