// The multigrid cycle, in floats.
//
// An item takes a quad at a time, as if its nodes were all inner ones, and then does again any that
// is cut or at an open end of its row. A row's two *sides* hold its even nodes and its odd ones.

typedef struct __attribute__((aligned(16))) {
  float of[AIRY_RELAX_QUAD];
} quad;

typedef struct __attribute__((aligned(8))) {
  uint32_t of[2]; // the bytes of eight nodes in a row, the first of them lowest
} octet;

#define EACH_LANE(k) UNROLLED for (int k = 0; k < AIRY_RELAX_QUAD; k++)

// A place among the floats is first found as if in an array that starts with them.
#define QUAD(place, array) (*MOVED(quad, place, op->bytes_to[AIRY_RELAX_##array]))
#define VALUES(asked, place) MOVED(quad, place, bytes_to_values(asked, op))

// What is asked of a node: its value from zero or from its neighbours, r - A z, or -A p.
enum { FIRST_VALUE, NEXT_VALUE, DEFECT, INFLOW };

DEVICE int is_difference(int asked) { return asked == DEFECT || asked == INFLOW; }

DEVICE int64_t bytes_to_values(int asked, const airy_relax_op *op) {
  return op->bytes_to[asked == INFLOW ? AIRY_RELAX_Z_UP : AIRY_RELAX_Z_DOWN];
}

// From the sum of r and what the links bring.
DEVICE float answer(int asked, float weight, float sum) {
  return is_difference(asked) ? (weight > 0 ? sum : 0) : weight * sum;
}

DEVICE float ask_node(int asked, const airy_relax_op *op, tables t, GLOBAL float *floats, int index,
                      layer y, layer z) {
  layer x = layer_at(op, t, AIRY_RELAX_X, index);
  int64_t step[AIRY_RELAX_SIDES] = {x.near[0], x.near[1]};
  float g[AIRY_RELAX_SIDES] = {0}, weight, leak = 0;
  steps_across(y, z, step);
  floats += row_start(y, z) + x.at;
  if (op->stored) {
    AIRY_RELAX_EACH_SIDE(op->flat, side)
    g[side] = ARRAY(op, floats, LINK + side / 2)[side % 2 ? 0 : step[side]];
    weight = *ARRAY(op, floats, WEIGHT);
    leak = *ARRAY(op, floats, LEAK);
  } else {
    int mark = t.is_free[row_start(y, z) + index];
    airy_relax_links_of_cells_float(x.cell, y.cell, z.cell, g);
    if (mark & AIRY_RELAX_IS_CUT) leak = airy_relax_cut_links(cut_node_at(op, t, index, y, z), g);
    weight = mark ? 1 / (AIRY_RELAX_DIAGONAL(op->flat, g) + leak) : 0;
  }
  if (index + x.beside[0] < 0) step[0] = step[1]; // see fifth_value
  GLOBAL const float *v = MOVED(float, floats, bytes_to_values(asked, op));
  float sum = asked == INFLOW ? 0 : *ARRAY(op, floats, RESIDUAL);
  if (asked == NEXT_VALUE) sum += AIRY_RELAX_PULL(op->flat, g, v, step);
  if (is_difference(asked)) sum += AIRY_RELAX_FLUX(op->flat, g, v, step) - leak * *v;
  return answer(asked, weight, sum);
}

// What an item keeps along its column.
typedef struct {
  int quad; // in a side
  layer y;
  float cell[3]; // of an inner node along x
} track;

DEVICE track track_of(const airy_relax_op *op, tables t, column c) {
  layer inner = layer_at(op, t, AIRY_RELAX_X, 1);
  track k = {
      c.x, layer_at(op, t, AIRY_RELAX_Y, c.y), {inner.cell[0], inner.cell[1], inner.cell[1]}};
  return k;
}

DEVICE GLOBAL quad *quad_at(const airy_relax_op *op, GLOBAL float *floats, const track *k, layer z,
                            int side) {
  return (GLOBAL quad *)floats + (k->y.at + z.at + k->quad + side * op->half_row);
}

DEVICE int side_of(int colour, const track *k, layer z) {
  return (colour ^ k->y.colour ^ z.colour) & 1;
}

