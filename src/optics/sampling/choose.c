// Chooses the keys of the grid that a file leaves out. Each rule keeps one error under about 0.5%
// of the peak, as measured against closed forms and finer grids in
// tests/optics/test_optics_defaults.py.
#include <inttypes.h>

#include "optics/sampling/sampling.h"

enum {
  MOST_CHOSEN_NPIX = 16384,
  MOST_NPIX_FOR_A_MAP = 4096,
  MOST_RESULT_SIDE = 1 << 24,
  SAMPLES_ACROSS_A_STOP = 64
};

// A grey pixel passes T^2 of the light, where its lit part passes T.
static const double most_edge_loss = 0.004;

static void set_npix(airy_optics_system *s, int64_t npix) {
  s->grid = s->grid / s->npix * npix + s->grid % s->npix * npix / s->npix;
  s->npix = npix;
}

// The planes that share the first one's grid: in a Fraunhofer system, all pupils.
static bool is_on_first_grid(const airy_optics_system *s, int64_t plane) {
  return s->fresnel ? plane < airy_optics_system_first_pupil(s) : !s->plane[plane].image;
}

double airy_optics_sampling_beam_m(const airy_optics_system *s) {
  double width_m = airy_optics_bounds_width(
      airy_optics_planes_light(s, 0, airy_optics_system_first_pupil(s), 1));
  return width_m > 0 ? fmin(width_m, s->diameter_m) : s->diameter_m;
}

// Light enters through the first planes that bound it, and D holds all that those pass.
static int choose_diameter(airy_optics_system *s, airy_err *err) {
  int rc;
  int64_t end = airy_optics_system_first_pupil(s);
  airy_optics_bounds light = s->plane->lit;
  while (!airy_optics_bounds_are_finite(light) && s->entrance_planes < end)
    light = airy_optics_planes_light(s, 0, ++s->entrance_planes, 1);
  NEED_AT(airy_optics_bounds_are_finite(light), s->root,
          "lacks the key 'pupil_diameter', and no aperture bounds the light that meets its %s",
          s->plane->class_name);
  if (2 * airy_optics_bounds_reach(light) > s->diameter_m * (1 + 1e-9))
    s->diameter_m = 2 * airy_optics_bounds_reach(light);
  if (airy_optics_system_is_collins(s)) s->plane->distance_m = 0; // a plane wave arrives as it left
done:
  return rc;
}

typedef bool test_of_optic(const airy_optics_system *s, int64_t plane);

// Some of the planes, as a system and one screen on its first grid.
static int select_planes(const airy_optics_system *s, test_of_optic *takes, airy_pool *pool,
                         airy_optics_system *some, airy_optics_screen *screen, airy_err *err) {
  int rc;
  *some = *s;
  some->planes = 0;
  ALLOC(pool, some->plane, s->planes);
  for (int64_t i = 0; i < s->planes; i++)
    if (s->plane[i].draw && is_on_first_grid(s, i) && takes(s, i))
      some->plane[some->planes++] = s->plane[i];
  airy_optics_screen_init(screen, some, 0, some->planes, airy_optics_system_ruler(s), 1,
                          airy_optics_system_entrance(s));
done:
  return rc;
}

static bool has_counted_edges(const airy_optics_system *s, int64_t plane) {
  return s->plane[plane].sharp && s->plane[plane].layers & 1U << AIRY_OPTICS_T &&
         (plane < s->entrance_planes || s->normalization == AIRY_OPTICS_NORM_EXIT_PUPIL ||
          s->fresnel);
}

static bool has_analytic_phase(const airy_optics_system *s, int64_t plane) {
  return s->plane[plane].draw != airy_optics_draw_maps &&
         (s->plane[plane].most_slope > 0 || plane < s->entrance_planes);
}

// The edges of a thin gap or of many small holes lose light that the normalisation would put back.
static int npix_for_edges(const airy_optics_system *given, int threads, int64_t *npix,
                          airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  airy_optics_system s = *given, some;
  airy_optics_screen screen;
  airy_optics_screen_sums sums;
  for (; s.npix <= MOST_CHOSEN_NPIX; set_npix(&s, 2 * s.npix)) {
    TRY(select_planes(&s, has_counted_edges, &pool, &some, &screen, err));
    if (!some.planes || (some.planes == 1 && some.plane->draw == airy_optics_draw_circle &&
                         some.plane->radius > 100 * screen.ruler.pitch))
      break;
    TRY(airy_optics_screen_sum(&screen, &some, airy_optics_system_entrance(&s), threads, &sums,
                               err));
    if (!(sums.area - sums.flux > most_edge_loss * sums.flux)) break;
  }
  *npix = s.npix;
done:
  airy_pool_free(&pool);
  return rc;
}

