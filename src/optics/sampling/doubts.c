// Warnings of the keys that a file gives. Each names a value that would do.
#include <inttypes.h>

#include "optics/sampling/sampling.h"

// Returns true if it has warned.
typedef bool doubt(const airy_optics_system *s, const airy_optics_program *program,
                   const airy_log *log);

static bool cuts_an_aperture(const airy_optics_system *s, const airy_optics_program *program,
                             const airy_log *log) {
  (void)program;
  double needed_m = 2 * airy_optics_bounds_reach(
                            airy_optics_planes_light(s, 0, airy_optics_system_first_pupil(s), 1));
  double slack_m = s->diameter_m * (s->plane->draw == airy_optics_draw_gaussian ? 0.25 : 2e-3);
  if (s->chooses.diameter || !isfinite(needed_m) || needed_m <= s->diameter_m + slack_m)
    return false;
  airy_warn(
      log,
      "%s has an aperture that the pupil_diameter of %.4g m cuts off; give %.4g m, or leave it out",
      airy_yaml_place(s->plane->node).text, s->diameter_m, needed_m * 1.0005);
  return true;
}

// The box that holds the light of the first pupil's planes, but for one.
static double reach_without(const airy_optics_system *s, int64_t plane) {
  return airy_optics_bounds_reach(airy_optics_bounds_product(
      airy_optics_planes_light(s, 0, plane, 1),
      airy_optics_planes_light(s, plane + 1, airy_optics_system_first_pupil(s), 1)));
}

static bool cuts_by_a_default_radius(const airy_optics_system *s,
                                     const airy_optics_program *program, const airy_log *log) {
  (void)program;
  for (int64_t i = 0; i < s->planes; i++) {
    const airy_optics_optic *p = &s->plane[i];
    if (!p->radius_by_default || (s->fresnel && i >= airy_optics_system_first_pupil(s))) continue;
    double reach_m = reach_without(s, airy_min(i, airy_optics_system_first_pupil(s)));
    if (!isfinite(reach_m) || reach_m <= p->radius * 1.001) continue;
    airy_warn(
        log,
        "%s has a %s whose default radius of 1 m cuts off the light; give radius: %.4g m or more",
        airy_yaml_place(p->node).text, p->class_name, reach_m);
    return true;
  }
  return false;
}

static bool misses_narrow_parts(const airy_optics_system *s, const airy_optics_program *program,
                                const airy_log *log) {
  (void)program;
  double pitch_m = airy_optics_system_ruler(s).pitch;
  for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++) {
    if (!p->narrowest_m || p->narrowest_m >= pitch_m) continue;
    airy_warn(log,
              "%s has supports or gaps of %.3g m, which pixels of %.3g m miss or widen; give it "
              "gray_pixel: true, or raise npix to %.0f",
              airy_yaml_place(p->node).text, p->narrowest_m, pitch_m,
              airy_optics_power_of_two(4 * s->diameter_m / p->narrowest_m));
    return true;
  }
  return false;
}

static bool has_coarse_images(const airy_optics_system *s, const airy_optics_program *program,
                              const airy_log *log) {
  const airy_optics_wishes *w = &program->wishes;
  if (!w->coarse) return false;
  if (s->fresnel)
    airy_warn(log,
              "%s has a %s where the grid is too small or too coarse for the light; give "
              "beam_ratio: %g, or leave it out",
              airy_yaml_place(w->coarse->node).text, w->coarse->class_name, w->beam_ratio);
  else
    airy_warn(log,
              "%s has a %s that gets only %" PRId64
              " samples for each lambda/D; give oversample: %g, or leave out %s",
              airy_yaml_place(w->coarse->node).text, w->coarse->class_name, s->oversample,
              w->oversample, s->chooses.images ? "its method" : "oversample");
  return true;
}

static bool drops_light(const airy_optics_system *s, const airy_optics_program *program,
                        const airy_log *log) {
  const airy_optics_optic *mask = program->wishes.cropped;
  if (!mask) return false;
  airy_warn(
      log,
      "%s has a %s that sends light beyond the pupil_diameter, where it is dropped; leave out %s",
      airy_yaml_place(mask->node).text, mask->class_name,
      s->chooses.images ? "its method" : "oversample");
  return true;
}

static bool has_coarse_fringes(const airy_optics_system *s, const airy_optics_program *program,
                               const airy_log *log) {
  if (s->chooses.npix || !(program->wishes.npix > 1.5 * (double)s->npix)) return false;
  airy_warn(log,
            "%s has fringes or a field that %" PRId64
            " samples across the pupil do not hold; raise npix to %.0f",
            airy_yaml_place(s->plane[s->planes - 1].node).text, s->npix,
            airy_optics_power_of_two(program->wishes.npix));
  return true;
}

