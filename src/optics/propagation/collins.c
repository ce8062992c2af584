// Fresnel propagation on grids of airy's own choice, as a program.
//
// The wavefront is formed only where a mask or the result needs it. All lenses and distances
// between two such planes make one ray matrix, and the field follows by Collins' integral (Collins
// 1970, J. Opt. Soc. Am. 60, 1168). Far from the last grid that is one DFT between chirps. Near it,
// it is an angular spectrum whose lines are padded for all that the light spreads. Neither can
// wrap. Samples are held about the chief ray, so tilts and shifts cost none.
#include "optics/propagation/masks.h"
#include "optics/propagation/pilot.h"

enum { MOST_INDEX = 1 << 24, FRINGE_SAMPLES = 16, MOST_FOCAL_ZONES = 8 };

typedef struct {
  airy_optics_pilot pilot;     // which tells how a plane is oriented
  airy_optics_rays rays;       // from the grid, whose reference sphere they include
  double place_m[2], slope[2]; // of the chief ray
} route;

// What is known of the light on the grid.
typedef struct {
  double core_m;       // the half-width of the geometric beam
  double bright_m;     // that of all but its faint tails
  double spread_m2;    // lambda z for the distance since an edge last cut it
  double detail_per_m; // its highest frequency, but for the edges
  bool has_edges;
} light_facts;

// What an obstacle takes from the light, on a grid of its own (Babinet's principle).
typedef struct {
  airy_optics_wavefront wavefront; // with no terms if there is none
  route path;
  light_facts light;
} shadow;

typedef struct {
  airy_optics_builder *b;
  double wavelength_m;
  route path;
  light_facts light;
  shadow shadow;
} journey;

// Samples about the chief ray, held against a sphere.
typedef struct {
  double pitch_m, centre[2], curvature_per_m;
  airy_optics_window window;
} grid;

static void turn_vector(const airy_optics_optic *turn, double v[2]) {
  double cosine = cos(turn->angle_rad), sine = sin(turn->angle_rad),
         x = cosine * v[0] - sine * v[1];
  v[1] = (sine * v[0] + cosine * v[1]) * (turn->choice & 2 ? -1 : 1);
  v[0] = x * (turn->choice & 1 ? -1 : 1);
}

// Up to a plane, and through it if it is a lens or a turn. The picture turns by 180 degrees
// wherever it does on the pilot's grids, so that a beam_ratio changes no orientation.
static void advance(route *p, const airy_optics_optic *plane) {
  bool was_flat = airy_optics_pilot_is_flat(&p->pilot);
  airy_optics_pilot_travel(&p->pilot, plane->distance_m);
  airy_optics_rays_travel(&p->rays, plane->distance_m);
  double sign = was_flat == airy_optics_pilot_is_flat(&p->pilot) ? 1 : -1;
  p->rays =
      (airy_optics_rays){sign * p->rays.a, sign * p->rays.b, sign * p->rays.c, sign * p->rays.d};
  for (int a = 0; a < 2; a++) {
    p->place_m[a] = sign * (p->place_m[a] + plane->distance_m * p->slope[a]);
    p->slope[a] *= sign;
  }
  if (plane->role == AIRY_OPTICS_TURN) {
    turn_vector(plane, p->place_m);
    turn_vector(plane, p->slope);
  }
  if (plane->role != AIRY_OPTICS_LENS) return;
  airy_optics_pilot_refract(&p->pilot, 1 / plane->value);
  airy_optics_rays_refract(&p->rays, 1 / plane->value);
  for (int a = 0; a < 2; a++) p->slope[a] -= (p->place_m[a] - plane->shift[a]) / plane->value;
}

static route path_through(const journey *beam, int64_t first, int64_t end) {
  route ahead = beam->path;
  for (int64_t i = first; i < end; i++) advance(&ahead, &beam->b->system->plane[i]);
  return ahead;
}

// lambda |B|: the distance that a frequency of one cycle a metre carries light.
static double spread_m2(const journey *beam, const route *p) {
  return beam->wavelength_m * fabs(p->rays.b);
}

