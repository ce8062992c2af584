// A checked set-up with its weights: all that integrating a frame needs.
#pragma once

#include "integrate/detector.h"
#include "integrate/weights.h"
#include "io/diffraction/poni.h"

enum { AIRY_INTEGRATE_MOST_BINS = 1 << 26, AIRY_INTEGRATE_MOST_CLIP_ITERATIONS = 100 };

typedef struct {
  airy_integrate_setup setup; // with defaults filled in, and with no pointers but `unit`
  airy_integrate_radial_unit unit;
  const airy_integrate_detector *detector;
  int64_t pixel_binning[2]; // the detector's pixels in one of the frames', down and across
  airy_integrate_binning binning;
  airy_integrate_weights weights;
} airy_integrate_model;

// Checks what does not depend on the frames, and fills in the defaults.
int airy_integrate_check_setup(airy_integrate_setup *setup, airy_err *err);

// The calibration takes the place of the set-up's own. `frames_name` is for messages.
int airy_integrate_model_create(const airy_ctx *ctx, const airy_integrate_setup *setup,
                                const airy_calibration *calibration, const char *frames_name,
                                airy_pool *pool, airy_integrate_model *model, airy_err *err);

// The centres of the bins of AIRY_INTEGRATE_RADIAL or AIRY_INTEGRATE_AZIMUTH.
airy_range airy_integrate_axis(const airy_integrate_model *model, int axis);

static inline bool airy_integrate_is_dectris(const airy_integrate_model *model) {
  return model->detector->kind == AIRY_INTEGRATE_DETECTOR_dectris;
}

// True if each bin's pixels must be seen together.
static inline bool airy_integrate_is_robust(const airy_integrate_model *model) {
  return model->setup.median || model->setup.sigma_clip > 0;
}
