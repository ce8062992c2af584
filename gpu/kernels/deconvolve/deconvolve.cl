// Richardson-Lucy's steps between the library's transforms of padded planes, and all of the
// convolution along z. src/deconvolve/gpu/gpu.c drives them.

// A row of a batch's padded planes, which the items along a group's x share. Places are found once
// for the row, and are 32-bit within it.
typedef struct {
  GLOBAL REAL *values; // from the first voxel
  int64_t z, y;
  int count; // of voxels; 0 in the padding
} rl_row;

#define EACH_VOXEL(row, x) for (int x = (int)LID(0); x < (row).count; x += (int)LSIZE(0))

// Zeroes the row's padding too.
DEVICE rl_row take_row(rl_batch b, GLOBAL REAL *spectrum) {
  rl_row row;
  GLOBAL REAL *padded = spectrum + ((b.first + ITEM(2)) * b.padded_rows + ITEM(1)) * b.pitch;
  row.values = padded + b.x.offset;
  row.z = b.first + ITEM(2);
  row.y = ITEM(1) - b.y.offset;
  row.count = ITEM(2) < b.count && row.y >= 0 && row.y < b.y.count ? (int)b.x.count : 0;
  int padding = ITEM(1) < b.padded_rows ? (int)b.pitch - row.count : 0;
  for (int x = (int)LID(0); x < padding; x += (int)LSIZE(0))
    padded[x < (int)b.x.offset ? x : x + row.count] = 0;
  return row;
}

DEVICE int64_t index_of(rl_batch b, int64_t z, int64_t y, int64_t x) {
  return (z * b.y.count + y) * b.x.count + x;
}

KERNEL give_prediction(rl_batch b, GLOBAL REAL *spectrum, GLOBAL const REAL *p) {
  rl_row row = take_row(b, spectrum);
  p += index_of(b, row.z - b.first_around, row.y, 0);
  EACH_VOXEL(row, x) row.values[x] = p[x] - RL_FLOOR;
}

DEVICE REAL expected_at(rl_batch b, GLOBAL const REAL *planes, int64_t place) {
  return rl_expected(b.fresh ? 1 - RL_FLOOR : planes[place], (REAL)b.background);
}

KERNEL find_ratio(rl_batch b, GLOBAL REAL *spectrum, GLOBAL const REAL *y) {
  rl_row row = take_row(b, spectrum);
  y += index_of(b, row.z - b.first_held, row.y, 0);
  EACH_VOXEL(row, x) row.values[x] = y[x] / expected_at(b, row.values, x) - (REAL)b.wiener;
}

// An item sums the I-divergence down a column of a plane.
KERNEL sum_divergence(rl_batch b, GLOBAL const REAL *spectrum, GLOBAL const REAL *y,
                      GLOBAL double *sums) {
  int64_t x = ITEM(0), z = b.first + ITEM(1);
  if (x >= b.x.count) return;
  double sum = 0;
  for (int64_t row = 0; row < b.y.count; row++) {
    REAL f =
        expected_at(b, spectrum, (z * b.padded_rows + b.y.offset + row) * b.pitch + b.x.offset + x);
    REAL q = y[index_of(b, z - b.first_held, row, x)] / f;
    sum += f * (q * log(fmax(q, (REAL)1e-30)) + (1 - q));
  }
  sums[z * b.x.count + x] = sum;
}

DEVICE int64_t step_within(int64_t at, int by, int64_t count) {
  return at + by < 0 || at + by >= count ? 0 : by;
}

DEVICE void update_row(rl_batch b, bool fresh, bool varies, GLOBAL REAL *spectrum, GLOBAL REAL *x,
                       GLOBAL const REAL *p, GLOBAL REAL *next, GLOBAL const REAL *w) {
  const bool wiener = b.wiener != 0;
  rl_row row = take_row(b, spectrum);
  int64_t held = index_of(b, row.z - b.first_held, row.y, 0);
  x += held;
  next += held;
  p += index_of(b, row.z - b.first_around, row.y, 0);
  w += ((rl_stored(b.z_plateau, row.z) - b.first_w) * b.w_rows + rl_stored(b.y_plateau, row.y)) *
       b.x.count;
  EACH_VOXEL(row, i) {
    REAL damped = fresh ? 1 : p[i];
    if (varies) {
      REAL per_z = (REAL)b.per_z, per_y = (REAL)b.per_y, curvature;
#define AT(dz, dy, dx)                                                                    \
  p[i + index_of(b, step_within(row.z, dz, b.z.count), step_within(row.y, dy, b.y.count), \
                 step_within(i, dx, row.count))]
      RL_CURVATURE(AT, curvature);
      damped /= 1 - (REAL)b.tv * curvature;
    }
    REAL n = rl_estimate(damped, wiener ? (REAL)(w[i] > 0) : w[i], row.values[i] + (REAL)wiener);
    REAL predicted = fresh ? n : rl_prediction(n, x[i], (REAL)b.momentum);
    x[i] = n;
    next[i] = predicted;
    row.values[i] = predicted - RL_FLOOR;
  }
}

