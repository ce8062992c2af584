// The solver's kernels on a GPU: launches those of gpu/kernels/relax. All levels stay there.
#include <inttypes.h>

#include "relax/gpu/tables.h"
#include "relax/kernels.h"

extern const airy_gpu_program airy_relax_program;

enum {
  PREPARE_NODES,
  SWEEP_NODES,
  RESTRICT_NODES,
  TALLY_NODES,
  ADD_TERMS,
  RUN_OPS,
  FIND_RESIDUAL,
  TAKE_STEP,
  FIND_MOST,
  SWEEP_ONCE,
  SWEEP_TILES,
  COPY_RUNS,
  KERNELS
};
static const char *const kernel_names[KERNELS] = {
    [PREPARE_NODES] = "prepare_nodes",   [SWEEP_NODES] = "sweep_nodes",
    [RESTRICT_NODES] = "restrict_nodes", [TALLY_NODES] = "tally_nodes",
    [ADD_TERMS] = "add_terms",           [RUN_OPS] = "run_ops",
    [FIND_RESIDUAL] = "find_residual",   [TAKE_STEP] = "take_step",
    [FIND_MOST] = "find_most",           [SWEEP_ONCE] = "sweep_once",
    [SWEEP_TILES] = "sweep_tiles",       [COPY_RUNS] = "copy_runs"};

static const int kernel_of_op[] = {
    [AIRY_RELAX_OP_FROM_ZERO] = PREPARE_NODES, [AIRY_RELAX_OP_PROLONG] = PREPARE_NODES,
    [AIRY_RELAX_OP_HALF_SWEEP] = SWEEP_NODES,  [AIRY_RELAX_OP_COPY_BACK] = PREPARE_NODES,
    [AIRY_RELAX_OP_RESTRICT] = RESTRICT_NODES, [AIRY_RELAX_OP_FINISH] = TALLY_NODES,
    [AIRY_RELAX_OP_DOT] = TALLY_NODES,         [AIRY_RELAX_OP_ENERGY] = TALLY_NODES};

// The tail's ops are the last, as their number is known only once the job runs.
enum { LAYERS = AIRY_RELAX_BUFFERS, TALLIES, RUN_STARTS, PACKED, OPS, BUFFERS };

// The kernels count quads in 32 bits.
static const int64_t most_stored_nodes = (int64_t)INT32_MAX * AIRY_RELAX_QUAD;

typedef struct {
  airy_stream *stream; // the worker's, which owns the kernels and buffers
  airy_kernel kernel[KERNELS];
  airy_buf buf[BUFFERS];
  double *tallies; // pinned
  char *packed;    // likewise
  int64_t groups;  // of the last launch

  bool records; // the tail's ops, rather than launching them
  int64_t op_count;
  airy_relax_op *ops; // NULL while they are counted
} device;

static device *device_of(const airy_relax_job *job) { return job->device; }

#define ATTEMPT(job, call, ...) \
  ((job)->rc = (job)->rc ? (job)->rc : call(device_of(job)->stream, __VA_ARGS__, &(job)->err))

// The kernels' OP_PARAMETERS and PROBLEM_PARAMETERS.
#define OP_ARGS(op, buf)                                                           \
  AIRY_VALUE(op), AIRY_BUF((buf)[LAYERS]), AIRY_BUF((buf)[AIRY_RELAX_FREE]),       \
      AIRY_BUF((buf)[AIRY_RELAX_CUT_ROWS]), AIRY_BUF((buf)[AIRY_RELAX_CUT_NODES]), \
      AIRY_BUF((buf)[AIRY_RELAX_FLOATS]), AIRY_BUF((buf)[TALLIES])
#define PROBLEM_ARGS(job, buf)                                                    \
  AIRY_BUF((buf)[AIRY_RELAX_POTENTIAL]), AIRY_BUF((buf)[AIRY_RELAX_RESISTIVITY]), \
      AIRY_BUF((buf)[AIRY_RELAX_SOURCE]), AIRY_BUF((buf)[AIRY_RELAX_WALLS]),      \
      AIRY_VALUE((job)->level->conductance),                                      \
      AIRY_VALUE((double){(job)->sourced ? (job)->level->load : 0})

static void launch(airy_relax_job *job, int kernel, int64_t groups, const airy_arg *args) {
  device *d = device_of(job);
  d->groups = groups;
  ATTEMPT(job, airy_gpu_launch, &d->kernel[kernel],
          (airy_grid){.items = {groups * d->kernel[kernel].group, 1, 1}}, args);
}

