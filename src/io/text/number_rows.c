#include "io/text/number_rows.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/text.h"
#include "io/file.h"

static const char blanks[] = " \t", separators[] = " \t,;";

int airy_number_rows_open(const char *path, int64_t most_bytes, airy_pool *pool,
                          airy_number_rows *rows, airy_err *err) {
  *rows = (airy_number_rows){.path = path};
  return airy_file_read_text(path, most_bytes, pool, &rows->lines.next, err);
}

// As in "1,5 2,5", which is two numbers or four.
static bool may_have_decimal_commas(const char *line) {
  bool bare_comma = false, other_gap = false;
  if (strchr(line, '.')) return false;
  for (const char *at = line; *(at += strcspn(at, separators));) {
    size_t gap = strspn(at, separators);
    if (at > line && at[gap]) {
      bare_comma |= gap == 1 && *at == ',';
      other_gap |= !memchr(at, ',', gap);
    }
    at += gap;
  }
  return bare_comma && other_gap;
}

int airy_number_rows_next(airy_number_rows *rows, int least, int most, const char *expected,
                          airy_err *err) {
  int rc;
  char *at;
  rows->count = 0;
  memset(rows->value, 0, sizeof rows->value);
  do {
    at = airy_lines_next(&rows->lines);
    if (!at) return AIRY_OK;
    at[strcspn(at, "#")] = 0;
  } while (!at[strspn(at, separators)]);
  NEED(!may_have_decimal_commas(at), AIRY_EINPUT,
       "%s:%" PRId64 ": its commas could mark decimals or part numbers; write decimal points",
       rows->path, rows->lines.number);
  int count = 0;
  for (at += strspn(at, blanks); at[strspn(at, separators)]; count++) {
    char *cell = at, *end = at + strcspn(at, separators);
    at = end + strspn(end, blanks);
    if (*at == ',' || *at == ';') at += 1 + strspn(at + 1, blanks);
    *end = 0;
    if (*cell == '"' && end > cell + 1 && end[-1] == '"') {
      end[-1] = 0;
      cell++;
    }
    double value;
    NEED(airy_text_number(cell, &value) && isfinite(value), AIRY_EINPUT,
         "%s:%" PRId64 ": column %d is '%.80s', expected a number", rows->path, rows->lines.number,
         count + 1, cell);
    if (count < most) rows->value[count] = value;
  }
  NEED(count >= least && count <= most, AIRY_EINPUT, "%s:%" PRId64 ": has %s, expected %s",
       rows->path, rows->lines.number, airy_text_count(count, "number").text, expected);
  rows->count = count;
done:
  return rc;
}
