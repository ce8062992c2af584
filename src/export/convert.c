#include "export/convert.h"

#include <erfa.h>
#include <erfam.h>
#include <inttypes.h>
#include <math.h>

#include "core/base.h"

enum { MOST_ANTENNA_NUMBER = 1 << 20 }; // as every smaller number takes a row

static int find_products(airy_export *e, airy_err *err) {
  static const int64_t codes[2][4] = {{-5, -7, -8, -6}, {-1, -3, -4, -2}};
  int rc;
  airy_ms_layout *layout = &e->layout;
  layout->circular = e->from->header.product_code[0] > -5;
  for (int product = 0; product < 4; product++) {
    int source = airy_uvh5_stream_product(e->from, codes[layout->circular][product]);
    if (source < 0) continue;
    e->source_of[layout->products] = source;
    layout->product[layout->products++] = product;
  }
  NEED(layout->products == e->from->header.products, AIRY_EINPUT,
       "%s: Header/polarization_array must hold products of linear feeds or of circular ones, each "
       "once",
       e->from->path);
done:
  return rc;
}

static int place_antennas(airy_export *e, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_uvh5_header *h = &e->from->header;
  airy_ms_layout *layout = &e->layout;
  airy_ms_antenna *antennas;
  for (int64_t i = 0; i < h->antennas; i++) {
    NEED(h->antenna_number[i] >= 0 && h->antenna_number[i] < MOST_ANTENNA_NUMBER, AIRY_EINPUT,
         "%s: Header/antenna_numbers holds %" PRId64 ", expected 0 to %d; renumber the antennas",
         e->from->path, h->antenna_number[i], MOST_ANTENNA_NUMBER - 1);
    layout->antennas = airy_max(layout->antennas, h->antenna_number[i] + 1);
  }
  ALLOC(pool, antennas, layout->antennas);
  layout->antenna = antennas;
  eraGd2gc(ERFA_WGS84, h->longitude_deg * AIRY_DEGREE, h->latitude_deg * AIRY_DEGREE, h->height_m,
           layout->site_itrf_m);
  for (int64_t i = 0; i < layout->antennas; i++) { // readers check even a row that is not used
    memcpy(antennas[i].itrf_m, layout->site_itrf_m, sizeof layout->site_itrf_m);
    antennas[i].mount = "other";
  }
  for (int64_t i = 0; i < h->antennas; i++) {
    airy_ms_antenna *antenna = &antennas[h->antenna_number[i]];
    NEED(!antenna->name, AIRY_EINPUT, "%s: Header/antenna_numbers holds %" PRId64 " twice",
         e->from->path, h->antenna_number[i]);
    antenna->name = h->antenna_name[i];
    if (e->from->pointing.mount_type) antenna->mount = e->from->pointing.mount_type[i];
    antenna->diameter_m = e->from->diameter_m[i];
    memcpy(antenna->feed_angle_rad, h->feed_angle_rad + 2 * i, sizeof antenna->feed_angle_rad);
    airy_uvh5_geocentric_offset(h, i, antenna->itrf_m);
    for (int k = 0; k < 3; k++) antenna->itrf_m[k] += layout->site_itrf_m[k];
  }
done:
  return rc;
}

int airy_export_start(airy_export *e, airy_uvh5_stream *from, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_uvh5_header *h = &from->header;
  int64_t rows = from->most_rows, values = rows * h->channels * h->products;
  *e = (airy_export){.from = from,
                     .layout = {.telescope = h->telescope_name,
                                .field = from->pointing.centre_name.text,
                                .unit = from->unit.text,
                                .ra_rad = from->pointing.ra_rad,
                                .dec_rad = from->pointing.dec_rad,
                                .rows = from->rows,
                                .channels = h->channels,
                                .frequency_hz = h->frequency_hz,
                                .width_hz = h->channel_width_hz}};
  NEED(from->windows == 1, AIRY_EINPUT,
       "%s: Header/Nspws is %" PRId64 ", expected 1; select one window with pyuvdata", from->path,
       from->windows);
  TRY(find_products(e, err));
  TRY(place_antennas(e, pool, err));
  for (int end = 0; end < 2; end++) ALLOC(pool, e->rows.antenna[end], rows);
  ALLOC(pool, e->rows.time_s, rows);
  ALLOC(pool, e->rows.uvw_m, 3 * rows);
  ALLOC(pool, e->rows.data, 2 * values);
  ALLOC(pool, e->rows.flag, values);
  ALLOC(pool, e->rows.weight, rows * h->products);
  ALLOC(pool, e->rows.sigma, rows * h->products);
  e->rows.interval_s = from->integration_s;
done:
  return rc;
}

static int convert_row(airy_export *e, int64_t row, airy_err *err) {
  int rc = AIRY_OK;
  const airy_uvh5_stream *from = e->from;
  for (int end = 0; end < 2; end++) {
    int64_t number = from->antenna_number[end][row];
    NEED(number >= 0 && number < e->layout.antennas && e->layout.antenna[number].name, AIRY_EINPUT,
         "%s: Header/ant_%d_array holds %" PRId64 ", which antenna_numbers lacks", from->path,
         end + 1, number);
    e->rows.antenna[end][row] = (int32_t)number;
  }
  e->rows.time_s[row] = (from->utc_jd[row] - ERFA_DJM0) * ERFA_DAYSEC;
  for (int k = 0; k < 3; k++) e->rows.uvw_m[3 * row + k] = -from->uvw_m[row][k];
done:
  return rc;
}

static int convert_product(airy_export *e, int64_t row, int product, airy_err *err) {
  int rc;
  const airy_uvh5_stream *from = e->from;
  int64_t channels = e->layout.channels, products = e->layout.products;
  float factor = from->averages ? 1 : 2;
  double samples = 0;
  bool finite = true;
  for (int64_t cell = row * channels; cell < (row + 1) * channels; cell++) {
    int64_t in = cell * products + e->source_of[product], out = cell * products + product;
    float re = e->rows.data[2 * out] = factor * from->values[in][0];
    float im = e->rows.data[2 * out + 1] = -factor * from->values[in][1];
    e->rows.flag[out] = from->flags[in];
    finite &= from->flags[in] || (isfinite(re) && isfinite(im));
    samples += isfinite(from->samples[in]) && from->samples[in] > 0 ? from->samples[in] : 0;
  }
  float weight = e->rows.weight[row * products + product] = (float)(samples / (double)channels);
  e->rows.sigma[row * products + product] = weight > 0 ? 1 / sqrtf(weight) : 0;
  NEED(finite, AIRY_EINPUT,
       "%s: row %" PRId64 " of " AIRY_UVH5_DATA " has a value that is not finite, and not flagged",
       from->path, e->rows.first + row);
done:
  return rc;
}

int airy_export_take(airy_export *e, int64_t first, int64_t count, airy_err *err) {
  int rc;
  e->rows.first = first;
  e->rows.count = count;
  TRY(airy_uvh5_stream_read_rows(e->from, first, count, err));
  TRY(airy_uvh5_stream_read_data(e->from, first, count, err));
  for (int64_t row = 0; row < count; row++) {
    TRY(convert_row(e, row, err));
    for (int product = 0; product < e->layout.products; product++)
      TRY(convert_product(e, row, product, err));
  }
done:
  return rc;
}