// The Fresnel number of the beam, as seen from the end of a path.
static double zones(const journey *beam, const route *p) {
  return fabs(p->rays.a) * beam->light.core_m * beam->light.core_m / spread_m2(beam, p);
}

static bool has_moved(const journey *beam) {
  const airy_optics_rays *r = &beam->path.rays;
  return r->a != 1 || r->b != 0;
}

static int64_t index_at(double place) {
  return (int64_t)fmin(fmax(place, -MOST_INDEX), MOST_INDEX);
}

static airy_optics_window window_over(const double low_m[2], const double high_m[2],
                                      const grid *g) {
  airy_optics_window window;
  for (int a = 0; a < 2; a++) {
    window.first[a] = index_at(floor(low_m[a] / g->pitch_m + g->centre[a]));
    window.end[a] =
        airy_max(index_at(ceil(high_m[a] / g->pitch_m + g->centre[a])), window.first[a]) + 1;
  }
  return window;
}

// The ends of the present window along an axis, about the chief ray.
static void ends_m(const airy_optics_wavefront *w, int a, double end_m[2]) {
  end_m[0] = ((double)w->window.first[a] - w->axis[a].centre) * w->pitch;
  end_m[1] = ((double)w->window.end[a] - 1 - w->axis[a].centre) * w->pitch;
}

static void curve(const journey *beam, double power_per_m) {
  airy_optics_wavefront *w = &beam->b->now;
  for (int a = 0; a < 2; a++)
    w->axis[a].turns[2] += power_per_m * w->pitch * w->pitch / (2 * beam->wavelength_m);
}

static void transform_to(const journey *beam, const grid *to, double rate, int64_t length) {
  const double *place_m = beam->path.place_m;
  airy_optics_builder_transform(
      beam->b,
      (airy_optics_target){
          .ruler = {.pitch = to->pitch_m, .on_a_sample = true, .origin = {place_m[0], place_m[1]}},
          .offset = {to->centre[0], to->centre[1]},
          .window = to->window,
          .rate = rate,
          .length = length});
}

static void hop_far(const journey *beam, const grid *to) {
  airy_optics_rays r = beam->path.rays;
  curve(beam, r.a / r.b);
  beam->b->now.gain *= -I * copysign(1, r.b);
  transform_to(beam, to, -beam->b->now.pitch * to->pitch_m / (beam->wavelength_m * r.b), 0);
  curve(beam, r.d / r.b - to->curvature_per_m);
}

// The light travels B / A, and is magnified by A.
static void hop_near(const journey *beam, const grid *to, double spread_samples) {
  airy_optics_builder *b = beam->b;
  airy_optics_rays r = beam->path.rays;
  double pitch_m = b->now.pitch, step = to->pitch_m / (r.a * pitch_m), lag = 0, end_m[2];
  bool keeps_samples = fabs(step - 1) < 1e-12 && spread_samples < 1e-9;
  for (int a = 0; a < 2; a++) {
    ends_m(&b->now, a, end_m);
    double one = ((double)to->window.first[a] - to->centre[a]) * step,
           other = ((double)to->window.end[a] - to->centre[a]) * step;
    lag = fmax(lag,
               fmax(fmax(one, other) - end_m[0] / pitch_m, end_m[1] / pitch_m - fmin(one, other)));
    lag = fmax(lag, fmax(fabs(other - one), (end_m[1] - end_m[0]) / pitch_m) - spread_samples);
    keeps_samples &= to->centre[a] == b->now.axis[a].centre;
  }
  if (keeps_samples) {
    b->now.pitch = to->pitch_m;
    memcpy(b->now.origin, beam->path.place_m, sizeof b->now.origin);
    airy_optics_builder_crop(b, to->window);
  } else {
    int64_t length = airy_optics_quick_length(lag + spread_samples + FRINGE_SAMPLES);
    double frequency = 1 / ((double)length * pitch_m);
    airy_optics_builder_transform(
        b, (airy_optics_target){.ruler = {.pitch = pitch_m, .centre = (double)length / 2},
                                .window = airy_optics_square(0, length),
                                .rate = -1 / (double)length,
                                .length = length,
                                .dense = true});
    for (int a = 0; a < 2; a++)
      b->now.axis[a].turns[2] -= beam->wavelength_m * r.b / r.a * frequency * frequency / 2;
    bool by_fft = fabs(fabs(step) - 1) < 1e-12;
    transform_to(beam, to, (by_fft ? copysign(1, step) : step) / (double)length,
                 by_fft ? length : 0);
  }
  b->now.gain *= copysign(1, r.a);
  curve(beam, r.c / r.a - to->curvature_per_m);
}

