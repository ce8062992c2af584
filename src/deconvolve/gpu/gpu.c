// The sweeps on a GPU. Two lanes, each a stream, take batches of planes in turn through the
// library's transforms in y and x, where they lie. A batch fits the card's cache. Only the spectrum
// and the transfer function have to stay on the card. If the rest is streamed, one lane's copies
// overlap with the other's transforms.
#include <inttypes.h>
#include <string.h>

#include "deconvolve/solver.h"
#include "num/fft.h"
#include "num/lines.h"

extern const airy_gpu_program airy_deconvolve_program;

enum { GIVE, RATIO, TALLY, UPDATE, UPDATE_WITH_TV, CROP, FILTER, STORE_TRANSFER, KERNELS };
static const char *const kernel_names[KERNELS] = {[GIVE] = "give_prediction",
                                                  [RATIO] = "find_ratio",
                                                  [TALLY] = "sum_divergence",
                                                  [UPDATE] = "update_estimate",
                                                  [UPDATE_WITH_TV] = "update_with_variation",
                                                  [CROP] = "crop_estimate",
                                                  [FILTER] = "filter_columns",
                                                  [STORE_TRANSFER] = "store_transfer"};

enum { Y, X, P, NEXT_P, W, ARRAYS }; // with total variation, an update leaves p as it is
enum { LANES = 2, BATCH_BYTES = 12 << 20, STREAMED_BATCHES = 64, MOST_WIDTH_BITS = 5 };
enum { ROW_ITEMS = 64 }; // that share a row
enum { PLANE_ROWS = RL_FIRST_SIDE + AIRY_DECONVOLVE_SIDES };

typedef struct {
  airy_stream *stream;
  airy_fft *fft;
  airy_event *done;
  airy_buf held[ARRAYS]; // a batch's part of each array, or the whole
} lane;

typedef struct {
  lane lanes[LANES];
  airy_kernel kernels[KERNELS];
  airy_event *filtered;
  airy_lines_plan plan;
  airy_fft_shape batch;
  int64_t columns, pitch, plane_bytes;
  airy_buf spectrum, roots, planes, passes, sums;
  airy_buf transfer_of[2]; // h, and g
  airy_deconvolve_sheets next_p, *host[ARRAYS];
  airy_deconvolve_sheets psf_plane;
  double *host_sums;
  double *psf_row;
} gpu;

// With a measuring pool, a buffer or pinned memory is only counted.
static int take(airy_deconvolve_solver *s, int64_t bytes, airy_buf *buf, airy_err *err) {
  const gpu *g = s->state;
  s->device_bytes = airy_times(s->device_bytes + bytes, 1);
  s->buffer_bytes = airy_max(s->buffer_bytes, bytes);
  return s->pool.measuring ? AIRY_OK : airy_gpu_alloc(g->lanes->stream, bytes, buf, err);
}

static int take_host(airy_deconvolve_solver *s, airy_deconvolve_sheets *sheets, bool pinned,
                     airy_err *err) {
  const gpu *g = s->state;
  if (pinned) s->buffer_bytes = airy_max(s->buffer_bytes, airy_deconvolve_sheets_bytes(sheets));
  if (pinned && !s->pool.measuring)
    return airy_gpu_pin(g->lanes->stream, airy_deconvolve_sheets_bytes(sheets),
                        (void **)&sheets->data, err);
  sheets->data = airy_pool_alloc(&s->pool, airy_deconvolve_sheets_bytes(sheets), 1);
  return sheets->data ? AIRY_OK : OUT_OF_MEMORY;
}

