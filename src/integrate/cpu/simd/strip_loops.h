// What the kernels on strips share. Their loops have no branches, and so vectorise.
#pragma once

#include "integrate/cpu/shapes.h"
#include "num/elementary.h"

#define EACH_PIXEL _Pragma("omp simd") for (int p = 0; p < count; p++)

AIRY_INLINE double lesser(double a, double b) { return a < b ? a : b; }
AIRY_INLINE double greater(double a, double b) { return a > b ? a : b; }

static inline int axes_of(const airy_integrate_binning *binning) {
  return binning->cake || binning->sector || binning->split == AIRY_SPLIT_FULL ? 2 : 1;
}
