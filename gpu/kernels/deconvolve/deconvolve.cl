// Richardson-Lucy's steps between the library's transforms of padded planes, and all of the
// convolution along z. src/deconvolve/gpu/gpu.c drives them.

KERNEL copy_points(GLOBAL const fft_point *from, int64_t from_first, GLOBAL fft_point *to,
                   int64_t to_first, int64_t count) {
  if (ITEM(0) < count) to[to_first + ITEM(0)] = from[from_first + ITEM(0)];
}

// An item's place among a batch's padded planes, and its voxel if it has one.
typedef struct {
  int64_t place, z, y, x;
  bool padded, inside;
} rl_item;

DEVICE rl_item find_item(rl_batch b) {
  rl_item i;
  i.place = (ITEM(2) * b.padded_rows + ITEM(1)) * b.pitch + ITEM(0);
  i.z = b.first + ITEM(2);
  i.y = ITEM(1) - b.y.offset;
  i.x = ITEM(0) - b.x.offset;
  i.padded = ITEM(0) < b.pitch && ITEM(1) < b.padded_rows;
  i.inside = ITEM(2) < b.count && i.y >= 0 && i.y < b.y.count && i.x >= 0 && i.x < b.x.count;
  return i;
}

DEVICE int64_t index_of(rl_batch b, int64_t z, int64_t y, int64_t x) {
  return (z * b.y.count + y) * b.x.count + x;
}

KERNEL give_prediction(rl_batch b, GLOBAL REAL *planes, GLOBAL const REAL *p) {
  rl_item i = find_item(b);
  if (i.padded)
    planes[i.place] = i.inside ? p[index_of(b, i.z - b.first_around, i.y, i.x)] - RL_FLOOR : 0;
}

DEVICE REAL expected_at(rl_batch b, GLOBAL const REAL *planes, int64_t place) {
  return rl_expected(b.fresh ? 1 - RL_FLOOR : planes[place], (REAL)b.background);
}

KERNEL find_ratio(rl_batch b, GLOBAL REAL *planes, GLOBAL const REAL *y) {
  rl_item i = find_item(b);
  if (i.padded)
    planes[i.place] =
        i.inside ? y[index_of(b, i.z - b.first_held, i.y, i.x)] / expected_at(b, planes, i.place)
                 : 0;
}

// An item sums the I-divergence down a column of a plane.
KERNEL sum_divergence(rl_batch b, GLOBAL const REAL *planes, GLOBAL const REAL *y,
                      GLOBAL double *sums) {
  int64_t x = ITEM(0), z = b.first + ITEM(1);
  if (x >= b.x.count) return;
  double sum = 0;
  for (int64_t row = 0; row < b.y.count; row++) {
    REAL f = expected_at(b, planes,
                         (ITEM(1) * b.padded_rows + b.y.offset + row) * b.pitch + b.x.offset + x);
    REAL q = y[index_of(b, z - b.first_held, row, x)] / f;
    sum += f * (q * log(fmax(q, (REAL)1e-30)) + (1 - q));
  }
  sums[z * b.x.count + x] = sum;
}

DEVICE int64_t step_within(int64_t at, int by, int64_t count) {
  return at + by < 0 || at + by >= count ? 0 : by;
}

// Without total variation, `next` may be p.
KERNEL update_estimate(rl_batch b, GLOBAL REAL *planes, GLOBAL REAL *x, GLOBAL const REAL *p,
                       GLOBAL REAL *next, GLOBAL const REAL *w) {
  rl_item i = find_item(b);
  REAL given = 0;
  if (i.inside) {
    int64_t held = index_of(b, i.z - b.first_held, i.y, i.x),
            around = index_of(b, i.z - b.first_around, i.y, i.x);
    int64_t w_row =
        (rl_stored(b.z_plateau, i.z) - b.first_w) * b.w_rows + rl_stored(b.y_plateau, i.y);
    REAL damped = b.fresh ? 1 : p[around], tv = (REAL)b.tv;
    if (tv > 0 && !b.fresh) {
      REAL per_z = (REAL)b.per_z, per_y = (REAL)b.per_y, curvature;
#define AT(dz, dy, dx)                                                                     \
  p[around + index_of(b, step_within(i.z, dz, b.z.count), step_within(i.y, dy, b.y.count), \
                      step_within(i.x, dx, b.x.count))]
      RL_CURVATURE(AT, curvature);
      damped /= 1 - tv * curvature;
    }
    REAL n = rl_estimate(damped, w[w_row * b.x.count + i.x], planes[i.place]);
    REAL predicted = b.fresh ? n : rl_prediction(n, x[held], (REAL)b.momentum);
    x[held] = n;
    next[held] = predicted;
    given = predicted - RL_FLOOR;
  }
  if (i.padded) planes[i.place] = given;
}

