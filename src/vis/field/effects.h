// What differs from antenna to antenna and changes with time: gains, and a screen of electrons.
// Both stay in their files, and are read a tile at a time.
#pragma once

#include "io/radio/gain_table.h"
#include "io/radio/tec_screen.h"
#include "vis/field/tracking.h"

typedef struct {
  airy_gain_table table; // its path is NULL if there are no gains
  int64_t *channel_of;   // [the job's channel], the table's
  int32_t *column_of;    // [antenna]
} airy_vis_gains;

typedef struct {
  airy_tec_screen file; // its path is NULL if there is no screen
  double height_m;
  int64_t *plane_of; // [the job's time]
} airy_vis_ionosphere;

// The doubles of one time and channel: [feed][column][re, im].
static inline int64_t airy_vis_gain_reals(const airy_vis_gains *gains) {
  return 4 * gains->table.antennas;
}

int airy_vis_gains_load(const airy_vis_gains *gains, int64_t time, int64_t channel, double *values,
                        airy_err *err);

static inline int64_t airy_vis_screen_reals(const airy_vis_ionosphere *ionosphere) {
  return ionosphere->file.image.size[0] * ionosphere->file.image.size[1];
}

airy_vis_screen airy_vis_screen_at(const airy_vis_ionosphere *ionosphere, double frequency_hz);
