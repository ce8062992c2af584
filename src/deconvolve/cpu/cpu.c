// The sweeps on a rank's threads. Ranks that share a volume each hold some planes of every side,
// and exchange them for some columns of all planes. The arithmetic is the same for any split.
#include <omp.h>

#include "core/sleepers.h"
#include "deconvolve/cpu/sweeps.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { COLUMNS_AT_ONCE = 256, SPARE_BYTES = 64 };

typedef struct {
  airy_deconvolve_sweeps sweeps;
  const airy_deconvolve_sweep_kernels *kernels;
  int64_t point_bytes, columns, plane_bytes, own_bytes, scratch_bytes;
  char *spectrum; // this rank's planes
  char *foreign;  // its columns of the other ranks' planes
  char *scratch;
  void *roots[3];
  void *transfer_of[2]; // h, and g
  double *divergences;  // [plane][strip]
  airy_transfer *transfers;
} cpu;

static const airy_deconvolve_sweep_kernels *const kernels_of[2][AIRY_CPU_V4 + 1] = {
    [AIRY_DOUBLE] = {AIRY_LEVEL_ADDRESSES(airy_deconvolve_sweeps_double)},
    [AIRY_SINGLE] = {AIRY_LEVEL_ADDRESSES(airy_deconvolve_sweeps_float)}};

static int64_t share(const airy_deconvolve_solver *s, int64_t count, int rank) {
  return airy_deconvolve_share(count, rank, s->method.ranks);
}

static int64_t share_size(const airy_deconvolve_solver *s, int64_t count, int rank) {
  return share(s, count, rank + 1) - share(s, count, rank);
}

static void choose_lengths(airy_deconvolve_solver *s, airy_deconvolve_sweeps *sweeps) {
  for (int a = 0; a < 3; a++) {
    int64_t least = airy_deconvolve_least_length(s, a), size = s->shape.size[a],
            parts = a == AXIS_Y ? 2 : 1;
    if (s->method.periodic && a != AXIS_Y && s->span[AIRY_DECONVOLVE_ON_PSF][a].count <= size &&
        airy_lines_plan_for(size, AIRY_WIDEST_RADIX).length == size)
      least = size;
    sweeps->plan[a] = airy_lines_plan_for(airy_div_up(least, parts), AIRY_WIDEST_RADIX);
    airy_deconvolve_set_length(s, a, sweeps->plan[a].length * parts);
  }
}

// With so many planes more on each side, and room for the loads that stray by a vector.
static int allocate_sheets(airy_pool *pool, airy_deconvolve_sheets *sheets, int64_t halo,
                           airy_err *err) {
  int rc;
  int64_t margin = halo * airy_deconvolve_sheet_bytes(sheets) + SPARE_BYTES;
  ALLOC(pool, sheets->data, airy_deconvolve_sheets_bytes(sheets) + 2 * margin);
  if (!pool->measuring) sheets->data += margin;
done:
  return rc;
}

static int allocate_arrays(airy_deconvolve_solver *s, airy_deconvolve_sweeps *sweeps,
                           airy_err *err) {
  int rc;
  const airy_deconvolve_method *m = &s->method;
  TRY(allocate_sheets(&s->pool, &s->y, 0, err));
  TRY(allocate_sheets(&s->pool, &s->w, 0, err));
  TRY(allocate_sheets(&s->pool, &s->p, m->tv && m->ranks > 1, err));
  s->x = sweeps->damped = s->p;
  if (m->momentum) TRY(allocate_sheets(&s->pool, &s->x, 0, err));
  if (m->tv) TRY(allocate_sheets(&s->pool, &sweeps->damped, 0, err));
done:
  return rc;
}

