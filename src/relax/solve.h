// The iterations, and when they stop.
#pragma once

#include "relax/job.h"

// Collective, and agrees on failure. Unit 0 is the potential, and unit e the basis of electrode e.
// Leaves the solution on the host, with its first ghosts.
int airy_relax_converge(airy_relax_job *job, airy_ctx *ctx, int64_t unit,
                        const airy_checkpoint *checkpoint, airy_err *err);
