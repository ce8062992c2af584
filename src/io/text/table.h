// Text tables as people save them: separated by blanks, tabs, commas or semicolons, with quotes,
// decimal commas, blank rows, `#` comments, a title above the header and units in it or below it.
#pragma once

#include "core/pool.h"
#include "core/text.h"

typedef struct {
  const char *path;
  int64_t rows, columns, header_line;
  const char **name, **unit; // [column]; from `Flux [Jy]`, with "" for no unit
  const char **cell;         // [row][column]
  int64_t *line;             // [row]
  bool decimal_commas;       // a comma in a number can mean nothing else
} airy_table;

// The header is the line with a column named `landmark`, in any case. With NULL there is
// none, and the table starts at the first line that begins with a number. The table lives in the
// pool, has at least one row, and borrows `path`.
int airy_table_read(const char *path, const char *landmark, airy_pool *pool, airy_table *table,
                    airy_err *err);

static inline const char *airy_table_cell(const airy_table *table, int64_t row, int64_t column) {
  return table->cell[row * table->columns + column];
}

// A column's numbers, which may be NaN or infinite. A unit in the header must be among `units`,
// and the numbers are converted to the first of those. With NULL any unit is skipped.
int airy_table_numbers(const airy_table *table, int64_t column, const airy_unit *units,
                       airy_pool *pool, double **values, airy_err *err);

// An error that names the cell, its value and what was expected.
int airy_table_refuse(const airy_table *table, int64_t row, int64_t column, const char *expected,
                      airy_err *err);
