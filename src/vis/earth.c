#include "vis/earth.h"

#include <erfa.h>
#include <erfam.h>
#include <inttypes.h>
#include <math.h>

#include "core/base.h"
#include "io/table.h"
#include "num/spline.h"

static const airy_eop_row built_in[] = {
#include "eop_rows.inc" // made from eop.txt by CMake
};

static int read_eop_file(airy_site *site, const char *path, airy_pool *pool, airy_err *err) {
  static const double bounds[] = {1e6, 10, 10, 10};
  static const char *const meanings[] = {"a rising MJD", "xp in arcseconds", "yp in arcseconds",
                                         "UT1-UTC in seconds"};
  int rc;
  airy_pool scratch = {0};
  airy_table table;
  double *column[4];
  airy_eop_row *rows;
  TRY(airy_table_read(path, NULL, &scratch, &table, err));
  NEED(table.columns == 4 && table.rows >= 2, AIRY_EINPUT,
       "%s has %" PRId64 " rows of %" PRId64
       " columns, expected two or more of MJD, xp, yp and UT1-UTC",
       path, table.rows, table.columns);
  for (int c = 0; c < 4; c++) {
    TRY(airy_table_numbers(&table, c, NULL, &scratch, &column[c], err));
    for (int64_t i = 0; i < table.rows; i++)
      if (!(fabs(column[c][i]) < bounds[c]) || (!c && i && column[0][i] <= column[0][i - 1]))
        TRY(airy_table_refuse(&table, i, c, meanings[c], err));
  }
  ALLOC(pool, rows, table.rows);
  for (int64_t i = 0; i < table.rows; i++)
    rows[i] = (airy_eop_row){column[0][i], column[1][i], column[2][i], column[3][i]};
  site->eop = rows, site->eop_rows = table.rows;
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_site_read_eop(airy_site *site, const char *path, airy_pool *pool, airy_err *err) {
  site->eop = built_in, site->eop_rows = COUNT_OF(built_in);
  return path ? read_eop_file(site, path, pool, err) : AIRY_OK;
}

static bool in_table(const airy_site *site, double mjd) {
  return mjd >= site->eop[0].mjd && mjd <= site->eop[site->eop_rows - 1].mjd;
}

int airy_site_check_times(const airy_site *site, const double *utc_jd, int64_t times,
                          const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  int64_t outside = 0;
  for (int64_t i = 0; i < times; i++) {
    NEED(utc_jd[i] > 2e6 && utc_jd[i] < 3e6, AIRY_EINPUT,
         "the time %.12g is no Julian date, such as 2460000.5 (an MJD plus 2400000.5)", utc_jd[i]);
    outside += !in_table(site, utc_jd[i] - ERFA_DJM0);
  }
  if (outside)
    airy_warn(log,
              "%" PRId64
              " of the times lie outside the Earth orientation table (MJD %.0f to %.0f), "
              "so polar motion and UT1-UTC are taken as 0; --eop reads another table",
              outside, site->eop[0].mjd, site->eop[site->eop_rows - 1].mjd);
done:
  return rc;
}

static airy_eop_row orientation(const airy_site *site, double mjd) {
  if (!in_table(site, mjd)) return (airy_eop_row){0};
  const airy_eop_row *a =
                         site->eop + airy_interval(&site->eop->mjd, sizeof *a, site->eop_rows, mjd),
                     *b = a + 1;
  if (mjd == b->mjd) return *b;
  double t = (mjd - a->mjd) / (b->mjd - a->mjd), change_s = b->ut1_minus_utc_s - a->ut1_minus_utc_s;
  return (airy_eop_row){
      mjd, a->xp_arcsec + t * (b->xp_arcsec - a->xp_arcsec),
      a->yp_arcsec + t * (b->yp_arcsec - a->yp_arcsec),
      a->ut1_minus_utc_s + t * (change_s - round(change_s))}; // less a leap second
}

static airy_xyz xyz_of(const double v[3]) { return airy_xyz_of(v[0], v[1], v[2]); }

airy_epoch airy_site_epoch(const airy_site *site, double utc_jd) {
  double days = round(utc_jd), fraction = utc_jd - days, equation_of_origins;
  airy_eop_row eop = orientation(site, utc_jd - ERFA_DJM0);
  eraASTROM a;
  eraApco13(days, fraction, eop.ut1_minus_utc_s, site->longitude_rad, site->latitude_rad,
            site->height_m, eop.xp_arcsec * ERFA_DAS2R, eop.yp_arcsec * ERFA_DAS2R, 0, 0, 0, 0, &a,
            &equation_of_origins);
  airy_epoch epoch = {.potential = ERFA_SRS / a.em,
                      .deflection_limiter = 1e-6 / fmax(1, a.em * a.em),
                      .from_sun = xyz_of(a.eh),
                      .velocity = xyz_of(a.v),
                      .inverse_lorentz = a.bm1};
  // eraAtioq without refraction: the Earth's rotation, polar motion, then the horizon.
  double horizon[3][3] = {{0, 1, 0}, {-a.sphi, 0, a.cphi}, {a.cphi, 0, a.sphi}};
  eraRz(a.eral, a.bpn);
  eraRy(-a.xpl, a.bpn);
  eraRx(-a.ypl, a.bpn);
  eraRxr(horizon, a.bpn, a.bpn);
  epoch.east = xyz_of(a.bpn[0]), epoch.north = xyz_of(a.bpn[1]), epoch.up = xyz_of(a.bpn[2]);

  // eraGst06a is this difference, and would repeat the nutation series to get it.
  double ut1[2], tai[2], tt[2];
  eraUtcut1(days, fraction, eop.ut1_minus_utc_s, &ut1[0], &ut1[1]);
  eraUtctai(days, fraction, &tai[0], &tai[1]);
  eraTaitt(tai[0], tai[1], &tt[0], &tt[1]);
  double sidereal = eraEra00(ut1[0], ut1[1]) - equation_of_origins;
  epoch.lst_rad = eraAnp(sidereal + eraSp00(tt[0], tt[1]) + site->longitude_rad);
  return epoch;
}
