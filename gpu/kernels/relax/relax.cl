// airy relax's kernels. A launch has at most AIRY_RELAX_MOST_GROUPS groups, which stride over the
// work.

#define INDEX(x, z) ((z)*AIRY_RELAX_TILE_WIDTH + (x))
enum { TILE_NODES = AIRY_RELAX_TILE_WIDTH * AIRY_RELAX_TILE_HEIGHT, LONGEST_COLUMN = 8 };

typedef struct {
  double sum, most;
} tally;

DEVICE void leave_tally(tally own, IN_LOCAL double *room, GLOBAL double *tallies) {
  int64_t me = LID(0);
  room[me] = own.sum;
  room[MOST_GROUP + me] = own.most;
  for (int64_t active = LSIZE(0) / 2; active > 0; active /= 2) {
    BARRIER();
    if (me < active) {
      room[me] += room[me + active];
      room[MOST_GROUP + me] = fmax(room[MOST_GROUP + me], room[MOST_GROUP + me + active]);
    }
  }
  if (me == 0) {
    tallies[2 * GROUP(0)] = room[0];
    tallies[2 * GROUP(0) + 1] = room[MOST_GROUP];
  }
}

// An item takes a short column along z, which shares its divisions and its work on x and y.
typedef struct {
  int64_t width, height, length, count;
} columns;

DEVICE columns columns_of(airy_relax_box box) {
  columns c = {box.end[0] - box.first[0], box.end[1] - box.first[1], 1, 0};
  int64_t depth = box.end[2] - box.first[2];
  while (c.length < LONGEST_COLUMN &&
         2 * c.length * GROUPS(0) * LSIZE(0) <= c.width * c.height * depth)
    c.length *= 2;
  c.count = c.width * c.height * ((depth + c.length - 1) / c.length);
  return c;
}

#define EACH_NODE(box, x, y, z)                                                       \
  columns c = columns_of(box);                                                        \
  for (int64_t column = ITEM(0); column < c.count; column += GROUPS(0) * LSIZE(0))    \
    for (int64_t row = column / c.width, x = (box).first[0] + column - row * c.width, \
                 slab = row / c.height, y = (box).first[1] + row - slab * c.height,   \
                 z = (box).first[2] + slab * c.length, past = z + c.length;           \
         z < past && z < (box).end[2]; z++)

// Which nodes of the finest level are free, and the list of those that are cut.
typedef struct {
  GLOBAL const unsigned char *is_free;
  GLOBAL const int64_t *cut_rows;
  GLOBAL const airy_relax_cut_node *cut_nodes;
} node_marks;

#define MARK_PARAMETERS                                                \
  GLOBAL const unsigned char *is_free, GLOBAL const int64_t *cut_rows, \
      GLOBAL const airy_relax_cut_node *cut_nodes
#define TAKE_MARKS node_marks marks = {is_free, cut_rows, cut_nodes}

DEVICE GLOBAL const airy_relax_cut_node *cut_node_at(const airy_relax_level *level,
                                                     node_marks marks, int64_t at) {
  return marks.cut_nodes + airy_relax_cut_index(level, marks.cut_rows, marks.cut_nodes, at);
}

// One node's equation, in floats. A stored level's leak is read only where it is needed.
typedef struct {
  int64_t slot, step[AIRY_RELAX_SIDES];
  float g[AIRY_RELAX_SIDES], weight, r, leak;
} equation;

DEVICE equation equation_at(const airy_relax_level *level, GLOBAL const float *floats,
                            node_marks marks, int64_t x, int64_t y, int64_t z) {
  equation e;
  e.slot = airy_relax_slot(level, x, y, z);
  e.r = floats[level->at[AIRY_RELAX_RESIDUAL] + e.slot];
  e.leak = 0;
  airy_relax_slot_steps(level, x, y, z, e.step);
  if (level->stored) {
    e.g[2] = e.g[3] = 0;
    airy_relax_stored_links((int)level->flat, level->at, floats + e.slot, e.step, e.g);
    e.weight = floats[level->at[AIRY_RELAX_WEIGHT] + e.slot];
  } else {
    int64_t at = airy_relax_node(level, x, y, z);
    int mark = marks.is_free[at];
    airy_relax_cell_links_float(level, x, y, z, e.g);
    if (mark & AIRY_RELAX_IS_CUT) e.leak = airy_relax_cut_links(cut_node_at(level, marks, at), e.g);
    e.weight = mark ? 1 / (AIRY_RELAX_DIAGONAL(level->flat, e.g) + e.leak) : 0;
  }
  return e;
}

