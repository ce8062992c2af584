// The solver's kernels on the CPU: cuts a tile into blocks, and shares those among threads.
#include <omp.h>

#include "core/lock.h"
#include "core/sleepers.h"
#include "relax/cpu/blocks.h"
#include "relax/tile.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

enum {
  CYCLE_STRIP = 4096,       // nodes
  SWEEP_STRIP = 768,        // so that the rows of a stage fit 48 KiB of L1
  WAVE_BYTES = 800 << 10,   // of scratch that a 3-D block aims at, to stay in L2
  LEAST_BLOCK_NODES = 12000 // fewer do not repay waking a thread
};

typedef struct {
  int64_t scratch_bytes; // for each thread
  char *scratch;
} cpu;

static const airy_relax_cycle_kernels *const cycles[] = {AIRY_LEVEL_ADDRESSES(airy_relax_cycle)};
static airy_relax_block_kernel *const sweeps[][COUNT_OF(cycles)] = {
    [AIRY_DOUBLE] = {AIRY_LEVEL_ADDRESSES(airy_relax_sweep_double)},
    [AIRY_SINGLE] = {AIRY_LEVEL_ADDRESSES(airy_relax_sweep_float)}};

static const airy_relax_gradient_kernels *const gradients[] = {
    AIRY_LEVEL_ADDRESSES(airy_relax_gradients)};

// How a kernel goes through a block. The bytes are for each node of a plane of it.
typedef struct {
  int64_t reach, strip_nodes, scratch_bytes, cached_bytes;
} traits;

static const traits streaming = {.reach = 0, .strip_nodes = INT32_MAX, .scratch_bytes = 16};

static traits smoothing(const airy_relax_level *level) {
  return (traits){.reach = AIRY_RELAX_CYCLE_REACH,
                  .strip_nodes = CYCLE_STRIP,
                  .scratch_bytes = INT64_C(4) * AIRY_RELAX_CYCLE_PLANES,
                  .cached_bytes = level->stored ? 128 : 68};
}

static traits sweeping(const airy_relax_job *job) {
  int64_t stages = job->sweeping.stages,
          bytes = 8 * airy_relax_sweep_planes(stages, airy_relax_sweep_fronts(job->level),
                                              job->cuts.any_nodes);
  return (traits){
      .reach = stages, .strip_nodes = SWEEP_STRIP, .scratch_bytes = bytes, .cached_bytes = bytes};
}

static int64_t strip_width(const airy_relax_level *level, traits t) {
  int64_t pitch = airy_relax_pitch(level), strips = airy_div_up(pitch, t.strip_nodes);
  return level->axis[AIRY_RELAX_X].periodic
             ? pitch
             : airy_round_up(airy_div_up(pitch, strips), AIRY_RELAX_ROW_STEP);
}

// A block's stages overlap the next block's, so it has at least a few times their reach.
static int64_t most_rows(const airy_relax_level *level, traits t) {
  int64_t rows = airy_max(level->axis[AIRY_RELAX_Y].end - level->axis[AIRY_RELAX_Y].first, 1);
  if (!t.reach) return rows + 2;
  int64_t cached = WAVE_BYTES / (t.cached_bytes * strip_width(level, t));
  return airy_min(rows, airy_max(cached - 2 * t.reach, 6 * t.reach));
}

static int64_t scratch_bytes(const airy_relax_level *level, traits t) {
  // A block may gain a row from its last pair.
  int64_t rows = level->flat || !t.reach ? 1 : most_rows(level, t) + 2 * t.reach + 1;
  return airy_times(rows * airy_relax_wave_pitch(strip_width(level, t)), t.scratch_bytes);
}

int64_t airy_relax_cpu_scratch_bytes(const airy_relax_job *job) {
  int64_t bytes =
      airy_max(scratch_bytes(job->level, streaming), scratch_bytes(job->level, sweeping(job)));
  if (job->estimates)
    for (int index = 0; index < job->levels; index++)
      bytes = airy_max(bytes, scratch_bytes(&job->level[index], smoothing(&job->level[index])));
  return airy_round_up(bytes, 4096);
}

