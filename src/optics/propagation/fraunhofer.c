// A system of pupils and images, as a program. docs/optics.md gives the grids.
#include "optics/propagation/masks.h"

typedef struct {
  airy_optics_builder *b;
  airy_optics_window whole;           // what is shown of the present plane
  airy_optics_target image;           // its grid, if it is an image
  const airy_optics_optic *on_poppys; // the last mask, if the file fixes its grid
} journey;

static airy_optics_window central_pupil(const airy_optics_system *s) {
  return airy_optics_square(0, s->npix);
}
static airy_optics_window wide_pupil(const airy_optics_system *s) {
  return airy_optics_square(-((s->grid - s->npix) / 2), s->grid);
}

static airy_optics_focus focus_of(const airy_optics_builder *b, int64_t first, int64_t end) {
  const airy_optics_system *s = b->system;
  return (airy_optics_focus){
      .first = first,
      .end = end,
      .band = b->program->wavelength_m / airy_optics_system_ruler(s).pitch / AIRY_OPTICS_ARCSEC,
      .sign = 1,
      .arcsec_per_unit = 1,
      .beam_samples = (double)s->npix};
}

static void to_image(airy_optics_builder *b, airy_optics_target grid) {
  airy_optics_builder_transform(b, grid);
  b->now.in_arcsec = true;
}

// Each plane's field as if it were met on the mask's grid, for the record alone.
static void record_mask(airy_optics_builder *b, const airy_optics_focus *focus) {
  airy_optics_target grid = airy_optics_focus_grid(b, focus);
  unsigned pinned = b->pinned;
  airy_optics_fork fork = airy_optics_builder_fork(b);
  to_image(b, grid);
  for (int64_t i = focus->first; i < focus->end; i++) {
    airy_optics_builder_shade(b, i, i + 1, 1, false);
    airy_optics_builder_scale(b, i, i + 1);
    airy_optics_builder_record(b, grid.window);
  }
  airy_optics_builder_return(b, &fork);
  b->pinned = pinned;
}

// What matters of the pupil that starts at a plane, on POPPY's grids.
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

static int64_t pupil_end(const airy_optics_system *s, int64_t first) {
  while (first < s->planes && s->plane[first].role == AIRY_OPTICS_MASK && !s->plane[first].image)
    first++;
  return first;
}

// All that the stops behind a mask pass.
static airy_optics_window passed_from(const airy_optics_builder *b,
                                      const airy_optics_focus *focus) {
  const airy_optics_system *s = b->system;
  int64_t end = pupil_end(s, focus->end);
  airy_optics_window all = end == s->planes && b->normal_plane < focus->end
                               ? central_pupil(s)
                               : airy_optics_focus_spill(b, focus);
  if (b->style.intermediates) end = airy_min(end, focus->end + 1);
  return airy_optics_window_within(
      all, airy_optics_bounds_window(airy_optics_planes_light(s, focus->end, end, 1),
                                     airy_optics_system_ruler(s), all));
}

// From a pupil to the pupil that follows.
static void through_mask(journey *j, const airy_optics_focus *focus) {
  airy_optics_builder *b = j->b;
  const airy_optics_system *s = b->system;
  const airy_optics_optic *planes = s->plane + focus->first;
  bool chosen = airy_optics_focus_is_chosen(b, focus);
  bool narrow = !chosen && (!airy_optics_focus_grid(b, focus).length ||
                            airy_optics_optic_find(planes, focus->end - focus->first,
                                                   airy_optics_draw_vortex));
  airy_optics_window wanted =
      chosen ? passed_from(b, focus)
             : wanted_from(b, focus->end, narrow ? central_pupil(s) : wide_pupil(s));
  if (narrow) airy_optics_builder_crop(b, central_pupil(s));
  if (b->style.intermediates) record_mask(b, focus);
  airy_optics_focus_filter(b, focus, wanted);
  airy_optics_builder_scale(b, focus->first, focus->end);
  j->on_poppys = chosen ? NULL : planes;
  double reach_m = airy_optics_bounds_reach(
      airy_optics_planes_light(s, focus->end, pupil_end(s, focus->end), 1));
  if (!chosen && planes->draw && airy_optics_system_detector(s) && reach_m > 0.505 * s->diameter_m)
    b->program->wishes.cropped = planes;
}

static airy_optics_window to_detector(journey *j, const airy_optics_optic *detector) {
  airy_optics_builder *b = j->b;
  int64_t samples = b->system->detector_samples;
  double pitch_arcsec = detector->pixel / (double)samples;
  airy_optics_target grid = {
      .ruler = {.pitch = pitch_arcsec, .centre = NAN},
      .window.end = {detector->pixels[0] * samples, detector->pixels[1] * samples},
      .rate = pitch_arcsec / focus_of(b, 0, 0).band};
  if (j->on_poppys) airy_optics_builder_crop(b, central_pupil(b->system));
  to_image(b, grid);
  return grid.window;
}

