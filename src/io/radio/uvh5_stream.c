#include "io/radio/uvh5_stream.h"

#include <inttypes.h>
#include <math.h>

#include "core/base.h"

enum { VALUES_A_READ = 1 << 17, MOST_ROWS_A_READ = 1 << 14 };
enum { ANT_1, ANT_2, TIME, INTEGRATION, UVW, VALUES, FLAGS, SAMPLES, DATASETS };

static const char *const names[DATASETS] = {
    [ANT_1] = "Header/ant_1_array", [ANT_2] = "Header/ant_2_array",
    [TIME] = "Header/time_array",   [INTEGRATION] = "Header/integration_time",
    [UVW] = "Header/uvw_array",     [VALUES] = AIRY_UVH5_DATA,
    [FLAGS] = "Data/flags",         [SAMPLES] = "Data/nsamples"};

struct airy_uvh5_datasets {
  airy_h5_scope scope, own_scope[DATASETS];
  hid_t file, id[DATASETS], value_type, flag_type;
  int rank;                // of the data; old files have an axis of one window
  bool constant[DATASETS]; // it has one value, which fills its array already
  bool doubles;
  int64_t strip_channels; // those of a chunk, as HDF5 is slow to scatter one
  void *strip;
};

static int open_column(airy_uvh5_stream *s, int which, airy_err *err) {
  int rc;
  struct airy_uvh5_datasets *d = s->datasets;
  int64_t shape[2] = {0, 3};
  if (which == INTEGRATION && !airy_h5_rank(d->file, names[which])) {
    d->constant[which] = true;
    TRY(airy_h5_read(d->file, names[which], H5T_NATIVE_DOUBLE, 1, s->integration_s, err));
    for (int64_t i = 0; i < s->most_rows; i++) s->integration_s[i] = *s->integration_s;
    goto done;
  }
  TRY(airy_h5_open_dataset(d->file, names[which], which == UVW ? 2 : 1, &d->own_scope[which],
                           &d->id[which], shape, err));
  NEED(shape[0] == s->rows && shape[1] == 3, AIRY_EINPUT,
       "%s: %s does not have an entry for each of the %" PRId64 " rows", s->path, names[which],
       s->rows);
done:
  return rc;
}

static int open_data(airy_uvh5_stream *s, int which, airy_err *err) {
  int rc;
  struct airy_uvh5_datasets *d = s->datasets;
  int64_t shape[4];
  TRY(airy_h5_open_dataset(d->file, names[which], d->rank, &d->own_scope[which], &d->id[which],
                           shape, err));
  NEED(shape[0] == s->rows && (d->rank == 3 || shape[1] == 1) &&
           shape[d->rank - 2] == s->header.channels && shape[d->rank - 1] == s->header.products,
       AIRY_EINPUT, "%s: the shape of %s is not (Nblts, Nfreqs, Npols)", s->path, names[which]);
done:
  return rc;
}

static int read_box(const airy_uvh5_stream *s, int which, hid_t type, int64_t first, int64_t rows,
                    int64_t first_channel, int64_t channels, void *values, airy_err *err) {
  const struct airy_uvh5_datasets *d = s->datasets;
  int64_t start[4] = {first}, count[4] = {rows, 1};
  start[d->rank - 2] = first_channel;
  count[d->rank - 2] = channels;
  count[d->rank - 1] = s->header.products;
  return airy_h5_read_box(d->id[which], type, start, count, values, err);
}

static int read_flags_and_samples(airy_uvh5_stream *s, int64_t first, int64_t count,
                                  airy_err *err) {
  int rc = AIRY_OK;
  const struct airy_uvh5_datasets *d = s->datasets;
  int64_t channels = s->header.channels;
  if (!d->constant[FLAGS])
    TRY(read_box(s, FLAGS, d->flag_type, first, count, 0, channels, s->flags, err));
  if (d->constant[SAMPLES]) goto done;
  TRY(read_box(s, SAMPLES, H5T_NATIVE_FLOAT, first, count, 0, channels, s->samples, err));
  for (int64_t i = 0; i < count * channels * s->header.products; i++)
    NEED(s->flags[i] || (s->samples[i] >= 0 && isfinite(s->samples[i])), AIRY_EINPUT,
         "%s: %s holds %g in row %" PRId64 ", expected 0 or more", s->path, names[SAMPLES],
         s->samples[i], first + i / (channels * s->header.products));
done:
  return rc;
}

