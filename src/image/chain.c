#include "image/chain.h"

#include <ctype.h>
#include <float.h>
#include <string.h>
#include <strings.h>

#include "io/file.h"
#include "io/text/yaml_value.h"
#include "num/finite.h"

static int find_op(const char *name, const airy_image_op **op, airy_err *err) {
  int rc, count = 0;
  airy_pool scratch = {0};
  const char **names;
  while (airy_image_op_at(count)) count++;
  ALLOC(&scratch, names, count + 1);
  for (int i = 0; i < count; i++) names[i] = airy_image_op_at(i)->name;
  int found = airy_words_find(names, name);
  NEED(found >= 0, AIRY_EINPUT, "unknown op '%s'; %s", name, airy_words_suggest(names, name).text);
  *op = airy_image_op_at(found);
done:
  airy_pool_free(&scratch);
  return rc;
}

static int count_keys(const airy_image_entry *entry) {
  int count = 0;
  while (entry->rows[count].name) count++;
  return count;
}

static int begin(airy_image_entries *entries, const char *name, airy_pool *pool,
                 airy_image_entry **added, airy_err *err) {
  int rc;
  const airy_image_op *op;
  TRY(find_op(name, &op, err));
  NEED(entries->count < AIRY_IMAGE_MOST_STEPS, AIRY_EINPUT, "a chain may have %d ops",
       AIRY_IMAGE_MOST_STEPS);
  airy_image_entry *entry = *added = &entries->at[entries->count++];
  *entry = (airy_image_entry){
      .op = op, .keys = airy_pool_alloc(pool, 1, op->keys_bytes), .text = op->name};
  HAVE_MEMORY(entry->keys);
  TRY(airy_image_op_keys(op, pool, &entry->rows, err));
  ALLOC(pool, entry->given, count_keys(entry));
  rc = airy_opt_set_presets(entry->rows, entry->keys, err);
done:
  return rc;
}

// Gives the index of the key's row.
static int find_key(const airy_image_entry *entry, const char *name, int *found, airy_err *err) {
  int rc, count = count_keys(entry);
  airy_pool scratch = {0};
  const char **names;
  *found = -1;
  ALLOC(&scratch, names, count + 1);
  for (int i = 0; i < count; i++) names[i] = entry->rows[i].name;
  *found = airy_words_find(names, name);
  NEED(*found >= 0, AIRY_EINPUT, "%s has no key '%s'; %s", entry->op->name, name,
       count ? airy_words_suggest(names, name).text : "it takes none");
  NEED(!entry->given[*found], AIRY_EINPUT, "%s has %s twice", entry->op->name, name);
done:
  airy_pool_free(&scratch);
  return rc;
}

static int set_value(const airy_opt *row, void *keys, const char *text, airy_err *err) {
  if (row->type == AIRY_OPT_FLAG) {
    if (!strcasecmp(text, "false")) return AIRY_OK;
    if (strcasecmp(text, "true") != 0)
      return FAILURE(AIRY_EINPUT, "%s is '%s', expected false or true", row->name, text);
  }
  return airy_opt_set(row, keys, text, err);
}

// A path in a pipeline file is relative to that file. Without one, `pipeline` is NULL.
static int note_path(airy_image_entry *entry, const airy_opt *row, const char *text,
                     const char *pipeline, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  const char **path = row->role == AIRY_OPT_FILES ? &entry->file : &entry->table, *folder = "";
  if (entry->op->models && airy_words_find(entry->op->models, text) >= 0) goto done;
  NEED(!*path, AIRY_EINPUT, "%s may read one file and write one", entry->op->name);
  if (pipeline && *text != '/' && strchr(pipeline, '/')) folder = airy_file_folder(pipeline, pool);
  HAVE_MEMORY(folder);
  PRINT(pool, *path, "%s%s", folder, text);
done:
  return rc;
}

