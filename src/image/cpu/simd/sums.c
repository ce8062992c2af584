// Weighted sums over rows of REAL. They go in whole vectors even at a row's end, so that a voxel's
// bits do not depend on its place in a tile.
#include "image/cpu/rows.h"
#include "num/simd/lanes.h"

typedef AIRY_VECTOR_OF(REAL, AIRY_VECTOR_BYTES) reals;
enum { LANES = AIRY_VECTOR_BYTES / sizeof(REAL) };

AIRY_INLINE reals fused(reals x, REAL w, reals sum) {
  return sizeof(REAL) == 4 ? (reals)airy_fused((airy_floats)x, (float)w, (airy_floats)sum)
                           : (reals)airy_fused_doubles((airy_doubles)x, w, (airy_doubles)sum);
}

// Each line is loaded once for all the rows. The last step of a long row overlaps the one before.
static void weigh_block(const char *const *lines, const void *table, int64_t taps, int64_t count,
                        char *const *out) {
  const REAL *weights = table;
  enum {
    ROWS = AIRY_IMAGE_BLOCK_ROWS,
    VECTORS = AIRY_VECTOR_BYTES == 64 ? 4 : 2,
    STEP = VECTORS * LANES
  };
  for (int64_t next = 0; next < count; next += STEP) {
    int64_t x = airy_clamp(count - STEP, 0, next);
    reals sums[ROWS * VECTORS];
    AIRY_UNROLL
    for (int i = 0; i < ROWS * VECTORS; i++) sums[i] = (reals){0};
    for (int64_t tap = 0; tap < taps; tap++) {
      const reals *line = (const reals *)((const REAL *)lines[tap] + x);
      AIRY_UNROLL
      for (int i = 0; i < ROWS * VECTORS; i++)
        sums[i] = fused(line[i % VECTORS], weights[tap * ROWS + i / VECTORS], sums[i]);
    }
    REAL rest[ROWS][STEP];
    AIRY_UNROLL
    for (int i = 0; i < ROWS * VECTORS; i++)
      ((reals *)(count >= STEP ? (REAL *)out[i / VECTORS] + x : rest[i / VECTORS]))[i % VECTORS] =
          sums[i];
    if (count < STEP)
      for (int row = 0; row < ROWS; row++) memcpy(out[row], rest[row], count * sizeof(REAL));
  }
}

#define LOAD(line) (*(const reals *)((const REAL *)(line) + x))

AIRY_INLINE void store_rows(int rows, const reals *sums, int64_t count, char *const *out,
                            int64_t x) {
  reals rest[AIRY_IMAGE_FOLD_ROWS];
  AIRY_UNROLL
  for (int i = 0; i < rows; i++)
    *(count < LANES ? &rest[i] : (reals *)((REAL *)out[i] + x)) = sums[i];
  if (count < LANES)
    for (int i = 0; i < rows; i++) memcpy((REAL *)out[i] + x, &rest[i], count * sizeof(REAL));
}

// The rows' windows share their middle, and grow from it to either side.
AIRY_INLINE void add_vector(const char *const *lines, int64_t x, int64_t taps, int64_t count,
                            char *const *out, int64_t out_x) {
  enum { LAST = AIRY_IMAGE_FOLD_ROWS - 1 };
  reals sums[LAST + 1], even = {0}, odd = {0}, above = {0};
  for (int64_t k = LAST; k < taps; k += 2) {
    even += LOAD(lines[k]);
    odd += LOAD(lines[k + 1]);
  }
  sums[LAST] = even + odd;
  AIRY_UNROLL
  for (int i = LAST - 1; i >= 0; i--) sums[i] = sums[i + 1] + LOAD(lines[i]);
  AIRY_UNROLL
  for (int i = 1; i <= LAST; i++) {
    above += LOAD(lines[taps + i - 1]);
    sums[i] += above;
  }
  store_rows(LAST + 1, sums, count, out, out_x);
}

// The two values that share a weight are added first. Each row takes them over from its neighbour,
// so that a step loads only two for all rows.
AIRY_INLINE void fold_vector(const char *const *lines, int64_t x, const REAL *weights,
                             int64_t radius, int64_t count, char *const *out, int64_t out_x) {
  enum { ROWS = AIRY_VECTOR_BYTES == 64 ? 8 : 4 };
  for (int first = 0; first < AIRY_IMAGE_FOLD_ROWS; first += ROWS) {
    const char *const *below = lines + radius + first, *const *above = below + ROWS - 1;
    const REAL *weight = weights + radius;
    reals sums[ROWS], low[ROWS], high[ROWS];
    AIRY_UNROLL
    for (int i = 0; i < ROWS; i++) {
      low[i] = high[i] = LOAD(below[i]);
      sums[i] = low[i] * *weight;
    }
    for (int64_t left = radius; left > 0;
         left -= ROWS, below -= ROWS, above += ROWS, weight += ROWS) {
      AIRY_UNROLL
      for (int k = 1; k <= ROWS; k++) {
        if (k > left) break;
        low[ROWS - k] = LOAD(below[-k]);
        high[k - 1] = LOAD(above[k]);
        AIRY_UNROLL
        for (int i = 0; i < ROWS; i++)
          sums[i] = fused(low[(i + ROWS - k) % ROWS] + high[(i + k) % ROWS], weight[k], sums[i]);
      }
    }
    store_rows(ROWS, sums, count, out + first, out_x);
  }
}

