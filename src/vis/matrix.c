// The matrix path: one piece of a tile, over a table of kernels.
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/job.h"

typedef struct {
  airy_vis_block *batch;
  airy_vis_row *directions, *coherency, *rows;
  airy_vis_matrices *jones, *weighted; // [beam]: J, and J C
  double *scale;                       // [beam], for the current channel
  airy_vis_mix *grid;                  // [beam]
  double *tables;                      // [channel of the tile][beam that needs one][plane]
  int64_t tabulated;                   // the first channel of those, or -1
  char *operand[4];                    // phasors; by antenna also the left and two right ones
  double *sums;
} scratch;

// One piece under way.
typedef struct {
  const airy_vis_job *job;
  const airy_vis_model *model;
  airy_worker *worker;
  scratch *s;
  airy_vis_tile tile;
  const double *input;
  double clock_s;
} piece;

static void lap(piece *p, int stage) { airy_stage_lap(&p->worker->stages, stage, &p->clock_s); }

static bool mixes_planes(const airy_beam *beam, int64_t channels) {
  for (int64_t i = 0; beam->given.kind == AIRY_BEAM_GRID && i < channels; i++)
    if (beam->grid.taps[i].count > 1) return true;
  return false;
}

int64_t airy_vis_table_size(const airy_vis_model *model) {
  int64_t size = 0;
  for (const airy_beam *beam = model->beam; beam < model->beam + model->beams; beam++)
    if (mixes_planes(beam, model->channels)) size += beam->grid.plane_size;
  return size;
}

int airy_vis_equip(const void *self, airy_worker *worker, airy_err *err) {
  int rc;
  const airy_vis_job *job = self;
  const airy_vis_model *model = &job->model;
  const int64_t *choices = job->choices;
  airy_pool *pool = &worker->pool;
  scratch s = {.tabulated = -1}, *kept;
  ALLOC(pool, s.batch, choices[AIRY_VIS_BATCH_BLOCKS] + 1);
  ALLOC(pool, s.directions, 3);
  ALLOC(pool, s.coherency, 4);
  ALLOC(pool, s.rows, 8);
  ALLOC(pool, s.jones, model->beams);
  ALLOC(pool, s.weighted, model->beams);
  ALLOC(pool, s.scale, model->beams);
  ALLOC(pool, s.grid, model->beams);
  if (choices[AIRY_VIS_TABULATE])
    ALLOC(pool, s.tables, airy_times(choices[AIRY_VIS_TILE_CHANNELS], airy_vis_table_size(model)));
  int64_t operand_bytes =
      job->scheme.slots * 3 * AIRY_VIS_BLOCK * (job->precision == AIRY_SINGLE ? 4 : 8);
  for (int i = 0; i < (job->scheme.kind == AIRY_VIS_BY_ANTENNA ? 4 : 1); i++)
    ALLOC(pool, s.operand[i], operand_bytes);
  ALLOC(pool, s.sums, job->scheme.sums);
  ALLOC(pool, kept, 1);
  if (!pool->measuring) *kept = s;
  worker->scratch = kept;
done:
  return rc;
}

static airy_vis_mix mix_of(const airy_taps *taps, const double *planes, int64_t plane_size) {
  airy_vis_mix mix = {.count = taps->count};
  for (int i = 0; i < taps->count; i++) {
    mix.plane[i] = planes + taps->index[i] * plane_size;
    mix.weight[i] = taps->weight[i];
  }
  return mix;
}

// Points at a channel's beams, and with `refresh` fills its tables. Returns its sky.
static airy_vis_mix tune(piece *p, int64_t channel, bool refresh) {
  const airy_vis_model *model = p->model;
  int64_t in_tile = channel - p->tile.first_channel;
  double *table = p->s->tables ? p->s->tables + in_tile * airy_vis_table_size(model) : NULL;
  for (int64_t i = 0; i < model->beams; i++) {
    const airy_beam_grid *grid = &model->beam[i].grid;
    p->s->scale[i] = airy_beam_scale(&model->beam[i], model->frequency_hz[channel]);
    if (!grid->planes) continue;
    p->s->grid[i] = mix_of(&grid->taps[channel], grid->planes, grid->plane_size);
    if (!table || p->s->grid[i].count == 1) continue;
    if (refresh) airy_beam_tabulate(grid, channel, table);
    p->s->grid[i] = (airy_vis_mix){1, {table}, {1}};
    table += grid->plane_size;
  }
  airy_taps taps = model->sky.taps[channel];
  if (model->sky.streamed) taps.index[0] = in_tile;
  return mix_of(&taps, model->sky.streamed ? p->input : model->sky.planes,
                model->sky.stokes * model->sky.sources);
}

