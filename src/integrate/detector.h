// The detectors that a calibration may name, from detectors.csv.
#pragma once

#include "core/error.h"

typedef enum {
  AIRY_INTEGRATE_DETECTOR_plain, // often binned, so that its shape binds only with its own pixel
                                 // size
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

// Marks its gaps or corners in mask[rows][columns].
void airy_integrate_detector_mask(const airy_integrate_detector *detector, int64_t rows,
                                  int64_t columns, uint8_t *mask);
