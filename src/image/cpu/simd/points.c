// Formulas on single voxels, through a few rows of REAL that stay in L1.
#include <string.h>
#include <tgmath.h>

#include "image/cpu/rows.h"
#include "num/simd.h"

enum { CHUNK = 1024, OWN = sizeof(REAL) == 4 ? AIRY_F32 : AIRY_F64 };

// The float version never meets a wide type, so its loops for those are left out.
static inline bool takes(int type) {
  return sizeof(REAL) == 8 || !airy_sample_is_wide((airy_sample)type);
}

static const REAL *load(airy_sample type, const void *values, int64_t first, int count,
                        REAL *restrict room) {
  if ((int)type == OWN) return (const REAL *)values + first;
#define LOAD(name, stored)                                 \
  if (type == (name) && takes(name) && (int)(name) != OWN) \
    for (int i = 0; i < count; i++) room[i] = (REAL)((const stored *)values)[first + i];
  AIRY_EACH_SAMPLE(LOAD)
  return room;
}

static inline REAL fit(REAL value, int type) {
  const REAL shifter = (REAL)(sizeof(REAL) == 4 ? 0x1.8p23 : 0x1.8p52); // leaves no fraction
  REAL least = (REAL)image_least(type), greatest = (REAL)image_greatest(type);
  if (image_is_float(type)) return value;
  value = value > least ? value : least;
  return (value < greatest ? value : greatest) + shifter - shifter;
}

static void store(const REAL *restrict values, int count, airy_sample type, void *out,
                  int64_t first) {
#define STORE(name, stored)                                \
  if (type == (name) && takes(name) && (int)(name) != OWN) \
    for (int i = 0; i < count; i++) ((stored *)out)[first + i] = (stored)fit(values[i], name);
  AIRY_EACH_SAMPLE(STORE)
}

static void apply(airy_image_formula formula, const airy_sample *types, const void *first,
                  const void *second, int64_t total, void *out) {
  _Alignas(64) REAL room[3][CHUNK];
  const REAL c = (REAL)formula.c;
  bool direct = (int)types[2] == OWN;
  if (!second && formula.how != IMAGE_COPY)
    for (int64_t i = 0; i < airy_min(total, CHUNK); i++) room[1][i] = (REAL)formula.b;
  for (int64_t at = 0; at < total; at += CHUNK) {
    int count = (int)airy_min(CHUNK, total - at);
    REAL *to = direct ? (REAL *)out + at : room[2];
    const REAL *as = load(types[0], first, at, count, formula.how == IMAGE_COPY ? to : room[0]);
    const REAL *bs = second ? load(types[1], second, at, count, room[1]) : room[1];
#define APPLY(name, expression)                           \
  if (formula.how == (name) && (name) != IMAGE_COPY) {    \
    _Pragma("omp simd") for (int i = 0; i < count; i++) { \
      const REAL a = as[i], b = bs[i];                    \
      (void)b;                                            \
      to[i] = (REAL)(expression);                         \
    }                                                     \
  }
    IMAGE_EACH_FORMULA(APPLY)
    if (!direct)
      store(formula.how == IMAGE_COPY ? as : to, count, types[2], out, at);
    else if (formula.how == IMAGE_COPY && as != to)
      memcpy(to, as, count * sizeof *to);
  }
}

static void widen_range(airy_sample type, const void *values, int64_t total, double *low_high) {
  enum { LANES = AIRY_VECTOR_BYTES / sizeof(REAL) };
  _Alignas(64) REAL room[CHUNK], low[LANES], high[LANES];
  for (int j = 0; j < LANES; j++) {
    low[j] = (REAL)low_high[0];
    high[j] = (REAL)low_high[1];
  }
  for (int64_t at = 0; at < total; at += CHUNK) {
    int count = (int)airy_min(CHUNK, total - at);
    const REAL *a = load(type, values, at, count, room);
    if (count % LANES) {
      a = memmove(room, a, count * sizeof *a);
      for (; count % LANES; count++) room[count] = room[0];
    }
    for (int i = 0; i < count; i += LANES)
#pragma omp simd
      for (int j = 0; j < LANES; j++) {
        REAL value = isnan(a[i + j]) ? INFINITY : a[i + j];
        low[j] = value < low[j] ? value : low[j];
        high[j] = value > high[j] ? value : high[j];
      }
  }
  for (int j = 0; j < LANES; j++) {
    low_high[0] = low[j] < low_high[0] ? low[j] : low_high[0];
    low_high[1] = high[j] > low_high[1] ? high[j] : low_high[1];
  }
}

static void bin(airy_sample type, const void *values, int64_t total, const airy_image_bins *bins,
                int32_t *restrict out) {
  _Alignas(64) REAL room[CHUNK];
  const double low = bins->low, span = bins->span;
  for (int64_t at = 0; at < total; at += CHUNK, out += CHUNK) {
    int count = (int)airy_min(CHUNK, total - at);
    const REAL *a = load(type, values, at, count, room);
    if (span > 0)
      for (int i = 0; i < count; i++) out[i] = image_float_bin(a[i], low, span);
    else
      for (int i = 0; i < count; i++) out[i] = (int32_t)(a[i] - (REAL)low);
  }
}

static void accumulate(airy_sample type, const void *values, int64_t total, double *restrict sums) {
  _Alignas(64) REAL room[CHUNK];
  for (int64_t at = 0; at < total; at += CHUNK, sums += CHUNK) {
    int count = (int)airy_min(CHUNK, total - at);
    const REAL *a = load(type, values, at, count, room);
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): `load` takes every type
    for (int i = 0; i < count; i++) sums[i] += a[i];
  }
}

const airy_image_points AIRY_AT_LEVEL(AIRY_JOIN(airy_image_points, REAL)) = {
    .apply = apply, .widen_range = widen_range, .bin = bin, .accumulate = accumulate};
