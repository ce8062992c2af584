// The kernels of airy image. Voxels of any type are taken as REAL, which the host makes wide
// enough to hold them exactly. Nothing is summed atomically but counts.

#ifdef __CUDACC__
#define ATOMIC_ADD atomicAdd
#define ATOMIC_MIN atomicMin
#else
#define ATOMIC_ADD atomic_add
#define ATOMIC_MIN atomic_min
#endif

// Beyond the view, its nearest voxel.
DEVICE REAL load(GLOBAL const char *data, const image_view *view, int64_t z, int64_t y, int64_t x) {
#define NEAREST(a, i) bounded(i, view->at[a], view->at[a] + view->size[a] - 1)
  int64_t i = index_in(view, NEAREST(0, z), NEAREST(1, y), NEAREST(2, x));
#define LOAD(name, stored) \
  case name: return (REAL)((GLOBAL const stored *)data)[i];
  switch (view->type) { AIRY_EACH_SAMPLE(LOAD) }
  return 0;
}

DEVICE void store(GLOBAL char *data, const image_view *view, int64_t z, int64_t y, int64_t x,
                  REAL value) {
  int64_t i = index_in(view, z, y, x);
  value = fitted(value, view->type);
#define STORE(name, stored) \
  case name: ((GLOBAL stored *)data)[i] = (stored)value; break;
  switch (view->type) { AIRY_EACH_SAMPLE(STORE) }
}

// The voxel with this number, in a view of under 2^31. False if there is none.
DEVICE bool find_voxel(const image_view *view, int64_t number, int64_t *z, int64_t *y, int64_t *x) {
  uint32_t row = (uint32_t)number / (uint32_t)view->size[2], plane = row / (uint32_t)view->size[1];
  *z = view->at[0] + plane;
  *y = view->at[1] + row - plane * view->size[1];
  *x = view->at[2] + number - row * view->size[2];
  return plane < view->size[0];
}

#define OWN_VOXEL(view) \
  int64_t z, y, x;      \
  if (!find_voxel(&view, ITEM(0), &z, &y, &x)) return

KERNEL image_point(GLOBAL const char *from, image_view in, GLOBAL const char *second,
                   image_view other, int64_t how, double first, double limit, GLOBAL char *to,
                   image_view out) {
  image_span span = span_of(&out, ITEM(0));
  if (span.x >= span.end) return;
  const image_line row = row_of(&in, &out, span.z, span.y);
  const int64_t start = out.first + span.z * out.stride[0] + span.y * out.stride[1];
  const REAL c = (REAL)limit;
  EACH_ROUND(span) {
    REAL values[IMAGE_OWN], others[IMAGE_OWN];
    const int count = left_in(span);
    EACH_OWN(i) {
      values[i] = 0;
      others[i] = (REAL)first;
    }
    load_own(from, in.type, row, span.x + (int)(out.at[2] - in.at[2]), IMAGE_LANES, count, values);
    if (other.size[0])
      load_own(second, other.type, row_of(&other, &out, span.z, span.y),
               span.x + (int)(out.at[2] - other.at[2]), IMAGE_LANES, count, others);
#define APPLY(name, expression)                \
  case name:                                   \
    EACH_OWN(i) {                              \
      const REAL a = values[i], b = others[i]; \
      (void)b;                                 \
      values[i] = (REAL)(expression);          \
    }                                          \
    break;
    switch ((int)how) { IMAGE_EACH_FORMULA(APPLY) }
    store_own(to, out.type, start + span.x, IMAGE_LANES, count, values);
  }
}

// The value whose place among all those of the type is `key`.
DEVICE REAL value_of_key(int64_t key, int64_t type) {
  union {
    int64_t bits;
    double value;
  } wide;
  union {
    uint32_t bits;
    float value;
  } narrow;
  wide.bits = key < 0 ? key & 0x7FFFFFFFFFFFFFFF : ~key;
  narrow.bits = (uint32_t)(key >> 31 ? key & 0x7FFFFFFF : ~key);
  return type == AIRY_F64   ? (REAL)wide.value
         : type == AIRY_F32 ? (REAL)narrow.value
                            : (REAL)(key + (int64_t)image_least(type));
}

