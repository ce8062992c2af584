// Where the sky stands at a time: Earth orientation, and ERFA's astrometry in matrix form.
#pragma once

#include "core/log.h"
#include "core/pool.h"
#include "gpu/kernels/vis_shared.h"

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

airy_epoch airy_site_epoch(const airy_site *site, double utc_jd);
