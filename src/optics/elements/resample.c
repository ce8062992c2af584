// Draws a FITSOpticalElement on a grid.
//
// Its amplitude is averaged by area. Its OPD is first continued over the dark pixels, and is then
// interpolated by cubic spline onto a finer grid, or low-passed onto a coarser one. A phase that
// wraps has no smooth OPD, so it is averaged with the amplitude, as T exp(i phase).
#include "num/spline.h"
#include "optics/elements/optic.h"

// A map is centred as the grid is: between its middle samples, or on the later one.
static double centre_of(const airy_optics_map *map, int axis, airy_optics_ruler ruler) {
  return ruler.on_a_sample ? floor((double)map->size[axis] / 2) : (double)(map->size[axis] - 1) / 2;
}

bool airy_optics_map_coincides(const airy_optics_map *map, double pixel, airy_optics_ruler ruler) {
  return fabs(pixel / ruler.pitch - 1) < 1e-3 &&
         airy_is_whole(centre_of(map, 0, ruler) - ruler.centre) &&
         airy_is_whole(centre_of(map, 1, ruler) - ruler.centre) && !ruler.origin[0] &&
         !ruler.origin[1];
}

static bool is_lit(const airy_optics_optic *optic, int64_t at) {
  return !optic->map->values || airy_optics_map_at(optic->map, at) != 0;
}

// True if lit neighbours differ by over half a turn.
static bool phase_wraps(const airy_optics_optic *optic) {
  const airy_optics_map *phase = &optic->map[1];
  int64_t width = phase->size[0], count = width * phase->size[1];
  for (int64_t at = 0; at < count; at++) {
    int64_t next[] = {(at + 1) % width ? at + 1 : at, at + width < count ? at + width : at};
    for (int a = 0; a < 2; a++)
      if (fabs(airy_optics_map_at(phase, next[a]) - airy_optics_map_at(phase, at)) > AIRY_PI &&
          is_lit(optic, at) && is_lit(optic, next[a]))
        return true;
  }
  return false;
}

// Those beside a pixel. Returns their number.
static int list_neighbours(const airy_optics_map *map, int64_t at, int64_t neighbour[4]) {
  int64_t width = map->size[0], x = at % width;
  int count = 0;
  if (x > 0) neighbour[count++] = at - 1;
  if (x < width - 1) neighbour[count++] = at + 1;
  if (at >= width) neighbour[count++] = at - width;
  if (at < width * (map->size[1] - 1)) neighbour[count++] = at + width;
  return count;
}

// Breadth first from the lit pixels, each dark one takes the mean of its known neighbours.
static int fill_dark_pixels(airy_optics_optic *optic, const bool *shaded, airy_pool *pool,
                            airy_err *err) {
  enum { UNKNOWN, QUEUED, KNOWN };
  int rc;
  airy_pool scratch = {0};
  airy_optics_map *map = &optic->map[1];
  int64_t count = map->size[0] * map->size[1], dark = 0, queued = 0, *queue, beside[4];
  uint8_t *state;
  ALLOC(pool, map->filled, count);
  ALLOC(&scratch, state, count);
  for (int64_t at = 0; at < count; at++) {
    bool blank = shaded && shaded[at] && airy_optics_map_at(map, at) == 0;
    state[at] = is_lit(optic, at) && !blank ? KNOWN : UNKNOWN;
    if (state[at] == KNOWN) map->filled[at] = airy_optics_map_at(map, at);
    dark += state[at] == UNKNOWN;
  }
  map->differs = dark > 0;
  ALLOC(&scratch, queue, dark);
  for (int64_t at = 0; at < count; at++)
    for (int k = state[at] == UNKNOWN ? list_neighbours(map, at, beside) : 0; k--;)
      if (state[at] == UNKNOWN && state[beside[k]] == KNOWN) {
        state[at] = QUEUED;
        queue[queued++] = at;
      }
  for (int64_t next = 0; next < queued; next++) {
    double sum = 0, known = 0;
    for (int k = list_neighbours(map, queue[next], beside); k--;)
      if (state[beside[k]] == KNOWN) {
        sum += map->filled[beside[k]];
        known++;
      } else if (state[beside[k]] == UNKNOWN) {
        state[beside[k]] = QUEUED;
        queue[queued++] = beside[k];
      }
    map->filled[queue[next]] = sum / known;
    state[queue[next]] = KNOWN;
  }
done:
  airy_pool_free(&scratch);
  return rc;
}

