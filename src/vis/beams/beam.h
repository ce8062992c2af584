// Antenna beams, readied for a job's channels.
#pragma once

#include "gpu/kernels/vis/field.h"
#include "io/radio/beamfits.h"
#include "io/text/yaml_value.h"
#include "vis/sky/sky.h"

typedef struct airy_vis_analytic_type airy_vis_analytic_type;

// A sampled beam's planes. An analytic beam's coefficients, if it has any, are the one plane.
typedef struct {
  int64_t nside;     // of a HEALPix beam, whose planes are [pixel in ring order][AIRY_VIS_JONES]
  bool ludwig_basis; // those planes are in it; see pixels.c
  airy_vis_grid_axis zenith, azimuth;
  bool extrapolated;   // the samples stop short of the zenith or the horizon
  bool may_stop_short; // of the horizon
  bool uneven_seam;    // their last azimuth is not one step before the first
  double wrap_rad;     // azimuths are brought into the turn that starts here
  int64_t plane_size;  // doubles in [zenith place][azimuth place][AIRY_VIS_JONES]
  int64_t plane_count;
  const double *planes; // [plane][plane_size]
  airy_taps *taps;      // [channel]
  double *peak;         // [channel], that the samples were divided by; NULL if they were not
} airy_vis_beam_grid;

// The elements of an aperture array. Their weights add up to 1 or -1.
typedef struct {
  int64_t elements; // 0 for a lone antenna
  const double (*element)[AIRY_VIS_ELEMENT_REALS];
} airy_vis_station;

// Beams that differ only in what follows `grid` share their planes.
typedef struct {
  const char *name;                       // for messages; set by the model's maker
  airy_vis_beam given;                    // without its arrays
  const airy_vis_analytic_type *analytic; // NULL for a sampled beam
  bool scalar;                            // all four elements are the same
  bool real;                              // before a station or a screen gives it a phase
  airy_vis_beam_grid grid;
  bool ideal_feeds; // in place of a scalar formula's own
  airy_vis_mounting mounting;
  airy_vis_station station;
  airy_vis_xyz antenna_m; // under a screen, where each antenna has its own beam
} airy_vis_tuned_beam;

// Gives a built beam its mount, and turns it about its axis from east towards north.
void airy_vis_beam_mount(airy_vis_tuned_beam *beam, int mount, double turn_rad);

// An analytic beam's entry in a telescope file.
typedef struct {
  const airy_yaml *own;       // the entry
  const airy_yaml *telescope; // the file's top level
  airy_pool *pool;            // lasts until the beam is built
} airy_vis_beam_keys;

// An analytic beam that is being readied.
typedef struct {
  const airy_vis_beam *given;
  const double *frequency_hz; // [channels]
  int64_t channels;
  airy_pool *pool; // lasts as long as the beam
  airy_vis_tuned_beam *beam;
} airy_vis_beam_builder;

// A row of beams/analytic.c. Only `kind`, `class_name` and `formula` are required.
struct airy_vis_analytic_type { // NOLINT(clang-analyzer-optin.performance.Padding): a row's order
  airy_beam_kind kind;
  const char *class_name;  // as in !AnalyticBeam {class: ...}
  const char *type_name;   // as in {type: ...}, or bare
  const char *const *keys; // besides those of every beam; ends with NULL
  int (*read)(const airy_vis_beam_keys *keys, airy_vis_beam *beam, airy_err *err);
  // Checks the beam, whether it came from a file or from the library's caller.
  int (*build)(const airy_vis_beam_builder *builder, airy_err *err);
  // The number that the formula gets for a channel.
  double (*scale)(const airy_vis_beam *given, double frequency_hz);
  int formula;           // an airy_vis_formula
  bool scalar;           // the formula calls only airy_vis_set_scalar
  bool dipoles;          // the feeds must point east and north, and the formula reads x_north
  bool polarised;        // the formula has real feeds' response to Q, U and V
  bool reads_pattern;    // the formula reads airy_vis_pattern, up to a = scale
  bool skips_zenith_rad; // the formula never reads it, which spares the CPU an arctangent
};

extern const airy_vis_analytic_type airy_vis_analytic_types[]; // ends with a row of zeros

// For a row's `build`: makes room for the coefficients that its formula will get.
int airy_vis_beam_add_coefficients(const airy_vis_beam_builder *builder, int64_t terms,
                                   double **coefficients, airy_err *err);

// A grid comes from `file`, or from given->efield if that is NULL. Its ranges are in `given`.
// Only its channels within `keep_hz` are used. One that `follows` a field may stop short of the
// horizon.
int airy_vis_beam_build(const airy_vis_beam *given, const airy_beamfits *file, bool follows,
                        const double keep_hz[2], const double *frequency_hz, int64_t channels,
                        airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err);

// What its row's `scale` gives, or else 0.
double airy_vis_beam_scale(const airy_vis_tuned_beam *beam, double frequency_hz);

// Sums a channel's taps into one plane.
void airy_vis_beam_tabulate(const airy_vis_beam_grid *grid, int64_t channel, double *plane);

// 2 J1(a) / a as B-spline coefficients, as far as the job's widest Airy beam needs them.
typedef struct {
  int64_t count;
  const double *coefficients;
} airy_vis_pattern;

int airy_vis_pattern_build(const airy_vis_tuned_beam *beams, int64_t count,
                           const double *frequency_hz, int64_t channels, airy_pool *pool,
                           airy_vis_pattern *pattern, airy_err *err);

// For beam.c.
int airy_vis_beam_grid_build(const airy_vis_beam *given, const airy_beamfits *file,
                             const double keep_hz[2], const double *frequency_hz, int64_t channels,
                             airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err);
