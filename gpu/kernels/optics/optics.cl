// airy optics's kernels. A batch is `lines` lines of `count` samples, `pitch` apart, and its groups
// along y take a line each. Phases are found and reduced in double.

typedef struct {
  REAL re, im;
} cplx;

DEVICE cplx complex_of(double re, double im) {
  cplx z = {(REAL)re, (REAL)im};
  return z;
}

DEVICE cplx times(cplx a, cplx b) {
  cplx z = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  return z;
}

DEVICE cplx phasor(double size, double turns) {
  REAL half_turns = (REAL)(2 * (turns - rint(turns)));
  cplx z = {(REAL)size * (REAL)cospi(half_turns), (REAL)size * (REAL)sinpi(half_turns)};
  return z;
}

DEVICE cplx term_at(const airy_optics_gpu_term *term, GLOBAL const cplx *field, int64_t i,
                    int64_t line) {
  if (!term->present || !airy_optics_window_holds(&term->window, i, line)) return complex_of(0, 0);
  cplx factor = complex_of(term->factor[0], term->factor[1]);
  return term->ones
             ? factor
             : times(
                   factor,
                   field[(line - term->window.first[1]) * term->pitch + i - term->window.first[0]]);
}

DEVICE cplx turned_at(const airy_optics_gpu_load *load, GLOBAL const cplx *field, int64_t x,
                      int64_t y) {
  cplx sum = {0, 0};
  for (int j = 0; j < load->turn.taps; j++)
    for (int i = 0; i < load->turn.taps; i++) {
      double along, up;
      int64_t column = airy_optics_turn_tap(&load->turn, &load->term[0].window, 0, x, y, i, &along);
      cplx value = field[airy_optics_turn_tap(&load->turn, &load->term[0].window, 1, x, y, j, &up) *
                             load->term[0].pitch +
                         column];
      sum.re += (REAL)(along * up) * value.re;
      sum.im += (REAL)(along * up) * value.im;
    }
  return sum;
}

DEVICE cplx chirp_at(const airy_optics_line_op *op, double size, int64_t i) {
  return phasor(size * airy_optics_chirp_size(&op->chirp, (double)i),
                airy_optics_chirp_turns(&op->chirp, (double)i));
}

// It packs them for an op, as chirp_lines does.
KERNEL load_lines(airy_optics_gpu_load load, airy_optics_line_op op, double size, int64_t first,
                  int64_t first_line, int64_t count, GLOBAL const cplx *one,
                  GLOBAL const cplx *other, GLOBAL const double *t, GLOBAL const double *opd,
                  GLOBAL const double *phase, GLOBAL cplx *out) {
  int64_t i = first + ITEM(0), line = first_line + GROUP(1);
  if (ITEM(0) >= count) return;
  if (ITEM(0) >= op.in) {
    out[GROUP(1) * count + ITEM(0)] = complex_of(0, 0);
    return;
  }
  cplx value =
      load.turn.taps ? turned_at(&load, one, i, line) : term_at(&load.term[0], one, i, line);
  cplx second = term_at(&load.term[1], other, i, line), mask = complex_of(load.outside, 0);
  value.re += second.re;
  value.im += second.im;
  if (load.screened && airy_optics_window_holds(&load.box, i, line)) {
    int64_t at =
        (line - load.box.first[1]) * (load.box.end[0] - load.box.first[0]) + i - load.box.first[0];
    mask =
        phasor(load.layers & 1 ? t[at] : 1, (load.layers & 2 ? opd[at] * load.per_wavelength : 0) +
                                                (load.layers & 4 ? phase[at] : 0));
    mask.re -= (REAL)load.less;
  }
  out[GROUP(1) * count + ITEM(0)] = times(times(value, mask), chirp_at(&op, size, ITEM(0)));
}

KERNEL tally_lines(GLOBAL const cplx *lines, int64_t count, GLOBAL double *sums,
                   int64_t first_sum) {
  LOCAL double room[MOST_GROUP];
  double sum = 0;
  for (int64_t i = LID(0); i < count; i += LSIZE(0)) {
    cplx z = lines[GROUP(1) * count + i];
    sum += (double)z.re * z.re + (double)z.im * z.im;
  }
  room[LID(0)] = sum;
  for (int64_t active = LSIZE(0) / 2; active > 0; active /= 2) {
    BARRIER();
    if (LID(0) < active) room[LID(0)] += room[LID(0) + active];
  }
  if (LID(0) == 0) sums[first_sum + GROUP(1)] = room[0];
}

// Packs lines for an op: times its chirp, and padded with zeros to `count`.
KERNEL chirp_lines(airy_optics_line_op op, double size, GLOBAL const cplx *in, int64_t pitch,
                   int64_t skip, int64_t count, GLOBAL cplx *out) {
  int64_t i = ITEM(0);
  if (i >= count) return;
  out[GROUP(1) * count + i] =
      i < op.in ? times(in[GROUP(1) * pitch + skip + i], chirp_at(&op, size, i)) : complex_of(0, 0);
}

