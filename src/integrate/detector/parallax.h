// Parallax: a slanting ray is absorbed below the sensor's face, and so is seen too far out.
#pragma once

#include "io/diffraction/poni.h"

enum { AIRY_INTEGRATE_PARALLAX_STEPS = 4096 };

// A point that is seen at an angle a from the normal moves inward by sin(a) table[STEPS cos(a)]
// metres. The table has STEPS + 2 values, to be interpolated, and lives in the pool.
int airy_integrate_parallax_table(const airy_calibration *calibration, airy_pool *pool,
                                  const double **table, airy_err *err);