static int choose_lengths(airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  gpu *g = s->state;
  int64_t point_bytes = s->method.precision == AIRY_SINGLE ? 8 : 16;
  g->plan = airy_lines_plan_for(airy_deconvolve_least_length(s, AXIS_Z), RL_WIDEST_RADIX);
  NEED(g->plan.length * point_bytes <= RL_LOCAL_BYTES, AIRY_EINPUT,
       "with its padding a volume has %" PRId64 " planes, and a GPU takes %" PRId64
       "; cut it with --tile, or use --device cpu",
       g->plan.length, RL_LOCAL_BYTES / point_bytes);
  airy_deconvolve_set_length(s, AXIS_Z, g->plan.length);
  for (int a = AXIS_Y; a <= AXIS_X; a++) {
    int64_t smooth =
        2 * airy_lines_plan_for(airy_div_up(airy_deconvolve_least_length(s, a), 2), 8).length;
    s->length[a] = s->method.periodic ? airy_max(s->shape.size[a], 2) : smooth;
  }
  g->batch = (airy_fft_shape){.rank = 2,
                              .size = {s->length[AXIS_Y], s->length[AXIS_X]},
                              .batch = 1,
                              .precision = s->method.precision,
                              .real = true};
  g->columns = airy_fft_volume(&g->batch);
  NEED(g->columns <= INT32_MAX / 2, AIRY_EINPUT,
       "with its padding a plane has %" PRId64 " x %" PRId64
       " voxels, which is too many for a GPU; cut it with --tile, or use --device cpu",
       s->length[AXIS_Y], s->length[AXIS_X]);
  g->pitch = 2 * airy_fft_row(&g->batch);
  g->plane_bytes = airy_times(g->columns, point_bytes);
  int64_t planes = s->shape.size[AXIS_Z],
          most = airy_clamp(BATCH_BYTES / g->plane_bytes, 1, airy_div_up(planes, LANES));
  if (s->method.streamed)
    most = airy_clamp(s->span[AIRY_DECONVOLVE_ON_GRID][AXIS_Z].count / STREAMED_BATCHES, 1, most);
  g->batch.batch = airy_div_up(planes, airy_div_up(planes, most));
done:
  return rc;
}

static int allocate_arrays(airy_deconvolve_solver *s, airy_err *err) {
  int rc = AIRY_OK;
  gpu *g = s->state;
  bool streamed = s->method.streamed, tv = s->method.tv > 0;
  g->next_p = s->p;
  memcpy(g->host, (airy_deconvolve_sheets *[]){&s->y, &s->x, &s->p, tv ? &g->next_p : &s->p, &s->w},
         sizeof g->host);
  for (int array = 0; array < ARRAYS; array++) {
    bool shared = array == NEXT_P && !tv;
    int64_t planes =
        streamed ? g->batch.batch + (array == P && tv ? 2 : 0) : g->host[array]->planes;
    if (!shared && (streamed || array != NEXT_P))
      TRY(take_host(s, g->host[array], streamed || array == Y, err));
    for (lane *l = g->lanes; l < g->lanes + LANES; l++)
      if (shared)
        l->held[array] = l->held[P];
      else if (streamed || l == g->lanes)
        TRY(take(s, airy_times(planes, airy_deconvolve_sheet_bytes(g->host[array])),
                 &l->held[array], err));
      else
        l->held[array] = g->lanes->held[array];
  }
done:
  return rc;
}

static int allocate(airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  gpu *g = s->state;
  TRY(choose_lengths(s, err));
  airy_deconvolve_shape_sheets(s, 0);
  int64_t depth = g->plan.length, batch_bytes = airy_times(g->batch.batch, g->plane_bytes);
  int64_t planes = airy_round_up(
              airy_max(s->x.planes, s->span[AIRY_DECONVOLVE_ON_PSF][AXIS_Z].count), g->batch.batch),
          sums = s->method.tallies ? s->y.planes * s->y.columns : 0;
  for (lane *l = g->lanes; l < g->lanes + LANES; l++) {
    if (!s->pool.measuring) TRY(airy_stream_create(s->method.gpu, &l->stream, err));
    s->device_bytes += 2 * batch_bytes; // what the back end and its library take for a plan
  }
  TRY(allocate_arrays(s, err));
  TRY(take(s, airy_times(planes, g->plane_bytes), &g->spectrum, err));
  for (int kernel = 0; kernel < (s->shape.psf->back ? 2 : 1); kernel++)
    TRY(take(s, airy_times(s->shape.psf->mirrored ? depth / 2 + 1 : 2 * depth, g->plane_bytes / 2),
             &g->transfer_of[kernel], err));
  TRY(take(s, g->plan.passes * depth * 2 * s->x.real_bytes, &g->roots, err));
  TRY(take(s, PLANE_ROWS * depth * 8, &g->planes, err));
  TRY(take(s, AIRY_MOST_PASSES * sizeof(rl_pass), &g->passes, err));
  TRY(take(s, s->y.planes * s->y.columns * 8, &g->sums, err));
  g->psf_plane = (airy_deconvolve_sheets){.data = NULL,
                                          .first = 0,
                                          .planes = 1,
                                          .rows = s->length[AXIS_Y],
                                          .columns = g->pitch,
                                          .lanes = g->pitch,
                                          .real_bytes = s->x.real_bytes};
  TRY(take_host(s, &g->psf_plane, false, err));
  ALLOC(&s->pool, g->host_sums, sums);
  ALLOC(&s->pool, g->psf_row, g->pitch);
done:
  return rc;
}

