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

static const int64_t real = sizeof(double);

static void find_sky_sizes(const airy_vis_sky_model *sky, int64_t bytes[AIRY_VIS_SKY_BUFFERS]) {
  bytes[AIRY_VIS_ON_XYZ] = 3 * sky->sources * real;
  bytes[AIRY_VIS_ON_SKY_PLANES] = sky->plane_count * sky->stokes * sky->sources * real;
  bytes[AIRY_VIS_ON_SPECTRA] = airy_vis_spectra_rows(sky) * sky->sources * real;
  bytes[AIRY_VIS_ON_SHAPES] = sky->shapes ? AIRY_VIS_SHAPE_ROWS * sky->sources * real : 0;
}

static void find_scheme_sizes(const airy_vis_model *model, const airy_vis_scheme *scheme,
                              int64_t bytes[AIRY_VIS_SCHEME_BUFFERS]) {
  static const int64_t term_bytes[AIRY_VIS_SCHEMES] = {
      [AIRY_VIS_BY_BASELINE] = sizeof(airy_vis_gpu_term), [AIRY_VIS_DIRECT] = sizeof *scheme->term};
  bytes[AIRY_VIS_ON_POSITIONS] = 3 * scheme->slots * real;
  bytes[AIRY_VIS_ON_BEAM_OF] = scheme->slots * (int64_t)sizeof(int32_t);
  bytes[AIRY_VIS_ON_TERMS] = scheme->terms * term_bytes[scheme->kind];
  bytes[AIRY_VIS_ON_READINGS] =
      scheme->slots ? model->baselines * model->products * (int64_t)sizeof(int64_t) : 0;
}

static int64_t plane_reals(const airy_vis_model *model, int64_t beam) {
  const airy_vis_beam_grid *grid = &model->beam[beam].grid;
  return airy_vis_repeats_planes(model, beam) ? 0 : grid->plane_count * grid->plane_size;
}

static void find_sizes(const airy_vis_job *job, int64_t bytes[AIRY_VIS_ON_BUFFERS]) {
  const airy_vis_model *model = &job->model;
  bytes[AIRY_VIS_ON_BEAMS] = model->beams * (int64_t)sizeof(airy_vis_gpu_beam);
  bytes[AIRY_VIS_ON_BEAM_CHANNELS] =
      airy_times(model->channels * model->beams, sizeof(airy_vis_gpu_channel));
  bytes[AIRY_VIS_ON_BEAM_PLANES] = 0;
  for (int64_t i = 0; i < model->beams; i++)
    bytes[AIRY_VIS_ON_BEAM_PLANES] +=
        (plane_reals(model, i) + model->beam[i].station.elements * AIRY_VIS_ELEMENT_REALS) * real;
  bytes[AIRY_VIS_ON_PATTERN] = model->pattern.count * real;
  bool nufft = airy_vis_uses_nufft(job);
  bytes[AIRY_VIS_ON_FOOTPRINT] = nufft ? job->scheme.terms * 3 * real : 0;
  bytes[AIRY_VIS_ON_TAPS] = nufft ? 2 * (int64_t)sizeof(airy_kaiser_taps) : 0;
}

static void note(airy_plan *plan, const int64_t *bytes, int count) {
  airy_plan_note_buffers(plan, bytes, count);
  for (int i = 0; i < count; i++) plan->device_bytes += bytes[i];
}

void airy_vis_resident_measure(const airy_vis_job *job, airy_plan *plan) {
  int64_t bytes[AIRY_VIS_ON_BUFFERS], of_scheme[AIRY_VIS_SCHEME_BUFFERS],
      of_sky[AIRY_VIS_SKY_BUFFERS];
  plan->device_bytes = 0;
  find_sizes(job, bytes);
  note(plan, bytes, AIRY_VIS_ON_BUFFERS);
  for (int direct = 0; direct < 2; direct++) {
    find_scheme_sizes(&job->model, direct ? &job->direct : &job->scheme, of_scheme);
    note(plan, of_scheme, AIRY_VIS_SCHEME_BUFFERS);
  }
  for (int64_t i = 0; i < job->model.skies; i++) {
    find_sky_sizes(&job->model.sky[i], of_sky);
    note(plan, of_sky, AIRY_VIS_SKY_BUFFERS);
  }
}