// A quad's neighbours along x are the other side's quad and one more node.
DEVICE quad west_of(quad other, float fifth, int side) {
  quad west = {{side ? other.of[0] : fifth, side ? other.of[1] : other.of[0],
                side ? other.of[2] : other.of[1], side ? other.of[3] : other.of[2]}};
  return west;
}

DEVICE quad east_of(quad other, float fifth, int side) {
  quad west = west_of(other, fifth, side);
  quad east = {{west.of[1], west.of[2], west.of[3], side ? fifth : other.of[3]}};
  return east;
}

// Past the end of a side there is no link, and another item may be writing.
DEVICE float fifth_value(const airy_relax_op *op, GLOBAL const quad *other, const track *k,
                         int side) {
  int is_last = k->quad == side * (op->half_row - 1);
  return ((GLOBAL const float *)other)[is_last ? 0 : (AIRY_RELAX_QUAD + 1) * side - 1];
}

DEVICE quad all_of(float value) {
  quad q = {{value, value, value, value}};
  return q;
}

DEVICE void bring(quad g, quad theirs, quad own, quad *sum) {
  EACH_LANE(i) sum->of[i] += g.of[i] * (theirs.of[i] - own.of[i]);
}

// The bytes of a quad's nodes, as the low one of each half of a word.
DEVICE octet marks_of(tables t, const track *k, layer z, int side) {
  octet marks = ((GLOBAL const octet *)t.is_free)[((k->y.at + z.at) >> 1) + k->quad];
  marks.of[0] >>= 8 * side;
  marks.of[1] >>= 8 * side;
  return marks;
}

DEVICE uint32_t has_mark(octet marks, int lane, uint32_t mark) {
  return marks.of[lane >> 1] & mark << 16 * (lane & 1);
}

// `sum` comes in as r.
DEVICE quad stored_answers(int asked, const airy_relax_op *op, GLOBAL float *floats, const track *k,
                           layer z, int side, quad sum) {
  GLOBAL quad *here = quad_at(op, floats, k, z, side), *other = quad_at(op, floats, k, z, 1 - side);
  quad own = is_difference(asked) ? *VALUES(asked, here) : all_of(0);
  if (asked != FIRST_VALUE) {
    quad beside = *VALUES(asked, other);
    float fifth = fifth_value(op, VALUES(asked, other), k, side);
    bring(west_of(QUAD(other, LINK), ARRAY(op, other, LINK)[-1], side),
          west_of(beside, fifth, side), own, &sum);
    bring(QUAD(here, LINK), east_of(beside, fifth, side), own, &sum);
    GLOBAL quad *below = here + z.near[0];
    bring(QUAD(below, LINK + AIRY_RELAX_Z), *VALUES(asked, below), own, &sum);
    bring(QUAD(here, LINK + AIRY_RELAX_Z), VALUES(asked, here)[z.near[1]], own, &sum);
    if (!op->flat) {
      below = here + k->y.near[0];
      bring(QUAD(below, LINK + AIRY_RELAX_Y), *VALUES(asked, below), own, &sum);
      bring(QUAD(here, LINK + AIRY_RELAX_Y), VALUES(asked, here)[k->y.near[1]], own, &sum);
    }
  }
  if (is_difference(asked)) bring(QUAD(here, LEAK), all_of(0), own, &sum);
  quad weight = QUAD(here, WEIGHT);
  EACH_LANE(i) sum.of[i] = answer(asked, weight.of[i], sum.of[i]);
  return sum;
}

DEVICE quad uniform_answers(int asked, const airy_relax_op *op, GLOBAL float *floats,
                            const track *k, layer z, int side, octet marks, quad sum) {
  GLOBAL const quad *v = VALUES(asked, quad_at(op, floats, k, z, side));
  quad own = is_difference(asked) ? *v : all_of(0);
  float g[AIRY_RELAX_SIDES];
  airy_relax_links_of_cells_float(k->cell, k->y.cell, z.cell, g);
  if (asked != FIRST_VALUE) {
    GLOBAL const quad *other = VALUES(asked, quad_at(op, floats, k, z, 1 - side));
    quad beside = *other;
    float fifth = fifth_value(op, other, k, side);
    bring(all_of(g[0]), west_of(beside, fifth, side), own, &sum);
    bring(all_of(g[1]), east_of(beside, fifth, side), own, &sum);
    bring(all_of(g[4]), v[z.near[0]], own, &sum);
    bring(all_of(g[5]), v[z.near[1]], own, &sum);
    if (!op->flat) {
      bring(all_of(g[2]), v[k->y.near[0]], own, &sum);
      bring(all_of(g[3]), v[k->y.near[1]], own, &sum);
    }
  }
  float weight = 1 / AIRY_RELAX_DIAGONAL(0, g); // a flat grid's links along y are 0
  EACH_LANE(i) {
    float value = is_difference(asked) ? sum.of[i] : weight * sum.of[i];
    sum.of[i] = has_mark(marks, i, AIRY_RELAX_IS_FREE) ? value : 0;
  }
  return sum;
}

