// The visibility functions of airy.h.
#include <stdlib.h>
#include <string.h>

#include "core/guest.h"
#include "run/device.h"
#include "run/driver.h"
#include "vis/checks.h"
#include "vis/job.h"

struct airy_vis {
  airy_ctx ctx;
  airy_vis_job job;
  double *out_jy;
};

int airy_vis_create(const airy_vis_setup *setup, const airy_settings *settings, airy_vis **out,
                    airy_err *err) {
  AIRY_AS_GUEST(settings ? settings->threads : 0);
  int rc;
  airy_vis *vis = calloc(1, sizeof *vis);
  *out = NULL;
  HAVE_MEMORY(vis);
  TRY(airy_ctx_open_alone(&vis->ctx, settings, err));
  TRY(airy_vis_model_from_setup(setup, vis->ctx.settings.threads, &vis->ctx.log, &vis->job.pool,
                                &vis->job.model, err));
  *out = vis;
  vis = NULL;
done:
  airy_vis_free(vis);
  return rc;
}

static int copy_tile(void *self, int64_t unit, void *result, airy_err *err) {
  (void)err;
  const airy_vis *vis = self;
  const airy_vis_model *model = &vis->job.model;
  airy_vis_tile tile = airy_vis_tile_of(&vis->job, unit);
  int64_t reals = INT64_C(2) * model->products, width = tile.channels * reals;
  double *out = vis->out_jy + airy_vis_tile_reals(model, tile.first_time, model->channels) +
                tile.first_channel * reals;
  for (int64_t row = 0; row < tile.times * model->baselines; row++)
    memcpy(out + row * model->channels * reals, (double *)result + row * width,
           width * sizeof *out);
  return AIRY_OK;
}

int airy_vis_simulate(airy_vis *vis, int64_t times, const double *utc_jd, double *out_jy,
                      airy_err *err) {
  AIRY_AS_GUEST(vis->ctx.settings.threads);
  int rc;
  airy_plan plan = {0};
  NEED(times > 0 && utc_jd && out_jy, AIRY_EINPUT,
       "expected at least one time, and room for the result");
  TRY(airy_vis_site_check_times(&vis->job.model.site, utc_jd, times, &vis->ctx.log, err));
  airy_vis_warn_of_empty_sky(&vis->job.model, utc_jd, times, &vis->ctx.log);
  vis->job.times = times;
  vis->job.utc_jd = utc_jd;
  vis->out_jy = out_jy;
  TRY(airy_plan_make(&vis->ctx, &airy_vis_work, &vis->job, true, &plan, err));
  rc = airy_run(&vis->ctx, &airy_vis_work, &vis->job, &plan, NULL,
                &(airy_sink){.self = vis, .write = copy_tile}, err);
done:
  return rc;
}

void airy_vis_free(airy_vis *vis) {
  if (!vis) return;
  airy_vis_job_clear(&vis->job);
  airy_device_close(&vis->ctx);
  free(vis);
}
