#include "image/command/command.h"

#include <stdlib.h>

#include "core/buffer.h"
#include "image/command/task.h"
#include "volume/projection.h"

typedef struct {
  airy_stack_config stacks;
  airy_texts ops;
  const char *pipeline;
  int64_t size[3], volumes; // of a benchmark
} image_config;

// A job in memory keeps its tables' rows, where another has a journal.
typedef struct {
  airy_image_task task;
  bool in_memory;
  airy_image_kept_rows *rows; // [table][volume]
} image_run;

#define AT(field) offsetof(image_config, field)

static const airy_opt options[] = {
    {"op", AIRY_OPT_LIST, AT(ops), .value = "NAME:KEY=VALUE,...",
     .help = "the next op of the chain; the ops are listed below"},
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
  airy_image_task *task = *self = calloc(1, sizeof(image_run));
  HAVE_MEMORY(task);
  task->job.ctx = ctx;
  task->journal = -1;
  for (int i = 0; i < count; i++)
    TRY(airy_image_entries_add(&task->job.entries, ops[i], &task->job.pool, err));
done:
  return rc;
}

static int keep_rows(void *self, const airy_image_table_piece *piece, airy_err *err) {
  image_run *run = self;
  return airy_image_rows_keep(&run->rows[piece->table * run->task.job.volumes + piece->volume],
                              piece, err);
}

static int check_table(const airy_image_entry *entry, bool in_memory, airy_err *err) {
  if (in_memory && entry->table)
    return FAILURE(AIRY_EINPUT, "measure takes no file without an output; its table is a result");
  if (!in_memory && !entry->table)
    return FAILURE(AIRY_EINPUT, "measure needs file, as in measure:file=objects.csv");
  return AIRY_OK;
}

static int read_own(const airy_ctx *ctx, const airy_request *request, airy_inputs *inputs,
                    void **self, airy_err *err) {
  int rc;
  image_config *config = request->config;
  TRY(start(ctx, config->ops.at, config->ops.count, self, err));
  image_run *run = *self;
  airy_image_job *job = *self;
  run->in_memory = request->in_memory;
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
    if (entry->op->stage == AIRY_IMAGE_STAGE_MEASURE) TRY(check_table(entry, run->in_memory, err));
  }
  job->keep = run->in_memory ? keep_rows : airy_image_tables_keep;
  TRY(airy_series_read(&job->series, request, inputs, err));
  TRY(airy_image_job_bind(job, inputs, err));
  TRY(airy_series_settle(&job->series, inputs, &ctx->log, err));
  if (run->in_memory)
    ALLOC(&job->pool, run->rows, job->tables * job->volumes);
  else if (request->output)
    rc = airy_image_task_list_tables(*self, request->targets, err);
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

static int settle(void *self, const airy_ctx *ctx, airy_err *err) {
  (void)ctx;
  const image_run *run = self;
  if (!run->in_memory || !run->task.job.spills) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "the volumes between this chain's phases do not fit in memory; give more with "
                 "--memory, or an output for them to go beside");
}

static void free_job(void *self) {
  image_run *run = self;
  if (!run) return;
  int64_t buffers = run->rows ? run->task.job.tables * run->task.job.volumes : 0;
  for (int64_t i = 0; i < buffers; i++) airy_image_rows_free(&run->rows[i]);
  airy_image_job_clear(self);
  free(run);
}

// The columns of the objects, or those of their shapes.
static int add_columns(const airy_image_kept_rows *rows, int64_t volumes, int64_t input, int table,
                       bool shapes, airy_results *results, airy_err *err) {
  int rc;
  int64_t count = 0, each = shapes ? sizeof(airy_image_shape) : sizeof(airy_image_object);
  char *all;
  for (int64_t volume = 0; volume < volumes; volume++)
    count += rows[volume].objects.used / (int64_t)sizeof(airy_image_object);
  ALLOC(&results->pool, all, (count + 1) * each);
  char *end = all;
  for (int64_t volume = 0; volume < volumes; volume++) {
    const airy_buffer *part = shapes ? &rows[volume].shapes : &rows[volume].objects;
    if (part->used) end = mempcpy(end, part->at, part->used);
  }
  for (const airy_image_column *c = shapes ? airy_image_shape_columns : airy_image_object_columns;
       c->name; c++) {
    airy_array column = {
        .type = {.kind = c->kind, .bytes = 8, .big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__},
        .rank = 1,
        .shape = {count},
        .strides = {each},
        .data = all + c->offset};
    TRY(airy_results_add(results, input, airy_text_print("tables/%d/%s", table, c->name).text,
                         column, err));
  }
done:
  return rc;
}