static int64_t groups_of(const airy_relax_op *op) {
  return airy_min(airy_div_up(op->columns, AIRY_GROUP), AIRY_RELAX_MOST_GROUPS);
}

static void wait_for(airy_relax_job *job) {
  if (!job->rc) job->rc = airy_stream_sync(device_of(job)->stream, &job->err);
}

// Of the last launch.
static void collect(airy_relax_job *job, airy_relax_tally *tally) {
  device *d = device_of(job);
  if (!tally) return;
  ATTEMPT(job, airy_gpu_download, d->tallies, d->buf[TALLIES], 16 * d->groups);
  wait_for(job);
  if (job->rc) return;
  for (int64_t group = 0; group < d->groups; group++) {
    airy_exact_add(&tally->sum, d->tallies[2 * group]);
    tally->most = fmax(tally->most, d->tallies[2 * group + 1]);
  }
}

static void fetch(airy_relax_job *job, airy_relax_buffer buffer, int64_t offset, int64_t bytes) {
  ATTEMPT(job, airy_gpu_download, (char *)airy_relax_host(job, buffer) + offset,
          airy_buf_at(device_of(job)->buf[buffer], offset), bytes);
}

static void put(airy_relax_job *job, airy_relax_buffer buffer, int64_t offset, int64_t bytes) {
  ATTEMPT(job, airy_gpu_upload, airy_buf_at(device_of(job)->buf[buffer], offset),
          (char *)airy_relax_host(job, buffer) + offset, bytes);
}

// A group is as wide as a run, or as it can be.
static void copy_runs(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array,
                      int64_t packed_start, bool packs) {
  device *d = device_of(job);
  int64_t words = array.element_bytes / 4;
  size_t run_words = runs->length * words, width = d->kernel[COPY_RUNS].group;
  while (width / 2 >= run_words) width /= 2;
  size_t height = d->kernel[COPY_RUNS].group / width;
  airy_grid grid = {.items = {run_words, airy_min(runs->count, AIRY_MOST_GROUPS_YZ), 1},
                    .group = {width, height, 1}};
  ATTEMPT(job, airy_gpu_launch, &d->kernel[COPY_RUNS], grid,
          AIRY_ARGS(AIRY_BUF(d->buf[RUN_STARTS]), AIRY_VALUE(runs->first), AIRY_VALUE(runs->count),
                    AIRY_INDEX(runs->length * words), AIRY_VALUE(words),
                    AIRY_BUF(d->buf[array.buffer]), AIRY_INDEX(array.start * words),
                    AIRY_BUF(d->buf[PACKED]), AIRY_INDEX(packed_start / 4), AIRY_INDEX(packs)));
}

// The wait also ends the last upload from there.
static char *pack(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array) {
  device *d = device_of(job);
  if (job->rc) return job->packed;
  copy_runs(job, runs, array, 0, true);
  ATTEMPT(job, airy_gpu_download, d->packed, d->buf[PACKED],
          runs->count * runs->length * array.element_bytes);
  wait_for(job);
  return job->rc ? job->packed : d->packed;
}

static void unpack(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array,
                   const char *packed) {
  device *d = device_of(job);
  if (job->rc) return;
  int64_t start = packed - d->packed;
  ATTEMPT(job, airy_gpu_upload, airy_buf_at(d->buf[PACKED], start), packed,
          runs->count * runs->length * array.element_bytes);
  copy_runs(job, runs, array, start, false);
}

// An empty tile has no ghosts to work on.
static airy_relax_box grown(const airy_relax_level *level, airy_relax_box box, int64_t margin) {
  return airy_relax_box_rows(&box) ? airy_relax_grown(level, box, margin, 1) : box;
}

static void run(airy_relax_job *job, airy_relax_op op) {
  device *d = device_of(job);
  if (!d->records) {
    launch(job, kernel_of_op[op.kind], groups_of(&op), AIRY_ARGS(OP_ARGS(op, d->buf)));
    return;
  }
  if (d->ops) d->ops[d->op_count] = op;
  d->op_count++;
}

static airy_relax_op op_on_tile(const airy_relax_job *job, int level, int kind) {
  return airy_relax_op_on(job, level, kind, airy_relax_tile(&job->level[level]));
}

