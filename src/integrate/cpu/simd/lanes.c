#include "integrate/cpu/lanes.h"
#include "io/array/element.h"
#include "num/simd/lanes.h"

enum { PARTS = AIRY_INTEGRATE_LANES / AIRY_FLOATS, HALF = AIRY_FLOATS / 2 };
enum { WEIGHTS = AIRY_INTEGRATE_GROUP_WEIGHTS, HOLES = AIRY_INTEGRATE_MOST_HOLES };

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define EACH(index, count) AIRY_UNROLL for (int index = 0; (index) < (count); (index)++)
#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < AIRY_INTEGRATE_LANES; lane++)

static const airy_floats zeros = {0};

// Integers of up to 32 bits are compared as such, since floats would not tell the top ones apart.
// A range of invalid values is its low end and its length. Those beyond the limits are one range,
// which wraps around.
AIRY_INLINE void convert_integers(int bytes, bool is_signed,
                                  const airy_integrate_valid_values *valid, const uint8_t *raw,
                                  int64_t count, float *to, int64_t stride) {
  enum { RANGES = 4 }; // Dectris's marks are one hole here
  uint32_t low[RANGES] = {0}, length[RANGES] = {0};
  int ranges = 0;
  double values = valid->most - valid->least + 1;
  if (values < (double)(INT64_C(1) << 8 * bytes)) {
    low[0] = values > 0 ? (uint32_t)(int64_t)(valid->most + 1) : 0;
    length[ranges++] = UINT32_MAX - (values > 0 ? (uint32_t)values : 0);
  }
  for (int i = 0; i < valid->holes && ranges < RANGES; i++) {
    low[ranges] = (uint32_t)(int64_t)valid->low[i];
    length[ranges++] = (uint32_t)(valid->high[i] - valid->low[i]);
  }
  for (int64_t first = 0; first < count; first += AIRY_INTEGRATE_LANES, to += stride)
    EACH(part, PARTS) {
      const uint8_t *at = raw + (first + (int64_t)part * AIRY_FLOATS) * bytes;
      airy_ints x = bytes == 4 ? *(const airy_ints *)at : airy_ints_from(at, bytes, is_signed);
      airy_floats value = bytes == 4 && !is_signed
                              ? __builtin_convertvector((airy_counts)x, airy_floats)
                              : __builtin_convertvector(x, airy_floats);
      EACH(i, RANGES) { // all ones are a NaN
        if (i < ranges)
          value = (airy_floats)((airy_ints)value | ((airy_counts)x - low[i] <= length[i]));
      }
      ((airy_floats *)to)[part] = value;
    }
}

static void convert_floats(const airy_integrate_valid_values *valid, const airy_floats *raw,
                           int64_t count, float *to, int64_t stride) {
  float least = (float)valid->least, most = (float)valid->most, low[HOLES], high[HOLES];
  int64_t holes = valid->holes;
  EACH(i, HOLES) {
    low[i] = (float)valid->low[i];
    high[i] = (float)valid->high[i];
  }
  for (int64_t first = 0; first < count; first += AIRY_INTEGRATE_LANES, to += stride)
    EACH(part, PARTS) {
      airy_floats x = *raw++;
      airy_ints bad = (x > most) | (x < least);
      EACH(i, HOLES) {
        if (i < holes) bad |= (x >= low[i]) & (x <= high[i]);
      }
      ((airy_floats *)to)[part] = (airy_floats)((airy_ints)x | bad);
    }
}

static void convert_by_doubles(airy_element type, const airy_integrate_valid_values *valid,
                               const uint8_t *raw, int64_t count, float *to, int64_t stride) {
  double values[AIRY_INTEGRATE_LANES];
  airy_integrate_valid_values own = *valid;
  for (int64_t first = 0; first < count; first += AIRY_INTEGRATE_LANES, to += stride) {
    airy_elements_to_doubles(type, raw + first * type.bytes, AIRY_INTEGRATE_LANES, values);
    EACH_LANE to[lane] = airy_integrate_judge(own, values[lane]);
  }
}

