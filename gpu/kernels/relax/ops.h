// What airy relax's host code tells its GPU kernels.
#ifndef AIRY_RELAX_OPS_H
#define AIRY_RELAX_OPS_H

// A *quad* is four floats in a row of a level, and so four nodes of one colour.
enum { AIRY_RELAX_QUAD = 4 };

// These structs have fields of two widths, in an order that leaves no padding.

// What follows from a node's index along one axis. The kernels look it up, so that periods, radii
// and ghosts cost them nothing. Places count floats along x, and quads along y and z.
typedef struct __attribute__((aligned(16))) {
  int at, near[2]; // its place, and the steps to its neighbours
  int colour;
  float cell[3];
  int parent; // the place on the next level
  double exact_cell[3];
  int beside[2]; // along x, the steps in an array of doubles
} airy_relax_layer;

// A pass over a level that needs no other node's result. The smoother works in AIRY_RELAX_Z_DOWN.
enum {
  AIRY_RELAX_OP_FROM_ZERO, // the first red half-sweep
  AIRY_RELAX_OP_PROLONG,
  AIRY_RELAX_OP_HALF_SWEEP, // into `target`, which is a spare array where there is an odd seam
  AIRY_RELAX_OP_COPY_BACK,  // from there
  AIRY_RELAX_OP_RESTRICT,   // over the next level's rows, into `target`
  AIRY_RELAX_OP_FINISH,
  AIRY_RELAX_OP_DOT,
  AIRY_RELAX_OP_ENERGY,
  AIRY_RELAX_OP_DIRECT,
  AIRY_RELAX_OP_NODES // of a kernel that does one thing
};

// Its items take quads, or for the last two kinds nodes. Each goes along z, through a short column.
typedef struct {
  int64_t bytes_to[AIRY_RELAX_ARRAYS]; // each array, from the first of all floats
  int64_t bytes_to_target;             // which a prolongation reads
  double factor;                       // the entry's scale, keep or length

  int kind, colour;
  uint32_t width, height, columns; // items along x and y, and in all
  int length;                      // a column's planes
  int first_y, first_z, end_z;
  int layers[3]; // where each axis has its index 0 in the table
  int nodes[3], halved[3];
  int half_row, coarse_half_row; // in quads
  int flat, stored, open_x, odd_seam;
  int has_exceptions; // cut nodes, or open ends
  int colour_bits;    // that a sweep of the potential heeds
} airy_relax_op;

// Each group leaves a sum and a maximum.
enum { AIRY_RELAX_MOST_GROUPS = 2048 };

// A group's tile of a 2-D grid in local memory, and the rim that as many sweeps spoil. Between its
// first row and its last, it is cut into strips that are one node wide. Two tiles of doubles
// nearly fill the 48 KiB that any card has.
enum {
  AIRY_RELAX_STRIP = 11,
  AIRY_RELAX_TILE_WIDTH = 64,
  AIRY_RELAX_TILE_HEIGHT = 4 * AIRY_RELAX_STRIP + 2,
  AIRY_RELAX_SWEEP_RIM = 4
};

#endif
