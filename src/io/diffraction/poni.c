#include "io/diffraction/poni.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/spelling.h"
#include "io/text/yaml_value.h"

enum { MOST_BYTES = 1 << 20 };

// The last item of this name in any case. NULL if there is none, or it is null.
static const airy_yaml *find(const airy_yaml *map, const char *key) {
  static const char *const nothing[] = {"None", "null", NULL};
  for (int64_t i = map ? map->count - 1 : -1; i >= 0; i--) {
    const airy_yaml *item = map->items[i];
    if (!strcasecmp(item->key, key))
      return item->null || airy_words_find(nothing, item->text) >= 0 ? NULL : item;
  }
  return NULL;
}

static const airy_yaml *either(const airy_yaml *first, const airy_yaml *second) {
  return first ? first : second;
}

static int read_numbers(const airy_yaml *map, airy_poni *poni, airy_err *err) {
  int rc;
  const struct {
    const char *key;
    double *value;
  } needed[] = {{"Poni1", &poni->poni1_m},
                {"Poni2", &poni->poni2_m},
                {"Rot1", &poni->rot1_rad},
                {"Rot2", &poni->rot2_rad},
                {"Rot3", &poni->rot3_rad}};
  const airy_yaml *distance = either(find(map, "Distance"), find(map, "dist"));
  NEED(distance, AIRY_EINPUT, "%s has no Distance; expected a pyFAI calibration", map->path);
  TRY(airy_yaml_positive(distance, &poni->distance_m, err));
  for (int i = 0; i < COUNT_OF(needed); i++) {
    NEED(find(map, needed[i].key), AIRY_EINPUT, "%s has no %s", map->path, needed[i].key);
    TRY(airy_yaml_number(find(map, needed[i].key), needed[i].value, err));
  }
  rc = airy_yaml_number(find(map, "Wavelength"), &poni->wavelength_m, err);
done:
  return rc;
}

// A calibration often names its spline or detector by a path of the machine where it was made.
static int locate_file(const airy_yaml *node, airy_pool *pool, const char **path, airy_err *err) {
  int rc;
  const char *base = node->text, *folder = airy_file_folder(node->path, pool);
  HAVE_MEMORY(folder);
  while (strpbrk(base, "/\\")) base = strpbrk(base, "/\\") + 1;
  PRINT(pool, *path, "%s%s", *node->text == '/' ? "" : folder, node->text);
  if (airy_file_exists(node->text) || airy_file_exists(*path)) {
    TRY_AT(node, airy_file_locate(node->text, node->path, pool, path, err));
    goto done;
  }
  PRINT(pool, *path, "%s%s", folder, base);
  NEED_AT(airy_file_exists(*path), node, "is '%s', but there is no such file, nor %s", node->text,
          *path);
done:
  return rc;
}

static const char *const config_keys[] = {"pixel1",      "pixel2", "max_shape", "splineFile",
                                          "orientation", "sensor", "filename",  NULL};

static int check_config(const airy_yaml *config, airy_err *err) {
  int rc;
  EXPECT(config->kind == AIRY_YAML_MAP, config, "a JSON object");
  for (int64_t i = 0; i < config->count; i++) {
    const airy_yaml *item = config->items[i];
    NEED_AT(item->null || airy_words_find(config_keys, item->key) >= 0, item,
            "is not supported; %s", airy_words_suggest(config_keys, item->key).text);
  }
done:
  return rc;
}

static int read_sensor(const airy_yaml *sensor, airy_calibration *calibration, airy_err *err) {
  static const char *const known[] = {"material", "thickness", NULL};
  int rc;
  TRY(airy_yaml_check_keys(sensor, known, NULL, err));
  TRY(airy_yaml_text(find(sensor, "material"), &calibration->sensor_material, err));
  const airy_yaml *thickness = find(sensor, "thickness");
  calibration->sensor_thickness_m = INFINITY;
  if (thickness && strcmp(thickness->text, "Infinity") != 0)
    rc = airy_yaml_positive(thickness, &calibration->sensor_thickness_m, err);
done:
  return rc;
}

// Its file describes it, so that it needs no name.
static int read_nexus_name(const airy_yaml *map, const airy_yaml *file, airy_pool *pool,
                           airy_calibration *calibration, airy_err *err) {
  int rc;
  airy_poni *poni = &calibration->poni;
  bool named = poni->detector && !strcasecmp(poni->detector, "NexusDetector");
  NEED(!named || (file && *file->text), AIRY_EINPUT,
       "%s: a NexusDetector needs its filename in Detector_config", map->path);
  if (!file) goto done;
  NEED_AT(named && !poni->spline_path, file, "%s", "needs Detector: NexusDetector, and no spline");
  poni->detector = NULL;
  rc = locate_file(file, pool, &calibration->nexus_path, err);
done:
  return rc;
}