static void convert(airy_element type, const airy_integrate_valid_values *valid, const void *raw,
                    int64_t count, float *to, int64_t stride) {
  int64_t whole = count - count % AIRY_INTEGRATE_LANES;
  bool is_signed = type.kind == AIRY_SIGNED;
  if (type.bytes == 8 || (type.kind == AIRY_FLOAT && type.bytes == 2))
    convert_by_doubles(type, valid, raw, whole, to, stride);
  else if (type.kind == AIRY_FLOAT)
    convert_floats(valid, raw, whole, to, stride);
  else if (type.bytes == 4 && is_signed)
    convert_integers(4, true, valid, raw, whole, to, stride);
  else if (type.bytes == 4)
    convert_integers(4, false, valid, raw, whole, to, stride);
  else
    convert_integers(type.bytes == 2 ? 2 : 1, is_signed, valid, raw, whole, to, stride);
  if (whole == count) return;
  double last[AIRY_INTEGRATE_LANES] = {0};
  memcpy(last, (const uint8_t *)raw + whole * type.bytes, (count - whole) * type.bytes);
  convert(type, valid, last, AIRY_INTEGRATE_LANES, to + whole / AIRY_INTEGRATE_LANES * stride,
          stride);
}

AIRY_INLINE void transpose_square(const airy_floats *from, unsigned rows, airy_floats *to) {
  for (int down = 0; down < PARTS; down++)
    for (int across = 0; across < PARTS; across++) {
      airy_floats block[AIRY_FLOATS];
      EACH(i, AIRY_FLOATS) {
        int row = down * AIRY_FLOATS + i;
        block[i] = rows >> row & 1 ? from[row * PARTS + across] : zeros;
      }
      airy_transpose_floats(block);
      EACH(i, AIRY_FLOATS) to[(across * AIRY_FLOATS + i) * PARTS + down] = block[i];
    }
}

static void transpose(float *tile, int64_t pixels, unsigned lanes) {
  airy_floats copy[AIRY_INTEGRATE_LANES * PARTS];
  for (int64_t first = 0; first < pixels; first += AIRY_INTEGRATE_LANES) {
    airy_floats *square = (airy_floats *)(tile + first * AIRY_INTEGRATE_LANES);
    if (PARTS > 1) memcpy(copy, square, sizeof copy);
    transpose_square(PARTS > 1 ? copy : square, lanes, square);
  }
}

// One tile's pass.
typedef struct {
  const airy_floats *values, *variances;
  const float *norm, *dark;
  airy_integrate_lane_sums *sums;
  int64_t planes;
  bool scattered;
  float least_variance;
} pass;

AIRY_INLINE airy_doubles *sum_at(const pass *p, int32_t bin, int plane, int part) {
  return (airy_doubles *)(p->sums->sum + (bin * p->planes + plane) * AIRY_INTEGRATE_LANES) +
         INT64_C(2) * part;
}

AIRY_INLINE airy_floats unless_nan(airy_floats test, airy_floats x) {
  return airy_select(airy_numbers(test), x, zeros);
}

// The totals count every pixel, so that an invalid one is taken off again. Its dark goes into the
// signal, from which the total of darks will be subtracted.
static void record_losses(const pass *p, const airy_integrate_weight_group *g, int part) {
  airy_integrate_lane_sums *sums = p->sums;
  if (!sums->loss_of[g->bin]) sums->loss_of[g->bin] = ++sums->lost;
  airy_integrate_losses *losses = &sums->losses[sums->loss_of[g->bin]];
  airy_doubles *signal = sum_at(p, g->bin, AIRY_INTEGRATE_SUM_SIGNAL, part);
  for (int i = 0; i < WEIGHTS; i++) {
    airy_floats x = p->values[g->pixel[i] * PARTS + part];
    if (!airy_nan_bits(x)) continue;
    airy_floats lost = airy_select(airy_numbers(x), zeros, zeros + g->weight[i]);
    ((airy_ints *)losses->entries)[part] -= ~airy_numbers(x);
    EACH(half, 2) {
      airy_doubles weight = airy_widen(lost, half);
      ((airy_doubles *)losses->norm)[2 * part + half] += weight * (double)p->norm[g->pixel[i]];
      ((airy_doubles *)losses->count)[2 * part + half] += weight;
      ((airy_doubles *)losses->squares)[2 * part + half] += weight * weight;
      if (p->dark) signal[half] += weight * (double)p->dark[g->pixel[i]];
    }
  }
}

