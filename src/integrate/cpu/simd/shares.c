// Pixels' shares of the bins.
#include <float.h>

#include "integrate/cpu/simd/strip_loops.h"

// Smaller shares are rounding errors, which must not make an empty bin look filled.
static const double least_weight = 1e-9;

AIRY_INLINE double within(double x, double low, double high) {
  return lesser(greater(x, low), high);
}

// Without AVX-512 or SSE4, floor is a call.
AIRY_INLINE double round_down(double x) {
  double nearest = rint(x);
  return nearest > x ? nearest - 1 : nearest;
}

static double bins_per_unit(const airy_integrate_binning *binning, int axis) {
  return (double)binning->bins[axis] / (binning->high[axis] - binning->low[axis]);
}

// How many bins from `first` a shape reaches, where they end at `top`. A point reaches its own.
AIRY_INLINE double span_of(double low, double high, double first, double top) {
  double end = high > low ? -round_down(-lesser(high, top)) : round_down(high) + 1;
  return low < top ? greater(end - first, 0) : 0;
}

static void find_azimuth_bins(const airy_integrate_binning *binning,
                              airy_integrate_strip *restrict strip) {
  int count = (int)strip->count;
  double bins = (double)binning->bins[AIRY_INTEGRATE_AZIMUTH], wraps = 0;
  double turn = 360 * bins_per_unit(binning, AIRY_INTEGRATE_AZIMUTH);
  EACH_PIXEL { // Each shape moves by whole turns, to start within a turn of the first bin.
    double low = strip->low[AIRY_INTEGRATE_AZIMUTH][p],
           high = strip->high[AIRY_INTEGRATE_AZIMUTH][p];
    bool point_inside = (low == high) & (low >= 0) & (low < bins);
    double moved = point_inside ? 0 : round_down(low / turn) * turn;
    strip->low[AIRY_INTEGRATE_AZIMUTH][p] = low -= moved;
    strip->high[AIRY_INTEGRATE_AZIMUTH][p] = high -= moved;
    AIRY_UNROLL
    for (int c = 0; c < 4; c++) strip->corner[AIRY_INTEGRATE_AZIMUTH][c][p] -= moved;
    double first = low < bins ? round_down(greater(low, 0)) : 0;
    double beyond = point_inside ? 0 : greater(-round_down(turn - high), 0);
    strip->first[AIRY_INTEGRATE_AZIMUTH][p] = first;
    strip->span[AIRY_INTEGRATE_AZIMUTH][p] = lesser(span_of(low, high, first, bins) + beyond, bins);
    strip->used[p] *= strip->span[AIRY_INTEGRATE_AZIMUTH][p] > 0 ? 1 : 0;
  }
#pragma omp simd reduction(max : wraps)
  for (int p = 0; p < count; p++)
    wraps = greater(wraps, strip->high[AIRY_INTEGRATE_AZIMUTH][p] - turn);
  strip->wraps = wraps > 0;
}

static void find_sides(airy_integrate_strip *restrict strip) {
  int count = (int)strip->count;
  EACH_PIXEL { // Azimuths count from the shape's lowest, which keeps the area's digits.
    double area = 0, base = strip->low[AIRY_INTEGRATE_AZIMUTH][p];
    AIRY_UNROLL
    for (int c = 0; c < 4; c++) {
      double width = strip->corner[AIRY_INTEGRATE_RADIAL][(c + 1) % 4][p] -
                     strip->corner[AIRY_INTEGRATE_RADIAL][c][p];
      double from = strip->corner[AIRY_INTEGRATE_AZIMUTH][c][p],
             to = strip->corner[AIRY_INTEGRATE_AZIMUTH][(c + 1) % 4][p];
      strip->slope[c][p] = width != 0 ? (to - from) / width : 0;
      area += width * (from + to - 2 * base) / 2;
    }
    strip->inverse_area[p] = area != 0 ? 1 / area : 0;
  }
}

static int most_used(const airy_integrate_strip *restrict strip, const double *values) {
  double most = 0;
#pragma omp simd reduction(max : most)
  for (int p = 0; p < (int)strip->count; p++) most = greater(most, strip->used[p] ? values[p] : 0);
  return (int)most;
}

