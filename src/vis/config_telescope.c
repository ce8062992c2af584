// The telescope file: the site, and a beam for each antenna.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/observation.h"

typedef struct {
  const airy_yaml *root, *beam_paths;
  airy_interpolation across_frequency, across_sky;
  double buffer_hz;
} telescope;

// What the antennas of one entry of beam_paths share.
typedef struct {
  int64_t id;
  bool parsed, built;
  airy_beam_entry entry;
  int32_t index; // in the model
} listed_beam;

static int read_site(airy_obsparam *r, const airy_yaml *root, airy_err *err) {
  static const airy_unit units[][4] = {{{"", 1}, {"°", 1}, {"deg", 1}}, {{"", 1}, {"m", 1}}};
  int rc;
  const airy_yaml *node, *list, *world = airy_yaml_get(root, "world");
  NEED_AT(!world || !strcmp(world->text, "earth"), world, "is '%s', but only earth is supported",
          world->text);
  TRY(airy_yaml_choice(airy_yaml_get(root, "ellipsoid"), (const char *[]){"WGS84", NULL}, &(int){0},
                       err));
  TRY(airy_yaml_need(root, "telescope_name", &node, err));
  TRY(airy_obsparam_name(r, node, &r->header->telescope_name, err));
  TRY(airy_yaml_need(root, "telescope_location", &node, err));
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  double at[3] = {0};
  bool ok = list->count == 3;
  for (int i = 0; ok && i < 3; i++)
    ok = airy_text_number(list->items[i]->text, &at[i]) ||
         airy_text_quantity(list->items[i]->text, units[i / 2], &at[i]);
  EXPECT(ok && fabs(at[0]) <= 90 && fabs(at[1]) <= 360 && fabs(at[2]) < 1e5, node,
         "(latitude, longitude, height) in degrees and metres");
  if (fabs(at[1]) > 180) at[1] -= copysign(360, at[1]);
  r->header->latitude_deg = at[0], r->header->longitude_deg = at[1], r->header->height_m = at[2];
  r->model->site.latitude_rad = at[0] * AIRY_DEGREE;
  r->model->site.longitude_rad = at[1] * AIRY_DEGREE;
  r->model->site.height_m = at[2];
done:
  return rc;
}

static int read_interpolation(telescope *t, airy_err *err) {
  static const char *const kinds[] = {"cubic", "linear", "nearest", NULL};
  static const char *const keys[] = {"order", "kx", "ky", NULL}, *const orders[] = {"3", "1", NULL};
  int rc, kind = AIRY_CUBIC, order[3] = {AIRY_CUBIC};
  const airy_yaml *options = airy_yaml_get(t->root, "spline_interp_opts");
  TRY(airy_yaml_choice(airy_yaml_get(t->root, "freq_interp_kind"), kinds, &kind, err));
  TRY(airy_yaml_check_keys(options, keys, (const char *[]){"s", NULL}, err));
  for (int i = 0; i < 3; i++) {
    order[i] = order[0];
    TRY(airy_yaml_choice(airy_yaml_get(options, keys[i]), orders, &order[i], err));
  }
  NEED_AT(order[1] == order[2] && (order[0] == order[1] || !airy_yaml_get(options, "order")),
          options, "gives the orders %s and %s, expected one for both axes", orders[0], orders[1]);
  t->across_frequency = (airy_interpolation)kind, t->across_sky = (airy_interpolation)order[1];
done:
  return rc;
}

static int read_buffer(const airy_yaml *parent, double *buffer_hz, airy_err *err) {
  int rc;
  const airy_yaml *select = airy_yaml_get(parent, "select"),
                  *node = airy_yaml_get(select, "freq_buffer");
  TRY(airy_yaml_check_keys(
      select, (const char *[]){"freq_buffer", NULL},
      (const char *[]){"freq_range", "freq_chans", "frequencies", "feeds", NULL}, err));
  TRY(airy_yaml_number(node, buffer_hz, err));
  EXPECT(*buffer_hz >= 0, node, "0 or more Hz");
done:
  return rc;
}

// The file knows best where its feeds point, and the user how the antenna is mounted.
static int take_from_file(const airy_beamfits *file, airy_beam_entry *entry, airy_err *err) {
  int rc = AIRY_OK;
  entry->beam.frequency_hz = file->frequency_hz;
  entry->beam.zenith_rad = file->zenith_rad, entry->beam.azimuth_rad = file->azimuth_rad;
  if (file->has_feed_angles)
    memcpy(entry->feed_angle_rad, file->feed_angle_rad, sizeof entry->feed_angle_rad);
  if (entry->mount || !*file->mount.text) goto done;
  int mount = airy_words_find(airy_mount_types, file->mount.text);
  NEED(mount >= 0, AIRY_EINPUT, "%s: MNTSTA is '%s', expected %s", file->path, file->mount.text,
       airy_words_list(airy_mount_types).text);
  entry->mount = airy_mount_types[mount];
done:
  return rc;
}

