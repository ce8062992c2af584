// FITS images and cubes in the SIN projection, whose pixels are points.
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/sky/catalog.h"

// Pixels are listed in squares of this side, so that neighbours in the list are near on the sky.
enum { SQUARE = 32 };

static airy_phrase text_of(const airy_fits_image *file, const char *stem, int axis) {
  airy_phrase value = airy_fits_text(file, axis ? airy_text_print("%s%d", stem, axis).text : stem);
  return airy_text_print("%s", airy_text_trim(value.text));
}

// `otherwise` is NaN for a card that is needed.
static int number_of(const airy_fits_image *file, const char *stem, int axis, double otherwise,
                     double *value, airy_err *err) {
  return airy_fits_number(file, axis ? airy_text_print("%s%d", stem, axis).text : stem, otherwise,
                          value, err);
}

static int check_plain(const airy_fits_image *file, const char *key, double plain, airy_err *err) {
  int rc;
  double value;
  TRY(airy_fits_number(file, key, plain, &value, err));
  NEED(fabs(value - plain) < 1e-12, AIRY_EINPUT,
       "%s: %s is %g, expected %g; an image that is rotated or slanted is not supported",
       file->path, key, value, plain);
done:
  return rc;
}

static int check_frame(const airy_fits_image *file, airy_err *err) {
  static const char *const zeros[] = {"CROTA1",  "CROTA2",  "PC1_2",    "PC2_1",
                                      "PC01_02", "PC02_01", "PC001002", "PC002001",
                                      "CD1_2",   "CD2_1",   "PV2_1",    "PV2_2"};
  static const char *const ones[] = {"PC1_1",   "PC2_2",    "PC01_01",
                                     "PC02_02", "PC001001", "PC002002"};
  static const char *const types[] = {"RA---SIN", "DEC--SIN"};
  int rc;
  double equinox;
  for (int k = 0; k < 2; k++)
    NEED(!strcasecmp(text_of(file, "CTYPE", k + 1).text, types[k]), AIRY_EINPUT,
         "%s: CTYPE%d is '%s', expected %s; reproject the image", file->path, k + 1,
         text_of(file, "CTYPE", k + 1).text, types[k]);
  for (int i = 0; i < COUNT_OF(zeros); i++) TRY(check_plain(file, zeros[i], 0, err));
  for (int i = 0; i < COUNT_OF(ones); i++) TRY(check_plain(file, ones[i], 1, err));
  TRY(check_plain(file, "LONPOLE", 180, err));
  airy_phrase system = text_of(file, "RADESYS", 0);
  NEED(airy_words_find((const char *[]){"", "ICRS", "FK5", NULL}, system.text) >= 0, AIRY_EINPUT,
       "%s: RADESYS is '%s', expected ICRS or FK5", file->path, system.text);
  TRY(number_of(file, "EPOCH", 0, 2000, &equinox, err));
  TRY(number_of(file, "EQUINOX", 0, equinox, &equinox, err));
  NEED(equinox == 2000, AIRY_EINPUT, "%s: EQUINOX is %g, expected 2000", file->path, equinox);
done:
  return rc;
}

static int read_place(const airy_fits_image *file, airy_sky_image *image, airy_err *err) {
  int rc;
  double centre_deg[2];
  TRY(check_frame(file, err));
  for (int k = 0; k < 2; k++) {
    double step_deg, reference;
    airy_phrase unit = text_of(file, "CUNIT", k + 1), matrix = airy_text_print("CD%d_", k + 1);
    NEED(!*unit.text || !strncasecmp(unit.text, "deg", 3), AIRY_EINPUT,
         "%s: CUNIT%d is '%s', expected deg", file->path, k + 1, unit.text);
    const char *step = *text_of(file, matrix.text, k + 1).text ? matrix.text : "CDELT";
    TRY(number_of(file, step, k + 1, NAN, &step_deg, err));
    TRY(number_of(file, "CRPIX", k + 1, NAN, &reference, err));
    TRY(number_of(file, "CRVAL", k + 1, NAN, &centre_deg[k], err));
    NEED(step_deg, AIRY_EINPUT, "%s: %s%d is 0, expected a pixel's size", file->path, step, k + 1);
    image->step[k] = step_deg * AIRY_DEGREE;
    image->origin[k] = reference - 1;
  }
  NEED(fabs(centre_deg[1]) <= 90, AIRY_EINPUT, "%s: CRVAL2 is %g, expected -90 to 90", file->path,
       centre_deg[1]);
  double ra = centre_deg[0] * AIRY_DEGREE, dec = centre_deg[1] * AIRY_DEGREE;
  const double axes[3][3] = {{-sin(ra), cos(ra), 0},
                             {-sin(dec) * cos(ra), -sin(dec) * sin(ra), cos(dec)},
                             {cos(dec) * cos(ra), cos(dec) * sin(ra), sin(dec)}};
  memcpy(image->axis, axes, sizeof axes);
done:
  return rc;
}

