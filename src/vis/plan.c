// Chooses the scheme and the tiles from a fixed cost model, so that nothing about the machine or
// the ranks can change a result's bits. Costs are nanoseconds on one AVX-512 core in double.
#include <math.h>

#include "core/base.h"
#include "vis/job.h"

enum {
  MODEL_LANES = 8,
  BATCH_BLOCKS = 128,
  PLENTY_OF_TILES = 1024,
  PLENTY_OF_PIECES = 4096,
  MOST_RESULT_BYTES = 16 << 20,
  MOST_SHARED_BYTES = 64 << 20 // of a tile's sky planes, and of its beam tables
};

static const double astrometry_ns = 5e4, shortest_tile_ns = 3e6, longest_tile_ns = 2e10;

typedef struct {
  double per_time;   // directions
  double per_sample; // one time and channel
  double per_collect, per_table;
  double per_mixing; // what a sample costs more without tables
} costs;

static double products_ns(const airy_vis_job *job, int lanes) {
  const airy_vis_scheme *scheme = &job->scheme;
  double rate = job->precision == AIRY_SINGLE ? 0.57 : 1;
  double ns = (double)scheme->slots * (0.5 * rate + (scheme->kind == AIRY_VIS_BY_ANTENNA ? 7 : 0));
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    double pairs = (double)g->part_stride, rows = (double)(g->panel.lefts * lanes);
    double panel_ns = g->fields.fields * (rate * (0.047 * pairs + 0.2 * rows) + 0.4);
    double dots_ns = rate * (double)g->terms * (0.1 + 0.047 * g->fields.rows);
    if (scheme->kind == AIRY_VIS_BY_ANTENNA)
      ns += 2 * panel_ns;
    else
      ns += 0.2 * g->fields.rows + (scheme->kind == AIRY_VIS_BY_BEAM ? panel_ns : dots_ns);
  }
  return ns;
}

static costs costs_of(const airy_vis_job *job, int lanes) {
  const airy_vis_model *model = &job->model;
  double sources = (double)model->sky.sources, risen = sources / 2, beams_ns = 1, lookups_ns = 0;
  for (const airy_beam *beam = model->beam; beam < model->beam + model->beams; beam++) {
    double lookup_ns = !beam->grid.planes ? 0 : beam->given.across_sky == AIRY_CUBIC ? 8 : 3;
    beams_ns += 1.5 + lookup_ns, lookups_ns += lookup_ns;
  }
  costs c = {.per_time = astrometry_ns + 3 * sources,
             .per_collect = 300 + 0.3 * (double)job->scheme.sums +
                            2. * (double)(model->baselines * model->products),
             .per_table = (double)airy_vis_table_size(model)};
  c.per_sample = risen * (beams_ns + products_ns(job, lanes)) + c.per_collect;
  c.per_mixing = c.per_table ? 3 * risen * lookups_ns : 0;
  return c;
}

static double tile_ns(const costs *c, int64_t times, int64_t channels) {
  return (double)times * (c->per_time + (double)channels * c->per_sample);
}

double airy_vis_estimate_s(const airy_vis_job *job) {
  costs c = costs_of(job, job->sum_kernels->lanes);
  int64_t channels = job->choices[AIRY_VIS_TILE_CHANNELS];
  return 1e-9 * tile_ns(&c, job->times, channels) * (double)job->model.channels / (double)channels;
}

// A job under trial, whose choices and scheme are not yet the real one's.
typedef struct {
  airy_vis_job job;
  costs costs;
  int64_t cap; // 0 for none
  airy_plan plan;
} trial;

// What one thread needs. Measuring cannot fail.
static int64_t bytes_needed(trial *t) {
  airy_err unused;
  airy_vis_size(&t->job, &t->plan, &unused);
  return t->plan.worker_bytes + t->plan.input_bytes +
         t->plan.result_bytes * (1 + (t->plan.pieces > 1));
}