// Each has a margin one less than the last. Those of an even margin are red.
static void sweep_halves(airy_relax_job *job, int index, airy_relax_box box, int first_margin,
                         int last_margin) {
  const airy_relax_level *level = &job->level[index];
  for (int margin = first_margin; margin >= last_margin; margin--) {
    airy_relax_op op =
        airy_relax_op_on(job, index, AIRY_RELAX_OP_HALF_SWEEP, grown(level, box, margin));
    op.colour = margin % 2;
    op.bytes_to_target = 4 * (level->odd_seam ? job->float_count : level->at[AIRY_RELAX_Z_DOWN]);
    run(job, op);
    op.kind = AIRY_RELAX_OP_COPY_BACK;
    if (level->odd_seam) run(job, op);
  }
}

static void smooth_down(airy_relax_job *job, int index, bool from_zero) {
  const airy_relax_level *level = &job->level[index];
  airy_relax_box box = airy_relax_tile(level);
  if (airy_relax_box_rows(&box)) box = airy_relax_with_pairs(level, box);
  if (from_zero)
    run(job, airy_relax_op_on(job, index, AIRY_RELAX_OP_FROM_ZERO,
                              grown(level, box, AIRY_RELAX_HALF_SWEEPS)));
  sweep_halves(job, index, box, AIRY_RELAX_HALF_SWEEPS - from_zero, 1);
  airy_relax_op op =
      airy_relax_op_on(job, index, AIRY_RELAX_OP_RESTRICT, airy_relax_parents(level));
  op.bytes_to_target = 4 * level[1].at[AIRY_RELAX_RESIDUAL];
  run(job, op);
}

static void smooth_up(airy_relax_job *job, int index) {
  const airy_relax_level *level = &job->level[index];
  airy_relax_box tile = airy_relax_tile(level);
  airy_relax_op op = airy_relax_op_on(job, index, AIRY_RELAX_OP_PROLONG,
                                      grown(level, tile, AIRY_RELAX_HALF_SWEEPS));
  op.bytes_to_target = 4 * level[1].at[AIRY_RELAX_Z_UP];
  run(job, op);
  sweep_halves(job, index, tile, AIRY_RELAX_HALF_SWEEPS - 1, 0);
}

static void record_visits(airy_relax_job *job, int level) {
  if (level == job->levels - 1) {
    run(job, op_on_tile(job, level, AIRY_RELAX_OP_DIRECT));
    return;
  }
  for (int visit = 0; visit < job->level[level].visits; visit++) {
    smooth_down(job, level, !visit);
    record_visits(job, level + 1);
    smooth_up(job, level);
  }
}

// The smoother works in place, so below the finest level one array serves both ways.
static int plan_cycle(airy_relax_job *job, airy_err *err) {
  int rc;
  device *d = device_of(job);
  for (int index = 1; index < job->levels; index++)
    job->level[index].at[AIRY_RELAX_Z_DOWN] = job->level[index].at[AIRY_RELAX_Z_UP];
  job->tail = airy_relax_gpu_tail(job);
  d->records = true;
  record_visits(job, job->tail);
  ALLOC(&job->pool, d->ops, d->op_count);
  d->op_count = 0;
  record_visits(job, job->tail);
  d->records = false;
done:
  return rc;
}

// After the floats comes a spare array, for the largest level with an odd seam.
static int64_t buffer_bytes(const airy_relax_job *job, int buffer) {
  int64_t spare = 0;
  if (buffer == AIRY_RELAX_FLOATS && job->estimates)
    for (int index = 0; index < job->levels; index++)
      if (job->level[index].odd_seam) spare = airy_max(spare, 4 * job->level[index].size);
  switch (buffer) {
    case LAYERS: return airy_relax_layer_count(job) * (int64_t)sizeof(airy_relax_layer);
    case TALLIES: return INT64_C(16) * AIRY_RELAX_MOST_GROUPS;
    case RUN_STARTS: return job->run_starts.used;
    case PACKED: return job->packed_bytes;
    case OPS: return device_of(job)->op_count * (int64_t)sizeof(airy_relax_op);
    default: return airy_relax_bytes(job, (airy_relax_buffer)buffer) + spare;
  }
}

int airy_relax_gpu_plan_buffers(const airy_relax_job *job, airy_plan *plan, airy_err *err) {
  int rc = AIRY_OK;
  int64_t bytes[OPS];
  for (int i = 0; i < OPS; i++) {
    bytes[i] = buffer_bytes(job, i);
    plan->device_bytes = airy_times(plan->device_bytes + bytes[i], 1);
  }
  airy_plan_note_buffers(plan, bytes, OPS);
  NEED(job->level->size <= most_stored_nodes && airy_relax_layer_count(job) <= INT32_MAX,
       AIRY_EINPUT,
       "a tile has %" PRId64 " nodes, expected at most %" PRId64 " on a GPU; use more ranks",
       job->level->size, most_stored_nodes);
done:
  return rc;
}

