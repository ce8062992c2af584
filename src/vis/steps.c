#include "vis/steps.h"

#include <math.h>

static int add_block(airy_vis_piece *p, airy_err *err) {
  int rc;
  const airy_vis_steps *steps = p->job->steps;
  const airy_vis_scheme *scheme = &p->job->scheme;
  TRY(steps->beams(p, err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_BEAM, err));
  TRY(steps->phasors(p, err));
  TRY(airy_worker_lap(p->worker, AIRY_VIS_PHASOR, err));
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
  p->grid = airy_vis_nufft_grid_at(&p->job->nufft,
                                   p->model->frequency_hz[p->tile.first_channel + p->channel]);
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
static int add_time(airy_vis_piece *p, airy_err *err) {
  int rc;
  const airy_vis_steps *steps = p->job->steps;
  for (;;) {
    TRY(steps->rise(p, err));
    TRY(airy_worker_lap(p->worker, AIRY_VIS_COORDINATES, err));
    if (!p->blocks) break;
    for (p->channel = 0; p->channel < p->tile.channels; p->channel++) {
      TRY((airy_vis_uses_nufft(p->job) ? add_by_nufft : add_by_matrix)(p, err));
      if (airy_worker_abandoned(p->worker)) goto done;
      TRY(steps->collect(p, err));
      TRY(airy_worker_lap(p->worker, AIRY_VIS_PRODUCT, err));
    }
  }
done:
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
  TRY(job->steps->begin(&p, err));
  TRY(airy_worker_lap(worker, AIRY_VIS_PRODUCT, err));
  for (p.time = 0; p.time < p.tile.times; p.time++) {
    p.epoch = airy_vis_site_epoch(&job->model.site, job->utc_jd[p.tile.first_time + p.time]);
    airy_vis_tile_lst_rad(p.model, p.tile, result)[p.time] = p.epoch.lst_rad;
    p.next = index;
    TRY(add_time(&p, err));
    if (airy_worker_abandoned(worker)) goto done;
  }
  TRY(job->steps->end(&p, err));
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
