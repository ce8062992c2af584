// The links and leaks of the levels, and the inverse of the coarsest. All on the host.
#pragma once

#include "relax/job.h"

// Collective, and agrees on failure. The floats are zero, and the tile's ghosts are filled.
int airy_relax_build_levels(airy_relax_job *job, airy_err *err);
