#include "vis/job.h"

#include <string.h>

#include "core/base.h"
#include "vis/cost.h"
#include "vis/gpu/resident.h"
#include "vis/steps.h"

static const airy_vis_sky_kernels *const sky_kernels[] = {AIRY_LEVEL_ADDRESSES(airy_vis_sky)};
static const airy_vis_sum_kernels *const sum_kernels[][4] = {
    [AIRY_DOUBLE] = {AIRY_LEVEL_ADDRESSES(airy_vis_sums_double)},
    [AIRY_SINGLE] = {AIRY_LEVEL_ADDRESSES(airy_vis_sums_float)}};
static const airy_vis_nufft_kernels *const nufft_kernels[] = {AIRY_LEVEL_ADDRESSES(airy_vis_nufft)};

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
  return (airy_vis_tile){.first_time = time,
                         .times = airy_min(times, job->times - time),
                         .first_channel = channel,
                         .channels = airy_min(channels, job->model.channels - channel)};
}

// From a sample of sources and times, as a catalogue may cover one field.
static double count_risen(const airy_vis_job *job) {
  enum { SOURCES = 251, TIMES = 4 };
  const airy_vis_sky_model *sky = &job->model.sky;
  int64_t times = airy_min(job->times, TIMES), risen = 1;
  for (int64_t t = 0; t < times; t++) {
    airy_vis_epoch at = airy_vis_site_epoch(&job->model.site, job->utc_jd[t * job->times / times]);
    for (int64_t k = 0; k < SOURCES; k++) {
      int64_t i = k * sky->sources / SOURCES;
      risen +=
          airy_vis_dot(at.up, airy_vis_xyz_of(sky->xyz[0][i], sky->xyz[1][i], sky->xyz[2][i])) > 0;
    }
  }
  return (double)sky->sources * (double)risen / (double)(times * SOURCES + 1);
}

void airy_vis_job_aim(airy_vis_job *job, const airy_ctx *ctx) {
  job->risen = count_risen(job);
  job->precision = ctx->settings.precision;
  job->on_gpu = ctx->device.gpu;
  job->steps = job->on_gpu ? &airy_vis_on_gpu : &airy_vis_on_cpu;
  job->sky_kernels = sky_kernels[ctx->cpu_level];
  job->sum_kernels = sum_kernels[job->precision][ctx->cpu_level];
  job->nufft_kernels = nufft_kernels[ctx->cpu_level];
}

int airy_vis_job_start_nufft(airy_vis_job *job, airy_pool *pool, airy_err *err) {
  const airy_vis_model *model = &job->model;
  double usual = job->precision == AIRY_SINGLE ? 1e-6 : 1e-9;
  return airy_vis_nufft_build(model, &job->scheme, model->tolerance ? model->tolerance : usual,
                              job->on_gpu, pool, &job->nufft, err);
}

void airy_vis_size(const airy_vis_job *job, airy_plan *plan) {
  const airy_vis_model *model = &job->model;
  int64_t times = job->choices[AIRY_VIS_TILE_TIMES],
          channels = job->choices[AIRY_VIS_TILE_CHANNELS];
  memcpy(plan->choices, job->choices, sizeof plan->choices);
  plan->units_per_input = tiles_in_time(job);
  plan->units = airy_times(tiles_in_time(job), airy_div_up(model->channels, channels));
  plan->pieces = job->choices[AIRY_VIS_PIECES];
  plan->result_bytes =
      airy_times(airy_vis_tile_reals(model, times, channels) + times, sizeof(double));
  plan->input_bytes = airy_vis_sky_load_bytes(&model->sky, channels);
  job->steps->measure(job, plan);
}

static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_vis_job *job = self;
  const int64_t *choices = plan->choices;
  uint64_t scheme = (uint64_t)choices[AIRY_VIS_SCHEME];
  bool sound = scheme % 256 < AIRY_VIS_SCHEMES;
  sound &= choices[AIRY_VIS_TILE_TIMES] >= 1 && choices[AIRY_VIS_TILE_CHANNELS] >= 1 &&
           choices[AIRY_VIS_PIECES] >= 1 && choices[AIRY_VIS_BATCH_BLOCKS] >= 1;
  if (ctx->device.gpu)
    sound &= choices[AIRY_VIS_BLOCK_SOURCES] >= 1 && choices[AIRY_VIS_SPLITS] >= 1;
  NEED_SOUND_PLAN(sound);
  memcpy(job->choices, choices, sizeof job->choices);
  airy_vis_job_aim(job, ctx);
  airy_pool_free(&job->plan_pool);
  TRY(airy_vis_scheme_build(&job->model, (airy_vis_scheme_kind)(scheme % 256),
                            job->on_gpu ? AIRY_VIS_GPU_LANES : job->sum_kernels->lanes,
                            job->model.baselines, &job->plan_pool, &job->scheme, err));
  if (airy_vis_uses_nufft(job)) {
    TRY(airy_vis_job_start_nufft(job, &job->plan_pool, err));
    NEED_SOUND_PLAN(airy_vis_nufft_set_windows(&job->nufft, scheme >> 8 & 255, scheme >> 16 & 255));
    TRY(airy_vis_nufft_fit_taps(&job->nufft, &job->plan_pool, err));
  }
  airy_vis_size(job, plan);
  airy_vis_costs costs = airy_vis_costs_of(job);
  plan->seconds = 1e-9 * airy_vis_job_ns(job, &costs);
  plan->gpu_seconds = job->on_gpu ? plan->seconds : 1e-9 * airy_vis_least_gpu_ns(job);
done:
  return rc;
}

static int start(void *self, const airy_ctx *ctx, airy_err *err) {
  airy_vis_job *job = self;
  return job->on_gpu ? airy_vis_resident_create(job, ctx->device.gpu, &job->resident, err)
                     : AIRY_OK;
}

static void finish(void *self) {
  airy_vis_job *job = self;
  airy_vis_resident_free(job->resident);
  job->resident = NULL;
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  const airy_vis_job *job = self;
  return job->steps->equip(job, worker, err);
}

static int load(const void *self, int64_t input, void *data, airy_err *err) {
  const airy_vis_job *job = self;
  airy_vis_tile tile = airy_vis_tile_of(job, input * tiles_in_time(job));
  return airy_vis_sky_load(&job->model.sky, tile.first_channel, tile.channels, data, err);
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
    .start = start,
    .finish = finish,
    .load = load,
    .equip = equip,
    .run = airy_vis_run,
    .fold = fold};
