#include "io/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/file.h"

enum { MOST_COLUMNS = 1 << 16 };
static const int64_t most_bytes = INT64_C(16) << 30;

typedef struct {
  char *next;
  int64_t number;
} lines;

// Cuts out the next line, which LF, CRLF or CR ends. NULL after the last.
static char *next_line(lines *text) {
  char *line = text->next, *end = line + strcspn(line, "\r\n");
  if (!*line) return NULL;
  text->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != 0);
  *end = 0;
  text->number++;
  return line;
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Removes the quotes of the cell at *at, in place, and moves *at past them. Returns the cell's end.
static char *unquote(char **at) {
  char *end = *at, *from = *at + 1;
  for (; *from && (*from != '"' || *++from == '"'); from++) *end++ = *from;
  *at = from;
  return end;
}

// Cuts a line into cells in place. A blank as separator stands for any run of blanks and tabs.
// Returns the count without empty cells at the end, though it stores no more than `most`.
static int64_t split(char *at, char separator, const char **cells, int64_t most) {
  const char stops[] = {separator, separator == ' ' ? '\t' : 0, 0};
  int64_t filled = 0;
  for (int64_t count = 0;; count++) {
    while (*at == ' ' || (*at == '\t' && separator != '\t')) at++;
    if (!*at || (*at == '#' && separator == ' ')) return filled;
    char *cell = at, *end = *at == '"' ? unquote(&at) : NULL;
    at += strcspn(at, stops);
    if (!end)
      for (end = at; end > cell && is_blank(end[-1]);) end--;
    if (*at) at++;
    *end = 0;
    if (count < most) cells[count] = cell;
    if (*cell) filled = count + 1;
  }
}

static char separator_of(const char *line) {
  if (strchr(line, ';')) return ';';
  if (strchr(line, '\t')) return strstr(line, ",\t") ? ',' : '\t';
  return strchr(line, ',') ? ',' : ' ';
}

// Tabs separate cells, which may then hold blanks or be empty, if they give the right count.
// Otherwise they only align the text, like blanks.
static char row_separator(const char *line, char separator, int64_t columns) {
  if (separator != '\t') return separator;
  int64_t cells = 1;
  for (; *line; line++) cells += *line == '\t';
  return cells == columns ? '\t' : ' ';
}

static bool has_word(const char *line, const char *word) {
  for (const char *at = line; (at = strcasestr(at, word)); at++)
    if ((at == line || strchr(" \t,;\"#", at[-1])) && strchr(" \t,;\"", at[strlen(word)]))
      return true;
  return false;
}

// A header's tabs are too irregular to count.
static char header_separator(const char *line) {
  char separator = separator_of(line);
  if (separator == '\t') return ' ';
  return separator;
}

// A unit in brackets belongs to the name before it, in the same cell or the last.
static int read_header(airy_table *table, char *line, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t most = airy_min((int64_t)strlen(line) + 1, MOST_COLUMNS);
  const char **words;
  ALLOC(pool, words, most);
  ALLOC(pool, table->name, most);
  ALLOC(pool, table->unit, most);
  char separator = header_separator(line);
  int64_t count = split(line + strspn(line, "# "), separator, words, most);
  NEED(count <= most, AIRY_EINPUT, "%s:%" PRId64 ": over %d columns", table->path,
       table->header_line, MOST_COLUMNS);
  for (int64_t i = 0; i < count; i++) {
    char *word = (char *)words[i], *unit = word + strcspn(word, "[(");
    if (unit > word || !*unit || !table->columns) {
      table->unit[table->columns] = "";
      table->name[table->columns++] = word;
    }
    if (!*unit) continue;
    *unit++ = 0;
    unit[strcspn(unit, "])")] = 0;
    table->unit[table->columns - 1] = airy_text_trim(unit);
    airy_text_trim(word);
  }
done:
  return rc;
}

static int invent_header(airy_table *table, char *first_row, airy_pool *pool, airy_err *err) {
  int rc;
  char *copy, separator = header_separator(first_row);
  PRINT(pool, copy, "%s", first_row);
  table->columns = airy_min(split(copy, separator, NULL, 0), MOST_COLUMNS);
  ALLOC(pool, table->name, table->columns);
  ALLOC(pool, table->unit, table->columns);
  for (int64_t i = 0; i < table->columns; i++) {
    PRINT(pool, table->name[i], "column %" PRId64, i + 1);
    table->unit[i] = "";
  }
done:
  return rc;
}

