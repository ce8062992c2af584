// The matrix path's kernels. Each works on one block of sources, which stays in cache.
#pragma once

#include "core/machine.h"
#include "vis/scheme.h"

// Kernels may run on to a multiple of AIRY_VIS_PAD sources, whose coherency is zero.
enum { AIRY_VIS_PAD = 16 };

// Sources above the horizon at one time. Places past `count` hold earlier sources, or zeros.
typedef struct {
  _Alignas(64) airy_vis_row enu[3];
  airy_vis_row sin_zenith, cos_azimuth, sin_azimuth;
  airy_vis_row zenith_rad, azimuth_rad; // if a beam needs them
  airy_vis_row cos_2chi, sin_2chi;      // if the sky is polarised
  int64_t source[AIRY_VIS_BLOCK];
  int count;
} airy_vis_block;

static inline int airy_vis_padded(const airy_vis_block *block) {
  return (block->count + AIRY_VIS_PAD - 1) / AIRY_VIS_PAD * AIRY_VIS_PAD;
}

// One channel of the sky or of a beam's grid, as a weighted sum of planes.
typedef struct {
  int count;
  const double *plane[4];
  double weight[4];
} airy_vis_mix;

// A 2 x 2 complex matrix for each source, as [row][column][re, im].
typedef struct {
  airy_vis_row part[AIRY_VIS_JONES];
} airy_vis_matrices;

// Directions, fluxes and beams are always in double precision.
typedef struct {
  // East, north and up of `count` sources from `first` on.
  void (*directions)(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch, int64_t first,
                     int count, airy_vis_row *enu);
  // A block's bearings and polarisation angles, from its `enu`.
  void (*angles)(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch, bool in_radians,
                 airy_vis_block *block);
  // C[0][0], C[1][1], and the real and imaginary part of C[0][1].
  void (*coherency)(const airy_vis_model *model, const airy_vis_mix *flux, double frequency_hz,
                    const airy_vis_block *block, airy_vis_row *coherency);
  // J, whose imaginary parts stay zero for an analytic beam.
  void (*jones)(const airy_vis_tuned_beam *beam, const airy_vis_pattern *pattern, double scale,
                const airy_vis_mix *grid, const airy_vis_block *block, airy_vis_matrices *jones);
  // J C.
  void (*weigh)(const airy_vis_matrices *jones, const airy_vis_row *coherency, int count,
                airy_vis_matrices *weighted);
  // The rows of A = (J C) K^H.
  void (*apparent)(const airy_vis_fields *fields, const airy_vis_matrices *weighted,
                   const airy_vis_matrices *jones, int count, airy_vis_row *rows);
} airy_vis_sky_kernels;

// An operand holds, in the run's precision, up to three reals for each slot and source of a block.
// Sums are double, and these kernels add to them.
typedef struct {
  int lanes;
  // exp(2 pi i x.s / wavelength) of each slot: in strips for panels, in rows for dots.
  void (*strip_phasors)(const airy_vis_scheme *scheme, double per_wavelength,
                        const airy_vis_block *block, void *operand);
  void (*row_phasors)(const airy_vis_scheme *scheme, double per_wavelength,
                      const airy_vis_block *block, void *operand);
  // Phasors times the conjugate of one element of each slot's beam's matrix.
  void (*modulate)(const airy_vis_scheme *scheme, const airy_vis_matrices *of_beam, int element,
                   int count, const void *phasors, void *operand);
  // Sums (re + sign i im) conj(left) right over sources, as three real products.
  void (*multiply)(const airy_vis_panel *panel, const void *left, const void *right,
                   const double *re, const double *im, int sign, int count, double *sums);
  // Sums every field of a group's terms over sources, to real and imaginary parts.
  void (*dots)(const airy_vis_group *group, const int32_t (*term)[2], const void *phasors,
               const airy_vis_row *rows, int count, double *sums);
  // Turns a panel's three products, `stride` apart, into real and imaginary parts in the first two.
  void (*combine)(double *sums, int64_t stride);
} airy_vis_sum_kernels;

extern const airy_vis_sky_kernels AIRY_LEVEL_TABLES(airy_vis_sky);
extern const airy_vis_sum_kernels AIRY_LEVEL_TABLES(airy_vis_sums_double);
extern const airy_vis_sum_kernels AIRY_LEVEL_TABLES(airy_vis_sums_float);
