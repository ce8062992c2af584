// The elements that are sums of many terms or come from arrays: Zernikes, mirrors and maps.
#include "num/spline.h"
#include "optics/elements/optic.h"

enum { MOST_NODES = AIRY_OPTICS_MOST_ZERNIKE_ORDER + 1 };

// Noll's index, from 0, of the term with cos(m theta). That with the sine is next to it.
static int64_t noll_index(int64_t n, int64_t m, bool sine) {
  int64_t first = n * (n + 1) / 2 + m - (m > 0);
  return first + (m > 0 && first % 2 != !sine);
}

// At points of the unit disc. Radial parts follow Jacobi's recurrence, and angular ones are powers.
static void sum_zernikes(const airy_optics_numbers_list *coefficients, int order, const double *x,
                         const double *y, double *sum) {
  int count = order + 1;
  double re[MOST_NODES], im[MOST_NODES], now[MOST_NODES], before[MOST_NODES];
  for (int i = 0; i < count; i++) {
    re[i] = 1;
    im[i] = sum[i] = 0;
  }
  for (int m = 0; m <= order; m++) {
    for (int i = 0; i < count; i++) {
      now[i] = 1;
      before[i] = 0;
    }
    for (int n = m; n <= order; n += 2) {
      double of[2], norm = sqrt((n + 1) * (m ? 2 : 1));
      for (int sine = 0; sine < 2; sine++) {
        int64_t j = noll_index(n, m, sine);
        of[sine] = j < coefficients->count ? norm * coefficients->at[j] : 0;
      }
      double next = n + 2, scale = next / (next * next - m * m),
             lower = n ? (double)(n * n - m * m) / n : 0;
      double shift = (next + m) * (next + m) / next + (n ? (double)(n - m) * (n - m) / n : 0);
      if (n == m) shift = 4 * (n + 1.) * (m + 1) / (m + 2);
      for (int i = 0; i < count; i++) {
        sum[i] += now[i] * (of[0] * re[i] + of[1] * im[i]);
        double higher = scale * ((4 * (n + 1) * (x[i] * x[i] + y[i] * y[i]) - shift) * now[i] -
                                 lower * before[i]);
        before[i] = now[i];
        now[i] = higher;
      }
    }
    for (int i = 0; i < count; i++) {
      double turned = re[i] * x[i] - im[i] * y[i];
      im[i] = re[i] * y[i] + im[i] * x[i];
      re[i] = turned;
    }
  }
}

// Along a chord the sum is one polynomial, so it is found at Chebyshev nodes and evaluated by
// Clenshaw's rule. That is stable at any order, and needs no stored basis.
void airy_optics_draw_zernikes(const airy_optics_optic *optic,
                               const airy_optics_run_of_samples *run) {
  const double *x = run->x, *y = run->y;
  int64_t first = 0, end = run->count;
  while (first < end && sqrt(x[first] * x[first] + y[first] * y[first]) > optic->radius) first++;
  while (end > first && sqrt(x[end - 1] * x[end - 1] + y[end - 1] * y[end - 1]) > optic->radius)
    end--;
  if (optic->stops)
    for (int64_t i = 0; i < run->count; i++) run->layer[AIRY_OPTICS_T][i] *= i >= first && i < end;
  int order = (int)optic->count, count = (int)(end - first);
  if (!count) return;
  double node[MOST_NODES], u[MOST_NODES], v[MOST_NODES], value[MOST_NODES],
      series[MOST_NODES] = {0}, unused;
  for (int k = 0; k <= order; k++) {
    airy_sincos_turns((k + 0.5) / (2 * order + 2), &unused, &node[k]);
    u[k] = (x[first] + (1 + node[k]) / 2 * (x[end - 1] - x[first])) / optic->radius;
    v[k] = (y[first] + (1 + node[k]) / 2 * (y[end - 1] - y[first])) / optic->radius;
  }
  sum_zernikes(&optic->numbers, order, u, v, value);
  for (int k = 0; k <= order; k++) {
    double now = 1, before = node[k];
    for (int m = 0; m <= order; m++) {
      series[m] += (m ? 2. : 1.) / (order + 1) * value[k] * now;
      double next = 2 * node[k] * now - before;
      before = now;
      now = next;
    }
  }
  enum { STRIP = 16 };
  double *opd = run->layer[AIRY_OPTICS_OPD] + first, step = count > 1 ? 2. / (count - 1) : 0;
  for (int from = 0; from < count; from += STRIP) {
    double twice[STRIP], one[STRIP] = {0}, two[STRIP] = {0};
    for (int i = 0; i < STRIP; i++) twice[i] = 2 * ((from + i) * step - 1);
    for (int m = order; m > 0; m--)
      for (int i = 0; i < STRIP; i++) {
        double next = series[m] + twice[i] * one[i] - two[i];
        two[i] = one[i];
        one[i] = next;
      }
    for (int i = 0; i < STRIP && from + i < count; i++)
      opd[from + i] += series[0] + twice[i] / 2 * one[i] - two[i];
  }
}

