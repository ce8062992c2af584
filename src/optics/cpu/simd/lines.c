// A block of lines through a pass. Complex numbers are pairs of REAL.

#include "optics/cpu/lines.h"

typedef AIRY_STRICT_VECTOR(REAL, AIRY_VECTOR_BYTES) vector;
typedef AIRY_STRICT_VECTOR(REAL, 2 * sizeof(REAL)) pair;

// A tile of a matrix product fills most of the registers.
enum {
  LANES = AIRY_VECTOR_BYTES / sizeof(REAL),
  TILE_ROWS = AIRY_VECTOR_BYTES == 64 ? 8 : 4,
  TILE_VECTORS = 3
};
static const airy_precision precision = sizeof(REAL) == 4 ? AIRY_SINGLE : AIRY_DOUBLE;

AIRY_INLINE void phasor(double turns, REAL *re, REAL *im) {
  _Generic(*re, float : airy_sincosf_turns, default : airy_sincos_turns)(turns, im, re);
}

AIRY_INLINE void multiply(REAL *out, const REAL *a, const REAL *b, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++) {
    REAL re = a[2 * i] * b[2 * i] - a[2 * i + 1] * b[2 * i + 1],
         im = a[2 * i] * b[2 * i + 1] + a[2 * i + 1] * b[2 * i];
    out[2 * i] = re;
    out[2 * i + 1] = im;
  }
}

// A symmetric matrix is two real ones of half its size, for a line's even and odd parts. Index 0 is
// then the outermost pair.
typedef struct {
  int parts;
  int64_t rows, columns, pitch; // inputs and outputs
} matrix_shape;

static matrix_shape shape_of(const airy_optics_line_op *op) {
  int parts = airy_optics_line_is_symmetric(op->kind) ? 2 : airy_optics_line_is_matrix(op->kind);
  int64_t columns = parts == 2 ? (op->length + 1) / 2 : op->length;
  return (matrix_shape){.parts = parts,
                        .rows = parts == 2 ? (op->in + 1) / 2 : op->in,
                        .columns = columns,
                        .pitch = airy_round_up(columns, AIRY_OPTICS_MATRIX_STEP / sizeof(REAL))};
}

// FFTW is slow over large prime factors, so such an FFT becomes a convolution (Bluestein 1970) of
// just the samples that are lit and kept. This is its length, or 0.
static int64_t convolution_length(const airy_optics_line_op *op) {
  enum { LARGEST_QUICK_FACTOR = 23 };
  int64_t rest = op->kind == AIRY_OPTICS_LINE_FFT ? op->length : 1, best = INT64_MAX;
  for (int factor = 2; factor <= LARGEST_QUICK_FACTOR; factor++)
    while (rest % factor == 0) rest /= factor;
  if (rest == 1) return 0;
  for (int64_t odd = 1; odd <= 5; odd += 2) {
    int64_t length = 4 * odd;
    while (length < op->in + op->out - 1) length *= 2;
    best = airy_min(best, length);
  }
  return best;
}

static int64_t line_bytes(int64_t count) {
  return airy_round_up(count * (int64_t)sizeof(pair), 64);
}

static int64_t table_bytes(const airy_optics_line_op *op) {
  matrix_shape m = shape_of(op);
  return line_bytes(op->in) + 2 * line_bytes(convolution_length(op)) +
         m.pitch * (m.parts * m.rows * (int64_t)sizeof(REAL) + 3 * INT64_C(8));
}

AIRY_INLINE void fill_row(int64_t kind, const airy_optics_line_op *op, const double *of_output,
                          int64_t j, int64_t count, double *re, double *im) {
  double inputs = (double)op->in;
  INDEPENDENT
  for (int64_t k = 0; k < count; k++)
    airy_optics_matrix_entry(kind, inputs, of_output[k], (double)j, &re[k], &im[k]);
}