static int npix_for_slopes(const airy_optics_system *s, double *npix, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_optics_system some;
  airy_optics_screen screen;
  double step_turns = 0;
  TRY(select_planes(s, has_analytic_phase, &pool, &some, &screen, err));
  if (airy_optics_screen_most_steepness(&screen, &some) > AIRY_OPTICS_MOST_STEP_TURNS)
    TRY(airy_optics_screen_steepness(&screen, &some, &step_turns, err));
  *npix = (double)s->npix * step_turns / AIRY_OPTICS_MOST_STEP_TURNS;
done:
  airy_pool_free(&pool);
  return rc;
}

// A first map is the pupil's own grid, which stands unless something is finer than it can hold.
static double npix_for_detail(const airy_optics_system *s) {
  bool starts_with_map = s->plane->draw == airy_optics_draw_maps;
  double npix = 0;
  for (int64_t i = 0; i < s->planes; i++) {
    const airy_optics_optic *p = &s->plane[i];
    if (!p->draw || !is_on_first_grid(s, i)) continue;
    npix = fmax(npix, 4 * p->ripples_per_m * s->diameter_m);
    if (p->draw == airy_optics_draw_maps)
      npix = fmax(npix, fmin(0.95 * s->diameter_m / p->pixel, MOST_NPIX_FOR_A_MAP));
    else if (!starts_with_map)
      npix = fmax(npix,
                  SAMPLES_ACROSS_A_STOP * s->diameter_m /
                      fmin(airy_optics_bounds_side(p->lit, 0), airy_optics_bounds_side(p->lit, 1)));
  }
  return npix;
}

// How far from the star a Fraunhofer Detector's edges lie. The nearest is 0 if it holds the star.
static void detector_reach(const airy_optics_system *s, double *nearest_arcsec,
                           double *farthest_arcsec) {
  const airy_optics_optic *detector = s->fresnel ? NULL : airy_optics_system_detector(s);
  *nearest_arcsec = *farthest_arcsec = 0;
  if (!detector) return;
  for (int a = 0; a < 2; a++) {
    double half = detector->pixel * (double)detector->pixels[a] / 2;
    double star =
        fabs(s->offset_arcsec * (a ? cos(s->offset_angle_rad) : sin(s->offset_angle_rad)));
    *nearest_arcsec = fmax(*nearest_arcsec, star - half);
    *farthest_arcsec = fmax(*farthest_arcsec, star + half);
  }
}

static double lambda_over_d(const airy_optics_system *s) {
  return s->band_m[0] / s->diameter_m / AIRY_OPTICS_ARCSEC;
}

// An image repeats every N lambda / D, and a pixel's area dims its wings on the way there. That
// counts most where a wing is all that a Detector sees.
static double npix_for_field(const airy_optics_system *s) {
  double nearest, farthest, margin = s->plane->draw == airy_optics_draw_maps ? 2 : 4;
  detector_reach(s, &nearest, &farthest);
  double arcsec = fmax(margin * farthest, margin > 2 ? 32 * nearest : 0);
  if (!airy_optics_system_is_collins(s)) arcsec = fmax(arcsec, margin * fabs(s->offset_arcsec));
  for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++)
    arcsec = fmax(arcsec, 2 * p->box_arcsec);
  return arcsec / lambda_over_d(s);
}

// By whole factors, which keep a first map's pixels whole.
static int raise_npix(airy_optics_system *s, double npix, const char *cause, airy_err *err) {
  int rc;
  double wanted = npix > (double)s->npix
                      ? (double)s->npix * airy_optics_power_of_two(npix / (double)s->npix)
                      : (double)s->npix;
  NEED_AT(wanted <= fmax(MOST_CHOSEN_NPIX, (double)s->npix), s->root,
          "needs %.0f samples across the pupil for %s, and airy chooses at most %d; give npix to "
          "run it on that grid or a coarser one",
          ceil(npix), cause, MOST_CHOSEN_NPIX);
  set_npix(s, (int64_t)wanted);
done:
  return rc;
}

