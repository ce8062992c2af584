#include "relax/multigrid/regroup.h"

#include <stdlib.h>

#include "relax/surfaces/cuts.h"

// The links on both sides of a pair over the one within it, beyond which the pair is parted.
// Layers, shells and vias took the same iterations at 2, 4 and 16.
static const double least_ratio = 4;

// How far from the tile a moved node can bear on the tile's parents.
enum { REACH = 3 };

// A free node of the finest level.
typedef struct {
  const airy_relax_job *job;
  const airy_relax_cut_node *cut;
  int64_t index[3]; // not wrapped
} node;

// A term, and its place among those of its target, which is the same on any rank.
typedef struct {
  airy_relax_term term;
  int64_t order;
} ranked_term;

typedef struct {
  const airy_relax_job *job;
  airy_buffer lists[AIRY_RELAX_TERM_LISTS];
  int64_t order; // of the next term
  int64_t moved; // nodes in the tile
} lister;

enum { MOST_TERMS = 32 }; // that one node lists

static int64_t place_of(const airy_relax_job *job, const int64_t index[3]) {
  return airy_relax_node(job->level, index[0], index[1], index[2]);
}

static void step_to(const int64_t from[3], int side, int64_t to[3]) {
  memcpy(to, from, 3 * sizeof *to);
  to[side / 2] += side % 2 ? 1 : -1;
}

// 0 unless it leads to a free node.
static double link_of(node n, int side) {
  int64_t next[3];
  if (n.cut->wall[side] || !(n.cut->g[side] > 0)) return 0;
  step_to(n.index, side, next);
  return n.job->free[place_of(n.job, next)] ? n.cut->g[side] : 0;
}

// Its `cut` is NULL unless it is cut.
static node node_at(const airy_relax_job *job, const int64_t index[3]) {
  int64_t at = place_of(job, index);
  return (node){.job = job,
                .cut = job->free[at] & AIRY_RELAX_IS_CUT ? airy_relax_cut_node_at(job, at) : NULL,
                .index = {index[0], index[1], index[2]}};
}

// Beside a lone conductor, moving nodes costs more iterations than it saves.
static bool moves_along(node n, int a) {
  const airy_relax_level_axis *axis = &n.job->level->axis[a];
  if (!axis->halved || airy_relax_wrap(axis, n.index[a]) % 2 == 0) return false;
  double to_mate = link_of(n, 2 * a);
  if (!to_mate || link_of(n, 2 * a + 1) <= least_ratio * to_mate) return false;
  int64_t below[3];
  step_to(n.index, 2 * a, below);
  node mate = node_at(n.job, below);
  return mate.cut && link_of(mate, 2 * a) > least_ratio * to_mate;
}

static bool moves(node n) { return moves_along(n, 0) || moves_along(n, 1) || moves_along(n, 2); }

static void find_plain_parent(const airy_relax_job *job, const int64_t index[3],
                              int64_t parent[3]) {
  for (int a = 0; a < 3; a++) parent[a] = airy_relax_parent(&job->level->axis[a], index[a]);
}

// Of any free node. True if it has moved.
static bool find_parent(const airy_relax_job *job, const int64_t index[3], int64_t parent[3]) {
  node n = node_at(job, index);
  find_plain_parent(job, index, parent);
  if (!n.cut) return false;
  for (int a = 0; a < 3; a++) parent[a] += moves_along(n, a);
  return moves(n);
}

static int64_t float_at(const airy_relax_level *level, int array, const int64_t index[3]) {
  return level->at[array] + airy_relax_slot(level, index[0], index[1], index[2]);
}

static bool owns_parent(const airy_relax_job *job, const int64_t parent[3]) {
  airy_relax_box parents = airy_relax_parents(job->level);
  return airy_relax_holds(job->level, &parents, parent);
}

static int add_term(lister *l, int list, int64_t target, int64_t source, double weight,
                    airy_err *err) {
  ranked_term t = {.term = {.target = target, .source = source, .weight = weight},
                   .order = l->order++};
  return airy_buffer_append(&l->lists[list], &t, sizeof t, err);
}

