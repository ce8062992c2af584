#include "integrate/detector.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/text.h"

static const airy_integrate_detector detectors[] = {
#include "detector_rows.inc"
};

// True if one of the words is the name, in any case and with its blanks as underscores.
static bool among(const char *words, const char *name) {
  while (*words) {
    size_t length = strcspn(words, " "), same = 0;
    while (same < length &&
           tolower(words[same]) == (name[same] == ' ' ? '_' : tolower((unsigned char)name[same])))
      same++;
    if (same == length && !name[same]) return true;
    words += length + !!words[length];
  }
  return false;
}

int airy_integrate_detector_find(const char *name, const airy_integrate_detector **detector,
                                 airy_err *err) {
  int rc;
  const char *names[COUNT_OF(detectors) + 1] = {0};
  if (!name) name = "Detector";
  *detector = NULL;
  for (int i = 0; i < COUNT_OF(detectors); i++) {
    names[i] = detectors[i].name;
    if (among(detectors[i].name, name) || among(detectors[i].aliases, name))
      *detector = &detectors[i];
  }
  if (!*detector) {
    airy_phrase advice = airy_words_suggest(names, name);
    return FAILURE(AIRY_EINPUT, "the detector '%s' is unknown; %s", name,
                   strchr(advice.text, '?')
                       ? advice.text
                       : "expected one of pyFAI's names, or Detector with its pixel sizes");
  }
  NEED((*detector)->kind != AIRY_INTEGRATE_DETECTOR_uneven, AIRY_EINPUT,
       "the detector %s has uneven pixels, which are not supported", (*detector)->name);
done:
  return rc;
}

// The next gap, cut to the frame. False after the last.
static bool next_gap(const char **words, int64_t size, int64_t *start, int64_t *count) {
  if (!**words) return false;
  char *end;
  *start = airy_min(strtol(*words, &end, 10), size);
  *count = airy_min(strtol(end + 1, &end, 10), size) - *start;
  *words = end;
  return true;
}

void airy_integrate_detector_mask(const airy_integrate_detector *detector, int64_t rows,
                                  int64_t columns, uint8_t *mask) {
  int64_t start, count, diameter = airy_min(rows, columns);
  for (const char *gaps = detector->gaps[0]; next_gap(&gaps, rows, &start, &count);)
    memset(mask + start * columns, 1, count * columns);
  for (const char *gaps = detector->gaps[1]; next_gap(&gaps, columns, &start, &count);)
    for (int64_t row = 0; row < rows; row++) memset(mask + row * columns + start, 1, count);
  if (detector->kind != AIRY_INTEGRATE_DETECTOR_round) return;
  for (int64_t down = 1 - rows; down < rows; down += 2) // in half pixels from the middle
    for (int64_t across = 1 - columns; across < columns; across += 2)
      *mask++ |= down * down + across * across > diameter * diameter;
}
