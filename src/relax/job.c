#include "relax/job.h"

#include <float.h>

#include "relax/derived.h"
#include "relax/gpu/cost.h"
#include "relax/halo.h"
#include "relax/kernels.h"
#include "relax/layout.h"
#include "relax/multigrid/hierarchy.h"
#include "relax/solve.h"
#include "run/driver.h"
#include "run/workers.h"

// Sweeps in a pass. A 3-D wavefront holds planes where a 2-D one holds rows.
enum { FLAT_STAGES = 32, SOLID_STAGES = 4 };

static airy_relax_sweeping sweeping_of(const airy_relax_job *job, airy_precision precision) {
  const airy_relax_grid *grid = &job->grid;
  airy_relax_sweeping s = {
      .colours = 1, .omega = 1, .precision = job->goal.iterations ? precision : AIRY_DOUBLE};
  if (job->goal.method != AIRY_MULTIGRID)
    s.stages = grid->dimensions == 2 ? FLAT_STAGES : SOLID_STAGES;
  if (job->goal.method != AIRY_SOR) return s;
  int64_t longest = 0;
  s.colours = 2;
  for (int a = 0; a < grid->dimensions; a++) {
    longest = airy_max(longest, grid->nodes[a]);
    if (grid->edges[a][0] == AIRY_PERIODIC && grid->nodes[a] % 2) s.colours = 4;
  }
  s.omega = 2 / (1 + sin(AIRY_PI / (double)longest));
  return s;
}

void *airy_relax_host(const airy_relax_job *job, airy_relax_buffer buffer) {
  void *const buffers[AIRY_RELAX_BUFFERS] = {[AIRY_RELAX_FLOATS] = job->floats,
                                             [AIRY_RELAX_POTENTIAL] = job->potential,
                                             [AIRY_RELAX_NEXT_POTENTIAL] = job->next_potential,
                                             [AIRY_RELAX_RESISTIVITY] = job->resistivity,
                                             [AIRY_RELAX_SOURCE] = job->source,
                                             [AIRY_RELAX_FREE] = job->free,
                                             [AIRY_RELAX_CUT_ROWS] = job->cuts.rows,
                                             [AIRY_RELAX_CUT_NODES] = job->cuts.nodes,
                                             [AIRY_RELAX_WALLS] = job->walls,
                                             [AIRY_RELAX_TERMS] = job->regrouping.terms,
                                             [AIRY_RELAX_INVERSE] = job->inverse};
  return buffers[buffer];
}

int64_t airy_relax_bytes(const airy_relax_job *job, airy_relax_buffer buffer) {
  int64_t size = job->level->size;
  switch (buffer) {
    case AIRY_RELAX_FLOATS: return airy_times(job->float_count, 4);
    case AIRY_RELAX_FREE: return size;
    case AIRY_RELAX_CUT_ROWS:
      return job->cuts.rows ? 8 * (airy_relax_stored_rows(job->level) + 1) : 0;
    case AIRY_RELAX_CUT_NODES: return job->cuts.count * (int64_t)sizeof *job->cuts.nodes;
    case AIRY_RELAX_WALLS: return job->walls ? 8 * (job->electrodes + 1) : 0;
    case AIRY_RELAX_TERMS:
      return job->regrouping.start[AIRY_RELAX_TERM_LISTS] * (int64_t)sizeof(airy_relax_term);
    case AIRY_RELAX_INVERSE: return INT64_C(8) * AIRY_RELAX_DIRECT_NODES * AIRY_RELAX_DIRECT_NODES;
    default: return airy_relax_host(job, buffer) ? airy_times(size, 8) : 0;
  }
}

static int allocate_tile(airy_relax_job *job, airy_pool *pool, airy_pool *resistivity_pool,
                         bool has_source, airy_err *err) {
  int rc;
  int64_t size = job->level->size;
  ALLOC(pool, job->potential, size);
  ALLOC(pool, job->free, size);
  if (job->sweeping.stages) ALLOC(pool, job->next_potential, size);
  if (job->electrodes) ALLOC(pool, job->electrode, size);
  if (resistivity_pool) ALLOC(resistivity_pool, job->resistivity, size);
  if (has_source) ALLOC(pool, job->source, size);
done:
  return rc;
}

// Jacobi needs about n^2 sweeps, and SOR 4 n.
static double expected_iterations(const airy_relax_job *job) {
  if (job->goal.iterations) return (double)job->goal.iterations;
  if (job->goal.method == AIRY_MULTIGRID) return job->matches_leaks ? 8 : 13;
  double side = pow((double)airy_relax_nodes(job->level), 1. / job->grid.dimensions);
  return (job->goal.method == AIRY_SOR ? 4 : 2.5 * side) * side;
}