static bool has_the_same_edges(const airy_optics_system *s, const airy_optics_system *base) {
  bool same = base && base->diameter_m == s->diameter_m && base->default_npix == s->default_npix &&
              base->normalization == s->normalization;
  for (int64_t i = 0; i < s->planes; i++) same &= !(s->plane[i].swept_layers & 1U << AIRY_OPTICS_T);
  return same;
}

static int choose_npix(airy_optics_system *s, const airy_optics_system *base, int threads,
                       airy_err *err) {
  int rc = AIRY_OK;
  double for_slopes = 0;
  s->edge_npix = s->npix;
  if (has_the_same_edges(s, base))
    s->edge_npix = base->edge_npix;
  else if (s->plane->draw != airy_optics_draw_maps)
    TRY(npix_for_edges(s, threads, &s->edge_npix, err));
  TRY(raise_npix(s, (double)s->edge_npix, "its edges", err));
  TRY(raise_npix(s, npix_for_detail(s), "its finest detail", err));
  TRY(raise_npix(s, npix_for_field(s), "its field of view", err));
  TRY(npix_for_slopes(s, &for_slopes, err));
  rc = raise_npix(s, for_slopes, "its steepest phase", err);
done:
  return rc;
}

// A Fresnel system's needs show as its program is written.
static int follow_wishes(airy_optics_system *s, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  airy_optics_program program = {0};
  for (int64_t tried = 0; tried != s->npix; airy_pool_free(&pool)) {
    tried = s->npix;
    TRY(airy_optics_program_build(s, s->band_m[0], (airy_optics_program_style){0}, &pool, &program,
                                  err));
    if (s->chooses.npix)
      TRY(raise_npix(s, program.wishes.npix, "the fringes in its last plane", err));
  }
  if (program.wishes.detector_samples > 1)
    s->detector_samples = (int64_t)fmin(program.wishes.detector_samples, MOST_RESULT_SIDE + 1);
done:
  airy_pool_free(&pool);
  return rc;
}

static int check_aliasing(const airy_optics_system *s, airy_err *err) {
  int rc;
  double shortest_m = s->band_m[0], field = lambda_over_d(s) * (double)s->npix, nearest, farthest;
  NEED_AT(airy_optics_system_is_collins(s) || fabs(s->offset_arcsec) <= field / 2, s->offset_node,
          "is %g arcsec, and would alias: %" PRId64
          " samples reach %.4g arcsec at %g m; raise npix",
          s->offset_arcsec, s->npix, field / 2, shortest_m);
  detector_reach(s, &nearest, &farthest);
  for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++) {
    bool detects = p->role == AIRY_OPTICS_DETECTOR && !s->fresnel;
    double width =
        detects ? p->pixel * (double)airy_max(p->pixels[0], p->pixels[1]) : 2 * p->box_arcsec;
    NEED_AT(width <= field * (1 + 1e-9), p->node,
            "has a %s %g arcsec wide, which would alias: %" PRId64
            " samples span %.4g arcsec at %g m; raise npix",
            detects ? "Detector" : "occulter_box", width, s->npix, field, shortest_m);
    NEED_AT(!detects || 2 * farthest <= field * (1 + 1e-9), p->node,
            "has a Detector that reaches %g arcsec from the star, which would alias: %" PRId64
            " samples reach %.4g arcsec at %g m; raise npix to %.0f",
            farthest, s->npix, field / 2, shortest_m, airy_optics_power_of_two(npix_for_field(s)));
    NEED_AT(!is_on_first_grid(s, p - s->plane) ||
                2 * p->ripples_per_m * s->diameter_m < (double)s->npix,
            p->node,
            "has a sine of %.4g cycles across the pupil, which would alias on %" PRId64
            " samples; raise npix to %.0f",
            p->ripples_per_m * s->diameter_m, s->npix,
            airy_optics_power_of_two(4 * p->ripples_per_m * s->diameter_m));
  }
done:
  return rc;
}

static bool is_fixed_aperture(const airy_optics_system *s, int64_t plane) {
  const airy_optics_optic *p = &s->plane[plane];
  return plane < airy_optics_system_first_pupil(s) && p->sharp &&
         !(p->swept_layers & 1U << AIRY_OPTICS_T);
}

