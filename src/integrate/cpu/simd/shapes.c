// Where pixels lie in the plane of radius and azimuth, and their corrections.
#include <float.h>

#include "integrate/cpu/simd/strip_loops.h"
#include "integrate/detector/parallax.h"
#include "io/diffraction/nexus_detector.h"

enum { PIXEL_FLOATS = AIRY_PIXEL_CORNERS * AIRY_CORNER_FLOATS };

static double row_at(const airy_integrate_geometry *g, const airy_integrate_strip *strip,
                     int line) {
  double stored = (double)strip->row + (line == AIRY_INTEGRATE_MIDDLE ? 0.5 : line);
  return g->flip_rows ? (double)g->rows - stored : stored;
}

// One of the spline's shifts along a line, at the corners or centres of the strip's columns.
static void find_shifts(const airy_integrate_geometry *g, const airy_integrate_strip *strip,
                        int axis, int line, int where, double *restrict shift) {
  double basis[4];
  int64_t places = g->columns + 1;
  int64_t first =
      airy_surface_basis(&g->spline->shift[axis], AIRY_Y, row_at(g, strip, line), basis);
  const double *at = g->profiles[axis][where] + first * places + strip->first_column;
  int count = (int)strip->count + 1;
  EACH_PIXEL {
    shift[p] = basis[0] * at[p] + basis[1] * at[places + p] + basis[2] * at[2 * places + p] +
               basis[3] * at[3 * places + p];
  }
}

typedef struct {
  airy_integrate_strip_values x, y, z;
} positions;

// Points from the sample along the detector's own axes: down its rows, across them, and to it.
typedef struct {
  airy_integrate_strip_values p1, p2, p3;
} offsets;

// Going around a pixel, the line of each corner: with its step along it, or if it is not shared.
static const int corner_line[4] = {AIRY_INTEGRATE_ABOVE, AIRY_INTEGRATE_BELOW, AIRY_INTEGRATE_BELOW,
                                   AIRY_INTEGRATE_ABOVE};
static const int corner_step[4] = {0, 0, 1, 1};
static const int own_corner_line[4] = {AIRY_INTEGRATE_ABOVE, AIRY_INTEGRATE_BELOW,
                                       AIRY_INTEGRATE_BELOW_NEXT, AIRY_INTEGRATE_ABOVE_NEXT};

static const float *corners_of(const airy_integrate_geometry *g,
                               const airy_integrate_strip *strip) {
  return g->corners + (strip->row * g->columns + strip->first_column) * PIXEL_FLOATS;
}

static void find_corner_offsets(const airy_integrate_geometry *restrict g,
                                const airy_integrate_strip *restrict strip, int line, int count,
                                offsets *restrict out) {
  double share[4];
  for (int c = 0; c < 4; c++)
    share[c] = line == AIRY_INTEGRATE_MIDDLE ? 0.25 : line == own_corner_line[c];
  const float *corner = corners_of(g, strip);
  for (int p = 0; p < count; p++) {
    double sum[3] = {g->poni.distance_m, -g->poni.poni1_m, -g->poni.poni2_m};
    for (int c = 0; c < 4; c++)
      for (int k = 0; k < 3; k++) sum[k] += share[c] * *corner++;
    out->p3[p] = sum[0];
    out->p1[p] = sum[1];
    out->p2[p] = sum[2];
  }
}

static void find_offsets(const airy_integrate_geometry *restrict g,
                         const airy_integrate_strip *restrict strip, int line, int count,
                         offsets *restrict out) {
  if (g->corners) {
    find_corner_offsets(g, strip, line, count, out);
    return;
  }
  const double *column_at = g->column_at[line == AIRY_INTEGRATE_MIDDLE] + strip->first_column;
  double row = row_at(g, strip, line);
  EACH_PIXEL {
    out->p1[p] = (row + strip->shift[line][AIRY_Y][p]) * g->poni.pixel1_m - g->poni.poni1_m;
    out->p2[p] =
        (column_at[p] + strip->shift[line][AIRY_X][p]) * g->poni.pixel2_m - g->poni.poni2_m;
    out->p3[p] = g->poni.distance_m;
  }
}