DEVICE quad ask_quad(int asked, const airy_relax_op *op, tables t, GLOBAL float *floats,
                     const track *k, layer z, int side) {
  quad q = asked == INFLOW ? all_of(0) : QUAD(quad_at(op, floats, k, z, side), RESIDUAL);
  octet marks = {{0, 0}};
  if (op->stored) {
    q = stored_answers(asked, op, floats, k, z, side, q);
  } else {
    marks = marks_of(t, k, z, side);
    q = uniform_answers(asked, op, floats, k, z, side, marks, q);
  }
  if (!op->has_exceptions) return q;
  int last = op->nodes[AIRY_RELAX_X] - 1,
      has_end = op->open_x && (!k->quad || k->quad == last >> 3);
  if (!has_end && !((marks.of[0] | marks.of[1]) & AIRY_RELAX_IS_CUT * 0x10001)) return q;
  ROLLED for (int lane = 0; lane < AIRY_RELAX_QUAD; lane++) {
    int x = 2 * (AIRY_RELAX_QUAD * k->quad + lane) + side;
    int is_cut = (lane < 2 ? marks.of[0] : marks.of[1]) >> 16 * (lane & 1) & AIRY_RELAX_IS_CUT;
    if (!is_cut && !(op->open_x && (x == 0 || x == last))) continue;
    float value = ask_node(asked, op, t, floats, x, k->y, z);
    EACH_LANE(i) q.of[i] = i == lane ? value : q.of[i];
  }
  return q;
}

// Where x is halved, a quad's parents lie in pairs on both sides of their row.
DEVICE GLOBAL float *parent_of(const airy_relax_op *op, GLOBAL float *floats, const track *k,
                               layer z, int side, int lane) {
  int halved = op->halved[AIRY_RELAX_X];
  int quads = k->y.parent + z.parent + (halved ? lane & 1 : side) * op->coarse_half_row;
  return MOVED(float, floats, op->bytes_to_target) + AIRY_RELAX_QUAD * (int64_t)quads +
         ((AIRY_RELAX_QUAD * k->quad + lane) >> halved);
}

DEVICE quad prolonged(const airy_relax_op *op, tables t, GLOBAL float *floats, const track *k,
                      layer z, int side) {
  GLOBAL quad *here = quad_at(op, floats, k, z, side);
  quad v = QUAD(here, Z_DOWN), weight;
  if (op->stored) {
    weight = QUAD(here, WEIGHT);
  } else {
    octet marks = marks_of(t, k, z, side);
    EACH_LANE(i) weight.of[i] = has_mark(marks, i, AIRY_RELAX_IS_FREE) ? 1 : 0;
  }
  EACH_LANE(i) {
    float corrected = v.of[i] + *parent_of(op, floats, k, z, side, i);
    v.of[i] = weight.of[i] > 0 ? corrected : 0;
  }
  return v;
}

// A half-sweep reads only the other colour, but for across a seam.
DEVICE void start_smoother(const airy_relax_op *op, tables t, GLOBAL float *floats) {
  EACH_COLUMN(op, index) {
    column c = column_at(op, index);
    track k = track_of(op, t, c);
    EACH_PLANE(c, plane) {
      layer z = layer_at(op, t, AIRY_RELAX_Z, plane);
      ROLLED for (int colour = 0; colour <= op->odd_seam; colour++) {
        int side = side_of(colour, &k, z);
        quad v = all_of(0);
        if (op->kind == AIRY_RELAX_OP_PROLONG)
          v = prolonged(op, t, floats, &k, z, side);
        else if (!colour)
          v = ask_quad(FIRST_VALUE, op, t, floats, &k, z, side);
        QUAD(quad_at(op, floats, &k, z, side), Z_DOWN) = v;
      }
    }
  }
}

