// The telescope file: the site, and a beam for each antenna.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/command/observation.h"

typedef struct {
  const airy_yaml *root, *beam_paths;
  airy_interpolation across_frequency, across_sky;
  bool peak_normalize;
  double keep_hz[2]; // the channels of a beam file that may be used
} telescope;

// What the antennas of one entry of beam_paths share.
typedef struct {
  int64_t id;
  bool parsed, built;
  airy_vis_beam_entry entry;
  int32_t index; // in the model
} listed_beam;

static int read_site(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err) {
  static const airy_unit units[][4] = {{{"", 1}, {"°", 1}, {"deg", 1}}, {{"", 1}, {"m", 1}}};
  int rc;
  const airy_yaml *node, *list, *world = airy_yaml_get(root, "world");
  NEED_AT(!world || !strcmp(world->text, "earth"), world, "is '%s', but only earth is supported",
          world->text);
  TRY(airy_yaml_choice(airy_yaml_get(root, "ellipsoid"), (const char *[]){"WGS84", NULL}, &(int){0},
                       err));
  if (r->like_path) goto done; // the file's antennas stand relative to its own site
  TRY(airy_yaml_need(root, "telescope_name", &node, err));
  TRY(airy_vis_obsparam_name(r, node, &r->header->telescope_name, err));
  TRY(airy_yaml_need(root, "telescope_location", &node, err));
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  double at[3] = {0};
  bool ok = list->count == 3;
  if (ok)
    for (int i = 0; i < 3; i++)
      ok &= airy_text_number(list->items[i]->text, &at[i]) ||
            airy_text_quantity(list->items[i]->text, units[i / 2], &at[i]);
  EXPECT(ok && fabs(at[0]) <= 90 && fabs(at[1]) <= 360 && fabs(at[2]) < 1e5, node,
         "(latitude, longitude, height) in degrees and metres");
  if (fabs(at[1]) > 180) at[1] -= copysign(360, at[1]);
  r->header->latitude_deg = at[0];
  r->header->longitude_deg = at[1];
  r->header->height_m = at[2];
done:
  return rc;
}

static int read_interpolation(telescope *t, airy_err *err) {
  static const char *const kinds[] = {
      [AIRY_CUBIC] = "cubic", [AIRY_LINEAR] = "linear", [AIRY_NEAREST] = "nearest", NULL};
  static const char *const keys[] = {"order", "kx", "ky", NULL};
  static const char *const orders[] = {[AIRY_CUBIC] = "3", [AIRY_LINEAR] = "1", NULL};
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
  t->across_frequency = (airy_interpolation)kind;
  t->across_sky = (airy_interpolation)order[1];
done:
  return rc;
}

// Narrows a range to a `freq_range`, which may be NULL.
static int narrow_range(airy_vis_obsparam *r, const airy_yaml *node, double range_hz[2],
                        airy_err *err) {
  int rc;
  const airy_yaml *list = NULL;
  double hz[2] = {0};
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  if (!list) goto done;
  if (list->count == 2)
    for (int i = 0; i < 2; i++) TRY(airy_yaml_number(list->items[i], &hz[i], err));
  EXPECT(list->count == 2 && hz[0] <= hz[1], list, "a low and a high frequency in Hz");
  range_hz[0] = fmax(range_hz[0], hz[0]);
  range_hz[1] = fmin(range_hz[1], hz[1]);
done:
  return rc;
}

// As in pyuvsim, freq_range wins over freq_buffer.
static int read_beam_band(airy_vis_obsparam *r, const airy_yaml *parent, double keep_hz[2],
                          airy_err *err) {
  int rc;
  double buffer_hz = INFINITY;
  const airy_yaml *select = airy_yaml_get(parent, "select"),
                  *node = airy_yaml_get(select, "freq_buffer"),
                  *range = airy_yaml_get(select, "freq_range");
  TRY(airy_yaml_check_keys(select, (const char *[]){"freq_buffer", "freq_range", NULL},
                           (const char *[]){"freq_chans", "frequencies", "feeds", NULL}, err));
  TRY(airy_yaml_number(node, &buffer_hz, err));
  EXPECT(buffer_hz >= 0, node, "0 or more Hz");
  if (!node && !range) goto done;
  buffer_hz = range ? INFINITY : fmax(buffer_hz, AIRY_VIS_SAME_FREQUENCY_HZ);
  keep_hz[0] = r->band_hz[0] - buffer_hz;
  keep_hz[1] = r->band_hz[1] + buffer_hz;
  rc = narrow_range(r, range, keep_hz, err);
done:
  return rc;
}