static void fill_matrix(const airy_optics_line_op *op, matrix_shape m, REAL *matrix, double *room) {
  double *of_output = room, *one = room + m.pitch, *other = one + m.pitch;
  for (int64_t k = 0; k < m.pitch; k++)
    of_output[k] =
        k < m.columns ? airy_optics_matrix_row(op, m.parts == 2 ? op->length - 1 - k : k) : 0;
  for (int64_t j = 0; j < m.rows; j++) {
    REAL *even = matrix + j * m.pitch, *odd = even + m.rows * m.pitch;
    int64_t mirrored = op->in - 1 - j;
    double share = j == mirrored && m.parts == 2 ? 0.5 : 1; // a middle sample is folded onto itself
    if (airy_optics_line_is_dft(op->kind)) {
      fill_row(AIRY_OPTICS_LINE_DFT, op, of_output, mirrored, m.pitch, one, other);
      for (int64_t k = 0; k < m.pitch; k++) {
        even[k] = (REAL)(share * one[k]);
        odd[k] = (REAL)other[k];
      }
    } else if (op->kind == AIRY_OPTICS_LINE_FROM_NODES) {
      for (int side = 0; side < 2; side++) {
        fill_row(AIRY_OPTICS_LINE_FROM_NODES, op, of_output, side ? j : mirrored, m.pitch, one,
                 other);
        for (int64_t k = 0; k < m.pitch; k++) {
          even[k] = (REAL)((side ? even[k] : 0) + share / 2 * one[k]);
          odd[k] = (REAL)(side ? odd[k] - one[k] / 2 : one[k] / 2);
        }
      }
    } else {
      if (op->kind == AIRY_OPTICS_LINE_SPLINE)
        fill_row(AIRY_OPTICS_LINE_SPLINE, op, of_output, j, m.pitch, one, other);
      else
        fill_row(AIRY_OPTICS_LINE_PREFILTER, op, of_output, j, m.pitch, one, other);
      for (int64_t k = 0; k < m.pitch; k++) even[k] = (REAL)one[k];
    }
  }
}

// The turns of exp(+-i pi j (j + 2 shift) / length), reduced exactly.
static double square_turns(const airy_optics_line_op *op, int64_t j, int64_t shift) {
  double turns = (double)(j * (j + 2 * shift) % (2 * op->length)) / (double)(2 * op->length);
  return op->rate > 0 ? turns : -turns;
}

// 2 j k = j^2 + k^2 - (k - j)^2. The kernel's room goes to the outputs' chirp once it is
// transformed.
static int fill_convolution(const airy_optics_line_op *op, REAL *room, airy_fft *fft,
                            airy_optics_op_tables *tables, airy_err *err) {
  const int64_t length = tables->convolution;
  REAL *spectrum = (REAL *)((char *)room + line_bytes(length));
  memset(room, 0, length * sizeof(pair));
  for (int64_t d = 1 - op->in; d < op->out; d++) {
    REAL *at = room + 2 * (d < 0 ? d + length : d);
    phasor(-square_turns(op, d, 0), at, at + 1);
  }
  int rc = airy_fft_run_apart(
      fft, &(airy_fft_shape){.rank = 1, .size = {length}, .batch = 1, .precision = precision},
      false, room, spectrum, err);
  for (int64_t i = 0; i < 2 * length; i++) spectrum[i] /= (REAL)length;
  for (int64_t k = 0; k < op->out; k++)
    phasor(square_turns(op, k, 0), room + 2 * k, room + 2 * k + 1);
  tables->spectrum = spectrum;
  tables->last_chirp = room;
  return rc;
}

// An FFT's chirp makes it unitary.
static int fill_tables(const airy_optics_line_op *op, void *room, airy_fft *fft,
                       airy_optics_op_tables *tables, airy_err *err) {
  const airy_optics_chirp chirp = op->chirp;
  const int64_t convolution = convolution_length(op);
  matrix_shape m = shape_of(op);
  REAL *factors = room, *rest = (REAL *)((char *)room + line_bytes(op->in));
  REAL size = op->kind == AIRY_OPTICS_LINE_FFT ? (REAL)(1 / sqrt((double)op->length)) : 1;
  bool plain =
      size == 1 && !chirp.turns[0] && !chirp.turns[1] && !chirp.turns[2] && chirp.flip <= 0;
  for (int i = 0, count = plain ? 0 : (int)op->in; i < count; i++) {
    REAL re, im;
    phasor(airy_optics_chirp_turns(&chirp, i), &re, &im);
    factors[2 * (int64_t)i] = size * re;
    factors[2 * (int64_t)i + 1] = size * im;
  }
  if (chirp.period)
    for (int64_t j = 0; j < 2 * op->in; j++)
      factors[j] *= (REAL)airy_optics_chirp_size(&chirp, floor((double)j / 2));
  if (convolution)
    for (int64_t j = 0; j < op->in; j++) {
      REAL turn[2];
      phasor(square_turns(op, j, op->skip), turn, turn + 1);
      multiply(factors + 2 * j, factors + 2 * j, turn, 1);
    }
  if (m.parts) fill_matrix(op, m, rest, (double *)(rest + m.parts * m.rows * m.pitch));
  *tables = (airy_optics_op_tables){
      .chirp = plain ? NULL : factors, .matrix = m.parts ? rest : NULL, .convolution = convolution};
  return convolution ? fill_convolution(op, rest, fft, tables, err) : AIRY_OK;
}

