#include "relax/hierarchy.h"

#include <omp.h>

#include "relax/cpu/simd/rows.h"
#include "relax/halo.h"
#include "relax/surfaces/cuts.h"

// A row's leaks, and then its links along each axis, in the order of x.
enum { TERMS = AIRY_RELAX_ARRAYS - AIRY_RELAX_LEAK };
typedef struct {
  float *term[TERMS];
} terms;

static bool has_term(const airy_relax_level *level, int term) {
  return !level->flat || term != 1 + AIRY_RELAX_Y;
}

static terms terms_in(float *scratch, const airy_relax_level *level) {
  terms t;
  for (int i = 0; i < TERMS; i++) t.term[i] = scratch + i * airy_relax_pitch(level);
  return t;
}

static float *stored_row(const airy_relax_job *job, const airy_relax_level *level, int array,
                         airy_relax_row row) {
  return job->floats + level->at[array] + airy_relax_node(level, 0, row.y, row.z);
}

static void load_terms(const airy_relax_job *job, const airy_relax_level *level, airy_relax_row row,
                       terms t) {
  int64_t half = airy_relax_pitch(level) / 2;
  for (int i = 0; i < TERMS; i++) {
    const float *from = stored_row(job, level, AIRY_RELAX_LEAK + i, row);
    if (has_term(level, i)) zip(from, from + half, half, t.term[i]);
  }
}

static void store_terms(const airy_relax_job *job, const airy_relax_level *level,
                        airy_relax_row row, terms t) {
  int64_t half = airy_relax_pitch(level) / 2;
  for (int i = 0; i < TERMS; i++) {
    float *to = stored_row(job, level, AIRY_RELAX_LEAK + i, row);
    if (has_term(level, i)) unzip(t.term[i], half, to, to + half);
  }
}

AIRY_INLINE void link_nodes(form f, const airy_relax_job *job, airy_relax_row row, terms out,
                            int64_t x, int first, int count) {
  airy_relax_row_stretch s = airy_relax_stretch(job->level, x, row, 1);
  const uint8_t *free = job->free + s.at;
  const double *resistivity = (f.stored ? job->resistivity : job->potential) + s.at;
  double conductance = job->level->conductance;
  INDEPENDENT
  for (int i = first; i < first + count; i++) {
    double g[AIRY_RELAX_SIDES];
    links_of(f.stored, f.flat, &s, conductance, resistivity + i, g);
    float leak = 0;
    AIRY_RELAX_EACH_SIDE(f.flat, side) {
      float link = (float)g[side], own = free[i] ? link : 0,
            kept = free[i + s.step[side]] ? own : 0;
      leak += own - kept;
      if (side % 2) out.term[1 + side / 2][i] = kept;
    }
    out.term[0][i] = leak;
  }
}

AIRY_INLINE void link_row_in(form f, const airy_relax_job *job, airy_relax_row row, terms out) {
  ALONG_ROW(job->level, link_nodes, f, job, row, out);
}

static void link_cut_node(const airy_relax_job *job, airy_relax_row row,
                          const airy_relax_cut_node *cut, terms out) {
  int64_t step[AIRY_RELAX_SIDES];
  airy_relax_steps(job->level, cut->x, row.y, row.z, step);
  const uint8_t *free = job->free + airy_relax_node(job->level, cut->x, row.y, row.z);
  float g[AIRY_RELAX_SIDES], leak = airy_relax_cut_links(cut, g);
  AIRY_RELAX_EACH_SIDE(job->level->flat, side) {
    float kept = free[step[side]] ? g[side] : 0;
    leak += g[side] - kept;
    if (side % 2) out.term[1 + side / 2][cut->x] = kept;
  }
  out.term[0][cut->x] = leak;
}

static void link_row(const airy_relax_job *job, airy_relax_row row, terms out) {
  IN_FORM(job->level->stored, job->level->flat, link_row_in, job, row, out);
  EACH_CUT_NODE(job, airy_relax_node(job->level, 0, row.y, row.z), cut) {
    link_cut_node(job, row, cut, out);
  }
}

static void add_row(const airy_relax_level_axis *axis, const float *fine, float factor,
                    float *coarse) {
  int64_t count = (axis->nodes + axis->halved) >> axis->halved; // a lone last node's mate is zero
  if (axis->halved)
    for (int64_t i = 0; i < count; i++) coarse[i] += factor * (fine[2 * i] + fine[2 * i + 1]);
  else
    for (int64_t i = 0; i < count; i++) coarse[i] += factor * fine[i];
}

