// The sparse matrix from pixels to bins, kept by tiles of the image and, on request, by bins.
#pragma once

#include "gpu/kernels/integrate/shared.h"
#include "integrate/cpu/shapes.h"
#include "run/context.h"

enum { AIRY_INTEGRATE_TILE_PIXELS = 4096, AIRY_INTEGRATE_GROUP_WEIGHTS = 4 };

// Weights that share a bin. Padding has no weight, and lies just past the tile's pixels.
typedef struct {
  float weight[AIRY_INTEGRATE_GROUP_WEIGHTS];
  uint16_t pixel[AIRY_INTEGRATE_GROUP_WEIGHTS];
  int32_t bin;
} airy_integrate_weight_group;

typedef struct {
  const airy_integrate_weight_group *group;
  int64_t groups;
} airy_integrate_weight_tile;

// Over all of a bin's weights w: the sums of w n, w dark, w and w^2, and their number.
typedef struct {
  double norm, dark, count, squares;
  int64_t entries;
} airy_integrate_bin_total;

typedef struct {
  int64_t pixels, bins, tiles, entries, longest_bin;
  airy_integrate_weight_tile *tile;
  airy_integrate_bin_total *total; // [azimuth][radial]
  float *norm;                     // [pixel], without the frame's own divisors
  const float *dark;               // [pixel], or NULL

  // From airy_integrate_weights_sort.
  int64_t *start; // [bins + 1], into `entry`
  airy_integrate_entry *entry;
} airy_integrate_weights;

// The images that the weights follow from. `flat` and `dark` may be NULL.
typedef struct {
  const uint8_t *mask;
  const float *flat, *dark;
} airy_integrate_corrections;

static inline void airy_integrate_add_sums(airy_integrate_row_sums *to,
                                           airy_integrate_row_sums more) {
  to->signal += more.signal;
  to->norm += more.norm;
  to->count += more.count;
  to->variance += more.variance;
  to->squares += more.squares;
}

// Fills in the limits that are NaN with the extremes of the unmasked pixels, or with infinities if
// there are none.
int airy_integrate_weights_find_limits(const airy_ctx *ctx, const airy_integrate_geometry *geometry,
                                       const uint8_t *mask, airy_integrate_binning *binning,
                                       airy_err *err);

// They live in the pool, borrow the dark, and have the same bits for any number of threads.
int airy_integrate_weights_find(const airy_ctx *ctx, const airy_integrate_geometry *geometry,
                                const airy_integrate_binning *binning,
                                airy_integrate_corrections corrections, airy_pool *pool,
                                airy_integrate_weights *weights, airy_err *err);

// For weights that serve one frame, and so are not worth a matrix.
typedef struct {
  airy_cpu_level level;
  const airy_integrate_geometry *geometry;
  const airy_integrate_binning *binning;
  airy_integrate_corrections corrections;
  bool has_errors;
  float least_variance;
  airy_integrate_strip *strip;   // to work in; starts zeroed
  airy_integrate_row_sums *sums; // [bin], without the frame's divisor
} airy_integrate_direct_sum;

// Finds a tile's weights, and adds its pixels to the sums. `variances` may be NULL.
void airy_integrate_weights_apply(const airy_integrate_direct_sum *sum, int64_t tile,
                                  const float *values, const float *variances);

// Lists the weights by bin, unless that is done.
int airy_integrate_weights_sort(airy_integrate_weights *weights, airy_pool *pool, airy_err *err);