// The weights stream from memory, and the processor's own prefetch stops at each page.
AIRY_INLINE void prefetch_groups(const airy_integrate_weight_group *g) {
  __builtin_prefetch((const void *)((uintptr_t)g + 4096)); // NOLINT(performance-no-int-to-ptr)
}

// A cake's sums are far too many for the caches.
AIRY_INLINE void prefetch_sums(const pass *p, airy_integrate_weight_tile tile,
                               const airy_integrate_weight_group *g) {
  enum { AHEAD = 48, LINE_DOUBLES = 8 };
  if (!p->scattered || tile.group + tile.groups - g <= AHEAD) return;
  const double *sums = (const double *)sum_at(p, g[AHEAD].bin, 0, 0);
  for (int64_t i = 0; i < p->planes * AIRY_INTEGRATE_LANES; i += LINE_DOUBLES)
    __builtin_prefetch(sums + i, 1);
}

typedef struct {
  airy_floats signal, variance;
} group_sums;

AIRY_INLINE group_sums sum_group(const pass *p, const airy_integrate_weight_group *g, int part,
                                 bool poisson, bool careful) {
  group_sums sums = {0};
  EACH(i, WEIGHTS) {
    airy_floats x = p->values[g->pixel[i] * PARTS + part], v = airy_at_least(p->least_variance, x);
    if (careful) {
      v = unless_nan(x, v);
      x = unless_nan(x, x);
    }
    sums.signal = airy_fused(x, g->weight[i], sums.signal);
    if (poisson) sums.variance = airy_fused(v * g->weight[i], g->weight[i], sums.variance);
  }
  return sums;
}

// An invalid pixel is a NaN, which shows in its group's sum. Only the lanes that it spoils take the
// second sum, so that a frame's bits do not depend on the others.
AIRY_INLINE void add_in_floats(const pass *shared, airy_integrate_weight_tile tile, bool poisson) {
  const pass p = {.values = shared->values,
                  .sums = &(airy_integrate_lane_sums){shared->sums->sum},
                  .planes = 1 + poisson,
                  .scattered = shared->scattered,
                  .least_variance = shared->least_variance};
  for (const airy_integrate_weight_group *g = tile.group; g < tile.group + tile.groups; g++)
    EACH(part, PARTS) {
      prefetch_groups(g);
      if (!part) prefetch_sums(&p, tile, g);
      group_sums sums = sum_group(&p, g, part, poisson, false);
      if (__builtin_expect(airy_nan_bits(sums.signal) != 0, false)) {
        airy_ints sound = airy_numbers(sums.signal);
        group_sums again = sum_group(&p, g, part, poisson, true);
        sums.signal = airy_select(sound, sums.signal, again.signal);
        sums.variance = airy_select(sound, sums.variance, again.variance);
        record_losses(shared, g, part);
      }
      airy_doubles *signal = sum_at(&p, g->bin, AIRY_INTEGRATE_SUM_SIGNAL, part);
      airy_doubles *variance = sum_at(&p, g->bin, AIRY_INTEGRATE_SUM_VARIANCE, part);
      EACH(half, 2) {
        signal[half] += airy_widen(sums.signal, half);
        if (poisson) variance[half] += airy_widen(sums.variance, half);
      }
    }
}

