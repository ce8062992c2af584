// A file holds each field along growing zenith angle and azimuth. Those directions spin about the
// zenith, so there a real antenna's components swing round a ring, and its four pixels average to
// 0. In Ludwig's third basis, which is east and north at the zenith, they are smooth.
#include "vis/beams/pixels.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "num/healpix.h"

enum { FIRST_RING_PIXELS = 4 };

static int64_t ring_pixel(const airy_beamfits *file, int64_t i) {
  return file->nested ? airy_healpix_ring_pixel(file->nside, file->pixel[i]) : file->pixel[i];
}

static void to_ludwig_basis(int64_t nside, int64_t pixel, double *jones) {
  double centre[3];
  airy_healpix_centre(nside, false, pixel, centre);
  airy_vis_bearing bearing = airy_vis_bearing_of(centre[0], centre[1]);
  airy_vis_turn_jones(jones, bearing.cos_azimuth, bearing.sin_azimuth);
}

// pyuvdata's scalar beams, once sampled, are smooth in the file's basis instead. So the basis is
// the one in which the first ring cancels less.
bool airy_vis_pixels_suit_ludwig_basis(const airy_beamfits *file, const double *efield) {
  double own[AIRY_VIS_JONES] = {0}, turned[AIRY_VIS_JONES] = {0}, excess = 0;
  for (int64_t i = 0; i < file->azimuth_rad.count; i++) {
    int64_t pixel = ring_pixel(file, i);
    if (pixel >= FIRST_RING_PIXELS) continue;
    double jones[AIRY_VIS_JONES];
    memcpy(jones, efield + i * AIRY_VIS_JONES, sizeof jones);
    for (int part = 0; part < AIRY_VIS_JONES; part++) own[part] += jones[part];
    to_ludwig_basis(file->nside, pixel, jones);
    for (int part = 0; part < AIRY_VIS_JONES; part++) turned[part] += jones[part];
  }
  for (int part = 0; part < AIRY_VIS_JONES; part++)
    excess += turned[part] * turned[part] - own[part] * own[part];
  return excess > 0;
}

int airy_vis_pixels_place(const airy_beamfits *file, const double *efield, double divisor,
                          const airy_vis_beam_grid *grid, double *plane, airy_err *err) {
  int rc = AIRY_OK;
  int64_t pixels = grid->plane_size / AIRY_VIS_JONES;
  for (int64_t pixel = 0; pixel < pixels; pixel++) plane[pixel * AIRY_VIS_JONES] = NAN;
  for (int64_t i = 0; i < file->azimuth_rad.count; i++) {
    int64_t pixel = ring_pixel(file, i);
    if (pixel >= pixels) continue; // below the horizon
    double *jones = plane + pixel * AIRY_VIS_JONES;
    for (int part = 0; part < AIRY_VIS_JONES; part++)
      jones[part] = efield[i * AIRY_VIS_JONES + part] / divisor;
    if (grid->ludwig_basis) to_ludwig_basis(file->nside, pixel, jones);
  }
  for (int64_t pixel = 0; pixel < pixels; pixel++)
    NEED(!isnan(plane[pixel * AIRY_VIS_JONES]), AIRY_EINPUT,
         "it lacks the ring pixel %" PRId64 ", expected all from the zenith to the horizon", pixel);
done:
  return rc;
}
