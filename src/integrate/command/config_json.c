// pyFAI's worker JSON, versions 3 to 5.
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "integrate/command/config.h"
#include "io/file.h"
#include "io/text/spelling.h"
#include "io/text/yaml_value.h"

typedef struct {
  const airy_request *request;
  const airy_yaml *root;
  airy_pool *pool;
} reading;

static const airy_opt *option_of(const char *name) {
  return airy_opt_find(airy_integrate_options, name);
}

// pyFAI also reads these keys by the names that its other programs give them.
static const airy_yaml *get_by_any_name(const reading *r, const char *key) {
  static const char *const names[][2] = {{"azimuth_range_min", "azimuthal_range_min"},
                                         {"azimuth_range_max", "azimuthal_range_max"},
                                         {"do_azimuthal_range", "do_azimuth_range"},
                                         {"flat_field", "flat_field_image"},
                                         {"dark_current", "dark_current_image"},
                                         {"mask_file", "mask_image"},
                                         {"val_dummy", "dummy"},
                                         {"integrator_method", "integrator_name"},
                                         {"correct_solid_angle", "do_solid_angle"},
                                         {"polarization_description", "polarization_factor"}};
  const airy_yaml *node = airy_yaml_get(r->root, key);
  if (node) return node;
  for (int i = 0; i < COUNT_OF(names); i++)
    if (!strcmp(key, names[i][0])) return airy_yaml_get(r->root, names[i][1]);
  return NULL;
}

// NULL if it is absent, null or empty, or if the key `toggle` is false.
static const airy_yaml *get(const reading *r, const char *key, const char *toggle) {
  const airy_yaml *node = get_by_any_name(r, key);
  bool on = true;
  if (toggle) airy_yaml_flag(get_by_any_name(r, toggle), &on, &(airy_err){""});
  return on && node && (*node->text || node->count) ? node : NULL;
}

static int set_to(const reading *r, const char *name, const airy_yaml *node, const char *text,
                  airy_err *err) {
  int rc = AIRY_OK;
  if (!airy_request_gives(r->request, name))
    TRY_AT(node, airy_opt_set(option_of(name), r->request->config, text, err));
done:
  return rc;
}

static int set(const reading *r, const char *name, const airy_yaml *node, airy_err *err) {
  return node ? set_to(r, name, node, node->text, err) : AIRY_OK;
}

static int set_number(const reading *r, const char *name, const airy_yaml *node, airy_err *err) {
  int rc = airy_yaml_number(node, &(double){0}, err);
  return rc ? rc : set(r, name, node, err);
}

static int set_flag(const reading *r, const char *name, const airy_yaml *node, bool when,
                    airy_err *err) {
  bool value = !when;
  int rc = airy_yaml_flag(node, &value, err);
  return rc || value != when ? rc : set(r, name, node, err);
}

// A path, fabio:/path, fabio:///path, or silx:FILE with ?path=/dataset or ::/dataset.
static int set_file(const reading *r, const char *name, const airy_yaml *node, char *url,
                    airy_err *err) {
  int rc;
  const char *folder = airy_file_folder(node->path, r->pool), *dataset = "", *text;
  HAVE_MEMORY(folder);
  if (!strncmp(url, "fabio:", 6) || !strncmp(url, "silx:", 5) || !strncmp(url, "file:", 5)) {
    url = strchr(url, ':') + 1;
    if (!strncmp(url, "///", 3)) url += 2;
    char *query = strchr(url, '?');
    if (query) *query++ = 0;
    if (query && !strncmp(query, "path=", 5)) query += 5;
    EXPECT(!query || !strpbrk(query, "&="), node, "a URL with no query but path=/dataset");
    if (query) dataset = query;
  }
  PRINT(r->pool, text, "%s%s%s%s", *url == '/' ? "" : folder, url, *dataset ? "::" : "", dataset);
  rc = set_to(r, name, node, text, err);
done:
  return rc;
}

// One, a list, or as in version 3 several with commas between.
static int set_files(const reading *r, const char *name, const airy_yaml *node, airy_err *err) {
  int rc = AIRY_OK;
  char *rest;
  if (!node) goto done;
  EXPECT(node->kind != AIRY_YAML_MAP, node, "a file's name, or a list of them");
  for (int64_t i = 0; i < node->count; i++)
    if (!node->items[i]->null) TRY(set_files(r, name, node->items[i], err));
  PRINT(r->pool, rest, "%s", node->text);
  const char *commas =
      node->parent == r->root && (!strcmp(name, "dark") || !strcmp(name, "flat")) ? "," : "";
  for (char *url; rest && *(url = airy_text_trim(strsep(&rest, commas)));)
    TRY(set_file(r, name, node, url, err));
done:
  return rc;
}