DEVICE float leak_at(const airy_relax_level *level, GLOBAL const float *floats, const equation *e) {
  return level->stored ? floats[level->at[AIRY_RELAX_LEAK] + e->slot] : e->leak;
}

#define RELAXED(level, e, v, step) \
  ((e).weight * ((e).r + AIRY_RELAX_PULL((level)->flat, (e).g, v, step)))
#define INFLOW(level, floats, e, v, step) \
  (AIRY_RELAX_FLUX((level)->flat, (e).g, v, step) - leak_at(level, floats, &(e)) * *(v))

// What the smoother starts from.
DEVICE float first_value(int64_t kind, const airy_relax_level *level,
                         const airy_relax_level *coarse, GLOBAL const float *floats,
                         node_marks marks, int64_t x, int64_t y, int64_t z) {
  if (kind == AIRY_RELAX_OP_FROM_LAST)
    return floats[level->at[AIRY_RELAX_Z_UP] + airy_relax_slot(level, x, y, z)];
  equation e = equation_at(level, floats, marks, x, y, z);
  if (kind == AIRY_RELAX_OP_FROM_ZERO)
    return airy_relax_colour(level, x, y, z) & 1 ? 0 : e.weight * e.r;
  int64_t parent = airy_relax_slot(coarse, airy_relax_parent(&level->axis[AIRY_RELAX_X], x),
                                   airy_relax_parent(&level->axis[AIRY_RELAX_Y], y),
                                   airy_relax_parent(&level->axis[AIRY_RELAX_Z], z));
  return e.weight > 0 ? floats[level->at[AIRY_RELAX_Z_DOWN] + e.slot] +
                            floats[coarse->at[AIRY_RELAX_Z_UP] + parent]
                      : 0;
}

DEVICE void finish_node(const airy_relax_level *level, GLOBAL float *floats, int64_t slot,
                        float value, float keep, tally *t) {
  GLOBAL float *kept = floats + level->at[AIRY_RELAX_Z_UP] + slot;
  float direction = keep == 0 ? value : value + keep * *kept;
  *kept = direction;
  t->sum += floats[level->at[AIRY_RELAX_RESIDUAL] + slot] * direction;
  t->most = fmax(t->most, (double)fabs(value));
}

DEVICE void sweep_half(const airy_relax_op *op, const airy_relax_level *level, GLOBAL float *floats,
                       node_marks marks) {
  airy_relax_box pairs = op->box;
  pairs.end[0] = (pairs.end[0] + 1) / 2;
  EACH_NODE(pairs, pair, y, z) {
    int64_t x = 2 * pair + ((op->colour ^ airy_relax_colour(level, 0, y, z)) & 1);
    if (x >= op->box.end[0]) continue;
    equation e = equation_at(level, floats, marks, x, y, z);
    GLOBAL float *v = floats + level->at[AIRY_RELAX_Z_DOWN] + e.slot,
                 *target = floats + op->target + e.slot;
    if (op->kind == AIRY_RELAX_OP_COPY_BACK)
      *v = *target;
    else
      *target = RELAXED(level, e, v, e.step);
  }
}

DEVICE void restrict_defect(const airy_relax_op *op, const airy_relax_level *level,
                            const airy_relax_level *coarse, GLOBAL float *floats, node_marks marks,
                            tally *t) {
  const int64_t halved[3] = {level->axis[0].halved, level->axis[1].halved, level->axis[2].halved};
  EACH_NODE(op->box, px, py, pz) {
    float sum = 0;
    _Pragma("unroll 1") for (int child = 0; child < 8; child++) {
      int64_t dx = child & 1, dy = child >> 1 & 1, dz = child >> 2;
      int64_t x = (px << halved[0]) + dx, y = (py << halved[1]) + dy, z = (pz << halved[2]) + dz;
      if (dx > halved[0] || dy > halved[1] || dz > halved[2] || x >= level->axis[0].nodes ||
          y >= level->axis[1].nodes || z >= level->axis[2].nodes)
        continue;
      equation e = equation_at(level, floats, marks, x, y, z);
      GLOBAL const float *v = floats + level->at[AIRY_RELAX_Z_DOWN] + e.slot;
      float defect = e.weight > 0 ? e.r + INFLOW(level, floats, e, v, e.step) : 0;
      sum += defect;
      t->sum += *v * (e.r + defect);
    }
    floats[coarse->at[AIRY_RELAX_RESIDUAL] + airy_relax_slot(coarse, px, py, pz)] = sum;
  }
}

