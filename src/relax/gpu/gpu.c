// The solver's kernels on a GPU: launches those of gpu/kernels/relax/relax.cl. All levels stay
// there.
#include "relax/kernels.h"
#include "relax/layout.h"

// It needs the shared header, which the others bring.
#include "gpu/kernels/relax/ops.h"

extern const airy_gpu_program airy_relax_program;

enum {
  START_NODES,
  SWEEP_NODES,
  RESTRICT_NODES,
  TALLY_NODES,
  SMOOTH_TILES,
  RUN_OPS,
  FIND_RESIDUAL,
  TAKE_STEP,
  SWEEP_ONCE,
  SWEEP_TILES,
  KERNELS
};
static const char *const kernel_names[KERNELS] = {
    [START_NODES] = "start_nodes",       [SWEEP_NODES] = "sweep_nodes",
    [RESTRICT_NODES] = "restrict_nodes", [TALLY_NODES] = "tally_nodes",
    [SMOOTH_TILES] = "smooth_tiles",     [RUN_OPS] = "run_ops",
    [FIND_RESIDUAL] = "find_residual",   [TAKE_STEP] = "take_step",
    [SWEEP_ONCE] = "sweep_once",         [SWEEP_TILES] = "sweep_tiles"};

enum { LEVELS = AIRY_RELAX_BUFFERS, OPS, TALLIES, BUFFERS };
enum { TAIL_NODES = 4096 };

typedef struct {
  airy_stream *stream; // the worker's, which owns the kernels and buffers
  airy_kernel kernel[KERNELS];
  airy_buf buf[BUFFERS];
  double *tallies; // pinned
  int64_t groups;  // of the last launch

  bool records; // the tail's ops, rather than launching them
  int64_t op_count;
  airy_relax_op *ops; // NULL while they are counted
} device;

static device *device_of(const airy_relax_job *job) { return job->device; }

#define ATTEMPT(job, call, ...) \
  ((job)->rc = (job)->rc ? (job)->rc : call(device_of(job)->stream, __VA_ARGS__, &(job)->err))

// The kernels' MARK_PARAMETERS.
#define MARKS(buf)                                                        \
  AIRY_BUF((buf)[AIRY_RELAX_FREE]), AIRY_BUF((buf)[AIRY_RELAX_CUT_ROWS]), \
      AIRY_BUF((buf)[AIRY_RELAX_CUT_NODES])

static void launch(airy_relax_job *job, int kernel, int64_t groups, const airy_arg *args) {
  device *d = device_of(job);
  d->groups = airy_min(groups, AIRY_RELAX_MOST_GROUPS);
  ATTEMPT(job, airy_gpu_launch, &d->kernel[kernel],
          (airy_grid){.items = {d->groups * d->kernel[kernel].group, 1, 1}}, args);
}

static int64_t node_groups(const airy_relax_box *box) {
  return airy_div_up(airy_relax_box_nodes(box), AIRY_GROUP);
}

static int64_t tile_groups(const airy_relax_box *box, int64_t rim) {
  return airy_div_up(box->end[AIRY_RELAX_X], AIRY_RELAX_TILE_WIDTH - 2 * rim) *
         airy_div_up(airy_relax_box_side(box, AIRY_RELAX_Z), AIRY_RELAX_TILE_HEIGHT - 2 * rim);
}

