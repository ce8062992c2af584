// Fresnel propagation on POPPY's grids, which follow a pilot beam, as a program. docs/optics.md
// gives the steps.
#include "num/spline.h"

#include "optics/propagation/builder.h"
#include "optics/propagation/pilot.h"

static const double least_distance_m = 1e-10;

static double curvature(const airy_optics_pilot *beam) {
  return airy_optics_pilot_is_flat(beam) ? 0 : 1 / beam->past_waist_m;
}

// Times exp(i pi r^2 power / lambda).
static void curve(airy_optics_builder *b, double power_per_m) {
  for (int a = 0; a < 2; a++)
    b->now.axis[a].turns[2] +=
        power_per_m * b->now.pitch * b->now.pitch / (2 * b->program->wavelength_m);
}

static void transform(airy_optics_builder *b, double sign, double pitch_m) {
  int64_t count = b->system->grid;
  airy_optics_builder_transform(b, (airy_optics_target){.ruler = {pitch_m, (double)count / 2, true},
                                                        .window = airy_optics_square(0, count),
                                                        .rate = copysign(1, sign) / (double)count,
                                                        .length = count});
}

static void to_far_field(airy_optics_builder *b, double distance_m) {
  transform(b, distance_m,
            b->program->wavelength_m * fabs(distance_m) / ((double)b->system->grid * b->now.pitch));
}

static void travel_flat(airy_optics_builder *b, double distance_m) {
  double pitch_m = b->now.pitch, frequency = 1 / ((double)b->system->grid * pitch_m);
  if (fabs(distance_m) < least_distance_m) return;
  transform(b, -1, pitch_m);
  for (int a = 0; a < 2; a++)
    b->now.axis[a].turns[2] -= b->program->wavelength_m * distance_m * frequency * frequency / 2;
  transform(b, 1, pitch_m);
}

static void travel(airy_optics_builder *b, airy_optics_pilot *beam, double distance_m) {
  double from_m = beam->past_waist_m;
  if (!airy_optics_pilot_is_flat(beam)) {
    to_far_field(b, -from_m);
    curve(b, -1 / from_m);
    from_m = 0;
  }
  airy_optics_pilot_travel(beam, distance_m);
  travel_flat(b, (airy_optics_pilot_is_flat(beam) ? beam->past_waist_m : 0) - from_m);
  if (airy_optics_pilot_is_flat(beam)) return;
  curve(b, 1 / beam->past_waist_m);
  to_far_field(b, beam->past_waist_m);
}

static void refract(airy_optics_builder *b, airy_optics_pilot *beam,
                    const airy_optics_optic *lens) {
  double power = 1 / lens->value, before = curvature(beam), wavelength_m = b->program->wavelength_m;
  airy_optics_pilot_refract(beam, power);
  curve(b, before - curvature(beam) - power);
  for (int a = 0; a < 2; a++) {
    b->now.axis[a].turns[0] -= power * lens->shift[a] * lens->shift[a] / (2 * wavelength_m);
    b->now.axis[a].turns[1] += power * lens->shift[a] * b->now.pitch / wavelength_m;
  }
}

static int to_detector(airy_optics_builder *b, const airy_optics_optic *detector,
                       airy_optics_window *whole, airy_err *err) {
  int rc;
  int64_t samples = b->system->detector_samples;
  double pitch_m = detector->pixel / (double)samples, step = pitch_m / b->now.pitch,
         grid = (double)b->system->grid, start[2];
  airy_optics_window needed;
  NEED_AT(step * (double)samples * (double)airy_max(detector->pixels[0], detector->pixels[1]) <=
              grid * (1 + 1e-9),
          detector->node,
          "has a Detector %.4g m wide, but the grid there spans %.4g m at %g m; lower beam_ratio "
          "or raise npix",
          detector->pixel * (double)airy_max(detector->pixels[0], detector->pixels[1]),
          grid * b->now.pitch, b->program->wavelength_m);
  for (int a = 0; a < 2; a++) {
    start[a] = grid / 2 - airy_optics_detector_centre(detector, a, samples) * step;
    needed.first[a] = (int64_t)start[a] - AIRY_SPLINE_REACH;
    needed.end[a] =
        (int64_t)(start[a] + (double)(detector->pixels[a] * samples) * step) + AIRY_SPLINE_REACH;
  }
  airy_optics_builder_crop(b, needed);
  for (int a = 0; a < 2; a++) {
    airy_optics_line_op op = {.kind = AIRY_OPTICS_LINE_SPLINE,
                              .length = detector->pixels[a] * samples,
                              .out = detector->pixels[a] * samples,
                              .rate = step,
                              .start = start[a] - (double)b->now.window.first[a]};
    airy_optics_builder_queue(b, a, op, 0, 0);
  }
  b->now.gain *= step;
  b->now.pitch = pitch_m;
  *whole = b->now.window;
done:
  return rc;
}