DEVICE float solve_directly(const airy_relax_level *level, GLOBAL const float *floats,
                            GLOBAL const double *inverse, int64_t x, int64_t y, int64_t z) {
  int64_t nx = level->axis[0].nodes, ny = level->axis[1].nodes, nz = level->axis[2].nodes;
  double sum = 0;
  inverse += (z * ny + y) * nx + x;
  for (int64_t k = 0; k < nz; k++)
    for (int64_t j = 0; j < ny; j++)
      for (int64_t i = 0; i < nx; i++, inverse += nx * ny * nz)
        sum += *inverse * floats[level->at[AIRY_RELAX_RESIDUAL] + airy_relax_slot(level, i, j, k)];
  return (float)sum;
}

DEVICE void start_smoother(const airy_relax_op *op, const airy_relax_level *level,
                           const airy_relax_level *coarse, GLOBAL float *floats, node_marks marks) {
  EACH_NODE(op->box, x, y, z) {
    floats[level->at[AIRY_RELAX_Z_DOWN] + airy_relax_slot(level, x, y, z)] =
        first_value(op->kind, level, coarse, floats, marks, x, y, z);
  }
}

DEVICE void finish_smoother(const airy_relax_op *op, const airy_relax_level *level,
                            GLOBAL float *floats, tally *t) {
  EACH_NODE(op->box, x, y, z) {
    int64_t slot = airy_relax_slot(level, x, y, z);
    finish_node(level, floats, slot, floats[level->at[AIRY_RELAX_Z_DOWN] + slot], (float)op->keep,
                t);
  }
}

DEVICE void sum_products(const airy_relax_op *op, const airy_relax_level *level,
                         GLOBAL const float *floats, node_marks marks, tally *t) {
  EACH_NODE(op->box, x, y, z) {
    equation e = equation_at(level, floats, marks, x, y, z);
    GLOBAL const float *v = floats + level->at[AIRY_RELAX_Z_UP] + e.slot;
    t->sum += *v * (op->kind == AIRY_RELAX_OP_DOT ? e.r : -INFLOW(level, floats, e, v, e.step));
  }
}

// These take one list of arguments. Apart, each needs far fewer registers than all together.
#define OP_PARAMETERS                                                                      \
  airy_relax_op op, airy_relax_level level, airy_relax_level coarse, GLOBAL float *floats, \
      MARK_PARAMETERS, GLOBAL double *tallies

KERNEL start_nodes(OP_PARAMETERS) {
  TAKE_MARKS;
  start_smoother(&op, &level, &coarse, floats, marks);
}

KERNEL sweep_nodes(OP_PARAMETERS) {
  TAKE_MARKS;
  sweep_half(&op, &level, floats, marks);
}

KERNEL restrict_nodes(OP_PARAMETERS) {
  LOCAL double room[2 * MOST_GROUP];
  tally t = {0, 0};
  TAKE_MARKS;
  restrict_defect(&op, &level, &coarse, floats, marks, &t);
  leave_tally(t, room, tallies);
}

KERNEL tally_nodes(OP_PARAMETERS) {
  LOCAL double room[2 * MOST_GROUP];
  tally t = {0, 0};
  TAKE_MARKS;
  if (op.kind == AIRY_RELAX_OP_FINISH)
    finish_smoother(&op, &level, floats, &t);
  else
    sum_products(&op, &level, floats, marks, &t);
  leave_tally(t, room, tallies);
}

