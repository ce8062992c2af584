#include "io/fits.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/ascii.h"

enum { CARD = 80, MOST_PIXELS_PER_BYTE = 10000 }; // in a compressed file

int airy_fits_check(int status, const char *path, const char *what, airy_err *err) {
  if (!status) return AIRY_OK;
  char reason[FLEN_STATUS];
  fits_get_errstatus(status, reason);
  fits_clear_errmsg();
  return FAILURE(status == MEMORY_ALLOCATION ? AIRY_ERUN : AIRY_EINPUT, "%s: %s: %s", path, what,
                 reason);
}

int airy_fits_check_length(fitsfile *fits, const char *path, const char *what, int axes,
                           const LONGLONG *shape, airy_err *err) {
  int64_t file_bytes;
  int rc = airy_file_check(path, &file_bytes, err);
  return rc ? rc : airy_fits_check_pixels(fits, path, file_bytes, what, axes, shape, err);
}

int airy_fits_check_pixels(fitsfile *fits, const char *path, int64_t file_bytes, const char *what,
                           int axes, const LONGLONG *shape, airy_err *err) {
  int rc, status = 0;
  int64_t pixels = 1;
  double last;
  for (int axis = 0; axis < axes; axis++) pixels = airy_times(pixels, shape[axis]);
  NEED(pixels > 0, AIRY_EINPUT, "%s: %s is empty", path, what);
  // The bound comes first, as CFITSIO's offsets wrap round.
  NEED(pixels / MOST_PIXELS_PER_BYTE <= file_bytes &&
           !fits_read_img(fits, TDOUBLE, pixels, 1, NULL, &last, NULL, &status),
       AIRY_EINPUT, "%s is cut short: it ends inside %s", path, what);
done:
  return rc;
}

// The header that follows the current unit, read as if it were that unit's data.
static int check_next_tiles(fitsfile *fits, const char *path, airy_err *err) {
  int rc = AIRY_OK, status = 0;
  LONGLONG data = 0, at = 0;
  char card[CARD + 1] = "", value[FLEN_VALUE] = "";
  fits_get_hduaddrll(fits, NULL, &data, &at, &status);
  for (; at >= data && at <= fits->Fptr->logfilesize - CARD &&
         !fits_read_ext(fits, at - data, CARD, card, &status) && *card &&
         strncmp(card, "END ", 4) != 0;
       at += CARD)
    if (!strncasecmp(card, "ZTILE", 5) && !fits_parse_value(card, value, NULL, &status))
      NEED(strtod(value, NULL) >= 1, AIRY_EINPUT, "%s: %.6s is %s, expected 1 or more", path, card,
           value);
done:
  return rc;
}

int airy_fits_check_tiles(fitsfile *fits, const char *path, airy_err *err) {
  int rc;
  do rc = check_next_tiles(fits, path, err);
  while (!rc && !fits_movrel_hdu(fits, 1, NULL, &(int){0}));
  fits_clear_errmsg();
  fits_movabs_hdu(fits, 1, NULL, &(int){0});
  return rc;
}

// `path` is for messages.
static int find_image(const char *file, const char *path, airy_fits_image *image, int *rank,
                      airy_err *err) {
  int rc, status = 0, kind = IMAGE_HDU;
  image->path = path;
  TRY(airy_fits_check(fits_open_diskfile(&image->fits, file, READONLY, &status), path,
                      "not a FITS file", err));
  TRY(airy_fits_check_tiles(image->fits, path, err));
  while (kind != IMAGE_HDU || (!fits_get_img_dim(image->fits, rank, &status) && !*rank))
    NEED(!fits_movrel_hdu(image->fits, 1, &kind, &status), AIRY_EINPUT, "%s holds no image", path);
done:
  return rc;
}

int airy_fits_open_descriptor(int fd, const char *path, airy_fits_image *image, airy_err *err) {
  int rc, rank = 0;
  TRY(find_image(airy_text_print("/proc/self/fd/%d", fd).text, path, image, &rank, err));
  NEED(rank >= 2 && rank <= AIRY_FITS_MOST_AXES, AIRY_EINPUT, "%s has %d axes, expected 2 to %d",
       path, rank, AIRY_FITS_MOST_AXES);
done:
  return rc;
}

