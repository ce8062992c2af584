// The part of the sky that a NUFFT's grid must hold at one time.
//
// A source's coordinates are p[k] = axis[k] . s, along the axes of the array's footprint. They lie
// within radius[k] of middle[k]. What is left of s_up after its best plane over the box,
// s_up - slope . (p - middle), lies from `lowest` to lowest + span.
#pragma once

#include "vis/footprint.h"

typedef struct {
  double middle[2], radius[2], slope[2];
  double lowest, span;
  double farthest; // no source is farther from the phase centre, as a chord
} airy_vis_box;

airy_vis_box airy_vis_box_of_all(const airy_vis_footprint *footprint, const airy_vis_model *model,
                                 const airy_vis_sky_model *sky);

// Of the risen sources of a sky that has an outline.
airy_vis_box airy_vis_box_at(const airy_vis_footprint *footprint, const airy_vis_model *model,
                             const airy_vis_sky_model *sky, const airy_vis_epoch *epoch);

// A box whose sizes that one exceeds at no time.
airy_vis_box airy_vis_box_bound(const airy_vis_footprint *footprint, const airy_vis_model *model,
                                const airy_vis_sky_model *sky);