static int allocate(airy_deconvolve_solver *s, airy_err *err) {
  int rc;
  const airy_deconvolve_method *m = &s->method;
  cpu *c = s->state;
  airy_deconvolve_sweeps *sweeps = &c->sweeps;
  airy_pool *pool = &s->pool;
  c->kernels = kernels_of[m->precision][m->cpu_level];
  choose_lengths(s, sweeps);
  airy_deconvolve_shape_sheets(s, c->kernels->lanes);
  TRY(allocate_arrays(s, sweeps, err));
  int64_t lanes = c->kernels->lanes, depth = s->length[AXIS_Z], half = s->length[AXIS_Y] / 2;
  int64_t planes = airy_max(s->span[AIRY_DECONVOLVE_ON_GRID][AXIS_Z].count,
                            s->span[AIRY_DECONVOLVE_ON_PSF][AXIS_Z].count);
  int64_t own_planes = share_size(s, planes, m->rank), root_bytes = 2 * s->x.real_bytes;
  sweeps->solver = s;
  sweeps->bands = airy_div_up(half, lanes);
  c->point_bytes = lanes * root_bytes;
  c->columns = airy_times(sweeps->bands, s->length[AXIS_X]);
  // Odd strides spread a column over the cache's sets.
  int64_t own_columns = share_size(s, c->columns, m->rank);
  c->plane_bytes = airy_times(c->columns | 1, c->point_bytes);
  c->own_bytes = airy_times(own_columns | 1, c->point_bytes);
  c->scratch_bytes =
      airy_round_up(airy_max(depth, sweeps->bands * lanes + half) * c->point_bytes, 128);
  ALLOC_HUGE(pool, c->spectrum, airy_times(own_planes, c->plane_bytes));
  if (m->ranks > 1) {
    ALLOC_HUGE(pool, c->foreign, airy_times(planes, c->own_bytes));
    ALLOC(pool, c->transfers, planes + own_planes * m->ranks + 4);
  }
  for (int kernel = 0; kernel < (s->shape.psf->back ? 2 : 1); kernel++) {
    c->transfer_of[kernel] = airy_pool_alloc_huge(
        pool, airy_times(own_columns, s->shape.psf->mirrored ? depth / 2 + 1 : 2 * depth),
        c->point_bytes / 2);
    HAVE_MEMORY(c->transfer_of[kernel]);
  }
  sweeps->turns = airy_pool_alloc(pool, half, root_bytes);
  HAVE_MEMORY(sweeps->turns);
  for (int a = 0; a < 3; a++) {
    sweeps->plan[a].roots = c->roots[a] = airy_pool_alloc(pool, sweeps->plan[a].length, root_bytes);
    HAVE_MEMORY(c->roots[a]);
  }
  ALLOC(pool, sweeps->from, planes);
  ALLOC(pool, sweeps->to, planes);
  ALLOC(pool, sweeps->frequency, depth);
  ALLOC(pool, c->scratch, c->scratch_bytes * m->threads);
  ALLOC(pool, c->divergences, s->y.planes * airy_deconvolve_sheets_strips(&s->y));
done:
  return rc;
}

static int open_cpu(airy_deconvolve_solver *s, airy_err *err) {
  (void)err;
  cpu *c = s->state;
  const airy_lines_plan *plan = c->sweeps.plan;
  airy_precision precision = s->method.precision;
  for (int a = 0; a < 3; a++)
    airy_lines_roots(precision, plan[a].length, -1 / (double)plan[a].length, c->roots[a]);
  airy_lines_roots(precision, plan[AXIS_Y].length, 0.5 / (double)s->length[AXIS_Y],
                   c->sweeps.turns);
  for (int64_t place = 0; place < plan->length; place++) {
    int64_t frequency = airy_lines_frequency(plan, place);
    c->sweeps.frequency[place] = (int32_t)airy_min(frequency, plan->length - frequency);
  }
  return AIRY_OK;
}

// Some processors take a hundred times as long over denormal numbers. Returns the old setting.
static unsigned set_flushing(unsigned bits) {
#ifdef __x86_64__
  const unsigned both = 0x8040, old = _mm_getcsr();
  _mm_setcsr((old & ~both) | (bits & both));
  return old;
#else
  return bits;
#endif
}

