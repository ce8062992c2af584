// The matrix path of airy vis. Needs prelude.h, bspline.h, vis/shared.h and vis/beams.h.
// Sources run along the first axis of every grid and the last of every array. Nothing is atomic,
// so every run gives the same bits.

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

// The sum of `own` over this item and those before it. Leaves all such sums in `sums`.
DEVICE int running_sum(IN_LOCAL int *sums, int own) {
  BARRIER();
  sums[LID(0)] = own;
  for (int64_t step = 1; step < LSIZE(0); step *= 2) {
    BARRIER();
    if (LID(0) >= step) own += sums[LID(0) - step];
    BARRIER();
    sums[LID(0)] = own;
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

// coherency[4][block]. `power_law` holds the spectral indices, then the logarithms of their
// frequencies.
KERNEL find_coherency(airy_vis_kernel_block block, GLOBAL const double *batch,
                      GLOBAL const int64_t *source_of, airy_vis_gpu_sky sky,
                      airy_vis_gpu_channel channel, GLOBAL const double *planes,
                      GLOBAL const double *power_law, GLOBAL double *coherency) {
  int64_t i = ITEM(0), at = block.first + i;
  if (i >= block.count) return;
  int64_t source = source_of[at];
  double scale =
      sky.power_law
          ? 0.5 * exp(power_law[source] * (channel.scale - power_law[sky.sources + source]))
          : 0.5;
  double stokes[4] = {0, 0, 0, 0};
  for (int s = 0; s < 4; s++)
    for (int tap = 0; tap < 4; tap++)
      if (s < sky.stokes && tap < channel.taps)
        stokes[s] +=
            scale * channel.weight[tap] * planes[channel.start[tap] + s * sky.sources + source];
  airy_vis_complex twice_chi =
      airy_vis_complex_of(batch[AIRY_VIS_ROW_COS_2CHI * block.batch_stride + at],
                          batch[AIRY_VIS_ROW_SIN_2CHI * block.batch_stride + at]);
  airy_vis_coherency c =
      airy_vis_coherency_of(stokes[0], stokes[1], stokes[2], stokes[3], twice_chi, sky.mirror);
  coherency[i] = c.first;
  coherency[block.stride + i] = c.second;
  coherency[2 * block.stride + i] = c.re;
  coherency[3 * block.stride + i] = c.im;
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
KERNEL find_jones(airy_vis_kernel_block block, GLOBAL const double *batch,
                  GLOBAL const double *coherency, int64_t beam_count,
                  GLOBAL const airy_vis_gpu_beam *beams,
                  GLOBAL const airy_vis_gpu_channel *channels, int64_t channel,
                  GLOBAL const double *planes, GLOBAL const double *pattern,
                  GLOBAL double *matrices) {
  int64_t i = ITEM(0), stride = block.stride;
  if (i >= block.count) return;
  GLOBAL const double *own = batch + block.first + i;
  airy_vis_xyz s = column(own, block.batch_stride, 0);
  airy_vis_bearing bearing = airy_vis_bearing_of(s.x, s.y);
  double zenith_rad = own[AIRY_VIS_ROW_ZENITH * block.batch_stride];
  double azimuth_rad = own[AIRY_VIS_ROW_AZIMUTH * block.batch_stride];
  airy_vis_directions source;
  source.count = 1;
  source.zenith_rad = &zenith_rad;
  source.cos_zenith = &s.z;
  source.sin_zenith = &bearing.sin_zenith;
  source.cos_azimuth = &bearing.cos_azimuth;
  source.sin_azimuth = &bearing.sin_azimuth;
  airy_vis_coherency c = {coherency[i], coherency[stride + i], coherency[2 * stride + i],
                          coherency[3 * stride + i]};
  for (int64_t b = GROUP(1); b < beam_count; b += GROUPS(1)) {
    airy_vis_gpu_beam beam = beams[b];
    GLOBAL const airy_vis_gpu_channel *tuned = channels + channel * beam_count + b;
    airy_vis_feed j[2];
    if (beam.formula != AIRY_VIS_NO_FORMULA)
      apply_formula(beam, tuned, planes, pattern, source, j);
    else if (beam.nside)
      look_up_pixels(beam, tuned, planes, zenith_rad, azimuth_rad, j);
    else
      look_up(beam, tuned, planes, zenith_rad, azimuth_rad, j);
    for (int feed = 0; feed < 2; feed++) {
      store_feed(matrices + feed_start(b, 0, feed, stride) + i, stride, j[feed]);
      store_feed(matrices + feed_start(b, 1, feed, stride) + i, stride,
                 airy_vis_feed_times(j[feed], c));
    }
  }
}

// phasors[slot][block]. The second axis runs over slots, here and below.
KERNEL find_phasors(airy_vis_kernel_block block, GLOBAL const double *batch, int64_t slots,
                    GLOBAL const double *position_m, double per_wavelength, GLOBAL value *phasors) {
  int64_t i = ITEM(0);
  if (i >= block.padded) return;
  airy_vis_xyz s = i < block.count ? column(batch, block.batch_stride, block.first + i)
                                   : airy_vis_xyz_of(0, 0, 0);
  for (int64_t slot = GROUP(1); slot < slots; slot += GROUPS(1)) {
    double turns = per_wavelength * airy_vis_dot(column(position_m, slots, slot), s);
    REAL half_turns = (REAL)(2 * (turns - rint(turns)));
    phasors[slot * block.stride + i] = value_of(cospi(half_turns), sinpi(half_turns));
  }
}

DEVICE airy_vis_complex apparent(airy_vis_gpu_pairing pairing, int64_t product,
                                 GLOBAL const double *matrices, int64_t stride) {
  return airy_vis_feed_product(
      load_feed(matrices + feed_start(pairing.left_beam, 1, product / 2, stride), stride),
      load_feed(matrices + feed_start(pairing.right_beam, 0, product % 2, stride), stride));
}

DEVICE value field_of(airy_vis_gpu_pairing pairing, int field, GLOBAL const double *matrices,
                      int64_t stride) {
  return narrowed(apparent(pairing, pairing.products >> 2 * field & 3, matrices, stride));
}

// left[field][row][block] is each field times the conjugate phasors of a run of slots.
KERNEL weigh_phasors(airy_vis_kernel_block block, airy_vis_gpu_pairing pairing,
                     GLOBAL const double *matrices, int64_t first_slot, int64_t rows,
                     GLOBAL const value *phasors, GLOBAL value *left) {
  int64_t i = ITEM(0);
  if (i >= block.padded) return;
  for (int field = 0; field < pairing.fields; field++) {
    value weight =
        i < block.count ? field_of(pairing, field, matrices + i, block.stride) : value_of(0, 0);
    for (int64_t row = GROUP(1); row < rows; row += GROUPS(1))
      left[(field * rows + row) * block.stride + i] =
          times_conjugate(weight, phasors[(first_slot + row) * block.stride + i]);
  }
}

// Phasors times the conjugate of an element of each slot's J, or the conjugate of that for J C.
KERNEL modulate_phasors(airy_vis_kernel_block block, GLOBAL const double *matrices,
                        int64_t weighted, int64_t element, int64_t slots, GLOBAL const int *beam_of,
                        GLOBAL const value *phasors, GLOBAL value *out) {
  int64_t i = ITEM(0), stride = block.stride;
  if (i >= block.padded) return;
  for (int64_t slot = GROUP(1); slot < slots; slot += GROUPS(1)) {
    GLOBAL const double *at = matrices + feed_start(beam_of[slot], weighted, element / 2, stride) +
                              element % 2 * 2 * stride + i;
    value factor = i < block.count ? value_of((REAL)at[0], (REAL)at[stride]) : value_of(0, 0);
    value phasor = phasors[slot * stride + i];
    out[slot * stride + i] =
        weighted ? times_conjugate(factor, phasor) : times_conjugate(phasor, factor);
  }
}

// A group adds one term over one split of the block, the grid's second axis, to sums[split][sum].
KERNEL add_dots(airy_vis_kernel_block block, GLOBAL const airy_vis_gpu_term *terms,
                GLOBAL const double *matrices, GLOBAL const value *phasors, int64_t sum_count,
                GLOBAL value *sums) {
  LOCAL value parts[4][MOST_GROUP];
  airy_vis_gpu_term term = terms[GROUP(0)];
  int64_t own = LID(0);
  for (int field = 0; field < 4; field++) parts[field][own] = value_of(0, 0);
  for (int64_t i = GROUP(1) * LSIZE(0) + own; i < block.count; i += GROUPS(1) * LSIZE(0)) {
    value back =
        times_conjugate(phasors[term.one * block.stride + i], phasors[term.two * block.stride + i]);
    for (int field = 0; field < term.pairing.fields; field++) {
      value part = times_conjugate(field_of(term.pairing, field, matrices + i, block.stride), back);
      parts[field][own].re += part.re;
      parts[field][own].im += part.im;
    }
  }
  for (int64_t step = LSIZE(0) / 2; step > 0; step /= 2) {
    BARRIER();
    if (own < step)
      for (int field = 0; field < 4; field++) {
        parts[field][own].re += parts[field][own + step].re;
        parts[field][own].im += parts[field][own + step].im;
      }
  }
  if (own != 0) return;
  GLOBAL value *out = sums + GROUP(1) * sum_count + term.sum;
  for (int field = 0; field < term.pairing.fields; field++) {
    out[field].re += parts[field][0].re;
    out[field].im += parts[field][0].im;
  }
}

// Adds the splits of one time and channel to a tile. A reading is four times a sum's place, plus
// one more than the sign of its imaginary part.
KERNEL collect(int64_t count, GLOBAL const int64_t *readings, int64_t splits, int64_t sum_count,
               GLOBAL const value *sums, int64_t products, int64_t first, int64_t row_stride,
               GLOBAL airy_vis_complex *tile) {
  int64_t i = ITEM(0);
  if (i >= count) return;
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