static int add_tables(const void *self, airy_results *results, airy_err *err) {
  int rc = AIRY_OK;
  const image_run *run = self;
  const airy_image_job *job = self;
  for (int64_t input = 0; input < job->series.count; input++) {
    const airy_image_chain_plan *chain_plan = &job->chain_plans[input];
    for (int table = 0; table < job->tables; table++)
      for (int shapes = 0; shapes <= airy_image_job_has_all_columns(job, table); shapes++)
        TRY(add_columns(run->rows + table * job->volumes + chain_plan->first_volume,
                        chain_plan->volumes, input, table, shapes, results, err));
  }
done:
  return rc;
}

static void describe(const void *self, airy_facts *facts) {
  static const char *const splits[] = {[AIRY_IMAGE_BY_TILES] = "tiles",
                                       [AIRY_IMAGE_BY_VOLUMES] = "volumes",
                                       [AIRY_IMAGE_BY_SWEEPS] = "sweeps"};
  const airy_image_job *job = self;
  const airy_image_chain_plan *first = job->chain_plans;
  const int64_t *tile = first->phases->tile;
  airy_series_describe(&job->series, facts);
  ADD_FACTS(facts, {"ops", .number = job->entries.count}, {"split", .text = splits[job->split]},
            {"legs", .number = first->phase_count}, {"tile_planes", .number = (double)tile[AXIS_Z]},
            {"tile_rows", .number = (double)tile[AXIS_Y]},
            {"tile_columns", .number = (double)tile[AXIS_X]},
            {"spill_bytes", .number = (double)(job->spills ? first->held_bytes : 0)});
  if (job->thresholds && ((const airy_image_task *)self)->has_all_levels)
    ADD_FACTS(facts, {"threshold_levels", .number = (double)(job->volumes * job->thresholds),
                      .list = job->levels});
}

static airy_phrase summarise(const void *self) {
  const airy_image_job *job = self;
  const airy_form *form = &job->series.at->output.form;
  return airy_text_print("%s of %s %s, %s", airy_text_count(job->volumes, "volume").text,
                         airy_size_show(form->size).text, airy_sample_names[form->type],
                         airy_text_count(job->entries.count, "op").text);
}

static bool moves_voxels(const airy_image_chain_plan *chain_plan) {
  for (int i = 0; i < chain_plan->step_count; i++)
    if (chain_plan->steps[i].op.stage == AIRY_IMAGE_STAGE_GEOMETRY) return true;
  return false;
}

// Labels are drawn over the input, if they still lie as it does.
static int plot(const void *self, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_image_chain_plan *first = ((const airy_image_job *)self)->chain_plans;
  airy_pool pool = {0};
  airy_stack stack;
  airy_picture picture = {{"Maximum projection of the first volume", .colour = "value"}};
  TRY(airy_stack_open(output, (airy_stack_choice){-1}, &pool, &stack, err));
  stack.trusted = true;
  TRY(airy_stack_project(&stack, 0, &pool, &picture, err));
  if (stack.form.type == AIRY_U32) {
    picture.labels.title = "Labels of the first volume, projected along z";
    picture.regions = picture.values;
    if (moves_voxels(first))
      picture.values = airy_pool_alloc(&pool, picture.y.count * picture.x.count, sizeof(double));
    else
      TRY(airy_stack_project(&first->pair->input, airy_pair_source(first->pair, 0), &pool, &picture,
                             err));
    HAVE_MEMORY(picture.values);
  }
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
    .writes_bytes_only = true,
    .name_output = airy_series_first_output,
    .read = read_job,
    .make_bench = make_bench_job,
    .settle = settle,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .add_results = add_tables,
    .plot = plot};
