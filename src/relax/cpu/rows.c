#include "relax/cpu/simd/rows.h"

airy_relax_row_stretch airy_relax_stretch(const airy_relax_level *level, int64_t x,
                                          airy_relax_row row, double k) {
  airy_relax_row_stretch s = {airy_relax_node(level, 0, row.y, row.z)};
  airy_relax_steps(level, x, row.y, row.z, s.step);
  if (x == INNER) {
    s.step[0] = -1;
    s.step[1] = 1;
  }
  // The finest level has at least three nodes in a row.
  s.load = level->load * airy_relax_cell_links_double(level, x == INNER ? 1 : x, row.y, row.z, s.g);
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) s.g[side] *= k;
  return s;
}