static void undo_parallax(const double *restrict table, int count, offsets *restrict at) {
  EACH_PIXEL {
    double p1 = at->p1[p], p2 = at->p2[p], p3 = at->p3[p];
    double inverse = 1 / sqrt(p1 * p1 + p2 * p2 + p3 * p3);
    double place = lesser(fabs(p3) * inverse, 1) * AIRY_INTEGRATE_PARALLAX_STEPS;
    int step = (int)place;
    double kept = 1 - inverse * (table[step] + (place - step) * (table[step + 1] - table[step]));
    at->p1[p] = kept * p1;
    at->p2[p] = kept * p2;
  }
}

static void find_positions(const airy_integrate_geometry *restrict g,
                           const airy_integrate_strip *restrict strip, int line, int count,
                           positions *restrict out) {
  offsets at;
  find_offsets(g, strip, line, count, &at);
  if (g->parallax) undo_parallax(g->parallax, count, &at);
  EACH_PIXEL {
    out->x[p] = g->x[0] * at.p1[p] + g->x[1] * at.p2[p] + g->x[2];
    out->y[p] = g->y[0] * at.p1[p] + g->y[1] * at.p2[p] + g->y[2];
    out->z[p] = g->z[0] * at.p1[p] + g->z[1] * at.p2[p] + g->z[2];
  }
  if (g->corners) EACH_PIXEL {
      double further = at.p3[p] / g->poni.distance_m - 1;
      out->x[p] += further * g->x[2];
      out->y[p] += further * g->y[2];
      out->z[p] += further * g->z[2];
    }
}

static void find_radii(const airy_integrate_geometry *g, airy_integrate_unit unit,
                       const positions *restrict at, int count, double *restrict radial) {
  airy_integrate_quantity kind = unit.kind;
  double factor = unit.factor;
  if (!airy_integrate_needs_wavelength(kind)) {
    EACH_PIXEL radial[p] = sqrt(at->x[p] * at->x[p] + at->y[p] * at->y[p]);
    if (kind == AIRY_INTEGRATE_RADIAL_TWO_THETA)
      EACH_PIXEL radial[p] = airy_angle(radial[p], at->z[p]);
    EACH_PIXEL radial[p] *= factor;
    return;
  }
  double most_q =
      4 * AIRY_PI / g->poni.wavelength_m * (kind == AIRY_INTEGRATE_RADIAL_Q ? factor : 1);
  EACH_PIXEL { // sin^2 of theta, in a form that keeps its digits at small angles
    double square = at->x[p] * at->x[p] + at->y[p] * at->y[p], z = at->z[p];
    double length = sqrt(square + z * z);
    radial[p] = most_q * sqrt(lesser(square / (2 * length * (length + z)), 1));
  }
  if (kind == AIRY_INTEGRATE_RADIAL_SPACING)
    EACH_PIXEL radial[p] = factor * 2 * AIRY_PI / radial[p];
  if (kind == AIRY_INTEGRATE_RADIAL_INVERSE_SPACING_SQUARED)
    EACH_PIXEL radial[p] *= radial[p] * factor / (4 * AIRY_PI * AIRY_PI);
  if (kind == AIRY_INTEGRATE_RADIAL_LOG_Q)
    for (int p = 0; p < count; p++) radial[p] = log10(radial[p]);
}

static void find_azimuths(const airy_integrate_geometry *g, const positions *restrict at, int count,
                          double *restrict azimuth) {
  double last_deg = g->chi_start_deg + 360;
  EACH_PIXEL {
    double chi = airy_angle(at->y[p], at->x[p]) * (1 / AIRY_DEGREE);
    azimuth[p] = chi > last_deg ? chi - 360 : chi;
  }
}

// The scattering vector in a film's own axes, over the wavenumber.
typedef struct {
  airy_integrate_strip_values in_plane, out_of_plane;
} film_vectors;

