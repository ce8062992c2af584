// Older calibrations state no orientation. pyFAI's mean 3, but Dioptas's mean 2, as it turns frames
// upside down. Their files look alike, so only a frame's rings can tell them apart.
#pragma once

#include "integrate/command/images.h"
#include "integrate/model.h"

// Refuses a calibration without an orientation if the rings of images->like, which is one of
// `frames`, are clearly rounder upside down.
int airy_integrate_check_orientation(const airy_integrate_images *images, airy_frames *frames,
                                     const airy_integrate_model *model, airy_err *err);
