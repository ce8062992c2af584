// UVH5 1.2 files of visibilities that are unprojected, or phased to one centre.
#pragma once

#include "io/stamp.h"

typedef struct {
  int64_t time, baseline;
  double integration_s;
} airy_uvh5_row;

// What the rows of one time share.
typedef struct {
  double lst_rad;
  double apparent_ra_rad, apparent_dec_rad, frame_angle_rad; // of the phase centre
  double axis[3][3];                                         // of u, v and w, if it is phased
} airy_uvh5_epoch;

typedef struct {
  const char *telescope_name, *instrument, *phase_centre_name;
  bool phased;
  double centre_ra_rad, centre_dec_rad; // ICRS
  double latitude_deg, longitude_deg, height_m;
  int64_t antennas;
  const char **antenna_name, **mount_type;
  int64_t *antenna_number;
  double *enu_m;          // [antenna][3]
  double *feed_angle_rad; // [antenna][x, y]
  int feeds, first_feed;  // 2 and 0, or a single one: x is 0
  int64_t baselines;
  const int32_t *pairs; // [baseline][2], indices of antennas
  int64_t channels, times;
  double *frequency_hz, *channel_width_hz;
  double *utc_jd, *integration_s;

  // Rows run by time and then by baseline, unless they are listed.
  const char *row_order; // pyuvdata's name for it, or NULL
  int64_t rows;
  const airy_uvh5_row *row;
  const int64_t *row_of;        // [time][baseline]; -1 for none
  const airy_uvh5_epoch *epoch; // [time], to create a file with listed rows

  int products;
  int64_t product_code[4]; // -5 is xx
  airy_precision precision;
  int64_t tile_times, tile_channels; // the shape of a chunk
} airy_uvh5_header;

typedef struct {
  bool only_count; // set by the caller, who will stream the rows
  int64_t count, *antenna_number[2];
  double *utc_jd, *integration_s;
} airy_uvh5_columns;

typedef struct {
  bool phased;             // some row is
  const char **mount_type; // [antenna]; NULL if the file does not say
  double x_angle_rad; // of the first antenna's feed x, from north; NaN if the file does not say

  // Of the phase centres that rows use: how many, and the last one.
  int64_t centres;
  airy_phrase centre_name, centre_type, centre_frame;
  double ra_rad, dec_rad, epoch;
} airy_uvh5_pointing;

// Refuses a file unless all its rows are phased to one fixed place, in ICRS or FK5 J2000.
int airy_uvh5_need_centre(const char *path, const airy_uvh5_pointing *pointing, airy_err *err);

// Of any UVH5 file: fills in the site, the antennas' names, numbers and places, the channels and
// the products, and gives its rows and where it points.
int airy_uvh5_read_header(const char *path, airy_pool *pool, airy_pool *row_pool,
                          airy_uvh5_header *header, airy_uvh5_columns *rows,
                          airy_uvh5_pointing *pointing, airy_err *err);

// An antenna less the site, along the axes of ITRF.
void airy_uvh5_geocentric_offset(const airy_uvh5_header *header, int64_t antenna, double xyz_m[3]);

int64_t airy_uvh5_bytes(const airy_uvh5_header *header);

// By one rank. Writes all but the visibilities and, unless rows are listed, their values.
int airy_uvh5_create(const char *path, const airy_uvh5_header *header, const airy_stamp *stamp,
                     airy_err *err);

// By one rank, on a closed file. A created file says that xx + yy is Stokes I.
int airy_uvh5_has_pol_convention(const char *path, bool *has, airy_err *err);
int airy_uvh5_add_pol_convention(const char *path, airy_err *err);

#define AIRY_UVH5_DATA "Data/visdata"

// The datasets that ranks fill unless rows are listed: those with an entry for each row, then the
// visibilities, and NULL.
typedef struct {
  const char *name[11];
} airy_uvh5_names;

airy_uvh5_names airy_uvh5_filled(const airy_uvh5_header *header);

typedef struct airy_uvh5 airy_uvh5;

// Collective. Borrows the path and the header. Close *out even after a failure.
int airy_uvh5_open(const airy_comm *comm, const char *path, const airy_uvh5_header *header,
                   airy_uvh5 **out, airy_err *err);

// Collective, and safe on NULL.
int airy_uvh5_close(airy_uvh5 *file, airy_err *err);

// The antennas, times and coordinates of the rows of some times. `epoch` has one for each.
// Listed rows have theirs already.
int airy_uvh5_write_rows(airy_uvh5 *file, int64_t first_time, int64_t times,
                         const airy_uvh5_epoch *epoch, airy_err *err);

// `values` is [time][baseline][channel][product][re, im]. It is left in the stored precision, with
// zeros where there is no row.
int airy_uvh5_write_tile(airy_uvh5 *file, int64_t first_time, int64_t times, int64_t first_channel,
                         int64_t channels, double *values, airy_err *err);

// One channel and product of the first time, as [baseline][re, im]. NaN where there is no row.
int airy_uvh5_read_first_time(const char *path, const airy_uvh5_header *header, int64_t channel,
                              int product, double *values, airy_err *err);
