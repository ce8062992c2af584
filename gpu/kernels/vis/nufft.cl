// The NUFFT path of airy vis. Needs vis.cl, kaiser.h and vis/nufft.h.
//
// Sources are sorted by the tile where their window starts. A group then owns a tile's cells and
// gathers from the four bins that reach it, so that nothing is atomic and the order is fixed.

#define CHUNK 64 // sources whose windows are in local memory at once

// rows[row][batch]. Three bits of `parts` give each row's product, and whether it is imaginary.
KERNEL keep_rows(airy_vis_kernel_block block, airy_vis_gpu_pairing pairing, int64_t count,
                 int64_t parts, GLOBAL const double *matrices, GLOBAL double *rows) {
  int64_t i = ITEM(0);
  if (i >= block.count) return;
  for (int row = 0; row < count; row++) {
    airy_vis_complex a = apparent(pairing, parts >> 3 * row & 3, matrices + i, block.stride);
    rows[row * block.batch_stride + block.first + i] = parts >> 3 * row & 4 ? a.im : a.re;
  }
}

DEVICE int64_t first_cell(int64_t width, int64_t size, double x) {
  return ((int64_t)airy_kaiser_first(width, x) + size) % size;
}

// An entry is a source's bin, and below that its place in the batch.
KERNEL find_bins(airy_vis_nufft_grid grid, int64_t count, int64_t stride,
                 GLOBAL const double *batch, GLOBAL double *position, GLOBAL int64_t *entries) {
  int64_t i = ITEM(0), bin = 0;
  if (i >= count) return;
  airy_vis_xyz s = column(batch, stride, i);
  for (int k = 1; k >= 0; k--) {
    double x = position[k * stride + i] = airy_vis_nufft_cell(grid.axis[k], s.x, s.y, s.z);
    bin = bin * (grid.axis[k].size / AIRY_VIS_NUFFT_TILE) +
          first_cell(grid.spreading.width, grid.axis[k].size, x) / AIRY_VIS_NUFFT_TILE;
  }
  entries[i] = bin << 32 | i;
}

// Three kernels make one pass of a stable radix sort. The first and the last share a grid.
DEVICE void load_digits(IN_LOCAL int *digits, int64_t count, int64_t shift,
                        GLOBAL const int64_t *entries) {
  digits[LID(0)] =
      ITEM(0) < count ? (int)(entries[ITEM(0)] >> shift & (AIRY_VIS_NUFFT_RADIX - 1)) : -1;
  BARRIER();
}

DEVICE int count_equal(IN_LOCAL const int *digits, int64_t count, int digit) {
  int found = 0;
  for (int i = 0; i < count; i++) found += digits[i] == digit;
  return found;
}

// counts[digit][group]
KERNEL count_digits(int64_t count, int64_t shift, GLOBAL const int64_t *entries,
                    GLOBAL int *counts) {
  LOCAL int digits[MOST_GROUP];
  load_digits(digits, count, shift, entries);
  for (int64_t digit = LID(0); digit < AIRY_VIS_NUFFT_RADIX; digit += LSIZE(0))
    counts[digit * GROUPS(0) + GROUP(0)] = count_equal(digits, LSIZE(0), (int)digit);
}

// A group for each digit turns its counts into the sums of those before.
KERNEL sum_counts(int64_t groups, GLOBAL int *counts, GLOBAL int *totals) {
  LOCAL int sums[MOST_GROUP];
  GLOBAL int *own = counts + GROUP(0) * groups;
  int before = 0;
  for (int64_t first = 0; first < groups; first += LSIZE(0)) {
    int64_t i = first + LID(0);
    int count = i < groups ? own[i] : 0, so_far = running_sum(sums, count);
    if (i < groups) own[i] = before + so_far - count;
    before += sums[LSIZE(0) - 1];
  }
  if (LID(0) == 0) totals[GROUP(0)] = before;
}

KERNEL move_entries(int64_t count, int64_t shift, GLOBAL const int64_t *entries,
                    GLOBAL const int *counts, GLOBAL const int *totals, GLOBAL int64_t *sorted) {
  LOCAL int digits[MOST_GROUP];
  load_digits(digits, count, shift, entries);
  int digit = digits[LID(0)];
  if (digit < 0) return;
  int64_t place = counts[digit * GROUPS(0) + GROUP(0)] + count_equal(digits, LID(0), digit);
  for (int lower = 0; lower < digit; lower++) place += totals[lower];
  sorted[place] = entries[ITEM(0)];
}

