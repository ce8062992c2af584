#include "relax/multigrid/hierarchy.h"

#include <omp.h>

#include "relax/cpu/simd/rows.h"
#include "relax/halo.h"
#include "relax/multigrid/coarsest.h"
#include "relax/multigrid/leaks.h"
#include "relax/multigrid/regroup.h"
#include "relax/surfaces/cuts.h"

enum {
  LEAK = AIRY_RELAX_LEAK,
  LINK = AIRY_RELAX_LINK,
  DROP = AIRY_RELAX_DROP,
  SLOPE = AIRY_RELAX_SLOPE
};

// A row of each array, in the order of x.
typedef struct {
  float *of[AIRY_RELAX_ARRAYS];
} terms;

static bool has_array(const airy_relax_level *level, int array) {
  return !level->flat || array != LINK + AIRY_RELAX_Y;
}

static bool is_matched(const airy_relax_job *job, const airy_relax_level *level) {
  return job->matches_leaks && level != job->level;
}

// The arrays from this one on come from the finer level.
static int first_term(const airy_relax_job *job, const airy_relax_level *level) {
  return is_matched(job, level) ? SLOPE : LEAK;
}

static terms terms_in(float *scratch, const airy_relax_level *level) {
  terms t;
  for (int i = 0; i < AIRY_RELAX_ARRAYS; i++) t.of[i] = scratch + i * airy_relax_pitch(level);
  return t;
}

static float *stored_row(const airy_relax_job *job, const airy_relax_level *level, int array,
                         airy_relax_row row) {
  return job->floats + level->at[array] + airy_relax_node(level, 0, row.y, row.z);
}

static void load_terms(const airy_relax_job *job, const airy_relax_level *level, airy_relax_row row,
                       terms t) {
  int64_t half = airy_relax_pitch(level) / 2;
  for (int i = job->matches_leaks ? AIRY_RELAX_WEIGHT : LEAK; i < AIRY_RELAX_ARRAYS; i++) {
    const float *from = stored_row(job, level, i, row);
    if (has_array(level, i)) zip(from, from + half, half, t.of[i]);
  }
}

static void store_terms(const airy_relax_job *job, const airy_relax_level *level,
                        airy_relax_row row, terms t) {
  int64_t half = airy_relax_pitch(level) / 2;
  for (int i = first_term(job, level); i < AIRY_RELAX_ARRAYS; i++) {
    float *to = stored_row(job, level, i, row);
    if (has_array(level, i)) unzip(t.of[i], half, to, to + half);
  }
}

AIRY_INLINE float weight_of(float diagonal) { return diagonal > 0 ? 1 / diagonal : 0; }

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
    float leak = 0, diagonal = 0;
    AIRY_RELAX_EACH_SIDE(f.flat, side) {
      float link = (float)g[side], own = free[i] ? link : 0,
            kept = free[i + s.step[side]] ? own : 0;
      leak += own - kept;
      diagonal += own;
      if (side % 2) out.of[LINK + side / 2][i] = kept;
    }
    out.of[LEAK][i] = leak;
    out.of[AIRY_RELAX_WEIGHT][i] = weight_of(diagonal);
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
    if (side % 2) out.of[LINK + side / 2][cut->x] = kept;
  }
  out.of[LEAK][cut->x] = leak;
  out.of[AIRY_RELAX_WEIGHT][cut->x] =
      weight_of((float)AIRY_RELAX_DIAGONAL(job->level->flat, cut->g));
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

// Twice the length of the link from a node, in the finest level's spacings. The last cell is narrow
// unless the finest nodes fill it, and on a periodic axis it leads to the first.
static float link_length(const airy_relax_job *job, const airy_relax_level *level, int a,
                         int64_t i) {
  const airy_relax_level_axis *axis = &level->axis[a], *finest = &job->level->axis[a];
  int64_t width = (int64_t)(axis->spacing / finest->spacing);
  return (float)(width + (i < axis->nodes - 2 ? width : finest->nodes - (axis->nodes - 1) * width));
}

// The factor on that link when it becomes its parent's.
static float weakening(const airy_relax_job *job, const airy_relax_level *level, int a, int64_t i) {
  if (!level->axis[a].halved) return 1;
  if (!job->matches_leaks) return 0.5F;
  return link_length(job, level, a, i) / link_length(job, level + 1, a, i / 2);
}

static void add_links_along_x(const airy_relax_job *job, const airy_relax_level *level,
                              const float *fine, float *coarse) {
  int64_t pairs = level[1].axis[AIRY_RELAX_X].nodes;
  for (int64_t pair = 0; pair < pairs - 2; pair++) coarse[pair] += fine[2 * pair + 1] / 2;
  for (int64_t pair = pairs - 2; pair < pairs; pair++) {
    int64_t x = airy_min(2 * pair + 1, level->axis[AIRY_RELAX_X].nodes - 1);
    coarse[pair] += fine[x] * weakening(job, level, AIRY_RELAX_X, x);
  }
}

// A link counts if it leaves its node's pair for another one. It is halved if its axis was, but a
// leak is not, so that thin plates and points survive on all levels.
static void gather_row(const airy_relax_job *job, const airy_relax_level *level, airy_relax_row row,
                       terms fine, terms coarse) {
  const airy_relax_level_axis *along = &level->axis[AIRY_RELAX_X];
  add_row(along, fine.of[LEAK], 1, coarse.of[LEAK]);
  for (int a = AIRY_RELAX_X; a <= AIRY_RELAX_Z; a++) {
    const airy_relax_level_axis *axis = &level->axis[a];
    int64_t i = a == AIRY_RELAX_Y ? row.y : row.z, pairs = level[1].axis[a].nodes;
    if (pairs == 1) continue;
    if (a == AIRY_RELAX_X && axis->halved)
      add_links_along_x(job, level, fine.of[LINK], coarse.of[LINK]);
    else if (!axis->halved || i % 2 || i == axis->nodes - 1)
      add_row(along, fine.of[LINK + a], weakening(job, level, a, i), coarse.of[LINK + a]);
  }
}