static int copy_whole(const airy_deconvolve_solver *s, int array, bool up, airy_err *err) {
  const gpu *g = s->state;
  const airy_deconvolve_sheets *host = g->host[array];
  airy_buf buf = g->lanes->held[array];
  if (s->method.streamed) return AIRY_OK;
  return up ? airy_gpu_upload(s->worker->stream, buf, host->data,
                              airy_deconvolve_sheets_bytes(host), err)
            : airy_gpu_download(s->worker->stream, host->data, buf,
                                airy_deconvolve_sheets_bytes(host), err);
}

// The tables of grid.h. `circle` has all the roots of the length.
static void tabulate_passes(const airy_lines_plan *plan, const char *circle, int64_t point_bytes,
                            rl_pass *passes, char *roots) {
  int64_t step = plan->length;
  for (int i = 0; i < plan->passes; i++) {
    int64_t radix = plan->radix[i], span = step;
    step /= radix;
    passes[i] = (rl_pass){.radix = (int32_t)radix, .step = (int32_t)step};
    for (int64_t j = 0; j < plan->length / radix; j++, roots += radix * point_bytes) {
      int64_t place = j / step * span + j % step, root = j % step * (plan->length / span);
      if (point_bytes == 2 * sizeof(float))
        *(float *)roots = (float)place;
      else
        *(double *)roots = (double)place;
      for (int64_t q = 1; q < radix; q++)
        memcpy(roots + q * point_bytes, circle + q * root * point_bytes, point_bytes);
    }
  }
}

static void tabulate_planes(const airy_deconvolve_solver *s, int64_t *planes) {
  const gpu *g = s->state;
  int64_t depth = g->plan.length;
  for (int64_t place = 0; place < depth; place++) {
    int64_t own = s->shape.psf->mirrored ? airy_lines_frequency(&g->plan, place) : place;
    bool negative = s->shape.psf->mirrored && own > depth / 2;
    planes[RL_TRANSFER_READ * depth + place] = (negative ? depth - own : own) * g->columns;
    planes[RL_TRANSFER_WRITTEN * depth + place] = negative ? -1 : own * g->columns;
    for (int side = 0; side < AIRY_DECONVOLVE_SIDES; side++) {
      int64_t sample = rl_sample(s->span[side][AXIS_Z], place, depth);
      planes[(RL_FIRST_SIDE + side) * depth + place] = sample < 0 ? -1 : sample * g->columns;
    }
  }
}

// What the transforms along z look up.
static int send_tables(const airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  const gpu *g = s->state;
  airy_stream *stream = s->worker->stream;
  airy_pool pool = {0};
  int64_t depth = g->plan.length, point_bytes = 2 * s->x.real_bytes;
  rl_pass passes[AIRY_MOST_PASSES] = {{0}};
  char *circle, *roots;
  int64_t *planes, roots_bytes = g->plan.passes * depth * point_bytes;
  ALLOC(&pool, circle, depth * point_bytes);
  ALLOC(&pool, roots, roots_bytes);
  ALLOC(&pool, planes, PLANE_ROWS * depth);
  airy_lines_roots(s->method.precision, depth, -1 / (double)depth, circle);
  tabulate_passes(&g->plan, circle, point_bytes, passes, roots);
  tabulate_planes(s, planes);
  TRY(airy_gpu_upload(stream, g->roots, roots, roots_bytes, err));
  TRY(airy_gpu_upload(stream, g->planes, planes, PLANE_ROWS * depth * 8, err));
  TRY(airy_gpu_upload(stream, g->passes, passes, sizeof passes, err));
  rc = airy_stream_sync(stream, err);
done:
  if (rc) airy_stream_sync(stream, &(airy_err){""}); // an upload may still be reading
  airy_pool_free(&pool);
  return rc;
}

static int open_gpu(airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  gpu *g = s->state;
  airy_stream *owner = g->lanes->stream;
  for (int i = 0; i < KERNELS; i++)
    TRY(airy_gpu_kernel(owner, &airy_deconvolve_program, s->method.precision, kernel_names[i],
                        &g->kernels[i], err));
  TRY(airy_event_create(owner, &g->filtered, err));
  for (lane *l = g->lanes; l < g->lanes + LANES; l++) {
    TRY(airy_fft_create(l->stream, &l->fft, err));
    TRY(airy_event_create(l->stream, &l->done, err));
  }
  TRY(airy_stream_sync(owner, err));
  TRY(copy_whole(s, W, true, err));
  rc = send_tables(s, err);
done:
  return rc;
}

