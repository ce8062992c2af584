// Azimuthal integration of a batch of frames: unpack, transpose to [pixel][frame], and sum.

// Adds the bytes that continue a length of 15. Running out gives one that fits no block.
DEVICE int read_length(GLOBAL const uint8_t *stored, int *at, int end) {
  int length = 15;
  bool more = true;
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

// A match that is longer than the way back repeats. Most bytes are in runs of zeros with a period
// of 1 or 2, where all of an item's bytes are the same.
DEVICE void copy_match(IN_LOCAL uint8_t *to, int back, int length, int item, int items) {
  if (item >= length) return;
  if (back <= 2 && items > 1) {
    const uint8_t byte = to[(item & (back - 1)) - back];
    IN_LOCAL uint8_t *at = to + item;
    int left = length - item;
#pragma unroll 1
    for (; left > 3 * items; left -= 4 * items, at += 4 * items)
      at[0] = at[items] = at[2 * items] = at[3 * items] = byte;
#pragma unroll 1
    for (; left > 0; left -= items, at += items) *at = byte;
  } else {
#pragma unroll 1
    for (int i = item; i < length; i += items) to[i] = to[(i < back ? i : i % back) - back];
  }
}

// Bits below this are a valid integer as they stand, as most counts are.
DEVICE uint32_t plain_below(airy_integrate_gpu_frame frame) {
  double end = frame.is_float || frame.valid.least > 0 ? 0 : frame.valid.most;
  for (int i = 0; i < AIRY_INTEGRATE_MOST_HOLES; i++)
    if (i < frame.valid.holes && frame.valid.high[i] >= 0) end = fmin(end, frame.valid.low[i]);
  return (uint32_t)fmin(fmax(end, 0.), (double)(1u << (8 * frame.value_bytes - 1)));
}

// Eight values, from a byte of each bit plane. Each byte of the eight words is a matrix of 8 x 8
// bits, and all four are transposed at once (Warren, Hacker's Delight, 7-3).
DEVICE void gather_eight(IN_LOCAL const uint8_t *planes, int plane_bytes, int size,
                         uint32_t *words) {
#pragma unroll
  for (int byte = 0; byte < 4; byte++) {
    if (byte == size) break;
#pragma unroll
    for (int i = 0; i < 8; i++, planes += plane_bytes) words[i] += (uint32_t)*planes << 8 * byte;
  }
#pragma unroll
  for (int gap = 1; gap < 8; gap *= 2) {
    const uint32_t mask = gap == 1 ? 0x55555555u : gap == 2 ? 0x33333333u : 0x0F0F0F0Fu;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      if (i & gap) continue;
      uint32_t differing = (words[i] >> gap ^ words[i + gap]) & mask;
      words[i] ^= differing << gap;
      words[i + gap] ^= differing;
    }
  }
}

DEVICE void judge_eight(airy_integrate_gpu_frame frame, uint32_t below, const uint32_t *words,
                        IN_LOCAL uint32_t *values) {
  uint32_t any = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) any |= words[i];
  if (any < below) {
#pragma unroll
    for (int i = 0; i < 8; i++) values[i] = bits_of((float)words[i]);
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; i++) values[i] = words[i];
#pragma unroll 1
  for (int i = 0; i < 8; i++) values[i] = bits_of(judge_bits(frame, values[i]));
}

