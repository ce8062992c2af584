#include "vis/steps.h"

#include <math.h>
#include <string.h>

#include "vis/field/factors.h"

static airy_vis_nufft_sample sample_of(const airy_vis_piece *p) {
  const airy_vis_model *model = p->model;
  return (airy_vis_nufft_sample){
      .box = p->box,
      .frequency_hz = airy_vis_piece_hz(p),
      .half_band = airy_vis_half_band(model, p->tile.first_channel + p->channel),
      .spin = airy_vis_half_spin(&model->tracking, &model->site, p->integration_s),
      .centre = airy_vis_phase_centre(&model->tracking, &p->pointing)};
}

airy_vis_smear airy_vis_piece_smear(const airy_vis_piece *p) {
  airy_vis_nufft_sample sample = sample_of(p);
  double per_wavelength = sample.frequency_hz / AIRY_VIS_LIGHT_SPEED;
  return (airy_vis_smear){.centre = sample.centre,
                          .per_wavelength = per_wavelength,
                          .half_width = sample.half_band * per_wavelength,
                          .spin = airy_vis_scaled(per_wavelength, sample.spin)};
}

static int add_block(airy_vis_piece *p, airy_err *err) {
  int rc;
  const airy_vis_steps *steps = p->job->steps;
  const airy_vis_scheme *scheme = p->scheme;
  TRY(steps->beams(p, err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_BEAM, err));
  if (scheme->kind == AIRY_VIS_DIRECT) {
    TRY(steps->add_directly(p, err));
  } else {
    TRY(steps->phasors(p, err));
    TRY(airy_worker_lap(p->worker, AIRY_VIS_PHASOR, err));
  }
  if (scheme->kind == AIRY_VIS_BY_BASELINE) TRY(steps->add_dots(p, err));
  if (scheme->kind == AIRY_VIS_BY_ANTENNA) TRY(steps->add_by_antenna(p, err));
  if (scheme->kind == AIRY_VIS_BY_BEAM)
    for (int64_t g = 0; g < scheme->groups; g++) TRY(steps->add_panel(p, &scheme->group[g], err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_PRODUCT, err));
done:
  return rc;
}

static int add_by_matrix(airy_vis_piece *p, airy_err *err) {
  int rc = AIRY_OK;
  for (p->block = 0; p->block < p->blocks; p->block++) {
    if (airy_worker_abandoned(p->worker)) break;
    TRY(add_block(p, err));
  }
done:
  return rc;
}

static int add_group_by_nufft(airy_vis_piece *p, airy_err *err) {
  int rc;
  const airy_vis_steps *steps = p->job->steps;
  const airy_vis_fields *fields = &p->group->fields;
  TRY(steps->keep_rows(p, err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_BEAM, err));
  for (int64_t i = 0; i < airy_vis_nufft_passes(&p->grid, fields->rows); i++) {
    if (airy_worker_abandoned(p->worker)) break;
    p->pass = airy_vis_nufft_pass_of(&p->grid, fields, i);
    TRY(steps->spread(p, err));
    TRY(airy_worker_lap(p->worker, AIRY_VIS_SPREAD, err));
    TRY(steps->transform(p, err));
    TRY(airy_worker_lap(p->worker, AIRY_VIS_FFT, err));
  }
done:
  return rc;
}

static int add_by_nufft(airy_vis_piece *p, airy_err *err) {
  int rc;
  const airy_vis_scheme *scheme = &p->job->scheme;
  airy_vis_nufft_sample sample = sample_of(p);
  p->grid = airy_vis_nufft_grid_for(&p->job->nufft, &sample);
  p->sweep = airy_vis_nufft_sweep_for(&p->job->nufft, &sample);
  TRY(p->job->steps->lay_grid(p, err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_SPREAD, err));
  for (p->group = scheme->group; p->group < scheme->group + scheme->groups; p->group++) {
    if (airy_worker_abandoned(p->worker)) break;
    TRY(add_group_by_nufft(p, err));
  }
done:
  return rc;
}