// Commas are decimal if no number has a point, and some comma cannot be marking thousands.
static bool has_decimal_commas(const airy_table *table, char separator) {
  bool certain = separator == ';';
  for (int64_t i = 0; i < table->rows * table->columns; i++) {
    const char *cell = table->cell[i] + strspn(table->cell[i], "+-");
    size_t whole = strspn(cell, "0123456789");
    const char *mark = cell + whole;
    if (*mark != '.' && *mark != ',') continue;
    size_t fraction = strspn(mark + 1, "0123456789");
    const char *rest = mark + 1 + fraction;
    if (*mark == '.' && fraction && !*rest && i % table->columns) return false;
    certain |=
        *mark == ',' && *rest != ',' && (fraction != 3 || whole > 3 || *cell == '0' || *rest);
  }
  return certain;
}

static int read_rows(airy_table *table, lines *text, char *line, char separator, airy_pool *pool,
                     airy_err *err) {
  int rc;
  int64_t most = 2, length = 0;
  for (const char *c = text->next; *c; c++, length++)
    most += *c == '\n' || (*c == '\r' && c[1] != '\n');
  most = airy_min(most, length / table->columns + 2); // a cell takes at least a byte
  ALLOC(pool, table->cell, most * table->columns);
  ALLOC(pool, table->line, most);
  for (; line; line = next_line(text)) {
    if (line[strspn(line, " \t")] == '#') continue;
    int64_t count = split(line, row_separator(line, separator, table->columns),
                          table->cell + table->rows * table->columns, table->columns);
    if (!count) continue;
    NEED(count == table->columns, AIRY_EINPUT,
         "%s:%" PRId64 ": %" PRId64 " values, expected %" PRId64 " as on line %" PRId64,
         table->path, text->number, count, table->columns, table->header_line);
    table->line[table->rows++] = text->number;
  }
  NEED(table->rows, AIRY_EINPUT, "%s has no rows below its header", table->path);
  table->decimal_commas = has_decimal_commas(table, separator);
done:
  return rc;
}

static bool has_numbers(const char *line) {
  for (const char *at = line + strspn(line, " \t"); *at && *at != '#'; at++)
    if (isdigit((unsigned char)*at) && (at == line || strchr(" \t,;\"+-.", at[-1]))) return true;
  return false;
}

// A title may mention the landmark too, so the header is its last line before the rows. Leaves
// the first row in *line.
static char *find_header(lines *text, const char *landmark, int64_t *number, char **line) {
  char *header = NULL;
  while ((*line = next_line(text))) {
    bool remark = (*line)[strspn(*line, " \t")] == '#';
    if (has_word(*line, landmark) && !(header && remark && !strchr(header, '#')))
      header = *line, *number = text->number;
    else if (header && has_numbers(*line))
      break;
  }
  return header;
}

int airy_table_read(const char *path, const char *landmark, airy_pool *pool, airy_table *table,
                    airy_err *err) {
  int rc;
  lines text = {0};
  char *header, *line;
  *table = (airy_table){.path = path};
  TRY(airy_file_read_text(path, most_bytes, pool, &text.next, err));
  if (landmark) {
    header = find_header(&text, landmark, &table->header_line, &line);
    NEED(header, AIRY_EINPUT, "%s has no header with the column %s", path, landmark);
  } else {
    do header = line = next_line(&text);
    while (line && !isdigit((unsigned char)line[strspn(line, " \t\"+-.")]));
    NEED(line, AIRY_EINPUT, "%s has no rows of numbers", path);
    table->header_line = text.number;
  }
  char separator = separator_of(header);
  TRY((landmark ? read_header : invent_header)(table, header, pool, err));
  NEED(table->columns, AIRY_EINPUT, "%s:%" PRId64 ": the header is empty", path,
       table->header_line);
  rc = read_rows(table, &text, line, separator, pool, err);
done:
  return rc;
}

int airy_table_refuse(const airy_table *table, int64_t row, int64_t column, const char *expected,
                      airy_err *err) {
  return FAILURE(AIRY_EINPUT, "%s:%" PRId64 ": %s is '%.80s', expected %s", table->path,
                 table->line[row], table->name[column], airy_table_cell(table, row, column),
                 expected);
}

static bool read_number(const airy_table *table, const char *cell, double *value) {
  char copy[64];
  const char *comma = table->decimal_commas ? strchr(cell, ',') : NULL;
  if (!comma || strlen(cell) >= sizeof copy) return airy_text_number(cell, value);
  snprintf(copy, sizeof copy, "%.*s.%s", (int)(comma - cell), cell, comma + 1);
  return airy_text_number(copy, value);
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
    const char *cell = airy_table_cell(table, row, column);
    if (!read_number(table, cell, &(*values)[row]))
      TRY(airy_table_refuse(table, row, column,
                            strchr(cell, ',') ? "a number; its comma could mark decimals or "
                                                "thousands, so write it with a decimal point"
                                              : "a number",
                            err));
    (*values)[row] *= factor;
  }
done:
  return rc;
}