static void close_gpu(airy_deconvolve_solver *s) {
  gpu *g = s->state;
  airy_stream_sync(s->worker->stream, &(airy_err){""});
  for (int i = LANES - 1; i >= 0; i--) {
    airy_fft_free(g->lanes[i].fft);
    airy_stream_free(g->lanes[i].stream);
  }
}

static int send(airy_deconvolve_solver *s, bool all, airy_err *err) {
  int rc = AIRY_OK;
  for (int array = Y; !rc && array <= (all ? P : Y); array++) rc = copy_whole(s, array, true, err);
  return rc;
}

static airy_grid grid_of_rows(const airy_kernel *kernel, int64_t planes, int64_t rows) {
  size_t wide = (size_t)airy_min((int64_t)kernel->group, ROW_ITEMS);
  return (airy_grid){{wide, rows, planes}, {wide, kernel->group / wide, 1}};
}

// Only the image's part of x comes down, into the place of y, which has served.
static int fetch_result(airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  const gpu *g = s->state;
  const rl_span *span = s->span[AIRY_DECONVOLVE_ON_GRID];
  const airy_buf *held = g->lanes->held;
  rl_batch b = {.y = span[AXIS_Y], .x = span[AXIS_X]};
  int64_t first =
      (s->before[AXIS_Z] * s->x.rows + s->before[AXIS_Y]) * s->x.columns + s->before[AXIS_X];
  TRY(airy_gpu_launch(s->worker->stream, &g->kernels[CROP],
                      grid_of_rows(&g->kernels[CROP], s->y.planes, s->y.rows),
                      AIRY_ARGS(AIRY_VALUE(b), AIRY_BUF(held[X]), AIRY_VALUE(first),
                                AIRY_VALUE(s->y.rows), AIRY_VALUE(s->y.columns), AIRY_BUF(held[Y])),
                      err));
  s->result_in_y = true;
  rc = copy_whole(s, Y, false, err);
done:
  return rc;
}

static int fetch(airy_deconvolve_solver *s, bool all, airy_err *err) {
  int rc = AIRY_OK;
  if (all) {
    TRY(copy_whole(s, X, false, err));
    TRY(copy_whole(s, P, false, err));
  } else if (!s->method.streamed) {
    TRY(fetch_result(s, err));
  }
  rc = airy_stream_sync(s->worker->stream, err);
done:
  return rc;
}

static airy_buf plane_at(const gpu *g, int64_t plane) {
  return airy_buf_at(g->spectrum, plane * g->plane_bytes);
}

static int stream_planes(const airy_deconvolve_solver *s, const lane *l, int array, int64_t first,
                         int64_t end, bool up, airy_err *err) {
  const airy_deconvolve_sheets *host = ((const gpu *)s->state)->host[array];
  int64_t bytes = (end - first) * airy_deconvolve_sheet_bytes(host);
  void *planes = airy_deconvolve_sheets_strip(host, first, 0);
  return up ? airy_gpu_upload(l->stream, l->held[array], planes, bytes, err)
            : airy_gpu_download(l->stream, planes, l->held[array], bytes, err);
}

static int stream_in(const airy_deconvolve_solver *s, const lane *l, airy_deconvolve_step step,
                     rl_batch *b, airy_err *err) {
  int rc = AIRY_OK;
  int64_t end = b->first + b->count,
          halo = step.action == AIRY_DECONVOLVE_UPDATE && s->method.tv > 0;
  b->first_held = b->first;
  b->first_around = airy_max(b->first - halo, 0);
  b->first_w = rl_stored(b->z_plateau, b->first);
  if (step.action == AIRY_DECONVOLVE_RATIO) return stream_planes(s, l, Y, b->first, end, true, err);
  if (!step.fresh)
    TRY(stream_planes(s, l, P, b->first_around, airy_min(end + halo, b->z.count), true, err));
  if (step.action != AIRY_DECONVOLVE_UPDATE) goto done;
  if (step.momentum > 0) TRY(stream_planes(s, l, X, b->first, end, true, err));
  rc = stream_planes(s, l, W, b->first_w, rl_stored(b->z_plateau, end - 1) + 1, true, err);
done:
  return rc;
}

