// What a unit is, and the memory that it takes.
#include <zlib.h>

#include "deconvolve/job.h"
#include "image/job.h"
#include "run/workers.h"
#include "volume/chunk_cache.h"

// A plan's choices. Tiles follow from them by a model that may change, so where tiles are the units
// their checksum is kept too.
enum { SPLIT, RANKS, THREADS, BYTES, GROUP_OF, TILING, CACHE, CHOICE_COUNT };
_Static_assert((int)CHOICE_COUNT <= AIRY_PLAN_CHOICES, "a state file holds no more choices");

// In a brief job a worker takes volumes up to the first size alone, even if that leaves others
// idle. It takes them up to the second if there are enough for all.
static const double brief_s = 0.02;
enum { SMALL_VOLUME_BYTES = 1 << 20, MOST_LONE_BYTES = 128 << 20 };

enum { LEAST_LIST_BYTES = 1 << 20 };

// Tiles are seldom deeper than this, with their halos.
enum { CACHED_PLANES = 96 };

// For the inputs' chunks, which may take a quarter of the memory.
static int64_t choose_cache_bytes(const airy_image_job *job, int64_t budget_bytes) {
  int64_t bytes = 0;
  for (const airy_stack_pair *p = job->series.at; p < job->series.at + job->series.count; p++)
    if (airy_stack_has_chunks(&p->input))
      bytes = airy_max(
          bytes, airy_chunk_cache_span_bytes(&p->input, CACHED_PLANES, p->input.form.size[AXIS_Y]));
  return airy_min(bytes, budget_bytes / 4);
}

static void need_too(const airy_image_phase *phase, airy_image_phase *most) {
  most->needs.slots = (int)airy_max(most->needs.slots, phase->needs.slots);
  most->needs.slot_bytes = airy_max(most->needs.slot_bytes, phase->needs.slot_bytes);
  most->decoder_bytes = airy_max(most->decoder_bytes, phase->decoder_bytes);
  most->own_bytes = airy_max(most->own_bytes, phase->own_bytes);
  most->result_bytes = airy_max(most->result_bytes, phase->result_bytes);
}

static int64_t sweep_bytes(const airy_image_phase *phase, bool on_gpu) {
  return airy_image_phase_host_bytes(phase, on_gpu) + airy_image_phase_device_bytes(phase, on_gpu) +
         phase->result_bytes;
}

// The memory that the two stores of a sweep take. Ranks that share a volume can store it only in
// files.
static int64_t plan_stores(airy_image_job *job, int64_t budget_bytes) {
  int64_t bytes = 0;
  for (const airy_image_chain_plan *chain_plan = job->chain_plans;
       chain_plan < job->chain_plans + job->series.count; chain_plan++) {
    int stored = -1;
    for (int i = 0; i < chain_plan->phase_count; i++) stored += chain_plan->phases[i].stores;
    bytes = airy_max(bytes, airy_min(stored, 2) * chain_plan->held_bytes);
  }
  job->spills = bytes && (bytes > budget_bytes / 2 ||
                          (job->group == 1 && airy_comm_size(job->ctx->comm) > 1));
  return job->spills ? 0 : bytes;
}

// What the workers' buffers and the stores leave. Workers that take whole volumes share it.
static int64_t plan_lists(const airy_image_job *job, const airy_image_phase *most,
                          int64_t result_bytes) {
  const airy_ctx *ctx = job->ctx;
  bool on_gpu = ctx->device.gpu, lone = job->split == AIRY_IMAGE_BY_VOLUMES;
  int64_t workers = on_gpu ? 2 : ctx->settings.threads;
  if (lone) workers = airy_min(workers, job->volumes);
  int64_t each = airy_image_phase_host_bytes(most, on_gpu) + 2 * result_bytes;
  int64_t left =
      airy_workers_budget(ctx) - job->store_bytes - job->cache_bytes - airy_times(workers, each);
  left -= left / 8; // for the workers' own short lists, and the heap's slack
  return airy_max(lone ? left / workers : left, LEAST_LIST_BYTES);
}

