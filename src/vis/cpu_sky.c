// Directions, fluxes and beams on the CPU. Compiled once for each level.
#include "num/elementary.h"
#include "vis/kernels.h"

typedef double lanes __attribute__((vector_size(AIRY_VECTOR_BYTES), may_alias));
enum { JONES_VECTORS = AIRY_JONES * sizeof(double) / sizeof(lanes) };

// eraLdsun, eraAb and the rotation.
static void directions(const airy_sky *sky, const airy_epoch *epoch, int64_t first, int count,
                       airy_vis_row *enu) {
  const airy_epoch at = *epoch;
  const double *e = at.from_sun, *v = at.velocity, drag = 1 / (1 + at.inverse_lorentz);
  const double *x = sky->xyz[0] + first, *y = sky->xyz[1] + first, *z = sky->xyz[2] + first;
#pragma omp simd
  for (int i = 0; i < count; i++) {
    double along = x[i] * e[0] + y[i] * e[1] + z[i] * e[2];
    // 1 + along, but without the cancellation that the Sun's limb would show.
    double nearness = x[i] * (x[i] + e[0]) + y[i] * (y[i] + e[1]) + z[i] * (z[i] + e[2]);
    double bend =
        at.potential / (nearness > at.deflection_limiter ? nearness : at.deflection_limiter);
    double px = x[i] + bend * (e[0] - along * x[i]), py = y[i] + bend * (e[1] - along * y[i]),
           pz = z[i] + bend * (e[2] - along * z[i]);
    double speed = px * v[0] + py * v[1] + pz * v[2];
    double keep = at.inverse_lorentz - at.potential * speed, push = 1 + speed * drag + at.potential;
    px = keep * px + push * v[0], py = keep * py + push * v[1], pz = keep * pz + push * v[2];
    double unit = 1 / sqrt(px * px + py * py + pz * pz);
    AIRY_UNROLL
    for (int axis = 0; axis < 3; axis++)
      enu[axis][i] = unit * (at.to_local[axis][0] * px + at.to_local[axis][1] * py +
                             at.to_local[axis][2] * pz);
  }
}

// chi is the angle of the source's ICRS north, from the direction of growing zenith angle.
static void polarisation_angles(const airy_sky *sky, const airy_epoch *epoch, airy_vis_block *b) {
  const airy_epoch at = *epoch;
  const double(*r)[3] = at.to_local, *xs = sky->xyz[0], *ys = sky->xyz[1], *zs = sky->xyz[2];
  int count = airy_vis_padded(b);
#pragma omp simd
  for (int i = 0; i < count; i++) {
    double x = xs[b->source[i]], y = ys[b->source[i]], z = zs[b->source[i]];
    double nx = -z * x, ny = -z * y, nz = x * x + y * y; // its length drops out
    double east = r[0][0] * nx + r[0][1] * ny + r[0][2] * nz;
    double north = r[1][0] * nx + r[1][1] * ny + r[1][2] * nz;
    double up = r[2][0] * nx + r[2][1] * ny + r[2][2] * nz;
    double down = b->enu[2][i] * (east * b->cos_azimuth[i] + north * b->sin_azimuth[i]) -
                  up * b->sin_zenith[i];
    double around = north * b->cos_azimuth[i] - east * b->sin_azimuth[i];
    double scale = 1 / (down * down + around * around + 0x1p-1000);
    b->cos_2chi[i] = (down * down - around * around) * scale;
    b->sin_2chi[i] = 2 * down * around * scale;
  }
}

static void angles(const airy_sky *sky, const airy_epoch *epoch, bool in_radians,
                   airy_vis_block *b) {
  int count = airy_vis_padded(b);
#pragma omp simd
  for (int i = 0; i < count; i++) {
    double east = b->enu[0][i] + 0x1p-300, north = b->enu[1][i]; // so the zenith has azimuth 0
    double radius = sqrt(east * east + north * north), inverse = 1 / radius;
    b->sin_zenith[i] = radius;
    b->cos_azimuth[i] = east * inverse;
    b->sin_azimuth[i] = north * inverse;
  }
  if (sky->stokes > 1) polarisation_angles(sky, epoch, b);
  if (!in_radians) return;
#pragma omp simd
  for (int i = 0; i < count; i++) {
    b->zenith_rad[i] = airy_angle(b->sin_zenith[i], b->enu[2][i]);
    b->azimuth_rad[i] = airy_angle(b->enu[1][i], b->enu[0][i]);
  }
}

