// The NUFFT path of airy vis. Needs vis.cl, kaiser.h and vis/nufft.h.
//
// Sources are sorted by the small bin where their window starts. A group then owns a tile's cells
// and gathers from the bins that reach it, so that nothing is atomic and the order is fixed.

enum {
  SIDE = AIRY_VIS_NUFFT_TILE,
  BIN = AIRY_VIS_NUFFT_BIN,
  BINS = SIDE / BIN, // along a tile's side
  CHUNK = 32,        // sources whose windows are in local memory at once
  STEP = 4,          // and that an item adds at once
  LEAST_TERMS = 6,   // of a tap's polynomials, which cost less to add than to test for
  // A window's row there ends in a place for the taps that miss the tile. Its length keeps rows
  // aligned, and spreads them over the banks.
  WINDOW_PAIRS = SIDE / 2 + 1
};

// Two doubles that one instruction loads.
typedef struct __attribute__((aligned(16))) {
  double first, second;
} real_pair;

// rows[batch][count], for the whole batch. Three bits of `parts` give each row's product, and
// whether it is imaginary. The arguments before `pairing` are those of find_jones.
KERNEL keep_rows(airy_vis_kernel_block block, airy_vis_gpu_sample sample,
                 GLOBAL const double *batch, GLOBAL const int64_t *source_of,
                 GLOBAL const double *sky_planes, GLOBAL const double *spectra,
                 GLOBAL const airy_vis_gpu_beam *beams, GLOBAL const airy_vis_gpu_channel *channels,
                 GLOBAL const double *planes, GLOBAL const double *pattern,
                 GLOBAL const double *input, airy_vis_gpu_pairing pairing, int64_t count,
                 int64_t parts, GLOBAL double *rows) {
  int64_t i = ITEM(0);
  if (i >= block.count) return;
  airy_vis_coherency c = coherency_at(i, block.batch_stride, batch, source_of, sample.sky,
                                      sample.flux, sky_planes, spectra);
  airy_vis_feed j[2], weighted[2];
  for (int side = 0; side < 1 + (pairing.left_beam != pairing.right_beam); side++) {
    int64_t b = side ? pairing.right_beam : pairing.left_beam;
    jones_at(batch + i, block.batch_stride, sample, beams[b],
             channels + sample.channel * sample.beams + b, planes, pattern, input, j);
    if (side) break;
    weighted[0] = airy_vis_feed_times(j[0], c);
    weighted[1] = airy_vis_feed_times(j[1], c);
  }
  for (int row = 0; row < (int)count; row++) {
    int part = (int)parts >> 3 * row;
    airy_vis_feed left = weighted[0], right = j[0]; // an index would put both arrays in memory
    if (part & 2) left = weighted[1];
    if (part & 1) right = j[1];
    airy_vis_complex a = airy_vis_feed_product(left, right);
    rows[i * count + row] = part & 4 ? a.im : a.re;
  }
}

// No window starts a whole period away.
DEVICE int first_cell(int64_t width, int64_t size, double x) {
  int first = (int)airy_kaiser_first(width, x);
  return first < 0 ? first + (int)size : first < (int)size ? first : first - (int)size;
}

// Makes the entries of sort.cl. Bins are numbered row by row.
KERNEL find_bins(airy_vis_nufft_grid grid, int64_t count, int64_t stride,
                 GLOBAL const double *batch, GLOBAL real_pair *position, GLOBAL int64_t *entries) {
  int64_t i = ITEM(0), width = grid.spreading.width;
  if (i >= count) return;
  airy_vis_xyz s = column(batch, stride, i);
  real_pair at = {airy_vis_nufft_cell(grid.axis[0], s.x, s.y, s.z),
                  airy_vis_nufft_cell(grid.axis[1], s.x, s.y, s.z)};
  int64_t bin = first_cell(width, grid.axis[1].size, at.second) / BIN * (grid.axis[0].size / BIN) +
                first_cell(width, grid.axis[0].size, at.first) / BIN;
  position[i] = at;
  entries[i] = bin << 32 | i;
}

