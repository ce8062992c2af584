#include "optics/elements/classes.h"

#include <inttypes.h>

#define KEYS(...)                   \
  (const airy_optics_optic_key[]) { \
    __VA_ARGS__, { 0 }              \
  }
#define GREY \
  { "gray_pixel", FLAG, AT(grey), 0, "true" }
#define MAY_BE_GREY \
  { "gray_pixel", FLAG, AT(grey) }
#define CIRCLE                                                             \
  SIZED("radius", radius, "1 m"), GREY, {                                  \
    "pad_factor", NUMBER, AT(pad_factor), AIRY_OPTICS_PLAIN, "1", POSITIVE \
  }
#define RINGS(count, centre)                                                                       \
  {"rings", WHOLE, AT(rings), 0, count, NOT_NEGATIVE}, LENGTH("gap", gap, "0.01 m", NOT_NEGATIVE), \
      {"center", FLAG, AT(has_centre), 0, centre}, {                                               \
    "segmentlist", OWN                                                                             \
  }
#define HEXAGON SIZED("flattoflat", flat_to_flat, NULL), SIZED("side", side, NULL), MAY_BE_GREY
#define SECONDARY                                                                 \
  LENGTH("secondary_radius", radius, "0.5 m", NOT_NEGATIVE), MAY_BE_GREY, {       \
    "support_width", LIST, AT(widths), AIRY_OPTICS_LENGTH, "0.01 m", NOT_NEGATIVE \
  }
#define TWICE \
  { "include_factor_of_two", FLAG, AT(doubles) }
#define FLIPS \
  {"flip_x", FLAG, AT(flips[0])}, { "flip_y", FLAG, AT(flips[1]) }
enum {
  T = 1 << AIRY_OPTICS_T,
  OPD = 1 << AIRY_OPTICS_OPD,
  PHASE = 1 << AIRY_OPTICS_PHASE,
  MOST_RINGS = 100,
  MOST_SUPPORTS = 1000
};

static airy_optics_bounds box_around(const double centre[2], double half_x, double half_y) {
  return (airy_optics_bounds){{centre[0] - half_x, centre[1] - half_y},
                              {centre[0] + half_x, centre[1] + half_y}};
}

static void bound(airy_optics_optic *optic, double half_x, double half_y, bool clear) {
  optic->bounds = box_around(optic->shift, half_x, half_y);
  optic->bounds.clear = clear;
  if (!clear) optic->lit = optic->bounds;
  optic->sharp = true;
}

static const airy_optics_bounds no_light = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};

static airy_optics_bounds bounds_union(airy_optics_bounds a, airy_optics_bounds b) {
  for (int axis = 0; axis < 2; axis++) {
    a.low[axis] = fmin(a.low[axis], b.low[axis]);
    a.high[axis] = fmax(a.high[axis], b.high[axis]);
  }
  return a;
}

static void note_narrow(airy_optics_optic *optic, double width_m) {
  if (width_m > 0 && (!optic->narrowest_m || width_m < optic->narrowest_m))
    optic->narrowest_m = width_m;
}

#define FINISH(name) static int name(airy_optics_reader *r, airy_optics_optic *optic, airy_err *err)

FINISH(finish_round) {
  (void)err;
  bool occults = optic->draw == airy_optics_draw_annulus && !optic->radius;
  double radius = occults ? optic->inner_radius : optic->radius;
  bound(optic, radius, radius, occults || optic->draw == airy_optics_draw_phase_disc);
  optic->diameter_m = 2 * radius * optic->pad_factor;
  if (optic->draw != airy_optics_draw_thin_lens) return AIRY_OK;
  optic->most_slope = 2 * fabs(optic->value) * optic->wavelength_m / radius;
  optic->radius_by_default = !airy_optics_get(r, optic->node, "radius");
  return AIRY_OK;
}

