// The formulas and structs of airy vis that the CPU and the GPU share.
// docs/vis.md states the conventions.
#ifndef AIRY_VIS_SHARED_H
#define AIRY_VIS_SHARED_H

#ifndef AIRY_BSPLINE_H // kernels get their files as one text
#include "gpu/kernels/bspline.h"
#endif

#define AIRY_VIS_TURN 6.283185307179586

// The sources that a thread takes at once. On the CPU, their working arrays stay in the L2 cache.
#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
enum { AIRY_VIS_BLOCK = 1 };
#else
enum { AIRY_VIS_BLOCK = 144 };
#endif
typedef double airy_vis_row[AIRY_VIS_BLOCK];

// A Jones matrix as reals: [feed x, y][along zenith angle, azimuth][re, im].
enum { AIRY_VIS_JONES = 8 };

typedef struct {
  double x, y, z;
} airy_vis_xyz;

DEVICE airy_vis_xyz airy_vis_xyz_of(double x, double y, double z) {
  airy_vis_xyz v = {x, y, z};
  return v;
}

DEVICE double airy_vis_dot(airy_vis_xyz a, airy_vis_xyz b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

DEVICE airy_vis_xyz airy_vis_blend(double of_a, airy_vis_xyz a, double of_b, airy_vis_xyz b) {
  return airy_vis_xyz_of(of_a * a.x + of_b * b.x, of_a * a.y + of_b * b.y, of_a * a.z + of_b * b.z);
}

DEVICE airy_vis_xyz airy_vis_scaled(double factor, airy_vis_xyz v) {
  return airy_vis_xyz_of(factor * v.x, factor * v.y, factor * v.z);
}

DEVICE airy_vis_xyz airy_vis_cross(airy_vis_xyz a, airy_vis_xyz b) {
  return airy_vis_xyz_of(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

DEVICE double airy_vis_length(airy_vis_xyz v) { return sqrt(airy_vis_dot(v, v)); }

DEVICE airy_vis_xyz airy_vis_unit(airy_vis_xyz v) {
  return airy_vis_scaled(1 / airy_vis_length(v), v);
}

// What takes an ICRS direction to east, north, up at one time.
typedef struct {
  airy_vis_xyz from_sun;     // unit vector
  double potential;          // the Sun's Schwarzschild radius over its distance
  double deflection_limiter; // keeps directions inside the Sun's disc finite
  airy_vis_xyz velocity;     // over the speed of light
  double inverse_lorentz;
  airy_vis_xyz east, north, up; // the rotation's rows
  double lst_rad;
} airy_vis_epoch;

DEVICE airy_vis_xyz airy_vis_to_local(const airy_vis_epoch *at, airy_vis_xyz v) {
  return airy_vis_xyz_of(airy_vis_dot(at->east, v), airy_vis_dot(at->north, v),
                         airy_vis_dot(at->up, v));
}

// ERFA's eraLdsun and eraAb, then the rotation.
DEVICE airy_vis_xyz airy_vis_direction(const airy_vis_epoch *at, airy_vis_xyz icrs) {
  double along = airy_vis_dot(icrs, at->from_sun),
         nearness = airy_vis_dot(icrs, airy_vis_blend(1, icrs, 1, at->from_sun));
  double bend =
      at->potential / (nearness > at->deflection_limiter ? nearness : at->deflection_limiter);
  airy_vis_xyz p = airy_vis_blend(1, icrs, bend, airy_vis_blend(1, at->from_sun, -along, icrs));
  double speed = airy_vis_dot(p, at->velocity), drag = 1 / (1 + at->inverse_lorentz);
  p = airy_vis_blend(at->inverse_lorentz - at->potential * speed, p,
                     1 + speed * drag + at->potential, at->velocity);
  double unit = 1 / sqrt(airy_vis_dot(p, p));
  return airy_vis_to_local(at, airy_vis_xyz_of(unit * p.x, unit * p.y, unit * p.z));
}

typedef struct {
  double sin_zenith, cos_azimuth, sin_azimuth;
} airy_vis_bearing;

DEVICE airy_vis_bearing airy_vis_bearing_of(double east, double north) {
  east += 1e-90; // so that the zenith has azimuth 0
  double radius = sqrt(east * east + north * north), inverse = 1 / radius;
  airy_vis_bearing bearing = {radius, east * inverse, north * inverse};
  return bearing;
}

typedef struct {
  double re, im;
} airy_vis_complex;

DEVICE airy_vis_complex airy_vis_complex_of(double re, double im) {
  airy_vis_complex z = {re, im};
  return z;
}

// exp(2 i chi), where chi is the angle of a source's ICRS north from growing zenith angle.
DEVICE airy_vis_complex airy_vis_twice_chi(const airy_vis_epoch *at, airy_vis_xyz icrs, double up,
                                           airy_vis_bearing b) {
  airy_vis_xyz north = airy_vis_to_local(
      at, airy_vis_xyz_of(-icrs.z * icrs.x, -icrs.z * icrs.y, icrs.x * icrs.x + icrs.y * icrs.y));
  double down = up * (north.x * b.cos_azimuth + north.y * b.sin_azimuth) - north.z * b.sin_zenith;
  double around = north.y * b.cos_azimuth - north.x * b.sin_azimuth;
  double scale = 1 / (down * down + around * around + 1e-300); // north's length drops out
  return airy_vis_complex_of((down * down - around * around) * scale, 2 * down * around * scale);
}

// A Hermitian 2 x 2 matrix: its diagonal, and its upper corner.
typedef struct {
  double first, second, re, im;
} airy_vis_coherency;

// From half of each Stokes parameter. `mirror` is -1 to copy pyuvsim, else 1.
DEVICE airy_vis_coherency airy_vis_coherency_of(double i, double q, double u, double v,
                                                airy_vis_complex twice_chi, double mirror) {
  double along = q * twice_chi.re + u * twice_chi.im, across = q * twice_chi.im - u * twice_chi.re;
  airy_vis_coherency c = {i + along, i - along, mirror * across, -v};
  return c;
}

// One feed's row of a Jones matrix.
typedef struct {
  double re0, im0, re1, im1;
} airy_vis_feed;

DEVICE airy_vis_feed airy_vis_feed_of(double re0, double im0, double re1, double im1) {
  airy_vis_feed feed = {re0, im0, re1, im1};
  return feed;
}

DEVICE airy_vis_feed airy_vis_feed_times(airy_vis_feed j, airy_vis_coherency c) {
  return airy_vis_feed_of(j.re0 * c.first + j.re1 * c.re + j.im1 * c.im,
                          j.im0 * c.first + j.im1 * c.re - j.re1 * c.im,
                          j.re1 * c.second + j.re0 * c.re - j.im0 * c.im,
                          j.im1 * c.second + j.im0 * c.re + j.re0 * c.im);
}

// m k^H
DEVICE airy_vis_complex airy_vis_feed_product(airy_vis_feed m, airy_vis_feed k) {
  return airy_vis_complex_of(m.re0 * k.re0 + m.im0 * k.im0 + m.re1 * k.re1 + m.im1 * k.im1,
                             m.im0 * k.re0 - m.re0 * k.im0 + m.im1 * k.re1 - m.re1 * k.im1);
}

// 2 J1(a) / a is tabulated as B-spline coefficients, from a = 0 in steps of one over this.
#define AIRY_VIS_PATTERN_DENSITY 128
#define AIRY_VIS_PATTERN_REACH 256

// One axis of a gridded beam's coefficients. A cubic takes the places cell to cell + 3, and a line
// the middle two of them.
typedef struct {
  double first_rad, per_rad;
  int64_t samples;
} airy_vis_grid_axis;

// In steps from the first sample, up to one beyond each end.
DEVICE double airy_vis_grid_position(airy_vis_grid_axis axis, double angle) {
  double at = (angle - axis.first_rad) * axis.per_rad, end = (double)axis.samples;
  return at < -1 ? -1 : at > end ? end : at;
}

// Beyond the samples, the first and last cells' polynomials go on.
DEVICE int airy_vis_grid_cell(airy_vis_grid_axis axis, double position) {
  double last = (double)(axis.samples - 2);
  return (int)(position < 0 ? 0 : position < last ? position : last);
}

// `width` is 4 for a cubic and 2 for a line.
DEVICE double airy_vis_grid_weight(int width, int tap, double t) {
  return width == 4 ? airy_bspline_weight(tap, t) : tap ? t : 1 - t;
}

// Into the turn that starts at `wrap_rad`.
DEVICE double airy_vis_wrapped(double azimuth_rad, double wrap_rad) {
  return azimuth_rad - AIRY_VIS_TURN * floor((azimuth_rad - wrap_rad) * (1 / AIRY_VIS_TURN));
}

// Takes a Jones matrix to Ludwig's third basis, given its azimuth, or back with the sine negated.
DEVICE void airy_vis_turn_jones(double *jones, double cosine, double sine) {
  for (int feed = 0; feed < AIRY_VIS_JONES; feed += 4)
    for (int part = feed; part < feed + 2; part++) {
      double first = jones[part], second = jones[part + 2];
      jones[part] = first * cosine - second * sine;
      jones[part + 2] = first * sine + second * cosine;
    }
}

// A ring of HEALPix pixels, from the north pole to the end of the equatorial belt, and the two
// either side of an azimuth (Gorski et al. 2005, section 4).
typedef struct {
  double zenith_rad, fraction; // of the way from the first pixel to the second
  int64_t pixel[2];
} airy_vis_ring_span;

DEVICE airy_vis_ring_span airy_vis_ring_span_at(int64_t nside, int64_t ring, double azimuth_rad) {
  int64_t quarter = ring < nside ? ring : nside, length = 4 * quarter;
  int64_t first = 2 * quarter * (quarter - 1) + (ring - quarter) * length;
  double down = (double)ring / (double)nside, shift = (ring - quarter) % 2 ? 0 : 0.5;
  double at = (azimuth_rad / AIRY_VIS_TURN + 1) * (double)length - shift;
  airy_vis_ring_span span = {acos(ring < nside ? 1 - down * down / 3 : (2 - down) * 2 / 3),
                             at - floor(at),
                             {first + (int64_t)at % length, first + ((int64_t)at + 1) % length}};
  return span;
}

typedef struct {
  int64_t pixel[4];
  double weight[4];
} airy_vis_pixel_stencil;

// HEALPix's bilinear interpolation, above the horizon. The pole has the first ring's mean.
DEVICE airy_vis_pixel_stencil airy_vis_pixel_stencil_at(int64_t nside, double zenith_rad,
                                                        double azimuth_rad) {
  double up = cos(zenith_rad) > 0 ? cos(zenith_rad) : 0;
  int64_t ring = (int64_t)((double)nside * (up > 2 / 3. ? sqrt(3 * (1 - up)) : 2 - 1.5 * up));
  airy_vis_ring_span below = airy_vis_ring_span_at(nside, ring + 1, azimuth_rad);
  airy_vis_ring_span above = ring ? airy_vis_ring_span_at(nside, ring, azimuth_rad) : below;
  double top = ring ? above.zenith_rad : 0, t = (zenith_rad - top) / (below.zenith_rad - top);
  airy_vis_pixel_stencil s;
  for (int k = 0; k < 2; k++) {
    s.pixel[k] = ring ? above.pixel[k] : (below.pixel[k] + 2) % 4;
    s.weight[k] = (1 - t) * (ring ? airy_vis_grid_weight(2, k, above.fraction) : 0.25);
    s.pixel[2 + k] = below.pixel[k];
    s.weight[2 + k] = t * airy_vis_grid_weight(2, k, below.fraction) + (ring ? 0 : s.weight[k]);
  }
  return s;
}

enum { AIRY_VIS_FIXED, AIRY_VIS_ALT_AZ, AIRY_VIS_EQUATORIAL };

// How a beam is held. Zeros leave it in the site's frame.
typedef struct {
  int64_t moved; // it follows the phase centre, or is turned
  int64_t mount;
  double cos_turn, sin_turn; // about its axis, from east towards north
  double least_cosine;       // of the angle from its axis; beyond that a beam that follows is zero
} airy_vis_mounting;

// A job, as the GPU's kernels get it.

// The rows of a batch of risen sources. Their places in the sky are held apart.
enum {
  AIRY_VIS_ROW_EAST,
  AIRY_VIS_ROW_NORTH,
  AIRY_VIS_ROW_UP,
  AIRY_VIS_ROW_ZENITH,
  AIRY_VIS_ROW_AZIMUTH,
  AIRY_VIS_ROW_COS_2CHI,
  AIRY_VIS_ROW_SIN_2CHI,
  AIRY_VIS_BATCH_ROWS
};

// Sources first to first + count of a batch. Kernels go on to `padded`, with sources of no flux.
typedef struct {
  int64_t batch_stride, first, count, padded, stride;
} airy_vis_kernel_block;

// One channel of the sky or of a beam. `start` counts doubles in the buffer of planes.
typedef struct {
  int64_t taps, start[4];
  double weight[4];
  double scale; // of an analytic beam; of a power law, the logarithm of the frequency
} airy_vis_gpu_channel;

typedef struct {
  int64_t sources, stokes, logarithmic_terms, linear_terms;
  double mirror;
} airy_vis_gpu_sky;

enum { AIRY_VIS_GPU_SLOTS = 64 }; // whose phasors one item makes

typedef struct {
  int64_t formula;        // an airy_vis_formula
  int64_t x_north, terms; // of an analytic beam
  int64_t nside;          // of a HEALPix beam, or 0
  int64_t ludwig_basis;   // its planes are in that
  int64_t width;          // of a grid's stencil
  airy_vis_grid_axis zenith, azimuth;
  double wrap_rad;
  int64_t ideal_feeds;
  airy_vis_mounting mounting;
  int64_t elements, first_element; // of a station, among the planes
  airy_vis_xyz antenna_m;          // under a screen
} airy_vis_gpu_beam;

// A pair of beams. Field f is the product in bits 2 f and 2 f + 1.
typedef struct {
  int64_t left_beam, right_beam, fields, products;
} airy_vis_gpu_pairing;

typedef struct {
  airy_vis_gpu_pairing pairing;
  int64_t one, two, sum; // slots, and its place among the complex sums
} airy_vis_gpu_term;

#endif
