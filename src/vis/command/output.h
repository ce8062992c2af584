// What an observation leaves behind. `job` is an airy_vis_observation that has adopted its plan.
#pragma once

#include "run/files/output.h"
#include "vis/command/observation.h"

extern const airy_format airy_vis_format;

int64_t airy_vis_output_bytes(const airy_vis_observation *observation);

// The first time's |xx| against baseline length, or its first product's if it has no xx.
int airy_vis_plot(const void *job, const char *output, const char *png, airy_err *err);
