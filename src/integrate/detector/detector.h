// The detectors that a calibration may name, from detectors.csv.
#pragma once

#include "core/error.h"

typedef enum {
  AIRY_INTEGRATE_DETECTOR_plain, // whose frames may be cropped
  AIRY_INTEGRATE_DETECTOR_round, // the same, and masked outside the inscribed circle
  AIRY_INTEGRATE_DETECTOR_gapped,
  AIRY_INTEGRATE_DETECTOR_dectris, // gapped, and with invalid values of its own
  AIRY_INTEGRATE_DETECTOR_uneven
} airy_integrate_detector_kind;

typedef struct {
  const char *name, *aliases;
  airy_integrate_detector_kind kind;
  int64_t shape[2];    // zeros for the nameless detector
  double pixel_m[2];   // along a column and along a row
  const char *gaps[2]; // of rows and of columns, as START:STOP words
} airy_integrate_detector;

// NULL names the nameless one. Refuses an unknown detector, and one of uneven pixels.
int airy_integrate_detector_find(const char *name, const airy_integrate_detector **detector,
                                 airy_err *err);

static inline bool airy_integrate_detector_has_modules(const airy_integrate_detector *detector) {
  return detector->kind == AIRY_INTEGRATE_DETECTOR_gapped ||
         detector->kind == AIRY_INTEGRATE_DETECTOR_dectris;
}

// True if frames of this shape and pixel size are all of the detector, binned by whole factors.
// Those are 1 otherwise.
bool airy_integrate_detector_binning(const airy_integrate_detector *detector,
                                     const int64_t shape[2], const double pixel_m[2],
                                     int64_t factor[2]);

// Refuses the pixel size of one binning or mode with the shape of another. Such frames could also
// be cropped, so neither size can be assumed.
int airy_integrate_detector_check_pixels(const airy_integrate_detector *detector,
                                         const int64_t shape[2], const double pixel_m[2],
                                         const char *frames_name, airy_err *err);

// Marks its corners, and each binned pixel that touches a gap, in mask[rows][columns].
void airy_integrate_detector_mask(const airy_integrate_detector *detector, const int64_t factor[2],
                                  int64_t rows, int64_t columns, uint8_t *mask);
