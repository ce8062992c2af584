// Directions, fluxes and beams on the CPU. Compiled once for each level.
#include "num/elementary.h"
#include "vis/cpu/kernels.h"

// Last, as its formulas call the elementary functions.
#include "gpu/kernels/vis/beams.h"

typedef AIRY_VECTOR(double) lanes;
enum { JONES_VECTORS = AIRY_VIS_JONES * sizeof(double) / sizeof(lanes) };

static void directions(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch, int64_t first,
                       int count, airy_vis_row *enu) {
  const airy_vis_epoch at = *epoch;
  const double *x = sky->xyz[0] + first, *y = sky->xyz[1] + first, *z = sky->xyz[2] + first;
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    airy_vis_xyz s = airy_vis_direction(&at, airy_vis_xyz_of(x[i], y[i], z[i]));
    enu[0][i] = s.x;
    enu[1][i] = s.y;
    enu[2][i] = s.z;
  }
}

static void polarisation_angles(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch,
                                airy_vis_block *b) {
  const airy_vis_epoch at = *epoch;
  const double *x = sky->xyz[0], *y = sky->xyz[1], *z = sky->xyz[2];
  int count = airy_vis_padded(b);
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    int64_t source = b->source[i];
    airy_vis_complex twice =
        airy_vis_twice_chi(&at, airy_vis_xyz_of(x[source], y[source], z[source]), b->enu[2][i],
                           (airy_vis_bearing){.sin_zenith = b->sin_zenith[i],
                                              .cos_azimuth = b->cos_azimuth[i],
                                              .sin_azimuth = b->sin_azimuth[i]});
    b->cos_2chi[i] = twice.re;
    b->sin_2chi[i] = twice.im;
  }
}

static void angles(const airy_vis_sky_model *sky, const airy_vis_epoch *epoch, bool in_radians,
                   airy_vis_block *b) {
  int count = airy_vis_padded(b);
  for (int i = 0; i < count; i++) {
    airy_vis_bearing bearing = airy_vis_bearing_of(b->enu[0][i], b->enu[1][i]);
    b->sin_zenith[i] = bearing.sin_zenith;
    b->cos_azimuth[i] = bearing.cos_azimuth;
    b->sin_azimuth[i] = bearing.sin_azimuth;
  }
  if (sky && sky->stokes > 1) polarisation_angles(sky, epoch, b);
  if (!in_radians) return;
#pragma omp simd
  for (int i = 0; i < count; i++) {
    b->zenith_rad[i] = airy_angle(b->sin_zenith[i], b->enu[2][i]);
    b->azimuth_rad[i] = airy_angle(b->enu[1][i], b->enu[0][i]);
  }
}

// Horner's rule, over some rows of the sky's spectra.
AIRY_INLINE void sum_series(const airy_vis_sky_model *sky, int64_t first_row, int64_t terms,
                            const airy_vis_block *b, const double *x, double *restrict sum) {
  int count = airy_vis_padded(b);
  for (int64_t k = terms - 1; k >= 0; k--) {
    const double *row = sky->spectra + (first_row + k) * sky->sources;
    if (k == terms - 1) {
#pragma omp simd
      for (int i = 0; i < count; i++) sum[i] = row[b->source[i]];
    } else {
#pragma omp simd
      for (int i = 0; i < count; i++) sum[i] = sum[i] * x[i] + row[b->source[i]];
    }
  }
}

static void apply_spectra(const airy_vis_sky_model *sky, double frequency_hz,
                          const airy_vis_block *b, double *restrict scale) {
  int count = airy_vis_padded(b);
  double log_frequency = log(frequency_hz);
  airy_vis_row x = {0}, series = {0}, factor;
#pragma omp simd
  for (int i = 0; i < count; i++) x[i] = log_frequency - sky->spectra[b->source[i]];
  sum_series(sky, 1, sky->logarithmic_terms, b, x, series);
#pragma omp simd
  for (int i = 0; i < count; i++) factor[i] = airy_exp(series[i] * x[i]);
  if (sky->linear_terms) {
#pragma omp simd
    for (int i = 0; i < count; i++) x[i] = airy_exp(x[i]) - 1;
    sum_series(sky, 1 + sky->logarithmic_terms, sky->linear_terms, b, x, series);
    for (int i = 0; i < count; i++) factor[i] += series[i] * x[i];
  }
  for (int i = 0; i < count; i++) scale[i] *= factor[i];
}