// With periodic edges the PSF may wrap onto itself.
static int give_psf(const airy_deconvolve_solver *s, const lane *l, const rl_batch *b,
                    airy_err *err) {
  int rc;
  const gpu *g = s->state;
  const int64_t *length = s->length;
  double *row = g->psf_row;
  TRY(airy_gpu_zero(l->stream, plane_at(g, b->first), g->batch.batch * g->plane_bytes, err));
  for (int64_t i = 0; i < b->count; i++) {
    memset(g->psf_plane.data, 0, g->plane_bytes);
    for (int64_t y = b->y.offset; y <= -b->y.offset; y++) {
      const double *h =
          airy_deconvolve_psf_row(airy_deconvolve_kernel(s), b->z.offset + b->first + i, y);
      int64_t place = (y + length[AXIS_Y]) % length[AXIS_Y];
      airy_deconvolve_sheets_get(&g->psf_plane, 0, place, row);
      for (int64_t x = b->x.offset; x <= -b->x.offset; x++)
        row[x < 0 ? x + length[AXIS_X] : x] += h[x];
      airy_deconvolve_sheets_put(&g->psf_plane, 0, place, row);
    }
    TRY(airy_gpu_upload(l->stream, plane_at(g, b->first + i), g->psf_plane.data, g->plane_bytes,
                        err));
    TRY(airy_stream_sync(l->stream, err));
  }
done:
  return rc;
}

static int act(const airy_deconvolve_solver *s, const lane *l, airy_deconvolve_step step,
               const rl_batch *b, airy_err *err) {
  const gpu *g = s->state;
  if (step.action == AIRY_DECONVOLVE_PSF) return give_psf(s, l, b, err);
  int rc, update = s->method.tv > 0 && !step.fresh ? UPDATE_WITH_TV : UPDATE;
  int kernel = step.action == AIRY_DECONVOLVE_RESUME  ? GIVE
               : step.action == AIRY_DECONVOLVE_RATIO ? RATIO
                                                      : update;
  airy_arg args[] = {AIRY_VALUE(*b),
                     AIRY_BUF(g->spectrum),
                     AIRY_BUF(l->held[kernel == GIVE    ? P
                                      : kernel == RATIO ? Y
                                                        : X]),
                     AIRY_BUF(l->held[P]),
                     AIRY_BUF(l->held[NEXT_P]),
                     AIRY_BUF(l->held[W]),
                     {0}};
  if (kernel != update) args[3] = (airy_arg){0};
  if (kernel == RATIO && s->method.tallies)
    TRY(airy_gpu_launch(l->stream, &g->kernels[TALLY], (airy_grid){{b->x.count, b->count, 1}},
                        AIRY_ARGS(args[0], args[1], args[2], AIRY_BUF(g->sums)), err));
  rc =
      airy_gpu_launch(l->stream, &g->kernels[kernel],
                      grid_of_rows(&g->kernels[kernel], g->batch.batch, b->padded_rows), args, err);
done:
  return rc;
}

static int run_batch(const airy_deconvolve_solver *s, const lane *l, airy_deconvolve_step step,
                     rl_batch b, airy_err *err) {
  int rc;
  const gpu *g = s->state;
  bool streamed = s->method.streamed && step.action != AIRY_DECONVOLVE_PSF;
  if (streamed) TRY(stream_in(s, l, step, &b, err));
  if (airy_deconvolve_takes(step))
    TRY(airy_fft_run(l->fft, &g->batch, true, plane_at(g, b.first), err));
  TRY(act(s, l, step, &b, err));
  if (!step.last) TRY(airy_fft_run(l->fft, &g->batch, false, plane_at(g, b.first), err));
  if (!streamed || step.action != AIRY_DECONVOLVE_UPDATE) goto done;
  if (s->method.momentum || step.last)
    TRY(stream_planes(s, l, X, b.first, b.first + b.count, false, err));
  if (!step.last) rc = stream_planes(s, l, NEXT_P, b.first, b.first + b.count, false, err);
done:
  return rc;
}

static void take_next_p(airy_deconvolve_solver *s) {
  gpu *g = s->state;
  if (s->method.streamed) {
    airy_deconvolve_sheets old = s->p;
    s->p = g->next_p;
    g->next_p = old;
    return;
  }
  for (lane *l = g->lanes; l < g->lanes + LANES; l++) {
    airy_buf old = l->held[P];
    l->held[P] = l->held[NEXT_P];
    l->held[NEXT_P] = old;
  }
}

