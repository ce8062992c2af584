// The steps on the CPU, over the kernels of its level.
#include <string.h>

#include "core/base.h"
#include "vis/cpu/cpu.h"

static void release(void *kept) { airy_fft_free(((cpu_scratch *)kept)->nufft.fft); }

static int equip(const airy_vis_job *job, airy_worker *worker, airy_err *err) {
  int rc;
  const airy_vis_model *model = &job->model;
  const int64_t *choices = job->choices;
  airy_pool *pool = &worker->pool;
  cpu_scratch s = {0}, *kept;
  ALLOC_HUGE(pool, s.batch, choices[AIRY_VIS_BATCH_BLOCKS] + 1);
  bool moved = false, stations = false;
  for (int64_t i = 0; i < model->beams; i++) {
    moved |= model->beam[i].mounting.moved;
    stations |= model->beam[i].station.elements > 0;
  }
  if (moved) ALLOC(pool, s.seen, 1);
  if (stations) {
    ALLOC(pool, s.centre, 1);
    ALLOC(pool, s.station_gain, model->beams);
  }
  ALLOC(pool, s.directions, 3);
  ALLOC(pool, s.coherency, 4);
  ALLOC(pool, s.rows, AIRY_VIS_MOST_ROWS);
  ALLOC(pool, s.jones, model->beams);
  ALLOC(pool, s.weighted, model->beams);
  ALLOC(pool, s.scale, model->beams);
  ALLOC(pool, s.grid, model->beams);
  if (choices[AIRY_VIS_TABULATE]) {
    ALLOC(pool, s.tables, airy_times(choices[AIRY_VIS_TILE_CHANNELS], model->table_size));
    ALLOC(pool, s.tabulated, choices[AIRY_VIS_TILE_CHANNELS]);
  }
  int64_t operand_bytes =
      job->scheme.slots * 3 * AIRY_VIS_BLOCK * (job->precision == AIRY_SINGLE ? 4 : 8);
  if (airy_vis_uses_nufft(job)) {
    ALLOC_HUGE(pool, s.kept_rows, (choices[AIRY_VIS_BATCH_BLOCKS] + 1) * job->nufft.most_rows);
    TRY(airy_vis_nufft_work_create(&job->nufft, &job->scheme, pool, &s.nufft, err));
  } else {
    for (int i = 0; i < (job->scheme.kind == AIRY_VIS_BY_ANTENNA ? OPERANDS : 1); i++)
      ALLOC(pool, s.operand[i], operand_bytes);
  }
  if (job->direct.slots) ALLOC_HUGE(pool, s.ends, job->direct.slots);
  if (job->direct.own_beams) {
    ALLOC_HUGE(pool, s.weighted_ends, job->direct.slots);
    ALLOC_HUGE(pool, s.unweighted_ends, job->direct.slots);
  }
  int64_t sums = airy_max(job->scheme.sums, job->direct.sums);
  ALLOC(pool, s.sums, sums);
  ALLOC(pool, kept, 1);
  if (pool->measuring) goto done;
  memset(s.sums, 0, sums * sizeof *s.sums); // a page that is read first faults twice
  *kept = s;
  worker->scratch = kept;
  worker->release = release;
  rc = airy_fft_create(NULL, &kept->nufft.fft, err);
done:
  return rc;
}

static void measure(const airy_vis_job *job, airy_plan *plan) {
  airy_worker measured = {.pool.measuring = true};
  equip(job, &measured, &(airy_err){""});
  plan->worker_bytes = measured.pool.bytes;
  plan->device_bytes = plan->device_worker_bytes = plan->device_buffer_bytes = 0;
}

static int begin(airy_vis_piece *p, airy_err *err) {
  (void)err;
  memset(p->result, 0,
         airy_vis_tile_reals(p->model, p->tile.times, p->tile.channels) * sizeof(double));
  return AIRY_OK;
}

// The catalogue's parts are blocks.
static int rise(airy_vis_piece *p, airy_err *err) {
  (void)err;
  const airy_vis_sky_model *sky = p->sky;
  const airy_vis_job *job = p->job;
  airy_vis_row *enu = cpu_scratch_of(p)->directions;
  airy_vis_block *batch = cpu_scratch_of(p)->batch, *block = batch;
  int n = 0;
  for (; p->next * AIRY_VIS_BLOCK < sky->sources; p->next += job->choices[AIRY_VIS_PIECES]) {
    if (block >= batch + job->choices[AIRY_VIS_BATCH_BLOCKS]) break; // the batch is full
    int64_t first = p->next * AIRY_VIS_BLOCK;
    int count = (int)airy_min(AIRY_VIS_BLOCK, sky->sources - first);
    job->sky_kernels->directions(sky, &p->epoch, first, count, enu);
    for (int i = 0; i < count; i++) {
      for (int axis = 0; axis < 3; axis++) block->enu[axis][n] = enu[axis][i];
      block->source[n] = first + i;
      n += enu[2][i] > 0; // a branch here would be mispredicted on an unsorted catalogue
      if (n == AIRY_VIS_BLOCK) {
        block++->count = n;
        n = 0;
      }
    }
  }
  block->count = n;
  for (int i = n; i < airy_vis_padded(block); i++) {
    for (int axis = 0; axis < 3; axis++) block->enu[axis][i] = block->enu[axis][0];
    block->source[i] = block->source[0];
  }
  bool in_radians = false;
  for (const airy_vis_tuned_beam *beam = p->model->beam; beam < p->model->beam + p->model->beams;
       beam++)
    in_radians |= reads_radians(beam) && !beam->mounting.moved;
  p->blocks = block - batch + (n > 0);
  for (int64_t i = 0; i < p->blocks; i++)
    job->sky_kernels->angles(sky, &p->epoch, in_radians, &batch[i]);
  return AIRY_OK;
}