// A group computes a brick of voxels. It takes the window a chunk at a time, and holds all that the
// brick needs for one in local memory. A median is found bit by bit, by counting lesser values.
KERNEL image_filter(GLOBAL const char *from, image_view in, image_window w,
                    GLOBAL const float *table, double divisor, GLOBAL char *to, image_view out) {
  LOCAL REAL cells[IMAGE_CELLS];
  int32_t side[3], chunks[3], cell[IMAGE_PER_ITEM], below[IMAGE_PER_ITEM];
  int64_t corner[3], key[IMAGE_PER_ITEM], rest = GROUP(0);
  REAL result[IMAGE_PER_ITEM];
  for (int a = 2; a >= 0; a--) {
    int64_t bricks = (out.size[a] + w.brick[a] - 1) / w.brick[a];
    corner[a] = out.at[a] + rest % bricks * w.brick[a];
    rest /= bricks;
    side[a] = (int32_t)(w.brick[a] + w.chunk[a] - 1);
    chunks[a] = (int32_t)((w.size[a] + w.chunk[a] - 1) / w.chunk[a]);
  }
  const int32_t width = (int32_t)w.brick[2], height = (int32_t)w.brick[1],
                all_chunks = chunks[0] * chunks[1] * chunks[2];
  for (int i = 0; i < IMAGE_PER_ITEM; i++) {
    int32_t own = (int32_t)(LID(0) + i * LSIZE(0));
    cell[i] = (own / width / height * side[1] + own / width % height) * side[2] + own % width;
    result[i] = w.how == IMAGE_MIN ? INFINITY : w.how == IMAGE_MAX ? -INFINITY : 0;
    key[i] = 0;
    below[i] = 0;
  }
  const int32_t bits = w.how == IMAGE_MEDIAN ? image_bits(in.type) : 1;
  for (int32_t round = 0; round < bits * all_chunks; round++) {
    const int32_t chunk = round % all_chunks, place = bits - 1 - round / all_chunks;
    const int64_t bit = place == 63 ? -0x7FFFFFFFFFFFFFFF - 1 : (int64_t)1 << place;
    const int64_t k0 = chunk / chunks[2] / chunks[1] * w.chunk[0],
                  j0 = chunk / chunks[2] % chunks[1] * w.chunk[1],
                  h0 = chunk % chunks[2] * w.chunk[2];
    BARRIER();
    if (all_chunks > 1 || !round)
      for (int32_t i = (int32_t)LID(0); i < side[0] * side[1] * side[2]; i += (int32_t)LSIZE(0))
        cells[i] = load(from, &in, corner[0] + k0 - w.before[0] + i / side[2] / side[1],
                        corner[1] + j0 - w.before[1] + i / side[2] % side[1],
                        corner[2] + h0 - w.before[2] + i % side[2]);
    BARRIER();
    REAL sum[IMAGE_PER_ITEM];
    for (int i = 0; i < IMAGE_PER_ITEM; i++) {
      if (w.how == IMAGE_MEDIAN) result[i] = value_of_key(key[i] | bit, in.type);
      sum[i] = 0;
    }
    for (int64_t k = k0; k < k0 + w.chunk[0] && k < w.size[0]; k++)
      for (int64_t j = j0; j < j0 + w.chunk[1] && j < w.size[1]; j++) {
        int64_t line = k * w.size[1] + j,
                reach = w.has_table && w.how != IMAGE_WEIGH ? (int64_t)table[line] : w.size[2];
        int64_t first = bounded(w.before[2] - reach, h0, w.size[2]),
                end = bounded(w.before[2] + reach + 1, 0, bounded(h0 + w.chunk[2], 0, w.size[2]));
        int32_t offset = (int32_t)(((k - k0) * side[1] + j - j0) * side[2] - h0);
        for (int32_t h = (int32_t)first; h < end; h++) {
          int64_t tap = line * w.size[2] + h;
          REAL weight = w.how != IMAGE_WEIGH ? 1
                        : sizeof(REAL) == 8 && out.type == AIRY_F64
                            ? ((GLOBAL const REAL *)table)[tap]
                            : table[tap];
          for (int i = 0; i < IMAGE_PER_ITEM; i++) {
            REAL value = cells[cell[i] + offset + h];
            if (w.how == IMAGE_MEDIAN)
              below[i] += !(value >= result[i]);
            else if (image_adds(w.how))
              sum[i] = fma(weight, value, sum[i]);
            else
              result[i] = (value < result[i]) == (w.how == IMAGE_MIN) ? value : result[i];
          }
        }
      }
    for (int i = 0; i < IMAGE_PER_ITEM; i++) {
      if (w.how != IMAGE_MEDIAN) result[i] += sum[i];
      if (chunk + 1 == all_chunks && below[i] <= w.taps / 2) key[i] |= bit;
      if (chunk + 1 == all_chunks) below[i] = 0;
    }
  }
  for (int i = 0; i < IMAGE_PER_ITEM; i++) {
    int32_t own = (int32_t)(LID(0) + i * LSIZE(0));
    int64_t z = corner[0] + own / width / height, y = corner[1] + own / width % height,
            x = corner[2] + own % width;
    if (z < out.at[0] + out.size[0] && y < out.at[1] + out.size[1] && x < out.at[2] + out.size[2])
      store(to, &out, z, y, x,
            w.how == IMAGE_MEDIAN ? value_of_key(key[i], in.type)
            : w.how == IMAGE_SUM  ? result[i] / (REAL)divisor
                                  : result[i]);
  }
}