// Forms the field on those samples of a grid that the present ones can send light to.
static void hop(journey *beam, grid to) {
  airy_optics_builder *b = beam->b;
  double scale = beam->path.rays.a, pitch_m = b->now.pitch;
  double band_m = spread_m2(beam, &beam->path) / (2 * pitch_m), low_m[2], high_m[2], end_m[2],
         widest_m = 0, farthest_m = 0;
  for (int a = 0; a < 2; a++) {
    ends_m(&b->now, a, end_m);
    low_m[a] = fmin(scale * end_m[0], scale * end_m[1]);
    high_m[a] = fmax(scale * end_m[0], scale * end_m[1]);
    widest_m = fmax(widest_m, high_m[a] - low_m[a]);
    farthest_m = fmax(farthest_m,
                      fmax(((double)to.window.end[a] - to.centre[a]) * to.pitch_m - low_m[a],
                           high_m[a] - ((double)to.window.first[a] - to.centre[a]) * to.pitch_m));
  }
  bool is_far = band_m >= fmin(2 * widest_m, farthest_m) && band_m > 0;
  for (int a = 0; a < 2; a++) {
    double margin_m =
        band_m + (is_far ? (low_m[a] - high_m[a]) / 2 : FRINGE_SAMPLES * fabs(scale) * pitch_m);
    low_m[a] -= margin_m;
    high_m[a] += margin_m;
  }
  airy_optics_window lit = window_over(low_m, high_m, &to);
  to.window = airy_optics_window_within(to.window, lit);
  if (!airy_optics_window_holds(&lit, to.window.first[0], to.window.first[1])) {
    b->now.gain = 0; // any transform will do
    transform_to(beam, &to, 0, 0);
  } else if (is_far) {
    hop_far(beam, &to);
  } else {
    hop_near(beam, &to, band_m / fabs(scale) / pitch_m);
  }
  beam->path.rays = (airy_optics_rays){.a = 1, .c = to.curvature_per_m, .d = 1};
}

// The next plane that needs the wavefront.
static int64_t next_stop(const airy_optics_system *s, int64_t first) {
  while (first < s->planes - 1 && !s->plane[first].draw) first++;
  return first;
}

// The half-width of a Detector about the chief ray.
static double field_m(const airy_optics_optic *detector, const route *at) {
  return detector->pixel * (double)airy_max(detector->pixels[0], detector->pixels[1]) / 2 +
         fmax(fabs(at->place_m[0]), fabs(at->place_m[1]));
}

// The half-width at the end of a path of the beam with its tails, which hold all but about 0.3% of
// the light, and all that reaches the Detector.
static double reach_m(const journey *beam, int64_t end) {
  const airy_optics_system *s = beam->b->system;
  const airy_optics_optic *detector = airy_optics_system_detector(s);
  const light_facts *l = &beam->light;
  double scale = fabs(beam->path.rays.a), spread = spread_m2(beam, &beam->path),
         band_per_m = 0.5 / beam->b->now.pitch;
  double kept_per_m = l->has_edges ? fmin(band_per_m / 8, 32 / l->core_m) : 0;
  route last = path_through(beam, end, s->planes);
  if (detector && l->has_edges && zones(beam, &last) < (double)s->npix / 32) {
    kept_per_m =
        fmax(kept_per_m, fmin(1.25 * (field_m(detector, &last) + fabs(last.rays.a) * l->core_m) /
                                  spread_m2(beam, &last),
                              band_per_m));
  }
  double all_spread = spread + scale * l->spread_m2, zone_m = sqrt(scale * all_spread);
  return scale * (l->core_m + 2 * beam->b->now.pitch) +
         all_spread * fmin(l->detail_per_m, band_per_m) +
         fmax(all_spread * kept_per_m, l->has_edges ? 10 * zone_m : 0);
}

