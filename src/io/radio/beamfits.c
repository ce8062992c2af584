#include "io/radio/beamfits.h"

#include <fitsio.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/fits.h"
#include "io/radio/feeds.h"

enum { AZIMUTH, ZENITH, FREQUENCY, FEED, WINDOW, VECTOR, PART, AXES };

static int check(const airy_beamfits *file, int status, const char *what, airy_err *err) {
  return airy_fits_check(status, file->path, what, err);
}

static airy_phrase key_text(const airy_beamfits *file, const char *key, const char *preset) {
  airy_phrase value;
  int status = 0;
  if (fits_read_key(file->fits, TSTRING, key, value.text, NULL, &status))
    snprintf(value.text, sizeof value.text, "%s", preset);
  return value;
}

static airy_phrase axis_key(const char *stem, int axis) {
  airy_phrase key;
  snprintf(key.text, sizeof key.text, "%s%d", stem, axis + 1);
  return key;
}

static int read_axis(const airy_beamfits *file, int axis, const char *type, const airy_unit *units,
                     int64_t count, airy_range *range, airy_err *err) {
  static const char *const stems[] = {"CRVAL", "CRPIX", "CDELT"};
  int rc, status = 0;
  airy_phrase found = key_text(file, axis_key("CTYPE", axis).text, type);
  NEED(!strcasecmp(found.text, type), AIRY_EINPUT, "%s: CTYPE%d is '%s', expected %s", file->path,
       axis + 1, found.text, type);
  airy_phrase unit = key_text(file, axis_key("CUNIT", axis).text, units->name);
  double factor = airy_unit_factor(units, unit.text), value[3];
  NEED(factor > 0, AIRY_EINPUT, "%s: CUNIT%d is '%s', expected a unit such as %s", file->path,
       axis + 1, unit.text, units->name);
  for (int i = 0; i < 3; i++) {
    airy_phrase key = axis_key(stems[i], axis);
    TRY(check(file, fits_read_key(file->fits, TDOUBLE, key.text, &value[i], NULL, &status),
              key.text, err));
  }
  *range = (airy_range){.count = count,
                        .first = (value[0] + (1 - value[1]) * value[2]) * factor,
                        .step = value[2] * factor};
done:
  return rc;
}

// Splits a list such as "[x, y]" in place. False unless it has `count` items.
static bool split_list(char *list, int count, const char *items[2]) {
  char *rest;
  const char *marks = "[], '";
  items[0] = strtok_r(list, marks, &rest);
  items[1] = items[0] && count == 2 ? strtok_r(NULL, marks, &rest) : items[0];
  return items[1] && !strtok_r(NULL, marks, &rest);
}

static int read_feeds(airy_beamfits *file, int count, airy_err *err) {
  int rc, feed[2] = {-1, -1};
  const char *items[2];
  airy_phrase list = key_text(file, "FEEDLIST", count == 2 ? "[x, y]" : "[x]"), cut = list;
  if (split_list(cut.text, count, items))
    for (int row = 0; row < 2; row++) feed[row] = airy_words_find(airy_feed_names, items[row]);
  if (count == 1) file->lone_feed = airy_feeds_complete(feed, NULL);
  NEED(airy_feeds_are_a_pair(feed), AIRY_EINPUT, "%s: FEEDLIST is '%s', expected %s", file->path,
       list.text, count == 2 ? "[x, y]" : "[x] or [y]");
  for (int row = 0; row < 2; row++) file->feed_of_row[row] = feed[row] % 2;

  airy_phrase side = key_text(file, "XORIENT", "");
  int north = *side.text ? airy_words_find(airy_feed_sides, side.text) : 0;
  NEED(north >= 0, AIRY_EINPUT, "%s: XORIENT is '%s', expected east or north", file->path,
       side.text);
  cut = list = key_text(file, "FEEDANG", "");
  double angles[2] = {0};
  bool ok = split_list(cut.text, count, items);
  for (int row = 0; row < 2; row++)
    ok = ok && airy_text_number(items[row], &angles[row]) && isfinite(angles[row]);
  NEED(ok || !*list.text, AIRY_EINPUT, "%s: FEEDANG is '%s', expected an angle for each feed",
       file->path, list.text);
  airy_feeds_point(feed, ok ? angles : NULL, north, file->feed_angle_rad);
  file->has_feed_angles =
      ok || *side.text || feed[0] != file->feed_of_row[0]; // the last for e and n
done:
  return rc;
}