// Light wraps round a grid that does not span the beam and its tails. These fall off over lambda B
// / D at a focus, and over the first Fresnel zone elsewhere. A focal mask needs fine samples
// instead.
static void judge_grid(airy_optics_builder *b, const airy_optics_pilot *beam, int64_t first,
                       int64_t end) {
  const airy_optics_system *s = b->system;
  const airy_optics_optic *p = &s->plane[first];
  airy_optics_wishes *wishes = &b->program->wishes;
  airy_optics_bounds light = airy_optics_planes_light(s, 0, airy_optics_system_first_pupil(s), 1);
  double width_m = fmin(airy_optics_bounds_width(light), s->diameter_m),
         ratio = (double)s->npix / (double)s->grid;
  double spread_m2 = b->program->wavelength_m * fabs(beam->rays.b), fringe_m = spread_m2 / width_m,
         beam_m = fabs(beam->rays.a) * width_m;
  if (p->role == AIRY_OPTICS_DETECTOR && p->pixel > fringe_m && beam_m < 16 * fringe_m)
    wishes->detector_samples = airy_optics_samples_in_pixel(p->pixel / fringe_m);
  if (!p->draw && end < s->planes) return;
  double tails_m = s->plane->draw == airy_optics_draw_gaussian
                       ? 4 * fringe_m
                       : fmax(48 * fringe_m, 12 * sqrt(fringe_m * beam_m));
  double needed_m =
      beam_m + tails_m + 2 * fabs(beam->rays.b * s->offset_arcsec) * AIRY_OPTICS_ARCSEC;
  bool at_focus = beam_m < fringe_m && b->now.pitch > fringe_m * ratio / 2;
  double wanted = at_focus ? (p->draw && end < s->planes ? 0.125 : ratio)
                           : ratio * (double)s->grid * b->now.pitch / needed_m;
  if (!(wanted < (wishes->beam_ratio ? wishes->beam_ratio : ratio))) return;
  wishes->beam_ratio = exp2(floor(log2(wanted)));
  wishes->coarse = p;
}

int airy_optics_build_fresnel(airy_optics_builder *b, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_system *s = b->system;
  airy_optics_window whole = airy_optics_square(0, s->grid);
  airy_optics_pilot beam = airy_optics_pilot_start(s, b->program->wavelength_m);
  for (int64_t first = 0, end; first < s->planes; first = end) {
    const airy_optics_optic *p = &s->plane[first];
    end = airy_optics_builder_group_end(b, first);
    if (p->distance_m) travel(b, &beam, p->distance_m);
    if (p->role == AIRY_OPTICS_LENS) refract(b, &beam, p);
    if (p->role == AIRY_OPTICS_TURN) airy_optics_builder_turn(b, p, whole);
    judge_grid(b, &beam, first, end);
    if (p->role == AIRY_OPTICS_DETECTOR) TRY(to_detector(b, p, &whole, err));
    TRY(airy_optics_pilot_check_masks(&beam, s, first, end, err));
    airy_optics_builder_shade(b, first, end, airy_optics_pilot_arcsec_per_m(&beam), false);
    for (int64_t i = first; i < end; i++) {
      airy_optics_builder_scale(b, i, i + 1);
      airy_optics_builder_end_plane(b, i, whole);
    }
  }
  airy_optics_builder_finish(b, whole);
done:
  return rc;
}
