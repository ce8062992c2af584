// The directions, the sky and the beams of airy vis. Needs prelude.h, bspline.h, vis/shared.h,
// vis/field.h and vis/beams.h. Sources run along the first axis of every grid and the last of every
// array. Nothing is atomic, so every run gives the same bits.

typedef struct __attribute__((aligned(2 * sizeof(REAL)))) {
  REAL re, im;
} value;

DEVICE value value_of(REAL re, REAL im) {
  value v = {re, im};
  return v;
}

DEVICE value narrowed(airy_vis_complex z) { return value_of((REAL)z.re, (REAL)z.im); }

// a conj(b)
DEVICE value times_conjugate(value a, value b) {
  return value_of(a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im);
}

DEVICE airy_vis_xyz column(GLOBAL const double *rows, int64_t stride, int64_t at) {
  return airy_vis_xyz_of(rows[at], rows[stride + at], rows[2 * stride + at]);
}

// exp(2 pi i turns)
DEVICE airy_vis_complex turned_by(double turns) {
  double half_turns = 2 * (turns - rint(turns));
#ifdef __CUDACC__
  airy_vis_complex z;
  sincospi(half_turns, &z.im, &z.re);
  return z;
#else
  return airy_vis_complex_of(cospi(half_turns), sinpi(half_turns));
#endif
}

// The sum of `own` over this item and those before it. Leaves all such sums in `sums`.
DEVICE int running_sum(IN_LOCAL int *sums, int own) {
  BARRIER();
  int item = (int)LID(0);
  sums[item] = own;
  for (int step = 1; step < (int)LSIZE(0); step *= 2) {
    BARRIER();
    if (item >= step) own += sums[item - step];
    BARRIER();
    sums[item] = own;
  }
  BARRIER();
  return own;
}

// Decides once which of the sources first to first + count have risen. ranks[item] is a source's
// place among its group's risen ones, or -1.
KERNEL count_risen(airy_vis_epoch epoch, GLOBAL const double *xyz, int64_t sources, int64_t first,
                   int64_t count, GLOBAL int *ranks, GLOBAL int *counts) {
  LOCAL int sums[MOST_GROUP];
  airy_vis_epoch at = epoch;
  int risen =
      ITEM(0) < count && airy_vis_direction(&at, column(xyz, sources, first + ITEM(0))).z > 0;
  int so_far = running_sum(sums, risen);
  if (ITEM(0) < count) ranks[ITEM(0)] = risen ? so_far - 1 : -1;
  if (LID(0) == LSIZE(0) - 1) counts[GROUP(0)] = so_far;
}

// On the same grid, packs those sources into a batch, in order.
KERNEL pack_risen(airy_vis_epoch epoch, GLOBAL const double *xyz, int64_t sources, int64_t first,
                  int64_t count, GLOBAL const int *ranks, GLOBAL const int *counts, int64_t stride,
                  GLOBAL double *batch, GLOBAL int64_t *source_of, GLOBAL int64_t *total) {
  LOCAL int sums[MOST_GROUP];
  int share = 0;
  for (int64_t group = LID(0); group < GROUP(0); group += LSIZE(0)) share += counts[group];
  running_sum(sums, share);
  int before = sums[LSIZE(0) - 1];
  if (GROUP(0) == GROUPS(0) - 1 && LID(0) == 0) *total = before + counts[GROUP(0)];
  if (ITEM(0) >= count || ranks[ITEM(0)] < 0) return;
  airy_vis_epoch at = epoch;
  airy_vis_xyz icrs = column(xyz, sources, first + ITEM(0)), s = airy_vis_direction(&at, icrs);
  airy_vis_bearing bearing = airy_vis_bearing_of(s.x, s.y);
  airy_vis_complex twice_chi = airy_vis_twice_chi(&at, icrs, s.z, bearing);
  int64_t place = before + ranks[ITEM(0)];
  source_of[place] = first + ITEM(0);
  batch[AIRY_VIS_ROW_EAST * stride + place] = s.x;
  batch[AIRY_VIS_ROW_NORTH * stride + place] = s.y;
  batch[AIRY_VIS_ROW_UP * stride + place] = s.z;
  batch[AIRY_VIS_ROW_ZENITH * stride + place] = atan2(bearing.sin_zenith, s.z);
  batch[AIRY_VIS_ROW_AZIMUTH * stride + place] = atan2(bearing.sin_azimuth, bearing.cos_azimuth);
  batch[AIRY_VIS_ROW_COS_2CHI * stride + place] = twice_chi.re;
  batch[AIRY_VIS_ROW_SIN_2CHI * stride + place] = twice_chi.im;
}

