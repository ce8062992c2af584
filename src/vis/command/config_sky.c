// The obsparam file's `sources`.
#include <glob.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/file.h"
#include "vis/command/observation.h"

static int read_cuts(const airy_yaml *sources, airy_vis_sky_cuts *cuts, airy_err *err) {
  static const char *const rules[] = {"any", "all", NULL};
  static const airy_vis_nan_rule meanings[] = {AIRY_VIS_DROP_ANY_NAN, AIRY_VIS_DROP_ALL_NAN};
  int rc, rule = -1;
  const airy_yaml *min = airy_yaml_get(sources, "min_flux"),
                  *max = airy_yaml_get(sources, "max_flux");
  *cuts = (airy_vis_sky_cuts){.has_min = min, .has_max = max};
  TRY(airy_yaml_number(min, &cuts->min_jy, err));
  TRY(airy_yaml_number(max, &cuts->max_jy, err));
  TRY(airy_yaml_flag(airy_yaml_get(sources, "non_negative"), &cuts->non_negative, err));
  TRY(airy_yaml_choice(airy_yaml_get(sources, "non_nan"), rules, &rule, err));
  cuts->nan_rule = rule < 0 ? AIRY_VIS_KEEP_NAN : meanings[rule];
done:
  return rc;
}

static int read_gleam(airy_vis_obsparam *r, const airy_yaml *sources, const char *path,
                      airy_catalog *catalog, airy_err *err) {
  static const char *const names[] = {"subband", "flat", "spectral_index", NULL};
  static const airy_spectrum spectra[] = {AIRY_SPECTRUM_SUBBAND, AIRY_SPECTRUM_FLAT,
                                          AIRY_SPECTRUM_POWER_LAW};
  int kind = 0, rc = airy_yaml_choice(airy_yaml_get(sources, "spectral_type"), names, &kind, err);
  return rc ? rc : airy_catalog_read_gleam(path, spectra[kind], &r->scratch, catalog, err);
}

// Beside the file that names it, whose folder is no pattern.
static int match_beside(airy_vis_obsparam *r, const airy_yaml *node, glob_t *found, airy_err *err) {
  int rc;
  const char *folder = airy_file_folder(node->path, &r->scratch);
  char *pattern;
  HAVE_MEMORY(folder);
  ALLOC(&r->scratch, pattern, (int64_t)(2 * strlen(folder) + strlen(node->text) + 1));
  char *end = pattern;
  for (; *folder; *end++ = *folder++)
    if (strchr("*?[]{}\\", *folder)) *end++ = '\\';
  stpcpy(end, node->text);
  glob(pattern, GLOB_BRACE, NULL, found);
done:
  return rc;
}

// As airy_file_locate does for one name.
static int match_pattern(airy_vis_obsparam *r, const airy_yaml *node, glob_t *found,
                         airy_err *err) {
  int rc = AIRY_OK;
  glob_t beside = {0};
  if (glob(node->text, GLOB_BRACE, NULL, found) == GLOB_NOMATCH && *node->text != '/') {
    globfree(found);
    TRY(match_beside(r, node, found, err));
  } else if (*node->text != '/') {
    TRY(match_beside(r, node, &beside, err));
  }
  NEED_AT(!beside.gl_pathc || beside.gl_pathc == found->gl_pathc, node,
          "is '%s', which matches %zu files in the working folder and %zu beside %s; give an "
          "absolute path, or run from another folder",
          node->text, found->gl_pathc, beside.gl_pathc, node->path);
  for (size_t i = 0; i < beside.gl_pathc; i++)
    TRY_AT(node, airy_file_check_twins(found->gl_pathv[i], beside.gl_pathv[i], err));
  NEED_AT(found->gl_pathc, node, "is '%s', which matches no file, as given or beside %s",
          node->text, node->path);
done:
  globfree(&beside);
  return rc;
}

// Rank 0 opens each file for its frequency.
static int find_bands(airy_vis_obsparam *r, const airy_yaml *node, const glob_t *found, double **hz,
                      airy_err *err) {
  int rc;
  airy_lockstep *step = &r->inputs->step;
  int64_t count = (int64_t)found->gl_pathc;
  TRY(airy_lockstep_share(step, AIRY_OK, &count, sizeof count, err));
  NEED_AT(count == (int64_t)found->gl_pathc, node, "%s", "matches other files on other ranks");
  ALLOC(&r->scratch, *hz, count);
  if (airy_lockstep_leads(step))
    for (int64_t i = 0; i < count; i++)
      TRY_AT(node, airy_catalog_lone_band_hz(found->gl_pathv[i], *hz + i, err));
  rc = airy_lockstep_share(step, AIRY_OK, *hz, count * (int64_t)sizeof **hz, err);
done:
  return rc;
}