// A link counts if it leaves its node's pair for another one. It is halved if its axis was, but a
// leak is not, so that thin plates and points survive on all levels.
static void gather_row(const airy_relax_level *level, airy_relax_row row, terms fine,
                       terms coarse) {
  const airy_relax_level_axis *along = &level->axis[AIRY_RELAX_X];
  add_row(along, fine.term[0], 1, coarse.term[0]);
  for (int a = AIRY_RELAX_X; a <= AIRY_RELAX_Z; a++) {
    const airy_relax_level_axis *axis = &level->axis[a];
    int64_t i = a == AIRY_RELAX_Y ? row.y : row.z, pairs = level[1].axis[a].nodes;
    if (pairs == 1) continue;
    if (a == AIRY_RELAX_X && axis->halved) {
      for (int64_t pair = 0; pair < pairs; pair++)
        coarse.term[1][pair] += fine.term[1][airy_min(2 * pair + 1, axis->nodes - 1)] / 2;
    } else if (!axis->halved || i % 2 || i == axis->nodes - 1) {
      add_row(along, fine.term[1 + a], axis->halved ? 0.5F : 1, coarse.term[1 + a]);
    }
  }
}

static void coarsen_row(const airy_relax_job *job, const airy_relax_level *level,
                        airy_relax_row parent, float *scratch) {
  const airy_relax_level_axis *y = &level->axis[AIRY_RELAX_Y], *z = &level->axis[AIRY_RELAX_Z];
  terms fine = terms_in(scratch, level),
        coarse = terms_in(scratch + TERMS * airy_relax_pitch(level), level + 1);
  memset(coarse.term[0], 0, TERMS * airy_relax_pitch(level + 1) * sizeof *scratch);
  airy_relax_row row;
  for (row.z = parent.z << z->halved; row.z < airy_min((parent.z + 1) << z->halved, z->nodes);
       row.z++)
    for (row.y = parent.y << y->halved; row.y < airy_min((parent.y + 1) << y->halved, y->nodes);
         row.y++) {
      if (level->stored)
        load_terms(job, level, row, fine);
      else
        link_row(job, row, fine);
      gather_row(level, row, fine, coarse);
    }
  store_terms(job, level + 1, parent, coarse);
}

// The nodes x, x + 2 and so on.
static void weigh_nodes(const airy_relax_job *job, const airy_relax_level *level,
                        airy_relax_row row, int64_t x, int64_t count) {
  int64_t step[AIRY_RELAX_SIDES];
  airy_relax_slot_steps(level, x, row.y, row.z, step);
  float *floats = job->floats + airy_relax_slot(level, x, row.y, row.z);
  const float *leak = floats + level->at[AIRY_RELAX_LEAK], *link[3];
  for (int a = 0; a < 3; a++) link[a] = floats + level->at[AIRY_RELAX_LINK + a];
  float *weight = floats + level->at[AIRY_RELAX_WEIGHT], solid = level->flat ? 0 : 1;
  if (level->flat) step[2] = 0;
  INDEPENDENT
  for (int64_t i = 0; i < count; i++) {
    float diagonal = leak[i] + (link[0][i + step[0]] + link[0][i]) +
                     (link[2][i + step[4]] + link[2][i]) +
                     solid * (link[1][i + step[2]] + link[1][i]);
    weight[i] = diagonal > 0 ? 1 / diagonal : 0;
  }
}

// Collective.
static void complete_level(airy_relax_job *job, int index) {
  const airy_relax_level *level = &job->level[index];
  airy_relax_box tile = airy_relax_tile(level);
  int64_t length = level->axis[AIRY_RELAX_X].nodes;
  for (int term = 0; term < TERMS; term++)
    if (has_term(level, term)) airy_relax_complete(job, index, AIRY_RELAX_LEAK + term, false);
#pragma omp parallel for num_threads(job->threads)
  for (int64_t i = 0; i < airy_relax_box_rows(&tile); i++)
    for (int64_t x = 0; x < airy_min(length, 3); x++)
      weigh_nodes(job, level, airy_relax_box_row(&tile, i), x, x ? (length - x + 1) / 2 : 1);
  airy_relax_complete(job, index, AIRY_RELAX_WEIGHT, false);
}

typedef struct {
  int64_t count;
  double link[AIRY_RELAX_DIRECT_NODES][AIRY_RELAX_DIRECT_NODES], leak[AIRY_RELAX_DIRECT_NODES];
  double pivot[AIRY_RELAX_DIRECT_NODES];
} network;

static void read_network(const airy_relax_job *job, const airy_relax_level *level, network *n) {
  airy_relax_box box = airy_relax_tile(level);
  int64_t length = level->axis[AIRY_RELAX_X].nodes;
  n->count = airy_relax_box_nodes(&box);
  for (int64_t i = 0; i < n->count; i++) {
    airy_relax_row row = airy_relax_box_row(&box, i / length);
    const float *floats = job->floats + airy_relax_slot(level, i % length, row.y, row.z);
    n->leak[i] = floats[level->at[AIRY_RELAX_LEAK]];
    for (int a = 0; a < 3; a++) {
      int64_t next[3] = {i % length, row.y, row.z};
      next[a] = (next[a] + 1) % level->axis[a].nodes;
      int64_t j =
          airy_relax_index(level, next[AIRY_RELAX_Y], next[AIRY_RELAX_Z]) + next[AIRY_RELAX_X];
      if (j != i) n->link[j][i] = n->link[i][j] += floats[level->at[AIRY_RELAX_LINK + a]];
    }
  }
}

