// The exact sums behind the further columns of `measure`, and those columns.
#pragma once

#include "volume/view.h"

__extension__ typedef __int128 airy_wide_sum;

// Places are indices. They start zeroed, and may wrap round, as only their differences count.
typedef struct {
  __extension__ unsigned __int128 places[3], products[6]; // zz, yy, xx, zy, yx, xz
  __extension__ unsigned __int128 values, squares, weighted[3];
  int64_t low[3], high[3];
} airy_image_moments;

// Of the voxels from at[AXIS_X] on. Each value times `scale` is cut to a whole number, of up to 46
// bits.
airy_image_moments airy_image_moments_of_run(const int64_t *at, int64_t count, const double *values,
                                             double scale);

void airy_image_moments_add(airy_image_moments *sum, const airy_image_moments *more);

airy_image_shape airy_image_moments_shape(const airy_image_moments *m, int64_t voxels, double scale,
                                          const airy_form *form);
