#include "vis/job.h"

#include <string.h>

#include "core/base.h"

static const airy_vis_sky_kernels *const sky_kernels[] = {AIRY_LEVEL_ADDRESSES(airy_vis_sky)};
static const airy_vis_sum_kernels *const sum_kernels[][4] = {
    [AIRY_DOUBLE] = {AIRY_LEVEL_ADDRESSES(airy_vis_sums_double)},
    [AIRY_SINGLE] = {AIRY_LEVEL_ADDRESSES(airy_vis_sums_float)}};

void airy_vis_job_clear(airy_vis_job *job) {
  airy_pool_free(&job->plan_pool);
  airy_pool_free(&job->pool);
}

static int64_t tiles_in_time(const airy_vis_job *job) {
  return airy_div_up(job->times, job->choices[AIRY_VIS_TILE_TIMES]);
}

// Times run fastest, so that consecutive units share their channels' sky and beams.
airy_vis_tile airy_vis_tile_of(const airy_vis_job *job, int64_t unit) {
  int64_t times = job->choices[AIRY_VIS_TILE_TIMES],
          channels = job->choices[AIRY_VIS_TILE_CHANNELS];
  int64_t time = unit % tiles_in_time(job) * times, channel = unit / tiles_in_time(job) * channels;
  return (airy_vis_tile){time, airy_min(times, job->times - time), channel,
                         airy_min(channels, job->model.channels - channel)};
}

int airy_vis_size(const airy_vis_job *job, airy_plan *plan, airy_err *err) {
  const airy_vis_model *model = &job->model;
  int64_t times = job->choices[AIRY_VIS_TILE_TIMES],
          channels = job->choices[AIRY_VIS_TILE_CHANNELS];
  memcpy(plan->choices, job->choices, sizeof plan->choices);
  plan->units_per_input = tiles_in_time(job);
  plan->units = airy_times(tiles_in_time(job), airy_div_up(model->channels, channels));
  plan->pieces = job->choices[AIRY_VIS_PIECES];
  plan->result_bytes = airy_times(airy_vis_tile_reals(model, times, channels), sizeof(double));
  plan->input_bytes = airy_sky_load_bytes(&model->sky, channels);
  airy_worker measured = {.pool.measuring = true};
  int rc = airy_vis_equip(job, &measured, err);
  plan->worker_bytes = measured.pool.bytes;
  return rc;
}

static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_vis_job *job = self;
  const int64_t *choices = plan->choices;
  bool sound = choices[AIRY_VIS_SCHEME] >= 0 && choices[AIRY_VIS_SCHEME] < AIRY_VIS_SCHEMES;
  for (int i = AIRY_VIS_TILE_TIMES; i <= AIRY_VIS_BATCH_BLOCKS; i++) sound &= choices[i] >= 1;
  NEED(sound, AIRY_EINPUT, "the saved plan is not one that this version of airy knows");
  memcpy(job->choices, choices, sizeof job->choices);
  job->precision = ctx->settings.precision;
  job->sky_kernels = sky_kernels[ctx->cpu_level];
  job->sum_kernels = sum_kernels[job->precision][ctx->cpu_level];
  airy_pool_free(&job->plan_pool);
  TRY(airy_vis_scheme_build(&job->model, (airy_vis_scheme_kind)choices[AIRY_VIS_SCHEME],
                            job->sum_kernels->lanes, &job->plan_pool, &job->scheme, err));
  rc = airy_vis_size(job, plan, err);
done:
  return rc;
}

static int load(const void *self, int64_t input, void *data, airy_err *err) {
  const airy_vis_job *job = self;
  airy_vis_tile tile = airy_vis_tile_of(job, input * tiles_in_time(job));
  return airy_sky_load(&job->model.sky, tile.first_channel, tile.channels, data, err);
}

static void fold(const void *self, int64_t unit, void *sum, const void *result) {
  const airy_vis_job *job = self;
  airy_vis_tile tile = airy_vis_tile_of(job, unit);
  double *restrict to = sum;
  const double *restrict from = result;
  int64_t count = airy_vis_tile_reals(&job->model, tile.times, tile.channels);
  for (int64_t i = 0; i < count; i++) to[i] += from[i];
}

const airy_work airy_vis_work = {
    .stage_names =
        (const char *const[]){"coordinates", "beam", "phasor", "product", "spread", "fft", NULL},
    .choose = airy_vis_choose,
    .adopt = adopt,
    .load = load,
    .equip = airy_vis_equip,
    .run = airy_vis_run,
    .fold = fold};