// Any error model. The azimuthal one needs doubles, as its terms nearly cancel.
AIRY_INLINE void add_in_doubles(const pass *p, airy_integrate_weight_tile tile,
                                airy_error_model errors) {
  bool azimuthal = errors == AIRY_ERRORS_AZIMUTHAL;
  for (const airy_integrate_weight_group *g = tile.group; g < tile.group + tile.groups; g++)
    for (int part = 0; part < PARTS; part++) {
      prefetch_groups(g);
      if (!part) prefetch_sums(p, tile, g);
      airy_doubles sums[4][2] = {0};
      unsigned invalid = 0;
      for (int i = 0; i < WEIGHTS && g->pixel[i] < AIRY_INTEGRATE_TILE_PIXELS; i++) {
        int at = g->pixel[i] * PARTS + part;
        airy_floats x = p->values[at];
        invalid |= airy_nan_bits(x);
        airy_floats raw = unless_nan(x, x), weight = unless_nan(x, zeros + g->weight[i]);
        airy_floats v =
            unless_nan(x, p->variances ? p->variances[at] : airy_at_least(p->least_variance, x));
        EACH(half, 2) {
          airy_doubles w = airy_widen(weight, half), ws = w * airy_widen(raw, half);
          sums[AIRY_INTEGRATE_SUM_SIGNAL][half] += ws;
          if (azimuthal) {
            airy_doubles wn = w * (double)p->norm[g->pixel[i]];
            ws -= w * (p->dark ? (double)p->dark[g->pixel[i]] : 0.);
            sums[AIRY_INTEGRATE_SUM_VARIANCE][half] += ws * ws;
            sums[AIRY_INTEGRATE_SUM_CROSS][half] += ws * wn;
            sums[AIRY_INTEGRATE_SUM_NORM_SQUARED][half] += wn * wn;
          } else if (errors) {
            sums[AIRY_INTEGRATE_SUM_VARIANCE][half] += w * w * airy_widen(v, half);
          }
        }
      }
      if (invalid) record_losses(p, g, part);
      EACH(plane, 4) {
        if (plane < p->planes)
          EACH(half, 2) sum_at(p, g->bin, plane, part)[half] += sums[plane][half];
      }
    }
}

static pass pass_of(const airy_integrate_model *model, int64_t tile, const float *values,
                    const float *variances, airy_integrate_lane_sums *sums) {
  const airy_integrate_weights *weights = &model->weights;
  int64_t first = tile * AIRY_INTEGRATE_TILE_PIXELS;
  return (pass){.values = (const airy_floats *)values,
                .variances = (const airy_floats *)variances,
                .norm = weights->norm + first,
                .dark = weights->dark ? weights->dark + first : NULL,
                .sums = sums,
                .planes = airy_integrate_sum_planes(model->setup.errors),
                .scattered = model->binning.cake,
                .least_variance = airy_integrate_least_variance(model)};
}

// The first lane's arithmetic, to the bit. A group with an invalid pixel goes through the tile.
AIRY_INLINE void add_alone(const pass *p, airy_integrate_weight_tile tile, const float *row,
                           float *values, bool poisson) {
  double *sums = p->sums->sum;
  const float least = p->least_variance;
  for (const airy_integrate_weight_group *g = tile.group; g < tile.group + tile.groups; g++) {
    float signal = 0, variance = 0;
    prefetch_groups(g);
    EACH(i, WEIGHTS) {
      float x = row[g->pixel[i]], w = g->weight[i], v = (x > least ? x : least) * w;
      signal = airy_fused_one(x, w, signal);
      variance = airy_fused_one(v, w, variance);
    }
    if (__builtin_expect(isnan(signal), false)) {
      for (int i = 0; i < WEIGHTS; i++)
        values[(int64_t)g->pixel[i] * AIRY_INTEGRATE_LANES] = row[g->pixel[i]];
      add_in_floats(p, (airy_integrate_weight_tile){.group = g, .groups = 1}, poisson);
      continue;
    }
    double *sum = sums + (int64_t)g->bin * (1 + poisson) * AIRY_INTEGRATE_LANES;
    sum[0] += signal;
    if (poisson) sum[AIRY_INTEGRATE_LANES] += variance;
  }
}

