// A batch on the CPU. Its frames pass through the weights together, a tile at a time, so that the
// weights are read once for all of them and no whole frame is ever held.
#include "core/base.h"
#include "integrate/intake.h"

enum { ROBUST_BATCH = 4 };

typedef struct {
  float *values[2]; // a tile, or for the robust reductions a frame; the second holds variances
  airy_integrate_lane_sums sums;
  float row[AIRY_INTEGRATE_TILE_PIXELS + 1], *bin;
  airy_integrate_intake intake[AIRY_INTEGRATE_LANES];
} scratch;

static int64_t most_frames(const airy_integrate_job *job) {
  return airy_integrate_is_robust(&job->model) ? ROBUST_BATCH : AIRY_INTEGRATE_LANES;
}

static int allocate(const airy_integrate_job *job, airy_pool *pool, scratch *s, airy_err *err) {
  int rc;
  const airy_integrate_weights *weights = &job->model.weights;
  airy_error_model errors = job->model.setup.errors;
  bool robust = airy_integrate_is_robust(&job->model);
  for (int kind = 0; kind <= (errors == AIRY_ERRORS_VARIANCE); kind++)
    ALLOC_HUGE(pool, s->values[kind],
               robust ? weights->pixels + AIRY_INTEGRATE_LANES : AIRY_INTEGRATE_TILE_FLOATS);
  if (robust) {
    airy_integrate_weights longest = {.longest_bin =
                                          job->poses ? weights->pixels : weights->longest_bin};
    ALLOC(pool, s->bin, airy_integrate_bin_scratch_floats(&longest));
  } else {
    ALLOC_HUGE(pool, s->sums.sum,
               weights->bins * airy_integrate_sum_planes(errors) * AIRY_INTEGRATE_LANES);
    ALLOC(pool, s->sums.loss_of, weights->bins);
    ALLOC(pool, s->sums.losses, weights->bins + 1);
  }
done:
  return rc;
}

static void measure(const airy_integrate_job *job, airy_plan *plan) {
  const airy_integrate_weights *weights = &job->model.weights;
  bool robust = airy_integrate_is_robust(&job->model);
  airy_pool pool = {.measuring = true};
  allocate(job, &pool, &(scratch){0}, &(airy_err){""});
  plan->worker_bytes = pool.bytes + (robust ? 1 : job->batch) * job->reader_bytes;
  plan->seconds = 1e-9 * (double)job->frames *
                  (0.5 * (double)weights->pixels + (robust ? 4 : 0.1) * (double)weights->entries);
}

static void clear_intakes(void *self) {
  scratch *s = self;
  for (int lane = 0; lane < AIRY_INTEGRATE_LANES; lane++)
    airy_integrate_intake_clear(&s->intake[lane]);
}

static int equip(const airy_integrate_job *job, airy_worker *worker, void **out, airy_err *err) {
  int rc;
  scratch *s;
  ALLOC(&worker->pool, s, 1);
  TRY(allocate(job, &worker->pool, s, err));
  *out = s;
done:
  return rc;
}

static int add_tile(const airy_integrate_piece *p, int64_t tile, airy_err *err) {
  int rc;
  const airy_integrate_model *model = &p->job->model;
  const airy_integrate_lane_kernels *kernels = airy_integrate_lane_kernels_of(p->job);
  scratch *s = p->scratch;
  int64_t pixels = airy_min(AIRY_INTEGRATE_TILE_PIXELS,
                            model->weights.pixels - tile * AIRY_INTEGRATE_TILE_PIXELS);
  bool wanted = model->weights.tile[tile].groups;
  unsigned sound = 0;
  for (int lane = 0; lane < p->batch.frames; lane++) {
    airy_integrate_intake_target target = {.stride = (int64_t)AIRY_INTEGRATE_LANES *
                                                     AIRY_INTEGRATE_LANES};
    if (wanted)
      for (int kind = 0; kind < 2 && s->values[kind]; kind++)
        target.to[kind] = s->values[kind] + (int64_t)lane * AIRY_INTEGRATE_LANES;
    TRY(airy_integrate_intake_read(&s->intake[lane], pixels, target, err));
    sound |= (unsigned)!p->batch.fault[lane] << lane;
  }
  TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_DECODE, err));
  if (!wanted) goto done;
  for (int kind = 0; kind < 2 && s->values[kind]; kind++)
    kernels->transpose(s->values[kind], pixels, sound);
  TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_TRANSPOSE, err));
  kernels->add_tile(model, p->job->precision, tile, s->values[0], s->values[1], &s->sums);
  rc = airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_PRODUCT, err);
