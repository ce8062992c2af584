#include "vis/sky/eop.h"

#include <erfam.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/table.h"
#include "num/spline.h"

enum { MOST_FILE_BYTES = 64 << 20 }; // finals2000A.all grows by 69 kB a year

// By then a prediction of UT1 is off by about the 5 ms that pyuvdata allows.
enum { TRUSTED_DAYS = 60 };

// Up to this row, the built-in table is that of airy 0.1.
enum { LAST_SETTLED_MJD = 61253 };

#include "eop_rows.inc" // CMake makes built_in_rows and LAST_MEASURED_MJD from eop.txt

static const airy_vis_eop_table built_in = {
    .rows = COUNT_OF(built_in_rows), .row = built_in_rows, .last_measured_mjd = LAST_MEASURED_MJD};

static const airy_vis_eop_row zero_rows[] = {{.mjd = -1e6}, {.mjd = 1e6}};
static const airy_vis_eop_table zeros = {
    .rows = COUNT_OF(zero_rows), .row = zero_rows, .last_measured_mjd = INFINITY};

// Bytes of a line, counted from 1 as in the IERS's readme.finals2000A.
typedef struct {
  int first, last;
} field;

enum { MJD, XP, YP, UT1, QUANTITIES };
static const struct {
  const char *meaning;
  double bound;
  field bulletin_a, bulletin_b; // of finals2000A
} quantities[QUANTITIES] = {
    [MJD] = {.meaning = "a rising MJD", .bound = 1e6, .bulletin_a = {8, 15}, .bulletin_b = {8, 15}},
    [XP] = {.meaning = "xp in arcseconds",
            .bound = 10,
            .bulletin_a = {19, 27},
            .bulletin_b = {135, 144}},
    [YP] = {.meaning = "yp in arcseconds",
            .bound = 10,
            .bulletin_a = {38, 46},
            .bulletin_b = {145, 154}},
    [UT1] = {.meaning = "UT1-UTC in seconds",
             .bound = 10,
             .bulletin_a = {59, 68},
             .bulletin_b = {155, 165}}};

// Each holds I for a measurement, or P for a prediction.
enum { POLE_FLAG_BYTE = 17, UT1_FLAG_BYTE = 58 };

static airy_vis_eop_row row_of(const double values[QUANTITIES]) {
  return (airy_vis_eop_row){.mjd = values[MJD],
                            .xp_arcsec = values[XP],
                            .yp_arcsec = values[YP],
                            .ut1_minus_utc_s = values[UT1]};
}

static int read_columns(const char *path, airy_pool *scratch, airy_pool *pool,
                        airy_vis_eop_table *out, airy_err *err) {
  int rc;
  airy_table table;
  double *column[QUANTITIES];
  airy_vis_eop_row *rows;
  TRY(airy_table_read(path, NULL, scratch, &table, err));
  NEED(table.columns == QUANTITIES && table.rows >= 2, AIRY_EINPUT,
       "%s has %" PRId64 " rows of %" PRId64
       " columns, expected two or more of MJD, xp, yp and UT1-UTC, or the IERS's finals2000A.all",
       path, table.rows, table.columns);
  for (int c = 0; c < QUANTITIES; c++) {
    TRY(airy_table_numbers(&table, c, NULL, scratch, &column[c], err));
    for (int64_t i = 0; i < table.rows; i++) {
      bool falls = c == MJD && i && column[c][i] <= column[c][i - 1];
      if (falls || !(fabs(column[c][i]) < quantities[c].bound))
        TRY(airy_table_refuse(&table, i, c, quantities[c].meaning, err));
    }
  }
  ALLOC(pool, rows, table.rows);
  for (int64_t i = 0; i < table.rows; i++)
    rows[i] = row_of((double[]){column[MJD][i], column[XP][i], column[YP][i], column[UT1][i]});
  *out = (airy_vis_eop_table){.rows = table.rows, .row = rows, .last_measured_mjd = INFINITY};
done:
  return rc;
}

typedef struct {
  const char *text; // not terminated
  int length;
} line;

static line first_line(const char *text) { return (line){text, (int)strcspn(text, "\r\n")}; }

static bool is_blank(line l, field f) {
  for (int at = f.first - 1; at < airy_min(f.last, l.length); at++)
    if (l.text[at] != ' ') return false;
  return true;
}

static bool has_flags(line l) {
  return l.length >= UT1_FLAG_BYTE && strchr("IP", l.text[POLE_FLAG_BYTE - 1]) &&
         strchr("IP", l.text[UT1_FLAG_BYTE - 1]);
}

static bool is_finals(const char *text) {
  return strspn(text, " 0123456789") >= 12 && has_flags(first_line(text));
}

// Bulletin B's value is the final one, and recent days have only Bulletin A's.
static int read_quantity(line l, int quantity, double *value, airy_err *err) {
  int rc;
  field f = quantities[quantity].bulletin_b;
  if (is_blank(l, f)) f = quantities[quantity].bulletin_a;
  NEED(l.length >= f.last, AIRY_EINPUT, "it is cut off after %d bytes", l.length);
  char text[16];
  snprintf(text, sizeof text, "%.*s", f.last - f.first + 1, l.text + f.first - 1);
  const char *number = airy_text_trim(text);
  NEED(airy_text_number(number, value) && fabs(*value) < quantities[quantity].bound, AIRY_EINPUT,
       "bytes %d to %d are '%s', expected %s", f.first, f.last, number,
       quantities[quantity].meaning);
done:
  return rc;
}

