// A screen of total electron content: a FITS cube (x, y, time) in TEC units.
#pragma once

#include "io/fits.h"

// Starts zeroed. Close its image even after a failure.
typedef struct {
  airy_fits_image image;
  double pixel_m, step_s;
} airy_tec_screen;

int airy_tec_screen_open(const char *path, airy_tec_screen *screen, airy_err *err);

// Fills values[y][x], and refuses any that is not finite.
int airy_tec_screen_read(const airy_tec_screen *screen, int64_t plane, double *values,
                         airy_err *err);
