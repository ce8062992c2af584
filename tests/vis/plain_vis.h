// The sum of docs/vis.md written out plainly, on ERFA's own routines, and random set-ups for it.
// It takes the Earth orientation as zero, so a set-up's eop_path must be "none".
#pragma once

#include <complex.h>

#include "airy.h"
#include "check.h"

#define PLAIN_JD 2470000.25
#define LIGHT_SPEED 299792458.0

enum {
  MOST_ANTENNAS = 450,
  MOST_BASELINES = 3000,
  MOST_SOURCES = 700,
  MOST_BEAMS = 6,
  MOST_CHANNELS = 7
};
enum { GRID_CHANNELS = 5, GRID_ROWS = 14, GRID_COLUMNS = 12, BANDS = 5 };

typedef struct {
  airy_vis_setup setup;
  double enu_m[MOST_ANTENNAS][3], frequency_hz[MOST_CHANNELS], band_hz[BANDS];
  int32_t beam_of[MOST_ANTENNAS], pairs[MOST_BASELINES][2];
  airy_vis_beam beam[MOST_BEAMS];
  double efield[MOST_BEAMS][GRID_CHANNELS][GRID_ROWS][GRID_COLUMNS][8];
  double ra[MOST_SOURCES], dec[MOST_SOURCES], stokes[4 * BANDS * MOST_SOURCES];
  double reference_hz[MOST_SOURCES], index[MOST_SOURCES];
} random_setup;

// Its beams' grids and its subband spectra are ones that splines reproduce exactly.
void plain_make_job(dice *d, int antennas, random_setup *r);

// out[baseline][channel][xx, yy, xy, yx]
void plain_simulate(const airy_vis_setup *setup, double utc_jd, double complex *out);

// The ICRS position that is seen at an azimuth (from east through north) and zenith angle.
void plain_position(const airy_vis_setup *setup, double utc_jd, double azimuth, double zenith,
                    double *ra, double *dec);

// The largest difference over the largest expected value.
double plain_error(const double complex *found, const double complex *expected, int64_t count);

// The beams that plain_simulate knows.
enum { PLAIN_BEAM_KINDS = 5 };
extern const airy_beam_kind plain_beam_kinds[PLAIN_BEAM_KINDS];