// Moves the wavefront to the plane of some masks. With few Fresnel zones it is held against the
// sphere about the last grid, and has eight samples to a fringe. With many, it keeps its samples.
static void land(journey *beam, int64_t first, int64_t end, bool only_obstacle) {
  const airy_optics_system *s = beam->b->system;
  const route *p = &beam->path;
  light_facts *l = &beam->light;
  double arcsec_per_m = airy_optics_pilot_arcsec_per_m(&p->pilot), scale = fabs(p->rays.a),
         spread = spread_m2(beam, p);
  airy_optics_bounds passed = airy_optics_planes_light(s, first, end, arcsec_per_m),
                     bounds = airy_optics_planes_bounds(s, first, end, arcsec_per_m);
  if (only_obstacle) passed = bounds;
  double bright_m = scale * l->bright_m + spread / l->bright_m;
  double reach = reach_m(beam, end), low_m[2], high_m[2], width_m = 0, npix = (double)s->npix;
  double near_m = scale * beam->b->now.pitch,
         far_m = spread / (2 * l->core_m * fmax(npix / 128, 8));
  bool is_far = far_m > near_m;
  bool is_stop = only_obstacle || airy_optics_bounds_width(passed) < 4 * reach;
  for (int a = 0; a < 2; a++) {
    low_m[a] = fmax(passed.low[a] - p->place_m[a], is_stop ? -8 * reach : -reach);
    high_m[a] = fmin(passed.high[a] - p->place_m[a], is_stop ? 8 * reach : reach);
    width_m = fmax(width_m, high_m[a] - low_m[a]);
  }
  grid to = {.pitch_m = fmax(near_m, far_m),
             .centre = {beam->b->now.axis[0].centre, beam->b->now.axis[1].centre},
             .curvature_per_m = is_far ? p->rays.d / p->rays.b : p->rays.c / p->rays.a};
  if (width_m > 0 && (is_far || width_m < to.pitch_m * npix / 2))
    to.pitch_m = fmin(to.pitch_m, width_m / npix);
  if (bounds.clear && airy_optics_bounds_width(bounds) > 0) // a small obstacle
    to.pitch_m = fmin(to.pitch_m,
                      fmax(airy_optics_bounds_width(bounds) / (npix / 32), width_m / (4 * npix)));
  to.window = window_over(low_m, high_m, &to);
  if (is_far)
    *l = (light_facts){.core_m = fmax(width_m / 2, to.pitch_m),
                       .detail_per_m = l->core_m / spread,
                       .has_edges = l->has_edges};
  else
    *l = (light_facts){.core_m = scale * l->core_m + spread * l->detail_per_m,
                       .spread_m2 = scale * (spread + scale * l->spread_m2),
                       .detail_per_m = l->detail_per_m / scale,
                       .has_edges = l->has_edges};
  l->bright_m = fmin(bright_m, l->core_m);
  hop(beam, to);
}

static void wish_for_pitch(const journey *beam, double pitch_m) {
  airy_optics_wishes *wishes = &beam->b->program->wishes;
  wishes->npix = fmax(wishes->npix, (double)beam->b->system->npix * beam->b->now.pitch / pitch_m);
}

// An edge's waves meet on the axis of the last plane, where they are as strong as the beam. At 25
// samples to their fringe they are right to 0.5%. A pixel that averages them needs 20 samples.
// Behind an obstacle they may be all the light there is, and need twice as many.
static void judge_edge(const journey *beam, double edge_m, bool of_obstacle, int64_t end) {
  const airy_optics_system *s = beam->b->system;
  const airy_optics_optic *detector = airy_optics_system_detector(s);
  route last = path_through(beam, end, s->planes);
  double scale = fabs(last.rays.a), fringe_m = spread_m2(beam, &last) / edge_m;
  if (!detector && spread_m2(beam, &last) < scale * pow(beam->b->now.pitch, 2)) return; // its image
  double pitch_m = fringe_m / 25;
  if (detector && 2 * detector->pixel > fringe_m) pitch_m = fmax(pitch_m, detector->pixel / 20);
  wish_for_pitch(beam, pitch_m / scale / (of_obstacle ? 2 : 1));
}