static int open_cpu(airy_relax_job *job, airy_err *err) {
  int rc;
  cpu *c;
  ALLOC(&job->pool, c, 1);
  c->scratch_bytes = airy_relax_cpu_scratch_bytes(job);
  ALLOC(&job->pool, c->scratch, airy_times(job->threads, c->scratch_bytes));
  job->device = c;
  job->tail = job->levels - 1;
done:
  return rc;
}

// The number of slabs that gives each thread as many blocks, unless they would be too thin.
static int64_t count_slabs(int64_t columns, int64_t planes, int threads, traits t) {
  int64_t slabs = 1, most = airy_max(planes / airy_max(4 * t.reach, 1), 1);
  while (slabs < most && columns * slabs % threads) slabs++;
  return slabs;
}

static airy_relax_pieces cut_blocks(const airy_relax_level *level, airy_relax_box box, int threads,
                                    traits t) {
  int64_t rows = airy_relax_box_side(&box, AIRY_RELAX_Y),
          planes = airy_relax_box_side(&box, AIRY_RELAX_Z);
  int64_t width = strip_width(level, t), strips = airy_div_up(airy_relax_pitch(level), width);
  int64_t bands = airy_div_up(rows, most_rows(level, t));
  int64_t slabs = count_slabs(strips * bands, planes, threads, t);
  if (strips * bands * slabs < threads)
    bands = airy_max(bands, airy_min(threads / (strips * slabs), rows / (2 * t.reach + 1)));
  box.first[AIRY_RELAX_X] = 0;
  box.end[AIRY_RELAX_X] = airy_relax_pitch(level);
  return airy_relax_box_cut(
      box, (int64_t[]){width, airy_div_up(rows, bands), airy_div_up(planes, slabs)});
}

// Corrections fade through the subnormal numbers, which some processors are very slow on.
static unsigned set_float_mode(unsigned mode) {
#ifdef __SSE__
  unsigned before = _mm_getcsr();
  _mm_setcsr(mode ? mode : before | _MM_FLUSH_ZERO_ON);
  mode = before;
#endif
  return mode;
}

static void run_share(const airy_relax_block_task *task, airy_relax_block_kernel *kernel,
                      const airy_relax_pieces *blocks, int thread, int threads,
                      airy_relax_tally *tally) {
  const cpu *c = task->job->device;
  airy_relax_block block;
  block.scratch = c->scratch + thread * c->scratch_bytes;
  if (tally) block.tally = (airy_relax_tally){0};
  unsigned mode = set_float_mode(0);
  for (int64_t i = blocks->count * thread / threads; i < blocks->count * (thread + 1) / threads;
       i++) {
    block.box = airy_relax_pieces_at(blocks, i);
    kernel(task, &block);
  }
  set_float_mode(mode);
  if (!tally) return;
  airy_lock(AIRY_LOCK_BRIEF);
  airy_exact_merge(&tally->sum, &block.tally.sum);
  tally->most = fmax(tally->most, block.tally.most);
  airy_unlock(AIRY_LOCK_BRIEF);
}

static void run_blocks(airy_relax_block_task task, airy_relax_block_kernel *kernel, traits t,
                       int64_t ghosts, airy_relax_tally *tally) {
  airy_relax_box box = airy_relax_tile(task.level);
  if (!airy_relax_box_rows(&box)) return;
  int threads =
      (int)airy_clamp(airy_relax_box_nodes(&box) / LEAST_BLOCK_NODES, 1, task.job->threads);
  airy_relax_pieces blocks =
      cut_blocks(task.level, airy_relax_grown(task.level, box, ghosts, 1), threads, t);
  task.tallies = tally;
  if (threads == 1) {
    run_share(&task, kernel, &blocks, 0, 1, tally);
    return;
  }
  atomic_int arrived = 0;
#pragma omp parallel num_threads(task.job->threads) // a team of one size is not made anew
  {
    run_share(&task, kernel, &blocks, omp_get_thread_num(), omp_get_num_threads(), tally);
    airy_sleepers_linger(&arrived);
  }
}

static void residual(airy_relax_job *job, double scale, airy_relax_tally *tally) {
  run_blocks((airy_relax_block_task){.job = job, .level = job->level, .factor = scale},
             gradients[job->cpu_level]->residual, streaming, 0, tally);
}