static int read_unit(airy_catalog *catalog, airy_err *err) {
  enum { PER_PIXEL, PER_PIX, PER_BEAM, KELVIN };
  static const char *const units[] = {
      [PER_PIXEL] = "JY/PIXEL", [PER_PIX] = "JY/PIX", [PER_BEAM] = "JY/BEAM", [KELVIN] = "K", NULL};
  int rc;
  double beam_deg;
  airy_phrase text = text_of(&catalog->file, "BUNIT", 0);
  int unit = airy_words_find(units, text.text);
  NEED(unit >= 0, AIRY_EINPUT, "%s: BUNIT is '%s', expected JY/PIXEL or K", catalog->path,
       text.text);
  TRY(number_of(&catalog->file, "BMAJ", 0, 0, &beam_deg, err));
  NEED(
      unit != PER_BEAM || beam_deg <= 0, AIRY_EINPUT,
      "%s: BUNIT is JY/BEAM with a BMAJ of %g, so it is a restored image; give the model image, in "
      "JY/PIXEL",
      catalog->path, beam_deg);
  catalog->kelvin = unit == KELVIN;
  catalog->unit = catalog->kelvin ? fabs(catalog->image.step[0] * catalog->image.step[1]) : 1;
done:
  return rc;
}

static int read_further_axis(int axis, int64_t planes, airy_pool *pool, airy_catalog *catalog,
                             airy_err *err) {
  int rc;
  const airy_fits_image *file = &catalog->file;
  airy_phrase type = text_of(file, "CTYPE", axis), unit = text_of(file, "CUNIT", axis);
  bool stokes = !strcasecmp(type.text, "STOKES");
  double first, step, reference, *hz;
  NEED(stokes || (!strncasecmp(type.text, "FREQ", 4) && !catalog->band_hz), AIRY_EINPUT,
       "%s: CTYPE%d is '%s', expected one axis of FREQ and one of STOKES", file->path, axis,
       type.text);
  if (!stokes && planes == 1) goto done;
  TRY(number_of(file, "CRVAL", axis, NAN, &first, err));
  TRY(number_of(file, "CDELT", axis, stokes ? 1 : NAN, &step, err));
  TRY(number_of(file, "CRPIX", axis, 1, &reference, err));
  first += (1 - reference) * step;
  if (stokes) {
    NEED(planes == 1 && first == 1, AIRY_EINPUT,
         "%s: its STOKES axis (%d) has %s from %g on, expected I (1) alone", file->path, axis,
         airy_text_count(planes, "plane").text, first);
    goto done;
  }
  double factor = *unit.text ? airy_unit_factor(airy_frequency_units, unit.text) : 1;
  NEED(factor > 0, AIRY_EINPUT, "%s: CUNIT%d is '%s', expected Hz", file->path, axis, unit.text);
  ALLOC(pool, hz, planes);
  for (int64_t i = 0; i < planes; i++) hz[i] = factor * (first + (double)i * step);
  catalog->band_hz = hz;
  catalog->bands = planes;
  catalog->spectrum = AIRY_SPECTRUM_FULL;
done:
  return rc;
}

// Some rows of a plane.
static int read_rows(const airy_catalog *catalog, int64_t band, int64_t first, int64_t count,
                     double *values, airy_err *err) {
  const airy_sky_image *image = &catalog->image;
  return airy_fits_read_run(&catalog->file, (band * image->rows + first) * image->columns,
                            count * image->columns, values, err);
}

static double square_of_radius(const airy_sky_image *image, int64_t x, int64_t y) {
  double l = image->step[0] * ((double)x - image->origin[0]);
  double m = image->step[1] * ((double)y - image->origin[1]);
  return l * l + m * m;
}

