// The CPU's loops over rows, which are compiled for each level, and the kernels that call them.
#pragma once

#include "image/kernels.h"

#define SIMD _Pragma("omp simd")
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

// Loops may read so many bytes past the last line in a worker's room.
enum { AIRY_IMAGE_LINE_SLACK = 1024, AIRY_IMAGE_LONG_ROW = 64, AIRY_IMAGE_STAGE_BYTES = 512 };
enum { AIRY_IMAGE_BLOCK_ROWS = 4, AIRY_IMAGE_FOLD_ROWS = 8, AIRY_IMAGE_SQUARE_SIDE = 16 };

// Sorts a and b into low and high. All are byte offsets, and -1 stands for a result not needed.
typedef struct {
  int32_t a, b, low, high;
} airy_image_exchange;

// The bytes of a column that lie in at most each group of 16 values, and in a group at most on each
// level.
typedef struct {
  int16_t groups[16], levels[16][16];
} airy_image_tallies;

typedef struct {
  // Only a minimum, a maximum, or a sum of reals. `out` may be `a`, with `b` later in that array.
  void (*combine)(int how, airy_sample type, const void *a, const void *b, int64_t count,
                  void *out);
  // On wires of so many bytes, a multiple of 64.
  void (*exchange)(airy_sample type, const airy_image_exchange *list, int64_t count, char *wires,
                   int64_t bytes);
  // Of 3x3 or 5x5, from so many padded lines in any order, of uint8, uint16 or float32.
  void (*median_of_square)(airy_sample type, int64_t side, const char *lines, int64_t pitch,
                           int64_t bytes, char *out);
  void (*copy_every)(int64_t step, airy_sample type, const char *from, int64_t count, char *to);
  // Transposes a square of AIRY_IMAGE_SQUARE_SIDE, whose rows lie so many values apart.
  void (*turn_square)(airy_sample type, const char *from, int64_t from_step, char *to,
                      int64_t to_step);
  void (*tally_bytes)(const uint8_t *values, int64_t count, int change,
                      airy_image_tallies *columns);
  void (*median_of_tallies)(const airy_image_tallies *columns, int64_t side, int rank,
                            int64_t count, uint8_t *out);
} airy_image_rows;

// Lines, weights and results are all floats, or all doubles. Only `weigh_block` and `fold` keep
// within their lines, if those have AIRY_IMAGE_LONG_ROW values.
typedef struct {
  // Sums of lines for AIRY_IMAGE_BLOCK_ROWS, which each have their own weights.
  void (*weigh_block)(const char *const *lines, const void *weights, int64_t taps, int64_t count,
                      char *const *out);
  // A symmetric window for AIRY_IMAGE_FOLD_ROWS in a row, from the lines that they span. With as
  // many places of AIRY_IMAGE_STAGE_BYTES in `stage`, the lines may have any type and length. A
  // plain sum must be longer than those rows, and its bits depend on a row's place among them.
  void (*fold)(airy_sample type, const char *const *lines, const airy_image_window *window,
               int64_t count, char *const *stage, char *const *out);
  void (*weigh_along)(const char *line, const void *weights, int64_t taps, int64_t count,
                      char *out);
  void (*shift)(const char *line, double fraction, int64_t count, char *out);
  // From a packed view, with room for one more value.
  void (*interpolate)(const airy_view *in, const image_map *map, int64_t z, int64_t y, int64_t x,
                      int64_t count, char *out);
  void (*multiply)(void *a, const void *b, int64_t count, double scale); // as the kernel
} airy_image_sums;

// In floats, or for wide types in doubles.
typedef struct {
  void (*apply)(airy_image_formula formula, const airy_sample *types, const void *a, const void *b,
                int64_t count, void *out); // `types` are those of a, b and out
  void (*widen_range)(airy_sample type, const void *values, int64_t count, double *low_high);
  void (*bin)(airy_sample type, const void *values, int64_t count, const airy_image_bins *bins,
              int32_t *out);
  void (*accumulate)(airy_sample type, const void *values, int64_t count, double *sums);
} airy_image_points;

// The kernel, for results of floats or of doubles.
typedef struct {
  int (*envelope)(airy_image_worker *w, const airy_view *in, const airy_image_envelope *envelope,
                  const airy_view *out, airy_err *err);
} airy_image_distance;

