// The direct sum of airy vis, for smearing and Gaussian sources. Needs vis.cl.
//
// Slots run along the last axis of the operand here, so that the items of neighbouring baselines
// read one value for their first antenna, and neighbouring values for their second.

DEVICE void store_angle(GLOBAL double *at, int64_t stride, double turns) {
  airy_vis_complex z = turned_by(turns);
  at[0] = AIRY_VIS_TURN * turns;
  at[stride] = z.im;
  at[2 * stride] = z.re;
}

DEVICE airy_vis_angle load_angle(GLOBAL const double *at, int stride) {
  airy_vis_angle angle = {at[0], at[stride], at[2 * stride]};
  return angle;
}

// ends[source][row][slot], for `count` sources of the block from `first` on. `sources` is the
// length of the rows of `shapes`, or 0 for points.
KERNEL find_ends(airy_vis_kernel_block block, int64_t first, int64_t count, airy_vis_epoch epoch,
                 airy_vis_smear smear, GLOBAL const double *batch, GLOBAL const int64_t *source_of,
                 int64_t sources, GLOBAL const double *shapes, int64_t slots,
                 GLOBAL const double *position_m, GLOBAL const int *beam_of,
                 GLOBAL const double *matrices, GLOBAL double *ends) {
  if (ITEM(0) >= count * slots) return;
  int source = (int)ITEM(0) / (int)slots, slot = (int)ITEM(0) - source * (int)slots;
  int64_t i = first + source;
  airy_vis_xyz x = column(position_m, slots, slot);
  airy_vis_xyz s = column(batch, block.batch_stride, block.first + i);
  airy_vis_complex back = turned_by(-smear.per_wavelength * airy_vis_dot(x, s));
  GLOBAL double *own = ends + source * AIRY_VIS_END_ROWS * slots + slot;
  for (int weighted = 0; weighted < 2; weighted++)
    for (int feed = 0; feed < 2; feed++) {
      airy_vis_feed j = load_feed(
          matrices + feed_start(beam_of[slot], weighted, feed, block.stride) + i, block.stride);
      store_feed(own + ((weighted ? AIRY_VIS_END_WEIGHTED : AIRY_VIS_END_PLAIN) + 4 * feed) * slots,
                 slots, airy_vis_feed_scaled(j, back));
    }
  store_angle(own + AIRY_VIS_END_BAND * slots, slots,
              airy_vis_dot(x, airy_vis_band_vector(smear, s)));
  store_angle(own + AIRY_VIS_END_TIME * slots, slots,
              airy_vis_dot(x, airy_vis_time_vector(smear, s)));
  if (!sources) return;
  airy_vis_epoch at = epoch;
  airy_vis_ellipse ellipse = airy_vis_ellipse_of(&at, shapes + source_of[block.first + i], sources,
                                                 smear.per_wavelength, s);
  own[AIRY_VIS_END_ELLIPSE * slots] = airy_vis_dot(x, ellipse.major);
  own[(AIRY_VIS_END_ELLIPSE + 1) * slots] = airy_vis_dot(x, ellipse.minor);
}

DEVICE double weight_of(GLOBAL const double *one, GLOBAL const double *two, int slots, int smeared,
                        int gaussian) {
  double weight = 1;
  if (smeared) {
    airy_vis_fraction band = airy_vis_sinc(load_angle(one + AIRY_VIS_END_BAND * slots, slots),
                                           load_angle(two + AIRY_VIS_END_BAND * slots, slots));
    airy_vis_fraction time = airy_vis_sinc(load_angle(one + AIRY_VIS_END_TIME * slots, slots),
                                           load_angle(two + AIRY_VIS_END_TIME * slots, slots));
    weight = band.above * time.above / (band.below * time.below);
  }
  if (gaussian) {
    int at = AIRY_VIS_END_ELLIPSE * slots;
    double major = two[at] - one[at], minor = two[at + slots] - one[at + slots];
    weight *= airy_vis_decay(major * major + minor * minor);
  }
  return weight;
}

// An item adds one term over one split of the sources, the grid's second axis, to
// sums[split][term][field]. Field f is the product in bits 2 f and 2 f + 1 of `products`.
KERNEL add_pairs(int64_t count, int64_t slots, int64_t terms, GLOBAL const int *term,
                 int64_t smeared, int64_t gaussian, int64_t fields, int64_t products,
                 GLOBAL const double *ends, GLOBAL value *sums) {
  if (ITEM(0) >= terms) return;
  const int row = (int)slots, splits = (int)GROUPS(1);
  GLOBAL const double *start = ends + GROUP(1) * AIRY_VIS_END_ROWS * slots;
  GLOBAL const double *one = start + term[2 * ITEM(0)], *two = start + term[2 * ITEM(0) + 1];
  airy_vis_complex sum[4] = {{0, 0}, {0, 0}, {0, 0}, {0, 0}};
  for (int source = (int)GROUP(1); source < (int)count; source += splits) {
    double weight = weight_of(one, two, row, (int)smeared, (int)gaussian);
#pragma unroll
    for (int product = 0; product < 4; product++) {
      airy_vis_complex a = airy_vis_feed_product(
          load_feed(one + (AIRY_VIS_END_WEIGHTED + 4 * (product / 2)) * row, row),
          load_feed(two + (AIRY_VIS_END_PLAIN + 4 * (product % 2)) * row, row));
      sum[product].re += weight * a.re;
      sum[product].im += weight * a.im;
    }
    one += splits * AIRY_VIS_END_ROWS * row;
    two += splits * AIRY_VIS_END_ROWS * row;
  }
  GLOBAL value *out = sums + (GROUP(1) * terms + ITEM(0)) * fields;
  for (int field = 0; field < fields; field++)
#pragma unroll
    for (int product = 0; product < 4; product++)
      if ((products >> 2 * field & 3) == product) {
        out[field].re += (REAL)sum[product].re;
        out[field].im += (REAL)sum[product].im;
      }
}