static int build_beam(airy_obsparam *r, const telescope *t, const airy_yaml *node,
                      listed_beam *listed, airy_err *err) {
  int rc;
  airy_vis_model *model = r->model;
  airy_beam_entry *entry = &listed->entry;
  airy_beamfits file = {0};
  const char *path = NULL;
  entry->beam.across_frequency = t->across_frequency, entry->beam.across_sky = t->across_sky;
  if (entry->file) {
    TRY(airy_obsparam_file(r, entry->file, &path, err));
    TRY_AT(node, airy_beamfits_open(path, &file, err));
    TRY_AT(node, take_from_file(&file, entry, err));
  }
  listed->built = true;
  listed->index = (int32_t)model->beams++;
  rc = airy_beam_build(&entry->beam, path ? &file : NULL, t->buffer_hz, model->frequency_hz,
                       model->channels, r->pool, &model->beam[listed->index], err);
  TRY_AT(node, path ? airy_err_prefix(rc, err, "%s", path) : rc);
done:
  airy_beamfits_close(&file);
  return rc;
}

static int list_beams(airy_obsparam *r, const telescope *t, listed_beam **listed, airy_err *err) {
  int rc;
  const airy_yaml *paths = t->beam_paths;
  EXPECT(paths->kind == AIRY_YAML_MAP, paths, "a map from each BeamID to its beam");
  ALLOC(&r->scratch, *listed, paths->count);
  for (int64_t i = 0; i < paths->count; i++) {
    double id;
    NEED_AT(airy_text_number(paths->items[i]->key, &id) && airy_is_whole(id), paths->items[i], "%s",
            "is no BeamID, expected a whole number");
    (*listed)[i].id = (int64_t)id;
  }
done:
  return rc;
}

// Only the beams of antennas in some baseline are opened.
static int assign_beams(airy_obsparam *r, const telescope *t, airy_err *err) {
  int rc;
  airy_vis_model *model = r->model;
  airy_uvh5_header *header = r->header;
  const airy_yaml *paths = t->beam_paths;
  listed_beam *listed;
  int64_t *place_of;
  bool *in_use;
  TRY(list_beams(r, t, &listed, err));
  ALLOC(&r->scratch, place_of, model->antennas);
  ALLOC(&r->scratch, in_use, model->antennas);
  ALLOC(r->pool, model->beam, paths->count);
  ALLOC(r->pool, model->beam_of, model->antennas);
  ALLOC(r->pool, header->mount_type, model->antennas);
  ALLOC(r->pool, header->feed_angle_rad, 2 * model->antennas);
  for (int64_t i = 0; i < 2 * model->baselines; i++) in_use[model->pairs[i]] = true;
  for (int64_t i = 0; i < model->antennas; i++) {
    int64_t at = 0;
    while (at < paths->count && listed[at].id != r->beam_id[i]) at++;
    NEED_AT(at < paths->count, paths, "lacks the BeamID %" PRId64 ", which %s has in %s",
            r->beam_id[i], header->antenna_name[i], r->layout_path);
    if (!listed[at].parsed)
      TRY(airy_obsparam_beam(r, paths->items[at], t->root, &listed[at].entry, err));
    listed[at].parsed = true;
    if (in_use[i] && !listed[at].built) TRY(build_beam(r, t, paths->items[at], &listed[at], err));
    place_of[i] = at;
  }
  for (int64_t i = 0; i < model->antennas; i++) {
    const listed_beam *beam = &listed[place_of[i]];
    model->beam_of[i] = beam->index;
    header->mount_type[i] = beam->entry.mount ? beam->entry.mount : "fixed";
    memcpy(header->feed_angle_rad + 2 * i, beam->entry.feed_angle_rad,
           sizeof beam->entry.feed_angle_rad);
  }
done:
  return rc;
}

int airy_obsparam_telescope(airy_obsparam *r, const airy_yaml *section, airy_err *err) {
  static const char *const keys[] = {"ref_freq",
                                     "spectral_index", // these two are ignored
                                     "telescope_name",
                                     "telescope_location",
                                     "beam_paths",
                                     "freq_interp_kind",
                                     "spline_interp_opts",
                                     "select",
                                     "diameter",
                                     "sigma",
                                     "x_orientation",
                                     "world",
                                     "ellipsoid",
                                     "Nants",
                                     NULL};
  int rc;
  telescope t = {.buffer_hz = INFINITY};
  const airy_yaml *node;
  const char *path;
  TRY(airy_yaml_need(section, "telescope_config_name", &node, err));
  TRY(airy_obsparam_file(r, node, &path, err));
  TRY(airy_yaml_read(path, &r->scratch, &t.root, err));
  TRY(airy_yaml_check_keys(t.root, keys, (const char *[]){"lunar_ellipsoid", NULL}, err));
  for (int i = 0; i < 2; i++)
    if ((node = airy_yaml_get(t.root, keys[i])))
      airy_warn(r->log, "%s is ignored here; a beam takes its own settings under beam_paths",
                airy_yaml_place(node).text);
  TRY(read_site(r, t.root, err));
  r->header->instrument = r->header->telescope_name;
  TRY(airy_obsparam_name(r, airy_yaml_get(section, "instrument"), &r->header->instrument, err));
  TRY(read_interpolation(&t, err));
  TRY(read_buffer(section, &t.buffer_hz, err));
  TRY(read_buffer(t.root, &t.buffer_hz, err));
  TRY(airy_yaml_need(t.root, "beam_paths", &t.beam_paths, err));
  rc = assign_beams(r, &t, err);
done:
  return rc;
}
