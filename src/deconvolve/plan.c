// Tiles follow from the problem and --memory. How ranks and threads share the units does not change
// any bits, and is settled anew by each run.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "deconvolve/job.h"
#include "run/card_model.h"
#include "run/workers.h"

enum { STREAMED, CHOICE_COUNT }; // a plan's choices
_Static_assert((int)CHOICE_COUNT <= AIRY_PLAN_CHOICES, "a state file holds no more choices");

enum {
  LEAST_THREAD_BYTES = 1 << 20, // of work that a thread needs between barriers
  MOST_LONE_BYTES = 128 << 20   // of a volume that one thread takes alone, if there are enough
};
enum { LEAST_CORE = 8, MOST_RANKS = 1 << 16 };

airy_box airy_deconvolve_widen(const airy_deconvolve_job *job,
                               const airy_deconvolve_stack_plan *stack_plan,
                               const airy_deconvolve_psf *psf, airy_box core) {
  for (int a = 0; a < 3; a++) {
    int64_t halo = job->halo[a] < 0 ? 2 * psf->radius[a] : job->halo[a];
    int64_t end = airy_min(airy_box_end(&core, a) + halo, stack_plan->pair->output.form.size[a]);
    core.at[a] = airy_max(core.at[a] - halo, 0);
    core.size[a] = end - core.at[a];
  }
  return core;
}

static airy_deconvolve_shape largest_shape(const airy_deconvolve_job *job,
                                           const airy_deconvolve_stack_plan *stack_plan,
                                           const airy_deconvolve_psf *psf) {
  const int64_t *size = stack_plan->pair->output.form.size;
  airy_deconvolve_shape shape = {psf};
  for (int a = 0; a < 3; a++)
    for (airy_box core = {{0}}; core.at[a] < size[a]; core.at[a] += stack_plan->tile[a]) {
      core.size[a] = stack_plan->tile[a];
      shape.size[a] =
          airy_max(shape.size[a], airy_deconvolve_widen(job, stack_plan, psf, core).size[a]);
    }
  return shape;
}

static void need_too(const airy_deconvolve_needs *more, airy_deconvolve_needs *most) {
  if (more->host_bytes > most->host_bytes) {
    most->host_bytes = more->host_bytes;
    memcpy(most->length, more->length, sizeof more->length);
  }
  most->device_bytes = airy_max(most->device_bytes, more->device_bytes);
  most->buffer_bytes = airy_max(most->buffer_bytes, more->buffer_bytes);
}

static int measure_stack_plan(const airy_deconvolve_job *job, const airy_deconvolve_method *method,
                              const airy_deconvolve_stack_plan *stack_plan,
                              airy_deconvolve_needs *most, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t c = 0; !rc && c < stack_plan->pair->output.channels; c++) {
    const airy_deconvolve_psf *psf = stack_plan->channels[c].psf;
    if (c && psf == stack_plan->channels[c - 1].psf) continue;
    airy_deconvolve_shape shape = largest_shape(job, stack_plan, psf);
    airy_deconvolve_needs needs;
    rc = airy_deconvolve_measure(method, &shape, &needs, err);
    needs.host_bytes += airy_deconvolve_reading_bytes(&stack_plan->pair->input) * method->threads;
    need_too(&needs, most);
  }
  return rc;
}

static int measure(const airy_deconvolve_job *job, const airy_deconvolve_method *method,
                   airy_deconvolve_needs *most, airy_err *err) {
  int rc = AIRY_OK;
  *most = (airy_deconvolve_needs){0};
  for (int64_t i = 0; !rc && i < job->series.count; i++)
    rc = measure_stack_plan(job, method, &job->stack_plans[i], most, err);
  return rc;
}

static int64_t result_bytes(const airy_deconvolve_stack_plan *stack_plan) {
  return airy_times(airy_voxels(stack_plan->tile), sizeof(float));
}

typedef struct {
  int64_t host, device;
  int64_t buffer; // on the device; 0 for no limit
} limits;