typedef struct {
  const airy_vis_job *job;
  airy_stream *stream;
  airy_pool pool; // lasts until the stream is synced
} sender;

// Makes a buffer, and fills it from `count` arrays of equal size.
static int send(const sender *s, int64_t bytes, const void *const *parts, int count, airy_buf *buf,
                airy_err *err) {
  int rc;
  TRY(airy_gpu_alloc(s->stream, bytes, buf, err));
  for (int i = 0; i < count; i++)
    TRY(airy_gpu_upload(s->stream, airy_buf_at(*buf, i * (bytes / count)), parts[i], bytes / count,
                        err));
done:
  return rc;
}

static int send_one(const sender *s, int64_t bytes, const void *data, airy_buf *buf,
                    airy_err *err) {
  return send(s, bytes, &data, 1, buf, err);
}

static int send_sky(const sender *s, const airy_vis_sky_model *sky, airy_buf *buf, airy_err *err) {
  int rc;
  int64_t bytes[AIRY_VIS_SKY_BUFFERS];
  const void *data[AIRY_VIS_SKY_BUFFERS] = {[AIRY_VIS_ON_SKY_PLANES] = sky->planes,
                                            [AIRY_VIS_ON_SPECTRA] = sky->spectra,
                                            [AIRY_VIS_ON_SHAPES] = sky->shapes};
  find_sky_sizes(sky, bytes);
  TRY(send(s, bytes[AIRY_VIS_ON_XYZ], (const void *[]){sky->xyz[0], sky->xyz[1], sky->xyz[2]}, 3,
           &buf[AIRY_VIS_ON_XYZ], err));
  for (int i = 0; i < AIRY_VIS_SKY_BUFFERS; i++)
    if (i != AIRY_VIS_ON_XYZ) TRY(send_one(s, bytes[i], data[i], &buf[i], err));
done:
  return rc;
}

static airy_vis_gpu_beam gpu_beam_of(const airy_vis_tuned_beam *beam, int64_t first_element) {
  const airy_vis_beam_grid *grid = &beam->grid;
  return (airy_vis_gpu_beam){
      .formula = beam->analytic ? beam->analytic->formula : AIRY_VIS_NO_FORMULA,
      .x_north = beam->given.x_north,
      .terms = grid->plane_size,
      .nside = grid->nside,
      .ludwig_basis = grid->ludwig_basis,
      .width = beam->given.across_sky == AIRY_CUBIC ? 4 : 2,
      .zenith = grid->zenith,
      .azimuth = grid->azimuth,
      .wrap_rad = grid->wrap_rad,
      .ideal_feeds = beam->ideal_feeds,
      .mounting = beam->mounting,
      .elements = beam->station.elements,
      .first_element = first_element,
      .antenna_m = beam->antenna_m};
}

static int send_beams(sender *s, const int64_t *bytes, airy_buf *buf, airy_err *err) {
  int rc;
  const airy_vis_model *model = &s->job->model;
  airy_vis_gpu_beam *beams;
  airy_vis_gpu_channel *channels;
  airy_buf *planes = &buf[AIRY_VIS_ON_BEAM_PLANES];
  ALLOC(&s->pool, beams, model->beams);
  ALLOC(&s->pool, channels, model->channels * model->beams);
  TRY(airy_gpu_alloc(s->stream, bytes[AIRY_VIS_ON_BEAM_PLANES], planes, err));
  for (int64_t i = 0, first = 0, next = 0; i < model->beams; i++) {
    const airy_vis_tuned_beam *beam = &model->beam[i];
    const airy_vis_beam_grid *grid = &beam->grid;
    int64_t size = plane_reals(model, i);
    int64_t element_reals = beam->station.elements * AIRY_VIS_ELEMENT_REALS;
    if (size) first = next;
    beams[i] = gpu_beam_of(beam, next + size);
    for (int64_t c = 0; c < model->channels; c++)
      channels[c * model->beams + i] =
          airy_vis_channel_of(grid->taps ? &grid->taps[c] : &(airy_taps){0}, first,
                              grid->plane_size, airy_vis_beam_scale(beam, model->frequency_hz[c]));
    TRY(airy_gpu_upload(s->stream, airy_buf_at(*planes, next * real), grid->planes, size * real,
                        err));
    TRY(airy_gpu_upload(s->stream, airy_buf_at(*planes, (next + size) * real),
                        beam->station.element, element_reals * real, err));
    next += size + element_reals;
  }
  const void *data[AIRY_VIS_ON_BUFFERS] = {[AIRY_VIS_ON_BEAMS] = beams,
                                           [AIRY_VIS_ON_BEAM_CHANNELS] = channels,
                                           [AIRY_VIS_ON_PATTERN] = model->pattern.coefficients,
                                           [AIRY_VIS_ON_FOOTPRINT] = s->job->nufft.footprint.term,
                                           [AIRY_VIS_ON_TAPS] = s->job->nufft.taps};
  for (int i = 0; i < AIRY_VIS_ON_BUFFERS; i++)
    if (i != AIRY_VIS_ON_BEAM_PLANES) TRY(send_one(s, bytes[i], data[i], &buf[i], err));
done:
  return rc;
}