// Notes what masks on the present grid do to the light. The beam is `lit_m` in half-width there.
static void note_masks(journey *beam, int64_t first, int64_t end, double lit_m) {
  const airy_optics_system *s = beam->b->system;
  const route *p = &beam->path;
  light_facts *l = &beam->light;
  double arcsec_per_m = airy_optics_pilot_arcsec_per_m(&p->pilot), own_per_m = 0;
  for (int64_t i = first; i < end; i++) {
    const airy_optics_optic *optic = &s->plane[i];
    airy_optics_bounds own = airy_optics_planes_light(s, i, i + 1, arcsec_per_m);
    if (optic->bounds.clear) own = airy_optics_planes_bounds(s, i, i + 1, arcsec_per_m);
    double half_m = airy_optics_bounds_width(own) / 2, slope = optic->image ? 0 : optic->most_slope;
    if (!optic->draw) continue;
    if (optic->draw == airy_optics_draw_maps) slope *= 4 / (double)optic->map->size[0]; // if smooth
    own_per_m += slope / (optic->layers & 1U << AIRY_OPTICS_PHASE ? 1 : beam->wavelength_m) +
                 optic->ripples_per_m;
    if (optic->draw == airy_optics_draw_gaussian) {
      own_per_m += 1 / optic->width;
    } else if (optic->layers & 1U << AIRY_OPTICS_T) {
      l->has_edges = true;
      if (half_m <= lit_m) judge_edge(beam, half_m, optic->bounds.clear, end);
    }
  }
  airy_optics_bounds passed = airy_optics_planes_light(s, first, end, arcsec_per_m);
  for (int a = 0; a < 2; a++) {
    passed.low[a] -= p->place_m[a];
    passed.high[a] -= p->place_m[a];
  }
  if (airy_optics_bounds_reach(passed) <= l->core_m) {
    l->core_m = fmax(airy_optics_bounds_reach(passed), beam->b->now.pitch);
    l->bright_m = l->core_m;
    l->spread_m2 = 0;
  }
  l->detail_per_m += own_per_m;
  if (first >= airy_optics_system_first_pupil(s)) wish_for_pitch(beam, 0.25 / own_per_m);
}

// A mask near a focus that passes the far wings is a filter on the last grid, if the light has
// left the focus again by the time it is next needed.
static bool is_filter(const journey *beam, int64_t first, int64_t end) {
  const airy_optics_system *s = beam->b->system;
  double arcsec_per_m = airy_optics_pilot_arcsec_per_m(&beam->path.pilot);
  if (end == s->planes || !(zones(beam, &beam->path) <= MOST_FOCAL_ZONES)) return false;
  route next = path_through(beam, end, next_stop(s, end) + 1);
  double fringes = airy_optics_bounds_width(airy_optics_planes_light(s, first, end, arcsec_per_m)) *
                   2 * beam->light.core_m / spread_m2(beam, &beam->path);
  return fringes > (double)s->npix / 8 && zones(beam, &next) > MOST_FOCAL_ZONES;
}