// The same for `resample`, with a map that is `by_axes`, or that slides.
typedef struct {
  int (*scale)(airy_image_worker *w, const airy_view *in, const image_map *map,
               const airy_view *out, airy_err *err);
  int (*slide)(airy_image_worker *w, const airy_view *in, const image_map *map,
               const airy_view *out, airy_err *err);
} airy_image_blends;

extern const airy_image_blends AIRY_LEVEL_TABLES(airy_image_blends_float),
    AIRY_LEVEL_TABLES(airy_image_blends_double);
extern const airy_image_distance AIRY_LEVEL_TABLES(airy_image_distance_float),
    AIRY_LEVEL_TABLES(airy_image_distance_double);
extern const airy_image_rows AIRY_LEVEL_TABLES(airy_image_rows);
extern const airy_image_sums AIRY_LEVEL_TABLES(airy_image_sums_float),
    AIRY_LEVEL_TABLES(airy_image_sums_double);
extern const airy_image_points AIRY_LEVEL_TABLES(airy_image_points_float),
    AIRY_LEVEL_TABLES(airy_image_points_double);

const airy_image_rows *airy_image_rows_of(const airy_image_worker *w);
const airy_image_sums *airy_image_sums_of(const airy_image_worker *w, airy_sample real);
const airy_image_points *airy_image_points_of(const airy_image_worker *w, bool wide);

void airy_image_row_convert(const airy_image_worker *w, airy_sample from, const void *values,
                            int64_t count, airy_sample to, void *out);

// Fills the places before and after so many values, which stand after the first, with the nearest.
void airy_image_line_pad(airy_sample type, int64_t before, int64_t own, int64_t after, char *line);

// Any part of a row, even beyond the view, as that type.
void airy_image_line_load(const airy_image_worker *w, const airy_view *in, int64_t z, int64_t y,
                          int64_t x, int64_t count, airy_sample type, void *line);

// Room in w->lines for so many lines. Their pitch keeps them out of each other's cache sets.
int airy_image_lines_fit(airy_image_worker *w, int64_t lines, int64_t bytes, char **first,
                         int64_t *pitch, airy_err *err);

// Sets window->network, unless a histogram would be quicker.
int airy_image_network_plan(airy_image_window *window, airy_sample type, airy_pool *pool,
                            airy_err *err);

// Each pass joins values that are twice as far apart, so a window of n takes log n passes, and a
// sum has the same tree of additions wherever it lies. `step` values lead to the next place.
// Leaves sums in `sums`, and else returns how many bytes apart the two halves of an extreme lie.
// It may spoil 64 bytes after the panel.
int64_t airy_image_lines_double_up(const airy_image_worker *w, int how, airy_sample type,
                                   char *panel, int64_t places, int64_t side, int64_t step,
                                   char *sums);

// Copies a line of results, and divides it if they are a window's sums.
void airy_image_line_finish(const airy_image_worker *w, const airy_image_window *window,
                            airy_sample type, const char *line, int64_t count, char *out);

int airy_image_cpu_separable(airy_image_worker *w, const airy_view *in,
                             const airy_image_window *windows, const airy_view *out, airy_err *err);
int airy_image_cpu_window(airy_image_worker *w, const airy_view *in,
                          const airy_image_window *window, const airy_view *out, airy_err *err);
int airy_image_cpu_median(airy_image_worker *w, const airy_view *in,
                          const airy_image_window *window, const airy_view *out, airy_err *err);
int airy_image_cpu_resample(airy_image_worker *w, const airy_view *in, const image_map *map,
                            const airy_view *out, airy_err *err);
int airy_image_cpu_reduce(airy_image_worker *w, const airy_view *in, const airy_image_window *block,
                          const airy_view *out, airy_err *err);
int airy_image_cpu_find_parts(airy_image_worker *w, const airy_view *mask, const image_rule *rule,
                              airy_err *err);
int airy_image_cpu_list_runs(airy_image_worker *w, airy_box rows, airy_buffer *list, airy_err *err);
int airy_image_cpu_paint(airy_image_worker *w, const uint32_t *values, uint32_t background,
                         const airy_view *out, airy_err *err);