int airy_fits_open(const char *path, airy_fits_image *image, airy_err *err) {
  int rc, status = 0, rank = 0, type = 0;
  LONGLONG size[3] = {1, 1, 1};
  TRY(airy_file_check(path, NULL, err));
  TRY(find_image(path, path, image, &rank, err));
  NEED(rank == 2 || rank == 3, AIRY_EINPUT, "%s has %d axes, expected 2 or 3", path, rank);
  fits_get_img_sizell(image->fits, rank, size, &status);
  fits_get_img_equivtype(image->fits, &type, &status);
  TRY(airy_fits_check(status, path, "its image", err));
  TRY(airy_fits_check_length(image->fits, path, "its image", rank, size, err));
  for (int a = 0; a < 3; a++) image->size[a] = size[a];
  image->fits_floats = abs(type) <= USHORT_IMG ||
                       (type == FLOAT_IMG && !strcmp(airy_fits_text(image, "BITPIX").text, "-32"));
done:
  return rc;
}

int airy_fits_open_any(const char *path, airy_fits_image *image, bool *is_table, airy_err *err) {
  int rc, status = 0, kind = IMAGE_HDU, rank = 0;
  image->path = path;
  TRY(airy_file_check(path, NULL, err));
  TRY(airy_fits_check(fits_open_diskfile(&image->fits, path, READONLY, &status), path,
                      "not a FITS file", err));
  TRY(airy_fits_check_tiles(image->fits, path, err));
  while (kind == IMAGE_HDU && !fits_get_img_dim(image->fits, &rank, &status) && !rank)
    NEED(!fits_movrel_hdu(image->fits, 1, &kind, &status), AIRY_EINPUT,
         "%s holds no image and no table", path);
  *is_table = kind != IMAGE_HDU;
done:
  return rc;
}

void airy_fits_close(airy_fits_image *image) {
  if (image->fits) fits_close_file(image->fits, &(int){0});
  image->fits = NULL;
}

airy_phrase airy_fits_text(const airy_fits_image *image, const char *key) {
  airy_phrase value;
  if (fits_read_key(image->fits, TSTRING, key, value.text, NULL, &(int){0})) *value.text = 0;
  return value;
}

int airy_fits_long_text(const airy_fits_image *image, const char *key, airy_pool *pool,
                        const char **text, airy_err *err) {
  char *value = NULL;
  fits_read_key_longstr(image->fits, key, &value, NULL, &(int){0});
  *text = airy_pool_printf(pool, "%s", value ? value : "");
  fits_free_memory(value, &(int){0});
  return *text ? AIRY_OK : OUT_OF_MEMORY;
}

int airy_fits_number(const airy_fits_image *image, const char *key, double otherwise, double *value,
                     airy_err *err) {
  int rc;
  airy_phrase text = airy_fits_text(image, key);
  *value = otherwise;
  NEED(*text.text || !isnan(otherwise), AIRY_EINPUT, "%s: %s is missing", image->path, key);
  NEED(!*text.text || (airy_text_number(text.text, value) && isfinite(*value)), AIRY_EINPUT,
       "%s: %s is '%s', expected a number", image->path, key, text.text);
done:
  return rc;
}

// Plain floats hold their own NaN, and are quicker to read unchecked.
static bool has_marks(const airy_fits_image *image) {
  return *airy_fits_text(image, "BLANK").text || fits_is_compressed_image(image->fits, &(int){0});
}

int airy_fits_read_run(const airy_fits_image *image, int64_t first, int64_t count, double *values,
                       airy_err *err) {
  int status = 0;
  fits_read_img(image->fits, TDOUBLE, first + 1, count, has_marks(image) ? &(double){NAN} : NULL,
                values, &(int){0}, &status);
  return airy_fits_check(status, image->path, "its image", err);
}

int airy_fits_read(const airy_fits_image *image, int64_t layer, bool as_floats, void *values,
                   airy_err *err) {
  int status = 0;
  void *undefined = as_floats ? (void *)&(float){NAN} : (void *)&(double){NAN};
  fits_read_pixll(image->fits, as_floats ? TFLOAT : TDOUBLE, (LONGLONG[]){1, 1, layer + 1},
                  image->size[0] * image->size[1], has_marks(image) ? undefined : NULL, values,
                  &(int){0}, &status);
  return airy_fits_check(status, image->path, "its image", err);
}

// A file in memory, whose primary HDU is empty if an extension is to follow.
typedef struct {
  fitsfile *fits;
  void *bytes;
  size_t room;
  int status;
} draft;

static void begin(draft *d, bool extension) {
  fits_create_memfile(&d->fits, &d->bytes, &d->room, (size_t)16 * AIRY_FITS_BLOCK, realloc,
                      &d->status);
  if (extension) fits_create_img(d->fits, BYTE_IMG, 0, NULL, &d->status);
}