static double map_at(const airy_optics_map *map, int64_t index) {
  return map->floats ? ((const float *)map->values)[index] : ((const double *)map->values)[index];
}

// An actuator's influence is under 1e-18 from this many spacings on.
enum { MIRROR_REACH = 5, NEAR_ACTUATORS = 2 * MIRROR_REACH };

// Those near a place along one axis. Returns the first.
static int64_t influences(const airy_optics_optic *optic, int axis, double at, double *weight,
                          int64_t *count) {
  double place = at / optic->spacing + (double)(optic->map->size[axis] - 1) / 2;
  int64_t first = (int64_t)fmax(floor(place) - MIRROR_REACH + 1, 0);
  *count = airy_clamp(optic->map->size[axis] - first, 0, NEAR_ACTUATORS);
  for (int k = 0; k < NEAR_ACTUATORS; k++)
    weight[k] = airy_exp(log(0.15) * (place - (double)first - k) * (place - (double)first - k));
  return first;
}

// Unless the mirror is turned, a run's samples share their sums along y.
void airy_optics_draw_mirror(const airy_optics_optic *optic,
                             const airy_optics_run_of_samples *run) {
  const airy_optics_map *surface = optic->map;
  double along[NEAR_ACTUATORS], up[NEAR_ACTUATORS], column[AIRY_OPTICS_MOST_ACTUATORS];
  double gain = (1 + optic->doubles) * surface->factor;
  int64_t summed = 0, first_row = 0, rows = 0, columns;
  airy_optics_draw_circle(optic, run);
  if (surface->values)
    for (int64_t i = 0; i < run->count; i++) {
      if (!i || run->y[i] != run->y[i - 1]) {
        first_row = influences(optic, 1, run->y[i], up, &rows);
        summed = 0;
      }
      int64_t first = influences(optic, 0, run->x[i], along, &columns);
      for (summed = airy_max(summed, first); summed < first + columns; summed++) {
        column[summed] = 0;
        for (int64_t k = 0; k < rows; k++)
          column[summed] += up[k] * map_at(surface, (first_row + k) * surface->size[0] + summed);
      }
      if (i + 1 < run->count && run->x[i + 1] < run->x[i]) summed = 0;
      for (int64_t k = 0; k < columns; k++)
        run->layer[AIRY_OPTICS_OPD][i] += gain * along[k] * column[first + k];
    }
}

// A map is centred as the grid is: between its middle samples, or on the later one.
static double centre_of(const airy_optics_map *map, int axis, airy_optics_ruler ruler) {
  return ruler.on_a_sample ? floor((double)map->size[axis] / 2) : (double)(map->size[axis] - 1) / 2;
}

bool airy_optics_map_coincides(const airy_optics_map *map, double pixel, airy_optics_ruler ruler) {
  return fabs(pixel / ruler.pitch - 1) < 1e-3 &&
         airy_is_whole(centre_of(map, 0, ruler) - ruler.centre) &&
         airy_is_whole(centre_of(map, 1, ruler) - ruler.centre);
}

int airy_optics_map_fit(airy_optics_map *map, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t width = map->size[0], height = map->size[1], pitch = width + 2;
  double *column;
  ALLOC(pool, map->spline, pitch * (height + 2));
  ALLOC(pool, column, pitch * 16);
  for (int64_t from = 0; from < height; from += 16) { // sixteen rows at once, as columns
    int64_t count = airy_min(height - from, 16);
    for (int64_t y = 0; y < count; y++)
      for (int64_t x = 0; x < width; x++)
        column[(x + 1) * 16 + y] = map_at(map, (from + y) * width + x);
    TRY(airy_bspline_fit(column, width, 16, count, err));
    for (int64_t y = 0; y < count; y++)
      for (int64_t x = 0; x < pitch; x++)
        map->spline[(from + y + 1) * pitch + x] = column[x * 16 + y];
  }
  rc = airy_bspline_fit(map->spline, height, pitch, pitch, err);
done:
  return rc;
}

