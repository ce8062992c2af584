// Keeps a coarse cell from joining two conductors that a thin layer parts.
//
// A cell corrects all its nodes alike. If a poor link runs between them, no cell can correct the
// jump across it, and conjugate gradients take twice the iterations. So where a pair of nodes is
// far better linked to both sides than within, the second is *moved* to the next pair's cell. The
// kernels work as if none were, and lists of terms then mend the restriction and the prolongation.
//
// Only nodes of the finest level move, so the cycle stays symmetric and positive.
#pragma once

#include "relax/layout.h"

// Collective, and agrees on failure. Makes job->regrouping, once the cuts are settled.
int airy_relax_regroup(airy_relax_job *job, airy_err *err);

// Zeroes the leaks and links of moved nodes in a row of the finest level, which is in the order of
// x. The second level's sums then lack them, until they are added where they belong.
void airy_relax_detach_moved(const airy_relax_job *job, airy_relax_row row, float *leak,
                             float *const links[3]);
void airy_relax_attach_moved(airy_relax_job *job);
