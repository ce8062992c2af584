// Chooses the scheme and the tiles from the cost model, so that neither the ranks nor the CPU's
// level can change the plan.
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/cost.h"

enum {
  MODEL_LANES = 8,
  BATCH_BLOCKS = 128,
  GPU_BATCH_BLOCKS = 64,
  LEAST_SPLIT = 256,    // sources
  BUSY_PAIRS = 1 << 20, // sums that fill a card, in one batch of products
  BUSY_TERMS = 1 << 11, // and in one launch of dots
  PLENTY_OF_TILES = 1024,
  PLENTY_OF_PIECES = 4096,
  MOST_RESULT_BYTES = 16 << 20,
  MOST_SHARED_BYTES = 64 << 20 // of a tile's sky planes, and of its beam tables
};

static const double shortest_tile_ns = 3e6, longest_tile_ns = 2e10;
static const int64_t most_device_working_bytes = INT64_C(3) << 30;

// A job under trial, whose choices and scheme are not yet the real one's.
typedef struct {
  airy_vis_job job;
  airy_vis_costs costs;
  int64_t cap; // 0 for none
  int64_t device_budget;
  double most_load;
  airy_plan plan;
} trial;

// How full one worker would leave the tighter of the cap and the GPU.
static double load_of(trial *t) {
  const airy_plan *plan = &t->plan;
  airy_vis_size(&t->job, &t->plan);
  int64_t bytes = plan->worker_bytes + plan->device_worker_bytes + plan->input_bytes +
                  plan->result_bytes * (1 + (plan->pieces > 1));
  int64_t room = airy_clamp(t->device_budget - plan->device_bytes, 1, most_device_working_bytes);
  return fmax(t->cap ? (double)bytes / (double)t->cap : 0,
              (double)plan->device_worker_bytes / (double)room);
}

// Sets a choice if that keeps within bounds.
static bool try_choice(trial *t, int choice, int64_t value) {
  int64_t *choices = t->job.choices, old = choices[choice];
  choices[choice] = value;
  double load = load_of(t);
  double tables = (double)(choices[AIRY_VIS_TABULATE] * choices[AIRY_VIS_TILE_CHANNELS]);
  bool grows = choice == AIRY_VIS_TILE_TIMES || choice == AIRY_VIS_TILE_CHANNELS;
  bool shares_more =
      choice == AIRY_VIS_TILE_CHANNELS &&
      fmax((double)t->plan.input_bytes, tables * t->costs.per_table * 8) > MOST_SHARED_BYTES;
  bool ok =
      load <= t->most_load && !(grows && t->plan.result_bytes > MOST_RESULT_BYTES) && !shares_more;
  if (!ok) choices[choice] = old;
  return ok;
}

// Halves the value until it fits, but keeps at least the present one.
static void raise_choice(trial *t, int choice, int64_t value) {
  while (value > t->job.choices[choice] && !try_choice(t, choice, value)) value /= 2;
}

// Doubles a side of the tile while it is too quick to be worth handing out, or tiles are plenty,
// or much of its time goes on what that side would share.
static void grow_tile(trial *t, int side, int64_t extent) {
  int64_t *choices = t->job.choices;
  while (choices[side] < extent) {
    int64_t times = choices[AIRY_VIS_TILE_TIMES], channels = choices[AIRY_VIS_TILE_CHANNELS];
    int64_t tiles =
        airy_times(airy_div_up(t->job.times, times), airy_div_up(t->job.model.channels, channels));
    double ns = airy_vis_tile_ns(&t->costs, times, channels);
    double shared_ns = side == AIRY_VIS_TILE_CHANNELS
                           ? (double)times * t->costs.per_time
                           : (double)(choices[AIRY_VIS_TABULATE] * channels) * t->costs.per_table;
    bool pays =
        ns < shortest_tile_ns || tiles >= INT64_C(2) * PLENTY_OF_TILES || shared_ns > ns / 25;
    if (!pays || 2 * ns > longest_tile_ns ||
        !try_choice(t, side, airy_min(2 * choices[side], extent)))
      break;
  }
  // A narrower last tile would be written in many small strips, so prefer a divisor.
  int64_t size = choices[side], divisor = size;
  while (extent % divisor) divisor--;
  choices[side] = 2 * divisor > size ? divisor : airy_div_up(extent, airy_div_up(extent, size));
}

