#include "io/text/text_grid.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"

// As a comment, it would take the rest of its row away.
static bool is_spreadsheet_error(const char *text) {
  static const char *const errors[] = {"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                       "#NUM!",   "#REF!", "#VALUE!"};
  for (int i = 0; i < COUNT_OF(errors); i++)
    if (!strncmp(text, errors[i], strlen(errors[i]))) return true;
  return false;
}

// The next line that holds anything, without its comment; NULL at the end.
static int next_line(airy_text_grid *grid, char **line, airy_err *err) {
  int rc = AIRY_OK;
  for (;;) {
    *line = grid->lines.next ? airy_lines_next(&grid->lines) : NULL;
    if (*line) {
      char *comment = *line + strcspn(*line, "#");
      NEED(!is_spreadsheet_error(comment), AIRY_EINPUT,
           "%s:%" PRId64 ": has the spreadsheet's error %.*s, expected a number", grid->path,
           grid->lines.number, (int)strcspn(comment, " \t,;"), comment);
      *comment = 0;
      if ((*line)[strspn(*line, " \t,;")]) break;
      continue;
    }
    ssize_t length = getline(&grid->buffer, &grid->room, grid->file);
    grid->lines.next = NULL;
    NEED(length >= 0 || feof(grid->file), AIRY_EINPUT, "%s: %s", grid->path, strerror(errno));
    if (length < 0) break;
    grid->lines.next = grid->buffer;
    TRY(airy_file_check_text(grid->path, &grid->lines.next, length, err));
  }
done:
  return rc;
}

// Also a number with a unit, or with a typographic minus.
static bool looks_numeric(const char *cell) {
  const char *digits = cell + strspn(cell, "+-.−–");
  return (*digits >= '0' && *digits <= '9') || !airy_cells_number(cell, true, &(double){0});
}

// The last line that was taken for a title, though it has a number, or one word throughout.
typedef struct {
  int64_t line, cells;
} doubt;

// Titles and headers are mostly words. Any other line sets the number of columns.
static int try_first_row(airy_text_grid *grid, const char *line, doubt *title, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  char *copy;
  const char **cells;
  int64_t most = (int64_t)strlen(line) + 1, numbers = 0;
  PRINT(&pool, copy, "%s", line);
  ALLOC(&pool, cells, most);
  int64_t count = airy_cells_split(copy, airy_cells_header_separator(line), cells, most);
  bool alike = true;
  for (int64_t i = 0; i < count; i++) {
    numbers += looks_numeric(cells[i]);
    alike &= !strcmp(cells[i], *cells);
  }
  if (2 * numbers <= count) {
    if (numbers || alike) *title = (doubt){grid->lines.number, count};
    goto done;
  }
  NEED(title->cells != count, AIRY_EINPUT,
       "%s:%" PRId64 ": has a cell for each column, but some are words; start a title with #",
       grid->path, title->line);
  grid->index->columns = count;
  grid->index->separator = airy_cells_separator(line);
  grid->index->first_line = grid->lines.number;
  ALLOC(&grid->pool, grid->cells, grid->index->columns);
done:
  airy_pool_free(&pool);
  return rc;
}

static int split_row(airy_text_grid *grid, char *line, airy_err *err) {
  char separator = airy_cells_row_separator(line, grid->index->separator, grid->index->columns);
  int64_t count = airy_cells_split(line, separator, grid->cells, grid->index->columns);
  if (count == grid->index->columns) return AIRY_OK;
  return FAILURE(
      AIRY_EINPUT, "%s:%" PRId64 ": %" PRId64 " values, expected %" PRId64 " as on line %" PRId64,
      grid->path, grid->lines.number, count, grid->index->columns, grid->index->first_line);
}

// Signs that the rows are not a grid's, though they would pass for them.
typedef struct {
  bool numbered;                // the first row is 0, 1, 2..., as pandas heads columns
  char x_y[2][32];              // the last row's first two cells, if it has three
  int64_t rows_that_changed[3]; // neither, one and both of those
} signs;

static void note_signs(const airy_text_grid *grid, signs *seen) {
  const airy_text_grid_index *s = grid->index;
  if (!s->rows) seen->numbered = s->columns > 2;
  if (s->rows < 2)
    for (int64_t i = 0; i < s->columns; i++) {
      char number[24];
      snprintf(number, sizeof number, "%" PRId64, i);
      seen->numbered &=
          s->rows ? !!strpbrk(grid->cells[i], ".,N") : !strcmp(grid->cells[i], number);
    }
  if (s->columns != 3) return;
  int changed = 0;
  for (int i = 0; i < 2; i++) {
    changed += strncmp(seen->x_y[i], grid->cells[i], sizeof *seen->x_y - 1) != 0;
    snprintf(seen->x_y[i], sizeof *seen->x_y, "%s", grid->cells[i]);
  }
  seen->rows_that_changed[changed]++;
}

static int check_signs(const airy_text_grid *grid, const signs *seen, airy_err *err) {
  int rc;
  const airy_text_grid_index *s = grid->index;
  const int64_t *changed = seen->rows_that_changed;
  NEED(!seen->numbered || s->rows < 2, AIRY_EINPUT,
       "%s:%" PRId64
       ": could be the numbers of the columns; remove it, or if it is a row of "
       "potentials write 0.0",
       grid->path, s->first_line);
  // In a list of nodes, one coordinate changes at a time, but both at the start of each run.
  NEED(changed[0] || changed[2] < 3 || s->rows % changed[2] || s->rows / changed[2] < 3,
       AIRY_EINPUT,
       "%s lists x, y and a value for each node, expected a row of the grid on each line",
       grid->path);
done:
  return rc;
}

static int index_file(airy_text_grid *grid, int64_t bytes, airy_err *err) {
  int rc;
  airy_text_grid_index *s = grid->index;
  airy_commas commas = {0};
  doubt title = {0};
  signs seen = {0};
  char start[4096] = ""; // a binary file may have no line's end for gigabytes
  int64_t length = airy_min(bytes, sizeof start - 1);
  TRY(airy_file_read_at(fileno(grid->file), grid->path, 0, length, start, err));
  TRY(airy_file_check_text(grid->path, &(char *){start}, length, err));
  for (char *line;;) {
    TRY(next_line(grid, &line, err));
    if (!line) break;
    if (!s->columns) TRY(try_first_row(grid, line, &title, err));
    if (!s->columns) continue;
    TRY(split_row(grid, line, err));
    for (int64_t i = 0; i < s->columns && !commas.points; i++)
      airy_commas_note(&commas, grid->cells[i], false);
    note_signs(grid, &seen);
    s->rows++;
    int64_t offset = ftello(grid->file);
    if (*grid->lines.next || s->marks == AIRY_GRID_MARKS ||
        offset < s->marks * (bytes / AIRY_GRID_MARKS + 1))
      continue;
    s->mark[s->marks].offset = offset;
    s->mark[s->marks].lines = grid->lines.number;
    s->mark[s->marks++].rows = s->rows;
  }
  NEED(s->rows, AIRY_EINPUT, "%s has no rows of numbers", grid->path);
  s->decimal_commas = airy_commas_are_decimal(commas, s->separator);
  rc = check_signs(grid, &seen, err);
done:
  return rc;
}

int airy_text_grid_open(const char *path, airy_lockstep *step, airy_text_grid *grid,
                        airy_err *err) {
  int rc;
  int64_t bytes;
  grid->path = path;
  ALLOC(&grid->pool, grid->index, 1);
  grid->index->marks = 1; // the start
  TRY(airy_file_check(path, &bytes, err));
  grid->file = fopen(path, "rb");
  NEED(grid->file, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  if (airy_lockstep_leads(step)) TRY(index_file(grid, bytes, err));
  TRY(airy_lockstep_share(step, AIRY_OK, grid->index, sizeof *grid->index, err));
  ALLOC(&grid->pool, grid->cells, grid->index->columns);
  grid->next_row = -1;
done:
  return rc;
}

static int seek_before(airy_text_grid *grid, int64_t row, airy_err *err) {
  const airy_text_grid_index *s = grid->index;
  int64_t at = s->marks - 1;
  while (s->mark[at].rows > row) at--;
  grid->lines = (airy_lines){.number = s->mark[at].lines};
  grid->next_row = s->mark[at].rows;
  return fseeko(grid->file, s->mark[at].offset, SEEK_SET)
             ? FAILURE(AIRY_EINPUT, "%s: %s", grid->path, strerror(errno))
             : AIRY_OK;
}

int airy_text_grid_read(airy_text_grid *grid, int64_t row, double *values, airy_err *err) {
  int rc;
  char *line;
  if (grid->next_row < 0) TRY(seek_before(grid, row, err));
  do {
    TRY(next_line(grid, &line, err));
    NEED(line, AIRY_EINPUT, "%s changed while it was being read", grid->path);
  } while (grid->lines.number < grid->index->first_line || grid->next_row++ < row);
  TRY(split_row(grid, line, err));
  for (int64_t i = 0; i < grid->index->columns; i++) {
    const char *expected =
        airy_cells_number(grid->cells[i], grid->index->decimal_commas, &values[i]);
    NEED(!expected && !isinf(values[i]), AIRY_EINPUT,
         "%s:%" PRId64 ": column %" PRId64 " is '%.80s', expected %s", grid->path,
         grid->lines.number, i + 1, grid->cells[i], expected ? expected : "a finite number or NaN");
  }
done:
  return rc;
}

void airy_text_grid_close(airy_text_grid *grid) {
  if (grid->file) fclose(grid->file);
  free(grid->buffer);
  airy_pool_free(&grid->pool);
}