// A source's flux over that at its own frequency. `own` is its column of the sky's spectra.
DEVICE double spectrum_at(airy_vis_gpu_sky sky, GLOBAL const double *own, double log_hz) {
  double log_ratio = log_hz - own[0], index = 0, line = 0;
  for (int k = (int)sky.logarithmic_terms; k > 0; k--)
    index = index * log_ratio + own[k * sky.sources];
  double factor = exp(index * log_ratio);
  if (!sky.linear_terms) return factor;
  double step = exp(log_ratio) - 1;
  for (int k = (int)sky.linear_terms; k > 0; k--)
    line = (line + own[(sky.logarithmic_terms + k) * sky.sources]) * step;
  return factor + line;
}

// Of the source at this place in the batch.
DEVICE airy_vis_coherency coherency_at(int64_t at, int64_t stride, GLOBAL const double *batch,
                                       GLOBAL const int64_t *source_of, airy_vis_gpu_sky sky,
                                       airy_vis_gpu_channel channel, GLOBAL const double *planes,
                                       GLOBAL const double *spectra) {
  int64_t source = source_of[at];
  double scale =
      sky.logarithmic_terms ? 0.5 * spectrum_at(sky, spectra + source, channel.scale) : 0.5;
  double stokes[4] = {0, 0, 0, 0};
  for (int s = 0; s < 4; s++)
    for (int tap = 0; tap < 4; tap++)
      if (s < sky.stokes && tap < channel.taps)
        stokes[s] +=
            scale * channel.weight[tap] * planes[channel.start[tap] + s * sky.sources + source];
  airy_vis_complex twice_chi = airy_vis_complex_of(batch[AIRY_VIS_ROW_COS_2CHI * stride + at],
                                                   batch[AIRY_VIS_ROW_SIN_2CHI * stride + at]);
  return airy_vis_coherency_of(stokes[0], stokes[1], stokes[2], stokes[3], twice_chi, sky.mirror);
}

DEVICE void look_up(airy_vis_gpu_beam beam, GLOBAL const airy_vis_gpu_channel *channel,
                    GLOBAL const double *planes, double zenith_rad, double azimuth_rad,
                    airy_vis_feed *j) {
  double down = airy_vis_grid_position(beam.zenith, zenith_rad);
  double around =
      airy_vis_grid_position(beam.azimuth, airy_vis_wrapped(azimuth_rad, beam.wrap_rad));
  int row = airy_vis_grid_cell(beam.zenith, down), cell = airy_vis_grid_cell(beam.azimuth, around);
  int width = (int)beam.width, skipped = width == 2;
  double sum[8] = {0, 0, 0, 0, 0, 0, 0, 0};
  for (int tap = 0; tap < channel->taps; tap++)
    for (int y = 0; y < width; y++) {
      double row_weight = channel->weight[tap] * airy_vis_grid_weight(width, y, down - row);
      GLOBAL const double *at =
          planes + channel->start[tap] +
          ((row + skipped + y) * (beam.azimuth.samples + 2) + cell + skipped) * 8;
      for (int x = 0; x < width; x++) {
        double weight = row_weight * airy_vis_grid_weight(width, x, around - cell);
        for (int part = 0; part < 8; part++) sum[part] += weight * at[x * 8 + part];
      }
    }
  j[0] = airy_vis_feed_of(sum[0], sum[1], sum[2], sum[3]);
  j[1] = airy_vis_feed_of(sum[4], sum[5], sum[6], sum[7]);
}

DEVICE void look_up_pixels(airy_vis_gpu_beam beam, GLOBAL const airy_vis_gpu_channel *channel,
                           GLOBAL const double *planes, double zenith_rad, double azimuth_rad,
                           airy_vis_feed *j) {
  airy_vis_pixel_stencil near = airy_vis_pixel_stencil_at(beam.nside, zenith_rad, azimuth_rad);
  double sum[8] = {0, 0, 0, 0, 0, 0, 0, 0};
  for (int tap = 0; tap < channel->taps; tap++)
    for (int k = 0; k < 4; k++)
      for (int part = 0; part < 8; part++)
        sum[part] += channel->weight[tap] * near.weight[k] *
                     planes[channel->start[tap] + near.pixel[k] * 8 + part];
  if (beam.ludwig_basis) airy_vis_turn_jones(sum, cos(azimuth_rad), -sin(azimuth_rad));
  j[0] = airy_vis_feed_of(sum[0], sum[1], sum[2], sum[3]);
  j[1] = airy_vis_feed_of(sum[4], sum[5], sum[6], sum[7]);
}

