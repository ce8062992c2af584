// A text file of numbers, a row on each line, in any form that io/text/table.h takes. Only one line
// is held at a time, so that ranks can each keep their part of a large grid.
#pragma once

#include <stdio.h>

#include "core/pool.h"
#include "io/text/cells.h"
#include "mpi/lockstep.h"

enum { AIRY_GRID_MARKS = 4096 };

// What a reading of the whole file finds.
typedef struct {
  int64_t rows, columns, first_line;
  char separator;
  bool decimal_commas;
  int64_t marks;
  struct {
    int64_t offset, lines, rows; // before it
  } mark[AIRY_GRID_MARKS];
} airy_text_grid_index;

// Starts zeroed.
typedef struct {
  const char *path;
  airy_text_grid_index *index;

  airy_pool pool;
  FILE *file;
  char *buffer;
  size_t room;
  airy_lines lines;
  const char **cells;
  int64_t next_row;
} airy_text_grid;

// Rank 0 counts the rows, checks their lengths, and marks where the others can start. Close the
// grid even after a failure.
int airy_text_grid_open(const char *path, airy_lockstep *step, airy_text_grid *grid, airy_err *err);

// Rows are asked for in rising order. Values may be NaN, but not infinite.
int airy_text_grid_read(airy_text_grid *grid, int64_t row, double *values, airy_err *err);

void airy_text_grid_close(airy_text_grid *grid);