static int prepare_data(airy_uvh5_stream *s, airy_err *err) {
  int rc;
  struct airy_uvh5_datasets *d = s->datasets;
  int64_t values = s->most_rows * s->header.channels * s->header.products;
  hsize_t chunk[4];
  d->rank = airy_h5_rank(d->file, names[VALUES]) == 4 ? 4 : 3;
  for (int which = VALUES; which < DATASETS; which++) TRY(open_data(s, which, err));
  d->doubles = H5Tget_size(airy_h5_keep(&d->scope, H5Dget_type(d->id[VALUES]))) > 8;
  d->value_type =
      airy_h5_complex_type(d->id[VALUES], d->doubles ? AIRY_DOUBLE : AIRY_SINGLE, &d->scope);
  NEED(d->value_type >= 0, AIRY_EINPUT, "%s: %s does not hold complex numbers", s->path,
       names[VALUES]);
  d->flag_type = airy_h5_keep(&d->scope, H5Dget_type(d->id[FLAGS]));
  H5T_class_t kind = H5Tget_class(d->flag_type);
  NEED(H5Tget_size(d->flag_type) == 1 && (kind == H5T_ENUM || kind == H5T_INTEGER), AIRY_EINPUT,
       "%s: %s does not hold booleans", s->path, names[FLAGS]);
  hid_t layout = airy_h5_keep(&d->scope, H5Dget_create_plist(d->id[VALUES]));
  d->strip_channels = s->header.channels;
  if (H5Pget_layout(layout) == H5D_CHUNKED && H5Pget_chunk(layout, d->rank, chunk) == d->rank)
    d->strip_channels = airy_clamp((int64_t)chunk[d->rank - 2], 1, s->header.channels);
  ALLOC(&s->pool, s->values, values);
  ALLOC(&s->pool, s->flags, values);
  ALLOC(&s->pool, s->samples, values);
  HAVE_MEMORY(d->strip = airy_pool_alloc(&s->pool, values, 2 * sizeof(double)));
  TRY(read_flags_and_samples(s, 0, s->most_rows, err));
  for (int which = FLAGS; which <= SAMPLES; which++)
    d->constant[which] = !H5Dget_storage_size(d->id[which]);
done:
  return rc;
}

static int read_feed_angles(airy_uvh5_stream *s, airy_err *err) {
  int rc;
  airy_uvh5_header *h = &s->header;
  airy_err ignored;
  double x_rad = isnan(s->pointing.x_angle_rad) ? 0 : s->pointing.x_angle_rad;
  ALLOC(&s->pool, h->feed_angle_rad, 2 * h->antennas);
  if (!airy_h5_read(s->datasets->file, "Header/feed_angle", H5T_NATIVE_DOUBLE, 2 * h->antennas,
                    h->feed_angle_rad, &ignored) &&
      h->feed_angle_rad[0] == x_rad)
    goto done;
  for (int64_t i = 0; i < h->antennas; i++) {
    h->feed_angle_rad[2 * i] = x_rad;
    h->feed_angle_rad[2 * i + 1] = AIRY_PI / 2 - x_rad;
  }
done:
  return rc;
}

static int read_conventions(airy_uvh5_stream *s, airy_err *err) {
  int rc;
  hid_t file = s->datasets->file;
  airy_phrase convention = {"sum"};
  s->unit = (airy_phrase){"uncalib"};
  s->windows = 1;
  ALLOC(&s->pool, s->diameter_m, s->header.antennas);
  if (airy_h5_has(file, "Header/pol_convention"))
    TRY(airy_h5_read_text(file, "Header/pol_convention", &convention, err));
  s->averages = !strcmp(convention.text, "avg");
  NEED(s->averages || !strcmp(convention.text, "sum"), AIRY_EINPUT,
       "%s: Header/pol_convention is '%s', expected sum or avg", s->path, convention.text);
  if (airy_h5_has(file, "Header/vis_units"))
    TRY(airy_h5_read_text(file, "Header/vis_units", &s->unit, err));
  airy_text_repair(s->unit.text);
  if (airy_h5_has(file, "Header/Nspws"))
    TRY(airy_h5_read(file, "Header/Nspws", H5T_NATIVE_INT64, 1, &s->windows, err));
  if (airy_h5_has(file, "Header/antenna_diameters"))
    TRY(airy_h5_read(file, "Header/antenna_diameters", H5T_NATIVE_DOUBLE, s->header.antennas,
                     s->diameter_m, err));
  rc = read_feed_angles(s, err);
done:
  return rc;
}