// On one core of Zen 5.
static double iteration_node_s(const airy_relax_job *job) {
  if (job->goal.method == AIRY_MULTIGRID) return job->matches_leaks ? 5e-9 : 9e-9;
  return job->goal.method == AIRY_SOR ? 5e-10 : 2e-10;
}

// The tile counts as working memory until it is loaded, and from then on as input.
static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  const airy_relax_job *job = self;
  int64_t bytes = 0, nodes = airy_relax_nodes(job->level),
          solutions = 1 + (job->bases ? job->electrodes : 0);
  for (int buffer = 0; buffer < AIRY_RELAX_BUFFERS; buffer++)
    bytes = airy_times(bytes + airy_relax_bytes(job, (airy_relax_buffer)buffer), 1);
  double iterations = expected_iterations(job);
  double core_seconds = iteration_node_s(job) * iterations * (double)nodes * (double)solutions;
  double gpu_seconds = airy_relax_gpu_seconds(job, (double)solutions, iterations);
  *plan =
      (airy_plan){.together = true,
                  .units = solutions + job->capacitance,
                  .pieces = 1,
                  .units_per_input = 1,
                  .worker_bytes = bytes - job->loaded_bytes +
                                  (job->electrode && !job->loaded_bytes ? 2 * job->level->size : 0),
                  .scratch_bytes = job->keeps_bases ? airy_times(nodes, 8 * job->electrodes) : 0,
                  .seconds = ctx->device.gpu ? gpu_seconds : core_seconds,
                  .gpu_seconds = gpu_seconds};
  if (job->capacitance) plan->worker_bytes += airy_relax_capacitance_bytes(job);
  if (ctx->device.gpu) return airy_relax_gpu_plan_buffers(job, plan, err);
  plan->worker_bytes += airy_times(job->threads, airy_relax_cpu_scratch_bytes(job));
  return AIRY_OK;
}

static int check_goal(airy_relax_goal *goal, airy_err *err) {
  int rc;
  if (!goal->tolerance) goal->tolerance = 1e-6;
  if (!goal->max_iterations) goal->max_iterations = goal->method == AIRY_MULTIGRID ? 500 : 10000000;
  NEED(goal->method == AIRY_MULTIGRID || goal->method == AIRY_JACOBI || goal->method == AIRY_SOR,
       AIRY_EINPUT, "the method is of no known kind");
  NEED(goal->tolerance > 0 && goal->tolerance < 1, AIRY_EINPUT,
       "the tolerance is %g, expected between 0 and 1", goal->tolerance);
  NEED(goal->max_iterations > 0 && goal->iterations >= 0, AIRY_EINPUT,
       "a number of iterations is negative");
done:
  return rc;
}

int airy_relax_job_init(airy_relax_job *job, const airy_ctx *ctx, bool has_coefficient,
                        bool has_source, airy_err *err) {
  int rc;
  airy_pool measure = {.measuring = true};
  airy_plan plan;
  airy_workers_size size;
  job->comm = ctx->comm;
  job->threads = ctx->settings.threads;
  job->cpu_level = ctx->cpu_level;
  job->most_result = ctx->settings.precision == AIRY_SINGLE ? FLT_MAX : DBL_MAX;
  TRY(check_goal(&job->goal, err));
  job->estimates |= job->goal.method == AIRY_MULTIGRID || !job->goal.iterations;
  job->sweeping = sweeping_of(job, ctx->settings.precision);
  job->result = (airy_relax_result){.iterations = -1, .residual = NAN, .error_estimate = NAN};
  airy_relax_lay_out(job);
  airy_relax_place_arrays(job, has_coefficient);
  TRY(allocate_tile(job, &measure, has_coefficient ? &measure : NULL, has_source, err));
  TRY(adopt(job, ctx, &plan, err));
  TRY(airy_plan_fit(ctx, &plan, &size, err));
  job->spare_bytes = airy_workers_budget(ctx) - plan.worker_bytes;
  TRY(allocate_tile(job, &job->pool, has_coefficient ? &job->resistivity_pool : NULL, has_source,
                    err));
  rc = airy_relax_plan_halos(job, err);
done:
  return airy_agree(ctx->comm, rc, err);
}

void airy_relax_job_count_loaded(airy_relax_job *job) {
  static const airy_relax_buffer loaded[] = {AIRY_RELAX_POTENTIAL, AIRY_RELAX_RESISTIVITY,
                                             AIRY_RELAX_SOURCE, AIRY_RELAX_FREE};
  for (int i = 0; i < COUNT_OF(loaded); i++) job->loaded_bytes += airy_relax_bytes(job, loaded[i]);
}

