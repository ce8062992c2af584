#include "image/chain.h"

#include <ctype.h>
#include <float.h>
#include <string.h>

#include "io/file.h"
#include "io/text/yaml_value.h"
#include "num/finite.h"

static int begin(airy_image_entries *entries, const char *name, airy_pool *pool,
                 airy_image_entry **entry, airy_err *err) {
  static const airy_image_op *const tables[] = {
      airy_image_filter_ops,   airy_image_convolve_ops,   airy_image_point_ops,
      airy_image_geometry_ops, airy_image_threshold_ops,  airy_image_label_ops,
      airy_image_measure_ops,  airy_image_deconvolve_ops, NULL};
  int rc, count = 0;
  const airy_image_op *ops[64];
  const char *names[64] = {0};
  for (int i = 0; tables[i]; i++)
    for (const airy_image_op *op = tables[i]; op->name; op++) {
      names[count] = op->name;
      ops[count++] = op;
    }
  int found = airy_words_find(names, name);
  NEED(found >= 0, AIRY_EINPUT, "unknown op '%s'; %s", name, airy_words_suggest(names, name).text);
  NEED(entries->count < AIRY_IMAGE_MOST_STEPS, AIRY_EINPUT, "a chain may have %d ops",
       AIRY_IMAGE_MOST_STEPS);
  *entry = &entries->at[entries->count++];
  **entry = (airy_image_entry){ops[found], {.value = NAN, .second_value = NAN, .channel = NAN}};
  PRINT(pool, (*entry)->text, "%s", names[found]);
done:
  return rc;
}

// Semicolons, or blanks without a comma, may part up to three equal rows. Anything else with both
// kinds of mark could have decimal commas.
static bool parse_numbers(char *text, airy_image_op_args *args) {
  int rows = 0, row_start = 0, width = 0;
  bool commas = strchr(text, ',');
  const char *row_marks = strchr(text, ';') ? ";" : commas ? " " : "";
  for (char *at = text; *(at += strspn(at, ",; "));) {
    size_t length = strcspn(at, ",; "), gap = strspn(at + length, ",; ");
    char *word = at;
    at += length + gap;
    bool ends_row = !*at || (*row_marks && memchr(word + length, *row_marks, gap) &&
                             !memchr(word + length, ',', gap));
    word[length] = 0;
    double *number = &args->numbers.at[args->numbers.count];
    if (args->numbers.count++ == COUNT_OF(args->numbers.at) || !airy_text_number(word, number) ||
        !isfinite(*number))
      return false;
    if (!ends_row || !commas) continue;
    if (++rows > 3 || (width && args->numbers.count - row_start != width)) return false;
    width = args->numbers.count - row_start;
    row_start = args->numbers.count;
  }
  return true;
}

// A path in a pipeline file is relative to that file. Without one, `pipeline` is NULL.
static int set_key(airy_image_entry *entry, const char *name, const char *text,
                   const char *pipeline, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_image_op *op = entry->op;
  const char *names[AIRY_IMAGE_MOST_KEYS + 1] = {0}, *folder;
  char *value;
  for (int i = 0; op->keys[i].name; i++) names[i] = op->keys[i].name;
  int found = airy_words_find(names, name);
  NEED(found >= 0, AIRY_EINPUT, "%s has no key '%s'; %s", op->name, name,
       *names ? airy_words_suggest(names, name).text : "it takes none");
  NEED(!(entry->args.given >> found & 1), AIRY_EINPUT, "%s has %s twice", op->name, name);
  PRINT(pool, entry->text, "%s%c%s=%s", entry->text, entry->args.given ? ',' : ':', names[found],
        text);
  PRINT(pool, value, "%s", text);
  entry->args.given |= 1U << found;
  PRINT(pool, entry->args.texts[found], "%s", text);
  const airy_image_key *key = &op->keys[found];
  void *field = (char *)&entry->args + key->offset;
#define VALID(ok, expected) \
  NEED(ok, AIRY_EINPUT, "%s: %s is '%s', expected %s", op->name, key->name, text, expected)
  switch (key->kind) {
    case AIRY_IMAGE_KEY_SIZE:
      VALID(airy_size_parse(value, field),
            "one number or ZxYxX, not negative, in voxels or with um");
      break;
    case AIRY_IMAGE_KEY_NUMBER:
      VALID(airy_text_number(value, field) && isfinite(*(double *)field), "a number");
      break;
    case AIRY_IMAGE_KEY_NUMBERS:
      VALID(parse_numbers(value, &entry->args),
            "up to 12 numbers, with decimal points and in equal rows");
      break;
    case AIRY_IMAGE_KEY_CHOICE:
      *(int *)field = airy_words_find(key->choices, value);
      VALID(*(int *)field >= 0, airy_words_list(key->choices).text);
      break;
    case AIRY_IMAGE_KEY_TEXT: break;
    case AIRY_IMAGE_KEY_FILE:
    case AIRY_IMAGE_KEY_TABLE:
      VALID(*value, "a file's name");
      if (key->choices && airy_words_find(key->choices, value) >= 0) break;
      folder = pipeline && *value != '/' && strchr(pipeline, '/') ? airy_file_folder(pipeline, pool)
                                                                  : "";
      HAVE_MEMORY(folder);
      PRINT(pool, *(const char **)field, "%s%s", folder, value);
  }
done:
  return rc;
}

