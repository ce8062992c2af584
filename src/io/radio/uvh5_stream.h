// Any UVH5 file that is phased to one centre, read some rows at a time.
#pragma once

#include "io/radio/uvh5.h"

// Starts zeroed. Close it even after a failure.
typedef struct {
  const char *path;
  airy_uvh5_header header; // with the feeds' angles, but no rows or times
  airy_uvh5_pointing pointing;
  int64_t rows, windows;
  bool averages;      // its pol_convention is avg, so that I is the mean of xx and yy
  airy_phrase unit;   // of the visibilities
  double *diameter_m; // [antenna]; zeros if the file does not say
  int64_t most_rows;  // of one read

  // Of the rows that were read last.
  int64_t *antenna_number[2];
  double *utc_jd, *integration_s;
  double (*uvw_m)[3];
  float (*values)[2]; // [row][channel][product], like the next two
  uint8_t *flags;
  float *samples;

  struct airy_uvh5_datasets *datasets;
  airy_pool pool;
} airy_uvh5_stream;

// `path` is borrowed.
int airy_uvh5_stream_open(const char *path, airy_uvh5_stream *stream, airy_err *err);

// The antennas, times and coordinates; and the values, flags and samples.
int airy_uvh5_stream_read_rows(airy_uvh5_stream *stream, int64_t first, int64_t count,
                               airy_err *err);
int airy_uvh5_stream_read_data(airy_uvh5_stream *stream, int64_t first, int64_t count,
                               airy_err *err);

// The index of a product, such as -5 for xx, or -1.
int airy_uvh5_stream_product(const airy_uvh5_stream *stream, int64_t code);

void airy_uvh5_stream_close(airy_uvh5_stream *stream);
