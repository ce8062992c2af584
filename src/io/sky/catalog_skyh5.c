// pyradiosky's skyh5 files, old and new.
#include <inttypes.h>
#include <string.h>

#include "io/sky/catalog.h"

typedef struct {
  hid_t file;
  airy_catalog *catalog;
  airy_pool *pool;
} reader;

// The first of the datasets that exists, or NULL.
static const char *first_present(const reader *r, const char *const *names) {
  while (*names && !airy_h5_has(r->file, *names)) names++;
  return *names;
}

static int read_choice(const reader *r, const char *name, const char *const *choices, int *index,
                       airy_err *err) {
  int rc;
  airy_phrase text;
  TRY(airy_h5_read_text(r->file, name, &text, err));
  *index = airy_words_find(choices, text.text);
  NEED(*index >= 0, AIRY_EINPUT, "%s: %s is '%s', expected %s", r->catalog->path, name, text.text,
       airy_words_list(choices).text);
done:
  return rc;
}

// In the base unit of `units`, or as stored with NULL.
static int read_quantities(const reader *r, const char *name, const airy_unit *units, int64_t count,
                           const double **out, airy_err *err) {
  int rc;
  double *values;
  ALLOC(r->pool, values, count);
  TRY(airy_h5_read(r->file, name, H5T_NATIVE_DOUBLE, count, values, err));
  airy_phrase unit = airy_h5_attribute(r->file, name, "unit");
  double factor = units ? airy_unit_factor(units, unit.text) : 1;
  NEED(factor > 0, AIRY_EINPUT, "%s: %s has the unit '%s', expected one such as %s",
       r->catalog->path, name, unit.text, units ? units->name : "");
  for (int64_t i = 0; i < count; i++) values[i] *= factor;
  *out = values;
done:
  return rc;
}

static int read_frame(const reader *r, airy_err *err) {
  static const char *const frames[] = {"icrs", "fk5", "galactic", NULL};
  static const char *const j2000[] = {"J2000.000",
                                      "J2000",
                                      "J2000.0",
                                      "2000.0",
                                      "2000-01-01 12:00:00.000",
                                      "2000-01-01T12:00:00.000",
                                      NULL};
  int rc = AIRY_OK, frame = AIRY_ICRS, ignored;
  const char *name =
      first_present(r, (const char *[]){"Header/skycoord/frame", "Header/hpx_frame/frame",
                                        "Header/hpx_frame", "Header/frame", NULL});
  // Only the oldest files name no frame, and they are ICRS.
  NEED(name || !airy_h5_has(r->file, "Header/skycoord"), AIRY_EINPUT,
       "%s: Header/skycoord/frame is missing", r->catalog->path);
  if (name) TRY(read_choice(r, name, frames, &frame, err));
  r->catalog->frame = (airy_sky_frame)frame;
  name = first_present(
      r, (const char *[]){"Header/skycoord/equinox", "Header/hpx_frame/equinox", NULL});
  if (name && frame == AIRY_FK5) TRY(read_choice(r, name, j2000, &ignored, err));
done:
  return rc;
}

static int read_points(const reader *r, airy_err *err) {
  int rc;
  airy_catalog *catalog = r->catalog;
  const char *longitude = first_present(
      r,
      (const char *[]){"Header/skycoord/ra", "Header/skycoord/l", "Header/lon", "Header/ra", NULL});
  const char *latitude =
      first_present(r, (const char *[]){"Header/skycoord/dec", "Header/skycoord/b", "Header/lat",
                                        "Header/dec", NULL});
  NEED(longitude && latitude, AIRY_EINPUT, "%s: Header/skycoord lacks ra and dec, or l and b",
       catalog->path);
  TRY(read_quantities(r, longitude, airy_angle_units, catalog->sources, &catalog->longitude_rad,
                      err));
  TRY(read_quantities(r, latitude, airy_angle_units, catalog->sources, &catalog->latitude_rad,
                      err));
done:
  return rc;
}

