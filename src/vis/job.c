#include "vis/job.h"

#include <string.h>

#include "core/base.h"
#include "vis/cost.h"
#include "vis/gpu/resident.h"
#include "vis/steps.h"

static const airy_vis_sky_kernels *const sky_kernels[] = {AIRY_LEVEL_ADDRESSES(airy_vis_sky)};
static const airy_vis_antenna_kernels *const antenna_kernels[] = {
    AIRY_LEVEL_ADDRESSES(airy_vis_antennas)};
static const airy_vis_direct_kernels *const direct_kernels[] = {
    AIRY_LEVEL_ADDRESSES(airy_vis_direct)};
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
static double count_risen(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  enum { SOURCES = 251, TIMES = 4 };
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
  for (int64_t i = 0; i < job->model.skies; i++)
    job->model.sky[i].risen = count_risen(job, &job->model.sky[i]);
  job->precision = ctx->settings.precision;
  job->on_gpu = ctx->device.gpu;
  job->steps = job->on_gpu ? &airy_vis_on_gpu : &airy_vis_on_cpu;
  job->sky_kernels = sky_kernels[ctx->cpu_level];
  job->antenna_kernels = antenna_kernels[ctx->cpu_level];
  job->direct_kernels = direct_kernels[ctx->cpu_level];
  job->sum_kernels = sum_kernels[job->precision][ctx->cpu_level];
  job->nufft_kernels = nufft_kernels[ctx->cpu_level];
}

int airy_vis_job_start_nufft(airy_vis_job *job, airy_vis_box_rule rule, airy_pool *pool,
                             airy_err *err) {
  const airy_vis_model *model = &job->model;
  double usual = job->precision == AIRY_SINGLE ? 1e-6 : 1e-9;
  airy_vis_nufft_order order = {.tolerance = model->tolerance ? model->tolerance : usual,
                                .rule = rule,
                                .coarse_sizes = job->on_gpu,
                                .times = job->times,
                                .utc_jd = job->utc_jd,
                                .longest_integration_s = job->integrations.longest_s};
  return airy_vis_nufft_build(model, &job->scheme, &order, pool, &job->nufft, err);
}

static int lanes_of(const airy_vis_job *job) {
  return job->on_gpu ? AIRY_VIS_GPU_LANES : job->sum_kernels->lanes;
}

int airy_vis_job_start_direct(airy_vis_job *job, airy_pool *pool, airy_err *err) {
  return airy_vis_scheme_build(&job->model, AIRY_VIS_DIRECT, lanes_of(job), job->model.baselines,
                               pool, &job->direct, err);
}

bool airy_vis_sums_any_directly(const airy_vis_job *job) {
  for (int64_t i = 0; i < job->model.skies; i++)
    if (airy_vis_sums_directly(job, &job->model.sky[i])) return true;
  return false;
}

int64_t airy_vis_sky_start(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  int64_t start = airy_vis_screen_start(job, job->choices[AIRY_VIS_TILE_TIMES]);
  for (const airy_vis_sky_model *before = job->model.sky; before < sky; before++)
    if (before->streamed)
      start += airy_times(job->choices[AIRY_VIS_TILE_CHANNELS], before->stokes * before->sources);
  return start;
}

int64_t airy_vis_gains_start(const airy_vis_job *job, int64_t time, int64_t channel) {
  return airy_vis_sky_start(job, job->model.sky + job->model.skies) +
         airy_times(time * job->choices[AIRY_VIS_TILE_CHANNELS] + channel,
                    airy_vis_gain_reals(&job->model.gains));
}

// A sky may use the room after its planes while it is read, before what follows it is.
static int64_t input_bytes(const airy_vis_job *job) {
  int64_t bytes = 8 * airy_vis_gains_start(job, job->choices[AIRY_VIS_TILE_TIMES], 0);
  for (const airy_vis_sky_model *sky = job->model.sky; sky < job->model.sky + job->model.skies;
       sky++)
    bytes = airy_max(bytes, 8 * airy_vis_sky_start(job, sky) +
                                airy_vis_sky_load_bytes(sky, job->choices[AIRY_VIS_TILE_CHANNELS]));
  return bytes;
}

