// What airy optics does to a line of a wavefront, for the CPU and the GPU alike. An includer on the
// host brings num/elementary.h first.
#ifndef AIRY_OPTICS_SHARED_H
#define AIRY_OPTICS_SHARED_H

#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
DEVICE void airy_sincos_turns(double turns, double *sine, double *cosine) {
  *sine = sinpi(2 * turns);
  *cosine = cospi(2 * turns);
}
#define airy_exp exp
#endif

// Samples along a line, and lines. Indices are those of the plane's grid.
typedef struct {
  int64_t first[2], end[2];
} airy_optics_window;

DEVICE int airy_optics_window_holds(const airy_optics_window *w, int64_t i, int64_t line) {
  return i >= w->first[0] && i < w->end[0] && line >= w->first[1] && line < w->end[1];
}

// exp(2 pi i (turns[0] + turns[1] k + turns[2] k^2)) at a window's sample k, negated before `flip`.
// With a `period`, its size is not quite 1 near a flip.
typedef struct {
  double turns[3], flip, period;
} airy_optics_chirp;

// 2 Si(pi t) / pi - 1, for t = 1/2, 3/2 and so on (Abramowitz and Stegun, 5.2.39).
DEVICE double airy_optics_overshoot(double t) {
  double x2 = 9.869604401089358 * t * t,
         g = (21.821899 + x2 * (352.018498 + x2 * (302.757865 + x2 * (42.242855 + x2)))) /
             (449.690326 + x2 * (1114.978885 + x2 * (482.485984 + x2 * (48.196927 + x2)))) / x2;
  return (floor(t / 2) == floor(t) / 2 ? -0.6366197723675814 : 0.6366197723675814) * g;
}

// A sampled sign convolves with a kernel that wraps round. With these sizes the kernel is the true
// one, 2 / (pi n) at odd n, out to half the period.
DEVICE double airy_optics_chirp_size(const airy_optics_chirp *c, double k) {
  double t = fabs(k - c->flip);
  return c->period > 0 ? 1 + airy_optics_overshoot(t) + airy_optics_overshoot(c->period / 2 - t)
                       : 1;
}

DEVICE double airy_optics_chirp_turns(const airy_optics_chirp *c, double k) {
  return c->turns[0] + k * (c->turns[1] + k * c->turns[2]) + (k < c->flip ? 0.5 : 0);
}

enum {
  AIRY_OPTICS_LINE_AS_IS,
  AIRY_OPTICS_LINE_FFT,      // with the sign of `rate`
  AIRY_OPTICS_LINE_DFT,      // exp(2 pi i rate j k), with both counted from their middles
  AIRY_OPTICS_LINE_TO_NODES, // the same, to Chebyshev nodes between k = -1 and 1
  AIRY_OPTICS_LINE_FROM_NODES,
  AIRY_OPTICS_LINE_SPLINE,   // a cubic spline's values at start + rate k
  AIRY_OPTICS_LINE_PREFILTER // its coefficients, with mirrored ends
};

DEVICE int airy_optics_line_is_matrix(int64_t kind) {
  return kind != AIRY_OPTICS_LINE_AS_IS && kind != AIRY_OPTICS_LINE_FFT;
}

// A matrix of phasors.
DEVICE int airy_optics_line_is_dft(int64_t kind) {
  return kind == AIRY_OPTICS_LINE_DFT || kind == AIRY_OPTICS_LINE_TO_NODES;
}

// A matrix that is the same when both its axes are reversed.
DEVICE int airy_optics_line_is_symmetric(int64_t kind) {
  return airy_optics_line_is_dft(kind) || kind == AIRY_OPTICS_LINE_FROM_NODES;
}

// Multiplies `in` samples by the chirp, transforms them to `length`, and keeps `out` from `skip`
// on.
typedef struct {
  int64_t kind, in, length, skip, out;
  double rate, start;
  airy_optics_chirp chirp;
} airy_optics_line_op;

// The sum of cos(2 pi m turns) for m below `count`, less a half.
DEVICE double airy_optics_dirichlet(double count, double turns) {
  double above, below, unused;
  airy_sincos_turns((count - 0.5) * turns, &above, &unused);
  airy_sincos_turns(turns / 2, &below, &unused);
  return below != 0 ? above / (2 * below) : count - 0.5;
}

