// The formula of each analytic beam, for the CPU and the GPU. docs/vis.md states them, and
// src/vis/README.md says how to add one.
//
// A formula fills in the Jones matrices of a block of sources. The block is one source on a GPU.
// On the CPU a loop over it becomes vector code, unless it holds another loop or calls libm.
#ifndef AIRY_VIS_BEAMS_H
#define AIRY_VIS_BEAMS_H

#ifndef AIRY_VIS_SHARED_H // kernels get their files as one text
#include "gpu/kernels/vis/shared.h"
#endif

#ifdef LEVEL // the CPU's kernels, which include num/elementary.h first

// exp(-x), or 0 where its square would near the slow subnormals.
DEVICE double airy_vis_decay(double x) { return x < 230 ? airy_exp(-x) : 0; }

DEVICE double airy_vis_sin_of_multiple(double factor, double angle_rad) {
  double sine, cosine;
  airy_sincos_turns(factor / AIRY_VIS_TURN * angle_rad, &sine, &cosine);
  return sine;
}

#else

#ifndef INDEPENDENT
#define INDEPENDENT
#endif

DEVICE double airy_vis_decay(double x) { return exp(-x); }

DEVICE double airy_vis_sin_of_multiple(double factor, double angle_rad) {
  return sin(factor * angle_rad);
}

#endif

// One beam at one channel. Its row in src/vis/beams/analytic.c supplies the values.
typedef struct {
  double scale;
  int64_t terms;
  GLOBAL const double *coefficients; // [terms], the same for all channels
  GLOBAL const double *pattern;      // of airy_vis_pattern
  bool x_north;                      // feed x points north, not east
} airy_vis_beam_shape;

// The directions of a block's sources. Azimuth runs from east through north.
typedef struct {
  int count;
  const double *zenith_rad, *cos_zenith, *sin_zenith, *cos_azimuth, *sin_azimuth; // [count]
} airy_vis_directions;

// Each feed's response along growing zenith angle (theta) and azimuth (phi).
DEVICE void airy_vis_set_jones(airy_vis_row *jones, int source, double x_theta, double x_phi,
                               double y_theta, double y_phi) {
  jones[0][source] = x_theta;
  jones[2][source] = x_phi;
  jones[4][source] = y_theta;
  jones[6][source] = y_phi;
}

// For a beam with no polarised response, whose voltage pattern is v.
DEVICE void airy_vis_set_scalar(airy_vis_row *jones, int source, double v) {
  double element = v * 0.7071067811865476;
  airy_vis_set_jones(jones, source, element, element, element, element);
}

DEVICE void airy_vis_uniform_beam(airy_vis_directions s, airy_vis_row *jones) {
  INDEPENDENT
  for (int i = 0; i < s.count; i++) airy_vis_set_scalar(jones, i, 1);
}

// 2 J1(a) / a beyond the table's reach, to 1e-13 (Abramowitz and Stegun 9.2.5).
DEVICE double airy_vis_far_pattern(double a) {
  double x = 1 / (a * a), phase = a - 0.375 * AIRY_VIS_TURN;
  double p = 1 + 15 / 128. * x, q = (3 / 8. - 105 / 1024. * x) / a;
  return 4 / (a * sqrt(AIRY_VIS_TURN * a)) * (p * cos(phase) - q * sin(phase));
}

// v = 2 J1(a) / a, where a = scale sin(zenith angle).
DEVICE void airy_vis_airy_beam(airy_vis_beam_shape beam, airy_vis_directions s,
                               airy_vis_row *jones) {
  const double reach = AIRY_VIS_PATTERN_REACH;
  INDEPENDENT
  for (int i = 0; i < s.count; i++) {
    double a = beam.scale * s.sin_zenith[i];
    double at = (a < reach ? a : reach) * AIRY_VIS_PATTERN_DENSITY, v = 0;
    int k = (int)at;
    for (int tap = 0; tap < 4; tap++) v += airy_bspline_weight(tap, at - k) * beam.pattern[k + tap];
    airy_vis_set_scalar(jones, i, v);
  }
  if (beam.scale <= reach) return;
  for (int i = 0; i < s.count; i++) {
    double a = beam.scale * s.sin_zenith[i];
    if (a > reach) airy_vis_set_scalar(jones, i, airy_vis_far_pattern(a));
  }
}

