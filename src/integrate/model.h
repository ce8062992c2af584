// A checked set-up with its weights: all that integrating a frame needs.
#pragma once

#include "integrate/detector/detector.h"
#include "integrate/weights.h"
#include "io/diffraction/poni.h"

enum { AIRY_INTEGRATE_MOST_BINS = 1 << 26, AIRY_INTEGRATE_MOST_CLIP_ITERATIONS = 100 };

typedef struct {
  airy_integrate_setup setup; // with defaults filled in, and with no pointers but the units
  const airy_integrate_detector *detector;
  int64_t pixel_binning[2]; // the detector's pixels in one of the frames', down and across
  airy_integrate_binning binning;
  airy_integrate_weights weights;
  bool per_steradian; // set by the caller, if distances may differ; pixels' areas then count

  // What the weights follow from. It lasts as long as the scratch pool and the set-up's flat.
  airy_integrate_geometry geometry;
  airy_integrate_corrections corrections;
} airy_integrate_model;

// Checks what does not depend on the frames, and fills in the defaults.
int airy_integrate_check_setup(airy_integrate_setup *setup, airy_err *err);

// All the steps below, for one detector that stays where it is. The calibration takes the place of
// the set-up's own. `frames_name` is for messages.
int airy_integrate_model_create(const airy_ctx *ctx, const airy_integrate_setup *setup,
                                const airy_calibration *calibration, const char *frames_name,
                                airy_pool *pool, airy_integrate_model *model, airy_err *err);

// The first step: all but the default limits and the weights.
int airy_integrate_model_prepare(const airy_ctx *ctx, const airy_integrate_setup *setup,
                                 const airy_calibration *calibration, const char *frames_name,
                                 airy_pool *pool, airy_pool *scratch, airy_integrate_model *model,
                                 airy_err *err);

// The greatest values of the two axes, and the least ones negated, so that all of them only grow.
typedef struct {
  double reach[2][2]; // [axis][below, above]
} airy_integrate_extent;

#define AIRY_INTEGRATE_NO_EXTENT \
  ((airy_integrate_extent){{{-INFINITY, -INFINITY}, {-INFINITY, -INFINITY}}})

// Widens the extent to hold the unmasked pixels, on the axes that have no range. A NULL pose is the
// calibration's, here and below.
int airy_integrate_model_widen(const airy_ctx *ctx, const airy_integrate_model *model,
                               const airy_integrate_pose *pose, airy_integrate_extent *extent,
                               airy_err *err);
int airy_integrate_model_set_limits(airy_integrate_model *model, airy_integrate_extent extent,
                                    airy_err *err);

// Moves the detector there, and finds its weights, of which there may be none.
int airy_integrate_model_weigh(const airy_ctx *ctx, airy_integrate_model *model,
                               const airy_integrate_pose *pose, airy_pool *pool, airy_err *err);

// Says that no pixel is in range, and returns AIRY_EINPUT.
int airy_integrate_model_refuse_range(const airy_integrate_model *model, airy_err *err);

// What divides every frame: the set-up's normalization, and any solid angle of a pixel at the PONI.
double airy_integrate_model_divisor(const airy_integrate_model *model);

// True unless they are a radial quantity and chi, the only pair whose pixels may be split.
bool airy_integrate_has_free_axes(const airy_integrate_setup *setup);

// The least variance of a pixel, for the models that count photons.
static inline float airy_integrate_least_variance(const airy_integrate_model *model) {
  return model->setup.errors == AIRY_ERRORS_COUNTS ? 0 : 1;
}

static inline bool airy_integrate_counts_photons(const airy_integrate_model *model) {
  return model->setup.errors == AIRY_ERRORS_POISSON || model->setup.errors == AIRY_ERRORS_COUNTS;
}

// The centres of the bins of AIRY_INTEGRATE_RADIAL or AIRY_INTEGRATE_AZIMUTH.
airy_range airy_integrate_axis(const airy_integrate_model *model, int axis);

static inline bool airy_integrate_is_dectris(const airy_integrate_model *model) {
  return model->detector->kind == AIRY_INTEGRATE_DETECTOR_dectris;
}

// True if each bin's pixels must be seen together.
static inline bool airy_integrate_is_robust(const airy_integrate_model *model) {
  return model->setup.median || model->setup.sigma_clip > 0;
}
