#include "io/radio/uvh5.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/ascii.h"

// The last two are the same for all rows, unless those are phased.
enum {
  ANT_1,
  ANT_2,
  UVW,
  TIME,
  INTEGRATION,
  LST,
  APPARENT_RA,
  APPARENT_DEC,
  FRAME_ANGLE,
  ROW_ARRAYS
};
static const char *const row_names[ROW_ARRAYS] = {[ANT_1] = "Header/ant_1_array",
                                                  [ANT_2] = "Header/ant_2_array",
                                                  [UVW] = "Header/uvw_array",
                                                  [TIME] = "Header/time_array",
                                                  [INTEGRATION] = "Header/integration_time",
                                                  [LST] = "Header/lst_array",
                                                  [APPARENT_RA] = "Header/phase_center_app_ra",
                                                  [APPARENT_DEC] = "Header/phase_center_app_dec",
                                                  [FRAME_ANGLE] = "Header/phase_center_frame_pa"};

static int count_row_arrays(const airy_uvh5_header *h) {
  return h->phased ? ROW_ARRAYS : ROW_ARRAYS - 2;
}

airy_uvh5_names airy_uvh5_filled(const airy_uvh5_header *header) {
  airy_uvh5_names filled = {{NULL}};
  _Static_assert(COUNT_OF(filled.name) == ROW_ARRAYS + 2, "room for the data and a NULL");
  memcpy(filled.name, row_names, count_row_arrays(header) * sizeof *row_names);
  filled.name[count_row_arrays(header)] = AIRY_UVH5_DATA;
  return filled;
}

static const char pol_convention[] = "Header/pol_convention";

enum {
  ROWS_A_WRITE = 1 << 16,
  MOST_CHUNK_BYTES = 1 << 30, // HDF5 allows 4 GiB
  EMPTY_CHUNK_VALUES = 1 << 17
};

typedef union {
  int64_t whole;
  double real;
} number;

struct airy_uvh5 {
  const char *path;
  const airy_uvh5_header *header;
  airy_pool pool;
  airy_h5_scope scope;
  hid_t file, visdata, complex, rows[ROW_ARRAYS];
  number *column;
};

static int64_t real_bytes(airy_precision precision) { return precision == AIRY_SINGLE ? 4 : 8; }

static int64_t count_rows(const airy_uvh5_header *h) {
  return h->row ? h->rows : h->baselines * h->times;
}

static int64_t chunk_rows(const airy_uvh5_header *h) {
  int64_t row_bytes = h->tile_channels * h->products * 16;
  return airy_min(airy_min(h->baselines * h->tile_times, count_rows(h)),
                  MOST_CHUNK_BYTES / row_bytes);
}

int64_t airy_uvh5_bytes(const airy_uvh5_header *h) {
  int64_t data =
      airy_round_up(h->channels, h->tile_channels) * h->products * 2 * real_bytes(h->precision);
  return airy_times(airy_round_up(count_rows(h), chunk_rows(h)),
                    data + INT64_C(8) * (count_row_arrays(h) + 2));
}

static hid_t complex_type(airy_precision precision, airy_h5_scope *scope) {
  hid_t real = precision == AIRY_SINGLE ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  hid_t type = airy_h5_keep(scope, H5Tcreate(H5T_COMPOUND, 2 * real_bytes(precision)));
  H5Tinsert(type, "r", 0, real);
  H5Tinsert(type, "i", real_bytes(precision), real);
  return type;
}

static hid_t row_type(int array) { return array <= ANT_2 ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE; }

static airy_h5_dataset list_of(const void *values, int64_t count) {
  return (airy_h5_dataset){1, {count}, .values = values};
}

static airy_h5_dataset rows_of(const void *values, int64_t count, int64_t width) {
  return (airy_h5_dataset){2, {count, width}, .values = values};
}