static void filter(journey *beam, int64_t first, int64_t end) {
  airy_optics_builder *b = beam->b;
  const airy_optics_system *s = b->system;
  const route *p = &beam->path;
  airy_optics_focus focus = {.first = first,
                             .end = end,
                             .band = spread_m2(beam, p) / b->now.pitch,
                             .sign = -copysign(1, p->rays.b),
                             .origin = {p->place_m[0], p->place_m[1]},
                             .arcsec_per_unit = airy_optics_pilot_arcsec_per_m(&p->pilot),
                             .beam_samples = 2 * beam->light.core_m / b->now.pitch};
  int64_t stop = next_stop(s, end);
  route next = path_through(beam, end, stop + 1);
  airy_optics_bounds passed = airy_optics_planes_light(
      s, stop, airy_optics_builder_group_end(b, stop), airy_optics_pilot_arcsec_per_m(&next.pilot));
  double blur_m = fmin(spread_m2(beam, &next) / (2 * b->now.pitch),
                       2 * fabs(next.rays.a) * beam->light.core_m),
         low_m[2], high_m[2];
  for (int a = 0; a < 2; a++) {
    double one = (passed.low[a] - next.place_m[a] - blur_m) / next.rays.a,
           other = (passed.high[a] - next.place_m[a] + blur_m) / next.rays.a;
    low_m[a] = fmin(one, other) - FRINGE_SAMPLES * b->now.pitch;
    high_m[a] = fmax(one, other) + FRINGE_SAMPLES * b->now.pitch;
  }
  grid own = {.pitch_m = b->now.pitch, .centre = {b->now.axis[0].centre, b->now.axis[1].centre}};
  airy_optics_window wanted = airy_optics_window_within(airy_optics_focus_spill(b, &focus),
                                                        window_over(low_m, high_m, &own));
  curve(beam, p->rays.a / p->rays.b);
  airy_optics_focus_filter(b, &focus, wanted);
  curve(beam, -p->rays.a / p->rays.b);
  beam->light.core_m = fmax(
      beam->light.core_m,
      (double)airy_max(airy_optics_window_side(&wanted, 0), airy_optics_window_side(&wanted, 1)) *
          b->now.pitch / 2);
  beam->light.has_edges = true;
}

// An obstacle's shadow may go on by itself if only the last plane needs the two together.
static bool casts_a_shadow(const journey *beam, int64_t first, int64_t end, int64_t waiting) {
  const airy_optics_builder *b = beam->b;
  const airy_optics_system *s = b->system;
  airy_optics_bounds bounds =
      airy_optics_planes_bounds(s, first, end, airy_optics_pilot_arcsec_per_m(&beam->path.pilot));
  bool casts = bounds.clear && airy_optics_bounds_width(bounds) < 4 * reach_m(beam, end) &&
               b->normal_plane < first;
  for (int64_t i = end; i < waiting; i++)
    casts &= !s->plane[i].draw && s->plane[i].role != AIRY_OPTICS_TURN;
  return casts;
}

static void meet_on_a_grid(journey *beam, int64_t first, int64_t end, bool only_obstacle) {
  double scale = fabs(beam->path.rays.a), spread = spread_m2(beam, &beam->path),
         bright_m = beam->light.bright_m;
  double lit_m =
      1.01 * scale * beam->light.core_m + fmax(4 * spread / bright_m, 2 * sqrt(scale * spread));
  if (has_moved(beam)) land(beam, first, end, only_obstacle);
  memcpy(beam->b->now.origin, beam->path.place_m, sizeof beam->path.place_m);
  airy_optics_builder_shade(beam->b, first, end, airy_optics_pilot_arcsec_per_m(&beam->path.pilot),
                            only_obstacle);
  note_masks(beam, first, end, lit_m);
}

static void meet_masks(journey *beam, int64_t first, int64_t end, int64_t waiting) {
  airy_optics_builder *b = beam->b;
  if (has_moved(beam) && casts_a_shadow(beam, first, end, waiting)) {
    journey aside = *beam;
    airy_optics_fork fork = airy_optics_builder_fork(b);
    meet_on_a_grid(&aside, first, end, true);
    beam->shadow = (shadow){
        .wavefront = airy_optics_builder_keep(b), .path = aside.path, .light = aside.light};
    airy_optics_builder_return(b, &fork);
    b->kept |= 1U << beam->shadow.wavefront.load.term->field;
  } else if (has_moved(beam) && is_filter(beam, first, end)) {
    filter(beam, first, end);
  } else {
    meet_on_a_grid(beam, first, end, false);
  }
}