int airy_poni_read_detector(const airy_yaml *map, airy_pool *pool, airy_calibration *calibration,
                            airy_err *err) {
  int rc;
  airy_poni *poni = &calibration->poni;
  const airy_yaml *config = find(map, "Detector_config");
  if (config && config->kind == AIRY_YAML_SCALAR)
    TRY(airy_yaml_parse(config->text, config, pool, &config, err));
  if (config) TRY(check_config(config, err));
  TRY(airy_yaml_text(find(map, "Detector"), &poni->detector, err));
  TRY(airy_yaml_positive(either(find(config, "pixel1"), find(map, "PixelSize1")), &poni->pixel1_m,
                         err));
  TRY(airy_yaml_positive(either(find(config, "pixel2"), find(map, "PixelSize2")), &poni->pixel2_m,
                         err));
  int64_t orientation = 0;
  TRY(airy_yaml_integer(find(config, "orientation"), &orientation, err));
  EXPECT(orientation >= 0 && orientation <= 4, find(config, "orientation"), "0 to 4");
  poni->orientation = (int)orientation;
  const airy_yaml *shape = find(config, "max_shape");
  if (shape)
    for (int axis = 0; axis < 2; axis++) {
      EXPECT(shape->kind == AIRY_YAML_LIST && shape->count == 2, shape, "[rows, columns]");
      TRY(airy_yaml_integer(shape->items[axis], &calibration->max_shape[axis], err));
      EXPECT(calibration->max_shape[axis] > 0, shape->items[axis], "a positive number");
    }
  const airy_yaml *spline = either(find(config, "splineFile"), find(map, "SplineFile"));
  if (spline && *spline->text) TRY(locate_file(spline, pool, &poni->spline_path, err));
  if (calibration->parallax && find(config, "sensor"))
    TRY(read_sensor(find(config, "sensor"), calibration, err));
  rc = read_nexus_name(map, find(config, "filename"), pool, calibration, err);
done:
  return rc;
}

static int read_keys(const airy_yaml *map, airy_pool *pool, airy_calibration *calibration,
                     airy_err *err) {
  int rc;
  double version = 1;
  *calibration = (airy_calibration){.source = map->path};
  TRY(airy_yaml_number(find(map, "poni_version"), &version, err));
  EXPECT(version == 1 || version == 2 || version == 2.1 || version == 3, find(map, "poni_version"),
         "1, 2, 2.1 or 3");
  TRY(read_numbers(map, &calibration->poni, err));
  TRY(airy_yaml_flag(find(map, "Parallax"), &calibration->parallax, err));
  rc = airy_poni_read_detector(map, pool, calibration, err);
done:
  return rc;
}

// Only after a number, as a path may hold a '#'.
static char *without_comment(char *value) {
  char *end;
  (void)strtod(value, &end);
  if (end != value && end[strspn(end, " \t")] == '#') *end = 0;
  return value;
}

static const char *const keys[] = {
    "poni_version", "Detector",   "Detector_config", "PixelSize1", "PixelSize2", "SplineFile",
    "Distance",     "dist",       "Poni1",           "Poni2",      "Rot1",       "Rot2",
    "Rot3",         "Wavelength", "Parallax",        NULL};

// Notes of other programs pass, as in pyFAI, but not what looks like a setting.
static int check_key(const airy_yaml *item, airy_err *err) {
  int rc = AIRY_OK;
  if (airy_words_find(keys, item->key) >= 0) goto done;
  NEED_AT(airy_words_find(config_keys, item->key) < 0 || !strcasecmp(item->key, "filename"), item,
          "%s", "belongs in Detector_config");
  airy_phrase advice = airy_words_suggest(keys, item->key);
  // A short word is near to anything, and a slip in one shows as a missing number.
  NEED_AT(strlen(item->key) < 7 || !strchr(advice.text, '?'), item, "is an unknown key; %s",
          advice.text);
done:
  return rc;
}

// pyFAI appends to a file. Version 1's keys for the detector are not repeated in a later version's
// calibration, yet end with it.
static void drop_stale_keys(airy_yaml *map) {
  static const char *const old[] = {"PixelSize1", "PixelSize2", "SplineFile", NULL};
  const airy_yaml *version = find(map, "poni_version");
  if (!version || !find(map, "Detector_config")) return;
  int64_t kept = 0;
  for (int64_t i = 0; i < map->count; i++)
    if (map->items[i]->line > version->line || airy_words_find(old, map->items[i]->key) < 0)
      map->items[kept++] = map->items[i];
  map->count = kept;
}

