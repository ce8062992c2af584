// The analytic elements. A grey one takes each pixel's covered area. The others are sampled at
// pixel centres, with POPPY's inequalities.
#include "optics/elements/optic.h"

#define EACH_SAMPLE(run, i) for (int64_t i = 0, count = (run)->count; (i) < count; (i)++)
#define UNPACK(run)                                            \
  const double *restrict x = (run)->x, *restrict y = (run)->y; \
  double *restrict t = (run)->layer[AIRY_OPTICS_T]

airy_optics_bounds airy_optics_bounds_product(airy_optics_bounds a, airy_optics_bounds b) {
  if (a.clear != b.clear) return a.clear ? b : a;
  for (int axis = 0; axis < 2; axis++) {
    a.low[axis] = (a.clear ? fmin : fmax)(a.low[axis], b.low[axis]);
    a.high[axis] = (a.clear ? fmax : fmin)(a.high[axis], b.high[axis]);
  }
  return a;
}

airy_optics_window airy_optics_bounds_window(airy_optics_bounds bounds, airy_optics_ruler ruler,
                                             airy_optics_window within) {
  for (int a = 0; a < 2; a++) {
    double axis = ruler.centre - ruler.origin[a] / ruler.pitch;
    double low = (ruler.pitch > 0 ? bounds.low : bounds.high)[a] / ruler.pitch + axis;
    double high = (ruler.pitch > 0 ? bounds.high : bounds.low)[a] / ruler.pitch + axis;
    double first = (double)within.first[a], end = (double)within.end[a];
    first = fmin(fmax(floor(low), first), end);
    within.first[a] = (int64_t)first;
    within.end[a] = (int64_t)fmax(fmin(ceil(high) + 1, end), first);
  }
  return within;
}

const airy_optics_optic *airy_optics_optic_find(const airy_optics_optic *optics, int64_t count,
                                                airy_optics_drawing *draw) {
  const airy_optics_optic *found = NULL;
  for (int64_t i = 0; i < count && !found; i++)
    found = optics[i].draw == draw ? &optics[i]
                                   : airy_optics_optic_find(optics[i].part, optics[i].parts, draw);
  return found;
}

static void draw_scalar(const airy_optics_optic *optic, const airy_optics_run_of_samples *run) {
  EACH_SAMPLE(run, i) run->layer[AIRY_OPTICS_T][i] *= optic->value;
}

void airy_optics_optic_draw(const airy_optics_optic *optic, airy_optics_run_of_samples run) {
  double x[AIRY_OPTICS_RUN_SAMPLES], y[AIRY_OPTICS_RUN_SAMPLES];
  airy_optics_window in = airy_optics_bounds_window(
      optic->bounds, run.ruler,
      (airy_optics_window){{run.first, run.row}, {run.first + run.count, run.row + 1}});
  int64_t skip = in.first[0] - run.first,
          count = in.end[1] > in.first[1] ? in.end[0] - in.first[0] : 0;
  if (!optic->bounds.clear) {
    memset(run.layer[AIRY_OPTICS_T], 0, skip * sizeof(double));
    memset(run.layer[AIRY_OPTICS_T] + skip + count, 0, (run.count - skip - count) * sizeof(double));
  }
  if (!count) return;
  run.first += skip;
  run.count = count;
  run.x = x;
  run.y = y;
  for (int layer = 0; layer < AIRY_OPTICS_LAYERS; layer++) run.layer[layer] += skip;
  double cosine = cos(optic->rotation_rad), sine = sin(optic->rotation_rad),
         first = (double)run.first - run.ruler.centre;
  double shift[] = {optic->shift[0] - run.ruler.origin[0], optic->shift[1] - run.ruler.origin[1]};
  double up = ((double)run.row - run.ruler.centre) * run.ruler.pitch - shift[1];
  if (optic->draw != airy_optics_draw_maps)
    for (int i = 0; i < (int)count; i++) {
      double along = (first + i) * run.ruler.pitch - shift[0];
      x[i] = cosine * along + sine * up;
      y[i] = cosine * up - sine * along;
    }
  (optic->draw ? optic->draw : draw_scalar)(optic, &run);
}

