// The job's files of images: listing them as inputs, and reading masks, darks and flats.
#pragma once

#include "integrate/command/config.h"
#include "io/array/frames.h"

typedef struct {
  const airy_ctx *ctx;
  airy_inputs *inputs;
  const airy_frame *like; // has the shape that all must have
  bool no_checksum;
  bool has_orientation; // the calibration or an option states one
  bool dectris;         // the calibration or the frames name such a detector
  const uint8_t *mask;  // once it has been read, if there is one

  // Set once an average has left out a pixel that would otherwise count.
  bool found_invalid;
} airy_integrate_images;

// Adds at least one frame to `frames`, and their files to the inputs.
int airy_integrate_images_list(const airy_integrate_images *images, const char *const *names,
                               int64_t count, airy_frames *frames, airy_err *err);

// Lists the frames of files that are inputs already.
int airy_integrate_images_list_again(const airy_integrate_images *images, const char *const *names,
                                     int64_t count, airy_frames *frames, airy_err *err);

int airy_integrate_images_check_shape(const airy_frame *frame, const airy_frame *like,
                                      airy_err *err);

typedef enum {
  AIRY_INTEGRATE_DARK,
  AIRY_INTEGRATE_FLAT, // or variances, which must not be negative either
} airy_integrate_image_kind;

// A mean is NaN where any of its images is invalid or masked by its own file. It lives in the pool,
// and is NULL if there is no image.
int airy_integrate_images_average(airy_integrate_images *images, airy_integrate_image_kind kind,
                                  airy_frames *frames, airy_pool *pool, const float **mean,
                                  airy_err *err);
int airy_integrate_images_read_mean(airy_integrate_images *images, airy_integrate_image_kind kind,
                                    const airy_texts *names, airy_pool *pool, const float **mean,
                                    airy_err *err);

// Joins the named masks, whose `rows` are as --mask-rows says, and those that came with the frames
// into images->mask, in the pool.
int airy_integrate_images_mask(airy_integrate_images *images, const airy_texts *masks, int rows,
                               airy_frames *frames, airy_pool *pool, airy_err *err);
