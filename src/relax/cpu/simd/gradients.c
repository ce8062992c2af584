// The steps of conjugate gradients around the cycle, on a block of whole rows.
#include "relax/cpu/simd/rows.h"

#define EACH_ROW(block, row)                                                                   \
  for (airy_relax_row row = {.z = (block)->box.first[AIRY_RELAX_Z]};                           \
       (row).z < (block)->box.end[AIRY_RELAX_Z]; (row).z++)                                    \
    for ((row).y = (block)->box.first[AIRY_RELAX_Y]; (row).y < (block)->box.end[AIRY_RELAX_Y]; \
         (row).y++)

static float *row_of(const airy_relax_block_task *task, int array, airy_relax_row row) {
  return task->job->floats + task->level->at[array] + airy_relax_node(task->level, 0, row.y, row.z);
}

static int pairs_of(const airy_relax_level *level) {
  return (int)airy_relax_pitch(level) / 2 & -AIRY_RELAX_LANES;
}

AIRY_INLINE void residual_nodes(form f, const airy_relax_block_task *task, airy_relax_row row,
                                double k, const double *source, float *r, int64_t x, int first,
                                int count) {
  airy_relax_row_stretch s = airy_relax_stretch(task->level, x, row, k);
  const double *u = task->job->potential + s.at,
               *resistivity = f.stored ? task->job->resistivity + s.at : u;
  double scale = task->factor, conductance = task->level->conductance;
  INDEPENDENT
  for (int i = first; i < first + count; i++) {
    double g[AIRY_RELAX_SIDES];
    links_of(f.stored, f.flat, &s, conductance, resistivity + i, g);
    r[i] = (float)(scale * (s.load * source[i] + AIRY_RELAX_FLUX(f.flat, g, u + i, s.step)));
  }
}

AIRY_INLINE void residual_row(form f, const airy_relax_block_task *task, airy_relax_row row,
                              double k, const double *source, float *r) {
  ALONG_ROW(task->level, residual_nodes, f, task, row, k, source, r);
}

static void residual_of_cuts(const airy_relax_block_task *task, airy_relax_row row, int64_t at,
                             float *r) {
  const airy_relax_job *job = task->job;
  EACH_CUT_NODE(job, at, cut) {
    int64_t step[AIRY_RELAX_SIDES];
    airy_relax_steps(task->level, cut->x, row.y, row.z, step);
    double defect =
        AIRY_RELAX_CUT_FLUX(task->level->flat, cut, job->walls, job->potential + at + cut->x, step);
    if (job->sourced)
      defect += airy_relax_stretch(task->level, cut->x, row, 1).load * job->source[at + cut->x];
    r[cut->x] = (float)(task->factor * defect);
  }
}

// The factor on a uniform row's links, or 0.
static double evenness(const airy_relax_block_task *task, airy_relax_row row) {
  const airy_relax_level *level = task->level;
  return level->stored
             ? task->job
                   ->even_rows[airy_relax_node(level, 0, row.y, row.z) / airy_relax_pitch(level)]
             : 1;
}

#define IN_THE_ROWS_FORM(task, row, kernel, ...)                                 \
  do {                                                                           \
    double k = evenness(task, row);                                              \
    IN_FORM(!k, (task)->level->flat, kernel, task, row, k ? k : 1, __VA_ARGS__); \
  } while (0)

static void residual(const airy_relax_block_task *task, airy_relax_block *block) {
  const airy_relax_job *job = task->job;
  int64_t pairs = pairs_of(task->level);
  double *no_source = memset(block->scratch, 0, 2 * pairs * sizeof *no_source);
  float *everywhere = (float *)(no_source + 2 * pairs);
  EACH_ROW(block, row) {
    int64_t at = airy_relax_node(task->level, 0, row.y, row.z);
    const uint8_t *free = job->free + at;
    float *r = row_of(task, AIRY_RELAX_RESIDUAL, row);
    IN_THE_ROWS_FORM(task, row, residual_row, job->sourced ? job->source + at : no_source,
                     everywhere);
    residual_of_cuts(task, row, at, everywhere);
    INDEPENDENT
    for (int64_t i = 0; i < 2 * pairs; i++) everywhere[i] = free[i] ? everywhere[i] : 0;
    unzip(everywhere, pairs, r, r + pairs);
    airy_exact_add(&block->tally.sum, dot(r, pairs, r, pairs, pairs));
  }
}

