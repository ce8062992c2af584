#include "io/sky/components.h"

#include <inttypes.h>

#include "core/base.h"

// A linear spectrum is held relative to I. This stands for an I of zero, and adds nothing.
static const double least_jy = 0x1p-200;

int airy_components_add(airy_components *list, airy_component c, const double *terms,
                        airy_err *err) {
  int rc;
  NEED(c.shape.major_rad >= 0 && c.shape.minor_rad >= 0 && isfinite(c.shape.angle_rad) &&
           fmax(c.shape.major_rad, c.shape.minor_rad) <= AIRY_PI,
       AIRY_EINPUT, "the axes are %g and %g degrees at an angle of %g, expected from 0 to 180",
       c.shape.major_rad / AIRY_DEGREE, c.shape.minor_rad / AIRY_DEGREE,
       c.shape.angle_rad / AIRY_DEGREE);
  NEED(c.reference_hz >= 0 && isfinite(c.reference_hz), AIRY_EINPUT,
       "the reference frequency is %g, expected a positive number of Hz", c.reference_hz);
  for (int k = 0; k < c.terms; k++)
    NEED(isfinite(terms[k]), AIRY_EINPUT, "the spectrum has the term %g, expected a number",
         terms[k]);
  while (c.terms && (!c.reference_hz || !terms[c.terms - 1])) c.terms--;
  if (c.linear && c.terms && !c.stokes_jy[0]) {
    NEED(!c.stokes_jy[1] && !c.stokes_jy[2] && !c.stokes_jy[3], AIRY_EINPUT,
         "I is 0, so Q, U and V can keep no ratio to it");
    c.stokes_jy[0] = least_jy;
  }
  TRY(airy_buffer_append(&list->rows, &c, sizeof c, err));
  if (c.terms) TRY(airy_buffer_append(&list->terms, terms, c.terms * (int64_t)sizeof *terms, err));
  list->count++;
done:
  return rc;
}

static int copy_spectra(const airy_components *list, airy_pool *pool, airy_catalog *catalog,
                        airy_err *err) {
  int rc;
  int64_t n = list->count;
  const airy_component *row = (const airy_component *)list->rows.at;
  const double *term = (const double *)list->terms.at;
  double *hz, *index, *more = NULL;
  for (int64_t i = 0; i < n; i++) {
    if (row[i].linear)
      catalog->linear_terms = airy_max(catalog->linear_terms, row[i].terms);
    else
      catalog->curvature_terms = airy_max(catalog->curvature_terms, row[i].terms - 1);
  }
  int64_t more_terms = catalog->curvature_terms + catalog->linear_terms;
  ALLOC(pool, hz, n);
  ALLOC(pool, index, n);
  ALLOC(pool, more, more_terms * n);
  for (int64_t i = 0; i < n; i++) {
    hz[i] = row[i].terms ? row[i].reference_hz : 1e8; // any will do
    for (int k = 0; k < row[i].terms; k++, term++) {
      if (row[i].linear)
        more[(catalog->curvature_terms + k) * n + i] = *term / row[i].stokes_jy[0];
      else if (k)
        more[(k - 1) * n + i] = *term / pow(M_LN10, k);
      else
        index[i] = *term;
    }
  }
  catalog->spectrum = AIRY_SPECTRUM_POWER_LAW;
  catalog->reference_hz = hz;
  catalog->spectral_index = index;
  catalog->more_terms = more_terms ? more : NULL;
done:
  return rc;
}

int airy_components_finish(const airy_components *list, airy_pool *pool, airy_catalog *catalog,
                           airy_err *err) {
  int rc;
  int64_t n = list->count, *line;
  const airy_component *row = (const airy_component *)list->rows.at;
  double *ra, *dec, *values;
  airy_gaussian *shape = NULL;
  bool polarised = false, shaped = false;
  NEED(n, AIRY_EINPUT, "%s holds no point or Gaussian source", catalog->path);
  for (int64_t i = 0; i < n; i++) {
    for (int k = 1; k < 4; k++) polarised |= row[i].stokes_jy[k] != 0;
    shaped |= airy_gaussian_has_size(row[i].shape);
  }
  catalog->sources = n;
  catalog->stokes = polarised ? 4 : 1;
  catalog->bands = 1;
  catalog->unit = 1;
  ALLOC(pool, line, n);
  ALLOC(pool, ra, n);
  ALLOC(pool, dec, n);
  ALLOC(pool, values, catalog->stokes * n);
  if (shaped) ALLOC(pool, shape, n);
  for (int64_t i = 0; i < n; i++) {
    line[i] = row[i].line;
    ra[i] = row[i].ra_rad;
    dec[i] = row[i].dec_rad;
    for (int k = 0; k < catalog->stokes; k++) values[k * n + i] = row[i].stokes_jy[k];
    if (shape) shape[i] = row[i].shape;
  }
  catalog->line = line;
  catalog->longitude_rad = ra;
  catalog->latitude_rad = dec;
  catalog->values = values;
  catalog->shape = shape;
  if (list->terms.used) rc = copy_spectra(list, pool, catalog, err);
done:
  return rc;
}

void airy_components_free(airy_components *list) {
  airy_buffer_free(&list->rows);
  airy_buffer_free(&list->terms);
}
