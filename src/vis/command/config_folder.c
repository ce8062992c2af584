// `oskar_model`: a telescope folder, in place of the layout and the telescope file.
#include <inttypes.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"
#include "vis/command/observation.h"

static int list_input(void *inputs, const char *path, airy_err *err) {
  return airy_inputs_add(inputs, path, err);
}

// As airy_file_locate does for a file. The path ends with a slash.
static int locate_folder(airy_vis_obsparam *r, const airy_yaml *node, const char **folder,
                         airy_err *err) {
  int rc;
  const char *name = NULL, *beside, *parent = airy_file_folder(node->path, &r->scratch);
  HAVE_MEMORY(parent);
  TRY(airy_yaml_text(node, &name, err));
  EXPECT(*name, node, "a folder");
  PRINT(&r->scratch, *folder, "%s%s", name, airy_text_ends_with(name, "/") ? "" : "/");
  PRINT(&r->scratch, beside, "%s%s", *name == '/' ? "" : parent, *folder);
  if (!airy_file_exists(*folder)) *folder = beside;
  NEED_AT(airy_file_exists(*folder), node, "is '%s', which is no folder, as given or beside %s",
          name, node->path);
  NEED_AT(!airy_file_exists(beside) || airy_file_same(*folder, beside), node,
          "is '%s', which is one folder here and another beside %s; give an absolute path", name,
          node->path);
done:
  return rc;
}

static int name_telescope(airy_vis_obsparam *r, const char *folder, airy_err *err) {
  int rc;
  char *name;
  PRINT(r->pool, name, "%.*s", (int)strlen(folder) - 1, folder);
  if (strrchr(name, '/')) name = strrchr(name, '/') + 1;
  if (airy_text_ends_with(name, ".tm")) name[strlen(name) - 3] = 0;
  airy_text_repair(name);
  r->header->telescope_name = name[strspn(name, ".")] ? name : "OSKAR";
done:
  return rc;
}

static int take_antennas(airy_vis_obsparam *r, airy_err *err) {
  int rc;
  airy_uvh5_header *header = r->header;
  const airy_oskar_model *folder = &r->folder;
  header->latitude_deg = folder->latitude_deg;
  header->longitude_deg = folder->longitude_deg;
  header->height_m = folder->height_m;
  header->antennas = folder->antennas;
  header->enu_m = folder->enu_m;
  r->layout_path = folder->layout_path;
  ALLOC(r->pool, header->antenna_number, header->antennas);
  ALLOC(r->pool, header->antenna_name, header->antennas);
  for (int64_t i = 0; i < header->antennas; i++) {
    header->antenna_number[i] = i;
    PRINT(r->pool, header->antenna_name[i], "s%04" PRId64, i);
  }
  rc = airy_vis_obsparam_number_antennas(r, (int32_t[2]){0}, err);
done:
  return rc;
}

static void warn_of_far_station(const airy_vis_obsparam *r) {
  for (int64_t i = 0; i < r->folder.antennas; i++) {
    const double *at = r->folder.enu_m + 3 * i;
    double distance_m = airy_vis_length(airy_vis_xyz_of(at[0], at[1], at[2]));
    if (distance_m <= 100e3) continue;
    airy_warn(r->log,
              "%s: station %" PRId64
              " is %.0f km from the site, but takes the site's axes and horizon; 'antenna_nums' "
              "under select leaves out such stations",
              r->folder.layout_path, i, distance_m / 1e3);
    return;
  }
}

int airy_vis_obsparam_folder(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err) {
  int rc;
  const airy_yaml *node = airy_yaml_get(section, "oskar_model");
  const char *folder;
  NEED_AT(
      !airy_yaml_get(section, "array_layout") && !airy_yaml_get(section, "telescope_config_name"),
      node, "%s", "takes the place of array_layout and telescope_config_name; remove those");
  TRY(locate_folder(r, node, &folder, err));
  TRY(airy_oskar_model_read(folder, list_input, r->inputs, r->pool, &r->folder, err));
  warn_of_far_station(r);
  if (r->like_path) goto done;
  TRY(name_telescope(r, folder, err));
  rc = take_antennas(r, err);
done:
  return rc;
}

int airy_vis_obsparam_stations(airy_vis_obsparam *r, airy_err *err) {
  int rc;
  airy_vis_model *model = r->model;
  airy_uvh5_header *header = r->header;
  const airy_oskar_model *folder = &r->folder;
  const airy_vis_tuned_beam element = model->beam[0];
  int32_t *index_of; // [station], plus one
  bool *in_use;
  ALLOC(&r->scratch, index_of, folder->stations);
  ALLOC(&r->scratch, in_use, model->antennas);
  ALLOC(r->pool, model->beam, folder->stations);
  model->beams = 0;
  for (int64_t i = 0; i < 2 * model->baselines; i++) in_use[model->pairs[i]] = true;
  for (int64_t i = 0; i < model->antennas; i++) {
    int64_t number = header->antenna_number[i];
    bool listed = number >= 0 && number < folder->antennas;
    NEED(listed || !in_use[i], AIRY_EINPUT, "%s has the antenna number %" PRId64 ", but %s has %s",
         r->like_path, number, folder->layout_path, airy_text_count(folder->antennas, "row").text);
    if (!listed) continue;
    const airy_oskar_station *station = &folder->station[folder->station_of[number]];
    for (int feed = 0; feed < 2; feed++) header->feed_angle_rad[2 * i + feed] -= station->turn_rad;
    if (station->elements > 1 && element.mounting.mount == AIRY_VIS_FIXED)
      header->mount_type[i] = "phased";
    int32_t *known = &index_of[folder->station_of[number]];
    if (in_use[i] && !*known) {
      airy_vis_tuned_beam *beam = &model->beam[model->beams];
      *beam = element;
      beam->station = (airy_vis_station){.elements = station->elements,
                                         .element = (const double(*)[4])station->element};
      airy_vis_beam_mount(beam, (int)element.mounting.mount, station->turn_rad);
      *known = (int32_t)++model->beams;
    }
    model->beam_of[i] = in_use[i] ? *known - 1 : 0;
  }
done:
  return rc;
}
