// Kernels for the commonest windows: those along one axis, and small medians. image_filter takes
// any window, at many times their cost.

// `how` and `step` are constants, so that across rows neighbouring taps share their loads.
DEVICE void apply_taps(int how, IN_LOCAL const REAL *cells, int step, IN_LOCAL const REAL *weights,
                       int taps, REAL *results) {
  REAL sums[IMAGE_OWN];
  EACH_OWN(i) sums[i] = 0;
#pragma unroll 8
  for (int tap = 0; tap < taps; tap++, cells += step) {
    EACH_OWN(i) {
      REAL value = cells[i * IMAGE_LANES];
      if (how == IMAGE_WEIGH)
        sums[i] = fma(weights[tap], value, sums[i]);
      else
        results[i] = (value < results[i]) == (how == IMAGE_MIN) ? value : results[i];
    }
  }
  if (how == IMAGE_WEIGH) EACH_OWN(i) results[i] += sums[i];
}

// A group of MOST_GROUP items is IMAGE_TEAMS teams of IMAGE_LANES. Along rows, each team has a
// stretch of a row of its own. Across rows, the teams follow each other down IMAGE_LANES columns.
// Either way an item's voxels lie IMAGE_LANES apart in local memory, which holds a chunk of taps.
DEVICE void run_pass(bool along_rows, IN_LOCAL REAL *cells, GLOBAL const char *from, image_pass p,
                     GLOBAL const float *table, GLOBAL char *to) {
  enum { STRETCH = IMAGE_OWN * IMAGE_LANES, PITCH = STRETCH + IMAGE_CHUNK_TAPS };
  IN_LOCAL REAL *weights = cells + IMAGE_CELLS - IMAGE_CHUNK_TAPS;
  const int item = (int)LID(0), lane = item & (IMAGE_LANES - 1), team = item >> IMAGE_LANE_BITS;
  const uint32_t rest = (uint32_t)GROUP(0) / (uint32_t)p.groups[0],
                 outer = rest / (uint32_t)p.groups[1];
  const int x_group = (int)((uint32_t)GROUP(0) - rest * (uint32_t)p.groups[0]);
  const int y_group = (int)(rest - outer * (uint32_t)p.groups[1]);
  const int corner = along_rows ? x_group * STRETCH : y_group * (IMAGE_TEAMS * IMAGE_OWN);
  const int side = along_rows ? y_group * IMAGE_TEAMS + team : x_group * IMAGE_LANES + lane;
  const int length = min((int)p.size[0] - corner, along_rows ? STRETCH : IMAGE_TEAMS * IMAGE_OWN);
  const bool exists = side < (int)p.size[1];

  // The item fills every `gap`th place along the axis from `first`, and computes from `own` on.
  const int first = along_rows ? lane : team, gap = along_rows ? IMAGE_LANES : IMAGE_TEAMS;
  const int own = along_rows ? lane : team * IMAGE_OWN, step = along_rows ? 1 : IMAGE_LANES;
  const int count = !exists      ? 0
                    : along_rows ? (length - lane + IMAGE_LANES - 1) >> IMAGE_LANE_BITS
                                 : length - own;
  cells += along_rows ? team * PITCH : lane;
  image_line line;
  line.start = p.in_first + (along_rows ? side * p.in_stride[1] : side) + outer * p.in_stride[2];
  line.stride = along_rows ? 1 : p.in_stride[0];
  line.last = (int)p.in_length - 1;
  REAL values[IMAGE_OWN], results[IMAGE_OWN];
  EACH_OWN(i) results[i] = p.how == IMAGE_MIN ? INFINITY : p.how == IMAGE_MAX ? -INFINITY : 0;

  for (int tap = 0; tap < (int)p.taps; tap += IMAGE_CHUNK_TAPS) {
    const int taps = min((int)p.taps - tap, (int)IMAGE_CHUNK_TAPS),
              end = exists ? length + taps - 1 : 0;
    BARRIER();
    if (item < taps)
      weights[item] = p.how != IMAGE_WEIGH ? 1
                      : sizeof(REAL) == 8 && p.out_type == AIRY_F64
                          ? ((GLOBAL const REAL *)table)[tap + item]
                          : table[tap + item];
#pragma unroll 1
    for (int place = first; place < end; place += IMAGE_OWN * gap) {
      const int left = (int)((uint32_t)(end - place + gap - 1) / gap);
      load_own(from, p.in_type, line, (int)p.shift + corner + tap + place, gap, left, values);
      EACH_OWN(i) {
        if (i >= left) break;
        cells[(place + i * gap) * step] = values[i];
      }
    }
    BARRIER();
    if (count <= 0) continue;
    if (p.how == IMAGE_MIN)
      apply_taps(IMAGE_MIN, cells + own * step, step, weights, taps, results);
    else if (p.how == IMAGE_MAX)
      apply_taps(IMAGE_MAX, cells + own * step, step, weights, taps, results);
    else
      apply_taps(IMAGE_WEIGH, cells + own * step, step, weights, taps, results);
  }
  if (p.how == IMAGE_SUM) EACH_OWN(i) results[i] /= (REAL)p.divisor;
  int64_t place =
      along_rows ? corner + own + side * p.out_stride[1] : (corner + own) * p.out_stride[0] + side;
  store_own(to, p.out_type, p.out_first + place + outer * p.out_stride[2],
            along_rows ? IMAGE_LANES : p.out_stride[0], count, results);
}