static int64_t tiling_checksum(const airy_image_job *job) {
  uLong crc = 0;
  for (const airy_image_chain_plan *chain_plan = job->chain_plans;
       chain_plan < job->chain_plans + job->series.count; chain_plan++)
    crc = crc32(crc + chain_plan->phase_count, (const Bytef *)chain_plan->phases->tile,
                sizeof chain_plan->phases->tile);
  return (int64_t)crc + 1;
}

// A deconvolution has its own plan, which it makes only when the run reaches it.
static int check_deconvolutions(const airy_image_chain_plan *chain_plan, const airy_ctx *ctx,
                                airy_err *err) {
  int rc = AIRY_OK;
  for (const airy_image_step *step = chain_plan->steps;
       step < chain_plan->steps + chain_plan->step_count; step++)
    if (step->deconvolution) TRY(airy_deconvolve_job_check_gpu(step->deconvolution, ctx, err));
done:
  return airy_err_prefix(rc, err, "%s: deconvolve", chain_plan->pair->name);
}

int airy_image_adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_image_job *job = self;
  const int64_t *choices = plan->choices;
  bool on_gpu = ctx->device.gpu;
  NEED_SOUND_PLAN(choices[SPLIT] >= 0 && choices[SPLIT] <= AIRY_IMAGE_BY_SWEEPS &&
                  choices[RANKS] > 0 && choices[THREADS] > 0 && choices[GROUP_OF] > 0 &&
                  choices[CACHE] >= 0);
  job->ctx = ctx;
  job->split = (airy_image_split)choices[SPLIT];
  job->group = choices[GROUP_OF];
  bool sweeps = job->split == AIRY_IMAGE_BY_SWEEPS, lone = job->split == AIRY_IMAGE_BY_VOLUMES;
  // A run that resumes with less memory has a smaller cache.
  job->cache_bytes = airy_min(choices[CACHE], airy_workers_budget(ctx) / 4);
  // Half is left for stores, and for the lists of a whole-volume op.
  airy_image_tile_limits limits = {
      .threads = choices[THREADS],
      .volume_shares = (double)choices[RANKS] / (double)(sweeps ? job->group : job->volumes),
      .bytes = (choices[BYTES] - choices[CACHE]) / (job->split == AIRY_IMAGE_BY_TILES ? 1 : 2),
      .tile = job->series.tile,
      .on_gpu = on_gpu,
      .maps = !ctx->settings.memory_bytes,
      .buffer_bytes = airy_gpu_buffer_limit(ctx->device.gpu)};
  if (choices[RANKS] == 1 || (sweeps && job->group > 1)) limits.cache_bytes = choices[CACHE];
  if (lone) {
    limits.bytes /= limits.threads;
    limits.threads = 1;
    limits.volume_shares = 1;
  }
  airy_image_phase most = {0}, largest = {0}, whole_steps = {0};
  int64_t volume_bytes = 0;
  airy_pool_free(&job->plan_pool);
  plan->units = 0;
  plan->seconds = plan->gpu_seconds = 0;
  plan->pieces = plan->units_per_input = 1;
  plan->together = sweeps;
  plan->pins_results = !sweeps && job->series.at->output.path;
  for (airy_image_chain_plan *chain_plan = job->chain_plans;
       chain_plan < job->chain_plans + job->series.count; chain_plan++) {
    TRY(airy_image_chain_plan_make(chain_plan, &limits, &job->plan_pool, err));
    if (on_gpu) TRY(check_deconvolutions(chain_plan, ctx, err));
    chain_plan->first_unit = plan->units;
    plan->units +=
        chain_plan->volumes * (job->split == AIRY_IMAGE_BY_TILES ? chain_plan->phases->tiles : 1);
    for (const airy_image_phase *phase = chain_plan->phases;
         phase < chain_plan->phases + chain_plan->phase_count; phase++) {
      need_too(phase, &most);
      if (phase->whole_step && !phase->whole_step->deconvolution) need_too(phase, &whole_steps);
      if (sweep_bytes(phase, on_gpu) > sweep_bytes(&largest, on_gpu)) largest = *phase;
      plan->seconds += 1e-9 * phase->work_ns * (double)chain_plan->volumes;
    }
    plan->gpu_seconds +=
        (double)chain_plan->volumes * airy_image_gpu_seconds(chain_plan, !(on_gpu && sweeps));
    if (lone) most.needs.held_bytes = airy_max(most.needs.held_bytes, chain_plan->held_bytes);
    volume_bytes = airy_max(volume_bytes, airy_form_bytes(&chain_plan->pair->output.form));
  }
  if (on_gpu) plan->seconds = plan->gpu_seconds;
  NEED(!choices[TILING] || choices[TILING] == tiling_checksum(job), AIRY_EINPUT,
       "the saved plan has other tiles than this version makes; start afresh without --resume");
  plan->device_buffer_bytes = on_gpu ? airy_max(most.needs.slot_bytes, most.needs.held_bytes) : 0;
  if (sweeps) most = largest; // each sweep makes its own buffers
  job->needs = most.needs;
  job->spills = false;
  job->store_bytes = sweeps ? plan_stores(job, choices[BYTES]) : 0;
  job->list_bytes = lone ? plan_lists(job, &most, volume_bytes)
                         : plan_lists(job, &whole_steps, whole_steps.result_bytes);
  plan->result_bytes = lone ? volume_bytes : sweeps ? 0 : most.result_bytes;
  plan->worker_bytes = airy_image_phase_host_bytes(&most, on_gpu);
  plan->device_worker_bytes = airy_image_phase_device_bytes(&most, on_gpu);
  plan->loader_bytes = job->cache_bytes;
  if (sweeps) {
    plan->worker_bytes += most.result_bytes + job->store_bytes;
    plan->units = airy_div_up(job->volumes, job->group);
  }