// Cholesky's elimination, on links and leaks. It never subtracts, so a null pivot is exactly zero.
static void eliminate(network *n) {
  for (int64_t k = 0; k < n->count; k++) {
    n->pivot[k] = n->leak[k];
    for (int64_t j = k + 1; j < n->count; j++) n->pivot[k] += n->link[k][j];
    if (n->pivot[k] > 0)
      for (int64_t i = k + 1; i < n->count; i++) {
        double share = n->link[k][i] / n->pivot[k];
        n->leak[i] += share * n->leak[k];
        for (int64_t j = i + 1; j < n->count; j++) n->link[i][j] += share * n->link[k][j];
      }
  }
}

static void solve_network(const network *n, double *values) {
  for (int64_t k = 0; k < n->count; k++)
    if (n->pivot[k] > 0)
      for (int64_t i = k + 1; i < n->count; i++)
        values[i] += n->link[k][i] / n->pivot[k] * values[k];
  for (int64_t k = n->count - 1; k >= 0; k--) {
    for (int64_t j = k + 1; j < n->count; j++) values[k] += n->link[k][j] * values[j];
    values[k] = n->pivot[k] > 0 ? values[k] / n->pivot[k] : 0;
  }
}

static void invert_coarsest(airy_relax_job *job) {
  network n = {0};
  read_network(job, &job->level[job->levels - 1], &n);
  eliminate(&n);
  for (int64_t i = 0; i < n.count; i++) {
    job->inverse[i * n.count + i] = 1;
    solve_network(&n, job->inverse + i * n.count);
  }
}

// Widens a span by a row's resistivities at free nodes.
static void take_in(const double *row, int64_t length, double *low, double *high) {
  double least = *low, most = *high;
#pragma omp simd reduction(min : least) reduction(max : most)
  for (int64_t x = 0; x < length; x++) {
    double own = row[x] > 0 ? row[x] : INFINITY;
    least = own < least ? own : least;
    most = row[x] > most ? row[x] : most;
  }
  *low = least;
  *high = most;
}

// For the ghosts too, as far as the smoother goes.
static void find_even_rows(airy_relax_job *job) {
  const airy_relax_level *level = job->level;
  airy_relax_box box = airy_relax_tile(level);
  if (airy_relax_box_rows(&box)) box = airy_relax_grown(level, box, AIRY_RELAX_CYCLE_REACH, 1);
#pragma omp parallel for num_threads(job->threads)
  for (int64_t i = 0; i < airy_relax_box_rows(&box); i++) {
    airy_relax_row row = airy_relax_box_row(&box, i);
    int64_t at = airy_relax_node(level, 0, row.y, row.z), length = level->axis[AIRY_RELAX_X].nodes,
            step[AIRY_RELAX_SIDES];
    double low = INFINITY, high = 0;
    airy_relax_steps(level, 0, row.y, row.z, step);
    take_in(job->resistivity + at, length, &low, &high);
    for (int side = level->flat ? 4 : 2; side < AIRY_RELAX_SIDES && low == high; side++)
      take_in(job->resistivity + at + step[side], length, &low, &high);
    job->even_rows[at / airy_relax_pitch(level)] = low < high ? 0
                                                   : high     ? level->conductance / high
                                                              : 1;
  }
}

int airy_relax_build_levels(airy_relax_job *job, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t room = INT64_C(2) * TERMS * airy_relax_pitch(job->level);
  float *scratch = airy_pool_alloc(&pool, job->threads * room, sizeof *scratch);
  TRY(airy_agree(job->comm, scratch ? AIRY_OK : OUT_OF_MEMORY, err));
  if (job->level->stored) {
    airy_relax_box tile = airy_relax_tile(job->level);
#pragma omp parallel for num_threads(job->threads)
    for (int64_t i = 0; i < airy_relax_box_rows(&tile); i++) {
      terms t = terms_in(scratch + omp_get_thread_num() * room, job->level);
      link_row(job, airy_relax_box_row(&tile, i), t);
      store_terms(job, job->level, airy_relax_box_row(&tile, i), t);
    }
    complete_level(job, 0);
    find_even_rows(job);
  }
  for (int index = 1; index < job->levels; index++) {
    const airy_relax_level *fine = &job->level[index - 1];
    airy_relax_box parents = airy_relax_parents(fine);
#pragma omp parallel for num_threads(job->threads)
    for (int64_t i = 0; i < airy_relax_box_rows(&parents); i++)
      coarsen_row(job, fine, airy_relax_box_row(&parents, i),
                  scratch + omp_get_thread_num() * room);
    complete_level(job, index);
  }
  invert_coarsest(job);
done:
  airy_pool_free(&pool);
  return rc;
}
