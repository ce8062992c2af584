// One frame at its own pose, on the CPU. Each weight is used as it is found, in half the time that
// a matrix would take.
#include <string.h>

#include "core/base.h"
#include "integrate/intake.h"
#include "integrate/units.h"

typedef struct {
  airy_integrate_strip strip;
  float values[2][AIRY_INTEGRATE_TILE_PIXELS]; // the second holds variances
  airy_integrate_row_sums *sums;               // [bin]
  airy_integrate_intake intake;
} scratch;

static int64_t most_frames(const airy_integrate_job *job) {
  (void)job;
  return 1;
}

static void measure(const airy_integrate_job *job, airy_plan *plan) {
  plan->worker_bytes = (int64_t)sizeof(scratch) + job->reader_bytes +
                       job->model.weights.bins * (int64_t)sizeof(airy_integrate_row_sums);
}

static int equip(const airy_integrate_job *job, airy_worker *worker, void **out, airy_err *err) {
  int rc;
  scratch *s;
  ALLOC(&worker->pool, s, 1);
  ALLOC_HUGE(&worker->pool, s->sums, job->model.weights.bins);
  *out = s;
done:
  return rc;
}

static void release(void *self) { airy_integrate_intake_clear(&((scratch *)self)->intake); }

static void finish(const airy_integrate_piece *p, airy_integrate_row_sums *sums) {
  const airy_integrate_model *model = &p->job->model;
  double divisor = airy_integrate_intake_divisor(p, 0);
  for (int64_t bin = 0; bin < model->weights.bins; bin++) {
    sums[bin].norm *= divisor;
    if (p->job->adds) airy_integrate_add_sums(&p->row_sums[0][bin], sums[bin]);
  }
  if (!p->job->adds) airy_integrate_divide_row(model, sums, &p->batch.results, 0);
}

static int run(const airy_integrate_piece *p, airy_err *err) {
  int rc;
  const airy_integrate_model *model = &p->job->model;
  scratch *s = p->scratch;
  float *variances = p->frame[AIRY_INTEGRATE_VARIANCES] ? s->values[1] : NULL;
  airy_integrate_intake_target target = {.to = {s->values[0], variances},
                                         .stride = AIRY_INTEGRATE_LANES};
  airy_integrate_direct_sum sum = {.level = p->job->cpu_level,
                                   .geometry = &model->geometry,
                                   .binning = &model->binning,
                                   .corrections = model->corrections,
                                   .has_errors = model->setup.errors,
                                   .least_variance = airy_integrate_least_variance(model),
                                   .strip = &s->strip,
                                   .sums = s->sums};
  memset(s->sums, 0, model->weights.bins * sizeof *s->sums);
  TRY(airy_integrate_intake_start(&s->intake, p, 0, err));
  for (int64_t first = 0; first < model->weights.pixels; first += AIRY_INTEGRATE_TILE_PIXELS) {
    int64_t pixels = airy_min(AIRY_INTEGRATE_TILE_PIXELS, model->weights.pixels - first);
    TRY(airy_integrate_intake_read(&s->intake, pixels, target, err));
    TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_DECODE, err));
    if (*p->batch.fault || airy_worker_abandoned(p->worker)) goto done;
    airy_integrate_weights_apply(&sum, first / AIRY_INTEGRATE_TILE_PIXELS, s->values[0], variances);
    TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_WEIGHTS, err));
  }
  finish(p, s->sums);
  rc = airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_FINISH, err);
done:
  return rc;
}

const airy_integrate_device airy_integrate_cpu_direct = {
    .most_frames = most_frames, .measure = measure, .equip = equip, .release = release, .run = run};