// Its grey edge changes the amplitude too.
FINISH(finish_phase_mask) {
  if (optic->grey) optic->layers |= T;
  int rc = optic->draw == airy_optics_draw_phase_disc ? finish_round(r, optic, err) : AIRY_OK;
  optic->sharp = false;
  return rc;
}

FINISH(finish_sine) {
  (void)r;
  (void)err;
  optic->ripples_per_m = optic->value ? fabs(optic->frequency) : 0;
  optic->most_slope = 2 * AIRY_PI * fabs(optic->frequency * optic->value);
  return AIRY_OK;
}

FINISH(finish_annulus) {
  int rc;
  NEED_AT(!optic->radius || optic->radius > optic->inner_radius, optic->node, "%s",
          "has a radius_outer that is not above its radius_inner");
  rc = finish_round(r, optic, err);
done:
  return rc;
}

FINISH(finish_box) {
  (void)r;
  (void)err;
  optic->diameter_m = optic->side ? 2 * optic->side : hypot(optic->width, optic->height);
  if (optic->side) optic->width = optic->height = optic->side;
  double cosine = fabs(cos(optic->rotation_rad)) / 2, sine = fabs(sin(optic->rotation_rad)) / 2;
  bound(optic, cosine * optic->width + sine * optic->height,
        sine * optic->width + cosine * optic->height, optic->draw == airy_optics_draw_bar);
  return AIRY_OK;
}

// An asymmetric one counts its angles from +y.
FINISH(finish_secondary) {
  int rc = AIRY_OK;
  airy_optics_numbers_list *angles = &optic->angles_rad;
  optic->diameter_m = 4 * optic->radius;
  optic->sharp = true;
  for (int64_t i = 0; i < angles->count; i++) angles->at[i] += AIRY_PI / 2;
  if (!angles->at) {
    NEED_AT(optic->count <= MOST_SUPPORTS, optic->node, "has over %d supports", MOST_SUPPORTS);
    angles->count = optic->count;
    ALLOC(r->pool, angles->at, angles->count);
    for (int64_t i = 0; i < angles->count; i++)
      angles->at[i] = 2 * AIRY_PI / (double)angles->count * (double)i + optic->angle_rad;
  }
  const airy_optics_numbers_list *lists[] = {&optic->widths, &optic->offsets[0],
                                             &optic->offsets[1]};
  for (int i = 0; i < COUNT_OF(lists); i++)
    NEED_AT(lists[i]->count <= 1 || lists[i]->count == angles->count, optic->node,
            "has %" PRId64 " supports, but %" PRId64 " widths or offsets", angles->count,
            lists[i]->count);
  if (angles->count && !optic->grey)
    for (int64_t i = 0; i < optic->widths.count; i++) note_narrow(optic, optic->widths.at[i]);
done:
  return rc;
}

FINISH(finish_gaussian) {
  int rc;
  (void)r;
  NEED_AT(!optic->width != !optic->full_width, optic->node, "%s",
          "has a GaussianAperture that needs either w or fwhm");
  if (!optic->width) optic->width = optic->full_width / (2 * sqrt(M_LN2));
  double reach = 3 * sqrt(M_LN2) * optic->width; // what lies beyond adds 0.16% to the peak
  if (!optic->diameter_m) optic->diameter_m = 2 * reach;
  reach = fmin(reach, optic->diameter_m / 2);
  optic->lit = box_around(optic->shift, reach, reach);
done:
  return rc;
}

// Each ring runs clockwise from +y, along the sides of a hexagon.
static void place_segment(int64_t number, double spacing, double *centre) {
  int64_t ring = 0;
  while (number > 3 * ring * (ring + 1)) ring++;
  if (!ring) return;
  int64_t place = number - 3 * ring * (ring - 1) - 1, side = place / ring;
  double corner = AIRY_PI / 3 * (double)side, onward = corner + 2 * AIRY_PI / 3;
  centre[0] = spacing * ((double)ring * sin(corner) + (double)(place % ring) * sin(onward));
  centre[1] = spacing * ((double)ring * cos(corner) + (double)(place % ring) * cos(onward));
}

