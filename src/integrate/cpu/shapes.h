// Pixels as shapes in the plane of radius and azimuth, and their shares of the bins. These kernels
// take a strip of pixels from one row, and are compiled for each CPU level.
#pragma once

#include "core/machine.h"
#include "gpu/kernels/integrate/shared.h"
#include "integrate/geometry.h"

enum { AIRY_INTEGRATE_STRIP = 128, AIRY_INTEGRATE_STRIP_ROOM = AIRY_INTEGRATE_STRIP + 8 };
enum { AIRY_INTEGRATE_RADIAL, AIRY_INTEGRATE_AZIMUTH };

// A strip's two lines of corners, and its centres. Pixels that share no corners have two more
// lines.
enum {
  AIRY_INTEGRATE_ABOVE,
  AIRY_INTEGRATE_BELOW,
  AIRY_INTEGRATE_MIDDLE,
  AIRY_INTEGRATE_BELOW_NEXT,
  AIRY_INTEGRATE_ABOVE_NEXT,
  AIRY_INTEGRATE_LINES
};

typedef struct {
  airy_split split;
  bool cake;
  bool sector;      // a curve of part of the second axis
  bool free_axes;   // they are not a radial quantity and chi, and pixels are points
  bool periodic[2]; // the axis is chi
  int64_t bins[2];
  double low[2], high[2]; // in the axes' units
} airy_integrate_binning;

typedef double airy_integrate_strip_values[AIRY_INTEGRATE_STRIP_ROOM];

typedef struct {
  int64_t row, first_column, count;

  // From `outline`.
  bool own_corners;
  airy_integrate_strip_values shift[3][2];                 // [line][x, y], by the spline
  airy_integrate_strip_values at[2][AIRY_INTEGRATE_LINES]; // [axis][line]
  airy_integrate_strip_values low[2], high[2];
  airy_integrate_strip_values
      corner[2][4]; // [axis][in turn around the pixel], with azimuths near the centre's
  airy_integrate_strip_values boxed; // 1 for the pixel that holds the beam
  airy_integrate_strip_values used;  // 1, or 0 if masked

  // From `find_bins`, which also turns low, high and corner into units of bins.
  airy_integrate_strip_values first[2], span[2], slope[4], inverse_size[2], inverse_area;
  int most_span[2];
  bool any_boxed, wraps;
} airy_integrate_strip;

// The lowest and highest values so far, for each place in a strip.
typedef struct {
  airy_integrate_strip_values low[2], high[2];
} airy_integrate_extremes;

typedef struct {
  // `mask` starts at the strip, as do the arrays below.
  void (*outline)(const airy_integrate_geometry *geometry, const airy_integrate_binning *binning,
                  const uint8_t *mask, airy_integrate_strip *strip);
  void (*extend)(const airy_integrate_binning *binning, const airy_integrate_strip *strip,
                 airy_integrate_extremes *extremes);
  // Gives flat x solid angle x polarisation, and stops using pixels that this or their dark spoils.
  void (*normalise)(const airy_integrate_geometry *geometry, const float *flat, const float *dark,
                    airy_integrate_strip *strip, float *norm);
} airy_integrate_shape_kernels;

// Of one frame. The values are NaN where invalid, and the next two may be NULL.
typedef struct {
  const float *values, *variances, *dark, *norm;
  bool has_errors;
  float least_variance;
} airy_integrate_strip_pixels;

typedef struct {
  void (*find_bins)(const airy_integrate_binning *binning, airy_integrate_strip *strip);
  // Each pixel's share of the bin that is these steps from its first.
  void (*weigh)(const airy_integrate_binning *binning, const airy_integrate_strip *strip,
                int radial_step, int azimuth_step, int32_t *bin, float *weight);
  // Adds the pixels, with what `weigh` gave, to sums[bin].
  void (*add)(const airy_integrate_strip_pixels *pixels, int count, const int32_t *bin,
              const float *weight, airy_integrate_row_sums *sums);
} airy_integrate_share_kernels;

extern const airy_integrate_shape_kernels AIRY_LEVEL_TABLES(airy_integrate_shapes);
extern const airy_integrate_share_kernels AIRY_LEVEL_TABLES(airy_integrate_shares);
