// The obsparam file's top level.
#include <inttypes.h>

#include "io/file.h"
#include "vis/checks.h"
#include "vis/command/observation.h"

int airy_vis_obsparam_file(airy_vis_obsparam *r, const airy_yaml *node, const char **path,
                           airy_err *err) {
  int rc;
  const char *name = NULL;
  TRY(airy_yaml_text(node, &name, err));
  TRY_AT(node, airy_file_locate(name, node->path, &r->scratch, &name, err));
  TRY(airy_inputs_add(r->inputs, name, err));
  PRINT(r->pool, *path, "%s", name);
done:
  return rc;
}

int airy_vis_obsparam_name(airy_vis_obsparam *r, const airy_yaml *node, const char **name,
                           airy_err *err) {
  int rc;
  TRY(airy_yaml_text(node, name, err));
  if (node) PRINT(r->pool, *name, "%s", *name);
done:
  return rc;
}

// Those of polarization_array, or else those of --like's file, or all.
static int read_codes(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  static const char *const codes[] = {"-5", "-6", "-7", "-8", "xx", "yy", "xy", "yx", NULL};
  int rc, seen = 0;
  airy_uvh5_header *header = r->header;
  const airy_yaml *list = NULL;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  if (list) EXPECT(list->count && list->count <= 4, list, "some of -5, -6, -7 and -8");
  if (list || !r->like_path) header->products = list ? (int)list->count : 4;
  for (int i = 0; i < header->products; i++) {
    int index = i;
    if (list) TRY(airy_yaml_choice(list->items[i], codes, &index, err));
    if (list || !r->like_path) header->product_code[i] = -5 - index % 4;
    int64_t code = header->product_code[i];
    bool fresh = code <= -5 && code >= -8 && !(seen >> (-5 - code) & 1);
    if (list) NEED_AT(fresh, list, "repeats %" PRId64, code);
    NEED(fresh, AIRY_EINPUT,
         "%s: Header/polarization_array holds %" PRId64
         ", expected each of -5 to -8 at most once; set polarization_array in the obsparam file",
         r->like_path, code);
    seen |= 1 << (-5 - code);
  }
done:
  return rc;
}

// Keeps those that the beams' feeds and ant_str allow.
static int settle_products(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err) {
  static const int products[] = {AIRY_VIS_XX, AIRY_VIS_YY, AIRY_VIS_XY, AIRY_VIS_YX};
  int rc;
  airy_uvh5_header *header = r->header;
  airy_vis_model *model = r->model;
  const airy_yaml *node = airy_yaml_get(root, "polarization_array");
  TRY(read_codes(r, node, err));
  model->products = 0;
  for (int i = 0; i < header->products; i++) {
    int64_t code = header->product_code[i];
    int product = products[-5 - code];
    bool fed = header->feeds == 2 || product == products[header->first_feed];
    NEED_AT(fed || !node, node, "holds %" PRId64 ", but the beams have only the feed %s", code,
            header->first_feed ? "y" : "x");
    if (!fed || !(r->named_products >> product & 1)) continue;
    header->product_code[model->products] = code;
    model->product[model->products++] = product;
  }
  header->products = model->products;
  NEED_AT(model->products, root, "%s", "leaves no product that the beams' feeds can give");
done:
  return rc;
}

static int read_axes_and_antennas(airy_vis_obsparam *r, const airy_yaml *root,
                                  const airy_yaml *telescope, airy_err *err) {
  int rc;
  const airy_yaml *node;
  bool has_folder = airy_yaml_get(telescope, "oskar_model");
  const airy_yaml *element = airy_yaml_get(telescope, "element");
  NEED_AT(has_folder || !element, element, "%s", "needs an oskar_model, whose element it is");
  if (has_folder) TRY(airy_vis_obsparam_folder(r, telescope, err));
  if (r->like_path) return airy_vis_obsparam_like(r, airy_yaml_get(telescope, "array_layout"), err);
  TRY(airy_yaml_need(root, "freq", &node, err));
  TRY(airy_vis_obsparam_frequencies(r, node, err));
  TRY(airy_yaml_need(root, "time", &node, err));
  TRY(airy_vis_obsparam_times(r, node, err));
  if (has_folder) goto done;
  TRY(airy_yaml_need(telescope, "array_layout", &node, err));
  rc = airy_vis_obsparam_layout(r, node, err);
done:
  return rc;
}

static void take_sizes(airy_vis_observation *observation) {
  const airy_uvh5_header *header = &observation->header;
  airy_vis_model *model = &observation->job.model;
  model->antennas = header->antennas;
  model->enu_m = header->enu_m;
  model->baselines = header->baselines;
  model->pairs = header->pairs;
  model->channels = header->channels;
  model->frequency_hz = header->frequency_hz;
  model->channel_width_hz = header->channel_width_hz;
  observation->job.times = header->times;
  observation->job.utc_jd = header->utc_jd;
}