// The lines are not YAML: keys may repeat, and values are raw text.
int airy_poni_read(const char *path, airy_pool *pool, airy_calibration *calibration,
                   airy_err *err) {
  int rc;
  char *text, *rest;
  airy_yaml *map, *item;
  TRY(airy_file_read_text(path, MOST_BYTES, pool, &text, err));
  PRINT(pool, rest, "%s", text);
  ALLOC(pool, map, 1);
  *map = (airy_yaml){.kind = AIRY_YAML_MAP, .path = path};
  map->items = airy_pool_alloc(pool, (int64_t)strlen(text) / 2 + 1, sizeof(airy_yaml *));
  HAVE_MEMORY(map->items);
  const char *ending = strchr(text, '\n') ? "\n" : "\r";
  for (int64_t number = 1; rest; number++) {
    char *line = airy_text_trim(strsep(&rest, ending));
    char *colon = strchr(line, ':');
    if (*line == '#' || !colon) continue;
    *colon = 0;
    ALLOC(pool, item, 1);
    *item = (airy_yaml){.path = path, .line = number, .parent = map, .tag = ""};
    item->key = airy_text_trim(line);
    item->text = airy_text_trim(without_comment(colon + 1));
    item->null = !*item->text;
    TRY(check_key(item, err));
    map->items[map->count++] = item;
  }
  drop_stale_keys(map);
  TRY(read_keys(map, pool, calibration, err));
  airy_text_repair(text);
  calibration->text = text;
done:
  return rc;
}

int airy_poni_from_map(const airy_yaml *map, airy_pool *pool, airy_calibration *calibration,
                       airy_err *err) {
  int rc;
  const airy_poni *poni = &calibration->poni;
  const char *config = "", *wavelength = "";
  EXPECT(map->kind == AIRY_YAML_MAP, map, "a calibration");
  for (int64_t i = 0; i < map->count; i++) {
    const airy_yaml *item = map->items[i];
    const char *meant = airy_misspelt_word(keys, item->key);
    NEED_AT(!meant || airy_words_find(keys, item->key) >= 0 || find(map, meant), item,
            "is an unknown key; did you mean '%s'?", meant);
  }
  TRY(read_keys(map, pool, calibration, err));
  if (poni->pixel1_m && poni->pixel2_m)
    PRINT(pool, config, ", \"pixel1\": %.15g, \"pixel2\": %.15g", poni->pixel1_m, poni->pixel2_m);
  if (*calibration->max_shape)
    PRINT(pool, config, "%s, \"max_shape\": [%.0f, %.0f]", config,
          (double)calibration->max_shape[0], (double)calibration->max_shape[1]);
  if (poni->spline_path && !strpbrk(poni->spline_path, "\"\\\n"))
    PRINT(pool, config, "%s, \"splineFile\": \"%s\"", config, poni->spline_path);
  if (calibration->nexus_path && !strpbrk(calibration->nexus_path, "\"\\\n"))
    PRINT(pool, config, "%s, \"filename\": \"%s\"", config, calibration->nexus_path);
  if (calibration->sensor_material)
    PRINT(pool, config, "%s, \"sensor\": {\"material\": \"%s\", \"thickness\": %s}", config,
          calibration->sensor_material,
          isinf(calibration->sensor_thickness_m)
              ? "null"
              : airy_text_print("%.15g", calibration->sensor_thickness_m).text);
  if (poni->wavelength_m) PRINT(pool, wavelength, "Wavelength: %.17g\n", poni->wavelength_m);
  const char *unnamed = calibration->nexus_path ? "NexusDetector" : "Detector";
  PRINT(pool, calibration->text,
        "poni_version: %s\nDetector: %s\nDetector_config: {\"orientation\": %d%s}\n"
        "Distance: %.17g\nPoni1: %.17g\nPoni2: %.17g\nRot1: %.17g\nRot2: %.17g\nRot3: %.17g\n%s%s",
        calibration->parallax ? "3" : "2.1", poni->detector ? poni->detector : unnamed,
        poni->orientation ? poni->orientation : 3, config, poni->distance_m, poni->poni1_m,
        poni->poni2_m, poni->rot1_rad, poni->rot2_rad, poni->rot3_rad, wavelength,
        calibration->parallax ? "Parallax: True\n" : "");
done:
  return rc;
}