DEVICE void apply_formula(airy_vis_gpu_beam beam, GLOBAL const airy_vis_gpu_channel *channel,
                          GLOBAL const double *planes, GLOBAL const double *pattern,
                          airy_vis_directions source, airy_vis_feed *j) {
  airy_vis_beam_shape shape; // C++ names no fields in initialisers before 2020
  shape.scale = channel->scale;
  shape.terms = beam.terms;
  shape.coefficients = planes + channel->start[0];
  shape.pattern = pattern;
  shape.x_north = beam.x_north;
  airy_vis_row jones[AIRY_VIS_JONES] = {{0}};
  airy_vis_analytic_jones((airy_vis_formula)beam.formula, shape, source, jones);
  j[0] = airy_vis_feed_of(jones[0][0], 0, jones[2][0], 0);
  j[1] = airy_vis_feed_of(jones[4][0], 0, jones[6][0], 0);
}

// A direction, with its angles in the frame that it is given in.
typedef struct {
  airy_vis_xyz s;
  double zenith_rad, azimuth_rad;
} sighting;

DEVICE void element_at(sighting at, airy_vis_gpu_beam beam,
                       GLOBAL const airy_vis_gpu_channel *tuned, GLOBAL const double *planes,
                       GLOBAL const double *pattern, airy_vis_feed *j) {
  if (beam.formula == AIRY_VIS_NO_FORMULA) {
    if (beam.nside)
      look_up_pixels(beam, tuned, planes, at.zenith_rad, at.azimuth_rad, j);
    else
      look_up(beam, tuned, planes, at.zenith_rad, at.azimuth_rad, j);
    return;
  }
  airy_vis_bearing bearing = airy_vis_bearing_of(at.s.x, at.s.y);
  airy_vis_directions source;
  source.count = 1;
  source.zenith_rad = &at.zenith_rad;
  source.cos_zenith = &at.s.z;
  source.sin_zenith = &bearing.sin_zenith;
  source.cos_azimuth = &bearing.cos_azimuth;
  source.sin_azimuth = &bearing.sin_azimuth;
  apply_formula(beam, tuned, planes, pattern, source, j);
  if (beam.ideal_feeds)
    airy_vis_ideal_feeds(j[0].re0, bearing.cos_azimuth, bearing.sin_azimuth, beam.x_north, j,
                         j + 1);
}

DEVICE sighting sighting_of(airy_vis_xyz s) {
  airy_vis_bearing bearing = airy_vis_bearing_of(s.x, s.y);
  sighting at = {s, atan2(bearing.sin_zenith, s.z),
                 atan2(bearing.sin_azimuth, bearing.cos_azimuth)};
  return at;
}

// The element on its mount, in the site's basis. The angles of `at` count only if it has them.
DEVICE void mounted_at(sighting at, int has_angles, airy_vis_pointing pointing,
                       airy_vis_gpu_beam beam, GLOBAL const airy_vis_gpu_channel *tuned,
                       GLOBAL const double *planes, GLOBAL const double *pattern,
                       airy_vis_feed *j) {
  airy_vis_complex twist = airy_vis_complex_of(1, 0);
  if (beam.mounting.moved) {
    airy_vis_frame frame = airy_vis_frame_of(beam.mounting, pointing);
    airy_vis_xyz s = at.s;
    at.s = airy_vis_in_frame(frame, s);
    if (beam.mounting.mount != AIRY_VIS_FIXED)
      twist = at.s.z < beam.mounting.least_cosine
                  ? airy_vis_complex_of(0, 0)
                  : airy_vis_twist(frame, airy_vis_bearing_of(at.s.x, at.s.y), at.s.z,
                                   airy_vis_bearing_of(s.x, s.y), s.z);
  }
  if (beam.mounting.moved || !has_angles) at = sighting_of(at.s);
  element_at(at, beam, tuned, planes, pattern, j);
  if (beam.mounting.mount == AIRY_VIS_FIXED) return;
  j[0] = airy_vis_feed_twisted(j[0], twist);
  j[1] = airy_vis_feed_twisted(j[1], twist);
}

// `offset` is the source less the centre, in turns for each metre.
DEVICE airy_vis_complex array_factor(GLOBAL const double *element, int count, airy_vis_xyz offset) {
  airy_vis_complex sum = airy_vis_complex_of(0, 0);
  for (int k = 0; k < count; k++, element += AIRY_VIS_ELEMENT_REALS) {
    airy_vis_complex z = turned_by(-airy_vis_dot(column(element, 1, 0), offset));
    sum.re += element[3] * z.re;
    sum.im += element[3] * z.im;
  }
  return sum;
}

