#include "io/text/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/cells.h"

enum { MOST_COLUMNS = 1 << 16 };
static const int64_t most_bytes = INT64_C(16) << 30;

typedef struct {
  char *header, *units, *first_row; // each may be NULL
  int64_t header_line, units_line;
  int64_t wordy_rows; // between the header and the first row of numbers; `units` is the last
} heading;

static bool has_word(const char *line, const char *word) {
  for (const char *at = line; (at = strcasestr(at, word)); at++)
    if ((at == line || strchr(" \t,;\"#", at[-1])) && strchr(" \t,;\"", at[strlen(word)]))
      return true;
  return false;
}

// Cuts the brackets off a unit, in place.
static char *unbracket(char *unit) {
  unit += *unit == '[' || *unit == '(';
  unit[strcspn(unit, "])")] = 0;
  return airy_text_trim(unit);
}

// A unit in brackets belongs to the name before it, in the same cell or the last.
static int read_header(airy_table *table, char *line, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t most = airy_min((int64_t)strlen(line) + 1, MOST_COLUMNS);
  const char **words;
  ALLOC(pool, words, most);
  ALLOC(pool, table->name, most);
  ALLOC(pool, table->unit, most);
  char separator = airy_cells_header_separator(line);
  int64_t count = airy_cells_split(line + strspn(line, "# "), separator, words, most);
  NEED(count <= most, AIRY_EINPUT, "%s:%" PRId64 ": over %d columns", table->path,
       table->header_line, MOST_COLUMNS);
  for (int64_t i = 0; i < count; i++) {
    char *word = (char *)words[i], *unit = word + strcspn(word, "[(");
    if (unit > word || !*unit || !table->columns) {
      table->unit[table->columns] = "";
      table->name[table->columns++] = word;
    }
    if (!*unit) continue;
    table->unit[table->columns - 1] = unbracket(unit);
    *unit = 0;
    airy_text_trim(word);
  }
done:
  return rc;
}

// A row of words below the header can only be its units, with dashes or empty cells for none.
static int read_units(airy_table *table, const heading *found, char separator, airy_pool *pool,
                      airy_err *err) {
  int rc;
  const char **units;
  ALLOC(pool, units, table->columns);
  separator = airy_cells_row_separator(found->units, separator, table->columns);
  int64_t count = airy_cells_split(found->units, separator, units, table->columns);
  NEED(found->wordy_rows == 1 &&
           (separator == ' ' ? count == table->columns : count <= table->columns),
       AIRY_EINPUT,
       "%s:%" PRId64 ": has no numbers, expected a row of values, or a unit or - for each column",
       table->path, found->units_line);
  for (int64_t i = 0; i < count; i++) {
    const char *unit = unbracket((char *)units[i]);
    if (!unit[strspn(unit, "-")]) continue;
    NEED(!*table->unit[i] || !strcmp(table->unit[i], unit), AIRY_EINPUT,
         "%s:%" PRId64 ": %s is in '%.80s', but in '%.80s' by the header", table->path,
         found->units_line, table->name[i], unit, table->unit[i]);
    table->unit[i] = unit;
  }
done:
  return rc;
}

static int make_bench_header(airy_table *table, char *first_row, airy_pool *pool, airy_err *err) {
  int rc;
  char *copy, separator = airy_cells_header_separator(first_row);
  PRINT(pool, copy, "%s", first_row);
  table->columns = airy_min(airy_cells_split(copy, separator, NULL, 0), MOST_COLUMNS);
  ALLOC(pool, table->name, table->columns);
  ALLOC(pool, table->unit, table->columns);
  for (int64_t i = 0; i < table->columns; i++) {
    PRINT(pool, table->name[i], "column %" PRId64, i + 1);
    table->unit[i] = "";
  }
done:
  return rc;
}

