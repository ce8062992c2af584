// The matrix path's kernels. Each works on one block of sources, which stays in cache.
#pragma once

#include "core/machine.h"
#include "vis/scheme.h"

// Kernels may run on to a multiple of AIRY_VIS_PAD sources, whose coherency is zero.
enum { AIRY_VIS_PAD = 16 };

// Sources above the horizon at one time. Those that pad it repeat its first.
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

static inline airy_vis_feed airy_vis_load_feed(const airy_vis_row *rows, int i) {
  return airy_vis_feed_of(rows[0][i], rows[1][i], rows[2][i], rows[3][i]);
}

static inline void airy_vis_store_feed(airy_vis_row *rows, int i, airy_vis_feed feed) {
  rows[0][i] = feed.re0;
  rows[1][i] = feed.im0;
  rows[2][i] = feed.re1;
  rows[3][i] = feed.im1;
}

// Directions, fluxes and beams are always in double precision.
typedef struct {
  // East, north and up of `count` sources from `first` on.
  void (*directions)(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch, int64_t first,
                     int count, airy_vis_row *enu);
  // A block's bearings from its `enu`, and its polarisation angles unless `sky` is NULL.
  void (*angles)(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch, bool in_radians,
                 airy_vis_block *block);
  // C[0][0], C[1][1], and the real and imaginary part of C[0][1].
  void (*coherency)(const airy_vis_sky_model *sky, bool mirrored, const airy_vis_mix *flux,
                    double frequency_hz, const airy_vis_block *block, airy_vis_row *coherency);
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

// Each of these changes a block's Jones matrices in place, but for the first.
typedef struct {
  // The `enu` of `seen` are the block's directions in a frame.
  void (*look_from)(const airy_vis_frame *frame, const airy_vis_block *block, airy_vis_block *seen);
  // Ideal ones, for a scalar beam.
  void (*give_feeds)(const airy_vis_block *seen, bool x_north, airy_vis_matrices *jones);
  // From the frame's basis to the site's, with zeros beyond the beam's edge.
  void (*twist)(const airy_vis_frame *frame, double least_cosine, const airy_vis_block *seen,
                const airy_vis_block *block, airy_vis_matrices *jones);
  void (*add_elements)(const airy_vis_station *station, double gain, double per_wavelength,
                       const airy_vis_xyz *centre, const airy_vis_block *block,
                       airy_vis_matrices *jones);
  void (*cross_screen)(const airy_vis_screen *screen, const double *tec,
                       const airy_vis_frame *field, const airy_vis_xyz *antenna_m,
                       const airy_vis_block *block, airy_vis_matrices *jones);
} airy_vis_antenna_kernels;

// One antenna's values for the direct sum.
typedef struct {
  _Alignas(64) airy_vis_row cosine, sine; // of its phasor
  airy_vis_row band[3], time[3];          // the rows of an airy_vis_angle, for each sinc
  airy_vis_row major, minor;              // its position along a Gaussian's axes
} airy_vis_end;

typedef struct {
  const airy_vis_sky_model *sky;
  const airy_vis_epoch *epoch;
  airy_vis_smear smear;
  bool smeared;
} airy_vis_direct_sample;

typedef struct {
  void (*find_ends)(const airy_vis_direct_sample *sample, const airy_vis_scheme *scheme,
                    const airy_vis_block *block, airy_vis_end *ends);
  // A matrix times an end's conjugate phasor.
  void (*fold_beam)(const airy_vis_end *end, const airy_vis_matrices *jones, int count,
                    airy_vis_matrices *folded);
  // These add to the sums of a group, from its rows; or of a scheme, from each slot's matrices.
  void (*add_by_fields)(const airy_vis_direct_sample *sample, const airy_vis_group *group,
                        const int32_t (*term)[2], const airy_vis_end *ends,
                        const airy_vis_row *rows, int count, double *sums);
  void (*add_by_matrices)(const airy_vis_direct_sample *sample, const airy_vis_scheme *scheme,
                          const airy_vis_end *ends, const airy_vis_matrices *weighted,
                          const airy_vis_matrices *plain, int count, double *sums);
} airy_vis_direct_kernels;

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

extern const airy_vis_antenna_kernels AIRY_LEVEL_TABLES(airy_vis_antennas);
extern const airy_vis_direct_kernels AIRY_LEVEL_TABLES(airy_vis_direct);
extern const airy_vis_sky_kernels AIRY_LEVEL_TABLES(airy_vis_sky);
extern const airy_vis_sum_kernels AIRY_LEVEL_TABLES(airy_vis_sums_double);
extern const airy_vis_sum_kernels AIRY_LEVEL_TABLES(airy_vis_sums_float);
