// Sigma clipping and the median, which take a bin's pixels together.
#include "integrate/cpu/lanes.h"
#include "num/simd/lanes.h"

enum { PREFETCH_AHEAD = 64 };

// A bin's valid pixels: w s, w n, v and s / n. A vector of padding follows, with NaN as its ratio.
typedef struct {
  float *signal, *norm, *variance, *ratio;
  int count;
} pixels;

// Returns the sum of their weights.
static double gather(const airy_integrate_model *model, int64_t bin, const float *values,
                     const float *variances, pixels *p) {
  const airy_integrate_weights *weights = &model->weights;
  const airy_integrate_entry *last = weights->entry + weights->entries - 1;
  double total = 0;
  int count = 0;
  float least = airy_integrate_least_variance(model);
  for (const airy_integrate_entry *e = weights->entry + weights->start[bin];
       e < weights->entry + weights->start[bin + 1]; e++) {
    int32_t ahead = (last - e < PREFETCH_AHEAD ? last : e + PREFETCH_AHEAD)->pixel;
    __builtin_prefetch(values + ahead);
    if (weights->dark) __builtin_prefetch(weights->dark + ahead);
    float raw = values[e->pixel], norm = e->norm;
    if (isnan(raw)) continue;
    float signal = weights->dark ? raw - weights->dark[e->pixel] : raw;
    p->signal[count] = e->weight * signal;
    p->norm[count] = e->weight * norm;
    p->variance[count] = variances ? variances[e->pixel] : raw > least ? raw : least;
    p->ratio[count++] = signal / norm;
    total += e->weight;
  }
  p->count = count;
  *(airy_floats *)(p->ratio + count) = (airy_floats){0} + NAN;
  return total;
}

AIRY_INLINE airy_floats where(airy_ints mask, const float *values) {
  return airy_select(mask, *(const airy_floats *)values, (airy_floats){0});
}

AIRY_INLINE double total_of(airy_doubles x) {
  double total = 0;
  for (int i = 0; i < AIRY_FLOATS / 2; i++) total += x[i];
  return total;
}

static airy_integrate_bin_sums sum_between(const pixels *p, float low, float high, bool azimuthal) {
  airy_doubles signal = {0}, norm = {0}, variance = {0}, cross = {0}, norm_squared = {0};
  airy_ints count = {0};
  for (int i = 0; i < p->count; i += AIRY_FLOATS) {
    airy_floats ratio = *(const airy_floats *)(p->ratio + i);
    airy_ints kept = (ratio >= low) & (ratio <= high);
    count -= kept;
    AIRY_UNROLL
    for (int half = 0; half < 2; half++) {
      airy_doubles s = airy_widen(where(kept, p->signal + i), half);
      airy_doubles n = airy_widen(where(kept, p->norm + i), half);
      signal += s;
      norm += n;
      cross += s * n;
      norm_squared += n * n;
      if (azimuthal)
        variance += s * s;
      else
        variance += airy_widen(where(kept, p->variance + i), half);
    }
  }
  airy_integrate_bin_sums sums = {.signal = total_of(signal),
                                  .norm = total_of(norm),
                                  .count = 0,
                                  .variance = total_of(variance),
                                  .cross = total_of(cross),
                                  .norm_squared = total_of(norm_squared)};
  for (int i = 0; i < AIRY_FLOATS; i++) sums.count += count[i];
  return sums;
}

static airy_integrate_bin_sums clip(const airy_integrate_setup *setup, const pixels *p,
                                    airy_integrate_bin_sums sums) {
  bool azimuthal = setup->errors == AIRY_ERRORS_AZIMUTHAL;
  float low = -INFINITY, high = INFINITY;
  double before = INFINITY, square = setup->errors == AIRY_ERRORS_COUNTS; // no pixel is split
  sums.squares = square * sums.count;
  for (int64_t i = 0; i < setup->clip_iterations && sums.count && sums.count < before; i++) {
    double mean = sums.signal / sums.norm,
           reach = airy_integrate_clip_reach(sums, setup->sigma_clip, azimuthal);
    low = fmaxf(low, (float)(mean - reach));
    high = fminf(high, (float)(mean + reach));
    before = sums.count;
    sums = sum_between(p, low, high, azimuthal);
    sums.squares = square * sums.count;
  }
  return sums;
}

// Quickselect by weight, which keeps one side of a pivot at a time. It spoils the pixels.
static float find_median(const pixels *p, double wanted) {
  float *ratio = p->ratio, *weight = p->norm;
  for (int count = p->count;;) {
    float a = ratio[count / 4], b = ratio[count / 2], c = ratio[count - 1 - count / 4];
    float pivot = fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
    double below = 0, up_to = 0;
#pragma omp simd reduction(+ : below, up_to)
    for (int i = 0; i < count; i++) {
      below += ratio[i] < pivot ? weight[i] : 0;
      up_to += ratio[i] <= pivot ? weight[i] : 0;
    }
    if (below < wanted && up_to >= wanted) return pivot;
    float side = below < wanted ? 1 : -1;
    if (below < wanted) wanted -= up_to;
    int kept = 0;
    for (int i = 0; i < count; i++) {
      float value = ratio[i];
      ratio[kept] = value;
      weight[kept] = weight[i];
      kept += side * value > side * pivot;
    }
    if (!kept) return pivot; // by rounding
    count = kept;
  }
}

static void reduce(const airy_integrate_model *model, const float *values, const float *variances,
                   double divisor, float *scratch, const airy_integrate_results *results,
                   int64_t row, airy_integrate_row_sums *row_sums) {
  const airy_integrate_setup *setup = &model->setup;
  int64_t length = airy_integrate_bin_scratch_floats(&model->weights) / 4,
          bins = model->weights.bins;
  pixels p = {.signal = scratch,
              .norm = scratch + length,
              .variance = scratch + 2 * length,
              .ratio = scratch + 3 * length};
  bool azimuthal = setup->errors == AIRY_ERRORS_AZIMUTHAL;
  for (int64_t bin = 0, at = row * bins; bin < bins; bin++, at++) {
    double count = gather(model, bin, values, variances, &p);
    airy_integrate_bin_sums sums = sum_between(&p, -INFINITY, INFINITY, azimuthal);
    sums.count = count;
    if (!setup->median) sums = clip(setup, &p, sums);
    if (row_sums) {
      airy_integrate_add_sums(&row_sums[bin], airy_integrate_frame_sums(sums, divisor));
      continue;
    }
    double signal =
        setup->median && p.count ? find_median(&p, sums.norm / 2) * sums.norm : sums.signal;
    results->intensity[at] =
        airy_integrate_bin_value(signal, sums.norm, divisor, (float)setup->empty);
    if (results->errors)
      results->errors[at] =
          airy_integrate_bin_value(sqrt(airy_integrate_bin_variance(sums, azimuthal)), sums.norm,
                                   divisor, (float)setup->empty);
    if (!results->count) continue;
    results->sum_signal[at] = sums.signal;
    results->sum_normalization[at] = sums.norm * divisor;
    results->count[at] = sums.count;
  }
}

const airy_integrate_bin_kernels AIRY_AT_LEVEL(airy_integrate_bins) = {.reduce = reduce};
