#include "optics/sweep.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_POINTS = 100000000 };

static int read_key(const airy_yaml *values, airy_pool *pool, airy_optics_sweep_key *key,
                    airy_err *err) {
  int rc;
  const char *dot = strrchr(values->key, '.');
  *key = (airy_optics_sweep_key){
      .values = values, .key = dot ? dot + 1 : values->key, .count = values->count};
  EXPECT(values->kind != AIRY_YAML_SCALAR && values->count, values,
         "a list of values, or {start, stop, count}");
  if (dot) PRINT(pool, key->name, "%.*s", (int)(dot - values->key), values->key);
  if (values->kind == AIRY_YAML_MAP) TRY(airy_optics_range_count(values, &key->count, err));
done:
  return rc;
}

int airy_optics_sweep_read(const airy_yaml *root, airy_pool *pool, airy_optics_sweep *sweep,
                           airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *axes = airy_yaml_get(root, "sweep");
  *sweep = (airy_optics_sweep){.points = 1};
  if (!axes) goto done;
  EXPECT(axes->kind == AIRY_YAML_LIST, axes, "a list of axes");
  int64_t keys = 0;
  for (int64_t a = 0; a < axes->count; a++) keys += axes->items[a]->count;
  NEED_AT(keys < 1000, axes, "%s", "has over 999 keys");
  ALLOC(pool, sweep->key, keys);
  for (int64_t a = 0; a < axes->count; a++) {
    const airy_yaml *axis = axes->items[a];
    airy_optics_sweep_key *first = sweep->key + sweep->keys;
    EXPECT(axis->kind == AIRY_YAML_MAP && axis->count, axis,
           "an axis, such as 'NAME.key: [values]'");
    for (airy_optics_sweep_key *key = first; key < first + axis->count; key++, sweep->keys++) {
      TRY(read_key(axis->items[key - first], pool, key, err));
      NEED_AT(key->count == first->count, key->values,
              "has %" PRId64 " values, expected %" PRId64 " like %s on its axis", key->count,
              first->count, first->values->key);
      for (const airy_optics_sweep_key *earlier = sweep->key; earlier < first; earlier++)
        NEED_AT(strcmp(earlier->values->key, key->values->key) != 0, key->values, "%s",
                "is on two axes");
      key->stride = 1;
    }
    sweep->points *= first->count;
    NEED_AT(sweep->points <= MOST_POINTS, axes, "has over %d points", MOST_POINTS);
    for (airy_optics_sweep_key *earlier = sweep->key; earlier < first; earlier++)
      earlier->stride *= first->count;
  }
done:
  return rc;
}

// The first measure that the text is a quantity of, or AIRY_OPTICS_MEASURES.
static airy_optics_dimension measure_of(const char *text) {
  airy_optics_dimension measure = AIRY_OPTICS_PLAIN;
  while (measure < AIRY_OPTICS_MEASURES && !airy_optics_parse_quantity(text, measure, &(double){0}))
    measure++;
  return measure;
}

// A range's values are written in the unit of its start.
static int value_at(const airy_optics_sweep_key *key, int64_t index, airy_pool *pool,
                    const airy_yaml **value, airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *start = airy_yaml_get(key->values, "start");
  if (!start) {
    *value = key->values->items[index];
    goto done;
  }
  const char *one;
  airy_yaml *node;
  double first, last = 0, factor = 1;
  const char *unit = airy_text_leading_number(start->text, &first);
  airy_optics_dimension measure = measure_of(start->text);
  EXPECT(unit && measure < AIRY_OPTICS_MEASURES, start, "a number, or a quantity with its unit");
  PRINT(pool, one, "1%s", unit);
  airy_optics_parse_quantity(one, measure, &factor);
  TRY(airy_optics_quantity(airy_yaml_get(key->values, "stop"), measure, &last, err));
  COPY(pool, node, key->values, 1);
  node->kind = AIRY_YAML_SCALAR;
  node->count = 0;
  PRINT(pool, node->text, "%.15g%s",
        first + (last / factor - first) * (double)index / (double)airy_max(key->count - 1, 1),
        unit);
  *value = node;
done:
  return rc;
}

