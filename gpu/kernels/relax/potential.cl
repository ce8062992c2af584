// Kernels on the potential, in doubles: the steps around the cycle, and Jacobi's and SOR's sweeps.

// Absent arrays stand for a uniform k and no source.
#define PROBLEM_PARAMETERS                                                               \
  GLOBAL const double *u, GLOBAL const double *resistivity, GLOBAL const double *source, \
      GLOBAL const double *walls, double conductance, double load

typedef struct {
  GLOBAL const double *u, *resistivity, *source, *walls;
  double conductance, load; // the level's, but the second is 0 with no source
} problem;

#define TAKE_PROBLEM const problem p = {u, resistivity, source, walls, conductance, load}

// A free node's b - A u, and its diagonal.
DEVICE double true_defect(const airy_relax_op *op, tables t, problem p, int index, layer x, layer y,
                          layer z, double *diagonal) {
  int64_t at = row_start(y, z) + index, step[AIRY_RELAX_SIDES] = {x.beside[0], x.beside[1]};
  steps_across(y, z, step);
  double g[AIRY_RELAX_SIDES], load = 0;
  airy_relax_links_of_cells_double(x.exact_cell, y.exact_cell, z.exact_cell, g);
  if (p.load != 0)
    load = p.load * (x.exact_cell[0] * y.exact_cell[0] * z.exact_cell[0]) * p.source[at];
  if (t.is_free[at] & AIRY_RELAX_IS_CUT) {
    GLOBAL const airy_relax_cut_node *cut = cut_node_at(op, t, index, y, z);
    *diagonal = AIRY_RELAX_DIAGONAL(op->flat, cut->g);
    return load + AIRY_RELAX_CUT_FLUX(op->flat, cut, p.walls, p.u + at, step);
  }
  if (op->stored) airy_relax_weigh_links(op->flat, p.conductance, p.resistivity + at, step, g);
  *diagonal = AIRY_RELAX_DIAGONAL(op->flat, g);
  return load + AIRY_RELAX_FLUX(op->flat, g, p.u + at, step);
}

KERNEL IN_64_REGISTERS find_residual(OP_PARAMETERS, PROBLEM_PARAMETERS) {
  LOCAL double room[2 * MOST_GROUP];
  tally sums = {0, 0};
  TAKE_TABLES;
  TAKE_PROBLEM;
  EACH_COLUMN(&op, index) {
    column c = column_at(&op, index);
    layer y = layer_at(&op, t, AIRY_RELAX_Y, c.y);
    layer x = layer_at(&op, t, AIRY_RELAX_X, c.x);
    EACH_PLANE(c, plane) {
      layer z = layer_at(&op, t, AIRY_RELAX_Z, plane);
      double diagonal;
      float r = 0;
      if (is_free[row_start(y, z) + c.x])
        r = (float)(op.factor * true_defect(&op, t, p, c.x, x, y, z, &diagonal));
      ARRAY(&op, floats, RESIDUAL)[row_start(y, z) + x.at] = r;
      sums.sum += r * r;
    }
  }
  leave_tally(sums, room, tallies);
}

KERNEL take_step(OP_PARAMETERS, GLOBAL double *u) {
  TAKE_TABLES;
  EACH_COLUMN(&op, index) {
    column c = column_at(&op, index);
    layer y = layer_at(&op, t, AIRY_RELAX_Y, c.y);
    GLOBAL const float *p = ARRAY(&op, floats, Z_UP) + layer_at(&op, t, AIRY_RELAX_X, c.x).at;
    EACH_PLANE(c, plane) {
      int64_t row = row_start(y, layer_at(&op, t, AIRY_RELAX_Z, plane));
      if (p[row] != 0) u[row + c.x] += op.factor * p[row];
    }
  }
}

// Of the potential times the factor.
KERNEL find_most(OP_PARAMETERS, GLOBAL const double *u) {
  LOCAL double room[2 * MOST_GROUP];
  tally sums = {0, -INFINITY};
  TAKE_TABLES;
  EACH_COLUMN(&op, index) {
    column c = column_at(&op, index);
    layer y = layer_at(&op, t, AIRY_RELAX_Y, c.y);
    EACH_PLANE(c, plane) {
      int64_t row = row_start(y, layer_at(&op, t, AIRY_RELAX_Z, plane));
      sums.most = fmax(sums.most, op.factor * u[row + c.x]);
    }
  }
  leave_tally(sums, room, tallies);
}

