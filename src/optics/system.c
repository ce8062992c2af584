#include "optics/system.h"

#include <inttypes.h>

enum { MOST_SAMPLES = 1 << 20, MOST_PLANES = 1000 };

const char *const airy_optics_normalization_names[] = {"first", "exit_pupil", "last", "none", NULL};

airy_optics_ruler airy_optics_system_ruler(const airy_optics_system *s) {
  return (airy_optics_ruler){.pitch = s->diameter_m / (double)s->npix,
                             .centre = (double)(s->fresnel ? s->grid : s->npix - 1) / 2,
                             .on_a_sample = s->fresnel};
}

airy_optics_window airy_optics_system_entrance(const airy_optics_system *s) {
  int64_t first = s->fresnel ? (s->grid - s->npix) / 2 : 0;
  // With a sample on the axis, the far edge of the pupil lies in one sample more.
  int64_t end = first + s->npix + (airy_optics_system_is_collins(s) && s->chooses.diameter);
  return (airy_optics_window){{first, first}, {end, end}};
}

int64_t airy_optics_system_first_pupil(const airy_optics_system *s) {
  int64_t end = 1;
  while (end < s->planes && airy_optics_role_multiplies(s->plane[end].role) &&
         !s->plane[end].image && !s->plane[end].distance_m)
    end++;
  return end;
}

// As in POPPY, the star's place is given in the last plane, after any turns.
void airy_optics_system_star(const airy_optics_system *s, double angle_rad[2]) {
  double x = -s->offset_arcsec * sin(s->offset_angle_rad),
         y = s->offset_arcsec * cos(s->offset_angle_rad);
  for (const airy_optics_optic *p = s->plane + s->planes - 1; p > s->plane; p--) {
    if (p->role != AIRY_OPTICS_TURN) continue;
    double cosine = cos(p->angle_rad), sine = sin(p->angle_rad), turned = cosine * x + sine * y;
    y = (cosine * y - sine * x) * (p->choice & 2 ? -1 : 1);
    x = turned * (p->choice & 1 ? -1 : 1);
  }
  angle_rad[0] = x * AIRY_OPTICS_ARCSEC;
  angle_rad[1] = y * AIRY_OPTICS_ARCSEC;
}

const airy_optics_optic *airy_optics_system_detector(const airy_optics_system *s) {
  const airy_optics_optic *last = &s->plane[s->planes - 1];
  return last->role == AIRY_OPTICS_DETECTOR ? last : NULL;
}

static bool is_aligner(const airy_yaml *node) {
  const airy_yaml *name = airy_yaml_get(node, "optic");
  return name && !strcmp(name->text, "FQPM_FFT_aligner");
}

static int read_planes(airy_optics_reader *r, const airy_optics_system *base, airy_optics_system *s,
                       airy_err *err) {
  int rc;
  const airy_yaml *list;
  TRY(airy_yaml_need(s->root, "planes", &list, err));
  EXPECT(list->kind == AIRY_YAML_LIST && list->count <= MOST_PLANES, list,
         "a list of up to 1000 optics");
  ALLOC(r->pool, s->plane, list->count);
  for (int64_t i = 0; i < list->count; i++) {
    if (is_aligner(list->items[i])) continue;
    if (base && !base->plane[s->planes].swept)
      s->plane[s->planes] = base->plane[s->planes];
    else
      TRY(airy_optics_optic_read(r, list->items[i], NULL, &s->plane[s->planes], err));
    if (!s->planes) r->starts_with_map = s->plane->draw == airy_optics_draw_maps;
    s->planes++;
  }
  EXPECT(s->planes, list, "at least one optic");
done:
  return rc;
}

