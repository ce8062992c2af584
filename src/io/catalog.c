#include "io/catalog.h"

#include <string.h>

void airy_catalog_close(airy_catalog *catalog) { airy_h5_release(&catalog->scope); }

int airy_catalog_read_bands(const airy_catalog *catalog, int stokes, int64_t first, int64_t count,
                            double *values, airy_err *err) {
  int64_t sources = catalog->sources;
  if (!catalog->values)
    return airy_h5_read_box(catalog->dataset, H5T_NATIVE_DOUBLE, (int64_t[]){stokes, first, 0},
                            (int64_t[]){1, count, sources}, values, err);
  memcpy(values, catalog->values + (stokes * catalog->bands + first) * sources,
         count * sources * sizeof *values);
  return AIRY_OK;
}
