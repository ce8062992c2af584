// A bound job on one volume at a time, for an op in a chain.
#include "deconvolve/job.h"
#include "run/driver.h"

int airy_deconvolve_job_run_one(const airy_deconvolve_job *bound, const airy_ctx *ctx,
                                int64_t volume, const airy_stack *from, int64_t source,
                                const airy_stack *to, airy_stack_writer *writer, airy_err *err) {
  int rc;
  const airy_stack_pair *all = bound->series.at;
  int64_t time = source / from->channels, channel = source % from->channels;
  airy_stack_pair pair = {
      .input = *from, .output = *to, .name = all->name, .times = &time, .channels = &channel};
  airy_deconvolve_stack_plan stack_plan = {
      .pair = &pair,
      .channels = &bound->stack_plans->channels[volume % all->output.channels],
      .means = &(double){NAN}};
  airy_deconvolve_job job = *bound;
  airy_ctx own = *ctx;
  airy_plan plan = {0};
  pair.output.times = pair.output.channels = 1;
  pair.output.form = all->output.form;
  job.series.at = &pair;
  job.stack_plans = &stack_plan;
  job.volumes = 1;
  job.writer = *writer;
  job.tiles_only_if_asked = true;
  own.device.may_move = false;
  TRY(airy_plan_make(&own, &airy_deconvolve_work, &job, true, &plan, err));
  TRY(airy_deconvolve_find_means(&job, false, err));
  rc = airy_run(&own, &airy_deconvolve_work, &job, &plan, NULL,
                &(airy_sink){.self = &job, .write = airy_deconvolve_job_write}, err);
done:
  *writer = job.writer;
  airy_worker_clear(&job.worker);
  return rc;
}

int airy_deconvolve_job_check_gpu(const airy_deconvolve_job *bound, const airy_ctx *ctx,
                                  airy_err *err) {
  airy_deconvolve_job job = *bound;
  airy_deconvolve_stack_plan stack_plan = *bound->stack_plans;
  airy_ctx own = *ctx;
  job.stack_plans = &stack_plan;
  job.tiles_only_if_asked = true;
  own.comm = airy_comm_alone(); // ranks never share a volume on GPUs
  own.device.may_move = false;
  return airy_plan_make(&own, &airy_deconvolve_work, &job, true, &(airy_plan){0}, err);
}