// Either axis may be periodic, and each pixel has one bin.
static void find_free_bins(const airy_integrate_binning *binning,
                           airy_integrate_strip *restrict strip) {
  int count = (int)strip->count;
  for (int axis = 0; axis < axes_of(binning); axis++) {
    double origin = binning->low[axis], scale = bins_per_unit(binning, axis);
    double bins = (double)binning->bins[axis], turn = 360 * scale, *at = strip->low[axis];
    EACH_PIXEL at[p] = (at[p] - origin) * scale;
    if (binning->periodic[axis])
      EACH_PIXEL at[p] -= (at[p] >= 0) & (at[p] < bins) ? 0 : round_down(at[p] / turn) * turn;
    EACH_PIXEL {
      strip->used[p] *= (at[p] >= 0) & (at[p] < bins) ? 1 : 0;
      strip->first[axis][p] = round_down(within(at[p], 0, bins - 1));
    }
  }
  strip->most_span[AIRY_INTEGRATE_RADIAL] = most_used(strip, strip->used);
  strip->most_span[AIRY_INTEGRATE_AZIMUTH] = 1;
}

static void find_bins(const airy_integrate_binning *binning, airy_integrate_strip *restrict strip) {
  if (binning->free_axes) {
    find_free_bins(binning, strip);
    return;
  }
  int count = (int)strip->count;
  bool full = binning->split == AIRY_SPLIT_FULL;
  for (int axis = 0; axis < axes_of(binning); axis++) {
    double origin = binning->low[axis], scale = bins_per_unit(binning, axis);
    EACH_PIXEL {
      double low = strip->low[axis][p] = (strip->low[axis][p] - origin) * scale;
      double high = strip->high[axis][p] = (strip->high[axis][p] - origin) * scale;
      strip->inverse_size[axis][p] = high > low ? 1 / (high - low) : 0;
    }
    if (full)
      for (int c = 0; c < 4; c++)
        EACH_PIXEL strip->corner[axis][c][p] = (strip->corner[axis][c][p] - origin) * scale;
  }
  if (binning->cake || binning->sector) find_azimuth_bins(binning, strip);
  double bins = (double)binning->bins[AIRY_INTEGRATE_RADIAL];
  EACH_PIXEL {
    double low = strip->low[AIRY_INTEGRATE_RADIAL][p], first = round_down(within(low, 0, bins));
    double span = span_of(low, strip->high[AIRY_INTEGRATE_RADIAL][p], first, bins);
    strip->first[AIRY_INTEGRATE_RADIAL][p] = first;
    strip->span[AIRY_INTEGRATE_RADIAL][p] = strip->used[p] ? span : 0;
  }
  strip->most_span[AIRY_INTEGRATE_RADIAL] = most_used(strip, strip->span[AIRY_INTEGRATE_RADIAL]);
  strip->most_span[AIRY_INTEGRATE_AZIMUTH] =
      binning->cake ? most_used(strip, strip->span[AIRY_INTEGRATE_AZIMUTH]) : 1;
  strip->any_boxed = !full || most_used(strip, strip->boxed);
  if (full) find_sides(strip);
}

// The share of a box's side that lies from `start` to `end`. All of a point does.
AIRY_INLINE double box_share(const airy_integrate_strip *strip, int axis, int p, double start,
                             double end) {
  double inside = lesser(strip->high[axis][p], end) - greater(strip->low[axis][p], start);
  return strip->inverse_size[axis][p] ? greater(inside, 0) * strip->inverse_size[axis][p] : 1;
}

// The part of each side within the radial bin is made level, and the area under it counts.
AIRY_INLINE double quadrilateral_share(const airy_integrate_strip *strip, int p, double bin,
                                       double start, double end) {
  double area = 0, base = within(strip->low[AIRY_INTEGRATE_AZIMUTH][p], start, end);
  AIRY_UNROLL
  for (int c = 0; c < 4; c++) {
    double corner = strip->corner[AIRY_INTEGRATE_RADIAL][c][p];
    double from = within(corner, bin, bin + 1);
    double to = within(strip->corner[AIRY_INTEGRATE_RADIAL][(c + 1) % 4][p], bin, bin + 1);
    double level = strip->corner[AIRY_INTEGRATE_AZIMUTH][c][p] +
                   strip->slope[c][p] * ((from + to) / 2 - corner);
    area += (to - from) * (within(level, start, end) - base);
  }
  return area * strip->inverse_area[p];
}

// The sectors go on from the last to the first.
AIRY_INLINE double sector_of(const airy_integrate_strip *strip, int p, double step,
                             double sectors) {
  double next = strip->first[AIRY_INTEGRATE_AZIMUTH][p] + step;
  return next < sectors ? next : next - sectors;
}

