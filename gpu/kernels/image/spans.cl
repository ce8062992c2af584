// Loads and stores of several voxels by one item, so that it finds its place and looks at the type
// of the samples once for all of them.

#define EACH_OWN(i) _Pragma("unroll") for (int i = 0; i < IMAGE_OWN; i++)

DEVICE int64_t bounded(int64_t x, int64_t low, int64_t high) {
  return x < low ? low : x > high ? high : x;
}

DEVICE int64_t index_in(const image_view *view, int64_t z, int64_t y, int64_t x) {
  return view->first + (z - view->at[0]) * view->stride[0] + (y - view->at[1]) * view->stride[1] +
         x - view->at[2];
}

// Voxels of a view along one axis, from its first to its last, which repeat beyond it.
typedef struct {
  int64_t start, stride;
  int last;
} image_line;

// Takes the first `count` of the places `first`, `first + step` and so on.
DEVICE void load_own(GLOBAL const char *data, int64_t type, image_line line, int first, int step,
                     int count, REAL *values) {
#define LOAD_OWN(name, stored)                                               \
  case name: {                                                               \
    GLOBAL const char *start = data + line.start * sizeof(stored);           \
    EACH_OWN(i) {                                                            \
      if (i >= count) break;                                                 \
      uint32_t place = (uint32_t)min(max(first + i * step, 0), line.last);   \
      values[i] = (REAL)((GLOBAL const stored *)start)[place * line.stride]; \
    }                                                                        \
  } break;
  switch ((int)type) { AIRY_EACH_SAMPLE(LOAD_OWN) }
}

DEVICE REAL fitted(REAL value, int64_t type) {
  return image_is_float(type)
             ? value
             : rint(fmin(fmax(value, (REAL)image_least(type)), (REAL)image_greatest(type)));
}

DEVICE void store_own(GLOBAL char *data, int64_t type, int64_t first, int64_t step, int count,
                      const REAL *values) {
#define STORE_OWN(name, stored)                        \
  case name: {                                         \
    GLOBAL stored *at = (GLOBAL stored *)data + first; \
    EACH_OWN(i) {                                      \
      if (i >= count) break;                           \
      at[i * step] = (stored)fitted(values[i], name);  \
    }                                                  \
  } break;
  switch ((int)type) { AIRY_EACH_SAMPLE(STORE_OWN) }
}

// Within a view, the nearest index to that of another view.
DEVICE int nearest_in(const image_view *view, const image_view *other, int axis, int index) {
  return min(max(index + (int)(other->at[axis] - view->at[axis]), 0), (int)view->size[axis] - 1);
}

// The row of a view that is nearest to row (z, y) of another, where both count from 0.
DEVICE image_line row_of(const image_view *view, const image_view *other, int z, int y) {
  image_line row;
  row.start = view->first + nearest_in(view, other, 0, z) * view->stride[0] +
              nearest_in(view, other, 1, y) * view->stride[1];
  row.stride = 1;
  row.last = (int)view->size[2] - 1;
  return row;
}

// A span is up to IMAGE_SPAN voxels of a row, which IMAGE_LANES neighbouring items share. This is
// one item's part, counted from the view's corner. It is empty past the view's last span.
typedef struct {
  int z, y, x, end;
} image_span;

DEVICE image_span span_of(const image_view *view, int64_t item) {
  uint32_t number = (uint32_t)(item >> IMAGE_LANE_BITS), rows = (uint32_t)view->size[1];
  uint32_t in_row = ((uint32_t)view->size[2] + IMAGE_SPAN - 1) / IMAGE_SPAN, row = number / in_row;
  image_span span;
  span.z = (int)(row / rows);
  span.y = (int)(row - span.z * rows);
  span.x = (int)(number - row * in_row) * IMAGE_SPAN + ((int)item & (IMAGE_LANES - 1));
  span.end = span.z < view->size[0] ? min((span.x | (IMAGE_SPAN - 1)) + 1, (int)view->size[2]) : 0;
  return span;
}

// The item's voxels that are left, which lie IMAGE_LANES apart.
DEVICE int left_in(image_span span) {
  return (span.end - span.x + IMAGE_LANES - 1) >> IMAGE_LANE_BITS;
}

#define EACH_ROUND(span) for (; (span).x < (span).end; (span).x += IMAGE_OWN * IMAGE_LANES)
