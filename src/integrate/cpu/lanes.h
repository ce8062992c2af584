// The CPU's kernels on frames, compiled for each CPU level. A tile holds a frame in each lane.
#pragma once

#include "integrate/model.h"

enum { AIRY_INTEGRATE_LANES = 16 };

// [pixel][lane], and one more pixel of zeros for the weights' padding.
enum { AIRY_INTEGRATE_TILE_FLOATS = (AIRY_INTEGRATE_TILE_PIXELS + 1) * AIRY_INTEGRATE_LANES };

// What a bin lacks of its totals, through pixels that are invalid in a frame.
typedef struct {
  double norm[AIRY_INTEGRATE_LANES], count[AIRY_INTEGRATE_LANES], squares[AIRY_INTEGRATE_LANES];
  int32_t entries[AIRY_INTEGRATE_LANES];
} airy_integrate_losses;

enum {
  AIRY_INTEGRATE_SUM_SIGNAL,
  AIRY_INTEGRATE_SUM_VARIANCE,
  AIRY_INTEGRATE_SUM_CROSS,
  AIRY_INTEGRATE_SUM_NORM_SQUARED
};

static inline int airy_integrate_sum_planes(airy_error_model errors) {
  return errors == AIRY_ERRORS_AZIMUTHAL ? 4 : errors ? 2 : 1;
}

// All zeros between batches.
typedef struct {
  double *sum;      // [bin][plane][lane]
  int32_t *loss_of; // [bin], an index into `losses`; 0 for none
  airy_integrate_losses *losses;
  int32_t lost;
} airy_integrate_lane_sums;

typedef struct {
  // Raw values as floats, with NaN for the invalid. Each 16 go `stride` further; the last are
  // padded.
  void (*convert)(airy_element type, const airy_integrate_valid_values *valid, const void *raw,
                  int64_t count, float *to, int64_t stride);
  // From [16 pixels][lane][pixel] to [pixel][lane], in place. Lanes without their bit become zeros.
  void (*transpose)(float *tile, int64_t pixels, unsigned lanes);
  void (*add_tile)(const airy_integrate_model *model, airy_precision precision, int64_t tile,
                   const float *values, const float *variances, airy_integrate_lane_sums *sums);
  // Quicker for one frame in single precision, with errors from counts or none. `row` has the
  // tile's pixels and a zero, and `values` is a tile to work in.
  void (*add_row)(const airy_integrate_model *model, int64_t tile, const float *row, float *values,
                  airy_integrate_lane_sums *sums);
  // Fills a row of the results for each of the first lanes, and clears the sums.
  void (*finish)(const airy_integrate_model *model, airy_integrate_lane_sums *sums, int frames,
                 const double *divisors, const airy_integrate_results *results);
  // In its place: adds the first lanes in turn to their rows[lane][bin], but for NULL ones.
  void (*add_up)(const airy_integrate_model *model, airy_integrate_lane_sums *sums, int frames,
                 const double *divisors, airy_integrate_row_sums *const *rows);
} airy_integrate_lane_kernels;

extern const airy_integrate_lane_kernels AIRY_LEVEL_TABLES(airy_integrate_lanes);

// Four numbers for each pixel of a bin, and for a vector more.
static inline int64_t airy_integrate_bin_scratch_floats(const airy_integrate_weights *weights) {
  return 4 * (weights->longest_bin + AIRY_INTEGRATE_LANES);
}

// Sigma clipping or the median of one whole frame, into row `row` of the results, or if `row_sums`
// is not NULL, added to those.
typedef struct {
  void (*reduce)(const airy_integrate_model *model, const float *values, const float *variances,
                 double divisor, float *scratch, const airy_integrate_results *results, int64_t row,
                 airy_integrate_row_sums *row_sums);
} airy_integrate_bin_kernels;

extern const airy_integrate_bin_kernels AIRY_LEVEL_TABLES(airy_integrate_bins);