static int read_pixels(const reader *r, airy_err *err) {
  static const char *const orders[] = {"ring", "nested", NULL};
  int rc, nested = 0;
  airy_catalog *catalog = r->catalog;
  int64_t nside, *pixel;
  if (airy_h5_has(r->file, "Header/hpx_order"))
    TRY(read_choice(r, "Header/hpx_order", orders, &nested, err));
  TRY(airy_h5_read(r->file, "Header/nside", H5T_NATIVE_INT64, 1, &nside, err));
  NEED(nside >= 1 && nside <= 1 << 24 && !(nested && (nside & (nside - 1))), AIRY_EINPUT,
       "%s: Header/nside is %" PRId64 ", expected 1 to 2^24, and a power of two if nested",
       catalog->path, nside);
  ALLOC(r->pool, pixel, catalog->sources);
  TRY(airy_h5_read(r->file, "Header/hpx_inds", H5T_NATIVE_INT64, catalog->sources, pixel, err));
  for (int64_t i = 0; i < catalog->sources; i++)
    NEED(pixel[i] >= 0 && pixel[i] < 12 * nside * nside, AIRY_EINPUT,
         "%s: Header/hpx_inds holds %" PRId64 ", expected 0 to %" PRId64, catalog->path, pixel[i],
         12 * nside * nside - 1);
  catalog->nside = nside;
  catalog->nested = nested;
  catalog->pixel = pixel;
done:
  return rc;
}

static int read_stokes_unit(const reader *r, airy_err *err) {
  static const airy_unit point_jy[] = {{"Jy", 1},    {"mJy", 1e-3}, {"uJy", 1e-6},
                                       {"kJy", 1e3}, {"MJy", 1e6},  {0}};
  static const airy_unit point_k[] = {{"Ksr", 1}, {"srK", 1}, {"mKsr", 1e-3}, {"srmK", 1e-3}, {0}};
  static const airy_unit map_jy[] = {
      {"Jy/sr", 1}, {"mJy/sr", 1e-3}, {"kJy/sr", 1e3}, {"MJy/sr", 1e6}, {0}};
  static const airy_unit map_k[] = {{"K", 1}, {"mK", 1e-3}, {"uK", 1e-6}, {0}};
  int rc;
  airy_catalog *catalog = r->catalog;
  airy_phrase unit = airy_h5_attribute(r->file, "Data/stokes", "unit");
  double kelvin = airy_unit_factor(catalog->nside ? map_k : point_k, unit.text);
  catalog->kelvin = kelvin > 0;
  catalog->unit = kelvin + airy_unit_factor(catalog->nside ? map_jy : point_jy, unit.text);
  NEED(catalog->unit > 0, AIRY_EINPUT, "%s: Data/stokes has the unit '%s', expected %s",
       catalog->path, unit.text,
       catalog->nside ? "K or Jy / sr for a map" : "Jy or K sr for points");
done:
  return rc;
}

static int read_spectra(const reader *r, airy_err *err) {
  static const char *const spectra[] = {"flat", "spectral_index", "full", "subband", NULL};
  int rc, spectrum;
  airy_catalog *catalog = r->catalog;
  TRY(read_choice(r, "Header/spectral_type", spectra, &spectrum, err));
  catalog->spectrum = (airy_spectrum)spectrum;
  if (spectrum == AIRY_SPECTRUM_FULL || spectrum == AIRY_SPECTRUM_SUBBAND)
    return read_quantities(r, "Header/freq_array", airy_frequency_units, catalog->bands,
                           &catalog->band_hz, err);
  NEED(catalog->bands == 1, AIRY_EINPUT,
       "%s: Data/stokes has %" PRId64 " frequencies, expected 1 for spectral_type %s",
       catalog->path, catalog->bands, spectra[spectrum]);
  if (spectrum == AIRY_SPECTRUM_FLAT) goto done;
  TRY(read_quantities(r, "Header/reference_frequency", airy_frequency_units, catalog->sources,
                      &catalog->reference_hz, err));
  TRY(read_quantities(r, "Header/spectral_index", NULL, catalog->sources, &catalog->spectral_index,
                      err));
done:
  return rc;
}

