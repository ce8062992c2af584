// The NUFFT path on the CPU, always in double precision.
#pragma once

#include "core/base.h"
#include "num/fft.h"
#include "run/worker.h"
#include "vis/cpu/kernels.h"
#include "vis/nufft.h"

typedef struct {
  airy_vis_nufft_reading at;
  int64_t term; // within its group
} airy_vis_nufft_reader;

// A worker's arrays, each large enough for the top channel.
typedef struct {
  airy_vis_nufft_grid grid; // of the current channel
  // [second axis][first axis][lane]. A line is then replaced by its modes, from -reading.width on.
  double *cells;
  double *from, *to; // [lane][size][re, im], for an FFT
  double *ring;      // [column % reading.width][mode][lane][re, im], the last columns transformed
  // [axis][cell]: its place in the FFT, and the reading window's correction.
  int32_t *place[2];
  double *correction[2];
  airy_vis_nufft_reader *readers; // of a group's terms, by the first column that they read
  int64_t reader_count, *column_start;
  airy_fft *fft;
} airy_vis_nufft_work;

static inline int64_t airy_vis_nufft_columns(const airy_vis_nufft_grid *grid) {
  return grid->reading.width + grid->axis[0].reach + 1;
}

// In doubles. Whole cache lines, and an odd number of them, so that a column spreads over the
// cache.
static inline int64_t airy_vis_nufft_line_stride(const airy_vis_nufft_grid *grid, int reals) {
  int64_t cells = airy_max(grid->axis[0].cells, 2 * airy_vis_nufft_columns(grid));
  return ((airy_div_up(cells * reals, 8) + 2) | 1) * 8;
}

// In doubles, and an odd number of cache lines. The ring's columns are read some way past their
// last mode.
static inline int64_t airy_vis_nufft_ring_stride(const airy_vis_nufft_grid *grid, int reals) {
  return ((airy_div_up((2 * grid->axis[1].reach + 1) * 2 * reals, 8) + 4) | 1) * 8;
}

// Makes all of `work` but its `fft`, which the caller makes and frees.
int airy_vis_nufft_work_create(const airy_vis_nufft_plan *nufft, const airy_vis_scheme *scheme,
                               airy_pool *pool, airy_vis_nufft_work *work, airy_err *err);

// Before each channel, group and pass.
void airy_vis_nufft_lay_grid(const airy_vis_nufft_grid *grid, airy_vis_nufft_work *work);
void airy_vis_nufft_sort_terms(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_sweep *sweep,
                               const airy_vis_group *group, airy_vis_nufft_work *work);
void airy_vis_nufft_clear(const airy_vis_nufft_pass *pass, airy_vis_nufft_work *work);

typedef struct {
  // Adds a block of sources, with their `rows`, to the cells.
  void (*spread)(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_pass *pass,
                 const airy_vis_block *block, const airy_vis_row *rows, airy_vis_nufft_work *work);
  // Transforms the cells, which it spoils, and adds to a group's sums. It may be abandoned.
  int (*transform)(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_pass *pass,
                   const airy_worker *worker, airy_vis_nufft_work *work, double *sums,
                   airy_err *err);
} airy_vis_nufft_kernels;

extern const airy_vis_nufft_kernels AIRY_LEVEL_TABLES(airy_vis_nufft);
