// The CPU's kernels. A plane's spectrum is [band][x][re, im][lane], with frequencies of y in lanes.
//
// Along y, rows j and j + L/2 are the two parts of one number, which is turned by exp(i pi j / L).
// A transform of half the length then gives the odd frequencies. Its convolution changes sign as it
// wraps round, which only the padding sees, and no step has to untangle two real transforms.
#pragma once

#include "deconvolve/solver.h"
#include "num/lines.h"

typedef struct {
  const airy_deconvolve_solver *solver;
  airy_lines_plan plan[3];
  void *turns;
  int64_t bands;
  airy_deconvolve_sheets damped; // p / (1 - L curv(p))

  // A column is a vector of each plane. This rank's are numbered from 0.
  char **from, **to;  // the first of them in each plane
  void *transfer;     // [column][place], or if the PSF is mirrored [column][frequency], real
  int32_t *frequency; // of each place along z, without its sign
} airy_deconvolve_sweeps;

typedef struct {
  int64_t lanes;
  // Along x, of one band.
  void (*across)(const airy_deconvolve_sweeps *c, airy_deconvolve_side side, void *plane,
                 int64_t band, bool inverse);
  // Along y and back, of one strip, with the step between. Returns its I-divergence.
  double (*strip)(const airy_deconvolve_sweeps *c, airy_deconvolve_step step, void *plane,
                  int64_t z, int64_t strip, void *scratch);
  void (*damp)(const airy_deconvolve_sweeps *c, int64_t z, int64_t strip);
  void (*columns)(const airy_deconvolve_sweeps *c, airy_deconvolve_side from, int64_t first,
                  int64_t end, void *scratch);
} airy_deconvolve_sweep_kernels;

extern const airy_deconvolve_sweep_kernels AIRY_LEVEL_TABLES(airy_deconvolve_sweeps_float),
    AIRY_LEVEL_TABLES(airy_deconvolve_sweeps_double);