// `next` may be p.
KERNEL update_estimate(rl_batch b, GLOBAL REAL *spectrum, GLOBAL REAL *x, GLOBAL const REAL *p,
                       GLOBAL REAL *next, GLOBAL const REAL *w) {
  update_row(b, b.fresh, false, spectrum, x, p, next, w);
}

// Apart, as the curvature's registers would slow the plain update.
KERNEL update_with_variation(rl_batch b, GLOBAL REAL *spectrum, GLOBAL REAL *x,
                             GLOBAL const REAL *p, GLOBAL REAL *next, GLOBAL const REAL *w) {
  update_row(b, false, true, spectrum, x, p, next, w);
}

// `b` is of the grid, on which the image starts at voxel `first`.
KERNEL crop_estimate(rl_batch b, GLOBAL const REAL *x, int64_t first, int64_t rows, int64_t columns,
                     GLOBAL REAL *result) {
  if (ITEM(1) >= rows) return;
  x += first + index_of(b, ITEM(2), ITEM(1), 0);
  result += (ITEM(2) * rows + ITEM(1)) * columns;
  for (int i = (int)LID(0); i < (int)columns; i += (int)LSIZE(0)) result[i] = x[i];
}

// A point that one instruction loads or stores.
typedef struct __attribute__((aligned(2 * sizeof(REAL)))) {
  REAL re, im;
} rl_point;

DEVICE fft_point unpacked(rl_point point) { return fft_make(point.re, point.im); }

DEVICE rl_point packed(fft_point point) {
  rl_point whole = {point.re, point.im};
  return whole;
}

DEVICE fft_point turned(fft_point a, rl_point by) {
  return fft_make(fma(a.im, -by.im, a.re * by.re), fma(a.im, by.re, a.re * by.im));
}

DEVICE fft_point exchanged(fft_point point, bool inverse) {
  return inverse ? fft_make(point.im, point.re) : point;
}

// A forward transform in registers. 6 and 8 points are two halves, the even and the odd.
DEVICE void transform(int radix, fft_point *v) {
  if (radix < 6) {
    if (radix > 1) fft_butterfly(radix, v, 1);
    return;
  }
  const int count = radix / 2;
  const REAL cosine = radix == 6 ? (REAL)0.5 : (REAL)0.70710678118654752440;
  const REAL sine = radix == 6 ? (REAL)0.86602540378443864676 : cosine;
  const rl_point first = {cosine, -sine}, last = {-cosine, -sine};
  fft_point t[RL_WIDEST_RADIX];
#pragma unroll
  for (int q = 0; q < radix; q++) t[q] = v[q];
  fft_butterfly(count, t, 2);
  fft_butterfly(count, t + 1, 2);
  t[3] = turned(t[3], first);
  if (radix == 8) t[5] = fft_make(t[5].im, -t[5].re);
  t[radix - 1] = turned(t[radix - 1], last);
#pragma unroll
  for (int q = 0; q < count; q++) {
    v[q] = fft_add(t[2 * q], t[2 * q + 1]);
    v[q + count] = fft_sub(t[2 * q], t[2 * q + 1]);
  }
}

// An item's share of a group's columns: every so many butterflies of one column.
typedef struct {
  IN_LOCAL rl_point *line;
  int pitch; // from one point of the line to the next
  int first, stride, length;
} rl_share;

// A pass, as in src/num/simd/lines.c. `radix` and `inverse` are constants, so that the loops unroll
// and v is in registers.
DEVICE void run_butterflies(rl_share s, int step, GLOBAL const rl_point *roots, int radix,
                            bool inverse) {
  GLOBAL const rl_point *own = roots + s.first * radix;
#pragma unroll 1
  for (int i = s.first * radix; i < s.length; i += s.stride * radix, own += s.stride * radix) {
    IN_LOCAL rl_point *at = s.line + (int)own->re * s.pitch;
    fft_point v[RL_WIDEST_RADIX];
#pragma unroll
    for (int q = 0; q < radix; q++) {
      v[q] = exchanged(unpacked(at[q * step]), inverse);
      if (q && inverse) v[q] = turned(v[q], own[q]);
    }
    transform(radix, v);
#pragma unroll
    for (int q = 0; q < radix; q++) {
      if (q && !inverse) v[q] = turned(v[q], own[q]);
      at[q * step] = packed(exchanged(v[q], inverse));
    }
  }
}

DEVICE void run_pass(rl_share s, rl_pass pass, GLOBAL const rl_point *roots, bool inverse) {
  switch (pass.radix) {
    case 2: run_butterflies(s, pass.step * s.pitch, roots, 2, inverse); break;
    case 3: run_butterflies(s, pass.step * s.pitch, roots, 3, inverse); break;
    case 4: run_butterflies(s, pass.step * s.pitch, roots, 4, inverse); break;
    case 5: run_butterflies(s, pass.step * s.pitch, roots, 5, inverse); break;
    case 6: run_butterflies(s, pass.step * s.pitch, roots, 6, inverse); break;
    default: run_butterflies(s, pass.step * s.pitch, roots, 8, inverse);
  }
}

