// Elementary functions without branches or calls, so that loops over them vectorise. The
// polynomials are Chebyshev fits unless they say otherwise, and errors are a few last bits.
#pragma once

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "num/simd.h"

#define AIRY_INLINE static inline __attribute__((always_inline))

// Coefficients run from the highest power down.
AIRY_INLINE double airy_polynomial(const double *coefficients, int count, double x) {
  double sum = coefficients[0];
  AIRY_UNROLL
  for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
  return sum;
}

// Sine and cosine of 2 pi turns. Turns reduce exactly, and the half angle needs no quadrants.
AIRY_INLINE void airy_sincos_turns(double turns, double *sine, double *cosine) {
  static const double odd[] = {
      7.697826768224191e-07, -2.1903497074626018e-05, 0.0004662998161898394,
      -0.007370430505916944, 0.0821458865731029,      -0.5992645293189447,
      2.5501640398773007,    -5.167712780049969,      3.141592653589793};
  static const double even[] = {
      4.149564353942586e-06, -0.00010456655338748738, 0.0019295562724817132,
      -0.025806888737002202, 0.23533063012953284,     -1.335262768843447,
      4.058712126416497,     -4.934802200544676,      1.0};
  double t = turns - rint(turns), square = t * t;
  double half_sine = t * airy_polynomial(odd, COUNT_OF(odd), square), twice = 2 * half_sine;
  *sine = twice * airy_polynomial(even, COUNT_OF(even), square);
  *cosine = 1 - twice * half_sine;
}

// The same in single precision, still reduced in double.
AIRY_INLINE void airy_sincosf_turns(double turns, float *sine, float *cosine) {
  float t = (float)(turns - rint(turns)), u = t * t;
  float half_sine =
      t * (3.14159264f +
           u * (-5.16771008f + u * (2.55007739f + u * (-0.598290411f + u * 0.0776559123f))));
  float half_cosine =
      0.999999953f + u * (-4.93479280f + u * (4.05841079f + u * (-1.33187297f + u * 0.219682424f)));
  *sine = 2 * half_sine * half_cosine;
  *cosine = 1 - 2 * half_sine * half_sine;
}

// Saturates beyond exp(-708) and exp(708).
AIRY_INLINE double airy_exp(double x) {
  static const double taylor[] = {
      1 / 479001600., 1 / 39916800., 1 / 3628800., 1 / 362880., 1 / 40320., 1 / 5040., 1 / 720.,
      1 / 120.,       1 / 24.,       1 / 6.,       1 / 2.,      1,          1};
  x = x < -708 ? -708 : x > 708 ? 708 : x;
  double doublings = rint(x * M_LOG2E);
  double rest = x - doublings * 0x1.62e42fee00000p-1 - doublings * 0x1.a39ef35793c76p-33;
  // The sum's last bits are the biased exponent of 2^doublings.
  double power = doublings + (0x1p52 + 1023);
  uint64_t bits;
  memcpy(&bits, &power, sizeof bits);
  bits <<= 52;
  memcpy(&power, &bits, sizeof bits);
  return power * airy_polynomial(taylor, COUNT_OF(taylor), rest);
}

// The angle of (x, y) in [0, 2 pi], and 0 at the origin.
AIRY_INLINE double airy_angle(double y, double x) {
  static const double atan_over_t[] = {0.021135373157693246,
                                       -0.04348052215716462,
                                       0.056883492268090106,
                                       -0.06640233930429408,
                                       0.07689953496306857,
                                       -0.09090773074808414,
                                       0.11111106180455946,
                                       -0.14285714180976467,
                                       0.1999999999885511,
                                       -0.3333333333332844,
                                       1.0};
  double across = fabs(x), along = fabs(y);
  double small = across < along ? across : along, large = across < along ? along : across;
  // Past pi/8, measure from pi/4, which keeps |t| under tan(pi/8).
  double turned = small > (M_SQRT2 - 1) * large ? 1 : 0;
  double t = (small - turned * large) / (large + turned * small + 0x1p-1000);
  double angle =
      turned * (AIRY_PI / 4) + t * airy_polynomial(atan_over_t, COUNT_OF(atan_over_t), t * t);
  angle = across < along ? AIRY_PI / 2 - angle : angle;
  angle = x < 0 ? AIRY_PI - angle : angle;
  return y < 0 ? 2 * AIRY_PI - angle : angle;
}