// Scarce tiles are cut into pieces, as long as what each piece repeats stays small.
static void cut_pieces(trial *t) {
  const airy_vis_costs *c = &t->costs;
  const int64_t *choices = t->job.choices;
  int64_t times = choices[AIRY_VIS_TILE_TIMES], channels = choices[AIRY_VIS_TILE_CHANNELS];
  airy_vis_size(&t->job, &t->plan);
  double repeated_ns =
      5e4 + 0.1 * (double)t->plan.result_bytes +
      (double)times * (AIRY_VIS_ASTROMETRY_NS + (double)channels * c->per_collect) +
      (double)(choices[AIRY_VIS_TABULATE] * channels) * c->per_table;
  double affordable = airy_vis_tile_ns(c, times, channels) / (30 * repeated_ns);
  int64_t pieces = (int64_t)fmin(affordable, (double)airy_div_up(PLENTY_OF_PIECES, t->plan.units));
  pieces = airy_min(pieces, t->job.model.sky.sources / (INT64_C(16) * AIRY_VIS_BLOCK));
  if (pieces > 1) try_choice(t, AIRY_VIS_PIECES, pieces);
}

static void shape_cpu_blocks(trial *t) {
  raise_choice(t, AIRY_VIS_BATCH_BLOCKS,
               airy_min(BATCH_BLOCKS, airy_div_up(t->job.model.sky.sources, AIRY_VIS_BLOCK)));
  if (t->costs.per_mixing * (double)airy_min(t->job.times, 8) > 2 * t->costs.per_table)
    try_choice(t, AIRY_VIS_TABULATE, 1);
}

static void shape_gpu_blocks(trial *t) {
  const airy_vis_scheme *scheme = &t->job.scheme;
  int64_t sources = t->job.model.sky.sources;
  raise_choice(t, AIRY_VIS_BLOCK_SOURCES, airy_min(AIRY_VIS_GPU_BLOCK, sources));
  int64_t block = t->job.choices[AIRY_VIS_BLOCK_SOURCES];
  int64_t busy =
      scheme->terms ? BUSY_TERMS / scheme->terms : BUSY_PAIRS / (scheme->sums / 2 / scheme->groups);
  raise_choice(t, AIRY_VIS_SPLITS, airy_min(busy, block / LEAST_SPLIT));
  raise_choice(t, AIRY_VIS_BATCH_BLOCKS, airy_min(GPU_BATCH_BLOCKS, airy_div_up(sources, block)));
}

static void shape_work(trial *t) {
  // Leave room for three workers. If even the least plan does not, its blocks may still grow a
  // little.
  t->most_load = fmax(1 / 3., fmin(1, 1.2 * load_of(t)));
  (t->job.on_gpu ? shape_gpu_blocks : shape_cpu_blocks)(t);
  grow_tile(t, AIRY_VIS_TILE_CHANNELS, t->job.model.channels);
  grow_tile(t, AIRY_VIS_TILE_TIMES, t->job.times);
  if (!t->job.on_gpu) cut_pieces(t);
  airy_vis_size(&t->job, &t->plan);
}

static void choose_least(airy_vis_job *job, int scheme) {
  memset(job->choices, 0, sizeof job->choices);
  job->choices[AIRY_VIS_SCHEME] = scheme;
  for (int i = AIRY_VIS_TILE_TIMES; i <= AIRY_VIS_BATCH_BLOCKS; i++) job->choices[i] = 1;
  if (job->on_gpu)
    job->choices[AIRY_VIS_BLOCK_SOURCES] = LEAST_SPLIT, job->choices[AIRY_VIS_SPLITS] = 1;
}

// The quickest scheme that fits, or else the smallest, for the driver to refuse.
int airy_vis_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  double best = INFINITY;
  for (int kind = 0; kind < AIRY_VIS_SCHEMES; kind++) {
    trial t = {.job = *(airy_vis_job *)self,
               .cap = ctx->settings.memory_bytes,
               .device_budget = ctx->device.budget_bytes};
    airy_vis_job *job = &t.job;
    if (kind == AIRY_VIS_BY_ANTENNA && job->model.beams == 1) continue;
    airy_vis_job_aim(job, ctx);
    choose_least(job, kind);
    int lanes = job->on_gpu ? AIRY_VIS_GPU_LANES : MODEL_LANES << (job->precision == AIRY_SINGLE);
    airy_pool_free(&pool);
    int64_t most_terms =
        (int64_t)fmin(best / airy_vis_least_term_ns(job), (double)job->model.baselines);
    TRY(airy_vis_scheme_build(&job->model, (airy_vis_scheme_kind)kind, lanes, most_terms, &pool,
                              &job->scheme, err));
    if (!job->scheme.groups) continue;
    t.costs = airy_vis_costs_of(job);
    double load = load_of(&t), badness = load > 1 ? 1e100 * load : t.costs.per_sample;
    if (badness >= best) continue;
    best = badness;
    shape_work(&t);
    *plan = t.plan;
  }
done:
  airy_pool_free(&pool);
  return rc;
}