static bool only_factors_follow(const airy_optics_builder *b, int64_t first) {
  const airy_optics_system *s = b->system;
  while (first < s->planes && s->plane[first].role == AIRY_OPTICS_MASK && !s->plane[first].draw &&
         first != b->normal_plane)
    first++;
  return first < s->planes && s->plane[first].role == AIRY_OPTICS_DETECTOR;
}

// With no stop between them, a Detector sees the mask itself.
static void to_mask_on_detector(journey *j, const airy_optics_focus *focus) {
  airy_optics_builder *b = j->b;
  int64_t last = b->system->planes - 1;
  if (b->style.intermediates) {
    airy_optics_fork fork = airy_optics_builder_fork(b);
    record_mask(b, focus);
    airy_optics_focus_filter(b, focus, central_pupil(b->system));
    airy_optics_builder_scale(b, focus->first, focus->end);
    for (int64_t i = focus->end; i < last; i++) {
      airy_optics_builder_scale(b, i, i + 1);
      airy_optics_builder_record(b, central_pupil(b->system));
    }
    airy_optics_builder_return(b, &fork);
  }
  j->whole = to_detector(j, &b->system->plane[last]);
  airy_optics_screen *screen = airy_optics_builder_shade(b, focus->first, focus->end, 1, false);
  if (screen) screen->at_points = true;
  airy_optics_builder_scale(b, focus->first, last);
  airy_optics_builder_end_plane(b, last, j->whole);
}

// A square about the axis that holds the light, however it is turned.
static airy_optics_window room_to_turn(const airy_optics_builder *b,
                                       const airy_optics_optic *turn) {
  const airy_optics_window *lit = &b->now.window;
  int64_t npix = b->system->npix, beyond = 0;
  for (int a = 0; a < 2; a++)
    beyond = airy_max(beyond, airy_max(-lit->first[a], lit->end[a] - npix));
  double widening = fabs(cos(turn->angle_rad)) + fabs(sin(turn->angle_rad)) - 1;
  beyond += (int64_t)ceil(widening * ((double)npix / 2 + (double)beyond) - 1e-6);
  return airy_optics_square(-beyond, npix + 2 * beyond);
}

static void turn(journey *j, const airy_optics_optic *optic) {
  airy_optics_builder *b = j->b;
  const airy_optics_system *s = b->system;
  airy_optics_window room = j->whole;
  if (!b->now.in_arcsec && s->chooses.images && !j->on_poppys &&
      (s->chooses.diameter || airy_optics_window_side(&b->now.window, 0) > s->npix))
    room = room_to_turn(b, optic);
  else if (!b->now.in_arcsec && optic->choice)
    room = wide_pupil(s);
  airy_optics_builder_turn(b, optic, room);
}

// A turn in an image is the same turn of the pupil, where airy makes it.
static bool returns_to_a_pupil(const airy_optics_builder *b, const airy_optics_focus *focus) {
  const airy_optics_system *s = b->system;
  bool chosen = airy_optics_focus_is_chosen(b, focus);
  for (int64_t i = focus->end; i < (chosen ? s->planes : airy_min(focus->end + 1, s->planes)); i++)
    if (s->plane[i].role == AIRY_OPTICS_MASK && !s->plane[i].image) return true;
  return false;
}

void airy_optics_build_fraunhofer(airy_optics_builder *b) {
  const airy_optics_system *s = b->system;
  journey j = {.b = b, .whole = central_pupil(s)};
  for (int64_t first = 0, end; first < s->planes; first = end) {
    const airy_optics_optic *p = &s->plane[first];
    end = airy_optics_builder_group_end(b, first);
    if (p->role == AIRY_OPTICS_MASK && p->image && !b->now.in_arcsec) {
      airy_optics_focus focus = focus_of(b, first, end);
      if (airy_optics_focus_is_chosen(b, &focus) && only_factors_follow(b, end)) {
        to_mask_on_detector(&j, &focus);
        break;
      }
      if (returns_to_a_pupil(b, &focus)) {
        through_mask(&j, &focus);
        continue;
      }
      to_image(b, j.image = airy_optics_focus_grid(b, &focus));
      j.whole = j.image.window;
      j.on_poppys = p;
    } else if (p->role == AIRY_OPTICS_MASK && !p->image && b->now.in_arcsec) {
      airy_optics_builder_transform(
          b, (airy_optics_target){.ruler = airy_optics_system_ruler(s),
                                  .window = wanted_from(b, first, wide_pupil(s)),
                                  .rate = -j.image.rate,
                                  .length = j.image.length});
      b->now.in_arcsec = false;
      j.whole = central_pupil(s);
    }
    if (p->role == AIRY_OPTICS_DETECTOR) j.whole = to_detector(&j, p);
    if (p->role == AIRY_OPTICS_TURN) turn(&j, p);
    if (b->style.intermediates) end = first + 1;
    airy_optics_builder_shade(b, first, end, 1, false);
    for (int64_t i = first; i < end; i++) {
      airy_optics_builder_scale(b, i, i + 1);
      airy_optics_builder_end_plane(b, i, j.whole);
    }
  }
  airy_optics_builder_finish(b, j.whole);
}
