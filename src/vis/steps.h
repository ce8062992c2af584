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
  const double *input; // a streamed sky's planes for the tile
  double *result;
  int64_t time, channel; // within the tile
  airy_vis_epoch epoch;
  int64_t next;          // the part of the catalogue to take next; it steps by the number of pieces
  int64_t block, blocks; // of the batch

  // Where a NUFFT stands.
  airy_vis_nufft_grid grid;
  const airy_vis_group *group;
  airy_vis_nufft_pass pass;
} airy_vis_piece;

// Arrays of a complex number for each slot and each source of a block.
typedef enum {
  AIRY_VIS_PHASORS,
  AIRY_VIS_LEFT,
  AIRY_VIS_RIGHT_X,
  AIRY_VIS_RIGHT_Y,
  AIRY_VIS_OPERANDS
} airy_vis_operand;

typedef int airy_vis_step(airy_vis_piece *, airy_err *);

struct airy_vis_steps {
  // Fills in the plan's bytes for a worker, and on a device.
  void (*measure)(const airy_vis_job *, airy_plan *);
  int (*equip)(const airy_vis_job *, airy_worker *, airy_err *);

  airy_vis_step *begin; // with a result of zeros
  // Fills a batch with risen sources from `next` on. `blocks` is 0 once there are no more.
  airy_vis_step *rise;
  airy_vis_step *beams;   // a block's J and J C, for each beam, or at least those of `group`
  airy_vis_step *phasors; // a block's exp(2 pi i x.s / wavelength), for each slot

  // By baseline, by beam, and the two steps by antenna. All but `modulate` add to the sums.
  airy_vis_step *add_dots;
  int (*add_panel)(airy_vis_piece *, const airy_vis_group *, airy_err *);
  // Folds one element of each slot's J C, for the left operand, or J, into its phasors.
  int (*modulate)(airy_vis_piece *, int element, airy_vis_operand, airy_err *);
  int (*add_field)(airy_vis_piece *, const airy_vis_group *, int field, airy_vis_operand right,
                   airy_err *);

  // By NUFFT.
  airy_vis_step *lay_grid;  // for the channel and the batch
  airy_vis_step *keep_rows; // a block's, of the group's fields
  airy_vis_step *spread;    // the batch's, for the pass
  airy_vis_step *transform; // the grid's FFT, read into the group's sums

  airy_vis_step *collect; // adds the sums to this time and channel, and clears them
  airy_vis_step *end;     // leaves the tile in `result`
};

extern const airy_vis_steps airy_vis_on_cpu, airy_vis_on_gpu;

// The `run` of airy_vis_work.
int airy_vis_run(const void *self, airy_worker *worker, int64_t unit, int64_t index,
                 const void *input, void *result, airy_err *err);