// The signed area of the circle between the axes and a point.
static double area_to_corner(double x, double y, double radius) {
  double sign = copysign(1, x) * copysign(1, y);
  x = fmin(fabs(x), radius);
  y = fmin(fabs(y), radius);
  double arc_x = sqrt((radius - y) * (radius + y)), arc_y = sqrt((radius - x) * (radius + x));
  if (x <= arc_x) return sign * x * y;
  return sign *
         (arc_x * y + x * arc_y +
          radius * radius * atan2(x * y - arc_x * arc_y, x * arc_x + y * arc_y)) /
         2;
}

// The share of a pixel in a circle, from its place in the optic's frame. Pixels do not turn with
// it.
static double rim_covered(const airy_optics_optic *optic, double x, double y, double radius,
                          double pitch) {
  double cosine = cos(optic->rotation_rad), sine = sin(optic->rotation_rad), area = 0;
  double u = (cosine * x - sine * y) / pitch, v = (sine * x + cosine * y) / pitch;
  if (hypot(fmax(fabs(u) - 0.5, 0), fmax(fabs(v) - 0.5, 0)) >= radius / pitch) return 0;
  for (int corner = 0; corner < 4; corner++)
    area += (corner % 3 ? -1 : 1) *
            area_to_corner(u + (corner & 1) - 0.5, v + (corner >> 1) - 0.5, radius / pitch);
  return fmin(fmax(area, 0), 1);
}

AIRY_INLINE double covered(const airy_optics_optic *optic, double x, double y, double radius,
                           double pitch) {
  double squared = x * x + y * y, inner = radius - AIRY_OPTICS_PIXEL_REACH * pitch,
         outer = radius + AIRY_OPTICS_PIXEL_REACH * pitch;
  if (squared >= outer * outer) return 0;
  if (inner > 0 && squared <= inner * inner) return 1;
  return rim_covered(optic, x, y, radius, pitch);
}

// A pixel as a straight edge meets it: its two sides' shadows on the edge's normal.
typedef struct {
  double longer, shorter;
} footprint;

// The normal's angle is in the optic's frame.
static footprint footprint_of(const airy_optics_optic *optic, const airy_optics_run_of_samples *run,
                              double normal_rad) {
  double one = fabs(run->pixel * cos(normal_rad + optic->rotation_rad)),
         other = fabs(run->pixel * sin(normal_rad + optic->rotation_rad));
  return (footprint){fmax(one, other), fmin(one, other)};
}

// The share of a pixel behind an edge, when its centre is so deep behind it.
AIRY_INLINE double behind_edge(footprint pixel, double depth) {
  double corner = (pixel.longer + pixel.shorter) / 2 - fabs(depth); // how far it juts over the edge
  if (corner <= 0) return depth > 0;
  double beyond = corner < pixel.shorter ? corner * corner / (2 * pixel.longer * pixel.shorter)
                                         : (corner - pixel.shorter / 2) / pixel.longer;
  return depth > 0 ? 1 - beyond : beyond;
}

// The share of a pixel in a strip, when its centre is so far from the strip's middle.
AIRY_INLINE double in_strip(footprint pixel, double place, double half_width) {
  return behind_edge(pixel, half_width - fabs(place)) -
         behind_edge(pixel, -half_width - fabs(place));
}

// Gives a share of a pixel an OPD. The pixel takes the mean of the field, and not of the phase.
static void retard(const airy_optics_run_of_samples *run, int64_t i, double share, double opd_m) {
  if (share > 0 && share < 1) {
    double sine, cosine;
    airy_sincos_turns(opd_m / run->wavelength_m, &sine, &cosine);
    double re = 1 + share * (cosine - 1), im = share * sine;
    run->layer[AIRY_OPTICS_T][i] *= hypot(re, im);
    run->layer[AIRY_OPTICS_OPD][i] += atan2(im, re) / (2 * AIRY_PI) * run->wavelength_m;
  } else {
    run->layer[AIRY_OPTICS_OPD][i] += share * opd_m;
  }
}

AIRY_INLINE double in_circle(const airy_optics_optic *optic, const airy_optics_run_of_samples *run,
                             int64_t i) {
  double x = run->x[i], y = run->y[i];
  return optic->grey ? covered(optic, x, y, optic->radius, run->pixel)
                     : sqrt(x * x + y * y) <= optic->radius;
}