// Each channel takes the one file that holds it. The others are left alone.
static int read_series(airy_vis_obsparam *r, const airy_yaml *node, airy_catalog *catalog,
                       airy_err *err) {
  int rc;
  glob_t found = {0};
  const airy_vis_model *model = r->model;
  const char **paths;
  double *hz;
  ALLOC(r->pool, paths, model->channels);
  TRY(match_pattern(r, node, &found, err));
  TRY(find_bands(r, node, &found, &hz, err));
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i];
    for (int64_t c = 0; c < model->channels; c++) {
      if (!(fabs(model->frequency_hz[c] - hz[i]) <= AIRY_VIS_SAME_FREQUENCY_HZ)) continue;
      NEED_AT(!paths[c], node, "matches %s and %s, which both hold %.10g Hz", paths[c], path,
              hz[i]);
      PRINT(r->pool, paths[c], "%s", path);
    }
  }
  for (int64_t c = 0; c < model->channels; c++) {
    NEED_AT(paths[c], node, "is '%s', but none of its %zu files holds the channel freq = %.10g Hz",
            node->text, found.gl_pathc, model->frequency_hz[c]);
    TRY(airy_inputs_add_bulk(r->inputs, paths[c], err));
  }
  *catalog = (airy_catalog){.path = paths[0], .band_path = paths};
  if (airy_lockstep_leads(&r->inputs->step))
    rc = airy_catalog_read_series(paths, model->frequency_hz, model->channels, &r->scratch, catalog,
                                  err);
done:
  globfree(&found);
  return rc;
}

static int read_file(airy_vis_obsparam *r, const airy_yaml *sources, const char *path,
                     airy_catalog *catalog, airy_err *err) {
  catalog->path = path;
  if (!airy_lockstep_leads(&r->inputs->step)) return AIRY_OK;
  if (airy_text_ends_with(path, ".vot") || airy_text_ends_with(path, ".xml"))
    return read_gleam(r, sources, path, catalog, err);
  return airy_catalog_read(path, &r->scratch, catalog, err);
}

static int check_components(const airy_vis_obsparam *r, const airy_yaml *sources,
                            const airy_catalog *catalog, airy_err *err) {
  int rc;
  bool skips = false;
  TRY(airy_yaml_flag(airy_yaml_get(sources, "skip_unsupported"), &skips, err));
  if (catalog->first_relative_line)
    airy_warn(r->log,
              "%s:%" PRId64
              ": OrientationIsAbsolute is false, but each Gaussian's angle is taken from its own "
              "north; the two agree near the centre of the image that the model came from",
              catalog->path, catalog->first_relative_line);
  if (!catalog->shapelets && !catalog->flux_lists) goto done;
  airy_phrase count =
      airy_text_print("%s and %s", airy_text_count(catalog->shapelets, "shapelet").text,
                      airy_text_count(catalog->flux_lists, "flux list").text);
  NEED(skips, AIRY_EINPUT,
       "%s has %s, which are not supported; 'skip_unsupported: true' under sources drops them",
       catalog->path, count.text);
  airy_warn(r->log, "%s: %s are dropped", catalog->path, count.text);
done:
  return rc;
}

static int check_name(const airy_yaml *node, airy_err *err) {
  int rc;
  const char *name = node ? node->text : "";
  NEED_AT(strcmp(name, "mock") != 0, node,
          "is '%s', but mock catalogues are not supported; "
          "write one with pyuvsim, and give its file",
          name);
  NEED_AT(!airy_text_ends_with(name, ".sav"), node,
          "is '%s', but FHD catalogues are not supported; convert it to skyh5 with pyradiosky",
          name);
done:
  return rc;
}

static int read_catalog(airy_vis_obsparam *r, const airy_yaml *sources, const airy_yaml *node,
                        airy_catalog *catalog, airy_err *err) {
  int rc;
  const char *path;
  TRY(check_name(node, err));
  rc = airy_vis_obsparam_file(r, node, &path, err);
  if (!rc)
    rc = read_file(r, sources, path, catalog, err);
  else if (rc == AIRY_EINPUT && strpbrk(node->text, "*?[{") && !strstr(node->text, "://"))
    rc = read_series(r, node, catalog, err);
  if (rc) goto done;
  TRY(airy_catalog_share(&r->inputs->step, &r->scratch, catalog, err));
  TRY(check_components(r, sources, catalog, err));
  if (catalog->image.columns && airy_catalog_is_streamed(catalog))
    COPY(r->pool, catalog->pixel, catalog->pixel, catalog->sources);
done:
  return rc;
}

int airy_vis_obsparam_sources(airy_vis_obsparam *r, const airy_yaml *sources,
                              airy_vis_sky_cuts *cuts, airy_err *err) {
  static const char *const keys[] = {
      "catalog",       "min_flux", "max_flux",       "non_negative",     "non_nan",
      "spectral_type", "filetype", "horizon_buffer", "skip_unsupported", NULL};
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
  const airy_yaml *node = airy_yaml_get(sources, "catalog");
  airy_vis_observation *observation = r->observation;
  TRY(check_name(node, err));
  TRY(airy_yaml_check_keys(sources, keys, unsupported, err));
  TRY(airy_yaml_need(sources, "catalog", &node, err));
  TRY(read_cuts(sources, cuts, err));
  bool is_list = node->kind == AIRY_YAML_LIST;
  int64_t count = is_list ? node->count : 1;
  NEED_AT(count, node, "%s", "is an empty list, expected one or more files");
  ALLOC(r->pool, observation->catalog, count);
  observation->catalogs = count;
  for (int64_t i = 0; i < count; i++)
    TRY(read_catalog(r, sources, is_list ? node->items[i] : node, &observation->catalog[i], err));
done:
  return rc;
}