// Fills the batch from the catalogue's blocks *next, *next + stride, ... Returns its blocks.
static int64_t fill_batch(piece *p, const airy_epoch *epoch, int64_t *next, int64_t stride) {
  const airy_sky *sky = &p->model->sky;
  airy_vis_row *enu = p->s->directions;
  airy_vis_block *block = p->s->batch, *full = block + p->job->choices[AIRY_VIS_BATCH_BLOCKS];
  int n = 0;
  for (; block < full && *next * AIRY_VIS_BLOCK < sky->sources; *next += stride) {
    int64_t first = *next * AIRY_VIS_BLOCK;
    int count = (int)airy_min(AIRY_VIS_BLOCK, sky->sources - first);
    p->job->sky_kernels->directions(sky, epoch, first, count, enu);
    for (int i = 0; i < count; i++) {
      for (int axis = 0; axis < 3; axis++) block->enu[axis][n] = enu[axis][i];
      block->source[n] = first + i;
      n += enu[2][i] > 0; // a branch here would be mispredicted on an unsorted catalogue
      if (n == AIRY_VIS_BLOCK) block++->count = n, n = 0;
    }
  }
  block->count = n;
  bool in_radians = false;
  for (const airy_beam *beam = p->model->beam; beam < p->model->beam + p->model->beams; beam++)
    in_radians |= beam->given.kind == AIRY_BEAM_GAUSSIAN || beam->given.kind == AIRY_BEAM_GRID;
  int64_t blocks = block - p->s->batch + (n > 0);
  for (int64_t i = 0; i < blocks; i++)
    p->job->sky_kernels->angles(sky, epoch, in_radians, &p->s->batch[i]);
  lap(p, AIRY_VIS_COORDINATES);
  return blocks;
}

static void add_by_beam_or_baseline(piece *p, const airy_vis_block *block) {
  const airy_vis_scheme *scheme = &p->job->scheme;
  const airy_vis_sum_kernels *kernels = p->job->sum_kernels;
  scratch *s = p->s;
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    const airy_vis_fields *f = &g->fields;
    p->job->sky_kernels->apparent(f, &s->weighted[g->left_beam], &s->jones[g->right_beam],
                                  airy_vis_padded(block), s->rows);
    if (scheme->kind == AIRY_VIS_BY_BASELINE) {
      kernels->dots(g, (const int32_t(*)[2])scheme->term + g->first_term, s->operand[0],
                    (const airy_vis_row *)s->rows, airy_vis_padded(block), s->sums + g->sums);
      continue;
    }
    for (int i = 0; i < f->fields; i++)
      kernels->multiply(&g->panel, s->operand[0], s->operand[0], s->rows[f->field[i].re],
                        s->rows[f->field[i].im], f->field[i].sign, block->count,
                        s->sums + g->sums + i * g->field_stride);
  }
}

// V[p][q] is the sum over the sky's two axes k of (J C)[p][k] conj(K[q][k]), with their phasors.
static void add_by_antenna(piece *p, const airy_vis_block *block) {
  const airy_vis_scheme *scheme = &p->job->scheme;
  const airy_vis_sum_kernels *kernels = p->job->sum_kernels;
  scratch *s = p->s;
  const airy_vis_fields *f = &scheme->group->fields; // all groups have the same
  char *phasors = s->operand[0], *left = s->operand[1], **right = s->operand + 2;
  double *ones = s->rows[0];
  for (int i = 0; i < block->count; i++) ones[i] = 1;
  for (int k = 0; k < 2; k++) {
    for (int feed = 0; feed < 2; feed++)
      kernels->modulate(scheme, s->jones, 2 * feed + k, block->count, phasors, right[feed]);
    for (int feed = 0; feed < 2; feed++) {
      kernels->modulate(scheme, s->weighted, 2 * feed + k, block->count, phasors, left);
      for (int i = 0; i < f->fields; i++) {
        int product = f->row[f->field[i].re].product;
        if (product / 2 != feed) continue;
        for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
          kernels->multiply(&g->panel, left, right[product % 2], ones, ones, 0, block->count,
                            s->sums + g->sums + i * g->field_stride);
      }
    }
  }
}

static void add_block(piece *p, const airy_vis_mix *flux, double frequency_hz,
                      const airy_vis_block *block) {
  const airy_vis_job *job = p->job;
  const airy_vis_model *model = p->model;
  scratch *s = p->s;
  job->sky_kernels->coherency(model, flux, frequency_hz, block, s->coherency);
  for (int64_t i = 0; i < model->beams; i++) {
    job->sky_kernels->jones(&model->beam[i], &model->pattern, s->scale[i], &s->grid[i], block,
                            &s->jones[i]);
    job->sky_kernels->weigh(&s->jones[i], (const airy_vis_row *)s->coherency,
                            airy_vis_padded(block), &s->weighted[i]);
  }
  lap(p, AIRY_VIS_BEAM);
  (job->scheme.kind == AIRY_VIS_BY_BASELINE ? job->sum_kernels->row_phasors
                                            : job->sum_kernels->strip_phasors)(
      &job->scheme, frequency_hz / AIRY_LIGHT_SPEED, block, s->operand[0]);
  lap(p, AIRY_VIS_PHASOR);
  (job->scheme.kind == AIRY_VIS_BY_ANTENNA ? add_by_antenna : add_by_beam_or_baseline)(p, block);
  lap(p, AIRY_VIS_PRODUCT);
}