static int read_sections(airy_vis_obsparam *r, const char *path, const char *eop_path,
                         airy_vis_sky_cuts *cuts, airy_err *err) {
  static const char *const keys[] = {"freq",
                                     "time",
                                     "telescope",
                                     "sources",
                                     "select",
                                     "ordering",
                                     "polarization_array",
                                     "cat_name",
                                     "object_name",
                                     "filing",
                                     "phase_center",
                                     "smearing",
                                     "gains",
                                     "ionosphere",
                                     NULL};
  static const char *const telescope_keys[] = {"array_layout",
                                               "telescope_config_name",
                                               "select",
                                               "instrument",
                                               "oskar_model",
                                               "element",
                                               NULL};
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
  if (eop_path && !airy_vis_eop_is_none(eop_path)) TRY(airy_inputs_add(r->inputs, eop_path, err));
  TRY(airy_vis_eop_read(eop_path, r->pool, &r->model->site.eop, err));
  TRY(airy_vis_obsparam_name(r, airy_yaml_get(root, "cat_name"), &r->header->phase_centre_name,
                             err));
  TRY(airy_vis_obsparam_name(r, airy_yaml_get(root, "object_name"), &r->header->phase_centre_name,
                             err));
  TRY(airy_yaml_need(root, "telescope", &telescope, err));
  TRY(airy_yaml_check_keys(telescope, telescope_keys, unsupported, err));
  TRY(read_axes_and_antennas(r, root, telescope, err));
  TRY(airy_vis_obsparam_select(r, root, err));
  take_sizes(r->observation);
  TRY(airy_vis_obsparam_field(r, root, err));
  TRY(airy_yaml_need(root, "sources", &node, err));
  TRY(airy_vis_obsparam_sources(r, node, cuts, err));
  TRY(airy_vis_obsparam_telescope(r, telescope, err));
  TRY(airy_vis_obsparam_check_centre(r, root, err));
  TRY(airy_vis_obsparam_effects(r, root, err));
  rc = settle_products(r, root, err);
done:
  return rc;
}

// Files that are read during the work stay open, and are watched.
static void keep_streamed_files(airy_vis_observation *observation, airy_inputs *inputs) {
  const airy_vis_model *model = &observation->job.model;
  bool has_series = false;
  for (int64_t i = 0; i < observation->catalogs; i++)
    has_series |= observation->catalog[i].band_path != NULL;
  if (!has_series) airy_inputs_unwatch_after(inputs, NULL);
  for (int64_t i = 0; i < observation->catalogs; i++) {
    airy_catalog *catalog = &observation->catalog[i];
    if (airy_catalog_is_streamed(catalog))
      airy_inputs_watch(inputs, catalog->path);
    else
      airy_catalog_close(catalog);
  }
  if (model->gains.table.path) airy_inputs_watch(inputs, model->gains.table.path);
  if (airy_vis_has_screen(model)) airy_inputs_watch(inputs, model->ionosphere.file.image.path);
}

void airy_vis_observation_close(airy_vis_observation *observation) {
  for (int64_t i = 0; i < observation->catalogs; i++) airy_catalog_close(&observation->catalog[i]);
  airy_gain_table_close(&observation->job.model.gains.table);
  airy_fits_close(&observation->job.model.ionosphere.file.image);
}

int airy_vis_observation_read(airy_ctx *ctx, const char *obsparam, const char *eop_path,
                              const char *like_path, airy_inputs *inputs,
                              airy_vis_observation *observation, airy_err *err) {
  int rc;
  airy_vis_obsparam r = {.observation = observation,
                         .header = &observation->header,
                         .model = &observation->job.model,
                         .pool = &observation->job.pool,
                         .log = &ctx->log,
                         .inputs = inputs,
                         .like_path = like_path,
                         .named_products = ~0};
  airy_vis_sky_cuts cuts = {0};
  airy_vis_kept_sources *kept = NULL;
  rc = read_sections(&r, obsparam, eop_path, &cuts, err);
  if (!rc) kept = airy_pool_alloc(&r.scratch, observation->catalogs, sizeof *kept);
  TRY(airy_lockstep_meet(&inputs->step, rc || kept ? rc : OUT_OF_MEMORY, err));
  for (int64_t i = 0; i < observation->catalogs; i++)
    TRY(airy_vis_apply_cuts(ctx->comm, &observation->catalog[i], &cuts, r.pool, &kept[i], err));
  rc = airy_vis_model_add_skies(r.model, observation->catalogs, observation->catalog, kept,
                                ctx->settings.threads, r.log, r.pool, err);
  TRY(airy_agree(ctx->comm, rc, err));
  airy_vis_warn_of_empty_sky(r.model, r.header->utc_jd, r.header->times, r.log);
  airy_vis_warn_of_small_screen(r.model, r.header->utc_jd, r.header->times, r.log);
  airy_vis_obsparam_note_changes(&r, eop_path, kept);
  keep_streamed_files(observation, inputs);
done:
  airy_pool_free(&r.scratch);
  return rc;
}