static int set_range(const reading *r, const char *name, const char *key, const char *toggle,
                     airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *list = get(r, key, toggle), *ends[2];
  const char *text;
  EXPECT(!list || (list->kind == AIRY_YAML_LIST && list->count == 2), list, "[low, high]");
  for (int i = 0; i < 2; i++) {
    PRINT(r->pool, text, "%s_%s", key, i ? "max" : "min");
    ends[i] = !list ? get(r, text, toggle) : list->items[i]->null ? NULL : list->items[i];
    if (ends[i] && !strcmp(ends[i]->text, i ? "Infinity" : "-Infinity")) ends[i] = NULL;
    TRY(airy_yaml_number(ends[i], &(double){0}, err));
  }
  if (!ends[0] && !ends[1]) goto done;
  NEED_AT(ends[0] && ends[1], ends[!ends[0]], "%s", "is only one end of a range; expected both");
  PRINT(r->pool, text, "%s,%s", ends[0]->text, ends[1]->text);
  rc = set_to(r, name, ends[0], text, err);
done:
  return rc;
}

static int set_polarization(const reading *r, airy_err *err) {
  int rc;
  airy_integrate_config *config = r->request->config;
  const airy_yaml *factor = get(r, "polarization_description", "do_polarization");
  const airy_yaml *axis = get(r, "polarization_offset", "do_polarization");
  if (factor && factor->kind != AIRY_YAML_SCALAR) {
    EXPECT(factor->kind == AIRY_YAML_LIST && factor->count == 2, factor,
           "[factor, axis in radians]");
    axis = factor->items[1];
    factor = factor->items[0];
  }
  if (factor && !factor->null) TRY(set_number(r, "polarization", factor, err));
  rc = airy_yaml_number(axis && !axis->null ? axis : NULL, &config->polarization_axis_rad, err);
done:
  return rc;
}

// ["bbox", "csr", "cython"], or one of pyFAI's older names, such as "csr" and "splitpixel".
static int set_split(const reading *r, airy_err *err) {
  const airy_yaml *method = get(r, "method", NULL);
  airy_integrate_config *config = r->request->config;
  if (!method) return AIRY_OK;
  config->config_gives_split = true;
  if (method->count) {
    const airy_yaml *split = method->items[method->count == 5]; // after the dimensions
    config->config_gives_split = !split->null && strcmp(split->text, "*") != 0;
    return config->config_gives_split ? set(r, "split", split, err) : AIRY_OK;
  }
  const char *name = method->text;
  bool full = strcasestr(name, "full") || strcasestr(name, "splitpix");
  bool none = strcasestr(name, "nosplit") || !strcmp(name, "numpy") || !strcmp(name, "cython");
  bool boxes = strcasestr(name, "bbox") || strcasestr(name, "csr") || strcasestr(name, "lut");
  return set_to(r, "split", method, full ? "full" : none ? "no" : boxes ? "bbox" : name, err);
}

static int set_binning(const reading *r, airy_err *err) {
  int rc;
  const airy_yaml *sectors = get(r, "nbpt_azim", "do_2D"), *unit = get(r, "unit", NULL);
  airy_integrate_config *config = r->request->config;
  int64_t count = 0;
  TRY(set(r, "bins", get(r, "nbpt_rad", NULL), err));
  TRY(airy_yaml_integer(sectors, &count, err));
  if (count > 1) TRY(set(r, "azimuth-bins", sectors, err));
  if (unit && unit->count) { // a cake's may name both axes
    EXPECT(unit->count == 2, unit, "the unit of one axis or of two");
    TRY(set(r, "azimuth-unit", unit->items[1], err));
    unit = unit->items[0];
  }
  TRY(set(r, "unit", unit, err));
  config->config_gives_unit = unit;
  TRY(set_range(r, "radial-range", "radial_range", "do_radial_range", err));
  rc = set_range(r, "azimuth-range", "azimuth_range", "do_azimuthal_range", err);
done:
  return rc;
}

