// Tables of Earth orientation: polar motion and UT1-UTC, by the day.
#pragma once

#include "core/log.h"
#include "core/pool.h"

typedef struct {
  double mjd, xp_arcsec, yp_arcsec, ut1_minus_utc_s;
} airy_vis_eop_row;

typedef struct {
  int64_t rows;
  const airy_vis_eop_row *row; // by rising MJD
  double last_measured_mjd;    // later rows are predictions; infinite if the table does not tell
} airy_vis_eop_table;

// Whether a path, which may be NULL, is the word that stands for zeros at all times.
bool airy_vis_eop_is_none(const char *path);

// Reads the IERS's finals2000A format or four columns, or with NULL gives the built-in table.
int airy_vis_eop_read(const char *path, airy_pool *pool, airy_vis_eop_table *table, airy_err *err);

// Interpolated, or zeros outside the table.
airy_vis_eop_row airy_vis_eop_at(const airy_vis_eop_table *table, double utc_jd);

// Refuses times outside the table, and warns of those that rest on distant predictions.
int airy_vis_eop_check(const airy_vis_eop_table *table, const double *utc_jd, int64_t times,
                       const airy_log *log, airy_err *err);

// The CRC-32 of the table's values at these times.
uint32_t airy_vis_eop_checksum(const airy_vis_eop_table *table, const double *utc_jd,
                               int64_t times);

// Whether the built-in table covers any of these times.
bool airy_vis_eop_is_built_in(const double *utc_jd, int64_t times);

// Whether airy 0.1's built-in table gave other values than today's at any of these times.
bool airy_vis_eop_was_renewed(const double *utc_jd, int64_t times);