enum { CHUNK = AIRY_IMAGE_STAGE_BYTES / sizeof(REAL) };

static void stage_lines(airy_sample type, const char *const *lines, int64_t all, int64_t at,
                        int count, char *const *stage) {
#define STAGE(name, stored)                                         \
  if (type == (name))                                               \
    for (int64_t k = 0; k < all; k++) {                             \
      const stored *restrict from = (const stored *)lines[k] + at;  \
      REAL *restrict to = (REAL *)stage[k];                         \
      if (count == CHUNK)                                           \
        SIMD for (int i = 0; i < CHUNK; i++) to[i] = (REAL)from[i]; \
      else                                                          \
        SIMD for (int i = 0; i < count; i++) to[i] = (REAL)from[i]; \
    }
  AIRY_EACH_SAMPLE(STAGE)
}

// Planes often lie a power of two apart, and unless staged would evict each other from the cache.
// They are also too many for the processor's own prefetching.
static void fold(airy_sample type, const char *const *lines, const airy_image_window *window,
                 int64_t count, char *const *stage, char *const *out) {
  const int64_t radius = window->taps / 2, all = 2 * radius + AIRY_IMAGE_FOLD_ROWS,
                bytes = airy_sample_bytes(type);
  const int64_t chunk = stage ? CHUNK : count,
                fetches = stage ? airy_div_up(all * LANES, CHUNK) : 0;
  for (int64_t at = 0; at < count; at += chunk) {
    const int64_t part = airy_min(chunk, count - at);
    if (stage) stage_lines(type, lines, all, at, (int)part, stage);
    for (int64_t next = 0, fetched = 0; next < part; next += LANES) {
      int64_t x = airy_clamp(part - LANES, 0, next);
      for (int64_t end = airy_min(fetched + fetches, all); fetched < end; fetched++)
        for (int64_t i = 0; i < CHUNK * bytes; i += 64)
          __builtin_prefetch(lines[fetched] + (at + part) * bytes + i, 0, 2);
      const char *const *from = stage ? (const char *const *)stage : lines;
      if (window->how == IMAGE_SUM)
        add_vector(from, x, window->taps, part, out, at + x);
      else
        fold_vector(from, x, window->weights, radius, part, out, at + x);
    }
  }
}

enum { VECTORS = 8 };

// Taps that lie a vector apart share their loads.
AIRY_INLINE void add_taps(const REAL *line, const REAL *weights, int taps, reals *sums) {
  AIRY_UNROLL
  for (int i = 0; i < VECTORS + taps - 1; i++) {
    reals values = ((const reals *)line)[i];
    AIRY_UNROLL
    for (int64_t j = 0; j < taps; j++)
      if (i >= j && i - j < VECTORS) sums[i - j] = fused(values, weights[j * LANES], sums[i - j]);
  }
}

AIRY_INLINE void add_all_taps(const REAL *line, const REAL *weights, int64_t taps, reals *sums) {
#if AIRY_VECTOR_BYTES == 64 // a shuffle is quicker than a load that spans two cache lines
  if (sizeof(REAL) == 4) {
    for (int64_t first = 0; first < taps; first += LANES) {
      airy_floats held[VECTORS + 1];
      airy_ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
      AIRY_UNROLL
      for (int i = 0; i <= VECTORS; i++) held[i] = ((const airy_floats *)(line + first))[i];
      for (int64_t tap = first; tap < airy_min(taps, first + LANES); tap++, lanes += 1) {
        AIRY_UNROLL
        for (int i = 0; i < VECTORS; i++)
          sums[i] = fused((reals)_mm512_permutex2var_ps(held[i], (__m512i)lanes, held[i + 1]),
                          weights[tap], sums[i]);
      }
    }
    return;
  }
#endif
  for (int64_t first = 0; first < taps; first += INT64_C(3) * LANES) {
    int64_t tap = first, end = first + LANES;
    for (; tap < airy_min(end, taps - LANES - LANES); tap++)
      add_taps(line + tap, weights + tap, 3, sums);
    for (; tap < airy_min(end, taps - LANES); tap++) add_taps(line + tap, weights + tap, 2, sums);
    for (; tap < airy_min(end, taps); tap++) add_taps(line + tap, weights + tap, 1, sums);
  }
}