// What a unit takes with one rank and thread. `over` is 0 if that is within the limits.
static int find_excess(const airy_deconvolve_job *job, airy_deconvolve_method method,
                       const airy_deconvolve_stack_plan *stack_plan, limits most, int64_t *over,
                       airy_err *err) {
  airy_deconvolve_needs needs = {0};
  method.rank = 0;
  method.ranks = method.threads = 1;
  int rc = measure_stack_plan(job, &method, stack_plan, &needs, err);
  needs.host_bytes += result_bytes(stack_plan);
  *over = airy_max(needs.host_bytes > most.host ? needs.host_bytes : 0,
                   needs.device_bytes > most.device ? needs.device_bytes : 0);
  if (most.buffer && needs.buffer_bytes > most.buffer) *over = airy_max(*over, needs.buffer_bytes);
  return rc;
}

// Cuts the core once more: in y and x while it is longer than its halo there, and then in z.
static bool cut(const airy_deconvolve_job *job, airy_deconvolve_stack_plan *stack_plan) {
  int64_t *tile = stack_plan->tile, halo[3] = {0};
  for (int64_t c = 0; c < stack_plan->pair->output.channels; c++)
    for (int a = 0; a < 3; a++)
      halo[a] = airy_max(
          halo[a], job->halo[a] < 0 ? 2 * stack_plan->channels[c].psf->radius[a] : job->halo[a]);
  int wider = tile[AXIS_X] > tile[AXIS_Y] ? AXIS_X : AXIS_Y,
      order[] = {wider, AXIS_Y + AXIS_X - wider, AXIS_Z};
  for (int parts = 1; parts <= 8; parts *= 2)
    for (int i = 0; i < 3; i++) {
      int a = order[i];
      int64_t size = stack_plan->pair->output.form.size[a];
      if (tile[a] <= airy_max(halo[a] / parts, LEAST_CORE)) continue;
      tile[a] = airy_div_up(size, airy_div_up(size, tile[a] - 1));
      return true;
    }
  return false;
}

// Shrinks the stack's tile until it fits. If none does, *over is what the smallest takes.
static int shrink(const airy_deconvolve_job *job, airy_deconvolve_method method,
                  airy_deconvolve_stack_plan *stack_plan, limits most, int64_t *over,
                  airy_err *err) {
  int rc;
  do rc = find_excess(job, method, stack_plan, most, over, err);
  while (!rc && *over && cut(job, stack_plan));
  return rc;
}

// A GPU streams a volume that does not fit, and takes tiles only if that is not enough.
static int choose_tile(const airy_deconvolve_job *job, airy_deconvolve_stack_plan *stack_plan,
                       airy_err *err) {
  int rc = AIRY_OK;
  const int64_t *size = stack_plan->pair->output.form.size, *asked = job->series.tile,
                cap = job->ctx->settings.memory_bytes;
  airy_deconvolve_method method = job->method;
  int64_t over;
  for (int a = 0; a < 3; a++)
    stack_plan->tile[a] = asked[a] ? airy_min(asked[a], size[a]) : size[a];
  if (*asked || !cap || method.periodic || job->tiles_only_if_asked) goto done;
  method.streamed = method.gpu;
  TRY(find_excess(job, method, stack_plan, (limits){.host = cap, .device = cap}, &over, err));
  if (!over) goto done;
  method.streamed = job->streams;
  TRY(shrink(job, method, stack_plan, (limits){.host = cap, .device = cap}, &over, err));
  NEED(!over, AIRY_EINPUT,
       "even in tiles of %s, %s needs %s of memory, but --memory is %s; raise it, or lower --halo",
       airy_size_show(stack_plan->tile).text, stack_plan->pair->name,
       airy_text_bytes(over + over / 100).text, airy_text_bytes(cap).text);
done:
  return rc;
}

static int lay_units(airy_deconvolve_job *job, const airy_ctx *ctx, airy_err *err) {
  int rc = AIRY_OK;
  airy_deconvolve_method *method = &job->method;
  airy_worker_clear(&job->worker);
  job->ctx = ctx;
  job->units = 0;
  method->comm = airy_comm_alone();
  method->rank = 0;
  method->ranks = method->threads = 1;
  method->precision = ctx->settings.precision;
  method->cpu_level = ctx->cpu_level;
  method->gpu = ctx->device.gpu;
  for (airy_deconvolve_stack_plan *stack_plan = job->stack_plans;
       stack_plan < job->stack_plans + job->series.count; stack_plan++) {
    const airy_stack *output = &stack_plan->pair->output;
    TRY(choose_tile(job, stack_plan, err));
    stack_plan->tiles = airy_tiles_count(output->form.size, stack_plan->tile);
    stack_plan->first_unit = job->units;
    job->units += airy_times(stack_plan->tiles, output->times * output->channels);
  }
  NEED(job->units <= INT32_MAX, AIRY_EINPUT, "there would be %" PRId64 " tiles; choose larger ones",
       job->units);
done:
  return rc;
}

