#include "optics/screen.h"

#include <omp.h>

#include "core/lock.h"
#include "num/exact_sum.h"

void airy_optics_screen_init(airy_optics_screen *s, const airy_optics_system *system, int64_t first,
                             int64_t end, airy_optics_ruler ruler, double arcsec_per_unit,
                             airy_optics_window within) {
  airy_optics_bounds all = airy_optics_nowhere;
  memset(s, 0, sizeof *s);
  s->first_plane = first;
  s->end_plane = end;
  s->arcsec_per_unit = arcsec_per_unit;
  s->ruler.pitch = ruler.pitch;
  s->ruler.centre = ruler.centre;
  s->ruler.on_a_sample = ruler.on_a_sample;
  for (const airy_optics_optic *optic = system->plane + first; optic < system->plane + end;
       optic++) {
    airy_optics_bounds own = optic->bounds;
    if (!optic->draw) continue;
    if (optic->image)
      for (int a = 0; a < 2; a++) {
        own.low[a] =
            (arcsec_per_unit > 0 ? optic->bounds.low : optic->bounds.high)[a] / arcsec_per_unit;
        own.high[a] =
            (arcsec_per_unit > 0 ? optic->bounds.high : optic->bounds.low)[a] / arcsec_per_unit;
      }
    all = airy_optics_bounds_product(all, own);
    s->layers |= optic->layers;
    s->swept_layers |= optic->swept_layers;
  }
  s->clear = all.clear;
  s->box = airy_optics_window_within(within, airy_optics_bounds_window(all, ruler, within));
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
                                      .count = airy_min(width - from, AIRY_OPTICS_RUN_SAMPLES)};
    unsigned wanted = 0;
    for (int i = 0; i < AIRY_OPTICS_LAYERS; i++) {
      wanted |= (unsigned)!!layer[i] << i;
      run.layer[i] = layer[i] ? layer[i] + from : unwanted[i];
      double *values = run.layer[i], blank = i == AIRY_OPTICS_T;
      if (i == AIRY_OPTICS_T || layer[i] || s->layers & 1U << i)
        for (int64_t k = 0, count = run.count; k < count; k++) values[k] = blank;
    }
    for (const airy_optics_optic *optic = system->plane + s->first_plane;
         optic < system->plane + s->end_plane; optic++) {
      run.ruler.pitch = s->ruler.pitch * (optic->image ? s->arcsec_per_unit : 1);
      if (optic->layers & wanted) airy_optics_optic_draw(optic, run);
    }
  }
  if (layer[AIRY_OPTICS_T] && (s->taper[0] || s->taper[1]))
    apply_taper(s, row, layer[AIRY_OPTICS_T]);
}

int airy_optics_screen_flux(const airy_optics_screen *s, const airy_optics_system *system,
                            airy_optics_window within, int threads, double *flux, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_exact_sum total = {0};
  int64_t width = airy_optics_window_side(&s->box, 0), pitch = airy_round_up(width, 8);
  double *rows;
  ALLOC(&pool, rows, threads * pitch);
#pragma omp parallel for num_threads(threads) if (airy_optics_window_area(&s->box) > 1 << 16)
  for (int64_t row = s->box.first[1]; row < s->box.end[1]; row++) {
    double *t = rows + omp_get_thread_num() * pitch, part[8] = {0};
    airy_optics_screen_draw(s, system, row, (double *[AIRY_OPTICS_LAYERS]){t});
    for (int64_t i = 0; i < pitch; i += 8) {
#pragma omp simd
      for (int lane = 0; lane < 8; lane++) part[lane] += t[i + lane] * t[i + lane];
    }
    airy_lock(AIRY_LOCK_BRIEF);
    for (int lane = 0; lane < 8; lane++) airy_exact_add(&total, part[lane]);
    airy_unlock(AIRY_LOCK_BRIEF);
  }
  *flux = airy_exact_value(&total) +
          (s->clear ? (double)(airy_optics_window_area(&within) - airy_optics_window_area(&s->box))
                    : 0);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_optics_screen_steepness(const airy_optics_screen *s, const airy_optics_system *system,
                                 double *step_turns, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t width = airy_optics_window_side(&s->box, 0),
          every = airy_max(airy_optics_window_side(&s->box, 1) / 64, 1);
  double *t, *opd, *turns;
  ALLOC(&pool, t, 2 * width);
  ALLOC(&pool, opd, 2 * width);
  ALLOC(&pool, turns, 2 * width);
  *step_turns = 0;
  if (s->layers & ~(1U << AIRY_OPTICS_T))
    for (int64_t row = s->box.first[1]; row + 1 < s->box.end[1]; row += every) {
      for (int64_t k = 0; k < 2; k++)
        airy_optics_screen_draw(
            s, system, row + k,
            (double *[AIRY_OPTICS_LAYERS]){t + k * width, opd + k * width, turns + k * width});
      for (int64_t i = 0; i < 2 * width; i++) turns[i] += opd[i] / system->band_m[0];
      for (int64_t i = 0; i < width; i++)
        for (int64_t other = i + (i + 1 < width); other <= i + width;
             other += airy_max(i + width - other, 1))
          if (t[i] != 0 && t[other] != 0)
            *step_turns = fmax(*step_turns, fabs(turns[other] - turns[i]));
    }
done:
  airy_pool_free(&pool);
  return rc;
}