// Row 2 l of the result is from line l's real parts, and the next from its imaginary ones.
AIRY_INLINE void multiply_tile(int vectors, const REAL *lines, int64_t line_pitch,
                               const REAL *matrix, matrix_shape m, REAL *out) {
  vector sum[TILE_ROWS][TILE_VECTORS] = {0};
  for (int64_t j = 0; j < m.rows; j++, matrix += m.pitch) {
    AIRY_UNROLL
    for (int row = 0; row < TILE_ROWS; row++) {
      REAL value = lines[row / 2 * line_pitch + 2 * j + row % 2];
      AIRY_UNROLL
      for (int v = 0; v < vectors; v++) sum[row][v] += value * ((const vector *)matrix)[v];
    }
  }
  AIRY_UNROLL
  for (int row = 0; row < TILE_ROWS; row++) {
    AIRY_UNROLL
    for (int v = 0; v < vectors; v++) ((vector *)(out + row * m.pitch))[v] = sum[row][v];
  }
}

static void multiply_group(const REAL *lines, int64_t line_pitch, const REAL *matrix,
                           matrix_shape m, REAL *out) {
  for (int64_t k = 0, vectors; k < m.columns; k += vectors * LANES) {
    int64_t left = airy_div_up(m.columns - k, LANES);
    vectors = left == 4 ? 2 : airy_min(left, TILE_VECTORS);
    for (int64_t row = 0; row < INT64_C(2) * AIRY_OPTICS_GROUP_LINES; row += TILE_ROWS) {
      const REAL *from = lines + row / 2 * line_pitch;
      if (vectors == 3) multiply_tile(3, from, line_pitch, matrix + k, m, out + row * m.pitch + k);
      if (vectors == 2) multiply_tile(2, from, line_pitch, matrix + k, m, out + row * m.pitch + k);
      if (vectors == 1) multiply_tile(1, from, line_pitch, matrix + k, m, out + row * m.pitch + k);
    }
  }
}

static void fold(const REAL *line, int64_t count, REAL *parts) {
  const pair *from = (const pair *)line;
  pair *even = (pair *)parts, *odd = even + (count + 1) / 2;
  for (int64_t j = 0; j < (count + 1) / 2; j++) {
    even[j] = from[count - 1 - j] + from[j];
    odd[j] = from[count - 1 - j] - from[j];
  }
}

// A DFT's odd part is imaginary.
static void unfold(const airy_optics_line_op *op, matrix_shape m, const REAL *re, REAL *line) {
  const REAL *im = re + m.pitch, *odd_re = re + INT64_C(2) * AIRY_OPTICS_GROUP_LINES * m.pitch,
             *odd_im = odd_re + m.pitch;
  pair *out = (pair *)line;
  bool turns = op->kind != AIRY_OPTICS_LINE_FROM_NODES;
  if (m.parts == 1)
    for (int64_t k = 0; k < m.columns; k++) out[k] = (pair){re[k], im[k]};
  if (m.parts == 2)
    for (int64_t k = 0; k < m.columns; k++) {
      pair even = {re[k], im[k]},
           odd = turns ? (pair){-odd_im[k], odd_re[k]} : (pair){odd_re[k], odd_im[k]};
      out[k] = even - odd;
      out[op->length - 1 - k] = even + odd;
    }
}

// Three groups of lines. The first holds the lines, from a sample on.
typedef struct {
  REAL *group[3];
  int64_t pitch, skip; // in REAL
} line_groups;