// A batch's directions serve all of the tile's channels.
static int add_sky(airy_vis_piece *p, airy_err *err) {
  int rc;
  const airy_vis_job *job = p->job;
  const airy_vis_steps *steps = job->steps;
  p->scheme = airy_vis_sums_directly(job, p->sky) ? &job->direct : &job->scheme;
  p->group = NULL;
  bool by_nufft = p->scheme->kind == AIRY_VIS_BY_NUFFT;
  if (by_nufft) p->box = airy_vis_nufft_box(&job->nufft, p->model, p->sky, &p->epoch);
  for (;;) {
    TRY(steps->rise(p, err));
    TRY(airy_worker_lap(p->worker, AIRY_VIS_COORDINATES, err));
    if (!p->blocks) break;
    for (p->channel = 0; p->channel < p->tile.channels; p->channel++) {
      TRY((by_nufft ? add_by_nufft : add_by_matrix)(p, err));
      if (airy_worker_abandoned(p->worker)) goto done;
      TRY(steps->collect(p, err));
      TRY(airy_worker_lap(p->worker, AIRY_VIS_PRODUCT, err));
    }
  }
done:
  return rc;
}

// Leaves the tile's sums in the result, as if each time's rows all had its integration of this
// rank.
static int sum_tile(airy_vis_piece *p, int64_t index, int rank, airy_err *err) {
  int rc;
  const airy_vis_job *job = p->job;
  const airy_vis_model *model = p->model;
  TRY(job->steps->begin(p, err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_PRODUCT, err));
  for (p->time = 0; p->time < p->tile.times; p->time++) {
    int64_t time = p->tile.first_time + p->time;
    p->epoch = airy_vis_site_epoch(&model->site, job->utc_jd[time]);
    p->pointing = airy_vis_pointing_at(&model->tracking, &model->site, &p->epoch);
    p->integration_s = job->integrations.seconds ? job->integrations.seconds[time][rank] : 0;
    airy_vis_tile_lst_rad(model, p->tile, p->result)[p->time] = p->epoch.lst_rad;
    if (rank && !p->integration_s) continue;
    for (p->sky = model->sky; p->sky < model->sky + model->skies; p->sky++) {
      p->next = index;
      TRY(add_sky(p, err));
      if (airy_worker_abandoned(p->worker)) goto done;
    }
  }
  rc = job->steps->end(p, err);
done:
  return rc;
}

// Rows that are smeared over another time than the first of theirs are summed again.
static int sum_other_integrations(airy_vis_piece *p, int64_t index, airy_err *err) {
  int rc;
  const airy_vis_integrations *integrations = &p->job->integrations;
  const uint8_t *rank_of = integrations->rank_of + p->tile.first_time * p->model->baselines;
  int64_t rows = p->tile.times * p->model->baselines;
  int64_t width = p->tile.channels * p->model->products * 2;
  airy_pool pool = {0};
  double *result = p->result;
  ALLOC(&pool, p->result, rows * width + p->tile.times);
  for (int rank = 1; rank < integrations->most; rank++) {
    TRY(sum_tile(p, index, rank, err));
    for (int64_t row = 0; row < rows; row++)
      if (rank_of[row] == rank)
        memcpy(result + row * width, p->result + row * width, width * sizeof *result);
  }
done:
  p->result = result;
  airy_pool_free(&pool);
  return rc;
}

static bool is_in_range(const double *values, int64_t count, airy_precision precision) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < count; i++) total += fabs(values[i]);
  return total < (precision == AIRY_SINGLE ? 1e34 : 1e300); // other pieces are still to be added
}

int airy_vis_run(const void *self, airy_worker *worker, int64_t unit, int64_t index,
                 const void *input, void *result, airy_err *err) {
  int rc;
  const airy_vis_job *job = self;
  airy_vis_piece p = {.job = job,
                      .model = &job->model,
                      .worker = worker,
                      .tile = airy_vis_tile_of(job, unit),
                      .input = input,
                      .result = result};
  TRY(sum_tile(&p, index, 0, err));
  if (job->integrations.most > 1) TRY(sum_other_integrations(&p, index, err));
  if (airy_worker_abandoned(worker)) goto done;
  TRY(airy_vis_apply_factors(&p, err));
  if (job->noise.sefd_jy && index == 0) // one piece adds it for the tile
    for (int64_t time = 0; time < p.tile.times; time++)
      airy_vis_noise_add(&job->noise, p.tile.first_time + time, p.tile.first_channel,
                         p.tile.channels,
                         p.result + airy_vis_tile_reals(p.model, time, p.tile.channels));
  NEED(is_in_range(result, airy_vis_tile_reals(p.model, p.tile.times, p.tile.channels),
                   job->precision),
       AIRY_ERUN,
       "the visibilities overflow %s precision; check the sky's fluxes and spectral indices",
       airy_precision_names[job->precision]);
done:
  return rc;
}
