// The deconvolver of airy.h.
#include <stdlib.h>

#include "core/guest.h"
#include "deconvolve/job.h"
#include "run/device.h"
#include "run/driver.h"

struct airy_deconvolver {
  airy_deconvolve_job job;
  airy_ctx ctx;
  airy_plan plan;
};

int airy_deconvolver_create(const airy_deconvolve_setup *setup, const airy_settings *settings,
                            airy_deconvolver **out, airy_err *err) {
  AIRY_AS_GUEST(settings ? settings->threads : 0);
  int rc;
  airy_deconvolver *d = calloc(1, sizeof *d);
  *out = NULL;
  HAVE_MEMORY(d);
  d->job.ctx = &d->ctx;
  TRY(airy_ctx_open_alone(&d->ctx, settings, err));
  TRY(airy_series_hold(&d->job.series, &setup->image, err));
  d->job.method.tallies = setup->tallies;
  TRY(airy_deconvolve_job_bind(&d->job, setup, err));
  TRY(airy_plan_make(&d->ctx, &airy_deconvolve_work, &d->job, true, &d->plan, err));
  if (d->job.stack_plans->tiles > 1 && !*setup->tile)
    airy_warn(&d->ctx.log,
              "a volume does not fit in memory_bytes; using tiles of %s, which is approximate",
              airy_size_show(d->job.stack_plans->tile).text);
  *out = d;
  d = NULL;
done:
  airy_deconvolver_free(d);
  return rc;
}

int airy_deconvolver_run(airy_deconvolver *d, const void *input, float *output, double *divergence,
                         airy_err *err) {
  AIRY_AS_GUEST(d->ctx.settings.threads);
  int rc;
  airy_deconvolve_job *job = &d->job;
  NEED(input && output && input != output, AIRY_EINPUT,
       "expected an input array, and another for the output");
  NEED(!divergence || job->method.tallies, AIRY_EINPUT,
       "the I-divergence needs `tallies` in the set-up");
  job->series.at->input.memory = (void *)input;
  job->series.at->output.memory = output;
  for (int64_t volume = 0; volume < job->volumes; volume++) job->stack_plans->means[volume] = NAN;
  for (int64_t k = 0; k < job->method.iterations; k++) job->divergence[k] = job->voxels[k] = 0;
  TRY(airy_deconvolve_find_means(job, false, err));
  TRY(airy_run(&d->ctx, &airy_deconvolve_work, job, &d->plan, NULL,
               &(airy_sink){.self = job, .write = airy_deconvolve_job_write}, err));
  if (divergence)
    for (int64_t k = 0; k < job->method.iterations; k++)
      divergence[k] = job->divergence[k] / job->voxels[k];
done:
  return rc;
}

void airy_deconvolver_free(airy_deconvolver *d) {
  if (!d) return;
  airy_deconvolve_job_clear(&d->job);
  airy_device_close(&d->ctx);
  free(d);
}
