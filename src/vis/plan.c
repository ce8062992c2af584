// Chooses the scheme and the tiles from the cost model, so that neither the ranks nor the CPU's
// level can change the plan.
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/cost.h"

enum {
  MODEL_LANES = 8,
  BATCH_BLOCKS = 128,
  MOST_NUFFT_BLOCKS = 1 << 14,
  GPU_PRODUCT_BLOCK = 1 << 16, // sources, where memory allows
  GPU_DOTS_BLOCK = 1 << 14,
  GPU_BATCH = 1 << 21,
  GPU_NUFFT_BATCH = 1 << 23,
  LEAST_SPLIT = 256,    // sources
  BUSY_PAIRS = 3 << 18, // sums that fill a card, in one batch of products
  BUSY_TERMS = 1 << 11, // and in one launch of dots
  FEW_CORES = 2,
  PLENTY_OF_TILES = 1024,
  PLENTY_OF_PIECES = 4096,
  MOST_RESULT_BYTES = 16 << 20,
  MOST_SHARED_BYTES = 64 << 20 // of a tile's sky planes, and of its beam tables
};

static const double shortest_tile_ns = 3e6, longest_tile_ns = 2e10, unfit_ns = 1e100;
static const int64_t most_device_working_bytes = INT64_C(3) << 30;
static const int64_t most_unasked_bytes = 800 << 20; // for a worker of a NUFFT that auto picks

// A job under trial, whose choices and scheme are not yet the real one's.
typedef struct {
  airy_vis_job job;
  airy_vis_costs costs;
  int64_t cap;  // 0 for none
  int64_t roof; // on one worker of a NUFFT that nobody asked for; 0 for none
  int64_t device_budget, buffer_limit;
  double most_load;
  airy_plan plan;
} trial;

static int64_t largest_sky(const trial *t) {
  int64_t sources = 0;
  for (int64_t i = 0; i < t->job.model.skies; i++)
    sources = airy_max(sources, t->job.model.sky[i].sources);
  return sources;
}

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

static bool is_under_roof(const trial *t) { return !t->roof || t->plan.worker_bytes <= t->roof; }

// The largest buffer, as a part of what the GPU allows in one.
static double buffer_load(const trial *t) {
  return (double)t->plan.device_buffer_bytes / (double)t->buffer_limit;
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
  bool ok = load <= t->most_load && is_under_roof(t) && buffer_load(t) <= 1 &&
            !(grows && t->plan.result_bytes > MOST_RESULT_BYTES) && !shares_more;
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
  // A NUFFT's pieces each repeat its FFT, which is still better than leaving a core idle.
  bool uneven = t->plan.units < INT64_C(2) * FEW_CORES && t->plan.units % FEW_CORES;
  if (airy_vis_uses_nufft(&t->job) && uneven)
    pieces = airy_max(pieces, (int64_t)fmin(10 * affordable, FEW_CORES));
  int64_t least_blocks = airy_vis_sums_any_directly(&t->job) ? 2 : 16;
  pieces = airy_min(pieces, largest_sky(t) / (least_blocks * AIRY_VIS_BLOCK));
  if (pieces > 1) try_choice(t, AIRY_VIS_PIECES, pieces);
}

// Each batch of a NUFFT has its own FFT. So it grows until that is a small part of the work, or
// saves less than its memory costs to touch.
static double count_nufft_blocks(const trial *t) {
  double samples = (double)t->job.times * (double)t->job.model.channels;
  double all_ns = samples * airy_vis_risen_points(&t->job) / AIRY_VIS_BLOCK * t->costs.per_collect;
  double block_bytes =
      (double)(sizeof(airy_vis_block) + t->job.nufft.most_rows * sizeof(airy_vis_row));
  return fmin(25 * t->costs.per_collect / (AIRY_VIS_BLOCK * t->costs.per_source),
              1.3 * sqrt(all_ns / (AIRY_VIS_FRESH_BYTE_NS * block_bytes)));
}

static void shape_cpu_blocks(trial *t) {
  double blocks = airy_vis_uses_nufft(&t->job) ? count_nufft_blocks(t) : 0;
  blocks = fmin(fmax(blocks, BATCH_BLOCKS), MOST_NUFFT_BLOCKS);
  raise_choice(t, AIRY_VIS_BATCH_BLOCKS,
               airy_min((int64_t)blocks, airy_div_up(largest_sky(t), AIRY_VIS_BLOCK)));
  if (t->costs.per_mixing * (double)airy_min(t->job.times, 8) > 2 * t->costs.per_table)
    try_choice(t, AIRY_VIS_TABULATE, 1);
}

