#include "deconvolve/cpu/sweeps.h"
#include "num/simd/lanes.h"
#include "num/simd/line_points.h"

typedef airy_reals reals;
typedef AIRY_VECTOR_OF(REAL, AIRY_VECTOR_BYTES) unaligned;
typedef __typeof__((reals){0} < (reals){0}) mask;
enum {
  WIDTH = AIRY_REALS,
  SINGLE = sizeof(REAL) == sizeof(float),
  AHEAD = AIRY_PREFETCH_BYTES / sizeof(fft_point)
};

enum { CACHED_PLANE_BYTES = 1 << 20 };

#define TRANSFORM AIRY_IN_PRECISION(airy_lines)

static const reals zeros;

DEVICE reals choose(mask first, reals a, reals b) {
  return (reals)((first & (mask)a) | (~first & (mask)b));
}

DEVICE reals at_least(REAL least, reals x) {
  return SINGLE ? (reals)airy_at_least((float)least, (airy_floats)x)
                : choose(x < least, zeros + least, x);
}

DEVICE reals root(reals x) {
  AIRY_UNROLL
  for (int i = 0; i < WIDTH; i++) x[i] = SINGLE ? sqrtf((float)x[i]) : (REAL)sqrt(x[i]);
  return x;
}

#define RL_AT_LEAST at_least
#define RL_ROOT root
#include "gpu/kernels/deconvolve/shared.h"

DEVICE reals lane_numbers(void) {
  reals numbers;
  for (int i = 0; i < WIDTH; i++) numbers[i] = (REAL)i;
  return numbers;
}

DEVICE void transpose(reals *rows) {
  SINGLE ? airy_transpose_floats((airy_floats *)rows)
         : airy_transpose_doubles((airy_doubles *)rows);
}

DEVICE int64_t place_of(rl_span span, int64_t sample, int64_t length) {
  return span.offset + sample + (span.offset + sample < 0 ? length : 0);
}

// Fills the places that hold no sample, in a line with `parts` vectors for each.
DEVICE void pad(reals *line, int parts, rl_span span, int64_t length) {
  int64_t first = span.offset * parts, end = first + span.count * parts, wrap = span.wrap * parts;
  for (int64_t i = 0; i < wrap; i++) {
    line[end + i] = line[first + i];
    line[first - 1 - i] = line[end - 1 - i];
  }
  for (int64_t i = 0; i < first - wrap; i++) line[i] = zeros;
  for (int64_t i = end + wrap; i < length * parts + airy_min(first, 0); i++) line[i] = zeros;
}

static void across(const airy_deconvolve_sweeps *c, airy_deconvolve_side side, void *plane,
                   int64_t band, bool inverse) {
  const airy_lines_plan *plan = &c->plan[AXIS_X];
  fft_point *line = (fft_point *)plane + band * plan->length;
  if (!inverse) pad(&line->re, 2, c->solver->span[side][AXIS_X], plan->length);
  airy_prefetch_queue queue;
  queue.count = queue.issued = 0;
  if (band + 1 < c->bands)
    airy_prefetch_add(&queue, line + plan->length, plan->length * (int64_t)sizeof *line);
  TRANSFORM(plan, line, inverse, &queue);
}

// Turns a square of a line's real or imaginary parts over.
static void flip(const reals *from, reals *to) {
  reals square[WIDTH];
  AIRY_UNROLL
  for (int64_t i = 0; i < WIDTH; i++) square[i] = from[2 * i];
  transpose(square);
  AIRY_UNROLL
  for (int64_t i = 0; i < WIDTH; i++) to[2 * i] = square[i];
}

// Between a strip of the plane and a line along y.
static void exchange(const airy_deconvolve_sweeps *c, rl_span x, fft_point *plane, int64_t strip,
                     fft_point *line, bool takes) {
  int64_t length = c->plan[AXIS_X].length, first = strip * WIDTH,
          count = airy_min(x.count - first, WIDTH);
  bool whole = count == WIDTH && x.offset + first >= 0;
  for (int64_t band = 0; band < c->bands; band++, plane += length, line += WIDTH) {
    fft_point spare[WIDTH], *square = whole ? plane + x.offset + first : spare;
    if (takes && !whole)
      for (int i = 0; i < WIDTH; i++)
        spare[i] = i < count ? plane[x.offset + first + i] : fft_make(zeros, zeros);
    const fft_point *from = takes ? square : line;
    fft_point *to = takes ? line : square;
    flip(&from->re, &to->re);
    flip(&from->im, &to->im);
    if (!takes && !whole)
      for (int i = 0; i < count; i++) plane[place_of(x, first + i, length)] = spare[i];
  }
}

