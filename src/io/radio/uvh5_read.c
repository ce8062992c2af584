// The header of any UVH5 file, old or new.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/radio/feeds.h"
#include "io/radio/uvh5.h"

#define CATALOG "Header/phase_center_catalog"

typedef struct {
  const char *path;
  hid_t file;
  airy_pool *pool;
} reader;

// The number of values in a dataset of up to two axes, which is at least 1.
static int count_values(const reader *r, const char *name, int64_t *count, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset;
  int64_t shape[2] = {1, 1};
  int rank = (int)airy_clamp(airy_h5_rank(r->file, name), 0, 2);
  TRY(airy_h5_open_dataset(r->file, name, rank, &scope, &dataset, shape, err));
  *count = shape[0] * shape[1];
  NEED(*count, AIRY_EINPUT, "%s: %s is empty", r->path, name);
done:
  airy_h5_release(&scope);
  return rc;
}

// The same, checked against the scalar that states it, such as Nblts.
static int count_stated(const reader *r, const char *name, const char *scalar, int64_t *count,
                        airy_err *err) {
  int rc;
  int64_t stated;
  TRY(count_values(r, name, count, err));
  if (!airy_h5_has(r->file, scalar)) goto done;
  TRY(airy_h5_read(r->file, scalar, H5T_NATIVE_INT64, 1, &stated, err));
  NEED(*count == stated, AIRY_EINPUT, "%s: %s has %" PRId64 " values, but %s is %" PRId64, r->path,
       name, *count, scalar, stated);
done:
  return rc;
}

// One value may stand for all. They are finite, and above `least`.
static int read_reals(const reader *r, const char *name, int64_t count, double least, double **out,
                      airy_err *err) {
  int rc;
  int64_t stored = airy_h5_rank(r->file, name) ? count : 1;
  ALLOC(r->pool, *out, count);
  TRY(airy_h5_read(r->file, name, H5T_NATIVE_DOUBLE, stored, *out, err));
  for (int64_t i = 0; i < count; i++) {
    double value = (*out)[i] = (*out)[i < stored ? i : 0];
    NEED(isfinite(value) && value > least, AIRY_EINPUT, "%s: %s holds %g, expected a %s number",
         r->path, name, value, least ? "finite" : "positive");
  }
done:
  return rc;
}

static int read_wholes(const reader *r, const char *name, int64_t count, int64_t **out,
                       airy_err *err) {
  int rc;
  ALLOC(r->pool, *out, count);
  rc = airy_h5_read(r->file, name, H5T_NATIVE_INT64, count, *out, err);
done:
  return rc;
}

static int read_site(const reader *r, airy_uvh5_header *h, airy_err *err) {
  int rc;
  airy_phrase text = {"itrs"};
  if (airy_h5_has(r->file, "Header/telescope_frame"))
    TRY(airy_h5_read_text(r->file, "Header/telescope_frame", &text, err));
  NEED(!strcasecmp(text.text, "itrs"), AIRY_EINPUT,
       "%s: Header/telescope_frame is '%s', but only itrs is supported", r->path, text.text);
  TRY(airy_h5_read_text(r->file, "Header/telescope_name", &text, err));
  airy_text_repair(text.text);
  PRINT(r->pool, h->telescope_name, "%s", text.text);
  TRY(airy_h5_read(r->file, "Header/latitude", H5T_NATIVE_DOUBLE, 1, &h->latitude_deg, err));
  TRY(airy_h5_read(r->file, "Header/longitude", H5T_NATIVE_DOUBLE, 1, &h->longitude_deg, err));
  TRY(airy_h5_read(r->file, "Header/altitude", H5T_NATIVE_DOUBLE, 1, &h->height_m, err));
  NEED(fabs(h->latitude_deg) <= 90 && fabs(h->longitude_deg) <= 360 && fabs(h->height_m) < 1e5,
       AIRY_EINPUT, "%s: the site is (%g, %g, %g), expected degrees and metres", r->path,
       h->latitude_deg, h->longitude_deg, h->height_m);
done:
  return rc;
}

static int read_antennas(const reader *r, airy_uvh5_header *h, airy_err *err) {
  int rc;
  TRY(count_stated(r, "Header/antenna_numbers", "Header/Nants_telescope", &h->antennas, err));
  NEED(h->antennas <= INT32_MAX, AIRY_EINPUT, "%s has too many antennas", r->path);
  TRY(read_wholes(r, "Header/antenna_numbers", h->antennas, &h->antenna_number, err));
  TRY(airy_h5_read_texts(r->file, "Header/antenna_names", h->antennas, r->pool, &h->antenna_name,
                         err));
  TRY(read_reals(r, "Header/antenna_positions", 3 * h->antennas, -INFINITY, &h->enu_m, err));
  double latitude = h->latitude_deg * AIRY_DEGREE, longitude = h->longitude_deg * AIRY_DEGREE;
  for (double *at = h->enu_m; at < h->enu_m + 3 * h->antennas; at += 3) { // from ECEF offsets
    double outward = at[0] * cos(longitude) + at[1] * sin(longitude), polar = at[2];
    at[0] = at[1] * cos(longitude) - at[0] * sin(longitude);
    at[1] = polar * cos(latitude) - outward * sin(latitude);
    at[2] = polar * sin(latitude) + outward * cos(latitude);
  }
done:
  return rc;
}