DEVICE void run_op(airy_relax_op op, GLOBAL const airy_relax_level *levels, GLOBAL float *floats,
                   GLOBAL const double *inverse) {
  airy_relax_level level = levels[op.level], coarse = levels[op.level + 1];
  tally unused = {0, 0};
  node_marks none = {0, 0, 0};
  level.stored = 1; // as all but the finest are, which spares the compiler the rest
  if (airy_relax_op_starts(op.kind)) start_smoother(&op, &level, &coarse, floats, none);
  if (airy_relax_op_sweeps(op.kind)) sweep_half(&op, &level, floats, none);
  if (op.kind == AIRY_RELAX_OP_RESTRICT)
    restrict_defect(&op, &level, &coarse, floats, none, &unused);
  if (op.kind == AIRY_RELAX_OP_FINISH) finish_smoother(&op, &level, floats, &unused);
  if (op.kind != AIRY_RELAX_OP_DIRECT) return;
  EACH_NODE(op.box, x, y, z) {
    floats[level.at[AIRY_RELAX_Z_UP] + airy_relax_slot(&level, x, y, z)] =
        solve_directly(&level, floats, inverse, x, y, z);
  }
}

// Launches would bound the smallest levels, so one group does all of their part of a cycle.
KERNEL run_ops(GLOBAL const airy_relax_op *ops, int64_t count,
               GLOBAL const airy_relax_level *levels, GLOBAL float *floats,
               GLOBAL const double *inverse) {
  for (int64_t i = 0; i < count; i++) {
    run_op(ops[i], levels, floats, inverse);
    GLOBAL_BARRIER();
  }
}

// A 2-D box in tiles, whose insides start at even nodes.
typedef struct {
  int64_t width, height, across, count, first_z;
} tiling;

DEVICE tiling tiles_of(airy_relax_box box, int64_t rim) {
  tiling t = {AIRY_RELAX_TILE_WIDTH - 2 * rim, AIRY_RELAX_TILE_HEIGHT - 2 * rim, 0, 0,
              box.first[2] - (box.first[2] & 1)};
  t.across = (box.end[0] + t.width - 1) / t.width;
  t.count = t.across * ((box.end[2] - t.first_z + t.height - 1) / t.height);
  return t;
}

DEVICE int holds(airy_relax_box box, int64_t x, int64_t z) {
  return x >= box.first[0] && x < box.end[0] && z >= box.first[2] && z < box.end[2];
}

// A tile's inside, within the box.
DEVICE airy_relax_box inside_of(tiling t, int64_t tile, airy_relax_box box) {
  airy_relax_box inside = {{tile % t.across * t.width, 0, t.first_z + tile / t.across * t.height},
                           {0, 1, 0}};
  inside.end[0] = inside.first[0] + t.width < box.end[0] ? inside.first[0] + t.width : box.end[0];
  inside.end[2] = inside.first[2] + t.height < box.end[2] ? inside.first[2] + t.height : box.end[2];
  if (inside.first[2] < box.first[2]) inside.first[2] = box.first[2];
  return inside;
}

#define EACH_TILE_NODE(inside, rim, i, x, z)                                                \
  for (int64_t i = LID(0), x, z; x = (inside).first[0] - (rim) + i % AIRY_RELAX_TILE_WIDTH, \
               z = (inside).first[2] - (rim) + i / AIRY_RELAX_TILE_WIDTH, i < TILE_NODES;   \
       i += LSIZE(0))

