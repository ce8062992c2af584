// A dirty image by w-stacking with a window in w (Arras et al. 2021, A&A 646, A58).
//
// Each visibility is spread over a few cells of u and v, in a few planes of w, by one Kaiser-Bessel
// window. Each plane is transformed, multiplied by its own phase at each pixel, and added to the
// image. The image is then divided by the window's transform along all three axes.
#pragma once

#include "dirty/cpu/kernels.h"
#include "io/radio/uvh5_stream.h"
#include "mpi/slab_fft.h"
#include "run/work.h"

enum { AIRY_DIRTY_SORT = AIRY_STAGE_OWN, AIRY_DIRTY_GRID, AIRY_DIRTY_FFT };

// The order of airy_plan.choices, which state files store.
enum { AIRY_DIRTY_WIDTH, AIRY_DIRTY_BATCH_ROWS };

typedef struct {
  airy_uvh5_stream input;
  int parallel[2]; // the places of xx and yy among its products
  double top_w;    // in wavelengths
  double longest;  // u or v, in wavelengths
  double tolerance;
  bool slabs; // ranks share each plane
  airy_dirty_shape shape;
  int64_t batch_rows; // that are gridded together
  const airy_dirty_kernels *kernels;
  const airy_comm *comm;
  int64_t cpu_level; // the lowest of all ranks, whose sums must have one layout

  airy_pool pool;
  float *image; // [y][x], on rank 0 once it is solved
  const char *output_path;
  bool hdf5;
} airy_dirty_job;

extern const airy_work airy_dirty_work;

// Opens the input, and finds how far it reaches.
int airy_dirty_open(airy_dirty_job *job, const char *path, airy_err *err);

int airy_dirty_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
int airy_dirty_adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);

// Sorts some rows' visibilities into `points`, and adds their weights to *weight.
int airy_dirty_read_points(airy_dirty_job *job, int64_t first_row, int64_t rows,
                           airy_dirty_points *points, double *weight, airy_err *err);

// A rank's arrays. The way of adding planes fills in its own.
typedef struct {
  airy_dirty_job *job;
  airy_ctx *ctx;
  airy_pool pool;
  airy_dirty_tables tables;
  airy_dirty_points points;
  char *lines; // [thread], for a strip
  double clock_s;

  char *half, *sum, *received; // by whole planes
  bool *active;                // [strip]

  airy_slab_fft fft; // by slabs
  double *slab, *columns;
} airy_dirty_state;

// A way of adding planes. All are collective but `equip`, which may be given a measuring pool.
typedef struct {
  int (*equip)(airy_dirty_state *state, airy_err *err);
  int (*start)(airy_dirty_state *state, airy_err *err); // may be NULL
  // Adds some planes from *next on, and moves that on.
  void (*add)(airy_dirty_state *state, int64_t *next);
  // Leaves the sum in rank 0's image.
  void (*gather)(airy_dirty_state *state);
} airy_dirty_way;

extern const airy_dirty_way airy_dirty_by_planes, airy_dirty_by_slabs;

// Collective. Makes the arrays that both ways need, and those of the job's way.
int airy_dirty_equip(airy_dirty_state *state, airy_err *err);

static inline int64_t airy_dirty_line_bytes(const airy_dirty_job *job) {
  return (job->shape.fft.length + AIRY_KAISER_WIDEST) * job->kernels->point_bytes;
}

static inline int64_t airy_dirty_strips(const airy_dirty_job *job) {
  return airy_div_up(job->shape.fft.length + job->shape.window.width, job->kernels->lanes);
}
