// The look for overflows, where results leave a workload.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

// Whether no value is NaN or larger in size than `most`. Neither loop branches, so both vectorise.
static inline bool airy_doubles_within(const double *values, int64_t count, double most) {
  double outside = 0;
#pragma omp simd reduction(+ : outside)
  for (int64_t i = 0; i < count; i++) outside += fabs(values[i]) <= most ? 0. : 1.;
  return !outside;
}

static inline bool airy_floats_within(const float *values, int64_t count, float most) {
  int outside = 0;
  for (int64_t i = 0; i < count; i++) outside |= !(fabsf(values[i]) <= most);
  return !outside;
}
