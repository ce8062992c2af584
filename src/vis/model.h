// Everything that the sum needs but the times.
#pragma once

#include "vis/beams/beam.h"
#include "vis/field/effects.h"

// A product is 2 * (ant1's feed) + (ant2's feed), where feed x is 0 and y is 1.
enum { AIRY_VIS_XX = 0, AIRY_VIS_XY = 1, AIRY_VIS_YX = 2, AIRY_VIS_YY = 3 };

typedef struct {
  airy_vis_site site;
  int64_t antennas;
  const double *enu_m; // [antenna][3]
  int32_t *beam_of;    // [antenna], set for those in a baseline
  int64_t beams;
  airy_vis_tuned_beam *beam;
  airy_vis_pattern pattern;
  int64_t table_size; // doubles in one plane of each beam that mixes several
  int64_t baselines;
  const int32_t *pairs; // [baseline][2]
  int64_t channels;
  const double *frequency_hz;
  int products, product[4];       // in the output's order
  const double *channel_width_hz; // needed only to smear
  int64_t skies, sources;         // and those of all skies
  airy_vis_sky_model *sky;        // each of points alone or of Gaussians alone
  bool polarised, circular;       // some sky has four Stokes parameters, and V among them
  airy_vis_tracking tracking;
  airy_vis_gains gains;
  airy_vis_ionosphere ionosphere;
  bool pyuvsim_pol_angle;
  bool pixels_as_points; // a map need not resolve the baselines' fringes
  airy_vis_method method;
  double tolerance; // 0 for the precision's own
} airy_vis_model;

static inline airy_vis_xyz airy_vis_antenna_m(const airy_vis_model *model, int64_t antenna) {
  const double *at = model->enu_m + 3 * antenna;
  return airy_vis_xyz_of(at[0], at[1], at[2]);
}

// Half of a channel's width over its frequency; 0 unless channels smear.
static inline double airy_vis_half_band(const airy_vis_model *model, int64_t channel) {
  if (!model->tracking.smears_frequency) return 0;
  return model->channel_width_hz[channel] / (2 * model->frequency_hz[channel]);
}

static inline bool airy_vis_has_screen(const airy_vis_model *model) {
  return model->ionosphere.file.image.path;
}

// Beams that share their planes follow each other. True for all but the first of them.
static inline bool airy_vis_repeats_planes(const airy_vis_model *model, int64_t beam) {
  return beam && model->beam[beam].grid.planes == model->beam[beam - 1].grid.planes;
}

// Checks and copies a caller's arrays, for the products xx, yy, xy and yx.
int airy_vis_model_from_setup(const airy_vis_setup *setup, int threads, const airy_log *log,
                              airy_pool *pool, airy_vis_model *model, airy_err *err);

// The last step of any model, once its beams are built. `kept` has an entry for each catalogue.
int airy_vis_model_add_skies(airy_vis_model *model, int64_t catalogs, const airy_catalog *catalog,
                             const airy_vis_kept_sources *kept, int threads, const airy_log *log,
                             airy_pool *pool, airy_err *err);
