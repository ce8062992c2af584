// The matrix path's steps on a GPU: the kernels of vis.cl, matrix.cl and direct.cl, and the
// library's GEMM.
//
// A product's result is small and its inner size large, which would leave most of a card idle. So a
// block's sources are cut into splits, a batch of products with sums of their own.
#include "vis/gpu/gpu.h"

#include <math.h>
#include <string.h>

extern const airy_gpu_program airy_vis_program;

static const char *const kernel_names[KERNELS] = {
    [COUNT_RISEN] = "count_risen",     [PACK_RISEN] = "pack_risen",
    [FIND_JONES] = "find_jones",       [FIND_PHASORS] = "find_phasors",
    [WEIGH_PHASORS] = "weigh_phasors", [MODULATE_PHASORS] = "modulate_phasors",
    [ADD_DOTS] = "add_dots",           [COLLECT] = "collect",
    [KEEP_ROWS] = "keep_rows",         [FIND_BINS] = "find_bins",
    [COUNT_DIGITS] = "count_digits",   [SUM_COUNTS] = "sum_counts",
    [MOVE_ENTRIES] = "move_entries",   [FIND_STARTS] = "find_starts",
    [SPREAD_TILES] = "spread_tiles",   [ADD_SPLITS] = "add_splits",
    [READ_MODES] = "read_modes",       [FIND_ENDS] = "find_ends",
    [ADD_PAIRS] = "add_pairs"};

enum { SPLIT_STEP = 16, ROWS_A_THREAD = 16, BEAMS_A_THREAD = 4, BUSY_ITEMS = 1 << 18 };

static int64_t value_bytes(const airy_vis_job *job) {
  return job->precision == AIRY_SINGLE ? 8 : 16;
}
static int64_t sum_count(const airy_vis_job *job) { return job->scheme.sums / 2; }

static int64_t block_stride(const airy_vis_job *job) {
  return airy_round_up(job->choices[AIRY_VIS_BLOCK_SOURCES], SPLIT_STEP) +
         job->choices[AIRY_VIS_SPLITS] * SPLIT_STEP;
}

// The gains stay on the host.
static int64_t input_bytes(const airy_vis_job *job) { return 8 * airy_vis_gains_start(job, 0, 0); }

// Enough to fill a card, however few the terms.
static int64_t direct_splits(const airy_vis_job *job) {
  return airy_clamp(BUSY_ITEMS / job->direct.terms, 1,
                    airy_div_up(airy_vis_direct_gpu_chunk(job), SPLIT_STEP));
}

// With one beam all groups have the same fields, so the left operand is made along with the
// phasors.
static bool weighs_once(const airy_vis_job *job) {
  return job->scheme.kind == AIRY_VIS_BY_BEAM && job->model.beams == 1;
}

static void find_block_sizes(const airy_vis_job *job, int64_t bytes[BUFFERS]) {
  const airy_vis_scheme *scheme = &job->scheme;
  int64_t stride = block_stride(job), left_rows = 0, right_rows = scheme->slots;
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
    left_rows =
        airy_max(left_rows, g->fields.fields * (weighs_once(job) ? scheme->slots : g->panel.lefts));
  if (scheme->kind == AIRY_VIS_BY_ANTENNA) left_rows = right_rows = 4 * scheme->slots;
  bytes[LEFT] = left_rows * stride * value_bytes(job);
  bytes[RIGHT] = right_rows * stride * value_bytes(job);
}

static void find_sizes(const airy_vis_job *job, int64_t sorting_group, int64_t bytes[BUFFERS]) {
  int64_t batch = batch_sources(job);
  if (airy_vis_uses_nufft(job))
    airy_vis_nufft_gpu_sizes(job, sorting_group, bytes);
  else
    find_block_sizes(job, bytes);
  if (!airy_vis_uses_nufft(job) || job->direct.slots)
    bytes[MATRICES] = job->model.beams * block_stride(job) * 2 * AIRY_VIS_JONES * 8;
  if (job->direct.slots) {
    bytes[ENDS] = airy_vis_direct_gpu_chunk(job) * AIRY_VIS_END_ROWS * job->direct.slots * 8;
    bytes[DIRECT_SUMS] = direct_splits(job) * job->direct.sums / 2 * value_bytes(job);
  }
  bytes[RANKS] = bytes[COUNTS] = batch * 4;
  bytes[TOTAL] = 8;
  bytes[BATCH] = batch * AIRY_VIS_BATCH_ROWS * 8;
  bytes[SOURCE_OF] = batch * 8;
  bytes[INPUT] = input_bytes(job);
  bytes[SUMS] = job->choices[AIRY_VIS_SPLITS] * sum_count(job) * value_bytes(job);
  bytes[TILE] = airy_times(airy_vis_tile_reals(&job->model, job->choices[AIRY_VIS_TILE_TIMES],
                                               job->choices[AIRY_VIS_TILE_CHANNELS]),
                           8);
}

