#include "vis/gpu/resident.h"

#include <stdlib.h>

#include "core/base.h"
#include "gpu/kernels/vis/beams.h"

airy_vis_gpu_pairing airy_vis_pairing_of(const airy_vis_group *group) {
  airy_vis_gpu_pairing pairing = {.left_beam = group->left_beam,
                                  .right_beam = group->right_beam,
                                  .fields = group->fields.fields,
                                  .products = 0};
  for (int i = 0; i < group->fields.fields; i++)
    pairing.products |= group->fields.field[i].product << 2 * i;
  return pairing;
}

airy_vis_gpu_channel airy_vis_channel_of(const airy_taps *taps, int64_t first, int64_t plane_size,
                                         double scale) {
  airy_vis_gpu_channel channel = {.taps = taps->count, .scale = scale};
  for (int i = 0; i < taps->count; i++) {
    channel.start[i] = first + taps->index[i] * plane_size;
    channel.weight[i] = taps->weight[i];
  }
  return channel;
}

static void find_sizes(const airy_vis_job *job, int64_t bytes[AIRY_VIS_ON_BUFFERS]) {
  const airy_vis_model *model = &job->model;
  const airy_vis_sky_model *sky = &model->sky;
  const int64_t real = sizeof(double);
  bytes[AIRY_VIS_ON_XYZ] = 3 * sky->sources * real;
  bytes[AIRY_VIS_ON_SKY_PLANES] = sky->plane_count * sky->stokes * sky->sources * real;
  bytes[AIRY_VIS_ON_POWER_LAW] = sky->spectral_index ? 2 * sky->sources * real : 0;
  bytes[AIRY_VIS_ON_BEAMS] = model->beams * (int64_t)sizeof(airy_vis_gpu_beam);
  bytes[AIRY_VIS_ON_BEAM_CHANNELS] =
      airy_times(model->channels * model->beams, sizeof(airy_vis_gpu_channel));
  bytes[AIRY_VIS_ON_BEAM_PLANES] = 0;
  for (const airy_vis_tuned_beam *beam = model->beam; beam < model->beam + model->beams; beam++)
    bytes[AIRY_VIS_ON_BEAM_PLANES] += beam->grid.plane_count * beam->grid.plane_size * real;
  bytes[AIRY_VIS_ON_PATTERN] = model->pattern.count * real;
  bytes[AIRY_VIS_ON_POSITIONS] = 3 * job->scheme.slots * real;
  bytes[AIRY_VIS_ON_BEAM_OF] = job->scheme.slots * (int64_t)sizeof(int32_t);
  bool nufft = airy_vis_uses_nufft(job);
  bytes[AIRY_VIS_ON_TERMS] = nufft ? 0 : job->scheme.terms * (int64_t)sizeof(airy_vis_gpu_term);
  bytes[AIRY_VIS_ON_FOOTPRINT] = nufft ? job->scheme.terms * 3 * real : 0;
  bytes[AIRY_VIS_ON_TAPS] = nufft ? 2 * (int64_t)sizeof(airy_kaiser_taps) : 0;
  bytes[AIRY_VIS_ON_READINGS] = model->baselines * model->products * (int64_t)sizeof(int64_t);
}

void airy_vis_resident_measure(const airy_vis_job *job, airy_plan *plan) {
  int64_t bytes[AIRY_VIS_ON_BUFFERS];
  find_sizes(job, bytes);
  airy_plan_note_buffers(plan, bytes, AIRY_VIS_ON_BUFFERS);
  plan->device_bytes = 0;
  for (int i = 0; i < AIRY_VIS_ON_BUFFERS; i++) plan->device_bytes += bytes[i];
}

typedef struct {
  const airy_vis_job *job;
  airy_vis_resident *resident;
  int64_t bytes[AIRY_VIS_ON_BUFFERS];
  airy_pool pool; // lasts until the stream is synced
} sender;

// Fills a buffer from `count` arrays of equal size.
static int send(const sender *s, int which, const void *const *parts, int count, airy_err *err) {
  int rc = AIRY_OK;
  int64_t bytes = s->bytes[which] / count;
  for (int i = 0; i < count; i++)
    TRY(airy_gpu_upload(s->resident->stream, airy_buf_at(s->resident->buf[which], i * bytes),
                        parts[i], bytes, err));
done:
  return rc;
}

static int send_one(const sender *s, int which, const void *data, airy_err *err) {
  return send(s, which, &data, 1, err);
}