static int64_t units_per_input(const airy_vis_job *job) {
  return job->model.gains.table.path || airy_vis_has_screen(&job->model) ? 1 : tiles_in_time(job);
}

void airy_vis_size(const airy_vis_job *job, airy_plan *plan) {
  const airy_vis_model *model = &job->model;
  int64_t times = job->choices[AIRY_VIS_TILE_TIMES],
          channels = job->choices[AIRY_VIS_TILE_CHANNELS];
  memcpy(plan->choices, job->choices, sizeof plan->choices);
  plan->units_per_input = units_per_input(job);
  plan->units = airy_times(tiles_in_time(job), airy_div_up(model->channels, channels));
  plan->pieces = job->choices[AIRY_VIS_PIECES];
  plan->result_bytes =
      airy_times(airy_vis_tile_reals(model, times, channels) + times, sizeof(double));
  plan->input_bytes = input_bytes(job);
  job->steps->measure(job, plan);
  if (job->integrations.most > 1) plan->worker_bytes += plan->result_bytes;
}

static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_vis_job *job = self;
  const int64_t *choices = plan->choices;
  uint64_t scheme = (uint64_t)choices[AIRY_VIS_SCHEME];
  airy_vis_scheme_kind kind = (airy_vis_scheme_kind)(scheme % 256);
  bool sound = kind < AIRY_VIS_SCHEMES && scheme >> 24 < AIRY_VIS_BOX_RULES;
  if (airy_vis_smears(&job->model.tracking))
    sound &= kind == AIRY_VIS_DIRECT || kind == AIRY_VIS_BY_NUFFT;
  sound &= choices[AIRY_VIS_TILE_TIMES] >= 1 && choices[AIRY_VIS_TILE_CHANNELS] >= 1 &&
           choices[AIRY_VIS_PIECES] >= 1 && choices[AIRY_VIS_BATCH_BLOCKS] >= 1;
  if (ctx->device.gpu)
    sound &= choices[AIRY_VIS_BLOCK_SOURCES] >= 1 && choices[AIRY_VIS_SPLITS] >= 1;
  NEED_SOUND_PLAN(sound);
  memcpy(job->choices, choices, sizeof job->choices);
  airy_vis_job_aim(job, ctx);
  airy_pool_free(&job->plan_pool);
  job->scheme = job->direct = (airy_vis_scheme){.kind = AIRY_VIS_DIRECT};
  if (kind != AIRY_VIS_DIRECT)
    TRY(airy_vis_scheme_build(&job->model, kind, lanes_of(job), job->model.baselines,
                              &job->plan_pool, &job->scheme, err));
  if (airy_vis_uses_nufft(job)) {
    TRY(airy_vis_job_start_nufft(job, (airy_vis_box_rule)(scheme >> 24), &job->plan_pool, err));
    NEED_SOUND_PLAN(airy_vis_nufft_set_windows(&job->nufft, scheme >> 8 & 255, scheme >> 16 & 255));
    TRY(airy_vis_nufft_fit_taps(&job->nufft, &job->plan_pool, err));
  }
  if (airy_vis_sums_any_directly(job)) TRY(airy_vis_job_start_direct(job, &job->plan_pool, err));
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
  int rc = AIRY_OK;
  const airy_vis_job *job = self;
  const airy_vis_model *model = &job->model;
  airy_vis_tile tile = airy_vis_tile_of(job, input * units_per_input(job));
  double *reals = data;
  for (const airy_vis_sky_model *sky = model->sky; sky < model->sky + model->skies; sky++)
    if (sky->streamed)
      TRY(airy_vis_sky_load(sky, tile.first_channel, tile.channels,
                            reals + airy_vis_sky_start(job, sky), err));
  for (int64_t t = 0; t < tile.times; t++) {
    int64_t time = tile.first_time + t;
    if (airy_vis_has_screen(model))
      TRY(airy_tec_screen_read(&model->ionosphere.file, model->ionosphere.plane_of[time],
                               reals + airy_vis_screen_start(job, t), err));
    if (!model->gains.table.path) continue;
    for (int64_t c = 0; c < tile.channels; c++)
      TRY(airy_vis_gains_load(&model->gains, time, tile.first_channel + c,
                              reals + airy_vis_gains_start(job, t, c), err));
  }
done:
  return rc;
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
