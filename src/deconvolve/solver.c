#include "deconvolve/solver.h"

#include <float.h>
#include <omp.h>
#include <string.h>

#include "core/lock.h"
#include "num/finite.h"
#include "run/poll.h"

typedef struct {
  airy_deconvolve_solver *solver;
  const airy_deconvolve_watch *watch;
} watched;

// Collective. Between any two sweeps, x and p are those of a whole number of iterations.
static int save(void *self, airy_err *err) {
  int rc = AIRY_OK;
  const watched *w = self;
  airy_deconvolve_solver *s = w->solver;
  if (!w->watch->checkpoint.path || !s->iteration) goto done;
  if (s->engine->fetch) TRY(s->engine->fetch(s, true, err));
  TRY(airy_deconvolve_save(s, w->watch, err));
  rc = airy_worker_lap(s->worker, AIRY_STAGE_WRITE, err);
done:
  return rc;
}

static void show_progress(const airy_deconvolve_solver *s, const airy_deconvolve_watch *watch) {
  int64_t each = s->method.iterations;
  if (watch->ctx)
    airy_ctx_progress(watch->ctx, watch->unit * each + s->iteration, watch->units * each);
}

static int sweep_planes(airy_deconvolve_solver *s, airy_deconvolve_step step, airy_err *err) {
  int rc = s->engine->planes(s, step, err);
  return rc ? rc : airy_worker_lap(s->worker, AIRY_DECONVOLVE_STAGE_PLANES, err);
}

static int sweep_columns(airy_deconvolve_solver *s, airy_deconvolve_side from, airy_err *err) {
  int rc = s->engine->columns(s, from, err);
  return rc ? rc : airy_worker_lap(s->worker, AIRY_DECONVOLVE_STAGE_COLUMNS, err);
}

static void tally(const airy_deconvolve_solver *s, const airy_deconvolve_watch *watch) {
  airy_lock(AIRY_LOCK_BRIEF);
  watch->divergence[s->iteration] += s->divergence * s->mean;
  watch->voxels[s->iteration] += (double)(s->y.planes * s->y.rows * s->y.columns);
  airy_unlock(AIRY_LOCK_BRIEF);
}

int airy_deconvolve_iterate(airy_deconvolve_solver *s, const airy_deconvolve_watch *watch,
                            int64_t *resumed_from, airy_err *err) {
  int rc;
  const airy_deconvolve_method *method = &s->method;
  airy_poll poll = {.ctx = watch->ctx,
                    .worker = s->worker,
                    .comm = method->comm,
                    .bytes = 2 * airy_deconvolve_sheets_bytes(&s->x),
                    .iterations = method->iterations,
                    .save = save,
                    .self = &(watched){s, watch}};
  TRY(airy_deconvolve_restore(s, watch, err));
  *resumed_from = s->iteration;
  if (s->engine->send) TRY(s->engine->send(s, s->iteration, err));
  TRY(airy_worker_lap(s->worker, AIRY_STAGE_READ, err));
  if (s->iteration) TRY(sweep_planes(s, (airy_deconvolve_step){AIRY_DECONVOLVE_RESUME}, err));
  for (; s->iteration < method->iterations; s->iteration++) {
    double k = (double)s->iteration;
    airy_deconvolve_step ratio = {.action = AIRY_DECONVOLVE_RATIO, .fresh = !k};
    airy_deconvolve_step update = {.action = AIRY_DECONVOLVE_UPDATE,
                                   .fresh = !k,
                                   .last = s->iteration + 1 == method->iterations,
                                   .momentum = method->momentum ? k / (k + 3) : 0};
    s->uses_back = k && s->shape.psf->back;
    show_progress(s, watch);
    TRY(airy_poll_ask(&poll, s->iteration, false, err));
    if (k) TRY(sweep_columns(s, AIRY_DECONVOLVE_ON_GRID, err)); // H of a constant is that constant
    TRY(sweep_planes(s, ratio, err));
    TRY(sweep_columns(s, AIRY_DECONVOLVE_ON_IMAGE, err));
    TRY(airy_poll_ask(&poll, s->iteration, false, err));
    TRY(sweep_planes(s, update, err));
    if (method->tallies) tally(s, watch);
  }
  if (s->engine->fetch) rc = s->engine->fetch(s, false, err);
done:
  return rc;
}

airy_box airy_deconvolve_result_box(const airy_deconvolve_solver *s) {
  const int64_t *size = s->shape.size, first = s->x.first - s->before[AXIS_Z];
  int64_t low = airy_clamp(first, 0, size[AXIS_Z]),
          high = airy_clamp(first + s->x.planes, 0, size[AXIS_Z]);
  return (airy_box){{low}, {high - low, size[AXIS_Y], size[AXIS_X]}};
}

int airy_deconvolve_result(const airy_deconvolve_solver *s, const int64_t *origin,
                           const airy_view *to, airy_err *err) {
  const int64_t *at = to->box.at, *size = to->box.size;
  const airy_deconvolve_sheets *from = s->result_in_y ? &s->y : &s->x;
  const int64_t *before = s->result_in_y ? (const int64_t[3]){0} : s->before;
  const double mean = s->mean;
  bool finite = true;
#pragma omp parallel for num_threads(s->method.threads) reduction(&& : finite)
  for (int64_t i = 0; i < size[AXIS_Z] * size[AXIS_Y]; i++) {
    int64_t z = at[AXIS_Z] + i / size[AXIS_Y], y = at[AXIS_Y] + i % size[AXIS_Y];
    double *row = s->rows + s->row_length * omp_get_thread_num();
    float *out = (float *)airy_view_row(to, z, y);
    if (!mean) { // a dark volume is not iterated, so x may hold anything
      memset(out, 0, size[AXIS_X] * sizeof *out);
      continue;
    }
    airy_deconvolve_sheets_get(from, z - origin[AXIS_Z] + before[AXIS_Z],
                               y - origin[AXIS_Y] + before[AXIS_Y], row);
    row += at[AXIS_X] - origin[AXIS_X] + before[AXIS_X];
    for (int64_t x = 0; x < size[AXIS_X]; x++) out[x] = (float)(row[x] * mean);
    finite = airy_floats_within(out, size[AXIS_X], FLT_MAX) && finite;
  }
  return finite ? AIRY_OK
                : FAILURE(AIRY_ERUN, "the result overflows float32; scale the image down");
}