static void descend(airy_relax_job *job, int level, bool from_zero, airy_relax_tally *tally) {
  const airy_relax_level *coarse = &job->level[level + 1];
  if (airy_relax_gathers(job, level + 1))
    memset(job->floats + coarse->at[AIRY_RELAX_RESIDUAL], 0, coarse->size * sizeof *job->floats);
  run_blocks(
      (airy_relax_block_task){.job = job, .level = &job->level[level], .from_zero = from_zero},
      cycles[job->cpu_level]->descend, smoothing(&job->level[level]), 0, tally);
}

static void add_terms(airy_relax_job *job, airy_relax_term_list list) {
  const int64_t *start = job->regrouping.start + list;
  for (int64_t i = start[0]; i < start[1];)
    i = airy_relax_add_terms(job->regrouping.terms, i, start[1], job->floats);
}

static void solve_coarsest(airy_relax_job *job) {
  const airy_relax_level *level = &job->level[job->tail];
  const airy_relax_level_axis *axis = level->axis;
  int64_t place[AIRY_RELAX_DIRECT_NODES], count = 0;
  double solution[AIRY_RELAX_DIRECT_NODES] = {0};
  for (int64_t z = 0; z < axis[AIRY_RELAX_Z].nodes; z++)
    for (int64_t y = 0; y < axis[AIRY_RELAX_Y].nodes; y++)
      for (int64_t x = 0, row = airy_relax_node(level, 0, y, z); x < axis[AIRY_RELAX_X].nodes; x++)
        place[count++] = row + airy_relax_x_slot(level, x);
  for (int64_t j = 0; j < count; j++) {
    double r = job->floats[level->at[AIRY_RELAX_RESIDUAL] + place[j]];
    for (int64_t i = 0; i < count; i++) solution[i] += job->inverse[j * count + i] * r;
  }
  for (int64_t i = 0; i < count; i++)
    job->floats[level->at[AIRY_RELAX_Z_UP] + place[i]] = (float)solution[i];
}

static void ascend(airy_relax_job *job, int level, float keep, airy_relax_tally *tally) {
  run_blocks((airy_relax_block_task){.job = job, .level = &job->level[level], .factor = keep},
             cycles[job->cpu_level]->ascend, smoothing(&job->level[level]), 0, tally);
}

static void coarse_dot(airy_relax_job *job, airy_relax_tally *tally) {
  run_blocks((airy_relax_block_task){.job = job, .level = job->level + 1},
             gradients[job->cpu_level]->dot, streaming, 0, tally);
}

static void energy(airy_relax_job *job, airy_relax_tally *tally) {
  run_blocks((airy_relax_block_task){.job = job, .level = job->level},
             gradients[job->cpu_level]->energy, streaming, 0, tally);
}

static void step(airy_relax_job *job, double length) {
  run_blocks((airy_relax_block_task){.job = job, .level = job->level, .factor = length},
             gradients[job->cpu_level]->step, streaming, 1, NULL);
}

static void sweep(airy_relax_job *job, int stages) {
  run_blocks((airy_relax_block_task){.job = job, .level = job->level, .stages = stages},
             sweeps[job->sweeping.precision][job->cpu_level], sweeping(job), 0, NULL);
  double *last = job->potential;
  job->potential = job->next_potential;
  job->next_potential = last;
}

static airy_relax_range span(airy_relax_job *job) { return airy_relax_tile_span(job, false); }

static char *pack(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array) {
  airy_relax_pack(job, runs, array, job->packed);
  return job->packed;
}

static void unpack(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array,
                   const char *packed) {
  airy_relax_unpack(job, runs, array, packed);
}

static void copy_nothing(airy_relax_job *job, airy_relax_buffer buffer, int64_t offset,
                         int64_t bytes) {
  (void)job;
  (void)buffer;
  (void)offset;
  (void)bytes;
}

static void do_nothing(airy_relax_job *job) { (void)job; }

const airy_relax_kernels airy_relax_cpu = {.open = open_cpu,
                                           .fetch = copy_nothing,
                                           .put = copy_nothing,
                                           .wait = do_nothing,
                                           .pack = pack,
                                           .unpack = unpack,
                                           .residual = residual,
                                           .descend = descend,
                                           .add_terms = add_terms,
                                           .finish_cycle = solve_coarsest,
                                           .ascend = ascend,
                                           .coarse_dot = coarse_dot,
                                           .energy = energy,
                                           .step = step,
                                           .span = span,
                                           .sweep = sweep};