// Turns a row's weights into drops, and its leaks into what they then carry.
static void find_drops(const airy_relax_level *level, terms t) {
  int64_t length = level->axis[AIRY_RELAX_X].nodes;
  INDEPENDENT
  for (int64_t x = 0; x < length; x++) {
    float weight = t.of[AIRY_RELAX_WEIGHT][x], drop = t.of[LEAK][x] * weight, value = 1 - drop;
    t.of[DROP][x] = weight > 0 ? drop : 1;
    t.of[LEAK][x] *= value > 0 ? value : 0;
  }
  t.of[DROP][length] = t.of[DROP][length - 1]; // a lone last node is its own mate
}

// -1 for the first of a pair, 1 for the second, and 0 for a node that is alone.
static float side_in_pair(const airy_relax_level_axis *axis, int64_t i) {
  if (!axis->halved) return 0;
  if (i % 2) return 1;
  return i == axis->nodes - 1 ? 0.F : -1.F;
}

static void gather_drops(const airy_relax_level *level, airy_relax_row row, const float *drop,
                         terms coarse) {
  int64_t halved = level->axis[AIRY_RELAX_X].halved, count = level[1].axis[AIRY_RELAX_X].nodes;
  float y = side_in_pair(&level->axis[AIRY_RELAX_Y], row.y);
  float z = side_in_pair(&level->axis[AIRY_RELAX_Z], row.z);
  float share = (halved ? 0.5F : 1) * (y ? 0.5F : 1) * (z ? 0.5F : 1);
  add_row(level->axis, drop, share, coarse.of[DROP]);
  if (y) add_row(level->axis, drop, y * share, coarse.of[SLOPE + AIRY_RELAX_Y]);
  if (z) add_row(level->axis, drop, z * share, coarse.of[SLOPE + AIRY_RELAX_Z]);
  if (halved)
    for (int64_t i = 0; i < count; i++)
      coarse.of[SLOPE + AIRY_RELAX_X][i] += share * (drop[2 * i + 1] - drop[2 * i]);
}

static void coarsen_row(const airy_relax_job *job, const airy_relax_level *level,
                        airy_relax_row parent, float *scratch) {
  const airy_relax_level_axis *y = &level->axis[AIRY_RELAX_Y], *z = &level->axis[AIRY_RELAX_Z];
  terms fine = terms_in(scratch, level),
        coarse = terms_in(scratch + AIRY_RELAX_ARRAYS * airy_relax_pitch(level), level + 1);
  memset(coarse.of[0], 0, AIRY_RELAX_ARRAYS * airy_relax_pitch(level + 1) * sizeof *scratch);
  airy_relax_row row;
  for (row.z = parent.z << z->halved; row.z < airy_min((parent.z + 1) << z->halved, z->nodes);
       row.z++)
    for (row.y = parent.y << y->halved; row.y < airy_min((parent.y + 1) << y->halved, y->nodes);
         row.y++) {
      if (level->stored)
        load_terms(job, level, row, fine);
      else
        link_row(job, row, fine);
      if (level == job->level && job->regrouping.any)
        airy_relax_detach_moved(job, row, fine.of[LEAK], fine.of + LINK);
      if (job->matches_leaks) {
        find_drops(level, fine);
        gather_drops(level, row, fine.of[DROP], coarse);
      }
      gather_row(job, level, row, fine, coarse);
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
    weight[i] = weight_of(diagonal);
  }
}

typedef void node_pass(const airy_relax_job *job, const airy_relax_level *level, airy_relax_row row,
                       int64_t x, int64_t count);

// On a periodic x, the ends of a row have other steps than its middle.
static void pass_over(const airy_relax_job *job, const airy_relax_level *level, node_pass *pass) {
  airy_relax_box tile = airy_relax_tile(level);
  int64_t last = level->axis[AIRY_RELAX_X].nodes - 1;
#pragma omp parallel for num_threads(job->threads)
  for (int64_t i = 0; i < airy_relax_box_rows(&tile); i++) {
    airy_relax_row row = airy_relax_box_row(&tile, i);
    pass(job, level, row, 0, 1);
    for (int64_t x = 1; x < airy_min(last, 3); x++) pass(job, level, row, x, (last - x + 1) / 2);
    if (last) pass(job, level, row, last, 1);
  }
}

// Collective.
static void complete_level(airy_relax_job *job, int index) {
  const airy_relax_level *level = &job->level[index];
  for (int array = first_term(job, level); array < AIRY_RELAX_ARRAYS; array++)
    if (has_array(level, array)) airy_relax_complete(job, index, array, AIRY_RELAX_HALO_TERMS);
  if (is_matched(job, level)) {
    pass_over(job, level, airy_relax_match_leaks);
    airy_relax_complete(job, index, LEAK, AIRY_RELAX_HALO_TERMS);
  }
  pass_over(job, level, weigh_nodes);
  airy_relax_complete(job, index, AIRY_RELAX_WEIGHT, AIRY_RELAX_HALO_TERMS);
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
  int64_t room = INT64_C(2) * AIRY_RELAX_ARRAYS * airy_relax_pitch(job->level);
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
    if (index == 1) airy_relax_attach_moved(job);
    complete_level(job, index);
  }
  airy_relax_invert_coarsest(job);
done:
  airy_pool_free(&pool);
  return rc;
}
