// The first image of a FITS file. Plain values are read where they lie. CFITSIO decodes those that
// are scaled, have a BLANK or are compressed in tiles.
#include "io/fits.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/lock.h"
#include "io/array/format.h"

_Static_assert((int)AIRY_ARRAY_MOST_AXES <= AIRY_FITS_MOST_AXES, "too many axes");

static const struct {
  int image, datum; // CFITSIO's codes
  airy_element type;
} types[] = {{BYTE_IMG, TBYTE, {.kind = AIRY_UNSIGNED, .bytes = 1}},
             {SBYTE_IMG, TSBYTE, {.kind = AIRY_SIGNED, .bytes = 1}},
             {USHORT_IMG, TUSHORT, {.kind = AIRY_UNSIGNED, .bytes = 2}},
             {SHORT_IMG, TSHORT, {.kind = AIRY_SIGNED, .bytes = 2}},
             {ULONG_IMG, TUINT, {.kind = AIRY_UNSIGNED, .bytes = 4}},
             {LONG_IMG, TINT, {.kind = AIRY_SIGNED, .bytes = 4}},
             {ULONGLONG_IMG, TULONGLONG, {.kind = AIRY_UNSIGNED, .bytes = 8}},
             {LONGLONG_IMG, TLONGLONG, {.kind = AIRY_SIGNED, .bytes = 8}},
             {FLOAT_IMG, TFLOAT, {.kind = AIRY_FLOAT, .bytes = 4}},
             {DOUBLE_IMG, TDOUBLE, {.kind = AIRY_FLOAT, .bytes = 8}}};

static bool recognise(const airy_array_source *source) {
  return !strncmp(source->head, "SIMPLE  =", 9);
}

static double number_of(const airy_fits_image *image, const char *key, double preset) {
  double value;
  return fits_read_key(image->fits, TDOUBLE, key, &value, NULL, &(int){0}) ? preset : value;
}

static bool has_blank(const airy_fits_image *image) {
  return *airy_fits_text(image, "BLANK").text || *airy_fits_text(image, "ZBLANK").text;
}

// Returns CFITSIO's status.
static int read_subset(const airy_fits_image *image, int datum, long *first, long *last, long *step,
                       void *values) {
  int status = 0;
  bool compressed = fits_is_compressed_image(image->fits, &status);
  // With a value for undefined pixels, CFITSIO would also give it to plain floats' infinities.
  bool marks = (datum == TFLOAT || datum == TDOUBLE) && (compressed || has_blank(image));
  void *nan = datum == TFLOAT ? (void *)&(float){NAN} : (void *)&(double){NAN};
  AIRY_AT_LOCK_DEPTH(AIRY_LOCK_HDF5, compressed); // only its codecs share any state
  return fits_read_subset(image->fits, datum, first, last, step, marks ? nan : NULL, values,
                          &(int){0}, &status);
}

// A frame's index is the number of its plane.
static bool decode(int fd, const airy_frame *frame, const airy_frame_window *w, void *values) {
  AIRY_HOLDING(AIRY_LOCK_HDF5); // for CFITSIO
  airy_fits_image image = {0};
  int status = 0, rank = 0, datum = 0;
  long shape[AIRY_FITS_MOST_AXES], first[AIRY_FITS_MOST_AXES] = {w->left + 1, w->top + 1};
  long last[AIRY_FITS_MOST_AXES] = {w->left + w->columns, w->top + w->rows};
  long step[AIRY_FITS_MOST_AXES] = {1, 1};
  if (airy_fits_open_descriptor(fd, frame->path, &image, &(airy_err){""})) status = FILE_NOT_OPENED;
  if (!status) fits_get_img_param(image.fits, AIRY_FITS_MOST_AXES, NULL, &rank, shape, &status);
  if (status) goto done;
  int64_t plane = frame->index;
  for (int axis = 2; axis < rank; axis++) {
    int64_t length = airy_max(shape[axis], 1); // the file may have changed
    first[axis] = plane % length + 1;
    last[axis] = first[axis];
    step[axis] = 1;
    plane /= length;
  }
  for (int i = 0; i < COUNT_OF(types); i++)
    if (types[i].type.kind == frame->type.kind && types[i].type.bytes == frame->type.bytes)
      datum = types[i].datum;
  status = read_subset(&image, datum, first, last, step, values);
done:
  airy_fits_close(&image);
  return !status;
}

// Sets the array's shape, and what its planes have in common.
static int describe(const airy_array_source *source, airy_stored_array *array, airy_frame *plane,
                    airy_err *err) {
  AIRY_HOLDING(AIRY_LOCK_HDF5); // for CFITSIO
  int rc, status = 0, stored = 0, meant = 0;
  airy_fits_image image = {0};
  LONGLONG shape[AIRY_FITS_MOST_AXES], data = 0;
  TRY(airy_fits_open_descriptor(source->fd, source->path, &image, err));
  fits_get_img_paramll(image.fits, AIRY_FITS_MOST_AXES, &stored, &array->rank, shape, &status);
  fits_get_img_equivtype(image.fits, &meant, &status);
  fits_get_hduaddrll(image.fits, NULL, &data, NULL, &status);
  bool compressed = fits_is_compressed_image(image.fits, &status);
  TRY(airy_fits_check(status, source->path, "its image", err));
  for (int axis = 0; axis < array->rank; axis++) array->shape[axis] = shape[array->rank - 1 - axis];
  bool blank = stored > 0 && has_blank(&image); // only floats have a NaN to stand for it
  bool scaled = number_of(&image, "BSCALE", 1) != 1 || number_of(&image, "BZERO", 0) != 0;
  if (blank) meant = stored <= SHORT_IMG && meant != DOUBLE_IMG ? FLOAT_IMG : DOUBLE_IMG;
  *plane = (airy_frame){.rows = shape[1], .columns = shape[0]};
  for (int i = 0; i < COUNT_OF(types); i++)
    if (types[i].image == meant) plane->type = types[i].type;
  NEED(plane->type.bytes, AIRY_EINPUT, "%s: BITPIX is %d, expected 8, 16, 32, 64, -32 or -64",
       source->path, stored);
  if (compressed || blank || scaled) {
    plane->storage = AIRY_STORED_BY_LIBRARY;
    plane->decode = decode;
    rc = airy_fits_check_pixels(image.fits, source->path, source->bytes, "its image", array->rank,
                                shape, err);
  } else {
    plane->type.big_endian = true;
    plane->offset = data;
    plane->bytes = airy_times(airy_times(plane->rows, plane->columns), plane->type.bytes);
  }
done:
  airy_fits_close(&image);
  return rc;
}

static int list_planes(const airy_array_source *source, airy_stored_array *array, airy_err *err) {
  airy_frame plane;
  int rc = describe(source, array, &plane, err);
  if (rc) return rc;
  return airy_array_source_add(source, plane, airy_array_count(array->shape, array->rank - 2), err);
}

static int list(const airy_array_source *source, airy_err *err) {
  return list_planes(source, &(airy_stored_array){0}, err);
}

static int open_array(const airy_array_source *source, airy_pool *pool, airy_stored_array *array,
                      airy_err *err) {
  int rc;
  airy_frame_list planes = {0};
  airy_array_source listed = *source;
  listed.list = &planes;
  TRY(list_planes(&listed, array, err));
  NEED(planes.count, AIRY_EINPUT, "%s: its image is empty", source->path);
  rc = airy_array_take_frames(array, planes.at, pool, err);
done:
  free(planes.at);
  return rc;
}

const airy_array_format airy_fits_format = {
    .name = "FITS", .recognise = recognise, .open = open_array, .list = list, .decode = decode};
