#include "num/kaiser.h"

enum { NODES = 2 * AIRY_KAISER_TERMS };

// Past the band the transform is a sinc, whose lobes reach r exp(-r) / 2 of the band's edge. Beta
// puts the first alias just short of its first zero (Beatty et al., equation 5).
airy_kaiser airy_kaiser_for(int width, double tolerance) {
  const double shortfall = 0.8, least_oversampling = 1.2;
  double root = 4;
  for (int i = 0; i < 4; i++) root = fmax(4, log(0.5 * root / tolerance));
  double spare = 1 - (root * root / (AIRY_PI * AIRY_PI) + shortfall) / (width * width);
  double oversampling = spare > 0 ? fmax(1 / spare, least_oversampling) : INFINITY;
  double reach = width * (1 - 0.5 / oversampling);
  return (airy_kaiser){width, AIRY_PI * sqrt(reach * reach - shortfall), oversampling};
}

double airy_kaiser_droop(airy_kaiser window) {
  return window.beta - airy_kaiser_root(window, 0.5 / window.oversampling);
}

// Long doubles keep the fit's rounding below a double's.
static long double window_at(airy_kaiser window, long double z) {
  long double quarter_square = window.beta * window.beta * (1 - z * z) / 4, sum = 1, term = 1;
  for (int k = 1; term > 1e-20 * sum; k++) {
    term *= quarter_square / (k * k);
    sum += term;
  }
  return sum * exp(-window.beta);
}

// The Chebyshev series of one tap.
static void expand(airy_kaiser window, int tap, const long double *node, long double *series) {
  for (int k = 0; k < NODES; k++) series[k] = 0;
  for (int i = 0; i < NODES; i++) {
    long double t = node[i], before = t, now = 1;
    long double value = window_at(window, (2 * tap + 1 + t) / window.width - 1) / NODES;
    for (int k = 0; k < NODES; k++) {
      series[k] += (k ? 2 : 1) * value * now;
      long double next = 2 * t * now - before;
      before = now;
      now = next;
    }
  }
}

static void to_powers(const long double *series, int count, long double *power) {
  long double before[NODES + 1] = {0, 1}, now[NODES + 1] = {1}; // T(-1) is T(1)
  for (int k = 0; k < count; k++)
    for (int p = NODES - 1; p >= 0; p--) {
      power[p] += series[k] * now[p];
      long double next = (p ? 2 * now[p - 1] : 0) - before[p];
      before[p] = now[p];
      now[p] = next;
    }
}

airy_kaiser_taps airy_kaiser_fit(airy_kaiser window, double tolerance) {
  airy_kaiser_taps taps = {.terms = 1, .even = {{1}}};
  if (window.width == 1) return taps;
  long double node[NODES], series[AIRY_KAISER_WIDEST / 2][NODES];
  for (int i = 0; i < NODES; i++) node[i] = cosl(acosl(-1) * (i + 0.5) / NODES);
  double negligible =
      fmax(0.2 * tolerance * exp(-airy_kaiser_droop(window)), 1e-16) * (double)window_at(window, 0);
  for (int tap = 0; tap < (window.width + 1) / 2; tap++) {
    expand(window, tap, node, series[tap]);
    for (int k = 0; k < NODES; k++)
      if (fabsl(series[tap][k]) > negligible) taps.terms = airy_max(taps.terms, k / 2 + 1);
  }
  for (int tap = 0; tap < (window.width + 1) / 2; tap++) {
    long double power[NODES] = {0};
    to_powers(series[tap], 2 * (int)taps.terms, power);
    for (int k = 0; k < NODES; k++) (k % 2 ? taps.odd : taps.even)[tap][k / 2] = (double)power[k];
  }
  return taps;
}
