#include "image/command/command.h"

#include <stdlib.h>

#include "image/command/task.h"
#include "volume/projection.h"

typedef struct {
  airy_stack_config stacks;
  airy_texts ops;
  const char *pipeline;
  int64_t size[3], volumes; // of a benchmark
} image_config;

#define AT(field) offsetof(image_config, field)

static const airy_opt options[] = {
    {"op", AIRY_OPT_LIST, AT(ops), .value = "NAME:KEY=VALUE,...",
     .help = "the next op of the chain; docs/image.md lists them"},
    {"pipeline", AIRY_OPT_TEXT, AT(pipeline), .value = "FILE.yaml",
     .help = "the chain, as a list under the key ops", .role = AIRY_OPT_FILES},
    AIRY_STACK_OPTIONS,
    {0}};

static const airy_opt bench_options[] = {
    {"nz", AIRY_OPT_INTEGER, AT(size[AXIS_Z]), "100", "N", "planes", .min = 1, .max = 1e9},
    {"ny", AIRY_OPT_INTEGER, AT(size[AXIS_Y]), "512", "N", "rows", .min = 1, .max = 1e9},
    {"nx", AIRY_OPT_INTEGER, AT(size[AXIS_X]), "640", "N", "columns", .min = 1, .max = 1e9},
    {"volumes", AIRY_OPT_INTEGER, AT(volumes), "1", "N", "time points, of uint16", .min = 1,
     .max = 1e9},
    {"op", AIRY_OPT_LIST, AT(ops), .value = "NAME:KEY=VALUE,...",
     .help = "may be repeated [gaussian:sigma=2, threshold, label]"},
    {0}};

static int start(const airy_ctx *ctx, const char *const *ops, int count, void **self,
                 airy_err *err) {
  int rc;
  airy_image_task *task = *self = calloc(1, sizeof *task);
  HAVE_MEMORY(task);
  task->job.ctx = ctx;
  task->journal = -1;
  for (int i = 0; i < count; i++)
    TRY(airy_image_entries_add(&task->job.entries, ops[i], &task->job.pool, err));
done:
  return rc;
}

static int read_own(const airy_ctx *ctx, const airy_request *request, airy_inputs *inputs,
                    void **self, airy_err *err) {
  int rc;
  image_config *config = request->config;
  TRY(start(ctx, config->ops.at, config->ops.count, self, err));
  airy_image_job *job = *self;
  if (config->pipeline) {
    NEED(!config->ops.count, AIRY_EINPUT,
         "--op and --pipeline both give the chain; use one of them");
    TRY(airy_inputs_add(inputs, config->pipeline, err));
    TRY(airy_image_entries_read(&job->entries, config->pipeline, &job->pool, err));
  }
  config->ops.count = job->entries.count;
  for (int i = 0; i < job->entries.count; i++) {
    const airy_image_entry *entry = &job->entries.at[i];
    config->ops.at[i] = entry->text; // for the output's header
    NEED(entry->op->stage != AIRY_IMAGE_STAGE_MEASURE || entry->table, AIRY_EINPUT,
         "measure needs file, as in measure:file=objects.csv");
  }
  job->keep = airy_image_tables_keep;
  TRY(airy_series_read(&job->series, request, inputs, err));
  TRY(airy_image_job_bind(job, inputs, err));
  if (request->output) rc = airy_image_task_list_tables(*self, request->targets, err);
done:
  return rc;
}

static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  return airy_lockstep_meet(&inputs->step, read_own(ctx, request, inputs, job, err), err);
}

static int make_own_bench(const airy_ctx *ctx, const image_config *config, void **self,
                          airy_err *err) {
  static const char *const segment[] = {"gaussian:sigma=2", "threshold", "label"};
  int rc, count = config->ops.count;
  TRY(start(ctx, count ? config->ops.at : segment, count ? count : COUNT_OF(segment), self, err));
  rc = airy_image_make_bench(config->volumes, config->size, *self, err);
done:
  return rc;
}

static int make_bench_job(airy_ctx *ctx, const void *config, void **job, airy_err *err) {
  return airy_agree(ctx->comm, make_own_bench(ctx, config, job, err), err);
}

static void free_job(void *task) {
  if (task) airy_image_job_clear(task);
  free(task);
}

static void describe(const void *self, airy_facts *facts) {
  static const char *const splits[] = {"tiles", "volumes", "sweeps"};
  const airy_image_job *job = self;
  const airy_image_chain_plan *first = job->chain_plans;
  const int64_t *tile = first->phases->tile;
  airy_series_describe(&job->series, facts);
  ADD_FACTS(facts, {"ops", .number = job->entries.count},

            {"split", .text = splits[job->split]}, {"legs", .number = first->phase_count},
            {"tile_planes", .number = (double)tile[AXIS_Z]},
            {"tile_rows", .number = (double)tile[AXIS_Y]},
            {"tile_columns", .number = (double)tile[AXIS_X]},
            {"spill_bytes", .number = (double)(job->spills ? first->held_bytes : 0)});
}

static airy_phrase summarise(const void *self) {
  const airy_image_job *job = self;
  const airy_form *form = &job->series.at->output.form;
  return airy_text_print("%s of %s %s, %s", airy_text_count(job->volumes, "volume").text,
                         airy_size_show(form->size).text, airy_sample_names[form->type],
                         airy_text_count(job->entries.count, "op").text);
}

static int plot(const void *job, const char *output, const char *png, airy_err *err) {
  (void)job;
  int rc;
  airy_pool pool = {0};
  airy_stack stack;
  airy_picture picture = {{"Maximum projection of the first volume", .colour = "value"}};
  TRY(airy_stack_open(output, (airy_stack_choice){-1}, &pool, &stack, err));
  stack.trusted = true;
  TRY(airy_stack_project(&stack, 0, &pool, &picture, err));
  rc = airy_plot_picture(png, &picture, err);
done:
  airy_pool_free(&pool);
  return rc;
}

const airy_command airy_image_command = {
    .name = "image",
    .summary = "run a chain of filters, thresholds and measurements on microscope stacks",
    .input = "STACK...",
    .example =
        "inputs/image/nuclei.tif --op gaussian:sigma=0.3um --op threshold --op label -o labels.tif",
    .many_inputs = true,
    .precision = AIRY_SINGLE,
    .options = options,
    .bench_options = bench_options,
    .config_bytes = sizeof(image_config),
    .work = &airy_image_work,
    .format = &airy_image_format,
    .name_output = airy_series_first_output,
    .read = read_job,
    .make_bench = make_bench_job,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .plot = plot};