// Half of each Stokes parameter.
static void gather_stokes(const airy_vis_sky_model *sky, const airy_vis_mix *flux,
                          double frequency_hz, const airy_vis_block *b,
                          airy_vis_row *restrict half) {
  int count = airy_vis_padded(b);
  airy_vis_row scale;
  for (int i = 0; i < count; i++) scale[i] = i < b->count ? 0.5 : 0;
  if (sky->spectra) apply_spectra(sky, frequency_hz, b, scale);
  for (int stokes = 0; stokes < sky->stokes; stokes++) {
    for (int i = 0; i < count; i++) half[stokes][i] = 0;
    for (int tap = 0; tap < flux->count; tap++) {
      const double *plane = flux->plane[tap] + stokes * sky->sources, weight = flux->weight[tap];
#pragma omp simd
      for (int i = 0; i < count; i++) half[stokes][i] += scale[i] * weight * plane[b->source[i]];
    }
  }
}

static void coherency(const airy_vis_sky_model *sky, bool mirrored, const airy_vis_mix *flux,
                      double frequency_hz, const airy_vis_block *b, airy_vis_row *c) {
  int count = airy_vis_padded(b);
  gather_stokes(sky, flux, frequency_hz, b, c);
  if (sky->stokes == 1) {
    for (int i = 0; i < count; i++) {
      c[1][i] = c[0][i];
      c[2][i] = c[3][i] = 0;
    }
    return;
  }
  double mirror = mirrored ? -1 : 1;
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    airy_vis_coherency own =
        airy_vis_coherency_of(c[0][i], c[1][i], c[2][i], c[3][i],
                              airy_vis_complex_of(b->cos_2chi[i], b->sin_2chi[i]), mirror);
    c[0][i] = own.first;
    c[1][i] = own.second;
    c[2][i] = own.re;
    c[3][i] = own.im;
  }
}

typedef struct {
  int32_t first[AIRY_VIS_BLOCK];
  airy_vis_row weight[4];
} stencils;

AIRY_INLINE void find_stencils(airy_vis_grid_axis axis, const double *angle, int count,
                               const int width, stencils *out) {
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    double at = airy_vis_grid_position(axis, angle[i]);
    int cell = airy_vis_grid_cell(axis, at);
    out->first[i] = cell + (width == 2);
    AIRY_UNROLL
    for (int tap = 0; tap < width; tap++)
      out->weight[tap][i] = airy_vis_grid_weight(width, tap, at - cell);
  }
}

AIRY_INLINE void look_up(const airy_vis_beam_grid *grid, const airy_vis_mix *mix,
                         const airy_vis_block *b, const int width, airy_vis_row *j) {
  int count = airy_vis_padded(b);
  airy_vis_row azimuth;
  stencils down, around;
  for (int i = 0; i < count; i++) azimuth[i] = airy_vis_wrapped(b->azimuth_rad[i], grid->wrap_rad);
  find_stencils(grid->zenith, b->zenith_rad, count, width, &down);
  find_stencils(grid->azimuth, azimuth, count, width, &around);
  int64_t row = (grid->azimuth.samples + 2) * JONES_VECTORS;
  lanes found[AIRY_VIS_BLOCK][JONES_VECTORS];
  memset(found, 0, count * sizeof *found);
  for (int tap = 0; tap < mix->count; tap++) {
    const lanes *plane = (const lanes *)mix->plane[tap];
    double weight = mix->weight[tap];
    for (int i = 0; i < count; i++) {
      AIRY_UNROLL
      for (int v = 0; v < JONES_VECTORS; v++) {
        const lanes *at =
            plane + down.first[i] * row + (int64_t)around.first[i] * JONES_VECTORS + v;
        lanes patch = {0};
        AIRY_UNROLL
        for (int y = 0; y < width; y++, at += row) {
          lanes line = around.weight[0][i] * *at;
          AIRY_UNROLL
          for (int64_t x = 1; x < width; x++) line += around.weight[x][i] * at[x * JONES_VECTORS];
          patch += down.weight[y][i] * line;
        }
        found[i][v] += weight * patch;
      }
    }
  }
  const double *values = (const double *)found;
#pragma omp simd
  for (int i = 0; i < count; i++) {
    AIRY_UNROLL
    for (int part = 0; part < AIRY_VIS_JONES; part++)
      j[part][i] = values[i * AIRY_VIS_JONES + part];
  }
}

