// The sky as the kernels want it: ICRS unit vectors, and each channel as a sum of a few planes.
#pragma once

#include "num/spline.h"
#include "vis/sky/cuts.h"
#include "vis/sky/outline.h"

#define AIRY_VIS_LIGHT_SPEED 299792458.0
#define AIRY_VIS_SAME_FREQUENCY_HZ 1.0

typedef struct {
  int64_t sources;
  const int64_t *order; // [source], its place in the catalogue; NULL for the same
  double *xyz[3];
  bool by_place; // neighbours in memory are neighbours on the sky
  int stokes;    // 1 if Q, U and V are all zero, else 4
  bool circular;
  double (*twice_psi)[2]; // [source][cos, sin], to turn Q and U as they are read; or NULL
  airy_taps *taps;        // [channel], with weights that give Jy
  int64_t plane_count;
  const double *planes; // [plane][stokes][source]; NULL if streamed

  // With x a channel over a source's own frequency, its planes are multiplied by
  // exp(a0 ln x + a1 ln^2 x + ...) + b0 (x - 1) + b1 (x - 1)^2 + ...
  int64_t logarithmic_terms, linear_terms;
  double *spectra; // [ln of that frequency, each a, each b][source]; or NULL

  double *shapes; // [AIRY_VIS_SHAPE_ROWS][source] for Gaussians; NULL for points
  airy_vis_outline outline;
  double risen; // the sources that the plan expects above the horizon

  // A `full` spectrum stays in its file, and taps give its bands.
  const airy_catalog *streamed;
} airy_vis_sky_model;

static inline int64_t airy_vis_spectra_rows(const airy_vis_sky_model *sky) {
  return sky->spectra ? 1 + sky->logarithmic_terms + sky->linear_terms : 0;
}

// Arrays live in the pool. A streamed sky borrows the catalogue and kept->source.
// `by_place` sorts point sources so that neighbours on the sky are neighbours in memory.
// `icrs_north` takes a galactic catalogue's Q and U as counted from ICRS north already.
int airy_vis_sky_build(const airy_catalog *catalog, const airy_vis_kept_sources *kept,
                       const double *frequency_hz, int64_t channels, bool by_place, bool icrs_north,
                       int threads, airy_pool *pool, airy_vis_sky_model *sky, airy_err *err);

// A channel's taps: into the planes that were loaded from `first_loaded` on, if the sky is
// streamed.
static inline airy_taps airy_vis_sky_taps(const airy_vis_sky_model *sky, int64_t first_loaded,
                                          int64_t channel) {
  airy_taps taps = sky->taps[channel];
  if (sky->streamed) taps.index[0] = channel - first_loaded;
  return taps;
}

// The room that airy_vis_sky_load needs; 0 unless the sky is streamed.
int64_t airy_vis_sky_load_bytes(const airy_vis_sky_model *sky, int64_t channels);

// Fills planes[channel - first][stokes][source] of a streamed sky.
int airy_vis_sky_load(const airy_vis_sky_model *sky, int64_t first, int64_t channels,
                      double *planes, airy_err *err);
