// A system of pupils and images, as a program. docs/optics.md gives the grids.
#include "optics/builder.h"

enum { VORTEX_SAMPLES = 128, VORTEX_ZOOM = 4, FINEST_VORTEX = 1000 };

static double lambda_over_d(const airy_optics_builder *b) {
  return b->program->wavelength_m / b->system->diameter_m / AIRY_OPTICS_ARCSEC;
}

static airy_optics_window central_pupil(const airy_optics_system *s) {
  return airy_optics_square(0, s->npix);
}
static airy_optics_window wide_pupil(const airy_optics_system *s) {
  return airy_optics_square(-((s->grid - s->npix) / 2), s->grid);
}

static airy_optics_target image_grid(const airy_optics_builder *b, double pitch_arcsec,
                                     int64_t count) {
  double rate = airy_optics_system_ruler(b->system).pitch * pitch_arcsec * AIRY_OPTICS_ARCSEC /
                b->program->wavelength_m;
  return (airy_optics_target){.ruler = {pitch_arcsec, (double)(count - 1) / 2},
                              .window = airy_optics_square(0, count),
                              .rate = rate};
}

static airy_optics_target fft_grid(const airy_optics_builder *b, bool symmetric) {
  const airy_optics_system *s = b->system;
  airy_optics_target grid = image_grid(b, lambda_over_d(b) / (double)s->oversample, s->grid);
  grid.length = s->grid;
  grid.rate = 1 / (double)s->grid;
  if (!symmetric)
    grid.ruler = (airy_optics_ruler){
        .pitch = grid.ruler.pitch, .centre = floor((double)s->grid / 2), .on_a_sample = true};
  return grid;
}

static void to_image(airy_optics_builder *b, airy_optics_target grid) {
  airy_optics_builder_transform(b, grid);
  b->now.in_arcsec = true;
}

static void to_pupil(airy_optics_builder *b, airy_optics_target from, airy_optics_window wanted) {
  airy_optics_builder_transform(b,
                                (airy_optics_target){.ruler = airy_optics_system_ruler(b->system),
                                                     .window = wanted,
                                                     .rate = -from.rate,
                                                     .length = from.length,
                                                     .dense = from.dense});
  b->now.in_arcsec = false;
}

static bool holds(const airy_optics_optic *optic, int64_t count, airy_optics_drawing *draw) {
  for (; count--; optic++)
    if (optic->draw == draw || holds(optic->part, optic->parts, draw)) return true;
  return false;
}

// Neighbouring image planes.
typedef struct {
  int64_t first, end;
  const airy_optics_optic *method; // the one that names it, or NULL
  const airy_optics_optic *alone;  // the only one that is no mere factor, or NULL
  bool vortex;
  airy_optics_target grid;
} mask;

static mask mask_at(const airy_optics_builder *b, int64_t first, int64_t end) {
  const airy_optics_system *s = b->system;
  const airy_optics_optic *planes = s->plane + first;
  mask m = {
      .first = first, .end = end, .vortex = holds(planes, end - first, airy_optics_draw_vortex)};
  int drawn = 0;
  for (const airy_optics_optic *p = planes; p < s->plane + end; p++) {
    if (p->method) m.method = p;
    if (p->draw) m.alone = drawn++ ? NULL : p;
  }
  m.grid = fft_grid(b, m.vortex || holds(planes, end - first, airy_optics_draw_quadrants));
  if (!m.method) return m;
  bool subtracts = m.method->method == AIRY_OPTICS_SEMIANALYTIC;
  double oversample = m.method->box_oversample ? (double)m.method->box_oversample
                      : subtracts              ? 8
                                               : 4;
  double pitch =
      (subtracts ? airy_optics_system_detector(s)->pixel : lambda_over_d(b) / 2) / oversample;
  m.grid =
      image_grid(b, pitch, (int64_t)fmin(fmax(rint(2 * m.method->box_arcsec / pitch), 1), 1 << 24));
  return m;
}

// Each plane's field as if it were met on the mask's grid, for the record alone.
static void record_mask(airy_optics_builder *b, const mask *m) {
  unsigned kept = b->kept;
  airy_optics_wavefront pupil = airy_optics_builder_keep(b);
  to_image(b, m->grid);
  for (int64_t i = m->first; i < m->end; i++) {
    airy_optics_builder_shade(b, i, i + 1, 1, false);
    airy_optics_builder_scale(b, i, i + 1);
    airy_optics_builder_record(b, m->grid.window);
  }
  b->now = pupil;
  b->kept = kept;
}

// The mask is a + b sign(x) sign(y), and the signs separate.
static void through_quadrants(airy_optics_builder *b, mask m, airy_optics_window wanted) {
  double complex retarded = cexp(I * AIRY_PI * m.alone->wavelength_m / b->program->wavelength_m);
  airy_optics_wavefront before = airy_optics_builder_keep(b);
  m.grid.dense = true;
  to_image(b, m.grid);
  b->now.axis[0].flips = b->now.axis[1].flips = true;
  to_pupil(b, m.grid, wanted);
  b->now.gain *= (1 - retarded) / 2;
  airy_optics_builder_add(b, &before, (1 + retarded) / 2, true);
}