static int read_actuators(airy_optics_reader *r, airy_optics_optic *optic, const int64_t *numbers,
                          airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *map = airy_optics_get(r, optic->node, "actuators");
  if (map) EXPECT(map->kind == AIRY_YAML_MAP, map, "{segment: [piston, tip, tilt]}");
  if (map)
    for (int64_t i = 0; i < map->count; i++) {
      const airy_yaml *item = map->items[i];
      double number = -1;
      int64_t s = 0;
      airy_text_number(item->key, &number);
      while (s < optic->segments && (double)numbers[s] != number) s++;
      NEED_AT(s < optic->segments, item, "%s", "is not one of the mirror's segments");
      EXPECT(item->kind == AIRY_YAML_LIST && item->count == 3, item, "[piston, tip, tilt]");
      for (int k = 0; k < 3; k++)
        TRY(airy_optics_quantity(item->items[k], k ? AIRY_OPTICS_RADIANS : AIRY_OPTICS_LENGTH,
                                 &optic->segment[s][2 + k], err));
      optic->most_slope =
          fmax(optic->most_slope,
               (1 + optic->doubles) * hypot(optic->segment[s][3], optic->segment[s][4]));
    }
done:
  return rc;
}

static airy_optics_bounds light_of_segments(const airy_optics_optic *optic, bool round) {
  double cosine = cos(optic->rotation_rad), sine = sin(optic->rotation_rad), half[2] = {0};
  airy_optics_bounds lit = no_light;
  for (int corner = 0; corner < 3; corner++) {
    double angle = optic->rotation_rad + corner * AIRY_PI / 3;
    half[0] = fmax(half[0], round ? optic->radius : optic->side * fabs(cos(angle)));
    half[1] = fmax(half[1], round ? optic->radius : optic->side * fabs(sin(angle)));
  }
  for (int64_t s = 0; s < optic->segments; s++) {
    const double *own = optic->segment[s];
    double centre[] = {optic->shift[0] + cosine * own[0] - sine * own[1],
                       optic->shift[1] + sine * own[0] + cosine * own[1]};
    lit = bounds_union(lit, box_around(centre, half[0], half[1]));
  }
  return lit;
}

FINISH(finish_segments) {
  int rc;
  const airy_yaml *list = NULL;
  int64_t *numbers;
  bool round = optic->draw == airy_optics_draw_circles;
  NEED_AT(!!optic->side + !!optic->full_width + !!optic->flat_to_flat <= 1, optic->node,
          "has a %s with more than one of side, flattoflat and diameter", optic->class_name);
  if (!optic->side)
    optic->side = optic->full_width ? optic->full_width / 2
                                    : (optic->flat_to_flat ? optic->flat_to_flat : 1) / sqrt(3);
  double spacing = (round ? 2 * optic->radius : optic->side * sqrt(3)) + optic->gap, reach = 0;
  NEED_AT(optic->rings <= MOST_RINGS, optic->node, "has over %d rings", MOST_RINGS);
  int64_t all = 1 + 3 * optic->rings * (optic->rings + 1);
  TRY(airy_yaml_list(airy_optics_get(r, optic->node, "segmentlist"), r->pool, &list, err));
  optic->segments = list ? list->count : all - !optic->has_centre;
  ALLOC(r->pool, optic->segment, optic->segments);
  ALLOC(r->pool, numbers, optic->segments);
  for (int64_t s = 0; s < optic->segments; s++) {
    numbers[s] = s + !optic->has_centre;
    if (list) TRY(airy_yaml_integer(list->items[s], &numbers[s], err));
    if (list)
      EXPECT(numbers[s] >= 0 && numbers[s] <= INT64_C(3) * MOST_RINGS * (MOST_RINGS + 1),
             list->items[s], "a segment's number");
    place_segment(numbers[s], spacing, optic->segment[s]);
    reach = fmax(reach, hypot(optic->segment[s][0], optic->segment[s][1]) +
                            (round ? optic->radius : optic->side));
  }
  bound(optic, reach, reach, false);
  if (optic->segments) optic->lit = light_of_segments(optic, round);
  if (optic->segments > 1 && !optic->grey) note_narrow(optic, optic->gap);
  optic->diameter_m = spacing * (double)(2 * optic->rings + 1) - (round ? optic->gap : 0);
  rc = read_actuators(r, optic, numbers, err);
done:
  return rc;
}

