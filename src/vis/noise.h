// Thermal noise, from the radiometer equation.
#pragma once

#include "io/radio/uvh5.h"

typedef struct {
  double sefd_jy, spectral_index; // at 150 MHz; 0 Jy for no noise
  int64_t seed;
  const airy_uvh5_header *header;
} airy_vis_noise;

// Adds to values[baseline][channel][product][re, im] of one time and a run of channels. A value's
// noise follows from the seed, its antennas' numbers, its feeds, its time and its frequency.
void airy_vis_noise_add(const airy_vis_noise *noise, int64_t time, int64_t first_channel,
                        int64_t channels, double *values);
