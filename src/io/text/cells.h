// Lines, cells and numbers of text tables, for the readers that hold a table or stream one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  char *next;
  int64_t number;
} airy_lines;

// Cuts out the next line, which LF, CRLF or CR ends. NULL after the last.
char *airy_lines_next(airy_lines *text);

// A table's separator, from its first line; that of the line itself; and that of a row.
char airy_cells_separator(const char *line);
char airy_cells_header_separator(const char *line);
char airy_cells_row_separator(const char *line, char separator, int64_t columns);

// Cuts a line into cells in place. A blank as separator stands for any run of blanks and tabs.
// Returns the count without empty cells at the end, though it stores no more than `most`.
int64_t airy_cells_split(char *at, char separator, const char **cells, int64_t most);

// Commas are decimal if no number has a point, and some comma cannot be marking thousands.
typedef struct {
  bool points, certain;
} airy_commas;

void airy_commas_note(airy_commas *commas, const char *cell, bool may_be_name);
bool airy_commas_are_decimal(airy_commas commas, char separator);

// Returns NULL, or what was expected.
const char *airy_cells_number(const char *cell, bool decimal_commas, double *value);
