// A level of airy relax's grid and the formulas at one node, for the CPU and the GPU alike.
//
// Arrays are [z][y][x]. A 2-D grid is `flat`: its y lies along z, and it has one node along y.
// Indices are global, and run on past the ends of a periodic axis.
#ifndef AIRY_RELAX_SHARED_H
#define AIRY_RELAX_SHARED_H

#ifndef GLOBAL
#define GLOBAL
#endif

enum { AIRY_RELAX_X, AIRY_RELAX_Y, AIRY_RELAX_Z };
enum { AIRY_RELAX_SIDES = 6 }; // of a node: the low and the high one along each axis

// A level's arrays of floats. AIRY_RELAX_Z_UP is the cycle's result, and on the finest level the
// direction of conjugate gradients. A weight is one over the diagonal, or 0 at a node that takes no
// part. A link leads to the next node, and joins free nodes only.
//
// Their rows hold the even nodes and then the odd ones, so that each half has one colour.
enum {
  AIRY_RELAX_RESIDUAL,
  AIRY_RELAX_Z_DOWN,
  AIRY_RELAX_Z_UP,
  AIRY_RELAX_WEIGHT,
  AIRY_RELAX_LEAK,
  AIRY_RELAX_LINK,
  AIRY_RELAX_ARRAYS = AIRY_RELAX_LINK + 3
};

// The smoother's half-sweeps, each way.
enum { AIRY_RELAX_HALF_SWEEPS = 4 };

// The last red one on the way down covers so many ghost layers, which then need no exchange.
enum { AIRY_RELAX_SMOOTHED_GHOSTS = 2 };

// The coarsest level has at most so many nodes.
enum { AIRY_RELAX_DIRECT_NODES = 64 };

typedef struct {
  int64_t nodes;
  int64_t first, end;     // this rank's
  int64_t ghosts, stride; // layers stored on each side of those, and elements between layers
  int64_t periodic, radial;
  int64_t split;               // among ranks. Otherwise an index wraps, and the ghosts hold zeros.
  int64_t halved;              // the next level pairs its nodes
  double spacing, per_spacing; // in units of the finest level's least
} airy_relax_level_axis;

typedef struct {
  airy_relax_level_axis axis[3];
  int64_t size,
      at[AIRY_RELAX_ARRAYS]; // of one array, and where each starts among all levels' floats
  int64_t flat;
  int64_t stored; // it has links and leaks. Otherwise k is uniform, and they follow from the cells.
  int64_t open_x; // the ends of a row have other links than its middle, and are not fixed
  int64_t odd_seam;         // along some axis, nodes of one colour meet
  int64_t visits;           // for each of the finer level's
  double conductance, load; // the finest level's factors on links and sources
} airy_relax_level;

typedef struct {
  int64_t first[3], end[3];
} airy_relax_box;

// A node's byte in the array of free nodes is 0 if it is fixed, and else has these bits.
enum { AIRY_RELAX_IS_FREE = 1, AIRY_RELAX_IS_CUT = 2 };

// A free node of the finest level that has a surface on or beside one of its links, so that they
// do not follow from its cell and k. Such nodes are listed row by row, in the order of x.
typedef struct {
  double g[AIRY_RELAX_SIDES];
  float share[AIRY_RELAX_SIDES];         // of the link's length that lies before an electrode
  unsigned short wall[AIRY_RELAX_SIDES]; // that electrode, from 1, or 0 to go by the next node
  int x;
} airy_relax_cut_node;

// Adds one of the levels' floats, times a weight, to another. Lists are sorted by the target.
typedef struct {
  int64_t target, source;
  double weight;
} airy_relax_term;

// The term at `first`, and those after it that have its target. Returns the next.
DEVICE int64_t airy_relax_add_terms(GLOBAL const airy_relax_term *terms, int64_t first, int64_t end,
                                    GLOBAL float *floats) {
  int64_t target = terms[first].target, i = first;
  double sum = floats[target];
  for (; i < end && terms[i].target == target; i++)
    sum += terms[i].weight * floats[terms[i].source];
  floats[target] = (float)sum;
  return i;
}