static void look_up_pixels(const airy_vis_beam_grid *grid, const airy_vis_mix *mix,
                           const airy_vis_block *b, airy_vis_row *j) {
  for (int i = 0; i < airy_vis_padded(b); i++) {
    airy_vis_pixel_stencil near =
        airy_vis_pixel_stencil_at(grid->nside, b->zenith_rad[i], b->azimuth_rad[i]);
    double sum[AIRY_VIS_JONES] = {0};
    for (int tap = 0; tap < mix->count; tap++)
      for (int k = 0; k < 4; k++)
        for (int part = 0; part < AIRY_VIS_JONES; part++)
          sum[part] += mix->weight[tap] * near.weight[k] *
                       mix->plane[tap][near.pixel[k] * AIRY_VIS_JONES + part];
    if (grid->ludwig_basis) airy_vis_turn_jones(sum, b->cos_azimuth[i], -b->sin_azimuth[i]);
    for (int part = 0; part < AIRY_VIS_JONES; part++) j[part][i] = sum[part];
  }
}

static void apply_formula(const airy_vis_tuned_beam *beam, const airy_vis_pattern *pattern,
                          double scale, const airy_vis_block *b, airy_vis_row *j) {
  airy_vis_beam_shape shape = {.scale = scale,
                               .terms = beam->grid.plane_size,
                               .coefficients = beam->grid.planes,
                               .pattern = pattern->coefficients,
                               .x_north = beam->given.x_north};
  airy_vis_directions sources = {.count = airy_vis_padded(b),
                                 .zenith_rad = b->zenith_rad,
                                 .cos_zenith = b->enu[2],
                                 .sin_zenith = b->sin_zenith,
                                 .cos_azimuth = b->cos_azimuth,
                                 .sin_azimuth = b->sin_azimuth};
  airy_vis_analytic_jones((airy_vis_formula)beam->analytic->formula, shape, sources, j);
}

static void jones(const airy_vis_tuned_beam *beam, const airy_vis_pattern *pattern, double scale,
                  const airy_vis_mix *grid, const airy_vis_block *b, airy_vis_matrices *j) {
  if (beam->analytic)
    apply_formula(beam, pattern, scale, b, j->part);
  else if (beam->grid.nside)
    look_up_pixels(&beam->grid, grid, b, j->part);
  else if (beam->given.across_sky == AIRY_CUBIC)
    look_up(&beam->grid, grid, b, 4, j->part);
  else
    look_up(&beam->grid, grid, b, 2, j->part);
}

static void weigh(const airy_vis_matrices *jones, const airy_vis_row *c, int count,
                  airy_vis_matrices *weighted) {
  for (int feed = 0; feed < AIRY_VIS_JONES; feed += 4) {
    const airy_vis_row *j = jones->part + feed;
    airy_vis_row *m = weighted->part + feed;
    INDEPENDENT
    for (int i = 0; i < count; i++)
      airy_vis_store_feed(
          m, i,
          airy_vis_feed_times(
              airy_vis_load_feed(j, i),
              (airy_vis_coherency){
                  .first = c[0][i], .second = c[1][i], .re = c[2][i], .im = c[3][i]}));
  }
}

static void apparent(const airy_vis_fields *fields, const airy_vis_matrices *weighted,
                     const airy_vis_matrices *jones, int count, airy_vis_row *rows) {
  for (int row = 0; row < fields->rows; row++) {
    int product = fields->row[row].product, im = fields->row[row].imaginary;
    const airy_vis_row *m = weighted->part + (product & 2 ? 4 : 0),
                       *k = jones->part + (product & 1 ? 4 : 0);
    INDEPENDENT
    for (int i = 0; i < count; i++) {
      airy_vis_complex a =
          airy_vis_feed_product(airy_vis_load_feed(m, i), airy_vis_load_feed(k, i));
      rows[row][i] = im ? a.im : a.re;
    }
  }
}

const airy_vis_sky_kernels AIRY_AT_LEVEL(airy_vis_sky) = {.directions = directions,
                                                          .angles = angles,
                                                          .coherency = coherency,
                                                          .jones = jones,
                                                          .weigh = weigh,
                                                          .apparent = apparent};