// From the series of atanh, after the powers of 2 are taken out. x is normal.
DEVICE reals logarithm(reals x) {
  const int bits = SINGLE ? 23 : 52;
  mask doublings = ((mask)x - (mask)(zeros + (REAL)M_SQRT1_2)) >> bits;
  x = (reals)((mask)x - doublings * ((mask)(zeros + 2) - (mask)(zeros + 1)));
  reals t = (x - 1) / (x + 1), sum = zeros;
  AIRY_UNROLL
  for (int n = SINGLE ? 9 : 19; n > 0; n -= 2) sum = sum * (t * t) + (REAL)2 / (REAL)n;
  return sum * t + __builtin_convertvector(doublings, reals) * (REAL)M_LN2;
}

static double find_ratio(const airy_deconvolve_solver *s, bool fresh, int64_t z, int64_t strip,
                         reals *rows) {
  const reals *y = airy_deconvolve_sheets_strip(&s->y, z, strip);
  const REAL background = (REAL)s->background;
  const int64_t count = s->y.rows;
  double total = 0;
  if (fresh)
    for (int64_t j = 0; j < count; j++) rows[j] = zeros + (1 - RL_FLOOR);
  if (s->method.tallies) {
    reals sum = zeros;
    for (int64_t j = 0; j < count; j++) {
      reals f = rl_expected(rows[j], background), q = y[j] / f;
      sum += f * (q * logarithm(at_least((REAL)1e-30, q)) + (1 - q));
    }
    for (int i = 0; i < WIDTH && strip * WIDTH + i < s->y.columns; i++) total += sum[i];
  }
  for (int64_t j = 0; j < count; j++) rows[j] = y[j] / rl_expected(rows[j], background);
  if (s->uses_back)
    for (int64_t j = 0; j < count; j++) rows[j] -= 1;
  return total;
}

// Without momentum x and p are one array, and without total variation p and the damped one are.
static void update(const airy_deconvolve_sweeps *c, airy_deconvolve_step step, int64_t z,
                   int64_t strip, reals *rows) {
  const airy_deconvolve_solver *s = c->solver;
  reals *x = airy_deconvolve_sheets_strip(&s->x, z, strip),
        *p = airy_deconvolve_sheets_strip(&s->p, z, strip);
  const reals *damped = airy_deconvolve_sheets_strip(&c->damped, z, strip);
  const reals *w = airy_deconvolve_sheets_strip(&s->w, rl_stored(s->plateau[AXIS_Z], z), strip);
  const rl_plateau plateau = s->plateau[AXIS_Y];
  const REAL momentum = (REAL)step.momentum;
  if (s->uses_back) {
    for (int64_t j = 0, count = s->x.rows; j < count; j++) {
      p[j] = rl_estimate(p[j], choose(w[rl_stored(plateau, j)] > 0, zeros + 1, zeros), 1 + rows[j]);
      rows[j] = p[j] - RL_FLOOR;
    }
    return;
  }
  for (int64_t j = 0, count = s->x.rows; j < count; j++) {
    reals n = rl_estimate(step.fresh ? zeros + 1 : damped[j], w[rl_stored(plateau, j)], rows[j]);
    reals next = step.fresh ? n : rl_prediction(n, x[j], momentum);
    x[j] = n;
    p[j] = next;
    rows[j] = next - RL_FLOOR;
  }
}

static void draw_psf(const airy_deconvolve_solver *s, int64_t z, int64_t strip, reals *rows) {
  const rl_span *span = s->span[AIRY_DECONVOLVE_ON_PSF];
  int64_t first = strip * WIDTH, count = airy_min(span[AXIS_X].count - first, WIDTH);
  for (int64_t j = 0; j < span[AXIS_Y].count; j++) {
    int64_t y = j + span[AXIS_Y].offset;
    const double *h =
        airy_deconvolve_psf_row(airy_deconvolve_kernel(s), z + span[AXIS_Z].offset, y) +
        span[AXIS_X].offset + first;
    reals *row = rows + place_of(span[AXIS_Y], j, s->length[AXIS_Y]);
    *row = zeros;
    for (int64_t i = 0; i < count; i++) ((REAL *)row)[i] = (REAL)(y < 0 ? -h[i] : h[i]);
  }
}

static void prefetch_sheet(airy_prefetch_queue *queue, const airy_deconvolve_sheets *sheets,
                           int64_t z, int64_t strip) {
  airy_prefetch_add(queue, airy_deconvolve_sheets_strip(sheets, z, strip),
                    sheets->rows * (int64_t)sizeof(reals));
}

