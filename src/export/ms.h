// The C interface of libairy-casacore.so, which writes Measurement Sets of version 2. Everything is
// in the Measurement Set's own units and signs.
#pragma once

#include "airy.h"

typedef struct {
  const char *name, *mount; // NULL where no antenna has this number
  double itrf_m[3], diameter_m, feed_angle_rad[2];
} airy_ms_antenna;

typedef struct {
  const char *telescope, *field, *unit;
  double site_itrf_m[3], ra_rad, dec_rad;
  int64_t rows, antennas, channels;
  const airy_ms_antenna *antenna;
  const double *frequency_hz, *width_hz;
  bool circular;            // feeds R and L, not X and Y
  int products, product[4]; // each is 2 * (ant1's feed) + (ant2's feed)
} airy_ms_layout;

typedef struct {
  int64_t first, count;
  int32_t *antenna[2];
  double *time_s, *interval_s, *uvw_m;
  float *data;           // [row][channel][product][re, im]
  bool *flag;            // [row][channel][product]
  float *weight, *sigma; // [row][product]
} airy_ms_rows;

typedef struct airy_ms airy_ms;

typedef struct {
  const char *version;
  // In an empty folder. The layout is borrowed. Close *out even after a failure.
  int (*create)(const char *folder, const airy_ms_layout *layout, airy_ms **out, airy_err *err);
  int (*write)(airy_ms *ms, const airy_ms_rows *rows, airy_err *err); // in order
  int (*finish)(airy_ms *ms, airy_err *err);                          // and syncs
  void (*close)(airy_ms *ms);
} airy_ms_module;