// The current image's shape, once the file is seen to reach its last pixel.
static int read_shape(const airy_beamfits *file, const char *what, int axes, LONGLONG *shape,
                      airy_err *err) {
  int rc, status = 0, found = 0, bits;
  TRY(check(file, fits_get_img_paramll(file->fits, axes, &bits, &found, shape, &status), what,
            err));
  NEED(found == axes, AIRY_EINPUT, "%s: %s has %d axes, expected %d", file->path, what, found,
       axes);
  rc = airy_fits_check_length(file->fits, file->path, what, axes, shape, err);
done:
  return rc;
}

// The same, where HEALPix pixels are a grid of one row.
static int read_sky_shape(const airy_beamfits *file, const char *what, int axes, LONGLONG *shape,
                          airy_err *err) {
  int missing = file->nside > 0, rc = read_shape(file, what, axes - missing, shape + missing, err);
  if (missing) {
    shape[AZIMUTH] = shape[ZENITH];
    shape[ZENITH] = 1;
  }
  return rc;
}

static int read_resolution(airy_beamfits *file, airy_err *err) {
  int rc, status = 0;
  LONGLONG nside;
  airy_phrase order = key_text(file, "ORDERING", "ring");
  TRY(check(file, fits_read_key(file->fits, TLONGLONG, "NSIDE", &nside, NULL, &status), "NSIDE",
            err));
  file->nested = !strcasecmp(order.text, "nested");
  NEED(file->nested || !strcasecmp(order.text, "ring"), AIRY_EINPUT,
       "%s: ORDERING is '%s', expected ring or nested", file->path, order.text);
  NEED(nside >= 1 && nside <= 8192 && !(file->nested && (nside & (nside - 1))), AIRY_EINPUT,
       "%s: NSIDE is %lld, expected 1 to 8192, and a power of two if nested", file->path, nside);
  file->nside = nside;
done:
  return rc;
}

static int read_pixels(airy_beamfits *file, int64_t count, airy_err *err) {
  int rc, status = 0;
  int64_t *pixel;
  ALLOC(&file->pool, pixel, count);
  fits_movnam_hdu(file->fits, BINARY_TBL, "HPX_INDS", 0, &status);
  fits_read_col(file->fits, TLONGLONG, 1, 1, 1, count, NULL, pixel, NULL, &status);
  TRY(check(file, fits_movabs_hdu(file->fits, 1, NULL, &status), "HPX_INDS", err));
  for (int64_t i = 0; i < count; i++)
    NEED(pixel[i] >= 0 && pixel[i] < 12 * file->nside * file->nside, AIRY_EINPUT,
         "%s: HPX_INDS holds %lld, which is no pixel", file->path, (long long)pixel[i]);
  file->pixel = pixel;
  file->azimuth_rad.count = count;
  file->zenith_rad.count = 1;
done:
  return rc;
}

static int check_basis(const airy_beamfits *file, airy_err *err) {
  int rc = AIRY_OK, status = 0;
  LONGLONG shape[4] = {0};
  if (fits_movnam_hdu(file->fits, IMAGE_HDU, "BASISVEC", 0, &status)) goto done;
  status = 0;
  TRY(read_sky_shape(file, "BASISVEC", 4, shape, err));
  NEED(shape[2] == 2 && shape[3] == 2, AIRY_EINPUT, "%s: BASISVEC is not 2 x 2", file->path);
  int64_t plane = shape[0] * shape[1];
  double values[1024];
  for (int64_t element = 0; element < 4; element++)
    for (int64_t at = 0; at < plane; at += COUNT_OF(values)) {
      int64_t count = airy_min(COUNT_OF(values), plane - at);
      fits_read_img(file->fits, TDOUBLE, element * plane + at + 1, count, NULL, values, NULL,
                    &status);
      TRY(check(file, status, "BASISVEC", err));
      for (int64_t i = 0; i < count; i++)
        NEED(
            fabs(values[i] - (element % 3 == 0)) < 1e-12, AIRY_EINPUT,
            "%s: BASISVEC holds %g, expected the identity (vectors along azimuth and zenith angle)",
            file->path, values[i]);
    }
done:
  status = 0;
  fits_movabs_hdu(file->fits, 1, NULL, &status);
  return rc;
}

