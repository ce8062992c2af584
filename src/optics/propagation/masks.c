// Each kind of mask has its own way there and back. One that is opaque or clear outside a box is
// met on a patch of the image, a vortex on nested grids, and upright quadrants as two convolutions.
#include "optics/propagation/masks.h"

enum { VORTEX_SAMPLES = 128, VORTEX_ZOOM = 4, FINEST_VORTEX = 1000, MOST_SPILL = 1 << 22 };

typedef struct {
  const airy_optics_focus *focus;
  const airy_optics_optic *method;             // the one that names it, or NULL
  const airy_optics_optic *alone;              // the only one that is no mere factor, or NULL
  const airy_optics_optic *vortex, *quadrants; // NULL for none
  airy_optics_bounds bounds;
  airy_optics_target grid;
  airy_optics_ruler pupil;
  double pupil_offset; // of the centre along y
  bool in_arcsec;
} mask;

static double lambda_over_d(const airy_optics_focus *focus) {
  return focus->band / focus->beam_samples;
}

static airy_optics_target any_grid(const airy_optics_focus *focus, double pitch, int64_t count) {
  return (airy_optics_target){.ruler = {.pitch = pitch,
                                        .centre = (double)(count - 1) / 2,
                                        .origin = {focus->origin[0], focus->origin[1]}},
                              .window = airy_optics_square(0, count),
                              .rate = focus->sign * pitch / focus->band};
}

static airy_optics_target fft_grid(const mask *m, int64_t length) {
  airy_optics_target grid = any_grid(m->focus, m->focus->band / (double)length, length);
  grid.length = length;
  grid.rate = m->focus->sign / (double)length;
  if (m->vortex || m->quadrants) return grid;
  grid.ruler.centre = floor((double)length / 2);
  grid.ruler.on_a_sample = true;
  return grid;
}

static airy_optics_target method_grid(const airy_optics_builder *b, const mask *m) {
  bool subtracts = m->method->method == AIRY_OPTICS_SEMIANALYTIC;
  double oversample = m->method->box_oversample ? (double)m->method->box_oversample
                      : subtracts               ? 8
                                                : 4;
  double pitch =
      (subtracts ? airy_optics_system_detector(b->system)->pixel : lambda_over_d(m->focus) / 2) /
      oversample;
  return any_grid(m->focus, pitch,
                  (int64_t)fmin(fmax(rint(2 * m->method->box_arcsec / pitch), 1), 1 << 24));
}

static mask mask_at(const airy_optics_builder *b, const airy_optics_focus *focus) {
  const airy_optics_optic *planes = b->system->plane + focus->first;
  int64_t count = focus->end - focus->first;
  mask m = {.focus = focus,
            .vortex = airy_optics_optic_find(planes, count, airy_optics_draw_vortex),
            .quadrants = airy_optics_optic_find(planes, count, airy_optics_draw_quadrants),
            .bounds = airy_optics_planes_bounds(b->system, focus->first, focus->end,
                                                focus->arcsec_per_unit),
            .pupil = {.pitch = b->now.pitch,
                      .centre = b->now.axis->centre,
                      .on_a_sample = b->now.on_a_sample,
                      .origin = {b->now.origin[0], b->now.origin[1]}},
            .pupil_offset = b->now.axis[1].centre - b->now.axis[0].centre,
            .in_arcsec = !b->system->fresnel};
  int drawn = 0;
  for (const airy_optics_optic *p = planes; p < planes + count; p++) {
    if (p->method) m.method = p;
    if (p->draw) m.alone = drawn++ ? NULL : p;
  }
  m.grid = m.method ? method_grid(b, &m) : fft_grid(&m, b->system->grid);
  return m;
}

airy_optics_target airy_optics_focus_grid(const airy_optics_builder *b,
                                          const airy_optics_focus *focus) {
  return mask_at(b, focus).grid;
}

bool airy_optics_focus_is_chosen(const airy_optics_builder *b, const airy_optics_focus *focus) {
  bool chosen = b->system->chooses.images;
  for (int64_t i = focus->first; i < focus->end; i++) chosen &= !b->system->plane[i].names_method;
  return chosen;
}

// A band-limited mask moves light by at most so many samples.
static double band_limit(const mask *m) {
  return m->alone && m->alone->draw == airy_optics_draw_band_limited
             ? m->alone->frequency * fabs(m->focus->arcsec_per_unit) * m->focus->band / AIRY_PI + 1
             : INFINITY;
}