FINISH(finish_hexagon) {
  if (!optic->side && !optic->full_width && !optic->flat_to_flat) optic->side = 1;
  optic->has_centre = true;
  int rc = finish_segments(r, optic, err);
  optic->diameter_m = 2 * optic->side;
  return rc;
}

FINISH(finish_mirror) {
  int rc;
  TRY(airy_optics_optic_read_surface(r, optic, err));
  int64_t across = optic->pixels[1] ? optic->pixels[1] : 10;
  if (!optic->spacing) optic->spacing = 2 * optic->radius / (double)airy_max(across - 1, 1);
  optic->grey = true;
  optic->radius_by_default = !airy_optics_get(r, optic->node, "radius");
  // The influences' slopes at one place add up to under 3 a spacing.
  optic->most_slope =
      3 * (1 + optic->doubles) * optic->map->factor * optic->map->largest / optic->spacing;
  bound(optic, optic->radius, optic->radius, false);
  optic->diameter_m =
      fmax((double)airy_max(across, optic->pixels[0]) * optic->spacing, 2 * optic->radius);
done:
  return rc;
}

// Its count is the highest order.
FINISH(finish_zernikes) {
  int rc;
  (void)r;
  while ((optic->count + 1) * (optic->count + 2) / 2 < optic->numbers.count) optic->count++;
  NEED_AT(optic->count <= AIRY_OPTICS_MOST_ZERNIKE_ORDER, optic->node,
          "has Zernike terms above order %d", AIRY_OPTICS_MOST_ZERNIKE_ORDER);
  bound(optic, optic->radius, optic->radius, !optic->stops);
  optic->layers |= optic->stops ? T : 0;
  for (int64_t j = 0, n = 0; j < optic->numbers.count; j++) {
    if (j == (n + 1) * (n + 2) / 2) n++;
    optic->most_slope += fabs(optic->numbers.at[j]) * sqrt(2. * (double)(n + 1)) *
                         (double)(n * (n + 2)) / 2 / optic->radius;
  }
done:
  return rc;
}

// An inverse lets light through where its part is dark, and the part's phase then counts there.
static void unbound_phases(airy_optics_optic *optic) {
  if (optic->layers & (OPD | PHASE)) optic->bounds = airy_optics_everywhere;
  for (int64_t i = 0; i < optic->parts; i++) unbound_phases(&optic->part[i]);
}

FINISH(finish_parts) {
  int rc;
  bool inverts = optic->draw == airy_optics_draw_inverse;
  const airy_yaml *list = airy_optics_get(r, optic->node, "opticslist");
  NEED_AT(list && list->kind == AIRY_YAML_LIST && list->count && (!inverts || list->count == 1),
          optic->node, "needs an opticslist of %s", inverts ? "one optic" : "optics");
  optic->parts = list->count;
  optic->bounds = optic->choice ? no_light : airy_optics_nowhere;
  if (optic->choice) optic->lit = no_light;
  optic->sharp = true;
  ALLOC(r->pool, optic->part, optic->parts);
  for (airy_optics_optic *part = optic->part; part < optic->part + optic->parts; part++) {
    TRY(airy_optics_optic_read(r, list->items[part - optic->part], optic, part, err));
    optic->layers |= part->layers | (!part->draw || inverts || optic->choice ? T : 0);
    optic->swept_layers |=
        part->swept ? part->swept_layers | (optic->choice || !part->draw ? T | OPD | PHASE : 0) : 0;
    if (optic->choice)
      optic->bounds =
          bounds_union(optic->bounds, part->bounds.clear ? airy_optics_everywhere : part->bounds);
    else
      optic->bounds = airy_optics_bounds_product(optic->bounds, part->bounds);
    optic->diameter_m = fmax(optic->diameter_m, part->diameter_m);
    if (!inverts)
      optic->lit =
          (optic->choice ? bounds_union : airy_optics_bounds_product)(optic->lit, part->lit);
    optic->sharp &= part->sharp || (part->draw && !(part->layers & T));
    optic->most_slope += part->most_slope;
    optic->ripples_per_m = fmax(optic->ripples_per_m, part->ripples_per_m);
    note_narrow(optic, part->narrowest_m);
  }
  optic->bounds.clear ^= inverts;
  if (inverts && !optic->bounds.clear && airy_optics_bounds_are_finite(optic->bounds))
    optic->lit = optic->bounds;
  if (inverts) unbound_phases(optic);
done:
  return rc;
}