// A unit sample's share in the B-spline coefficient so many knots away: sqrt 3 (sqrt 3 -
// 2)^distance.
DEVICE double airy_optics_spline_pull(double distance) {
  double pairs = fabs(distance) / 2,
         size = 1.7320508075688772 * airy_exp(-2.633915793849633 * pairs);
  return pairs > 20 ? 0 : pairs == floor(pairs) ? size : -size;
}

// What a matrix's entries for output k share. Nodes rise with k, and angles are in turns.
DEVICE double airy_optics_matrix_row(const airy_optics_line_op *op, int64_t k) {
  const double pi = 3.14159265358979323846, centred = (double)k - (double)(op->length - 1) / 2;
  if (op->kind == AIRY_OPTICS_LINE_DFT) return op->rate * centred;
  if (op->kind == AIRY_OPTICS_LINE_TO_NODES)
    return op->rate * sin(pi * centred / (double)op->length);
  if (op->kind == AIRY_OPTICS_LINE_FROM_NODES)
    return acos(-2 * centred / (double)(op->length - 1)) / (2 * pi);
  return op->kind == AIRY_OPTICS_LINE_SPLINE ? op->start + op->rate * (double)k : (double)k;
}

DEVICE void airy_optics_matrix_entry(int64_t kind, double inputs, double row, double j, double *re,
                                     double *im) {
  *re = *im = 0;
  if (airy_optics_line_is_dft(kind)) {
    airy_sincos_turns(row * (j - (inputs - 1) / 2), im, re);
  } else if (kind == AIRY_OPTICS_LINE_FROM_NODES) {
    double node = (j + 0.5) / (2 * inputs);
    *re = (airy_optics_dirichlet(inputs, row - node) + airy_optics_dirichlet(inputs, row + node)) /
          inputs;
  } else if (kind == AIRY_OPTICS_LINE_SPLINE) {
    double knot = floor(row);
    for (int tap = 0; tap < 4; tap++)
      *re += airy_bspline_weight(tap, row - knot) * airy_optics_spline_pull(knot - 1 + tap - j);
  } else {
    double period = 2 * inputs - 2, ends = j == 0 || j == inputs - 1 ? 0.5 : 1;
    for (int lap = -3; lap <= 3; lap++)
      *re += ends * (airy_optics_spline_pull(row - j + lap * period) +
                     airy_optics_spline_pull(row + j + lap * period));
  }
}

// The Zernike terms of one n and m. Their radial part R goes on to the next n by Jacobi's
// recurrence, as (rate r^2 - shift) R - lower R', where R' is that of the n before.
typedef struct {
  double of_cosine, of_sine, rate, shift, lower;
} airy_optics_zernike_pair;

DEVICE double airy_optics_next_radial(double rate, double shift, double lower, double r_squared,
                                      double now, double before) {
  return (rate * r_squared - shift) * now - lower * before;
}

// Sample (x, y) is taken from matrix (x, y) + offset: from the nearest sample if `taps` is 1, and
// from B-spline coefficients if it is 4.
typedef struct {
  int64_t taps;
  double matrix[2][2], offset[2];
} airy_optics_turn;

// A tap's index in the window along one axis. Its weight is 0 outside.
DEVICE int64_t airy_optics_turn_tap(const airy_optics_turn *turn, const airy_optics_window *from,
                                    int axis, int64_t x, int64_t y, int tap, double *weight) {
  int64_t last = from->end[axis] - 1 - from->first[axis];
  double at = turn->matrix[axis][0] * (double)x + turn->matrix[axis][1] * (double)y +
              turn->offset[axis] - (double)from->first[axis];
  *weight = at < 0 || at > (double)last ? 0
            : turn->taps == 1           ? 1
                                        : airy_bspline_weight(tap, at - floor(at));
  int64_t i = (int64_t)floor(at) + (turn->taps == 1 ? 0 : tap - 1);
  return *weight == 0 ? 0 : i < 0 ? -i : i > last ? 2 * last - i : i;
}

#endif
