// One entry of a telescope file's `beam_paths`, in any of its spellings.
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "io/radio/feeds.h"
#include "vis/command/observation.h"

const char *const airy_vis_mount_types[] = {
    "fixed",  "alt-az", "equatorial", "orbiting", "x-y", "alt-az+nasmyth-r", "alt-az+nasmyth-l",
    "phased", "other",  NULL};

// Both in the order of airy_beam_kind, but for the last class.
static const char *const classes[] = {"UniformBeam",     "AiryBeam", "GaussianBeam",
                                      "ShortDipoleBeam", "PolyBeam", NULL};
static const char *const types[] = {"uniform", "airy", "gaussian", "short_dipole", NULL};

#define FEED_KEYS "mount_type", "x_orientation", "feed_angle", "feed_array"
#define ANALYTIC_KEYS "class", "type", "include_cross_pols", FEED_KEYS
static const char *const keys_of_kind[][13] = {
    [AIRY_BEAM_UNIFORM] = {ANALYTIC_KEYS},
    [AIRY_BEAM_AIRY] = {ANALYTIC_KEYS, "diameter"},
    [AIRY_BEAM_GAUSSIAN] = {ANALYTIC_KEYS, "diameter", "sigma", "sigma_type", "spectral_index",
                            "reference_frequency"},
    [AIRY_BEAM_SHORT_DIPOLE] = {ANALYTIC_KEYS},
    [AIRY_BEAM_GRID] = {"filename", "file_type", "freq_range", FEED_KEYS},
    [AIRY_BEAM_CHEBYSHEV] = {ANALYTIC_KEYS, "beam_coeffs", "spectral_index", "ref_freq",
                             "polarized"}};

static int read_kind(const airy_yaml *node, airy_vis_beam_entry *entry, airy_err *err) {
  int rc = AIRY_OK, kind = AIRY_BEAM_GRID;
  const airy_yaml *class = airy_yaml_get(node, "class"), *type = airy_yaml_get(node, "type");
  bool analytic = !strcmp(node->tag, "!AnalyticBeam");
  NEED_AT(analytic || !*node->tag || !strcmp(node->tag, "!UVBeam"), node,
          "has the tag %s, expected !AnalyticBeam or !UVBeam", node->tag);
  if (node->kind == AIRY_YAML_SCALAR) {
    kind = airy_words_find(types, node->text);
    if (kind < 0) {
      kind = AIRY_BEAM_GRID;
      entry->file = node;
    }
  } else if (analytic || class) {
    TRY(airy_yaml_need(node, "class", &class, err));
    const char *dot = strrchr(class->text, '.');
    kind = airy_words_find(classes, dot ? dot + 1 : class->text);
    NEED_AT(kind >= 0, class, "is '%s', which is not supported; expected %s", class->text,
            airy_words_list(classes).text);
    if (!classes[kind + 1]) kind = AIRY_BEAM_CHEBYSHEV;
  } else if (type && !airy_yaml_get(node, "filename")) {
    TRY(airy_yaml_choice(type, types, &kind, err));
  } else {
    TRY(airy_yaml_need(node, "filename", &entry->file, err));
  }
  entry->beam.kind = (airy_beam_kind)kind;
done:
  return rc;
}

static int read_shape(const airy_yaml *node, const airy_yaml *telescope, airy_vis_beam *beam,
                      airy_err *err) {
  static const char *const sigma_types[] = {"efield", "power", NULL};
  int rc, of_power = 0;
  const airy_yaml *sized =
      airy_yaml_get(node, "diameter") || airy_yaml_get(node, "sigma") ? node : telescope;
  const airy_yaml *sigma = beam->kind == AIRY_BEAM_GAUSSIAN ? airy_yaml_get(sized, "sigma") : NULL;
  TRY(airy_yaml_positive(airy_yaml_get(sized, "diameter"), &beam->diameter_m, err));
  TRY(airy_yaml_positive(sigma, &beam->sigma_rad, err));
  TRY(airy_yaml_choice(airy_yaml_get(node, "sigma_type"), sigma_types, &of_power, err));
  TRY(airy_yaml_number(airy_yaml_get(node, "spectral_index"), &beam->spectral_index, err));
  TRY(airy_yaml_positive(airy_yaml_get(node, "reference_frequency"), &beam->reference_hz, err));
  if (of_power) beam->sigma_rad *= M_SQRT2;
done:
  return rc;
}

static int read_series(airy_vis_obsparam *r, const airy_yaml *node, airy_vis_beam *beam,
                       airy_err *err) {
  int rc;
  const airy_yaml *list, *polarised = airy_yaml_get(node, "polarized");
  bool modulated = false;
  double *coefficients;
  TRY(airy_yaml_flag(polarised, &modulated, err));
  NEED_AT(!modulated, polarised, "%s", "is true, but a polarised PolyBeam is not supported");
  beam->reference_hz = 1e8;
  TRY(airy_yaml_positive(airy_yaml_get(node, "ref_freq"), &beam->reference_hz, err));
  TRY(airy_yaml_number(airy_yaml_get(node, "spectral_index"), &beam->spectral_index, err));
  TRY(airy_yaml_need(node, "beam_coeffs", &list, err));
  TRY(airy_yaml_list(list, &r->scratch, &list, err));
  ALLOC(&r->scratch, coefficients, list->count);
  for (int64_t i = 0; i < list->count; i++)
    TRY(airy_yaml_number(list->items[i], &coefficients[i], err));
  beam->terms = list->count;
  beam->coefficients = coefficients;
done:
  return rc;
}