DEVICE int64_t airy_relax_wrap(const airy_relax_level_axis *axis, int64_t i) {
  if (!axis->periodic || (i >= 0 && i < axis->nodes)) return i;
  int rest = (int)i % (int)axis->nodes; // NOLINT(clang-analyzer-core.DivideZero): never 0
  return rest < 0 ? rest + axis->nodes : rest;
}

DEVICE int64_t airy_relax_place(const airy_relax_level_axis *axis, int64_t i) {
  return ((axis->split ? i - axis->first : airy_relax_wrap(axis, i)) + axis->ghosts) * axis->stride;
}

DEVICE int64_t airy_relax_node(const airy_relax_level *level, int64_t x, int64_t y, int64_t z) {
  return airy_relax_wrap(&level->axis[AIRY_RELAX_X], x) +
         airy_relax_place(&level->axis[AIRY_RELAX_Y], y) +
         airy_relax_place(&level->axis[AIRY_RELAX_Z], z);
}

// Elements to the neighbours along one axis.
DEVICE void airy_relax_axis_steps(const airy_relax_level_axis *axis, int64_t i, int64_t *step) {
  int64_t here = airy_relax_wrap(axis, i), wraps = axis->periodic && !axis->split;
  step[0] = (wraps && here == 0 ? axis->nodes - 1 : -1) * axis->stride;
  step[1] = (wraps && here == axis->nodes - 1 ? 1 - axis->nodes : 1) * axis->stride;
}

DEVICE void airy_relax_steps(const airy_relax_level *level, int64_t x, int64_t y, int64_t z,
                             int64_t *step) {
  airy_relax_axis_steps(&level->axis[AIRY_RELAX_X], x, step);
  airy_relax_axis_steps(&level->axis[AIRY_RELAX_Y], y, step + 2);
  airy_relax_axis_steps(&level->axis[AIRY_RELAX_Z], z, step + 4);
}

// Places in the arrays of floats. A row is padded, so that the slot before the odd half
// has no link.
DEVICE int64_t airy_relax_x_slot(const airy_relax_level *level, int64_t x) {
  x = airy_relax_wrap(&level->axis[AIRY_RELAX_X], x);
  return (x >> 1) + (x & 1) * (level->axis[AIRY_RELAX_Y].stride / 2);
}

DEVICE int64_t airy_relax_slot(const airy_relax_level *level, int64_t x, int64_t y, int64_t z) {
  return airy_relax_x_slot(level, x) + airy_relax_node(level, 0, y, z);
}

DEVICE void airy_relax_slot_steps(const airy_relax_level *level, int64_t x, int64_t y, int64_t z,
                                  int64_t *step) {
  airy_relax_steps(level, x, y, z, step);
  step[0] = airy_relax_x_slot(level, x - 1) - airy_relax_x_slot(level, x);
  step[1] = airy_relax_x_slot(level, x + 1) - airy_relax_x_slot(level, x);
}

// The index on the next level.
DEVICE int64_t airy_relax_parent(const airy_relax_level_axis *axis, int64_t i) {
  if (!axis->halved) return i;
  if (axis->nodes == 2) return 0;
  if (i >= 0 && i < axis->nodes) return i >> 1;
  int64_t here = airy_relax_wrap(axis, i);
  return (int)(i - here) / (int)axis->nodes * ((axis->nodes + 1) >> 1) + (here >> 1);
}

// A node's colour is the exclusive or of these. The low bit tells red from black. The high one
// parts the two ends of an odd period, which SOR must not update at once, or it diverges.
DEVICE int airy_relax_axis_colour(const airy_relax_level_axis *axis, int64_t i) {
  i = airy_relax_wrap(axis, i);
  return (int)(i & 1) | (axis->periodic && i == axis->nodes - 1 && !(i & 1) ? 2 : 0);
}

DEVICE int airy_relax_colour(const airy_relax_level *level, int64_t x, int64_t y, int64_t z) {
  return airy_relax_axis_colour(&level->axis[AIRY_RELAX_X], x) ^
         airy_relax_axis_colour(&level->axis[AIRY_RELAX_Y], y) ^
         airy_relax_axis_colour(&level->axis[AIRY_RELAX_Z], z);
}