// A run's samples in a map's: sample i is at (x + i step, y).
typedef struct {
  double x, y, step;
} placing;

static void copy_map(const airy_optics_map *map, placing p, int64_t count, bool multiplies,
                     double *restrict out) {
  int64_t x = (int64_t)p.x, y = (int64_t)p.y, at = y * map->size[0] + x;
  int64_t first = airy_clamp(-x, 0, count),
          end = y >= 0 && y < map->size[1] ? airy_clamp(map->size[0] - x, first, count) : first;
  double factor = map->factor;
  if (multiplies) {
    memset(out, 0, first * sizeof *out);
    memset(out + end, 0, (count - end) * sizeof *out);
  }
  if (multiplies && map->values)
    for (int64_t i = first; i < end; i++) out[i] *= map_at(map, at + i);
  if (!multiplies)
    for (int64_t i = first; i < end; i++) out[i] += factor * map_at(map, at + i);
}

// Without values, the map is 1.
static void average_map(const airy_optics_map *map, placing p, int64_t count, double *t) {
  double half = fabs(p.step) / 2;
  for (int64_t i = 0; i < count; i++) {
    double centre[2] = {p.x + (double)i * p.step, p.y}, low[2], high[2], sum = 0;
    for (int a = 0; a < 2; a++) {
      low[a] = fmax(centre[a] + 0.5 - half, 0);
      high[a] = fmin(centre[a] + 0.5 + half, (double)map->size[a]);
    }
    if (low[0] < high[0] && low[1] < high[1])
      for (int64_t y = (int64_t)low[1]; (double)y < high[1]; y++)
        for (int64_t x = (int64_t)low[0]; (double)x < high[0]; x++)
          sum += (fmin((double)x + 1, high[0]) - fmax((double)x, low[0])) *
                 (fmin((double)y + 1, high[1]) - fmax((double)y, low[1])) *
                 (map->values ? map_at(map, y * map->size[0] + x) : 1);
    t[i] *= sum / (p.step * p.step);
  }
}

// The spline runs on to the edge of the outermost pixels.
static void interpolate_map(const airy_optics_map *map, placing p, int64_t count, double *out) {
  for (int64_t i = 0; i < count; i++) {
    double at[2] = {p.x + (double)i * p.step, p.y}, weight[2][4], sum = 0;
    int64_t knot[2];
    for (int a = 0; a < 2; a++) {
      at[a] = fmin(fmax(at[a], -0.5), (double)map->size[a] - 0.5);
      knot[a] = airy_clamp((int64_t)at[a], 0, map->size[a] - 2);
      for (int tap = 0; tap < 4; tap++)
        weight[a][tap] = airy_bspline_weight(tap, at[a] - (double)knot[a]);
    }
    for (int tap = 0; tap < 16; tap++)
      sum += weight[0][tap % 4] * weight[1][tap / 4] *
             map->spline[(knot[1] + tap / 4) * (map->size[0] + 2) + knot[0] + tap % 4];
    out[i] += map->factor * sum;
  }
}

void airy_optics_draw_maps(const airy_optics_optic *optic, const airy_optics_run_of_samples *run) {
  for (int which = 0; which < 2 && optic->map[which].size[0]; which++) {
    const airy_optics_map *map = &optic->map[which];
    airy_optics_ruler ruler = run->ruler;
    bool copies = airy_optics_map_coincides(map, optic->pixel, ruler);
    double step = copies ? 1 : ruler.pitch / optic->pixel;
    placing p = {.x = ((double)run->first - ruler.centre) * step + centre_of(map, 0, ruler),
                 .y = ((double)run->row - ruler.centre) * step + centre_of(map, 1, ruler),
                 .step = step};
    int opd_layer = optic->layers & 1U << AIRY_OPTICS_PHASE ? AIRY_OPTICS_PHASE : AIRY_OPTICS_OPD;
    double *out = run->layer[which ? opd_layer : AIRY_OPTICS_T];
    if (copies)
      copy_map(map, p, run->count, !which, out);
    else if (which)
      interpolate_map(map, p, run->count, out);
    else
      average_map(map, p, run->count, out);
  }
}
