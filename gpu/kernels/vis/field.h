// The formulas of a tracked field that the CPU and the GPU share: mounts, smearing, Gaussian
// sources and the ionosphere. docs/vis-fields.md states them.
#ifndef AIRY_VIS_FIELD_H
#define AIRY_VIS_FIELD_H

#ifndef AIRY_VIS_SHARED_H // kernels get their files as one text
#include "gpu/kernels/vis/shared.h"
#endif

// Three unit vectors, in east, north, up.
typedef struct {
  airy_vis_xyz x, y, z;
} airy_vis_frame;

DEVICE airy_vis_xyz airy_vis_in_frame(airy_vis_frame frame, airy_vis_xyz v) {
  return airy_vis_xyz_of(airy_vis_dot(frame.x, v), airy_vis_dot(frame.y, v),
                         airy_vis_dot(frame.z, v));
}

// Where the array points at one time. With no phase centre, `field` is east, north, up.
typedef struct {
  airy_vis_frame field;                    // the axes of u, v and w
  airy_vis_xyz alt_az_top, equatorial_top; // each mount's second axis
} airy_vis_pointing;

DEVICE airy_vis_frame airy_vis_frame_of(airy_vis_mounting mounting, airy_vis_pointing pointing) {
  airy_vis_xyz axis = airy_vis_xyz_of(0, 0, 1), top = airy_vis_xyz_of(0, 1, 0);
  if (mounting.mount != AIRY_VIS_FIXED) axis = pointing.field.z;
  if (mounting.mount == AIRY_VIS_ALT_AZ) top = pointing.alt_az_top;
  if (mounting.mount == AIRY_VIS_EQUATORIAL) top = pointing.equatorial_top;
  airy_vis_xyz side = airy_vis_cross(top, axis);
  airy_vis_frame frame = {airy_vis_blend(mounting.cos_turn, side, mounting.sin_turn, top),
                          airy_vis_blend(mounting.cos_turn, top, -mounting.sin_turn, side), axis};
  return frame;
}

// The cosine and sine of the angle from a source's growing zenith angle to its growing angle from a
// frame's axis. `own` is its bearing in that frame, and `own_up` its third coordinate.
DEVICE airy_vis_complex airy_vis_twist(airy_vis_frame frame, airy_vis_bearing own, double own_up,
                                       airy_vis_bearing site, double site_up) {
  airy_vis_xyz outward = airy_vis_blend(own.cos_azimuth, frame.x, own.sin_azimuth, frame.y);
  airy_vis_xyz down = airy_vis_blend(own_up, outward, -own.sin_zenith, frame.z);
  return airy_vis_complex_of(
      site_up * (down.x * site.cos_azimuth + down.y * site.sin_azimuth) - down.z * site.sin_zenith,
      down.y * site.cos_azimuth - down.x * site.sin_azimuth);
}

// A scalar beam's Jones matrix, whose four elements are `element`, with two ideal feeds.
DEVICE void airy_vis_ideal_feeds(double element, double cos_azimuth, double sin_azimuth,
                                 bool x_north, airy_vis_feed *x, airy_vis_feed *y) {
  double cosine = 1.4142135623730951 * element * cos_azimuth;
  double sine = 1.4142135623730951 * element * sin_azimuth;
  *x = airy_vis_feed_of(x_north ? sine : cosine, 0, x_north ? cosine : -sine, 0);
  *y = airy_vis_feed_of(x_north ? cosine : sine, 0, x_north ? -sine : cosine, 0);
}

// Takes a feed's row to the site's basis, by a twist. A twist of zeros blanks it.
DEVICE airy_vis_feed airy_vis_feed_twisted(airy_vis_feed j, airy_vis_complex twist) {
  return airy_vis_feed_of(j.re0 * twist.re - j.re1 * twist.im, j.im0 * twist.re - j.im1 * twist.im,
                          j.re0 * twist.im + j.re1 * twist.re, j.im0 * twist.im + j.im1 * twist.re);
}

DEVICE airy_vis_feed airy_vis_feed_scaled(airy_vis_feed j, airy_vis_complex z) {
  return airy_vis_feed_of(j.re0 * z.re - j.im0 * z.im, j.re0 * z.im + j.im0 * z.re,
                          j.re1 * z.re - j.im1 * z.im, j.re1 * z.im + j.im1 * z.re);
}

// What scales a station to 1 at the centre, from its element's feeds there.
DEVICE double airy_vis_station_gain(airy_vis_feed x, airy_vis_feed y) {
  return 1 / sqrt(0.5 * (airy_vis_feed_product(x, x).re + airy_vis_feed_product(y, y).re));
}

enum { AIRY_VIS_ELEMENT_REALS = 4 }; // east, north and up in metres, and a weight

// One plane of a TEC screen, at one channel.
typedef struct {
  int64_t columns, rows; // 0 for no screen
  double per_m, height_m;
  double turns_per_tec;
} airy_vis_screen;

