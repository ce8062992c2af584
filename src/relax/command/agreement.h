// Tells whether an output that has no room for a stamp is this job's.
#pragma once

#include <stdbool.h>

// For airy_targets.agree. Conjugate gradients restart at a checkpoint, so two runs of one job agree
// only to its tolerance.
bool airy_relax_outputs_agree(const void *task, const char *partial, const char *path);
