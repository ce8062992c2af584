// Optical elements, under POPPY's names. Pupil sizes are in metres, and image sizes in arcseconds.
#pragma once

#include "gpu/kernels/bspline.h"
#include "io/text/yaml_value.h"
#include "num/elementary.h"

// It needs those.
#include "gpu/kernels/optics/shared.h"

#define AIRY_OPTICS_ARCSEC (AIRY_DEGREE / 3600)

// What an element contributes to: amplitude, path in metres, and phase in turns.
enum { AIRY_OPTICS_T, AIRY_OPTICS_OPD, AIRY_OPTICS_PHASE, AIRY_OPTICS_LAYERS };

// Sample j of an axis lies at origin + (j - centre) pitch. The pitch of angles may be negative.
typedef struct {
  double pitch, centre;
  bool on_a_sample; // the centre is floor(count / 2), and not (count - 1) / 2
  double origin[2];
} airy_optics_ruler;

// Beyond it there is no phase, and T is 1 if `clear`, else 0.
typedef struct {
  double low[2], high[2];
  bool clear;
} airy_optics_bounds;

typedef struct {
  int64_t count;
  double *at;
} airy_optics_numbers_list;

// An array from a FITS file or from the caller.
typedef struct {
  int64_t size[2]; // zeros for none
  bool floats;
  void *values;
  const double *source; // the caller's array, if it is from one
  double factor;
  airy_optics_window lit; // where it is not zero
  double largest;         // of its values' sizes

  // For an OPD that is to be resampled.
  bool differs;   // from a plain spline through its values
  bool wraps;     // it is in radians, and jumps by turns
  double *filled; // its values, continued over the dark pixels
  double *spline; // their coefficients with a rim of one, if the grid may be finer
} airy_optics_map;

typedef enum {
  AIRY_OPTICS_MASK,
  AIRY_OPTICS_LENS,
  AIRY_OPTICS_TURN,
  AIRY_OPTICS_DETECTOR
} airy_optics_optic_role;

// True if an optic of this role multiplies the field where it stands.
static inline bool airy_optics_role_multiplies(airy_optics_optic_role role) {
  return role == AIRY_OPTICS_MASK || role == AIRY_OPTICS_LENS;
}

// A mask's method.
enum { AIRY_OPTICS_BY_FFT, AIRY_OPTICS_SEMIANALYTIC, AIRY_OPTICS_BY_MFT };

typedef struct airy_optics_optic airy_optics_optic;

enum { AIRY_OPTICS_RUN_SAMPLES = 512 };

// No part of a pixel is so many pitches from its centre.
#define AIRY_OPTICS_PIXEL_REACH 0.71

// Up to AIRY_OPTICS_RUN_SAMPLES of a row. An element multiplies T, and adds to the other layers.
typedef struct {
  airy_optics_ruler ruler;
  int64_t first, row, count;
  double pixel;        // the side over which grey edges are averaged
  double wavelength_m; // for the grey edges of phase masks, which lie in images
  const double *x, *y; // in the element's own frame
  double *layer[AIRY_OPTICS_LAYERS];
  bool skips_t; // nothing will read T, so an element need not draw it
} airy_optics_run_of_samples;

struct airy_optics_optic {
  const airy_yaml *node;
  const char *class_name;
  void (*draw)(const airy_optics_optic *optic,
               const airy_optics_run_of_samples *run); // NULL for a mere factor
  airy_optics_optic_role role;
  unsigned layers, swept_layers; // a bit for each
  bool image, swept;
  bool names_method; // its plane has the key `method`
  airy_optics_bounds bounds;
  double shift[2], rotation_rad; // with those of the optics that hold it
  double diameter_m;             // that POPPY would take for the grid, or 0

  // What the sampling must allow for.
  airy_optics_bounds lit; // the least box that holds the light that it passes
  bool sharp;             // T is 0 or 1, but for the pixels on an edge
  bool radius_by_default; // the file gives none
  double most_slope;      // a bound on that of the OPD, or for a phase in turns a metre
  double ripples_per_m;   // of its finest sine
  double narrowest_m;     // of its supports and gaps, if they are drawn at pixel centres; or 0

