// The kernel of airy_gpu_prove.

// The complex numbers k + i, for k from 0 on.
KERNEL count_up(int64_t count, GLOBAL REAL *values) {
  if (ITEM(0) >= count) return;
  values[2 * ITEM(0)] = (REAL)ITEM(0);
  values[2 * ITEM(0) + 1] = 1;
}