// Sets a choice if that keeps within bounds, with room under the cap for a few threads.
static bool try_choice(trial *t, int choice, int64_t value) {
  int64_t *choices = t->job.choices, old = choices[choice];
  choices[choice] = value;
  int64_t bytes = bytes_needed(t),
          tables = choices[AIRY_VIS_TABULATE] * choices[AIRY_VIS_TILE_CHANNELS];
  bool grows = choice == AIRY_VIS_TILE_TIMES || choice == AIRY_VIS_TILE_CHANNELS;
  bool shares_more = choice == AIRY_VIS_TILE_CHANNELS &&
                     fmax((double)t->plan.input_bytes, (double)tables * t->costs.per_table * 8) >
                         MOST_SHARED_BYTES;
  bool ok = !(t->cap && bytes > t->cap / 3) &&
            !(grows && t->plan.result_bytes > MOST_RESULT_BYTES) && !shares_more;
  if (!ok) choices[choice] = old;
  return ok;
}

// Doubles a side of the tile while it is too quick to be worth handing out, or tiles are plenty,
// or much of its time goes on what that side would share.
static void grow_tile(trial *t, int side, int64_t extent) {
  int64_t *choices = t->job.choices;
  while (choices[side] < extent) {
    int64_t times = choices[AIRY_VIS_TILE_TIMES], channels = choices[AIRY_VIS_TILE_CHANNELS];
    int64_t tiles =
        airy_times(airy_div_up(t->job.times, times), airy_div_up(t->job.model.channels, channels));
    double ns = tile_ns(&t->costs, times, channels);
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
  const costs *c = &t->costs;
  const int64_t *choices = t->job.choices;
  int64_t times = choices[AIRY_VIS_TILE_TIMES], channels = choices[AIRY_VIS_TILE_CHANNELS];
  bytes_needed(t);
  double repeated_ns = 5e4 + 0.1 * (double)t->plan.result_bytes +
                       (double)times * (astrometry_ns + (double)channels * c->per_collect) +
                       (double)(choices[AIRY_VIS_TABULATE] * channels) * c->per_table;
  double affordable = tile_ns(c, times, channels) / (30 * repeated_ns);
  int64_t pieces = (int64_t)fmin(affordable, (double)airy_div_up(PLENTY_OF_PIECES, t->plan.units));
  pieces = airy_min(pieces, t->job.model.sky.sources / (INT64_C(16) * AIRY_VIS_BLOCK));
  if (pieces > 1) try_choice(t, AIRY_VIS_PIECES, pieces);
}

static void shape_work(trial *t) {
  const airy_vis_job *job = &t->job;
  int64_t blocks = airy_min(BATCH_BLOCKS, airy_div_up(job->model.sky.sources, AIRY_VIS_BLOCK));
  while (blocks > 1 && !try_choice(t, AIRY_VIS_BATCH_BLOCKS, blocks)) blocks /= 2;
  if (t->costs.per_mixing * (double)airy_min(job->times, 8) > 2 * t->costs.per_table)
    try_choice(t, AIRY_VIS_TABULATE, 1);
  grow_tile(t, AIRY_VIS_TILE_CHANNELS, job->model.channels);
  grow_tile(t, AIRY_VIS_TILE_TIMES, job->times);
  cut_pieces(t);
}

// The quickest scheme that fits, or else the smallest, for the driver to refuse.
int airy_vis_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  double best = INFINITY;
  for (int kind = 0; kind < AIRY_VIS_SCHEMES; kind++) {
    trial t = {.job = *(airy_vis_job *)self, .cap = ctx->settings.memory_bytes};
    if (kind == AIRY_VIS_BY_ANTENNA && t.job.model.beams == 1) continue;
    t.job.precision = ctx->settings.precision;
    for (int i = 0; i < AIRY_PLAN_CHOICES; i++)
      t.job.choices[i] = i > AIRY_VIS_SCHEME && i <= AIRY_VIS_BATCH_BLOCKS;
    t.job.choices[AIRY_VIS_SCHEME] = kind;
    int lanes = MODEL_LANES << (t.job.precision == AIRY_SINGLE);
    airy_pool_free(&pool);
    TRY(airy_vis_scheme_build(&t.job.model, (airy_vis_scheme_kind)kind, lanes, &pool, &t.job.scheme,
                              err));
    t.costs = costs_of(&t.job, lanes);
    int64_t bytes = bytes_needed(&t);
    double badness = t.cap && bytes > t.cap ? 1e100 * (double)bytes : t.costs.per_sample;
    if (badness >= best) continue;
    best = badness;
    shape_work(&t);
    bytes_needed(&t);
    *plan = t.plan;
  }
done:
  airy_pool_free(&pool);
  return rc;
}