// Or with `copies`, takes its results back from the target.
DEVICE void sweep_half(const airy_relax_op *op, tables t, GLOBAL float *floats, int copies) {
  EACH_COLUMN(op, index) {
    column c = column_at(op, index);
    track k = track_of(op, t, c);
    EACH_PLANE(c, plane) {
      layer z = layer_at(op, t, AIRY_RELAX_Z, plane);
      int side = side_of(op->colour, &k, z);
      GLOBAL quad *here = quad_at(op, floats, &k, z, side);
      GLOBAL quad *target = MOVED(quad, here, op->bytes_to_target);
      if (copies)
        QUAD(here, Z_DOWN) = *target;
      else
        *target = ask_quad(NEXT_VALUE, op, t, floats, &k, z, side);
    }
  }
}

DEVICE void prepare_sweep(const airy_relax_op *op, tables t, GLOBAL float *floats) {
  if (op->kind == AIRY_RELAX_OP_COPY_BACK) sweep_half(op, t, floats, 1);
  if (op->kind == AIRY_RELAX_OP_FROM_ZERO || op->kind == AIRY_RELAX_OP_PROLONG)
    start_smoother(op, t, floats);
}

DEVICE float dot_quads(quad a, quad b) {
  return (a.of[0] * b.of[0] + a.of[1] * b.of[1]) + (a.of[2] * b.of[2] + a.of[3] * b.of[3]);
}

// The children of a row of the next level, along one axis: the first, and the one past the last.
DEVICE int first_child(const airy_relax_op *op, int axis, int parent) {
  return parent << op->halved[axis];
}

DEVICE int end_of_children(const airy_relax_op *op, int axis, int parent) {
  return min(first_child(op, axis, parent + 1), op->nodes[axis]);
}

// Gives the sum of z times (r and the defect).
DEVICE double restrict_defect(const airy_relax_op *op, tables t, GLOBAL float *floats) {
  double total = 0;
  EACH_COLUMN(op, index) {
    column c = column_at(op, index), first = c;
    first.y = first_child(op, AIRY_RELAX_Y, c.y);
    track k = track_of(op, t, first);
    EACH_PLANE(c, parent) {
      quad sum = all_of(0);
      ROLLED for (int side = 0; side < 2; side++) {
        layer z;
        int plane = first_child(op, AIRY_RELAX_Z, parent), row = first.y;
        ROLLED do {
          k.y = layer_at(op, t, AIRY_RELAX_Y, row);
          z = layer_at(op, t, AIRY_RELAX_Z, plane);
          quad defect = ask_quad(DEFECT, op, t, floats, &k, z, side);
          GLOBAL quad *here = quad_at(op, floats, &k, z, side);
          quad v = QUAD(here, Z_DOWN);
          total += dot_quads(v, QUAD(here, RESIDUAL)) + dot_quads(v, defect);
          EACH_LANE(i) sum.of[i] += defect.of[i];
          if (++row < end_of_children(op, AIRY_RELAX_Y, c.y)) continue;
          row = first.y;
          plane++;
        }
        while (plane < end_of_children(op, AIRY_RELAX_Z, parent))
          ;
        if (!side && op->halved[AIRY_RELAX_X]) continue;
        EACH_LANE(i) * parent_of(op, floats, &k, z, side, i) = sum.of[i];
        sum = all_of(0);
      }
    }
  }
  return total;
}

// Stores z + keep p as p.
DEVICE void finish_quad(const airy_relax_op *op, GLOBAL quad *here, tally *sums) {
  quad v = QUAD(here, Z_DOWN), p = op->factor == 0 ? all_of(0) : QUAD(here, Z_UP);
  float most = 0;
  EACH_LANE(i) {
    p.of[i] = v.of[i] + (float)op->factor * p.of[i];
    most = fmax(most, fabs(v.of[i]));
  }
  QUAD(here, Z_UP) = p;
  sums->sum += dot_quads(QUAD(here, RESIDUAL), p);
  sums->most = fmax(sums->most, (double)most);
}