int airy_beamfits_open(const char *path, airy_lockstep *step, airy_beamfits *file, airy_err *err) {
  int rc, status = 0;
  fitsfile *fits = NULL;
  *file = (airy_beamfits){.path = path, .step = step};
  // fits_open_file would take brackets and other parts of a name as commands.
  TRY(check(file, fits_open_diskfile(&fits, path, READONLY, &status), "not a beamfits file", err));
  file->fits = fits;
  TRY(airy_fits_check_tiles(fits, path, err));
  airy_phrase type = key_text(file, "BTYPE", ""), system = key_text(file, "COORDSYS", "az_za");
  NEED(!strcasecmp(type.text, "efield"), AIRY_EINPUT,
       "%s: BTYPE is '%s', expected efield; a power beam lacks the phases", path, type.text);
  bool healpix = !strcasecmp(system.text, "healpix");
  NEED(healpix || !strcasecmp(system.text, "az_za"), AIRY_EINPUT,
       "%s: COORDSYS is '%s', which is not supported; expected az_za or healpix", path,
       system.text);
  if (healpix) TRY(read_resolution(file, err));
  LONGLONG shape[AXES] = {0};
  TRY(read_sky_shape(file, "the primary image", AXES, shape, err));
  NEED(shape[FEED] <= 2 && shape[WINDOW] == 1 && shape[VECTOR] == 2 && shape[PART] == 2,
       AIRY_EINPUT,
       "%s: the last four axes have %lld, %lld, %lld and %lld entries, expected 1 or 2, 1, 2 and 2",
       path, shape[FEED], shape[WINDOW], shape[VECTOR], shape[PART]);
  if (healpix) {
    TRY(read_pixels(file, shape[AZIMUTH], err));
  } else {
    TRY(read_axis(file, AZIMUTH, "AZIMUTH", airy_angle_units, shape[AZIMUTH], &file->azimuth_rad,
                  err));
    TRY(read_axis(file, ZENITH, "ZENANGLE", airy_angle_units, shape[ZENITH], &file->zenith_rad,
                  err));
  }
  TRY(read_axis(file, FREQUENCY - healpix, "FREQ", airy_frequency_units, shape[FREQUENCY],
                &file->frequency_hz, err));
  TRY(read_feeds(file, (int)shape[FEED], err));
  file->mount = key_text(file, "MNTSTA", "");
  TRY(check_basis(file, err));
done:
  return rc;
}

void airy_beamfits_close(airy_beamfits *file) {
  int status = 0;
  if (file->fits) fits_close_file(file->fits, &status);
  file->fits = NULL;
  airy_pool_free(&file->pool);
}

int airy_beamfits_read(const airy_beamfits *file, int64_t channel, double *efield,
                       int64_t row_stride, airy_err *err) {
  int rc, status = 0;
  airy_pool pool = {0};
  int64_t columns = file->azimuth_rad.count, plane = columns * file->zenith_rad.count;
  double *images;
  ALLOC(&pool, images, 8 * plane);
  int feeds = file->lone_feed ? 1 : 2;
  if (airy_lockstep_leads(file->step))
    for (int image = 0; image < 4 * feeds; image++) {
      int row = image % feeds, vector = image / feeds % 2, part = image / feeds / 2;
      int place = file->feed_of_row[row] * 4 + (1 - vector) * 2 + part; // azimuth comes first here
      int64_t first = (image * file->frequency_hz.count + channel) * plane + 1;
      fits_read_img(file->fits, TDOUBLE, first, plane, NULL, images + place * plane, NULL, &status);
      TRY(check(file, status, "the primary image", err));
    }
  TRY(airy_lockstep_share(file->step, AIRY_OK, images, 8 * plane * (int64_t)sizeof *images, err));
  for (int64_t zenith = 0; zenith < file->zenith_rad.count; zenith++)
    for (int64_t azimuth = 0; azimuth < columns; azimuth++)
      for (int place = 0; place < 8; place++)
        efield[zenith * row_stride + azimuth * 8 + place] =
            images[place * plane + zenith * columns + azimuth];
done:
  airy_pool_free(&pool);
  return rc;
}
