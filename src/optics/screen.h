// Neighbouring planes' masks as one, on a grid.
#pragma once

#include "optics/system.h"

// Two that compare equal as bytes are the same but for their swept layers.
typedef struct {
  int64_t first_plane, end_plane;
  airy_optics_ruler ruler;
  double arcsec_per_unit; // of the ruler, for the image optics
  double taper[2];        // a vortex's grid: the pitch of the one before and its own, or 0
  airy_optics_window box; // beyond which T is 1 if `clear`, else 0
  bool clear;
  bool less_one; // it multiplies by the mask less 1
  bool lasting;  // the same at every wavelength
  unsigned layers, swept_layers;
} airy_optics_screen;

// Leaves out the planes that are mere factors.
void airy_optics_screen_init(airy_optics_screen *screen, const airy_optics_system *system,
                             int64_t first, int64_t end, airy_optics_ruler ruler,
                             double arcsec_per_unit, airy_optics_window within);

// One row of the box, into those layers that are not NULL.
void airy_optics_screen_draw(const airy_optics_screen *screen, const airy_optics_system *system,
                             int64_t row, double *const layer[AIRY_OPTICS_LAYERS]);

// The sum of T^2 within the window that it was made for, which must then hold the box.
int airy_optics_screen_flux(const airy_optics_screen *screen, const airy_optics_system *system,
                            airy_optics_window within, int threads, double *flux, airy_err *err);

// The largest step in phase between lit neighbours at the shortest wavelength, from a sample of the
// rows.
int airy_optics_screen_steepness(const airy_optics_screen *screen, const airy_optics_system *system,
                                 double *step_turns, airy_err *err);

static inline int64_t airy_optics_window_side(const airy_optics_window *w, int axis) {
  return w->end[axis] - w->first[axis];
}
static inline int64_t airy_optics_window_area(const airy_optics_window *w) {
  return airy_optics_window_side(w, 0) * airy_optics_window_side(w, 1);
}

// Never empty: without an overlap it is one sample of `a`, which the caller makes dark.
static inline airy_optics_window airy_optics_window_within(airy_optics_window a,
                                                           airy_optics_window b) {
  for (int axis = 0; axis < 2; axis++) {
    a.first[axis] = airy_clamp(b.first[axis], a.first[axis], a.end[axis] - 1);
    a.end[axis] = airy_clamp(b.end[axis], a.first[axis] + 1, a.end[axis]);
  }
  return a;
}
