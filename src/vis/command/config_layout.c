// The table of antennas.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/text/table.h"
#include "vis/command/observation.h"

enum { NAME, NUMBER, BEAM_ID, EAST, COLUMNS = EAST + 3 };
enum { MOST_ANTENNAS = 1 << 20 };

static int find_columns(const airy_table *table, int64_t *column_of, airy_err *err) {
  static const char *const names[] = {"Name", "Number", "BeamID", "E", "N", "U", NULL};
  int rc = AIRY_OK;
  for (int role = 0; role < COLUMNS; role++) column_of[role] = -1;
  for (int64_t column = 0; column < table->columns; column++) {
    if (!*table->name[column]) continue; // pandas's index, or a spreadsheet's margin
    int role = airy_words_find(names, table->name[column]);
    NEED(role >= 0 && column_of[role] < 0, AIRY_EINPUT,
         "%s:%" PRId64 ": the column '%s' is %s; expected Name Number BeamID E N U", table->path,
         table->header_line, table->name[column], role < 0 ? "unknown" : "repeated");
    column_of[role] = column;
  }
  for (int role = 0; role < COLUMNS; role++)
    NEED(column_of[role] >= 0, AIRY_EINPUT, "%s:%" PRId64 ": the column %s is missing", table->path,
         table->header_line, names[role]);
done:
  return rc;
}

static int read_whole_numbers(airy_vis_obsparam *r, const airy_table *table, int64_t column,
                              int64_t **out, airy_err *err) {
  int rc;
  double *values;
  TRY(airy_table_numbers(table, column, NULL, &r->scratch, &values, err));
  ALLOC(r->pool, *out, table->rows);
  for (int64_t row = 0; row < table->rows; row++) {
    if (!airy_is_whole(values[row]) || values[row] < 0 || values[row] > INT32_MAX)
      TRY(airy_table_refuse(table, row, column, "a whole number from 0 to 2147483647", err));
    (*out)[row] = (int64_t)values[row];
  }
done:
  return rc;
}

static int read_positions(airy_vis_obsparam *r, const airy_table *table, const int64_t *column_of,
                          airy_err *err) {
  static const airy_unit lengths[] = {{"m", 1},     {"metre", 1},  {"metres", 1},
                                      {"meter", 1}, {"meters", 1}, {"km", 1e3},
                                      {"cm", 1e-2}, {"mm", 1e-3},  {0}};
  int rc;
  ALLOC(r->pool, r->header->enu_m, 3 * table->rows);
  for (int axis = 0; axis < 3; axis++) {
    double *values;
    TRY(airy_table_numbers(table, column_of[EAST + axis], lengths, &r->scratch, &values, err));
    for (int64_t row = 0; row < table->rows; row++) {
      if (!(fabs(values[row]) < 1e9))
        TRY(airy_table_refuse(table, row, column_of[EAST + axis], "a finite length in metres",
                              err));
      r->header->enu_m[3 * row + axis] = values[row];
    }
  }
done:
  return rc;
}

static int by_number(const void *a, const void *b, void *numbers) {
  int32_t one = *(const int32_t *)a, two = *(const int32_t *)b;
  const int64_t *number = numbers;
  return number[one] != number[two] ? AIRY_ORDER(number[one], number[two]) : AIRY_ORDER(one, two);
}

int airy_vis_obsparam_number_antennas(airy_vis_obsparam *r, int32_t twins[2], airy_err *err) {
  int rc;
  int64_t count = r->header->antennas, *number = r->header->antenna_number;
  ALLOC(&r->scratch, r->by_number, count);
  for (int32_t i = 0; i < count; i++) r->by_number[i] = i;
  qsort_r(r->by_number, count, sizeof *r->by_number, by_number, number);
  twins[0] = twins[1] = -1;
  for (int64_t i = count - 1; i > 0; i--)
    if (number[r->by_number[i]] == number[r->by_number[i - 1]])
      memcpy(twins, r->by_number + i - 1, 2 * sizeof *twins);
done:
  return rc;
}

int32_t airy_vis_obsparam_place_of(const airy_vis_obsparam *r, int64_t number) {
  int64_t low = 0, high = r->header->antennas - 1;
  const int64_t *numbers = r->header->antenna_number;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (numbers[r->by_number[middle]] < number)
      low = middle + 1;
    else
      high = middle;
  }
  return numbers[r->by_number[low]] == number ? (int32_t)low : -1;
}

int airy_vis_obsparam_need_antenna(const airy_vis_obsparam *r, const airy_yaml *node,
                                   int64_t number, int32_t *place, airy_err *err) {
  int rc;
  *place = airy_vis_obsparam_place_of(r, number);
  NEED_AT(*place >= 0, node, "names the antenna %" PRId64 ", which %s lacks", number,
          r->layout_path);
done:
  return rc;
}

int airy_vis_obsparam_layout(airy_vis_obsparam *r, const airy_yaml *file, airy_err *err) {
  int rc;
  airy_uvh5_header *header = r->header;
  airy_table table;
  int64_t column_of[COLUMNS];
  TRY(airy_vis_obsparam_file(r, file, &r->layout_path, err));
  TRY(airy_table_read(r->layout_path, "BeamID", &r->scratch, &table, err));
  NEED(table.rows <= MOST_ANTENNAS, AIRY_EINPUT, "%s has over %d antennas", table.path,
       MOST_ANTENNAS);
  TRY(find_columns(&table, column_of, err));
  TRY(read_whole_numbers(r, &table, column_of[NUMBER], &header->antenna_number, err));
  TRY(read_whole_numbers(r, &table, column_of[BEAM_ID], &r->beam_id, err));
  TRY(read_positions(r, &table, column_of, err));
  ALLOC(r->pool, header->antenna_name, table.rows);
  for (int32_t row = 0; row < table.rows; row++) {
    const char *name = airy_table_cell(&table, row, column_of[NAME]);
    if (!*name || name[airy_text_utf8_span(name)])
      TRY(airy_table_refuse(&table, row, column_of[NAME], "a name in UTF-8 text", err));
    PRINT(r->pool, header->antenna_name[row], "%s", name);
  }
  header->antennas = table.rows;
  r->beam_id_path = r->layout_path;
  int32_t twins[2];
  TRY(airy_vis_obsparam_number_antennas(r, twins, err));
  NEED(twins[0] < 0, AIRY_EINPUT,
       "%s:%" PRId64 ": the antenna Number %" PRId64 " is repeated from line %" PRId64, table.path,
       table.line[twins[1]], header->antenna_number[twins[1]], table.line[twins[0]]);
done:
  return rc;
}
