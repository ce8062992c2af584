// How long a job would take on an H100, for --device auto.
#pragma once

#include "relax/job.h"

// Of so many solutions, each of so many iterations or sweeps.
double airy_relax_gpu_seconds(const airy_relax_job *job, double solutions, double iterations);
