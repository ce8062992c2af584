// Azimuthal integration of a batch of frames: unpack, transpose to [pixel][frame], and sum.

// Adds the bytes that continue a length of 15. Running out gives one that fits no block.
DEVICE int read_length(GLOBAL const uint8_t *stored, int *at, int end, int length) {
  bool more = length == 15;
  while (more && *at < end && length <= AIRY_INTEGRATE_GPU_BLOCK_BYTES) {
    more = stored[*at] == 255;
    length += stored[(*at)++];
  }
  return more ? AIRY_INTEGRATE_GPU_BLOCK_BYTES + 1 : length;
}

DEVICE float float_of(uint32_t bits) {
  union {
    uint32_t bits;
    float value;
  } both;
  both.bits = bits;
  return both.value;
}

DEVICE uint32_t bits_of(float value) {
  union {
    uint32_t bits;
    float value;
  } both;
  both.value = value;
  return both.bits;
}

DEVICE float judge_bits(airy_integrate_gpu_frame frame, uint32_t bits) {
  int64_t sign = frame.is_signed << (8 * frame.value_bytes - 1);
  return airy_integrate_judge(frame.valid, frame.is_float
                                               ? (double)float_of(bits)
                                               : (double)(((int64_t)bits ^ sign) - sign));
}

// A group takes one block of one frame. All its items follow the same LZ4 sequences, and share each
// copy. `starts` holds the place in `stored` of each block's length, and last of the plain tail.
KERNEL unpack_blocks(GLOBAL const uint8_t *stored, GLOBAL const int64_t *starts,
                     int64_t starts_per_frame, GLOBAL const airy_integrate_gpu_frame *frames,
                     int64_t pixels, GLOBAL float *rows, GLOBAL int32_t *corrupt) {
  LOCAL uint8_t planes[AIRY_INTEGRATE_GPU_BLOCK_BYTES];
  airy_integrate_gpu_frame frame = frames[GROUP(1)];
  int item = (int)LID(0), items = (int)LSIZE(0), size = (int)frame.value_bytes;
  bool exists = GROUP(0) < frame.blocks, plain = GROUP(0) == frame.blocks - 1;
  int64_t eights = pixels - pixels % 8, first = plain ? eights : GROUP(0) * frame.block_values;
  int64_t left = plain ? pixels % 8 : eights - first;
  int count = !exists ? 0 : (int)(plain || left < frame.block_values ? left : frame.block_values);
  GLOBAL const int64_t *start = starts + GROUP(1) * starts_per_frame + (exists ? GROUP(0) : 0);
  GLOBAL const uint8_t *block = stored + (exists ? start[0] + (plain ? 0 : 4) : 0);
  int end = exists && !plain ? (int)(start[1] - start[0]) - 4 : 0;
  int bytes = count * size, at = 0, filled = 0;
  bool sound = true, more = exists && !plain;
  while (more) {
    int token = at < end ? block[at] : 0;
    at++;
    int literals = read_length(block, &at, end, token >> 4);
    sound = literals <= end - at && literals <= bytes - filled;
    if (sound)
      for (int i = item; i < literals; i += items) planes[filled + i] = block[at + i];
    at += literals;
    filled += literals;
    more = sound && at + 2 < end;
    int back = more ? block[at] | block[at + 1] << 8 : 1, length = 0;
    if (more) {
      at += 2;
      length = read_length(block, &at, end, token & 15) + 4;
      more = sound = back > 0 && back <= filled && length <= bytes - filled;
    }
    BARRIER();
    if (more)
      for (int i = item; i < length; i += items)
        planes[filled + i] = planes[filled - back + (i < back ? i : i % back)];
    filled += length;
  }
  BARRIER();
  sound = sound && (plain || (at == end && filled == bytes));
  if (!sound && !item) corrupt[GROUP(1)] = 1;
  for (int i = item; i < count; i += items) {
    uint32_t bits = 0;
    if (plain)
      for (int b = 0; b < size; b++) bits |= (uint32_t)block[i * size + b] << 8 * b;
    else if (sound)
      for (int b = 0; b < 8 * size; b++)
        bits |= (uint32_t)(planes[b * (count / 8) + i / 8] >> i % 8 & 1) << b;
    rows[GROUP(1) * pixels + first + i] = judge_bits(frame, bits);
  }
}

// A group takes AIRY_INTEGRATE_GPU_LANES pixels of each frame.
KERNEL transpose_frames(GLOBAL const float *rows, int64_t pixels, airy_integrate_gpu_task task,
                        GLOBAL float *columns) {
  LOCAL float square[AIRY_INTEGRATE_GPU_LANES][AIRY_INTEGRATE_GPU_LANES + 1];
  int64_t first = GROUP(0) * AIRY_INTEGRATE_GPU_LANES;
  int lanes = (int)task.lanes;
  for (int i = (int)LID(0); i < lanes * AIRY_INTEGRATE_GPU_LANES; i += (int)LSIZE(0)) {
    int frame = i / AIRY_INTEGRATE_GPU_LANES, p = i % AIRY_INTEGRATE_GPU_LANES;
    square[frame][p] =
        frame < task.frames && first + p < pixels ? rows[frame * pixels + first + p] : NAN;
  }
  BARRIER();
  for (int i = (int)LID(0); i < lanes * AIRY_INTEGRATE_GPU_LANES; i += (int)LSIZE(0))
    if (first + i / lanes < pixels) columns[first * lanes + i] = square[i % lanes][i / lanes];
}