static void measure(const airy_vis_job *job, airy_plan *plan) {
  int64_t bytes[BUFFERS] = {0};
  find_sizes(job, AIRY_GROUP, bytes);
  plan->worker_bytes = bytes[TILE];
  plan->device_buffer_bytes = 0;
  airy_plan_note_buffers(plan, bytes, BUFFERS);
  airy_vis_resident_measure(job, plan);
  plan->device_worker_bytes = bytes[CELLS]; // an FFT's plan may take as much again
  for (int i = 0; i < BUFFERS; i++) plan->device_worker_bytes += bytes[i];
}

static void release(void *kept) { airy_fft_free(((scratch *)kept)->fft); }

static int equip(const airy_vis_job *job, airy_worker *worker, airy_err *err) {
  int rc;
  scratch *s;
  int64_t bytes[BUFFERS] = {0};
  ALLOC(&worker->pool, s, 1);
  for (int i = 0; i < KERNELS; i++)
    TRY(airy_gpu_kernel(worker->stream, &airy_vis_program, job->precision, kernel_names[i],
                        &s->kernel[i], err));
  find_sizes(job, sorting_group_of(s), bytes);
  for (int i = 0; i < BUFFERS; i++) TRY(airy_gpu_alloc(worker->stream, bytes[i], &s->buf[i], err));
  TRY(airy_gpu_pin(worker->stream, bytes[TILE], &s->pinned, err));
  TRY(airy_fft_create(worker->stream, &s->fft, err));
  worker->scratch = s;
  worker->release = release;
done:
  return rc;
}

static int64_t tile_bytes(const airy_vis_piece *p) {
  return airy_vis_tile_reals(p->model, p->tile.times, p->tile.channels) * 8;
}

static int begin(airy_vis_piece *p, airy_err *err) {
  int rc;
  scratch *s = scratch_of(p);
  if (s->loaded != p->tile.first_channel + 1 || airy_vis_has_screen(p->model))
    TRY(airy_gpu_upload(p->worker->stream, s->buf[INPUT], p->input, input_bytes(p->job), err));
  s->loaded = p->tile.first_channel + 1;
  rc = airy_gpu_zero(p->worker->stream, s->buf[TILE], tile_bytes(p), err);
done:
  return rc;
}

// The catalogue's parts are batches. The products' sizes need the count, so this waits for it,
// while the other stream keeps the card busy.
static int rise(airy_vis_piece *p, airy_err *err) {
  int rc = AIRY_OK;
  scratch *s = scratch_of(p);
  int64_t sources = p->sky->sources, batch = batch_sources(p->job);
  size_t group =
      (size_t)airy_min((int64_t)s->kernel[COUNT_RISEN].group, (int64_t)s->kernel[PACK_RISEN].group);
  s->risen = 0;
  while (!s->risen && p->next * batch < sources) {
    int64_t first = p->next * batch, count = airy_min(batch, sources - first);
    airy_grid grid = {.items = {count, 1, 1}, .group = {group}};
    TRY(LAUNCH(COUNT_RISEN, grid, AIRY_VALUE(p->epoch), OF_SKY(AIRY_VIS_ON_XYZ),
               AIRY_VALUE(sources), AIRY_VALUE(first), AIRY_VALUE(count), OWN(RANKS), OWN(COUNTS)));
    TRY(LAUNCH(PACK_RISEN, grid, AIRY_VALUE(p->epoch), OF_SKY(AIRY_VIS_ON_XYZ), AIRY_VALUE(sources),
               AIRY_VALUE(first), AIRY_VALUE(count), OWN(RANKS), OWN(COUNTS), AIRY_VALUE(batch),
               OWN(BATCH), OWN(SOURCE_OF), OWN(TOTAL)));
    TRY(airy_gpu_download(p->worker->stream, s->pinned, s->buf[TOTAL], sizeof s->risen, err));
    TRY(airy_stream_sync(p->worker->stream, err));
    memcpy(&s->risen, s->pinned, sizeof s->risen);
    p->next += p->job->choices[AIRY_VIS_PIECES];
  }
  p->blocks = airy_div_up(s->risen, p->job->choices[AIRY_VIS_BLOCK_SOURCES]);
done:
  return rc;
}

