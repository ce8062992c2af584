// UVH5 1.2 files of unprojected visibilities, whose rows run by time and then by baseline.
#pragma once

#include "io/stamp.h"

typedef struct {
  const char *telescope_name, *instrument, *phase_centre_name;
  double latitude_deg, longitude_deg, height_m;
  int64_t antennas;
  const char **antenna_name, **mount_type;
  int64_t *antenna_number;
  double *enu_m;          // [antenna][3]
  double *feed_angle_rad; // [antenna][x, y]
  int64_t baselines;
  const int32_t *pairs; // [baseline][2], indices of antennas
  int64_t channels, times;
  double *frequency_hz, *channel_width_hz;
  double *utc_jd, *integration_s;
  int products;
  int64_t product_code[4]; // -5 is xx
  airy_precision precision;
  int64_t tile_times, tile_channels; // the shape of a chunk
} airy_uvh5_header;

int64_t airy_uvh5_bytes(const airy_uvh5_header *header);

// By one rank. Writes all but the visibilities and the values that each row has.
int airy_uvh5_create(const char *path, const airy_uvh5_header *header, const airy_stamp *stamp,
                     airy_err *err);

typedef struct airy_uvh5 airy_uvh5;

// Collective. Borrows the path and the header. Close *out even after a failure.
int airy_uvh5_open(const airy_comm *comm, const char *path, const airy_uvh5_header *header,
                   airy_uvh5 **out, airy_err *err);

// Collective, and safe on NULL.
int airy_uvh5_close(airy_uvh5 *file, airy_err *err);

// The antennas, times and coordinates of the rows of some times. `lst_rad` has one for each.
int airy_uvh5_write_rows(airy_uvh5 *file, int64_t first_time, int64_t times, const double *lst_rad,
                         airy_err *err);

// `values` is [time][baseline][channel][product][re, im], and is spoilt.
int airy_uvh5_write_tile(airy_uvh5 *file, int64_t first_time, int64_t times, int64_t first_channel,
                         int64_t channels, double *values, airy_err *err);

// One channel and product of the first time, as [baseline][re, im].
int airy_uvh5_read_first_time(const char *path, const airy_uvh5_header *header, int64_t channel,
                              int product, double *values, airy_err *err);