// From the chirped line in the second group. A convolution has under three lines' samples.
static int transform(const airy_optics_line_op *op, airy_optics_op_tables tables,
                     const line_groups *b, airy_fft *fft, REAL *out, airy_err *err) {
  int rc;
  REAL *line = b->group[1], *spectrum = b->group[2];
  const int64_t length = tables.convolution ? tables.convolution : op->length;
  const airy_fft_shape shape = {.rank = 1, .size = {length}, .batch = 1, .precision = precision};
  memset(line + 2 * op->in, 0, (length - op->in) * sizeof(pair));
  if (!tables.convolution) return airy_fft_run_apart(fft, &shape, op->rate > 0, line, out, err);
  TRY(airy_fft_run_apart(fft, &shape, false, line, spectrum, err));
  multiply(spectrum, spectrum, tables.spectrum, length);
  TRY(airy_fft_run_apart(fft, &shape, true, spectrum, line, err));
  multiply(out + 2 * op->skip, line, tables.last_chirp, op->out);
done:
  return rc;
}

static int apply(const airy_optics_line_op *op, airy_optics_op_tables tables, int64_t lines,
                 line_groups *b, airy_fft *fft, airy_err *err) {
  int rc = AIRY_OK;
  matrix_shape m = shape_of(op);
  REAL *held = b->group[0], *spare = b->group[1];
  for (int64_t l = 0; l < lines; l++) {
    REAL *line = held + l * b->pitch + b->skip,
         *next = op->kind == AIRY_OPTICS_LINE_FFT ? spare : line;
    if (tables.chirp) multiply(next, line, tables.chirp, op->in);
    if (m.parts == 2) fold(line, op->in, spare + l * b->pitch);
    if (op->kind == AIRY_OPTICS_LINE_FFT)
      TRY(transform(op, tables, b, fft, held + l * b->pitch, err));
  }
  for (int64_t part = 0; part < m.parts; part++)
    multiply_group(m.parts == 2 ? spare + 2 * part * m.rows : held + b->skip, b->pitch,
                   (const REAL *)tables.matrix + part * m.rows * m.pitch, m,
                   b->group[2] + part * 2 * AIRY_OPTICS_GROUP_LINES * m.pitch);
  if (m.parts)
    for (int64_t l = 0; l < lines; l++)
      unfold(op, m, b->group[2] + 2 * l * m.pitch, held + l * b->pitch);
  b->skip = (op->kind == AIRY_OPTICS_LINE_AS_IS ? b->skip : 0) + 2 * op->skip;
done:
  return rc;
}

static void load_turned(const airy_optics_line_work *work, int64_t line, pair *out) {
  const airy_optics_pass *pass = work->pass;
  const airy_optics_window *from = &pass->term->window;
  const pair *field = work->from[0];
  for (int64_t x = pass->window.first[0]; x < pass->window.end[0]; x++) {
    int64_t index[2][4];
    double weight[2][4];
    pair sum = {0};
    for (int a = 0; a < 2; a++)
      for (int tap = 0; tap < pass->turn.taps; tap++)
        index[a][tap] = airy_optics_turn_tap(&pass->turn, from, a, x, line, tap, &weight[a][tap]);
    for (int j = 0; j < pass->turn.taps; j++)
      for (int i = 0; i < pass->turn.taps; i++)
        sum += (REAL)(weight[0][i] * weight[1][j]) *
               field[index[1][j] * airy_optics_field_pitch(from) + index[0][i]];
    *out++ = sum;
  }
}

// The first term's factor is 1.
static void load_terms(const airy_optics_line_work *work, int64_t line, REAL *out) {
  const airy_optics_pass *pass = work->pass;
  int64_t start = pass->window.first[0], width = airy_optics_window_side(&pass->window, 0);
  for (int t = 0; t < pass->terms; t++) {
    const airy_optics_window *from = &pass->term[t].window;
    int64_t first = airy_clamp(from->first[0] - start, 0, width);
    int64_t end = line >= from->first[1] && line < from->end[1]
                      ? airy_clamp(from->end[0] - start, first, width)
                      : first;
    if (!t) {
      memset(out, 0, first * sizeof(pair));
      memset(out + 2 * end, 0, (width - end) * sizeof(pair));
    }
    if (!work->from[t])
      for (int64_t i = first; i < end; i++) {
        out[2 * i] = 1;
        out[2 * i + 1] = 0;
      }
    if (!work->from[t] || end == first) continue;
    const REAL *in = (const REAL *)work->from[t] +
                     2 * (airy_optics_slab_lines(work->slabs, from->first[1], line) *
                              airy_optics_field_pitch(from) +
                          start + first - from->first[0]);
    REAL re = (REAL)pass->term[t].factor[0], im = (REAL)pass->term[t].factor[1],
         *to = out + 2 * first;
    if (!t) memcpy(to, in, (end - first) * sizeof(pair));
    int64_t count = t ? end - first : 0;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
      to[2 * i] += re * in[2 * i] - im * in[2 * i + 1];
      to[2 * i + 1] += re * in[2 * i + 1] + im * in[2 * i];
    }
  }
}

