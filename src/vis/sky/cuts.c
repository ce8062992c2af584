#include "vis/sky/cuts.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"

// What some band of a source shows.
enum {
  HAS_NAN = 1,
  HAS_BAND = 2,
  HAS_INFINITY = 4,
  IS_CUT = 8,
  IS_POLARISED = 16,
  IS_CIRCULAR = 32,
  HAS_NAN_IN_QUV = 64,
  HAS_BLANK = 128
};
enum { VALUES_A_READ = 1 << 20 };

airy_err airy_vis_catalog_place(const airy_catalog *catalog, int64_t source) {
  airy_err place;
  if (catalog->line)
    airy_err_set(&place, "%s:%s%" PRId64, catalog->path, catalog->by_row ? " row " : "",
                 catalog->line[source]);
  else if (catalog->image.columns)
    airy_err_set(&place, "%s: pixel (%" PRId64 ", %" PRId64 ")", catalog->path,
                 catalog->pixel[source] % catalog->image.columns + 1,
                 catalog->pixel[source] / catalog->image.columns + 1);
  else
    airy_err_set(&place, "%s: component %" PRId64, catalog->path, source);
  return place;
}

static void mark_values(const airy_catalog *catalog, const airy_vis_sky_cuts *cuts, int stokes,
                        const double *values, int64_t count, uint8_t *marks) {
  int nonzero = (stokes ? IS_POLARISED : 0) | (stokes == 3 ? IS_CIRCULAR : 0);
  int missing = HAS_NAN | (stokes ? HAS_NAN_IN_QUV : 0);
  for (int64_t i = 0; i < count; i++) {
    if (values[i] == 0) continue;
    if (airy_catalog_is_blank(catalog, values[i]))
      marks[i] |= missing | HAS_BLANK;
    else
      marks[i] |= isfinite(values[i]) ? nonzero : isnan(values[i]) ? missing : HAS_INFINITY;
  }
  if (stokes || !(cuts->has_min || cuts->has_max || cuts->non_negative)) return;
  for (int64_t i = 0; i < count; i++) {
    double flux = values[i] * catalog->unit;
    if ((cuts->has_min && !(flux >= cuts->min_jy)) || (cuts->has_max && !(flux <= cuts->max_jy)) ||
        (cuts->non_negative && flux < 0))
      marks[i] |= IS_CUT;
  }
}

static int mark_own_bands(const airy_comm *comm, const airy_catalog *catalog,
                          const airy_vis_sky_cuts *cuts, airy_pool *pool, uint8_t **marks,
                          airy_err *err) {
  int rc;
  int64_t sources = catalog->sources, step = airy_clamp(VALUES_A_READ / sources, 1, catalog->bands);
  double *values;
  uint8_t *of_band;
  NEED(!(cuts->has_min || cuts->has_max) || !(catalog->nside || catalog->kelvin), AIRY_EINPUT,
       "%s is not in Jy, so min_flux and max_flux cannot apply", catalog->path);
  ALLOC(pool, *marks, sources);
  ALLOC(pool, values, step * sources);
  ALLOC(pool, of_band, step * sources);
  for (int64_t first = airy_comm_rank(comm) * step; first < catalog->bands;
       first += airy_comm_size(comm) * step) {
    int64_t bands = airy_min(step, catalog->bands - first);
    memset(of_band, 0, bands * sources);
    for (int64_t i = 0; i < bands; i++) TRY(airy_catalog_check_band(catalog, first + i, err));
    for (int stokes = 0; stokes < catalog->stokes; stokes++) {
      TRY(airy_catalog_read_bands(catalog, stokes, first, bands, values, err));
      mark_values(catalog, cuts, stokes, values, bands * sources, of_band);
    }
    for (const uint8_t *band = of_band; band < of_band + bands * sources; band += sources)
      for (int64_t i = 0; i < sources; i++)
        (*marks)[i] |= band[i] | (band[i] & HAS_NAN ? 0 : HAS_BAND);
  }
done:
  return rc;
}

