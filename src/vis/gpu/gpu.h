// What a GPU's worker holds, for the steps in gpu.c and those of the NUFFT in nufft.c.
#pragma once

#include "vis/gpu/resident.h"
#include "vis/steps.h"

enum {
  COUNT_RISEN,
  PACK_RISEN,
  FIND_JONES,
  FIND_PHASORS,
  WEIGH_PHASORS,
  MODULATE_PHASORS,
  ADD_DOTS,
  FIND_ENDS,
  ADD_PAIRS,
  COLLECT,
  KEEP_ROWS,
  FIND_BINS,
  COUNT_DIGITS,
  SUM_COUNTS,
  MOVE_ENTRIES,
  FIND_STARTS,
  SPREAD_TILES,
  ADD_SPLITS,
  READ_MODES,
  KERNELS
};

// A worker's buffers.
enum {
  RANKS,
  COUNTS,
  TOTAL,
  BATCH,
  SOURCE_OF,
  INPUT,
  MATRICES,
  LEFT,
  RIGHT, // the phasors, or by antenna their product with the beams
  SUMS,
  TILE,
  ENDS, // of the direct sum
  DIRECT_SUMS,
  KEPT_ROWS,
  POSITION,
  ENTRIES,
  SPARE_ENTRIES,
  DIGIT_COUNTS,
  DIGIT_TOTALS,
  STARTS,
  CELLS,
  BUFFERS
};

typedef struct {
  airy_kernel kernel[KERNELS];
  airy_buf buf[BUFFERS];
  airy_fft *fft;
  void *pinned;   // the tile on its way back; before that, the count of risen sources
  int64_t loaded; // the first channel of the planes in INPUT, plus 1
  int64_t risen;
} scratch;

static inline scratch *scratch_of(const airy_vis_piece *p) { return p->worker->scratch; }

static inline int64_t batch_sources(const airy_vis_job *job) {
  return job->choices[AIRY_VIS_BATCH_BLOCKS] * job->choices[AIRY_VIS_BLOCK_SOURCES];
}

#define OWN(which) AIRY_BUF(scratch_of(p)->buf[which])
#define RESIDENT(which) AIRY_BUF(p->job->resident->buf[which])
#define OF_SKY(which) AIRY_BUF(p->job->resident->sky[p->sky - p->model->sky][which])
#define OF_SCHEME(which) \
  AIRY_BUF(              \
      (p->scheme == &p->job->direct ? p->job->resident->direct : p->job->resident->scheme)[which])
#define LAUNCH(which, grid, ...)                                                                  \
  airy_gpu_launch(p->worker->stream, &scratch_of(p)->kernel[which], grid, AIRY_ARGS(__VA_ARGS__), \
                  err)

// Sources along the first axis. The kernels stride over rows, so any number of groups will do.
static inline airy_grid grid_of(int64_t sources, int64_t row_groups) {
  return (airy_grid){.items = {sources, airy_min(row_groups, AIRY_MOST_GROUPS_YZ), 1}};
}

airy_vis_gpu_sample airy_vis_gpu_sample_of(const airy_vis_piece *p);

// The arguments from which a kernel finds sources' coherencies and Jones matrices.
#define SKY_AND_BEAMS(block, sample)                                                              \
  AIRY_VALUE(block), AIRY_VALUE(sample), OWN(BATCH), OWN(SOURCE_OF), AIRY_BUF(*sky_planes_of(p)), \
      OF_SKY(AIRY_VIS_ON_SPECTRA), RESIDENT(AIRY_VIS_ON_BEAMS),                                   \
      RESIDENT(AIRY_VIS_ON_BEAM_CHANNELS), RESIDENT(AIRY_VIS_ON_BEAM_PLANES),                     \
      RESIDENT(AIRY_VIS_ON_PATTERN), OWN(INPUT)

static inline const airy_buf *sky_planes_of(const airy_vis_piece *p) {
  return p->sky->streamed ? &scratch_of(p)->buf[INPUT]
                          : &p->job->resident->sky[p->sky - p->model->sky][AIRY_VIS_ON_SKY_PLANES];
}

// The buffers from KEPT_ROWS on. The sort's kernels run in groups of `sorting_group`.
void airy_vis_nufft_gpu_sizes(const airy_vis_job *job, int64_t sorting_group,
                              int64_t bytes[BUFFERS]);

static inline int64_t sorting_group_of(const scratch *s) {
  return airy_min((int64_t)s->kernel[COUNT_DIGITS].group, (int64_t)s->kernel[MOVE_ENTRIES].group);
}

airy_vis_step airy_vis_nufft_gpu_lay_grid, airy_vis_nufft_gpu_keep_rows, airy_vis_nufft_gpu_spread,
    airy_vis_nufft_gpu_transform;