// One beam's two feeds, for the source whose column of the batch starts at `own`.
DEVICE void jones_at(GLOBAL const double *own, int64_t stride, airy_vis_gpu_sample sample,
                     airy_vis_gpu_beam beam, GLOBAL const airy_vis_gpu_channel *tuned,
                     GLOBAL const double *planes, GLOBAL const double *pattern,
                     GLOBAL const double *input, airy_vis_feed *j) {
  airy_vis_xyz s = column(own, stride, 0), centre = sample.pointing.field.z;
  double gain = 1;
  // A station first looks at the centre. As a loop, this compiles the elements' code only once.
#pragma unroll 1
  for (int at_source = !beam.elements; at_source < 2; at_source++) {
    sighting at = {at_source ? s : centre, own[AIRY_VIS_ROW_ZENITH * stride],
                   own[AIRY_VIS_ROW_AZIMUTH * stride]};
    mounted_at(at, at_source, sample.pointing, beam, tuned, planes, pattern, j);
    if (!at_source) gain = airy_vis_station_gain(j[0], j[1]);
  }
  if (beam.elements) {
    airy_vis_complex z =
        array_factor(planes + beam.first_element, (int)beam.elements,
                     airy_vis_blend(sample.per_wavelength, s, -sample.per_wavelength, centre));
    z = airy_vis_complex_of(gain * z.re, gain * z.im);
    j[0] = airy_vis_feed_scaled(j[0], z);
    j[1] = airy_vis_feed_scaled(j[1], z);
  }
  if (sample.screen.columns) {
    airy_vis_complex z = turned_by(airy_vis_screen_turns(sample.screen, input + sample.screen_start,
                                                         sample.pointing.field, beam.antenna_m, s));
    j[0] = airy_vis_feed_scaled(j[0], z);
    j[1] = airy_vis_feed_scaled(j[1], z);
  }
}

// The matrices are [beam][J, J C][feed][4][block].
DEVICE int64_t feed_start(int64_t beam, int64_t weighted, int64_t feed, int64_t stride) {
  return ((beam * 2 + weighted) * 2 + feed) * 4 * stride;
}

DEVICE void store_feed(GLOBAL double *at, int64_t stride, airy_vis_feed feed) {
  at[0] = feed.re0;
  at[stride] = feed.im0;
  at[2 * stride] = feed.re1;
  at[3 * stride] = feed.im1;
}

DEVICE airy_vis_feed load_feed(GLOBAL const double *at, int64_t stride) {
  return airy_vis_feed_of(at[0], at[stride], at[2 * stride], at[3 * stride]);
}

// The second axis runs over beams. `channels` is [channel][beam].
KERNEL find_jones(airy_vis_kernel_block block, airy_vis_gpu_sample sample,
                  GLOBAL const double *batch, GLOBAL const int64_t *source_of,
                  GLOBAL const double *sky_planes, GLOBAL const double *spectra,
                  GLOBAL const airy_vis_gpu_beam *beams,
                  GLOBAL const airy_vis_gpu_channel *channels, GLOBAL const double *planes,
                  GLOBAL const double *pattern, GLOBAL const double *input,
                  GLOBAL double *matrices) {
  int64_t i = ITEM(0), at = block.first + i, stride = block.stride;
  if (i >= block.count) return;
  airy_vis_coherency c = coherency_at(at, block.batch_stride, batch, source_of, sample.sky,
                                      sample.flux, sky_planes, spectra);
  for (int64_t b = GROUP(1); b < sample.beams; b += GROUPS(1)) {
    airy_vis_feed j[2];
    jones_at(batch + at, block.batch_stride, sample, beams[b],
             channels + sample.channel * sample.beams + b, planes, pattern, input, j);
    for (int feed = 0; feed < 2; feed++) {
      store_feed(matrices + feed_start(b, 0, feed, stride) + i, stride, j[feed]);
      store_feed(matrices + feed_start(b, 1, feed, stride) + i, stride,
                 airy_vis_feed_times(j[feed], c));
    }
  }
}

// Adds the splits of one time and channel to a tile. A reading is four times a sum's place, plus
// one more than the sign of its imaginary part, or plus 3 for a product that is zero.
KERNEL collect(int64_t count, GLOBAL const int64_t *readings, int64_t splits, int64_t sum_count,
               GLOBAL const value *sums, int64_t products, int64_t first, int64_t row_stride,
               GLOBAL airy_vis_complex *tile) {
  int64_t i = ITEM(0);
  if (i >= count || readings[i] % 4 == 3) return;
  double re = 0, im = 0;
  for (int64_t split = 0; split < splits; split++) {
    value part = sums[split * sum_count + readings[i] / 4];
    re += part.re;
    im += part.im;
  }
  GLOBAL airy_vis_complex *out = tile + first + i / products * row_stride + i % products;
  out->re += re;
  out->im += im * (double)(readings[i] % 4 - 1);
}