// The film's angles come with each unit that depends on them.
static int set_film(const reading *r, const airy_yaml *unit, const airy_yaml *other,
                    airy_err *err) {
  static const struct {
    const char *key, *option;
    double factor, preset;
  } keys[] = {{"incident_angle", "incidence", 1 / AIRY_DEGREE, 0},
              {"tilt_angle", "tilt", 1 / AIRY_DEGREE, 0},
              {"sample_orientation", "sample-orientation", 1, 1}};
  int rc;
  for (int i = 0; i < COUNT_OF(keys); i++) {
    const airy_yaml *node = airy_yaml_get(unit, keys[i].key);
    double value = keys[i].preset, twin = keys[i].preset;
    const char *text;
    TRY(airy_yaml_number(node, &value, err));
    TRY(airy_yaml_number(airy_yaml_get(other, keys[i].key), &twin, err));
    NEED_AT(!other || value == twin || airy_request_gives(r->request, keys[i].option), unit,
            "has the %s %g, but the other unit has %g", keys[i].key, value, twin);
    PRINT(r->pool, text, "%.17g", value * keys[i].factor);
    if (node) TRY(set_to(r, keys[i].option, node, text, err));
  }
done:
  return rc;
}

// Gives the unit's map if the axis depends on the film's angles, and otherwise NULL.
static int set_fiber_axis(const reading *r, int axis, const airy_yaml **film, airy_err *err) {
  static const struct {
    const char *name, *bins, *unit, *range;
  } axes[] = {{"ip", "bins", "unit", "radial-range"},
              {"oop", "azimuth-bins", "azimuth-unit", "azimuth-range"}};
  int rc;
  const airy_integrate_config *config = r->request->config;
  const char *own = axes[axis].name, *text;
  const airy_yaml *bins = get(r, airy_text_print("npt_%s", own).text, NULL);
  const airy_yaml *unit = get(r, airy_text_print("unit_%s", own).text, NULL), *name = unit;
  TRY(set_to(r, axes[axis].bins, bins ? bins : r->root, bins ? bins->text : "1000", err));
  if (unit && unit->kind == AIRY_YAML_MAP) TRY(airy_yaml_need(unit, "name", &name, err));
  if (!name)
    PRINT(r->pool, text, "q%s_nm^-1", own);
  else if (!strncmp(name->text, "qtot_", strlen("qtot_")))
    PRINT(r->pool, text, "q_%s", name->text + strlen("qtot_"));
  else
    text = name->text;
  TRY(set_to(r, axes[axis].unit, name ? name : r->root, text, err));
  bool grazing = airy_integrate_is_grazing(
      airy_integrate_units[axis ? config->azimuth_unit : config->unit].kind);
  *film = grazing && name != unit ? unit : NULL;
  rc = set_range(r, axes[axis].range, airy_text_print("%s_range", own).text,
                 airy_text_print("do_%s_range", own).text, err);
done:
  return rc;
}

static int set_fiber_binning(const reading *r, airy_err *err) {
  int rc;
  const airy_yaml *cut = get(r, "integration_1d", NULL), *film[2];
  bool is_cut = false;
  TRY(airy_yaml_flag(cut, &is_cut, err));
  NEED_AT(
      !is_cut, cut, "%s",
      "is not supported; for a cut, pass --unit and --bins for its axis, and --azimuth-unit and "
      "--azimuth-range for its band");
  for (int axis = 0; axis < 2; axis++) TRY(set_fiber_axis(r, axis, &film[axis], err));
  ((airy_integrate_config *)r->request->config)->config_gives_unit = true;
  if (film[0] || film[1])
    rc = film[0] ? set_film(r, film[0], film[1], err) : set_film(r, film[1], NULL, err);
done:
  return rc;
}

static int set_errors(const reading *r, airy_err *err) {
  int rc;
  const airy_yaml *model = get(r, "error_model", NULL), *poisson = get(r, "do_poisson", NULL);
  bool counts = false;
  if (airy_request_gives(r->request, "variance") || airy_request_gives(r->request, "median"))
    return AIRY_OK;
  TRY(airy_yaml_flag(poisson, &counts, err));
  rc = counts ? set_to(r, "errors", poisson, "poisson", err) : set(r, "errors", model, err);
done:
  return rc;
}

static int set_corrections(const reading *r, airy_err *err) {
  int rc;
  const airy_integrate_config *config = r->request->config;
  TRY(set_polarization(r, err));
  TRY(set(r, "normalization", get(r, "normalization_factor", NULL), err));
  TRY(set(r, "monitor", get(r, "monitor_name", NULL), err));
  TRY(set(r, "dummy", get(r, "val_dummy", "do_dummy"), err));
  if (config->dummy) TRY(set(r, "delta-dummy", get(r, "delta_dummy", "do_dummy"), err));
  TRY(set_flag(r, "no-solid-angle", get(r, "correct_solid_angle", NULL), false, err));
  TRY(set_files(r, "mask", get(r, "mask_file", "do_mask"), err));
  TRY(set_files(r, "dark", get(r, "dark_current", "do_dark"), err));
  TRY(set_files(r, "flat", get(r, "flat_field", "do_flat"), err));
  rc = set_errors(r, err);
done:
  return rc;
}

