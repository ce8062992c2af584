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

static int read_keys(const airy_image_step *step, airy_pool *pool, airy_deconvolve_config *config,
                     airy_err *err) {
  int rc;
  const airy_image_op_args *args = step->args;
  TRY(airy_opt_set_presets(airy_deconvolve_options, config, err));
  for (int i = 0; step->op.keys[i].name; i++) {
    const char *text = args->texts[i];
    char *name;
    if (!text) continue;
    PRINT(pool, name, "%s", step->op.keys[i].name);
    for (char *at = name; (at = strchr(at, '_'));) *at = '-';
    if (!i && args->file)
      TRY(airy_series_name(args->file, step->pair->name, false, pool, &text, err));
    const airy_opt *option = airy_opt_find(airy_deconvolve_options, name);
    if (option->type != AIRY_OPT_FLAG || args->choice) TRY(airy_opt_set(option, config, text, err));
  }
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind) {
  int rc;
  airy_pool scratch = {0};
  airy_inputs unused = {0}; // the chain has listed the file
  airy_deconvolve_setup setup = {0};
  airy_deconvolve_config *config;
  airy_deconvolve_job *job;
  ALLOC(&scratch, config, 1);
  ALLOC(pool, job, 1);
  COPY(pool, job->series.at, step->pair, 1);
  TRY(read_keys(step, &scratch, config, err));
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
  step->paints = true;
  step->out.type = AIRY_F32;
  step->halo_ns = 4 * (double)setup.iterations;
done:
  airy_pool_free(&unused.pool);
  airy_pool_free(&scratch);
  return rc;
}

#define OPTION(name) \
  { name, AIRY_IMAGE_KEY_TEXT }

const airy_image_op airy_image_deconvolve_ops[] = {
    {"deconvolve",
     {KEY("psf", FILE, file, true, CHOICES("widefield", "gaussian")), OPTION("iterations"),
      OPTION("method"), OPTION("background"), OPTION("tv"), OPTION("edge"),
      OPTION("psf_background"), KEY("ignore_psf_voxel", CHOICE, choice, CHOICES("false", "true")),
      OPTION("NA"), OPTION("ni"), OPTION("lambda"), OPTION("size"), OPTION("nslice"),
      OPTION("sigma"), OPTION("tile"), OPTION("halo")},
     bind,
     NULL,
     AIRY_IMAGE_STAGE_DECONVOLVE,
     .run_whole = run_whole},
    {0}};
