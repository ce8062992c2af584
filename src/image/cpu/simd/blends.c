// Linear interpolation for maps with a structure: along each axis alone, and between sliding
// planes.
#include <string.h>

#include "image/cpu/rows.h"
#include "num/simd/lanes.h"

// Where a voxel is read on one axis: between two indices of the input.
typedef struct {
  int64_t low, high;
  REAL fraction;
} between;

static between find_between(const airy_view *in, const image_map *map, int axis, int64_t at) {
  double place = fmin(fmax(image_place(map->m[axis], at, at, at), -1), (double)map->size[axis]);
  int64_t cell = (int64_t)floor(place);
  return (between){.low = airy_box_nearest(&in->box, axis, cell),
                   .high = airy_box_nearest(&in->box, axis, cell + 1),
                   .fraction = (REAL)(place - (double)cell)};
}

static void blend(const REAL *a, const REAL *b, REAL fraction, int64_t count, REAL *out) {
  SIMD for (int64_t x = 0; x < count; x++) out[x] = a[x] + fraction * (b[x] - a[x]);
}

typedef struct {
  airy_image_worker *w;
  const airy_view *in, *out;
  const image_map *map;
  int32_t *cells; // of each column of the output, in a row of the input
  REAL *fractions, *lines[3];
} scaling;

// Some rows of one plane of the input, along y and then x.
static void scale_band(const scaling *s, int64_t z, int64_t top, int64_t rows, REAL *to) {
  const int64_t width = s->out->box.size[AXIS_X], length = s->in->box.size[AXIS_X] + 1;
  const int32_t *restrict cells = s->cells;
  const REAL *restrict fractions = s->fractions;
  REAL *line = s->lines[2];
  int64_t loaded[2] = {-1, -1};
  for (int64_t y = top; y < top + rows; y++, to += width) {
    between along = find_between(s->in, s->map, AXIS_Y, y);
    for (int64_t row = along.low; row <= along.high; row++) {
      if (loaded[row % 2] == row) continue;
      airy_image_line_load(s->w, s->in, z, row, s->in->box.at[AXIS_X], length, s->out->type,
                           s->lines[row % 2]);
      loaded[row % 2] = row;
    }
    blend(s->lines[along.low % 2], s->lines[along.high % 2], along.fraction, length, line);
    for (int64_t first = 0; first < width; first += AIRY_IMAGE_LONG_ROW) {
      REAL pairs[AIRY_IMAGE_LONG_ROW][2]; // one load fetches both neighbours
      int64_t count = airy_min(AIRY_IMAGE_LONG_ROW, width - first);
      _Pragma("GCC unroll 8") for (int64_t x = 0; x < count; x++)
          memcpy(pairs[x], line + cells[first + x], sizeof *pairs);
      SIMD for (int64_t x = 0; x < count; x++) to[first + x] =
          pairs[x][0] + fractions[first + x] * (pairs[x][1] - pairs[x][0]);
    }
  }
}

// A band of rows goes down through the planes, of which the last two stay in cache.
static int scale(airy_image_worker *w, const airy_view *in, const image_map *map,
                 const airy_view *out, airy_err *err) {
  enum { BAND_VALUES = 1 << 15 };
  int rc;
  const airy_box *box = &out->box;
  const int64_t width = box->size[AXIS_X],
                band = airy_clamp(BAND_VALUES / width, 1, box->size[AXIS_Y]);
  scaling s = {.w = w, .in = in, .out = out, .map = map};
  char *lines;
  int64_t pitch;
  TRY(airy_image_lines_fit(w, 3, (in->box.size[AXIS_X] + 1) * (int64_t)sizeof(REAL), &lines, &pitch,
                           err));
  TRY(airy_buffer_fit(&w->table, (2 * band + 2) * width * (int64_t)sizeof(REAL), err));
  for (int i = 0; i < 3; i++) s.lines[i] = (REAL *)(lines + i * pitch);
  REAL *planes = (REAL *)w->table.at;
  s.fractions = planes + 2 * band * width;
  s.cells = (int32_t *)(s.fractions + width);
  for (int64_t x = 0; x < width; x++) {
    between along = find_between(in, map, AXIS_X, box->at[AXIS_X] + x);
    s.cells[x] = (int32_t)(along.low - in->box.at[AXIS_X]);
    s.fractions[x] = along.low == along.high ? 0 : along.fraction;
  }
  for (int64_t top = box->at[AXIS_Y]; top < airy_box_end(box, AXIS_Y); top += band) {
    int64_t rows = airy_min(band, airy_box_end(box, AXIS_Y) - top), held[2] = {-1, -1};
    for (int64_t z = box->at[AXIS_Z]; z < airy_box_end(box, AXIS_Z); z++) {
      between along = find_between(in, map, AXIS_Z, z);
      for (int64_t plane = along.low; plane <= along.high; plane++) {
        if (held[plane % 2] != plane)
          scale_band(&s, plane, top, rows, planes + plane % 2 * band * width);
        held[plane % 2] = plane;
      }
      for (int64_t y = 0; y < rows; y++)
        blend(planes + (along.low % 2 * band + y) * width,
              planes + (along.high % 2 * band + y) * width, along.fraction, width,
              (REAL *)airy_view_row(out, z, top + y));
    }
  }
done:
  return rc;
}

