// The steps that ops are made of, as a table for each device, and a worker's buffers.
//
// Each fills the box of `out`. Where `in` ends, its nearest voxel repeats: a tile brings its halo,
// so that happens only at the volume's true border.
#pragma once

#include "core/buffer.h"
#include "gpu/kernels/prelude.h"
#include "num/fft.h"
#include "run/worker.h"
#include "volume/stack.h"

#include "gpu/kernels/image/shared.h"

typedef struct airy_image_worker airy_image_worker;

typedef struct {
  int how; // IMAGE_COPY and so on. Integer results round half to even, and saturate.
  double b, c;
} airy_image_formula;

typedef struct {
  int how;                    // IMAGE_MIN and so on
  int64_t size[3], before[3]; // of the window, and of its part before the voxel
  const void *weights;        // [z][y][x] of the result's type, for IMAGE_WEIGH
  const float *reach;         // [z][y] along x to either side, or -1; NULL in a box
  int64_t taps;
  double divisor;                           // of IMAGE_SUM
  const struct airy_image_network *network; // for a median on the CPU; may be NULL
} airy_image_window;

// One axis of a squared distance transform.
typedef struct {
  int axis;
  double voxel_um;
  bool from_mask, takes_root;
} airy_image_envelope;

// A bin for each integer from `low`, or with a span IMAGE_FLOAT_BINS equal ones.
typedef struct {
  double low, span;
  int64_t count;
} airy_image_bins;

// Joined voxels within a tile.
typedef struct {
  uint32_t first, weight; // the first is an index into the tile
} airy_image_part;

typedef struct {
  int (*equip)(airy_image_worker *w, airy_err *err); // may be NULL
  int (*point)(airy_image_worker *w, const airy_view *in, const airy_view *other,
               airy_image_formula formula, const airy_view *out, airy_err *err);
  int (*window)(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                const airy_view *out, airy_err *err);
  // A box's window along each axis in turn, in one pass. Along z and y it takes only extremes,
  // symmetric weights, and undivided sums of over 8. May be NULL.
  int (*separable)(airy_image_worker *w, const airy_view *in, const airy_image_window *windows,
                   const airy_view *out, airy_err *err);
  // May use the first spare.
  int (*resample)(airy_image_worker *w, const airy_view *in, const image_map *map,
                  const airy_view *out, airy_err *err);
  // Of blocks with the window's size, which do not overlap.
  int (*reduce)(airy_image_worker *w, const airy_view *in, const airy_image_window *block,
                const airy_view *out, airy_err *err);
  int (*envelope)(airy_image_worker *w, const airy_view *in, const airy_image_envelope *envelope,
                  const airy_view *out, airy_err *err);
  // a *= b * scale, for so many complex numbers.
  int (*multiply)(airy_image_worker *w, const airy_view *a, airy_buf b, int64_t count, double scale,
                  airy_err *err);

  // These give their results on the host. The range is infinite if a value is NaN.
  int (*range)(airy_image_worker *w, const airy_view *in, double *low_high, airy_err *err);
  int (*count)(airy_image_worker *w, const airy_view *in, const airy_image_bins *bins,
               const uint32_t **counts, airy_err *err);
  // Fills w->parts, in the order of their first voxels, from a mask of bytes in whole rows.
  // `list_runs` then lists the part of each run of voxels in some rows, and `paint` gives each part
  // a value.
  int (*find_parts)(airy_image_worker *w, const airy_view *mask, const image_rule *rule,
                    airy_err *err);
  int (*list_runs)(airy_image_worker *w, airy_box rows, airy_buffer *list, airy_err *err);
  int (*paint)(airy_image_worker *w, const uint32_t *values, uint32_t background,
               const airy_view *out, airy_err *err);
} airy_image_kernels;

extern const airy_image_kernels airy_image_cpu, airy_image_gpu;

// For each voxel, about as tests/image/test_image_budgets.py counts them.
double airy_image_gpu_window_instructions(const airy_image_window *window, airy_sample type);

// Tiles pass back and forth between the first two slots. An op has the others as spares.
enum { AIRY_IMAGE_FIRST_SPARE = 2, AIRY_IMAGE_MOST_SLOTS = 6, AIRY_IMAGE_READERS = 4 };

typedef struct {
  int slots;
  int64_t slot_bytes;
  int64_t held_bytes; // of each of two whole volumes
} airy_image_needs;

struct airy_image_worker {
  airy_worker *worker;
  const airy_image_kernels *kernels;
  airy_cpu_level level;
  airy_buf slots[AIRY_IMAGE_MOST_SLOTS], held[2];
  void *staging; // on a GPU: a slot's worth of pinned memory
  struct airy_image_device *device;
  airy_stack_reader readers[AIRY_IMAGE_READERS]; // the first is the source's
  airy_buffer lines, table;                      // a kernel's, for the length of its call
  airy_buffer own[3];                            // an op's
  airy_buffer parts, edges, part_of, row_starts;
  airy_box parts_box;
  airy_fft *fft;
  const void *spectrum_of; // the step whose transformed kernel is in the second spare
  int64_t spectrum_size[3];
};

// Makes worker->scratch.
int airy_image_equip(const airy_ctx *ctx, const airy_image_needs *needs, airy_worker *worker,
                     airy_err *err);

// A packed view of a buffer on the worker's device.
airy_view airy_image_view(const airy_image_worker *w, airy_buf buf, airy_box box, airy_sample type);
airy_view airy_image_spare(airy_image_worker *w, int spare, airy_box box, airy_sample type);

// Brings a box of a stack to the worker's device, into `room` unless it can stay where it is.
int airy_image_fetch(airy_image_worker *w, airy_stack_reader *reader, const airy_stack *stack,
                     int64_t volume, airy_box box, airy_buf room, airy_view *view, airy_err *err);
int airy_image_upload(airy_image_worker *w, const airy_view *host, airy_buf room, airy_view *view,
                      airy_err *err);

// The view itself, or a GPU's copy in the staging memory. May use the first spare.
int airy_image_on_host(airy_image_worker *w, const airy_view *view, airy_view *host, airy_err *err);

// Copies a view of the worker's device to the host. May use the first spare.
int airy_image_download(airy_image_worker *w, const airy_view *view, const airy_view *to,
                        airy_err *err);

// Between two views on the worker's device, of any types.
int airy_image_copy(airy_image_worker *w, const airy_view *in, const airy_view *out, airy_err *err);
