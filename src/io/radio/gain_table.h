// OSKAR's gain_model.h5: each antenna's complex gains, by time and channel.
#pragma once

#include "io/hdf5/h5.h"

// Starts zeroed. Close it even after a failure.
typedef struct {
  const char *path;
  int64_t times, channels, antennas;
  double *frequency_hz; // [channels]
  airy_h5_scope scope;
  hid_t dataset[2], type[2]; // of the feeds x and y
} airy_gain_table;

// `path` is borrowed.
int airy_gain_table_open(const char *path, airy_pool *pool, airy_gain_table *table, airy_err *err);

// Fills values[feed][antenna][re, im], and refuses any that is not finite.
int airy_gain_table_read(const airy_gain_table *table, int64_t time, int64_t channel,
                         double *values, airy_err *err);

void airy_gain_table_close(airy_gain_table *table);