static int count_antennas_with_data(const airy_uvh5_header *h, int64_t *count, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  bool *seen;
  ALLOC(&pool, seen, h->antennas);
  *count = 0;
  for (int64_t i = 0; i < 2 * h->baselines; i++) {
    *count += !seen[h->pairs[i]];
    seen[h->pairs[i]] = true;
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// The memo allows no other type of string. pyuvdata decodes the bytes as UTF-8.
static airy_h5_dataset as_ascii(airy_h5_dataset texts) {
  texts.typed_ascii = true;
  return texts;
}

static int add_scalars(hid_t file, const airy_uvh5_header *h, const char *history, airy_err *err) {
  int rc;
  int64_t with_data;
  TRY(count_antennas_with_data(h, &with_data, err));
  const struct {
    const char *name;
    int64_t value;
  } counts[] = {{"Header/Nants_data", with_data},
                {"Header/Nants_telescope", h->antennas},
                {"Header/Nbls", h->baselines},
                {"Header/Ntimes", h->times},
                {"Header/Nblts", count_rows(h)},
                {"Header/Nfreqs", h->channels},
                {"Header/Npols", h->products},
                {"Header/Nfeeds", h->feeds},
                {"Header/Nspws", 1},
                {"Header/Nphase", 1}};
  const struct {
    const char *name;
    double value;
  } reals[] = {
      {"Header/latitude", h->latitude_deg},
      {"Header/longitude", h->longitude_deg},
      {"Header/altitude", h->height_m},
      {"Header/phase_center_catalog/0/cat_lon", h->phased ? h->centre_ra_rad : 0},
      {"Header/phase_center_catalog/0/cat_lat", h->phased ? h->centre_dec_rad : AIRY_PI / 2}};
  const struct {
    const char *name, *value;
  } texts[] = {{"Header/version", "1.2"},
               {"Header/history", history},
               {"Header/telescope_name", h->telescope_name},
               {"Header/instrument", h->instrument},
               {"Header/telescope_frame", "itrs"},
               {"Header/vis_units", "Jy"},
               {"Header/blt_order", h->row_order},
               {"Header/phase_center_catalog/0/cat_name", h->phase_centre_name},
               {"Header/phase_center_catalog/0/cat_type", h->phased ? "sidereal" : "unprojected"},
               {"Header/phase_center_catalog/0/cat_frame", h->phased ? "icrs" : "altaz"}};
  for (int i = 0; i < COUNT_OF(counts); i++)
    TRY(airy_h5_add(file, counts[i].name, H5T_NATIVE_INT64,
                    (airy_h5_dataset){.values = &counts[i].value}, err));
  for (int i = 0; i < COUNT_OF(reals); i++)
    TRY(airy_h5_add(file, reals[i].name, H5T_NATIVE_DOUBLE,
                    (airy_h5_dataset){.values = &reals[i].value}, err));
  if (h->phased)
    TRY(airy_h5_add(file, "Header/phase_center_catalog/0/cat_epoch", H5T_NATIVE_DOUBLE,
                    (airy_h5_dataset){.values = &(double){2000}}, err));
  for (int i = 0; i < COUNT_OF(texts); i++)
    if (texts[i].value)
      TRY(airy_h5_add_texts(file, texts[i].name, &texts[i].value, as_ascii((airy_h5_dataset){0}),
                            err));
done:
  return rc;
}

static int add_pol_convention(hid_t file, airy_err *err) {
  return airy_h5_add_texts(file, pol_convention, (const char *[]){"sum"},
                           as_ascii((airy_h5_dataset){0}), err);
}

void airy_uvh5_geocentric_offset(const airy_uvh5_header *h, int64_t antenna, double xyz_m[3]) {
  double latitude = h->latitude_deg * AIRY_DEGREE, longitude = h->longitude_deg * AIRY_DEGREE;
  const double *enu = h->enu_m + 3 * antenna;
  double outward = enu[2] * cos(latitude) - enu[1] * sin(latitude);
  xyz_m[0] = outward * cos(longitude) - enu[0] * sin(longitude);
  xyz_m[1] = outward * sin(longitude) + enu[0] * cos(longitude);
  xyz_m[2] = enu[2] * sin(latitude) + enu[1] * cos(latitude);
}

static int add_antennas(hid_t file, const airy_uvh5_header *h, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t n = h->antennas;
  double *ecef_m, *angles;
  const char **feeds;
  ALLOC(pool, ecef_m, 3 * n);
  ALLOC(pool, feeds, 2 * n);
  ALLOC(pool, angles, 2 * n);
  for (int64_t i = 0; i < n; i++) {
    airy_uvh5_geocentric_offset(h, i, ecef_m + 3 * i);
    for (int k = 0; k < h->feeds; k++) {
      feeds[i * h->feeds + k] = h->first_feed + k ? "y" : "x";
      angles[i * h->feeds + k] = h->feed_angle_rad[2 * i + h->first_feed + k];
    }
  }
  TRY(airy_h5_add_texts(file, "Header/antenna_names", h->antenna_name, as_ascii(list_of(NULL, n)),
                        err));
  TRY(airy_h5_add_texts(file, "Header/mount_type", h->mount_type, list_of(NULL, n), err));
  TRY(airy_h5_add_texts(file, "Header/feed_array", feeds, rows_of(NULL, n, h->feeds), err));
  TRY(airy_h5_add(file, "Header/antenna_numbers", H5T_NATIVE_INT64, list_of(h->antenna_number, n),
                  err));
  TRY(airy_h5_add(file, "Header/antenna_positions", H5T_NATIVE_DOUBLE, rows_of(ecef_m, n, 3), err));
  TRY(airy_h5_add(file, "Header/feed_angle", H5T_NATIVE_DOUBLE, rows_of(angles, n, h->feeds), err));
done:
  return rc;
}

static int add_spectrum(hid_t file, const airy_uvh5_header *h, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t n = h->channels, *zeros;
  ALLOC(pool, zeros, n);
  TRY(airy_h5_add(file, "Header/freq_array", H5T_NATIVE_DOUBLE, list_of(h->frequency_hz, n), err));
  TRY(airy_h5_add(file, "Header/channel_width", H5T_NATIVE_DOUBLE, list_of(h->channel_width_hz, n),
                  err));
  TRY(airy_h5_add(file, "Header/flex_spw_id_array", H5T_NATIVE_INT64, list_of(zeros, n), err));
  TRY(airy_h5_add(file, "Header/spw_array", H5T_NATIVE_INT64, list_of(zeros, 1), err));
  TRY(airy_h5_add(file, "Header/polarization_array", H5T_NATIVE_INT64,
                  list_of(h->product_code, h->products), err));
done:
  return rc;
}

static void fill_uvw(const airy_uvh5_header *h, const airy_uvh5_epoch *epoch, int64_t ant1,
                     int64_t ant2, number *uvw) {
  double b[3];
  for (int k = 0; k < 3; k++) b[k] = h->enu_m[3 * ant2 + k] - h->enu_m[3 * ant1 + k];
  for (int k = 0; k < 3; k++) {
    const double *axis = epoch->axis[k];
    uvw[k].real = h->phased ? b[0] * axis[0] + b[1] * axis[1] + b[2] * axis[2] : b[k];
  }
}

// `epochs` starts at the time `first_time`.
static void fill_column(const airy_uvh5_header *h, int array, int64_t first, int64_t count,
                        const airy_uvh5_epoch *epochs, int64_t first_time, number *column) {
  airy_uvh5_row at = {.time = first / h->baselines, .baseline = first % h->baselines};
  for (int64_t i = 0; i < count; i++) {
    if (h->row) at = h->row[first + i];
    int64_t ant1 = h->pairs[2 * at.baseline], ant2 = h->pairs[2 * at.baseline + 1];
    const airy_uvh5_epoch *epoch = &epochs[at.time - first_time];
    switch (array) {
      case ANT_1: column[i].whole = h->antenna_number[ant1]; break;
      case ANT_2: column[i].whole = h->antenna_number[ant2]; break;
      case UVW: fill_uvw(h, epoch, ant1, ant2, column + 3 * i); break;
      case TIME: column[i].real = h->utc_jd[at.time]; break;
      case INTEGRATION:
        column[i].real = h->row ? at.integration_s : h->integration_s[at.time];
        break;
      case LST: column[i].real = epoch->lst_rad; break;
      case APPARENT_RA: column[i].real = epoch->apparent_ra_rad; break;
      case APPARENT_DEC: column[i].real = epoch->apparent_dec_rad; break;
      default: column[i].real = epoch->frame_angle_rad;
    }
    if (++at.baseline == h->baselines) {
      at.baseline = 0;
      at.time++;
    }
  }
}

// Arrays with one value throughout are fill values, and take no space.
static int add_rows(hid_t file, const airy_uvh5_header *h, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t rows = count_rows(h);
  number *column = NULL;
  if (h->row) ALLOC(pool, column, 3 * rows);
  for (int array = 0; array < count_row_arrays(h); array++) {
    if (column) fill_column(h, array, 0, rows, h->epoch, 0, column);
    TRY(airy_h5_add(file, row_names[array], row_type(array),
                    array == UVW ? rows_of(column, rows, 3) : list_of(column, rows), err));
  }
  airy_h5_dataset same = {1, {rows}, {airy_min(rows, EMPTY_CHUNK_VALUES)}, .fill = &(int64_t){0}};
  TRY(airy_h5_add(file, "Header/phase_center_id_array", H5T_NATIVE_INT64, same, err));
  if (h->phased) goto done;
  same.fill = &(double){0};
  TRY(airy_h5_add(file, row_names[FRAME_ANGLE], H5T_NATIVE_DOUBLE, same, err));
  same.fill = &(double){h->latitude_deg * AIRY_DEGREE};
  TRY(airy_h5_add(file, row_names[APPARENT_DEC], H5T_NATIVE_DOUBLE, same, err));
done:
  return rc;
}

static int add_data(hid_t file, const airy_uvh5_header *h, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  int64_t rows = count_rows(h);
  airy_h5_dataset data = {
      3, {rows, h->channels, h->products}, .chunk = {chunk_rows(h), h->tile_channels, h->products}};
  TRY(airy_h5_add(file, AIRY_UVH5_DATA, complex_type(h->precision, &scope), data, err));
  data.chunk[1] = airy_min(h->channels, EMPTY_CHUNK_VALUES);
  data.chunk[0] = airy_min(rows, EMPTY_CHUNK_VALUES / data.chunk[1]);
  hid_t boolean = airy_h5_keep(&scope, H5Tenum_create(H5T_NATIVE_INT8));
  H5Tenum_insert(boolean, "FALSE", &(int8_t){0});
  H5Tenum_insert(boolean, "TRUE", &(int8_t){1});
  data.fill = &(int8_t){0};
  TRY(airy_h5_add(file, "Data/flags", boolean, data, err));
  data.fill = &(float){1};
  TRY(airy_h5_add(file, "Data/nsamples", H5T_NATIVE_FLOAT, data, err));
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_uvh5_create(const char *path, const airy_uvh5_header *header, const airy_stamp *stamp,
                     airy_err *err) {
  int rc;
  airy_pool pool = {0};
  hid_t file = -1;
  const char *history;
  PRINT(&pool, history, "Simulated by airy %s with: %s\nInputs:\n%s", airy_version(),
        stamp->command, stamp->inputs);
  history = airy_ascii_escape(history, "\n", &pool); // pyuvdata could not write it again otherwise
  HAVE_MEMORY(history);
  TRY(airy_h5_create(path, &file, err));
  TRY(airy_stamp_write_h5(file, stamp, err));
  TRY(add_scalars(file, header, history, err));
  TRY(add_pol_convention(file, err));
  TRY(add_antennas(file, header, &pool, err));
  TRY(add_spectrum(file, header, &pool, err));
  TRY(add_rows(file, header, &pool, err));
  TRY(add_data(file, header, err));
done:
  airy_pool_free(&pool);
  return airy_h5_close(file, path, rc, err);
}

int airy_uvh5_has_pol_convention(const char *path, bool *has, airy_err *err) {
  airy_h5_scope scope = {0};
  hid_t file;
  int rc = airy_h5_open(path, &scope, &file, err);
  if (!rc) *has = airy_h5_has(file, pol_convention);
  airy_h5_release(&scope);
  return rc;
}

int airy_uvh5_add_pol_convention(const char *path, airy_err *err) {
  hid_t file = -1;
  int fd = -1, rc = airy_h5_open_shared(airy_comm_alone(), path, &file, err);
  if (!rc) rc = add_pol_convention(file, err);
  TRY(airy_h5_close(file, path, rc, err));
  TRY(airy_file_open(path, &fd, &(int64_t){0}, err));
  NEED(!fdatasync(fd), AIRY_ERUN, "%s: %s", path, strerror(errno));
done:
  if (fd >= 0) close(fd);
  return rc;
}

static int allocate(const char *path, const airy_uvh5_header *header, airy_uvh5 **out,
                    airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_uvh5 *file;
  ALLOC(&pool, file, 1);
  *file = (airy_uvh5){.path = path, .header = header, .pool = pool, .file = -1};
  *out = file;
  ALLOC(&file->pool, file->column, INT64_C(3) * ROWS_A_WRITE);
done:
  return rc;
}

int airy_uvh5_open(const airy_comm *comm, const char *path, const airy_uvh5_header *header,
                   airy_uvh5 **out, airy_err *err) {
  int rc;
  *out = NULL;
  TRY(airy_agree(comm, allocate(path, header, out, err), err));
  airy_uvh5 *file = *out;
  TRY(airy_h5_open_shared(comm, path, &file->file, err));
  file->complex = complex_type(header->precision, &file->scope);
  // Only these: MPI-IO would allocate and fill any other dataset that is opened.
  airy_uvh5_names filled = airy_uvh5_filled(header);
  for (int array = 0; filled.name[array]; array++) {
    const char *name = filled.name[array];
    hid_t dataset = airy_h5_keep(&file->scope, H5Dopen2(file->file, name, H5P_DEFAULT));
    NEED(dataset >= 0, AIRY_ERUN, "%s: %s: %s", path, name, airy_h5_reason().text);
    *(filled.name[array + 1] ? &file->rows[array] : &file->visdata) = dataset;
  }
done:
  return rc;
}

int airy_uvh5_close(airy_uvh5 *file, airy_err *err) {
  if (!file) return AIRY_OK;
  airy_h5_release(&file->scope);
  int rc = airy_h5_close(file->file, file->path, AIRY_OK, err);
  airy_pool pool = file->pool;
  airy_pool_free(&pool);
  return rc;
}

int airy_uvh5_write_rows(airy_uvh5 *file, int64_t first_time, int64_t times,
                         const airy_uvh5_epoch *epoch, airy_err *err) {
  int rc = AIRY_OK;
  int64_t baselines = file->header->baselines, end = (first_time + times) * baselines;
  if (file->header->row) return AIRY_OK;
  for (int64_t first = first_time * baselines; first < end; first += ROWS_A_WRITE)
    for (int array = 0; array < count_row_arrays(file->header); array++) {
      int64_t count = airy_min(ROWS_A_WRITE, end - first);
      fill_column(file->header, array, first, count, epoch, first_time, file->column);
      TRY(airy_h5_write_box(file->rows[array], row_type(array), (int64_t[]){first, 0},
                            (int64_t[]){count, 3}, file->column, err));
    }
done:
  return rc;
}

static int by_row(const void *a, const void *b) {
  return AIRY_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

// Puts a tile's rows in the file's order, and writes each run of neighbours at once.
static int write_listed(airy_uvh5 *file, const int64_t *row_of, int64_t rows, int64_t first_channel,
                        int64_t channels, char *values, airy_err *err) {
  int rc;
  const airy_uvh5_header *h = file->header;
  airy_pool pool = {0};
  int64_t(*order)[2], count = 0, bytes = channels * h->products * 2 * real_bytes(h->precision);
  char *run;
  ALLOC(&pool, order, rows);
  ALLOC(&pool, run, rows * bytes);
  for (int64_t i = 0; i < rows; i++) {
    if (row_of[i] < 0) {
      memset(values + i * bytes, 0, bytes);
      continue;
    }
    order[count][0] = row_of[i];
    order[count++][1] = i;
  }
  qsort(order, count, sizeof *order, by_row);
  for (int64_t i = 0, length = 0; i < count; i++) {
    memcpy(run + length++ * bytes, values + order[i][1] * bytes, bytes);
    if (i + 1 < count && order[i + 1][0] == order[i][0] + 1) continue;
    TRY(airy_h5_write_box(file->visdata, file->complex,
                          (int64_t[]){order[i][0] + 1 - length, first_channel, 0},
                          (int64_t[]){length, channels, h->products}, run, err));
    length = 0;
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_uvh5_write_tile(airy_uvh5 *file, int64_t first_time, int64_t times, int64_t first_channel,
                         int64_t channels, double *values, airy_err *err) {
  const airy_uvh5_header *h = file->header;
  int64_t rows = times * h->baselines, reals = rows * channels * h->products * 2;
  if (h->precision == AIRY_SINGLE) // HDF5 converts compounds many times more slowly
    for (int64_t i = 0; i < reals; i++)
      memcpy((char *)values + i * sizeof(float), &(float){(float)values[i]}, sizeof(float));
  if (h->row)
    return write_listed(file, h->row_of + first_time * h->baselines, rows, first_channel, channels,
                        (char *)values, err);
  return airy_h5_write_box(file->visdata, file->complex,
                           (int64_t[]){first_time * h->baselines, first_channel, 0},
                           (int64_t[]){rows, channels, h->products}, values, err);
}

int airy_uvh5_read_first_time(const char *path, const airy_uvh5_header *header, int64_t channel,
                              int product, double *values, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t file, dataset;
  int64_t shape[3];
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(airy_h5_open_dataset(file, AIRY_UVH5_DATA, 3, &scope, &dataset, shape, err));
  hid_t type = complex_type(AIRY_DOUBLE, &scope);
  int64_t step = header->row ? 1 : header->baselines;
  for (int64_t i = 0; i < header->baselines; i += step) {
    int64_t row = header->row ? header->row_of[i] : i;
    values[2 * i] = values[2 * i + 1] = NAN;
    if (row >= 0)
      TRY(airy_h5_read_box(dataset, type, (int64_t[]){row, channel, product},
                           (int64_t[]){step, 1, 1}, values + 2 * i, err));
  }
done:
  airy_h5_release(&scope);
  return rc;
}
