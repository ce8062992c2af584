#include "vis/sky/earth.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>

int airy_vis_site_check_times(const airy_vis_site *site, const double *utc_jd, int64_t times,
                              const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < times; i++)
    NEED(utc_jd[i] > 2e6 && utc_jd[i] < 3e6, AIRY_EINPUT,
         "the time %.12g is no Julian date, such as 2460000.5 (an MJD plus 2400000.5)", utc_jd[i]);
  rc = airy_vis_eop_check(&site->eop, utc_jd, times, log, err);
done:
  return rc;
}

static airy_vis_xyz xyz_of(const double v[3]) { return airy_vis_xyz_of(v[0], v[1], v[2]); }

airy_vis_epoch airy_vis_site_epoch(const airy_vis_site *site, double utc_jd) {
  double days = round(utc_jd), fraction = utc_jd - days, equation_of_origins;
  airy_vis_eop_row eop = airy_vis_eop_at(&site->eop, utc_jd);
  eraASTROM a;
  eraApco13(days, fraction, eop.ut1_minus_utc_s, site->longitude_rad, site->latitude_rad,
            site->height_m, eop.xp_arcsec * ERFA_DAS2R, eop.yp_arcsec * ERFA_DAS2R, 0, 0, 0, 0, &a,
            &equation_of_origins);
  airy_vis_epoch epoch = {.potential = ERFA_SRS / a.em,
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
  epoch.east = xyz_of(a.bpn[0]);
  epoch.north = xyz_of(a.bpn[1]);
  epoch.up = xyz_of(a.bpn[2]);

  // eraGst06a is this difference, and would repeat the nutation series to get it.
  double ut1[2], tai[2], tt[2];
  eraUtcut1(days, fraction, eop.ut1_minus_utc_s, &ut1[0], &ut1[1]);
  eraUtctai(days, fraction, &tai[0], &tai[1]);
  eraTaitt(tai[0], tai[1], &tt[0], &tt[1]);
  double sidereal = eraEra00(ut1[0], ut1[1]) - equation_of_origins;
  epoch.lst_rad = eraAnp(sidereal + eraSp00(tt[0], tt[1]) + site->longitude_rad);
  return epoch;
}