// The file knows best where its feeds point, and the user how the antenna is mounted.
static int take_from_file(const airy_beamfits *file, airy_vis_beam_entry *entry, airy_err *err) {
  int rc = AIRY_OK;
  entry->beam.frequency_hz = file->frequency_hz;
  entry->beam.zenith_rad = file->zenith_rad;
  entry->beam.azimuth_rad = file->azimuth_rad;
  entry->lone_feed = file->lone_feed;
  if (file->has_feed_angles)
    memcpy(entry->feed_angle_rad, file->feed_angle_rad, sizeof entry->feed_angle_rad);
  if (entry->mount || !*file->mount.text) goto done;
  int mount = airy_words_find(airy_vis_mount_types, file->mount.text);
  NEED(mount >= 0, AIRY_EINPUT, "%s: MNTSTA is '%s', expected %s", file->path, file->mount.text,
       airy_words_list(airy_vis_mount_types).text);
  entry->mount = airy_vis_mount_types[mount];
done:
  return rc;
}

static int build_beam(airy_vis_obsparam *r, const telescope *t, const airy_yaml *node,
                      int64_t antenna, listed_beam *listed, airy_err *err) {
  int rc;
  airy_vis_model *model = r->model;
  airy_vis_beam_entry *entry = &listed->entry;
  airy_beamfits file = {0};
  const char *path = NULL;
  entry->beam.across_frequency = t->across_frequency;
  entry->beam.across_sky = t->across_sky;
  entry->beam.unscaled = !t->peak_normalize;
  if (entry->file) {
    TRY(airy_vis_obsparam_file(r, entry->file, &path, err));
    TRY_AT(node, airy_beamfits_open(path, &r->inputs->step, &file, err));
    TRY_AT(node, take_from_file(&file, entry, err));
  }
  airy_vis_obsparam_take_like_mount(r, antenna, entry);
  int feeds = entry->lone_feed ? 1 : 2, first_feed = entry->lone_feed / 2;
  NEED_AT(!model->beams || (feeds == r->header->feeds && first_feed == r->header->first_feed), node,
          "%s", "has other feeds than an earlier beam, expected the same in all");
  r->header->feeds = feeds;
  r->header->first_feed = first_feed;
  if (r->like_path) airy_vis_obsparam_like_feeds(r, node, entry);
  double keep_hz[2] = {t->keep_hz[0], t->keep_hz[1]};
  TRY(narrow_range(r, entry->range, keep_hz, err));
  int mount;
  TRY(airy_vis_obsparam_mount(r, node, entry, &mount, err));
  listed->built = true;
  listed->index = (int32_t)model->beams++;
  airy_vis_tuned_beam *beam = &model->beam[listed->index];
  rc = airy_vis_beam_build(&entry->beam, path ? &file : NULL, mount != AIRY_VIS_FIXED, keep_hz,
                           model->frequency_hz, model->channels, r->pool, beam, err);
  TRY_AT(node, path ? airy_err_prefix(rc, err, "%s", path) : rc);
  beam->name = path ? path : entry->analytic->class_name;
  beam->ideal_feeds = beam->scalar && model->tracking.tracks;
  beam->scalar &= !beam->ideal_feeds;
  airy_vis_beam_mount(beam, mount, 0);
done:
  airy_beamfits_close(&file);
  return rc;
}

static int list_beams(airy_vis_obsparam *r, const telescope *t, listed_beam **listed,
                      airy_err *err) {
  int rc;
  const airy_yaml *paths = t->beam_paths;
  EXPECT(paths->kind == AIRY_YAML_MAP, paths, "a map from each BeamID to its beam");
  ALLOC(&r->scratch, *listed, paths->count);
  if (r->folder.antennas) goto done; // its one element has no BeamID
  for (int64_t i = 0; i < paths->count; i++) {
    double id;
    NEED_AT(airy_text_number(paths->items[i]->key, &id) && airy_is_whole(id), paths->items[i], "%s",
            "is no BeamID, expected a whole number");
    (*listed)[i].id = (int64_t)id;
  }
done:
  return rc;
}

// With --like, an antenna may have no BeamID, if it is in no baseline or there is but one beam.
static int find_listed(const airy_vis_obsparam *r, const airy_yaml *paths,
                       const listed_beam *listed, int64_t antenna, bool in_use, int64_t *at,
                       airy_err *err) {
  int rc;
  int64_t id = r->beam_id ? r->beam_id[antenna] : AIRY_VIS_NO_BEAM_ID;
  const char *name = r->header->antenna_name[antenna];
  *at = 0;
  if (id == AIRY_VIS_NO_BEAM_ID) {
    NEED_AT(paths->count == 1 || (paths->count && !in_use), paths,
            "has %" PRId64 " beams, so an array_layout must give a BeamID for %s of %s",
            paths->count, name, r->like_path);
    goto done;
  }
  while (*at < paths->count && listed[*at].id != id) ++*at;
  NEED_AT(*at < paths->count, paths, "lacks the BeamID %" PRId64 ", which %s has in %s", id, name,
          r->beam_id_path);
done:
  return rc;
}