// The four voxels that one of a slid plane's line is made of, as steps in the input.
typedef struct {
  int32_t steps[4];
  REAL shares[4];
} taps;

// False if all lie outside the volume.
static bool find_taps(const airy_view *in, const image_map *map, int64_t z, int64_t along,
                      taps *t) {
  const int axis = (int)map->slide_axis;
  bool any = false;
  for (int later = 0; later < 2; later++) {
    image_pair pair = image_slide(map, z, along, along, later);
    for (int i = 0; i < 2; i++) {
      int64_t plane = airy_box_nearest(&in->box, AXIS_Z, pair.plane) - in->box.at[AXIS_Z];
      int64_t cell = airy_box_nearest(&in->box, axis, pair.cell + i) - in->box.at[axis];
      t->steps[2 * later + i] =
          (int32_t)(plane * in->stride[AXIS_Z] + cell * (axis == AXIS_X ? 1 : in->stride[AXIS_Y]));
      t->shares[2 * later + i] = (REAL)pair.shares[i];
      any |= pair.shares[i] != 0;
    }
  }
  return any;
}

#define TAP(t, i, values) ((t)->shares[i] * (values)[(t)->steps[i]])
#define SUM_OF_TAPS(t, values) \
  ((TAP(t, 0, values) + TAP(t, 1, values)) + (TAP(t, 2, values) + TAP(t, 3, values)))

enum { ROWS = AIRY_VECTOR_BYTES / sizeof(REAL) };
typedef AIRY_VECTOR_OF(REAL, AIRY_VECTOR_BYTES) reals;

AIRY_INLINE void turn(reals *square) {
  if (sizeof(REAL) == sizeof(float))
    airy_transpose_floats((airy_floats *)square);
  else
    airy_transpose_doubles((airy_doubles *)square);
}

// The band has the input's rows in its lanes, so that a tap is one load for them all.
static void slide_band(const reals *band, const taps *line, int64_t first, int64_t end,
                       int64_t rows, REAL *to, int64_t step) {
  for (int64_t x = first; x < end; x += ROWS) {
    int64_t count = airy_min(ROWS, end - x);
    reals square[ROWS];
    AIRY_UNROLL
    for (int i = 0; i < ROWS; i++) square[i] = SUM_OF_TAPS(&line[airy_min(x + i, end - 1)], band);
    turn(square);
    for (int64_t y = 0; y < rows; y++)
      if (count == ROWS)
        *(reals *)(to + y * step + x) = square[y];
      else
        memcpy(to + y * step + x, &square[y], count * sizeof(REAL));
  }
}

// [z][x][row], for some rows of the input.
static void load_band(const airy_image_worker *w, const airy_view *in, airy_sample real,
                      int64_t top, char *lines, int64_t pitch, reals *band) {
  const int64_t width = in->box.size[AXIS_X];
  for (int64_t z = in->box.at[AXIS_Z]; z < airy_box_end(&in->box, AXIS_Z); z++, band += width) {
    for (int y = 0; y < ROWS; y++)
      airy_image_line_load(w, in, z, top + y, in->box.at[AXIS_X], width, real, lines + y * pitch);
    for (int64_t x = 0; x < width; x += ROWS) {
      reals square[ROWS];
      AIRY_UNROLL
      for (int y = 0; y < ROWS; y++)
        square[y] = *(const reals *)((const REAL *)(lines + y * pitch) + x);
      turn(square);
      AIRY_UNROLL
      for (int i = 0; i < ROWS; i++) band[x + i] = square[i];
    }
  }
}