static void prefetch_strip(const airy_deconvolve_sweeps *c, airy_deconvolve_step step,
                           const fft_point *plane, int64_t z, int64_t strip,
                           airy_prefetch_queue *queue) {
  const airy_deconvolve_solver *s = c->solver;
  rl_span x = s->span[airy_deconvolve_side_of(step)][AXIS_X];
  queue->count = queue->issued = 0;
  bool iterates = step.action == AIRY_DECONVOLVE_RATIO || step.action == AIRY_DECONVOLVE_UPDATE;
  if (!iterates || strip * WIDTH >= x.count) return;
  if (step.action == AIRY_DECONVOLVE_RATIO) {
    prefetch_sheet(queue, &s->y, z, strip);
  } else {
    prefetch_sheet(queue, &s->p, z, strip);
    if (s->method.momentum) prefetch_sheet(queue, &s->x, z, strip);
    prefetch_sheet(queue, &s->w, rl_stored(s->plateau[AXIS_Z], z), strip);
    if (s->method.tv) prefetch_sheet(queue, &c->damped, z, strip);
  }
  int64_t length = c->plan[AXIS_X].length;
  if (c->bands * length * (int64_t)sizeof *plane > CACHED_PLANE_BYTES)
    for (int64_t band = 0; band < c->bands; band++)
      airy_prefetch_add(queue, plane + band * length + x.offset + strip * WIDTH,
                        WIDTH * sizeof *plane);
}

static double run_strip(const airy_deconvolve_sweeps *c, airy_deconvolve_step step, void *plane,
                        int64_t z, int64_t strip, void *scratch) {
  const airy_deconvolve_solver *s = c->solver;
  const rl_span *span = s->span[airy_deconvolve_side_of(step)];
  const airy_lines_plan *plan = &c->plan[AXIS_Y];
  const int64_t half = plan->length;
  const REAL *turns = c->turns;
  fft_point *line = scratch;
  reals *rows = &line[c->bands * WIDTH].re;
  double divergence = 0;
  airy_prefetch_queue queue;
  prefetch_strip(c, step, plane, z, strip + 1, &queue);
  if (airy_deconvolve_takes(step)) {
    exchange(c, span[AXIS_X], plane, strip, line, true);
    TRANSFORM(plan, line, true, &queue);
    for (int64_t j = 0; j < half; j++) {
      fft_point point = fft_turn(line[j], turns[2 * j], -turns[2 * j + 1]);
      rows[j] = point.re;
      rows[half + j] = point.im;
    }
  }
  if (step.action == AIRY_DECONVOLVE_PSF) {
    draw_psf(s, z, strip, rows);
  } else if (step.action == AIRY_DECONVOLVE_RATIO) {
    divergence = find_ratio(s, step.fresh, z, strip, rows + span[AXIS_Y].offset);
  } else if (step.action == AIRY_DECONVOLVE_UPDATE) {
    update(c, step, z, strip, rows + span[AXIS_Y].offset);
  } else {
    const reals *p = airy_deconvolve_sheets_strip(&s->p, z, strip);
    for (int64_t j = 0; j < s->p.rows; j++) rows[span[AXIS_Y].offset + j] = p[j] - RL_FLOOR;
  }
  if (step.last) return divergence;
  pad(rows, 1, span[AXIS_Y], 2 * half);
  for (int64_t j = 0; j < half; j++)
    line[j] = fft_turn(fft_make(rows[j], rows[half + j]), turns[2 * j], turns[2 * j + 1]);
  for (int64_t j = half; j < c->bands * WIDTH; j++) line[j] = fft_make(zeros, zeros);
  TRANSFORM(plan, line, false, &queue);
  exchange(c, span[AXIS_X], plane, strip, line, false);
  return divergence;
}

// A strip's row, moved by a voxel in x. The lane that comes from the strip beside it is loaded
// with that one's, which reads up to a vector beyond the array.
typedef struct {
  int64_t to_strip[2]; // in reals; 0 at the grid's ends
  mask ends[2], beside[2];
} shifts;

DEVICE reals shifted(const reals *row, const shifts *by, int dx) {
  if (!dx) return *row;
  const REAL *at = (const REAL *)row;
  reals own = *(const unaligned *)(at + dx),
        other = *(const unaligned *)(at + by->to_strip[dx > 0]);
  return choose(by->ends[dx > 0], *row, choose(by->beside[dx > 0], other, own));
}

