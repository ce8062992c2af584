// Text files whose rows are a few numbers each, and may differ in length. Blanks, commas or
// semicolons part them, and `#` starts a comment.
#pragma once

#include "core/pool.h"
#include "io/text/cells.h"

enum { AIRY_MOST_ROW_NUMBERS = 12 };

typedef struct {
  const char *path;
  airy_lines lines;                    // its `number` is that of the current row
  int count;                           // 0 after the last row
  double value[AIRY_MOST_ROW_NUMBERS]; // finite, and zero past `count`
} airy_number_rows;

// The text lives in the pool, and `path` is borrowed.
int airy_number_rows_open(const char *path, int64_t most_bytes, airy_pool *pool,
                          airy_number_rows *rows, airy_err *err);

// `expected` says what a row of `least` to `most` numbers holds.
int airy_number_rows_next(airy_number_rows *rows, int least, int most, const char *expected,
                          airy_err *err);
