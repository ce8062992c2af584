// One entry of a telescope file's `beam_paths`, in any of its spellings.
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "io/radio/feeds.h"
#include "vis/command/observation.h"

const char *const airy_vis_mount_types[] = {
    "fixed",  "alt-az", "equatorial", "orbiting", "x-y", "alt-az+nasmyth-r", "alt-az+nasmyth-l",
    "phased", "other",  NULL};

const char *const airy_vis_beam_only_keys[] = {"ref_freq", "spectral_index", NULL};

#define FEED_KEYS "mount_type", "x_orientation", "feed_angle", "feed_array"

// NULL if no row has this name.
static const airy_vis_analytic_type *find_analytic(const char *name, bool by_class) {
  for (const airy_vis_analytic_type *type = airy_vis_analytic_types; type->class_name; type++) {
    const char *own = by_class ? type->class_name : type->type_name;
    if (own && !strcasecmp(own, name)) return type;
  }
  return NULL;
}

// The names that find_analytic knows, for a message.
static int list_analytic(bool by_class, airy_pool *pool, const char ***names, airy_err *err) {
  int rc, rows = 0, count = 0;
  while (airy_vis_analytic_types[rows].class_name) rows++;
  ALLOC(pool, *names, rows + 1);
  for (const airy_vis_analytic_type *type = airy_vis_analytic_types; type->class_name; type++) {
    const char *name = by_class ? type->class_name : type->type_name;
    if (name) (*names)[count++] = name;
  }
done:
  return rc;
}

// Sets the entry's `analytic` or its `file`.
static int read_kind(const airy_yaml *node, airy_pool *pool, airy_vis_beam_entry *entry,
                     airy_err *err) {
  int rc, index = 0;
  const char **names;
  const airy_yaml *class = airy_yaml_get(node, "class"), *type = airy_yaml_get(node, "type");
  bool analytic = !strcmp(node->tag, "!AnalyticBeam");
  NEED_AT(analytic || !*node->tag || !strcmp(node->tag, "!UVBeam"), node,
          "has the tag %s, expected !AnalyticBeam or !UVBeam", node->tag);
  if (node->kind == AIRY_YAML_SCALAR) {
    entry->analytic = find_analytic(node->text, false);
    if (!entry->analytic) entry->file = node;
  } else if (analytic || class) {
    TRY(airy_yaml_need(node, "class", &class, err));
    TRY(list_analytic(true, pool, &names, err));
    const char *dot = strrchr(class->text, '.');
    entry->analytic = find_analytic(dot ? dot + 1 : class->text, true);
    NEED_AT(entry->analytic, class, "is '%s', which is not supported; expected %s", class->text,
            airy_words_list(names).text);
  } else if (type && !airy_yaml_get(node, "filename")) {
    TRY(list_analytic(false, pool, &names, err));
    TRY(airy_yaml_choice(type, names, &index, err));
    entry->analytic = find_analytic(names[index], false);
  } else {
    TRY(airy_yaml_need(node, "filename", &entry->file, err));
  }
  entry->beam.kind = entry->analytic ? entry->analytic->kind : AIRY_BEAM_GRID;
done:
  return rc;
}

// `analytic` is NULL for a file.
static int check_keys(const airy_yaml *node, const airy_vis_analytic_type *analytic,
                      airy_pool *pool, airy_err *err) {
  static const char *const of_file[] = {"filename", "file_type", "freq_range", FEED_KEYS, NULL};
  static const char *const common[] = {"class", "type", "include_cross_pols", FEED_KEYS};
  static const char *const unsupported[] = {"az_range", "za_range", "feeds", "path_variable", NULL};
  if (!analytic) return airy_yaml_check_keys(node, of_file, unsupported, err);
  int rc, own = 0;
  const char **known;
  if (analytic->keys)
    while (analytic->keys[own]) own++;
  ALLOC(pool, known, COUNT_OF(common) + own + 1);
  for (int i = 0; i < COUNT_OF(common); i++) known[i] = common[i];
  for (int i = 0; i < own; i++) known[COUNT_OF(common) + i] = analytic->keys[i];
  rc = airy_yaml_check_keys(node, known, unsupported, err);
done:
  return rc;
}

// The beam would take its default in place of a value that seems meant for it.
static int check_misplaced_keys(const airy_yaml *node, const airy_yaml *telescope,
                                const airy_vis_analytic_type *analytic, airy_err *err) {
  int rc = AIRY_OK;
  for (const char *const *key = airy_vis_beam_only_keys; *key; key++) {
    const airy_yaml *above = airy_yaml_get(telescope, *key);
    double value = 0;
    if (airy_yaml_get(node, *key) || airy_words_find(analytic->keys, *key) < 0) continue;
    TRY(airy_yaml_number(above, &value, err));
    NEED_AT(value == 0, above, "does not reach the %s at %s; move it there", analytic->class_name,
            airy_yaml_place(node).text);
  }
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
  // An analytic beam that is not told otherwise points as the antennas of --like's file do.
  entry->follows_like = r->like_path && entry->analytic && !side && !angles &&
                        fabs(cos(r->like.x_angle_rad)) > M_SQRT1_2;
  if (entry->follows_like) north = 1;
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
  if (!angles || !airy_vis_has_crossed_feeds(r, entry)) goto done;
  double x = entry->feed_angle_rad[0], y = entry->feed_angle_rad[1];
  bool x_north = fabs(sin(x)) + fabs(cos(y)) < 1e-3, x_east = fabs(cos(x)) + fabs(sin(y)) < 1e-3;
  NEED_AT(x_north || x_east, angles, "is (%g, %g), but %s feeds point east (pi/2) and north (0)", x,
          y, entry->analytic->dipoles ? "a short dipole's" : "with phase_center its");
  entry->feed_angle_rad[x_east] = 0;
  entry->feed_angle_rad[x_north] = AIRY_PI / 2;
done:
  entry->beam.x_north = entry->feed_angle_rad[0] == 0;
  return rc;
}

int airy_vis_obsparam_beam(airy_vis_obsparam *r, const airy_yaml *node, const airy_yaml *telescope,
                           airy_vis_beam_entry *entry, airy_err *err) {
  int rc, mount = -1;
  *entry = (airy_vis_beam_entry){0};
  EXPECT(node->kind != AIRY_YAML_LIST, node, "a beam");
  TRY(read_kind(node, &r->scratch, entry, err));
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
  if (node->kind == AIRY_YAML_MAP) TRY(check_keys(node, entry->analytic, &r->scratch, err));
  TRY(airy_yaml_choice(airy_yaml_get(node, "mount_type"), airy_vis_mount_types, &mount, err));
  // pyuvdata writes this key, which matters only to its power beams.
  TRY(airy_yaml_flag(airy_yaml_get(node, "include_cross_pols"), &(bool){0}, err));
  if (mount >= 0) entry->mount = airy_vis_mount_types[mount];
  airy_vis_beam_keys keys = {.own = node, .telescope = telescope, .pool = &r->scratch};
  if (entry->analytic && entry->analytic->keys)
    TRY(check_misplaced_keys(node, telescope, entry->analytic, err));
  if (entry->analytic && entry->analytic->read)
    TRY(entry->analytic->read(&keys, &entry->beam, err));
  entry->range = airy_yaml_get(node, "freq_range");
  rc = read_feeds(r, node, telescope, entry, err);
done:
  return rc;
}