// Layers that a screen lacks are NULL. `spare` has room for two rows of doubles.
static void fill_phasors(const double *const *layer, double per_wavelength, REAL less,
                         int64_t count, double *spare, REAL *out) {
  const double *t = layer[AIRY_OPTICS_T],
               *path = layer[AIRY_OPTICS_OPD] ? layer[AIRY_OPTICS_OPD] : layer[AIRY_OPTICS_PHASE];
  double rate = layer[AIRY_OPTICS_OPD] ? per_wavelength : 1;
  int64_t first = 0, end = path ? count : 0;
  while (t && first < end && t[first] == 0) first++;
  while (t && end > first && t[end - 1] == 0) end--;
  if (!t)
    for (int64_t i = 0; i < count; i++) spare[i] = 1;
  t = t ? t : spare;
  for (int64_t i = 0; i < first; i++) {
    out[2 * i] = -less;
    out[2 * i + 1] = 0;
  }
  for (int64_t i = end; i < count; i++) {
    out[2 * i] = (REAL)t[i] - less;
    out[2 * i + 1] = 0;
  }
  if (layer[AIRY_OPTICS_OPD] && layer[AIRY_OPTICS_PHASE]) {
    for (int64_t i = 0; i < count; i++)
      spare[count + i] = rate * path[i] + layer[AIRY_OPTICS_PHASE][i];
    path = spare + count;
    rate = 1;
  }
  INDEPENDENT
  for (int64_t i = first; i < end; i++) {
    REAL re, im;
    phasor(rate * path[i], &re, &im);
    out[2 * i] = (REAL)t[i] * re - less;
    out[2 * i + 1] = (REAL)t[i] * im;
  }
}

static void load_line(const airy_optics_line_work *work, int64_t line, const line_groups *b,
                      double *rows, REAL *out) {
  const airy_optics_pass *pass = work->pass;
  const airy_optics_screen *screen = pass->screen;
  int64_t start = pass->window.first[0], width = airy_optics_window_side(&pass->window, 0);
  bool passes_rest = !screen || screen->clear != screen->less_one;
  bool bare = !passes_rest && !work->from[0] && pass->terms == 1; // the phasors are the line
  if (!bare) pass->turn.taps ? load_turned(work, line, (pair *)out) : load_terms(work, line, out);
  if (!screen) return;
  const airy_optics_window *box = &screen->box;
  int64_t first = airy_clamp(box->first[0] - start, 0, width), skip = start + first - box->first[0];
  int64_t end = line >= box->first[1] && line < box->end[1]
                    ? airy_clamp(box->end[0] - start, first, width)
                    : first;
  if (!passes_rest) {
    memset(out, 0, first * sizeof(pair));
    memset(out + 2 * end, 0, (width - end) * sizeof(pair));
  }
  if (end == first) return;
  double *layer[AIRY_OPTICS_LAYERS];
  for (int i = 0; i < AIRY_OPTICS_LAYERS; i++)
    layer[i] = !(screen->layers >> i & 1) ? NULL
               : work->drawn              ? (double *)work->drawn->layer[i].host.at +
                                   (line - box->first[1]) * airy_optics_window_side(box, 0)
                             : rows + i * work->pitch;
  if (!work->drawn) airy_optics_screen_draw(screen, work->propagation->system, line, layer);
  for (int i = 0; i < AIRY_OPTICS_LAYERS; i++) layer[i] = layer[i] ? layer[i] + skip : NULL;
  fill_phasors((const double *const *)layer, 1 / work->propagation->program->wavelength_m,
               screen->less_one, end - first, (double *)b->group[2],
               bare ? out + 2 * first : b->group[1]);
  if (!bare) multiply(out + 2 * first, out + 2 * first, b->group[1], end - first);
}

static double sum_squares(const REAL *line, int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < 2 * count; i++) sum += (double)line[i] * line[i];
  return sum;
}

