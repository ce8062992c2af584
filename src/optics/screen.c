#include "optics/screen.h"

#include <omp.h>

#include "core/lock.h"
#include "num/exact_sum.h"

static airy_optics_bounds in_units(const airy_optics_optic *optic, airy_optics_bounds given,
                                   double arcsec_per_unit) {
  airy_optics_bounds own = given;
  if (!optic->image) return own;
  for (int a = 0; a < 2; a++) {
    own.low[a] = (arcsec_per_unit > 0 ? given.low : given.high)[a] / arcsec_per_unit;
    own.high[a] = (arcsec_per_unit > 0 ? given.high : given.low)[a] / arcsec_per_unit;
  }
  return own;
}

airy_optics_bounds airy_optics_planes_bounds(const airy_optics_system *system, int64_t first,
                                             int64_t end, double arcsec_per_unit) {
  airy_optics_bounds all = airy_optics_nowhere;
  for (const airy_optics_optic *optic = system->plane + first; optic < system->plane + end; optic++)
    if (optic->draw)
      all = airy_optics_bounds_product(all, in_units(optic, optic->bounds, arcsec_per_unit));
  return all;
}

airy_optics_bounds airy_optics_planes_light(const airy_optics_system *system, int64_t first,
                                            int64_t end, double arcsec_per_unit) {
  airy_optics_bounds all = airy_optics_everywhere;
  for (const airy_optics_optic *optic = system->plane + first; optic < system->plane + end; optic++)
    if (optic->draw)
      all = airy_optics_bounds_product(all, in_units(optic, optic->lit, arcsec_per_unit));
  return all;
}

void airy_optics_screen_init(airy_optics_screen *s, const airy_optics_system *system, int64_t first,
                             int64_t end, airy_optics_ruler ruler, double arcsec_per_unit,
                             airy_optics_window within) {
  airy_optics_bounds all = airy_optics_planes_bounds(system, first, end, arcsec_per_unit);
  memset(s, 0, sizeof *s);
  s->first_plane = first;
  s->end_plane = end;
  s->arcsec_per_unit = arcsec_per_unit;
  s->ruler.pitch = ruler.pitch;
  s->ruler.centre = ruler.centre;
  s->ruler.on_a_sample = ruler.on_a_sample;
  memcpy(s->ruler.origin, ruler.origin, sizeof ruler.origin);
  for (const airy_optics_optic *optic = system->plane + first; optic < system->plane + end;
       optic++) {
    if (!optic->draw) continue;
    s->layers |= optic->layers;
    s->swept_layers |= optic->swept_layers;
  }
  s->clear = all.clear;
  s->box = airy_optics_window_within(within, airy_optics_bounds_window(all, ruler, within));
}

void airy_optics_screen_leave_to_gpu(airy_optics_screen *s, const airy_optics_system *system) {
  unsigned path = 1U << AIRY_OPTICS_OPD, on_host = ~path, swept_on_host = ~path;
  if (s->at_points) return;
  for (const airy_optics_optic *optic = system->plane + s->first_plane;
       optic < system->plane + s->end_plane; optic++) {
    s->leaves_to_gpu |= airy_optics_gpu_sums(optic);
    if (airy_optics_gpu_sums(optic)) continue;
    on_host |= optic->layers;
    swept_on_host |= optic->swept_layers;
  }
  s->layers &= on_host;
  s->swept_layers &= swept_on_host;
}

static void draw_optic(const airy_optics_screen *s, const airy_optics_optic *optic,
                       const airy_optics_run_of_samples *run) {
  if (!s->leaves_to_gpu || !airy_optics_gpu_sums(optic)) {
    airy_optics_optic_draw(optic, *run);
  } else if (optic->stops) {
    airy_optics_optic stop = *optic;
    stop.draw = airy_optics_draw_circle;
    airy_optics_optic_draw(&stop, *run);
  }
}

// A smooth step from 1 to 0, eight samples from the axis.
static double taper(double radius, double pitch) {
  double place = radius / (2 * pitch) - 4;
  return place > 6 ? 0 : erfc(place) / 2;
}

static void apply_taper(const airy_optics_screen *s, int64_t row, double *t) {
  double y = ((double)row - s->ruler.centre) * s->ruler.pitch;
  for (int64_t i = s->box.first[0]; i < s->box.end[0]; i++) {
    double x = ((double)i - s->ruler.centre) * s->ruler.pitch, radius = sqrt(x * x + y * y);
    *t++ *= (s->taper[0] ? taper(radius, s->taper[0]) : 1) -
            (s->taper[1] ? taper(radius, s->taper[1]) : 0);
  }
}

