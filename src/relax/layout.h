// The levels' sizes, the ranks' tiles, and boxes within them.
#pragma once

#include "relax/job.h"

// Fills in the parts and the levels, but for where their arrays are.
void airy_relax_lay_out(airy_relax_job *job);

// Plans the cycle and places the levels' arrays among the floats, once the contrast is known. The
// finest level is `stored` if k differs between nodes.
void airy_relax_place_arrays(airy_relax_job *job, bool stored);

// The first node of a part along an axis. A pair belongs to the rank that has its first node.
int64_t airy_relax_part_start(const airy_relax_job *job, int level, int axis, int part);

airy_relax_box airy_relax_tile(const airy_relax_level *level);

// The tile and its ghosts, but for so many of the outermost layers. Empty for an idle rank.
airy_relax_box airy_relax_with_ghosts(const airy_relax_level *level, int64_t but_for);

// The box, and the rest of its last pair along each axis.
airy_relax_box airy_relax_with_pairs(const airy_relax_level *level, airy_relax_box box);

// What this rank restricts to: the parents of the pairs that start in its tile.
airy_relax_box airy_relax_parents(const airy_relax_level *level);

static inline int64_t airy_relax_box_side(const airy_relax_box *box, int axis) {
  return box->end[axis] - box->first[axis];
}

static inline int64_t airy_relax_box_rows(const airy_relax_box *box) {
  return airy_relax_box_side(box, AIRY_RELAX_Y) * airy_relax_box_side(box, AIRY_RELAX_Z);
}

static inline int64_t airy_relax_box_nodes(const airy_relax_box *box) {
  return airy_relax_box_side(box, AIRY_RELAX_X) * airy_relax_box_rows(box);
}

// Along an axis that is not split, a rank has all nodes.
static inline bool airy_relax_holds(const airy_relax_level *level, const airy_relax_box *box,
                                    const int64_t node[3]) {
  for (int a = 0; a < 3; a++)
    if (level->axis[a].split && (node[a] < box->first[a] || node[a] >= box->end[a])) return false;
  return true;
}

typedef struct {
  int64_t y, z;
} airy_relax_row;

static inline airy_relax_row airy_relax_box_row(const airy_relax_box *box, int64_t row) {
  int64_t side = airy_relax_box_side(box, AIRY_RELAX_Y);
  return (airy_relax_row){box->first[AIRY_RELAX_Y] + row % side,
                          box->first[AIRY_RELAX_Z] + row / side};
}

// A box cut into pieces of one shape, but for the last along each axis.
typedef struct {
  airy_relax_box box;
  int64_t shape[3], along[3], count;
} airy_relax_pieces;

airy_relax_pieces airy_relax_box_cut(airy_relax_box box, const int64_t shape[3]);

// Into whole rows, of about so many nodes, that follow each other in a file of the whole grid.
airy_relax_pieces airy_relax_cut_rows(const airy_relax_level *level, int64_t nodes);

airy_relax_box airy_relax_pieces_at(const airy_relax_pieces *pieces, int64_t index);

static inline int64_t airy_relax_pieces_most_nodes(const airy_relax_pieces *pieces) {
  return pieces->shape[0] * pieces->shape[1] * pieces->shape[2];
}

// A node's place in a file of the whole grid.
static inline int64_t airy_relax_index(const airy_relax_level *level, int64_t y, int64_t z) {
  return (z * level->axis[AIRY_RELAX_Y].nodes + y) * level->axis[AIRY_RELAX_X].nodes;
}

// The first fixed node from x on, or `length`.
static inline int64_t airy_relax_next_fixed(const uint8_t *free, int64_t x, int64_t length) {
  const uint8_t *found = x < length && free[x] ? memchr(free + x, 0, length - x) : free + x;
  return found ? found - free : length;
}