static int read_feeds(airy_vis_obsparam *r, const airy_yaml *node, const airy_yaml *telescope,
                      airy_vis_beam_entry *entry, airy_err *err) {
  int rc, north = 0, feed[2] = {0, 1};
  const airy_yaml *side = airy_yaml_get(node, "x_orientation"), *names = NULL, *angles = NULL;
  if (!side) side = airy_yaml_get(telescope, "x_orientation");
  TRY(airy_yaml_choice(side, airy_feed_sides, &north, err));
  TRY(airy_yaml_list(airy_yaml_get(node, "feed_array"), &r->scratch, &names, err));
  TRY(airy_yaml_list(airy_yaml_get(node, "feed_angle"), &r->scratch, &angles, err));
  int count = names && names->count == 1 ? 1 : 2;
  if (names) EXPECT(names->count == count, names, "one or two feeds");
  if (angles) EXPECT(angles->count == count, angles, "one angle for each feed");
  double given[2];
  for (int i = 0; i < count; i++) {
    if (names) TRY(airy_yaml_choice(names->items[i], airy_feed_names, &feed[i], err));
    if (angles) TRY(airy_yaml_number(angles->items[i], &given[i], err));
  }
  if (count == 1) entry->lone_feed = airy_feeds_complete(feed, angles ? given : NULL);
  if (names) EXPECT(airy_feeds_are_a_pair(feed), names, "[x, y]");
  airy_feeds_point(feed, angles ? given : NULL, north, entry->feed_angle_rad);
  if (!angles || entry->beam.kind != AIRY_BEAM_SHORT_DIPOLE) goto done;
  double x = entry->feed_angle_rad[0], y = entry->feed_angle_rad[1];
  bool x_north = fabs(sin(x)) + fabs(cos(y)) < 1e-3, x_east = fabs(cos(x)) + fabs(sin(y)) < 1e-3;
  NEED_AT(x_north || x_east, angles,
          "is (%g, %g), but a short dipole's feeds point east (pi/2) and north (0)", x, y);
  entry->feed_angle_rad[x_east] = 0;
  entry->feed_angle_rad[x_north] = AIRY_PI / 2;
done:
  entry->beam.x_north = entry->feed_angle_rad[0] == 0;
  return rc;
}

int airy_vis_obsparam_beam(airy_vis_obsparam *r, const airy_yaml *node, const airy_yaml *telescope,
                           airy_vis_beam_entry *entry, airy_err *err) {
  static const char *const unsupported[] = {"az_range", "za_range", "feeds", "path_variable", NULL};
  int rc, mount = -1;
  *entry = (airy_vis_beam_entry){0};
  EXPECT(node->kind != AIRY_YAML_LIST, node, "a beam");
  TRY(read_kind(node, entry, err));
  const airy_yaml *file = entry->file, *file_type = airy_yaml_get(node, "file_type");
  if (file && file->kind == AIRY_YAML_LIST && file->count == 1) file = entry->file = file->items[0];
  bool mwa = airy_yaml_get(node, "pixels_per_deg") || airy_yaml_get(node, "delays") ||
             (file_type && !strcmp(file_type->text, "mwa_beam")) ||
             (file &&
              (airy_text_ends_with(file->text, ".h5") || airy_text_ends_with(file->text, ".hdf5")));
  NEED_AT(!mwa, node, "%s",
          "is an MWA tile beam file, which is not supported; convert it with "
          "pyuvdata's UVBeam.write_beamfits");
  TRY(airy_yaml_choice(file_type, (const char *[]){"beamfits", NULL}, &(int){0}, err));
  if (node->kind == AIRY_YAML_MAP)
    TRY(airy_yaml_check_keys(node, keys_of_kind[entry->beam.kind], unsupported, err));
  TRY(airy_yaml_choice(airy_yaml_get(node, "mount_type"), airy_vis_mount_types, &mount, err));
  // pyuvdata writes this key, which matters only to its power beams.
  TRY(airy_yaml_flag(airy_yaml_get(node, "include_cross_pols"), &(bool){0}, err));
  if (mount >= 0) entry->mount = airy_vis_mount_types[mount];
  if (entry->beam.kind == AIRY_BEAM_AIRY || entry->beam.kind == AIRY_BEAM_GAUSSIAN)
    TRY(read_shape(node, telescope, &entry->beam, err));
  if (entry->beam.kind == AIRY_BEAM_CHEBYSHEV) TRY(read_series(r, node, &entry->beam, err));
  entry->range = airy_yaml_get(node, "freq_range");
  rc = read_feeds(r, node, telescope, entry, err);
done:
  return rc;
}