// --memory caps the host and the device each.
static limits limits_of(const airy_ctx *ctx) {
  int64_t cap = ctx->settings.memory_bytes, device = ctx->device.budget_bytes;
  return (limits){.host = airy_workers_budget(ctx),
                  .device = cap ? airy_min(cap, device) : device,
                  .buffer = airy_gpu_buffer_limit(ctx->device.gpu)};
}

int airy_deconvolve_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_deconvolve_job *job = self;
  airy_deconvolve_needs needs;
  job->method.streamed = false;
  TRY(lay_units(job, ctx, err));
  TRY(measure(job, &job->method, &needs, err));
  plan->choices[STREAMED] =
      ctx->device.gpu && (job->streams || needs.device_bytes > limits_of(ctx).device);
done:
  return rc;
}

// Names the tile and the number of ranks that would do.
static int refuse(const airy_deconvolve_job *job, limits most, airy_err *err) {
  int rc;
  airy_deconvolve_method method = job->method;
  airy_deconvolve_needs needs = job->needs;
  bool on_device = needs.device_bytes > most.device;
  int64_t over = 0, tile[3] = {INT64_MAX, INT64_MAX, INT64_MAX};
  char tiles[200] = "", ranks[200] = "";
  if (!method.periodic)
    for (int64_t i = 0; !over && i < job->series.count; i++) {
      airy_deconvolve_stack_plan stack_plan = job->stack_plans[i];
      method.streamed = false;
      TRY(shrink(
          job, method, &stack_plan,
          (limits){
              .host = most.host / 10 * 9, .device = most.device / 10 * 9, .buffer = most.buffer},
          &over, err));
      for (int a = 0; a < 3; a++)
        if (stack_plan.tile[a] < job->stack_plans[i].tile[a] || !i)
          tile[a] = airy_min(tile[a], stack_plan.tile[a]);
    }
  if (!method.periodic && !over)
    snprintf(tiles, sizeof tiles, "; --tile %.100s would do", airy_size_show(tile).text);
  NEED(needs.buffer_bytes <= most.buffer, AIRY_EINPUT,
       "this job needs %s in one buffer, and %s allows %s%s",
       airy_text_bytes(needs.buffer_bytes).text, job->ctx->device.info.name,
       airy_text_bytes(most.buffer).text, *tiles ? tiles : "; try --device cpu");
  method.rank = 0;
  if (!method.gpu)
    while (method.ranks < MOST_RANKS && !*ranks) {
      method.ranks += 1 + method.ranks / 16;
      TRY(measure(job, &method, &needs, err));
      if (needs.host_bytes + AIRY_DECONVOLVE_BAND_BYTES <= most.host)
        snprintf(ranks, sizeof ranks, "; %d ranks with as much each would do%s", method.ranks,
                 *tiles ? " too" : "");
    }
  rc =
      FAILURE(AIRY_EINPUT, "a %s needs %s of memory%s, but a rank may take %s%s%s",
              job->units > job->volumes ? "tile" : "volume",
              airy_text_bytes(on_device ? job->needs.device_bytes : job->needs.host_bytes).text,
              on_device ? " on the GPU" : "",
              airy_text_bytes(airy_max(on_device ? most.device : most.host, 0)).text, tiles, ranks);
done:
  return rc;
}

// The threads of one solver, from what it needs with one. Short memory leaves fewer solvers.
static int team_size(const airy_deconvolve_job *job, const airy_plan *plan, int64_t budget) {
  int64_t threads = job->ctx->settings.threads, bytes = airy_max(job->needs.host_bytes, 1);
  int64_t own_units = job->units / airy_comm_size(job->ctx->comm);
  int64_t solvers = bytes <= MOST_LONE_BYTES && own_units >= 4 * threads
                        ? threads
                        : threads * LEAST_THREAD_BYTES / bytes;
  solvers = airy_clamp(airy_min(solvers, own_units), 1,
                       airy_min(threads, budget / (bytes + 2 * plan->result_bytes)));
  return (int)airy_clamp(bytes / (LEAST_THREAD_BYTES / 4), 1, threads / solvers);
}