static void add_row(const airy_integrate_model *model, int64_t tile, const float *row,
                    float *values, airy_integrate_lane_sums *sums) {
  pass p = pass_of(model, tile, values, NULL, sums);
  if (model->setup.errors)
    add_alone(&p, model->weights.tile[tile], row, values, true);
  else
    add_alone(&p, model->weights.tile[tile], row, values, false);
}

static void add_tile(const airy_integrate_model *model, airy_precision precision, int64_t tile,
                     const float *values, const float *variances, airy_integrate_lane_sums *sums) {
  const airy_integrate_weights *weights = &model->weights;
  airy_error_model errors = model->setup.errors;
  pass p = pass_of(model, tile, values, variances, sums);
  if (errors == AIRY_ERRORS_AZIMUTHAL)
    add_in_doubles(&p, weights->tile[tile], AIRY_ERRORS_AZIMUTHAL);
  else if (precision == AIRY_DOUBLE || variances)
    add_in_doubles(&p, weights->tile[tile], errors ? AIRY_ERRORS_POISSON : AIRY_ERRORS_NO);
  else if (errors)
    add_in_floats(&p, weights->tile[tile], true);
  else
    add_in_floats(&p, weights->tile[tile], false);
}

// One bin's values in each lane. Counting entries makes an emptied bin exactly empty.
AIRY_INLINE void finish_bin(const airy_integrate_model *model, airy_integrate_lane_sums *sums,
                            int64_t bin, int frames, const double *divisors,
                            const airy_integrate_results *results, float *intensity, float *error) {
  airy_integrate_bin_total total = model->weights.total[bin];
  airy_error_model errors = model->setup.errors;
  int64_t planes = airy_integrate_sum_planes(errors);
  double *sum = sums->sum + bin * planes * AIRY_INTEGRATE_LANES, signal[AIRY_INTEGRATE_LANES],
         norm[AIRY_INTEGRATE_LANES];
  const airy_integrate_losses *losses = &sums->losses[sums->loss_of[bin]];
  float empty = (float)model->setup.empty;
  EACH_LANE {
    bool filled = losses->entries[lane] < (int32_t)total.entries;
    signal[lane] = filled ? sum[lane] - total.dark : 0;
    norm[lane] = filled ? total.norm - losses->norm[lane] : 0;
    intensity[lane] = airy_integrate_bin_value(signal[lane], norm[lane], divisors[lane], empty);
  }
  const double *variance = sum + AIRY_INTEGRATE_LANES, *cross = variance + AIRY_INTEGRATE_LANES;
  if (errors == AIRY_ERRORS_AZIMUTHAL) EACH_LANE {
      airy_integrate_bin_sums all = {.signal = signal[lane],
                                     .norm = norm[lane],
                                     .count = 0,
                                     .variance = variance[lane],
                                     .cross = cross[lane],
                                     .norm_squared = cross[AIRY_INTEGRATE_LANES + lane]};
      sum[AIRY_INTEGRATE_LANES + lane] = airy_integrate_bin_variance(all, true);
    }
  if (errors == AIRY_ERRORS_COUNTS)
    EACH_LANE sum[AIRY_INTEGRATE_LANES + lane] = airy_integrate_floor_variance(
        variance[lane], total.squares - losses->squares[lane], total.count - losses->count[lane]);
  if (errors)
    EACH_LANE error[lane] =
        airy_integrate_bin_value(sqrt(variance[lane]), norm[lane], divisors[lane], empty);
  if (results->count)
    for (int lane = 0; lane < frames; lane++) {
      int64_t at = lane * model->weights.bins + bin;
      results->sum_signal[at] = signal[lane];
      results->sum_normalization[at] = norm[lane] * divisors[lane];
      results->count[at] = norm[lane] ? total.count - losses->count[lane] : 0;
    }
  if (total.entries)
    for (int64_t plane = 0; plane < planes; plane++)
      EACH_LANE sum[plane * AIRY_INTEGRATE_LANES + lane] = 0;
  sums->loss_of[bin] = 0;
}

