// The NUFFT path's geometry: windows, grids and passes.
//
// Sources are spread on a grid over the array's plane, which is Fourier transformed. A lattice's
// baselines are modes of that grid (type 1). Others are read between the modes by a second window
// (type 3). Heights off the plane give each baseline a factor exp(2 pi i height s_up / wavelength),
// which is interpolated between Chebyshev nodes in s_up. Each node is a layer: a transform of its
// own, with sources weighted by its Lagrange polynomial. All that is spread stays real.
//
// A sky of one field needs only a grid the size of its box, whose middle is taken out as a phase.
// A sinc is the mean of exp(i x t) over t from -1 to 1, so a smeared baseline is read at
// Gauss-Legendre nodes along its steps in frequency and in time.
#pragma once

#include "gpu/kernels/vis/nufft.h"
#include "vis/sky/box.h"

// How a NUFFT takes the skies that cover only one field. State files store these numbers.
typedef enum {
  AIRY_VIS_NO_BOXES,   // as it takes any other
  AIRY_VIS_BOXES,      // each in its box
  AIRY_VIS_ONLY_BOXES, // the same, and the other skies are summed directly
  AIRY_VIS_BOX_RULES
} airy_vis_box_rule;

// What a grid is laid for.
typedef struct {
  airy_vis_box box;
  double frequency_hz;
  double half_band;    // half of the channel's width over its frequency; 0 unless it smears
  airy_vis_xyz spin;   // as airy_vis_half_spin gives it
  airy_vis_xyz centre; // as airy_vis_phase_centre does
} airy_vis_nufft_sample;

typedef struct {
  double tolerance;
  airy_vis_box_rule rule;
  airy_vis_nufft_sample widest; // no time or channel of any sky needs more
  airy_vis_box *usual;          // [sky], for the cost model
  airy_vis_footprint footprint;
  airy_kaiser spreading, reading; // `reading` is one cell wide on a lattice
  bool coarse_sizes;              // few sizes of FFT, as a GPU's plans are slow to make
  int most_rows;                  // of any group
  int64_t groups_with[AIRY_VIS_MOST_ROWS + 1]; // by their number of rows
  int64_t terms_with[AIRY_VIS_MOST_ROWS + 1];  // by their group's number of rows
  const airy_kaiser_taps *taps;                // [spreading, reading], once fitted
} airy_vis_nufft_plan;

static inline bool airy_vis_nufft_takes(airy_vis_box_rule rule, const airy_vis_sky_model *sky) {
  return !sky->shapes && (rule != AIRY_VIS_ONLY_BOXES || sky->outline.points);
}

typedef struct {
  double tolerance;
  airy_vis_box_rule rule;
  bool coarse_sizes;
  int64_t times;
  const double *utc_jd;
  double longest_integration_s;
} airy_vis_nufft_order;

// Finds the footprint of a scheme with terms. The windows are still to be set.
int airy_vis_nufft_build(const airy_vis_model *model, const airy_vis_scheme *scheme,
                         const airy_vis_nufft_order *order, airy_pool *pool,
                         airy_vis_nufft_plan *nufft, airy_err *err);

airy_vis_box airy_vis_nufft_box(const airy_vis_nufft_plan *nufft, const airy_vis_model *model,
                                const airy_vis_sky_model *sky, const airy_vis_epoch *epoch);

// False if windows of these widths cannot reach the tolerance.
bool airy_vis_nufft_set_windows(airy_vis_nufft_plan *nufft, int spreading_width, int reading_width);

int airy_vis_nufft_fit_taps(airy_vis_nufft_plan *nufft, airy_pool *pool, airy_err *err);

// No size shrinks as the frequency, the box or the smearing grows.
airy_vis_nufft_grid airy_vis_nufft_grid_for(const airy_vis_nufft_plan *nufft,
                                            const airy_vis_nufft_sample *sample);

// The number of times that each term is read.
int64_t airy_vis_nufft_nodes(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_sample *sample);

airy_vis_nufft_sweep airy_vis_nufft_sweep_for(const airy_vis_nufft_plan *nufft,
                                              const airy_vis_nufft_sample *sample);

static inline int64_t airy_vis_nufft_passes(const airy_vis_nufft_grid *grid, int rows) {
  return (grid->layers * rows + AIRY_VIS_NUFFT_LANES - 1) / AIRY_VIS_NUFFT_LANES;
}

// The reals in a cell of the grid, for a pass that has up to this many lanes left.
static inline int airy_vis_nufft_cell_reals(int64_t lanes) {
  return lanes > 2 ? AIRY_VIS_NUFFT_LANES : (int)lanes;
}

airy_vis_nufft_pass airy_vis_nufft_pass_of(const airy_vis_nufft_grid *grid,
                                           const airy_vis_fields *fields, int64_t index);
