// Fresnel propagation with a pilot beam, as a program. docs/optics.md gives the steps.
#include "num/spline.h"

#include "optics/builder.h"

static const double least_distance_m = 1e-10;

typedef struct {
  double past_waist_m, rayleigh_m; // q's two parts
  double height, slope;            // of a ray that entered level at height 1
} pilot;

static bool is_flat(const pilot *beam) { return fabs(beam->past_waist_m) < beam->rayleigh_m; }
static double curvature(const pilot *beam) { return is_flat(beam) ? 0 : 1 / beam->past_waist_m; }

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

static void travel(airy_optics_builder *b, pilot *beam, double distance_m) {
  double from_m = beam->past_waist_m;
  if (!is_flat(beam)) {
    to_far_field(b, -from_m);
    curve(b, -1 / from_m);
    from_m = 0;
  }
  beam->past_waist_m += distance_m;
  beam->height += distance_m * beam->slope;
  travel_flat(b, (is_flat(beam) ? beam->past_waist_m : 0) - from_m);
  if (is_flat(beam)) return;
  curve(b, 1 / beam->past_waist_m);
  to_far_field(b, beam->past_waist_m);
}

static void refract(airy_optics_builder *b, pilot *beam, const airy_optics_optic *lens) {
  double power = 1 / lens->value, before = curvature(beam), wavelength_m = b->program->wavelength_m;
  double complex inverse = 1 / (beam->past_waist_m + I * beam->rayleigh_m);
  double complex q = 1 / ((is_flat(beam) ? I * cimag(inverse) : inverse) - power);
  beam->past_waist_m = creal(q);
  beam->rayleigh_m = cimag(q);
  beam->slope -= beam->height * power;
  curve(b, before - curvature(beam) - power);
  for (int a = 0; a < 2; a++) {
    b->now.axis[a].turns[0] -= power * lens->shift[a] * lens->shift[a] / (2 * wavelength_m);
    b->now.axis[a].turns[1] += power * lens->shift[a] * b->now.pitch / wavelength_m;
  }
}

static int to_detector(airy_optics_builder *b, const airy_optics_optic *detector,
                       airy_optics_window *whole, airy_err *err) {
  int rc;
  double step = detector->pixel / b->now.pitch, grid = (double)b->system->grid, start[2];
  airy_optics_window needed;
  NEED_AT(step * (double)airy_max(detector->pixels[0], detector->pixels[1]) <= grid * (1 + 1e-9),
          detector->node,
          "has a Detector %.4g m wide, but the grid there spans %.4g m at %g m; lower beam_ratio "
          "or raise npix",
          detector->pixel * (double)airy_max(detector->pixels[0], detector->pixels[1]),
          grid * b->now.pitch, b->program->wavelength_m);
  for (int a = 0; a < 2; a++) {
    start[a] = grid / 2 - floor((double)detector->pixels[a] / 2) * step;
    needed.first[a] = (int64_t)start[a] - AIRY_SPLINE_REACH;
    needed.end[a] = (int64_t)(start[a] + (double)detector->pixels[a] * step) + AIRY_SPLINE_REACH;
  }
  airy_optics_builder_crop(b, needed);
  for (int a = 0; a < 2; a++) {
    airy_optics_line_op op = {.kind = AIRY_OPTICS_LINE_SPLINE,
                              .length = detector->pixels[a],
                              .out = detector->pixels[a],
                              .rate = step,
                              .start = start[a] - (double)b->now.window.first[a]};
    airy_optics_builder_queue(b, a, op, 0, 0);
  }
  b->now.gain *= step;
  b->now.pitch = detector->pixel;
  *whole = b->now.window;
done:
  return rc;
}

int airy_optics_build_fresnel(airy_optics_builder *b, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_system *s = b->system;
  airy_optics_window whole = airy_optics_square(0, s->grid);
  pilot beam = {
      .past_waist_m = 0,
      .rayleigh_m = AIRY_PI * s->diameter_m * s->diameter_m / 4 / b->program->wavelength_m,
      .height = 1,
      .slope = 0};
  for (int64_t first = 0, end; first < s->planes; first = end) {
    const airy_optics_optic *p = &s->plane[first];
    end = airy_optics_builder_group_end(b, first);
    if (p->distance_m) travel(b, &beam, p->distance_m);
    if (p->role == AIRY_OPTICS_LENS) refract(b, &beam, p);
    if (p->role == AIRY_OPTICS_TURN) airy_optics_builder_turn(b, p, whole);
    if (p->role == AIRY_OPTICS_DETECTOR) TRY(to_detector(b, p, &whole, err));
    for (const airy_optics_optic *mask = p; mask < s->plane + end; mask++)
      NEED_AT(!mask->image || !mask->draw || fabs(beam.slope) > 1e-12, mask->node,
              "has a %s where the lenses so far have no focal length", mask->class_name);
    airy_optics_builder_shade(b, first, end, -beam.slope / AIRY_OPTICS_ARCSEC, false);
    for (int64_t i = first; i < end; i++) {
      airy_optics_builder_scale(b, i, i + 1);
      airy_optics_builder_end_plane(b, i, whole);
    }
  }
  airy_optics_builder_finish(b, whole);
done:
  return rc;
}
