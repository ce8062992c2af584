// Where the sky stands at a time: Earth orientation, and ERFA's astrometry in matrix form.
#pragma once

#include "core/log.h"
#include "core/pool.h"

typedef struct {
  double mjd, xp_arcsec, yp_arcsec, ut1_minus_utc_s;
} airy_eop_row;

typedef struct {
  double latitude_rad, longitude_rad, height_m;
  int64_t eop_rows;
  const airy_eop_row *eop;
} airy_site;

// Sets the site's table from a file, or with NULL to the built-in one.
int airy_site_read_eop(airy_site *site, const char *path, airy_pool *pool, airy_err *err);

// Refuses what cannot be a Julian date, and warns of times outside the table.
int airy_site_check_times(const airy_site *site, const double *utc_jd, int64_t times,
                          const airy_log *log, airy_err *err);

// Takes an ICRS direction to east, north, up: deflection by the Sun, aberration, then a rotation.
typedef struct {
  double from_sun[3];        // unit vector
  double potential;          // the Sun's Schwarzschild radius over its distance
  double deflection_limiter; // keeps directions inside the Sun's disc finite
  double velocity[3];        // over the speed of light
  double inverse_lorentz;
  double to_local[3][3];
  double lst_rad;
} airy_epoch;

airy_epoch airy_site_epoch(const airy_site *site, double utc_jd);
