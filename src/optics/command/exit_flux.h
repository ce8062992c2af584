// The light that leaves the last pupil, against which the report measures encircled energy.
#pragma once

#include "optics/job.h"

// As the result counts it. It works on this rank's CPU, and gives NaN if that would take a
// propagation whose wavefront the ranks share.
int airy_optics_exit_flux(const airy_optics_job *job, int64_t point, double *flux, airy_err *err);

// False if all points have the first one's.
bool airy_optics_exit_flux_varies(const airy_optics_job *job);
