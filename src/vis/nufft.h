// The NUFFT path's geometry: windows, grids and passes.
//
// Sources are spread on a grid over the array's plane, which is Fourier transformed. A lattice's
// baselines are modes of that grid (type 1). Others are read between the modes by a second window
// (type 3). Heights off the plane give each baseline a factor exp(2 pi i height s_up / wavelength),
// which is interpolated between Chebyshev nodes in s_up. Each node is a layer: a transform of its
// own, with sources weighted by its Lagrange polynomial. All that is spread stays real.
#pragma once

#include "gpu/kernels/vis/nufft.h"
#include "vis/footprint.h"

typedef struct {
  double tolerance, top_hz;
  airy_vis_footprint footprint;
  airy_kaiser spreading, reading; // `reading` is one cell wide on a lattice
  bool coarse_sizes;              // few sizes of FFT, as a GPU's plans are slow to make
  int most_rows;                  // of any group
  int64_t groups_with[AIRY_VIS_MOST_ROWS + 1]; // by their number of rows
  int64_t terms_with[AIRY_VIS_MOST_ROWS + 1];  // by their group's number of rows
  const airy_kaiser_taps *taps;                // [spreading, reading], once fitted
} airy_vis_nufft_plan;

// Finds the footprint of a scheme with terms. The windows are still to be set.
int airy_vis_nufft_build(const airy_vis_model *model, const airy_vis_scheme *scheme,
                         double tolerance, bool coarse_sizes, airy_pool *pool,
                         airy_vis_nufft_plan *nufft, airy_err *err);

// False if windows of these widths cannot reach the tolerance.
bool airy_vis_nufft_set_windows(airy_vis_nufft_plan *nufft, int spreading_width, int reading_width);

int airy_vis_nufft_fit_taps(airy_vis_nufft_plan *nufft, airy_pool *pool, airy_err *err);

// No size shrinks as the frequency rises.
airy_vis_nufft_grid airy_vis_nufft_grid_at(const airy_vis_nufft_plan *nufft, double frequency_hz);

static inline int64_t airy_vis_nufft_passes(const airy_vis_nufft_grid *grid, int rows) {
  return (grid->layers * rows + AIRY_VIS_NUFFT_LANES - 1) / AIRY_VIS_NUFFT_LANES;
}

// The reals in a cell of the grid, for a pass that has up to this many lanes left.
static inline int airy_vis_nufft_cell_reals(int64_t lanes) {
  return lanes > 2 ? AIRY_VIS_NUFFT_LANES : (int)lanes;
}

airy_vis_nufft_pass airy_vis_nufft_pass_of(const airy_vis_nufft_grid *grid,
                                           const airy_vis_fields *fields, int64_t index);