static void damp(const airy_deconvolve_sweeps *c, int64_t z, int64_t strip) {
  const airy_deconvolve_solver *s = c->solver;
  const double *um = s->shape.voxel_um;
  const REAL per_z = (REAL)(um[AXIS_X] / um[AXIS_Z]), per_y = (REAL)(um[AXIS_X] / um[AXIS_Y]),
             tv = (REAL)s->method.tv;
  const int64_t rows = s->p.rows, left = s->p.columns - strip * WIDTH,
                jump = (rows - 1) * WIDTH + 1;
  const reals lane = lane_numbers(), *planes[3];
  const shifts by = {.to_strip = {strip ? -jump : 0, left > WIDTH ? jump : 0},
                     .ends = {lane < (REAL)!strip, lane >= (REAL)(left - 1)},
                     .beside = {lane == 0, lane == WIDTH - 1}};
  for (int dz = -1; dz <= 1; dz++)
    planes[dz + 1] = airy_deconvolve_sheets_strip(
        &s->p, airy_clamp(z + dz, 0, s->span[AIRY_DECONVOLVE_ON_GRID][AXIS_Z].count - 1), strip);
  reals *damped = airy_deconvolve_sheets_strip(&c->damped, z, strip), curvature;
  for (int64_t j = 0; j < rows; j++) {
    const int64_t row[] = {j - (j > 0), j, j + (j + 1 < rows)};
#define AT(dz, dy, dx) shifted(planes[(dz) + 1] + row[(dy) + 1], &by, dx)
    RL_CURVATURE(AT, curvature);
    damped[j] = planes[1][j] / (1 - tv * curvature);
  }
}

static void keep_transfer(const airy_deconvolve_sweeps *c, int64_t column, const fft_point *line) {
  const int64_t length = c->plan[AXIS_Z].length;
  REAL scale = (REAL)(1 / ((double)length * (double)c->plan[AXIS_Y].length *
                           (double)c->plan[AXIS_X].length));
  for (int64_t i = 0; i < length; i++)
    if (c->solver->shape.psf->mirrored)
      ((reals *)c->transfer)[column * (length / 2 + 1) + c->frequency[i]] = line[i].re * scale;
    else
      ((fft_point *)c->transfer)[column * length + i] =
          fft_make(line[i].re * scale, line[i].im * scale);
}

static void multiply(const airy_deconvolve_sweeps *c, int64_t column, bool adjoint,
                     fft_point *line) {
  const int64_t length = c->plan[AXIS_Z].length;
  if (c->solver->shape.psf->mirrored) {
    const reals *h = (const reals *)c->transfer + column * (length / 2 + 1);
    const int32_t *frequency = c->frequency;

    for (int64_t i = 0; i < length; i++) {
      line[i].re *= h[frequency[i]];
      line[i].im *= h[frequency[i]];
    }
    return;
  }
  const fft_point *h = (const fft_point *)c->transfer + column * length;
  const REAL sign = adjoint ? -1 : 1;
  for (int64_t i = 0; i < length; i++) {
    reals re = h[i].re, im = h[i].im * sign;
    line[i] = fft_make(line[i].re * re - line[i].im * im, line[i].re * im + line[i].im * re);
  }
}

static void prefetch_columns(const airy_deconvolve_sweeps *c, int64_t from_planes,
                             int64_t to_planes, int64_t column, airy_prefetch_queue *queue) {
  int64_t length = c->plan[AXIS_Z].length, offset = column * (int64_t)sizeof(fft_point);
  int64_t bytes =
      (c->solver->shape.psf->mirrored ? length / 2 + 1 : 2 * length) * (int64_t)sizeof(reals);
  queue->count = queue->issued = 0;
  for (int64_t z = 0; z < airy_max(from_planes, to_planes); z++)
    airy_prefetch_add(queue, (z < from_planes ? c->from : c->to)[z] + offset, 1);
  airy_prefetch_add(queue, (char *)c->transfer + column * bytes, AHEAD * bytes);
}

static void run_columns(const airy_deconvolve_sweeps *c, airy_deconvolve_side side, int64_t first,
                        int64_t end, void *scratch) {
  const airy_lines_plan *plan = &c->plan[AXIS_Z];
  const rl_span in = c->solver->span[side][AXIS_Z],
                out = c->solver->span[side == AIRY_DECONVOLVE_ON_GRID][AXIS_Z];
  fft_point *line = scratch, *const *from = (fft_point **)c->from, *const *to = (fft_point **)c->to;
  const int64_t length = plan->length;
  airy_prefetch_queue queue;
  for (int64_t column = first; column < end; column++) {
    if ((column - first) % AHEAD == 0)
      prefetch_columns(c, in.count, out.count, column + AHEAD, &queue);
    for (int64_t z = 0; z < in.count; z++) line[place_of(in, z, length)] = from[z][column];
    pad(&line->re, 2, in, length);
    TRANSFORM(plan, line, false, &queue);
    if (side == AIRY_DECONVOLVE_ON_PSF) {
      keep_transfer(c, column, line);
      continue;
    }
    multiply(c, column, side == AIRY_DECONVOLVE_ON_IMAGE, line);
    TRANSFORM(plan, line, true, &queue);
    for (int64_t z = 0; z < out.count; z++) to[z][column] = line[out.offset + z];
  }
}

const airy_deconvolve_sweep_kernels AIRY_IN_PRECISION(airy_deconvolve_sweeps) = {
    .lanes = WIDTH, .across = across, .strip = run_strip, .damp = damp, .columns = run_columns};
