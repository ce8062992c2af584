// What the CPU's and the GPU's kernels of airy image agree on.
#ifndef AIRY_IMAGE_SHARED_H
#define AIRY_IMAGE_SHARED_H

// Formulas of a voxel's value a, of b from a second image or a constant, and of a constant c.
#define IMAGE_EACH_FORMULA(DO)           \
  DO(IMAGE_COPY, a)                      \
  DO(IMAGE_ADD, a + b)                   \
  DO(IMAGE_SUBTRACT, a - b)              \
  DO(IMAGE_MULTIPLY, (a * b))            \
  DO(IMAGE_DIVIDE, b == 0 ? 0 : a / b)   \
  DO(IMAGE_CLIP, a<b ? b : a> c ? c : a) \
  DO(IMAGE_ABS, fabs(a))                 \
  DO(IMAGE_HYPOT, sqrt(a *a + b * b))    \
  DO(IMAGE_ABOVE, a > b)                 \
  DO(IMAGE_EQUAL, a == b)                \
  DO(IMAGE_AND, (a != 0) & (b != 0))     \
  DO(IMAGE_OR, (a != 0) | (b != 0))      \
  DO(IMAGE_XOR, (a != 0) ^ (b != 0))

#define IMAGE_FORMULA_NAME(name, formula) name,
enum { IMAGE_EACH_FORMULA(IMAGE_FORMULA_NAME) };

// What becomes of the values in a window or a block.
enum { IMAGE_MIN, IMAGE_MAX, IMAGE_SUM, IMAGE_WEIGH, IMAGE_MEDIAN };

enum { IMAGE_FLOAT_BINS = 256 };

// On a GPU: the voxels that an item of a window's kernel computes, and those in local memory.
enum { IMAGE_PER_ITEM = 4, IMAGE_CELLS = 4096, IMAGE_LOCAL_BINS = 4096 };
// The other kernels: the items that take neighbouring voxels, the voxels that each holds at once,
// and those that they share in all. Then the taps of a pass that local memory holds, and a small
// median's voxels for an item and its most taps.
enum { IMAGE_LANE_BITS = 5, IMAGE_LANES = 1 << IMAGE_LANE_BITS, IMAGE_OWN = 8, IMAGE_SPAN = 1024 };
enum { IMAGE_TEAMS = MOST_GROUP / IMAGE_LANES, IMAGE_CHUNK_TAPS = 56 };
enum { IMAGE_WALK = 16, IMAGE_MEDIAN_TAPS = 27 };
enum { IMAGE_START, IMAGE_JOIN, IMAGE_TALLY, IMAGE_LIST, IMAGE_ASSIGN, IMAGE_PAINT };

typedef struct {
  int64_t at[3], size[3], stride[2], first, type;
} image_view;

typedef struct {
  int64_t size[3], before[3], brick[3], chunk[3], how, has_table, taps;
} image_window;

// A window along one axis. Triples give that axis first, and then the faster of the other two.
typedef struct {
  int64_t size[3], groups[2]; // of the output; along x, and then the next axis
  int64_t in_first, in_stride[3], in_length, in_type; // from the input's start along the axis
  int64_t out_first, out_stride[3], out_type;
  int64_t how, taps, shift; // the first voxel's first tap is at `shift` in the input
  double divisor;
} image_pass;

// The place in the input of each voxel of the output: m[axis] . (z, y, x, 1).
typedef struct {
  double m[3][4];
  int64_t size[3]; // the input volume's
  int64_t linear, zero_outside;
  int64_t by_axes; // it only scales and moves each axis, and repeats the edge
  // Unless that axis is 0: each plane is read `slide` further along it for each plane that the
  // place lies beyond it.
  int64_t slide_axis;
  double slide;
} image_map;

// A part's weight counts its voxels in the core, or with `on_border` only those at the volume's.
typedef struct {
  int64_t core_at[3], size[3], diagonals, on_border;
} image_rule;

// The weight of the voxels from x = begin up to end.
DEVICE int64_t image_weigh_run(const image_rule *rule, int64_t z, int64_t y, int64_t begin,
                               int64_t end) {
  if (z < rule->core_at[0] || y < rule->core_at[1]) return 0;
  return !rule->on_border ? end - begin
                          : (rule->size[0] > 1 && (z == 0 || z == rule->size[0] - 1)) ||
                                (rule->size[1] > 1 && (y == 0 || y == rule->size[1] - 1)) ||
                                (rule->size[2] > 1 && (begin == 0 || end == rule->size[2]));
}

DEVICE double image_place(const double *row, int64_t z, int64_t y, int64_t x) {
  return row[2] * (double)x + (row[0] * (double)z + row[1] * (double)y + row[3]);
}

// Two neighbours in a plane, and their shares of a voxel, which are 0 outside the volume.
typedef struct {
  int64_t plane, cell;
  double shares[2];
} image_pair;

// For a map that slides: in the plane before the voxel's place, or with `later` in the one after.
DEVICE image_pair image_slide(const image_map *map, int64_t z, int64_t y, int64_t x, int later) {
  const bool along_x = map->slide_axis == 2;
  const int64_t length = along_x ? map->size[2] : map->size[1];
  double depth = image_place(map->m[0], z, y, x), plane = floor(depth) + later;
  double place = (along_x ? image_place(map->m[2], z, y, x) : image_place(map->m[1], z, y, x)) +
                 (depth - plane) * map->slide;
  double cell = floor(place),
         share = plane >= 0 && plane < (double)map->size[0] ? 1 - fabs(depth - plane) : 0;
  image_pair pair;
  pair.plane = (int64_t)plane;
  pair.cell = (int64_t)cell;
  pair.shares[0] = pair.cell >= 0 && pair.cell < length ? share * (1 - (place - cell)) : 0;
  pair.shares[1] = pair.cell >= -1 && pair.cell + 1 < length ? share * (place - cell) : 0;
  return pair;
}

DEVICE int32_t image_float_bin(double value, double low, double span) {
  int32_t bin = (int32_t)((value - low) / span * IMAGE_FLOAT_BINS);
  return bin < IMAGE_FLOAT_BINS ? bin : IMAGE_FLOAT_BINS - 1;
}

DEVICE bool image_adds(int64_t how) { return how == IMAGE_SUM || how == IMAGE_WEIGH; }

DEVICE bool image_is_float(int64_t type) { return type == AIRY_F32 || type == AIRY_F64; }

DEVICE int32_t image_bits(int64_t type) {
  if (type == AIRY_U8 || type == AIRY_I8) return 8;
  if (type == AIRY_U16 || type == AIRY_I16) return 16;
  return type == AIRY_F64 ? 64 : 32;
}

// An integer type's least and greatest values.
DEVICE double image_least(int64_t type) {
  return type == AIRY_I8 ? -128 : type == AIRY_I16 ? -32768 : type == AIRY_I32 ? -2147483648. : 0;
}
DEVICE double image_greatest(int64_t type) {
  int32_t bits = image_bits(type);
  return image_least(type) + (bits == 8 ? 255 : bits == 16 ? 65535 : 4294967295.);
}

#endif
