// Antenna beams, readied for a job's channels.
#pragma once

#include "gpu/kernels/vis/shared.h"
#include "io/radio/beamfits.h"
#include "vis/sky/sky.h"

// A Jones matrix as reals: [feed x, y][along zenith angle, azimuth][re, im].
enum { AIRY_VIS_JONES = 8 };

// A Chebyshev beam has its coefficients, scaled to 1 at the zenith, as the one plane.
typedef struct {
  int64_t nside; // of a HEALPix beam, whose planes are [pixel in ring order][AIRY_VIS_JONES]
  airy_vis_grid_axis zenith, azimuth;
  double wrap_rad;    // azimuths are brought into the turn that starts here
  int64_t plane_size; // doubles in [zenith place][azimuth place][AIRY_VIS_JONES]
  int64_t plane_count;
  const double *planes; // [plane][plane_size]
  airy_taps *taps;      // [channel]
} airy_vis_beam_grid;

typedef struct {
  airy_vis_beam given; // without its arrays
  bool scalar;         // all four elements are the same
  bool real;
  airy_vis_beam_grid grid;
} airy_vis_tuned_beam;

// A grid comes from `file`, or from given->efield if that is NULL. Its ranges are in `given`.
// Only its channels within `keep_hz` are used.
int airy_vis_beam_build(const airy_vis_beam *given, const airy_beamfits *file,
                        const double keep_hz[2], const double *frequency_hz, int64_t channels,
                        airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err);

// For a channel: an Airy beam's a over sin(zenith angle), a Gaussian's 1 / (2 sigma^2), or the
// factor on a Chebyshev beam's zenith angle.
double airy_vis_beam_scale(const airy_vis_tuned_beam *beam, double frequency_hz);

// Sums a channel's taps into one plane.
void airy_vis_beam_tabulate(const airy_vis_beam_grid *grid, int64_t channel, double *plane);

// 2 J1(a) / a as B-spline coefficients, as far as the job's widest Airy beam needs them.
typedef struct {
  int64_t count;
  const double *coefficients;
} airy_vis_pattern;

int airy_vis_pattern_build(const airy_vis_tuned_beam *beams, int64_t count,
                           const double *frequency_hz, int64_t channels, airy_pool *pool,
                           airy_vis_pattern *pattern, airy_err *err);

// For beam.c.
int airy_vis_beam_grid_build(const airy_vis_beam *given, const airy_beamfits *file,
                             const double keep_hz[2], const double *frequency_hz, int64_t channels,
                             airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err);
