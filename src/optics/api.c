// The optical functions of airy.h.
#include <float.h>
#include <stdlib.h>

#include "core/guest.h"
#include "num/finite.h"
#include "optics/job.h"
#include "run/device.h"
#include "run/driver.h"

struct airy_optics {
  airy_ctx ctx;
  airy_pool pool;
  airy_optics_job blank, job; // the job is read anew from the first, if its arrays need that
  bool is_loaded, is_planned;
  airy_plan plan;
  int64_t side[2]; // of the result
  double *psf;
};

static int load(airy_optics *optics, airy_err *err) {
  airy_optics_job_clear(&optics->job);
  optics->job = optics->blank;
  int rc = airy_optics_job_load(&optics->job, &optics->ctx, NULL, err);
  optics->is_loaded = !rc;
  optics->is_planned = false;
  return rc;
}

int airy_optics_create(const airy_optics_setup *setup, const airy_settings *settings,
                       airy_optics **out, airy_optics_shape *shape, airy_err *err) {
  AIRY_AS_GUEST(settings ? settings->threads : 0);
  int rc;
  airy_optics *optics = calloc(1, sizeof *optics);
  airy_optics_array *arrays;
  *out = NULL;
  HAVE_MEMORY(optics);
  NEED(setup->system && setup->arrays >= 0 && (setup->array || !setup->arrays), AIRY_EINPUT,
       "the system's text or its arrays are missing");
  TRY(airy_ctx_open_alone(&optics->ctx, settings, err));
  COPY(&optics->pool, arrays, setup->array, setup->arrays);
  for (int64_t i = 0; i < setup->arrays; i++)
    PRINT(&optics->pool, arrays[i].name, "%s", arrays[i].name ? arrays[i].name : "");
  optics->blank = (airy_optics_job){.arrays = arrays,
                                    .array_count = setup->arrays,
                                    .runs_again = true,
                                    .style.on_gpu = optics->ctx.device.gpu};
  TRY(airy_yaml_from_text(setup->system, "system", &optics->pool, &optics->blank.root, err));
  TRY(load(optics, err));
  if (shape)
    *shape = (airy_optics_shape){.points = optics->job.sweep.points,
                                 .height = airy_optics_result_side(&optics->job, 1),
                                 .width = airy_optics_result_side(&optics->job, 0),
                                 .pixel = airy_optics_result_pixel(&optics->job)};
  for (int a = 0; a < 2; a++) optics->side[a] = airy_optics_result_side(&optics->job, a);
  *out = optics;
  optics = NULL;
done:
  airy_optics_free(optics);
  return rc;
}

static int copy_psf(void *self, int64_t point, void *given, airy_err *err) {
  const airy_optics *optics = self;
  const airy_optics_sheet *sheet = optics->job.sample.sheet;
  int64_t count = optics->side[0] * optics->side[1];
  double *out = optics->psf + point * count;
  const double *psf = airy_optics_result(&optics->job, given);
  if (!airy_doubles_within(psf, airy_optics_window_area(&sheet->window), DBL_MAX))
    return FAILURE(AIRY_ERUN, "the result overflows; scale the maps down, or use double precision");
  if (sheet->binning == 1) {
    memcpy(out, psf, count * sizeof *psf);
  } else {
    memset(out, 0, count * sizeof *psf);
    airy_optics_bin(&optics->job, psf, sheet->binning, out);
  }
  return AIRY_OK;
}

int airy_optics_propagate(airy_optics *optics, double *psf, airy_err *err) {
  AIRY_AS_GUEST(optics->ctx.settings.threads);
  int rc;
  NEED(psf, AIRY_EINPUT, "expected room for the result");
  if (!optics->is_loaded || (optics->blank.array_count && !airy_optics_job_renew(&optics->job)))
    TRY(load(optics, err));
  NEED(optics->side[0] == airy_optics_result_side(&optics->job, 0) &&
           optics->side[1] == airy_optics_result_side(&optics->job, 1),
       AIRY_EINPUT, "a file has changed the result's shape");
  optics->psf = psf;
  if (!optics->is_planned)
    TRY(airy_plan_make(&optics->ctx, &airy_optics_work, &optics->job, true, &optics->plan, err));
  optics->is_planned = true;
  rc = airy_run(&optics->ctx, &airy_optics_work, &optics->job, &optics->plan, NULL,
                &(airy_sink){.self = optics, .write = copy_psf}, err);
  if (rc) airy_worker_clear(&optics->job.worker);
done:
  return rc;
}

void airy_optics_free(airy_optics *optics) {
  if (!optics) return;
  airy_optics_job_clear(&optics->job);
  airy_device_close(&optics->ctx);
  airy_pool_free(&optics->pool);
  free(optics);
}
