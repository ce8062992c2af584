// Numbers and words as people type them.
#pragma once

#include <stddef.h>

#include "core/error.h"

// A decimal number, with `1D-3`, `−1`, `nan` and `inf`. Returns what follows it, or NULL.
const char *airy_text_leading_number(const char *text, double *value);

// The whole text as such a number.
bool airy_text_number(const char *text, double *value);

// True for the whole numbers that a double holds exactly.
bool airy_is_whole(double value);

// A name and the factor that takes a quantity in it to the base unit. Lists end with {0}.
typedef struct {
  const char *name;
  double factor;
} airy_unit;

// The factor of a unit, matched without blanks and, failing that, without case; 0 if unknown.
double airy_unit_factor(const airy_unit *units, const char *name);

// A number followed by one of the units, in the base unit.
bool airy_text_quantity(const char *text, const airy_unit *units, double *value);

extern const airy_unit airy_angle_units[];     // to radians
extern const airy_unit airy_frequency_units[]; // to hertz

// Lists of words end with NULL. The index of `word`, ignoring case, or -1.
int airy_words_find(const char *const *words, const char *word);

// Short text returned by value, to be used within one expression: f(x).text.
typedef struct {
  char text[400];
} airy_phrase;

airy_phrase airy_text_print(const char *format, ...) AIRY_PRINTF(1); // cut to fit

// "a, b or c", or "a, b, ..." if they are too many
airy_phrase airy_words_list(const char *const *words);

// "did you mean 'b'?" if one of the words is near, else "expected a, b or c".
airy_phrase airy_words_suggest(const char *const *words, const char *word);

airy_phrase airy_text_count(int64_t count, const char *noun); // "1 frame", "2 frames"
airy_phrase airy_text_bytes(int64_t bytes);
airy_phrase airy_text_duration(double seconds);

bool airy_text_ends_with(const char *text, const char *ending); // ignores case

// Cuts blanks off both ends, in place.
char *airy_text_trim(char *text);

// The length of the longest prefix that is valid UTF-8.
size_t airy_text_utf8_span(const char *text);

// Replaces bytes that are not UTF-8, as a path may hold, with '?'.
void airy_text_repair(char *text);