static void shape_gpu_blocks(trial *t) {
  const airy_vis_scheme *scheme = &t->job.scheme;
  int64_t sources = largest_sky(t);
  raise_choice(t, AIRY_VIS_BLOCK_SOURCES,
               airy_min(scheme->terms ? GPU_DOTS_BLOCK : GPU_PRODUCT_BLOCK, sources));
  int64_t block = airy_max(1, t->job.choices[AIRY_VIS_BLOCK_SOURCES]);
  if (!airy_vis_uses_nufft(&t->job) && scheme->kind != AIRY_VIS_DIRECT) {
    int64_t busy = scheme->terms ? BUSY_TERMS / scheme->terms
                                 : BUSY_PAIRS / (scheme->sums / 2 / scheme->groups);
    raise_choice(t, AIRY_VIS_SPLITS, airy_min(busy, block / LEAST_SPLIT));
  }
  // Batches are even, as each repeats some work whatever its size.
  int64_t blocks = airy_div_up(sources, block);
  int64_t batches =
      airy_max(1, airy_div_up(sources, airy_vis_uses_nufft(&t->job) ? GPU_NUFFT_BATCH : GPU_BATCH));
  while (batches < blocks && !try_choice(t, AIRY_VIS_BATCH_BLOCKS, airy_div_up(blocks, batches)))
    batches += airy_div_up(batches, 4);
}

// From the least plan. Returns the job's time on a few cores, or far more if it does not fit.
static double shape_work(trial *t, int64_t scheme) {
  int64_t *choices = t->job.choices;
  memset(choices, 0, sizeof t->job.choices);
  choices[AIRY_VIS_SCHEME] = scheme;
  for (int i = AIRY_VIS_TILE_TIMES; i <= AIRY_VIS_BATCH_BLOCKS; i++) choices[i] = 1;
  if (t->job.on_gpu) {
    choices[AIRY_VIS_BLOCK_SOURCES] = LEAST_SPLIT;
    choices[AIRY_VIS_SPLITS] = 1;
  }
  double load = load_of(t);
  if (!is_under_roof(t)) return INFINITY;
  double excess = fmax(load, buffer_load(t));
  if (excess > 1) return unfit_ns * excess;
  // Leave room for three workers. If even the least plan does not, its blocks may still grow a
  // little.
  t->most_load = fmax(1 / 3., fmin(1, 1.2 * load));
  t->costs = airy_vis_costs_of(&t->job);
  (t->job.on_gpu ? shape_gpu_blocks : shape_cpu_blocks)(t);
  t->costs = airy_vis_costs_of(&t->job);
  grow_tile(t, AIRY_VIS_TILE_CHANNELS, t->job.model.channels);
  grow_tile(t, AIRY_VIS_TILE_TIMES, t->job.times);
  if (!t->job.on_gpu) cut_pieces(t);
  airy_vis_size(&t->job, &t->plan);
  t->costs = airy_vis_costs_of(&t->job);
  bool alone =
      !t->job.on_gpu && (t->plan.units * t->plan.pieces < FEW_CORES || load_of(t) * FEW_CORES > 1);
  return airy_vis_job_ns(&t->job, &t->costs) * (alone ? FEW_CORES : 1);
}

typedef struct {
  double ns, seconds; // as shape_work and airy_plan have them
  airy_plan plan;
} champion;

static void challenge(trial *t, int64_t scheme, champion *best) {
  double ns = shape_work(t, scheme);
  if (ns < best->ns)
    *best = (champion){.ns = ns,
                       .seconds = ns < unfit_ns ? 1e-9 * airy_vis_job_ns(&t->job, &t->costs) : 0,
                       .plan = t->plan};
}

// Wider windows cost more for each source or baseline, but need less oversampling.
static void try_windows(trial *t, champion *best) {
  for (int spreading = 2; spreading <= AIRY_KAISER_WIDEST; spreading++)
    for (int reading = 1; reading <= AIRY_KAISER_WIDEST; reading++)
      if (airy_vis_nufft_set_windows(&t->job.nufft, spreading, reading))
        challenge(t, airy_vis_nufft_choice(spreading, reading, t->job.nufft.rule), best);
}

static int arrange(trial *t, airy_vis_scheme_kind kind, double most_terms, airy_pool *pool,
                   airy_err *err) {
  airy_vis_job *job = &t->job;
  int lanes = job->on_gpu ? AIRY_VIS_GPU_LANES : MODEL_LANES << (job->precision == AIRY_SINGLE);
  airy_pool_free(pool);
  return airy_vis_scheme_build(&job->model, kind, lanes,
                               (int64_t)fmin(fmax(most_terms, 0), (double)job->model.baselines),
                               pool, &job->scheme, err);
}

// Past these, a phase has no digit left within its turn, or the squares of wavelengths overflow.
static int check_scales(const airy_vis_model *model, airy_err *err) {
  int rc = AIRY_OK;
  const double most_turns = 0x1p52, least_hz = 1e-100;
  double extent_m = 1;
  for (int64_t i = 0; i < 3 * model->antennas; i++)
    extent_m = fmax(extent_m, fabs(model->enu_m[i] - model->enu_m[i % 3]));
  for (int64_t i = 0; i < model->channels; i++) {
    double hz = model->frequency_hz[i], most_hz = most_turns * AIRY_VIS_LIGHT_SPEED / extent_m;
    NEED(hz >= least_hz && hz <= most_hz, AIRY_EINPUT,
         "a channel is at %g Hz, expected %g to %g for an array that is %g m across", hz, least_hz,
         most_hz, extent_m);
  }
done:
  return rc;
}