// Adds the shares of a bin, or of its image some turns further on. A curve's takes all azimuths.
AIRY_INLINE void add_shares(const airy_integrate_binning *binning, bool cake,
                            const airy_integrate_strip *restrict strip, int radial_step,
                            int azimuth_step, int turns, double *restrict share) {
  int count = (int)strip->count;
  double boxed = binning->split != AIRY_SPLIT_FULL,
         sectors = (double)binning->bins[AIRY_INTEGRATE_AZIMUTH];
  double turn = 360 * bins_per_unit(binning, AIRY_INTEGRATE_AZIMUTH), on = turns * turn;
  if (strip->any_boxed) EACH_PIXEL {
      double bin = strip->first[AIRY_INTEGRATE_RADIAL][p] + radial_step;
      double sector = sector_of(strip, p, azimuth_step, sectors);
      double part = box_share(strip, AIRY_INTEGRATE_RADIAL, p, bin, bin + 1);
      if (cake)
        part *=
            box_share(strip, AIRY_INTEGRATE_AZIMUTH, p, on + sector, on + lesser(sector + 1, turn));
      share[p] += part * (boxed + strip->boxed[p]);
    }
  if (!boxed) EACH_PIXEL {
      double bin = strip->first[AIRY_INTEGRATE_RADIAL][p] + radial_step;
      double sector = sector_of(strip, p, azimuth_step, sectors);
      double start = cake ? on + sector : -DBL_MAX,
             end = cake ? on + lesser(sector + 1, turn) : DBL_MAX;
      share[p] += quadrilateral_share(strip, p, bin, start, end) * (1 - strip->boxed[p]);
    }
}

static void weigh(const airy_integrate_binning *binning, const airy_integrate_strip *restrict strip,
                  int radial_step, int azimuth_step, int32_t *restrict bin,
                  float *restrict weight) {
  int count = (int)strip->count;
  airy_integrate_strip_values share = {0};
  double sectors = (double)binning->bins[AIRY_INTEGRATE_AZIMUTH],
         bins = (double)binning->bins[AIRY_INTEGRATE_RADIAL];
  double cake = binning->cake;
  if (binning->free_axes) {
    EACH_PIXEL {
      weight[p] = (float)strip->used[p];
      bin[p] = (int32_t)(strip->first[AIRY_INTEGRATE_AZIMUTH][p] * bins +
                         strip->first[AIRY_INTEGRATE_RADIAL][p]);
    }
    return;
  }
  if (!cake)
    add_shares(binning, false, strip, radial_step, 0, 0, share);
  else
    for (int turns = 0; turns <= (strip->wraps && binning->split != AIRY_SPLIT_NO); turns++)
      add_shares(binning, true, strip, radial_step, azimuth_step, turns, share);
  EACH_PIXEL {
    double steps_left =
        lesser(strip->span[AIRY_INTEGRATE_RADIAL][p] - radial_step,
               cake * (strip->span[AIRY_INTEGRATE_AZIMUTH][p] - azimuth_step - 1) + 1);
    double at = sector_of(strip, p, azimuth_step, sectors) * bins +
                strip->first[AIRY_INTEGRATE_RADIAL][p] + radial_step;
    bool counts = (steps_left > 0) & (fabs(share[p]) > least_weight);
    weight[p] = (float)(counts ? share[p] : 0);
    bin[p] = (int32_t)(counts ? at : 0);
  }
}

static void add(const airy_integrate_strip_pixels *pixels, int count, const int32_t *bin,
                const float *weight, airy_integrate_row_sums *sums) {
  const airy_integrate_strip_pixels in = *pixels;
  for (int p = 0; p < count; p++) {
    double w = weight[p], raw = in.values[p];
    if (w == 0 || isnan(raw)) continue;
    airy_integrate_row_sums *to = &sums[bin[p]];
    to->signal += w * (in.dark ? raw - in.dark[p] : raw);
    to->norm += w * in.norm[p];
    to->count += w;
    if (!in.has_errors) continue;
    to->variance += w * w * (in.variances ? in.variances[p] : greater(raw, in.least_variance));
    to->squares += w * w;
  }
}

const airy_integrate_share_kernels AIRY_AT_LEVEL(airy_integrate_shares) = {
    .find_bins = find_bins, .weigh = weigh, .add = add};