static void find_film_vectors(const airy_integrate_geometry *restrict g,
                              const positions *restrict at, int count, film_vectors *restrict q) {
  double cos_incidence = cos(g->incidence_rad), sin_incidence = sin(g->incidence_rad);
  double cos_tilt = cos(g->tilt_rad), sin_tilt = sin(g->tilt_rad);
  EACH_PIXEL {
    double x = at->x[p], y = at->y[p], z = at->z[p], inverse = 1 / sqrt(x * x + y * y + z * z);
    double beam = z * inverse - 1;
    double horizontal = (g->sample[0][0] * x + g->sample[0][1] * y) * inverse;
    double vertical = (g->sample[1][0] * x + g->sample[1][1] * y) * inverse;
    double raised = vertical * cos_incidence - beam * sin_incidence;
    double along = beam * cos_incidence + vertical * sin_incidence;
    double across = horizontal * cos_tilt + raised * sin_tilt;
    double length = sqrt(along * along + across * across);
    q->in_plane[p] = across > 0 ? length : -length;
    q->out_of_plane[p] = raised * cos_tilt - horizontal * sin_tilt;
  }
}

static void find_grazing(const airy_integrate_geometry *g, airy_integrate_unit unit,
                         const film_vectors *restrict q, int count, double *restrict values) {
  if (unit.kind == AIRY_INTEGRATE_GRAZING_CHI) {
    EACH_PIXEL values[p] =
        copysign(airy_angle(fabs(q->in_plane[p]), q->out_of_plane[p]), q->in_plane[p]) *
        unit.factor;
    return;
  }
  const double *part =
      unit.kind == AIRY_INTEGRATE_GRAZING_Q_IN_PLANE ? q->in_plane : q->out_of_plane;
  double wavenumber = 2 * AIRY_PI / g->poni.wavelength_m * unit.factor;
  EACH_PIXEL values[p] = wavenumber * part[p];
}

static void locate(const airy_integrate_geometry *g, const airy_integrate_binning *binning,
                   int line, airy_integrate_strip *strip) {
  int count = (int)strip->count + (line != AIRY_INTEGRATE_MIDDLE && !g->corners);
  positions at;
  film_vectors q;
  if (g->spline)
    for (int axis = AIRY_X; axis <= AIRY_Y; axis++)
      find_shifts(g, strip, axis, line, line == AIRY_INTEGRATE_MIDDLE, strip->shift[line][axis]);
  find_positions(g, strip, line, count, &at);
  if (airy_integrate_is_grazing(g->unit[0].kind) || airy_integrate_is_grazing(g->unit[1].kind))
    find_film_vectors(g, &at, count, &q);
  for (int axis = 0; axis < axes_of(binning); axis++) {
    airy_integrate_unit unit = g->unit[axis];
    if (airy_integrate_is_radial(unit.kind))
      find_radii(g, unit, &at, count, strip->at[axis][line]);
    else if (airy_integrate_is_grazing(unit.kind))
      find_grazing(g, unit, &q, count, strip->at[axis][line]);
    else
      find_azimuths(g, &at, count, strip->at[axis][line]);
  }
}

static const double *corner_at(const airy_integrate_strip *strip, int axis, int c) {
  if (strip->own_corners) return strip->at[axis][own_corner_line[c]];
  return strip->at[axis][corner_line[c]] + corner_step[c];
}

// The corners, and the bounding box about the centre.
AIRY_INLINE void find_box(airy_integrate_strip *restrict strip, int axis) {
  int count = (int)strip->count;
  const double *at[4];
  for (int c = 0; c < 4; c++) at[c] = corner_at(strip, axis, c);
  EACH_PIXEL {
    double centre = strip->at[axis][AIRY_INTEGRATE_MIDDLE][p], reach = 0;
    AIRY_UNROLL
    for (int c = 0; c < 4; c++) {
      double corner = at[c][p];
      if (axis == AIRY_INTEGRATE_AZIMUTH) corner -= 360 * rint((corner - centre) * (1 / 360.));
      strip->corner[axis][c][p] = corner;
      reach = greater(reach, fabs(corner - centre));
    }
    strip->low[axis][p] = centre - reach;
    strip->high[axis][p] = centre + reach;
  }
}

AIRY_INLINE double least_of(const airy_integrate_strip_values *corner, int p) {
  return lesser(lesser(corner[0][p], corner[1][p]), lesser(corner[2][p], corner[3][p]));
}
AIRY_INLINE double most_of(const airy_integrate_strip_values *corner, int p) {
  return greater(greater(corner[0][p], corner[1][p]), greater(corner[2][p], corner[3][p]));
}

