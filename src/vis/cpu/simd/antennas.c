// What an antenna makes of its element's beam on the CPU: its mount, its feeds, a station's array
// factor and the ionosphere above it. Compiled once for each level.
#include "num/elementary.h"
#include "vis/cpu/kernels.h"

AIRY_INLINE airy_vis_xyz direction_of(const airy_vis_block *b, int i) {
  return airy_vis_xyz_of(b->enu[0][i], b->enu[1][i], b->enu[2][i]);
}

AIRY_INLINE airy_vis_bearing bearing_of(const airy_vis_block *b, int i) {
  return (airy_vis_bearing){.sin_zenith = b->sin_zenith[i],
                            .cos_azimuth = b->cos_azimuth[i],
                            .sin_azimuth = b->sin_azimuth[i]};
}

static void look_from(const airy_vis_frame *given, const airy_vis_block *b, airy_vis_block *seen) {
  const airy_vis_frame frame = *given;
  int count = airy_vis_padded(b);
  seen->count = b->count;
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    airy_vis_xyz s = airy_vis_in_frame(frame, direction_of(b, i));
    seen->enu[0][i] = s.x;
    seen->enu[1][i] = s.y;
    seen->enu[2][i] = s.z;
  }
}

static void give_feeds(const airy_vis_block *b, bool x_north, airy_vis_matrices *jones) {
  int count = airy_vis_padded(b);
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    airy_vis_feed x, y;
    airy_vis_ideal_feeds(jones->part[0][i], b->cos_azimuth[i], b->sin_azimuth[i], x_north, &x, &y);
    jones->part[0][i] = x.re0;
    jones->part[2][i] = x.re1;
    jones->part[4][i] = y.re0;
    jones->part[6][i] = y.re1;
  }
}

static void twist(const airy_vis_frame *given, double least_cosine, const airy_vis_block *seen,
                  const airy_vis_block *b, airy_vis_matrices *jones) {
  const airy_vis_frame frame = *given;
  int count = airy_vis_padded(b);
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    airy_vis_complex by =
        airy_vis_twist(frame, bearing_of(seen, i), seen->enu[2][i], bearing_of(b, i), b->enu[2][i]);
    double inside = seen->enu[2][i] >= least_cosine ? 1 : 0;
    by = airy_vis_complex_of(inside * by.re, inside * by.im);
    AIRY_UNROLL
    for (int feed = 0; feed < AIRY_VIS_JONES; feed += 4) {
      airy_vis_row *j = jones->part + feed;
      airy_vis_store_feed(
          j, i, airy_vis_feed_twisted(airy_vis_load_feed((const airy_vis_row *)j, i), by));
    }
  }
}

static void scale(const double *re, const double *im, int count, airy_vis_matrices *jones) {
  for (int feed = 0; feed < AIRY_VIS_JONES; feed += 4) {
    airy_vis_row *j = jones->part + feed;
    INDEPENDENT
    for (int i = 0; i < count; i++)
      airy_vis_store_feed(j, i,
                          airy_vis_feed_scaled(airy_vis_load_feed((const airy_vis_row *)j, i),
                                               airy_vis_complex_of(re[i], im[i])));
  }
}

static void add_elements(const airy_vis_station *station, double gain, double per_wavelength,
                         const airy_vis_xyz *centre, const airy_vis_block *b,
                         airy_vis_matrices *jones) {
  int count = airy_vis_padded(b) & -AIRY_VIS_PAD;
  _Alignas(64) airy_vis_row re = {0}, im = {0};
  for (int64_t k = 0; k < station->elements; k++) {
    const double *element = station->element[k];
    airy_vis_xyz r =
        airy_vis_scaled(-per_wavelength, airy_vis_xyz_of(element[0], element[1], element[2]));
    double steering = airy_vis_dot(r, *centre), weight = gain * element[3];
#pragma omp simd
    for (int i = 0; i < count; i++) {
      double sine, cosine;
      airy_sincos_turns(r.x * b->enu[0][i] - steering + r.y * b->enu[1][i] + r.z * b->enu[2][i],
                        &sine, &cosine);
      re[i] += weight * cosine;
      im[i] += weight * sine;
    }
  }
  scale(re, im, count, jones);
}

static void cross_screen(const airy_vis_screen *given, const double *tec,
                         const airy_vis_frame *field, const airy_vis_xyz *antenna_m,
                         const airy_vis_block *b, airy_vis_matrices *jones) {
  const airy_vis_screen screen = *given;
  const airy_vis_frame axes = *field;
  const airy_vis_xyz from = *antenna_m;
  int count = airy_vis_padded(b);
  airy_vis_row turns, re, im;
  INDEPENDENT
  for (int i = 0; i < count; i++)
    turns[i] = airy_vis_screen_turns(screen, tec, axes, from, direction_of(b, i));
#pragma omp simd
  for (int i = 0; i < count; i++) airy_sincos_turns(turns[i], &im[i], &re[i]);
  scale(re, im, count, jones);
}

const airy_vis_antenna_kernels AIRY_AT_LEVEL(airy_vis_antennas) = {.look_from = look_from,
                                                                   .give_feeds = give_feeds,
                                                                   .twist = twist,
                                                                   .add_elements = add_elements,
                                                                   .cross_screen = cross_screen};