// A link that would run aslant on the second level goes to the higher of the two beside it.
static int list_link(lister *l, const int64_t low[3], const int64_t high[3], int along, double g,
                     airy_err *err) {
  int64_t cell[3];
  int a = along;
  for (int other = 0; other < 3; other++) {
    cell[other] = airy_max(low[other], high[other]);
    if (low[a] == high[a]) a = other;
  }
  if (low[a] == high[a]) return AIRY_OK; // it lies within a cell
  cell[a]--;
  if (!owns_parent(l->job, cell)) return AIRY_OK;
  return add_term(l, AIRY_RELAX_COARSE_TERMS,
                  float_at(l->job->level + 1, AIRY_RELAX_LINK + a, cell), 0,
                  l->job->level->axis[a].halved ? g / 2 : g, err);
}

// A link between two moved nodes is the lower one's.
static int list_conductances(lister *l, node n, const int64_t parent[3], airy_err *err) {
  int rc = AIRY_OK;
  double leak = 0;
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
    int64_t next[3], theirs[3];
    double g = link_of(n, side);
    leak += n.cut->g[side] - g;
    if (!g) continue;
    step_to(n.index, side, next);
    bool moved = find_parent(n.job, next, theirs);
    if (side % 2)
      TRY(list_link(l, parent, theirs, side / 2, g, err));
    else if (!moved)
      TRY(list_link(l, theirs, parent, side / 2, g, err));
  }
  if (leak > 0 && owns_parent(n.job, parent))
    rc = add_term(l, AIRY_RELAX_COARSE_TERMS, float_at(n.job->level + 1, AIRY_RELAX_LEAK, parent),
                  0, leak, err);
done:
  return rc;
}

// Adds the node's r - A z, times the sign, to a cell's residual.
static int list_defect(lister *l, node n, const int64_t parent[3], double sign, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_level *level = n.job->level;
  if (!owns_parent(n.job, parent)) goto done;
  int64_t target = float_at(level + 1, AIRY_RELAX_RESIDUAL, parent), next[3];
  TRY(add_term(l, AIRY_RELAX_DOWN_TERMS, target, float_at(level, AIRY_RELAX_RESIDUAL, n.index),
               sign, err));
  TRY(add_term(l, AIRY_RELAX_DOWN_TERMS, target, float_at(level, AIRY_RELAX_Z_DOWN, n.index),
               -sign * AIRY_RELAX_DIAGONAL(level->flat, n.cut->g), err));
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
    double g = link_of(n, side);
    step_to(n.index, side, next);
    if (g)
      TRY(add_term(l, AIRY_RELAX_DOWN_TERMS, target, float_at(level, AIRY_RELAX_Z_DOWN, next),
                   sign * g, err));
  }
done:
  return rc;
}

static int list_correction(lister *l, node n, const int64_t parent[3], double sign, airy_err *err) {
  const airy_relax_level *level = n.job->level;
  return add_term(l, AIRY_RELAX_UP_TERMS, float_at(level, AIRY_RELAX_Z_DOWN, n.index),
                  float_at(level + 1, AIRY_RELAX_Z_UP, parent), sign, err);
}

// But for across a seam, a black node has no defect, and its correction is not read.
static int list_node(lister *l, node n, airy_err *err) {
  int rc;
  const airy_relax_level *level = n.job->level;
  airy_relax_box tile = airy_relax_tile(level);
  int64_t plain[3], parent[3], wrapped[3];
  bool own = airy_relax_holds(level, &tile, n.index);
  for (int a = 0; a < 3; a++) wrapped[a] = airy_relax_wrap(&level->axis[a], n.index[a]);
  l->order = (airy_relax_index(level, wrapped[1], wrapped[2]) + wrapped[0]) * MOST_TERMS;
  l->moved += own;
  find_plain_parent(n.job, n.index, plain);
  find_parent(n.job, n.index, parent);
  TRY(list_conductances(l, n, parent, err));
  if (!level->odd_seam && airy_relax_colour(level, wrapped[0], wrapped[1], wrapped[2])) goto done;
  TRY(list_defect(l, n, plain, -1, err));
  TRY(list_defect(l, n, parent, 1, err));
  if (!own) goto done;
  TRY(list_correction(l, n, plain, -1, err));
  rc = list_correction(l, n, parent, 1, err);
done:
  return rc;
}