KERNEL image_along_rows(GLOBAL const char *from, image_pass p, GLOBAL const float *table,
                        GLOBAL char *to) {
  LOCAL REAL cells[IMAGE_CELLS];
  run_pass(true, cells, from, p, table, to);
}

KERNEL image_across_rows(GLOBAL const char *from, image_pass p, GLOBAL const float *table,
                         GLOBAL char *to) {
  LOCAL REAL cells[IMAGE_CELLS];
  run_pass(false, cells, from, p, table, to);
}

DEVICE void order(REAL *low, REAL *high) {
  REAL least = fmin(*low, *high);
  *high = fmax(*low, *high);
  *low = least;
}

// Of just over half the values, neither the least nor the greatest can be the median. So both go,
// and the next value joins (Perrot, Domas and Couturier 2014). `count` is an odd constant.
DEVICE REAL median_of(const REAL *values, int count) {
  const int last = count / 2 + 1;
  REAL kept[IMAGE_MEDIAN_TAPS / 2 + 2];
#pragma unroll
  for (int i = 0; i < last; i++) kept[i] = values[i];
#pragma unroll
  for (int first = 0; first < last - 1; first++) {
    kept[last] = values[last + first];
#pragma unroll
    for (int i = 0; i < (last - first + 1) / 2; i++) order(kept + first + i, kept + last - i);
#pragma unroll
    for (int i = 1; i <= (last - first) / 2; i++) {
      order(kept + first, kept + first + i);
      order(kept + last - i, kept + last);
    }
  }
  return kept[last - 1];
}

// An item walks down IMAGE_WALK voxels of a column with its window in registers, so each step loads
// only the window's last rows. `depth` and `side` are constants.
DEVICE void walk_medians(int depth, int side, GLOBAL const char *from, image_view in,
                         GLOBAL char *to, image_view out) {
  const uint32_t columns = (uint32_t)out.size[2],
                 walks = ((uint32_t)out.size[1] + IMAGE_WALK - 1) / IMAGE_WALK;
  const uint32_t rest = (uint32_t)ITEM(0) / columns, z = rest / walks;
  const int x = (int)((uint32_t)ITEM(0) - rest * columns),
            first = (int)(rest - z * walks) * IMAGE_WALK;
  const int end = min(first + IMAGE_WALK, (int)out.size[1]), slab = depth * side;
  if (z >= out.size[0]) return;
  REAL window[IMAGE_MEDIAN_TAPS], median[IMAGE_OWN];
#pragma unroll
  for (int i = 0; i < slab * side; i++) window[i] = 0;
#pragma unroll 1
  for (int y = first - (side - 1); y < end; y++) {
#pragma unroll
    for (int i = 0; i < slab * (side - 1); i++) window[i] = window[i + slab];
#pragma unroll
    for (int k = 0; k < depth; k++)
      load_own(from, in.type, row_of(&in, &out, (int)z + k - depth / 2, y + side / 2),
               x + (int)(out.at[2] - in.at[2]) - side / 2, 1, side,
               window + slab * (side - 1) + k * side);
    if (y < first) continue;
    median[0] = median_of(window, slab * side);
    store_own(to, out.type, out.first + z * out.stride[0] + y * out.stride[1] + x, 0, 1, median);
  }
}

#define MEDIAN_KERNEL(depth, side)                                                              \
  KERNEL image_median_##depth##x##side(GLOBAL const char *from, image_view in, GLOBAL char *to, \
                                       image_view out) {                                        \
    walk_medians(depth, side, from, in, to, out);                                               \
  }
MEDIAN_KERNEL(1, 3)
MEDIAN_KERNEL(1, 5)
MEDIAN_KERNEL(3, 3)