static void launch_op(airy_relax_job *job, int kernel, int64_t groups, airy_relax_op op) {
  const airy_buf *buf = device_of(job)->buf;
  launch(job, kernel, groups,
         AIRY_ARGS(AIRY_VALUE(op), AIRY_VALUE(job->level[op.level]),
                   AIRY_VALUE(job->level[op.level + 1]), AIRY_BUF(buf[AIRY_RELAX_FLOATS]),
                   MARKS(buf), AIRY_BUF(buf[TALLIES])));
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

// An empty tile has no ghosts to work on.
static airy_relax_box grown(const airy_relax_level *level, airy_relax_box box, int64_t margin) {
  return airy_relax_box_rows(&box) ? airy_relax_grown(level, box, margin, 1) : box;
}

static void run(airy_relax_job *job, airy_relax_op op) {
  device *d = device_of(job);
  if (d->records) {
    if (d->ops) d->ops[d->op_count] = op;
    d->op_count++;
    return;
  }
  int kernel = airy_relax_op_starts(op.kind)       ? START_NODES
               : airy_relax_op_sweeps(op.kind)     ? SWEEP_NODES
               : op.kind == AIRY_RELAX_OP_RESTRICT ? RESTRICT_NODES
                                                   : TALLY_NODES;
  launch_op(job, kernel, node_groups(&op.box), op);
}

static void run_on_tile(airy_relax_job *job, int64_t kind, int level, airy_relax_tally *tally) {
  run(job,
      (airy_relax_op){.kind = kind, .level = level, .box = airy_relax_tile(&job->level[level])});
  collect(job, tally);
}

// The way down or up, as `kind` begins it.
static void smooth(airy_relax_job *job, int index, int64_t kind, float keep) {
  const airy_relax_level *level = &job->level[index];
  bool down = kind != AIRY_RELAX_OP_PROLONG;
  airy_relax_box tile = airy_relax_tile(level), box = down && airy_relax_box_rows(&tile)
                                                          ? airy_relax_with_pairs(level, tile)
                                                          : tile;
  if (level->flat && !device_of(job)->records) {
    launch_op(job, SMOOTH_TILES, tile_groups(&box, AIRY_RELAX_CYCLE_RIM),
              (airy_relax_op){.kind = kind, .level = index, .box = box, .keep = keep});
    return;
  }
  int64_t margin = AIRY_RELAX_HALF_SWEEPS + (kind == AIRY_RELAX_OP_FROM_LAST);
  int64_t target = level->odd_seam ? job->float_count : level->at[AIRY_RELAX_Z_DOWN];
  run(job, (airy_relax_op){.kind = kind, .level = index, .box = grown(level, box, margin)});
  while (--margin >= down) {
    airy_relax_op op = {.kind = AIRY_RELAX_OP_HALF_SWEEP,
                        .level = index,
                        .colour = margin % 2,
                        .target = target,
                        .box = grown(level, box, margin)};
    run(job, op);
    op.kind = AIRY_RELAX_OP_COPY_BACK;
    if (level->odd_seam) run(job, op);
  }
  run(job, down ? (airy_relax_op){.kind = AIRY_RELAX_OP_RESTRICT,
                                  .level = index,
                                  .box = airy_relax_parents(level)}
                : (airy_relax_op){
                      .kind = AIRY_RELAX_OP_FINISH, .level = index, .box = tile, .keep = keep});
}

static void record_visits(airy_relax_job *job, int level) {
  if (level == job->levels - 1) {
    run_on_tile(job, AIRY_RELAX_OP_DIRECT, level, NULL);
    return;
  }
  for (int visit = 0; visit < job->level[level].visits; visit++) {
    smooth(job, level, visit ? AIRY_RELAX_OP_FROM_LAST : AIRY_RELAX_OP_FROM_ZERO, 0);
    record_visits(job, level + 1);
    smooth(job, level, AIRY_RELAX_OP_PROLONG, 0);
  }
}

static int record_tail(airy_relax_job *job, airy_err *err) {
  int rc;
  device *d = device_of(job);
  for (job->tail = 1; airy_relax_nodes(&job->level[job->tail]) >= TAIL_NODES;) job->tail++;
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
    case LEVELS: return (job->levels + 1) * (int64_t)sizeof(airy_relax_level);
    case OPS: return device_of(job)->op_count * (int64_t)sizeof(airy_relax_op);
    case TALLIES: return INT64_C(16) * AIRY_RELAX_MOST_GROUPS;
    default: return airy_relax_bytes(job, (airy_relax_buffer)buffer) + spare;
  }
}