static int check_required(const airy_image_entry *entry, airy_err *err) {
  const airy_image_op *op = entry->op;
  for (int i = 0; op->keys[i].name; i++)
    if (op->keys[i].required && !(entry->args.given >> i & 1))
      return FAILURE(AIRY_EINPUT, "%s needs %s, as in %s:%s=...", op->name, op->keys[i].name,
                     op->name, op->keys[i].name);
  return AIRY_OK;
}

// A comma ends a value only before another key, so that paths and lists may hold commas.
static char *cut_value(char *value) {
  for (char *comma = value; (comma = strchr(comma, ',')); comma++) {
    const char *key = comma + 1 + strspn(comma + 1, " "), *end = key;
    while (isalnum((unsigned char)*end) || *end == '_') end++;
    if (*key && (end == key || end[strspn(end, " ")] != '=')) continue;
    *comma = 0;
    return *key ? comma + 1 : NULL;
  }
  return NULL;
}

static int add_text(airy_image_entries *entries, const char *text, const char *pipeline,
                    airy_pool *pool, airy_err *err) {
  int rc;
  airy_image_entry *entry;
  char *rest;
  PRINT(pool, rest, "%s", text);
  TRY(begin(entries, airy_text_trim(strsep(&rest, ":")), pool, &entry, err));
  while (rest && *airy_text_trim(rest)) {
    char *key = airy_text_trim(strsep(&rest, "=")), *value = rest;
    NEED(value, AIRY_EINPUT, "%s has '%s', expected key=value", entry->op->name, key);
    rest = cut_value(value);
    TRY(set_key(entry, key, airy_text_trim(value), pipeline, pool, err));
  }
  rc = check_required(entry, err);
done:
  return rc;
}

int airy_image_entries_add(airy_image_entries *entries, const char *text, airy_pool *pool,
                           airy_err *err) {
  return add_text(entries, text, NULL, pool, err);
}

// Appends a scalar, or all those in a list.
static int flatten(const airy_yaml *node, const char *joint, airy_pool *pool, const char **text,
                   airy_err *err) {
  int rc;
  EXPECT(node->kind != AIRY_YAML_MAP && !node->null && node->expanded <= 32, node,
         "a value or a short list");
  if (node->kind == AIRY_YAML_SCALAR)
    PRINT(pool, *text, "%s%s%s", *text, **text ? joint : "", node->text);
  for (int64_t i = 0; node->kind == AIRY_YAML_LIST && i < node->count; i++)
    TRY(flatten(node->items[i], joint, pool, text, err));
done:
  return rc;
}

static int add_item(airy_image_entries *entries, const airy_yaml *item, airy_pool *pool,
                    airy_err *err) {
  int rc;
  airy_image_entry *entry;
  if (item->kind == AIRY_YAML_SCALAR) {
    TRY_AT(item, add_text(entries, item->text, item->path, pool, err));
    goto done;
  }
  EXPECT(item->kind == AIRY_YAML_MAP && item->count == 1, item,
         "one op, such as 'median: {radius: 1}'");
  const airy_yaml *keys = item->items[0];
  TRY_AT(item, begin(entries, keys->key, pool, &entry, err));
  EXPECT(keys->null || keys->kind == AIRY_YAML_MAP, keys, "a map such as {radius: 1}");
  for (int64_t i = 0; !keys->null && i < keys->count; i++) {
    const airy_yaml *node = keys->items[i];
    const char *text = "";
    bool listed =
        airy_words_find((const char *[]){"matrix", "background", "lambda", NULL}, node->key) >= 0;
    TRY(flatten(node, listed ? "," : "x", pool, &text, err));
    TRY_AT(node, set_key(entry, node->key, text, item->path, pool, err));
  }
  TRY_AT(item, check_required(entry, err));
done:
  return rc;
}