static void weigh_along(const char *line, const void *weights, int64_t taps, int64_t count,
                        char *out) {
  enum { STEP = VECTORS * LANES };
  for (int64_t x = 0; x < count; x += STEP) {
    reals sums[VECTORS];
    AIRY_UNROLL
    for (int i = 0; i < VECTORS; i++) sums[i] = (reals){0};
    AIRY_UNROLL
    for (int i = 0; i < STEP; i += 64 / sizeof(REAL))
      __builtin_prefetch((REAL *)out + x + STEP + STEP + i, 1);
    add_all_taps((const REAL *)line + x, weights, taps, sums);
    REAL rest[STEP], *to = x + STEP <= count ? (REAL *)out + x : rest;
    AIRY_UNROLL
    for (int i = 0; i < VECTORS; i++) ((reals *)to)[i] = sums[i];
    if (to == rest) memcpy((REAL *)out + x, rest, (count - x) * sizeof *rest);
  }
}

static void shift(const char *line, double fraction, int64_t count, char *out) {
  weigh_along(line, (REAL[]){(REAL)(1 - fraction), (REAL)fraction}, 2, count, out);
}

static void interpolate(const airy_view *in, const image_map *map, int64_t z, int64_t y, int64_t x,
                        int64_t count, char *out) {
  enum { BLOCK = 64 };
  const REAL *values = in->buf.handle;
  const double *m = map->m[AXIS_Z];
  int rows = m[AXIS_X] == 0 && airy_is_whole(image_place(m, z, y, 0)) ? 2 : 4;
  int32_t index[3][2][BLOCK];
  REAL share[3][2][BLOCK];
  for (int64_t at = 0; at < count; at += BLOCK) {
    REAL sums[BLOCK] = {0};
    for (int a = 0; a < 3; a++) {
      if (a == AXIS_Z && at && m[AXIS_X] == 0) continue; // as for the last block
      const double start = image_place(map->m[a], z, y, 0), slope = map->m[a][AXIS_X],
                   end = (double)map->size[a];
      const int32_t low = (int32_t)in->box.at[a], last = (int32_t)in->box.size[a] - 1,
                    first = (int32_t)(x + at);
      const int32_t stride = a == AXIS_X ? 1 : (int32_t)in->stride[a];
      const uint32_t inside = map->zero_outside ? (uint32_t)map->size[a] : UINT32_MAX,
                     bias = map->zero_outside ? 0 : 1;
      SIMD for (int i = 0; i < BLOCK; i++) {
        double place = slope * (first + i) + start;
        place = LESSER(GREATER(place, -1), end);
        int32_t cell = (int32_t)(place + 1) - 1;
        REAL fraction = (REAL)(place - cell);
        share[a][0][i] = (uint32_t)cell + bias < inside ? 1 - fraction : 0;
        share[a][1][i] = (uint32_t)cell + bias + 1 < inside ? fraction : 0;
        index[a][0][i] = LESSER(GREATER(cell - low, 0), last) * stride;
        index[a][1][i] = LESSER(GREATER(cell + 1 - low, 0), last) * stride;
      }
    }
    for (int row = 0; row < rows; row++) { // one load fetches both neighbours along x
      const int k = row / 2, j = row % 2;
      int32_t left[BLOCK];
      REAL pairs[BLOCK][2];
      SIMD for (int i = 0; i < BLOCK; i++) left[i] =
          index[0][k][i] + index[1][j][i] + index[2][0][i];
      _Pragma("GCC unroll 8") for (int i = 0; i < BLOCK; i++)
          memcpy(pairs[i], values + left[i], sizeof *pairs);
      SIMD for (int i = 0; i < BLOCK; i++) {
        REAL a = pairs[i][0], next = pairs[i][1], b = index[2][1][i] > index[2][0][i] ? next : a;
        sums[i] += share[0][k][i] * share[1][j][i] * (share[2][0][i] * a + share[2][1][i] * b);
      }
    }
    memcpy((REAL *)out + at, sums, airy_min(BLOCK, count - at) * sizeof *sums);
  }
}

static void multiply(void *a, const void *b, int64_t count, double factor) {
  REAL(*restrict p)[2] = a, scale = (REAL)factor;
  const REAL *restrict q = b;
  for (int64_t i = 0; i < count; i++) {
    REAL re = p[i][0] * scale, im = p[i][1] * scale;
    p[i][0] = re * q[2 * i] - im * q[2 * i + 1];
    p[i][1] = re * q[2 * i + 1] + im * q[2 * i];
  }
}

const airy_image_sums AIRY_AT_LEVEL(AIRY_JOIN(airy_image_sums, REAL)) = {.weigh_block = weigh_block,
                                                                         .fold = fold,
                                                                         .weigh_along = weigh_along,
                                                                         .shift = shift,
                                                                         .interpolate = interpolate,
                                                                         .multiply = multiply};