static void swap_halos(const airy_deconvolve_solver *s) {
  const cpu *c = s->state;
  const airy_deconvolve_sheets *p = &s->p;
  int count = 0;
  if (p->planes)
    for (int up = 0; up < 2; up++) {
      int64_t own = up ? p->first + p->planes - 1 : p->first, other = up ? own + 1 : own - 1;
      if (other < 0 || other >= s->span[AIRY_DECONVOLVE_ON_GRID][AXIS_Z].count) continue;
      for (int sends = 0; sends < 2; sends++)
        c->transfers[count++] =
            (airy_transfer){.rank = s->method.rank + (up ? 1 : -1),
                            .sends = sends,
                            .data = airy_deconvolve_sheets_strip(p, sends ? own : other, 0),
                            .bytes = airy_deconvolve_sheet_bytes(p)};
    }
  airy_comm_exchange(s->method.comm, c->transfers, count);
}

typedef struct {
  const airy_deconvolve_solver *solver;
  airy_deconvolve_step step;
  int64_t first, strips;
} sweep;

enum { INVERSE_BANDS, STRIPS, FORWARD_BANDS, PHASES };

static int64_t items_of(const sweep *w, int phase) {
  const cpu *c = w->solver->state;
  if (phase == STRIPS) return w->strips;
  return (phase == INVERSE_BANDS ? airy_deconvolve_takes(w->step) : !w->step.last) ? c->sweeps.bands
                                                                                   : 0;
}

static void run_item(const sweep *w, int phase, int64_t plane, int64_t item) {
  const cpu *c = w->solver->state;
  char *spectrum = c->spectrum + plane * c->plane_bytes;
  if (phase != STRIPS) {
    c->kernels->across(&c->sweeps, airy_deconvolve_side_of(w->step), spectrum, item,
                       phase == INVERSE_BANDS);
    return;
  }
  double divergence = c->kernels->strip(&c->sweeps, w->step, spectrum, w->first + plane, item,
                                        c->scratch + c->scratch_bytes * omp_get_thread_num());
  if (w->step.action == AIRY_DECONVOLVE_RATIO)
    c->divergences[plane * w->strips + item] = divergence;
}

// A thread keeps a plane in its cache through all phases. Threads share the planes that would not
// go round evenly.
static int sweep_planes(airy_deconvolve_solver *s, airy_deconvolve_step step, airy_err *err) {
  (void)err;
  const cpu *c = s->state;
  const airy_deconvolve_method *m = &s->method;
  const rl_span *span = s->span[airy_deconvolve_side_of(step)];
  const sweep w = {.solver = s,
                   .step = step,
                   .first = share(s, span->count, m->rank),
                   .strips = airy_div_up(span[AXIS_X].count, c->kernels->lanes)};
  int64_t planes = share_size(s, span->count, m->rank), alone = planes - planes % m->threads;
  bool damps = step.action == AIRY_DECONVOLVE_UPDATE && m->tv && !step.fresh;
  if (damps && m->ranks > 1) swap_halos(s);
  atomic_int arrived = 0;
#pragma omp parallel num_threads(m->threads)
  {
    unsigned flushing = set_flushing(~0U);
    if (damps) {
#pragma omp for schedule(static)
      for (int64_t i = 0; i < planes * w.strips; i++)
        c->kernels->damp(&c->sweeps, w.first + i / w.strips, i % w.strips);
    }
#pragma omp for schedule(dynamic) nowait
    for (int64_t plane = 0; plane < alone; plane++)
      for (int phase = 0; phase < PHASES; phase++)
        for (int64_t item = 0; item < items_of(&w, phase); item++) run_item(&w, phase, plane, item);
    if (alone < planes)
      for (int phase = 0; phase < PHASES; phase++) {
        int64_t items = items_of(&w, phase);
#pragma omp for schedule(guided)
        for (int64_t i = 0; i < (planes - alone) * items; i++)
          run_item(&w, phase, alone + i / items, i % items);
      }
    set_flushing(flushing);
    airy_sleepers_linger(&arrived);
  }
  if (step.action != AIRY_DECONVOLVE_RATIO) return AIRY_OK;
  s->divergence = 0;
  for (int64_t i = 0; i < planes * w.strips; i++) s->divergence += c->divergences[i];
  return AIRY_OK;
}

