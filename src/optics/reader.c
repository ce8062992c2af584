#include "optics/reader.h"

#include <stdio.h>

enum { MOST_IN_A_RANGE = 10000000 };

static bool applies(const airy_optics_change *change, const airy_yaml *map) {
  const airy_yaml *name = airy_yaml_get(map, "name");
  return change->name ? name && !strcmp(name->text, change->name) : !map->parent;
}

const airy_yaml *airy_optics_get(airy_optics_reader *r, const airy_yaml *map, const char *key) {
  for (airy_optics_change *change = r->change; change < r->change + r->changes; change++)
    if (!strcmp(change->key, key) && applies(change, map)) {
      r->changed = change->used = true;
      return change->value->null ? NULL : change->value;
    }
  return airy_yaml_get(map, key);
}

int airy_optics_check_keys(airy_optics_reader *r, const airy_yaml *map, const char *const *known,
                           const char *const *unsupported, airy_err *err) {
  int rc;
  TRY(airy_yaml_check_keys(map, known, unsupported, err));
  for (const airy_optics_change *change = r->change; change < r->change + r->changes; change++)
    if (applies(change, map))
      NEED_AT(airy_words_find(known, change->key) >= 0, change->value, "sweeps an unknown key; %s",
              airy_words_suggest(known, change->key).text);
done:
  return rc;
}

double airy_optics_unit(const char *name, airy_optics_dimension measure) {
  static const airy_unit lengths[] = {{"m", 1},
                                      {"meter", 1},
                                      {"metre", 1},
                                      {"km", 1e3},
                                      {"cm", 1e-2},
                                      {"mm", 1e-3},
                                      {"millimeter", 1e-3},
                                      {"millimetre", 1e-3},
                                      {"um", 1e-6},
                                      {"µm", 1e-6},
                                      {"μm", 1e-6},
                                      {"micron", 1e-6},
                                      {"micrometer", 1e-6},
                                      {"micrometre", 1e-6},
                                      {"nm", 1e-9},
                                      {"nanometer", 1e-9},
                                      {"nanometre", 1e-9},
                                      {"Angstrom", 1e-10},
                                      {"Å", 1e-10},
                                      {0}};
  static const airy_unit arcseconds[] = {{"arcsec", 1},
                                         {"arcsecond", 1},
                                         {"mas", 1e-3},
                                         {"arcmin", 60},
                                         {"arcminute", 60},
                                         {"deg", 3600},
                                         {"degree", 3600},
                                         {"°", 3600},
                                         {"rad", 1 / AIRY_OPTICS_ARCSEC},
                                         {"radian", 1 / AIRY_OPTICS_ARCSEC},
                                         {"mrad", 1e-3 / AIRY_OPTICS_ARCSEC},
                                         {"urad", 1e-6 / AIRY_OPTICS_ARCSEC},
                                         {"µrad", 1e-6 / AIRY_OPTICS_ARCSEC},
                                         {"μrad", 1e-6 / AIRY_OPTICS_ARCSEC},
                                         {0}};
  static const airy_unit per_length[] = {{"1/m", 1}, {"/m", 1}, {"1/mm", 1e3}, {"/mm", 1e3}, {0}};
  static const airy_unit per_angle[] = {{"1/arcsec", 1}, {"/arcsec", 1}, {0}};
  static const airy_unit *const units[] = {NULL,       lengths,    arcseconds,
                                           arcseconds, per_length, per_angle};
  airy_phrase copy;
  snprintf(copy.text, sizeof copy.text, "%s", name);
  char *slash = strrchr(copy.text, '/'); // astropy prints pixel scales as "0.04 arcsec / pix"
  if (slash && airy_words_find(WORDS("pix", "pixel", "px"), airy_text_trim(slash + 1)) >= 0)
    *slash = 0;
  char *unit = airy_text_trim(copy.text);
  size_t length = strlen(unit);
  if (length > 3 && !airy_unit_factor(units[measure], unit) && airy_text_ends_with(unit, "s"))
    unit[length - 1] = 0;
  return airy_unit_factor(units[measure], unit);
}

bool airy_optics_parse_quantity(const char *text, airy_optics_dimension measure, double *value) {
  if (measure == AIRY_OPTICS_PLAIN) return airy_text_number(text, value) && isfinite(*value);
  if (measure == AIRY_OPTICS_RADIANS && airy_text_quantity(text, airy_angle_units, value))
    return true;
  const char *unit = airy_text_leading_number(text, value);
  double factor = unit ? airy_optics_unit(unit, measure) : 0;
  *value *= factor;
  if (measure == AIRY_OPTICS_RADIANS) *value *= AIRY_OPTICS_ARCSEC;
  return factor > 0 && isfinite(*value);
}

int airy_optics_quantity(const airy_yaml *node, airy_optics_dimension measure, double *value,
                         airy_err *err) {
  static const char *const expected[] = {
      "a number",
      "a length with its unit: m, cm, mm, um or nm",
      "an angle with its unit: deg, rad, urad, arcmin, arcsec or mas",
      "an angle with its unit: arcsec, mas, arcmin, deg, rad or urad",
      "a number in 1/m",
      "a number in 1/arcsec"};
  int rc = AIRY_OK;
  if (node) EXPECT(airy_optics_parse_quantity(node->text, measure, value), node, expected[measure]);
done:
  return rc;
}

int airy_optics_range_count(const airy_yaml *range, int64_t *count, airy_err *err) {
  int rc;
  const airy_yaml *node;
  TRY(airy_yaml_check_keys(range, WORDS("start", "stop", "count"), NULL, err));
  TRY(airy_yaml_need(range, "start", &node, err));
  TRY(airy_yaml_need(range, "stop", &node, err));
  TRY(airy_yaml_need(range, "count", &node, err));
  TRY(airy_yaml_integer(node, count, err));
  EXPECT(*count >= 1 && *count <= MOST_IN_A_RANGE, node, "1 to 10000000");
done:
  return rc;
}

int airy_optics_quantities(const airy_yaml *node, airy_optics_dimension measure, airy_pool *pool,
                           airy_optics_numbers_list *list, airy_err *err) {
  int rc = AIRY_OK;
  double start = 0, stop = 0;
  if (!node) goto done;
  list->count = node->kind == AIRY_YAML_LIST ? node->count : 1;
  if (node->kind == AIRY_YAML_MAP) {
    TRY(airy_optics_range_count(node, &list->count, err));
    TRY(airy_optics_quantity(airy_yaml_get(node, "start"), measure, &start, err));
    TRY(airy_optics_quantity(airy_yaml_get(node, "stop"), measure, &stop, err));
  }
  ALLOC(pool, list->at, list->count);
  for (int64_t i = 0; i < list->count; i++) {
    list->at[i] = start + (stop - start) * (double)i / (double)airy_max(list->count - 1, 1);
    if (node->kind != AIRY_YAML_MAP)
      TRY(airy_optics_quantity(node->count ? node->items[i] : node, measure, &list->at[i], err));
  }
done:
  return rc;
}