static int read_grid(airy_optics_reader *r, airy_optics_system *s, airy_err *err) {
  int rc;
  const airy_yaml *npix = airy_optics_get(r, s->root, "npix"),
                  *diameter = airy_optics_get(r, s->root, "pupil_diameter");
  const airy_yaml *oversample = airy_optics_get(r, s->root, "oversample"),
                  *ratio = airy_optics_get(r, s->root, "beam_ratio");
  const airy_optics_optic *first = s->plane;
  double beam_ratio = 0.5;

  s->npix = first->draw == airy_optics_draw_maps
                ? airy_max(first->map->size[0], first->map->size[1])
                : 1024;
  s->diameter_m = first->diameter_m;
  s->oversample = 2;
  NEED_AT(!(s->fresnel ? oversample : ratio), s->fresnel ? oversample : ratio,
          "is only for %s systems", s->fresnel ? "Fraunhofer" : "Fresnel");
  TRY(airy_yaml_integer(npix, &s->npix, err));
  if (npix) EXPECT(s->npix >= 2 && s->npix <= MOST_SAMPLES, npix, "2 to 1048576");
  TRY(airy_optics_quantity(diameter, AIRY_OPTICS_LENGTH, &s->diameter_m, err));
  if (diameter) EXPECT(s->diameter_m > 0, diameter, "a positive length");
  s->default_npix = s->npix;
  TRY(airy_yaml_integer(oversample, &s->oversample, err));
  if (oversample) EXPECT(s->oversample >= 1 && s->oversample <= 1000, oversample, "1 to 1000");
  TRY(airy_yaml_positive(ratio, &beam_ratio, err));
  double grid = s->fresnel ? (double)s->npix / beam_ratio : (double)(s->npix * s->oversample);
  s->grid = (int64_t)fmin(rint(grid), 1e15);
  NEED_AT(!s->fresnel || (s->npix % 2 == 0 && s->grid % 2 == 0 &&
                          fabs(grid - (double)s->grid) < 1e-3 && s->grid >= s->npix),
          ratio  ? ratio
          : npix ? npix
                 : s->root,
          "gives a beam of %" PRId64
          " samples on a grid of %.8g, expected even numbers, with the grid no smaller",
          s->npix, grid);
  NEED_AT(s->grid <= (int64_t)16 * MOST_SAMPLES, s->root,
          "has a grid of %.0f samples a side, expected at most 2^24", grid);
done:
  return rc;
}

static int read_light(airy_optics_reader *r, airy_optics_system *s, airy_err *err) {
  int rc, normalization = AIRY_OPTICS_NORM_FIRST;
  const airy_yaml *wavelength = airy_optics_get(r, s->root, "wavelength"),
                  *weight = airy_optics_get(r, s->root, "weight");
  NEED_AT(wavelength, s->root, "%s", "lacks the key 'wavelength'");
  TRY(airy_optics_quantities(wavelength, AIRY_OPTICS_LENGTH, r->pool, &s->wavelengths_m, err));
  int64_t count = s->wavelengths_m.count;
  EXPECT(count, wavelength, "at least one wavelength");
  TRY(airy_optics_quantities(weight, AIRY_OPTICS_PLAIN, r->pool, &s->weights, err));
  if (!weight) ALLOC(r->pool, s->weights.at, s->weights.count = count);
  NEED_AT(s->weights.count == count, weight,
          "has %" PRId64 " values, expected one for each of %" PRId64 " wavelengths",
          s->weights.count, count);
  s->band_m[0] = INFINITY;
  for (int64_t i = 0; i < count; i++) {
    s->band_m[0] = fmin(s->band_m[0], s->wavelengths_m.at[i]);
    s->band_m[1] = fmax(s->band_m[1], s->wavelengths_m.at[i]);
    if (!weight) s->weights.at[i] = 1;
    NEED_AT(s->wavelengths_m.at[i] > 0, wavelength, "has %g m, expected positive lengths",
            s->wavelengths_m.at[i]);
    NEED_AT(s->weights.at[i] >= 0, weight, "has %g, expected 0 or more", s->weights.at[i]);
    s->weight_sum += s->weights.at[i];
  }
  NEED_AT(s->weight_sum > 0 && isfinite(s->weight_sum), weight,
          "sums to %g, expected a positive number", s->weight_sum);
  s->offset_node = airy_optics_get(r, s->root, "source_offset_r");
  TRY(airy_optics_quantity(s->offset_node, AIRY_OPTICS_ARCSECONDS, &s->offset_arcsec, err));
  TRY(airy_optics_quantity(airy_optics_get(r, s->root, "source_offset_theta"), AIRY_OPTICS_RADIANS,
                           &s->offset_angle_rad, err));
  const airy_yaml *node = airy_optics_get(r, s->root, "normalize");
  TRY(airy_yaml_choice(node, airy_optics_normalization_names, &normalization, err));
  s->normalization = (airy_optics_normalization)normalization;
done:
  return rc;
}