KERNEL image_resample(GLOBAL const char *from, image_view in, image_map map, GLOBAL char *to,
                      image_view out) {
  OWN_VOXEL(out);
  int64_t cell[3];
  REAL fraction[3], sum = 0;
  for (int a = 0; a < 3; a++) {
    double place = fmin(fmax(image_place(map.m[a], z, y, x) + (map.linear ? 0 : 0.5), -1.),
                        (double)map.size[a]);
    cell[a] = (int64_t)floor(place);
    fraction[a] = map.linear ? (REAL)(place - floor(place)) : 0;
  }
  for (int corner = 0; corner < (map.linear ? 8 : 1); corner++) {
    REAL share = 1;
    int64_t at[3];
    for (int a = 0; a < 3; a++) {
      at[a] = cell[a] + (corner >> a & 1);
      share *= map.zero_outside && (at[a] < 0 || at[a] >= map.size[a]) ? 0
               : corner >> a & 1                                       ? fraction[a]
                                                                       : 1 - fraction[a];
    }
    if (share != 0) sum += share * load(from, &in, at[0], at[1], at[2]);
  }
  store(to, &out, z, y, x, sum);
}

KERNEL image_deskew(GLOBAL const char *from, image_view in, image_map map, GLOBAL char *to,
                    image_view out) {
  OWN_VOXEL(out);
  const bool along_x = map.slide_axis == 2;
  REAL sum = 0;
  for (int later = 0; later < 2; later++) {
    image_pair pair = image_slide(&map, z, y, x, later);
    for (int i = 0; i < 2; i++)
      if (pair.shares[i] != 0)
        sum += (REAL)pair.shares[i] * load(from, &in, pair.plane, along_x ? y : pair.cell + i,
                                           along_x ? pair.cell + i : x);
  }
  store(to, &out, z, y, x, sum);
}

KERNEL image_reduce(GLOBAL const char *from, image_view in, image_window w, double divisor,
                    GLOBAL char *to, image_view out) {
  OWN_VOXEL(out);
  double sum = 0;
  REAL extreme = w.how == IMAGE_MIN ? INFINITY : -INFINITY;
  for (int64_t k = 0; k < w.size[0]; k++)
    for (int64_t j = 0; j < w.size[1]; j++)
      for (int64_t h = 0; h < w.size[2]; h++) {
        REAL value = load(from, &in, z * w.size[0] + k, y * w.size[1] + j, x * w.size[2] + h);
        if (w.how == IMAGE_SUM)
          sum += value;
        else
          extreme = w.how == IMAGE_MIN ? fmin(extreme, value) : fmax(extreme, value);
      }
  store(to, &out, z, y, x, w.how == IMAGE_SUM ? (REAL)(sum / divisor) : extreme);
}