int airy_catalog_read_skyh5(const char *path, airy_pool *pool, airy_catalog *catalog,
                            airy_err *err) {
  static const char *const components[] = {"point", "healpix", NULL};
  int rc, healpix;
  reader r = {.catalog = catalog, .pool = pool};
  *catalog = (airy_catalog){.path = path, .stokes = 4};
  int64_t shape[3];
  TRY(airy_h5_open(path, &catalog->scope, &r.file, err));
  TRY(airy_h5_open_dataset(r.file, "Data/stokes", 3, &catalog->scope, &catalog->dataset, shape,
                           err));
  NEED(shape[0] == 4 && shape[1] && shape[2], AIRY_EINPUT,
       "%s: Data/stokes is %" PRId64 " x %" PRId64 " x %" PRId64
       ", expected 4 x frequencies x components",
       path, shape[0], shape[1], shape[2]);
  int64_t stated = shape[2];
  if (airy_h5_has(r.file, "Header/Ncomponents"))
    TRY(airy_h5_read(r.file, "Header/Ncomponents", H5T_NATIVE_INT64, 1, &stated, err));
  NEED(stated == shape[2], AIRY_EINPUT,
       "%s: Data/stokes has %" PRId64 " components, but Header/Ncomponents is %" PRId64, path,
       shape[2], stated);
  catalog->bands = shape[1];
  catalog->sources = shape[2];
  TRY(read_choice(&r, "Header/component_type", components, &healpix, err));
  TRY(read_frame(&r, err));
  TRY(healpix ? read_pixels(&r, err) : read_points(&r, err));
  TRY(read_stokes_unit(&r, err));
  TRY(read_spectra(&r, err));
done:
  return rc;
}

int airy_catalog_lone_band_hz(const char *path, double *hz, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_catalog catalog = {.path = path};
  reader r = {.catalog = &catalog, .pool = &pool};
  TRY(airy_h5_open(path, &catalog.scope, &r.file, err));
  TRY(read_quantities(&r, "Header/freq_array", airy_frequency_units, 1, &catalog.band_hz, err));
  *hz = *catalog.band_hz;
done:
  airy_catalog_close(&catalog);
  airy_pool_free(&pool);
  return rc;
}

int airy_catalog_read_series(const char *const *paths, const double *band_hz, int64_t bands,
                             airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  int rc = airy_catalog_read_skyh5(paths[0], pool, catalog, err);
  catalog->spectrum = AIRY_SPECTRUM_FULL;
  catalog->bands = bands;
  catalog->band_hz = band_hz;
  catalog->band_path = paths;
  return rc;
}

static bool same_array(const void *one, const void *two, int64_t count) {
  return one == two || (one && two && !memcmp(one, two, count * sizeof(double)));
}

int airy_catalog_check_band(const airy_catalog *catalog, int64_t band, airy_err *err) {
  if (!catalog->band_path) return AIRY_OK;
  int rc;
  airy_pool pool = {0};
  airy_catalog other;
  int64_t n = catalog->sources;
  TRY(airy_catalog_read_skyh5(catalog->band_path[band], &pool, &other, err));
  NEED(other.band_hz, AIRY_EINPUT, "%s: Header/spectral_type is neither full nor subband",
       other.path);
  NEED(other.unit == catalog->unit && other.kelvin == catalog->kelvin, AIRY_EINPUT,
       "%s: Data/stokes has another unit than in %s", other.path, catalog->path);
  NEED(other.sources == n && other.frame == catalog->frame && other.nside == catalog->nside &&
           other.nested == catalog->nested && same_array(other.pixel, catalog->pixel, n) &&
           same_array(other.longitude_rad, catalog->longitude_rad, n) &&
           same_array(other.latitude_rad, catalog->latitude_rad, n),
       AIRY_EINPUT, "%s has other components than %s, expected the same in the same order",
       other.path, catalog->path);
done:
  airy_catalog_close(&other);
  airy_pool_free(&pool);
  return rc;
}
