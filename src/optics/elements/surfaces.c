// The elements that are sums of many terms: Zernikes and mirrors.
#include "optics/elements/optic.h"

enum { MOST_NODES = AIRY_OPTICS_MOST_ZERNIKE_ORDER + 1 };

// Noll's index, from 0, of the term with cos(m theta). That with the sine is next to it.
static int64_t noll_index(int64_t n, int64_t m, bool sine) {
  int64_t first = n * (n + 1) / 2 + m - (m > 0);
  return first + (m > 0 && first % 2 != !sine);
}

airy_optics_zernike_pair airy_optics_zernike_pair_of(const airy_optics_numbers_list *coefficients,
                                                     int n, int m) {
  double of[2], norm = sqrt((n + 1) * (m ? 2 : 1));
  for (int sine = 0; sine < 2; sine++) {
    int64_t j = noll_index(n, m, sine);
    of[sine] = j < coefficients->count ? norm * coefficients->at[j] : 0;
  }
  double next = n + 2, scale = next / (next * next - m * m),
         lower = n ? (double)(n * n - m * m) / n : 0;
  double shift = (next + m) * (next + m) / next + (n ? (double)(n - m) * (n - m) / n : 0);
  if (n == m) shift = 4 * (n + 1.) * (m + 1) / (m + 2);
  return (airy_optics_zernike_pair){.of_cosine = of[0],
                                    .of_sine = of[1],
                                    .rate = scale * 4 * (n + 1),
                                    .shift = scale * shift,
                                    .lower = scale * lower};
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
      airy_optics_zernike_pair z = airy_optics_zernike_pair_of(coefficients, n, m);
      for (int i = 0; i < count; i++) {
        sum[i] += now[i] * (z.of_cosine * re[i] + z.of_sine * im[i]);
        double higher = airy_optics_next_radial(z.rate, z.shift, z.lower, x[i] * x[i] + y[i] * y[i],
                                                now[i], before[i]);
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
// Clenshaw's rule. That is stable at any order, and needs no stored basis. A grey one
// continues it over the pixels that its rim touches.
void airy_optics_draw_zernikes(const airy_optics_optic *optic,
                               const airy_optics_run_of_samples *run) {
  const double *x = run->x, *y = run->y;
  int64_t first = 0, end = run->count;
  double rim = airy_optics_zernike_rim(optic, run->pixel);
  while (first < end && sqrt(x[first] * x[first] + y[first] * y[first]) > rim) first++;
  while (end > first && sqrt(x[end - 1] * x[end - 1] + y[end - 1] * y[end - 1]) > rim) end--;
  if (optic->stops && !run->skips_t) airy_optics_draw_circle(optic, run);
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

// An actuator's influence is under 1e-18 from this many spacings on.
enum { MIRROR_REACH = 5, NEAR_ACTUATORS = 2 * MIRROR_REACH, MOST_IN_A_RECURRENCE = 32 };

static const double neighbour_influence = 0.15;

// The first of the actuators near a place, which counts spacings from actuator 0.
static int64_t first_near(double place) { return (int64_t)floor(place) - MIRROR_REACH + 1; }

static double place_on(const airy_optics_optic *optic, int axis, double at) {
  return at / optic->spacing + (double)(optic->map->size[axis] - 1) / 2;
}

static double influence(double spacings) {
  return airy_exp(log(neighbour_influence) * spacings * spacings);
}

// The heights of some columns of actuators, summed along y at a place. Those off the mirror are 0.
static void sum_columns(const airy_optics_optic *optic, double y, int64_t first, int64_t count,
                        double *column) {
  const airy_optics_map *surface = optic->map;
  double place = place_on(optic, 1, y), gain = (1 + optic->doubles) * surface->factor;
  int64_t top = first_near(place), end = airy_min(first + count, surface->size[0]);
  memset(column, 0, count * sizeof *column);
  for (int64_t row = airy_max(top, 0); row < airy_min(top + NEAR_ACTUATORS, surface->size[1]);
       row++) {
    double weight = gain * influence(place - (double)row);
    for (int64_t k = airy_max(first, 0); k < end; k++)
      column[k - first] += weight * airy_optics_map_at(surface, row * surface->size[0] + k);
  }
}

static void draw_turned_mirror(const airy_optics_optic *optic,
                               const airy_optics_run_of_samples *run) {
  for (int64_t i = 0; i < run->count; i++) {
    double place = place_on(optic, 0, run->x[i]), column[NEAR_ACTUATORS];
    int64_t first = first_near(place);
    sum_columns(optic, run->y[i], first, NEAR_ACTUATORS, column);
    for (int k = 0; k < NEAR_ACTUATORS; k++)
      run->layer[AIRY_OPTICS_OPD][i] += influence(place - (double)(first + k)) * column[k];
  }
}

// The influence separates, so the surface is a product of three matrices: the influences along y,
// the heights, and the influences along x. This is a row of it. With g the neighbour's influence,
// an actuator k spacings on from a sample t past the first has g^(t^2) (g^(-2 t))^k g^(k^2): a
// polynomial in one exponential, which itself moves by a factor from each sample to the next.
static void draw_upright_mirror(const airy_optics_optic *optic,
                                const airy_optics_run_of_samples *run) {
  double column[AIRY_OPTICS_MOST_ACTUATORS + 2 * NEAR_ACTUATORS], falloff[NEAR_ACTUATORS];
  double start = place_on(optic, 0, run->x[0]), step = run->ruler.pitch / optic->spacing;
  double rate = log(neighbour_influence), *opd = run->layer[AIRY_OPTICS_OPD];
  double ratio_step = airy_exp(-2 * rate * step), bell_bend = airy_exp(2 * rate * step * step);
  sum_columns(optic, run->y[0], -NEAR_ACTUATORS, optic->map->size[0] + INT64_C(2) * NEAR_ACTUATORS,
              column);
  for (int k = 0; k < NEAR_ACTUATORS; k++) falloff[k] = influence(k);
  for (int64_t i = 0, end; i < run->count; i = end) {
    double place = start + (double)i * step, series[NEAR_ACTUATORS];
    int64_t first = first_near(place);
    double t = place - (double)first, left = ceil((MIRROR_REACH - t) / step);
    end = left < MOST_IN_A_RECURRENCE ? i + airy_max((int64_t)left, 1) : i + MOST_IN_A_RECURRENCE;
    end = airy_min(end, run->count);
    if (first < -NEAR_ACTUATORS || first >= optic->map->size[0]) continue;
    for (int k = 0; k < NEAR_ACTUATORS; k++)
      series[NEAR_ACTUATORS - 1 - k] = falloff[k] * column[NEAR_ACTUATORS + first + k];
    double ratio = airy_exp(-2 * rate * t), bell = influence(t),
           bell_step = airy_exp(rate * step * (2 * t + step));
    double ratios[MOST_IN_A_RECURRENCE], bells[MOST_IN_A_RECURRENCE];
    for (int64_t j = 0; j < end - i; j++) {
      ratios[j] = ratio;
      bells[j] = bell;
      ratio *= ratio_step;
      bell *= bell_step;
      bell_step *= bell_bend;
    }
    for (int64_t j = 0; j < end - i; j++)
      opd[i + j] += bells[j] * airy_polynomial(series, NEAR_ACTUATORS, ratios[j]);
  }
}

void airy_optics_draw_mirror(const airy_optics_optic *optic,
                             const airy_optics_run_of_samples *run) {
  if (!run->skips_t) airy_optics_draw_circle(optic, run);
  if (optic->map->values)
    (optic->rotation_rad ? draw_turned_mirror : draw_upright_mirror)(optic, run);
}
