// Richardson-Lucy on one volume or tile, by a rank's threads, by its GPU, or by ranks in z slabs.
//
// The estimate lives on the *grid*: the image and as much around it as w is not 0, with one voxel
// more. Beyond that, p is e after the first iteration, and so takes neither memory nor transforms.
#pragma once

#include "deconvolve/psf.h"
#include "deconvolve/sheets.h"
#include "gpu/kernels/prelude.h"
#include "run/files/checkpoint.h"
#include "run/worker.h"

// It needs the prelude.
#include "gpu/kernels/deconvolve/grid.h"

enum {
  AIRY_DECONVOLVE_STAGE_TRANSFER = AIRY_STAGE_OWN,
  AIRY_DECONVOLVE_STAGE_PLANES,
  AIRY_DECONVOLVE_STAGE_COLUMNS,
  AIRY_DECONVOLVE_STAGE_EXCHANGE
};

typedef enum {
  AIRY_DECONVOLVE_ON_GRID,
  AIRY_DECONVOLVE_ON_IMAGE,
  AIRY_DECONVOLVE_ON_PSF,
  AIRY_DECONVOLVE_SIDES
} airy_deconvolve_side;

// What a sweep over planes does between their inverse transforms and their forward ones.
typedef enum {
  AIRY_DECONVOLVE_PSF,    // gives h
  AIRY_DECONVOLVE_RESUME, // gives p
  AIRY_DECONVOLVE_RATIO,  // takes H p, and gives y / f
  AIRY_DECONVOLVE_UPDATE  // takes H' of that, and gives the next p
} airy_deconvolve_action;

typedef struct {
  airy_deconvolve_action action;
  bool fresh; // the first iteration, in which x and p are the mean and are not stored
  bool last;  // nothing needs the forward transforms
  double momentum;
} airy_deconvolve_step;

static inline airy_deconvolve_side airy_deconvolve_side_of(airy_deconvolve_step step) {
  return step.action == AIRY_DECONVOLVE_PSF     ? AIRY_DECONVOLVE_ON_PSF
         : step.action == AIRY_DECONVOLVE_RATIO ? AIRY_DECONVOLVE_ON_IMAGE
                                                : AIRY_DECONVOLVE_ON_GRID;
}

static inline bool airy_deconvolve_takes(airy_deconvolve_step step) {
  return step.action == AIRY_DECONVOLVE_UPDATE ||
         (step.action == AIRY_DECONVOLVE_RATIO && !step.fresh);
}

// What stays the same from volume to volume.
typedef struct {
  int64_t iterations;
  bool momentum, periodic, tallies; // `tallies` asks for the I-divergence
  double tv;

  const airy_comm *comm; // of the ranks that share the volume
  int rank, ranks, threads;
  airy_precision precision;
  airy_cpu_level cpu_level;
  airy_gpu *gpu;
  bool streamed;
} airy_deconvolve_method;

typedef struct {
  const airy_deconvolve_psf *psf;
  int64_t size[3];
  double voxel_um[3];
} airy_deconvolve_shape;

typedef struct airy_deconvolve_solver airy_deconvolve_solver;

// A device's part. Those that are collective never fail.
typedef struct {
  size_t state_bytes;
  // Sets the lengths and the lanes, and allocates. With a measuring pool it only counts.
  int (*allocate)(airy_deconvolve_solver *s, airy_err *err);
  int (*open)(airy_deconvolve_solver *s, airy_err *err);
  int (*planes)(airy_deconvolve_solver *s, airy_deconvolve_step step, airy_err *err);
  // Transforms along z. Keeps that of h, and multiplies the others by it or by its conjugate.
  int (*columns)(airy_deconvolve_solver *s, airy_deconvolve_side from, airy_err *err);
  // `send` copies y to the device, and `fetch` the result from it. With `all` they copy x and p,
  // for a checkpoint. They and `close` may be NULL.
  int (*send)(airy_deconvolve_solver *s, bool all, airy_err *err);
  int (*fetch)(airy_deconvolve_solver *s, bool all, airy_err *err);
  void (*close)(airy_deconvolve_solver *s);
} airy_deconvolve_engine;

extern const airy_deconvolve_engine airy_deconvolve_cpu, airy_deconvolve_gpu;