static int64_t splits_of(const airy_vis_piece *p, int64_t count) {
  return airy_min(p->job->choices[AIRY_VIS_SPLITS], airy_div_up(count, SPLIT_STEP));
}

// Blocks are of even size.
static airy_vis_kernel_block block_of(const airy_vis_piece *p) {
  const scratch *s = scratch_of(p);
  int64_t first = s->risen * p->block / p->blocks,
          count = s->risen * (p->block + 1) / p->blocks - first;
  return (airy_vis_kernel_block){.batch_stride = batch_sources(p->job),
                                 .first = first,
                                 .count = count,
                                 .padded = airy_round_up(count, splits_of(p, count) * SPLIT_STEP),
                                 .stride = block_stride(p->job)};
}

airy_vis_gpu_sample airy_vis_gpu_sample_of(const airy_vis_piece *p) {
  const airy_vis_model *model = p->model;
  const airy_vis_sky_model *sky = p->sky;
  int64_t channel = p->tile.first_channel + p->channel;
  double hz = airy_vis_piece_hz(p);
  airy_taps taps = airy_vis_sky_taps(sky, p->tile.first_channel, channel);
  return (airy_vis_gpu_sample){
      .sky = {.sources = sky->sources,
              .stokes = sky->stokes,
              .logarithmic_terms = sky->logarithmic_terms,
              .linear_terms = sky->linear_terms,
              .mirror = model->pyuvsim_pol_angle ? -1 : 1},
      .flux = airy_vis_channel_of(&taps, sky->streamed ? airy_vis_sky_start(p->job, sky) : 0,
                                  sky->stokes * sky->sources, log(hz)),
      .beams = model->beams,
      .channel = channel,
      .per_wavelength = hz / AIRY_VIS_LIGHT_SPEED,
      .pointing = p->pointing,
      .screen = airy_vis_screen_at(&model->ionosphere, hz),
      .screen_start = airy_vis_screen_start(p->job, p->time)};
}

static int beams(airy_vis_piece *p, airy_err *err) {
  airy_vis_kernel_block block = block_of(p);
  airy_vis_gpu_sample sample = airy_vis_gpu_sample_of(p);
  return LAUNCH(FIND_JONES, grid_of(block.count, airy_div_up(sample.beams, BEAMS_A_THREAD)),
                SKY_AND_BEAMS(block, sample), OWN(MATRICES));
}

static int phasors(airy_vis_piece *p, airy_err *err) {
  const airy_vis_scheme *scheme = &p->job->scheme;
  airy_vis_kernel_block block = block_of(p);
  airy_grid grid = grid_of(block.padded, airy_div_up(scheme->slots, AIRY_VIS_GPU_SLOTS));
  double per_wavelength = airy_vis_piece_hz(p) / AIRY_VIS_LIGHT_SPEED;
  if (scheme->kind == AIRY_VIS_BY_ANTENNA)
    return LAUNCH(MODULATE_PHASORS, grid, AIRY_VALUE(block), OWN(BATCH), AIRY_VALUE(scheme->slots),
                  OF_SCHEME(AIRY_VIS_ON_POSITIONS), AIRY_VALUE(per_wavelength),
                  OF_SCHEME(AIRY_VIS_ON_BEAM_OF), OWN(MATRICES), OWN(RIGHT), OWN(LEFT));
  airy_vis_gpu_pairing pairing = {.fields = 0};
  if (weighs_once(p->job)) pairing = airy_vis_pairing_of(scheme->group);
  return LAUNCH(FIND_PHASORS, grid, AIRY_VALUE(block), OWN(BATCH), AIRY_VALUE(scheme->slots),
                OF_SCHEME(AIRY_VIS_ON_POSITIONS), AIRY_VALUE(per_wavelength), AIRY_VALUE(pairing),
                OWN(MATRICES), OWN(RIGHT), OWN(LEFT));
}