static void put_constants(airy_relax_job *job, const airy_relax_layer *layers) {
  device *d = device_of(job);
  const void *const tables[BUFFERS] = {
      [LAYERS] = layers, [RUN_STARTS] = job->run_starts.at, [OPS] = d->ops};
  for (int i = 0; i < BUFFERS; i++)
    if (tables[i]) ATTEMPT(job, airy_gpu_upload, d->buf[i], tables[i], buffer_bytes(job, i));
  const airy_relax_buffer constant[] = {AIRY_RELAX_RESISTIVITY, AIRY_RELAX_FREE,
                                        AIRY_RELAX_CUT_ROWS,    AIRY_RELAX_CUT_NODES,
                                        AIRY_RELAX_TERMS,       AIRY_RELAX_INVERSE};
  for (int i = 0; i < COUNT_OF(constant); i++)
    put(job, constant[i], 0, airy_relax_bytes(job, constant[i]));
  if (job->estimates)
    for (const airy_relax_level *level = job->level; level < job->level + job->levels; level++)
      if (level->stored)
        put(job, AIRY_RELAX_FLOATS, 4 * level->at[AIRY_RELAX_WEIGHT],
            4 * (level->at[AIRY_RELAX_ARRAYS - 1] + level->size - level->at[AIRY_RELAX_WEIGHT]));
}

static int open_gpu(airy_relax_job *job, airy_err *err) {
  int rc;
  device *d;
  airy_relax_layer *layers;
  ALLOC(&job->pool, d, 1);
  job->device = d;
  if (job->estimates) TRY(plan_cycle(job, err));
  ALLOC(&job->pool, layers, airy_relax_layer_count(job));
  airy_relax_list_layers(job, layers);
  d->stream = job->worker.stream;
  for (int i = 0; i < KERNELS; i++)
    TRY(airy_gpu_kernel(d->stream, &airy_relax_program, job->sweeping.precision, kernel_names[i],
                        &d->kernel[i], err));
  for (int i = 0; i < BUFFERS; i++)
    TRY(airy_gpu_alloc(d->stream, buffer_bytes(job, i), &d->buf[i], err));
  TRY(airy_gpu_pin(d->stream, buffer_bytes(job, TALLIES), (void **)&d->tallies, err));
  TRY(airy_gpu_pin(d->stream, buffer_bytes(job, PACKED), (void **)&d->packed, err));
  put_constants(job, layers);
  wait_for(job);
  rc = job->rc;
done:
  return rc;
}

static airy_relax_op op_on_nodes(const airy_relax_job *job, int64_t margin, double factor) {
  airy_relax_op op = airy_relax_op_on(job, 0, AIRY_RELAX_OP_NODES,
                                      grown(job->level, airy_relax_tile(job->level), margin));
  op.factor = factor;
  return op;
}

static void residual(airy_relax_job *job, double scale, airy_relax_tally *tally) {
  const airy_buf *buf = device_of(job)->buf;
  airy_relax_op op = op_on_nodes(job, 0, scale);
  launch(job, FIND_RESIDUAL, groups_of(&op), AIRY_ARGS(OP_ARGS(op, buf), PROBLEM_ARGS(job, buf)));
  collect(job, tally);
}

static void descend(airy_relax_job *job, int level, bool from_zero, airy_relax_tally *tally) {
  const airy_relax_level *coarse = &job->level[level + 1];
  if (airy_relax_gathers(job, level + 1))
    ATTEMPT(
        job, airy_gpu_zero,
        airy_buf_at(device_of(job)->buf[AIRY_RELAX_FLOATS], 4 * coarse->at[AIRY_RELAX_RESIDUAL]),
        4 * coarse->size);
  smooth_down(job, level, from_zero);
  collect(job, tally);
}

static void add_terms(airy_relax_job *job, airy_relax_term_list list) {
  const device *d = device_of(job);
  const int64_t *start = job->regrouping.start + list;
  if (start[0] == start[1]) return;
  launch(job, ADD_TERMS, airy_div_up(start[1] - start[0], (int64_t)d->kernel[ADD_TERMS].group),
         AIRY_ARGS(AIRY_BUF(d->buf[AIRY_RELAX_TERMS]), AIRY_VALUE(start[0]), AIRY_VALUE(start[1]),
                   AIRY_BUF(d->buf[AIRY_RELAX_FLOATS])));
}

