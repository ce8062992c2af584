// Forward transforms of 2 to 5 points, in place, for the CPU's vectors and for a GPU's items.
// LANES is the type of a real or imaginary part, and REAL that of its numbers.
#ifndef AIRY_BUTTERFLIES_H
#define AIRY_BUTTERFLIES_H

#ifndef LANES
#define LANES REAL
#endif

typedef struct {
  LANES re, im;
} fft_point;

DEVICE fft_point fft_make(LANES re, LANES im) {
  fft_point point = {re, im};
  return point;
}

DEVICE fft_point fft_add(fft_point a, fft_point b) { return fft_make(a.re + b.re, a.im + b.im); }
DEVICE fft_point fft_sub(fft_point a, fft_point b) { return fft_make(a.re - b.re, a.im - b.im); }

// a + k b, a - i k b, and a (re + i im).
DEVICE fft_point fft_mix(fft_point a, REAL k, fft_point b) {
  return fft_make(a.re + k * b.re, a.im + k * b.im);
}
DEVICE fft_point fft_cross(fft_point a, REAL k, fft_point b) {
  return fft_make(a.re + k * b.im, a.im - k * b.re);
}
DEVICE fft_point fft_turn(fft_point a, REAL re, REAL im) {
  return fft_make(a.re * re - a.im * im, a.re * im + a.im * re);
}

DEVICE void fft_butterfly(int radix, fft_point *v, int step) {
  fft_point a = v[0], b = v[step];
  if (radix == 2) {
    v[0] = fft_add(a, b);
    v[step] = fft_sub(a, b);
  } else if (radix == 3) {
    const REAL sine = (REAL)0.86602540378443864676;
    fft_point c = v[step + step], sum = fft_add(b, c), gap = fft_sub(b, c);
    fft_point middle = fft_mix(a, (REAL)-0.5, sum);
    v[0] = fft_add(a, sum);
    v[step] = fft_cross(middle, sine, gap);
    v[step + step] = fft_cross(middle, -sine, gap);
  } else if (radix == 4) {
    int third = 2 * step, fourth = 3 * step;
    fft_point even = fft_add(a, v[third]), even_gap = fft_sub(a, v[third]);
    fft_point odd = fft_add(b, v[fourth]), odd_gap = fft_sub(b, v[fourth]);
    v[0] = fft_add(even, odd);
    v[third] = fft_sub(even, odd);
    v[step] = fft_cross(even_gap, 1, odd_gap);
    v[fourth] = fft_cross(even_gap, -1, odd_gap);
  } else {
    const REAL cosine1 = (REAL)0.30901699437494742410, cosine2 = (REAL)-0.80901699437494742410;
    const REAL sine1 = (REAL)0.95105651629515357212, sines = (REAL)0.61803398874989484820;
    int third = 2 * step, fourth = 3 * step, fifth = 4 * step;
    fft_point outer = fft_add(b, v[fifth]), outer_gap = fft_sub(b, v[fifth]);
    fft_point inner = fft_add(v[third], v[fourth]), inner_gap = fft_sub(v[third], v[fourth]);
    fft_point one = fft_mix(fft_mix(a, cosine1, outer), cosine2, inner);
    fft_point two = fft_mix(fft_mix(a, cosine2, outer), cosine1, inner);
    fft_point one_gap = fft_mix(outer_gap, sines, inner_gap);
    fft_point two_gap = fft_mix(inner_gap, -sines, outer_gap);
    v[0] = fft_add(a, fft_add(outer, inner));
    v[step] = fft_cross(one, sine1, one_gap);
    v[fifth] = fft_cross(one, -sine1, one_gap);
    v[third] = fft_cross(two, -sine1, two_gap);
    v[fourth] = fft_cross(two, sine1, two_gap);
  }
}

#endif