void airy_optics_draw_circle(const airy_optics_optic *optic,
                             const airy_optics_run_of_samples *run) {
  EACH_SAMPLE(run, i) run->layer[AIRY_OPTICS_T][i] *= in_circle(optic, run, i);
}

// With no outer radius it is an occulter.
void airy_optics_draw_annulus(const airy_optics_optic *optic,
                              const airy_optics_run_of_samples *run) {
  UNPACK(run);
  double pitch = run->pixel;
  EACH_SAMPLE(run, i) {
    t[i] *= (optic->radius > 0 ? covered(optic, x[i], y[i], optic->radius, pitch) : 1) -
            (optic->inner_radius > 0 ? covered(optic, x[i], y[i], optic->inner_radius, pitch) : 0);
  }
}

void airy_optics_draw_thin_lens(const airy_optics_optic *optic,
                                const airy_optics_run_of_samples *run) {
  UNPACK(run);
  EACH_SAMPLE(run, i) {
    double share = in_circle(optic, run, i),
           rho_squared = (x[i] * x[i] + y[i] * y[i]) / (optic->radius * optic->radius);
    t[i] *= share;
    if (share > 0)
      run->layer[AIRY_OPTICS_OPD][i] += (rho_squared - 0.5) * optic->value * optic->wavelength_m;
  }
}

void airy_optics_draw_phase_disc(const airy_optics_optic *optic,
                                 const airy_optics_run_of_samples *run) {
  EACH_SAMPLE(run, i) retard(run, i, in_circle(optic, run, i), optic->value * optic->wavelength_m);
}

static void draw_box(const airy_optics_optic *optic, const airy_optics_run_of_samples *run,
                     bool inside) {
  UNPACK(run);
  double width = optic->width / 2, height = optic->height / 2;
  footprint pixel = footprint_of(optic, run, 0);
  EACH_SAMPLE(run, i) {
    double share = optic->grey ? in_strip(pixel, x[i], width) * in_strip(pixel, y[i], height)
                               : (fabs(x[i]) <= width) & (fabs(y[i]) <= height);
    t[i] *= inside ? share : 1 - share;
  }
}

void airy_optics_draw_rectangle(const airy_optics_optic *optic,
                                const airy_optics_run_of_samples *run) {
  draw_box(optic, run, true);
}
void airy_optics_draw_bar(const airy_optics_optic *optic, const airy_optics_run_of_samples *run) {
  draw_box(optic, run, false);
}

static double item(const airy_optics_numbers_list *list, int64_t index) {
  return list->count ? list->at[index % list->count] : 0;
}

void airy_optics_draw_secondary(const airy_optics_optic *optic,
                                const airy_optics_run_of_samples *run) {
  UNPACK(run);
  double radius = optic->radius;
  if (optic->grey && radius > 0)
    EACH_SAMPLE(run, i) t[i] *= 1 - covered(optic, x[i], y[i], radius, run->pixel);
  else
    EACH_SAMPLE(run, i) t[i] = sqrt(x[i] * x[i] + y[i] * y[i]) < radius ? 0 : t[i];
  for (int64_t support = 0; support < optic->angles_rad.count; support++) {
    double cosine = cos(optic->angles_rad.at[support]), sine = sin(optic->angles_rad.at[support]);
    double half = item(&optic->widths, support) / 2;
    double from_x = item(&optic->offsets[0], support), from_y = item(&optic->offsets[1], support);
    if (optic->grey) {
      footprint pixel = footprint_of(optic, run, optic->angles_rad.at[support]);
      EACH_SAMPLE(run, i) {
        double u = x[i] - from_x, v = y[i] - from_y,
               share = in_strip(pixel, cosine * v - sine * u, half);
        if (share > 0) t[i] *= 1 - share * behind_edge(pixel, cosine * u + sine * v);
      }
      continue;
    }
    EACH_SAMPLE(run, i) {
      double u = x[i] - from_x, v = y[i] - from_y;
      t[i] = (cosine * u + sine * v > 0) & (fabs(cosine * v - sine * u) < half) ? 0 : t[i];
    }
  }
}