static bool has_a_coarse_detector(const airy_optics_system *s, const airy_optics_program *program,
                                  const airy_log *log) {
  (void)program;
  const airy_optics_optic *detector = airy_optics_system_detector(s);
  if (!detector || s->chooses.detector) return false;
  double fringes =
      detector->pixel * AIRY_OPTICS_ARCSEC * airy_optics_sampling_beam_m(s) / s->band_m[0];
  if (fringes / (double)s->detector_samples <= 0.5 * (1 + 1e-6)) return false;
  airy_warn(log,
            "%s has a Detector whose samples lie %.3g lambda/D apart, so that their sums are not "
            "its pixels' light; give it oversample: %.0f",
            airy_yaml_place(detector->node).text, fringes / (double)s->detector_samples,
            airy_optics_samples_in_pixel(fringes));
  return true;
}

// The method takes the mask to be clear beyond its box.
static bool has_a_small_box(const airy_optics_system *s, const airy_optics_program *program,
                            const airy_log *log) {
  (void)program;
  for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++) {
    double reach = airy_optics_bounds_reach(p->bounds);
    if (p->method != AIRY_OPTICS_SEMIANALYTIC || !p->bounds.clear || reach <= p->box_arcsec * 1.01)
      continue;
    airy_warn(log,
              "%s has a %s that reaches %.4g arcsec, and is cut off at its occulter_box of %.4g",
              airy_yaml_place(p->node).text, p->class_name, reach, p->box_arcsec);
    return true;
  }
  return false;
}

// The share of the first pupil's light that lies outside an optic's radius, on a coarse grid.
static double light_beyond(const airy_optics_system *s, const airy_optics_optic *optic) {
  enum { SAMPLES = 64 };
  double t[SAMPLES], all = 0, beyond = 0;
  airy_optics_ruler ruler = {.pitch = s->diameter_m / SAMPLES, .centre = (SAMPLES - 1) / 2.};
  airy_optics_screen screen;
  airy_optics_screen_init(&screen, s, 0, airy_optics_system_first_pupil(s), ruler, 1,
                          airy_optics_square(0, SAMPLES));
  screen.box = airy_optics_square(0, SAMPLES);
  screen.at_points = true;
  for (int y = 0; y < SAMPLES; y++) {
    airy_optics_screen_draw(&screen, s, y, (double *[AIRY_OPTICS_LAYERS]){t});
    for (int x = 0; x < SAMPLES; x++) {
      double radius = hypot((x - ruler.centre) * ruler.pitch - optic->shift[0],
                            (y - ruler.centre) * ruler.pitch - optic->shift[1]);
      all += t[x] * t[x];
      if (radius > optic->radius + (s->plane->draw == airy_optics_draw_maps ? ruler.pitch / 2 : 0))
        beyond += t[x] * t[x];
    }
  }
  return beyond / all;
}

static bool passes_beyond_zernikes(const airy_optics_system *s, const airy_optics_program *program,
                                   const airy_log *log) {
  (void)program;
  for (const airy_optics_optic *p = s->plane; p < s->plane + airy_optics_system_first_pupil(s);
       p++) {
    double share = p->draw == airy_optics_draw_zernikes &&
                           p->most_slope + fabs(p->numbers.count ? *p->numbers.at : 0) > 0
                       ? light_beyond(s, p)
                       : 0;
    if (!(share > 0.005)) continue;
    airy_warn(log,
              "%s has a ZernikeWFE whose OPD ends at its radius of %.4g m, but %.2g%% of the light "
              "passes beyond that; raise the radius, or give aperture_stop: true",
              airy_yaml_place(p->node).text, p->radius, 100 * share);
    return true;
  }
  return false;
}

void airy_optics_sampling_warn(const airy_optics_system *s, const airy_optics_program *program,
                               const airy_log *log, unsigned *said) {
  static doubt *const doubts[] = {
      cuts_an_aperture,      cuts_by_a_default_radius, misses_narrow_parts,   has_coarse_images,
      drops_light,           has_coarse_fringes,       has_a_coarse_detector, has_a_small_box,
      passes_beyond_zernikes};
  for (int i = 0; i < COUNT_OF(doubts); i++)
    if (!(*said >> i & 1) && doubts[i](s, program, log)) *said |= 1U << i;
}
