// A YAML file as a tree, with aliases and `<<` resolved and repeated keys refused.
#pragma once

#include "core/pool.h"

typedef enum { AIRY_YAML_SCALAR, AIRY_YAML_LIST, AIRY_YAML_MAP } airy_yaml_kind;

typedef struct airy_yaml {
  airy_yaml_kind kind;
  bool null;
  const char *path;
  int64_t line;
  const struct airy_yaml *parent;
  const char *key;  // in a map
  const char *tag;  // such as "!UVBeam", or ""
  const char *text; // of a scalar
  int64_t count;
  const struct airy_yaml **items;
  int64_t expanded; // nodes in all, with aliases written out
} airy_yaml;

// The tree lives in the pool, and borrows `path`.
int airy_yaml_read(const char *path, airy_pool *pool, const airy_yaml **root, airy_err *err);

// The same from text, under a name for messages.
int airy_yaml_from_text(const char *text, const char *name, airy_pool *pool, const airy_yaml **root,
                        airy_err *err);

// Parses text that stands for the value `in_place_of`, whose place the messages give.
int airy_yaml_parse(const char *text, const airy_yaml *in_place_of, airy_pool *pool,
                    const airy_yaml **root, airy_err *err);
