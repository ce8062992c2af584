// The obsparam file's top level and its sky.
#include <string.h>

#include "io/file.h"
#include "vis/observation.h"

int airy_obsparam_file(airy_obsparam *r, const airy_yaml *node, const char **path, airy_err *err) {
  int rc;
  const char *name = NULL;
  TRY(airy_yaml_text(node, &name, err));
  TRY_AT(node, airy_file_locate(name, node->path, &r->scratch, &name, err));
  TRY(airy_inputs_add(r->inputs, name, err));
  PRINT(r->pool, *path, "%s", name);
done:
  return rc;
}

int airy_obsparam_name(airy_obsparam *r, const airy_yaml *node, const char **name, airy_err *err) {
  int rc;
  TRY(airy_yaml_text(node, name, err));
  if (node) PRINT(r->pool, *name, "%s", *name);
done:
  return rc;
}

static int read_products(airy_obsparam *r, const airy_yaml *node, airy_err *err) {
  static const char *const codes[] = {"-5", "-6", "-7", "-8", "xx", "yy", "xy", "yx", NULL};
  static const int products[] = {AIRY_XX, AIRY_YY, AIRY_XY, AIRY_YX};
  int rc, seen = 0;
  const airy_yaml *list = NULL;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  if (list) EXPECT(list->count, list, "some of -5, -6, -7 and -8");
  int count = 0;
  for (; count < (list ? list->count : 4); count++) {
    int index = count;
    if (list) TRY(airy_yaml_choice(list->items[count], codes, &index, err));
    index %= 4;
    if (list) NEED_AT(!(seen >> index & 1), list, "repeats %s", codes[index]);
    seen |= 1 << index;
    r->model->product[count] = products[index];
    r->header->product_code[count] = -5 - index;
  }
  r->model->products = r->header->products = count;
done:
  return rc;
}

static int read_cuts(const airy_yaml *sources, airy_sky_cuts *cuts, airy_err *err) {
  static const char *const rules[] = {"any", "all", NULL};
  int rc, rule = -1;
  const airy_yaml *min = airy_yaml_get(sources, "min_flux"),
                  *max = airy_yaml_get(sources, "max_flux");
  *cuts = (airy_sky_cuts){.has_min = min, .has_max = max};
  TRY(airy_yaml_number(min, &cuts->min_jy, err));
  TRY(airy_yaml_number(max, &cuts->max_jy, err));
  TRY(airy_yaml_flag(airy_yaml_get(sources, "non_negative"), &cuts->non_negative, err));
  TRY(airy_yaml_choice(airy_yaml_get(sources, "non_nan"), rules, &rule, err));
  cuts->nan_rule = (airy_nan_rule)(AIRY_DROP_ANY_NAN + rule);
done:
  return rc;
}

static int open_catalog(airy_obsparam *r, const airy_yaml *sources, airy_sky_cuts *cuts,
                        airy_err *err) {
  static const char *const keys[] = {"catalog",      "min_flux",       "max_flux",
                                     "non_negative", "non_nan",        "spectral_type",
                                     "filetype",     "horizon_buffer", NULL};
  static const char *const unsupported[] = {"mock_arrangement",
                                            "diffuse_model",
                                            "diffuse_params",
                                            "map_nside",
                                            "table_name",
                                            "id_column",
                                            "ra_column",
                                            "dec_column",
                                            "lon_column",
                                            "lat_column",
                                            "flux_columns",
                                            "frame",
                                            "reference_frequency",
                                            "freq_array",
                                            "spectral_index_column",
                                            NULL};
  int rc;
  airy_observation *observation = r->observation;
  const airy_yaml *node = airy_yaml_get(sources, "catalog");
  const char *path, *name = node ? node->text : "";
  NEED_AT(strcmp(name, "mock") != 0, node,
          "is '%s', but mock catalogues are not supported; "
          "write one with pyuvsim, and give its file",
          name);
  bool votable = airy_text_ends_with(name, ".vot") || airy_text_ends_with(name, ".xml");
  NEED_AT(!votable && !airy_text_ends_with(name, ".sav"), node,
          "is '%s', but %s are not supported; convert it to skyh5 with pyradiosky", name,
          votable ? "VOTables such as GLEAM" : "FHD catalogues");
  TRY(airy_yaml_check_keys(sources, keys, unsupported, err));
  TRY(airy_yaml_need(sources, "catalog", &node, err));
  TRY(read_cuts(sources, cuts, err));
  int missing = airy_obsparam_file(r, node, &path, err);
  NEED_AT(missing != AIRY_EINPUT || !strpbrk(name, "*?[{") || strstr(name, "://"), node,
          "is '%s', but a pattern of several files is not supported", name);
  TRY(missing);
  bool hdf5 = airy_text_ends_with(path, "h5") || airy_h5_is_hdf5(path);
  rc = (hdf5 ? airy_catalog_read_skyh5 : airy_catalog_read_text)(path, &r->scratch,
                                                                 &observation->catalog, err);
done:
  return rc;
}