void airy_optics_screen_draw(const airy_optics_screen *s, const airy_optics_system *system,
                             int64_t row, double *const layer[AIRY_OPTICS_LAYERS]) {
  double unwanted[AIRY_OPTICS_LAYERS][AIRY_OPTICS_RUN_SAMPLES];
  for (int64_t from = 0, width = airy_optics_window_side(&s->box, 0); from < width;
       from += AIRY_OPTICS_RUN_SAMPLES) {
    airy_optics_run_of_samples run = {.ruler = s->ruler,
                                      .first = s->box.first[0] + from,
                                      .row = row,
                                      .wavelength_m = s->wavelength_m,
                                      .count = airy_min(width - from, AIRY_OPTICS_RUN_SAMPLES)};
    unsigned wanted = 0;
    run.skips_t = !layer[AIRY_OPTICS_T];
    for (int i = 0; i < AIRY_OPTICS_LAYERS; i++) {
      wanted |= (unsigned)!!layer[i] << i;
      run.layer[i] = layer[i] ? layer[i] + from : unwanted[i];
      double *values = run.layer[i], blank = i == AIRY_OPTICS_T;
      if (i == AIRY_OPTICS_T || layer[i] || s->layers & 1U << i)
        for (int64_t k = 0, count = run.count; k < count; k++) values[k] = blank;
    }
    for (const airy_optics_optic *optic = system->plane + s->first_plane;
         optic < system->plane + s->end_plane; optic++) {
      double unit = optic->image ? s->arcsec_per_unit : 1;
      run.ruler.pitch = s->ruler.pitch * unit;
      for (int a = 0; a < 2; a++) run.ruler.origin[a] = s->ruler.origin[a] * unit;
      run.pixel = fabs(run.ruler.pitch) * (s->at_points ? 1e-3 : 1);
      if (optic->layers & wanted) draw_optic(s, optic, &run);
    }
  }
  if (layer[AIRY_OPTICS_T] && (s->taper[0] || s->taper[1]))
    apply_taper(s, row, layer[AIRY_OPTICS_T]);
}

int airy_optics_screen_sum(const airy_optics_screen *s, const airy_optics_system *system,
                           airy_optics_window within, int threads, airy_optics_screen_sums *sums,
                           airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_exact_sum flux = {0}, area = {0};
  int64_t width = airy_optics_window_side(&s->box, 0), pitch = airy_round_up(width, 8);
  double *rows;
  ALLOC(&pool, rows, threads * pitch);
#pragma omp parallel for num_threads(threads) if (airy_optics_window_area(&s->box) > 1 << 16)
  for (int64_t row = s->box.first[1]; row < s->box.end[1]; row++) {
    double *t = rows + omp_get_thread_num() * pitch, squares[8] = {0}, plain[8] = {0};
    airy_optics_screen_draw(s, system, row, (double *[AIRY_OPTICS_LAYERS]){t});
    for (int64_t i = 0; i < pitch; i += 8) {
#pragma omp simd
      for (int lane = 0; lane < 8; lane++) {
        squares[lane] += t[i + lane] * t[i + lane];
        plain[lane] += t[i + lane];
      }
    }
    airy_lock(AIRY_LOCK_BRIEF);
    for (int lane = 0; lane < 8; lane++) airy_exact_add(&flux, squares[lane]);
    airy_exact_add(&area, ((plain[0] + plain[1]) + (plain[2] + plain[3])) +
                              ((plain[4] + plain[5]) + (plain[6] + plain[7])));
    airy_unlock(AIRY_LOCK_BRIEF);
  }
  double beyond =
      s->clear ? (double)(airy_optics_window_area(&within) - airy_optics_window_area(&s->box)) : 0;
  *sums = (airy_optics_screen_sums){.flux = airy_exact_value(&flux) + beyond,
                                    .area = airy_exact_value(&area) + beyond};
done:
  airy_pool_free(&pool);
  return rc;
}

// A grey edge has one pixel between its two sides, so a slope takes three steps in a row.
enum { SLOPE_STEPS = 3, SURVEYED_ROWS = 48 };

static double slope_from(const double *t, const double *turns, int64_t stride) {
  double least = INFINITY, most = -INFINITY;
  for (int64_t k = 0; k <= SLOPE_STEPS; k++)
    if (t[k * stride] == 0) return 0;
  for (int64_t k = 0; k < SLOPE_STEPS; k++) {
    double step = turns[(k + 1) * stride] - turns[k * stride];
    least = step < least ? step : least;
    most = step > most ? step : most;
  }
  return least > 0 ? least : most < 0 ? -most : 0;
}

int airy_optics_screen_steepness(const airy_optics_screen *s, const airy_optics_system *system,
                                 double *step_turns, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t width = airy_optics_window_side(&s->box, 0), count = (SLOPE_STEPS + 1) * width,
          every = airy_max(airy_optics_window_side(&s->box, 1) / SURVEYED_ROWS, 1);
  double *t, *opd, *turns;
  ALLOC(&pool, t, count);
  ALLOC(&pool, opd, count);
  ALLOC(&pool, turns, count);
  *step_turns = 0;
  for (int64_t row = s->box.first[1]; row + SLOPE_STEPS < s->box.end[1]; row += every) {
    for (int64_t k = 0; k <= SLOPE_STEPS; k++)
      airy_optics_screen_draw(
          s, system, row + k,
          (double *[AIRY_OPTICS_LAYERS]){t + k * width, opd + k * width, turns + k * width});
    for (int64_t i = 0; i < count; i++) turns[i] += opd[i] / system->band_m[0];
    for (int64_t i = 0; i < width; i++) {
      double along = i + SLOPE_STEPS < width ? slope_from(t + i, turns + i, 1) : 0;
      *step_turns = fmax(*step_turns, fmax(along, slope_from(t + i, turns + i, width)));
    }
  }
done:
  airy_pool_free(&pool);
  return rc;
}

double airy_optics_screen_most_steepness(const airy_optics_screen *s,
                                         const airy_optics_system *system) {
  double turns_per_m = 0;
  for (const airy_optics_optic *p = system->plane + s->first_plane;
       p < system->plane + s->end_plane; p++)
    if (!p->image)
      turns_per_m += p->most_slope / (p->layers & 1U << AIRY_OPTICS_PHASE ? 1 : system->band_m[0]);
  return turns_per_m * s->ruler.pitch;
}