static int phasors(airy_vis_piece *p, airy_err *err) {
  (void)err;
  const airy_vis_sum_kernels *kernels = p->job->sum_kernels;
  const airy_vis_scheme *scheme = &p->job->scheme;
  (scheme->kind == AIRY_VIS_BY_BASELINE ? kernels->row_phasors : kernels->strip_phasors)(
      scheme, airy_vis_piece_hz(p) / AIRY_VIS_LIGHT_SPEED, block_of(p),
      cpu_scratch_of(p)->operand[PHASORS]);
  return AIRY_OK;
}

static void find_rows(const airy_vis_piece *p, const airy_vis_group *g, airy_vis_row *rows) {
  cpu_scratch *s = cpu_scratch_of(p);
  p->job->sky_kernels->apparent(&g->fields, &s->weighted[g->left_beam], &s->jones[g->right_beam],
                                airy_vis_padded(block_of(p)), rows);
}

static int add_dots(airy_vis_piece *p, airy_err *err) {
  (void)err;
  const airy_vis_scheme *scheme = &p->job->scheme;
  cpu_scratch *s = cpu_scratch_of(p);
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    find_rows(p, g, s->rows);
    p->job->sum_kernels->dots(g, (const int32_t(*)[2])scheme->term + g->first_term,
                              s->operand[PHASORS], (const airy_vis_row *)s->rows,
                              airy_vis_padded(block_of(p)), s->sums + g->sums);
  }
  return AIRY_OK;
}

static int add_panel(airy_vis_piece *p, const airy_vis_group *g, airy_err *err) {
  (void)err;
  const airy_vis_fields *f = &g->fields;
  cpu_scratch *s = cpu_scratch_of(p);
  const char *both = s->operand[PHASORS];
  find_rows(p, g, s->rows);
  for (int i = 0; i < f->fields; i++)
    p->job->sum_kernels->multiply(&g->panel, both, both, s->rows[f->field[i].re],
                                  s->rows[f->field[i].im], f->field[i].sign, block_of(p)->count,
                                  s->sums + g->sums + i * g->field_stride);
  return AIRY_OK;
}

// Folds one element of each slot's J C, for the left operand, or J, into its phasors.
static void modulate(const airy_vis_piece *p, int element, operand_kind operand) {
  cpu_scratch *s = cpu_scratch_of(p);
  p->job->sum_kernels->modulate(&p->job->scheme, operand == LEFT_OPERAND ? s->weighted : s->jones,
                                element, block_of(p)->count, s->operand[PHASORS],
                                s->operand[operand]);
}

static void add_field(const airy_vis_piece *p, int field, operand_kind right) {
  const airy_vis_scheme *scheme = &p->job->scheme;
  cpu_scratch *s = cpu_scratch_of(p);
  double *ones = s->rows[0];
  for (int i = 0; i < AIRY_VIS_BLOCK; i++) ones[i] = 1;
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
    p->job->sum_kernels->multiply(&g->panel, s->operand[LEFT_OPERAND], s->operand[right], ones,
                                  ones, 0, block_of(p)->count,
                                  s->sums + g->sums + field * g->field_stride);
}

// V[p][q] is the sum over the sky's two axes k of (J C)[p][k] conj(K[q][k]), with their phasors.
static int add_by_antenna(airy_vis_piece *p, airy_err *err) {
  (void)err;
  const airy_vis_fields *f = &p->job->scheme.group->fields; // all groups have the same
  for (int k = 0; k < 2; k++) {
    modulate(p, k, RIGHT_X);
    modulate(p, 2 + k, RIGHT_Y);
    for (int feed = 0; feed < 2; feed++) {
      modulate(p, 2 * feed + k, LEFT_OPERAND);
      for (int i = 0; i < f->fields; i++)
        if (f->field[i].product / 2 == feed)
          add_field(p, i, f->field[i].product % 2 ? RIGHT_Y : RIGHT_X);
    }
  }
  return AIRY_OK;
}

