#include "integrate/command/command.h"

#include <inttypes.h>
#include <stdlib.h>

#include "integrate/command/output/output.h"

static int start(const airy_ctx *ctx, void **job, airy_err *err) {
  int rc;
  airy_integrate_reduction *r = *job = calloc(1, sizeof *r);
  HAVE_MEMORY(r);
  r->log = ctx->log;
done:
  return rc;
}

static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  int rc = start(ctx, job, err);
  if (!rc) rc = airy_integrate_reduction_read(ctx, request, inputs, *job, err);
  return airy_lockstep_meet(&inputs->step, rc, err);
}

static int make_bench_job(airy_ctx *ctx, const void *config, void **job, airy_err *err) {
  int rc = start(ctx, job, err);
  return airy_agree(ctx->comm, rc ? rc : airy_integrate_make_bench(ctx, config, *job, err), err);
}

static void clear_detector(airy_integrate_job *job, airy_frames *sources) {
  airy_frames_clear(&sources[AIRY_INTEGRATE_VALUES]);
  airy_frames_clear(&sources[AIRY_INTEGRATE_VARIANCES]);
  airy_integrate_job_clear(job);
}

static void free_job(void *job) {
  airy_integrate_reduction *r = job;
  if (!job) return;
  for (int64_t i = 0; i < r->further_count; i++)
    clear_detector(&r->further[i].job, r->further[i].sources);
  clear_detector(&r->job, r->sources);
  free(job);
}

static void describe(const void *job, airy_facts *facts) {
  const airy_integrate_reduction *r = job;
  const airy_integrate_model *model = &r->job.model;
  ADD_FACTS(facts, {"frames", .number = (double)r->job.frames},
            {"merged_frames", .number = (double)airy_integrate_merge(&r->job)},
            {"detectors", .number = (double)airy_integrate_detectors(&r->job)},
            {"bad_frames", .number = (double)r->bad_frames},
            {"rows", .number = (double)model->setup.rows},
            {"columns", .number = (double)model->setup.columns},
            {"bins", .number = (double)model->setup.bins},
            {"azimuth_bins", .number = (double)model->setup.azimuth_bins},
            {"unit", .text = model->setup.unit},
            {"radial_low", .number = model->binning.low[AIRY_INTEGRATE_RADIAL]},
            {"radial_high", .number = model->binning.high[AIRY_INTEGRATE_RADIAL]},
            {"weights", .number = (double)model->weights.entries},
            {"frames_per_batch", .number = (double)r->job.batch});
  if (r->poni_text) // a benchmark has no output
    ADD_FACTS(facts, {"output_bytes", .number = (double)airy_integrate_output_bytes(r)});
}

static airy_phrase summarise(const void *self) {
  const airy_integrate_reduction *r = self;
  const airy_integrate_setup *setup = &r->job.model.setup;
  airy_phrase sectors = {""}, added = {""}, bad = {""};
  if (setup->azimuth_bins)
    sectors = airy_text_print(", %s", airy_text_count(setup->azimuth_bins, "sector").text);
  if (r->job.adds)
    added = airy_text_print(
        "%s, added to %s",
        r->further_count
            ? airy_text_print(" and %s", airy_text_count(r->further_count, "other detector").text)
                  .text
            : "",
        airy_text_count(airy_integrate_rows(&r->job), "row").text);
  if (r->bad_frames)
    bad = airy_text_print(", %s", airy_text_count(r->bad_frames, "bad frame").text);
  return airy_text_print("%s of %" PRId64 " x %" PRId64 "%s, %s%s%s",
                         airy_text_count(r->job.frames, "frame").text, setup->rows, setup->columns,
                         added.text, airy_text_count(setup->bins, "bin").text, sectors.text,
                         bad.text);
}

const airy_command airy_integrate_command = {
    .name = "integrate",
    .summary = "integrate detector frames to curves or cakes, with a pyFAI calibration",
    .input = "FRAMES...",
    .example = "inputs/integrate/ceria_master.h5 --poni inputs/integrate/ceria.poni -o ceria.h5",
    .many_inputs = true,
    .input_option = "detectors",
    .precision = AIRY_SINGLE,
    .options = airy_integrate_options,
    .bench_options = airy_integrate_bench_options,
    .config_bytes = sizeof(airy_integrate_config),
    .work = &airy_integrate_work,
    .format = &airy_integrate_format,
    .read = read_job,
    .make_bench = make_bench_job,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .plot = airy_integrate_plot};
