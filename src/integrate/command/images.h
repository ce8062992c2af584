// The job's files of images: listing them as inputs, and reading masks, darks and flats.
#pragma once

#include "integrate/command/config.h"
#include "io/array/frames.h"

typedef struct {
  const airy_ctx *ctx;
  airy_inputs *inputs;
  const airy_frame *like; // has the shape that all must have
  bool no_checksum;
} airy_integrate_images;

// Adds at least one frame to `frames`, and their files to the inputs.
int airy_integrate_images_list(const airy_integrate_images *images, const char *const *names,
                               int64_t count, airy_frames *frames, airy_err *err);

// From the array that the library's caller has put under this name: one value, or one for each
// frame.
int airy_integrate_images_take_monitor(const airy_integrate_images *images, const char *name,
                                       airy_frames *frames, airy_err *err);

int airy_integrate_images_check_shape(const airy_frame *frame, const airy_frame *like,
                                      airy_err *err);

// The results live in the pool, and are NULL where there is no image.
int airy_integrate_images_average(const airy_integrate_images *images, airy_frames *frames,
                                  airy_pool *pool, const float **mean, airy_err *err);
int airy_integrate_images_read_mean(const airy_integrate_images *images, const airy_texts *names,
                                    airy_pool *pool, const float **mean, airy_err *err);

// Joins the options' masks and those that came with the frames.
int airy_integrate_images_mask(const airy_integrate_images *images,
                               const airy_integrate_config *config, airy_frames *frames,
                               airy_pool *pool, const uint8_t **mask, airy_err *err);
