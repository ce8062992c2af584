// A HEALPix beam's planes.
#pragma once

#include "vis/beams/beam.h"

// Whether the fields are to be interpolated in Ludwig's third basis. `efield` is one channel of the
// file, as [pixel][AIRY_VIS_JONES].
bool airy_vis_pixels_suit_ludwig_basis(const airy_beamfits *file, const double *efield);

// Fills a plane from such a channel over `divisor`, in ring order and in the grid's basis.
int airy_vis_pixels_place(const airy_beamfits *file, const double *efield, double divisor,
                          const airy_vis_beam_grid *grid, double *plane, airy_err *err);