static void note_size(airy_image_entry *entry, const airy_size *size) {
  if (!size->in_um) return;
  for (int a = 0; a < 3; a++) entry->longest_um[a] = fmax(entry->longest_um[a], size->along[a]);
}

static int set_key(airy_image_entry *entry, const airy_opt *row, const char *text,
                   const char *pipeline, airy_pool *pool, airy_err *err) {
  int rc;
  const void *field = (char *)entry->keys + row->offset;
  char joint = strchr(entry->text, ':') ? ',' : ':';
  PRINT(pool, entry->text, "%s%c%s=%s", entry->text, joint, row->name, text);
  TRY(airy_err_prefix(set_value(row, entry->keys, text, err), err, "%s", entry->op->name));
  entry->given[row - entry->rows] = true;
  if (row->type == AIRY_OPT_REAL) entry->takes_numbers = true;
  if (row->parser == &airy_image_size_parser)
    note_size(entry, &((const airy_image_size_key *)field)->size);
  if (row->role == AIRY_OPT_FILES || row->role == AIRY_OPT_TARGET)
    rc = note_path(entry, row, text, pipeline, pool, err);
done:
  return rc;
}

static int check_required(const airy_image_entry *entry, airy_err *err) {
  const char *op = entry->op->name;
  for (const airy_opt *row = entry->rows; row->name; row++)
    if (row->required && !entry->given[row - entry->rows])
      return FAILURE(AIRY_EINPUT, "%s needs %s, as in %s:%s=...", op, row->name, op, row->name);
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
  int rc, found;
  airy_image_entry *entry;
  char *rest;
  PRINT(pool, rest, "%s", text);
  TRY(begin(entries, airy_text_trim(strsep(&rest, ":")), pool, &entry, err));
  while (rest && *airy_text_trim(rest)) {
    char *key = airy_text_trim(strsep(&rest, "=")), *value = rest;
    NEED(value, AIRY_EINPUT, "%s has '%s', expected key=value", entry->op->name, key);
    rest = cut_value(value);
    TRY(find_key(entry, key, &found, err));
    TRY(set_key(entry, &entry->rows[found], airy_text_trim(value), pipeline, pool, err));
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
  else
    for (int64_t i = 0; i < node->count; i++) TRY(flatten(node->items[i], joint, pool, text, err));
done:
  return rc;
}

// A YAML list stands for values with commas if the key's row shows those, and else for ZxYxX.
static int add_key(airy_image_entry *entry, const airy_yaml *node, airy_pool *pool, airy_err *err) {
  int rc, found;
  const char *text = "";
  TRY_AT(node, find_key(entry, node->key, &found, err));
  const airy_opt *row = &entry->rows[found];
  bool commas = row->value && strchr(row->value, ',');
  TRY(flatten(node, commas ? "," : "x", pool, &text, err));
  TRY_AT(node, set_key(entry, row, text, node->path, pool, err));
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
  if (!keys->null)
    for (int64_t i = 0; i < keys->count; i++) TRY(add_key(entry, keys->items[i], pool, err));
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
  const airy_image_entry *entry = step->entry;
  const char *name;
  airy_stack *other;
  if (entry->table)
    TRY(airy_series_name(entry->table, step->pair->name, several, pool, &step->table, err));
  if (!entry->file) goto done;
  TRY(airy_series_name(entry->file, step->pair->name, false, pool, &name, err));
  ALLOC(pool, other, 1);
  airy_stack_choice choice = {.series = -1,
                              .ignores_calibration = true,
                              .sparse = step->pair->input.sparse,
                              .inputs = inputs};
  TRY(airy_stack_open(name, choice, pool, other, err));
  step->other = other;
  rc = airy_stack_add_inputs(other, inputs, err);
done:
  return rc;
}

static int bind_step(airy_image_step *step, bool several, airy_inputs *inputs, airy_pool *pool,
                     airy_err *err) {
  int rc;
  const airy_input *earlier = inputs ? inputs->last : NULL;
  for (int a = 0; a < 3; a++) {
    step->map.m[a][a] = 1;
    step->map.size[a] = step->in.size[a];
  }
  TRY(open_files(step, several, inputs, pool, err));
  TRY(airy_form_check_um(&step->in, step->entry->longest_um, "a size in um", err));
  step->takes_numbers = step->may_overflow = step->other || step->entry->takes_numbers;
  TRY(step->op.bind(step, pool, err));
  NEED(step->out.size[AXIS_X] <= AIRY_LONGEST_AXIS && airy_form_bytes(&step->out) <= INT64_C(1)
                                                                                         << 52,
       AIRY_EINPUT, "a result of %s voxels is too large", airy_size_show(step->out.size).text);
  NEED(airy_doubles_within(step->out.voxel_um, 3, DBL_MAX), AIRY_EINPUT,
       "the voxel's size overflows");
  if (inputs && step->holds_other) airy_inputs_unwatch_after(inputs, earlier);
  if (inputs && step->change) airy_inputs_note_change(inputs, step->change);
done:
  return rc;
}

// One that leaves its input as it is.
static airy_image_step blank_step(const airy_image_entry *entry, const airy_stack_pair *pair,
                                  const airy_form *form, airy_sample real) {
  return (airy_image_step){.op = *entry->op,
                           .entry = entry,
                           .keys = entry->keys,
                           .pair = pair,
                           .other_channel = -1,
                           .in = *form,
                           .out = *form,
                           .real = real,
                           .ns = 0.1};
}

// Binds the geometric steps before a `measure` again, to the input's own type.
static int bind_moves(const airy_image_step *first, airy_image_step *measure, airy_pool *pool,
                      airy_err *err) {
  int rc, count = 0;
  const airy_form *form = &measure->pair->input.form;
  for (const airy_image_step *step = first; step < measure; step++)
    count += step->op.stage == AIRY_IMAGE_STAGE_GEOMETRY;
  ALLOC(pool, measure->moves, count);
  for (const airy_image_step *step = first; step < measure; step++) {
    if (step->op.stage != AIRY_IMAGE_STAGE_GEOMETRY) continue;
    airy_image_step *move = &measure->moves[measure->move_count++];
    *move = blank_step(step->entry, step->pair, form, step->real);
    move->part = step->part;
    TRY(bind_step(move, false, NULL, pool, err));
    form = &move->out;
  }
done:
  return rc;
}

int airy_image_entries_bind(const airy_image_entries *entries, const airy_stack_pair *pair,
                            bool several, airy_precision precision, airy_inputs *inputs,
                            airy_pool *pool, airy_image_step **steps, int *count, airy_err *err) {
  int rc, most = entries->count, tables = 0;
  airy_form form = pair->input.form;
  airy_sample real = precision == AIRY_DOUBLE ? AIRY_F64 : AIRY_F32;
  for (int i = 0; i < entries->count; i++) most += entries->at[i].op->more_steps;
  NEED(most <= AIRY_IMAGE_MOST_STEPS, AIRY_EINPUT, "a chain may have %d steps, and this has %d",
       AIRY_IMAGE_MOST_STEPS, most);
  ALLOC(pool, *steps, most);
  *count = 0;
  for (const airy_image_entry *entry = entries->at; entry < entries->at + entries->count; entry++)
    for (int part = 0; part <= entry->op->more_steps; part++) {
      airy_image_step *step = &(*steps)[*count];
      *step = blank_step(entry, pair, &form, real);
      step->part = part;
      step->table_number = tables;
      if (step->op.stage == AIRY_IMAGE_STAGE_MEASURE) TRY(bind_moves(*steps, step, pool, err));
      rc = bind_step(step, several, inputs, pool, err);
      TRY(airy_err_prefix(rc, err, "%s: %s", pair->name, entry->text));
      tables += step->op.stage == AIRY_IMAGE_STAGE_MEASURE;
      *count += step->op.run || step->op.run_whole;
      form = step->out;
    }
done:
  return rc;
}