  // Parameters, of which each class has a few. docs/optics.md lists them.
  double radius, inner_radius, width, height, side, flat_to_flat, full_width, gap, spacing;
  double value, wavelength_m, frequency, offset, angle_rad, pad_factor, pixel;
  int64_t count, rings, choice, index[2], pixels[2];
  bool grey, has_centre, doubles, stops, flips[2];
  airy_optics_numbers_list numbers, angles_rad, widths, offsets[2];
  int64_t segments;
  double (*segment)[5];   // centre, piston, tip and tilt
  airy_optics_map map[2]; // T and OPD
  int64_t parts;
  airy_optics_optic *part;

  // Of a whole plane.
  double distance_m, box_arcsec;
  int64_t method, box_oversample;
};

// Draws an optic on a run whose x and y are yet to be found, within its bounds.
void airy_optics_optic_draw(const airy_optics_optic *optic, airy_optics_run_of_samples run);

airy_optics_bounds airy_optics_bounds_product(airy_optics_bounds a, airy_optics_bounds b);
static const airy_optics_bounds airy_optics_nowhere = {
    {INFINITY, INFINITY}, {-INFINITY, -INFINITY}, true};
static const airy_optics_bounds airy_optics_everywhere = {
    {-INFINITY, -INFINITY}, {INFINITY, INFINITY}, false};

static inline bool airy_optics_bounds_are_finite(airy_optics_bounds bounds) {
  return isfinite(bounds.low[0] + bounds.low[1] + bounds.high[0] + bounds.high[1]);
}

// The half-width of the least square about the axis that holds them.
static inline double airy_optics_bounds_reach(airy_optics_bounds bounds) {
  return fmax(fmax(-bounds.low[0], -bounds.low[1]), fmax(bounds.high[0], bounds.high[1]));
}

static inline double airy_optics_bounds_side(airy_optics_bounds bounds, int axis) {
  return bounds.high[axis] - bounds.low[axis];
}

static inline double airy_optics_bounds_width(airy_optics_bounds bounds) {
  return fmax(airy_optics_bounds_side(bounds, 0), airy_optics_bounds_side(bounds, 1));
}

typedef void airy_optics_drawing(const airy_optics_optic *optic,
                                 const airy_optics_run_of_samples *run);

// The first of some optics, or of their parts, that is drawn so. NULL if there is none.
const airy_optics_optic *airy_optics_optic_find(const airy_optics_optic *optics, int64_t count,
                                                airy_optics_drawing *draw);

// The samples of `within` whose pixels may touch it. It may be empty.
airy_optics_window airy_optics_bounds_window(airy_optics_bounds bounds, airy_optics_ruler ruler,
                                             airy_optics_window within);

airy_optics_drawing airy_optics_draw_circle, airy_optics_draw_annulus, airy_optics_draw_thin_lens,
    airy_optics_draw_phase_disc;
airy_optics_drawing airy_optics_draw_rectangle, airy_optics_draw_bar, airy_optics_draw_secondary,
    airy_optics_draw_gaussian;
airy_optics_drawing airy_optics_draw_hexagons, airy_optics_draw_circles, airy_optics_draw_sine;
airy_optics_drawing airy_optics_draw_band_limited, airy_optics_draw_quadrants,
    airy_optics_draw_vortex;
airy_optics_drawing airy_optics_draw_compound, airy_optics_draw_inverse;
airy_optics_drawing airy_optics_draw_zernikes, airy_optics_draw_mirror, airy_optics_draw_maps;

enum {
  AIRY_OPTICS_MOST_ZERNIKE_ORDER = 99,
  AIRY_OPTICS_MOST_ACTUATORS = 1024 // along an axis
};

airy_optics_zernike_pair airy_optics_zernike_pair_of(const airy_optics_numbers_list *coefficients,
                                                     int n, int m);

// The radius out to which a ZernikeWFE is drawn.
static inline double airy_optics_zernike_rim(const airy_optics_optic *optic, double pixel) {
  return optic->radius + (optic->grey ? AIRY_OPTICS_PIXEL_REACH * pixel : 0);
}

// True if a map's pixels are the grid's.
bool airy_optics_map_coincides(const airy_optics_map *map, double pixel, airy_optics_ruler ruler);

// Readies a FITSOpticalElement's OPD for a grid that is not its own. The pitch is 0 if unknown.
// `shaded` marks the pixels that other optics keep dark, and may be NULL.
int airy_optics_map_fit(airy_optics_optic *optic, double pitch, const bool *shaded, airy_pool *pool,
                        airy_err *err);

static inline double airy_optics_map_at(const airy_optics_map *map, int64_t index) {
  return map->floats ? ((const float *)map->values)[index] : ((const double *)map->values)[index];
}
