#include "io/array/h5/footprint.h"

#include <stdlib.h>
#include <string.h>

#include "core/base.h"

// It lies within the frame, and is all of it if the selection says nothing else.
static airy_h5_patch patch_of(const airy_h5_stack *stack, hid_t selection) {
  hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK],
      last[H5S_MAX_RANK];
  bool fits = H5Sget_simple_extent_ndims(selection) == stack->rank;
  bool regular = fits && H5Sis_regular_hyperslab(selection) > 0 &&
                 H5Sget_regular_hyperslab(selection, start, stride, count, block) >= 0;
  bool bounded = fits && !regular && H5Sget_select_bounds(selection, start, last) >= 0;
  airy_h5_patch p;
  for (int i = 0, axis = stack->rank - 2; i < 2; i++, axis++) {
    hsize_t size = stack->shape[axis];
    if (!regular) {
      if (!bounded) start[axis] = 0;
      block[axis] = bounded ? last[axis] - start[axis] + 1 : size;
      stride[axis] = count[axis] = 1;
    }
    p.start[i] = (int64_t)(start[axis] < size ? start[axis] : size);
    hsize_t left = size - p.start[i];
    p.block[i] = (int64_t)(block[axis] < left ? block[axis] : left);
    p.stride[i] = airy_max((int64_t)(stride[axis] < size ? stride[axis] : size), 1);
    hsize_t most = 1 + (left - p.block[i]) / p.stride[i];
    p.count[i] = (int64_t)(count[axis] < most ? count[axis] : most);
  }
  return p;
}

static void cover(const airy_h5_patch *p, int64_t columns, uint8_t *uncovered) {
  for (int64_t i = 0; i < p->count[0] * p->block[0]; i++) {
    int64_t row = p->start[0] + i / p->block[0] * p->stride[0] + i % p->block[0];
    for (int64_t j = 0; j < p->count[1]; j++)
      memset(uncovered + row * columns + p->start[1] + j * p->stride[1], 0, p->block[1]);
  }
}

int airy_h5_footprint_add(airy_h5_footprint *f, const airy_h5_stack *stack, hid_t selection,
                          int64_t *pixels, airy_err *err) {
  int rc = AIRY_OK;
  int64_t all = stack->like.rows * stack->like.columns;
  airy_h5_patch p = patch_of(stack, selection);
  *pixels = airy_min(airy_times(p.count[0] * p.block[0], p.count[1] * p.block[1]), all);
  f->whole |= *pixels == all;
  if (f->whole) goto done;
  for (int i = 0; i < f->patches; i++)
    if (!memcmp(&f->patch[i], &p, sizeof p)) goto done;
  if (f->patches < AIRY_H5_KEPT_PATCHES) f->patch[f->patches++] = p;
  if (!f->uncovered) {
    f->uncovered = malloc(all);
    HAVE_MEMORY(f->uncovered);
    memset(f->uncovered, 1, all);
  }
  cover(&p, stack->like.columns, f->uncovered);
done:
  return rc;
}

int64_t airy_h5_footprint_pixels(const airy_h5_footprint *f, const airy_h5_stack *stack) {
  int64_t all = stack->like.rows * stack->like.columns, covered = all;
  if (f->uncovered && !f->whole)
    for (int64_t i = 0; i < all; i++) covered -= f->uncovered[i];
  return covered;
}
