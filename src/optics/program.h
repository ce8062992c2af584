// One wavelength's way through a system, as passes over the lines of a wavefront.
//
// Every propagation separates by axis, so it is two passes that each transform their lines and
// write them as columns. A wavefront is held only in the window that is lit and that matters later.
#pragma once

#include "optics/screen.h"

enum { AIRY_OPTICS_FIELDS = 5, AIRY_OPTICS_ONES = -1 };

typedef struct {
  int64_t field;             // or AIRY_OPTICS_ONES
  airy_optics_window window; // that it holds; it is zero elsewhere
  double factor[2];
} airy_optics_term;

// A pass loads the sum of its terms, or a turn of the first, times a screen. It then takes each
// line through the ops, and stores it times the gain and a chirp across the lines.
typedef struct {
  int terms;
  airy_optics_term term[2];
  airy_optics_turn turn;            // with no taps for none
  const airy_optics_screen *screen; // may be NULL
  airy_optics_window window;
  bool tallies; // the sum of the squares of what it loads

  int ops;
  const airy_optics_line_op *op;
  int64_t out_first, out_count; // along the lines, at the end
  double gain[2];
  airy_optics_chirp across;

  bool transposes, to_sheet;
  int64_t to; // a field or a sheet
  airy_optics_window to_window;
} airy_optics_pass;

// A part of the result: the first has the intensity, and the others the field after a plane.
typedef struct {
  airy_optics_window window;
  double pixel;
  int64_t binning; // samples along the side of one that is stored
  bool in_arcsec, on_a_sample, normalized;
} airy_optics_sheet;

// What a program found that its grids should have been. A value is 0 if it has no wish.
typedef struct {
  double npix, detector_samples;
  double oversample, beam_ratio;    // where those are given
  const airy_optics_optic *coarse;  // the plane that wants one of those two
  const airy_optics_optic *cropped; // one whose light is dropped beyond the central N x N
} airy_optics_wishes;

typedef struct {
  double wavelength_m;
  airy_optics_wishes wishes;
  const char *mask_method; // how the last focal mask is met, or NULL
  double mask_oversample;  // its samples for each lambda / D
  int64_t passes, screens, sheets;
  airy_optics_pass *pass;
  airy_optics_screen *screen;
  airy_optics_sheet *sheet;
  bool tallies;
  double tally_factor; // takes the tally, or else the first plane's sum of T^2, to the flux that is
                       // to be 1
} airy_optics_program;

typedef struct {
  bool intermediates, slabs, on_gpu;
} airy_optics_program_style;

// In the pool. AIRY_EINPUT for what shows only at this wavelength.
int airy_optics_program_build(const airy_optics_system *system, double wavelength_m,
                              airy_optics_program_style style, airy_pool *pool,
                              airy_optics_program *program, airy_err *err);

// The samples along a pixel's side that give its integral, if it spans so many of the finest
// fringes.
static inline double airy_optics_samples_in_pixel(double fringes) {
  return ceil(fringes / (fringes < 3 ? 0.15 : 0.25));
}

// The samples in a line at its longest.
int64_t airy_optics_pass_longest(const airy_optics_pass *pass);

// On one core, in double.
double airy_optics_line_seconds(int64_t kind, int64_t in, int64_t length);