// Half of each Stokes parameter.
static void gather_stokes(const airy_sky *sky, const airy_vis_mix *flux, double frequency_hz,
                          const airy_vis_block *b, airy_vis_row *restrict half) {
  int count = airy_vis_padded(b);
  airy_vis_row scale;
  for (int i = 0; i < count; i++) scale[i] = i < b->count ? 0.5 : 0;
  if (sky->spectral_index) {
    const double *index = sky->spectral_index, *log_reference = sky->log_reference_hz;
    double log_frequency = log(frequency_hz);
#pragma omp simd
    for (int i = 0; i < count; i++)
      scale[i] *= airy_exp(index[b->source[i]] * (log_frequency - log_reference[b->source[i]]));
  }
  for (int stokes = 0; stokes < sky->stokes; stokes++) {
    for (int i = 0; i < count; i++) half[stokes][i] = 0;
    for (int tap = 0; tap < flux->count; tap++) {
      const double *plane = flux->plane[tap] + stokes * sky->sources, weight = flux->weight[tap];
#pragma omp simd
      for (int i = 0; i < count; i++) half[stokes][i] += scale[i] * weight * plane[b->source[i]];
    }
  }
}

static void coherency(const airy_vis_model *model, const airy_vis_mix *flux, double frequency_hz,
                      const airy_vis_block *b, airy_vis_row *c) {
  int count = airy_vis_padded(b);
  gather_stokes(&model->sky, flux, frequency_hz, b, c);
  if (model->sky.stokes == 1) {
    for (int i = 0; i < count; i++) c[1][i] = c[0][i], c[2][i] = c[3][i] = 0;
    return;
  }
  double mirror = model->pyuvsim_pol_angle ? -1 : 1;
#pragma omp simd
  for (int i = 0; i < count; i++) {
    double total = c[0][i], q = c[1][i] * b->cos_2chi[i] + c[2][i] * b->sin_2chi[i];
    double u = c[1][i] * b->sin_2chi[i] - c[2][i] * b->cos_2chi[i];
    c[0][i] = total + q, c[1][i] = total - q, c[2][i] = mirror * u, c[3][i] = -c[3][i];
  }
}

static void airy_disc(const airy_pattern *pattern, double scale, const airy_vis_block *b,
                      double *restrict v) {
  int count = airy_vis_padded(b);
  const double *c = pattern->coefficients, reach = pattern->reach;
#pragma omp simd
  for (int i = 0; i < count; i++) {
    double a = scale * b->sin_zenith[i], at = (a < reach ? a : reach) * AIRY_PATTERN_DENSITY,
           sum = 0;
    int k = (int)at;
    AIRY_UNROLL
    for (int tap = 0; tap < 4; tap++) sum += airy_bspline_weight(tap, at - k) * c[k + tap];
    v[i] = sum;
  }
  for (int i = 0; scale > reach && i < count; i++)
    if (scale * b->sin_zenith[i] > reach) v[i] = airy_pattern_exact(scale * b->sin_zenith[i]);
}

static void scalar_beam(airy_beam_kind kind, const airy_pattern *pattern, double scale,
                        const airy_vis_block *b, airy_vis_row *j) {
  int count = airy_vis_padded(b);
  double *v = j[0];
  if (kind == AIRY_BEAM_AIRY) {
    airy_disc(pattern, scale, b, v);
  } else if (kind == AIRY_BEAM_GAUSSIAN) {
#pragma omp simd
    for (int i = 0; i < count; i++) {
      double fall = scale * b->zenith_rad[i] * b->zenith_rad[i];
      v[i] = fall < 230 ? airy_exp(-fall) : 0; // its square stays clear of slow subnormals
    }
  } else {
    for (int i = 0; i < count; i++) v[i] = 1;
  }
#pragma omp simd
  for (int i = 0; i < count; i++) j[0][i] = j[2][i] = j[4][i] = j[6][i] = v[i] * M_SQRT1_2;
}