static int read_sections(airy_obsparam *r, const char *path, const char *eop_path,
                         airy_sky_cuts *cuts, airy_err *err) {
  static const char *const keys[] = {
      "freq",     "time",        "telescope", "sources", "select", "ordering", "polarization_array",
      "cat_name", "object_name", "filing",    NULL};
  static const char *const telescope_keys[] = {"array_layout", "telescope_config_name", "select",
                                               "instrument", NULL};
  static const char *const unsupported[] = {"telescope_location", "telescope_name",
                                            "antenna_names",      "antenna_numbers",
                                            "antenna_diameters",  "x_orientation",
                                            "feed_array",         "feed_angle",
                                            "mount_type",         NULL};
  int rc;
  const airy_yaml *root, *node, *telescope;
  TRY(airy_inputs_add(r->inputs, path, err));
  TRY(airy_yaml_read(path, &r->scratch, &root, err));
  TRY(airy_yaml_check_keys(root, keys, NULL, err));
  if (eop_path) TRY(airy_inputs_add(r->inputs, eop_path, err));
  TRY(airy_site_read_eop(&r->model->site, eop_path, r->pool, err));
  TRY(airy_yaml_need(root, "freq", &node, err));
  TRY(airy_obsparam_frequencies(r, node, err));
  TRY(airy_yaml_need(root, "time", &node, err));
  TRY(airy_obsparam_times(r, node, err));
  TRY(read_products(r, airy_yaml_get(root, "polarization_array"), err));
  r->header->phase_centre_name = "unprojected";
  TRY(airy_obsparam_name(r, airy_yaml_get(root, "cat_name"), &r->header->phase_centre_name, err));
  TRY(airy_obsparam_name(r, airy_yaml_get(root, "object_name"), &r->header->phase_centre_name,
                         err));
  TRY(airy_yaml_need(root, "telescope", &telescope, err));
  TRY(airy_yaml_check_keys(telescope, telescope_keys, unsupported, err));
  TRY(airy_yaml_need(telescope, "array_layout", &node, err));
  TRY(airy_obsparam_layout(r, node, err));
  TRY(airy_obsparam_baselines(r, root, err));
  TRY(airy_yaml_need(root, "sources", &node, err));
  TRY(open_catalog(r, node, cuts, err));
  TRY(airy_obsparam_telescope(r, telescope, err));
done:
  return rc;
}

int airy_observation_read(airy_ctx *ctx, const char *obsparam, const char *eop_path,
                          airy_inputs *inputs, airy_observation *observation, airy_err *err) {
  int rc;
  airy_obsparam r = {.observation = observation,
                     .header = &observation->header,
                     .model = &observation->job.model,
                     .pool = &observation->job.pool,
                     .log = &ctx->log,
                     .inputs = inputs};
  airy_sky_cuts cuts = {0};
  airy_screening kept;
  TRY(airy_agree(ctx->comm, read_sections(&r, obsparam, eop_path, &cuts, err), err));
  TRY(airy_catalog_screen(ctx->comm, &observation->catalog, &cuts, r.pool, &kept, err));
  rc = airy_vis_model_add_sky(r.model, &observation->catalog, &kept, ctx->settings.threads, r.log,
                              r.pool, err);
  rc = airy_agree(ctx->comm, rc, err);
  if (!r.model->sky.streamed) airy_catalog_close(&observation->catalog);
done:
  airy_pool_free(&r.scratch);
  return rc;
}
