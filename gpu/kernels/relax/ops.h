// What airy relax's host code tells its GPU kernels.
#ifndef AIRY_RELAX_OPS_H
#define AIRY_RELAX_OPS_H

// A pass over a level that needs no other node's result. The smoother works in AIRY_Z_DOWN.
enum {
  AIRY_OP_FROM_ZERO, // the first red half-sweep
  AIRY_OP_FROM_LAST, // the last visit's result
  AIRY_OP_PROLONG,
  AIRY_OP_HALF_SWEEP, // into `target`, which is a spare array where there is an odd seam
  AIRY_OP_COPY_BACK,  // from there
  AIRY_OP_RESTRICT,   // over the next level's nodes
  AIRY_OP_FINISH,
  AIRY_OP_DIRECT,
  AIRY_OP_DOT,
  AIRY_OP_ENERGY
};

typedef struct {
  int64_t kind, level, colour, target;
  airy_box box;
  double keep;
} airy_relax_op;

// A 2-D group's tile in local memory, and the rim around what it computes. The smoother's is even.
enum { AIRY_TILE_WIDTH = 64, AIRY_TILE_HEIGHT = 40, AIRY_CYCLE_RIM = 5, AIRY_SWEEP_RIM = 8 };

// Each group leaves a sum and a maximum.
enum { AIRY_MOST_GROUPS = 2048 };

#endif
