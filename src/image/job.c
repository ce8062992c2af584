#include "image/job.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "image/flow.h"
#include "io/file.h"
#include "volume/chunk_cache.h"

static int count_thresholds(const airy_image_chain_plan *chain_plan, const airy_image_step *end) {
  int count = 0;
  for (const airy_image_step *step = chain_plan->steps; step < end; step++)
    count += step->op.stage == AIRY_IMAGE_STAGE_HISTOGRAM;
  return count;
}

int airy_image_job_bind(airy_image_job *job, airy_inputs *inputs, airy_err *err) {
  int rc;
  for (int i = 0; i < job->entries.count; i++)
    job->tables += job->entries.at[i].op->stage == AIRY_IMAGE_STAGE_MEASURE;
  ALLOC(&job->pool, job->chain_plans, job->series.count);
  for (int64_t i = 0; i < job->series.count; i++) {
    airy_stack_pair *pair = &job->series.at[i];
    airy_image_chain_plan *chain_plan = &job->chain_plans[i];
    *chain_plan = (airy_image_chain_plan){.pair = pair,
                                          .first_volume = job->volumes,
                                          .volumes = pair->output.times * pair->output.channels};
    job->volumes += chain_plan->volumes;
    TRY(airy_image_entries_bind(&job->entries, pair, job->series.count > 1,
                                job->ctx->settings.precision, inputs, &job->pool,
                                &chain_plan->steps, &chain_plan->step_count, err));
    airy_pair_set_form(pair, chain_plan->step_count
                                 ? &chain_plan->steps[chain_plan->step_count - 1].out
                                 : &pair->input.form);
    for (const airy_image_step *step = chain_plan->steps;
         step < chain_plan->steps + chain_plan->step_count; step++)
      if (step->warning)
        airy_warn(&job->ctx->log, "%s: %s: %s", pair->name, step->entry->text, step->warning);
  }
  job->thresholds =
      count_thresholds(job->chain_plans, job->chain_plans->steps + job->chain_plans->step_count);
  ALLOC(&job->pool, job->levels, job->volumes * job->thresholds);
  for (int64_t i = 0; i < job->volumes * job->thresholds; i++) job->levels[i] = -INFINITY;
done:
  return rc;
}

void airy_image_job_note_level(airy_image_job *job, const airy_image_chain_plan *chain_plan,
                               int64_t volume, const airy_image_step *step, double level) {
  job->levels[(chain_plan->first_volume + volume) * job->thresholds +
              count_thresholds(chain_plan, step)] = level;
}

int airy_image_rows_keep(airy_image_kept_rows *rows, const airy_image_table_piece *piece,
                         airy_err *err) {
  if (piece->first) rows->objects.used = rows->shapes.used = 0;
  int rc = airy_buffer_append(&rows->objects, piece->objects,
                              piece->count * (int64_t)sizeof *piece->objects, err);
  if (rc || !piece->shapes) return rc;
  return airy_buffer_append(&rows->shapes, piece->shapes,
                            piece->count * (int64_t)sizeof *piece->shapes, err);
}

void airy_image_rows_free(airy_image_kept_rows *rows) {
  airy_buffer_free(&rows->objects);
  airy_buffer_free(&rows->shapes);
}

bool airy_image_job_has_all_columns(const airy_image_job *job, int table) {
  const airy_image_chain_plan *first = job->chain_plans;
  for (const airy_image_step *step = first->steps; step < first->steps + first->step_count; step++)
    if (step->all_columns && step->table_number == table) return true;
  return false;
}

