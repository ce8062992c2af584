#include "vis/field/tracking.h"

static const double earth_rad_per_s = 7.292115e-5;

airy_vis_xyz airy_vis_pole(const airy_vis_site *site) {
  return airy_vis_xyz_of(0, cos(site->latitude_rad), sin(site->latitude_rad));
}

airy_vis_frame airy_vis_icrs_frame(double ra_rad, double dec_rad) {
  double cos_ra = cos(ra_rad), sin_ra = sin(ra_rad), cos_dec = cos(dec_rad), sin_dec = sin(dec_rad);
  return (airy_vis_frame){.x = {-sin_ra, cos_ra, 0},
                          .y = {-sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec},
                          .z = {cos_dec * cos_ra, cos_dec * sin_ra, sin_dec}};
}

// The unit vector along the part of `toward` that lies across `axis`, or `otherwise` if it has
// none.
static airy_vis_xyz across(airy_vis_xyz axis, airy_vis_xyz toward, airy_vis_xyz otherwise) {
  airy_vis_xyz side = airy_vis_cross(toward, axis);
  if (airy_vis_dot(side, side) < 1e-24) return otherwise;
  return airy_vis_unit(airy_vis_cross(axis, side));
}

airy_vis_pointing airy_vis_pointing_at(const airy_vis_tracking *tracking, const airy_vis_site *site,
                                       const airy_vis_epoch *epoch) {
  const double step_rad = 1e-5;
  const airy_vis_xyz east = {1, 0, 0}, north = {0, 1, 0}, up = {0, 0, 1};
  if (!tracking->tracks)
    return (airy_vis_pointing){
        .field = {east, north, up}, .alt_az_top = north, .equatorial_top = north};
  airy_vis_xyz along[3];
  for (int i = 0; i < 3; i++)
    along[i] = airy_vis_direction(
        epoch, airy_vis_icrs_frame(tracking->ra_rad, tracking->dec_rad + (i - 1) * step_rad).z);
  airy_vis_xyz centre = along[1];
  airy_vis_xyz v = across(centre, airy_vis_blend(1, along[2], -1, along[0]), north);
  return (airy_vis_pointing){.field = {airy_vis_cross(v, centre), v, centre},
                             .alt_az_top = across(centre, up, v),
                             .equatorial_top = across(centre, airy_vis_pole(site), v)};
}

airy_vis_xyz airy_vis_half_spin(const airy_vis_tracking *tracking, const airy_vis_site *site,
                                double integration_s) {
  return airy_vis_scaled(tracking->smears_time ? earth_rad_per_s * integration_s / 2 : 0,
                         airy_vis_pole(site));
}