static int add_directly(airy_vis_piece *p, airy_err *err) {
  const airy_vis_direct_kernels *kernels = p->job->direct_kernels;
  const airy_vis_scheme *scheme = p->scheme;
  cpu_scratch *s = cpu_scratch_of(p);
  int count = airy_vis_padded(block_of(p));
  airy_vis_direct_sample sample = {.sky = p->sky,
                                   .epoch = &p->epoch,
                                   .smear = airy_vis_piece_smear(p),
                                   .smeared = airy_vis_smears(&p->model->tracking)};
  kernels->find_ends(&sample, scheme, block_of(p), s->ends);
  int rc = airy_worker_lap(p->worker, AIRY_VIS_PHASOR, err);
  if (scheme->own_beams) {
    for (int64_t slot = 0; slot < scheme->slots; slot++) {
      int32_t beam = scheme->beam_of[slot];
      kernels->fold_beam(&s->ends[slot], &s->weighted[beam], count, &s->weighted_ends[slot]);
      kernels->fold_beam(&s->ends[slot], &s->jones[beam], count, &s->unweighted_ends[slot]);
    }
    kernels->add_by_matrices(&sample, scheme, s->ends, s->weighted_ends, s->unweighted_ends, count,
                             s->sums);
    return rc;
  }
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    find_rows(p, g, s->rows);
    kernels->add_by_fields(&sample, g, (const int32_t(*)[2])scheme->term + g->first_term, s->ends,
                           (const airy_vis_row *)s->rows, count, s->sums + g->sums);
  }
  return rc;
}

static int lay_grid(airy_vis_piece *p, airy_err *err) {
  (void)err;
  airy_vis_nufft_lay_grid(&p->grid, &cpu_scratch_of(p)->nufft);
  return AIRY_OK;
}

static airy_vis_row *kept_rows(const airy_vis_piece *p) {
  return cpu_scratch_of(p)->kept_rows + p->block * p->group->fields.rows;
}

static int keep_rows(airy_vis_piece *p, airy_err *err) {
  int rc = AIRY_OK;
  for (p->block = 0; p->block < p->blocks; p->block++) {
    TRY(airy_vis_cpu_beams(p, err));
    find_rows(p, p->group, kept_rows(p));
  }
done:
  return rc;
}

static int spread(airy_vis_piece *p, airy_err *err) {
  (void)err;
  airy_vis_nufft_work *work = &cpu_scratch_of(p)->nufft;
  airy_vis_nufft_clear(&p->pass, work);
  for (p->block = 0; p->block < p->blocks; p->block++)
    p->job->nufft_kernels->spread(&p->job->nufft, &p->pass, block_of(p),
                                  (const airy_vis_row *)kept_rows(p), work);
  return AIRY_OK;
}

static int transform(airy_vis_piece *p, airy_err *err) {
  cpu_scratch *s = cpu_scratch_of(p);
  if (!p->pass.index) airy_vis_nufft_sort_terms(&p->job->nufft, &p->sweep, p->group, &s->nufft);
  return p->job->nufft_kernels->transform(&p->job->nufft, &p->pass, p->worker, &s->nufft,
                                          s->sums + p->group->sums, err);
}

static int collect(airy_vis_piece *p, airy_err *err) {
  (void)err;
  const airy_vis_model *model = p->model;
  const airy_vis_scheme *scheme = p->scheme;
  int64_t products = model->products, stride = p->tile.channels * products * 2;
  double *sums = cpu_scratch_of(p)->sums;
  double *restrict out =
      p->result + p->time * model->baselines * stride + p->channel * products * 2;
  if (!scheme->terms)
    for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
      for (int i = 0; i < g->fields.fields; i++)
        p->job->sum_kernels->combine(sums + g->sums + i * g->field_stride, g->part_stride);
  airy_vis_lookup last = *scheme->lookup;
  airy_vis_reading r = airy_vis_reading_of(model, scheme, last);
  for (int64_t b = 0; b < model->baselines; b++, out += stride) {
    airy_vis_lookup at = scheme->lookup[b];
    if (at.group != last.group || at.flipped != last.flipped || at.same != last.same)
      r = airy_vis_reading_of(model, scheme, last = at);
    __builtin_prefetch(out + 16 * stride, 1);
    for (int64_t i = 0; i < products; i++) {
      if (r.vanishes[i]) continue;
      out[2 * i] += sums[at.sum + r.re[i]];
      out[2 * i + 1] += sums[at.sum + r.im[i]] * r.sign[i];
    }
  }
  memset(sums, 0, scheme->sums * sizeof *sums);
  return AIRY_OK;
}

static int end(airy_vis_piece *p, airy_err *err) {
  (void)p;
  (void)err;
  return AIRY_OK;
}

const airy_vis_steps airy_vis_on_cpu = {.measure = measure,
                                        .equip = equip,
                                        .begin = begin,
                                        .rise = rise,
                                        .beams = airy_vis_cpu_beams,
                                        .phasors = phasors,
                                        .add_dots = add_dots,
                                        .add_panel = add_panel,
                                        .add_by_antenna = add_by_antenna,
                                        .add_directly = add_directly,
                                        .lay_grid = lay_grid,
                                        .keep_rows = keep_rows,
                                        .spread = spread,
                                        .transform = transform,
                                        .collect = collect,
                                        .end = end};