static void turn(journey *beam, const airy_optics_optic *optic) {
  const airy_optics_wavefront *w = &beam->b->now;
  double reach = 0, widening = fabs(cos(optic->angle_rad)) + fabs(sin(optic->angle_rad)), end_m[2];
  for (int a = 0; a < 2; a++) {
    ends_m(w, a, end_m);
    reach = fmax(reach, fmax(-end_m[0], end_m[1]) / w->pitch);
  }
  int64_t half = index_at(ceil(reach * widening - 1e-6));
  airy_optics_builder_turn(beam->b, optic,
                           airy_optics_square((int64_t)w->axis->centre - half, 2 * half + 1));
  beam->light.core_m *= widening;
  beam->light.bright_m *= widening;
}

static grid detector_grid(const journey *beam, const airy_optics_optic *detector) {
  int64_t samples = beam->b->system->detector_samples;
  grid g = {.pitch_m = detector->pixel / (double)samples};
  for (int a = 0; a < 2; a++) {
    g.centre[a] = airy_optics_detector_centre(detector, a, samples);
    g.window.end[a] = detector->pixels[a] * samples;
  }
  return g;
}

// Where there is no Detector: twice the geometric beam, or two samples to the finest fringe.
static grid shown_grid(const journey *beam) {
  const airy_optics_system *s = beam->b->system;
  const route *p = &beam->path;
  bool at_entrance = p->pilot.rays.a == 1 && !p->pilot.rays.b;
  int64_t half = at_entrance ? s->npix : airy_min(s->npix, s->default_npix);
  double beam_m = fabs(p->pilot.rays.a) * s->diameter_m,
         aside_m = fmax(fabs(p->place_m[0]), fabs(p->place_m[1]));
  double pitch_m = fmax(fmax(beam_m, aside_m + 0.75 * beam_m) / (double)half,
                        s->band_m[0] * fabs(p->pilot.rays.b) / (2 * s->diameter_m));
  return (grid){.pitch_m = pitch_m,
                .centre = {(double)half, (double)half},
                .window = airy_optics_square(0, 2 * half)};
}

// The samples that a Detector needs, in the pupil and in its own pixels.
static void judge_detector(const journey *beam, const airy_optics_optic *detector, double pitch_m) {
  airy_optics_wishes *wishes = &beam->b->program->wishes;
  const light_facts *l = &beam->light;
  const route *p = &beam->path;
  double scale = fabs(p->rays.a), spread = spread_m2(beam, p),
         fringe_m = spread / (2 * l->bright_m);
  if (l->has_edges && l->bright_m == l->core_m && zones(beam, p) < MOST_FOCAL_ZONES)
    wishes->npix = fmax(
        wishes->npix, (double)beam->b->system->npix * pitch_m * 4 * field_m(detector, p) / spread);
  if (!l->has_edges) fringe_m = fmax(fringe_m, scale / (2 * l->detail_per_m));
  if (detector->pixel > fringe_m * (1 + 1e-9))
    wishes->detector_samples = fmax(wishes->detector_samples,
                                    fmin(airy_optics_samples_in_pixel(detector->pixel / fringe_m),
                                         ceil(detector->pixel / (scale * pitch_m))));
}

static journey follow_shadow(const journey *beam) {
  return (journey){.b = beam->b,
                   .wavelength_m = beam->wavelength_m,
                   .path = beam->shadow.path,
                   .light = beam->shadow.light};
}