// The box with a margin, as far as there are nodes. With `ghosts_only`, not around whole axes.
DEVICE airy_relax_box airy_relax_grown(const airy_relax_level *level, airy_relax_box box,
                                       int64_t margin, int ghosts_only) {
  for (int a = 0; a < 3; a++) {
    const airy_relax_level_axis *axis = &level->axis[a];
    box.first[a] -= margin;
    box.end[a] += margin;
    if (axis->periodic && (axis->split || !ghosts_only)) continue;
    if (box.first[a] < 0) box.first[a] = 0;
    if (box.end[a] > axis->nodes) box.end[a] = axis->nodes;
  }
  return box;
}

// A cell along one axis is its width, and its two faces over the spacing. A radial one is a ring.
// Links, where k is 1, are products of these. The last function returns the cell's volume.
// NOLINTBEGIN(bugprone-macro-parentheses): a type, and a declaration
#define AIRY_RELAX_CELL_FORMULAS(real)                                                           \
  DEVICE void airy_relax_cell_##real(const airy_relax_level_axis *axis, int64_t i, real *cell) { \
    const real pi = (real)3.14159265358979323846, h = (real)axis->spacing;                       \
    real low = axis->periodic || i > 0, high = axis->periodic || i < axis->nodes - 1;            \
    cell[0] = axis->nodes > 1 ? h * (low + high) / 2 : 1;                                        \
    cell[1] = low * (real)axis->per_spacing, cell[2] = high * (real)axis->per_spacing;           \
    if (!axis->radial) return;                                                                   \
    real inner = (real)i - low / 2, outer = (real)i + high / 2;                                  \
    cell[0] *= pi * h * (inner + outer);                                                         \
    cell[1] = low * 2 * pi * inner, cell[2] = high * 2 * pi * outer;                             \
  }                                                                                              \
  DEVICE void airy_relax_links_of_cells_##real(const real *x, const real *y, const real *z,      \
                                               real *g) {                                        \
    for (int side = 0; side < 2; side++) {                                                       \
      g[side] = x[1 + side] * (y[0] * z[0]);                                                     \
      g[2 + side] = y[1 + side] * (x[0] * z[0]);                                                 \
      g[4 + side] = z[1 + side] * (x[0] * y[0]);                                                 \
    }                                                                                            \
  }                                                                                              \
  DEVICE real airy_relax_cell_links_##real(const airy_relax_level *level, int64_t x, int64_t y,  \
                                           int64_t z, real *g) {                                 \
    real cx[3], cy[3], cz[3];                                                                    \
    airy_relax_cell_##real(&level->axis[AIRY_RELAX_X], x, cx);                                   \
    airy_relax_cell_##real(&level->axis[AIRY_RELAX_Y], y, cy);                                   \
    airy_relax_cell_##real(&level->axis[AIRY_RELAX_Z], z, cz);                                   \
    airy_relax_links_of_cells_##real(cx, cy, cz, g);                                             \
    return cx[0] * cy[0] * cz[0];                                                                \
  }
AIRY_RELAX_CELL_FORMULAS(float)
AIRY_RELAX_CELL_FORMULAS(double)

#define AIRY_RELAX_EACH_SIDE(flat, side)              \
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) \
    if (!(flat) || (side) / 2 != AIRY_RELAX_Y)
// NOLINTEND(bugprone-macro-parentheses)

// Puts k into a free node's links. `resistivity` is 1 / k there, and 0 at fixed nodes.
DEVICE void airy_relax_weigh_links(int flat, double conductance, GLOBAL const double *resistivity,
                                   const int64_t *step, double *g) {
  double own = *resistivity;
  AIRY_RELAX_EACH_SIDE(flat, side) {
    double other = resistivity[step[side]];
    g[side] = g[side] * (2 * conductance) / (own + (other > 0 ? other : own));
  }
}