// Returns the last HDU, with a zero after it.
static int finish(draft *d, airy_pool *pool, char **bytes, int64_t *length, airy_err *err) {
  int rc;
  LONGLONG first = 0, data, end = 0;
  fits_flush_file(d->fits, &d->status);
  fits_get_hduaddrll(d->fits, &first, &data, &end, &d->status);
  if (d->fits) fits_close_file(d->fits, &d->status);
  TRY(airy_fits_check(d->status, "the output", "a FITS header", err));
  *length = end - first;
  ALLOC(pool, *bytes, *length + 1);
  memcpy(*bytes, (char *)d->bytes + first, *length);
done:
  free(d->bytes);
  return rc;
}

// CFITSIO would fill the data, so it is given axes of no length, and those are then put right.
int airy_fits_image_header(const char *name, int float_bytes, int rank, const int64_t *shape,
                           const airy_card *cards, int64_t count, airy_pool *pool, char **header,
                           airy_err *err) {
  int rc;
  draft d = {0};
  int64_t length;
  begin(&d, name);
  fits_create_img(d.fits, -8 * float_bytes, rank, (long[3]){0}, &d.status);
  if (name) fits_write_key_str(d.fits, "EXTNAME", name, NULL, &d.status);
  for (const airy_card *card = cards; card < cards + count; card++) {
    const char *text = card->text ? airy_ascii_escape(card->text, "", pool) : "";
    if (!text) d.status = MEMORY_ALLOCATION;
    if (card->text)
      fits_write_key_longstr(d.fits, card->key, text, card->comment, &d.status);
    else if (card->whole)
      fits_write_key_lng(d.fits, card->key, (LONGLONG)card->number, card->comment, &d.status);
    else
      fits_write_key_dbl(d.fits, card->key, card->number, -15, card->comment, &d.status);
  }
  char continued[FLEN_CARD];
  int absent = 0;
  if (!d.status && !fits_read_card(d.fits, "CONTINUE", continued, &absent))
    fits_write_key_longwarn(d.fits, &d.status);
  TRY(finish(&d, pool, header, &length, err));
  for (int axis = 0; axis < rank; axis++) {
    char value[21];
    snprintf(value, sizeof value, "%20" PRId64, shape[rank - 1 - axis]);
    memcpy(*header + (ptrdiff_t)(3 + axis) * CARD + 10, value, 20);
  }
done:
  return rc;
}

// Widens *width to hold the longest. NULL if memory is short.
static char **escape_texts(const char **texts, int64_t rows, airy_pool *pool, int64_t *width) {
  char **escaped = airy_pool_alloc(pool, rows, sizeof *escaped);
  if (!escaped) return NULL;
  for (int64_t row = 0; row < rows; row++) {
    escaped[row] = airy_ascii_escape(texts[row], "", pool);
    if (!escaped[row]) return NULL;
    *width = airy_max(*width, (int64_t)strlen(escaped[row]));
  }
  return escaped;
}

static void add_column(draft *d, int number, const airy_column *column, int64_t rows,
                       airy_pool *pool) {
  int64_t width = column->texts ? 1 : column->width;
  char *name = airy_ascii_escape(column->name, "", pool), **texts = NULL;
  if (column->texts) texts = escape_texts(column->texts, rows, pool, &width);
  char form[24], key[FLEN_KEYWORD];
  snprintf(form, sizeof form, "%" PRId64 "%c", width, column->texts ? 'A' : 'D');
  snprintf(key, sizeof key, "TUNIT%d", number);
  if (!name || (column->texts && !texts)) d->status = MEMORY_ALLOCATION;
  fits_insert_col(d->fits, number, name, form, &d->status);
  if (*column->unit) fits_write_key_str(d->fits, key, column->unit, NULL, &d->status);
  fits_write_col(d->fits, column->texts ? TSTRING : TDOUBLE, number, 1, 1,
                 column->texts ? rows : rows * width,
                 column->texts ? (void *)texts : (void *)column->numbers, &d->status);
}

int airy_fits_table(const char *name, const airy_column *columns, int count, int64_t rows,
                    airy_pool *pool, char **bytes, int64_t *length, airy_err *err) {
  draft d = {0};
  begin(&d, true);
  fits_create_tbl(d.fits, BINARY_TBL, rows, 0, NULL, NULL, NULL, name, &d.status);
  for (int i = 0; i < count; i++) add_column(&d, i + 1, columns + i, rows, pool);
  return finish(&d, pool, bytes, length, err);
}
