// Compiled for each level, with -DREAL=double and float.
#include "dirty/cpu/kernels.h"
#include "num/simd/lanes.h"
#include "num/simd/line_points.h"

typedef REAL real;
enum { RUN = 32 }; // points whose windows are found together

#define SINCOS_TURNS _Generic((real)0, float : airy_sincosf_turns, double : airy_sincos_turns)

// The grid is periodic along u and v, as the pixels are evenly spaced.
static void locate(const airy_dirty_shape *shape, const airy_dirty_tracks *tracks, double hz,
                   bool with_phases, airy_dirty_places *places) {
  const int64_t width = shape->window.width;
  const double side = (double)shape->fft.length;
  for (int axis = 0; axis < 3; axis++) {
    const double lead = axis == 2 ? airy_dirty_lead(shape) : 0, per_side = axis == 2 ? 0 : 1 / side;
#pragma omp simd
    for (int i = 0; i < AIRY_DIRTY_RUN; i++) {
      double x = tracks->per_hz[axis][i] * hz + lead, first = airy_kaiser_first(width, x);
      places->offset[axis][i] = (float)(2 * (first - x) + (double)(width - 1));
      places->first[axis][i] = (int32_t)(first - side * floor((first + 0.5) * per_side));
    }
  }
  if (!with_phases) return;
#pragma omp simd
  for (int i = 0; i < AIRY_DIRTY_RUN; i++)
    airy_sincos_turns(tracks->turns_per_hz[i] * hz, &places->sine[i], &places->cosine[i]);
}

static int64_t powers_of(const airy_dirty_tables *tables) { return 2 * tables->taps.terms; }

static real coefficient(const airy_kaiser_taps *taps, int64_t width, int64_t tap, int64_t power) {
  bool mirrored = 2 * tap >= width;
  if (mirrored) tap = width - 1 - tap;
  if (power % 2 == 0) return (real)taps->even[tap][power / 2];
  return (real)(mirrored ? -taps->odd[tap][power / 2] : taps->odd[tap][power / 2]);
}

static void shift_taps(const airy_dirty_shape *shape, airy_dirty_tables *tables) {
  int64_t width = shape->window.width;
  real *out = tables->shifted;
  for (int64_t first = 1 - width; first < AIRY_REALS; first++)
    for (int64_t power = powers_of(tables) - 1; power >= 0; power--)
      for (int64_t tap = -first; tap < AIRY_REALS - first; tap++)
        *out++ = tap >= 0 && tap < width ? coefficient(&tables->taps, width, tap, power) : 0;
}

typedef union {
  real at[RUN];
  airy_reals part[RUN / AIRY_REALS];
} run;

// A tap's polynomial at t, and its opposite's.
AIRY_INLINE void find_taps(const airy_kaiser_taps *taps, int64_t tap, const run *t, run *own,
                           run *opposite) {
  run even = {{0}}, odd = {{0}};
  for (int64_t k = taps->terms - 1; k >= 0; k--) {
    AIRY_UNROLL
    for (int v = 0; v < RUN / AIRY_REALS; v++) {
      airy_reals square = t->part[v] * t->part[v];
      even.part[v] = even.part[v] * square + (real)taps->even[tap][k];
      odd.part[v] = odd.part[v] * square + (real)taps->odd[tap][k];
    }
  }
  AIRY_UNROLL
  for (int v = 0; v < RUN / AIRY_REALS; v++) {
    opposite->part[v] = even.part[v] - t->part[v] * odd.part[v];
    own->part[v] = even.part[v] + t->part[v] * odd.part[v];
  }
}

// Adds up to RUN points, whose planes all start `w_tap` before this one.
AIRY_INLINE void add_run(const airy_dirty_tables *tables, const int width, int w_tap, int64_t top,
                         const airy_dirty_point *point, int count, fft_point *line) {
  run along_u = {{0}}, along_w = {{0}}, u_taps[AIRY_KAISER_WIDEST], w_taps[2];
  for (int i = 0; i < count; i++) {
    along_u.at[i] = point[i].offset[0];
    along_w.at[i] = point[i].offset[2];
  }
  for (int tap = 0; 2 * tap < width; tap++)
    find_taps(&tables->taps, tap, &along_u, &u_taps[tap], &u_taps[width - 1 - tap]);
  bool mirrored = 2 * w_tap >= width;
  find_taps(&tables->taps, mirrored ? width - 1 - w_tap : w_tap, &along_w, w_taps, w_taps + 1);
  int64_t powers = powers_of(tables);
  for (int i = 0; i < count; i++) {
    uint32_t shift = (point[i].cell - (uint32_t)top) % AIRY_DIRTY_ROWS;
    const airy_reals *c = (const airy_reals *)tables->shifted + shift * powers;
    real t = point[i].offset[1], square = t * t, weight = w_taps[mirrored].at[i];
    airy_reals odd = c[0], even = c[1];
    for (int64_t k = 2; k < powers; k += 2) {
      odd = odd * square + c[k];
      even = even * square + c[k + 1];
    }
    airy_reals down = even + t * odd;
    airy_reals re = down * (weight * point[i].re), im = down * (weight * point[i].im);
    fft_point *at = line + point[i].cell / AIRY_DIRTY_ROWS;
    AIRY_UNROLL
    for (int tap = 0; tap < width; tap++) {
      real across = u_taps[tap].at[i];
      at[tap].re += across * re;
      at[tap].im += across * im;
    }
  }
}

static void add_points(const airy_dirty_tables *tables, int width, int w_tap, int64_t top,
                       const airy_dirty_point *point, int64_t count, fft_point *line) {
  for (; count > 0; count -= RUN, point += RUN) {
    int own = (int)airy_min(count, RUN);
    if (width == 6) // the default tolerance's widths
      add_run(tables, 6, w_tap, top, point, own, line);
    else if (width == 7)
      add_run(tables, 7, w_tap, top, point, own, line);
    else
      add_run(tables, width, w_tap, top, point, own, line);
  }
}

