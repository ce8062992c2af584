// Everything that the sum needs but the times.
#pragma once

#include "vis/beams/beam.h"
#include "vis/sky/earth.h"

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
  int products, product[4]; // in the output's order
  airy_vis_sky_model sky;
  bool pyuvsim_pol_angle;
  bool pixels_as_points; // a map need not resolve the baselines' fringes
  airy_vis_method method;
  double tolerance; // 0 for the precision's own
} airy_vis_model;

// Checks and copies a caller's arrays, for the products xx, yy, xy and yx.
int airy_vis_model_from_setup(const airy_vis_setup *setup, int threads, const airy_log *log,
                              airy_pool *pool, airy_vis_model *model, airy_err *err);

// The last step of any model, once its beams are built.
int airy_vis_model_add_sky(airy_vis_model *model, const airy_catalog *catalog,
                           const airy_vis_kept_sources *kept, int threads, const airy_log *log,
                           airy_pool *pool, airy_err *err);
