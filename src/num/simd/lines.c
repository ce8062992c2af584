// Decimation in frequency one way and in time the other, so that neither reorders.
#include "core/base.h"
#include "num/simd/line_points.h"

enum { CACHED_POINTS = (20 << 10) / sizeof(fft_point) };

// A radix of two factors. If they are coprime, Good's order of the points needs no twiddles.
DEVICE void compound(int first, int second, fft_point *v) {
  int radix = first * second;
  bool coprime = first % second;
  fft_point t[AIRY_WIDEST_RADIX];
  AIRY_UNROLL
  for (int i = 0; i < radix; i++)
    t[i] = v[(i % first * second + i / first * (coprime ? first : 1)) % radix];
  AIRY_UNROLL
  for (int i = 0; i < radix; i += first) fft_butterfly(first, t + i, 1);
  AIRY_UNROLL
  for (int i = 0; i < radix; i++) {
    int power = coprime ? 0 : i % first * (i / first);
    double angle = -2 * AIRY_PI * power / radix;
    if (4 * power == radix)
      t[i] = fft_make(t[i].im, -t[i].re);
    else if (power)
      t[i] = fft_turn(t[i], (REAL)cos(angle), (REAL)sin(angle));
  }
  AIRY_UNROLL
  for (int i = 0; i < first; i++) fft_butterfly(second, t + i, first);
  AIRY_UNROLL
  for (int k = 0; k < radix; k++) v[k] = t[coprime ? k % second * first + k % first : k];
}

// Transforms of `span` points each, up to `end`.
typedef struct {
  fft_point *line, *end;
  int64_t span, root_step;
  const REAL *roots;
  bool inverse;
  airy_prefetch_queue *queue;
} pass;

DEVICE void twiddle(int radix, fft_point *v, const REAL *roots, int64_t step) {
  AIRY_UNROLL
  for (int q = 1; q < radix; q++) v[q] = fft_turn(v[q], roots[q * step], roots[q * step + 1]);
}

// With its parts exchanged, a forward butterfly is an inverse one.
DEVICE void run_pass(pass p, int first, int second) {
  int radix = first * second;
  int64_t step = p.span / radix;
  const char **next_address = p.queue->address + p.queue->issued,
             **end = p.queue->address + p.queue->count;
  for (; p.line < p.end; p.line += p.span)
    for (int64_t j = 0; j < step; j++) {
      airy_reals *re = (airy_reals *)(p.line + j) + p.inverse;
      airy_reals *im = (airy_reals *)(p.line + j) + !p.inverse;
      fft_point v[AIRY_WIDEST_RADIX];
      if (next_address < end) {
        AIRY_UNROLL
        for (int byte = 0; byte < AIRY_PREFETCH_BYTES; byte += 64)
          __builtin_prefetch(*next_address + byte, 0, 2);
        next_address++;
      }
      AIRY_UNROLL
      for (int q = 0; q < radix; q++) v[q] = fft_make(re[2 * step * q], im[2 * step * q]);
      if (j && p.inverse) twiddle(radix, v, p.roots, j * p.root_step);
      second == 1 ? fft_butterfly(first, v, 1) : compound(first, second, v);
      if (j && !p.inverse) twiddle(radix, v, p.roots, j * p.root_step);
      AIRY_UNROLL
      for (int q = 0; q < radix; q++) {
        re[2 * step * q] = v[q].re;
        im[2 * step * q] = v[q].im;
      }
    }
  p.queue->issued = (int)(next_address - p.queue->address);
}

static __attribute__((noinline)) void run_radix(const pass *p, int radix) {
  switch (radix) {
    case 2: run_pass(*p, 2, 1); break;
    case 3: run_pass(*p, 3, 1); break;
    case 4: run_pass(*p, 4, 1); break;
    case 5: run_pass(*p, 5, 1); break;
    case 6: run_pass(*p, 3, 2); break;
    case 8: run_pass(*p, 4, 2); break;
    case 9: run_pass(*p, 3, 3); break;
    case 10: run_pass(*p, 5, 2); break;
    default: run_pass(*p, 4, 3);
  }
}

// A part too long for the cache is finished piece by piece.
static void run_from(const airy_lines_plan *plan, int at, pass p) {
  if (at == plan->passes) return;
  int radix = plan->radix[at];
  pass next = p;
  next.span /= radix;
  next.root_step *= radix;
  int64_t piece =
      p.end - p.line > CACHED_POINTS && next.span >= CACHED_POINTS / 8 ? next.span : p.end - p.line;
  if (!p.inverse) run_radix(&p, radix);
  for (; next.line < p.end; next.line += piece) {
    next.end = next.line + piece;
    run_from(plan, at + 1, next);
  }
  if (p.inverse) run_radix(&p, radix);
}

void AIRY_IN_PRECISION(airy_lines)(const airy_lines_plan *plan, void *line, bool inverse,
                                   airy_prefetch_queue *queue) {
  run_from(
      plan, 0,
      (pass){line, (fft_point *)line + plan->length, plan->length, 2, plan->roots, inverse, queue});
}
