// A mask in an image, as a filter on the pupil before it.
#pragma once

#include "optics/propagation/builder.h"

// Neighbouring masks, and where they lie. Lengths are in the unit of their plane.
typedef struct {
  int64_t first, end;
  double band;      // the width of the image that the pupil's samples span
  double sign;      // of the exponent on the way there
  double origin[2]; // where a level wavefront comes to its focus
  double arcsec_per_unit;
  double beam_samples; // across the pupil's light, so that lambda / D is band / beam_samples
} airy_optics_focus;

// The grid on which an image is shown: POPPY's, or that of the mask's method.
airy_optics_target airy_optics_focus_grid(const airy_optics_builder *b,
                                          const airy_optics_focus *focus);

// True if airy chooses how the masks are sampled, and not the file.
bool airy_optics_focus_is_chosen(const airy_optics_builder *b, const airy_optics_focus *focus);

// The samples of the pupil that the masks spread its light over, but for about a hundredth.
airy_optics_window airy_optics_focus_spill(const airy_optics_builder *b,
                                           const airy_optics_focus *focus);

// Leaves the pupil on its grid, within at least the window. The mere factors are the caller's.
void airy_optics_focus_filter(airy_optics_builder *b, const airy_optics_focus *focus,
                              airy_optics_window wanted);