static int check_order(const airy_optics_system *s, airy_err *err) {
  int rc;
  bool image = false;
  NEED_AT(!s->plane->image && airy_optics_role_multiplies(s->plane->role), s->plane->node,
          "starts with a %s, expected a pupil's optic", s->plane->class_name);
  for (const airy_optics_optic *p = s->plane, *end = p + s->planes; p < end; p++) {
    const airy_optics_optic *after = p;
    while (after < end && after->role == AIRY_OPTICS_MASK && after->image) after++;
    if (p->role == AIRY_OPTICS_DETECTOR) {
      NEED_AT(p + 1 == end && (s->fresnel || !image), p->node, "%s",
              "has a Detector that does not come last, after a pupil");
      NEED_AT(!s->fresnel || p->count <= 1, p->node, "%s",
              "has a Detector with oversample, which is only for Fraunhofer systems");
    }
    if (p->role == AIRY_OPTICS_MASK) image = p->image;
    NEED_AT(p->method ? p->box_arcsec > 0 : !p->box_arcsec && !p->box_oversample, p->node, "%s",
            "has a mask that needs both a method of semianalytic or mft and an occulter_box, or "
            "neither");
    NEED_AT(!p->method || (after < end && after->role == AIRY_OPTICS_MASK), p->node, "%s",
            "has a mask with a method, which a pupil must follow");
    NEED_AT(p->method != AIRY_OPTICS_SEMIANALYTIC || airy_optics_system_detector(s), p->node, "%s",
            "has a semianalytic mask, which takes its pitch from a Detector");
  }
done:
  return rc;
}

int airy_optics_system_read(airy_optics_reader *r, const airy_yaml *root,
                            const airy_optics_system *base, airy_optics_system *s, airy_err *err) {
  int rc, fresnel = false;
  *s = (airy_optics_system){root};
  TRY(airy_optics_check_keys(
      r, root,
      WORDS("propagation", "npix", "pupil_diameter", "oversample", "beam_ratio", "wavelength",
            "weight", "source_offset_r", "source_offset_theta", "normalize", "planes", "sweep"),
      NULL, err));
  TRY(airy_yaml_choice(airy_yaml_get(root, "propagation"), WORDS("fraunhofer", "fresnel"), &fresnel,
                       err));
  r->fresnel = s->fresnel = fresnel;
  r->chooses_npix = s->chooses.npix = !airy_optics_get(r, root, "npix");
  r->chooses_images = s->chooses.images =
      !airy_optics_get(r, root, fresnel ? "beam_ratio" : "oversample");
  s->chooses.diameter = !airy_optics_get(r, root, "pupil_diameter");
  TRY(read_planes(r, base, s, err));
  TRY(check_order(s, err));
  TRY(read_grid(r, s, err));
  const airy_optics_optic *detector = airy_optics_system_detector(s);
  s->chooses.detector = detector && (fresnel || (s->chooses.images && !detector->count));
  s->detector_samples = fresnel ? 1 : detector && detector->count ? detector->count : s->oversample;
  s->entrance_planes = 1;
  rc = read_light(r, s, err);
done:
  return rc;
}