// The back end's own buffers, which follow these, are tiny.
void airy_relax_gpu_note_buffers(const airy_relax_job *job, airy_plan *plan) {
  int64_t bytes[AIRY_RELAX_BUFFERS];
  for (int i = 0; i < AIRY_RELAX_BUFFERS; i++) bytes[i] = buffer_bytes(job, i);
  airy_plan_note_buffers(plan, bytes, AIRY_RELAX_BUFFERS);
}

static int open_gpu(airy_relax_job *job, airy_err *err) {
  int rc;
  device *d;
  ALLOC(&job->pool, d, 1);
  job->device = d;
  if (job->estimates) TRY(record_tail(job, err));
  d->stream = job->worker.stream;
  for (int i = 0; i < KERNELS; i++)
    TRY(airy_gpu_kernel(d->stream, &airy_relax_program, job->sweeping.precision, kernel_names[i],
                        &d->kernel[i], err));
  for (int i = 0; i < BUFFERS; i++)
    TRY(airy_gpu_alloc(d->stream, buffer_bytes(job, i), &d->buf[i], err));
  TRY(airy_gpu_pin(d->stream, buffer_bytes(job, TALLIES), (void **)&d->tallies, err));
  TRY(airy_gpu_upload(d->stream, d->buf[LEVELS], job->level,
                      job->levels * (int64_t)sizeof(airy_relax_level), err));
  TRY(airy_gpu_upload(d->stream, d->buf[OPS], d->ops, buffer_bytes(job, OPS), err));
  const airy_relax_buffer constant[] = {AIRY_RELAX_RESISTIVITY, AIRY_RELAX_FREE,
                                        AIRY_RELAX_CUT_ROWS, AIRY_RELAX_CUT_NODES,
                                        AIRY_RELAX_INVERSE};
  for (int i = 0; i < COUNT_OF(constant); i++)
    put(job, constant[i], 0, airy_relax_bytes(job, constant[i]));
  if (job->estimates)
    for (const airy_relax_level *level = job->level; level < job->level + job->levels; level++)
      if (level->stored)
        put(job, AIRY_RELAX_FLOATS, 4 * level->at[AIRY_RELAX_WEIGHT],
            4 * (level->at[AIRY_RELAX_ARRAYS - 1] + level->size - level->at[AIRY_RELAX_WEIGHT]));
  wait_for(job);
  rc = job->rc;
done:
  return rc;
}

static void residual(airy_relax_job *job, double scale, airy_relax_tally *tally) {
  const airy_buf *buf = device_of(job)->buf;
  airy_relax_box box = airy_relax_tile(job->level);
  launch(job, FIND_RESIDUAL, node_groups(&box),
         AIRY_ARGS(AIRY_VALUE(job->level[0]), AIRY_VALUE(box), AIRY_BUF(buf[AIRY_RELAX_POTENTIAL]),
                   AIRY_BUF(buf[AIRY_RELAX_RESISTIVITY]), AIRY_BUF(buf[AIRY_RELAX_SOURCE]),
                   AIRY_INDEX(job->sourced), MARKS(buf), AIRY_BUF(buf[AIRY_RELAX_WALLS]),
                   AIRY_VALUE(scale), AIRY_BUF(buf[AIRY_RELAX_FLOATS]), AIRY_BUF(buf[TALLIES])));
  collect(job, tally);
}

static void descend(airy_relax_job *job, int level, bool from_zero, airy_relax_tally *tally) {
  const airy_relax_level *coarse = &job->level[level + 1];
  if (airy_relax_gathers(job, level + 1))
    ATTEMPT(
        job, airy_gpu_zero,
        airy_buf_at(device_of(job)->buf[AIRY_RELAX_FLOATS], 4 * coarse->at[AIRY_RELAX_RESIDUAL]),
        4 * coarse->size);
  smooth(job, level, from_zero ? AIRY_RELAX_OP_FROM_ZERO : AIRY_RELAX_OP_FROM_LAST, 0);
  collect(job, tally);
}