// One sweep of the nodes whose colour is the op's. The factor is omega.
KERNEL IN_64_REGISTERS sweep_once(OP_PARAMETERS, PROBLEM_PARAMETERS, GLOBAL double *next) {
  TAKE_TABLES;
  TAKE_PROBLEM;
  EACH_COLUMN(&op, index) {
    column c = column_at(&op, index);
    layer y = layer_at(&op, t, AIRY_RELAX_Y, c.y);
    layer x = layer_at(&op, t, AIRY_RELAX_X, c.x);
    EACH_PLANE(c, plane) {
      layer z = layer_at(&op, t, AIRY_RELAX_Z, plane);
      int64_t at = row_start(y, z) + c.x;
      double diagonal, value = u[at];
      if (is_free[at] && ((x.colour ^ y.colour ^ z.colour) & op.colour_bits) == op.colour) {
        double defect = true_defect(&op, t, p, c.x, x, y, z, &diagonal);
        value += op.factor / diagonal * defect;
      }
      next[at] = value;
    }
  }
}

enum {
  WIDTH = AIRY_RELAX_TILE_WIDTH,
  HEIGHT = AIRY_RELAX_TILE_HEIGHT,
  STRIP = AIRY_RELAX_STRIP,
  RIM = AIRY_RELAX_SWEEP_RIM,
  BANDS = HEIGHT / STRIP,
  STRIPS = WIDTH * BANDS,
  COLOURS = 4,
  WHOLE_STRIP = (1 << STRIP) - 1
};

#define EACH_STRIP(strip) \
  ROLLED for (uint32_t strip = (uint32_t)LID(0); strip < STRIPS; strip += (uint32_t)LSIZE(0))
#define ALONG_STRIP(j) UNROLLED for (int j = 0; j < STRIP; j++)

DEVICE int first_row(uint32_t strip) { return 1 + (int)(strip / WIDTH) * STRIP; }

// The node that stands for an index. Past an edge that is not periodic the grid is mirrored,
// and the mirror image is swept as the grid is.
DEVICE int fold(const airy_relax_level_axis *axis, int i) {
  int nodes = (int)axis->nodes, period = axis->periodic ? nodes : 2 * nodes - 2;
  if (i >= 0 && i < nodes) return i;
  i = (i % period + period) % period;
  return i < nodes ? i : period - i;
}

// Beyond the ghosts, any will do.
DEVICE int stored_row(const airy_relax_level_axis *axis, int i) {
  if (!(axis->periodic && axis->split)) i = fold(axis, i);
  if (!axis->split) return i;
  return max((int)(axis->first - axis->ghosts), min(i, (int)(axis->end + axis->ghosts) - 1));
}

// Those of a strip that have this colour, a bit for each.
DEVICE uint32_t find_rows(const airy_relax_op *op, tables t, const airy_relax_level_axis *axis,
                          int first, int colour) {
  uint32_t rows = 0;
  ROLLED for (int j = 0; j < STRIP; j++) {
    layer z = layer_at(op, t, AIRY_RELAX_Z, stored_row(axis, first + j));
    rows |= (uint32_t)((z.colour & op->colour_bits) == colour) << j;
  }
  return rows;
}

// A strip's marks have a bit for each free node, and above those its column's colour.
DEVICE uint32_t nodes_to_sweep(uint32_t marks, IN_LOCAL const uint32_t *rows_of_colour,
                               int colour) {
  return marks & rows_of_colour[colour ^ marks >> STRIP];
}

// With `swept` known to be the whole strip, the compiler drops its tests.
DEVICE void sweep_strip(IN_LOCAL const REAL *in, IN_LOCAL REAL *out, uint32_t swept, int relaxes,
                        REAL omega) {
  const int near[AIRY_RELAX_SIDES] = {1, 2, 0, 0, 3, 4};
  REAL below = in[-WIDTH], own = in[0];
  ALONG_STRIP(j) {
    REAL around[] = {own, in[j * WIDTH - 1], in[j * WIDTH + 1], below, in[(j + 1) * WIDTH]};
    REAL mean = AIRY_RELAX_MEAN(REAL, 1, around, near);
    out[j * WIDTH] = swept >> j & 1 ? (relaxes ? own + omega * (mean - own) : mean) : own;
    below = own;
    own = around[4];
  }
}

// From the first node of all to a row's.
typedef struct __attribute__((aligned(16))) {
  int64_t to_value, to_mark;
} row_bytes;

// Gives its marks, without the colour.
DEVICE uint32_t load_strip(GLOBAL const double *u, GLOBAL const unsigned char *is_free,
                           IN_LOCAL const row_bytes *rows, IN_LOCAL REAL *values) {
  uint32_t marks = 0;
  ALONG_STRIP(j) {
    row_bytes row = rows[j];
    values[j * WIDTH] = (REAL)*MOVED(double, u, row.to_value);
    marks += (uint32_t)is_free[row.to_mark] << j; // a plain grid has no cut node
  }
  return marks;
}

