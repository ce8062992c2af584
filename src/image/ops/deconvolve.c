// Deconvolution as an op. Its keys are the options of airy deconvolve, and its whole-volume op is
// that command's job for one volume, from the last store to the next.
#include <string.h>

#include "deconvolve/command/config.h"
#include "deconvolve/job.h"
#include "image/flow.h"

// The stack of just that volume.
static airy_stack stack_of(const airy_image_location *location, const airy_form *form) {
  airy_stack stack = {.times = 1, .channels = 1, .form = *form, .storage = AIRY_IN_MEMORY};
  if (location->stack) return *location->stack;
  stack.memory = (char *)location->view.buf.handle + location->view.buf.offset;
  airy_stack_pack(&stack);
  return stack;
}

static int run_whole(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  airy_stack from = stack_of(&flow->source, &step->in), to = stack_of(&flow->target, &step->out);
  double clock_s = airy_clock_s();
  from.trusted = false;
  if (!from.path) from.path = "its input";
  to.offset = airy_stack_offset(&to, flow->target.volume, 0, 0, 0);
  int rc = airy_deconvolve_job_run_one(step->deconvolution, flow->ctx, flow->volume, &from,
                                       flow->source.volume, &to, flow->writer, err);
  airy_stage_lap(&flow->ctx->stages, AIRY_IMAGE_STAGE_DECONVOLVE, &clock_s);
  return rc == AIRY_EINPUT ? airy_err_prefix(rc, err, "%s: deconvolve", step->pair->name) : rc;
}

// The op takes one PSF, and none of the options that choose the command's volumes or outputs.
static bool adapt(airy_opt *row) {
  static const char *const dropped[] = {"save-psf", "voxel", "channel", "time",  "series", "sparse",
                                        "stream",   "level", "zarr",    "chunk", "levels", NULL};
  if (!strcmp(row->name, "psf")) {
    row->type = AIRY_OPT_TEXT;
    row->offset = offsetof(airy_deconvolve_config, psfs.at);
    row->help = "one for all channels";
    row->required = true;
  }
  return airy_words_find(dropped, row->name) < 0;
}

static AIRY_IMAGE_BIND(bind) {
  int rc;
  airy_pool scratch = {0};
  airy_inputs unused = {0}; // the chain has listed the file
  airy_deconvolve_setup setup = {0};
  airy_deconvolve_config *config;
  airy_deconvolve_job *job;
  COPY(&scratch, config, step->keys, 1);
  ALLOC(pool, job, 1);
  COPY(pool, job->series.at, step->pair, 1);
  config->psfs.count = 1;
  if (!airy_image_step_has_key(step, "iterations"))
    airy_deconvolve_config_default_iterations(config);
  if (step->entry->file)
    TRY(airy_series_name(step->entry->file, step->pair->name, false, &scratch, config->psfs.at,
                         err));
  TRY(airy_deconvolve_config_read(config, &unused, &scratch, &setup, err));
  job->ctx = &(airy_ctx){.settings.threads = 1};
  job->series.count = 1;
  job->series.at->input.form = step->in;
  job->pool = *pool;
  rc = airy_deconvolve_job_bind(job, &setup, err);
  *pool = job->pool;
  job->pool = (airy_pool){0};
  job->ctx = NULL;
  step->deconvolution = job;
  step->change = job->change;
  step->paints = true;
  step->out.type = AIRY_F32;
  step->halo_ns = 4 * (double)setup.iterations;
done:
  airy_pool_free(&unused.pool);
  airy_pool_free(&scratch);
  return rc;
}

const airy_image_op airy_image_deconvolve_ops[] = {
    {.name = "deconvolve",
     .summary = "float32: Richardson-Lucy, with the bits of airy deconvolve",
     AIRY_IMAGE_KEYS(airy_deconvolve_options, airy_deconvolve_config),
     .models = airy_deconvolve_psf_models,
     .adapt = adapt,
     .bind = bind,
     .run_whole = run_whole,
     .stage = AIRY_IMAGE_STAGE_DECONVOLVE},
    {0}};
