#include "core/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "core/guest.h"

enum { LONGEST_WORD = 64 };
enum { LONGEST_LIST = sizeof(airy_phrase) - 20 }; // leaves a phrase room for a word before it

const airy_unit airy_angle_units[] = {{"deg", AIRY_DEGREE},
                                      {"degree", AIRY_DEGREE},
                                      {"degrees", AIRY_DEGREE},
                                      {"°", AIRY_DEGREE},
                                      {"rad", 1},
                                      {"radian", 1},
                                      {"radians", 1},
                                      {"hourangle", 15 * AIRY_DEGREE},
                                      {"arcmin", AIRY_DEGREE / 60},
                                      {"arcsec", AIRY_DEGREE / 3600},
                                      {0}};
const airy_unit airy_frequency_units[] = {{"Hz", 1}, {"kHz", 1e3}, {"MHz", 1e6}, {"GHz", 1e9}, {0}};

const char *airy_text_leading_number(const char *text, double *value) {
  static const char minus[] = "−"; // as papers and web pages print it
  char *end, copy[LONGEST_WORD];
  const char *digits = *text == *minus && !strncmp(text, minus, 3) ? text + 3 : text;
  *value = strtod_l(digits, &end, airy_c_locale());
  size_t length = (size_t)(end - digits);
  if (!length || strcspn(digits, "xX") < length || (digits > text && strchr("+-", *digits)))
    return NULL;
  if ((*end == 'D' || *end == 'd') && strlen(digits) < sizeof copy) {
    snprintf(copy, sizeof copy, "%.*sE%s", (int)length, digits, end + 1);
    *value = strtod_l(copy, &end, airy_c_locale());
    length = (size_t)(end - copy);
  }
  if (digits > text) *value = -*value;
  return digits + length;
}

bool airy_text_number(const char *text, double *value) {
  const char *rest = airy_text_leading_number(text, value);
  return rest && !*rest;
}

bool airy_is_whole(double value) { return fabs(value) <= 0x1p53 && value == floor(value); }

double airy_unit_factor(const airy_unit *units, const char *name) {
  char packed[LONGEST_WORD] = "";
  for (size_t n = 0; *name && n + 1 < sizeof packed; name++)
    if (!strncmp(name, "\u00A0", 2)) // a word processor's no-break space
      name++;
    else if (*name != ' ' && *name != '\t')
      packed[n++] = *name;
  for (const airy_unit *unit = units; unit->name; unit++)
    if (!strcmp(unit->name, packed)) return unit->factor;
  for (const airy_unit *unit = units; unit->name; unit++)
    if (!strcasecmp(unit->name, packed)) return unit->factor;
  return 0;
}

bool airy_text_quantity(const char *text, const airy_unit *units, double *value) {
  const char *unit = airy_text_leading_number(text, value);
  double factor = unit ? airy_unit_factor(units, unit) : 0;
  *value *= factor;
  return factor > 0 && isfinite(*value);
}

int airy_words_find(const char *const *words, const char *word) {
  for (int i = 0; words[i]; i++)
    if (!strcasecmp(words[i], word)) return i;
  return -1;
}

airy_phrase airy_text_print(const char *format, ...) {
  airy_phrase phrase;
  va_list args;
  va_start(args, format);
  vsnprintf(phrase.text, sizeof phrase.text, format, args);
  va_end(args);
  return phrase;
}

airy_phrase airy_words_list(const char *const *words) {
  airy_phrase list = {""};
  for (int i = 0; words[i]; i++) {
    size_t used = strlen(list.text);
    const char *joint = !i ? "" : words[i + 1] ? ", " : " or ";
    snprintf(list.text + used, sizeof list.text - used, "%s%s", joint, words[i]);
  }
  if (strlen(list.text) > LONGEST_LIST) memcpy(list.text + LONGEST_LIST - 3, "...", 4);
  return list;
}

// Levenshtein's distance, ignoring case.
static int64_t edit_distance(const char *a, const char *b) {
  int64_t length = (int64_t)strnlen(b, LONGEST_WORD), row[LONGEST_WORD + 1];
  for (int64_t j = 0; j <= LONGEST_WORD; j++) row[j] = j;
  for (; *a; a++) {
    int64_t diagonal = row[0]++;
    for (int64_t j = 1; j <= length; j++) {
      bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
      int64_t best = airy_min(diagonal + differ, airy_min(row[j], row[j - 1]) + 1);
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row[length];
}

airy_phrase airy_words_suggest(const char *const *words, const char *word) {
  const char *nearest = NULL;
  int64_t least = 3 + (int64_t)strnlen(word, LONGEST_WORD) / 4;
  for (int i = 0; words[i]; i++) {
    int64_t distance = edit_distance(words[i], word);
    if (distance < least) {
      least = distance;
      nearest = words[i];
    }
  }
  return nearest ? airy_text_print("did you mean '%s'?", nearest)
                 : airy_text_print("expected %s", airy_words_list(words).text);
}

airy_phrase airy_text_count(int64_t count, const char *noun) {
  return airy_text_print("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

airy_phrase airy_text_bytes(int64_t bytes) {
  static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double size = (double)bytes;
  int unit = 0;
  for (; size >= 1000; unit++) size /= 1024;
  return airy_text_print("%.3g %s", size, names[unit]);
}

airy_phrase airy_text_duration(double seconds) {
  if (seconds < 100) return airy_text_print("%.*f s", seconds < 10 ? 2 : 0, seconds);
  return seconds < 6000 ? airy_text_print("%.1f min", seconds / 60)
                        : airy_text_print("%.1f h", seconds / 3600);
}

bool airy_text_ends_with(const char *text, const char *ending) {
  size_t length = strlen(text), tail = strlen(ending);
  return length >= tail && !strcasecmp(text + length - tail, ending);
}

char *airy_text_trim(char *text) {
  while (isspace((unsigned char)*text)) text++;
  for (size_t n = strlen(text); n && isspace((unsigned char)text[n - 1]); n--) text[n - 1] = 0;
  return text;
}

size_t airy_text_utf8_span(const char *text) {
  static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
  const unsigned char *at = (const unsigned char *)text;
  while (*at) {
    int more = (*at >= 0xC0) + (*at >= 0xE0) + (*at >= 0xF0), seen = 0;
    uint32_t code = more ? *at & (0x7F >> more) : *at;
    while (seen < more && (at[seen + 1] & 0xC0) == 0x80) code = code << 6 | (at[++seen] & 0x3F);
    bool stray = !more && *at >= 0x80, surrogate = code >= 0xD800 && code < 0xE000;
    if (stray || seen < more || code < least[more] || surrogate || code > 0x10FFFF) break;
    at += more + 1;
  }
  return (size_t)(at - (const unsigned char *)text);
}

void airy_text_repair(char *text) {
  while (*(text += airy_text_utf8_span(text))) *text = '?';
}