static int add_dots(airy_vis_piece *p, airy_err *err) {
  airy_vis_kernel_block block = block_of(p);
  int64_t items = p->job->scheme.terms * (int64_t)scratch_of(p)->kernel[ADD_DOTS].group;
  return LAUNCH(ADD_DOTS, grid_of(items, splits_of(p, block.count)), AIRY_VALUE(block),
                OF_SCHEME(AIRY_VIS_ON_TERMS), OWN(MATRICES), OWN(RIGHT),
                AIRY_INDEX(sum_count(p->job)), OWN(SUMS));
}

// Some rows of an operand, at even steps.
typedef struct {
  int64_t first, count, step;
} row_range;

// Adds left times right to the sums from `first_sum` on, whose rows are `sum_stride` values apart.
static int multiply(const airy_vis_piece *p, row_range left, row_range right, int64_t first_sum,
                    int64_t sum_stride, airy_err *err) {
  const airy_buf *buf = scratch_of(p)->buf;
  airy_vis_kernel_block block = block_of(p);
  int64_t axes = p->job->scheme.kind == AIRY_VIS_BY_ANTENNA ? 2 : 1; // values for each source
  int64_t bytes = value_bytes(p->job), splits = splits_of(p, block.count);
  int64_t k = axes * block.padded / splits, row = axes * block.stride;
  airy_gemm gemm = {.precision = p->job->precision,
                    .is_complex = true,
                    .add = true,
                    .m = left.count,
                    .n = right.count,
                    .k = k,
                    .batch = splits,
                    .a = {.buf = airy_buf_at(buf[LEFT], left.first * row * bytes),
                          .row_stride = left.step * row,
                          .batch_stride = k,
                          .op = AIRY_AS_IS},
                    .b = {.buf = airy_buf_at(buf[RIGHT], right.first * row * bytes),
                          .row_stride = right.step * row,
                          .batch_stride = k,
                          .op = AIRY_TRANSPOSED},
                    .c = {.buf = airy_buf_at(buf[SUMS], first_sum / 2 * bytes),
                          .row_stride = sum_stride,
                          .batch_stride = sum_count(p->job),
                          .op = AIRY_AS_IS}};
  return airy_gpu_gemm(p->worker->stream, &gemm, err);
}

static int add_panel(airy_vis_piece *p, const airy_vis_group *g, airy_err *err) {
  int rc;
  const airy_vis_panel *panel = &g->panel;
  airy_vis_kernel_block block = block_of(p);
  airy_vis_gpu_pairing pairing = airy_vis_pairing_of(g);
  row_range left = {.first = 0, .count = panel->lefts * pairing.fields, .step = 1};
  row_range right = {.first = panel->right, .count = panel->rights, .step = 1};
  if (weighs_once(p->job))
    left.first = panel->left * pairing.fields;
  else
    TRY(LAUNCH(WEIGH_PHASORS, grid_of(block.padded, airy_div_up(panel->lefts, ROWS_A_THREAD)),
               AIRY_VALUE(block), AIRY_VALUE(pairing), OWN(MATRICES), AIRY_VALUE(panel->left),
               AIRY_VALUE(panel->lefts), OWN(RIGHT), OWN(LEFT)));
  rc = multiply(p, left, right, g->sums, right.count, err);
done:
  return rc;
}

// The operands have a row for each slot and feed. One or two fields take only their own feeds'
// rows.
static int add_feeds(const airy_vis_piece *p, const airy_vis_group *g, airy_err *err) {
  int rc = AIRY_OK;
  const airy_vis_panel *panel = &g->panel;
  if (panel->stacked)
    return multiply(p, (row_range){.first = 2 * panel->left, .count = 2 * panel->lefts, .step = 1},
                    (row_range){.first = 2 * panel->right, .count = 2 * panel->rights, .step = 1},
                    g->sums, 2 * panel->rights, err);
  for (int i = 0; i < g->fields.fields; i++) {
    int product = g->fields.field[i].product;
    row_range left = {.first = 2 * panel->left + product / 2, .count = panel->lefts, .step = 2};
    row_range right = {.first = 2 * panel->right + product % 2, .count = panel->rights, .step = 2};
    TRY(multiply(p, left, right, g->sums + i * g->field_stride, g->fields.fields * panel->rights,
                 err));
  }
done:
  return rc;
}

static int add_by_antenna(airy_vis_piece *p, airy_err *err) {
  int rc = AIRY_OK;
  const airy_vis_scheme *scheme = &p->job->scheme;
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
    TRY(add_feeds(p, g, err));
done:
  return rc;
}