static void through_vortex(airy_optics_builder *b, mask m, airy_optics_window wanted) {
  airy_optics_wavefront before = airy_optics_builder_keep(b), sum;
  for (double coarser = 0;;) {
    double pitch = m.grid.ruler.pitch;
    bool last = pitch <= lambda_over_d(b) / FINEST_VORTEX * (1 + 1e-9);
    b->now = before;
    to_image(b, m.grid);
    airy_optics_screen *screen = airy_optics_builder_shade(b, m.first, m.end, 1, false);
    screen->taper[0] = coarser;
    screen->taper[1] = last ? 0 : pitch;
    screen->layers |= 1 << AIRY_OPTICS_T;
    to_pupil(b, m.grid, wanted);
    if (coarser) airy_optics_builder_add(b, &sum, 1, true);
    if (last) break;
    sum = airy_optics_builder_keep(b);
    coarser = pitch;
    m.grid = image_grid(b, pitch / VORTEX_ZOOM, VORTEX_SAMPLES);
  }
  b->kept &= ~(1U << before.load.term->field);
}

// Only the part of the image that a stop passes, or that an occulter changes, is ever formed.
static void through_patch(airy_optics_builder *b, mask m, airy_optics_window wanted) {
  airy_optics_screen whole;
  airy_optics_screen_init(&whole, b->system, m.first, m.end, m.grid.ruler, 1, m.grid.window);
  bool subtracts = m.method ? m.method->method == AIRY_OPTICS_SEMIANALYTIC : whole.clear;
  if (subtracts && !whole.layers) return;
  airy_optics_wavefront before = subtracts ? airy_optics_builder_keep(b) : b->now;
  if (subtracts == whole.clear) m.grid.window = whole.box;
  to_image(b, m.grid);
  airy_optics_builder_shade(b, m.first, m.end, 1, subtracts);
  to_pupil(b, m.grid, wanted);
  if (subtracts) airy_optics_builder_add(b, &before, 1, true);
}

// What matters of the pupil that starts at a plane.
static airy_optics_window wanted_from(const airy_optics_builder *b, int64_t first,
                                      airy_optics_window all) {
  const airy_optics_system *s = b->system;
  int64_t end = airy_optics_builder_group_end(b, first);
  airy_optics_screen screen;
  bool ends = end == s->planes || s->plane[end].role == AIRY_OPTICS_DETECTOR;
  if (ends && b->normal_plane < first) all = central_pupil(s);
  airy_optics_screen_init(&screen, s, first, end, airy_optics_system_ruler(s), 1, all);
  return screen.clear ? all : screen.box;
}

// From a pupil to the pupil that follows.
static void through_mask(airy_optics_builder *b, mask m) {
  const airy_optics_system *s = b->system;
  bool narrow = m.method || m.vortex;
  airy_optics_window wanted = wanted_from(b, m.end, narrow ? central_pupil(s) : wide_pupil(s));
  if (narrow) airy_optics_builder_crop(b, central_pupil(s));
  if (b->style.intermediates) record_mask(b, &m);
  const airy_optics_optic *one = m.method ? NULL : m.alone;
  if (one && one->draw == airy_optics_draw_quadrants && s->grid % 2 == 0 && !one->shift[0] &&
      !one->shift[1] && !one->rotation_rad)
    through_quadrants(b, m, wanted);
  else
    (m.vortex && !m.method ? through_vortex : through_patch)(b, m, wanted);
  airy_optics_builder_scale(b, m.first, m.end);
}

static airy_optics_window to_detector(airy_optics_builder *b, const airy_optics_optic *detector) {
  int64_t oversample = detector->count ? detector->count : b->system->oversample;
  airy_optics_target grid = image_grid(b, detector->pixel / (double)oversample, 1);
  grid.ruler.centre = NAN;
  for (int a = 0; a < 2; a++) grid.window.end[a] = detector->pixels[a] * oversample;
  airy_optics_builder_crop(b, central_pupil(b->system));
  to_image(b, grid);
  return grid.window;
}

void airy_optics_build_fraunhofer(airy_optics_builder *b) {
  const airy_optics_system *s = b->system;
  airy_optics_window whole = central_pupil(s);
  airy_optics_target image;
  for (int64_t first = 0, end; first < s->planes; first = end) {
    const airy_optics_optic *p = &s->plane[first];
    end = airy_optics_builder_group_end(b, first);
    if (p->role == AIRY_OPTICS_MASK && p->image && !b->now.in_arcsec) {
      mask m = mask_at(b, first, end);
      if (end < s->planes && s->plane[end].role == AIRY_OPTICS_MASK) {
        through_mask(b, m);
        continue;
      }
      to_image(b, image = m.grid);
      whole = image.window;
    } else if (p->role == AIRY_OPTICS_MASK && !p->image && b->now.in_arcsec) {
      to_pupil(b, image, wanted_from(b, first, wide_pupil(s)));
      whole = central_pupil(s);
    }
    if (p->role == AIRY_OPTICS_DETECTOR) whole = to_detector(b, p);
    if (p->role == AIRY_OPTICS_TURN)
      airy_optics_builder_turn(b, p, p->choice && !b->now.in_arcsec ? wide_pupil(s) : whole);
    if (b->style.intermediates) end = first + 1;
    airy_optics_builder_shade(b, first, end, 1, false);
    for (int64_t i = first; i < end; i++) {
      airy_optics_builder_scale(b, i, i + 1);
      airy_optics_builder_end_plane(b, i, whole);
    }
  }
  airy_optics_builder_finish(b, whole);
}
