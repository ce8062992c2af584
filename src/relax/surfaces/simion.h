// The surfaces that SIMION keeps beside an array.
#pragma once

#include "relax/job.h"

// The path of the .pa-surf that belongs to this array, whether it exists or not.
int airy_relax_surfaces_beside(const char *array, airy_pool *pool, const char **path,
                               airy_err *err);

// Collective, and agrees on failure. Cuts the tile's links, once they are settled.
int airy_relax_load_surfaces(airy_relax_job *job, const char *path, airy_err *err);
