// A solver's grid, its arrays and its weights.
#include <omp.h>
#include <string.h>

#include "deconvolve/solver.h"

static void lay_out(airy_deconvolve_solver *s) {
  const airy_deconvolve_psf *psf = s->shape.psf;
  bool periodic = s->method.periodic;
  for (int a = 0; a < 3; a++) {
    int64_t size = s->shape.size[a], r = psf->radius[a];
    int64_t before = periodic ? 0 : psf->reach[a][0], after = periodic ? 0 : psf->reach[a][1];
    int64_t felt = airy_min(r, size - 1 + airy_max(before, after)); // less only in a small tile
    s->before[a] = before;
    s->span[AIRY_DECONVOLVE_ON_GRID][a] = (rl_span){before + size + after};
    s->span[AIRY_DECONVOLVE_ON_IMAGE][a] = (rl_span){.count = size, .offset = before};
    s->span[AIRY_DECONVOLVE_ON_PSF][a] = (rl_span){.count = 2 * felt + 1, .offset = -felt};
    if (a == AXIS_X) continue;
    s->plateau[a] = periodic ? (rl_plateau){0, size - 1}
                             : (rl_plateau){before + r, before + airy_max(size - 1 - r, r)};
  }
}

// Nothing that wraps round may come within r of the image.
int64_t airy_deconvolve_least_length(const airy_deconvolve_solver *s, int axis) {
  const int64_t *reach = s->shape.psf->reach[axis],
                felt = -s->span[AIRY_DECONVOLVE_ON_PSF][axis].offset;
  return s->shape.size[axis] + felt + (s->method.periodic ? felt : airy_max(reach[0], reach[1]));
}

void airy_deconvolve_set_length(airy_deconvolve_solver *s, int axis, int64_t length) {
  int64_t size = s->shape.size[axis], r = s->shape.psf->radius[axis];
  s->length[axis] = length;
  if (s->method.periodic && length > size)
    s->span[AIRY_DECONVOLVE_ON_GRID][axis] = s->span[AIRY_DECONVOLVE_ON_IMAGE][axis] =
        (rl_span){.count = size, .offset = r, .wrap = r};
}

static airy_deconvolve_sheets sheets_on(const airy_deconvolve_solver *s, airy_deconvolve_side side,
                                        int64_t lanes) {
  const airy_deconvolve_method *m = &s->method;
  const rl_span *span = s->span[side];
  int64_t first = airy_deconvolve_share(span->count, m->rank, m->ranks);
  return (airy_deconvolve_sheets){
      .data = NULL,
      .first = first,
      .planes = airy_deconvolve_share(span->count, m->rank + 1, m->ranks) - first,
      .rows = span[AXIS_Y].count,
      .columns = span[AXIS_X].count,
      .lanes = lanes ? lanes : span[AXIS_X].count,
      .real_bytes = m->precision == AIRY_SINGLE ? 4 : 8};
}

void airy_deconvolve_shape_sheets(airy_deconvolve_solver *s, int64_t lanes) {
  s->y = sheets_on(s, AIRY_DECONVOLVE_ON_IMAGE, lanes);
  s->x = s->p = s->w = sheets_on(s, AIRY_DECONVOLVE_ON_GRID, lanes);
  s->w.rows = rl_stored(s->plateau[AXIS_Y], s->x.rows - 1) + 1;
  s->w.first = rl_stored(s->plateau[AXIS_Z], s->x.first);
  if (s->x.planes)
    s->w.planes = rl_stored(s->plateau[AXIS_Z], s->x.first + s->x.planes - 1) + 1 - s->w.first;
}

// The indices of the running sums between which h lands in the image, from an index of the grid.
static void find_overlap(const airy_deconvolve_solver *s, int axis, int64_t index, int64_t *low,
                         int64_t *high) {
  int64_t r = s->shape.psf->radius[axis], u = index - s->before[axis];
  *low = airy_max(r - u, 0);
  *high = airy_min(r + s->shape.size[axis] - u, 2 * r + 1);
}