// Only the pixel that holds the beam spans half a turn, or has a corner with no azimuth.
static void tighten_box(airy_integrate_strip *restrict strip) {
  int count = (int)strip->count;
  const airy_integrate_strip *same = strip;
  EACH_PIXEL {
    double low = least_of(same->corner[AIRY_INTEGRATE_RADIAL], p),
           high = most_of(same->corner[AIRY_INTEGRATE_RADIAL], p);
    double start = least_of(same->corner[AIRY_INTEGRATE_AZIMUTH], p);
    double end = most_of(same->corner[AIRY_INTEGRATE_AZIMUTH], p);
    bool boxed = (end - start >= 180) | (low == 0);
    strip->boxed[p] = boxed ? 1 : 0;
    strip->low[AIRY_INTEGRATE_RADIAL][p] = boxed ? strip->low[AIRY_INTEGRATE_RADIAL][p] : low;
    strip->high[AIRY_INTEGRATE_RADIAL][p] = boxed ? strip->high[AIRY_INTEGRATE_RADIAL][p] : high;
    strip->low[AIRY_INTEGRATE_AZIMUTH][p] = boxed ? strip->low[AIRY_INTEGRATE_AZIMUTH][p] : start;
    strip->high[AIRY_INTEGRATE_AZIMUTH][p] = boxed ? strip->high[AIRY_INTEGRATE_AZIMUTH][p] : end;
  }
}

static void outline(const airy_integrate_geometry *g, const airy_integrate_binning *binning,
                    const uint8_t *mask, airy_integrate_strip *strip) {
  int count = (int)strip->count;
  bool points = binning->split == AIRY_SPLIT_NO;
  strip->own_corners = g->corners;
  locate(g, binning, AIRY_INTEGRATE_MIDDLE, strip);
  if (!points)
    for (int c = 0; c < (strip->own_corners ? 4 : 2); c++)
      locate(g, binning, own_corner_line[c], strip);
  for (int axis = 0; axis < axes_of(binning); axis++)
    if (points)
      EACH_PIXEL strip->low[axis][p] = strip->high[axis][p] =
          strip->at[axis][AIRY_INTEGRATE_MIDDLE][p];
    else if (axis == AIRY_INTEGRATE_RADIAL)
      find_box(strip, AIRY_INTEGRATE_RADIAL);
    else
      find_box(strip, AIRY_INTEGRATE_AZIMUTH);
  if (binning->split == AIRY_SPLIT_FULL) tighten_box(strip);
  EACH_PIXEL strip->used[p] = !mask[p];
  // A spacing or a logarithm is infinite on the beam.
  for (int axis = 0; axis < (binning->free_axes ? axes_of(binning) : 1); axis++)
    EACH_PIXEL strip->used[p] *= strip->high[axis][p] - strip->low[axis][p] <= DBL_MAX ? 1 : 0;
  if (!g->masks_outside_spline) return;
  const double *column_at = g->column_at[AIRY_INTEGRATE_CENTRES] + strip->first_column;
  double row = row_at(g, strip, AIRY_INTEGRATE_MIDDLE), rows = (double)g->rows,
         columns = (double)g->columns;
  EACH_PIXEL {
    double x = column_at[p] + strip->shift[AIRY_INTEGRATE_MIDDLE][AIRY_X][p];
    double y = row + strip->shift[AIRY_INTEGRATE_MIDDLE][AIRY_Y][p];
    strip->used[p] *= lesser(lesser(x, columns - x), lesser(y, rows - y)) < 0 ? 0 : 1;
  }
}

AIRY_INLINE void extend_by(const airy_integrate_strip *restrict strip, const double *low,
                           const double *high, double *restrict lowest, double *restrict highest) {
  int count = (int)strip->count;
  EACH_PIXEL {
    double from = lesser(lowest[p], low[p]), to = greater(highest[p], high[p]);
    lowest[p] = strip->used[p] ? from : lowest[p];
    highest[p] = strip->used[p] ? to : highest[p];
  }
}

static void extend(const airy_integrate_binning *binning, const airy_integrate_strip *strip,
                   airy_integrate_extremes *extremes) {
  bool by_corners = binning->split == AIRY_SPLIT_FULL;
  for (int axis = 0; axis <= binning->cake; axis++)
    for (int c = 0; c < (by_corners ? 4 : 1); c++) {
      const double *corner = corner_at(strip, axis, c);
      extend_by(strip, by_corners ? corner : strip->low[axis],
                by_corners ? corner : strip->high[axis], extremes->low[axis], extremes->high[axis]);
    }
}