// The taps of one plane of the output are the same for all its rows.
static int slide_along_x(airy_image_worker *w, const airy_view *in, const image_map *map,
                         const airy_view *out, airy_err *err) {
  int rc;
  const airy_box *box = &out->box;
  const int64_t width = box->size[AXIS_X], depth = box->size[AXIS_Z];
  const airy_view flat = {.box = in->box, .stride = {in->box.size[AXIS_X]}};
  char *lines;
  int64_t pitch;
  TRY(airy_image_lines_fit(w, ROWS, in->box.size[AXIS_X] * (int64_t)sizeof(REAL), &lines, &pitch,
                           err));
  TRY(airy_buffer_fit(&w->own[0],
                      (in->box.size[AXIS_Z] * in->box.size[AXIS_X] + ROWS) * (int64_t)sizeof(reals),
                      err));
  TRY(airy_buffer_fit(&w->table,
                      depth * (2 * (int64_t)sizeof(int64_t) + width * (int64_t)sizeof(taps)), err));
  int64_t(*spans)[2] = (void *)w->table.at;
  taps *all = (taps *)(spans + depth);
  for (int64_t k = 0; k < depth; k++) {
    spans[k][0] = spans[k][1] = 0;
    for (int64_t x = 0; x < width; x++) {
      if (!find_taps(&flat, map, box->at[AXIS_Z] + k, box->at[AXIS_X] + x, &all[k * width + x]))
        continue;
      if (!spans[k][1]) spans[k][0] = x;
      spans[k][1] = x + 1;
    }
  }
  for (int64_t top = box->at[AXIS_Y]; top < airy_box_end(box, AXIS_Y); top += ROWS) {
    int64_t rows = airy_min(ROWS, airy_box_end(box, AXIS_Y) - top);
    load_band(w, in, out->type, top, lines, pitch, (reals *)w->own[0].at);
    for (int64_t k = 0; k < depth; k++) {
      REAL *to = (REAL *)airy_view_row(out, box->at[AXIS_Z] + k, top);
      for (int64_t y = 0; y < rows; y++) {
        memset(to + y * out->stride[AXIS_Y], 0, spans[k][0] * sizeof *to);
        memset(to + y * out->stride[AXIS_Y] + spans[k][1], 0, (width - spans[k][1]) * sizeof *to);
      }
      slide_band((const reals *)w->own[0].at, all + k * width, spans[k][0], spans[k][1], rows, to,
                 out->stride[AXIS_Y]);
    }
  }
done:
  return rc;
}

static int slide_along_y(airy_image_worker *w, const airy_view *in, const image_map *map,
                         const airy_view *out, airy_err *err) {
  int rc;
  const airy_view flat = {.box = in->box, .stride = {in->box.size[AXIS_Y], 1}};
  const int64_t width = out->box.size[AXIS_X], height = in->box.size[AXIS_Y];
  char *lines;
  int64_t pitch;
  TRY(airy_image_lines_fit(w, 5, width * (int64_t)sizeof(REAL), &lines, &pitch, err));
  AIRY_EACH_ROW(out->box, z, y) {
    taps t;
    if (!find_taps(&flat, map, z, y, &t)) {
      memset(airy_view_row(out, z, y), 0, width * sizeof(REAL));
      continue;
    }
    for (int i = 0; i < 4; i++) {
      airy_image_line_load(w, in, in->box.at[AXIS_Z] + t.steps[i] / height,
                           in->box.at[AXIS_Y] + t.steps[i] % height, out->box.at[AXIS_X], width,
                           out->type, lines + i * pitch);
      t.steps[i] = (int32_t)(i * pitch / AIRY_VECTOR_BYTES);
    }
    reals *sums = (reals *)(lines + 4 * pitch); // in whole vectors, so that all round alike
    for (int64_t x = 0; x < airy_div_up(width, ROWS); x++)
      sums[x] = SUM_OF_TAPS(&t, (const reals *)lines + x);
    memcpy(airy_view_row(out, z, y), sums, width * sizeof(REAL));
  }
done:
  return rc;
}

static int slide(airy_image_worker *w, const airy_view *in, const image_map *map,
                 const airy_view *out, airy_err *err) {
  return (map->slide_axis == AXIS_X ? slide_along_x : slide_along_y)(w, in, map, out, err);
}

const airy_image_blends AIRY_AT_LEVEL(AIRY_JOIN(airy_image_blends, REAL)) = {.scale = scale,
                                                                             .slide = slide};