void airy_optics_draw_gaussian(const airy_optics_optic *optic,
                               const airy_optics_run_of_samples *run) {
  UNPACK(run);
  double rate = -1 / (optic->width * optic->width);
  EACH_SAMPLE(run, i) t[i] *= airy_exp(rate * (x[i] * x[i] + y[i] * y[i]));
}

// The samples within reach of a segment's centre.
static void samples_near(const airy_optics_optic *optic, const airy_optics_run_of_samples *run,
                         const double *centre, double reach, int64_t *first, int64_t *end) {
  double cosine = cos(optic->rotation_rad), sine = sin(optic->rotation_rad),
         pitch = run->ruler.pitch;
  double u = centre[0] - run->x[0], v = centre[1] - run->y[0],
         middle = (cosine * u - sine * v) / pitch;
  *first = (int64_t)fmin(fmax(middle - reach / pitch - 1, 0), (double)run->count);
  *end = fabs(sine * u + cosine * v) > reach + pitch
             ? 0
             : (int64_t)fmax(fmin(middle + reach / pitch + 2, (double)run->count), 0);
}

// A hexagon is where three strips cross.
static double in_hexagon(const footprint pixel[3], double u, double v, double side) {
  double root = sqrt(3), apothem = root / 2 * side;
  return in_strip(pixel[0], v, apothem) * in_strip(pixel[1], (root * u + v) / 2, apothem) *
         in_strip(pixel[2], (root * u - v) / 2, apothem);
}

// A pixel that segments share takes their mean path, by area.
void airy_optics_draw_hexagons(const airy_optics_optic *optic,
                               const airy_optics_run_of_samples *run) {
  UNPACK(run);
  double lit[AIRY_OPTICS_RUN_SAMPLES] = {0}, path[AIRY_OPTICS_RUN_SAMPLES] = {0},
         side = optic->side, root = sqrt(3);
  footprint pixel[] = {footprint_of(optic, run, AIRY_PI / 2), footprint_of(optic, run, AIRY_PI / 6),
                       footprint_of(optic, run, -AIRY_PI / 6)};
  for (int64_t s = 0, first, end; s < optic->segments; s++) {
    const double *segment = optic->segment[s];
    samples_near(optic, run, segment, side, &first, &end);
    for (int64_t i = first; i < end; i++) {
      double u = x[i] - segment[0], v = y[i] - segment[1];
      double share = optic->grey ? in_hexagon(pixel, u, v, side)
                                 : fabs(v) <= (fabs(u) <= side / 2 ? root / 2 * side
                                                                   : (side - fabs(u)) * root);
      if (share <= 0) continue;
      double own = segment[2] + segment[3] * u + segment[4] * v;
      path[i] = share < 1 ? (path[i] * lit[i] + own * share) / (lit[i] + share) : own;
      lit[i] = lit[i] + share < 1 ? lit[i] + share : 1;
    }
  }
  EACH_SAMPLE(run, i) {
    t[i] *= lit[i];
    run->layer[AIRY_OPTICS_OPD][i] += (1 + optic->doubles) * path[i];
  }
}

void airy_optics_draw_circles(const airy_optics_optic *optic,
                              const airy_optics_run_of_samples *run) {
  UNPACK(run);
  double lit[AIRY_OPTICS_RUN_SAMPLES] = {0};
  for (int64_t s = 0, first, end; s < optic->segments; s++) {
    samples_near(optic, run, optic->segment[s], optic->radius, &first, &end);
    for (int64_t i = first; i < end; i++) {
      double u = x[i] - optic->segment[s][0], v = y[i] - optic->segment[s][1];
      lit[i] += optic->grey ? covered(optic, u, v, optic->radius, run->pixel)
                            : sqrt(u * u + v * v) < optic->radius;
    }
  }
  EACH_SAMPLE(run, i) t[i] *= fmin(lit[i], 1);
}

void airy_optics_draw_sine(const airy_optics_optic *optic, const airy_optics_run_of_samples *run) {
  double *restrict opd = run->layer[AIRY_OPTICS_OPD], frequency = optic->frequency,
                   offset = optic->offset, amplitude = optic->value;
  EACH_SAMPLE(run, i) {
    double sine, cosine;
    airy_sincos_turns(frequency * run->x[i] + offset, &sine, &cosine);
    opd[i] += amplitude * sine;
  }
}

