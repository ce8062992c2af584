// What airy relax's host code tells its GPU kernels.
#ifndef AIRY_RELAX_OPS_H
#define AIRY_RELAX_OPS_H

// A pass over a level that needs no other node's result. The smoother works in AIRY_RELAX_Z_DOWN.
enum {
  AIRY_RELAX_OP_FROM_ZERO, // the first red half-sweep
  AIRY_RELAX_OP_FROM_LAST, // the last visit's result
  AIRY_RELAX_OP_PROLONG,
  AIRY_RELAX_OP_HALF_SWEEP, // into `target`, which is a spare array where there is an odd seam
  AIRY_RELAX_OP_COPY_BACK,  // from there
  AIRY_RELAX_OP_RESTRICT,   // over the next level's nodes
  AIRY_RELAX_OP_FINISH,
  AIRY_RELAX_OP_DIRECT,
  AIRY_RELAX_OP_DOT,
  AIRY_RELAX_OP_ENERGY
};

DEVICE int airy_relax_op_starts(int64_t kind) {
  return kind == AIRY_RELAX_OP_FROM_ZERO || kind == AIRY_RELAX_OP_FROM_LAST ||
         kind == AIRY_RELAX_OP_PROLONG;
}

DEVICE int airy_relax_op_sweeps(int64_t kind) {
  return kind == AIRY_RELAX_OP_HALF_SWEEP || kind == AIRY_RELAX_OP_COPY_BACK;
}

typedef struct {
  int64_t kind, level, colour, target;
  airy_relax_box box;
  double keep;
} airy_relax_op;

// A 2-D group's tile in local memory, and the rim around what it computes. The smoother's is even.
enum {
  AIRY_RELAX_TILE_WIDTH = 64,
  AIRY_RELAX_TILE_HEIGHT = 40,
  AIRY_RELAX_CYCLE_RIM = 5,
  AIRY_RELAX_SWEEP_RIM = 8
};

// Each group leaves a sum and a maximum.
enum { AIRY_RELAX_MOST_GROUPS = 2048 };

#endif