// Forms the field after a plane on the grid that shows it, behind those masks that have waited.
static airy_optics_window show(journey *beam, int64_t plane, int64_t waiting) {
  airy_optics_builder *b = beam->b;
  const airy_optics_optic *optic = &b->system->plane[plane];
  const route *p = &beam->path;
  grid g = optic->role == AIRY_OPTICS_DETECTOR ? detector_grid(beam, optic) : shown_grid(beam);
  g.curvature_per_m = airy_optics_pilot_is_flat(&p->pilot) ? 0 : 1 / p->pilot.past_waist_m;
  for (int a = 0; a < 2; a++) g.centre[a] += p->place_m[a] / g.pitch_m;
  hop(beam, g);
  if (beam->shadow.wavefront.load.terms) {
    airy_optics_wavefront unobstructed = airy_optics_builder_keep(b);
    journey aside = follow_shadow(beam);
    b->now = beam->shadow.wavefront;
    hop(&aside, g);
    airy_optics_builder_add(b, &unobstructed, 1, true);
  }
  for (int a = 0; a < 2; a++)
    b->now.axis[a].turns[1] +=
        (p->slope[a] - g.curvature_per_m * p->place_m[a]) * g.pitch_m / beam->wavelength_m;
  if (waiting > plane) return g.window;
  airy_optics_screen *screen = airy_optics_builder_shade(
      b, waiting, plane + 1, airy_optics_pilot_arcsec_per_m(&p->pilot), false);
  if (screen) screen->at_points = true;
  return g.window;
}

static void record(const journey *now, int64_t plane, int64_t waiting) {
  journey aside = *now;
  airy_optics_fork fork = airy_optics_builder_fork(aside.b);
  airy_optics_builder_record(aside.b, show(&aside, plane, waiting));
  airy_optics_builder_return(aside.b, &fork);
}

// Masks that stand in the last plane wait for its samples, unless their flux is needed.
static int64_t first_to_wait(const airy_optics_builder *b) {
  const airy_optics_system *s = b->system;
  int64_t first = s->planes - 1,
          least = airy_max(b->normal_plane + 1, airy_optics_system_first_pupil(s));
  if (first < least ||
      !(s->plane[first].role == AIRY_OPTICS_MASK || s->plane[first].role == AIRY_OPTICS_DETECTOR))
    return s->planes;
  while (first > least && !s->plane[first].distance_m &&
         s->plane[first - 1].role == AIRY_OPTICS_MASK)
    first--;
  return first;
}

int airy_optics_build_collins(airy_optics_builder *b, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_system *s = b->system;
  const airy_optics_optic *detector = airy_optics_system_detector(s);
  journey beam = {
      .b = b,
      .wavelength_m = b->program->wavelength_m,
      .path = {.pilot = airy_optics_pilot_start(s, (s->band_m[0] + s->band_m[1]) / 2),
               .rays = {.a = 1, .d = 1}},
      .light = {.core_m = s->diameter_m / 2,
                .bright_m = s->diameter_m / 2,
                .has_edges = s->plane->distance_m ||
                             !airy_optics_bounds_are_finite(s->plane[s->entrance_planes - 1].lit)}};
  int64_t waiting = first_to_wait(b);
  airy_optics_system_star(s, beam.path.slope);
  for (int a = 0; a < 2; a++) beam.path.slope[a] *= -1;
  for (int64_t first = 0, end; first < s->planes; first = end) {
    const airy_optics_optic *p = &s->plane[first];
    end = airy_optics_builder_group_end(b, first);
    if (first < waiting) end = airy_min(end, waiting);
    advance(&beam.path, p);
    if (beam.shadow.wavefront.load.terms) advance(&beam.shadow.path, p);
    TRY(airy_optics_pilot_check_masks(&beam.path.pilot, s, first, end, err));
    if (p->role == AIRY_OPTICS_TURN) turn(&beam, p);
    if (first < waiting && next_stop(s, first) < end && s->plane[next_stop(s, first)].draw)
      meet_masks(&beam, first, end, waiting);
    for (int64_t i = first; i < end; i++) {
      airy_optics_builder_scale(b, i, i + 1);
      if (s->plane[i].role == AIRY_OPTICS_MASK && !s->plane[i].draw)
        beam.shadow.wavefront.gain *= s->plane[i].value;
      airy_optics_builder_normalize(b, i);
      if (b->style.intermediates) record(&beam, i, waiting);
    }
  }
  if (detector) judge_detector(&beam, detector, b->now.pitch);
  if (detector && beam.shadow.wavefront.load.terms) {
    journey aside = follow_shadow(&beam);
    judge_detector(&aside, detector, beam.shadow.wavefront.pitch);
  }
  airy_optics_builder_finish(b, show(&beam, s->planes - 1, waiting));
done:
  return rc;
}