static int fit_spline(airy_optics_map *map, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t width = map->size[0], height = map->size[1], pitch = width + 2;
  double *column;
  ALLOC(pool, map->spline, pitch * (height + 2));
  ALLOC(pool, column, pitch * 16);
  for (int64_t from = 0; from < height; from += 16) { // sixteen rows at once, as columns
    int64_t count = airy_min(height - from, 16);
    for (int64_t y = 0; y < count; y++)
      for (int64_t x = 0; x < width; x++)
        column[(x + 1) * 16 + y] = map->filled[(from + y) * width + x];
    TRY(airy_bspline_fit(column, width, 16, count, err));
    for (int64_t y = 0; y < count; y++)
      for (int64_t x = 0; x < pitch; x++)
        map->spline[(from + y + 1) * pitch + x] = column[x * 16 + y];
  }
  rc = airy_bspline_fit(map->spline, height, pitch, pitch, err);
done:
  return rc;
}

// From this many of a map's pixels to a sample, its detail would alias.
static const double least_filtered_step = 1.05;

int airy_optics_map_fit(airy_optics_optic *optic, double pitch, const bool *shaded, airy_pool *pool,
                        airy_err *err) {
  int rc = AIRY_OK;
  airy_optics_map *map = &optic->map[1];
  if (!map->filled && !map->wraps)
    map->wraps = optic->layers & 1U << AIRY_OPTICS_PHASE && phase_wraps(optic);
  map->differs |= map->wraps;
  if (map->wraps) goto done;
  if (!map->filled) TRY(fill_dark_pixels(optic, shaded, pool, err));
  map->differs |= !pitch || pitch / optic->pixel >= least_filtered_step;
  if (!map->spline && pitch / optic->pixel < least_filtered_step) rc = fit_spline(map, pool, err);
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
    for (int64_t i = first; i < end; i++) out[i] *= airy_optics_map_at(map, at + i);
  if (!multiplies)
    for (int64_t i = first; i < end; i++) out[i] += factor * airy_optics_map_at(map, at + i);
}

