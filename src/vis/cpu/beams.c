// The CPU's step that finds a block's coherencies and each beam's Jones matrices.
#include <string.h>

#include "vis/cpu/cpu.h"

static airy_vis_mix mix_of(const airy_taps *taps, const double *planes, int64_t plane_size) {
  airy_vis_mix mix = {.count = taps->count};
  for (int i = 0; i < taps->count; i++) {
    mix.plane[i] = planes + taps->index[i] * plane_size;
    mix.weight[i] = taps->weight[i];
  }
  return mix;
}

// Points at the current channel's sky and beams.
static void tune(const airy_vis_piece *p) {
  const airy_vis_model *model = p->model;
  cpu_scratch *s = cpu_scratch_of(p);
  int64_t channel = p->tile.first_channel + p->channel;
  double *table = s->tables ? s->tables + p->channel * model->table_size : NULL;
  for (int64_t i = 0; i < model->beams; i++) {
    const airy_vis_beam_grid *grid = &model->beam[i].grid;
    s->scale[i] = airy_vis_beam_scale(&model->beam[i], model->frequency_hz[channel]);
    if (!grid->planes) continue;
    if (airy_vis_repeats_planes(model, i)) {
      s->grid[i] = s->grid[i - 1];
      continue;
    }
    s->grid[i] = mix_of(&grid->taps[channel], grid->planes, grid->plane_size);
    if (!table || s->grid[i].count == 1) continue;
    if (s->tabulated[p->channel] != channel + 1) airy_vis_beam_tabulate(grid, channel, table);
    s->grid[i] = (airy_vis_mix){.count = 1, .plane = {table}, .weight = {1}};
    table += grid->plane_size;
  }
  if (table) s->tabulated[p->channel] = channel + 1;
  const airy_vis_sky_model *sky = p->sky;
  airy_taps taps = airy_vis_sky_taps(sky, p->tile.first_channel, channel);
  s->flux = mix_of(&taps, sky->streamed ? p->input + airy_vis_sky_start(p->job, sky) : sky->planes,
                   sky->stokes * sky->sources);
}

// A beam's element on its mount, in the site's basis.
static void find_element(const airy_vis_piece *p, int64_t index, const airy_vis_block *block) {
  const airy_vis_job *job = p->job;
  const airy_vis_tuned_beam *beam = &p->model->beam[index];
  cpu_scratch *s = cpu_scratch_of(p);
  airy_vis_matrices *jones = &s->jones[index];
  const airy_vis_block *seen = block;
  airy_vis_frame frame;
  if (beam->mounting.moved) {
    frame = airy_vis_frame_of(beam->mounting, p->pointing);
    job->antenna_kernels->look_from(&frame, block, s->seen);
    job->sky_kernels->angles(NULL, NULL, reads_radians(beam), s->seen);
    seen = s->seen;
  }
  if (beam->station.elements || airy_vis_has_screen(p->model)) // which left imaginary parts
    for (int part = 1; part < AIRY_VIS_JONES; part += 2)
      memset(jones->part[part], 0, sizeof jones->part[part]);
  job->sky_kernels->jones(beam, &p->model->pattern, s->scale[index], &s->grid[index], seen, jones);
  if (beam->ideal_feeds) job->antenna_kernels->give_feeds(seen, beam->given.x_north, jones);
  if (beam->mounting.mount != AIRY_VIS_FIXED)
    job->antenna_kernels->twist(&frame, beam->mounting.least_cosine, seen, block, jones);
}

static double find_station_gain(const airy_vis_piece *p, int64_t index) {
  cpu_scratch *s = cpu_scratch_of(p);
  airy_vis_xyz centre = p->pointing.field.z;
  s->centre->count = 1;
  for (int i = 0; i < AIRY_VIS_PAD; i++) {
    s->centre->enu[0][i] = centre.x;
    s->centre->enu[1][i] = centre.y;
    s->centre->enu[2][i] = centre.z;
  }
  p->job->sky_kernels->angles(NULL, NULL, true, s->centre);
  find_element(p, index, s->centre);
  const airy_vis_row *j = (const airy_vis_row *)s->jones[index].part;
  return airy_vis_station_gain(airy_vis_load_feed(j, 0), airy_vis_load_feed(j + 4, 0));
}

static void find_jones(const airy_vis_piece *p, int64_t index) {
  const airy_vis_antenna_kernels *kernels = p->job->antenna_kernels;
  const airy_vis_tuned_beam *beam = &p->model->beam[index];
  cpu_scratch *s = cpu_scratch_of(p);
  double hz = airy_vis_piece_hz(p);
  if (beam->station.elements && !p->block) s->station_gain[index] = find_station_gain(p, index);
  find_element(p, index, block_of(p));
  if (beam->station.elements)
    kernels->add_elements(&beam->station, s->station_gain[index], hz / AIRY_VIS_LIGHT_SPEED,
                          &p->pointing.field.z, block_of(p), &s->jones[index]);
  if (!airy_vis_has_screen(p->model)) return;
  airy_vis_screen screen = airy_vis_screen_at(&p->model->ionosphere, hz);
  kernels->cross_screen(&screen, p->input + airy_vis_screen_start(p->job, p->time),
                        &p->pointing.field, &beam->antenna_m, block_of(p), &s->jones[index]);
}

int airy_vis_cpu_beams(airy_vis_piece *p, airy_err *err) {
  (void)err;
  const airy_vis_sky_kernels *kernels = p->job->sky_kernels;
  const airy_vis_model *model = p->model;
  const airy_vis_block *block = block_of(p);
  cpu_scratch *s = cpu_scratch_of(p);
  if (!p->block) tune(p);
  kernels->coherency(p->sky, model->pyuvsim_pol_angle, &s->flux, airy_vis_piece_hz(p), block,
                     s->coherency);
  for (int64_t i = 0; i < model->beams; i++) {
    if (p->group && i != p->group->left_beam && i != p->group->right_beam) continue;
    find_jones(p, i);
    kernels->weigh(&s->jones[i], (const airy_vis_row *)s->coherency, airy_vis_padded(block),
                   &s->weighted[i]);
  }
  return AIRY_OK;
}