// Marks the pixels that are not zero in some plane. Those off the sphere may be blank.
static int mark_pixels(const airy_catalog *catalog, double *strip, bool *used, int64_t *count,
                       airy_err *err) {
  int rc = AIRY_OK;
  const airy_sky_image *image = &catalog->image;
  for (int64_t band = 0; band < catalog->bands; band++)
    for (int64_t y = 0; y < image->rows; y++) {
      if (y % SQUARE == 0)
        TRY(read_rows(catalog, band, y, airy_min(SQUARE, image->rows - y), strip, err));
      const double *row = strip + y % SQUARE * image->columns;
      for (int64_t x = 0; x < image->columns; x++) {
        if (row[x] == 0) continue;
        bool inside = square_of_radius(image, x, y) < 1;
        NEED(inside || isnan(row[x]), AIRY_EINPUT,
             "%s: pixel (%" PRId64 ", %" PRId64 ") is %g, but lies off the sphere", catalog->path,
             x + 1, y + 1, row[x]);
        *count += inside && !used[y * image->columns + x];
        used[y * image->columns + x] = inside;
      }
    }
done:
  return rc;
}

static int list_pixels(airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  int64_t columns = catalog->image.columns, rows = catalog->image.rows, *pixel, count = 0;
  double *strip;
  bool *used;
  ALLOC(&scratch, strip, airy_min(SQUARE, rows) * columns);
  ALLOC(&scratch, used, rows * columns);
  TRY(mark_pixels(catalog, strip, used, &catalog->sources, err));
  NEED(catalog->sources, AIRY_EINPUT, "%s: every pixel is zero", catalog->path);
  ALLOC_HUGE(pool, pixel, catalog->sources);
  catalog->pixel = pixel;
  for (int64_t top = 0; top < rows; top += SQUARE)
    for (int64_t left = 0; left < columns; left += SQUARE)
      for (int64_t y = top; y < airy_min(top + SQUARE, rows); y++)
        for (int64_t x = left; x < airy_min(left + SQUARE, columns); x++)
          if (used[y * columns + x]) pixel[count++] = y * columns + x;
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_catalog_read_image_band(const airy_catalog *catalog, int64_t band, double *values,
                                 airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  const airy_sky_image *image = &catalog->image;
  double *strip;
  ALLOC(&scratch, strip, airy_min(SQUARE, image->rows) * image->columns);
  for (int64_t i = 0; i < catalog->sources;) {
    int64_t top = catalog->pixel[i] / image->columns / SQUARE * SQUARE;
    int64_t rows = airy_min(SQUARE, image->rows - top), first = top * image->columns;
    TRY(read_rows(catalog, band, top, rows, strip, err));
    for (; i < catalog->sources && catalog->pixel[i] < first + rows * image->columns; i++) {
      int64_t at = catalog->pixel[i];
      values[i] = strip[at - first];
      if (catalog->kelvin) // the projection shrinks a pixel's area by this
        values[i] /= sqrt(1 - square_of_radius(image, at % image->columns, at / image->columns));
    }
  }
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_catalog_read_image(airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  enum { MOST_AXES = 4 };
  int rc, status = 0, rank = 0;
  const airy_fits_image *file = &catalog->file;
  LONGLONG size[MOST_AXES] = {0};
  double *values;
  fits_get_img_dim(file->fits, &rank, &status);
  NEED(rank >= 2 && rank <= MOST_AXES, AIRY_EINPUT, "%s has %d axes, expected 2 to 4", file->path,
       rank);
  fits_get_img_sizell(file->fits, rank, size, &status);
  TRY(airy_fits_check(status, file->path, "its image", err));
  TRY(airy_fits_check_length(file->fits, file->path, "its image", rank, size, err));
  catalog->stokes = 1;
  catalog->bands = 1;
  catalog->image = (airy_sky_image){.columns = size[0], .rows = size[1]};
  TRY(read_place(file, &catalog->image, err));
  TRY(read_unit(catalog, err));
  for (int axis = 3; axis <= rank; axis++)
    TRY(read_further_axis(axis, size[axis - 1], pool, catalog, err));
  TRY(list_pixels(pool, catalog, err));
  if (catalog->band_hz) goto done;
  ALLOC_HUGE(pool, values, catalog->sources);
  TRY(airy_catalog_read_image_band(catalog, 0, values, err));
  catalog->values = values;
done:
  return rc;
}