// `floats` has been moved to the node.
DEVICE void airy_relax_stored_links(int flat, const int64_t *at, GLOBAL const float *floats,
                                    const int64_t *step, float *g) {
  AIRY_RELAX_EACH_SIDE(flat, side)
  g[side] = floats[at[AIRY_RELAX_LINK + side / 2] + (side % 2 ? 0 : step[side])];
}

#define AIRY_RELAX_OVER_SIDES(flat, TERM, ...)                  \
  ((flat) ? (TERM(0, __VA_ARGS__) + TERM(1, __VA_ARGS__)) +     \
                (TERM(4, __VA_ARGS__) + TERM(5, __VA_ARGS__))   \
          : (TERM(0, __VA_ARGS__) + TERM(1, __VA_ARGS__)) +     \
                (TERM(4, __VA_ARGS__) + TERM(5, __VA_ARGS__)) + \
                (TERM(2, __VA_ARGS__) + TERM(3, __VA_ARGS__)))
#define AIRY_RELAX_LINK_TERM(side, g) (g)[side]
#define AIRY_RELAX_FLUX_TERM(side, g, v, step) ((g)[side] * ((v)[(step)[side]] - *(v)))
#define AIRY_RELAX_PULL_TERM(side, g, v, step) ((g)[side] * (v)[(step)[side]])
#define AIRY_RELAX_MEAN_TERM(side, v, step) (v)[(step)[side]]

#define AIRY_RELAX_DIAGONAL(flat, g) AIRY_RELAX_OVER_SIDES(flat, AIRY_RELAX_LINK_TERM, g)

// With the right side, and over the diagonal, a node's value in Gauss-Seidel.
#define AIRY_RELAX_PULL(flat, g, v, step) \
  AIRY_RELAX_OVER_SIDES(flat, AIRY_RELAX_PULL_TERM, g, v, step)

// What flows into a node. It is formed from differences, as a rounded diagonal would act as a leak.
#define AIRY_RELAX_FLUX(flat, g, v, step) \
  AIRY_RELAX_OVER_SIDES(flat, AIRY_RELAX_FLUX_TERM, g, v, step)

// The listed node at this x of a stored row. `rows` has each row's start in the list.
DEVICE int64_t airy_relax_cut_in_row(GLOBAL const int64_t *rows,
                                     GLOBAL const airy_relax_cut_node *nodes, int64_t row, int x) {
  int64_t low = rows[row], high = rows[row + 1];
  while (high - low > 1) {
    int64_t middle = (low + high) / 2;
    if (nodes[middle].x <= x)
      low = middle;
    else
      high = middle;
  }
  return low;
}

// A cut node's links for the cycle. Returns its leak, which those that end on a wall become.
DEVICE float airy_relax_cut_links(GLOBAL const airy_relax_cut_node *node, float *g) {
  float leak = 0;
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
    float link = (float)node->g[side];
    g[side] = node->wall[side] ? 0 : link;
    leak += node->wall[side] ? link : 0;
  }
  return leak;
}

// The potential where a cut node's link ends. `walls` has the electrodes'.
#define AIRY_RELAX_CUT_END(side, node, walls, v, step) \
  ((node)->wall[side] ? (walls)[(node)->wall[side]] : (v)[(step)[side]])
#define AIRY_RELAX_CUT_TERM(side, node, walls, v, step) \
  ((node)->g[side] * (AIRY_RELAX_CUT_END(side, node, walls, v, step) - *(v)))
#define AIRY_RELAX_CUT_FLUX(flat, node, walls, v, step) \
  AIRY_RELAX_OVER_SIDES(flat, AIRY_RELAX_CUT_TERM, node, walls, v, step)

// The neighbours' mean, in the order of a plain script: east + west + north + south.
#define AIRY_RELAX_MEAN(real, flat, v, step)                                                 \
  ((flat) ? ((v)[(step)[1]] + (v)[(step)[0]] + (v)[(step)[5]] + (v)[(step)[4]]) * (real)0.25 \
          : AIRY_RELAX_OVER_SIDES(0, AIRY_RELAX_MEAN_TERM, v, step) * (real)(1. / 6))

#endif