static bool grid(const airy_dirty_shape *shape, const airy_dirty_tables *tables,
                 const airy_dirty_points *points, int64_t plane, int64_t strip, void *room) {
  fft_point *line = room;
  int width = (int)shape->window.width;
  int64_t side = shape->fft.length, top = strip * AIRY_REALS - (width - 1);
  int64_t low = airy_clamp(top, 0, side), high = airy_min((strip + 1) * AIRY_REALS, side);
  bool active = false;
  for (int w_tap = 0; w_tap < width && w_tap <= plane; w_tap++) {
    const uint32_t *start = points->start + (plane - w_tap) * side;
    if (start[low] == start[high]) continue;
    if (!active) memset(line, 0, (side + width) * sizeof *line);
    active = true;
    add_points(tables, width, w_tap, top, points->point + start[low], start[high] - start[low],
               line);
  }
  if (active)
    for (int i = 0; i < width; i++) line[i] = fft_add(line[i], line[side + i]);
  return active;
}

static void add_lane(const airy_dirty_shape *shape, const void *room, int lane, double *row) {
  const real *line = room;
  for (int64_t i = 0; i < 2 * shape->fft.length; i++) row[i] += line[i * AIRY_REALS + lane];
}

AIRY_INLINE void transpose(void *rows) {
  if (sizeof(real) == sizeof(float))
    airy_transpose_floats(rows);
  else
    airy_transpose_doubles(rows);
}

static void transform_strip(const airy_dirty_shape *shape, const airy_dirty_tables *tables,
                            void *room, int64_t strip, int64_t strips, void *half) {
  const fft_point *line = room;
  AIRY_IN_PRECISION(airy_lines)(&shape->fft, room, false, &(airy_prefetch_queue){.count = 0});
  fft_point *out = (fft_point *)half + strip * AIRY_REALS;
  for (int64_t x = 0; x < shape->size; x += AIRY_REALS, out += strips * AIRY_REALS) {
    AIRY_VECTOR(real) re[AIRY_REALS], im[AIRY_REALS];
    AIRY_UNROLL
    for (int i = 0; i < AIRY_REALS; i++) {
      re[i] = line[tables->place[x + i]].re;
      im[i] = line[tables->place[x + i]].im;
    }
    transpose(re);
    transpose(im);
    AIRY_UNROLL
    for (int i = 0; i < AIRY_REALS; i++) out[i] = fft_make(re[i], im[i]);
  }
}

static void add_block(const airy_dirty_shape *shape, const airy_dirty_tables *tables, int64_t plane,
                      int64_t block, const void *half, const bool *active, int64_t strips,
                      void *room, void *sum) {
  fft_point *line = room;
  const fft_point *in = (const fft_point *)half + block * strips * AIRY_REALS;
  int64_t side = shape->fft.length, middle = shape->size / 2;
  for (int64_t row = 0; row < strips * AIRY_REALS; row++) {
    bool used = active[row / AIRY_REALS];
    if (row < side)
      line[row] = used ? in[row] : (fft_point){0};
    else if (used)
      line[row - side] = fft_add(line[row - side], in[row]);
  }
  AIRY_IN_PRECISION(airy_lines)(&shape->fft, room, false, &(airy_prefetch_queue){.count = 0});
  const double w = airy_dirty_plane_w(shape, plane);
  const double pixel_rad = shape->pixel_rad, middle_z = shape->middle_z;
  const double left = (double)(block * AIRY_REALS - middle);
  airy_reals *out = (airy_reals *)sum + block * shape->size + middle;
  for (int64_t y = 0; y <= middle; y++) { // the phases are even in y
    real sine[AIRY_REALS], cosine[AIRY_REALS];
#pragma omp simd
    for (int i = 0; i < AIRY_REALS; i++)
      SINCOS_TURNS(w * airy_dirty_depth(pixel_rad, middle_z, left + i, (double)y), &sine[i],
                   &cosine[i]);
    fft_point phase;
    memcpy(&phase.re, cosine, sizeof cosine);
    memcpy(&phase.im, sine, sizeof sine);
    fft_point below = line[tables->place[middle - y]];
    out[-y] += below.re * phase.re + below.im * phase.im;
    if (!y || y == middle) continue;
    fft_point above = line[tables->place[middle + y]];
    out[y] += above.re * phase.re + above.im * phase.im;
  }
}

static void add_sums(void *sum, const void *more, int64_t bytes) {
  for (int64_t i = 0; i < bytes / (int64_t)sizeof(airy_reals); i++)
    ((airy_reals *)sum)[i] += ((const airy_reals *)more)[i];
}

static void unblock(const airy_dirty_shape *shape, const void *sum, float *image) {
  const real *in = sum;
  for (int64_t x = 0; x < shape->size; x += AIRY_REALS)
    for (int64_t y = 0; y < shape->size; y++, in += AIRY_REALS)
      for (int64_t i = 0; i < airy_min(AIRY_REALS, shape->size - x); i++)
        image[y * shape->size + x + i] = (float)in[i];
}

const airy_dirty_kernels AIRY_IN_PRECISION(airy_dirty_planes) = {.lanes = AIRY_REALS,
                                                                 .point_bytes = sizeof(fft_point),
                                                                 .locate = locate,
                                                                 .shift_taps = shift_taps,
                                                                 .grid = grid,
                                                                 .add_lane = add_lane,
                                                                 .transform_strip = transform_strip,
                                                                 .add_block = add_block,
                                                                 .add_sums = add_sums,
                                                                 .unblock = unblock};