static void finish_cycle(airy_relax_job *job) {
  const device *d = device_of(job);
  launch(job, RUN_OPS, 1,
         AIRY_ARGS(AIRY_BUF(d->buf[OPS]), AIRY_VALUE(d->op_count), AIRY_BUF(d->buf[LAYERS]),
                   AIRY_BUF(d->buf[AIRY_RELAX_FLOATS]), AIRY_BUF(d->buf[AIRY_RELAX_INVERSE])));
}

static void ascend(airy_relax_job *job, int level, float keep, airy_relax_tally *tally) {
  smooth_up(job, level);
  if (level) return;
  airy_relax_op op = op_on_tile(job, 0, AIRY_RELAX_OP_FINISH);
  op.factor = keep;
  run(job, op);
  collect(job, tally);
}

static void coarse_dot(airy_relax_job *job, airy_relax_tally *tally) {
  run(job, op_on_tile(job, 1, AIRY_RELAX_OP_DOT));
  collect(job, tally);
}

static void energy(airy_relax_job *job, airy_relax_tally *tally) {
  run(job, op_on_tile(job, 0, AIRY_RELAX_OP_ENERGY));
  collect(job, tally);
}

static void launch_on_potential(airy_relax_job *job, int kernel, airy_relax_op op) {
  const airy_buf *buf = device_of(job)->buf;
  launch(job, kernel, groups_of(&op),
         AIRY_ARGS(OP_ARGS(op, buf), AIRY_BUF(buf[AIRY_RELAX_POTENTIAL])));
}

static void step(airy_relax_job *job, double length) {
  launch_on_potential(job, TAKE_STEP, op_on_nodes(job, 1, length));
}

static double most_times(airy_relax_job *job, double sign) {
  airy_relax_tally tally = {.most = -INFINITY};
  launch_on_potential(job, FIND_MOST, op_on_nodes(job, 0, sign));
  collect(job, &tally);
  return tally.most;
}

static airy_relax_range span(airy_relax_job *job) {
  double low = -most_times(job, -1);
  return (airy_relax_range){low, most_times(job, 1)};
}

static int64_t count_tiles(const airy_relax_op *op) {
  return airy_div_up(op->width, AIRY_RELAX_TILE_WIDTH - 2 * AIRY_RELAX_SWEEP_RIM) *
         airy_div_up(op->end_z - op->first_z, AIRY_RELAX_TILE_HEIGHT - 2 * AIRY_RELAX_SWEEP_RIM);
}

static void sweep(airy_relax_job *job, int stages) {
  airy_buf *buf = device_of(job)->buf;
  const airy_relax_sweeping *s = &job->sweeping;
  bool tiled = s->plain && job->level->flat;
  for (int done = 0, count; done < stages; done += count) {
    count = tiled ? (int)airy_min(stages - done, AIRY_RELAX_SWEEP_RIM) : 1;
    airy_relax_op op = op_on_nodes(job, stages - done - count, s->omega);
    op.colour_bits = s->colours - 1;
    op.colour = done & op.colour_bits;
    if (tiled)
      launch(job, SWEEP_TILES, count_tiles(&op),
             AIRY_ARGS(OP_ARGS(op, buf), AIRY_VALUE(job->level[0]),
                       AIRY_BUF(buf[AIRY_RELAX_POTENTIAL]), AIRY_VALUE(count),
                       AIRY_BUF(buf[AIRY_RELAX_NEXT_POTENTIAL])));
    else
      launch(job, SWEEP_ONCE, groups_of(&op),
             AIRY_ARGS(OP_ARGS(op, buf), PROBLEM_ARGS(job, buf),
                       AIRY_BUF(buf[AIRY_RELAX_NEXT_POTENTIAL])));
    airy_buf last = buf[AIRY_RELAX_POTENTIAL];
    buf[AIRY_RELAX_POTENTIAL] = buf[AIRY_RELAX_NEXT_POTENTIAL];
    buf[AIRY_RELAX_NEXT_POTENTIAL] = last;
  }
}

const airy_relax_kernels airy_relax_gpu = {.open = open_gpu,
                                           .fetch = fetch,
                                           .put = put,
                                           .wait = wait_for,
                                           .pack = pack,
                                           .unpack = unpack,
                                           .residual = residual,
                                           .descend = descend,
                                           .add_terms = add_terms,
                                           .finish_cycle = finish_cycle,
                                           .ascend = ascend,
                                           .coarse_dot = coarse_dot,
                                           .energy = energy,
                                           .step = step,
                                           .span = span,
                                           .sweep = sweep};
