// Loops along a row, for the CPU's kernels.
#pragma once

#include "num/elementary.h"
#include "relax/cpu/blocks.h"
#include "relax/surfaces/cuts.h"

// Comes before a loop whose stores feed none of its loads.

// As a node's x, stands for all but the two ends of a row.
enum { INNER = -1 };

// Calls kernel(..., x, first, count) on a whole row as inner nodes, and then again on each end that
// differs.
#define ALONG_ROW(level, kernel, ...)                                                   \
  do {                                                                                  \
    int last = (int)(level)->axis[AIRY_RELAX_X].nodes - 1;                              \
    kernel(__VA_ARGS__, INNER, 0, (int)airy_relax_pitch(level) & -AIRY_RELAX_ROW_STEP); \
    if ((level)->open_x)                                                                \
      for (int end = 0; end <= last; end += last) kernel(__VA_ARGS__, end, end, 1);     \
  } while (0)

// What the nodes of a row of the finest level share, or one of its ends has.
typedef struct {
  int64_t at, step[AIRY_RELAX_SIDES]; // of the row's first node, in the order of x
  double g[AIRY_RELAX_SIDES], load;   // the cell's links, times k, and the factor on its source
} airy_relax_row_stretch;

airy_relax_row_stretch airy_relax_stretch(const airy_relax_level *level, int64_t x,
                                          airy_relax_row row, double k);

// A node's links. Where k varies, `resistivity` is the node's.
AIRY_INLINE void links_of(bool varies, bool flat, const airy_relax_row_stretch *s,
                          double conductance, const double *resistivity, double *g) {
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) g[side] = s->g[side];
  if (varies) airy_relax_weigh_links(flat, conductance, resistivity, s->step, g);
}

AIRY_INLINE void zip(const float *even, const float *odd, int64_t pairs, float *row) {
  INDEPENDENT
  for (int64_t i = 0; i < pairs; i++) {
    row[2 * i] = even[i];
    row[2 * i + 1] = odd[i];
  }
}

AIRY_INLINE void unzip(const float *row, int64_t pairs, float *even, float *odd) {
  INDEPENDENT
  for (int64_t i = 0; i < pairs; i++) {
    even[i] = row[2 * i];
    odd[i] = row[2 * i + 1];
  }
}

AIRY_INLINE bool has_layer(const airy_relax_level_axis *axis, int64_t i) {
  return axis->periodic || (i >= 0 && i < axis->nodes);
}

// Known when a kernel is compiled.
typedef struct {
  bool stored, flat;
  bool even; // an even row of a level that is stored
} form;

#define IN_FORM(is_stored, is_flat, kernel, ...)                                          \
  ((is_stored) ? ((is_flat) ? kernel((form){.stored = true, .flat = true}, __VA_ARGS__)   \
                            : kernel((form){.stored = true, .flat = false}, __VA_ARGS__)) \
               : ((is_flat) ? kernel((form){.stored = false, .flat = true}, __VA_ARGS__)  \
                            : kernel((form){.stored = false, .flat = false}, __VA_ARGS__)))

// GCC would keep a vector that is wider than the registers on the stack.
typedef AIRY_LOOSE_VECTOR(float) lanes;
enum { WIDTH = AIRY_VECTOR_BYTES / 4, VECTORS = AIRY_RELAX_LANES / WIDTH };

// Over both halves of two rows, whose halves lie so far apart. In one order on every CPU level.
AIRY_INLINE float dot(const float *a, int64_t a_gap, const float *b, int64_t b_gap, int64_t pairs) {
  lanes even[VECTORS] = {0}, odd[VECTORS] = {0};
  for (int64_t i = 0; i < pairs; i += AIRY_RELAX_LANES) {
    AIRY_UNROLL
    for (int v = 0; v < VECTORS; v++) {
      even[v] += ((const lanes *)(a + i))[v] * ((const lanes *)(b + i))[v];
      odd[v] += ((const lanes *)(a + a_gap + i))[v] * ((const lanes *)(b + b_gap + i))[v];
    }
  }
  float sum[AIRY_RELAX_LANES];
  AIRY_UNROLL
  for (int v = 0; v < VECTORS; v++) ((lanes *)sum)[v] = even[v] + odd[v];
  float part[4];
  for (int i = 0; i < 4; i++) part[i] = (sum[i] + sum[i + 8]) + (sum[i + 4] + sum[i + 12]);
  return (part[0] + part[2]) + (part[1] + part[3]);
}

// -A v. Where k is uniform, links to fixed nodes stand for the leak, as v is zero there.
AIRY_INLINE float inflow(form f, const float *g, const float *leak, const float *v,
                         const int64_t *near) {
  float flux = AIRY_RELAX_FLUX(f.flat, g, v, near);
  return f.stored ? flux - *leak * *v : flux;
}
