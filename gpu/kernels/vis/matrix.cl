// The matrix path of airy vis: the operands of its products, and its dots. Needs vis.cl.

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

// The item's source has these fields, or zeros if it pads the block.
DEVICE void find_fields(airy_vis_kernel_block block, airy_vis_gpu_pairing pairing,
                        GLOBAL const double *matrices, value *fields) {
#pragma unroll
  for (int field = 0; field < 4; field++)
    fields[field] = field < pairing.fields && ITEM(0) < block.count
                        ? field_of(pairing, field, matrices + ITEM(0), block.stride)
                        : value_of(0, 0);
}

// One slot's rows of the left operand: each field times the conjugate phasor.
DEVICE void store_weighted(GLOBAL value *left, int64_t stride, int count, const value *fields,
                           value phasor) {
#pragma unroll
  for (int field = 0; field < 4; field++)
    if (field < count) left[field * stride] = times_conjugate(fields[field], phasor);
}

// The group loads the positions of the slots from `first` on, in wavelengths, and gives their
// count.
DEVICE int load_positions(int64_t first, int64_t slots, GLOBAL const double *position_m,
                          double per_wavelength, IN_LOCAL airy_vis_xyz *position) {
  int count = (int)(slots - first < AIRY_VIS_GPU_SLOTS ? slots - first : AIRY_VIS_GPU_SLOTS);
  BARRIER();
  for (int i = (int)LID(0); i < count; i += (int)LSIZE(0)) {
    airy_vis_xyz at = column(position_m, slots, first + i);
    position[i] =
        airy_vis_xyz_of(per_wavelength * at.x, per_wavelength * at.y, per_wavelength * at.z);
  }
  BARRIER();
  return count;
}

DEVICE airy_vis_xyz own_direction(airy_vis_kernel_block block, GLOBAL const double *batch) {
  return ITEM(0) < block.count ? column(batch, block.batch_stride, block.first + ITEM(0))
                               : airy_vis_xyz_of(0, 0, 0);
}

DEVICE value phasor_of(airy_vis_xyz position, airy_vis_xyz s) {
  double turns = airy_vis_dot(position, s);
  REAL half_turns = (REAL)(2 * (turns - rint(turns)));
#ifdef __CUDACC__
  value phasor;
  sincospi(half_turns, &phasor.im, &phasor.re);
  return phasor;
#else
  return value_of(cospi(half_turns), sinpi(half_turns));
#endif
}

// phasors[slot][block], and left[slot][field][block] for a pairing's fields, of which there may be
// none. The second axis runs over slots, here and below.
KERNEL find_phasors(airy_vis_kernel_block block, GLOBAL const double *batch, int64_t slots,
                    GLOBAL const double *position_m, double per_wavelength,
                    airy_vis_gpu_pairing pairing, GLOBAL const double *matrices,
                    GLOBAL value *phasors, GLOBAL value *left) {
  LOCAL airy_vis_xyz position[AIRY_VIS_GPU_SLOTS];
  airy_vis_xyz s = own_direction(block, batch);
  value fields[4];
  find_fields(block, pairing, matrices, fields);
  for (int64_t first = GROUP(1) * AIRY_VIS_GPU_SLOTS; first < slots;
       first += GROUPS(1) * AIRY_VIS_GPU_SLOTS) {
    int count = load_positions(first, slots, position_m, per_wavelength, position);
    if (ITEM(0) >= block.padded) count = 0;
    for (int i = 0; i < count; i++) {
      int64_t row = (first + i) * block.stride;
      value phasor = phasors[row + ITEM(0)] = phasor_of(position[i], s);
      store_weighted(left + row * pairing.fields + ITEM(0), block.stride, (int)pairing.fields,
                     fields, phasor);
    }
  }
}

// left[row][field][block], for a run of slots and one of several pairs of beams.
KERNEL weigh_phasors(airy_vis_kernel_block block, airy_vis_gpu_pairing pairing,
                     GLOBAL const double *matrices, int64_t first_slot, int64_t rows,
                     GLOBAL const value *phasors, GLOBAL value *left) {
  int64_t i = ITEM(0);
  if (i >= block.padded) return;
  value fields[4];
  find_fields(block, pairing, matrices, fields);
  for (int64_t row = GROUP(1); row < rows; row += GROUPS(1))
    store_weighted(left + row * pairing.fields * block.stride + i, block.stride,
                   (int)pairing.fields, fields, phasors[(first_slot + row) * block.stride + i]);
}

// One feed's values along the sky's two axes.
typedef struct __attribute__((aligned(16))) {
  value first, second;
} axis_pair;

DEVICE axis_pair own_feed(airy_vis_kernel_block block, GLOBAL const double *matrices, int64_t beam,
                          int weighted, int feed) {
  airy_vis_feed j =
      ITEM(0) < block.count
          ? load_feed(matrices + feed_start(beam, weighted, feed, block.stride) + ITEM(0),
                      block.stride)
          : airy_vis_feed_of(0, 0, 0, 0);
  axis_pair pair = {value_of((REAL)j.re0, (REAL)j.im0), value_of((REAL)j.re1, (REAL)j.im1)};
  return pair;
}

// Both operands by antenna, as [slot][feed][block][axis]. The left is each slot's J C times its
// conjugate phasor, and the right is the phasor times the conjugate of J.
KERNEL modulate_phasors(airy_vis_kernel_block block, GLOBAL const double *batch, int64_t slots,
                        GLOBAL const double *position_m, double per_wavelength,
                        GLOBAL const int *beam_of, GLOBAL const double *matrices,
                        GLOBAL axis_pair *right, GLOBAL axis_pair *left) {
  LOCAL airy_vis_xyz position[AIRY_VIS_GPU_SLOTS];
  airy_vis_xyz s = own_direction(block, batch);
  for (int64_t first = GROUP(1) * AIRY_VIS_GPU_SLOTS; first < slots;
       first += GROUPS(1) * AIRY_VIS_GPU_SLOTS) {
    int count = load_positions(first, slots, position_m, per_wavelength, position);
    if (ITEM(0) >= block.padded) count = 0;
    for (int i = 0; i < count; i++) {
      value phasor = phasor_of(position[i], s);
      int beam = beam_of[first + i];
      for (int feed = 0; feed < 2; feed++) {
        axis_pair plain = own_feed(block, matrices, beam, 0, feed);
        axis_pair weighted = own_feed(block, matrices, beam, 1, feed);
        axis_pair on_right = {times_conjugate(phasor, plain.first),
                              times_conjugate(phasor, plain.second)};
        axis_pair on_left = {times_conjugate(weighted.first, phasor),
                             times_conjugate(weighted.second, phasor)};
        int64_t at = (2 * (first + i) + feed) * block.stride + ITEM(0);
        right[at] = on_right;
        left[at] = on_left;
      }
    }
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
