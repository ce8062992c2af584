// Kernels that exercise the launch interface.

typedef struct {
  int64_t width;
  double scale;
} probe_shape;

// Reverses each group's share of each row, through local memory, and scales it.
KERNEL reverse_groups(probe_shape shape, GLOBAL REAL *rows) {
  LOCAL REAL held[MOST_GROUP];
  GLOBAL REAL *own = rows + GROUP(1) * shape.width + ITEM(0);
  held[LID(0)] = *own;
  BARRIER();
  *own = (REAL)shape.scale * held[LSIZE(0) - 1 - LID(0)];
}