// A group takes one block of one frame. All its items follow the same LZ4 sequences, and share each
// copy. `starts` holds the place in `stored` of each block's length, and last of the plain tail.
KERNEL unpack_blocks(GLOBAL const uint8_t *stored, GLOBAL const int64_t *starts,
                     int64_t starts_per_frame, GLOBAL const airy_integrate_gpu_frame *frames,
                     int64_t pixels, GLOBAL float *rows, GLOBAL int32_t *corrupt) {
  enum { MOST_ITEMS = AIRY_INTEGRATE_GPU_BLOCK_ITEMS };
  LOCAL uint8_t planes[AIRY_INTEGRATE_GPU_BLOCK_BYTES];
  LOCAL uint32_t values[9 * MOST_ITEMS]; // the ninth spreads them over the banks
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
  bool sound = true;
  while (exists && !plain) {
    int token = at < end ? block[at] : 0, literals = token >> 4;
    at++;
    if (literals == 15) literals = read_length(block, &at, end);
    sound = literals <= min(end - at, bytes - filled);
    if (sound) {
#pragma unroll 1
      for (int i = item; i < literals; i += items) planes[filled + i] = block[at + i];
    }
    at += literals;
    filled += literals;
    if (!sound || at + 2 >= end) break;
    int back = block[at] | block[at + 1] << 8;
    at += 2;
    int length = 4 + ((token & 15) == 15 ? read_length(block, &at, end) : token & 15);
    sound = back > 0 && back <= filled && length <= bytes - filled;
    if (!sound) break;
    BARRIER();
    copy_match(planes + filled, back, length, item, items);
    filled += length;
  }
  BARRIER();
  sound = sound && (plain || (at == end && filled == bytes));
  if (!sound && !item) corrupt[GROUP(1)] = 1;
  rows += GROUP(1) * pixels + first;
  const uint32_t below = plain_below(frame);
  // Values pass through local memory, so that neighbouring items write neighbouring pixels.
  for (int done = 0; done < count; done += 8 * items) {
    int round = min(count - done, 8 * items);
    if (plain) { // under eight values
      for (int i = item; i < round; i += items) {
        uint32_t bits = 0;
        for (int b = 0; b < size; b++) bits |= (uint32_t)block[i * size + b] << 8 * b;
        values[i] = bits_of(judge_bits(frame, bits));
      }
    } else if (8 * item < round) {
      uint32_t words[8] = {0, 0, 0, 0, 0, 0, 0, 0};
      if (sound) gather_eight(planes + (done >> 3) + item, count >> 3, size, words);
      judge_eight(frame, below, words, values + 9 * item);
    }
    BARRIER();
    GLOBAL float *to = rows + done;
    if (round == 8 * MOST_ITEMS) { // as most are, and then the steps are constants
      IN_LOCAL const uint32_t *own = values + item + (item >> 3);
#pragma unroll
      for (int i = 0; i < 8; i++)
        (to + item)[i * MOST_ITEMS] = float_of(own[i * 9 * MOST_ITEMS / 8]);
    } else {
#pragma unroll 1
      for (int i = item; i < round; i += items) to[i] = float_of(values[i + (i >> 3)]);
    }
    BARRIER();
  }
}

DEVICE void write_strip(IN_LOCAL const float *strips, int count, int items, int bits,
                        GLOBAL float *columns) {
  const int item = (int)LID(0), lanes = 1 << bits, step = max(items >> bits, 1), own = item >> bits;
#pragma unroll 1
  for (int lane = item & (lanes - 1); lane < lanes; lane += items) { // once, but in a tiny group
    IN_LOCAL const float *from = strips + lane * (AIRY_INTEGRATE_GPU_STRIP + 1) + own;
    GLOBAL float *to = columns + (own << bits) + lane;
    for (int p = 0; p < count; p += step)
      if (p + own < count) to[p << bits] = from[p];
  }
}

// A group takes a strip of pixels from each frame. There are 2^lane_bits lanes.
KERNEL transpose_frames(GLOBAL const float *rows, int64_t pixels, int64_t frames, int64_t lane_bits,
                        GLOBAL float *columns) {
  enum { STRIP = AIRY_INTEGRATE_GPU_STRIP, PITCH = STRIP + 1, MOST_BITS = 5 };
  LOCAL float strips[AIRY_INTEGRATE_GPU_LANES * PITCH];
  const int64_t first = GROUP(0) * STRIP;
  const int item = (int)LID(0), items = (int)LSIZE(0), bits = (int)lane_bits, lanes = 1 << bits;
  const int count = (int)(pixels - first < STRIP ? pixels - first : STRIP);
#pragma unroll 1
  for (int p = item; p < count; p += items) {
    GLOBAL const float *from = rows + first + p;
    for (int lane = 0; lane < (int)frames; lane++, from += pixels) strips[lane * PITCH + p] = *from;
    for (int lane = (int)frames; lane < lanes; lane++) strips[lane * PITCH + p] = NAN;
  }
  BARRIER();
  columns += first << bits;
  if (count == STRIP && items == STRIP && bits == MOST_BITS) // constants let the loop unroll
    write_strip(strips, STRIP, STRIP, MOST_BITS, columns);
  else
    write_strip(strips, count, items, bits, columns);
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
  a.squares += b.squares;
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
                                  .norm_squared = 0,
                                  .squares = 0},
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
      if (task.poisson) sums.variance += w * w * fmax(raw, task.counts ? 0.0f : 1.0f);
      if (task.counts) sums.squares += w * w;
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
  if (exists && !slice && task.adds) {
    ((GLOBAL airy_integrate_row_sums *)kept_sums)[lane * task.bins + bin] =
        airy_integrate_frame_sums(total, frames[lane].divisor);
  } else if (exists && !slice) {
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
