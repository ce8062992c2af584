// Gridding and transforms on the CPU, in the run's precision.
//
// A strip is as many rows of v as a vector has lanes, held as a line of num/lines.h along u. So it
// is gridded and transformed while it stays in cache, and no whole grid ever exists.
#pragma once

#include "core/machine.h"
#include "num/kaiser.h"
#include "num/lines.h"

typedef struct {
  int64_t size;     // of the image
  double pixel_rad; // a step in l and m
  airy_kaiser window;
  airy_lines_plan fft; // its length is the grid's side
  int64_t planes;
  double step_w;   // from plane to plane, in wavelengths
  double middle_z; // of n - 1 over the image, which is taken out as a phase
} airy_dirty_shape;

// Where w = 0 lies among the planes, so that its window starts at the first.
static inline double airy_dirty_lead(const airy_dirty_shape *shape) {
  return 0.5 * (double)shape->window.width - 0.999;
}

static inline double airy_dirty_plane_w(const airy_dirty_shape *shape, int64_t plane) {
  return ((double)plane - airy_dirty_lead(shape)) * shape->step_w;
}

// n - 1 - middle_z, at a pixel's offsets from the centre. Off the sphere it is that of the horizon.
AIRY_INLINE double airy_dirty_depth(double pixel_rad, double middle_z, double x, double y) {
  double square = 1 - pixel_rad * pixel_rad * (x * x + y * y);
  return sqrt(square > 0 ? square : 0) - 1 - middle_z;
}

enum { AIRY_DIRTY_ROWS = 64 }; // more than a strip's windows span

// Some rows of the file: their coordinates in cells and planes, and the phase that is taken out,
// for each Hz.
enum { AIRY_DIRTY_RUN = 32 };
typedef struct {
  double per_hz[3][AIRY_DIRTY_RUN], turns_per_hz[AIRY_DIRTY_RUN];
} airy_dirty_tracks;

// The same at one channel.
typedef struct {
  int32_t first[3][AIRY_DIRTY_RUN];
  float offset[3][AIRY_DIRTY_RUN];
  double cosine[AIRY_DIRTY_RUN], sine[AIRY_DIRTY_RUN];
} airy_dirty_places;

// A weighted visibility, with the first cells of its windows and airy_kaiser_offset along each
// axis.
typedef struct {
  uint32_t cell; // u times AIRY_DIRTY_ROWS, plus the remainder of v by that
  float offset[3];
  float re, im;
} airy_dirty_point;

// Sorted by their first plane, and then by their first row.
typedef struct {
  airy_dirty_point *point;
  uint32_t *start; // [plane * side + row], and the end
} airy_dirty_points;

typedef struct {
  airy_kaiser_taps taps;
  // [shift][power][lane], highest first: the polynomials of a window whose first tap is in the lane
  // shift - (width - 1).
  void *shifted;
  int32_t *place; // [pixel], of its frequency in a transformed line
} airy_dirty_tables;

typedef struct {
  int lanes;
  int64_t point_bytes; // of a line
  void (*locate)(const airy_dirty_shape *shape, const airy_dirty_tracks *tracks, double hz,
                 bool with_phases, airy_dirty_places *places);
  void (*shift_taps)(const airy_dirty_shape *shape, airy_dirty_tables *tables);
  // Fills a line with a strip of a plane. False, with the line untouched, if the strip is empty.
  bool (*grid)(const airy_dirty_shape *shape, const airy_dirty_tables *tables,
               const airy_dirty_points *points, int64_t plane, int64_t strip, void *line);
  // Adds one lane of a line to a row of complex doubles.
  void (*add_lane)(const airy_dirty_shape *shape, const void *line, int lane, double *row);
  // Transforms a strip along u, into half[block of pixels along x][strip][row][re, im][lane].
  void (*transform_strip)(const airy_dirty_shape *shape, const airy_dirty_tables *tables,
                          void *line, int64_t strip, int64_t strips, void *half);
  // Transforms a block of that along v, and adds it to sum[block][y][lane].
  void (*add_block)(const airy_dirty_shape *shape, const airy_dirty_tables *tables, int64_t plane,
                    int64_t block, const void *half, const bool *active, int64_t strips, void *line,
                    void *sum);
  void (*add_sums)(void *sum, const void *more, int64_t bytes);
  void (*unblock)(const airy_dirty_shape *shape, const void *sum, float *image);
} airy_dirty_kernels;

extern const airy_dirty_kernels AIRY_LEVEL_TABLES(airy_dirty_planes_float);
extern const airy_dirty_kernels AIRY_LEVEL_TABLES(airy_dirty_planes_double);