// As the pass stores it: a double of intensity, two doubles of a sheet's field, or a pair.
static void finish_line(const airy_optics_line_work *work, int64_t line, const REAL *in,
                        void *out) {
  const airy_optics_pass *pass = work->pass;
  int64_t count = pass->out_count;
  double cosine, sine, *doubles = out;
  airy_sincos_turns(airy_optics_chirp_turns(&pass->across, (double)(line - pass->window.first[1])),
                    &sine, &cosine);
  double re = pass->gain[0] * cosine - pass->gain[1] * sine,
         im = pass->gain[0] * sine + pass->gain[1] * cosine;
  if (pass->to_sheet && !pass->to) {
    double scale = work->propagation->scale * (re * re + im * im);
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
      doubles[i] = scale * ((double)in[2 * i] * in[2 * i] + (double)in[2 * i + 1] * in[2 * i + 1]);
  } else if (pass->to_sheet) {
    for (int64_t i = 0; i < count; i++) {
      doubles[2 * i] = re * in[2 * i] - im * in[2 * i + 1];
      doubles[2 * i + 1] = re * in[2 * i + 1] + im * in[2 * i];
    }
  } else {
    REAL *reals = out, a = (REAL)re, c = (REAL)im;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
      reals[2 * i] = a * in[2 * i] - c * in[2 * i + 1];
      reals[2 * i + 1] = a * in[2 * i + 1] + c * in[2 * i];
    }
  }
}

AIRY_INLINE void store_columns(const airy_optics_line_work *work, int64_t bytes, const char *block,
                               int64_t lines, int64_t column) {
  enum { AHEAD = 8 };
  int64_t count = work->pass->out_count, stride = work->pitch * (int64_t)sizeof(pair),
          row_bytes = work->to_pitch * bytes;
  char *to = (char *)work->to + column * bytes;
  for (int64_t i = 0; i < count; i++) {
    for (int64_t at = 0; at < AIRY_OPTICS_BLOCK_LINES * bytes; at += 64)
      __builtin_prefetch(to + work->row_at[airy_min(i + AHEAD, count - 1)] * row_bytes + at, 1);
    char *row = to + work->row_at[i] * row_bytes;
    for (int64_t l = 0; l < lines; l++)
      memcpy(row + l * bytes, block + l * stride + i * bytes, bytes);
  }
}

static int run(const airy_optics_line_work *work, int64_t first, int64_t end,
               airy_optics_thread_state *thread_state, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_pass *pass = work->pass;
  const airy_optics_window *to = &pass->to_window;
  int64_t pitch = 2 * work->pitch, group = AIRY_OPTICS_GROUP_LINES * pitch;
  int64_t bytes = !pass->to_sheet ? (int64_t)sizeof(pair) : pass->to ? 16 : 8;
  REAL *scratch = thread_state->scratch, *block = scratch + 3 * group;
  for (int64_t from = first; from < end; from += AIRY_OPTICS_GROUP_LINES) {
    int64_t lines = airy_min(end - from, AIRY_OPTICS_GROUP_LINES);
    line_groups b = {.group = {scratch, scratch + group, scratch + 2 * group}, .pitch = pitch};
    for (int64_t l = 0; l < lines; l++) {
      load_line(work, from + l, &b, (double *)(block + AIRY_OPTICS_BLOCK_LINES * pitch),
                scratch + l * pitch);
      if (pass->tallies)
        airy_exact_add(&thread_state->tally,
                       sum_squares(scratch + l * pitch, airy_optics_window_side(&pass->window, 0)));
    }
    for (int i = 0; i < pass->ops; i++)
      TRY(apply(&pass->op[i], work->tables[i], lines, &b, thread_state->fft, err));
    for (int64_t line = from; line < from + lines; line++) {
      void *out = block + (line - first) * pitch;
      if (!pass->transposes)
        out = (char *)work->to +
              (airy_optics_slab_lines(work->slabs, to->first[1], line) * work->to_pitch +
               pass->out_first - to->first[0]) *
                  bytes;
      finish_line(work, line, scratch + (line - from) * pitch + b.skip, out);
    }
  }
  int64_t column = airy_optics_slab_lines(work->slabs, work->first_column, first);
  if (pass->transposes && bytes == 8) store_columns(work, 8, (char *)block, end - first, column);
  if (pass->transposes && bytes == 16) store_columns(work, 16, (char *)block, end - first, column);
done:
  return rc;
}

const airy_optics_line_kernels AIRY_AT_LEVEL(AIRY_JOIN(airy_optics_lines, REAL)) = {
    .table_bytes = table_bytes, .fill_tables = fill_tables, .run = run};