// The last pass needs no roots. So it, the filter and its own inverse are one step in registers.
DEVICE void filter_butterflies(rl_share s, rl_columns c, GLOBAL const REAL *transfer,
                               GLOBAL const int64_t *planes, int radix) {
#pragma unroll 1
  for (int place = s.first * radix; place < s.length; place += s.stride * radix) {
    IN_LOCAL rl_point *at = s.line + place * s.pitch;
    fft_point v[RL_WIDEST_RADIX];
#pragma unroll
    for (int q = 0; q < radix; q++) v[q] = unpacked(at[q * s.pitch]);
    transform(radix, v);
#pragma unroll
    for (int q = 0; q < radix; q++) {
      int64_t plane = planes[place + q];
      if (c.mirrored) { // h is real
        v[q] = fft_make(v[q].re * transfer[plane], v[q].im * transfer[plane]);
      } else {
        rl_point h = ((GLOBAL const rl_point *)transfer)[plane];
        h.im = c.adjoint ? -h.im : h.im;
        v[q] = turned(v[q], h);
      }
      v[q] = exchanged(v[q], true);
    }
    transform(radix, v);
#pragma unroll
    for (int q = 0; q < radix; q++) at[q * s.pitch] = packed(exchanged(v[q], true));
  }
}

DEVICE rl_share share_of(rl_columns c, IN_LOCAL rl_point *lines) {
  rl_share s;
  s.length = (int)c.length;
  s.pitch = 1 << (int)c.width_bits;
  s.line = lines + ((int)LID(0) & (s.pitch - 1));
  s.first = (int)LID(0) >> (int)c.width_bits;
  s.stride = (int)LSIZE(0) >> (int)c.width_bits;
  return s;
}

DEVICE int64_t column_of(rl_columns c) {
  return (GROUP(0) << c.width_bits) + (LID(0) & ((1 << (int)c.width_bits) - 1));
}

DEVICE void load_column(rl_share s, GLOBAL const rl_point *column, GLOBAL const int64_t *planes) {
  const rl_point zero = {0, 0};
  for (int z = s.first; z < s.length; z += s.stride)
    s.line[z * s.pitch] = planes[z] >= 0 ? column[planes[z]] : zero;
}

// A group takes neighbouring columns through both transforms in local memory, so that the padding
// in z is never stored.
KERNEL filter_columns(rl_columns c, GLOBAL rl_point *spectrum, GLOBAL const REAL *transfer,
                      GLOBAL const rl_point *roots, GLOBAL const int64_t *planes,
                      GLOBAL const rl_pass *passes) {
  LOCAL rl_point lines[RL_LOCAL_BYTES / sizeof(rl_point)];
  const int64_t column = column_of(c);
  const int last = (int)c.passes - 1;
  rl_share s = share_of(c, lines);
  if (column >= c.columns) s.first = s.length; // which leaves it only the barriers
  spectrum += column;
  transfer += c.mirrored ? column : 2 * column;
  load_column(s, spectrum, planes + (int)c.from * s.length);
  GLOBAL_BARRIER(); // another item overwrites what this one has read
  BARRIER();
  for (int pass = 0; pass < last; pass++) {
    run_pass(s, passes[pass], roots + pass * s.length, false);
    BARRIER();
  }
  switch (last < 0 ? 1 : passes[last].radix) {
    case 1: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 1); break;
    case 2: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 2); break;
    case 3: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 3); break;
    case 4: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 4); break;
    case 5: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 5); break;
    case 6: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 6); break;
    default: filter_butterflies(s, c, transfer, planes + RL_TRANSFER_READ * s.length, 8);
  }
  BARRIER();
  for (int pass = last - 1; pass >= 0; pass--) {
    run_pass(s, passes[pass], roots + pass * s.length, true);
    BARRIER();
  }
  for (int z = s.first; z < (int)c.to.count; z += s.stride)
    spectrum[(int64_t)z * (int)c.columns] = s.line[(z + (int)c.to.offset) * s.pitch];
}

// The forward half of that, which leaves the transform of h as the transfer function.
KERNEL store_transfer(rl_columns c, GLOBAL const rl_point *spectrum, GLOBAL REAL *transfer,
                      GLOBAL const rl_point *roots, GLOBAL const int64_t *planes,
                      GLOBAL const rl_pass *passes) {
  LOCAL rl_point lines[RL_LOCAL_BYTES / sizeof(rl_point)];
  const int64_t column = column_of(c);
  rl_share s = share_of(c, lines);
  if (column >= c.columns) s.first = s.length;
  load_column(s, spectrum + column, planes + (int)c.from * s.length);
  BARRIER();
  for (int pass = 0; pass < (int)c.passes; pass++) {
    run_pass(s, passes[pass], roots + pass * s.length, false);
    BARRIER();
  }
  for (int place = s.first; place < s.length; place += s.stride) {
    fft_point h = fft_turn(unpacked(s.line[place * s.pitch]), (REAL)c.scale, 0);
    int64_t plane = planes[RL_TRANSFER_WRITTEN * s.length + place];
    if (!c.mirrored)
      ((GLOBAL rl_point *)transfer)[plane + column] = packed(h);
    else if (plane >= 0)
      transfer[plane + column] = h.re;
  }
}