DEVICE double tap_of(GLOBAL const airy_kaiser_taps *taps, int64_t width, int64_t tap, double x) {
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

DEVICE void store_tap(IN_LOCAL real_pair *window, int cell, double tap) {
  ((IN_LOCAL double *)window)[(uint32_t)cell < SIDE ? cell : SIDE] = tap;
}

// A source's two windows over a tile, in which they start at the cells x and y. Opposite taps share
// their polynomials, and the axes share the coefficients.
DEVICE void lay_windows(IN_LOCAL const real_pair *coefficients, int terms, int width, real_pair at,
                        int x, int y, IN_LOCAL real_pair *across, IN_LOCAL real_pair *down) {
  const real_pair zeros = {0, 0};
  for (int i = 0; i < SIDE / 2; i++) {
    across[i] = zeros;
    down[i] = zeros;
  }
  double t = airy_kaiser_offset(width, at.first), u = airy_kaiser_offset(width, at.second);
  for (int tap = 0, opposite = width - 1; tap <= opposite; tap++, opposite--) {
    IN_LOCAL const real_pair *own = coefficients + tap * AIRY_KAISER_TERMS;
    real_pair of_t = own[0], of_u = of_t;
#pragma unroll
    for (int k = 1; k < AIRY_KAISER_TERMS; k++) {
      if (k >= LEAST_TERMS && k >= terms) break;
      real_pair next = own[k];
      of_t.first = of_t.first * (t * t) + next.first;
      of_t.second = of_t.second * (t * t) + next.second;
      of_u.first = of_u.first * (u * u) + next.first;
      of_u.second = of_u.second * (u * u) + next.second;
    }
    store_tap(across, x + opposite, fma(-t, of_t.second, of_t.first));
    store_tap(across, x + tap, fma(t, of_t.second, of_t.first));
    store_tap(down, y + opposite, fma(-u, of_u.second, of_u.first));
    store_tap(down, y + tap, fma(u, of_u.second, of_u.first));
  }
}

// Adds STEP sources' lanes times their taps to the BIN cells of a column.
DEVICE void add_products(const real_pair *lanes, IN_LOCAL const real_pair *down, real_pair *sum) {
#pragma unroll
  for (int i = 0; i < STEP; i++)
#pragma unroll
    for (int y = 0; y < BIN; y += 2) {
      real_pair taps = down[i * WINDOW_PAIRS + y / 2];
      sum[y].first += taps.first * lanes[i].first;
      sum[y].second += taps.first * lanes[i].second;
      sum[y + 1].first += taps.second * lanes[i].first;
      sum[y + 1].second += taps.second * lanes[i].second;
    }
}

// Adds a chunk's sources to an item's column, sum[SIDE], in the rows of bins from `first` to
// `last`.
DEVICE void add_chunk(int held, int first, int last, IN_LOCAL const double *across,
                      IN_LOCAL const real_pair *down, IN_LOCAL const real_pair *strength,
                      real_pair *sum) {
  for (int source = 0; source < held; source += STEP) {
    real_pair lanes[STEP];
#pragma unroll
    for (int i = 0; i < STEP; i++) {
      double weight = across[(source + i) * 2 * WINDOW_PAIRS];
      lanes[i] = strength[source + i];
      lanes[i].first *= weight;
      lanes[i].second *= weight;
    }
#pragma unroll
    for (int bin_row = 0; bin_row < BINS; bin_row++)
      if (bin_row >= first && bin_row <= last)
        add_products(lanes, down + source * WINDOW_PAIRS + bin_row * BIN / 2, sum + bin_row * BIN);
  }
}

// What undoes the reading window, at one cell of an axis.
DEVICE double gain_at(airy_kaiser reading, int size, int origin, int cell) {
  int distance = 2 * cell < size ? cell : size - cell;
  return reading.width > 1 && distance <= origin
             ? correction_of(reading, (double)distance / (double)size)
             : 1;
}

// An item sums one column of a tile in registers, for two lanes, and no group spans two tiles. The
// second axis splits the sources, for grids too small to fill a card.
// cells[split][lane][second axis][first axis + 2]
KERNEL spread_tiles(airy_vis_nufft_grid grid, airy_vis_nufft_pass pass,
                    GLOBAL const airy_kaiser_taps *taps, GLOBAL const int *starts,
                    GLOBAL const int64_t *entries, GLOBAL const real_pair *position, int64_t stride,
                    GLOBAL const double *batch, int64_t row_count, GLOBAL const double *rows,
                    int64_t lanes, GLOBAL double *cells) {
  LOCAL real_pair across[CHUNK][WINDOW_PAIRS], down[CHUNK][WINDOW_PAIRS];
  LOCAL real_pair strength[AIRY_VIS_NUFFT_LANES / 2][CHUNK + 1];
  LOCAL real_pair coefficients[AIRY_KAISER_WIDEST / 2 * AIRY_KAISER_TERMS]; // even and odd
  LOCAL double gain[SIDE];
  const int item = (int)LID(0), items = (int)LSIZE(0), splits = (int)GROUPS(1);
  const int width = (int)grid.spreading.width,
            terms = taps->terms < LEAST_TERMS ? LEAST_TERMS : (int)taps->terms;
  const int columns = (int)grid.axis[0].size, lines = (int)grid.axis[1].size;
  const int tile = (int)(GROUP(0) * items / AIRY_VIS_NUFFT_TILE_ITEMS);
  const int tile_row = tile / (columns / SIDE), left = tile * SIDE - tile_row * columns;
  const int top = tile_row * SIDE, x = (int)ITEM(0) & (SIDE - 1), pair = (int)(ITEM(0) / SIDE) & 1;
  const int reach = airy_vis_nufft_bin_reach(width);
  for (int i = item; i < (width + 1) / 2 * AIRY_KAISER_TERMS; i += items) {
    int tap = i / AIRY_KAISER_TERMS, power = terms - 1 - i % AIRY_KAISER_TERMS; // highest first
    if (power < 0) continue;
    coefficients[i].first = taps->even[tap][power];
    coefficients[i].second = taps->odd[tap][power];
  }
  int is_empty = 1;
  real_pair sum[SIDE] = {{0, 0}};
  for (int bin_row = -reach; bin_row < BINS; bin_row++) {
    int wrapped_top = top + bin_row < 0 ? lines : top;
    GLOBAL const int *row_starts = starts + (wrapped_top / BIN + bin_row) * (columns / BIN);
    // The first tile of a row also gathers from the row's far end.
    for (int wraps = 0; wraps <= (left == 0); wraps++) {
      int wrapped_left = wraps ? columns : left;
      int first = row_starts[wrapped_left ? wrapped_left / BIN - reach : 0];
      int end = row_starts[wrapped_left / BIN + (wraps ? 0 : BINS)];
      if (splits > 1) {
        int share = (end - first + splits - 1) / splits;
        first += (int)GROUP(1) * share;
        end = first + share < end ? first + share : end;
      }
      for (; first < end; first += CHUNK) {
        int held = end - first < CHUNK ? end - first : CHUNK;
        is_empty = 0;
        BARRIER();
        for (int source = item; source < (held + STEP - 1) / STEP * STEP; source += items) {
          int pads = source >= held; // with a copy of the first, of no strength
          int place = (int)(entries[pads ? first : first + source] & 0x7FFFFFFF);
          real_pair at = position[place];
          double up =
              grid.layers > 1 ? airy_vis_nufft_depth(grid.depth, column(batch, stride, place)) : 0;
          double lane[AIRY_VIS_NUFFT_LANES] = {0, 0, 0, 0}, weight = 1;
#pragma unroll
          for (int i = 0; i < AIRY_VIS_NUFFT_LANES; i++) {
            if (pads || i >= pass.lanes) continue;
            if (grid.layers > 1 && (i == 0 || pass.row[i] == 0))
              weight = layer_weight(grid.layers, pass.up[i], up);
            lane[i] = weight * rows[place * row_count + pass.row[i]];
          }
          for (int i = 0; i < AIRY_VIS_NUFFT_LANES / 2; i++) {
            real_pair both = {lane[2 * i], lane[2 * i + 1]};
            strength[i][source] = both;
          }
          lay_windows(
              coefficients, terms, width, at, first_cell(width, columns, at.first) - wrapped_left,
              first_cell(width, lines, at.second) - wrapped_top, across[source], down[source]);
        }
        BARRIER();
        add_chunk(held, bin_row, bin_row + reach, (IN_LOCAL const double *)across[0] + x, down[0],
                  strength[pair], sum);
      }
    }
  }
  for (int y = item; y < SIDE; y += items)
    gain[y] = is_empty ? 0 : gain_at(grid.reading, lines, (int)grid.axis[1].origin, top + y);
  BARRIER();
  if (2 * pair >= lanes) return;
  double own_gain =
      is_empty ? 0 : gain_at(grid.reading, columns, (int)grid.axis[0].origin, left + x);
  int64_t line = columns + 2, plane = lines * line;
  GLOBAL double *out = cells + (GROUP(1) * lanes + 2 * pair) * plane + top * line + left + x;
#pragma unroll
  for (int y = 0; y < SIDE; y++, out += line) {
    out[0] = own_gain * gain[y] * sum[y].first;
    if (lanes > 1) out[plane] = own_gain * gain[y] * sum[y].second;
  }
}

KERNEL add_splits(int64_t count, int64_t splits, GLOBAL double *cells) {
  int64_t i = ITEM(0);
  if (i >= count) return;
  double sum = cells[i];
  for (int64_t split = 1; split < splits; split++) sum += cells[split * count + i];
  cells[i] = sum;
}

// Adds what one reading finds to the sums of each lane. `modes` is the forward transform of real
// cells, so the sum that is wanted is its conjugate, or its mirror image.
DEVICE void add_reading(airy_vis_nufft_grid grid, airy_vis_nufft_pass pass,
                        GLOBAL const airy_kaiser_taps *taps, airy_vis_nufft_reading reading,
                        GLOBAL const airy_vis_complex *modes, airy_vis_complex *sum) {
  int64_t width = grid.reading.width, across = grid.axis[0].size, down = grid.axis[1].size;
  int64_t first[2], row = across / 2 + 1;
  double window[2][AIRY_KAISER_WIDEST], gain = reading.weight;
  for (int k = 0; k < 2; k++) {
    double mode = reading.mode[k];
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
        im[lane] += (stored == reading.mirrored ? weight : -weight) * z.im;
      }
    }
  for (int lane = 0; lane < AIRY_VIS_NUFFT_LANES; lane++) {
    if (lane >= pass.lanes) continue;
    double half_turns = 2 * (reading.depth_turns * pass.up[lane] + reading.turns);
    double cosine = gain * cospi(half_turns), sine = gain * sinpi(half_turns);
    sum[lane].re += cosine * re[lane] - sine * im[lane];
    sum[lane].im += cosine * im[lane] + sine * re[lane];
  }
}