DEVICE fft_point exchanged(fft_point point, bool inverse) {
  return inverse ? fft_make(point.im, point.re) : point;
}

// One butterfly of a pass, as in src/num/simd/lines.c. The loops unroll, so that v is in registers.
DEVICE void run_butterfly(IN_LOCAL fft_point *line, int step, int radix,
                          GLOBAL const fft_point *roots, int root_step, bool inverse) {
  fft_point v[RL_WIDEST_RADIX];
#pragma unroll
  for (int q = 0; q < RL_WIDEST_RADIX; q++) {
    v[q] = exchanged(line[q < radix ? q * step : 0], inverse);
    if (q && q < radix && inverse)
      v[q] = fft_turn(v[q], roots[q * root_step].re, roots[q * root_step].im);
  }
  fft_butterfly(radix, v, 1);
#pragma unroll
  for (int q = 0; q < RL_WIDEST_RADIX; q++) {
    if (q && q < radix && !inverse)
      v[q] = fft_turn(v[q], roots[q * root_step].re, roots[q * root_step].im);
    if (q < radix) line[q * step] = exchanged(v[q], inverse);
  }
}

DEVICE void filter_point(rl_columns c, IN_LOCAL fft_point *point, GLOBAL REAL *transfer,
                         int64_t at) {
  GLOBAL fft_point *complete = (GLOBAL fft_point *)transfer;
  if (c.stores && c.mirrored)
    transfer[at] = point->re * (REAL)c.scale;
  else if (c.stores)
    complete[at] = fft_turn(*point, (REAL)c.scale, 0);
  else if (c.mirrored)
    *point = fft_make(point->re * transfer[at], point->im * transfer[at]);
  else
    *point = fft_turn(*point, complete[at].re, c.adjoint ? -complete[at].im : complete[at].im);
}

// A group takes neighbouring columns through both transforms in local memory, so that the padding
// in z is never stored. `frequencies` has that of each place, from -length / 2 up.
KERNEL filter_columns(rl_columns c, GLOBAL fft_point *spectrum, GLOBAL REAL *transfer,
                      GLOBAL const fft_point *roots, GLOBAL const int32_t *frequencies,
                      GLOBAL const int32_t *radices) {
  LOCAL fft_point line[RL_LOCAL_BYTES / sizeof(fft_point)];
  const int bits = (int)c.width_bits, own = (int)LID(0) & ((1 << bits) - 1), length = (int)c.length;
  const int first = (int)LID(0) >> bits, stride = (int)LSIZE(0) >> bits, passes = (int)c.passes;
  const int64_t column = (GROUP(0) << bits) + own;
  const bool exists = column < c.columns;
  for (int z = first; z < length; z += stride) {
    int64_t sample = rl_sample(c.from, z, length);
    line[(z << bits) + own] =
        exists && sample >= 0 ? spectrum[sample * c.columns + column] : fft_make(0, 0);
  }
  GLOBAL_BARRIER(); // another item overwrites what this one has read
  for (int turn = 0, span = length; turn <= 2 * passes; turn++) {
    BARRIER();
    bool inverse = turn > passes;
    int radix = turn == passes ? 1 : radices[inverse ? 2 * passes - turn : turn];
    if (inverse) span *= radix;
    int step = span / radix, root_step = length / span;
    for (int i = first; i < length / radix; i += stride) {
      IN_LOCAL fft_point *at = line + ((i / step * span + i % step) << bits) + own;
      if (radix > 1)
        run_butterfly(at, step << bits, radix, roots, i % step * root_step, inverse);
      else if (exists && !(c.stores && c.mirrored && frequencies[i] < 0))
        filter_point(c, at, transfer,
                     (c.mirrored ? (int64_t)abs(frequencies[i]) : i) * c.columns + column);
    }
    if (!inverse) span = step;
  }
  BARRIER();
  for (int z = first; exists && z < c.to.count; z += stride)
    spectrum[z * c.columns + column] = line[((z + (int)c.to.offset) << bits) + own];
}
