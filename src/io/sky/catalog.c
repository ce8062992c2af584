#include "io/sky/catalog.h"

#include <string.h>

#include "core/base.h"

void airy_catalog_close(airy_catalog *catalog) {
  airy_h5_release(&catalog->scope);
  airy_fits_close(&catalog->file);
}

static int read_lone_band(const char *path, int stokes, int64_t sources, double *values,
                          airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t file, dataset;
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(airy_h5_open_dataset(file, "Data/stokes", 3, &scope, &dataset, (int64_t[3]){0}, err));
  rc = airy_h5_read_box(dataset, H5T_NATIVE_DOUBLE, (int64_t[]){stokes, 0, 0},
                        (int64_t[]){1, 1, sources}, values, err);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_catalog_read_bands(const airy_catalog *catalog, int stokes, int64_t first, int64_t count,
                            double *values, airy_err *err) {
  int64_t sources = catalog->sources;
  if (catalog->band_path) {
    int rc = AIRY_OK;
    for (int64_t i = 0; i < count && !rc; i++)
      rc =
          read_lone_band(catalog->band_path[first + i], stokes, sources, values + i * sources, err);
    return rc;
  }
  if (!catalog->values && catalog->image.columns) {
    int rc = AIRY_OK;
    for (int64_t i = 0; i < count && !rc; i++)
      rc = airy_catalog_read_image_band(catalog, first + i, values + i * sources, err);
    return rc;
  }
  if (!catalog->values)
    return airy_h5_read_box(catalog->dataset, H5T_NATIVE_DOUBLE, (int64_t[]){stokes, first, 0},
                            (int64_t[]){1, count, sources}, values, err);
  memcpy(values, catalog->values + (stokes * catalog->bands + first) * sources,
         count * sources * sizeof *values);
  return AIRY_OK;
}

// `array` holds a pointer, which on the other ranks tells only whether there is such an array.
static int share_array(airy_lockstep *step, void *array, int64_t count, airy_pool *pool,
                       airy_err *err) {
  void *words;
  memcpy(&words, array, sizeof words);
  if (!words) return AIRY_OK;
  if (!airy_lockstep_leads(step)) words = airy_pool_alloc(pool, count, 8);
  memcpy(array, &words, sizeof words);
  return airy_lockstep_share(step, words ? AIRY_OK : FAILURE(AIRY_ERUN, "out of memory"), words,
                             count * 8, err);
}

static int load_values(airy_catalog *catalog, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t each = airy_times(catalog->bands, catalog->sources);
  double *values;
  ALLOC(pool, values, airy_times(each, catalog->stokes));
  for (int stokes = 0; stokes < catalog->stokes; stokes++)
    TRY(airy_catalog_read_bands(catalog, stokes, 0, catalog->bands, values + stokes * each, err));
  catalog->values = values;
done:
  return rc;
}

int airy_catalog_share(airy_lockstep *step, airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  int rc = AIRY_OK;
  bool leads = airy_lockstep_leads(step);
  hid_t file;
  if (airy_comm_size(airy_lockstep_comm(step)) == 1) goto done;
  if (leads && !catalog->values && catalog->spectrum != AIRY_SPECTRUM_FULL)
    TRY(load_values(catalog, pool, err));
  airy_catalog given = *catalog;
  TRY(airy_lockstep_share(step, AIRY_OK, &given, sizeof given, err));
  given.path = catalog->path;
  given.band_path = catalog->band_path;
  given.scope = catalog->scope;
  given.file = catalog->file;
  *catalog = given;
  void *const of_sources[] = {&catalog->line,  &catalog->longitude_rad, &catalog->latitude_rad,
                              &catalog->pixel, &catalog->reference_hz,  &catalog->spectral_index};
  for (int i = 0; i < COUNT_OF(of_sources); i++)
    TRY(share_array(step, of_sources[i], given.sources, pool, err));
  TRY(share_array(step, &catalog->shape, 3 * given.sources, pool, err));
  TRY(share_array(step, &catalog->more_terms,
                  (given.curvature_terms + given.linear_terms) * given.sources, pool, err));
  TRY(share_array(step, &catalog->band_hz, given.bands, pool, err));
  TRY(share_array(step, &catalog->values, given.stokes * given.bands * given.sources, pool, err));
  if (leads || catalog->values || catalog->band_path) goto done;
  if (catalog->image.columns)
    return airy_fits_open_any(catalog->path, &catalog->file, &(bool){false}, err);
  TRY(airy_h5_open(catalog->path, &catalog->scope, &file, err));
  rc = airy_h5_open_dataset(file, "Data/stokes", 3, &catalog->scope, &catalog->dataset,
                            (int64_t[3]){0}, err);
done:
  return rc;
}
