#include "deconvolve/command/command.h"

#include <stdlib.h>

#include "deconvolve/command/bench.h"
#include "deconvolve/command/task.h"
#include "volume/projection.h"

static int start(const airy_ctx *ctx, void **self, airy_err *err) {
  airy_deconvolve_task *task = *self = calloc(1, sizeof *task);
  if (!task) return OUT_OF_MEMORY;
  task->job.ctx = ctx;
  return AIRY_OK;
}

static int check_usage(const airy_ctx *ctx, const airy_deconvolve_config *config, airy_err *err) {
  int rc;
  TRY(airy_target_check_ending("--save-psf", config->save_psf, airy_stack_file_extensions, err));
  NEED(!config->halo || config->stacks.tile || ctx->settings.memory_bytes, AIRY_EINPUT,
       "--halo applies only to tiles; pass --tile or --memory");
  NEED(!config->streams || ctx->device.gpu || ctx->device.may_move, AIRY_EINPUT,
       "--stream applies only to a GPU");
done:
  return rc;
}

static int read_own(const airy_ctx *ctx, const airy_request *request, airy_inputs *inputs,
                    void **self, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_deconvolve_config *config = request->config;
  airy_deconvolve_setup setup = {0};
  TRY(start(ctx, self, err));
  airy_deconvolve_task *task = *self;
  airy_deconvolve_job *job = &task->job;
  task->tile_option = &config->stacks.tile;
  job->method.tallies = request->reports;
  if (!airy_request_gives(request, "iterations")) airy_deconvolve_config_default_iterations(config);
  TRY(check_usage(ctx, config, err));
  TRY(airy_series_read(&job->series, request, inputs, err));
  TRY(airy_deconvolve_config_read(config, inputs, &pool, &setup, err));
  TRY(airy_deconvolve_job_bind(job, &setup, err));
  if (job->change) airy_inputs_note_change(inputs, job->change);
  TRY(airy_series_settle(&job->series, inputs, &ctx->log, err));
  if (request->output && config->save_psf)
    rc = airy_deconvolve_task_list_psfs(task, config->save_psf, request->targets, err);
done:
  airy_pool_free(&pool);
  return rc;
}

// A NaN is refused before hours of work, not after them.
static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  int rc = airy_lockstep_meet(&inputs->step, read_own(ctx, request, inputs, job, err), err);
  if (!rc) rc = airy_inputs_compare_ranks(inputs, err); // the ranks must have one shape
  return rc ? rc : airy_deconvolve_find_means(*job, true, err);
}

static int make_bench_job(airy_ctx *ctx, const void *config, void **job, airy_err *err) {
  int rc = start(ctx, job, err);
  return airy_agree(ctx->comm, rc ? rc : airy_deconvolve_make_bench(config, *job, err), err);
}

static void free_job(void *task) {
  if (task) airy_deconvolve_job_clear(task);
  free(task);
}

static const airy_deconvolve_stack_plan *first_in_tiles(const airy_deconvolve_job *job) {
  for (int64_t i = 0; i < job->series.count; i++)
    if (job->stack_plans[i].tiles > 1) return &job->stack_plans[i];
  return NULL;
}

// Tiles change the result, so those that --memory chose are told and recorded.
static int settle(void *self, const airy_ctx *ctx, airy_err *err) {
  airy_deconvolve_task *task = self;
  const airy_deconvolve_stack_plan *stack_plan = first_in_tiles(&task->job);
  if (stack_plan) task->tile = airy_size_show(stack_plan->tile);
  if (!task->tile_option)
    return airy_deconvolve_find_means(&task->job, false, err); // a benchmark opens no files
  if (!stack_plan || *task->job.series.tile) return AIRY_OK;
  *task->tile_option = task->tile.text;
  for (; stack_plan < task->job.stack_plans + task->job.series.count; stack_plan++)
    if (stack_plan->tiles > 1)
      airy_warn(&ctx->log,
                "a volume of %s does not fit in --memory; using --tile %s, which is approximate; "
                "leave --memory out to keep it whole",
                stack_plan->pair->name, airy_size_show(stack_plan->tile).text);
  return AIRY_OK;
}

static void describe(const void *self, airy_facts *facts) {
  const airy_deconvolve_task *task = self;
  const airy_deconvolve_job *job = &task->job;
  const airy_deconvolve_method *method = &job->method;
  const airy_deconvolve_psf *psf = job->stack_plans->channels->psf;
  airy_series_describe(&job->series, facts);
  ADD_FACTS(facts, {"psf_planes", .number = (double)airy_deconvolve_psf_side(psf, AXIS_Z)},
            {"psf_rows", .number = (double)airy_deconvolve_psf_side(psf, AXIS_Y)},
            {"psf_columns", .number = (double)airy_deconvolve_psf_side(psf, AXIS_X)},
            {"padded_voxels", .number = (double)airy_voxels(job->needs.length)},
            {"iterations", .number = (double)method->iterations},
            {"split", .text = method->ranks > 1           ? "slabs"
                              : job->units > job->volumes ? "tiles"
                                                          : "volumes"});
  if (job->units > job->volumes) ADD_FACTS(facts, {"tile", .text = task->tile.text});
  if (method->gpu)
    ADD_FACTS(facts, {"transfers", .text = method->streamed ? "streamed" : "resident"},
              {"device_volume_bytes", .number = (double)job->needs.device_bytes});
  if (!task->gathered) return;
  ADD_FACTS(facts, {"resumed_from",
                    .number = (double)(job->units * method->iterations - job->iterations_run)});
  if (method->tallies)
    ADD_FACTS(facts,
              {"i_divergence", .number = (double)method->iterations, .list = job->divergence});
}

static airy_phrase summarise(const void *self) {
  const airy_deconvolve_job *job = self;
  return airy_text_print("%s of %s, %s", airy_text_count(job->volumes, "volume").text,
                         airy_size_show(job->series.at->output.form.size).text,
                         airy_text_count(job->method.iterations, "iteration").text);
}

static int plot(const void *self, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_stack_pair *pair = ((const airy_deconvolve_job *)self)->series.at;
  airy_pool pool = {0};
  airy_stack result;
  airy_picture pictures[] = {
      {{"Before: maximum projection of the first volume", .colour = "counts"}},
      {{"After", .colour = "counts"}}};
  TRY(airy_stack_open(output, (airy_stack_choice){-1}, &pool, &result, err));
  TRY(airy_stack_project(&pair->input, airy_pair_source(pair, 0), &pool, pictures, err));
  TRY(airy_stack_project(&result, 0, &pool, pictures + 1, err));
  rc = airy_plot_pictures(png, pictures, COUNT_OF(pictures), err);
done:
  airy_pool_free(&pool);
  return rc;
}

const airy_command airy_deconvolve_command = {
    .name = "deconvolve",
    .summary = "remove the blur of a known PSF from microscope stacks, by Richardson-Lucy",
    .input = "STACK...",
    .example =
        "inputs/deconvolve/cell.tif --psf inputs/deconvolve/bead.tif --psf-background auto "
        "--background 100 -o sharp.tif",
    .many_inputs = true,
    .precision = AIRY_SINGLE,
    .options = airy_deconvolve_options,
    .bench_options = airy_deconvolve_bench_options,
    .config_bytes = sizeof(airy_deconvolve_config),
    .work = &airy_deconvolve_work,
    .format = &airy_deconvolve_format,
    .writes_bytes_only = true,
    .name_output = airy_series_first_output,
    .read = read_job,
    .make_bench = make_bench_job,
    .settle = settle,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .plot = plot};
