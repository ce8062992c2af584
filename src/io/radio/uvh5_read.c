// The header of any UVH5 file, old or new.
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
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

// One that the file lacks is left as it is.
static int read_optional(const reader *r, const char *group, const char *leaf, double *number,
                         airy_phrase *text, airy_err *err) {
  airy_phrase name = airy_text_print("%s/%s", group, leaf);
  airy_err ignored;
  if (!airy_h5_has(r->file, name.text)) return AIRY_OK;
  if (text) return airy_h5_read_text(r->file, name.text, text, err);
  double value; // pyuvdata stores None as an empty dataset, and an ephemeris as a list
  if (!airy_h5_read(r->file, name.text, H5T_NATIVE_DOUBLE, 1, &value, &ignored)) *number = value;
  return AIRY_OK;
}

static int read_entry(const reader *r, const char *group, airy_uvh5_pointing *p, airy_err *err) {
  int rc;
  TRY(airy_h5_read_text(r->file, airy_text_print("%s/cat_type", group).text, &p->centre_type, err));
  TRY(read_optional(r, group, "cat_name", NULL, &p->centre_name, err));
  TRY(read_optional(r, group, "cat_frame", NULL, &p->centre_frame, err));
  TRY(read_optional(r, group, "cat_lon", &p->ra_rad, NULL, err));
  TRY(read_optional(r, group, "cat_lat", &p->dec_rad, NULL, err));
  TRY(read_optional(r, group, "cat_epoch", &p->epoch, NULL, err));
  p->phased |= strcmp(p->centre_type.text, "unprojected") != 0;
done:
  return rc;
}

// An entry is a group under its ID, and only those that rows use count.
static int search_catalog(const reader *r, int64_t rows, airy_uvh5_pointing *p, airy_err *err) {
  enum { ROWS_A_READ = 1 << 16, MOST_CENTRES = 1 << 12 };
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset;
  int64_t *id, *known, stored;
  ALLOC(r->pool, id, ROWS_A_READ);
  ALLOC(r->pool, known, MOST_CENTRES);
  TRY(airy_h5_open_dataset(r->file, "Header/phase_center_id_array", 1, &scope, &dataset, &stored,
                           err));
  NEED(stored == rows, AIRY_EINPUT,
       "%s: Header/phase_center_id_array has %" PRId64 " values, expected %" PRId64, r->path,
       stored, rows);
  for (int64_t first = 0; first < rows; first += ROWS_A_READ) {
    int64_t count = airy_min(ROWS_A_READ, rows - first);
    TRY(airy_h5_read_box(dataset, H5T_NATIVE_INT64, &first, &count, id, err));
    for (int64_t i = 0; i < count; i++) {
      if (i && id[i] == id[i - 1]) continue;
      int64_t k = 0;
      while (k < p->centres && known[k] != id[i]) k++;
      if (k < p->centres || k == MOST_CENTRES) continue;
      known[p->centres++] = id[i];
      TRY(read_entry(r, airy_text_print(CATALOG "/%" PRId64, id[i]).text, p, err));
    }
  }
done:
  airy_h5_release(&scope);
  return rc;
}

static int read_lone_centre(const reader *r, airy_uvh5_pointing *p, airy_err *err) {
  int rc;
  airy_phrase type = {""};
  TRY(read_optional(r, "Header", "phase_type", NULL, &type, err));
  p->phased = !strcmp(type.text, "phased");
  if (!p->phased) goto done;
  p->centres = 1;
  p->centre_type = (airy_phrase){"sidereal"};
  TRY(read_optional(r, "Header", "object_name", NULL, &p->centre_name, err));
  TRY(read_optional(r, "Header", "phase_center_frame", NULL, &p->centre_frame, err));
  TRY(read_optional(r, "Header", "phase_center_ra", &p->ra_rad, NULL, err));
  TRY(read_optional(r, "Header", "phase_center_dec", &p->dec_rad, NULL, err));
  rc = read_optional(r, "Header", "phase_center_epoch", &p->epoch, NULL, err);
done:
  return rc;
}