static int read_rows(airy_table *table, airy_lines *text, char *line, char separator,
                     airy_pool *pool, airy_err *err) {
  int rc;
  int64_t most = 2, length = 0;
  for (const char *c = text->next; *c; c++, length++)
    most += *c == '\n' || (*c == '\r' && c[1] != '\n');
  most = airy_min(most, length / table->columns + 2); // a cell takes at least a byte
  ALLOC(pool, table->cell, most * table->columns);
  ALLOC(pool, table->line, most);
  for (; line; line = airy_lines_next(text)) {
    if (line[strspn(line, " \t")] == '#') continue;
    int64_t count =
        airy_cells_split(line, airy_cells_row_separator(line, separator, table->columns),
                         table->cell + table->rows * table->columns, table->columns);
    if (!count) continue;
    NEED(count == table->columns, AIRY_EINPUT,
         "%s:%" PRId64 ": %" PRId64 " values, expected %" PRId64 " as on line %" PRId64,
         table->path, text->number, count, table->columns, table->header_line);
    table->line[table->rows++] = text->number;
  }
  NEED(table->rows, AIRY_EINPUT, "%s has no rows below its header", table->path);
  airy_commas commas = {0};
  for (int64_t i = 0; i < table->rows * table->columns; i++)
    airy_commas_note(&commas, table->cell[i], i % table->columns == 0);
  table->decimal_commas = airy_commas_are_decimal(commas, separator);
done:
  return rc;
}

static bool has_numbers(const char *line) {
  for (const char *at = line; *at; at++)
    if (isdigit((unsigned char)*at) && (at == line || strchr(" \t,;\"+-.", at[-1]))) return true;
  return false;
}

// A title may mention the landmark too, so the header is its last line before the rows.
static heading find_header(airy_lines *text, const char *landmark) {
  heading found = {0};
  for (char *line; !found.first_row && (line = airy_lines_next(text));) {
    bool remark = line[strspn(line, " \t")] == '#';
    if (has_word(line, landmark) && !(found.header && remark && !strchr(found.header, '#')))
      found = (heading){line, .header_line = text->number};
    else if (found.header && !remark && has_numbers(line))
      found.first_row = line;
    else if (!remark && line[strspn(line, " \t,;\"-=_+")]) {
      found.units = line;
      found.units_line = text->number;
      found.wordy_rows++;
    }
  }
  return found;
}

static heading find_numbers(airy_lines *text) {
  char *line;
  do line = airy_lines_next(text);
  while (line && !isdigit((unsigned char)line[strspn(line, " \t\"+-.")]));
  return (heading){line, .first_row = line, text->number};
}

int airy_table_read(const char *path, const char *landmark, airy_pool *pool, airy_table *table,
                    airy_err *err) {
  int rc;
  airy_lines text = {0};
  *table = (airy_table){.path = path};
  TRY(airy_file_read_text(path, most_bytes, pool, &text.next, err));
  heading found = landmark ? find_header(&text, landmark) : find_numbers(&text);
  NEED(found.header || landmark, AIRY_EINPUT, "%s has no rows of numbers", path);
  NEED(found.header, AIRY_EINPUT, "%s has no header with the column %s", path, landmark);
  table->header_line = found.header_line;
  char separator = airy_cells_separator(found.header);
  TRY((landmark ? read_header : make_bench_header)(table, found.header, pool, err));
  NEED(table->columns, AIRY_EINPUT, "%s:%" PRId64 ": the header is empty", path,
       table->header_line);
  if (found.units) TRY(read_units(table, &found, separator, pool, err));
  rc = read_rows(table, &text, found.first_row, separator, pool, err);
done:
  return rc;
}

int airy_table_refuse(const airy_table *table, int64_t row, int64_t column, const char *expected,
                      airy_err *err) {
  return FAILURE(AIRY_EINPUT, "%s:%" PRId64 ": %s is '%.80s', expected %s", table->path,
                 table->line[row], table->name[column], airy_table_cell(table, row, column),
                 expected);
}

int airy_table_numbers(const airy_table *table, int64_t column, const airy_unit *units,
                       airy_pool *pool, double **values, airy_err *err) {
  int rc;
  const char *unit = table->unit[column];
  double factor = units && *unit ? airy_unit_factor(units, unit) / units->factor : 1;
  NEED(factor > 0, AIRY_EINPUT, "%s:%" PRId64 ": %s is in '%s', expected %s", table->path,
       table->header_line, table->name[column], unit, units ? units->name : "");
  ALLOC(pool, *values, table->rows);
  for (int64_t row = 0; row < table->rows; row++) {
    const char *expected = airy_cells_number(airy_table_cell(table, row, column),
                                             table->decimal_commas, &(*values)[row]);
    if (expected) TRY(airy_table_refuse(table, row, column, expected, err));
    (*values)[row] *= factor;
  }
done:
  return rc;
}