// v = exp(-scale (zenith angle)^2)
DEVICE void airy_vis_gaussian_beam(airy_vis_beam_shape beam, airy_vis_directions s,
                                   airy_vis_row *jones) {
  INDEPENDENT
  for (int i = 0; i < s.count; i++)
    airy_vis_set_scalar(jones, i, airy_vis_decay(beam.scale * s.zenith_rad[i] * s.zenith_rad[i]));
}

DEVICE void airy_vis_short_dipole_beam(airy_vis_beam_shape beam, airy_vis_directions s,
                                       airy_vis_row *jones) {
  INDEPENDENT
  for (int i = 0; i < s.count; i++) {
    double east_theta = s.cos_zenith[i] * s.cos_azimuth[i], east_phi = -s.sin_azimuth[i];
    double north_theta = s.cos_zenith[i] * s.sin_azimuth[i], north_phi = s.cos_azimuth[i];
    if (beam.x_north)
      airy_vis_set_jones(jones, i, north_theta, north_phi, east_theta, east_phi);
    else
      airy_vis_set_jones(jones, i, east_theta, east_phi, north_theta, north_phi);
  }
}

// cos(pi / 2 cos psi) / sin^2 psi, in a form that stays exact along the wire.
DEVICE double airy_vis_half_wave_gain(double cos_psi) {
  double gap = 1 - fabs(cos_psi);
  gap = gap < 1e-30 ? 1e-30 : gap;
  return airy_vis_sin_of_multiple(AIRY_VIS_TURN / 4, gap) / (gap * (2 - gap));
}

DEVICE void airy_vis_half_wave_dipole_beam(airy_vis_beam_shape beam, airy_vis_directions s,
                                           airy_vis_row *jones) {
  airy_vis_short_dipole_beam(beam, s, jones);
  for (int feed = 0; feed < 2; feed++) {
    const double *along = feed == (int)beam.x_north ? s.cos_azimuth : s.sin_azimuth;
    airy_vis_row *row = jones + (feed ? 4 : 0);
    INDEPENDENT
    for (int i = 0; i < s.count; i++) {
      double gain = airy_vis_half_wave_gain(s.sin_zenith[i] * along[i]);
      row[0][i] *= gain;
      row[2][i] *= gain;
    }
  }
}

// The identity times a Chebyshev series in 2 sin(scale zenith angle) - 1, by Clenshaw's recurrence.
DEVICE void airy_vis_chebyshev_beam(airy_vis_beam_shape beam, airy_vis_directions s,
                                    airy_vis_row *jones) {
  airy_vis_row x, now = {0}, before = {0};
  INDEPENDENT
  for (int i = 0; i < s.count; i++)
    x[i] = 2 * airy_vis_sin_of_multiple(beam.scale, s.zenith_rad[i]) - 1;
  for (int64_t k = beam.terms - 1; k >= 0; k--)
    for (int i = 0; i < s.count; i++) {
      double next = beam.coefficients[k] + 2 * x[i] * now[i] - before[i];
      before[i] = now[i];
      now[i] = next;
    }
  for (int i = 0; i < s.count; i++) {
    double v = now[i] - x[i] * before[i];
    airy_vis_set_jones(jones, i, v, 0, 0, v);
  }
}

typedef enum {
  AIRY_VIS_NO_FORMULA, // a sampled beam
  AIRY_VIS_UNIFORM,
  AIRY_VIS_AIRY,
  AIRY_VIS_GAUSSIAN,
  AIRY_VIS_SHORT_DIPOLE,
  AIRY_VIS_CHEBYSHEV,
  AIRY_VIS_HALF_WAVE_DIPOLE
} airy_vis_formula;

// `jones` is [AIRY_VIS_JONES], and its imaginary parts are left as they are.
DEVICE void airy_vis_analytic_jones(airy_vis_formula formula, airy_vis_beam_shape beam,
                                    airy_vis_directions s, airy_vis_row *jones) {
  switch (formula) {
    case AIRY_VIS_NO_FORMULA: break;
    case AIRY_VIS_UNIFORM: airy_vis_uniform_beam(s, jones); break;
    case AIRY_VIS_AIRY: airy_vis_airy_beam(beam, s, jones); break;
    case AIRY_VIS_GAUSSIAN: airy_vis_gaussian_beam(beam, s, jones); break;
    case AIRY_VIS_SHORT_DIPOLE: airy_vis_short_dipole_beam(beam, s, jones); break;
    case AIRY_VIS_CHEBYSHEV: airy_vis_chebyshev_beam(beam, s, jones); break;
    case AIRY_VIS_HALF_WAVE_DIPOLE: airy_vis_half_wave_dipole_beam(beam, s, jones); break;
  }
}

#endif
