// One multigrid cycle, z = M r, as the preconditioner of conjugate gradients. All collective.
#pragma once

#include "relax/kernels.h"

// The way down and the coarse levels. Returns r z, which the cycle's symmetry gives already, so
// that the way up can form the new direction at once and z is never stored.
double airy_relax_cycle_down(airy_relax_job *job);

// The way up: p = z + keep p. Returns r p, and sets *most to max |z|.
double airy_relax_cycle_up(airy_relax_job *job, double keep, double *most);

// The sum over all ranks.
double airy_relax_total(const airy_relax_job *job, airy_relax_tally *tally);