int airy_optics_sweep_point(const airy_optics_sweep *sweep, int64_t point, airy_optics_reader *r,
                            airy_err *err) {
  int rc;
  r->changes = sweep->keys;
  ALLOC(r->pool, r->change, sweep->keys);
  for (int i = 0; i < sweep->keys; i++) {
    const airy_optics_sweep_key *key = &sweep->key[i];
    r->change[i] = (airy_optics_change){.name = key->name, .key = key->key};
    TRY(value_at(key, point / key->stride % key->count, r->pool, &r->change[i].value, err));
  }
done:
  return rc;
}

static void print_value(FILE *out, const airy_yaml *node) {
  bool map = node->kind == AIRY_YAML_MAP;
  fputs(node->kind == AIRY_YAML_SCALAR ? node->text : map ? "{" : "[", out);
  for (int64_t i = 0; i < node->count; i++) {
    fprintf(out, "%s%s%s", i ? ", " : "", map ? node->items[i]->key : "", map ? ": " : "");
    print_value(out, node->items[i]);
  }
  if (node->kind != AIRY_YAML_SCALAR) fputs(map ? "}" : "]", out);
}

// NULL if memory is short.
static const char *as_text(const airy_yaml *node, airy_pool *pool) {
  char *text = NULL;
  FILE *out = open_memstream(&text, &(size_t){0});
  if (!out) return NULL;
  print_value(out, node);
  const char *copy = fclose(out) ? NULL : airy_pool_printf(pool, "%s", text);
  free(text);
  return copy;
}

// Lists are padded with zeros. False if some value is not of the measure.
static bool as_numbers(const airy_yaml *node, airy_optics_dimension measure, double factor,
                       double *numbers) {
  bool sound = node->kind != AIRY_YAML_MAP && measure < AIRY_OPTICS_MEASURES;
  for (int64_t i = 0; sound && i < (node->kind == AIRY_YAML_LIST ? node->count : 1); i++) {
    sound = airy_optics_parse_quantity((node->count ? node->items[i] : node)->text, measure,
                                       &numbers[i]);
    numbers[i] *= factor;
  }
  return sound;
}

int airy_optics_sweep_column(const airy_optics_sweep *sweep, int index, airy_pool *pool,
                             airy_column *column, airy_err *err) {
  static const char *const units[AIRY_OPTICS_MEASURES + 1] = {"",    "m",        "deg", "arcsec",
                                                              "m-1", "arcsec-1", ""};
  int rc;
  const airy_optics_sweep_key *key = &sweep->key[index];
  const airy_yaml *(*value)[1];
  double *numbers;
  *column = (airy_column){.name = key->values->key, .width = 1};
  ALLOC(pool, value, key->count);
  for (int64_t i = 0; i < key->count; i++) {
    TRY(value_at(key, i, pool, value[i], err));
    column->width = airy_max(column->width, (*value[i])->count);
  }
  airy_optics_dimension measure =
      measure_of(((*value[0])->count ? (*value[0])->items[0] : *value[0])->text);
  bool turns =
           strstr(key->key, "theta") || strstr(key->key, "angle") || strstr(key->key, "rotation"),
       numeric = true;
  if (measure == AIRY_OPTICS_RADIANS && !turns) measure = AIRY_OPTICS_ARCSECONDS;
  ALLOC(pool, numbers, airy_times(sweep->points, column->width));
  for (int64_t point = 0; numeric && point < sweep->points; point++)
    numeric = as_numbers(*value[point / key->stride % key->count], measure,
                         measure == AIRY_OPTICS_RADIANS ? 1 / AIRY_DEGREE : 1,
                         numbers + point * column->width);
  column->numbers = numbers;
  column->unit = numeric ? units[measure] : "";
  if (numeric) goto done;
  ALLOC(pool, column->texts, sweep->points);
  for (int64_t point = 0; point < sweep->points; point++)
    HAVE_MEMORY(column->texts[point] = as_text(*value[point / key->stride % key->count], pool));
done:
  return rc;
}
