// pyuvdata's beamfits files, holding electric fields on a grid of azimuth and zenith angle or on
// HEALPix pixels.
#pragma once

#include "core/pool.h"
#include "core/text.h"
#include "mpi/lockstep.h"

typedef struct {
  const char *path;
  airy_range frequency_hz, zenith_rad, azimuth_rad;
  // Pixels count as the azimuths of a single zenith angle.
  int64_t nside; // 0 for a grid
  bool nested;
  const int64_t *pixel;
  int lone_feed;            // 0 for both feeds, 1 for x alone and 2 for y; the other reads as zeros
  int feed_of_row[2];       // 0 for x, 1 for y
  bool has_feed_angles;     // the file says where its feeds point
  double feed_angle_rad[2]; // of x and y, from north through east
  airy_phrase mount;        // "" if the file does not say
  void *fits;
  airy_lockstep *step;
  airy_pool pool;
} airy_beamfits;

// Rank 0 reads the fields for all. Borrows `path`. Close the file even after a failure.
int airy_beamfits_open(const char *path, airy_lockstep *step, airy_beamfits *file, airy_err *err);
void airy_beamfits_close(airy_beamfits *file);

// One frequency, in the order of airy_vis_beam.efield, with `row_stride` doubles to a zenith angle.
int airy_beamfits_read(const airy_beamfits *file, int64_t channel, double *efield,
                       int64_t row_stride, airy_err *err);