FINISH(finish_detector) {
  int rc;
  (void)r;
  airy_optics_numbers_list *field = &optic->numbers;
  NEED_AT(!optic->pixels[0] != !field->count && field->count <= 2, optic->node, "%s",
          "has a Detector that needs either fov_pixels or fov_arcsec, as one value or [y, x]");
  if (field->count)
    for (int a = 0; a < 2; a++) {
      double pixels = rint(field->at[(1 - a) % field->count] / optic->pixel);
      NEED_AT(pixels >= 1 && pixels <= 1e6, optic->node, "has a Detector of %g pixels", pixels);
      optic->pixels[a] = (int64_t)pixels;
    }
  NEED_AT(airy_times(airy_max(optic->pixels[0], optic->pixels[1]), optic->count) <= 1 << 24,
          optic->node, "%s", "has a Detector of over 2^24 samples a side");
done:
  return rc;
}

#define BAND_LIMITED                                                                        \
  .home = IMAGE, .layers = T, .draw = airy_optics_draw_band_limited,                        \
  .parameters =                                                                             \
      KEYS({"sigma", NUMBER, AT(frequency), AIRY_OPTICS_PER_ANGLE, "1 1/arcsec", POSITIVE}, \
           {"kind", CHOICE, AT(choice), .choices = WORDS("circular", "linear")})

