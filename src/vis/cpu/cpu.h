// What a CPU's worker holds, for the steps in cpu.c and for those of the beams in beams.c.
#pragma once

#include "vis/steps.h"

// Arrays of a complex number for each slot and each source of a block.
typedef enum { PHASORS, LEFT_OPERAND, RIGHT_X, RIGHT_Y, OPERANDS } operand_kind;

typedef struct {
  airy_vis_block *batch;
  airy_vis_block *seen, *centre; // a block in a mount's frame, and the phase centre as a block
  airy_vis_row *directions, *coherency, *rows;
  airy_vis_matrices *jones, *weighted; // [beam]: J, and J C
  airy_vis_mix flux, *grid;            // of the current channel, and [beam]
  double *scale, *station_gain;        // [beam]
  double *tables;                      // [channel of the tile][beam that needs one][plane]
  int64_t *tabulated;                  // [channel of the tile], the one that is there plus 1
  char *operand[OPERANDS];
  double *sums;
  airy_vis_row *kept_rows; // [block][row of the group], for a NUFFT
  airy_vis_nufft_work nufft;
  airy_vis_end *ends;                                 // [slot], for the direct sum
  airy_vis_matrices *weighted_ends, *unweighted_ends; // the same, with each one's beam folded in
} cpu_scratch;

static inline cpu_scratch *cpu_scratch_of(const airy_vis_piece *p) { return p->worker->scratch; }

static inline const airy_vis_block *block_of(const airy_vis_piece *p) {
  return &cpu_scratch_of(p)->batch[p->block];
}

static inline bool reads_radians(const airy_vis_tuned_beam *beam) {
  return !beam->analytic || !beam->analytic->skips_zenith_rad;
}

airy_vis_step airy_vis_cpu_beams;
