// The coarsest level, which is solved directly.
#pragma once

#include "relax/job.h"

// Fills job->inverse from that level's links and leaks.
void airy_relax_invert_coarsest(airy_relax_job *job);