// An item for each term of a group.
KERNEL read_modes(airy_vis_nufft_grid grid, airy_vis_nufft_pass pass, airy_vis_nufft_sweep sweep,
                  GLOBAL const airy_kaiser_taps *taps, int64_t first_term, int64_t terms,
                  GLOBAL const double *footprint, GLOBAL const airy_vis_complex *modes,
                  int64_t first_sum, GLOBAL value *sums) {
  if (ITEM(0) >= terms) return;
  airy_vis_xyz term = column(footprint, 1, 3 * (first_term + ITEM(0)));
  airy_vis_complex sum[AIRY_VIS_NUFFT_LANES] = {{0, 0}, {0, 0}, {0, 0}, {0, 0}};
  for (int band = 0; band < (int)sweep.band.count; band++)
    for (int time = 0; time < (int)sweep.time.count; time++)
      add_reading(grid, pass, taps, airy_vis_nufft_reading_of(&grid, &sweep, term, band, time),
                  modes, sum);
  GLOBAL value *out = sums + first_sum + ITEM(0) * pass.fields;
  for (int lane = 0; lane < AIRY_VIS_NUFFT_LANES; lane++) {
    if (lane >= pass.lanes) continue;
    airy_vis_complex z = sum[lane];
    for (int field = 0; field < pass.fields; field++) {
      double real = pass.as_real[field][lane], imaginary = pass.as_imaginary[field][lane];
      out[field].re += (REAL)(real * z.re - imaginary * z.im);
      out[field].im += (REAL)(real * z.im + imaginary * z.re);
    }
  }
}