static int read_spectrum(const reader *r, airy_uvh5_header *h, airy_err *err) {
  int rc;
  int64_t products;
  TRY(count_stated(r, "Header/freq_array", "Header/Nfreqs", &h->channels, err));
  TRY(read_reals(r, "Header/freq_array", h->channels, 0, &h->frequency_hz, err));
  TRY(read_reals(r, "Header/channel_width", h->channels, -INFINITY, &h->channel_width_hz, err));
  for (int64_t i = 0; i < h->channels; i++) { // falling channels may have negative widths
    h->channel_width_hz[i] = fabs(h->channel_width_hz[i]);
    NEED(h->channel_width_hz[i], AIRY_EINPUT, "%s: Header/channel_width holds 0", r->path);
  }
  TRY(count_values(r, "Header/polarization_array", &products, err));
  h->products = (int)airy_min(products, 4);
  rc = airy_h5_read(r->file, "Header/polarization_array", H5T_NATIVE_INT64, h->products,
                    h->product_code, err);
done:
  return rc;
}

static int by_id(const void *a, const void *b) {
  return AIRY_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

// An entry is a group under its ID, and only those that rows use count.
static int search_catalog(const reader *r, int64_t rows, bool *phased, airy_err *err) {
  int rc;
  int64_t *id;
  TRY(read_wholes(r, "Header/phase_center_id_array", rows, &id, err));
  int64_t count = 1;
  for (int64_t i = 1; i < rows; i++)
    if (id[i] != id[count - 1]) id[count++] = id[i];
  qsort(id, count, sizeof *id, by_id);
  for (int64_t i = 0; i < count && !*phased; i++) {
    if (i && id[i] == id[i - 1]) continue;
    airy_phrase type, name = airy_text_print(CATALOG "/%" PRId64 "/cat_type", id[i]);
    TRY(airy_h5_read_text(r->file, name.text, &type, err));
    *phased = strcmp(type.text, "unprojected") != 0;
  }
done:
  return rc;
}

// The path of the catalogue's entry at an index. False past the last.
static bool name_entry(hid_t catalog, hsize_t index, airy_phrase *name) {
  airy_phrase leaf;
  if (H5Lget_name_by_idx(catalog, ".", H5_INDEX_NAME, H5_ITER_INC, index, leaf.text,
                         sizeof leaf.text, H5P_DEFAULT) < 0)
    return false;
  *name = airy_text_print(CATALOG "/%s", leaf.text);
  return true;
}

// The oldest files have one phase_type. The next have a line of JSON under each centre's name.
static int find_phasing(const reader *r, int64_t rows, bool *phased, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  airy_phrase name, text = {""};
  airy_h5_target place;
  TRY(airy_h5_resolve(r->file, CATALOG, &place, err));
  if (!place.found) {
    if (airy_h5_has(r->file, "Header/phase_type"))
      TRY(airy_h5_read_text(r->file, "Header/phase_type", &text, err));
    *phased = !strcmp(text.text, "phased");
    goto done;
  }
  hid_t catalog = airy_h5_keep(&scope, H5Gopen2(place.group, place.leaf, H5P_DEFAULT));
  for (hsize_t i = 0; !*phased && name_entry(catalog, i, &name); i++) {
    if (airy_h5_rank(r->file, name.text) < 0) {
      rc = search_catalog(r, rows, phased, err);
      break;
    }
    TRY(airy_h5_read_text(r->file, name.text, &text, err));
    *phased = !strstr(text.text, "\"unprojected\"") && !strstr(text.text, "\"unphased\"");
  }
done:
  airy_h5_release(&scope);
  airy_h5_target_clear(&place);
  return rc;
}

static double find_x_angle(const reader *r) {
  airy_phrase side;
  airy_err ignored;
  int64_t count;
  const char **feeds;
  double *angles_rad;
  if (!count_values(r, "Header/feed_angle", &count, &ignored) &&
      !read_reals(r, "Header/feed_angle", count, -INFINITY, &angles_rad, &ignored) &&
      !airy_h5_read_texts(r->file, "Header/feed_array", count, r->pool, &feeds, &ignored))
    for (int64_t i = 0; i < count; i++)
      if (!strcmp(feeds[i], "x")) return angles_rad[i];
  if (airy_h5_read_text(r->file, "Header/x_orientation", &side, &ignored)) return NAN;
  int north = airy_words_find(airy_feed_sides, side.text);
  return north < 0 ? NAN : north % 2 ? 0 : AIRY_PI / 2;
}

int airy_uvh5_read_header(const char *path, airy_pool *pool, airy_pool *row_pool,
                          airy_uvh5_header *header, airy_uvh5_columns *rows,
                          airy_uvh5_pointing *pointing, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  reader r = {.path = path, .pool = pool};
  TRY(airy_h5_open(path, &scope, &r.file, err));
  TRY(read_site(&r, header, err));
  TRY(read_antennas(&r, header, err));
  TRY(read_spectrum(&r, header, err));
  *pointing = (airy_uvh5_pointing){0};
  if (airy_h5_has(r.file, "Header/mount_type"))
    TRY(airy_h5_read_texts(r.file, "Header/mount_type", header->antennas, pool,
                           &pointing->mount_type, err));
  r.pool = row_pool;
  TRY(count_stated(&r, "Header/time_array", "Header/Nblts", &rows->count, err));
  TRY(read_reals(&r, "Header/time_array", rows->count, 0, &rows->utc_jd, err));
  TRY(read_reals(&r, "Header/integration_time", rows->count, 0, &rows->integration_s, err));
  TRY(read_wholes(&r, "Header/ant_1_array", rows->count, &rows->antenna_number[0], err));
  TRY(read_wholes(&r, "Header/ant_2_array", rows->count, &rows->antenna_number[1], err));
  TRY(find_phasing(&r, rows->count, &pointing->phased, err));
  pointing->x_angle_rad = find_x_angle(&r);
done:
  airy_h5_release(&scope);
  return rc;
}