// From a slot on, with these steps along x.
AIRY_INLINE void outflow_nodes(form f, const airy_relax_block_task *task, airy_relax_row_stretch s,
                               int64_t slot, int64_t west, int64_t east, int count, float *out) {
  const airy_relax_level *level = task->level;
  const float *floats = task->job->floats + s.at + slot;
  const float *p = floats + level->at[AIRY_RELAX_Z_UP], *leak = floats + level->at[AIRY_RELAX_LEAK];
  float g[AIRY_RELAX_SIDES];
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) g[side] = (float)s.g[side];
  s.step[0] = west;
  s.step[1] = east;
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    if (f.stored) airy_relax_stored_links(f.flat, level->at, floats + i, s.step, g);
    out[slot + i] = -inflow(f, g, leak + i, p + i, s.step);
  }
}

static void outflow_of_cuts(const airy_relax_block_task *task, airy_relax_row row, int64_t at,
                            float *out) {
  const airy_relax_level *level = task->level;
  EACH_CUT_NODE(task->job, at, cut) {
    int64_t slot = airy_relax_x_slot(level, cut->x), step[AIRY_RELAX_SIDES];
    airy_relax_slot_steps(level, cut->x, row.y, row.z, step);
    const float *p = task->job->floats + level->at[AIRY_RELAX_Z_UP] + at + slot;
    float g[AIRY_RELAX_SIDES], leak = airy_relax_cut_links(cut, g);
    out[slot] = leak * *p - AIRY_RELAX_FLUX(level->flat, g, p, step);
  }
}

AIRY_INLINE void outflow_row(form f, const airy_relax_block_task *task, airy_relax_row row,
                             double k, float *out) {
  const airy_relax_level *level = task->level;
  int pairs = pairs_of(level);
  airy_relax_row_stretch inner = airy_relax_stretch(level, INNER, row, k);
  outflow_nodes(f, task, inner, 0, pairs - 1, pairs, pairs, out);
  outflow_nodes(f, task, inner, pairs, -pairs, 1 - pairs, pairs, out);
  if (level->open_x)
    for (int64_t x = 0, last = level->axis[AIRY_RELAX_X].nodes - 1; x <= last; x += last) {
      int64_t slot = airy_relax_x_slot(level, x);
      outflow_nodes(f, task, airy_relax_stretch(level, x, row, k), slot,
                    airy_relax_x_slot(level, x - 1) - slot, airy_relax_x_slot(level, x + 1) - slot,
                    1, out);
    }
  if (!f.stored) outflow_of_cuts(task, row, inner.at, out);
}

static void energy(const airy_relax_block_task *task, airy_relax_block *block) {
  int pairs = pairs_of(task->level);
  EACH_ROW(block, row) {
    IN_THE_ROWS_FORM(task, row, outflow_row, block->scratch);
    airy_exact_add(&block->tally.sum,
                   dot(row_of(task, AIRY_RELAX_Z_UP, row), pairs, block->scratch, pairs, pairs));
  }
}

static void sum_products(const airy_relax_block_task *task, airy_relax_block *block) {
  int pairs = pairs_of(task->level);
  EACH_ROW(block, row) {
    airy_exact_add(&block->tally.sum, dot(row_of(task, AIRY_RELAX_RESIDUAL, row), pairs,
                                          row_of(task, AIRY_RELAX_Z_UP, row), pairs, pairs));
  }
}

static void step(const airy_relax_block_task *task, airy_relax_block *block) {
  int64_t pairs = pairs_of(task->level);
  double length = task->factor;
  float *in_order = block->scratch;
  EACH_ROW(block, row) {
    double *u = task->job->potential + airy_relax_node(task->level, 0, row.y, row.z);
    const float *p = row_of(task, AIRY_RELAX_Z_UP, row);
    zip(p, p + pairs, pairs, in_order);
    INDEPENDENT
    for (int64_t i = 0; i < 2 * pairs; i++)
      u[i] -= 0 - length * in_order[i]; // a fixed -0 stays one
  }
}

const airy_relax_gradient_kernels AIRY_AT_LEVEL(airy_relax_gradients) = {
    .residual = residual, .dot = sum_products, .energy = energy, .step = step};