static void short_dipole(bool x_north, const airy_vis_block *b, airy_vis_row *j) {
  airy_vis_row *east = j + (x_north ? 4 : 0), *north = j + (x_north ? 0 : 4);
  int count = airy_vis_padded(b);
#pragma omp simd
  for (int i = 0; i < count; i++) {
    east[0][i] = b->enu[2][i] * b->cos_azimuth[i], east[2][i] = -b->sin_azimuth[i];
    north[0][i] = b->enu[2][i] * b->sin_azimuth[i], north[2][i] = b->cos_azimuth[i];
  }
}

typedef struct {
  int32_t first[AIRY_VIS_BLOCK];
  airy_vis_row weight[4];
} stencils;

AIRY_INLINE void find_stencils(airy_grid_axis axis, const double *angle, int count, const int width,
                               stencils *out) {
  double last = (double)(axis.samples - 1);
#pragma omp simd
  for (int i = 0; i < count; i++) {
    double at = (angle[i] - axis.first_rad) * axis.per_rad;
    at = at < 0 ? 0 : at > last ? last : at;
    int32_t cell = (int32_t)(at < last - 1 ? at : last - 1);
    double t = at - cell;
    out->first[i] = cell + (width == 2);
    AIRY_UNROLL
    for (int tap = 0; tap < width; tap++)
      out->weight[tap][i] = width == 4 ? airy_bspline_weight(tap, t) : tap ? t : 1 - t;
  }
}

AIRY_INLINE void look_up(const airy_beam_grid *grid, const airy_vis_mix *mix,
                         const airy_vis_block *b, const int width, airy_vis_row *j) {
  int count = airy_vis_padded(b);
  airy_vis_row azimuth;
  stencils down, around;
  for (int i = 0; i < count; i++)
    azimuth[i] = b->azimuth_rad[i] -
                 2 * AIRY_PI * floor((b->azimuth_rad[i] - grid->wrap_rad) * (0.5 / AIRY_PI));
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
    for (int part = 0; part < AIRY_JONES; part++) j[part][i] = values[i * AIRY_JONES + part];
  }
}

static void jones(const airy_beam *beam, const airy_pattern *pattern, double scale,
                  const airy_vis_mix *grid, const airy_vis_block *b, airy_vis_matrices *j) {
  if (beam->scalar)
    scalar_beam(beam->given.kind, pattern, scale, b, j->part);
  else if (beam->given.kind == AIRY_BEAM_SHORT_DIPOLE)
    short_dipole(beam->given.x_north, b, j->part);
  else if (beam->given.across_sky == AIRY_CUBIC)
    look_up(&beam->grid, grid, b, 4, j->part);
  else
    look_up(&beam->grid, grid, b, 2, j->part);
}

static void weigh(const airy_vis_matrices *jones, const airy_vis_row *c, int count,
                  airy_vis_matrices *weighted) {
  for (int feed = 0; feed < AIRY_JONES; feed += 4) {
    const airy_vis_row *j = jones->part + feed;
    airy_vis_row *m = weighted->part + feed;
#pragma omp simd
    for (int i = 0; i < count; i++) {
      double re0 = j[0][i], im0 = j[1][i], re1 = j[2][i], im1 = j[3][i], u = c[2][i], w = c[3][i];
      m[0][i] = re0 * c[0][i] + re1 * u + im1 * w;
      m[1][i] = im0 * c[0][i] + im1 * u - re1 * w;
      m[2][i] = re1 * c[1][i] + re0 * u - im0 * w;
      m[3][i] = im1 * c[1][i] + im0 * u + re0 * w;
    }
  }
}

static void apparent(const airy_vis_fields *fields, const airy_vis_matrices *weighted,
                     const airy_vis_matrices *jones, int count, airy_vis_row *rows) {
  for (int row = 0; row < fields->rows; row++) {
    int product = fields->row[row].product, im = fields->row[row].imaginary;
    const airy_vis_row *m = weighted->part + (product & 2 ? 4 : 0),
                       *k = jones->part + (product & 1 ? 4 : 0);
    double sign = im ? -1 : 1;
#pragma omp simd
    for (int i = 0; i < count; i++)
      rows[row][i] = m[im][i] * k[0][i] + m[2 + im][i] * k[2][i] +
                     sign * (m[1 - im][i] * k[1][i] + m[3 - im][i] * k[3][i]);
  }
}

const airy_vis_sky_kernels AIRY_AT_LEVEL(airy_vis_sky) = {directions, angles, coherency,
                                                          jones,      weigh,  apparent};
