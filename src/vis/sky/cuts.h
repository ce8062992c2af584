// One pass over a catalogue's values, to choose the sources that stay and learn what they need.
#pragma once

#include "io/sky/catalog.h"

typedef enum { AIRY_VIS_KEEP_NAN, AIRY_VIS_DROP_ANY_NAN, AIRY_VIS_DROP_ALL_NAN } airy_vis_nan_rule;

// Starts zeroed, for no cuts. Flux cuts apply to Stokes I in every band.
typedef struct {
  bool has_min, has_max, non_negative;
  double min_jy, max_jy;
  airy_vis_nan_rule nan_rule;
} airy_vis_sky_cuts;

typedef struct {
  int64_t count;
  const int64_t *source;    // [count], rising; NULL if all stay
  int stokes;               // 1 if Q, U and V are all zero, else 4
  bool polarised, circular; // by values other than NaN
  bool had_blanks;          // among the pixels that the cuts on flux leave
  int64_t gapped;           // those with NaN in some subbands
  bool gaussians;           // all are; set by airy_vis_keep_by_shape
} airy_vis_kept_sources;

// Collective: ranks share out the bands. Refuses values that stay and are not finite, but
// for gaps in subbands.
int airy_vis_apply_cuts(const airy_comm *comm, const airy_catalog *catalog,
                        const airy_vis_sky_cuts *cuts, airy_pool *pool, airy_vis_kept_sources *kept,
                        airy_err *err);

// Those of the kept sources that are Gaussians, or those that are points. There may be none.
int airy_vis_keep_by_shape(const airy_catalog *catalog, const airy_vis_kept_sources *kept,
                           bool gaussians, airy_pool *pool, airy_vis_kept_sources *own,
                           airy_err *err);

// "FILE:LINE", "FILE: pixel (X, Y)" or "FILE: component N"
airy_err airy_vis_catalog_place(const airy_catalog *catalog, int64_t source);
