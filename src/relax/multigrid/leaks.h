// Matches a coarse level's leaks to the finer level, so that a V-cycle converges.
//
// A plain sum of leaks puts an electrode at the middle of each coarse cell that it touches, and
// that error grows from level to level. So both levels are tried on a smooth function that vanishes
// at electrodes, and each cell gets the leak that makes its outflow the same on both. The function
// is 1 less a node's *drop*, which is its leak over its diagonal, or 1 if it takes no part. This is
// the row-sum correction of non-Galerkin coarse grids: Falgout and Schroder, SIAM J. Sci. Comput.
// 36, C309 (2014).
#pragma once

#include "relax/layout.h"

// Until a level's leaks are matched, they hold what the children's carry, and arrays that are not
// yet in use hold these.
enum {
  AIRY_RELAX_DROP = AIRY_RELAX_WEIGHT,   // the mean of a cell's children
  AIRY_RELAX_SLOPE = AIRY_RELAX_RESIDUAL // along each axis: from that mean to the high side's
};

// For the nodes x, x + 2 and so on, which have the same steps. The ghosts must be complete.
void airy_relax_match_leaks(const airy_relax_job *job, const airy_relax_level *level,
                            airy_relax_row row, int64_t x, int64_t count);