DEVICE int64_t bin_start(GLOBAL const int64_t *entries, int64_t count, int64_t bin) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    int64_t middle = (low + high) / 2;
    if (entries[middle] >> 32 < bin)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// 0 outside the window.
DEVICE double tap_of(GLOBAL const airy_kaiser_taps *taps, int64_t width, int64_t tap, double x) {
  if (tap < 0 || tap >= width) return 0;
  double t = airy_kaiser_offset(width, x), sum = 0;
  if (2 * tap >= width) {
    tap = width - 1 - tap;
    t = -t;
  }
  for (int64_t k = taps->terms - 1; k >= 0; k--)
    sum = (sum * t + taps->odd[tap][k]) * t + taps->even[tap][k];
  return sum;
}

DEVICE double correction_of(airy_kaiser window, double cycles_per_cell) {
  double root = airy_kaiser_root(window, cycles_per_cell);
  return 2 / (double)window.width * root * exp(window.beta - root);
}

// The Lagrange polynomial of a Chebyshev node a is (2 sum of T_m(a) T_m(x) - 1) / layers.
DEVICE double layer_weight(int64_t layers, double node, double up) {
  double a = 2 * node - 1, x = 2 * up - 1, of_a[2] = {1, a}, of_x[2] = {1, x}, sum = 1;
  for (int64_t m = 1; m < layers; m++) {
    double next_a = 2 * a * of_a[1] - of_a[0], next_x = 2 * x * of_x[1] - of_x[0];
    sum += 2 * of_a[1] * of_x[1];
    of_a[0] = of_a[1];
    of_a[1] = next_a;
    of_x[0] = of_x[1];
    of_x[1] = next_x;
  }
  return sum / (double)layers;
}

// An item for each cell, tile by tile. The second axis splits the sources, for grids too small to
// fill a card. cells[split][lane][second axis][first axis + 2]
KERNEL spread_tiles(airy_vis_nufft_grid grid, airy_vis_nufft_pass pass,
                    GLOBAL const airy_kaiser_taps *taps, int64_t count, int64_t stride,
                    GLOBAL const int64_t *entries, GLOBAL const double *position,
                    GLOBAL const double *batch, GLOBAL const double *rows, int64_t lanes,
                    GLOBAL double *cells) {
  LOCAL double window[CHUNK][2][AIRY_VIS_NUFFT_TILE], strength[CHUNK][AIRY_VIS_NUFFT_LANES];
  const int64_t side = AIRY_VIS_NUFFT_TILE, width = grid.spreading.width;
  int64_t across = grid.axis[0].size / side, down = grid.axis[1].size / side;
  int64_t tile = ITEM(0) / (side * side), x = ITEM(0) % side, y = ITEM(0) / side % side;
  double sum[AIRY_VIS_NUFFT_LANES] = {0, 0, 0, 0};
  for (int near = 0; near < 4; near++) {
    int64_t bin =
        (tile / across + down - near / 2) % down * across + (tile + across - near % 2) % across;
    int64_t end = bin_start(entries, count, bin + 1);
    for (int64_t first = bin_start(entries, count, bin) + GROUP(1) * CHUNK; first < end;
         first += GROUPS(1) * CHUNK) {
      int64_t held = end - first < CHUNK ? end - first : CHUNK;
      BARRIER();
      for (int64_t i = LID(0); i < held * 2 * side; i += LSIZE(0)) {
        int64_t source = i / (2 * side), k = i / side % 2;
        double at = position[k * stride + (entries[first + source] & 0xFFFFFFFF)];
        int64_t start =
            ((int64_t)airy_kaiser_first(width, at) & (side - 1)) - (near >> k & 1) * side;
        window[source][k][i % side] = tap_of(taps, width, i % side - start, at);
      }
      for (int64_t i = LID(0); i < held * AIRY_VIS_NUFFT_LANES; i += LSIZE(0)) {
        int64_t source = i / AIRY_VIS_NUFFT_LANES, lane = i % AIRY_VIS_NUFFT_LANES;
        int64_t place = entries[first + source] & 0xFFFFFFFF;
        strength[source][lane] = lane < pass.lanes
                                     ? rows[pass.row[lane] * stride + place] *
                                           layer_weight(grid.layers, pass.up[lane],
                                                        batch[AIRY_VIS_ROW_UP * stride + place])
                                     : 0;
      }
      BARRIER();
      for (int source = 0; source < held; source++) {
        double weight = window[source][0][x] * window[source][1][y];
        for (int lane = 0; lane < AIRY_VIS_NUFFT_LANES; lane++)
          sum[lane] += weight * strength[source][lane];
      }
    }
  }
  int64_t cell[2] = {tile % across * side + x, tile / across * side + y};
  double gain = 1;
  if (grid.reading.width > 1)
    for (int k = 0; k < 2; k++) {
      int64_t size = grid.axis[k].size, distance = 2 * cell[k] < size ? cell[k] : size - cell[k];
      if (distance <= grid.axis[k].origin)
        gain *= correction_of(grid.reading, (double)distance / (double)size);
    }
  for (int lane = 0; lane < AIRY_VIS_NUFFT_LANES; lane++)
    if (lane < lanes)
      cells[((GROUP(1) * lanes + lane) * grid.axis[1].size + cell[1]) * (grid.axis[0].size + 2) +
            cell[0]] = gain * sum[lane];
}