static int compare_terms(const void *left, const void *right) {
  const ranked_term *a = left, *b = right;
  if (a->term.target != b->term.target) return AIRY_ORDER(a->term.target, b->term.target);
  return AIRY_ORDER(a->order, b->order);
}

static int settle_terms(airy_relax_job *job, lister *l, airy_err *err) {
  int rc;
  int64_t *start = job->regrouping.start;
  for (int list = 0; list < AIRY_RELAX_TERM_LISTS; list++)
    start[list + 1] = start[list] + l->lists[list].used / (int64_t)sizeof(ranked_term);
  ALLOC(&job->pool, job->regrouping.terms, start[AIRY_RELAX_TERM_LISTS]);
  for (int list = 0; list < AIRY_RELAX_TERM_LISTS; list++) {
    ranked_term *ranked = (ranked_term *)l->lists[list].at;
    int64_t count = start[list + 1] - start[list];
    if (!ranked) continue;
    qsort(ranked, count, sizeof *ranked, compare_terms);
    for (int64_t i = 0; i < count; i++) job->regrouping.terms[start[list] + i] = ranked[i].term;
  }
done:
  return rc;
}

static int list_tile(airy_relax_job *job, lister *l, airy_err *err) {
  int rc;
  airy_relax_box box = airy_relax_tile(job->level);
  if (airy_relax_box_rows(&box)) box = airy_relax_grown(job->level, box, REACH, 1);
  for (int64_t i = 0; i < airy_relax_box_rows(&box); i++) {
    airy_relax_row row = airy_relax_box_row(&box, i);
    EACH_CUT_NODE(job, airy_relax_node(job->level, 0, row.y, row.z), cut) {
      node n = {job, cut, {cut->x, row.y, row.z}};
      if (moves(n)) TRY(list_node(l, n, err));
    }
  }
  rc = settle_terms(job, l, err);
done:
  return rc;
}

int airy_relax_regroup(airy_relax_job *job, airy_err *err) {
  if (!job->estimates || !job->cuts.any_nodes || job->contrast <= least_ratio) return AIRY_OK;
  lister l = {.job = job};
  int rc = airy_agree(job->comm, list_tile(job, &l, err), err);
  for (int list = 0; list < AIRY_RELAX_TERM_LISTS; list++) airy_buffer_free(&l.lists[list]);
  airy_comm_max(job->comm, &l.moved);
  job->regrouping.any = !rc && l.moved > 0;
  return rc;
}

void airy_relax_detach_moved(const airy_relax_job *job, airy_relax_row row, float *leak,
                             float *const links[3]) {
  AIRY_RELAX_EACH_SIDE(job->level->flat, side) {
    int a = side / 2, up = side % 2; // the link's low end, or its high one
    int64_t y = row.y + (up && a == AIRY_RELAX_Y), z = row.z + (up && a == AIRY_RELAX_Z);
    EACH_CUT_NODE(job, airy_relax_node(job->level, 0, y, z), cut) {
      if (!moves((node){job, cut, {cut->x, y, z}})) continue;
      int64_t x = airy_relax_wrap(job->level->axis, cut->x - (up && a == AIRY_RELAX_X));
      if (x >= 0) links[a][x] = 0;
      if (!up) leak[x] = 0;
    }
  }
}

void airy_relax_attach_moved(airy_relax_job *job) {
  const airy_relax_regrouping *r = &job->regrouping;
  for (int64_t i = r->start[AIRY_RELAX_COARSE_TERMS]; i < r->start[AIRY_RELAX_COARSE_TERMS + 1];
       i++)
    job->floats[r->terms[i].target] += (float)r->terms[i].weight;
}