static void finish_cycle(airy_relax_job *job) {
  const device *d = device_of(job);
  launch(job, RUN_OPS, 1,
         AIRY_ARGS(AIRY_BUF(d->buf[OPS]), AIRY_VALUE(d->op_count), AIRY_BUF(d->buf[LEVELS]),
                   AIRY_BUF(d->buf[AIRY_RELAX_FLOATS]), AIRY_BUF(d->buf[AIRY_RELAX_INVERSE])));
}

static void ascend(airy_relax_job *job, int level, float keep, airy_relax_tally *tally) {
  smooth(job, level, AIRY_RELAX_OP_PROLONG, keep);
  collect(job, tally);
}

static void coarse_dot(airy_relax_job *job, airy_relax_tally *tally) {
  run_on_tile(job, AIRY_RELAX_OP_DOT, 1, tally);
}

static void energy(airy_relax_job *job, airy_relax_tally *tally) {
  run_on_tile(job, AIRY_RELAX_OP_ENERGY, 0, tally);
}

static void step(airy_relax_job *job, double length) {
  const airy_buf *buf = device_of(job)->buf;
  airy_relax_box box = grown(job->level, airy_relax_tile(job->level), 1);
  launch(job, TAKE_STEP, node_groups(&box),
         AIRY_ARGS(AIRY_VALUE(job->level[0]), AIRY_VALUE(box), AIRY_BUF(buf[AIRY_RELAX_FLOATS]),
                   AIRY_VALUE(length), AIRY_BUF(buf[AIRY_RELAX_POTENTIAL])));
}

static void sweep(airy_relax_job *job, int stages) {
  airy_buf *buf = device_of(job)->buf;
  const airy_relax_sweeping *s = &job->sweeping;
  int64_t bits = s->colours - 1;
  bool tiled = s->plain && job->level->flat;
  for (int64_t done = 0, count; done < stages; done += count) {
    count = tiled ? airy_min(stages - done, AIRY_RELAX_SWEEP_RIM) : 1;
    airy_relax_box box = grown(job->level, airy_relax_tile(job->level), stages - done - count);
    if (tiled)
      launch(
          job, SWEEP_TILES, tile_groups(&box, AIRY_RELAX_SWEEP_RIM),
          AIRY_ARGS(AIRY_VALUE(job->level[0]), AIRY_VALUE(box), AIRY_BUF(buf[AIRY_RELAX_POTENTIAL]),
                    AIRY_BUF(buf[AIRY_RELAX_FREE]), AIRY_VALUE(s->omega), AIRY_VALUE(bits),
                    AIRY_VALUE(count), AIRY_BUF(buf[AIRY_RELAX_NEXT_POTENTIAL])));
    else
      launch(job, SWEEP_ONCE, node_groups(&box),
             AIRY_ARGS(AIRY_VALUE(job->level[0]), AIRY_VALUE(box),
                       AIRY_BUF(buf[AIRY_RELAX_POTENTIAL]), AIRY_BUF(buf[AIRY_RELAX_RESISTIVITY]),
                       AIRY_BUF(buf[AIRY_RELAX_SOURCE]), AIRY_INDEX(job->sourced), MARKS(buf),
                       AIRY_BUF(buf[AIRY_RELAX_WALLS]), AIRY_VALUE(s->omega), AIRY_VALUE(bits),
                       AIRY_INDEX(done & bits), AIRY_BUF(buf[AIRY_RELAX_NEXT_POTENTIAL])));
    airy_buf last = buf[AIRY_RELAX_POTENTIAL];
    buf[AIRY_RELAX_POTENTIAL] = buf[AIRY_RELAX_NEXT_POTENTIAL];
    buf[AIRY_RELAX_NEXT_POTENTIAL] = last;
  }
}

const airy_relax_kernels airy_relax_gpu = {.open = open_gpu,
                                           .fetch = fetch,
                                           .put = put,
                                           .wait = wait_for,
                                           .residual = residual,
                                           .descend = descend,
                                           .finish_cycle = finish_cycle,
                                           .ascend = ascend,
                                           .coarse_dot = coarse_dot,
                                           .energy = energy,
                                           .step = step,
                                           .sweep = sweep};