// Numbers that order as the floats do.
DEVICE uint32_t rank_of(float value) {
  uint32_t bits = bits_of(value + 0.0f);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

DEVICE float value_at(uint32_t rank) { return float_of(rank >> 31 ? rank & 0x7FFFFFFFu : ~rank); }

DEVICE airy_integrate_bin_sums add_sums(airy_integrate_bin_sums a, airy_integrate_bin_sums b) {
  a.signal += b.signal;
  a.norm += b.norm;
  a.count += b.count;
  a.variance += b.variance;
  a.cross += b.cross;
  a.norm_squared += b.norm_squared;
  return a;
}

// An item takes one frame and one slice of one bin. Neighbours are frames, so that reads coalesce.
// Clipping and the median sum again over the pixels whose s / n lies between two ranks: the first
// narrows those by the deviation, and the second finds a rank's bits one by one.
KERNEL sum_bins(GLOBAL const int64_t *starts, GLOBAL const airy_integrate_entry *entries,
                GLOBAL const float *darks, GLOBAL const float *values,
                GLOBAL const float *variances, GLOBAL const airy_integrate_gpu_frame *frames,
                airy_integrate_gpu_task task, GLOBAL float *curves, GLOBAL double *kept_sums) {
  LOCAL airy_integrate_bin_sums parts[MOST_GROUP];
  int64_t lane = ITEM(0) % task.lanes, slice = ITEM(0) / task.lanes % task.slices;
  int64_t bin = ITEM(0) / task.lanes / task.slices;
  bool exists = bin < task.bins && lane < task.frames;
  int64_t first = exists ? starts[bin] + slice : 0, end = exists ? starts[bin + 1] : 0;
  airy_integrate_bin_sums none = {.signal = 0,
                                  .norm = 0,
                                  .count = 0,
                                  .variance = 0,
                                  .cross = 0,
                                  .norm_squared = 0},
                          total = none;
  uint32_t low = 0, high = 0xFFFFFFFFu, median = 0;
  int passes = 1 + (task.median ? 32 : (int)task.clip_iterations);
  for (int pass = 0; pass < passes; pass++) {
    airy_integrate_bin_sums sums = none;
    for (int64_t i = first; i < end; i += task.slices) {
      airy_integrate_entry entry = entries[i];
      float raw = values[entry.pixel * task.lanes + lane], norm = entry.norm;
      float signal = task.has_dark ? raw - darks[entry.pixel] : raw;
      if (isnan(raw) || (pass && (rank_of(signal / norm) < low || rank_of(signal / norm) > high)))
        continue;
      double w = entry.weight, ws = w * signal;
      double wn = task.median ? entry.weight * norm : w * norm; // a tie must fall as on the CPU
      sums.signal += ws;
      sums.norm += wn;
      sums.count += w;
      if (task.azimuthal) {
        sums.variance += ws * ws;
        sums.cross += ws * wn;
      }
      if (task.poisson) sums.variance += w * w * fmax(raw, 1.0f);
      if (task.has_variance) sums.variance += w * w * variances[entry.pixel * task.lanes + lane];
      if (task.azimuthal || task.clip_iterations) sums.norm_squared += wn * wn;
    }
    parts[LID(0)] = sums;
    BARRIER();
    sums = none;
    for (int64_t s = 0; s < task.slices; s++)
      sums = add_sums(sums, parts[LID(0) + (s - slice) * task.lanes]);
    BARRIER();
    if (!pass || !task.median) total = sums;
    if (task.median) {
      if (pass && sums.norm < total.norm / 2) median = high + 1;
      high = median | (pass < 32 ? 0x7FFFFFFFu >> pass : 0);
    } else if (task.clip_iterations && total.norm > 0) {
      double mean = total.signal / total.norm;
      double reach = airy_integrate_clip_reach(total, task.sigma_clip, task.azimuthal);
      uint32_t from = rank_of((float)(mean - reach)), to = rank_of((float)(mean + reach));
      low = from > low ? from : low;
      high = to < high ? to : high;
    }
  }
  if (exists && !slice) {
    int64_t at = lane * task.bins + bin, plane = task.frames * task.bins;
    double divisor = frames[lane].divisor;
    double signal = task.median ? value_at(median) * total.norm : total.signal;
    curves[at] = airy_integrate_bin_value(signal, total.norm, divisor, (float)task.empty);
    if (task.poisson || task.azimuthal || task.has_variance)
      curves[plane + at] =
          airy_integrate_bin_value(sqrt(airy_integrate_bin_variance(total, task.azimuthal)),
                                   total.norm, divisor, (float)task.empty);
    if (task.keeps_sums) {
      kept_sums[at] = total.signal;
      kept_sums[plane + at] = total.norm * divisor;
      kept_sums[2 * plane + at] = total.count;
    }
  }
}
