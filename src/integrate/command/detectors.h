// The files of each of a job's detectors: one from the options, or the list of --detectors.
#pragma once

#include "integrate/command/config.h"

typedef struct {
  const char *const *frames;
  int64_t frame_names;
  const char *poni_path; // may be NULL if the options give the calibration in another way
  const airy_texts *masks, *darks, *flats;
  double normalization; // besides that of the options
} airy_integrate_detector_files;

// The list lives in the pool.
int airy_integrate_detectors_list(const airy_request *request, airy_inputs *inputs, airy_pool *pool,
                                  airy_integrate_detector_files **list, int64_t *count,
                                  airy_err *err);
