// Where pixels lie in the plane of radius and azimuth, and their corrections.
#include <float.h>

#include "integrate/cpu/simd/strip_loops.h"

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

static void find_positions(const airy_integrate_geometry *restrict g,
                           const airy_integrate_strip *restrict strip, int line, int count,
                           positions *restrict out) {
  const double *column_at = g->column_at[line == AIRY_INTEGRATE_MIDDLE] + strip->first_column;
  double row = row_at(g, strip, line);
  EACH_PIXEL {
    double p1 = (row + strip->shift[line][AIRY_Y][p]) * g->poni.pixel1_m - g->poni.poni1_m;
    double p2 = (column_at[p] + strip->shift[line][AIRY_X][p]) * g->poni.pixel2_m - g->poni.poni2_m;
    out->x[p] = g->x[0] * p1 + g->x[1] * p2 + g->x[2];
    out->y[p] = g->y[0] * p1 + g->y[1] * p2 + g->y[2];
    out->z[p] = g->z[0] * p1 + g->z[1] * p2 + g->z[2];
  }
}

static void find_radii(const airy_integrate_geometry *g, const positions *restrict at, int count,
                       double *restrict radial) {
  airy_integrate_radial_kind kind = g->unit.kind;
  double factor = g->unit.factor;
  if (kind < AIRY_INTEGRATE_RADIAL_Q) {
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

static void locate(const airy_integrate_geometry *g, const airy_integrate_binning *binning,
                   int line, airy_integrate_strip *strip) {
  int count = (int)strip->count + (line != AIRY_INTEGRATE_MIDDLE);
  positions at;
  if (g->spline)
    for (int axis = AIRY_X; axis <= AIRY_Y; axis++)
      find_shifts(g, strip, axis, line, line == AIRY_INTEGRATE_MIDDLE, strip->shift[line][axis]);
  find_positions(g, strip, line, count, &at);
  find_radii(g, &at, count, strip->at[AIRY_INTEGRATE_RADIAL][line]);
  if (axes_of(binning) == 1) return;
  double last_deg = g->chi_start_deg + 360;
  EACH_PIXEL {
    double chi = airy_angle(at.y[p], at.x[p]) * (1 / AIRY_DEGREE);
    strip->at[AIRY_INTEGRATE_AZIMUTH][line][p] = chi > last_deg ? chi - 360 : chi;
  }
}

// Going around a pixel, the line of each corner and its step along it.
static const int corner_line[4] = {AIRY_INTEGRATE_ABOVE, AIRY_INTEGRATE_BELOW, AIRY_INTEGRATE_BELOW,
                                   AIRY_INTEGRATE_ABOVE};
static const int corner_step[4] = {0, 0, 1, 1};

// The corners, and the bounding box about the centre.
AIRY_INLINE void find_box(airy_integrate_strip *restrict strip, int axis) {
  int count = (int)strip->count;
  EACH_PIXEL {
    double centre = strip->at[axis][AIRY_INTEGRATE_MIDDLE][p], reach = 0;
    AIRY_UNROLL
    for (int c = 0; c < 4; c++) {
      double corner = strip->at[axis][corner_line[c]][p + corner_step[c]];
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
  for (int line = points ? AIRY_INTEGRATE_MIDDLE : AIRY_INTEGRATE_ABOVE;
       line <= AIRY_INTEGRATE_MIDDLE; line++)
    locate(g, binning, line, strip);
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
  EACH_PIXEL strip->used[p] *=
      strip->high[AIRY_INTEGRATE_RADIAL][p] - strip->low[AIRY_INTEGRATE_RADIAL][p] <= DBL_MAX ? 1
                                                                                              : 0;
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
      const double *corner = strip->at[axis][corner_line[c]] + corner_step[c];
      extend_by(strip, by_corners ? corner : strip->low[axis],
                by_corners ? corner : strip->high[axis], extremes->low[axis], extremes->high[axis]);
    }
}

static void normalise(const airy_integrate_geometry *restrict g, const float *flat,
                      const float *dark, airy_integrate_strip *restrict strip,
                      float *restrict norm) {
  int count = (int)strip->count;
  positions at;
  airy_integrate_strip_values factor, along_x, above, below;
  find_positions(g, strip, AIRY_INTEGRATE_MIDDLE, count, &at);
  double distance_squared = g->poni.distance_m * g->poni.distance_m, corrects = g->solid_angle;
  EACH_PIXEL {
    double x = at.x[p], y = at.y[p], z = at.z[p], inverse = 1 / (x * x + y * y + z * z);
    double aligned = g->polarization_xy[0] * (x * x - y * y) + g->polarization_xy[1] * 2 * x * y;
    double cosine_squared = distance_squared * inverse;
    factor[p] = (corrects ? cosine_squared * sqrt(cosine_squared) : 1) *
                (g->polarised ? (1 + (z * z - aligned) * inverse) / 2 : 1);
  }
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
