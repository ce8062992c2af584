// The matrix path and the NUFFT path: one algorithm each, over a table of steps for each kind of
// device.
#pragma once

#include "vis/job.h"

// Where the algorithm stands in one piece of a tile.
typedef struct {
  const airy_vis_job *job;
  const airy_vis_model *model;
  airy_worker *worker;
  airy_vis_tile tile;
  const double *input; // what is streamed for the tile
  double *result;
  int64_t time, channel; // within the tile
  airy_vis_epoch epoch;
  airy_vis_pointing pointing;
  double integration_s;
  const airy_vis_sky_model *sky;
  const airy_vis_scheme *scheme; // the job's own, or its direct sum
  int64_t next;          // the part of the catalogue to take next; it steps by the number of pieces
  int64_t block, blocks; // of the batch

  // Where a NUFFT stands.
  airy_vis_box box;
  airy_vis_nufft_grid grid;
  airy_vis_nufft_sweep sweep;
  const airy_vis_group *group;
  airy_vis_nufft_pass pass;
} airy_vis_piece;

static inline double airy_vis_piece_hz(const airy_vis_piece *p) {
  return p->model->frequency_hz[p->tile.first_channel + p->channel];
}

airy_vis_smear airy_vis_piece_smear(const airy_vis_piece *p);

typedef int airy_vis_step(airy_vis_piece *, airy_err *);

struct airy_vis_steps {
  // Fills in the plan's bytes for a worker, and on a device.
  void (*measure)(const airy_vis_job *, airy_plan *);
  int (*equip)(const airy_vis_job *, airy_worker *, airy_err *);

  airy_vis_step *begin; // with a result of zeros
  // Fills a batch with risen sources from `next` on. `blocks` is 0 once there are no more.
  airy_vis_step *rise;
  airy_vis_step *beams; // a block's J and J C, for each beam
  // A block's exp(2 pi i x.s / wavelength), for each slot. A GPU folds in what it can of the beams.
  airy_vis_step *phasors;

  // By baseline, by beam and by antenna. Each adds the block to the sums.
  airy_vis_step *add_dots;
  int (*add_panel)(airy_vis_piece *, const airy_vis_group *, airy_err *);
  airy_vis_step *add_by_antenna;
  airy_vis_step *add_directly; // which finds its own phasors

  // By NUFFT.
  airy_vis_step *lay_grid;  // for the channel and the batch
  airy_vis_step *keep_rows; // the batch's, of the group's fields
  airy_vis_step *spread;    // the batch's, for the pass
  airy_vis_step *transform; // the grid's FFT, read into the group's sums

  airy_vis_step *collect; // adds the sums to this time and channel, and clears them
  airy_vis_step *end;     // leaves the tile in `result`
};

extern const airy_vis_steps airy_vis_on_cpu, airy_vis_on_gpu;

// The `run` of airy_vis_work.
int airy_vis_run(const void *self, airy_worker *worker, int64_t unit, int64_t index,
                 const void *input, void *result, airy_err *err);
