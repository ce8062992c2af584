// pyuvdata's beamfits files, holding electric fields on a grid of azimuth and zenith angle.
#pragma once

#include "core/text.h"

typedef struct {
  const char *path;
  airy_range frequency_hz, zenith_rad, azimuth_rad;
  int feed_of_row[2];       // 0 for x, 1 for y
  bool has_feed_angles;     // the file says where its feeds point
  double feed_angle_rad[2]; // of x and y, from north through east
  airy_phrase mount;        // "" if the file does not say
  void *fits;
} airy_beamfits;

// Borrows `path`. Close the file even after a failure.
int airy_beamfits_open(const char *path, airy_beamfits *file, airy_err *err);
void airy_beamfits_close(airy_beamfits *file);

// One frequency, in the order of airy_vis_beam.efield, with `row_stride` doubles to a zenith angle.
int airy_beamfits_read(const airy_beamfits *file, int64_t channel, double *efield,
                       int64_t row_stride, airy_err *err);