static void store_rows(const airy_floats *square, int64_t bins, int64_t first, int frames,
                       float *rows) {
  airy_floats turned[AIRY_INTEGRATE_LANES * PARTS];
  transpose_square(square, ~0U, turned);
  for (int64_t lane = 0; lane < frames; lane++)
    if (first + AIRY_INTEGRATE_LANES <= bins)
      memcpy(rows + lane * bins + first, turned + lane * PARTS,
             AIRY_INTEGRATE_LANES * sizeof *rows);
    else
      memcpy(rows + lane * bins + first, turned + lane * PARTS, (bins - first) * sizeof *rows);
}

static void clear_losses(airy_integrate_lane_sums *sums) {
  memset(sums->losses + 1, 0, sums->lost * sizeof *sums->losses);
  sums->lost = 0;
}

static void finish(const airy_integrate_model *model, airy_integrate_lane_sums *sums, int frames,
                   const double *divisors, const airy_integrate_results *results) {
  int64_t bins = model->weights.bins;
  float intensity[AIRY_INTEGRATE_LANES][AIRY_INTEGRATE_LANES] = {0},
        error[AIRY_INTEGRATE_LANES][AIRY_INTEGRATE_LANES] = {0};
  for (int64_t first = 0; first < bins; first += AIRY_INTEGRATE_LANES) {
    for (int64_t i = 0; i < airy_min(AIRY_INTEGRATE_LANES, bins - first); i++)
      finish_bin(model, sums, first + i, frames, divisors, results, intensity[i], error[i]);
    store_rows((const airy_floats *)intensity, bins, first, frames, results->intensity);
    if (results->errors)
      store_rows((const airy_floats *)error, bins, first, frames, results->errors);
  }
  clear_losses(sums);
}

static void add_up(const airy_integrate_model *model, airy_integrate_lane_sums *sums, int frames,
                   const double *divisors, airy_integrate_row_sums *const *rows) {
  int64_t planes = airy_integrate_sum_planes(model->setup.errors);
  for (int64_t bin = 0; bin < model->weights.bins; bin++) {
    airy_integrate_bin_total total = model->weights.total[bin];
    if (!total.entries) continue;
    double *sum = sums->sum + bin * planes * AIRY_INTEGRATE_LANES;
    const airy_integrate_losses *losses = &sums->losses[sums->loss_of[bin]];
    for (int lane = 0; lane < frames;) { // the lanes of one row add up in registers
      airy_integrate_row_sums *row = rows[lane],
                              own = row ? row[bin] : (airy_integrate_row_sums){0};
      for (; lane < frames && rows[lane] == row; lane++) {
        if (losses->entries[lane] >= (int32_t)total.entries) continue;
        airy_integrate_add_sums(
            &own,
            (airy_integrate_row_sums){.signal = sum[lane] - total.dark,
                                      .norm = (total.norm - losses->norm[lane]) * divisors[lane],
                                      .count = total.count - losses->count[lane],
                                      .variance = planes > 1 ? sum[AIRY_INTEGRATE_LANES + lane] : 0,
                                      .squares = total.squares - losses->squares[lane]});
      }
      if (row) row[bin] = own;
    }
    for (int64_t plane = 0; plane < planes; plane++)
      EACH_LANE sum[plane * AIRY_INTEGRATE_LANES + lane] = 0;
    sums->loss_of[bin] = 0;
  }
  clear_losses(sums);
}

const airy_integrate_lane_kernels AIRY_AT_LEVEL(airy_integrate_lanes) = {.convert = convert,
                                                                         .transpose = transpose,
                                                                         .add_tile = add_tile,
                                                                         .add_row = add_row,
                                                                         .finish = finish,
                                                                         .add_up = add_up};
