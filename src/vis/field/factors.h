// Phasing and gains, which are one factor for each antenna on a finished sum.
#pragma once

#include "vis/steps.h"

// Applies both to a piece's result, on the host.
int airy_vis_apply_factors(const airy_vis_piece *p, airy_err *err);