static void fill_weights(const airy_deconvolve_solver *s, int64_t stored_z, int64_t stored_y,
                         double *row) {
  const airy_deconvolve_psf *psf = s->shape.psf;
  int64_t stored[] = {stored_z, stored_y}, low[3], high[3];
  int64_t side = airy_deconvolve_psf_side(psf, AXIS_X) + 1,
          plane = side * (airy_deconvolve_psf_side(psf, AXIS_Y) + 1);
  for (int a = 0; a < 2; a++) {
    rl_plateau flat = s->plateau[a];
    find_overlap(s, a, stored[a] + (stored[a] > flat.first ? flat.last - flat.first : 0), low + a,
                 high + a);
  }
  const double *near = psf->sums + low[0] * plane, *far = psf->sums + high[0] * plane;
  double *along = row + s->w.columns;
  for (int64_t x = 0, top = high[1] * side, bottom = low[1] * side; x < side; x++)
    along[x] = (far[top + x] - far[bottom + x]) - (near[top + x] - near[bottom + x]);
  for (int64_t x = 0; x < s->w.columns; x++) {
    find_overlap(s, AXIS_X, x, low + 2, high + 2);
    row[x] = along[high[2]] - along[low[2]];
  }
  if (s->method.periodic)
    for (int64_t x = 0; x < s->w.columns; x++) row[x] = 1;
  else
    for (int64_t x = 0; x < s->w.columns; x++)
      row[x] = row[x] > AIRY_DECONVOLVE_LEAST_SENSITIVITY ? 1 / row[x] : 0;
  airy_deconvolve_sheets_put(&s->w, stored_z, stored_y, row);
}

static int allocate(airy_deconvolve_solver *s, airy_pool *state_pool, airy_err *err) {
  int rc;
  s->engine = s->method.gpu ? &airy_deconvolve_gpu : &airy_deconvolve_cpu;
  lay_out(s);
  s->state = airy_pool_alloc(state_pool, 1, s->engine->state_bytes);
  HAVE_MEMORY(s->state);
  s->row_length = airy_round_up(3 * s->span[AIRY_DECONVOLVE_ON_GRID][AXIS_X].count +
                                    airy_deconvolve_psf_side(s->shape.psf, AXIS_X) + 1,
                                8);
  ALLOC(&s->pool, s->rows, s->row_length * s->method.threads);
  rc = s->engine->allocate(s, err);
done:
  return rc;
}

int airy_deconvolve_measure(const airy_deconvolve_method *method,
                            const airy_deconvolve_shape *shape, airy_deconvolve_needs *needs,
                            airy_err *err) {
  airy_pool state_pool = {0};
  airy_deconvolve_solver s = {.method = *method, .shape = *shape, .pool.measuring = true};
  int rc = allocate(&s, &state_pool, err);
  *needs = (airy_deconvolve_needs){.host_bytes = s.pool.bytes,
                                   .device_bytes = s.device_bytes,
                                   .length = {s.length[0], s.length[1], s.length[2]},
                                   .buffer_bytes = s.buffer_bytes};
  airy_pool_free(&state_pool);
  return rc;
}

int airy_deconvolve_shape_to(airy_deconvolve_solver *s, const airy_deconvolve_shape *shape,
                             airy_err *err) {
  int rc = AIRY_OK;
  if (s->shape.psf == shape->psf && !memcmp(s->shape.size, shape->size, sizeof shape->size)) {
    s->shape = *shape;
    goto done;
  }
  airy_deconvolve_clear(s);
  s->shape = *shape;
  TRY(airy_agree(s->method.comm, allocate(s, &s->pool, err), err));
#pragma omp parallel for num_threads(s->method.threads)
  for (int64_t row = 0; row < s->w.planes * s->w.rows; row++)
    fill_weights(s, s->w.first + row / s->w.rows, row % s->w.rows,
                 s->rows + s->row_length * omp_get_thread_num());
  TRY(s->engine->open(s, err));
  for (int kernel = 0; kernel < (shape->psf->back ? 2 : 1); kernel++) {
    s->uses_back = kernel;
    TRY(s->engine->planes(s, (airy_deconvolve_step){AIRY_DECONVOLVE_PSF}, err));
    TRY(s->engine->columns(s, AIRY_DECONVOLVE_ON_PSF, err));
  }
  rc = airy_worker_lap(s->worker, AIRY_DECONVOLVE_STAGE_TRANSFER, err);
done:
  if (rc) airy_deconvolve_clear(s);
  return rc;
}

void airy_deconvolve_clear(airy_deconvolve_solver *s) {
  if (s->state && s->engine->close) s->engine->close(s);
  airy_pool_free(&s->pool);
  *s = (airy_deconvolve_solver){.method = s->method, .worker = s->worker};
}
