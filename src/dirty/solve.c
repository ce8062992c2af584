// The image: each batch of rows through each plane, and then the window's correction.
#include "core/lock.h"
#include "dirty/job.h"

static const airy_dirty_way *way_of(const airy_dirty_job *job) {
  return job->slabs ? &airy_dirty_by_slabs : &airy_dirty_by_planes;
}

int airy_dirty_equip(airy_dirty_state *s, airy_err *err) {
  int rc;
  const airy_dirty_job *job = s->job;
  const airy_dirty_shape *shape = &job->shape;
  int64_t lanes = job->kernels->lanes;
  char *shifted;
  if (job->slabs) s->fft = airy_slab_fft_share(s->ctx->comm, shape->fft.length);
  ALLOC(&s->pool, shifted,
        (lanes + shape->window.width) * AIRY_KAISER_TERMS * job->kernels->point_bytes);
  s->tables.shifted = shifted;
  ALLOC(&s->pool, s->tables.place, airy_round_up(shape->size, lanes));
  ALLOC_HUGE(&s->pool, s->points.point, job->batch_rows * job->input.header.channels);
  ALLOC(&s->pool, s->points.start, shape->planes * shape->fft.length + 2);
  ALLOC_HUGE(&s->pool, s->lines, s->ctx->settings.threads * airy_dirty_line_bytes(job));
  rc = way_of(job)->equip(s, err);
done:
  return rc;
}

static int prepare(airy_dirty_state *s, airy_err *err) {
  int rc;
  airy_dirty_job *job = s->job;
  airy_dirty_shape *shape = &job->shape;
  airy_precision precision = s->ctx->settings.precision;
  int64_t side = shape->fft.length, middle = shape->size / 2;
  double *roots;
  TRY(airy_dirty_equip(s, err));
  ALLOC(&s->pool, roots, 2 * side);
  airy_lines_roots(precision, side, -1 / (double)side, roots);
  shape->fft.roots = roots;
  s->tables.taps = airy_kaiser_fit(shape->window, job->tolerance);
  job->kernels->shift_taps(shape, &s->tables);
  for (int32_t place = 0; place < side; place++) {
    int64_t pixel = (airy_lines_frequency(&shape->fft, place) + middle) % side;
    if (pixel < shape->size) s->tables.place[pixel] = place;
  }
  // One thread sorts, so all of them share the first touch of its memory.
  int64_t points = job->batch_rows * job->input.header.channels;
#pragma omp parallel for num_threads(s->ctx->settings.threads)
  for (int64_t i = 0; i < points; i += 1 << 16) s->points.point[i].cell = 0;
  if (!airy_comm_rank(s->ctx->comm) && !job->image)
    ALLOC_HUGE(&job->pool, job->image, shape->size * shape->size);
done:
  return rc;
}

// The corrections are even in x and y, so a quarter of them serve.
static void correct(const airy_dirty_job *job, int threads, double scale) {
  const airy_dirty_shape *shape = &job->shape;
  int64_t size = shape->size, middle = size / 2;
  double per_pixel = 1 / (double)shape->fft.length;
  float *centre = job->image + middle * size + middle;
#pragma omp parallel for num_threads(threads)
  for (int64_t y = 0; y <= middle; y++) {
    double of_row = scale * airy_kaiser_correction(shape->window, (double)y * per_pixel);
    for (int64_t x = 0; x <= middle; x++) {
      double depth = airy_dirty_depth(shape->pixel_rad, shape->middle_z, (double)x, (double)y);
      double gain = of_row * airy_kaiser_correction(shape->window, (double)x * per_pixel) *
                    airy_kaiser_correction(shape->window, depth * shape->step_w);
      bool outside = shape->pixel_rad * shape->pixel_rad * (double)(x * x + y * y) > 1;
      for (int quarter = 0; quarter < 4; quarter++) {
        bool right = quarter % 2, above = quarter / 2;
        if ((right && (!x || x == middle)) || (above && (!y || y == middle))) continue;
        float *pixel = centre + (above ? y : -y) * size + (right ? x : -x);
        *pixel = outside ? 0 : (float)(gain * *pixel);
      }
    }
  }
}

// Collective.
static int add_batches(airy_dirty_state *s, double *weight, airy_err *err) {
  int rc = AIRY_OK;
  airy_dirty_job *job = s->job;
  airy_ctx *ctx = s->ctx;
  int64_t rows = job->input.rows, planes = job->shape.planes;
  int64_t batches = airy_div_up(rows, job->batch_rows);
  for (int64_t batch = 0; batch < batches; batch++) {
    int64_t first = batch * job->batch_rows;
    rc = airy_dirty_read_points(job, first, airy_min(job->batch_rows, rows - first), &s->points,
                                weight, err);
    TRY(airy_agree(ctx->comm, rc, err));
    airy_stage_lap(&ctx->stages, AIRY_DIRTY_SORT, &s->clock_s);
    for (int64_t next = 0; next < planes;) {
      rc = airy_ctx_stopping(ctx, 0) ? FAILURE(AIRY_ESTOPPED, "stopped before the image was whole")
                                     : AIRY_OK;
      TRY(airy_agree(ctx->comm, rc, err));
      way_of(job)->add(s, &next);
      airy_ctx_progress(ctx, batch * planes + airy_min(next, planes), batches * planes);
    }
  }
done:
  return rc;
}

static int finish_image(airy_dirty_job *job, int threads, double weight, airy_err *err) {
  int rc;
  float total = 0;
  correct(job, threads, (job->input.averages ? 0.5 : 1) / weight);
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < job->shape.size * job->shape.size; i++) total += 0 * job->image[i];
  NEED(total == 0, AIRY_EINPUT, "%s: its visibilities overflow a float32 image", job->input.path);
done:
  return rc;
}

static int solve(void *self, airy_ctx *ctx, int64_t unit, const airy_checkpoint *checkpoint,
                 airy_err *err) {
  (void)unit;
  (void)checkpoint;
  AIRY_HOLDING(AIRY_LOCK_HDF5); // the input is read as the work goes on
  int rc;
  airy_dirty_job *job = self;
  const airy_dirty_way *way = way_of(job);
  airy_dirty_state s = {.job = job, .ctx = ctx, .clock_s = airy_clock_s()};
  double weight = 0;
  TRY(airy_agree(ctx->comm, prepare(&s, err), err));
  if (way->start) TRY(airy_agree(ctx->comm, way->start(&s, err), err));
  TRY(add_batches(&s, &weight, err));
  NEED(weight > 0, AIRY_EINPUT, "%s has no cross-correlation that is unflagged and has nsamples",
       job->input.path);
  way->gather(&s);
  if (job->image) rc = finish_image(job, ctx->settings.threads, weight, err);
  rc = airy_agree(ctx->comm, rc, err);
done:
  airy_slab_fft_clear(&s.fft);
  airy_pool_free(&s.pool);
  return rc;
}

const airy_work airy_dirty_work = {
    .stage_names = (const char *const[]){"sort", "grid", "fft", NULL},
    .choose = airy_dirty_choose,
    .adopt = airy_dirty_adopt,
    .solve = solve};