// The pixels of a first pupil's map whose centres its apertures keep dark.
static int find_shaded(const airy_optics_system *s, const airy_optics_optic *optic, airy_pool *pool,
                       bool **shaded, airy_err *err) {
  int rc;
  const int64_t *size = optic->map->size;
  airy_optics_system some;
  airy_optics_screen screen;
  double *t;
  TRY(select_planes(s, is_fixed_aperture, pool, &some, &screen, err));
  airy_optics_ruler ruler = {.pitch = optic->pixel};
  for (int a = 0; a < 2; a++)
    ruler.origin[a] =
        -optic->pixel * (s->fresnel ? floor((double)size[a] / 2) : (double)(size[a] - 1) / 2);
  airy_optics_screen_init(&screen, &some, 0, some.planes, ruler, 1,
                          (airy_optics_window){.end = {size[0], size[1]}});
  screen.box = (airy_optics_window){.end = {size[0], size[1]}};
  screen.at_points = true;
  ALLOC(pool, t, size[0]);
  ALLOC(pool, *shaded, size[0] * size[1]);
  for (int64_t y = 0; y < size[1]; y++) {
    airy_optics_screen_draw(&screen, &some, y, (double *[AIRY_OPTICS_LAYERS]){t});
    for (int64_t x = 0; x < size[0]; x++) (*shaded)[y * size[0] + x] = t[x] == 0;
  }
done:
  return rc;
}

// Only the first grid is known beforehand.
static int fit_maps(airy_optics_system *s, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool scratch = {0};
  airy_optics_ruler ruler = airy_optics_system_ruler(s);
  for (int64_t i = 0; i < s->planes; i++) {
    airy_optics_optic *p = &s->plane[i];
    bool known = is_on_first_grid(s, i) && !s->plane->distance_m, *shaded = NULL;
    if (p->draw != airy_optics_draw_maps || !p->map[1].values) continue;
    if (known && airy_optics_map_coincides(&p->map[1], p->pixel, ruler)) continue;
    if (i < airy_optics_system_first_pupil(s) && !p->map[1].filled && !p->map[1].wraps)
      TRY(find_shaded(s, p, &scratch, &shaded, err));
    TRY(airy_optics_map_fit(p, known ? ruler.pitch : 0, shaded, pool, err));
  }
done:
  airy_pool_free(&scratch);
  return rc;
}

static int choose_detector_samples(airy_optics_system *s, double least, airy_err *err) {
  int rc;
  const airy_optics_optic *detector = airy_optics_system_detector(s);
  double fringes = s->fresnel ? 0
                              : detector->pixel * AIRY_OPTICS_ARCSEC *
                                    airy_optics_sampling_beam_m(s) / s->band_m[0];
  double samples = fmax(fmax(least, (double)s->detector_samples),
                        fringes > 1 + 1e-9 ? airy_optics_samples_in_pixel(fringes) : 1);
  NEED_AT(samples * (double)airy_max(detector->pixels[0], detector->pixels[1]) <= MOST_RESULT_SIDE,
          detector->node,
          "has a Detector whose pixels need %.0f samples a side each, which makes over 2^24",
          samples);
  s->detector_samples = (int64_t)samples;
done:
  return rc;
}

int airy_optics_sampling_choose(airy_optics_system *s, const airy_optics_system *base,
                                airy_optics_shared_grid least, int threads, airy_pool *pool,
                                airy_err *err) {
  int rc = AIRY_OK;
  if (s->chooses.diameter) {
    TRY(choose_diameter(s, err));
    s->diameter_m = fmax(s->diameter_m, least.diameter_m);
  }
  if (s->chooses.npix) {
    TRY(choose_npix(s, base, threads, err));
    TRY(raise_npix(s, least.npix, "its sweep", err));
  }
  TRY(check_aliasing(s, err));
  if (s->fresnel) TRY(follow_wishes(s, err));
  if (s->chooses.detector) TRY(choose_detector_samples(s, least.detector_samples, err));
  rc = fit_maps(s, pool, err);
done:
  return rc;
}

airy_optics_shared_grid airy_optics_sampling_shared(const airy_optics_system *s) {
  if (airy_optics_system_detector(s))
    return (airy_optics_shared_grid){.detector_samples =
                                         s->chooses.detector ? (double)s->detector_samples : 0};
  return (airy_optics_shared_grid){.diameter_m = s->chooses.diameter ? s->diameter_m : 0,
                                   .npix = s->chooses.npix ? (double)s->npix : 0};
}