// The caller gives `method` and `worker`, and the rest starts zeroed.
struct airy_deconvolve_solver {
  airy_deconvolve_method method;
  airy_worker *worker; // for its timers and stream

  airy_deconvolve_shape shape;
  airy_pool pool;
  int64_t device_bytes, buffer_bytes; // in all, and in the largest buffer
  rl_span span[AIRY_DECONVOLVE_SIDES][3];
  rl_plateau plateau[2];             // in z and y
  int64_t before[3];                 // the grid's voxels before the image's
  int64_t length[3];                 // of the transforms
  airy_deconvolve_sheets y, x, p, w; // y is in units of the mean
  bool result_in_y;                  // a GPU has left the image's part of x there
  double *rows;                      // a row of the grid, or of sums, for each thread
  int64_t row_length;
  const airy_deconvolve_engine *engine;
  void *state;

  double mean, background; // the background is in units of the mean
  int64_t iteration;
  bool uses_back;    // the sweeps draw g, or the ratio goes back by it, in place of h
  double divergence; // summed over this rank's voxels, in the last ratio
};

static inline const airy_deconvolve_psf *airy_deconvolve_kernel(const airy_deconvolve_solver *s) {
  return s->uses_back ? s->shape.psf->back : s->shape.psf;
}

// Whether a sweep over columns from this side takes g's transfer function.
static inline bool airy_deconvolve_goes_by_back(const airy_deconvolve_solver *s,
                                                airy_deconvolve_side from) {
  return s->uses_back && from != AIRY_DECONVOLVE_ON_GRID;
}

// For engines. The least length of an axis's transform, and then the one that was chosen. The
// image's own will do for periodic edges if the transform is cyclic.
int64_t airy_deconvolve_least_length(const airy_deconvolve_solver *s, int axis);
void airy_deconvolve_set_length(airy_deconvolve_solver *s, int axis, int64_t length);

// Gives the host's arrays their shapes, with strips of so many lanes or with 0 whole.
void airy_deconvolve_shape_sheets(airy_deconvolve_solver *s, int64_t lanes);

// The first of a rank's share of `count`. Ranks that get none come last.
static inline int64_t airy_deconvolve_share(int64_t count, int rank, int ranks) {
  return rank * (count / ranks) + airy_min(rank, count % ranks);
}

// The memory that a shape takes on the host and on the device, and its padded voxels.
typedef struct {
  int64_t host_bytes, device_bytes, length[3];
  int64_t buffer_bytes; // the largest on the device
} airy_deconvolve_needs;

int airy_deconvolve_measure(const airy_deconvolve_method *method,
                            const airy_deconvolve_shape *shape, airy_deconvolve_needs *needs,
                            airy_err *err);

// Collective. Readies the solver for a shape, unless it has that one already. Then fill s->y.
int airy_deconvolve_shape_to(airy_deconvolve_solver *s, const airy_deconvolve_shape *shape,
                             airy_err *err);

// What watches an iteration.
typedef struct {
  airy_checkpoint checkpoint; // the checkpoint of this volume; zeros for none
  const airy_ctx *ctx;        // for stops and progress on the main thread; NULL on any other
  int64_t unit, units;
  double *divergence, *voxels; // [iteration], which this rank's part is added to
} airy_deconvolve_watch;

// Collective. Leaves the result on the host, or saves and returns AIRY_ESTOPPED. Sets *resumed_from
// to the iterations that the checkpoint held.
int airy_deconvolve_iterate(airy_deconvolve_solver *s, const airy_deconvolve_watch *watch,
                            int64_t *resumed_from, airy_err *err);

// The planes of the image that this rank has the estimate for.
airy_box airy_deconvolve_result_box(const airy_deconvolve_solver *s);

// Fills a view of floats, within that box once `origin`, the image's first voxel, is taken off.
int airy_deconvolve_result(const airy_deconvolve_solver *s, const int64_t *origin,
                           const airy_view *to, airy_err *err);

void airy_deconvolve_clear(airy_deconvolve_solver *s);

// Collective, in checkpoint.c.
int airy_deconvolve_save(airy_deconvolve_solver *s, const airy_deconvolve_watch *watch,
                         airy_err *err);
int airy_deconvolve_restore(airy_deconvolve_solver *s, const airy_deconvolve_watch *watch,
                            airy_err *err);