// Each voxel looks outwards along the axis until nothing nearer can come.
KERNEL image_envelope(GLOBAL const char *from, image_view in, int64_t axis, double voxel_um,
                      int64_t from_mask, int64_t takes_root, GLOBAL char *to, image_view out) {
  OWN_VOXEL(out);
  REAL best = INFINITY;
  for (int64_t d = 0; d < in.size[axis]; d++) {
    REAL length = (REAL)d * (REAL)voxel_um, square = length * length;
    if (square >= best) break;
    for (int64_t step = -d; step <= d; step += 2 * d + !d) {
      REAL value =
          load(from, &in, z + (axis == 0) * step, y + (axis == 1) * step, x + (axis == 2) * step);
      best = fmin(best, square + (!from_mask ? value : value != 0 ? (REAL)INFINITY : 0));
    }
  }
  store(to, &out, z, y, x, takes_root ? sqrt(best) : best);
}

KERNEL image_multiply(GLOBAL REAL *a, GLOBAL const REAL *b, int64_t count, double scale) {
  int64_t i = 2 * ITEM(0);
  if (i >= 2 * count) return;
  REAL re = a[i] * (REAL)scale, im = a[i + 1] * (REAL)scale;
  a[i] = re * b[i] - im * b[i + 1];
  a[i + 1] = re * b[i + 1] + im * b[i];
}

// Each item leaves its least and its greatest. The view's spans need `items`, which may be more.
KERNEL image_range(GLOBAL const char *from, image_view in, int64_t items, GLOBAL double *ranges) {
  REAL low = INFINITY, high = -INFINITY;
  for (int64_t item = ITEM(0); item < items; item += GROUPS(0) * LSIZE(0)) {
    image_span span = span_of(&in, item);
    const image_line row = row_of(&in, &in, span.z, span.y);
    EACH_ROUND(span) {
      REAL values[IMAGE_OWN];
      load_own(from, in.type, row, span.x, IMAGE_LANES, IMAGE_OWN, values); // a repeat does no harm
      EACH_OWN(i) {
        low = fmin(low, values[i]);
        high = isnan(values[i]) ? (REAL)INFINITY : fmax(high, values[i]);
      }
    }
  }
  ranges[2 * ITEM(0)] = low;
  ranges[2 * ITEM(0) + 1] = high;
}

// The first bins, where a dark background falls, are counted in local memory.
KERNEL image_count(GLOBAL const char *from, image_view in, int64_t items, double low, double span,
                   GLOBAL uint32_t *counts) {
  LOCAL uint32_t own[IMAGE_LOCAL_BINS];
  for (int64_t i = LID(0); i < IMAGE_LOCAL_BINS; i += LSIZE(0)) own[i] = 0;
  BARRIER();
  for (int64_t item = ITEM(0); item < items; item += GROUPS(0) * LSIZE(0)) {
    image_span part = span_of(&in, item);
    const image_line row = row_of(&in, &in, part.z, part.y);
    EACH_ROUND(part) {
      REAL values[IMAGE_OWN];
      const int count = left_in(part);
      load_own(from, in.type, row, part.x, IMAGE_LANES, count, values);
      EACH_OWN(i) {
        if (i >= count) break;
        int32_t bin =
            span > 0 ? image_float_bin(values[i], low, span) : (int32_t)(values[i] - (REAL)low);
        if (bin < IMAGE_LOCAL_BINS)
          ATOMIC_ADD(&own[bin], 1u);
        else
          ATOMIC_ADD(&counts[bin], 1u);
      }
    }
  }
  BARRIER();
  for (int64_t i = LID(0); i < IMAGE_LOCAL_BINS; i += LSIZE(0))
    if (own[i]) ATOMIC_ADD(&counts[i], own[i]);
}