// Where a baseline's products lie among its sums, and the signs of their imaginary parts.
typedef struct {
  airy_vis_lookup of;
  int64_t re[4], im[4];
  double sign[4];
} reading;

static reading reading_of(const piece *p, airy_vis_lookup at) {
  const airy_vis_group *g = &p->job->scheme.group[at.group];
  const int *field = g->fields.of_product;
  reading r = {.of = at};
  for (int i = 0; i < p->model->products; i++) {
    // V[j][i] is the conjugate transpose of V[i][j].
    int product = p->model->product[i], transposed = airy_vis_transposed(product);
    bool mirrored = at.same ? product == AIRY_YX : at.flipped;
    r.re[i] = field[mirrored ? transposed : product] * g->field_stride;
    r.im[i] = r.re[i] + g->part_stride;
    r.sign[i] = at.same && field[product] == field[transposed] ? 0 : mirrored ? -1 : 1;
  }
  return r;
}

// Adds the sums to one time and channel of the result, and clears them. False if they overflow.
static bool collect(piece *p, double *restrict out) {
  const airy_vis_scheme *scheme = &p->job->scheme;
  int64_t products = p->model->products, stride = p->tile.channels * products * 2;
  double *sums = p->s->sums, size = 0;
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
    for (int i = 0; scheme->kind != AIRY_VIS_BY_BASELINE && i < g->fields.fields; i++)
      p->job->sum_kernels->combine(sums + g->sums + i * g->field_stride, g->part_stride);
  reading r = reading_of(p, *scheme->lookup);
  for (int64_t b = 0; b < p->model->baselines; b++, out += stride) {
    airy_vis_lookup at = scheme->lookup[b];
    if (at.group != r.of.group || at.flipped != r.of.flipped || at.same != r.of.same)
      r = reading_of(p, at);
    __builtin_prefetch(out + 16 * stride, 1);
    double row_size = 0;
    for (int64_t i = 0; i < products; i++) {
      out[2 * i] += sums[at.sum + r.re[i]];
      out[2 * i + 1] += sums[at.sum + r.im[i]] * r.sign[i];
      row_size += fabs(out[2 * i]) + fabs(out[2 * i + 1]);
    }
    size = row_size > size || isnan(row_size) ? row_size : size;
  }
  memset(sums, 0, scheme->sums * sizeof *sums);
  lap(p, AIRY_VIS_PRODUCT);
  return size < (p->job->precision == AIRY_SINGLE ? 1e34 : 1e300); // pieces are still to be added
}

int airy_vis_run(const void *self, airy_worker *worker, int64_t unit, int64_t index,
                 const void *input, void *result, airy_err *err) {
  int rc = AIRY_OK;
  const airy_vis_job *job = self;
  const airy_vis_model *model = &job->model;
  piece p = {job,   model,         worker, worker->scratch, airy_vis_tile_of(job, unit),
             input, airy_clock_s()};
  airy_vis_tile tile = p.tile;
  memset(result, 0, airy_vis_tile_reals(model, tile.times, tile.channels) * sizeof(double));
  lap(&p, AIRY_VIS_PRODUCT);
  for (int64_t time = 0; time < tile.times; time++) {
    airy_epoch epoch = airy_site_epoch(&model->site, job->utc_jd[tile.first_time + time]);
    double *out = (double *)result + airy_vis_tile_reals(model, time, tile.channels);
    int64_t next = index, blocks;
    while ((blocks = fill_batch(&p, &epoch, &next, job->choices[AIRY_VIS_PIECES]))) {
      for (int64_t c = 0; c < tile.channels; c++) {
        double frequency_hz = model->frequency_hz[tile.first_channel + c];
        airy_vis_mix flux = tune(&p, tile.first_channel + c, p.s->tabulated != tile.first_channel);
        for (int64_t i = 0; i < blocks; i++) {
          if (airy_worker_abandoned(worker)) goto done;
          add_block(&p, &flux, frequency_hz, &p.s->batch[i]);
        }
        NEED(collect(&p, out + c * model->products * 2), AIRY_ERUN,
             "visibilities at %.10g Hz overflow %s precision; check the sky's fluxes and spectral "
             "indices",
             frequency_hz, airy_precision_names[job->precision]);
      }
      p.s->tabulated = tile.first_channel;
    }
  }
done:
  return rc;
}