int airy_image_entries_read(airy_image_entries *entries, const char *path, airy_pool *pool,
                            airy_err *err) {
  int rc;
  const airy_yaml *root, *ops;
  TRY(airy_yaml_read(path, pool, &root, err));
  TRY(airy_yaml_check_keys(root, (const char *[]){"ops", NULL}, NULL, err));
  TRY(airy_yaml_need(root, "ops", &ops, err));
  EXPECT(ops->kind == AIRY_YAML_LIST, ops, "a list of ops");
  for (int64_t i = 0; i < ops->count; i++) TRY(add_item(entries, ops->items[i], pool, err));
done:
  return rc;
}

static int open_files(airy_image_step *step, bool several, airy_inputs *inputs, airy_pool *pool,
                      airy_err *err) {
  int rc = AIRY_OK;
  const airy_image_op_args *args = step->args;
  const char *name;
  airy_stack *other;
  if (args->table)
    TRY(airy_series_name(args->table, step->pair->name, several, pool, &step->table, err));
  if (!args->file) goto done;
  TRY(airy_series_name(args->file, step->pair->name, false, pool, &name, err));
  ALLOC(pool, other, 1);
  TRY(airy_stack_open(name, (airy_stack_choice){-1, true, step->pair->input.sparse}, pool, other,
                      err));
  step->other = other;
  rc = airy_stack_add_inputs(other, inputs, err);
done:
  return rc;
}

int airy_image_entries_bind(const airy_image_entries *entries, const airy_stack_pair *pair,
                            bool several, airy_precision precision, airy_inputs *inputs,
                            airy_pool *pool, airy_image_step **steps, int *count, airy_err *err) {
  int rc, most = entries->count, tables = 0;
  airy_form form = pair->input.form;
  for (int i = 0; i < entries->count; i++) most += entries->at[i].op->more_steps;
  NEED(most <= AIRY_IMAGE_MOST_STEPS, AIRY_EINPUT, "a chain may have %d steps, and this has %d",
       AIRY_IMAGE_MOST_STEPS, most);
  ALLOC(pool, *steps, most);
  *count = 0;
  for (const airy_image_entry *entry = entries->at; entry < entries->at + entries->count; entry++)
    for (int part = 0; part <= entry->op->more_steps; part++) {
      airy_image_step *step = &(*steps)[*count];
      *step = (airy_image_step){*entry->op,
                                &entry->args,
                                part,
                                pair,
                                .table_number = tables,
                                .in = form,
                                .out = form,
                                .real = precision == AIRY_DOUBLE ? AIRY_F64 : AIRY_F32,
                                .ns = 0.1};
      for (int a = 0; a < 3; a++) {
        step->map.m[a][a] = 1;
        step->map.size[a] = form.size[a];
      }
      const airy_input *earlier = inputs ? inputs->last : NULL;
      rc = open_files(step, several, inputs, pool, err);
      if (!rc && pair->input.partly_calibrated &&
          (entry->args.size.in_um || entry->args.second_size.in_um))
        rc = FAILURE(AIRY_EINPUT, "the file lacks the voxel's size on an axis; pass --voxel ZxYxX");
      if (!rc) rc = step->op.bind(step, pool, err);
      if (!rc && (step->out.size[AXIS_X] > AIRY_LONGEST_AXIS ||
                  airy_form_bytes(&step->out) > INT64_C(1) << 52))
        rc = FAILURE(AIRY_EINPUT, "a result of %s voxels is too large",
                     airy_size_show(step->out.size).text);
      if (!rc && !airy_doubles_within(step->out.voxel_um, 3, DBL_MAX))
        rc = FAILURE(AIRY_EINPUT, "the voxel's size overflows");
      TRY(airy_err_prefix(rc, err, "%s: %s", pair->name, entry->text));
      if (inputs && step->holds_other) airy_inputs_unwatch_after(inputs, earlier);
      tables += step->op.stage == AIRY_IMAGE_STAGE_MEASURE;
      *count += step->op.run || step->op.run_whole;
      form = step->out;
    }
done:
  return rc;
}