KERNEL add_splits(int64_t count, int64_t splits, GLOBAL double *cells) {
  int64_t i = ITEM(0);
  if (i >= count) return;
  for (int64_t split = 1; split < splits; split++) cells[i] += cells[split * count + i];
}

// An item for each term of a group. `modes` is the forward transform of real cells, so the sum that
// is wanted is its conjugate, or its mirror image.
KERNEL read_modes(airy_vis_nufft_grid grid, airy_vis_nufft_pass pass,
                  GLOBAL const airy_kaiser_taps *taps, int64_t first_term, int64_t terms,
                  GLOBAL const double *footprint, GLOBAL const airy_vis_complex *modes,
                  int64_t first_sum, GLOBAL value *sums) {
  if (ITEM(0) >= terms) return;
  GLOBAL const double *term = footprint + 3 * (first_term + ITEM(0));
  int64_t width = grid.reading.width, across = grid.axis[0].size, down = grid.axis[1].size;
  int64_t first[2], row = across / 2 + 1;
  double window[2][AIRY_KAISER_WIDEST], gain = 1;
  for (int k = 0; k < 2; k++) {
    double mode = airy_vis_nufft_mode(grid.axis[k], term[k], term[0]);
    first[k] = first_cell(width, grid.axis[k].size, mode);
    gain *= correction_of(grid.spreading, mode / (double)grid.axis[k].size);
    for (int tap = 0; tap < width; tap++) window[k][tap] = tap_of(taps + 1, width, tap, mode);
  }
  double re[AIRY_VIS_NUFFT_LANES] = {0, 0, 0, 0}, im[AIRY_VIS_NUFFT_LANES] = {0, 0, 0, 0};
  for (int j = 0; j < width; j++)
    for (int i = 0; i < width; i++) {
      int64_t x = first[0] + i, y = first[1] + j;
      x -= x < across ? 0 : across;
      y -= y < down ? 0 : down;
      int stored = x < row;
      int64_t at = stored ? y * row + x : (y ? down - y : 0) * row + across - x;
      double weight = window[0][i] * window[1][j];
      for (int lane = 0; lane < AIRY_VIS_NUFFT_LANES; lane++) {
        if (lane >= pass.lanes) continue;
        airy_vis_complex z = modes[lane * down * row + at];
        re[lane] += weight * z.re;
        im[lane] += (stored == (term[0] < 0) ? weight : -weight) * z.im;
      }
    }
  GLOBAL value *out = sums + first_sum + ITEM(0) * pass.fields;
  for (int lane = 0; lane < AIRY_VIS_NUFFT_LANES; lane++) {
    if (lane >= pass.lanes) continue;
    double half_turns = 2 * term[2] * grid.per_wavelength * pass.up[lane];
    double cosine = gain * cospi(half_turns), sine = gain * sinpi(half_turns);
    airy_vis_complex z = airy_vis_complex_of(cosine * re[lane] - sine * im[lane],
                                             cosine * im[lane] + sine * re[lane]);
    for (int field = 0; field < pass.fields; field++) {
      double real = pass.as_real[field][lane], imaginary = pass.as_imaginary[field][lane];
      out[field].re += (REAL)(real * z.re - imaginary * z.im);
      out[field].im += (REAL)(real * z.im + imaginary * z.re);
    }
  }
}