// [output][input], from `offset` on.
KERNEL fill_matrix(airy_optics_line_op op, GLOBAL cplx *matrices, int64_t offset) {
  double re, im;
  for (int64_t k = GROUP(1); k < op.out && ITEM(0) < op.in; k += GROUPS(1)) {
    airy_optics_matrix_entry(op.kind, (double)op.in, airy_optics_matrix_row(&op, op.skip + k),
                             (double)ITEM(0), &re, &im);
    matrices[offset + k * op.in + ITEM(0)] = complex_of(re, im);
  }
}

// A group takes a square, so that both its reads and its writes are of neighbours.
KERNEL store_lines(airy_optics_gpu_store store, GLOBAL const cplx *in, int64_t pitch, int64_t skip,
                   int64_t count, int64_t first_line, int64_t lines, GLOBAL cplx *field,
                   GLOBAL double *sheet) {
  LOCAL cplx tile[AIRY_OPTICS_STORE_TILE][AIRY_OPTICS_STORE_TILE + 1];
  int64_t first = GROUP(0) * AIRY_OPTICS_STORE_TILE, top = GROUP(1) * AIRY_OPTICS_STORE_TILE;
  for (int64_t at = LID(0); at < AIRY_OPTICS_STORE_TILE * AIRY_OPTICS_STORE_TILE; at += LSIZE(0)) {
    int64_t i = at % AIRY_OPTICS_STORE_TILE, l = at / AIRY_OPTICS_STORE_TILE;
    if (first + i < count && top + l < lines) tile[l][i] = in[(top + l) * pitch + skip + first + i];
  }
  BARRIER();
  for (int64_t at = LID(0); at < AIRY_OPTICS_STORE_TILE * AIRY_OPTICS_STORE_TILE; at += LSIZE(0)) {
    int64_t i = store.transposes ? at / AIRY_OPTICS_STORE_TILE : at % AIRY_OPTICS_STORE_TILE,
            l = store.transposes ? at % AIRY_OPTICS_STORE_TILE : at / AIRY_OPTICS_STORE_TILE;
    if (first + i >= count || top + l >= lines) continue;
    int64_t line = first_line + top + l,
            to = (first + i) * store.sample_step + line * store.line_step;
    cplx z =
        times(tile[l][i], times(complex_of(store.gain[0], store.gain[1]),
                                phasor(1, airy_optics_chirp_turns(&store.across, (double)line))));
    if (store.intensity)
      sheet[store.offset + to] = store.scale * ((double)z.re * z.re + (double)z.im * z.im);
    else if (store.in_doubles) {
      sheet[2 * (store.offset + to)] = z.re;
      sheet[2 * (store.offset + to) + 1] = z.im;
    } else
      field[store.offset + to] = z;
  }
}

// A sum of its own, which rounds as the host's does.
KERNEL add_sheet(int64_t count, GLOBAL const double *sheet, GLOBAL double *total) {
  if (ITEM(0) < count) total[ITEM(0)] += sheet[ITEM(0)];
}

// A product that is rounded before it is added, as the host's is. A sample on a rim then falls on
// the same side on both.
DEVICE double rounded_product(double a, double b) {
  volatile double product = a * b;
  return product;
}

// `pairs` run through n for each m in turn. Angular parts are powers of x + i y.
KERNEL sum_zernikes(airy_optics_gpu_zernikes z, GLOBAL const airy_optics_zernike_pair *pairs,
                    GLOBAL const double *rest, GLOBAL double *path) {
  if (ITEM(0) >= z.width) return;
  double along = rounded_product(z.first[0] + (double)ITEM(0), z.pitch) - z.shift[0];
  for (int64_t row = GROUP(1); row < z.height; row += GROUPS(1)) {
    double up = rounded_product(z.first[1] + (double)row, z.pitch) - z.shift[1];
    double x = z.cosine * along + z.sine * up, y = z.cosine * up - z.sine * along, sum = 0, re = 1,
           im = 0;
    int order = sqrt(rounded_product(x, x) + rounded_product(y, y)) > z.rim ? -1 : (int)z.order;
    x *= z.per_radius;
    y *= z.per_radius;
    GLOBAL const airy_optics_zernike_pair *pair = pairs;
    for (int m = 0; m <= order; m++) {
      double now = 1, before = 0, turned = re * x - im * y;
      for (int n = m; n <= order; n += 2, pair++) {
        sum += now * (pair->of_cosine * re + pair->of_sine * im);
        double higher = airy_optics_next_radial(pair->rate, pair->shift, pair->lower, x * x + y * y,
                                                now, before);
        before = now;
        now = higher;
      }
      im = re * y + im * x;
      re = turned;
    }
    int64_t at = row * z.width + ITEM(0);
    path[at] = z.adds ? rest[at] + sum : sum;
  }
}