// The light behind an edge falls as the square of the distance. A slit of width w has 0.85% of its
// own beyond 12 lambda / w.
airy_optics_window airy_optics_focus_spill(const airy_optics_builder *b,
                                           const airy_optics_focus *focus) {
  mask m = mask_at(b, focus);
  airy_optics_window window = b->now.window;
  for (int a = 0; a < 2; a++) {
    double side = airy_optics_bounds_side(m.bounds, a);
    double samples = side > 0 && !m.bounds.clear ? 12 * focus->band / side : 0;
    samples = fmin(fmax(samples, 1.5 * focus->beam_samples), fmin(band_limit(&m), MOST_SPILL));
    window.first[a] -= (int64_t)samples;
    window.end[a] += (int64_t)samples;
  }
  return window;
}

static void to_image(airy_optics_builder *b, const mask *m) {
  airy_optics_builder_transform(b, m->grid);
  b->now.in_arcsec = m->in_arcsec;
}

static void to_pupil(airy_optics_builder *b, const mask *m, airy_optics_window wanted) {
  airy_optics_builder_transform(b, (airy_optics_target){.ruler = m->pupil,
                                                        .offset = {0, m->pupil_offset},
                                                        .window = wanted,
                                                        .rate = -m->grid.rate,
                                                        .length = m->grid.length,
                                                        .dense = m->grid.dense});
  b->now.in_arcsec = false;
}

static airy_optics_screen *shade(airy_optics_builder *b, const mask *m, bool less_one) {
  airy_optics_screen *screen = airy_optics_builder_shade(b, m->focus->first, m->focus->end,
                                                         m->focus->arcsec_per_unit, less_one);
  if (screen) screen->lasting = false;
  return screen;
}

// The mask is a + b sign(x) sign(y), and the signs separate.
static void through_quadrants(airy_optics_builder *b, mask m, airy_optics_window wanted,
                              bool wraps) {
  double complex retarded = cexp(I * AIRY_PI * m.alone->wavelength_m / b->program->wavelength_m);
  airy_optics_wavefront before = airy_optics_builder_keep(b);
  m.grid.dense = true;
  to_image(b, &m);
  for (int a = 0; a < 2; a++) {
    b->now.axis[a].flips = true;
    b->now.axis[a].period = wraps ? 0 : (double)m.grid.length;
  }
  to_pupil(b, &m, wanted);
  b->now.gain *= (1 - retarded) / 2;
  airy_optics_builder_add(b, &before, (1 + retarded) / 2, true);
}

static void through_nested_grids(airy_optics_builder *b, mask m, airy_optics_window wanted) {
  airy_optics_wavefront before = airy_optics_builder_keep(b), sum;
  for (double coarser = 0;;) {
    double pitch = m.grid.ruler.pitch;
    bool last = pitch <= lambda_over_d(m.focus) / FINEST_VORTEX * (1 + 1e-9);
    b->now = before;
    to_image(b, &m);
    airy_optics_screen *screen = shade(b, &m, false);
    screen->taper[0] = coarser;
    screen->taper[1] = last ? 0 : pitch;
    screen->layers |= 1 << AIRY_OPTICS_T;
    to_pupil(b, &m, wanted);
    if (coarser) airy_optics_builder_add(b, &sum, 1, true);
    if (last) break;
    sum = airy_optics_builder_keep(b);
    coarser = pitch;
    m.grid = any_grid(m.focus, pitch / VORTEX_ZOOM, VORTEX_SAMPLES);
  }
  b->kept &= ~(1U << before.load.term->field);
}

// Only the part of the image that a stop passes, or that an occulter changes, is ever formed.
static void through_patch(airy_optics_builder *b, mask m, airy_optics_window wanted) {
  airy_optics_screen whole;
  airy_optics_screen_init(&whole, b->system, m.focus->first, m.focus->end, m.grid.ruler,
                          m.focus->arcsec_per_unit, m.grid.window);
  bool subtracts = m.method ? m.method->method == AIRY_OPTICS_SEMIANALYTIC : whole.clear;
  if (subtracts && !whole.layers) return;
  airy_optics_wavefront before = subtracts ? airy_optics_builder_keep(b) : b->now;
  if (subtracts == whole.clear) m.grid.window = whole.box;
  to_image(b, &m);
  shade(b, &m, subtracts);
  to_pupil(b, &m, wanted);
  if (subtracts) airy_optics_builder_add(b, &before, 1, true);
}

