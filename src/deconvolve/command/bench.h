// Makes up a job for airy bench.
#pragma once

#include "deconvolve/command/config.h"
#include "deconvolve/job.h"

int airy_deconvolve_make_bench(const airy_deconvolve_config *config, airy_deconvolve_job *job,
                               airy_err *err);