// Only the beams of antennas in some baseline are opened.
static int assign_beams(airy_vis_obsparam *r, const telescope *t, airy_err *err) {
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
    TRY(find_listed(r, paths, listed, i, in_use[i], &at, err));
    if (!listed[at].parsed)
      TRY(airy_vis_obsparam_beam(r, paths->items[at], t->root, &listed[at].entry, err));
    listed[at].parsed = true;
    if (in_use[i] && !listed[at].built)
      TRY(build_beam(r, t, paths->items[at], i, &listed[at], err));
    if (in_use[i])
      TRY(airy_vis_obsparam_like_mount(r, i, paths->items[at], &listed[at].entry, err));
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

static int read_telescope_file(airy_vis_obsparam *r, const airy_yaml *section, telescope *t,
                               airy_err *err) {
  static const char *const keys[] = {"ref_freq",
                                     "spectral_index",
                                     "telescope_name",
                                     "telescope_location",
                                     "beam_paths",
                                     "freq_interp_kind",
                                     "spline_interp_opts",
                                     "peak_normalize",
                                     "select",
                                     "diameter",
                                     "sigma",
                                     "x_orientation",
                                     "world",
                                     "ellipsoid",
                                     "Nants",
                                     NULL};
  int rc;
  const airy_yaml *node;
  const char *path;
  TRY(airy_yaml_need(section, "telescope_config_name", &node, err));
  TRY(airy_vis_obsparam_file(r, node, &path, err));
  TRY(airy_yaml_read(path, &r->scratch, &t->root, err));
  TRY(airy_yaml_check_keys(t->root, keys, (const char *[]){"lunar_ellipsoid", NULL}, err));
  TRY(read_site(r, t->root, err));
  TRY(read_interpolation(t, err));
  TRY(airy_yaml_flag(airy_yaml_get(t->root, "peak_normalize"), &t->peak_normalize, err));
  TRY(read_beam_band(r, t->root, t->keep_hz, err));
  rc = airy_yaml_need(t->root, "beam_paths", &t->beam_paths, err);
done:
  return rc;
}

// A folder's element stands for a `beam_paths` of one entry.
static int list_element(airy_vis_obsparam *r, const airy_yaml *section, telescope *t,
                        airy_err *err) {
  int rc;
  const airy_yaml *element = airy_yaml_get(section, "element");
  if (!element)
    TRY(airy_yaml_parse("half_wave_dipole", airy_yaml_get(section, "oskar_model"), &r->scratch,
                        &element, err));
  airy_yaml paths = *section;
  paths.count = 1;
  COPY(&r->scratch, paths.items, &element, 1); // NOLINT(bugprone-sizeof-expression): of pointers
  COPY(&r->scratch, t->beam_paths, &paths, 1);
done:
  return rc;
}

int airy_vis_obsparam_telescope(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err) {
  int rc;
  telescope t = {.peak_normalize = true, .keep_hz = {0, INFINITY}};
  const airy_yaml *node;
  TRY(read_beam_band(r, section, t.keep_hz, err));
  TRY((r->folder.antennas ? list_element : read_telescope_file)(r, section, &t, err));
  r->model->site.latitude_rad = r->header->latitude_deg * AIRY_DEGREE;
  r->model->site.longitude_rad = r->header->longitude_deg * AIRY_DEGREE;
  r->model->site.height_m = r->header->height_m;
  r->header->instrument = r->header->telescope_name;
  TRY(airy_vis_obsparam_name(r, airy_yaml_get(section, "instrument"), &r->header->instrument, err));
  TRY(assign_beams(r, &t, err));
  if (r->folder.antennas) TRY(airy_vis_obsparam_stations(r, err));
  for (const char *const *key = airy_vis_beam_only_keys; *key; key++)
    if ((node = airy_yaml_get(t.root, *key)))
      airy_warn(r->log, "%s is not used; a beam takes its own settings under beam_paths",
                airy_yaml_place(node).text);
  if (r->like.phased && !r->model->tracking.tracks)
    airy_warn(
        r->log,
        "%s is phased, but the output is unprojected; phase it with pyuvdata to compare them, "
        "or add 'phase_center: file' to the obsparam file",
        r->like_path);
done:
  return rc;
}
