#include "integrate/detector/detector.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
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
       "the detector %s has uneven pixels; write their corners with pyFAI's detector2nexus, and "
       "name that file as a NexusDetector",
       (*detector)->name);
done:
  return rc;
}

// Makers round their binned pixel sizes, and calibrations may refine them.
static bool is_near(double size, double nominal) { return fabs(size - nominal) <= 0.02 * nominal; }

bool airy_integrate_detector_binning(const airy_integrate_detector *detector,
                                     const int64_t shape[2], const double pixel_m[2],
                                     int64_t factor[2]) {
  bool whole = true;
  for (int axis = 0; axis < 2; axis++) {
    int64_t full = detector->shape[axis];
    double ratio = full ? pixel_m[axis] / detector->pixel_m[axis] : 0;
    factor[axis] = llround(fmin(ratio, (double)full));
    whole &=
        factor[axis] && is_near(ratio, (double)factor[axis]) && shape[axis] == full / factor[axis];
  }
  if (!whole) factor[0] = factor[1] = 1;
  return whole;
}

// The table has some detectors at their usual binning of 2, so binnings count in halves of its
// pixel. This is the one that gives so many pixels along an axis, or 0.
static int64_t halves_for(int64_t pixels, int64_t full) {
  enum { MOST_HALVES = 32 };
  int64_t halves = llround(2.0 * (double)full / (double)pixels);
  int64_t left_over = 2 * full - halves * pixels, slack = full / 250; // a readout may trim its edge
  return halves <= MOST_HALVES && left_over >= -slack && left_over < halves + slack ? halves : 0;
}

// A Mar345 scans plates of four diameters with pixels of either size. 0 for any other shape.
static double mar345_pixel_m(const int64_t shape[2]) {
  static const int64_t diameters_mm[] = {180, 240, 300, 345}, pixels_um[] = {100, 150};
  for (int i = 0; i < COUNT_OF(diameters_mm); i++)
    for (int j = 0; j < COUNT_OF(pixels_um); j++)
      if (shape[0] == shape[1] && shape[0] * pixels_um[j] == 1000 * diameters_mm[i])
        return 1e-6 * (double)pixels_um[j];
  return 0;
}

int airy_integrate_detector_check_pixels(const airy_integrate_detector *detector,
                                         const int64_t shape[2], const double pixel_m[2],
                                         const char *frames_name, airy_err *err) {
  double scan_m = strcmp(detector->name, "Mar345") ? 0 : mar345_pixel_m(shape), expected_m[2];
  bool differs = false;
  for (int axis = 0; axis < 2; axis++) {
    double half_m = detector->pixel_m[axis] / 2;
    expected_m[axis] =
        scan_m ? scan_m : half_m * (double)halves_for(shape[axis], detector->shape[axis]);
    if (!expected_m[axis]) return AIRY_OK;
    bool is_a_binning = is_near(pixel_m[axis], half_m * round(pixel_m[axis] / half_m));
    differs |= is_a_binning && !is_near(pixel_m[axis], expected_m[axis]);
  }
  if (!differs) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "its pixels are %g by %g m, but %s has %" PRId64 " by %" PRId64
                 ", as a %s has with pixels of %g by %g m. If the frames are binned so, put "
                 "\"pixel1\": %g, \"pixel2\": %g in Detector_config. If they are cropped and the "
                 "calibration was made on such, add \"max_shape\": [%" PRId64 ", %" PRId64 "]",
                 pixel_m[0], pixel_m[1], frames_name, shape[0], shape[1], detector->name,
                 expected_m[0], expected_m[1], expected_m[0], expected_m[1], shape[0], shape[1]);
}

// The binned pixels that the next gap touches, cut to the frame. False after the last.
static bool next_gap(const char **words, int64_t factor, int64_t size, int64_t *start,
                     int64_t *count) {
  if (!**words) return false;
  char *end;
  *start = airy_min(strtol(*words, &end, 10) / factor, size);
  *count = airy_min(airy_div_up(strtol(end + 1, &end, 10), factor), size) - *start;
  *words = end;
  return true;
}

void airy_integrate_detector_mask(const airy_integrate_detector *detector, const int64_t factor[2],
                                  int64_t rows, int64_t columns, uint8_t *mask) {
  int64_t start, count, diameter = airy_min(rows, columns);
  for (const char *gaps = detector->gaps[0]; next_gap(&gaps, factor[0], rows, &start, &count);)
    memset(mask + start * columns, 1, count * columns);
  for (const char *gaps = detector->gaps[1]; next_gap(&gaps, factor[1], columns, &start, &count);)
    for (int64_t row = 0; row < rows; row++) memset(mask + row * columns + start, 1, count);
  if (detector->kind != AIRY_INTEGRATE_DETECTOR_round) return;
  for (int64_t down = 1 - rows; down < rows; down += 2) // in half pixels from the middle
    for (int64_t across = 1 - columns; across < columns; across += 2)
      *mask++ |= down * down + across * across > diameter * diameter;
}
