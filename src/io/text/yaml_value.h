// Typed values from a YAML tree. Messages give the file, the line and the dotted key.
// A NULL node is an absent key: its getter succeeds and leaves the result as it was.
#pragma once

#include "core/text.h"
#include "io/text/yaml_tree.h"

// "FILE:LINE: KEY.KEY"
airy_err airy_yaml_place(const airy_yaml *node);

// "'text'", "a list" or "a map"
airy_phrase airy_yaml_show(const airy_yaml *node);

#define NEED_AT(ok, node, format, ...) \
  NEED(ok, AIRY_EINPUT, "%s " format, airy_yaml_place(node).text, __VA_ARGS__)
#define EXPECT(ok, node, expected) \
  NEED_AT(ok, node, "is %s, expected %s", airy_yaml_show(node).text, expected)
#define TRY_AT(node, call)                                              \
  do {                                                                  \
    rc = (call);                                                        \
    if (rc) airy_err_prefix(rc, err, "%s", airy_yaml_place(node).text); \
    if (rc) goto done;                                                  \
  } while (0)

// NULL if the key is absent or null, or `map` is NULL.
const airy_yaml *airy_yaml_get(const airy_yaml *map, const char *key);
int airy_yaml_need(const airy_yaml *map, const char *key, const airy_yaml **node, airy_err *err);

// Checks for a map whose keys are all `known`. `unsupported`, which may be NULL, lists keys that
// users' files rightly hold but that we do not implement.
int airy_yaml_check_keys(const airy_yaml *map, const char *const *known,
                         const char *const *unsupported, airy_err *err);

int airy_yaml_text(const airy_yaml *node, const char **text, airy_err *err);
int airy_yaml_flag(const airy_yaml *node, bool *flag, airy_err *err);
int airy_yaml_choice(const airy_yaml *node, const char *const *choices, int *index, airy_err *err);
int airy_yaml_number(const airy_yaml *node, double *value, airy_err *err); // finite
int airy_yaml_positive(const airy_yaml *node, double *value, airy_err *err);
int airy_yaml_integer(const airy_yaml *node, int64_t *value, airy_err *err);

// A list, from a list, from one value, or from Python's text for one, such as '[(0, 1), (2, 3)]'.
int airy_yaml_list(const airy_yaml *node, airy_pool *pool, const airy_yaml **list, airy_err *err);