// One with less room than a cell for each thread would keep them waiting.
static int open_cache(airy_image_job *job, airy_err *err) {
  int rc = AIRY_OK;
  airy_stack_pair *end = job->series.at + job->series.count;
  int64_t cell_bytes = 0, sides[3];
  for (const airy_stack_pair *p = job->series.at; p < end; p++)
    if (airy_stack_has_chunks(&p->input))
      cell_bytes = airy_max(cell_bytes, airy_chunk_cache_cell(&p->input, sides));
  if (!cell_bytes || job->cache_bytes < cell_bytes) goto done;
  int64_t cells = job->cache_bytes / cell_bytes;
  if (cells < job->ctx->settings.threads &&
      job->cache_bytes < airy_form_bytes(&job->series.at->input.form))
    goto done;
  TRY(airy_chunk_cache_create(cells, cell_bytes, &job->cache, err));
  for (airy_stack_pair *p = job->series.at; p < end; p++)
    if (airy_stack_has_chunks(&p->input)) p->input.cache = job->cache;
done:
  return rc;
}

// Collective, as only a job of sweeps spills.
static int make_folder(airy_image_job *job, const airy_ctx *ctx, airy_err *err) {
  int rc = AIRY_OK;
  char path[PATH_MAX];
  if (!job->spills || job->folder) goto done;
  snprintf(path, sizeof path, "%s/airy-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  if (airy_comm_rank(ctx->comm) == 0 && !mkdtemp(path))
    rc = FAILURE(AIRY_ERUN, "%s: %s", path, strerror(errno));
  airy_comm_broadcast(ctx->comm, path, sizeof path);
  TRY(rc);
  job->folder = job->temporary = strdup(path);
  HAVE_MEMORY(job->folder);
done:
  return rc;
}

static int start(void *self, const airy_ctx *ctx, airy_err *err) {
  int rc = make_folder(self, ctx, err);
  return rc ? rc : open_cache(self, err);
}

static void finish(void *self) {
  airy_image_job *job = self;
  for (int64_t i = 0; i < job->series.count; i++) job->series.at[i].input.cache = NULL;
  airy_chunk_cache_free(job->cache);
  job->cache = NULL;
  if (!job->temporary) return;
  if (airy_comm_rank(job->ctx->comm) == 0) airy_folder_clear(job->temporary, AIRY_SPILL_FILES);
  free(job->temporary);
  job->folder = job->temporary = NULL;
}

// Starts the volume that a tile belongs to, or that has this number, and gives the box of the unit.
static airy_image_flow find_unit(airy_image_job *job, int64_t unit, int64_t *tile, airy_box *box) {
  const airy_image_chain_plan *chain_plan = job->chain_plans;
  for (int64_t left = job->series.count; left > 1; left -= left / 2)
    if (chain_plan[left / 2].first_unit <= unit) chain_plan += left / 2;
  const int64_t *size = chain_plan->pair->output.form.size,
                *cut = job->split == AIRY_IMAGE_BY_TILES ? chain_plan->phases->tile : size;
  int64_t tiles = airy_tiles_count(size, cut);
  *tile = (unit - chain_plan->first_unit) % tiles;
  *box = airy_tiles_box(size, cut, *tile);
  return airy_image_flow_start(job, chain_plan, (unit - chain_plan->first_unit) / tiles);
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  const airy_image_job *job = self;
  return airy_image_equip(job->ctx, &job->needs, worker, err);
}

static int run(const void *self, airy_worker *worker, int64_t unit, int64_t piece,
               const void *input, void *result, airy_err *err) {
  (void)piece;
  (void)input;
  int64_t tile;
  airy_box box;
  airy_image_flow flow = find_unit((airy_image_job *)self, unit, &tile, &box);
  airy_view to = airy_pair_result(flow.chain_plan->pair, flow.volume, box, result);
  to.pinned = worker->pinned_results && to.buf.handle == result;
  flow.alone = worker->scratch;
  if (flow.job->split == AIRY_IMAGE_BY_TILES)
    return airy_image_flow_tile(&flow, flow.alone, tile, NULL, NULL, &to, err);
  int rc = airy_image_flow_run(&flow, (airy_image_location){.view = to}, err);
  return rc == AIRY_ESTOPPED ? AIRY_OK : rc; // the driver knows why, and drops the result
}

static int solve(void *self, airy_ctx *ctx, int64_t unit, const airy_checkpoint *checkpoint,
                 airy_err *err) {
  (void)checkpoint;
  int rc = AIRY_OK;
  airy_image_job *job = self;
  airy_ctx team = *ctx;
  bool apart = job->group > 1;
  int64_t first = unit * job->group, end = airy_min(first + job->group, job->volumes), tile;
  team.settings.progress = NULL;
  if (apart) team.comm = airy_comm_alone();
  if (team.settings.memory_bytes) team.settings.memory_bytes -= job->store_bytes + job->cache_bytes;
  for (int64_t volume = first + (apart ? airy_comm_rank(ctx->comm) : 0); !rc && volume < end;
       volume += airy_comm_size(ctx->comm)) {
    airy_box box;
    airy_image_flow flow = find_unit(job, volume, &tile, &box);
    const airy_stack *output = &flow.chain_plan->pair->output;
    flow.ctx = &team;
    flow.comm = team.comm;
    rc = airy_image_flow_run(
        &flow,
        output->memory ? (airy_image_location){.view = airy_pair_result(flow.chain_plan->pair,
                                                                        flow.volume, box, NULL)}
                       : (airy_image_location){.stack = output, .volume = flow.volume},
        err);
  }
  ctx->stages = team.stages;
  if (rc == AIRY_ESTOPPED)
    airy_err_set(err, "stopped in volume %" PRId64 " of %" PRId64, first + 1, job->volumes);
  return airy_agree(ctx->comm, rc, err);
}

int airy_image_job_write(void *self, int64_t unit, void *result, airy_err *err) {
  airy_image_job *job = self;
  int64_t tile;
  airy_box box;
  if (job->split == AIRY_IMAGE_BY_SWEEPS || !job->series.at->output.path) return AIRY_OK;
  airy_image_flow flow = find_unit(job, unit, &tile, &box);
  airy_view view = airy_pair_result(flow.chain_plan->pair, flow.volume, box, result);
  return airy_stack_write(&job->writer, &flow.chain_plan->pair->output, flow.volume, &view, err);
}

int airy_image_job_locate(const airy_image_job *job, int64_t unit, airy_audit *audit,
                          airy_err *err) {
  int rc = AIRY_OK;
  int64_t first = unit, end = unit + 1, tile;
  if (job->split == AIRY_IMAGE_BY_SWEEPS) {
    first = unit * job->group;
    end = airy_min(first + job->group, job->volumes);
  }
  for (int64_t part = first; !rc && part < end; part++) {
    airy_box box;
    airy_image_flow flow = find_unit((airy_image_job *)job, part, &tile, &box);
    rc = airy_stack_locate(&flow.chain_plan->pair->output, flow.volume, box, audit, err);
  }
  return rc;
}

int64_t airy_image_job_result_bytes(const void *self, int64_t unit) {
  int64_t tile;
  airy_box box;
  airy_image_flow flow = find_unit((airy_image_job *)self, unit, &tile, &box);
  return airy_voxels(box.size) * airy_sample_bytes(flow.chain_plan->pair->output.form.type);
}

static void take_checkpoint(void *self, const airy_checkpoint *checkpoint) {
  airy_image_job *job = self;
  job->checkpoint = *checkpoint;
  job->folder = checkpoint->work;
}

void airy_image_job_clear(airy_image_job *job) {
  airy_pool_free(&job->series.pool);
  airy_pool_free(&job->plan_pool);
  airy_pool_free(&job->pool);
}

static const char *const stage_names[] = {"points",   "filters", "geometry",   "histogram", "label",
                                          "distance", "measure", "deconvolve", NULL};

const airy_work airy_image_work = {.stage_names = stage_names,
                                   .choose = airy_image_choose,
                                   .adopt = airy_image_adopt,
                                   .start = start,
                                   .finish = finish,
                                   .equip = equip,
                                   .run = run,
                                   .solve = solve,
                                   .take_checkpoint = take_checkpoint};