int airy_uvh5_stream_open(const char *path, airy_uvh5_stream *s, airy_err *err) {
  int rc;
  airy_uvh5_columns columns = {.only_count = true};
  s->path = path;
  TRY(airy_uvh5_read_header(path, &s->pool, &s->pool, &s->header, &columns, &s->pointing, err));
  TRY(airy_uvh5_need_centre(path, &s->pointing, err));
  s->rows = columns.count;
  s->most_rows = airy_clamp(VALUES_A_READ / (s->header.channels * s->header.products), 1,
                            airy_min(s->rows, MOST_ROWS_A_READ));
  ALLOC(&s->pool, s->datasets, 1);
  for (int end = 0; end < 2; end++) ALLOC(&s->pool, s->antenna_number[end], s->most_rows);
  ALLOC(&s->pool, s->utc_jd, s->most_rows);
  ALLOC(&s->pool, s->integration_s, s->most_rows);
  ALLOC(&s->pool, s->uvw_m, s->most_rows);
  TRY(airy_h5_open(path, &s->datasets->scope, &s->datasets->file, err));
  TRY(read_conventions(s, err));
  for (int which = 0; which < VALUES; which++) TRY(open_column(s, which, err));
  rc = prepare_data(s, err);
done:
  return rc;
}

int airy_uvh5_stream_read_rows(airy_uvh5_stream *s, int64_t first, int64_t count, airy_err *err) {
  int rc = AIRY_OK;
  const struct airy_uvh5_datasets *d = s->datasets;
  void *const arrays[] = {[ANT_1] = s->antenna_number[0],
                          [ANT_2] = s->antenna_number[1],
                          [TIME] = s->utc_jd,
                          [INTEGRATION] = s->integration_s,
                          [UVW] = s->uvw_m};
  for (int which = 0; which < VALUES; which++)
    if (!d->constant[which])
      TRY(airy_h5_read_box(d->id[which], which <= ANT_2 ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
                           (int64_t[]){first, 0}, (int64_t[]){count, 3}, arrays[which], err));
  for (int64_t i = 0; i < count; i++) {
    const double *uvw = s->uvw_m[i];
    int bad = !(fabs(uvw[0]) + fabs(uvw[1]) + fabs(uvw[2]) < 1e12)           ? UVW
              : !(s->utc_jd[i] > 0 && isfinite(s->utc_jd[i]))                ? TIME
              : !(s->integration_s[i] >= 0 && isfinite(s->integration_s[i])) ? INTEGRATION
                                                                             : -1;
    NEED(bad < 0, AIRY_EINPUT, "%s: %s is out of range in row %" PRId64, s->path, names[bad],
         first + i);
  }
done:
  return rc;
}

int airy_uvh5_stream_read_data(airy_uvh5_stream *s, int64_t first, int64_t count, airy_err *err) {
  int rc;
  const struct airy_uvh5_datasets *d = s->datasets;
  int64_t channels = s->header.channels, reals = INT64_C(2) * s->header.products;
  for (int64_t c = 0; c < channels; c += d->strip_channels) {
    int64_t strip = airy_min(d->strip_channels, channels - c), width = strip * reals;
    TRY(read_box(s, VALUES, d->value_type, first, count, c, strip, d->strip, err));
    for (int64_t row = 0; row < count; row++) {
      float *to = (float *)s->values + (row * channels + c) * reals;
      if (d->doubles)
        for (int64_t i = 0; i < width; i++) to[i] = (float)((double *)d->strip)[row * width + i];
      else
        for (int64_t i = 0; i < width; i++) to[i] = ((float *)d->strip)[row * width + i];
    }
  }
  rc = read_flags_and_samples(s, first, count, err);
done:
  return rc;
}

int airy_uvh5_stream_product(const airy_uvh5_stream *stream, int64_t code) {
  for (int i = 0; i < stream->header.products; i++)
    if (stream->header.product_code[i] == code) return i;
  return -1;
}

void airy_uvh5_stream_close(airy_uvh5_stream *stream) {
  if (stream->datasets) {
    for (int i = 0; i < DATASETS; i++) airy_h5_release(&stream->datasets->own_scope[i]);
    airy_h5_release(&stream->datasets->scope);
  }
  airy_pool_free(&stream->pool);
  *stream = (airy_uvh5_stream){0};
}