const airy_optics_optic_class airy_optics_optic_classes[] = {
    {.name = "CircularAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_circle,
     .finish = finish_round,
     .parameters = KEYS(CIRCLE)},
    {.name = "ThinLens",
     .home = PUPIL,
     .layers = T | OPD,
     .draw = airy_optics_draw_thin_lens,
     .finish = finish_round,
     .parameters = KEYS(CIRCLE, {"nwaves", NUMBER, AT(value), AIRY_OPTICS_PLAIN, "4"},
                        LENGTH("reference_wavelength", wavelength_m, "1 um", POSITIVE))},
    {.name = "SecondaryObscuration",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_secondary,
     .finish = finish_secondary,
     .parameters = KEYS(SECONDARY, {"n_supports", WHOLE, AT(count), 0, "4", NOT_NEGATIVE},
                        {"support_angle_offset", NUMBER, AT(angle_rad), AIRY_OPTICS_RADIANS})},
    {.name = "AsymmetricSecondaryObscuration",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_secondary,
     .finish = finish_secondary,
     .parameters = KEYS(
         SECONDARY,
         {"support_angle", LIST, AT(angles_rad), AIRY_OPTICS_RADIANS, "[0 deg, 90 deg, 240 deg]"},
         {"support_offset_x", LIST, AT(offsets[0]), AIRY_OPTICS_LENGTH},
         {"support_offset_y", LIST, AT(offsets[1]), AIRY_OPTICS_LENGTH})},
    {.name = "GaussianAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_gaussian,
     .finish = finish_gaussian,
     .parameters = KEYS(SIZED("w", width, NULL), SIZED("fwhm", full_width, NULL),
                        SIZED("pupil_diam", diameter_m, NULL))},
    {.name = "RectangleAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_rectangle,
     .finish = finish_box,
     .parameters =
         KEYS(SIZED("width", width, "0.5 m"), SIZED("height", height, "1 m"), MAY_BE_GREY)},
    {.name = "SquareAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_rectangle,
     .finish = finish_box,
     .parameters = KEYS(SIZED("size", side, "1 m"), MAY_BE_GREY)},
    {.name = "HexagonAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_hexagons,
     .finish = finish_hexagon,
     .parameters = KEYS(HEXAGON, SIZED("diameter", full_width, NULL))},
    {.name = "MultiHexagonAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_hexagons,
     .finish = finish_segments,
     .parameters = KEYS(HEXAGON, RINGS("1", "false"))},
    {.name = "MultiCircularAperture",
     .home = PUPIL,
     .layers = T,
     .draw = airy_optics_draw_circles,
     .finish = finish_segments,
     .parameters = KEYS(SIZED("segment_radius", radius, "1 m"), GREY, RINGS("1", "true"))},
    {.name = "HexSegmentedDeformableMirror",
     .home = PUPIL,
     .layers = T | OPD,
     .draw = airy_optics_draw_hexagons,
     .finish = finish_segments,
     .parameters = KEYS(HEXAGON, RINGS("3", "true"), TWICE, {"actuators", OWN})},
    {.name = "ContinuousDeformableMirror",
     .home = PUPIL,
     .layers = T | OPD,
     .draw = airy_optics_draw_mirror,
     .finish = finish_mirror,
     .parameters =
         KEYS(SIZED("radius", radius, "1 m"), SIZED("actuator_spacing", spacing, NULL),
              {"dm_shape", PIXELS, AT(pixels)}, {"surface", OWN},
              {"surface_index", WHOLE, AT(index[0]), .limit = NOT_NEGATIVE}, TWICE, FLIPS)},
    {.name = "ZernikeWFE",
     .home = PUPIL,
     .layers = OPD,
     .draw = airy_optics_draw_zernikes,
     .finish = finish_zernikes,
     .parameters = KEYS(SIZED("radius", radius, ""),
                        {"coefficients", LIST, AT(numbers), AIRY_OPTICS_LENGTH, ""},
                        {"aperture_stop", FLAG, AT(stops)}, MAY_BE_GREY)},
    {.name = "SineWaveWFE",
     .home = PUPIL,
     .layers = OPD,
     .draw = airy_optics_draw_sine,
     .finish = finish_sine,
     .parameters = KEYS(LENGTH("amplitude", value, "1 um", ANY),
                        {"spatialfreq", NUMBER, AT(frequency), AIRY_OPTICS_PER_LENGTH, "1 1/m"},
                        {"phaseoffset", NUMBER, AT(offset)})},
    {.name = "CircularOcculter",
     .home = IMAGE,
     .layers = T,
     .draw = airy_optics_draw_annulus,
     .finish = finish_annulus,
     .parameters = KEYS(SIZED("radius", inner_radius, "1 arcsec"))},
    {.name = "AnnularFieldStop",
     .home = IMAGE,
     .layers = T,
     .draw = airy_optics_draw_annulus,
     .finish = finish_annulus,
     .parameters = KEYS({"radius_inner", NUMBER, AT(inner_radius), SIZE, NULL, NOT_NEGATIVE},
                        {"radius_outer", NUMBER, AT(radius), SIZE, "1 arcsec", NOT_NEGATIVE})},
    {.name = "BarOcculter",
     .home = IMAGE,
     .layers = T,
     .draw = airy_optics_draw_bar,
     .finish = finish_box,
     .parameters = KEYS(SIZED("width", width, "1 arcsec"), SIZED("height", height, "10 arcsec"),
                        MAY_BE_GREY)},
    {.name = "RectangularFieldStop",
     .home = IMAGE,
     .layers = T,
     .draw = airy_optics_draw_rectangle,
     .finish = finish_box,
     .parameters = KEYS(SIZED("width", width, "0.5 arcsec"), SIZED("height", height, "5 arcsec"),
                        MAY_BE_GREY)},
    {.name = "BandLimitedCoronagraph", BAND_LIMITED},
    {.name = "BandLimitedCoron", BAND_LIMITED},
    {.name = "IdealFQPM",
     .home = IMAGE,
     .layers = OPD,
     .draw = airy_optics_draw_quadrants,
     .finish = finish_phase_mask,
     .parameters = KEYS(LENGTH("wavelength", wavelength_m, "10.65 um", POSITIVE), MAY_BE_GREY)},
    {.name = "CircularPhaseMask",
     .home = IMAGE,
     .layers = OPD,
     .draw = airy_optics_draw_phase_disc,
     .finish = finish_phase_mask,
     .parameters = KEYS(SIZED("radius", radius, "1 arcsec"),
                        LENGTH("wavelength", wavelength_m, "1 um", POSITIVE),
                        {"retardance", NUMBER, AT(value), AIRY_OPTICS_PLAIN, "0.5"}, MAY_BE_GREY)},
    {.name = "VortexMask",
     .home = IMAGE,
     .layers = PHASE,
     .draw = airy_optics_draw_vortex,
     .parameters = KEYS({"charge", WHOLE, AT(count), 0, ""})},
    {.name = "ScalarTransmission",
     .home = EITHER,
     .parameters = KEYS({"transmission", NUMBER, AT(value), AIRY_OPTICS_PLAIN, "1"})},
    {.name = "FITSOpticalElement",
     .home = EITHER,
     .layers = T,
     .draw = airy_optics_draw_maps,
     .finish = airy_optics_optic_read_maps,
     .parameters = KEYS({"transmission", OWN}, {"opd", OWN}, {"opdunits", OWN}, {"pixelscale", OWN},
                        FLIPS, {"transmission_index", WHOLE, AT(index[0]), .limit = NOT_NEGATIVE},
                        {"opd_index", WHOLE, AT(index[1]), .limit = NOT_NEGATIVE})},
    {.name = "CompoundAnalyticOptic",
     .home = EITHER,
     .draw = airy_optics_draw_compound,
     .finish = finish_parts,
     .parameters = KEYS({"opticslist", OWN},
                        {"mergemode", CHOICE, AT(choice), .choices = WORDS("and", "or")})},
    {.name = "InverseTransmission",
     .home = EITHER,
     .draw = airy_optics_draw_inverse,
     .finish = finish_parts,
     .parameters = KEYS({"opticslist", OWN})},
    {.name = "QuadraticLens",
     .home = PUPIL,
     .parameters = KEYS(LENGTH("f_lens", value, "1 m", NOT_ZERO)),
     .role = AIRY_OPTICS_LENS},
    {.name = "Rotation",
     .home = EITHER,
     .parameters = KEYS({"angle", NUMBER, AT(angle_rad), AIRY_OPTICS_RADIANS}),
     .role = AIRY_OPTICS_TURN},
    {.name = "CoordinateInversion",
     .home = EITHER,
     .parameters =
         KEYS({"axis", CHOICE, AT(choice), 0, "both", .choices = WORDS("none", "x", "y", "both")}),
     .role = AIRY_OPTICS_TURN},
    {.name = "Detector",
     .home = EITHER,
     .finish = finish_detector,
     .parameters = KEYS(SIZED("pixelscale", pixel, ""), {"fov_pixels", PIXELS, AT(pixels)},
                        {"fov_arcsec", LIST, AT(numbers), SIZE},
                        {"oversample", WHOLE, AT(count), .limit = POSITIVE}),
     .role = AIRY_OPTICS_DETECTOR},
    {0}};
_Static_assert(COUNT_OF(airy_optics_optic_classes) <= AIRY_OPTICS_MOST_CLASSES,
               "raise AIRY_OPTICS_MOST_CLASSES");