static int send_scheme(sender *s, const airy_vis_scheme *scheme, airy_buf *buf, airy_err *err) {
  int rc;
  const airy_vis_model *model = &s->job->model;
  airy_vis_gpu_term *terms = NULL;
  int64_t *readings, bytes[AIRY_VIS_SCHEME_BUFFERS];
  if (!scheme->slots) return AIRY_OK;
  find_scheme_sizes(model, scheme, bytes);
  ALLOC(&s->pool, readings, model->baselines * model->products);
  if (scheme->kind == AIRY_VIS_BY_BASELINE) {
    ALLOC(&s->pool, terms, scheme->terms);
    for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++)
      for (int64_t i = 0, t = g->first_term; i < g->terms; i++, t++)
        terms[t] = (airy_vis_gpu_term){.pairing = airy_vis_pairing_of(g),
                                       .one = scheme->term[t][0],
                                       .two = scheme->term[t][1],
                                       .sum = g->sums / 2 + i * g->fields.fields};
  }
  for (int64_t b = 0; b < model->baselines; b++) {
    airy_vis_reading r = airy_vis_reading_of(model, scheme, scheme->lookup[b]);
    for (int i = 0; i < model->products; i++)
      readings[b * model->products + i] =
          (scheme->lookup[b].sum + r.re[i]) / 2 * 4 + (r.vanishes[i] ? 3 : (int64_t)r.sign[i] + 1);
  }
  TRY(send(s, bytes[AIRY_VIS_ON_POSITIONS],
           (const void *[]){scheme->position_m[0], scheme->position_m[1], scheme->position_m[2]}, 3,
           &buf[AIRY_VIS_ON_POSITIONS], err));
  const void *data[AIRY_VIS_SCHEME_BUFFERS] = {
      [AIRY_VIS_ON_BEAM_OF] = scheme->beam_of,
      [AIRY_VIS_ON_TERMS] = terms ? (const void *)terms : scheme->term,
      [AIRY_VIS_ON_READINGS] = readings};
  for (int i = 0; i < AIRY_VIS_SCHEME_BUFFERS; i++)
    if (i != AIRY_VIS_ON_POSITIONS) TRY(send_one(s, bytes[i], data[i], &buf[i], err));
done:
  return rc;
}

int airy_vis_resident_create(const airy_vis_job *job, airy_gpu *gpu, airy_vis_resident **out,
                             airy_err *err) {
  int rc;
  const airy_vis_model *model = &job->model;
  airy_vis_resident *resident = *out =
      calloc(1, sizeof *resident + model->skies * sizeof *resident->sky);
  sender s = {.job = job};
  int64_t bytes[AIRY_VIS_ON_BUFFERS];
  HAVE_MEMORY(resident);
  TRY(airy_stream_create(gpu, &resident->stream, err));
  s.stream = resident->stream;
  for (int64_t i = 0; i < model->skies; i++)
    TRY(send_sky(&s, &model->sky[i], resident->sky[i], err));
  find_sizes(job, bytes);
  TRY(send_beams(&s, bytes, resident->buf, err));
  TRY(send_scheme(&s, &job->scheme, resident->scheme, err));
  TRY(send_scheme(&s, &job->direct, resident->direct, err));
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