// All the stages of a 2-D level's way down or up, as `op` begins it. Its box takes in the last
// pair.
KERNEL smooth_tiles(OP_PARAMETERS) {
  LOCAL float values[2 * TILE_NODES];
  LOCAL double room[2 * MOST_GROUP];
  const int64_t near[AIRY_RELAX_SIDES] = {
      -1, 1, 0, 0, -AIRY_RELAX_TILE_WIDTH, AIRY_RELAX_TILE_WIDTH};
  TAKE_MARKS;
  level.flat = 1; // so that the compiler knows
  int down = op.kind != AIRY_RELAX_OP_PROLONG,
      reach = AIRY_RELAX_HALF_SWEEPS + (op.kind == AIRY_RELAX_OP_FROM_LAST);
  tiling t = tiles_of(op.box, AIRY_RELAX_CYCLE_RIM);
  tally sums = {0, 0};
  for (int64_t tile = GROUP(0); tile < t.count; tile += GROUPS(0)) {
    airy_relax_box inside = inside_of(t, tile, op.box);
    for (int stage = 0; stage <= reach; stage++) {
      airy_relax_box box = airy_relax_grown(&level, inside, reach - stage, 0);
      IN_LOCAL float *in = values + (stage + 1) % 2 * TILE_NODES,
                     *out = values + stage % 2 * TILE_NODES;
      int defect = down && stage == reach;
      EACH_TILE_NODE(inside, AIRY_RELAX_CYCLE_RIM, i, x, z) {
        float value = stage ? in[i] : 0;
        if (holds(box, x, z) && !stage) {
          value = first_value(op.kind, &level, &coarse, floats, marks, x, 0, z);
        } else if (holds(box, x, z) &&
                   (defect || (airy_relax_colour(&level, x, 0, z) & 1) == (reach - stage) % 2)) {
          equation e = equation_at(&level, floats, marks, x, 0, z);
          value = !defect        ? RELAXED(&level, e, in + i, near)
                  : e.weight > 0 ? e.r + INFLOW(&level, floats, e, in + i, near)
                                 : 0;
          if (defect && z < level.axis[AIRY_RELAX_Z].end) {
            floats[level.at[AIRY_RELAX_Z_DOWN] + e.slot] = in[i];
            sums.sum += in[i] * (e.r + value);
          }
        }
        out[i] = defect && !holds(box, x, z) ? 0 : value;
      }
      BARRIER();
    }
    IN_LOCAL const float *last = values + reach % 2 * TILE_NODES;
    int64_t hx = level.axis[AIRY_RELAX_X].halved, hz = level.axis[AIRY_RELAX_Z].halved;
    EACH_TILE_NODE(inside, AIRY_RELAX_CYCLE_RIM, i, x, z) {
      if (!holds(inside, x, z)) continue;
      if (!down)
        finish_node(&level, floats, airy_relax_slot(&level, x, 0, z), last[i], (float)op.keep,
                    &sums);
      else if (!(x & hx) && !(z & hz))
        floats[coarse.at[AIRY_RELAX_RESIDUAL] + airy_relax_slot(&coarse, x >> hx, 0, z >> hz)] =
            last[i] + (hx ? last[i + 1] : 0) +
            (hz ? last[i + INDEX(0, 1)] + (hx ? last[i + INDEX(1, 1)] : 0) : 0);
    }
    BARRIER();
  }
  leave_tally(sums, room, tallies);
}

// A free node's links and b - A u, in doubles. Absent arrays stand for a uniform k and no source.
DEVICE double true_defect(const airy_relax_level *level, GLOBAL const double *u,
                          GLOBAL const double *resistivity, GLOBAL const double *source,
                          int64_t sourced, node_marks marks, GLOBAL const double *walls, int64_t x,
                          int64_t y, int64_t z, double *g) {
  int64_t at = airy_relax_node(level, x, y, z), step[AIRY_RELAX_SIDES];
  airy_relax_steps(level, x, y, z, step);
  double volume = airy_relax_cell_links_double(level, x, y, z, g);
  double load = sourced ? level->load * volume * source[at] : 0;
  if (marks.is_free[at] & AIRY_RELAX_IS_CUT) {
    GLOBAL const airy_relax_cut_node *cut = cut_node_at(level, marks, at);
    for (int side = 0; side < AIRY_RELAX_SIDES; side++) g[side] = cut->g[side];
    return load + AIRY_RELAX_CUT_FLUX(level->flat, cut, walls, u + at, step);
  }
  if (level->stored)
    airy_relax_weigh_links((int)level->flat, level->conductance, resistivity + at, step, g);
  return load + AIRY_RELAX_FLUX(level->flat, g, u + at, step);
}

KERNEL find_residual(airy_relax_level level, airy_relax_box box, GLOBAL const double *u,
                     GLOBAL const double *resistivity, GLOBAL const double *source, int64_t sourced,
                     MARK_PARAMETERS, GLOBAL const double *walls, double scale,
                     GLOBAL float *floats, GLOBAL double *tallies) {
  LOCAL double room[2 * MOST_GROUP];
  tally t = {0, 0};
  TAKE_MARKS;
  EACH_NODE(box, x, y, z) {
    double g[AIRY_RELAX_SIDES];
    float r = marks.is_free[airy_relax_node(&level, x, y, z)]
                  ? (float)(scale * true_defect(&level, u, resistivity, source, sourced, marks,
                                                walls, x, y, z, g))
                  : 0;
    floats[level.at[AIRY_RELAX_RESIDUAL] + airy_relax_slot(&level, x, y, z)] = r;
    t.sum += r * r;
  }
  leave_tally(t, room, tallies);
}