done:
  return rc;
}

static int add_row(const airy_integrate_piece *p, int64_t tile, airy_err *err) {
  int rc;
  const airy_integrate_model *model = &p->job->model;
  scratch *s = p->scratch;
  int64_t pixels = airy_min(AIRY_INTEGRATE_TILE_PIXELS,
                            model->weights.pixels - tile * AIRY_INTEGRATE_TILE_PIXELS);
  TRY(airy_integrate_intake_read(
      s->intake, pixels,
      (airy_integrate_intake_target){.to = {s->row}, .stride = AIRY_INTEGRATE_LANES}, err));
  TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_DECODE, err));
  airy_integrate_lane_kernels_of(p->job)->add_row(model, tile, s->row, s->values[0], &s->sums);
  rc = airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_PRODUCT, err);
done:
  return rc;
}

static void finish(const airy_integrate_piece *p, const double *divisors) {
  const airy_integrate_lane_kernels *kernels = airy_integrate_lane_kernels_of(p->job);
  scratch *s = p->scratch;
  if (!p->job->adds) {
    kernels->finish(&p->job->model, &s->sums, p->batch.frames, divisors, &p->batch.results);
    return;
  }
  airy_integrate_row_sums *rows[AIRY_INTEGRATE_LANES];
  for (int lane = 0; lane < p->batch.frames; lane++)
    rows[lane] = p->batch.fault[lane] ? NULL : p->row_sums[lane];
  kernels->add_up(&p->job->model, &s->sums, p->batch.frames, divisors, rows);
}

static int run_in_lanes(const airy_integrate_piece *p, airy_err *err) {
  int rc;
  scratch *s = p->scratch;
  double divisors[AIRY_INTEGRATE_LANES];
  bool alone = p->batch.frames == 1 && p->job->precision == AIRY_SINGLE &&
               (p->job->model.setup.errors == AIRY_ERRORS_NO ||
                airy_integrate_counts_photons(&p->job->model));
  for (int lane = 0; lane < AIRY_INTEGRATE_LANES; lane++) {
    divisors[lane] = lane < p->batch.frames ? airy_integrate_intake_divisor(p, lane) : 1;
    if (lane < p->batch.frames) TRY(airy_integrate_intake_start(&s->intake[lane], p, lane, err));
  }
  for (int64_t tile = 0; tile < p->job->model.weights.tiles; tile++) {
    if (airy_worker_abandoned(p->worker)) return AIRY_OK;
    TRY((alone ? add_row : add_tile)(p, tile, err));
  }
  finish(p, divisors);
  rc = airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_FINISH, err);
done:
  return rc;
}

static int run_frame_by_frame(const airy_integrate_piece *p, airy_err *err) {
  static const airy_integrate_bin_kernels *const kernels_at[] = {
      AIRY_LEVEL_ADDRESSES(airy_integrate_bins)};
  int rc = AIRY_OK;
  scratch *s = p->scratch;
  for (int lane = 0; lane < p->batch.frames && !airy_worker_abandoned(p->worker); lane++) {
    TRY(airy_integrate_intake_start(s->intake, p, lane, err));
    TRY(airy_integrate_intake_read_all(s->intake, s->values[0], s->values[1], err));
    TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_DECODE, err));
    if (p->batch.fault[lane]) continue;
    kernels_at[p->job->cpu_level]->reduce(&p->job->model, s->values[0], s->values[1],
                                          airy_integrate_intake_divisor(p, lane), s->bin,
                                          &p->batch.results, lane, p->row_sums[lane]);
    TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_PRODUCT, err));
  }
done:
  return rc;
}

static int run(const airy_integrate_piece *p, airy_err *err) {
  return (airy_integrate_is_robust(&p->job->model) ? run_frame_by_frame : run_in_lanes)(p, err);
}

const airy_integrate_device airy_integrate_cpu = {.most_frames = most_frames,
                                                  .measure = measure,
                                                  .equip = equip,
                                                  .release = clear_intakes,
                                                  .run = run};