static void find_columns(const airy_deconvolve_solver *s, airy_deconvolve_side side,
                         char **starts) {
  const cpu *c = s->state;
  int rank = s->method.rank;
  int64_t planes = s->span[side][AXIS_Z].count, first = share(s, planes, rank),
          end = share(s, planes, rank + 1);
  char *own = c->spectrum + share(s, c->columns, rank) * c->point_bytes;
  for (int64_t z = 0; z < planes; z++)
    starts[z] =
        z >= first && z < end ? own + (z - first) * c->plane_bytes : c->foreign + z * c->own_bytes;
}

// A message is one rank's columns of one plane, which lie together at both ends.
static void exchange(const airy_deconvolve_solver *s, airy_deconvolve_side side, bool to_columns) {
  const cpu *c = s->state;
  int count = 0, own = s->method.rank;
  int64_t planes = s->span[side][AXIS_Z].count;
  if (s->method.ranks == 1) return;
  for (int step = 1; step < s->method.ranks; step++) {
    int rank = (own + step) % s->method.ranks;
    for (int64_t z = share(s, planes, rank); z < share(s, planes, rank + 1); z++)
      c->transfers[count++] =
          (airy_transfer){.rank = rank,
                          .sends = !to_columns,
                          .data = c->foreign + z * c->own_bytes,
                          .bytes = share_size(s, c->columns, own) * c->point_bytes};
    for (int64_t i = 0; i < share_size(s, planes, own); i++)
      c->transfers[count++] = (airy_transfer){
          .rank = rank,
          .sends = to_columns,
          .data = c->spectrum + i * c->plane_bytes + share(s, c->columns, rank) * c->point_bytes,
          .bytes = share_size(s, c->columns, rank) * c->point_bytes};
  }
  airy_comm_exchange(s->method.comm, c->transfers, count);
  airy_stage_lap(&s->worker->stages, AIRY_DECONVOLVE_STAGE_EXCHANGE, &s->worker->clock_s);
}

static int sweep_columns(airy_deconvolve_solver *s, airy_deconvolve_side from, airy_err *err) {
  (void)err;
  cpu *c = s->state;
  c->sweeps.transfer = c->transfer_of[airy_deconvolve_goes_by_back(s, from)];
  airy_deconvolve_side to =
      from == AIRY_DECONVOLVE_ON_GRID ? AIRY_DECONVOLVE_ON_IMAGE : AIRY_DECONVOLVE_ON_GRID;
  int64_t columns = share_size(s, c->columns, s->method.rank);
  int64_t at_once = airy_clamp(columns / s->method.threads / 4, 1, COLUMNS_AT_ONCE);
  find_columns(s, from, c->sweeps.from);
  find_columns(s, to, c->sweeps.to);
  exchange(s, from, true);
  atomic_int arrived = 0;
#pragma omp parallel num_threads(s->method.threads)
  {
    unsigned flushing = set_flushing(~0U);
#pragma omp for schedule(dynamic) nowait
    for (int64_t first = 0; first < columns; first += at_once)
      c->kernels->columns(&c->sweeps, from, first, airy_min(first + at_once, columns),
                          c->scratch + c->scratch_bytes * omp_get_thread_num());
    set_flushing(flushing);
    airy_sleepers_linger(&arrived);
  }
  if (from == AIRY_DECONVOLVE_ON_PSF || s->method.ranks == 1) return AIRY_OK;
  double now_s = airy_clock_s();
  s->worker->stages.seconds[AIRY_DECONVOLVE_STAGE_COLUMNS] += now_s - s->worker->clock_s;
  s->worker->clock_s = now_s;
  exchange(s, to, false);
  return AIRY_OK;
}

const airy_deconvolve_engine airy_deconvolve_cpu = {.state_bytes = sizeof(cpu),
                                                    .allocate = allocate,
                                                    .open = open_cpu,
                                                    .planes = sweep_planes,
                                                    .columns = sweep_columns};