void airy_relax_job_clear(airy_relax_job *job) {
  airy_worker_clear(&job->worker);
  airy_buffer_free(&job->run_starts);
  airy_buffer_free(&job->messages);
  airy_pool_free(&job->resistivity_pool);
  airy_pool_free(&job->pool);
}

void airy_relax_lap(airy_relax_job *job, int stage) {
  if (!job->rc) job->rc = airy_worker_lap(&job->worker, stage, &job->err);
}

int airy_relax_device_failure(airy_relax_job *job, airy_err *err) {
  int rc = airy_agree(job->comm, job->rc, &job->err);
  if (rc) *err = job->err;
  return rc;
}

bool airy_relax_has_equal_links(const airy_relax_job *job) {
  const airy_relax_level_axis *axis = job->level->axis;
  return !job->resistivity && !job->cuts.any_nodes && !job->grid.cylindrical &&
         axis[AIRY_RELAX_X].spacing == 1 && axis[AIRY_RELAX_Y].spacing == 1 &&
         axis[AIRY_RELAX_Z].spacing == 1;
}

static double *row_of(const void *self, int64_t index, int64_t *global_index) {
  const airy_relax_job *job = self;
  airy_relax_box tile = airy_relax_tile(job->level);
  airy_relax_row row = airy_relax_box_row(&tile, index);
  *global_index = airy_relax_index(job->level, row.y, row.z);
  return job->potential + airy_relax_node(job->level, 0, row.y, row.z);
}

airy_rows airy_relax_rows(const airy_relax_job *job) {
  airy_relax_box tile = airy_relax_tile(job->level);
  return (airy_rows){.total = airy_relax_nodes(job->level),
                     .rows = airy_relax_box_rows(&tile),
                     .length = airy_relax_box_side(&tile, AIRY_RELAX_X),
                     .self = job,
                     .row = row_of};
}

static int allocate_levels(airy_relax_job *job, airy_err *err) {
  int rc;
  ALLOC(&job->pool, job->floats, job->float_count);
  if (job->resistivity) ALLOC(&job->pool, job->even_rows, airy_relax_stored_rows(job->level));
  ALLOC(&job->pool, job->inverse, airy_relax_bytes(job, AIRY_RELAX_INVERSE) / 8);
  if (job->charges && job->worker.stream) TRY(airy_relax_list_charged_nodes(job, err));
done:
  return rc;
}

// Collective. The levels and the device's copy last until the job is cleared, for later units and
// for the library's later calls.
static int set_up(airy_relax_job *job, airy_err *err) {
  int rc;
  if (!job->kernels) {
    TRY(airy_agree(job->comm, allocate_levels(job, err), err));
    if (job->estimates) TRY(airy_relax_build_levels(job, err));
    job->kernels = job->worker.stream ? &airy_relax_gpu : &airy_relax_cpu;
    job->rc = job->kernels->open(job, &job->err);
  }
  rc = airy_relax_device_failure(job, err);
done:
  return rc;
}

// Collective.
static int keep_basis(airy_relax_job *job, int64_t unit, const airy_checkpoint *checkpoint,
                      airy_err *err) {
  airy_rows rows = airy_relax_rows(job);
  int rc = airy_checkpoint_write(checkpoint, checkpoint->scratch, job->comm,
                                 (unit - 1) * rows.total, &rows, err);
  airy_relax_lap(job, AIRY_STAGE_WRITE);
  return rc;
}

// Unit 0 is the potential. Each electrode's basis follows, and then the capacitances.
static int solve(void *self, airy_ctx *ctx, int64_t unit, const airy_checkpoint *checkpoint,
                 airy_err *err) {
  int rc;
  airy_relax_job *job = self;
  double began_s = airy_clock_s();
  if (unit > job->electrodes) {
    rc = airy_relax_find_capacitance(job, err);
    airy_relax_lap(job, AIRY_RELAX_STAGE_CAPACITANCE);
    goto done;
  }
  TRY(set_up(job, err));
  rc = airy_relax_converge(job, ctx, unit, checkpoint, err);
  job->solving_s += airy_clock_s() - began_s;
  if (!rc && unit && job->keeps_bases) rc = keep_basis(job, unit, checkpoint, err);
done:
  return rc;
}

static airy_worker *rank_worker(void *self) { return &((airy_relax_job *)self)->worker; }

static void take_checkpoint(void *self, const airy_checkpoint *checkpoint) {
  ((airy_relax_job *)self)->scratch = checkpoint->scratch;
}

const airy_work airy_relax_work = {
    .stage_names =
        (const char *const[]){"set-up", "residual", "cycle", "step", "sweeps", "capacitance", NULL},
    .adopt = adopt,
    .take_checkpoint = take_checkpoint,
    .rank_worker = rank_worker,
    .solve = solve};