// Where an antenna sees a source, in pixels along one of the field's axes.
DEVICE double airy_vis_screen_position(airy_vis_screen screen, int64_t size, airy_vis_xyz axis,
                                       airy_vis_xyz antenna_m, airy_vis_xyz s) {
  return airy_vis_dot(axis, airy_vis_blend(1, antenna_m, screen.height_m, s)) * screen.per_m +
         (double)(size >> 1);
}

DEVICE double airy_vis_screen_turns(airy_vis_screen screen, GLOBAL const double *tec,
                                    airy_vis_frame field, airy_vis_xyz antenna_m, airy_vis_xyz s) {
  double x = airy_vis_screen_position(screen, screen.columns, field.x, antenna_m, s);
  double y = airy_vis_screen_position(screen, screen.rows, field.y, antenna_m, s);
  double right = (double)(screen.columns - 1), top = (double)(screen.rows - 1);
  x = x < 0 ? 0 : x > right ? right : x;
  y = y < 0 ? 0 : y > top ? top : y;
  int column = (int)x, row = (int)y, width = (int)screen.columns;
  int across = x < right, above = y < top ? width : 0, at = row * width + column;
  double low = tec[at] + (x - column) * (tec[at + across] - tec[at]);
  double high = tec[at + above] + (x - column) * (tec[at + above + across] - tec[at + above]);
  return screen.turns_per_tec * (low + (y - row) * (high - low));
}

// One time and channel of the direct sum. Each factor on a source's phasor is a function of
// b . (some vector of the source), and so of the difference between two antennas' own values.
typedef struct {
  airy_vis_xyz centre;   // 0 if there is none
  double per_wavelength; // turns for each metre
  double half_width;     // of the channel, likewise; 0 unless it smears
  airy_vis_xyz spin;     // half the sky's turn in an integration, times per_wavelength; or 0
} airy_vis_smear;

DEVICE airy_vis_xyz airy_vis_band_vector(airy_vis_smear smear, airy_vis_xyz s) {
  return airy_vis_blend(smear.half_width, s, -smear.half_width, smear.centre);
}

DEVICE airy_vis_xyz airy_vis_time_vector(airy_vis_smear smear, airy_vis_xyz s) {
  return airy_vis_cross(airy_vis_blend(1, s, -1, smear.centre), smear.spin);
}

// The rows of a sky's shapes: the major axis as an ICRS unit vector, and both widths in radians.
enum { AIRY_VIS_MAJOR = 3, AIRY_VIS_MINOR, AIRY_VIS_SHAPE_ROWS };

// A Gaussian's phasor is multiplied by exp(-(b . major)^2 - (b . minor)^2).
typedef struct {
  airy_vis_xyz major, minor;
} airy_vis_ellipse;

DEVICE airy_vis_ellipse airy_vis_ellipse_of(const airy_vis_epoch *at, GLOBAL const double *shape,
                                            int64_t stride, double per_wavelength, airy_vis_xyz s) {
  const double scale = 1.8867186527993725 * per_wavelength; // pi / sqrt(4 ln 2)
  airy_vis_xyz along =
      airy_vis_to_local(at, airy_vis_xyz_of(shape[0], shape[stride], shape[2 * stride]));
  along = airy_vis_blend(1, along, -airy_vis_dot(along, s), s); // as aberration has moved s
  airy_vis_ellipse ellipse = {
      airy_vis_scaled(scale * shape[AIRY_VIS_MAJOR * stride], along),
      airy_vis_scaled(scale * shape[AIRY_VIS_MINOR * stride], airy_vis_cross(along, s))};
  return ellipse;
}

// An antenna's angle, with its sine and cosine.
typedef struct {
  double rad, sine, cosine;
} airy_vis_angle;

// sin(x) / x of the difference of two angles, as a fraction, so that two share one division.
typedef struct {
  double above, below;
} airy_vis_fraction;

DEVICE airy_vis_fraction airy_vis_sinc(airy_vis_angle one, airy_vis_angle two) {
  double x = two.rad - one.rad, square = x * x;
  double sine = two.sine * one.cosine - two.cosine * one.sine;
  double series = 1 + square * (-1 / 6. + square * (1 / 120.));
  airy_vis_fraction sinc = {square < 4e-4 ? series : sine, square < 4e-4 ? 1 : x};
  return sinc;
}

// What the sky and the beams need to know of the current time and channel, on a GPU.
typedef struct {
  airy_vis_gpu_sky sky;
  airy_vis_gpu_channel flux;
  int64_t beams, channel;
  double per_wavelength;
  airy_vis_pointing pointing;
  airy_vis_screen screen;
  int64_t screen_start; // of its plane
} airy_vis_gpu_sample;

// The rows of a GPU's operand of the direct sum, each of which has a value for every slot.
enum {
  AIRY_VIS_END_WEIGHTED = 0, // J C times the conjugate phasor
  AIRY_VIS_END_PLAIN = 8,    // J times the same
  AIRY_VIS_END_BAND = 16,    // angles
  AIRY_VIS_END_TIME = 19,
  AIRY_VIS_END_ELLIPSE = 22,
  AIRY_VIS_END_ROWS = 24
};

#endif
