#include "integrate/command/sources.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/array/array.h"
#include "io/text/table.h"

// One for all input frames, or one for each.
typedef struct {
  double *at;
  int64_t count;
} numbers;

bool airy_integrate_source_is_key(const airy_inputs *inputs, const char *source) {
  return !airy_text_number(source, &(double){0}) && !strstr(source, "::") &&
         !airy_inputs_find_array(inputs, source);
}

static int read_held(airy_inputs *inputs, const char *name, airy_pool *pool, numbers *n,
                     airy_err *err) {
  int rc;
  airy_array_choice choice = {.given = airy_inputs_find_array(inputs, name)};
  airy_stored_array array;
  airy_array_reader reader = {0};
  airy_array_box all = {0};
  TRY(airy_inputs_add(inputs, name, err));
  TRY(airy_array_open(name, choice, pool, &array, err));
  n->count = airy_array_count(array.shape, array.rank);
  ALLOC(pool, n->at, n->count);
  memcpy(all.size, array.shape, sizeof all.size);
  if (n->count) rc = airy_array_read_doubles(&reader, &array, &all, n->at, err);
done:
  airy_array_reader_close(&reader);
  return rc;
}

// A name in its own case wins over one in another.
static int read_column(airy_inputs *inputs, const char *path, const char *name, airy_pool *pool,
                       numbers *n, airy_err *err) {
  int rc;
  airy_table table;
  int64_t column[2] = {0}, found[2] = {0};
  TRY(airy_inputs_add(inputs, path, err));
  TRY(airy_table_read(path, name, pool, &table, err));
  for (int64_t i = 0; i < table.columns; i++) {
    if (strcasecmp(table.name[i], name) != 0) continue;
    bool exact = !strcmp(table.name[i], name);
    column[exact] = i;
    found[exact]++;
  }
  bool exact = found[true];
  NEED(found[exact] == 1, AIRY_EINPUT,
       "%s:%" PRId64 ": %" PRId64 " columns are named %s, expected one", path, table.header_line,
       found[exact], name);
  n->count = table.rows;
  rc = airy_table_numbers(&table, column[exact], NULL, pool, &n->at, err);
done:
  return rc;
}

// A stopped run has room for values that it never wrote.
static airy_h5_gaps gaps_of(const airy_integrate_selection *s) {
  return s->skips_bad ? AIRY_GAPS_TAKEN : AIRY_GAPS_REFUSED;
}

static int read_file(const airy_integrate_selection *s, const char *source, airy_pool *pool,
                     numbers *n, airy_err *err) {
  int rc;
  airy_inputs *inputs = s->images->inputs;
  airy_h5_scope scope = {0};
  const char *name = strstr(source, "::") + 2, *path;
  hid_t file;
  PRINT(&inputs->pool, path, "%.*s", (int)(name - 2 - source), source);
  NEED(*path && *name, AIRY_EINPUT, "expected FILE::NAME");
  if (!airy_h5_is_hdf5(path)) return read_column(inputs, path, name, pool, n, err);
  TRY(airy_inputs_add_linked(inputs, path, err));
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(airy_h5_read_doubles(file, name, gaps_of(s), pool, &n->at, &n->count, err));
  for (int64_t i = 0; i < n->count; i++) // they may lie in a linked file
    airy_inputs_note(inputs, airy_text_print("%a", n->at[i]).text);
done:
  airy_h5_release(&scope);
  return rc;
}

// The frames' headers are read again, with the key as their only monitor.
static int read_key(const airy_integrate_selection *s, const char *key, airy_pool *pool, numbers *n,
                    airy_err *err) {
  int rc;
  airy_frames frames = {.missing_files = s->skips_bad ? AIRY_MISSING_TAKEN : AIRY_MISSING_OFFERED,
                        .monitor_keys = (const char *const[]){key, NULL},
                        .key_noun = "its dataset",
                        .needs_whole_keys = gaps_of(s) == AIRY_GAPS_REFUSED};
  TRY(airy_integrate_images_list_again(s->images, s->names, s->name_count, &frames, err));
  NEED(frames.list.count == s->total || (frames.list.count > s->total && s->name_count == 1),
       AIRY_EINPUT, "the frames' files changed while they were read");
  n->count = s->total;
  ALLOC(pool, n->at, n->count);
  for (int64_t i = 0; i < s->count; i++) {
    int64_t at = s->first + i * s->step;
    const airy_frame *f = &frames.list.at[at];
    NEED(f->has_monitor || f->fault || (s->skips_bad && f->dataset), AIRY_EINPUT,
         "%s has no such number; expected a key of its file, a number or FILE::NAME",
         airy_frame_name(f).text);
    n->at[at] = f->has_monitor ? f->monitor : NAN;
  }
done:
  airy_frames_clear(&frames);
  return rc;
}

int airy_integrate_source_read(const airy_integrate_selection *s, const char *option,
                               const char *source, airy_pool *pool, const double **values,
                               airy_err *err) {
  int rc = AIRY_OK;
  airy_inputs *inputs = s->images->inputs;
  airy_pool scratch = {0};
  double number, *taken;
  numbers n = {.at = &number, .count = 1};
  if (airy_inputs_find_array(inputs, source))
    TRY(read_held(inputs, source, &scratch, &n, err));
  else if (airy_integrate_source_is_key(inputs, source))
    TRY(read_key(s, source, &scratch, &n, err));
  else if (!airy_text_number(source, &number))
    TRY(read_file(s, source, &scratch, &n, err));
  NEED(n.count == 1 || n.count == s->total, AIRY_EINPUT,
       "it has %" PRId64 " values, expected 1 or one for each of %" PRId64 " frames", n.count,
       s->total);
  ALLOC(pool, taken, s->count);
  for (int64_t i = 0; i < s->count; i++) taken[i] = n.at[(s->first + i * s->step) % n.count];
  *values = taken;
done:
  airy_pool_free(&scratch);
  return airy_err_prefix(rc, err, "--%s %s", option, source);
}
