// A phase centre, and where it stands at a time.
#pragma once

#include "gpu/kernels/vis/field.h"
#include "vis/sky/earth.h"

typedef struct {
  bool tracks; // there is a centre
  double ra_rad, dec_rad;
  bool smears_time, smears_frequency;
} airy_vis_tracking;

static inline bool airy_vis_smears(const airy_vis_tracking *tracking) {
  return tracking->smears_time || tracking->smears_frequency;
}

// The Earth's axis, in east, north, up.
airy_vis_xyz airy_vis_pole(const airy_vis_site *site);

// ICRS unit vectors: a place's east, its north, and the place itself.
airy_vis_frame airy_vis_icrs_frame(double ra_rad, double dec_rad);

airy_vis_pointing airy_vis_pointing_at(const airy_vis_tracking *tracking, const airy_vis_site *site,
                                       const airy_vis_epoch *epoch);

// Half of the sky's turn in an integration, as a vector in radians; 0 unless time smears.
airy_vis_xyz airy_vis_half_spin(const airy_vis_tracking *tracking, const airy_vis_site *site,
                                double integration_s);

// The direction that phases are counted from; 0 with no centre.
static inline airy_vis_xyz airy_vis_phase_centre(const airy_vis_tracking *tracking,
                                                 const airy_vis_pointing *pointing) {
  return tracking->tracks ? pointing->field.z : airy_vis_xyz_of(0, 0, 0);
}