static int add_directly(airy_vis_piece *p, airy_err *err) {
  int rc = AIRY_OK;
  const airy_vis_scheme *scheme = p->scheme;
  airy_vis_kernel_block block = block_of(p);
  airy_vis_smear smear = airy_vis_piece_smear(p);
  airy_vis_gpu_pairing pairing = airy_vis_pairing_of(scheme->group);
  int64_t chunk = airy_vis_direct_gpu_chunk(p->job);
  int64_t gaussians = p->sky->shapes ? p->sky->sources : 0;
  for (int64_t first = 0; first < block.count; first += chunk) {
    int64_t count = airy_min(chunk, block.count - first);
    TRY(LAUNCH(FIND_ENDS, grid_of(count * scheme->slots, 1), AIRY_VALUE(block), AIRY_VALUE(first),
               AIRY_VALUE(count), AIRY_VALUE(p->epoch), AIRY_VALUE(smear), OWN(BATCH),
               OWN(SOURCE_OF), AIRY_VALUE(gaussians), OF_SKY(AIRY_VIS_ON_SHAPES),
               AIRY_VALUE(scheme->slots), OF_SCHEME(AIRY_VIS_ON_POSITIONS),
               OF_SCHEME(AIRY_VIS_ON_BEAM_OF), OWN(MATRICES), OWN(ENDS)));
    TRY(LAUNCH(ADD_PAIRS, grid_of(scheme->terms, airy_min(direct_splits(p->job), count)),
               AIRY_VALUE(count), AIRY_VALUE(scheme->slots), AIRY_VALUE(scheme->terms),
               OF_SCHEME(AIRY_VIS_ON_TERMS), AIRY_INDEX(airy_vis_smears(&p->model->tracking)),
               AIRY_INDEX(gaussians > 0), AIRY_VALUE(pairing.fields), AIRY_VALUE(pairing.products),
               OWN(ENDS), OWN(DIRECT_SUMS)));
  }
done:
  return rc;
}

static int collect(airy_vis_piece *p, airy_err *err) {
  const airy_vis_model *model = p->model;
  int64_t products = model->products, count = model->baselines * products,
          stride = p->tile.channels * products;
  bool direct = p->scheme->kind == AIRY_VIS_DIRECT;
  int64_t splits = direct ? direct_splits(p->job) : splits_of(p, scratch_of(p)->risen);
  int64_t sums = p->scheme->sums / 2;
  airy_buf from = scratch_of(p)->buf[direct ? DIRECT_SUMS : SUMS];
  int rc = LAUNCH(COLLECT, grid_of(count, 1), AIRY_VALUE(count), OF_SCHEME(AIRY_VIS_ON_READINGS),
                  AIRY_VALUE(splits), AIRY_VALUE(sums), AIRY_BUF(from), AIRY_VALUE(products),
                  AIRY_INDEX(p->time * model->baselines * stride + p->channel * products),
                  AIRY_VALUE(stride), OWN(TILE));
  return rc ? rc : airy_gpu_zero(p->worker->stream, from, splits * sums * value_bytes(p->job), err);
}

static int end(airy_vis_piece *p, airy_err *err) {
  int rc;
  const scratch *s = scratch_of(p);
  TRY(airy_gpu_download(p->worker->stream, s->pinned, s->buf[TILE], tile_bytes(p), err));
  TRY(airy_worker_lap(p->worker, AIRY_STAGE_WRITE, err));
  TRY(airy_stream_sync(p->worker->stream, err));
  memcpy(p->result, s->pinned, tile_bytes(p));
done:
  return rc;
}

const airy_vis_steps airy_vis_on_gpu = {.measure = measure,
                                        .equip = equip,
                                        .begin = begin,
                                        .rise = rise,
                                        .beams = beams,
                                        .phasors = phasors,
                                        .add_dots = add_dots,
                                        .add_panel = add_panel,
                                        .add_by_antenna = add_by_antenna,
                                        .add_directly = add_directly,
                                        .lay_grid = airy_vis_nufft_gpu_lay_grid,
                                        .keep_rows = airy_vis_nufft_gpu_keep_rows,
                                        .spread = airy_vis_nufft_gpu_spread,
                                        .transform = airy_vis_nufft_gpu_transform,
                                        .collect = collect,
                                        .end = end};
