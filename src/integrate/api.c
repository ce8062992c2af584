// The integration functions of airy.h.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/guest.h"
#include "integrate/units.h"
#include "integrate/validity.h"
#include "run/device.h"
#include "run/driver.h"

struct airy_integrator {
  airy_ctx ctx;
  airy_integrate_job job;
  const airy_integrate_results *results;
};

// Gives the set-up a copy of its dark, with NaN where a Dectris detector has marked a pixel. Such a
// pixel of a flat is negative, and so is left out anyway.
static int judge_dark(airy_integrate_setup *setup, const airy_poni *poni, airy_pool *pool,
                      airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_detector *detector;
  int64_t pixels = airy_times(setup->rows, setup->columns);
  float *dark;
  // The model refuses what is wrong with these.
  if (setup->rows <= 0 || setup->columns <= 0 || pixels > AIRY_MOST_PIXELS ||
      airy_integrate_detector_find(poni->detector, &detector, err) ||
      detector->kind != AIRY_INTEGRATE_DETECTOR_dectris)
    goto done;
  airy_integrate_valid_values valid =
      airy_integrate_valid_in_image((airy_element){AIRY_FLOAT, 4}, (airy_marks){.dectris = true});
  ALLOC(pool, dark, pixels);
  for (int64_t i = 0; i < pixels; i++) dark[i] = airy_integrate_judge(valid, setup->dark[i]);
  setup->dark = dark;
done:
  return rc;
}

int airy_integrator_create(const airy_integrate_setup *setup, const airy_settings *settings,
                           airy_integrator **out, airy_err *err) {
  AIRY_AS_GUEST(settings ? settings->threads : 0);
  int rc;
  airy_integrator *self = calloc(1, sizeof *self);
  airy_calibration calibration = {.source = "the set-up", .poni = setup->poni};
  airy_integrate_setup judged = *setup;
  airy_pool scratch = {0};
  *out = NULL;
  HAVE_MEMORY(self);
  airy_pool *pool = &self->job.pool;
  TRY(airy_ctx_open_alone(&self->ctx,
                          settings ? settings : &(airy_settings){.precision = AIRY_SINGLE}, err));
  if (setup->poni_path) TRY(airy_poni_read(setup->poni_path, pool, &calibration, err));
  if (setup->dark) TRY(judge_dark(&judged, &calibration.poni, &scratch, err));
  TRY(airy_integrate_model_create(&self->ctx, &judged, &calibration, "a frame", pool,
                                  &self->job.model, err));
  *out = self;
  self = NULL;
done:
  airy_pool_free(&scratch);
  airy_integrator_free(self);
  return rc;
}

void airy_integrator_axes(const airy_integrator *integrator, airy_range *radial,
                          airy_range *azimuth_deg) {
  if (radial) *radial = airy_integrate_axis(&integrator->job.model, AIRY_INTEGRATE_RADIAL);
  if (azimuth_deg)
    *azimuth_deg = airy_integrate_axis(&integrator->job.model, AIRY_INTEGRATE_AZIMUTH);
}

static int copy_batch(void *integrator, int64_t unit, void *result, airy_err *err) {
  (void)err;
  const airy_integrator *self = integrator;
  airy_integrate_share batch = airy_integrate_share_of(&self->job, unit, result);
  const airy_integrate_results *from = &batch.results, *to = self->results;
  int64_t first = batch.first_row * self->job.model.weights.bins;
  size_t count = batch.rows * self->job.model.weights.bins;
#define COPY_ROWS(field) \
  if (to->field) memcpy(to->field + first, from->field, count * sizeof *to->field)
  COPY_ROWS(intensity);
  COPY_ROWS(errors);
  COPY_ROWS(sum_signal);
  COPY_ROWS(sum_normalization);
  COPY_ROWS(count);
  return AIRY_OK;
}

static int check_call(const airy_integrate_setup *setup, const airy_integrate_frames *frames,
                      const airy_integrate_results *results, airy_err *err) {
  int rc, bytes = frames->type.bytes;
  NEED(frames->count > 0 && frames->values && results->intensity, AIRY_EINPUT,
       "expected at least one frame, and room for the intensity");
  NEED((unsigned)frames->type.kind <= AIRY_FLOAT &&
           (bytes == 2 || bytes == 4 || bytes == 8 ||
            (bytes == 1 && frames->type.kind != AIRY_FLOAT)),
       AIRY_EINPUT, "the frames' type has %d bytes, expected an integer or a float", bytes);
  NEED(!results->errors || setup->errors, AIRY_EINPUT, "errors need an error model in the set-up");
  NEED(!frames->variance == (setup->errors != AIRY_ERRORS_VARIANCE), AIRY_EINPUT,
       "variances and AIRY_ERRORS_VARIANCE go together");
  if (frames->monitor)
    for (int64_t i = 0; i < frames->count; i++)
      NEED(frames->monitor[i] > 0 && isfinite(frames->monitor[i]), AIRY_EINPUT,
           "the monitor of frame %" PRId64 " is %g, expected a positive number", i,
           frames->monitor[i]);
done:
  return rc;
}

static int list_frames(const airy_integrate_setup *setup, const airy_integrate_frames *frames,
                       airy_pool *pool, airy_integrate_frame_rows *rows, airy_err *err) {
  int rc;
  airy_frame *list,
      one = {"the array", .rows = setup->rows, .columns = setup->columns, .type = frames->type};
  one.bytes = airy_frame_unpacked_bytes(&one);
  ALLOC(pool, list, frames->count);
  for (; one.index < frames->count; one.index++) {
    one.memory = (const char *)frames->values + one.index * one.bytes;
    one.monitor = frames->monitor ? frames->monitor[one.index] : 0;
    list[one.index] = one;
  }
  rows->frame = list;
done:
  return rc;
}

int airy_integrator_run(airy_integrator *integrator, const airy_integrate_frames *frames,
                        const airy_integrate_results *results, airy_err *err) {
  AIRY_AS_GUEST(integrator->ctx.settings.threads);
  int rc;
  airy_integrate_job *job = &integrator->job;
  const airy_integrate_setup *setup = &job->model.setup;
  airy_integrate_frames variances = {
      .count = frames->count, .type = {AIRY_FLOAT, 4}, .values = frames->variance};
  airy_pool pool = {0};
  airy_plan plan = {0};
  TRY(check_call(setup, frames, results, err));
  TRY(list_frames(setup, frames, &pool, &job->rows[AIRY_INTEGRATE_VALUES], err));
  if (frames->variance)
    TRY(list_frames(setup, &variances, &pool, &job->rows[AIRY_INTEGRATE_VARIANCES], err));
  job->frames = frames->count;
  integrator->results = results;
  job->keeps_sums = results->sum_signal || results->sum_normalization || results->count;
  TRY(airy_plan_make(&integrator->ctx, &airy_integrate_work, job, true, &plan, err));
  rc = airy_run(&integrator->ctx, &airy_integrate_work, job, &plan, NULL,
                &(airy_sink){.self = integrator, .write = copy_batch}, err);
done:
  airy_pool_free(&pool);
  return rc;
}

void airy_integrator_free(airy_integrator *integrator) {
  if (!integrator) return;
  airy_integrate_job_clear(&integrator->job);
  airy_device_close(&integrator->ctx);
  free(integrator);
}