static bool is_upright_quadrants(const mask *m) {
  return m->alone && m->alone == m->quadrants && fabs(sin(m->alone->rotation_rad)) < 1e-14;
}

// Samples for each lambda / D. A grey edge at Q of them errs by about 1 / Q^2 in the light that it
// scatters. A large mask's edges lie far from the star, where there is little.
static double samples_wanted(const mask *m) {
  double area = 1;
  for (int a = 0; a < 2; a++)
    area *= fmin(airy_optics_bounds_side(m->bounds, a), m->focus->band) / lambda_over_d(m->focus);
  return area <= 32 * 32 ? 16 : area <= 512 * 512 ? 8 : 4;
}

// The grid's length is the period after which light wraps round the pupil.
static int64_t choose_length(const airy_optics_builder *b, const mask *m,
                             airy_optics_window wanted) {
  const airy_optics_window *lit = &b->now.window;
  double lag = 0, beam = m->focus->beam_samples; // the farthest that light must move
  for (int a = 0; a < 2; a++)
    lag = fmax(lag, (double)airy_max(wanted.end[a] - lit->first[a], lit->end[a] - wanted.first[a]));
  if (band_limit(m) < 8 * beam) return airy_optics_quick_length(lag + band_limit(m));
  if (is_upright_quadrants(m) || (m->alone && m->alone == m->vortex))
    return airy_optics_quick_length(2 * lag);
  double samples = samples_wanted(m);
  return airy_optics_quick_length(fmax(samples * beam, fmax(samples / 2, 2) * lag));
}

// POPPY's FFT is judged by the grid that airy would take.
static void judge_grid(airy_optics_builder *b, const mask *m) {
  airy_optics_wishes *wishes = &b->program->wishes;
  if (m->method || m->vortex || isfinite(band_limit(m)) || !(m->bounds.low[0] < m->bounds.high[0]))
    return;
  double wanted = m->quadrants ? 8 : fmin(samples_wanted(m), 8);
  if (wanted <= fmax((double)b->system->oversample, wishes->oversample)) return;
  wishes->oversample = wanted;
  wishes->coarse = &b->system->plane[m->focus->first];
}

// Tilts the pupil, so that a place of the image comes to the middle of a grid.
static void steer(airy_optics_builder *b, const airy_optics_focus *focus, const double place[2],
                  double way) {
  for (int a = 0; a < 2; a++)
    b->now.axis[a].turns[1] += way * focus->sign * (place[a] - focus->origin[a]) / focus->band;
}

void airy_optics_focus_filter(airy_optics_builder *b, const airy_optics_focus *focus,
                              airy_optics_window wanted) {
  mask m = mask_at(b, focus);
  bool chosen = airy_optics_focus_is_chosen(b, focus);
  const airy_optics_optic *singular = m.method              ? NULL
                                      : m.vortex || !chosen ? m.vortex
                                                            : m.quadrants;
  airy_optics_focus centred = *focus;
  if (singular)
    for (int a = 0; a < 2; a++) centred.origin[a] = singular->shift[a] / focus->arcsec_per_unit;
  m.focus = &centred;
  if (!m.method) m.grid = fft_grid(&m, chosen ? choose_length(b, &m, wanted) : b->system->grid);
  if (!chosen) judge_grid(b, &m);
  bool separates = !m.method && is_upright_quadrants(&m) &&
                   (chosen || (m.grid.length % 2 == 0 && !m.alone->shift[0] && !m.alone->shift[1]));
  b->program->mask_oversample = lambda_over_d(focus) / m.grid.ruler.pitch;
  b->program->mask_method = separates  ? "convolution"
                            : singular ? "nested grids"
                            : m.method || (chosen && airy_optics_bounds_are_finite(m.bounds))
                                ? "patch"
                                : "fft";
  steer(b, focus, centred.origin, 1);
  if (separates)
    through_quadrants(b, m, wanted, !chosen);
  else
    (singular ? through_nested_grids : through_patch)(b, m, wanted);
  steer(b, focus, centred.origin, -1);
}
