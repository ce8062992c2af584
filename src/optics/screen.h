// Neighbouring planes' masks as one, on a grid.
#pragma once

#include "optics/system.h"

// Two that compare equal as bytes are the same but for their swept layers.
typedef struct {
  int64_t first_plane, end_plane;
  airy_optics_ruler ruler;
  double arcsec_per_unit; // of the ruler, for the image optics
  double wavelength_m;    // if the drawing depends on it, or 0
  double taper[2];        // a vortex's grid: the pitch of the one before and its own, or 0
  airy_optics_window box; // beyond which T is 1 if `clear`, else 0
  bool clear;
  bool less_one;      // it multiplies by the mask less 1
  bool at_points;     // its edges are not grey, as it lies on the samples of a result
  bool leaves_to_gpu; // the OPDs that a GPU sums
  bool lasting;       // the same at every wavelength
  unsigned layers, swept_layers;
} airy_optics_screen;

// Of some planes together, in the ruler's unit: beyond which they do nothing or are opaque; and the
// box that holds the light that they pass.
airy_optics_bounds airy_optics_planes_bounds(const airy_optics_system *system, int64_t first,
                                             int64_t end, double arcsec_per_unit);
airy_optics_bounds airy_optics_planes_light(const airy_optics_system *system, int64_t first,
                                            int64_t end, double arcsec_per_unit);

// Leaves out the planes that are mere factors.
void airy_optics_screen_init(airy_optics_screen *screen, const airy_optics_system *system,
                             int64_t first, int64_t end, airy_optics_ruler ruler,
                             double arcsec_per_unit, airy_optics_window within);

// A GPU sums the Zernikes of a sweep itself, from their coefficients.
static inline bool airy_optics_gpu_sums(const airy_optics_optic *plane) {
  return plane->draw == airy_optics_draw_zernikes && plane->swept_layers;
}

// What is left for the host to draw of a screen that goes to a GPU.
void airy_optics_screen_leave_to_gpu(airy_optics_screen *screen, const airy_optics_system *system);

// One row of the box, into those layers that are not NULL.
void airy_optics_screen_draw(const airy_optics_screen *screen, const airy_optics_system *system,
                             int64_t row, double *const layer[AIRY_OPTICS_LAYERS]);

typedef struct {
  double flux; // the sum of T^2
  double area; // the sum of T
} airy_optics_screen_sums;

// Within the window that it was made for, which must then hold the box.
int airy_optics_screen_sum(const airy_optics_screen *screen, const airy_optics_system *system,
                           airy_optics_window within, int threads, airy_optics_screen_sums *sums,
                           airy_err *err);

// The steepest slope of the phase at the shortest wavelength, in turns a sample, from some of the
// rows. A jump at an edge is no slope.
int airy_optics_screen_steepness(const airy_optics_screen *screen, const airy_optics_system *system,
                                 double *step_turns, airy_err *err);

// A bound on that, which needs no drawing.
double airy_optics_screen_most_steepness(const airy_optics_screen *screen,
                                         const airy_optics_system *system);

static inline airy_optics_window airy_optics_square(int64_t first, int64_t count) {
  return (airy_optics_window){{first, first}, {first + count, first + count}};
}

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
