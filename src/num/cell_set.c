#include "num/cell_set.h"

#include <math.h>

// Cells along one axis of a block. The product of three axes' bits marks their cells in the block.
typedef struct {
  double block;
  uint64_t bits;
} stretch;

// Cell 0 is inside a block, as flat arrays have only that one in z. No step here rounds.
static stretch locate(double place, int axis) {
  double block = floor(place / 4);
  int within = (int)(place - 4 * block) + 2;
  return (stretch){block + (within >> 2), UINT64_C(1) << ((within & 3) << 2 * axis)};
}

int airy_cell_set_create(airy_cell_set *set, int64_t most_cells, airy_pool *pool, airy_err *err) {
  int rc;
  ALLOC(pool, set->cells, most_cells);
  rc = airy_vector_set_create(&set->blocks, most_cells, pool, err);
done:
  return rc;
}

void airy_cell_set_add(airy_cell_set *set, const double cell[3]) {
  stretch x = locate(cell[0], 0), y = locate(cell[1], 1), z = locate(cell[2], 2);
  int64_t block = airy_vector_set_add(&set->blocks, (airy_vector_key){{x.block, y.block, z.block}});
  set->cells[block] |= x.bits * y.bits * z.bits;
}

// Splits a place and its two neighbours among one or two blocks. Returns the end of those.
static const stretch *cover(double place, int axis, stretch *last) {
  *last = locate(place - 1, axis);
  for (int step = 0; step < 2; step++) {
    stretch next = locate(place + step, axis);
    if (next.block == last->block)
      last->bits |= next.bits;
    else
      *++last = next;
  }
  return last + 1;
}

bool airy_cell_set_touches(const airy_cell_set *set, const double cell[3]) {
  stretch near[3][3];
  const stretch *end[3];
  for (int axis = 0; axis < 3; axis++) end[axis] = cover(cell[axis], axis, near[axis]);
  for (const stretch *x = near[0]; x < end[0]; x++)
    for (const stretch *y = near[1]; y < end[1]; y++)
      for (const stretch *z = near[2]; z < end[2]; z++) {
        int64_t block =
            airy_vector_set_find(&set->blocks, (airy_vector_key){{x->block, y->block, z->block}});
        if (block >= 0 && set->cells[block] & x->bits * y->bits * z->bits) return true;
      }
  return false;
}