// Up to RIM such sweeps of a plain 2-D grid, from colour 0. A group takes one tile.
KERNEL sweep_tiles(OP_PARAMETERS, airy_relax_level level, GLOBAL const double *u, int stages,
                   GLOBAL double *next) {
  LOCAL REAL values[2 * HEIGHT * WIDTH];
  LOCAL uint32_t marks[STRIPS];
  LOCAL row_bytes rows[HEIGHT];
  LOCAL uint32_t rows_of_colour[BANDS][COLOURS]; // as a strip's marks have them
  TAKE_TABLES;
  uint32_t across = (op.width + WIDTH - 2 * RIM - 1) / (WIDTH - 2 * RIM);
  uint32_t band = (uint32_t)GROUP(0) / across;
  int left = (int)((uint32_t)GROUP(0) - band * across) * (WIDTH - 2 * RIM) - RIM;
  int bottom = op.first_z + (int)band * (HEIGHT - 2 * RIM) - RIM;
  ROLLED for (int row = (int)LID(0); row < HEIGHT; row += (int)LSIZE(0)) {
    layer z = layer_at(&op, t, AIRY_RELAX_Z, stored_row(&level.axis[AIRY_RELAX_Z], bottom + row));
    rows[row].to_mark = AIRY_RELAX_QUAD * (int64_t)z.at;
    rows[row].to_value = 8 * rows[row].to_mark;
  }
  uint32_t masks = op.colour_bits ? BANDS * COLOURS : 0;
  ROLLED for (uint32_t i = (uint32_t)LID(0); i < masks; i += (uint32_t)LSIZE(0)) {
    int first = bottom + first_row(i / COLOURS * WIDTH);
    rows_of_colour[i / COLOURS][i % COLOURS] =
        find_rows(&op, t, &level.axis[AIRY_RELAX_Z], first, i % COLOURS);
  }
  BARRIER();
  IN_LOCAL REAL *in = values, *out = values + HEIGHT * WIDTH;
  EACH_STRIP(strip) {
    int column = strip % WIDTH, x = fold(&level.axis[AIRY_RELAX_X], left + column);
    int row = first_row(strip);
    uint32_t own = load_strip(u + x, is_free + x, rows + row, in + row * WIDTH + column);
    if (op.colour_bits) own |= (layer_at(&op, t, AIRY_RELAX_X, x).colour & op.colour_bits) << STRIP;
    marks[strip] = own;
    if (row > 1 && row < HEIGHT - 1 - STRIP) continue;
    int outer = row == 1 ? 0 : HEIGHT - 1;
    in[outer * WIDTH + column] = out[outer * WIDTH + column] =
        (REAL)*MOVED(double, u + x, rows[outer].to_value);
  }
  uint32_t unhindered = op.colour_bits ? ~0U : WHOLE_STRIP; // SOR has no such strip
  ROLLED for (int stage = 0; stage < stages; stage++) {
    BARRIER();
    EACH_STRIP(strip) {
      int at = WIDTH + strip + strip / WIDTH * (STRIP - 1) * WIDTH;
      if (marks[strip] == unhindered)
        sweep_strip(in + at, out + at, WHOLE_STRIP, 0, 1);
      else if (!op.colour_bits)
        sweep_strip(in + at, out + at, marks[strip], 0, 1);
      else
        sweep_strip(
            in + at, out + at,
            nodes_to_sweep(marks[strip], rows_of_colour[strip / WIDTH], stage & op.colour_bits), 1,
            (REAL)op.factor);
    }
    IN_LOCAL REAL *last = out;
    out = in;
    in = last;
  }
  BARRIER();
  uint32_t inner_rows = min(HEIGHT - RIM, op.end_z - bottom) - RIM;
  EACH_STRIP(strip) {
    int column = strip % WIDTH, row = first_row(strip);
    if (column < RIM || column >= WIDTH - RIM || left + column >= (int)op.width) continue;
    GLOBAL double *to = next + (left + column);
    ALONG_STRIP(j) {
      if ((uint32_t)(row + j - RIM) < inner_rows)
        *MOVED(double, to, rows[row + j].to_value) = in[(row + j) * WIDTH + column];
    }
  }
}

// Between runs of an array and a packed copy of them. All is counted in words of four bytes.
KERNEL copy_runs(GLOBAL const int64_t *starts, int64_t first_run, int64_t runs, int64_t run_words,
                 int64_t element_words, GLOBAL uint32_t *array, int64_t array_start,
                 GLOBAL uint32_t *packed, int64_t packed_start, int64_t packs) {
  if (ITEM(0) >= run_words) return;
  for (int64_t run = ITEM(1); run < runs; run += GROUPS(1) * LSIZE(1)) {
    GLOBAL uint32_t *own = array + array_start + starts[first_run + run] * element_words + ITEM(0);
    GLOBAL uint32_t *copy = packed + packed_start + run * run_words + ITEM(0);
    if (packs)
      *copy = *own;
    else
      *own = *copy;
  }
}
