// What the first frame shows to be wrong with a job.
#pragma once

#include "integrate/command/images.h"

// Checks the calibration's orientation by images->like, which is one of `frames`, and warns if it
// has too few counts for the model `poisson`. Only rank 0 looks.
int airy_integrate_check_first_frame(const airy_integrate_images *images, airy_frames *frames,
                                     const airy_integrate_model *model, airy_err *err);
