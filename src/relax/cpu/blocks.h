// The CPU's kernels, which are compiled for each CPU level. Each works on one block of a tile.
//
// A block is a strip along x, whose width follows from the grid alone, times any rows and planes.
// Nodes come out the same in any block, and sums are rounded once for each row of a strip.
#pragma once

#include "relax/kernels.h"

typedef struct {
  const airy_relax_job *job;
  const airy_relax_level *level;
  double factor; // the entry's scale, keep or length
  bool from_zero, tallies;
  int stages;
} airy_relax_block_task;

typedef struct {
  airy_relax_box box; // along x, in whole row steps
  void *scratch;
  airy_relax_tally tally;
} airy_relax_block;

typedef void airy_relax_block_kernel(const airy_relax_block_task *task, airy_relax_block *block);

typedef struct {
  airy_relax_block_kernel *residual, *dot, *energy, *step;
} airy_relax_gradient_kernels;

typedef struct {
  airy_relax_block_kernel *descend, *ascend;
} airy_relax_cycle_kernels;

extern const airy_relax_gradient_kernels AIRY_LEVEL_TABLES(airy_relax_gradients);
extern const airy_relax_cycle_kernels AIRY_LEVEL_TABLES(airy_relax_cycle);
extern airy_relax_block_kernel AIRY_LEVEL_TABLES(airy_relax_sweep_double);
extern airy_relax_block_kernel AIRY_LEVEL_TABLES(airy_relax_sweep_float);

// The smoother and the sweeps are wavefronts: their stages pass over a block together, each a plane
// behind the last, and each over a box one node smaller. Stages reach so far beyond the block.
enum { AIRY_RELAX_CYCLE_REACH = AIRY_RELAX_HALF_SWEEPS + 1 };

// The planes that they keep in scratch. The smoother has a ring of z, one of weights, copies for a
// seam and room for its tables. The sweeps have a ring of the potential, and one of colours, and a
// row for the cut nodes.
enum { AIRY_RELAX_CYCLE_PLANES = 2 * (AIRY_RELAX_CYCLE_REACH + 2) + AIRY_RELAX_CYCLE_REACH + 3 };

// A stage of 2-D sweeps takes so many rows at a time. A 3-D plane fills L1 by itself.
enum { AIRY_RELAX_MOST_FRONTS = 4 };
static inline int64_t airy_relax_sweep_fronts(const airy_relax_level *level) {
  return level->flat ? AIRY_RELAX_MOST_FRONTS : 1;
}

static inline int64_t airy_relax_sweep_planes(int64_t stages, int64_t fronts, bool cut) {
  return (2 * stages + fronts) + (stages + fronts) + 1 + cut;
}

// Rows there have a margin of one row step on each side, which no reach exceeds, and a gap.
static inline int64_t airy_relax_wave_pitch(int64_t width) {
  return width + INT64_C(3) * AIRY_RELAX_ROW_STEP;
}