done:
  return rc;
}

int airy_image_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_image_job *job = self;
  const airy_device *device = &ctx->device;
  int64_t *choices = plan->choices, ranks = airy_comm_size(ctx->comm),
          threads = device->gpu ? 2 - device->info.is_serial : ctx->settings.threads;
  int64_t bytes =
      ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes * 2 / 3;
  choices[SPLIT] = AIRY_IMAGE_BY_TILES;
  choices[RANKS] = ranks;
  choices[THREADS] = threads;
  choices[GROUP_OF] = 1;
  choices[TILING] = 0;
  choices[BYTES] = device->gpu ? airy_min(bytes, device->budget_bytes) : bytes;
  choices[CACHE] = choose_cache_bytes(job, choices[BYTES]);
  TRY(airy_image_adopt(job, ctx, plan, err));
  bool fused = true, needs_sweeps = false;
  for (int i = 0; i < job->chain_plans->step_count; i++) {
    const airy_image_step *step = &job->chain_plans->steps[i];
    // Ops that read their own tiles cannot take them from a volume on a GPU.
    needs_sweeps |= step->deconvolution || (device->gpu && step->op.run_whole && step->host_bytes);
  }
  for (int64_t i = 0; i < job->series.count; i++)
    fused &= job->chain_plans[i].phase_count == 1 && !job->chain_plans[i].phases->whole_step;
  if (fused) {
    choices[TILING] = tiling_checksum(job);
    goto done;
  }

  int64_t cache_bytes = choices[CACHE];
  choices[CACHE] = 0; // each worker has a volume of its own, which is small
  choices[SPLIT] = AIRY_IMAGE_BY_VOLUMES;
  TRY(airy_image_adopt(job, ctx, plan, err));
  int64_t largest =
      airy_max(airy_max(job->needs.held_bytes, job->needs.slot_bytes), plan->result_bytes);
  bool suits =
      device->gpu
          ? job->volumes >= ranks && plan->device_buffer_bytes <= airy_gpu_buffer_limit(device->gpu)
          : (largest <= SMALL_VOLUME_BYTES && plan->seconds < brief_s && !*job->series.tile) ||
                (largest <= MOST_LONE_BYTES && job->volumes >= 2 * ranks * threads);
  if (suits && !needs_sweeps &&
      airy_min(threads, job->volumes) *
              (plan->worker_bytes + plan->device_worker_bytes + 2 * plan->result_bytes) <=
          choices[BYTES])
    goto done;
  choices[CACHE] = cache_bytes;
  choices[SPLIT] = AIRY_IMAGE_BY_SWEEPS;
  choices[GROUP_OF] = job->volumes >= ranks ? ranks : 1;
done:
  return rc;
}