static int add_finals_row(line l, airy_vis_eop_row *rows, airy_vis_eop_table *table,
                          airy_err *err) {
  int rc;
  double values[QUANTITIES] = {0};
  NEED(has_flags(l), AIRY_EINPUT, "expected I or P in bytes %d and %d", POLE_FLAG_BYTE,
       UT1_FLAG_BYTE);
  for (int i = 0; i < QUANTITIES; i++) TRY(read_quantity(l, i, &values[i], err));
  double next_mjd = table->rows ? rows[table->rows - 1].mjd + 1 : values[MJD];
  NEED(values[MJD] == next_mjd, AIRY_EINPUT, "the MJD is %g, expected %g", values[MJD], next_mjd);
  // A file of predictions alone began the day after its last measurement.
  if (!table->rows) table->last_measured_mjd = values[MJD] - 1;
  if (l.text[UT1_FLAG_BYTE - 1] == 'I') table->last_measured_mjd = values[MJD];
  rows[table->rows++] = row_of(values);
done:
  return rc;
}

static int read_finals(const char *path, const char *text, airy_pool *pool,
                       airy_vis_eop_table *table, airy_err *err) {
  int rc;
  airy_vis_eop_row *rows;
  ALLOC(pool, rows, (int64_t)strlen(text) / UT1_FLAG_BYTE); // no row is shorter
  *table = (airy_vis_eop_table){.row = rows};
  for (int64_t number = 1; *text; number++) {
    line l = first_line(text);
    text += l.length;
    if (*text == '\r') text++;
    if (*text == '\n') text++;
    if (is_blank(l, (field){POLE_FLAG_BYTE, l.length})) continue; // the file ends with bare dates
    rc = add_finals_row(l, rows, table, err);
    TRY(airy_err_prefix(rc, err, "%s:%" PRId64, path, number));
  }
  NEED(table->rows >= 2, AIRY_EINPUT, "%s has one day, expected two or more", path);
done:
  return rc;
}

bool airy_vis_eop_is_none(const char *path) { return path && !strcmp(path, "none"); }

int airy_vis_eop_read(const char *path, airy_pool *pool, airy_vis_eop_table *table, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool scratch = {0};
  char *text;
  *table = path ? zeros : built_in;
  if (!path || airy_vis_eop_is_none(path)) goto done;
  TRY(airy_file_read_text(path, MOST_FILE_BYTES, &scratch, &text, err));
  rc = is_finals(text) ? read_finals(path, text, pool, table, err)
                       : read_columns(path, &scratch, pool, table, err);
done:
  airy_pool_free(&scratch);
  return rc;
}

static double last_mjd(const airy_vis_eop_table *table) { return table->row[table->rows - 1].mjd; }

static bool covers(const airy_vis_eop_table *table, double mjd) {
  return mjd >= table->row->mjd && mjd <= last_mjd(table);
}

airy_vis_eop_row airy_vis_eop_at(const airy_vis_eop_table *table, double utc_jd) {
  double mjd = utc_jd - ERFA_DJM0;
  if (!covers(table, mjd)) return (airy_vis_eop_row){0};
  const airy_vis_eop_row *a =
      table->row + airy_interval(&table->row->mjd, sizeof *a, table->rows, mjd);
  const airy_vis_eop_row *b = a + 1;
  if (mjd == b->mjd) return *b;
  double t = (mjd - a->mjd) / (b->mjd - a->mjd), change_s = b->ut1_minus_utc_s - a->ut1_minus_utc_s;
  change_s -= round(change_s); // a leap second
  return (airy_vis_eop_row){.mjd = mjd,
                            .xp_arcsec = a->xp_arcsec + t * (b->xp_arcsec - a->xp_arcsec),
                            .yp_arcsec = a->yp_arcsec + t * (b->yp_arcsec - a->yp_arcsec),
                            .ut1_minus_utc_s = a->ut1_minus_utc_s + t * change_s};
}

int airy_vis_eop_check(const airy_vis_eop_table *table, const double *utc_jd, int64_t times,
                       const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  int64_t predicted = 0;
  for (int64_t i = 0; i < times; i++) {
    double mjd = utc_jd[i] - ERFA_DJM0;
    NEED(covers(table, mjd), AIRY_EINPUT,
         "the time %.12g (MJD %.2f) lies outside the Earth orientation table, MJD %.0f to %.0f; "
         "give --eop a finals2000A.all that covers it, or for a date that none covers pass "
         "--eop none, which takes polar motion and UT1-UTC as 0",
         utc_jd[i], mjd, table->row->mjd, last_mjd(table));
    predicted += mjd > table->last_measured_mjd + TRUSTED_DAYS;
  }
  if (predicted)
    airy_warn(log,
              "%" PRId64
              " of the times lie over %d days past the last measured Earth orientation (MJD %.0f), "
              "so UT1 may be off by over 5 ms; --eop reads a newer finals2000A.all",
              predicted, TRUSTED_DAYS, table->last_measured_mjd);
done:
  return rc;
}

uint32_t airy_vis_eop_checksum(const airy_vis_eop_table *table, const double *utc_jd,
                               int64_t times) {
  uLong crc = 0;
  for (int64_t i = 0; i < times; i++) {
    airy_vis_eop_row row = airy_vis_eop_at(table, utc_jd[i]);
    crc = crc32(crc, (const Bytef *)&row, sizeof row);
  }
  return (uint32_t)crc;
}

bool airy_vis_eop_is_built_in(const double *utc_jd, int64_t times) {
  for (int64_t i = 0; i < times; i++)
    if (covers(&built_in, utc_jd[i] - ERFA_DJM0)) return true;
  return false;
}

bool airy_vis_eop_was_renewed(const double *utc_jd, int64_t times) {
  for (int64_t i = 0; i < times; i++) {
    double mjd = utc_jd[i] - ERFA_DJM0;
    if (mjd > LAST_SETTLED_MJD && covers(&built_in, mjd)) return true;
  }
  return false;
}
