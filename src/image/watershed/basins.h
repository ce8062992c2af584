// The basins of one tile, and the passes between them.
//
// Each voxel follows its highest neighbour, until it comes to a peak or a seed. A path that leaves
// the tile is followed on, so all tiles know a basin by one key. Of equal voxels, the earlier is
// the higher. Places are indices into the volume.
#pragma once

#include "image/flow.h"

typedef struct {
  int64_t key;   // the place of its peak, or minus its seed's label
  int64_t first; // the place of its first voxel in the tile
  double peak;   // infinite for a seed
} airy_image_basin;

// The highest pair of neighbours that two basins have in a tile.
typedef struct {
  double low, high;
  int64_t low_at, high_at;
  uint32_t basins[2];
} airy_image_pass;

// Negative if the first comes first, as it is the higher.
static inline int airy_image_pass_order(const airy_image_pass *a, const airy_image_pass *b) {
  if (a->low != b->low) return AIRY_ORDER(b->low, a->low);
  if (a->low_at != b->low_at) return AIRY_ORDER(a->low_at, b->low_at);
  if (a->high != b->high) return AIRY_ORDER(b->high, a->high);
  return AIRY_ORDER(a->high_at, b->high_at);
}

// Two groups stay apart if this holds for both.
static inline bool airy_image_stands_out(double peak, double level, double tolerance, bool seeded) {
  return seeded ? peak == INFINITY : peak - level > tolerance;
}

typedef struct {
  const airy_image_flow *flow;
  const airy_image_step *step; // whose second image, if it has one, holds the seeds
  double above, tolerance;
} airy_image_landscape;

// For values that are floats, or doubles.
typedef struct {
  // Lists the basins in a box, in the order of their first voxels. With `passes` it also lists
  // those that may join any. `out` gets each voxel's basin, from 1, or 0; it is on the host, lies
  // within the box, and may be NULL.
  int (*find)(const airy_image_landscape *land, airy_image_worker *w, airy_box box,
              airy_buffer *basins, airy_buffer *passes, const airy_view *out, airy_err *err);
  // Replaces each value of a view of uint32 with its entry in a table.
  void (*look_up)(const uint32_t *table, const airy_view *view);
} airy_image_basin_kernels;

extern const airy_image_basin_kernels AIRY_LEVEL_TABLES(airy_image_basins_float),
    AIRY_LEVEL_TABLES(airy_image_basins_double);
