// What airy relax's kernels share: how items go through a level, and how groups leave their sums.

typedef airy_relax_layer layer;

typedef struct {
  int x, y, first_z, end_z;
} column;

DEVICE column column_at(const airy_relax_op *op, uint32_t index) {
  uint32_t width = op->width, height = op->height;
  uint32_t row = index / width, slab = height > 1 ? row / height : row;
  int z = op->first_z + (int)slab * op->length;
  column c = {(int)(index - row * width), op->first_y + (int)(row - slab * height), z,
              min(z + op->length, op->end_z)};
  return c;
}

// A launch has at most AIRY_RELAX_MOST_GROUPS groups, which stride over the columns.
#define EACH_COLUMN(op, index)                                    \
  for (uint32_t index = (uint32_t)ITEM(0); index < (op)->columns; \
       index += (uint32_t)GROUPS(0) * (uint32_t)LSIZE(0))
#define EACH_PLANE(c, z) ROLLED for (int z = (c).first_z; z < (c).end_z; z++)
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")

// The table of layers, which nodes of the finest level are free, and the list of the cut ones.
typedef struct {
  GLOBAL const layer *layers;
  GLOBAL const unsigned char *is_free;
  GLOBAL const int64_t *cut_rows;
  GLOBAL const airy_relax_cut_node *cut_nodes;
} tables;

// With more, too few warps fit a multiprocessor to hide the latency of memory.
#ifdef __CUDACC__
#define IN_64_REGISTERS __launch_bounds__(MOST_GROUP, 4)
#else
#define IN_64_REGISTERS
#endif

// Every kernel on a level begins with these.
#define OP_PARAMETERS                                                                \
  airy_relax_op op, GLOBAL const layer *layers, GLOBAL const unsigned char *is_free, \
      GLOBAL const int64_t *cut_rows, GLOBAL const airy_relax_cut_node *cut_nodes,   \
      GLOBAL float *floats, GLOBAL double *tallies
#define TAKE_TABLES const tables t = {layers, is_free, cut_rows, cut_nodes}

DEVICE layer layer_at(const airy_relax_op *op, tables t, int axis, int i) {
  return t.layers[op->layers[axis] + i];
}

// The same place in one of the level's arrays, or in the op's target.
#define MOVED(type, place, bytes) ((GLOBAL type *)((GLOBAL char *)(place) + (bytes)))
#define ARRAY(op, place, array) MOVED(float, place, (op)->bytes_to[AIRY_RELAX_##array])

// In floats, or in nodes of the finest level.
DEVICE int64_t row_start(layer y, layer z) { return AIRY_RELAX_QUAD * (int64_t)(y.at + z.at); }

// Fills in all but those along x.
DEVICE void steps_across(layer y, layer z, int64_t *step) {
  for (int high = 0; high < 2; high++) {
    step[2 + high] = AIRY_RELAX_QUAD * (int64_t)y.near[high];
    step[4 + high] = AIRY_RELAX_QUAD * (int64_t)z.near[high];
  }
}

DEVICE GLOBAL const airy_relax_cut_node *cut_node_at(const airy_relax_op *op, tables t, int x,
                                                     layer y, layer z) {
  int row = (y.at + z.at) / (2 * op->half_row);
  return t.cut_nodes + airy_relax_cut_in_row(t.cut_rows, t.cut_nodes, row, x);
}

typedef struct {
  double sum, most;
} tally;

DEVICE void leave_tally(tally own, IN_LOCAL double *room, GLOBAL double *tallies) {
  int me = (int)LID(0);
  room[me] = own.sum;
  room[MOST_GROUP + me] = own.most;
  for (int active = (int)LSIZE(0) >> 1; active > 0; active >>= 1) {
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