// Of T, which is 1 without values. With `turns`, of T exp(i phase), whose angle is added to those.
static void average_map(const airy_optics_optic *optic, placing p, int64_t count, double *t,
                        double *turns) {
  const airy_optics_map *map = optic->map, *phase = &optic->map[1];
  double half = fabs(p.step) / 2;
  for (int64_t i = 0; i < count; i++) {
    double centre[2] = {p.x + (double)i * p.step, p.y}, low[2], high[2], re = 0, im = 0;
    for (int a = 0; a < 2; a++) {
      low[a] = fmax(centre[a] + 0.5 - half, 0);
      high[a] = fmin(centre[a] + 0.5 + half, (double)map->size[a]);
    }
    if (low[0] < high[0] && low[1] < high[1])
      for (int64_t y = (int64_t)low[1]; (double)y < high[1]; y++)
        for (int64_t x = (int64_t)low[0]; (double)x < high[0]; x++) {
          int64_t at = y * map->size[0] + x;
          double sine = 0, cosine = 1;
          double share = (fmin((double)x + 1, high[0]) - fmax((double)x, low[0])) *
                         (fmin((double)y + 1, high[1]) - fmax((double)y, low[1])) *
                         (map->values ? airy_optics_map_at(map, at) : 1);
          if (turns)
            airy_sincos_turns(phase->factor * airy_optics_map_at(phase, at), &sine, &cosine);
          re += share * cosine;
          im += share * sine;
        }
    t[i] *= (turns ? hypot(re, im) : re) / (p.step * p.step);
    if (turns) turns[i] += atan2(im, re) / (2 * AIRY_PI);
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

// The low-pass filter is a tapered sinc that reaches so many samples. It passes 0.29 cycles a
// sample to 1e-3, and stops as well from 0.71 on. Pixels go through it in strips.
enum { FILTER_REACH = 8, STRIP_PIXELS = 2048 };

AIRY_INLINE double filter_weight(double samples) {
  double sine, cosine, taper = 1 - samples * samples / (FILTER_REACH * FILTER_REACH);
  airy_sincos_turns(samples / 2, &sine, &cosine);
  taper = taper > 0 ? taper * taper * taper : 0;
  return taper * taper * (fabs(samples) > 1e-9 ? sine / (AIRY_PI * samples) : 1);
}

// Beyond its edges a map is its own reflection through them, so that its slope runs on. A pixel
// there is twice `edge` less `mirrored`. Within the map both are the pixel itself.
typedef struct {
  int64_t edge, mirrored;
} reflection;

static reflection reflect(int64_t pixel, int64_t size) {
  int64_t edge = airy_clamp(pixel, 0, size - 1);
  return (reflection){edge, airy_clamp(2 * edge - pixel, 0, size - 1)};
}

// Filters a strip of columns along y.
static void filter_columns(const airy_optics_map *map, placing p, int64_t first, int64_t end,
                           double *column) {
  double reach = FILTER_REACH * fabs(p.step), total = 0;
  int64_t width = map->size[0];
  memset(column, 0, (end - first) * sizeof *column);
  for (int64_t y = (int64_t)ceil(p.y - reach); (double)y < p.y + reach; y++) {
    reflection row = reflect(y, map->size[1]);
    const double *edge = map->filled + row.edge * width,
                 *mirrored = map->filled + row.mirrored * width;
    double weight = filter_weight(((double)y - p.y) / p.step);
    total += weight;
    for (int64_t x = first; x < end; x++) {
      reflection at = reflect(x, width);
      column[x - first] += weight * (2 * (2 * edge[at.edge] - mirrored[at.edge]) -
                                     (2 * edge[at.mirrored] - mirrored[at.mirrored]));
    }
  }
  for (int64_t x = first; x < end; x++) column[x - first] /= total;
}

static void filter_map(const airy_optics_map *map, placing p, int64_t count, double *out) {
  double sum[AIRY_OPTICS_RUN_SAMPLES] = {0}, total[AIRY_OPTICS_RUN_SAMPLES] = {0},
         column[STRIP_PIXELS];
  double reach = FILTER_REACH * fabs(p.step), last = p.x + (double)(count - 1) * p.step;
  int64_t end = (int64_t)(fmax(p.x, last) + reach) + 1;
  for (int64_t first = (int64_t)ceil(fmin(p.x, last) - reach); first < end; first += STRIP_PIXELS) {
    int64_t pixels = airy_min(end - first, STRIP_PIXELS);
    filter_columns(map, p, first, first + pixels, column);
    for (int64_t i = 0; i < count; i++) {
      double place = p.x + (double)i * p.step - (double)first;
      for (int64_t x = airy_max((int64_t)ceil(place - reach), 0);
           x < pixels && (double)x < place + reach; x++) {
        double weight = filter_weight(((double)x - place) / p.step);
        sum[i] += weight * column[x];
        total[i] += weight;
      }
    }
  }
  for (int64_t i = 0; i < count; i++) out[i] += map->factor * sum[i] / total[i];
}

void airy_optics_draw_maps(const airy_optics_optic *optic, const airy_optics_run_of_samples *run) {
  const airy_optics_map *map = optic->map, *opd = &optic->map[1];
  airy_optics_ruler ruler = run->ruler;
  bool copies = airy_optics_map_coincides(map, optic->pixel, ruler);
  double step = copies ? 1 : ruler.pitch / optic->pixel, *t = run->layer[AIRY_OPTICS_T];
  double *path =
      run->layer[optic->layers & 1U << AIRY_OPTICS_PHASE ? AIRY_OPTICS_PHASE : AIRY_OPTICS_OPD];
  placing p = {.x = ((double)run->first - ruler.centre) * step + centre_of(map, 0, ruler) +
                    ruler.origin[0] / optic->pixel,
               .y = ((double)run->row - ruler.centre) * step + centre_of(map, 1, ruler) +
                    ruler.origin[1] / optic->pixel,
               .step = step};
  if (copies) {
    copy_map(map, p, run->count, true, t);
    if (opd->values) copy_map(opd, p, run->count, false, path);
    return;
  }
  average_map(optic, p, run->count, t, opd->wraps ? path : NULL);
  if (!opd->values || opd->wraps) return;
  if (fabs(step) < least_filtered_step)
    interpolate_map(opd, p, run->count, path);
  else if (fabs(step) <
           (double)airy_max(map->size[0], map->size[1])) // or else it is within a pixel
    filter_map(opd, p, run->count, path);
}
