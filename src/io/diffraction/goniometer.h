// What pyFAI's Goniometer.save writes: a detector, and formulas for a PONI's six numbers in terms
// of the motors' positions.
#pragma once

#include "io/diffraction/poni.h"

// Distance, Poni1, Poni2, Rot1, Rot2 and Rot3, in metres and radians.
enum { AIRY_GONIOMETER_FORMULAS = 6 };

typedef struct {
  airy_calibration calibration; // without those six; its text is the file's
  const airy_yaml *motors;      // the list of their names
  const airy_yaml *formula[AIRY_GONIOMETER_FORMULAS];
  const airy_yaml *constants, *parameter_names, *parameters; // the first may be NULL
} airy_goniometer;

// The result lives in the pool, and borrows the path.
int airy_goniometer_read(const char *path, airy_pool *pool, airy_goniometer *goniometer,
                         airy_err *err);

// One formula's values[count] for positions[motor][count]. They need not be finite.
int airy_goniometer_evaluate(const airy_goniometer *goniometer, int formula,
                             const double *const *positions, int64_t count, double *values,
                             airy_err *err);
