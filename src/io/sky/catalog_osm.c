// OSKAR's old sky models, which have no header.
#include <inttypes.h>

#include "core/base.h"
#include "io/sky/components.h"
#include "io/text/number_rows.h"

enum { RA, DEC, STOKES, FREQUENCY = STOKES + 4, INDEX, ROTATION_MEASURE, SHAPE };

static int add_row(const airy_number_rows *rows, airy_components *list, airy_err *err) {
  int rc;
  const double *v = rows->value;
  bool has_rotation = rows->count != 11;
  const double *shape = v + (has_rotation ? SHAPE : ROTATION_MEASURE);
  NEED(rows->count != 10, AIRY_EINPUT, "has 10 numbers, expected 3 to 9, 11 or 12");
  NEED(!has_rotation || !v[ROTATION_MEASURE], AIRY_EINPUT,
       "the rotation measure is %g, but only 0 is supported", v[ROTATION_MEASURE]);
  airy_component c = {.line = rows->lines.number,
                      .ra_rad = v[RA] * AIRY_DEGREE,
                      .dec_rad = v[DEC] * AIRY_DEGREE,
                      .stokes_jy = {v[STOKES], v[STOKES + 1], v[STOKES + 2], v[STOKES + 3]},
                      .reference_hz = v[FREQUENCY],
                      .shape = {.major_rad = shape[0] * AIRY_DEGREE / 3600,
                                .minor_rad = shape[1] * AIRY_DEGREE / 3600,
                                .angle_rad = shape[2] * AIRY_DEGREE},
                      .terms = 1};
  rc = airy_components_add(list, c, v + INDEX, err);
done:
  return airy_err_prefix(rc, err, "%s:%" PRId64, rows->path, rows->lines.number);
}

int airy_catalog_read_osm(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_components list = {0};
  airy_number_rows rows;
  *catalog = (airy_catalog){.path = path};
  TRY(airy_number_rows_open(path, AIRY_MOST_CATALOG_BYTES, &scratch, &rows, err));
  for (;;) {
    TRY(airy_number_rows_next(&rows, 3, 12, "3 to 9, 11 or 12, from RA, Dec and I on", err));
    if (!rows.count) break;
    TRY(add_row(&rows, &list, err));
  }
  rc = airy_components_finish(&list, pool, catalog, err);
done:
  airy_components_free(&list);
  airy_pool_free(&scratch);
  return rc;
}