static int fetch_divergence(airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  const gpu *g = s->state;
  int64_t count = s->y.planes * s->y.columns;
  TRY(airy_gpu_download(s->worker->stream, g->host_sums, g->sums, count * 8, err));
  TRY(airy_stream_sync(s->worker->stream, err));
  s->divergence = 0;
  for (int64_t i = 0; i < count; i++) s->divergence += g->host_sums[i];
done:
  return rc;
}

static int sweep_planes(airy_deconvolve_solver *s, airy_deconvolve_step step, airy_err *err) {
  int rc;
  const gpu *g = s->state;
  const rl_span *span = s->span[airy_deconvolve_side_of(step)];
  const double *um = s->shape.voxel_um;
  airy_stream *stream = s->worker->stream;
  rl_batch b = {.padded_rows = s->length[AXIS_Y],
                .pitch = g->pitch,
                .z = span[AXIS_Z],
                .y = span[AXIS_Y],
                .x = span[AXIS_X],
                .z_plateau = s->plateau[AXIS_Z],
                .y_plateau = s->plateau[AXIS_Y],
                .w_rows = s->w.rows,
                .fresh = step.fresh,
                .wiener = s->uses_back,
                .background = s->background,
                .momentum = step.momentum,
                .tv = s->method.tv,
                .per_z = um[AXIS_X] / um[AXIS_Z],
                .per_y = um[AXIS_X] / um[AXIS_Y]};
  TRY(airy_event_record(stream, g->filtered, err));
  for (int i = 0; i < LANES; i++) TRY(airy_stream_await(g->lanes[i].stream, g->filtered, err));
  for (int i = 0; b.first < span->count; i++, b.first += b.count) {
    b.count = airy_min(g->batch.batch, span->count - b.first);
    TRY(run_batch(s, &g->lanes[i % LANES], step, b, err));
  }
  for (const lane *l = g->lanes; l < g->lanes + LANES; l++) {
    TRY(airy_event_record(l->stream, l->done, err));
    TRY(airy_stream_await(stream, l->done, err));
  }
  if (step.action == AIRY_DECONVOLVE_UPDATE && s->method.tv > 0) take_next_p(s);
  if (step.action == AIRY_DECONVOLVE_RATIO && s->method.tallies) rc = fetch_divergence(s, err);
done:
  return rc;
}

static int sweep_columns(airy_deconvolve_solver *s, airy_deconvolve_side from, airy_err *err) {
  const gpu *g = s->state;
  bool stores = from == AIRY_DECONVOLVE_ON_PSF;
  const airy_kernel *kernel = &g->kernels[stores ? STORE_TRANSFER : FILTER];
  rl_columns c = {.columns = g->columns,
                  .width_bits = MOST_WIDTH_BITS,
                  .length = g->plan.length,
                  .passes = g->plan.passes,
                  .from = RL_FIRST_SIDE + from,
                  .mirrored = s->shape.psf->mirrored,
                  .adjoint = from == AIRY_DECONVOLVE_ON_IMAGE,
                  .scale = 1 / (double)airy_voxels(s->length)};
  if (!stores)
    c.to = s->span[from == AIRY_DECONVOLVE_ON_GRID ? AIRY_DECONVOLVE_ON_IMAGE
                                                   : AIRY_DECONVOLVE_ON_GRID][AXIS_Z];
  while ((2 * c.length * s->x.real_bytes << c.width_bits) > RL_LOCAL_BYTES ||
         (size_t)1 << c.width_bits > kernel->group)
    c.width_bits--;
  size_t groups = (size_t)airy_div_up(c.columns, INT64_C(1) << c.width_bits);
  return airy_gpu_launch(s->worker->stream, kernel, (airy_grid){{groups * kernel->group, 1, 1}},
                         AIRY_ARGS(AIRY_VALUE(c), AIRY_BUF(g->spectrum),
                                   AIRY_BUF(g->transfer_of[airy_deconvolve_goes_by_back(s, from)]),
                                   AIRY_BUF(g->roots), AIRY_BUF(g->planes), AIRY_BUF(g->passes)),
                         err);
}

const airy_deconvolve_engine airy_deconvolve_gpu = {.state_bytes = sizeof(gpu),
                                                    .allocate = allocate,
                                                    .open = open_gpu,
                                                    .planes = sweep_planes,
                                                    .columns = sweep_columns,
                                                    .send = send,
                                                    .fetch = fetch,
                                                    .close = close_gpu};