// The kinds of sky that a model has.
typedef struct {
  bool gaussians, fields, wide; // the last two are of points, with an outline and without
} sky_kinds;

static sky_kinds kinds_of(const airy_vis_model *model) {
  sky_kinds kinds = {0};
  for (const airy_vis_sky_model *sky = model->sky; sky < model->sky + model->skies; sky++) {
    kinds.gaussians |= sky->shapes != NULL;
    kinds.fields |= !sky->shapes && sky->outline.points;
    kinds.wide |= !sky->shapes && !sky->outline.points;
  }
  return kinds;
}

static int try_products(trial *t, airy_pool *pool, champion *best, airy_err *err) {
  int rc;
  TRY(arrange(t, AIRY_VIS_BY_BEAM, 0, pool, err));
  challenge(t, AIRY_VIS_BY_BEAM, best);
  if (t->job.model.beams == 1) goto done;
  TRY(arrange(t, AIRY_VIS_BY_ANTENNA, 0, pool, err));
  challenge(t, AIRY_VIS_BY_ANTENNA, best);
done:
  return rc;
}

// Of a trial that is arranged by baseline.
static int try_nuffts(trial *t, sky_kinds kinds, airy_pool *pool, champion *best, airy_err *err) {
  int rc;
  airy_vis_job *job = &t->job;
  job->scheme.kind = AIRY_VIS_BY_NUFFT;
  TRY(airy_vis_job_start_nufft(job, AIRY_VIS_NO_BOXES, pool, err));
  try_windows(t, best);
  if (!kinds.fields) goto done;
  TRY(airy_vis_job_start_nufft(job, AIRY_VIS_BOXES, pool, err));
  try_windows(t, best);
  if (!kinds.wide || job->model.method == AIRY_VIS_NUFFT) goto done;
  if (!job->direct.slots) TRY(airy_vis_job_start_direct(job, pool, err));
  TRY(airy_vis_job_start_nufft(job, AIRY_VIS_ONLY_BOXES, pool, err));
  try_windows(t, best);
done:
  return rc;
}

// The quickest scheme that fits, or else the smallest, for the driver to refuse.
int airy_vis_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_vis_job *job = self;
  airy_vis_method method = job->model.method;
  sky_kinds kinds = kinds_of(&job->model);
  bool has_points = kinds.fields || kinds.wide;
  bool factors = has_points && !airy_vis_smears(&job->model.tracking); // by antenna
  bool tries_matrix = method != AIRY_VIS_NUFFT || job->compares || !has_points;
  bool tries_nufft = (method != AIRY_VIS_MATRIX || job->compares) && has_points &&
                     !airy_vis_has_screen(&job->model);
  airy_vis_job_aim(job, ctx);
  airy_pool pool = {0}, direct_pool = {0};
  trial t = {.job = *job,
             .cap = ctx->settings.memory_bytes,
             .device_budget = ctx->device.budget_bytes,
             .buffer_limit = airy_gpu_buffer_limit(ctx->device.gpu)};
  t.job.scheme = t.job.direct = (airy_vis_scheme){.kind = AIRY_VIS_DIRECT};
  champion matrix = {.ns = INFINITY}, nufft = {.ns = INFINITY};
  TRY(check_scales(&job->model, err));
  if (kinds.gaussians || (tries_matrix && !factors))
    TRY(airy_vis_job_start_direct(&t.job, &direct_pool, err));
  if (tries_matrix && factors) TRY(try_products(&t, &pool, &matrix, err));
  if (tries_matrix && !factors) challenge(&t, AIRY_VIS_DIRECT, &matrix);
  // The schemes by baseline and by NUFFT share their terms. The search for those ends once neither
  // can win.
  double by_dots = factors ? airy_vis_most_terms(job, AIRY_VIS_BY_BASELINE, matrix.ns) : 0;
  double by_grid =
      job->compares ? INFINITY : airy_vis_most_terms(job, AIRY_VIS_BY_NUFFT, matrix.ns);
  TRY(arrange(&t, AIRY_VIS_BY_BASELINE, fmax(by_dots, tries_nufft ? by_grid : 0), &pool, err));
  if (t.job.scheme.groups && tries_matrix && factors) challenge(&t, AIRY_VIS_BY_BASELINE, &matrix);
  if (t.job.scheme.groups && tries_nufft &&
      (job->compares ||
       (double)t.job.scheme.terms < airy_vis_most_terms(job, AIRY_VIS_BY_NUFFT, matrix.ns))) {
    if (method != AIRY_VIS_NUFFT && !t.cap)
      t.roof = airy_min(most_unasked_bytes, ctx->memory_share_bytes / 2);
    TRY(try_nuffts(&t, kinds, &pool, &nufft, err));
  }
  job->matrix_seconds = matrix.seconds;
  job->nufft_seconds = nufft.seconds;
  bool takes_nufft =
      method == AIRY_VIS_AUTO ? nufft.ns < matrix.ns : method == AIRY_VIS_NUFFT && has_points;
  *plan = takes_nufft ? nufft.plan : matrix.plan;
done:
  airy_pool_free(&pool);
  airy_pool_free(&direct_pool);
  return rc;
}