DEVICE tally sum_products(const airy_relax_op *op, tables t, GLOBAL float *floats) {
  tally sums = {0, 0};
  EACH_COLUMN(op, index) {
    column c = column_at(op, index);
    track k = track_of(op, t, c);
    EACH_PLANE(c, plane) {
      layer z = layer_at(op, t, AIRY_RELAX_Z, plane);
      ROLLED for (int side = 0; side < 2; side++) {
        GLOBAL quad *here = quad_at(op, floats, &k, z, side);
        if (op->kind == AIRY_RELAX_OP_FINISH)
          finish_quad(op, here, &sums);
        else if (op->kind == AIRY_RELAX_OP_DOT)
          sums.sum += dot_quads(QUAD(here, Z_UP), QUAD(here, RESIDUAL));
        else
          sums.sum -= dot_quads(QUAD(here, Z_UP), ask_quad(INFLOW, op, t, floats, &k, z, side));
      }
    }
  }
  return sums;
}

// These take one list of arguments. Apart, each needs far fewer registers than all together.
KERNEL IN_64_REGISTERS prepare_nodes(OP_PARAMETERS) {
  TAKE_TABLES;
  prepare_sweep(&op, t, floats);
}

KERNEL IN_64_REGISTERS sweep_nodes(OP_PARAMETERS) {
  TAKE_TABLES;
  sweep_half(&op, t, floats, 0);
}

KERNEL IN_64_REGISTERS restrict_nodes(OP_PARAMETERS) {
  LOCAL double room[2 * MOST_GROUP];
  TAKE_TABLES;
  tally sums = {restrict_defect(&op, t, floats), 0};
  leave_tally(sums, room, tallies);
}

KERNEL IN_64_REGISTERS tally_nodes(OP_PARAMETERS) {
  LOCAL double room[2 * MOST_GROUP];
  TAKE_TABLES;
  leave_tally(sum_products(&op, t, floats), room, tallies);
}

// The coarsest level's columns are single nodes, in the order of the inverse's.
DEVICE int64_t coarsest_slot(const airy_relax_op *op, tables t, uint32_t index) {
  column c = column_at(op, index);
  return row_start(layer_at(op, t, AIRY_RELAX_Y, c.y), layer_at(op, t, AIRY_RELAX_Z, c.first_z)) +
         layer_at(op, t, AIRY_RELAX_X, c.x).at;
}

// Launches would bound the smallest levels, so one group does all of their part of a cycle.
KERNEL IN_64_REGISTERS run_ops(GLOBAL const airy_relax_op *ops, int64_t count,
                               GLOBAL const layer *layers, GLOBAL float *floats,
                               GLOBAL const double *inverse) {
  LOCAL float r[AIRY_RELAX_DIRECT_NODES];
  const tables t = {layers, 0, 0, 0};
  for (int i = 0; i < (int)count; i++) {
    airy_relax_op op = ops[i];
    op.stored = 1; // as all but the finest level are, which spares the compiler the rest
    prepare_sweep(&op, t, floats);
    if (op.kind == AIRY_RELAX_OP_HALF_SWEEP) sweep_half(&op, t, floats, 0);
    if (op.kind == AIRY_RELAX_OP_RESTRICT) restrict_defect(&op, t, floats);
    if (op.kind == AIRY_RELAX_OP_DIRECT) EACH_COLUMN(&op, node)
    r[node] = ARRAY(&op, floats, RESIDUAL)[coarsest_slot(&op, t, node)];
    BARRIER();
    if (op.kind == AIRY_RELAX_OP_DIRECT) {
      EACH_COLUMN(&op, node) {
        double sum = 0;
        for (int j = 0, nodes = (int)op.columns; j < nodes; j++)
          sum += inverse[j * nodes + node] * r[j];
        ARRAY(&op, floats, Z_UP)[coarsest_slot(&op, t, node)] = (float)sum;
      }
    }
    GLOBAL_BARRIER();
  }
}

// The first term of each target does them all.
KERNEL add_terms(GLOBAL const airy_relax_term *terms, int64_t first, int64_t end,
                 GLOBAL float *floats) {
  int64_t i = first + (int64_t)GROUP(0) * LSIZE(0) + LID(0);
  if (i < end && (i == first || terms[i].target != terms[i - 1].target))
    airy_relax_add_terms(terms, i, end, floats);
}
