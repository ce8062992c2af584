// The FITS tables of the LoBES survey, which hyperdrive and WODEN read.
#include <inttypes.h>
#include <strings.h>

#include "core/base.h"
#include "io/file.h"
#include "io/sky/components.h"

enum { RA, DEC, MAJOR, MINOR, ANGLE, NORM_PL, ALPHA_PL, NORM_CPL, ALPHA_CPL, CURVE_CPL, NUMBERS };
static const char *const number_names[NUMBERS] = {[RA] = "RA",
                                                  [DEC] = "DEC",
                                                  [MAJOR] = "MAJOR_DC",
                                                  [MINOR] = "MINOR_DC",
                                                  [ANGLE] = "PA_DC",
                                                  [NORM_PL] = "NORM_COMP_PL",
                                                  [ALPHA_PL] = "ALPHA_PL",
                                                  [NORM_CPL] = "NORM_COMP_CPL",
                                                  [ALPHA_CPL] = "ALPHA_CPL",
                                                  [CURVE_CPL] = "CURVE_CPL"};

enum { ROWS_A_READ = 1024, LONGEST_WORD = 64 };
static const double reference_hz = 200e6;

// Some rows of the table.
typedef struct {
  const char *path;
  fitsfile *fits;
  int64_t first, count;
  bool has[NUMBERS];
  double number[NUMBERS][ROWS_A_READ];
  char shape[ROWS_A_READ][LONGEST_WORD + 1], spectrum[ROWS_A_READ][LONGEST_WORD + 1];
} rows;

// 0 if there is none.
static int find_column(const rows *r, const char *name) {
  int column = 0, status = 0;
  fits_get_colnum(r->fits, CASEINSEN, (char *)name, &column, &status);
  return status ? 0 : column;
}

static int read_words(const rows *r, const char *name, char (*words)[LONGEST_WORD + 1],
                      airy_err *err) {
  int rc, status = 0, type = 0, column = find_column(r, name);
  LONGLONG repeat = 0, width = 0;
  char *each[ROWS_A_READ];
  NEED(column, AIRY_EINPUT, "%s: its table lacks the column %s", r->path, name);
  fits_get_coltypell(r->fits, column, &type, &repeat, &width, &status);
  NEED(type == TSTRING && repeat <= LONGEST_WORD && width <= LONGEST_WORD && repeat <= width,
       AIRY_EINPUT, "%s: %s does not hold a word of up to %d letters in each row", r->path, name,
       LONGEST_WORD);
  for (int64_t i = 0; i < r->count; i++) each[i] = words[i];
  fits_read_col(r->fits, TSTRING, column, r->first + 1, 1, r->count, "", each, &(int){0}, &status);
  rc = airy_fits_check(status, r->path, name, err);
done:
  return rc;
}

static int read_numbers(rows *r, int which, airy_err *err) {
  int rc, status = 0, type = 0, column = find_column(r, number_names[which]);
  LONGLONG repeat = 0;
  r->has[which] = column;
  if (!column) return AIRY_OK;
  fits_get_coltypell(r->fits, column, &type, &repeat, NULL, &status);
  NEED(type > 0 && type != TSTRING && type < TCOMPLEX && repeat == 1, AIRY_EINPUT,
       "%s: %s does not hold one number in each row", r->path, number_names[which]);
  fits_read_col(r->fits, TDOUBLE, column, r->first + 1, 1, r->count, &(double){NAN},
                r->number[which], &(int){0}, &status);
  rc = airy_fits_check(status, r->path, number_names[which], err);
done:
  return rc;
}

// Columns that follow each other above.
static int take(const rows *r, int64_t row, int first, int count, double *values, airy_err *err) {
  int rc = AIRY_OK;
  for (int i = 0; i < count; i++) {
    NEED(r->has[first + i], AIRY_EINPUT, "it needs the column %s, which the table lacks",
         number_names[first + i]);
    values[i] = r->number[first + i][row];
  }
done:
  return rc;
}

static int add_row(rows *r, int64_t row, airy_components *list, airy_catalog *catalog,
                   airy_err *err) {
  int rc;
  const char *shape = airy_text_trim(r->shape[row]), *spectrum = airy_text_trim(r->spectrum[row]);
  bool gaussian = !strcasecmp(shape, "G"), curved = !strcasecmp(spectrum, "cpl");
  if (!strcasecmp(shape, "S")) {
    catalog->shapelets++;
    return AIRY_OK;
  }
  if (!strcasecmp(spectrum, "nan")) {
    catalog->flux_lists++;
    return AIRY_OK;
  }
  NEED(gaussian || !strcasecmp(shape, "P"), AIRY_EINPUT, "COMP_TYPE is '%s', expected P or G",
       shape);
  NEED(curved || !strcasecmp(spectrum, "pl"), AIRY_EINPUT, "MOD_TYPE is '%s', expected pl or cpl",
       spectrum);
  double place[2], axes[3] = {0}, flux[3] = {0};
  TRY(take(r, row, RA, 2, place, err));
  if (gaussian) TRY(take(r, row, MAJOR, 3, axes, err));
  TRY(take(r, row, curved ? NORM_CPL : NORM_PL, curved ? 3 : 2, flux, err));
  airy_component c = {.line = r->first + row + 1,
                      .ra_rad = place[0] * AIRY_DEGREE,
                      .dec_rad = place[1] * AIRY_DEGREE,
                      .stokes_jy = {flux[0]},
                      .reference_hz = reference_hz,
                      .shape = {.major_rad = axes[0] * AIRY_DEGREE,
                                .minor_rad = axes[1] * AIRY_DEGREE,
                                .angle_rad = axes[2] * AIRY_DEGREE},
                      .terms = isnan(flux[0]) ? 0 : 2}; // which the cuts may drop
  rc = airy_components_add(list, c, (double[]){flux[1], flux[2] * M_LN10}, err);
done:
  return airy_err_prefix(rc, err, "%s: row %" PRId64, r->path, r->first + row + 1);
}

int airy_catalog_read_lobes(const airy_fits_image *table, airy_pool *pool, airy_catalog *catalog,
                            airy_err *err) {
  int rc, status = 0;
  airy_pool scratch = {0};
  airy_components list = {0};
  rows *r;
  LONGLONG count = 0, row_bytes = 0;
  int64_t file_bytes;
  *catalog = (airy_catalog){.path = table->path, .by_row = true};
  ALLOC(&scratch, r, 1);
  r->path = table->path;
  r->fits = table->fits;
  fits_get_num_rowsll(r->fits, &count, &status);
  fits_read_key(r->fits, TLONGLONG, "NAXIS1", &row_bytes, NULL, &status);
  TRY(airy_fits_check(status, r->path, "its table", err));
  TRY(airy_file_check(r->path, &file_bytes, err));
  NEED(airy_times(count, row_bytes) / 10000 <= file_bytes, AIRY_EINPUT, // it may be gzipped
       "%s is cut short: it ends inside its table", r->path);
  for (; r->first < count; r->first += ROWS_A_READ) {
    r->count = airy_min(ROWS_A_READ, count - r->first);
    TRY(read_words(r, "COMP_TYPE", r->shape, err));
    TRY(read_words(r, "MOD_TYPE", r->spectrum, err));
    for (int i = 0; i < NUMBERS; i++) TRY(read_numbers(r, i, err));
    for (int64_t row = 0; row < r->count; row++) TRY(add_row(r, row, &list, catalog, err));
  }
  rc = airy_components_finish(&list, pool, catalog, err);
done:
  fits_clear_errmsg();
  airy_components_free(&list);
  airy_pool_free(&scratch);
  return rc;
}