// From the counts of tests/deconvolve/test_deconvolve_budgets.py, for each padded voxel, as if no
// cache helped. The host reads and converts each voxel.
static double estimate_gpu_seconds(const airy_deconvolve_job *job, int64_t result_bytes) {
  const airy_deconvolve_method *method = &job->method;
  const double host_s = 4e-9, launches_a_byte = 6 / 12e6;
  double real_bytes = method->precision == AIRY_SINGLE ? 4 : 8;
  double padded = (double)airy_voxels(job->needs.length), bytes = padded * real_bytes;
  double voxels = (double)result_bytes / sizeof(float);
  airy_card_work iteration = {.instructions = (method->tv > 0 ? 650 : 400) * padded,
                              .memory_bytes = 25 * bytes,
                              .launches = 14 + launches_a_byte * bytes,
                              .bus_bytes = method->streamed ? 5 * bytes : 0};
  airy_card_work copies = {.bus_bytes = 2 * voxels * real_bytes};
  return (double)job->units * ((double)method->iterations * airy_card_seconds(iteration) +
                               airy_card_seconds(copies) + host_s * voxels / AIRY_CORES_PER_CARD);
}

int airy_deconvolve_adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc, ranks = airy_comm_size(ctx->comm);
  airy_deconvolve_job *job = self;
  airy_deconvolve_method *method = &job->method;
  limits most = limits_of(ctx);
  int64_t negated_level = -(int64_t)ctx->cpu_level, negated_budget = -most.host;
  airy_comm_max(ctx->comm, &negated_level);
  airy_comm_max(ctx->comm, &negated_budget);
  most.host = -negated_budget;
  method->streamed = plan->choices[STREAMED];
  TRY(lay_units(job, ctx, err));
  *plan = (airy_plan){.choices = {[STREAMED] = method->streamed},
                      .units = job->units,
                      .pieces = 1,
                      .units_per_input = 1};
  for (int64_t i = 0; i < job->series.count; i++)
    plan->result_bytes = airy_max(plan->result_bytes, result_bytes(&job->stack_plans[i]));
  TRY(measure(job, method, &job->needs, err));
  plan->gpu_seconds = estimate_gpu_seconds(job, plan->result_bytes);
  plan->seconds = method->gpu ? plan->gpu_seconds
                              : 2e-9 * (double)airy_voxels(job->needs.length) * (double)job->units *
                                    (double)method->iterations;

  if (!method->gpu && ranks > 1 &&
      (job->units < ranks || job->needs.host_bytes + plan->result_bytes > most.host)) {
    method->comm = ctx->comm;
    method->ranks = ranks;
    method->cpu_level = (airy_cpu_level)-negated_level; // the width of a column
  }
  method->threads = team_size(job, plan, most.host);
  int solvers = ctx->settings.threads / method->threads;
  if (method->gpu)
    solvers = job->units > ranks && 2 * job->needs.device_bytes <= most.device ? 2 : 1;
  plan->together =
      method->ranks > 1 || (ranks == 1 && (job->units == 1 || (solvers == 1 && !method->gpu)));
  int64_t band_bytes = airy_min(plan->result_bytes, AIRY_DECONVOLVE_BAND_BYTES),
          more = plan->together ? band_bytes : plan->result_bytes;
  for (;; method->threads /= 2) { // as rank 0, which has the most
    TRY(measure(job, method, &job->needs, err));
    if (job->needs.host_bytes + more <= most.host || method->threads == 1) break;
  }
  if (job->needs.host_bytes + more > most.host || job->needs.device_bytes > most.device ||
      job->needs.buffer_bytes > most.buffer) {
    job->needs.host_bytes += more;
    TRY(refuse(job, most, err));
  }
  method->rank = airy_comm_rank(method->comm);
  plan->most_workers = solvers;
  plan->device_bytes = solvers * job->needs.device_bytes;
  plan->worker_bytes = job->needs.host_bytes + (plan->together ? band_bytes : 0);
  if (plan->together) plan->result_bytes = 0;
done:
  return rc;
}
