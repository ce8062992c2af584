#include "io/diffraction/goniometer.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <muParserDLL.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/yaml_value.h"

enum { MOST_BYTES = 1 << 20, MOST_FORMULA_BYTES = 4096, MOST_NAMES = 1024 };

static int need_list(const airy_yaml *map, const char *key, const airy_yaml **list, airy_err *err) {
  int rc;
  TRY(airy_yaml_need(map, key, list, err));
  EXPECT((*list)->kind == AIRY_YAML_LIST && (*list)->count <= MOST_NAMES, *list,
         "a list of up to 1024");
done:
  return rc;
}

static int read_transformation(const airy_yaml *map, airy_goniometer *g, airy_err *err) {
  static const char *const keys[AIRY_GONIOMETER_FORMULAS] = {
      "dist_expr", "poni1_expr", "poni2_expr", "rot1_expr", "rot2_expr", "rot3_expr"};
  int rc;
  EXPECT(map->kind == AIRY_YAML_MAP, map, "a GeometryTransformation");
  const airy_yaml *wavelength = airy_yaml_get(map, "wavelength_expr");
  NEED_AT(!wavelength, wavelength, "%s",
          "is not supported; expected one wavelength for all frames");
  TRY(need_list(map, "param_names", &g->parameter_names, err));
  TRY(need_list(map, "pos_names", &g->motors, err));
  for (int i = 0; i < AIRY_GONIOMETER_FORMULAS; i++)
    TRY(airy_yaml_need(map, keys[i], &g->formula[i], err));
  g->constants = airy_yaml_get(map, "constants");
  EXPECT(
      !g->constants || (g->constants->kind == AIRY_YAML_MAP && g->constants->count <= MOST_NAMES),
      g->constants, "up to 1024 names with their numbers");
done:
  return rc;
}

int airy_goniometer_read(const char *path, airy_pool *pool, airy_goniometer *g, airy_err *err) {
  int rc;
  const airy_yaml *root, *content, *transformation;
  char *text;
  *g = (airy_goniometer){.calibration.source = path};
  airy_poni *poni = &g->calibration.poni;
  TRY(airy_file_read_text(path, MOST_BYTES, pool, &text, err));
  TRY(airy_yaml_read(path, pool, &root, err));
  EXPECT(root->kind == AIRY_YAML_MAP, root, "what pyFAI's Goniometer.save writes");
  TRY(airy_yaml_need(root, "content", &content, err));
  EXPECT(airy_text_ends_with(content->text, "v1.1") || airy_text_ends_with(content->text, "v2"),
         content, "Goniometer calibration v1.1 or v2");
  TRY(airy_poni_read_detector(root, pool, &g->calibration, err));
  TRY(airy_yaml_positive(airy_yaml_get(root, "pixel1"), &poni->pixel1_m, err));
  TRY(airy_yaml_positive(airy_yaml_get(root, "pixel2"), &poni->pixel2_m, err));
  TRY(airy_yaml_number(airy_yaml_get(root, "wavelength"), &poni->wavelength_m, err));
  TRY(airy_yaml_need(root, "trans_function", &transformation, err));
  TRY(read_transformation(transformation, g, err));
  TRY(need_list(root, "param", &g->parameters, err));
  NEED_AT(g->parameters->count == g->parameter_names->count, g->parameters,
          "has %" PRId64 " numbers, but param_names has %" PRId64, g->parameters->count,
          g->parameter_names->count);
  airy_text_repair(text);
  g->calibration.text = text;
done:
  return rc;
}

// From numexpr's syntax to muparser's. Their other operators differ, or would assign.
static int translate(const airy_yaml *formula, airy_pool *pool, char **text, airy_err *err) {
  int rc;
  EXPECT(*formula->text && strlen(formula->text) <= MOST_FORMULA_BYTES, formula,
         "a formula of up to 4 KiB");
  ALLOC(pool, *text, (int64_t)strlen(formula->text) + 1);
  char *to = *text;
  for (const char *c = formula->text; *c; c++) {
    EXPECT(isalnum((unsigned char)*c) || strchr("_.+-*/(), \t\n", *c), formula,
           "numbers, names and functions, with + - * / and **");
    bool is_power = c[0] == '*' && c[1] == '*';
    if (*c == '(') // muparser wants it next to a function's name
      while (to > *text && isspace((unsigned char)to[-1])) to--;
    *to++ = (char)(is_power ? '^' : *c);
    c += is_power;
  }
done:
  return rc;
}

static int check_parser(muParserHandle_t parser, const airy_yaml *node, airy_err *err) {
  if (!mupError(parser)) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s is %s: %s", airy_yaml_place(node).text, airy_yaml_show(node).text,
                 mupGetErrorMsg(parser));
}

static void define_functions(muParserHandle_t parser) {
  static const struct {
    const char *name;
    double (*function)(double);
  } functions[] = {{"arcsin", asin}, {"arccos", acos}, {"arctan", atan}, {"log", log}};
  for (int i = 0; i < COUNT_OF(functions); i++)
    mupDefineFun1(parser, functions[i].name, functions[i].function, true);
  mupDefineFun2(parser, "arctan2", atan2, true);
}

// `number` is NULL for a motor.
static int define(muParserHandle_t parser, const char *name, const airy_yaml *place,
                  const airy_yaml *number, double *value, airy_err *err) {
  int rc = airy_yaml_number(number, value, err);
  if (rc) return rc;
  mupDefineVar(parser, name, value);
  return check_parser(parser, place, err);
}

// As in pyFAI, a later name takes the place of an earlier one. *motors is where theirs go.
static int define_names(muParserHandle_t parser, const airy_goniometer *g, airy_pool *pool,
                        double **motors, airy_err *err) {
  int rc;
  int64_t constants = g->constants ? g->constants->count : 0;
  double *value;
  ALLOC(pool, value, 1 + constants + g->parameters->count + g->motors->count);
  *value = AIRY_PI;
  mupDefineVar(parser, "pi", value++);
  for (int64_t i = 0; i < constants; i++) {
    const airy_yaml *item = g->constants->items[i];
    TRY(define(parser, item->key, item, item, value++, err));
  }
  for (int64_t i = 0; i < g->parameters->count; i++) {
    const airy_yaml *name = g->parameter_names->items[i];
    TRY(define(parser, name->text, name, g->parameters->items[i], value++, err));
  }
  *motors = value;
  for (int64_t i = 0; i < g->motors->count; i++)
    TRY(define(parser, g->motors->items[i]->text, g->motors->items[i], NULL, value++, err));
done:
  return rc;
}

int airy_goniometer_evaluate(const airy_goniometer *g, int formula, const double *const *positions,
                             int64_t count, double *values, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const airy_yaml *node = g->formula[formula];
  muParserHandle_t parser = mupCreate(muBASETYPE_FLOAT);
  char *text;
  double *motors;
  HAVE_MEMORY(parser);
  TRY(translate(node, &pool, &text, err));
  define_functions(parser);
  TRY(define_names(parser, g, &pool, &motors, err));
  mupSetExpr(parser, text);
  TRY(check_parser(parser, node, err));
  for (int64_t i = 0; i < count; i++) {
    int results = 0;
    for (int64_t motor = 0; motor < g->motors->count; motor++) motors[motor] = positions[motor][i];
    const double *result = mupEvalMulti(parser, &results);
    TRY(check_parser(parser, node, err));
    EXPECT(results == 1, node, "one formula");
    values[i] = *result;
  }
done:
  if (parser) mupRelease(parser);
  airy_pool_free(&pool);
  return rc;
}
