// An option is declared once, as a row; parsing, help and the recorded settings walk the rows.
#pragma once

#include <stddef.h>

#include "core/text.h"

// What a row's field is.
typedef enum {
  AIRY_OPT_FLAG,    // bool
  AIRY_OPT_INTEGER, // int64_t, from min to max
  AIRY_OPT_REAL,    // double, from min to max
  AIRY_OPT_CHOICE,  // int, an index into choices
  AIRY_OPT_TEXT,    // const char *, borrowed
  AIRY_OPT_BYTES,   // int64_t, from text such as 64M
  AIRY_OPT_SECONDS  // double, from text such as 30m
} airy_opt_type;

// Tables end with {0}.
typedef struct {
  const char *name;
  airy_opt_type type;
  size_t offset;
  const char *preset; // NULL leaves the field zero
  const char *value;  // the value's name in the help, where there are no choices
  const char *help;
  double min, max;
  const char *const *choices;
} airy_opt;

const airy_opt *airy_opt_find(const airy_opt *table, const char *name);

// The message starts with the option's name, so that the caller may put dashes before it.
int airy_opt_set(const airy_opt *option, void *config, const char *text, airy_err *err);
int airy_opt_set_presets(const airy_opt *table, void *config, airy_err *err);

// The option's value in `config`, as text that sets it again.
airy_phrase airy_opt_show(const airy_opt *option, const void *config);
