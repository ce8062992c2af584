// Images in FITS files, and the headers and tables of files whose data we write ourselves.
#pragma once

#include <fitsio.h>

#include "core/pool.h"
#include "core/text.h"

enum { AIRY_FITS_BLOCK = 2880, AIRY_FITS_MOST_AXES = 5 };

// CFITSIO's reason, after "PATH: WHAT: ".
int airy_fits_check(int status, const char *path, const char *what, airy_err *err);

// Right after opening, as CFITSIO divides by a compressed image's tile on moving to it.
int airy_fits_check_tiles(fitsfile *fits, const char *path, airy_err *err);

// Checks that the file holds the current image to its last pixel, before anything is allocated.
int airy_fits_check_length(fitsfile *fits, const char *path, const char *what, int axes,
                           const LONGLONG *shape, airy_err *err);

// The same for a file whose length is known.
int airy_fits_check_pixels(fitsfile *fits, const char *path, int64_t file_bytes, const char *what,
                           int axes, const LONGLONG *shape, airy_err *err);

// Starts zeroed. Close it even after a failure. Any thread may have one.
typedef struct {
  const char *path;
  fitsfile *fits;
  int64_t size[3];  // x, y and layers
  bool fits_floats; // without rounding
} airy_fits_image;

// The first HDU that has an image of two or three axes. The file may be gzipped.
int airy_fits_open(const char *path, airy_fits_image *image, airy_err *err);

// The first image of two to five axes in an open file, whose length is not checked. It sets only
// `path` and `fits`.
int airy_fits_open_descriptor(int fd, const char *path, airy_fits_image *image, airy_err *err);

// The first HDU that has an image or a table, whose length is not checked. It sets only `path` and
// `fits`.
int airy_fits_open_any(const char *path, airy_fits_image *image, bool *is_table, airy_err *err);

void airy_fits_close(airy_fits_image *image);

// A card's value, or "".
airy_phrase airy_fits_text(const airy_fits_image *image, const char *key);

// The same for a text that may go on over several cards.
int airy_fits_long_text(const airy_fits_image *image, const char *key, airy_pool *pool,
                        const char **text, airy_err *err);

// A card's finite number. `otherwise` stands in for a missing card, unless it is NaN.
int airy_fits_number(const airy_fits_image *image, const char *key, double otherwise, double *value,
                     airy_err *err);

// Some pixels in the file's order, counted from 0. Undefined ones are NaN.
int airy_fits_read_run(const airy_fits_image *image, int64_t first, int64_t count, double *values,
                       airy_err *err);

// One layer, as floats or doubles. Undefined pixels are NaN.
int airy_fits_read(const airy_fits_image *image, int64_t layer, bool as_floats, void *values,
                   airy_err *err);

// A number, or text if that is set. Text is any UTF-8; what FITS cannot hold becomes \xNN.
typedef struct {
  const char *key, *comment, *text;
  double number;
  bool whole;
} airy_card;

// In whole blocks. Without a name it is the primary one. Shapes are in C order.
int airy_fits_image_header(const char *name, int float_bytes, int rank, const int64_t *shape,
                           const airy_card *cards, int64_t count, airy_pool *pool, char **header,
                           airy_err *err);

// A text for each row, or `width` numbers.
typedef struct {
  const char *name, *unit;
  int64_t width;
  const double *numbers;
  const char **texts;
} airy_column;

// A whole binary table, with its header.
int airy_fits_table(const char *name, const airy_column *columns, int count, int64_t rows,
                    airy_pool *pool, char **bytes, int64_t *length, airy_err *err);