// pyFAI's programs add keys of their own, so only one that is nearly ours is refused.
static int check_spelling(const airy_yaml *item, airy_err *err) {
  static const char *const keys[] = {"version",
                                     "poni",
                                     "nbpt_rad",
                                     "nbpt_azim",
                                     "unit",
                                     "method",
                                     "chi_discontinuity_at_0",
                                     "radial_range",
                                     "radial_range_min",
                                     "radial_range_max",
                                     "azimuth_range",
                                     "azimuth_range_min",
                                     "azimuth_range_max",
                                     "azimuthal_range_min",
                                     "azimuthal_range_max",
                                     "polarization_description",
                                     "polarization_factor",
                                     "polarization_offset",
                                     "normalization_factor",
                                     "monitor_name",
                                     "val_dummy",
                                     "dummy",
                                     "delta_dummy",
                                     "correct_solid_angle",
                                     "mask_file",
                                     "mask_image",
                                     "dark_current",
                                     "dark_current_image",
                                     "flat_field",
                                     "flat_field_image",
                                     "error_model",
                                     "integrator_class",
                                     "integrator_method",
                                     "integrator_name",
                                     "extra_options",
                                     "do_2D",
                                     "do_radial_range",
                                     "do_azimuthal_range",
                                     "do_azimuth_range",
                                     "do_polarization",
                                     "do_dummy",
                                     "do_solid_angle",
                                     "do_mask",
                                     "do_dark",
                                     "do_flat",
                                     "do_poisson",
                                     "npt_ip",
                                     "npt_oop",
                                     "unit_ip",
                                     "unit_oop",
                                     "ip_range",
                                     "oop_range",
                                     "ip_range_min",
                                     "ip_range_max",
                                     "oop_range_min",
                                     "oop_range_max",
                                     "do_ip_range",
                                     "do_oop_range",
                                     "integration_1d",
                                     NULL};
  int rc;
  const char *meant = airy_misspelt_word(keys, item->key);
  // Version 3 has the calibration's keys among these, in any case.
  bool calibrates = !strcasecmp(item->key, "poni1") || !strcasecmp(item->key, "poni2");
  NEED_AT(!meant || calibrates, item, "is an unknown key; did you mean '%s'?", meant);
done:
  return rc;
}

static int check_worker(const reading *r, airy_err *err) {
  int rc;
  const airy_yaml *version, *extra = get(r, "extra_options", NULL);
  const airy_yaml *method = get(r, "integrator_method", NULL);
  int64_t number = 0;
  EXPECT(r->root->kind == AIRY_YAML_MAP, r->root, "a pyFAI worker's settings");
  TRY(airy_yaml_need(r->root, "version", &version, err));
  TRY(airy_yaml_integer(version, &number, err));
  EXPECT(number >= 3 && number <= 5, version, "3, 4 or 5");
  NEED_AT(!extra, extra, "%s", "is not supported; expected it to be empty");
  EXPECT(!method || !strncmp(method->text, "integrate1d", 11) ||
             !strncmp(method->text, "integrate2d", 11),
         method, "integrate1d or integrate2d; --sigma-clip and --median do the others");
  for (int64_t i = 0; i < r->root->count; i++) {
    const airy_yaml *item = r->root->items[i];
    TRY(check_spelling(item, err));
    if (!strncmp(item->key, "do_", 3) && !item->null) TRY(airy_yaml_flag(item, &(bool){0}, err));
  }
done:
  return rc;
}

int airy_integrate_config_read(const airy_request *request, airy_pool *pool, airy_err *err) {
  int rc;
  airy_integrate_config *config = request->config;
  reading r = {.request = request, .pool = pool};
  TRY(airy_yaml_read(config->config_path, pool, &r.root, err));
  TRY(check_worker(&r, err));
  const airy_yaml *kind = get(&r, "integrator_class", NULL);
  bool fiber = kind && !strcmp(kind->text, "FiberIntegrator");
  TRY(fiber ? set_fiber_binning(&r, err) : set_binning(&r, err));
  TRY(set_split(&r, err));
  TRY(set_flag(&r, "chi-zero", get(&r, "chi_discontinuity_at_0", NULL), true, err));
  TRY(set_corrections(&r, err));
  const airy_yaml *poni = get(&r, "poni", NULL);
  if (poni && poni->kind == AIRY_YAML_SCALAR)
    rc = set_files(&r, "poni", poni, err);
  else
    config->poni_map = poni ? poni : get(&r, "dist", NULL) ? r.root : NULL;
done:
  return rc;
}