static void read_json_entry(const char *name, const char *text, airy_uvh5_pointing *p) {
  const char *type = "", *frame = "icrs";
  json_t *entry = json_loads(text, 0, NULL);
  json_unpack(entry, "{s:s, s:F, s:F, s?s, s?F}", "cat_type", &type, "cat_lon", &p->ra_rad,
              "cat_lat", &p->dec_rad, "cat_frame", &frame, "cat_epoch", &p->epoch);
  p->centres++;
  p->centre_name = airy_text_print("%s", name);
  p->centre_type = airy_text_print("%s", type);
  p->centre_frame = airy_text_print("%s", frame);
  p->phased |= !strstr(text, "\"unprojected\"") && !strstr(text, "\"unphased\"");
  json_decref(entry);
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
static int find_phasing(const reader *r, int64_t rows, airy_uvh5_pointing *p, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  airy_phrase name, text = {""};
  airy_h5_target place;
  TRY(airy_h5_resolve(r->file, CATALOG, &place, err));
  if (!place.found) {
    rc = read_lone_centre(r, p, err);
    goto done;
  }
  hid_t catalog = airy_h5_keep(&scope, H5Gopen2(place.group, place.leaf, H5P_DEFAULT));
  for (hsize_t i = 0; name_entry(catalog, i, &name); i++) {
    if (airy_h5_rank(r->file, name.text) < 0) {
      rc = search_catalog(r, rows, p, err);
      break;
    }
    TRY(airy_h5_read_text(r->file, name.text, &text, err));
    read_json_entry(name.text + sizeof CATALOG, text.text, p);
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
  *pointing = (airy_uvh5_pointing){.centre_name = {"field"},
                                   .centre_frame = {"icrs"},
                                   .ra_rad = NAN,
                                   .dec_rad = NAN,
                                   .epoch = 2000};
  if (airy_h5_has(r.file, "Header/mount_type"))
    TRY(airy_h5_read_texts(r.file, "Header/mount_type", header->antennas, pool,
                           &pointing->mount_type, err));
  r.pool = row_pool;
  TRY(count_stated(&r, "Header/time_array", "Header/Nblts", &rows->count, err));
  TRY(find_phasing(&r, rows->count, pointing, err));
  airy_text_repair(pointing->centre_name.text);
  pointing->x_angle_rad = find_x_angle(&r);
  if (rows->only_count) goto done;
  TRY(read_reals(&r, "Header/time_array", rows->count, 0, &rows->utc_jd, err));
  TRY(read_reals(&r, "Header/integration_time", rows->count, 0, &rows->integration_s, err));
  TRY(read_wholes(&r, "Header/ant_1_array", rows->count, &rows->antenna_number[0], err));
  TRY(read_wholes(&r, "Header/ant_2_array", rows->count, &rows->antenna_number[1], err));
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_uvh5_need_centre(const char *path, const airy_uvh5_pointing *p, airy_err *err) {
  int rc;
  NEED(p->phased, AIRY_EINPUT,
       "%s is not phased; simulate it with a phase_center, or phase it with pyuvdata", path);
  NEED(p->centres == 1, AIRY_EINPUT,
       "%s: " CATALOG " has %" PRId64 " centres in use, expected 1; select one with pyuvdata", path,
       p->centres);
  NEED(!strcmp(p->centre_type.text, "sidereal"), AIRY_EINPUT,
       "%s: its phase centre's cat_type is '%s', expected sidereal", path, p->centre_type.text);
  NEED(!strcasecmp(p->centre_frame.text, "icrs") ||
           (!strcasecmp(p->centre_frame.text, "fk5") && p->epoch == 2000),
       AIRY_EINPUT, "%s: its phase centre's cat_frame is '%s' of %g, expected icrs, or fk5 of 2000",
       path, p->centre_frame.text, p->epoch);
  NEED(fabs(p->ra_rad) <= 2 * AIRY_PI && fabs(p->dec_rad) <= AIRY_PI / 2, AIRY_EINPUT,
       "%s: its phase centre's cat_lon and cat_lat are %g and %g, expected radians", path,
       p->ra_rad, p->dec_rad);
done:
  return rc;
}
