// Chooses the window and the batches from the problem alone, and counts the memory.
#include "dirty/job.h"

enum { MOST_POINTS = 1 << 25, MOST_PLANES = 1 << 20, LEAST_SIDE = 64 };

static const airy_dirty_kernels *const kernels[][4] = {
    [AIRY_DOUBLE] = {AIRY_LEVEL_ADDRESSES(airy_dirty_planes_double)},
    [AIRY_SINGLE] = {AIRY_LEVEL_ADDRESSES(airy_dirty_planes_float)}};

// False if a window of this width cannot reach the tolerance in this precision. Dividing by its
// transform magnifies rounding, along three axes.
static bool set_window(airy_dirty_job *job, int64_t width, airy_precision precision) {
  const double most_oversampling = 3;
  airy_dirty_shape *shape = &job->shape;
  if (width < 2 || width > AIRY_KAISER_WIDEST) return false;
  shape->window = airy_kaiser_for((int)width, job->tolerance);
  double oversampling = shape->window.oversampling;
  if (oversampling > most_oversampling) return false;
  double most_gain = precision == AIRY_SINGLE ? job->tolerance / 2e-8 : 1e6;
  if (exp(3 * airy_kaiser_droop(shape->window)) > most_gain) return false;
  double half = 0.5 * (double)shape->size;
  double span = fmax(-airy_dirty_depth(shape->pixel_rad, 0, half, half), 1e-15);
  shape->middle_z = -span / 2;
  shape->step_w = 1 / (oversampling * span);
  shape->planes = (int64_t)fmin(job->top_w / shape->step_w, MOST_PLANES) + width + 1;
  shape->fft = airy_lines_plan_for(
      airy_max((int64_t)ceil(oversampling * (double)shape->size), LEAST_SIDE), AIRY_WIDEST_RADIX);
  return true;
}

// Fitted to one AVX-512 core, in single precision.
static double estimate_s(const airy_dirty_job *job) {
  const airy_dirty_shape *shape = &job->shape;
  double points = (double)job->input.rows * (double)job->input.header.channels;
  double width = (double)shape->window.width, side = (double)shape->fft.length;
  double batches = ceil((double)job->input.rows / (double)job->batch_rows);
  double point_ns = 40 + width * (1 + (width - 1) / 16) * (3 + 0.6 * width);
  double plane_ns = side * (0.7 * side + 1.2 * (double)shape->size);
  return 1e-9 * (points * point_ns + batches * (double)shape->planes * plane_ns);
}

int airy_dirty_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_dirty_job *job = self;
  int64_t points = MOST_POINTS;
  if (ctx->settings.memory_bytes)
    points = airy_min(points, ctx->settings.memory_bytes / 4 / (int64_t)sizeof(airy_dirty_point));
  int64_t batches = airy_div_up(job->input.rows, airy_max(points / job->input.header.channels, 1));
  job->batch_rows = plan->choices[AIRY_DIRTY_BATCH_ROWS] = airy_div_up(job->input.rows, batches);
  double least_s = INFINITY;
  for (int width = 2; width <= AIRY_KAISER_WIDEST; width++) {
    if (!set_window(job, width, ctx->settings.precision) || estimate_s(job) >= least_s) continue;
    least_s = estimate_s(job);
    plan->choices[AIRY_DIRTY_WIDTH] = width;
  }
  NEED(isfinite(least_s) && (job->tolerance >= 1e-6 || ctx->settings.precision == AIRY_DOUBLE),
       AIRY_EINPUT, "--tolerance %g is out of single precision's reach; add --precision double",
       job->tolerance);
done:
  return rc;
}

int airy_dirty_adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_dirty_job *job = self;
  job->batch_rows = plan->choices[AIRY_DIRTY_BATCH_ROWS];
  NEED_SOUND_PLAN(set_window(job, plan->choices[AIRY_DIRTY_WIDTH], ctx->settings.precision) &&
                  job->batch_rows >= 1 &&
                  airy_times(job->batch_rows, job->input.header.channels) <= UINT32_MAX);
  NEED(job->shape.planes < MOST_PLANES, AIRY_EINPUT,
       "%s reaches a w of %g wavelengths, so this field needs over %d planes; choose a smaller "
       "--size or --scale",
       job->input.path, job->top_w, MOST_PLANES);
  job->kernels = kernels[ctx->settings.precision][job->cpu_level];
  airy_ctx own = *ctx;
  airy_dirty_state measured = {.job = job, .ctx = &own, .pool.measuring = true};
  TRY(airy_dirty_equip(&measured, err));
  plan->together = true;
  plan->units = plan->pieces = plan->units_per_input = 1;
  plan->worker_bytes = measured.pool.bytes + 4 * job->shape.size * job->shape.size;
  plan->seconds = estimate_s(job);
  plan->gpu_seconds = INFINITY;
  int64_t room = ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes;
  NEED(plan->worker_bytes <= room, AIRY_EINPUT, "a rank needs %s for this image, but has %s; %s",
       airy_text_bytes(plan->worker_bytes).text, airy_text_bytes(room).text,
       job->slabs ? "use more ranks, or more memory"
                  : "share each plane among several ranks with --slabs");
done:
  return rc;
}
