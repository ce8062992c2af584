// The sums of azimuthal integration, for the CPU and the GPU alike.
#ifndef AIRY_INTEGRATE_SHARED_H
#define AIRY_INTEGRATE_SHARED_H

#ifndef AIRY_PRELUDE_H
#include "gpu/kernels/prelude.h"
#endif

typedef struct {
  int32_t pixel;
  float weight, norm;
} airy_integrate_entry;

// Raw values from `least` to `most` are valid, but for those in the closed ranges of the holes:
// Dectris's three marks, the file's dummy and the user's. All lie within the values' type.
enum { AIRY_INTEGRATE_MOST_HOLES = 5 };
typedef struct {
  double least, most;
  int64_t holes;
  double low[AIRY_INTEGRATE_MOST_HOLES], high[AIRY_INTEGRATE_MOST_HOLES];
} airy_integrate_valid_values;

// A raw value as a float, or NaN if it is invalid.
DEVICE float airy_integrate_judge(airy_integrate_valid_values valid, double raw) {
  bool is_valid = (raw >= valid.least) & (raw <= valid.most);
  for (int i = 0; i < AIRY_INTEGRATE_MOST_HOLES; i++)
    if (i < valid.holes) is_valid &= !((raw >= valid.low[i]) & (raw <= valid.high[i]));
  return is_valid ? (float)raw : NAN;
}

// Over a bin's valid pixels: the sums of w s, w n, w, w^2 v, w^2 s n, w^2 n^2 and w^2. The
// azimuthal model sums s^2 as v, as it cannot know the intensity beforehand. The last is 0 but for
// the model of counts.
typedef struct {
  double signal, norm, count, variance, cross, norm_squared, squares;
} airy_integrate_bin_sums;

// Those that add up over frames and detectors. Here n includes the frame's divisor.
typedef struct {
  double signal, norm, count, variance, squares;
} airy_integrate_row_sums;

DEVICE airy_integrate_row_sums airy_integrate_frame_sums(airy_integrate_bin_sums sums,
                                                         double divisor) {
  airy_integrate_row_sums own = {.signal = sums.signal,
                                 .norm = sums.norm * divisor,
                                 .count = sums.count,
                                 .variance = sums.variance,
                                 .squares = sums.squares};
  return own;
}

// A bin without counts has the variance of one.
DEVICE double airy_integrate_floor_variance(double variance, double squares, double count) {
  return squares > 0 && count > 0 && variance * count < squares ? squares / count : variance;
}

// The sum of w^2 v. For the azimuthal model, v = (s - I n)^2.
DEVICE double airy_integrate_bin_variance(airy_integrate_bin_sums sums, bool azimuthal) {
  if (!azimuthal) return airy_integrate_floor_variance(sums.variance, sums.squares, sums.count);
  double mean = sums.signal / sums.norm;
  double scatter = sums.variance - mean * (2 * sums.cross - mean * sums.norm_squared);
  return scatter <= 0 ? 0 : scatter; // which keeps the NaN of an overflow
}

// The intensity from the signal, or the error from the variance's root. Every overflow gives
// infinity, as NaN may be the empty value.
DEVICE float airy_integrate_bin_value(double sum, double norm, double divisor, float empty) {
  float value = (float)(sum / (norm * divisor));
  return norm <= 0 ? empty : isnan(value) ? INFINITY : value;
}

// How far from the mean a pixel may lie: the threshold, or Chauvenet's criterion, in deviations.
// The floor keeps the pixels of an even ring, which differ from their mean by rounding alone.
DEVICE double airy_integrate_clip_reach(airy_integrate_bin_sums sums, double threshold,
                                        bool azimuthal) {
  double chauvenet = sqrt(2 * log(fmax(3.0, sums.count) / 2.5066282746310002));
  double deviation = sqrt(airy_integrate_bin_variance(sums, azimuthal) / sums.norm_squared);
  return fmax(fmax(threshold, chauvenet) * deviation, 3e-7 * fabs(sums.signal / sums.norm));
}

// What a GPU is told of each frame of a batch.
typedef struct {
  airy_integrate_valid_values valid;
  double divisor;
  int64_t blocks, block_values; // of bitshuffle-LZ4, with the plain tail; 0 if the host decodes it
  int64_t value_bytes, is_signed, is_float;
} airy_integrate_gpu_frame;

enum { AIRY_INTEGRATE_GPU_LANES = 32, AIRY_INTEGRATE_GPU_BLOCK_BYTES = 8192 };

// The most items that unpack a block, and the pixels that a group transposes.
enum { AIRY_INTEGRATE_GPU_BLOCK_ITEMS = 32, AIRY_INTEGRATE_GPU_STRIP = 128 };

typedef struct {
  int64_t bins, frames;
  int64_t lanes;  // a power of two that holds the frames
  int64_t slices; // of a bin, which as many items sum
  int64_t has_dark, poisson, azimuthal, has_variance, clip_iterations, median, keeps_sums;
  int64_t counts; // with `poisson`, for the model of counts
  int64_t adds;   // each frame's airy_integrate_row_sums are its only result
  double sigma_clip, empty;
} airy_integrate_gpu_task;

#endif
