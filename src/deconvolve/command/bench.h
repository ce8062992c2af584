// Makes up a job for airy bench.
#pragma once

#include "deconvolve/command/config.h"
#include "deconvolve/job.h"

int airy_rl_make_bench(const airy_rl_config *config, airy_rl_job *job, airy_err *err);