// Its choice is 0 for circular and 1 for linear.
void airy_optics_draw_band_limited(const airy_optics_optic *optic,
                                   const airy_optics_run_of_samples *run) {
  UNPACK(run);
  EACH_SAMPLE(run, i) {
    double a = optic->frequency * (optic->choice ? fabs(y[i]) : sqrt(x[i] * x[i] + y[i] * y[i]));
    double lobe = a == 0 ? 1 : optic->choice ? sin(a) / a : 2 * j1(a) / a;
    t[i] *= 1 - lobe * lobe;
  }
}

void airy_optics_draw_quadrants(const airy_optics_optic *optic,
                                const airy_optics_run_of_samples *run) {
  footprint pixel = footprint_of(optic, run, 0);
  EACH_SAMPLE(run, i) {
    if (optic->grey) {
      double right = behind_edge(pixel, run->x[i]), above = behind_edge(pixel, run->y[i]);
      retard(run, i, right * (1 - above) + above * (1 - right), optic->wavelength_m / 2);
      continue;
    }
    double product = run->x[i] * run->y[i];
    run->layer[AIRY_OPTICS_OPD][i] += (product < 0   ? 0.5
                                       : product > 0 ? 0
                                                     : 0.25) *
                                      optic->wavelength_m;
  }
}

void airy_optics_draw_vortex(const airy_optics_optic *optic,
                             const airy_optics_run_of_samples *run) {
  double *restrict phase = run->layer[AIRY_OPTICS_PHASE],
                   rate = (double)optic->count / (2 * AIRY_PI);
  EACH_SAMPLE(run, i) phase[i] += rate * airy_angle(run->y[i], run->x[i]);
}

// Draws a part by itself.
static void draw_apart(const airy_optics_optic *part, airy_optics_run_of_samples run,
                       double own[AIRY_OPTICS_LAYERS][AIRY_OPTICS_RUN_SAMPLES]) {
  run.skips_t = false;
  for (int layer = 0; layer < AIRY_OPTICS_LAYERS; layer++) {
    run.layer[layer] = own[layer];
    EACH_SAMPLE(&run, i) own[layer][i] = layer == AIRY_OPTICS_T;
  }
  airy_optics_optic_draw(part, run);
}

// Its choice is 0 for light that passes all the parts, and 1 for light that passes any.
void airy_optics_draw_compound(const airy_optics_optic *optic,
                               const airy_optics_run_of_samples *run) {
  double own[AIRY_OPTICS_LAYERS][AIRY_OPTICS_RUN_SAMPLES], any[AIRY_OPTICS_RUN_SAMPLES] = {0};
  for (const airy_optics_optic *part = optic->part; part < optic->part + optic->parts; part++) {
    if (!optic->choice) {
      airy_optics_optic_draw(part, *run);
      continue;
    }
    draw_apart(part, *run, own);
    EACH_SAMPLE(run, i) {
      any[i] += own[AIRY_OPTICS_T][i] * (1 - any[i]);
      if (own[AIRY_OPTICS_T][i] != 0)
        for (int layer = AIRY_OPTICS_OPD; layer < AIRY_OPTICS_LAYERS; layer++)
          run->layer[layer][i] += own[layer][i];
    }
  }
  if (optic->choice) EACH_SAMPLE(run, i) run->layer[AIRY_OPTICS_T][i] *= any[i];
}

void airy_optics_draw_inverse(const airy_optics_optic *optic,
                              const airy_optics_run_of_samples *run) {
  double own[AIRY_OPTICS_LAYERS][AIRY_OPTICS_RUN_SAMPLES] = {0};
  draw_apart(optic->part, *run, own);
  EACH_SAMPLE(run, i) {
    run->layer[AIRY_OPTICS_T][i] *= 1 - own[AIRY_OPTICS_T][i];
    for (int layer = AIRY_OPTICS_OPD; layer < AIRY_OPTICS_LAYERS; layer++)
      run->layer[layer][i] += own[layer][i];
  }
}
