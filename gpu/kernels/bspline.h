// The uniform cubic B-spline, for kernels and the host.
#ifndef AIRY_BSPLINE_H
#define AIRY_BSPLINE_H

#ifndef AIRY_PRELUDE_H // kernels get their files as one text
#include "gpu/kernels/prelude.h"
#endif

// The weight of coefficient k + tap, a fraction t of the way from sample k to the next.
DEVICE double airy_bspline_weight(int tap, double t) {
  double near = tap < 2 ? t : 1 - t, far = 1 - near;
  return tap == 1 || tap == 2 ? 2 / 3. + near * near * (0.5 * near - 1)
                              : far * far * far * (1 / 6.);
}

#endif