static bool stays(int mark, airy_vis_nan_rule rule) {
  return !(mark & IS_CUT) && !(rule == AIRY_VIS_DROP_ANY_NAN && mark & HAS_NAN) &&
         !(rule == AIRY_VIS_DROP_ALL_NAN && !(mark & HAS_BAND));
}

static const char *name_fault(int mark) {
  if (mark & HAS_INFINITY) return "infinite";
  if (mark & HAS_BLANK)
    return "HEALPix's blank value, which counts as NaN; 'non_nan: any' under sources drops such "
           "pixels";
  return "NaN; 'non_nan: any' under sources drops such sources";
}

static int choose(const airy_catalog *catalog, airy_vis_nan_rule rule, const uint8_t *marks,
                  airy_pool *pool, airy_vis_kept_sources *kept, airy_err *err) {
  int rc, all_marks = 0;
  int64_t count = 0, gapped = 0, *source = NULL;
  bool had_blanks = false;
  for (int64_t i = 0; i < catalog->sources; i++) {
    had_blanks |= (marks[i] & (HAS_BLANK | IS_CUT)) == HAS_BLANK;
    if (!stays(marks[i], rule)) continue;
    bool bridged = catalog->spectrum == AIRY_SPECTRUM_SUBBAND && marks[i] & HAS_BAND;
    gapped += bridged && marks[i] & HAS_NAN;
    NEED(!(marks[i] & (bridged ? HAS_INFINITY : HAS_NAN | HAS_INFINITY)), AIRY_EINPUT,
         "%s: a flux is %s", airy_vis_catalog_place(catalog, i).text, name_fault(marks[i]));
    all_marks |= marks[i];
    count++;
  }
  NEED(count, AIRY_EINPUT, "%s: min_flux, max_flux, non_negative and non_nan leave no source",
       catalog->path);
  if (count < catalog->sources) {
    ALLOC(pool, source, count);
    for (int64_t i = 0, n = 0; i < catalog->sources; i++)
      if (stays(marks[i], rule)) source[n++] = i;
  }
  *kept = (airy_vis_kept_sources){.count = count,
                                  .source = source,
                                  .stokes = all_marks & (IS_POLARISED | HAS_NAN_IN_QUV) ? 4 : 1,
                                  .polarised = all_marks & IS_POLARISED,
                                  .circular = all_marks & IS_CIRCULAR,
                                  .had_blanks = had_blanks,
                                  .gapped = gapped};
done:
  return rc;
}

int airy_vis_apply_cuts(const airy_comm *comm, const airy_catalog *catalog,
                        const airy_vis_sky_cuts *cuts, airy_pool *pool, airy_vis_kept_sources *kept,
                        airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  uint8_t *marks = NULL;
  TRY(airy_agree(comm, mark_own_bands(comm, catalog, cuts, &scratch, &marks, err), err));
  airy_comm_or(comm, marks, catalog->sources);
  rc = airy_agree(comm, choose(catalog, cuts->nan_rule, marks, pool, kept, err), err);
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_vis_keep_by_shape(const airy_catalog *catalog, const airy_vis_kept_sources *kept,
                           bool gaussians, airy_pool *pool, airy_vis_kept_sources *own,
                           airy_err *err) {
  int rc;
  int64_t *chosen;
  *own = *kept;
  own->gaussians = gaussians;
  if (gaussians || catalog->shape) own->count = 0;
  if (!catalog->shape) return AIRY_OK;
  ALLOC(pool, chosen, kept->count);
  for (int64_t i = 0; i < kept->count; i++) {
    int64_t source = kept->source ? kept->source[i] : i;
    if (airy_gaussian_has_size(catalog->shape[source]) == gaussians) chosen[own->count++] = source;
  }
  own->source = chosen;
done:
  return rc;
}
