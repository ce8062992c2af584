// Where the sky stands at a time: Earth orientation, and ERFA's astrometry in matrix form.
#pragma once

#include "gpu/kernels/vis/shared.h"
#include "vis/sky/eop.h"

typedef struct {
  double latitude_rad, longitude_rad, height_m;
  airy_vis_eop_table eop;
} airy_vis_site;

// Refuses what cannot be a Julian date, and checks the times against the table.
int airy_vis_site_check_times(const airy_vis_site *site, const double *utc_jd, int64_t times,
                              const airy_log *log, airy_err *err);

airy_vis_epoch airy_vis_site_epoch(const airy_vis_site *site, double utc_jd);