KERNEL take_step(airy_relax_level level, airy_relax_box box, GLOBAL const float *floats,
                 double length, GLOBAL double *u) {
  EACH_NODE(box, x, y, z) {
    float p = floats[level.at[AIRY_RELAX_Z_UP] + airy_relax_slot(&level, x, y, z)];
    if (p != 0) u[airy_relax_node(&level, x, y, z)] += length * p;
  }
}

// One sweep of the nodes whose colour, under `bits`, is `colour`.
KERNEL sweep_once(airy_relax_level level, airy_relax_box box, GLOBAL const double *u,
                  GLOBAL const double *resistivity, GLOBAL const double *source, int64_t sourced,
                  MARK_PARAMETERS, GLOBAL const double *walls, double omega, int64_t bits,
                  int64_t colour, GLOBAL double *next) {
  TAKE_MARKS;
  EACH_NODE(box, x, y, z) {
    int64_t at = airy_relax_node(&level, x, y, z);
    double g[AIRY_RELAX_SIDES], value = u[at];
    if (marks.is_free[at] && (airy_relax_colour(&level, x, y, z) & bits) == colour) {
      double defect =
          true_defect(&level, u, resistivity, source, sourced, marks, walls, x, y, z, g);
      value += omega / AIRY_RELAX_DIAGONAL(level.flat, g) * defect;
    }
    next[at] = value;
  }
}

// Up to AIRY_RELAX_SWEEP_RIM such sweeps of a plain 2-D grid, from colour 0. A node's mark is its
// colour plus 1 if it is free, and has a bit for each side past which the grid is mirrored.
KERNEL sweep_tiles(airy_relax_level level, airy_relax_box box, GLOBAL const double *u,
                   GLOBAL const unsigned char *is_free, double omega, int64_t bits, int64_t stages,
                   GLOBAL double *next) {
  LOCAL REAL values[2 * TILE_NODES];
  LOCAL unsigned char marks[TILE_NODES];
  const airy_relax_level_axis *ax = &level.axis[AIRY_RELAX_X], *az = &level.axis[AIRY_RELAX_Z];
  tiling t = tiles_of(box, AIRY_RELAX_SWEEP_RIM);
  for (int64_t tile = GROUP(0); tile < t.count; tile += GROUPS(0)) {
    airy_relax_box inside = inside_of(t, tile, box),
                   loaded = airy_relax_grown(&level, inside, stages, 0);
    airy_relax_box swept = airy_relax_grown(&level, inside, stages - 1, 0);
    EACH_TILE_NODE(inside, AIRY_RELAX_SWEEP_RIM, i, x, z) {
      int mark = holds(swept, x, z) && is_free[airy_relax_node(&level, x, 0, z)]
                     ? (int)(airy_relax_colour(&level, x, 0, z) & bits) + 1
                     : 0;
      if (!ax->periodic) mark |= (x == 0) << 3 | (x == ax->nodes - 1) << 4;
      if (!az->periodic) mark |= (z == 0) << 5 | (z == az->nodes - 1) << 6;
      marks[i] = (unsigned char)mark;
      values[i] = holds(loaded, x, z) ? (REAL)u[airy_relax_node(&level, x, 0, z)] : 0;
    }
    for (int stage = 0; stage < stages; stage++) {
      BARRIER();
      IN_LOCAL REAL *in = values + stage % 2 * TILE_NODES,
                    *out = values + (stage + 1) % 2 * TILE_NODES;
      for (int i = (int)LID(0); i < TILE_NODES; i += (int)LSIZE(0)) {
        int mark = marks[i], row = AIRY_RELAX_TILE_WIDTH;
        const int near[AIRY_RELAX_SIDES] = {mark & 8 ? 1 : -1,      mark & 16 ? -1 : 1,    0, 0,
                                            mark & 32 ? row : -row, mark & 64 ? -row : row};
        REAL value = in[i];
        if ((mark & 7) == (stage & bits) + 1) {
          REAL mean = AIRY_RELAX_MEAN(REAL, 1, in + i, near);
          value = bits ? value + (REAL)omega * (mean - value) : mean;
        }
        out[i] = value;
      }
    }
    BARRIER();
    EACH_TILE_NODE(inside, AIRY_RELAX_SWEEP_RIM, i, x, z) {
      if (holds(inside, x, z))
        next[airy_relax_node(&level, x, 0, z)] = values[stages % 2 * TILE_NODES + i];
    }
    BARRIER();
  }
}