static int send_beams(sender *s, airy_err *err) {
  int rc;
  const airy_vis_model *model = &s->job->model;
  airy_vis_gpu_beam *beams;
  airy_vis_gpu_channel *channels;
  ALLOC(&s->pool, beams, model->beams);
  ALLOC(&s->pool, channels, model->channels * model->beams);
  for (int64_t i = 0, first = 0; i < model->beams; i++) {
    const airy_vis_tuned_beam *beam = &model->beam[i];
    const airy_vis_beam_grid *grid = &beam->grid;
    beams[i] = (airy_vis_gpu_beam){
        .formula = beam->analytic ? beam->analytic->formula : AIRY_VIS_NO_FORMULA,
        .x_north = beam->given.x_north,
        .terms = grid->plane_size,
        .nside = grid->nside,
        .ludwig_basis = grid->ludwig_basis,
        .width = beam->given.across_sky == AIRY_CUBIC ? 4 : 2,
        .zenith = grid->zenith,
        .azimuth = grid->azimuth,
        .wrap_rad = grid->wrap_rad};
    for (int64_t c = 0; c < model->channels; c++)
      channels[c * model->beams + i] =
          airy_vis_channel_of(grid->taps ? &grid->taps[c] : &(airy_taps){0}, first,
                              grid->plane_size, airy_vis_beam_scale(beam, model->frequency_hz[c]));
    int64_t size = grid->plane_count * grid->plane_size;
    TRY(airy_gpu_upload(s->resident->stream,
                        airy_buf_at(s->resident->buf[AIRY_VIS_ON_BEAM_PLANES], first * 8),
                        grid->planes, size * 8, err));
    first += size;
  }
  TRY(send_one(s, AIRY_VIS_ON_BEAMS, beams, err));
  TRY(send_one(s, AIRY_VIS_ON_BEAM_CHANNELS, channels, err));
  TRY(send_one(s, AIRY_VIS_ON_PATTERN, model->pattern.coefficients, err));
done:
  return rc;
}

static int send_scheme(sender *s, airy_err *err) {
  int rc;
  const airy_vis_model *model = &s->job->model;
  const airy_vis_scheme *scheme = &s->job->scheme;
  airy_vis_gpu_term *terms;
  int64_t *readings;
  ALLOC(&s->pool, terms, scheme->terms);
  ALLOC(&s->pool, readings, model->baselines * model->products);
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
    for (int64_t i = 0, t = g->first_term; i < g->terms; i++, t++)
      terms[t] = (airy_vis_gpu_term){.pairing = airy_vis_pairing_of(g),
                                     .one = scheme->term[t][0],
                                     .two = scheme->term[t][1],
                                     .sum = g->sums / 2 + i * g->fields.fields};
  for (int64_t b = 0; b < model->baselines; b++) {
    airy_vis_reading r = airy_vis_reading_of(model, scheme, scheme->lookup[b]);
    for (int i = 0; i < model->products; i++)
      readings[b * model->products + i] =
          (scheme->lookup[b].sum + r.re[i]) / 2 * 4 + (int64_t)r.sign[i] + 1;
  }
  TRY(send(s, AIRY_VIS_ON_POSITIONS,
           (const void *[]){scheme->position_m[0], scheme->position_m[1], scheme->position_m[2]}, 3,
           err));
  TRY(send_one(s, AIRY_VIS_ON_BEAM_OF, scheme->beam_of, err));
  TRY(send_one(s, AIRY_VIS_ON_TERMS, terms, err));
  TRY(send_one(s, AIRY_VIS_ON_FOOTPRINT, s->job->nufft.footprint.term, err));
  TRY(send_one(s, AIRY_VIS_ON_TAPS, s->job->nufft.taps, err));
  TRY(send_one(s, AIRY_VIS_ON_READINGS, readings, err));
done:
  return rc;
}

int airy_vis_resident_create(const airy_vis_job *job, airy_gpu *gpu, airy_vis_resident **out,
                             airy_err *err) {
  int rc;
  const airy_vis_sky_model *sky = &job->model.sky;
  airy_vis_resident *resident = *out = calloc(1, sizeof *resident);
  sender s = {.job = job, .resident = resident};
  HAVE_MEMORY(resident);
  find_sizes(job, s.bytes);
  TRY(airy_stream_create(gpu, &resident->stream, err));
  for (int i = 0; i < AIRY_VIS_ON_BUFFERS; i++)
    TRY(airy_gpu_alloc(resident->stream, s.bytes[i], &resident->buf[i], err));
  TRY(send(&s, AIRY_VIS_ON_XYZ, (const void *[]){sky->xyz[0], sky->xyz[1], sky->xyz[2]}, 3, err));
  TRY(send(&s, AIRY_VIS_ON_POWER_LAW, (const void *[]){sky->spectral_index, sky->log_reference_hz},
           2, err));
  TRY(send_one(&s, AIRY_VIS_ON_SKY_PLANES, sky->planes, err));
  TRY(send_beams(&s, err));
  TRY(send_scheme(&s, err));
  TRY(airy_stream_sync(resident->stream, err));
done:
  if (rc && resident && resident->stream) airy_stream_sync(resident->stream, &(airy_err){""});
  airy_pool_free(&s.pool);
  return rc;
}

void airy_vis_resident_free(airy_vis_resident *resident) {
  if (resident) airy_stream_free(resident->stream);
  free(resident);
}
