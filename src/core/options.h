// An option is declared once, as a row; parsing, help and the recorded settings walk the rows.
#pragma once

#include <float.h>
#include <stddef.h>

#include "core/pool.h"
#include "core/text.h"

// What a row's field is.
typedef enum {
  AIRY_OPT_FLAG,    // bool
  AIRY_OPT_INTEGER, // int64_t, from min to max
  AIRY_OPT_REAL,    // double, from min to max
  AIRY_OPT_CHOICE,  // int, an index into choices
  AIRY_OPT_TEXT,    // const char *, borrowed
  AIRY_OPT_LIST,    // airy_texts, which each use of the option adds to
  AIRY_OPT_BYTES,   // int64_t, from text such as 64M
  AIRY_OPT_SECONDS, // double, from text such as 30m
  AIRY_OPT_PARSED   // a struct that starts with the borrowed text; the row's parser fills the rest
} airy_opt_type;

typedef struct {
  bool (*parse)(const char *text, void *field);
  const char *expected; // for the message, if `parse` refuses the text
} airy_opt_parser;

enum { AIRY_MOST_REPEATS = 1024 };

typedef struct {
  int count;
  const char *at[AIRY_MOST_REPEATS]; // borrowed
} airy_texts;

// What an option has to do with the result, and so with the fingerprint.
typedef enum {
  AIRY_OPT_SETTING, // its value changes the result
  AIRY_OPT_FILES,   // it names inputs, whose contents do
  AIRY_OPT_TARGET,  // it names an output
  AIRY_OPT_GOAL,    // as a setting, but a saved iteration serves any value
  AIRY_OPT_LIMIT    // it decides only whether there is a result
} airy_opt_role;

// The range of a real option that takes any finite number.
#define AIRY_OPT_FINITE .min = -DBL_MAX, .max = DBL_MAX

// Tables end with {0}.
typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): in the order of a row
  const char *name;
  airy_opt_type type;
  size_t offset;
  const char *preset; // NULL leaves the field zero
  const char *value;  // the value's name in the help, where there are no choices
  const char *help;
  double min, max;
  const char *const *choices;
  airy_opt_role role;
  const airy_opt_parser *parser;
  bool required; // of an image op's key
  bool once;     // a second value is refused, as one who gives two is likely to mean both
} airy_opt;

const airy_opt *airy_opt_find(const airy_opt *table, const char *name);

// The message starts with the option's name, so that the caller may put dashes before it.
int airy_opt_set(const airy_opt *option, void *config, const char *text, airy_err *err);
int airy_opt_set_presets(const airy_opt *table, void *config, airy_err *err);

// The option's value in `config` as text, or the number of a list's files. NULL if memory is short.
const char *airy_opt_show(const airy_opt *option, const void *config, airy_pool *pool);