// The cubed cosine between a pixel's normal and the ray to it, which parallax has not moved.
static void apply_solid_angles(const airy_integrate_geometry *restrict g,
                               const airy_integrate_strip *restrict strip,
                               double *restrict factor) {
  int count = (int)strip->count;
  offsets ray;
  airy_integrate_strip_values facing; // the ray's length along the normal
  find_offsets(g, strip, AIRY_INTEGRATE_MIDDLE, count, &ray);
  EACH_PIXEL facing[p] = ray.p3[p];
  if (g->corners) EACH_PIXEL {
      const float *a = corners_of(g, strip) + (int64_t)p * PIXEL_FLOATS, *b = a + 3, *c = a + 6,
                  *d = a + 9;
      double u3 = (double)c[0] - a[0], u1 = (double)c[1] - a[1], u2 = (double)c[2] - a[2];
      double v3 = (double)d[0] - b[0], v1 = (double)d[1] - b[1], v2 = (double)d[2] - b[2];
      double n1 = u2 * v3 - u3 * v2, n2 = u3 * v1 - u1 * v3, n3 = u1 * v2 - u2 * v1;
      facing[p] =
          (n1 * ray.p1[p] + n2 * ray.p2[p] + n3 * ray.p3[p]) / sqrt(n1 * n1 + n2 * n2 + n3 * n3);
    }
  EACH_PIXEL {
    double square = facing[p] * facing[p] /
                    (ray.p1[p] * ray.p1[p] + ray.p2[p] * ray.p2[p] + ray.p3[p] * ray.p3[p]);
    factor[p] *= square * sqrt(square);
  }
}

static void normalise(const airy_integrate_geometry *restrict g, const float *flat,
                      const float *dark, airy_integrate_strip *restrict strip,
                      float *restrict norm) {
  int count = (int)strip->count;
  positions at;
  airy_integrate_strip_values factor, along_x, above, below;
  find_positions(g, strip, AIRY_INTEGRATE_MIDDLE, count, &at);
  bool flat_and_unmoved = !g->corners && !g->parallax;
  double distance_squared = g->poni.distance_m * g->poni.distance_m;
  double corrects = g->solid_angle && flat_and_unmoved;
  EACH_PIXEL {
    double x = at.x[p], y = at.y[p], z = at.z[p], inverse = 1 / (x * x + y * y + z * z);
    double aligned = g->polarization_xy[0] * (x * x - y * y) + g->polarization_xy[1] * 2 * x * y;
    double cosine_squared = distance_squared * inverse;
    factor[p] = (corrects ? cosine_squared * sqrt(cosine_squared) : 1) *
                (g->polarised ? (1 + (z * z - aligned) * inverse) / 2 : 1);
  }
  if (g->solid_angle && !flat_and_unmoved) apply_solid_angles(g, strip, factor);
  if (g->spline && g->solid_angle) {
    double across = g->flip_columns ? -1 : 1, down = g->flip_rows ? -1 : 1;
    find_shifts(g, strip, AIRY_X, AIRY_INTEGRATE_MIDDLE, AIRY_INTEGRATE_CORNERS, along_x);
    find_shifts(g, strip, AIRY_Y, AIRY_INTEGRATE_ABOVE, AIRY_INTEGRATE_CENTRES, above);
    find_shifts(g, strip, AIRY_Y, AIRY_INTEGRATE_BELOW, AIRY_INTEGRATE_CENTRES, below);
    EACH_PIXEL {
      factor[p] *=
          (1 + across * (along_x[p + 1] - along_x[p])) * (1 + down * (below[p] - above[p]));
    }
  }
  if (flat) EACH_PIXEL factor[p] *= flat[p];
  EACH_PIXEL {
    norm[p] = (float)factor[p];
    strip->used[p] *= ((factor[p] >= FLT_MIN) & (factor[p] <= FLT_MAX)) ? 1 : 0;
  }
  if (dark) EACH_PIXEL strip->used[p] *= fabs((double)dark[p]) <= FLT_MAX ? 1 : 0;
}

const airy_integrate_shape_kernels AIRY_AT_LEVEL(airy_integrate_shapes) = {
    .outline = outline, .extend = extend, .normalise = normalise};
