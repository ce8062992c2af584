#include "relax/derived.h"

#include <omp.h>
#include <stdatomic.h>
#include <unistd.h>

#include "core/lock.h"
#include "io/file.h"
#include "num/finite.h"
#include "relax/halo.h"
#include "relax/surfaces/cuts.h"
#include "relax/tile.h"

// 0 if it ends on a wall, short of the next node.
static double link_from_cut(const airy_relax_job *job, int64_t at, int side) {
  const airy_relax_cut_node *cut = airy_relax_cut_node_at(job, at);
  return cut->wall[side] ? 0 : cut->g[side];
}

// A node's links to other nodes in the level's units, whether it is free or fixed.
static void node_links(const airy_relax_job *job, int64_t x, airy_relax_row row, int64_t *step,
                       double *g) {
  const airy_relax_level *level = job->level;
  int64_t at = airy_relax_node(level, x, row.y, row.z);
  airy_relax_steps(level, x, row.y, row.z, step);
  airy_relax_cell_links_double(level, x, row.y, row.z, g);
  for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
    int64_t other = at + step[side];
    int free_ends = g[side] > 0 ? (job->free[at] != 0) + (job->free[other] != 0) : 0;
    if (!free_ends)
      g[side] = 0;
    else if (job->free[at] & AIRY_RELAX_IS_CUT)
      g[side] = link_from_cut(job, at, side);
    else if (job->free[other] & AIRY_RELAX_IS_CUT)
      g[side] = link_from_cut(job, other, side ^ 1);
    else if (job->resistivity)
      g[side] *= free_ends * level->conductance / (job->resistivity[at] + job->resistivity[other]);
  }
}

static int check_range(const airy_relax_job *job, const char *name, const double *values,
                       int64_t count, airy_err *err) {
  if (airy_doubles_within(values, count, job->most_result)) return AIRY_OK;
  return FAILURE(AIRY_ERUN, "a %s overflows, as the output holds at most %g", name,
                 job->most_result);
}

// Most of an electrode's nodes lie deep in it. Both ends of a row are taken not to.
static bool is_buried(const airy_relax_job *job, int64_t at, int64_t x, const int64_t *step) {
  if (x == 0 || x == job->grid.nodes[0] - 1) return false;
  int free = 0;
  AIRY_RELAX_EACH_SIDE(job->level->flat, side) free |= job->free[at + x + step[side]];
  return !free;
}

// Sums a row's terms, and hands them in whenever the electrode changes.
typedef struct {
  airy_exact_sum *sums;
  int electrode;
  double charge;
} row_charge;

static void hand_in(row_charge *c) {
  if (!c->electrode) return;
  airy_lock(AIRY_LOCK_BRIEF);
  airy_exact_add(&c->sums[c->electrode - 1], c->charge);
  airy_unlock(AIRY_LOCK_BRIEF);
}

static void add_charge(row_charge *c, int electrode, double charge) {
  if (electrode != c->electrode) {
    hand_in(c);
    c->electrode = electrode;
    c->charge = 0;
  }
  c->charge += charge;
}

// In a scene, a cut node sees to all its links that end on electrodes. An array's ghosts do not
// know their electrodes, so there the fixed node does.
static bool cut_nodes_find_charges(const airy_relax_job *job) { return job->walls; }

static uint64_t eight_marks(const uint8_t *marks) {
  uint64_t word;
  memcpy(&word, marks, sizeof word);
  return word;
}

// Whether any of the eight nodes from x on may be fixed, with a link that is its to see to. Both
// ends of a row are taken to be so.
static bool may_be_charged(const airy_relax_job *job, int64_t at, int64_t x, const int64_t *step) {
  const uint64_t each_free = UINT64_MAX / 255 * AIRY_RELAX_IS_FREE;
  const uint8_t *marks = job->free + at + x;
  uint64_t fixed = ~eight_marks(marks) & each_free, beside = 0;
  if (!fixed) return false;
  if (x == 0 || x + 8 >= job->grid.nodes[0]) return true;
  AIRY_RELAX_EACH_SIDE(job->level->flat, side) {
    uint64_t theirs = eight_marks(marks + step[side]);
    beside |= cut_nodes_find_charges(job) ? theirs & ~(theirs / AIRY_RELAX_IS_CUT) : theirs;
  }
  return fixed & beside;
}

static double node_charge(const airy_relax_job *job, int64_t at, int64_t x, airy_relax_row row) {
  int64_t step[AIRY_RELAX_SIDES];
  double g[AIRY_RELAX_SIDES];
  node_links(job, x, row, step, g);
  for (int side = 0; side < AIRY_RELAX_SIDES; side++)
    if (g[side] > 0 && cut_nodes_find_charges(job) &&
        job->free[at + x + step[side]] & AIRY_RELAX_IS_CUT)
      g[side] = 0;
  return -AIRY_RELAX_FLUX(job->level->flat, g, job->potential + at + x, step);
}

static void add_cut_charges(const airy_relax_job *job, int64_t at, airy_relax_row row,
                            row_charge *c) {
  EACH_CUT_NODE(job, at, cut) {
    int64_t here = at + cut->x, step[AIRY_RELAX_SIDES];
    airy_relax_steps(job->level, cut->x, row.y, row.z, step);
    for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
      int wall = cut->wall[side];
      if (!wall && cut->g[side] > 0 && !job->free[here + step[side]])
        wall = job->electrode[here + step[side]];
      if (wall) add_charge(c, wall, cut->g[side] * (job->walls[wall] - job->potential[here]));
    }
  }
}

static void add_row_charges(const airy_relax_job *job, airy_relax_row row, airy_exact_sum *sums) {
  int64_t at = airy_relax_node(job->level, 0, row.y, row.z), length = job->grid.nodes[0];
  int64_t inner_step[AIRY_RELAX_SIDES];
  row_charge c = {.sums = sums};
  airy_relax_steps(job->level, 1, row.y, row.z, inner_step);
  for (int64_t first = 0; first < length; first += 8) {
    if (!may_be_charged(job, at, first, inner_step)) continue;
    for (int64_t x = first; x < airy_min(first + 8, length); x++)
      if (!job->free[at + x] && job->electrode[at + x] && !is_buried(job, at, x, inner_step))
        add_charge(&c, job->electrode[at + x], node_charge(job, at, x, row));
  }
  if (cut_nodes_find_charges(job)) add_cut_charges(job, at, row, &c);
  hand_in(&c);
}

static void add_gap_charges(const airy_relax_job *job, airy_exact_sum *sums) {
  for (int64_t i = 0; i < job->cuts.gap_count; i++) {
    const airy_relax_gap *gap = &job->cuts.gaps[i];
    if (gap->own)
      airy_exact_add(&sums[gap->own - 1], gap->g * (job->walls[gap->own] - job->walls[gap->other]));
  }
}

int airy_relax_find_charges(const airy_relax_job *job, double *charges, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_exact_sum *sums = airy_pool_alloc(&pool, job->electrodes, sizeof *sums);
  TRY(airy_agree(job->comm, sums ? AIRY_OK : OUT_OF_MEMORY, err));
  EACH_TILE_ROW(job, ) add_row_charges(job, airy_relax_box_row(&tile, index), sums);
  add_gap_charges(job, sums);
  airy_exact_share(job->comm, sums, job->electrodes);
  for (int64_t e = 0; e < job->electrodes; e++) {
    charges[e] = job->link_unit * airy_exact_value(&sums[e]);
    if (job->wall_sources) charges[e] -= job->wall_sources[e + 1];
  }
  rc = check_range(job, "charge", charges, job->electrodes, err);
done:
  airy_pool_free(&pool);
  return rc;
}

enum { CHARGED_RUN = 8, MOST_CHARGED_SHARE = 8 }; // a cache line of nodes, and one run in so many

// The runs that hold a free node beside one of the row's electrodes or walls.
static void mark_charged_runs(const airy_relax_job *job, airy_relax_row row, atomic_bool *marks) {
  int64_t at = airy_relax_node(job->level, 0, row.y, row.z), length = job->grid.nodes[0];
  int64_t inner_step[AIRY_RELAX_SIDES], step[AIRY_RELAX_SIDES];
  double g[AIRY_RELAX_SIDES];
  airy_relax_steps(job->level, 1, row.y, row.z, inner_step);
  EACH_FIXED(job->free + at, length, x) {
    if (!job->electrode[at + x] || is_buried(job, at, x, inner_step)) continue;
    node_links(job, x, row, step, g);
    for (int side = 0; side < AIRY_RELAX_SIDES; side++)
      if (g[side] > 0) marks[(at + x + step[side]) / CHARGED_RUN] = true;
  }
  EACH_CUT_NODE(job, at, cut) marks[(at + cut->x) / CHARGED_RUN] = true;
}

int airy_relax_list_charged_nodes(airy_relax_job *job, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  atomic_bool *marks;
  int64_t runs = job->level->size / CHARGED_RUN, marked = 0;
  ALLOC(&pool, marks, runs);
  { EACH_TILE_ROW(job, ) mark_charged_runs(job, airy_relax_box_row(&tile, index), marks); }
  for (int64_t run = 0; run < runs; run++) marked += marks[run];
  if (marked > runs / MOST_CHARGED_SHARE) goto done;
  for (int64_t run = 0; run < runs; run++)
    if (marks[run]) TRY(airy_relax_add_run(job, &job->charged, run * CHARGED_RUN, err));
  job->charged.length = CHARGED_RUN;
  job->packed_bytes = airy_max(job->packed_bytes, marked * CHARGED_RUN * (int64_t)sizeof(double));
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_relax_read_basis(const airy_relax_job *job, int fd, int64_t electrode, airy_relax_row row,
                          double *values, airy_err *err) {
  int64_t first =
      electrode * airy_relax_nodes(job->level) + airy_relax_index(job->level, row.y, row.z);
  return airy_file_read_at(fd, job->scratch, first * 8, job->grid.nodes[0] * 8, values, err)
             ? AIRY_ERUN
             : AIRY_OK;
}

enum { LANES = 8 };

static int64_t pair_count(const airy_relax_job *job) {
  return job->electrodes * (job->electrodes + 1) / 2;
}

// A row's links to the next nodes along each axis.
static int64_t node_link_count(const airy_relax_job *job) {
  return airy_round_up(job->grid.dimensions * job->grid.nodes[0], LANES);
}

// The same with room for its links to walls, which follow.
static int64_t link_count(const airy_relax_job *job) {
  return node_link_count(job) * (job->cuts.any_nodes ? 3 : 1);
}

// For each thread: the links' roots, a basis's row, the drops across the links in each basis, and
// the products of those.
static int64_t scratch_count(const airy_relax_job *job) {
  return airy_times(job->electrodes + 2, link_count(job)) + pair_count(job);
}

int64_t airy_relax_capacitance_bytes(const airy_relax_job *job) {
  return airy_times(8 * (int64_t)job->threads, scratch_count(job)) +
         pair_count(job) * ((int64_t)sizeof(airy_exact_sum) + 16);
}

static int read_drops(const airy_relax_job *job, int fd, int64_t electrode, airy_relax_row row,
                      const double *roots, double *own, double *drops, airy_err *err) {
  int rc;
  const airy_relax_level_axis *axis = job->level->axis;
  int64_t length = job->grid.nodes[0];
  airy_relax_row next[2] = {{row.y, (row.z + 1) % axis[AIRY_RELAX_Z].nodes},
                            {(row.y + 1) % axis[AIRY_RELAX_Y].nodes, row.z}};
  TRY(airy_relax_read_basis(job, fd, electrode, row, own, err));
  memcpy(drops, own + 1, (length - 1) * sizeof *own);
  drops[length - 1] = own[0];
  for (int64_t a = 0; a < job->grid.dimensions; a++) {
    double *drop = drops + a * length;
    if (a) TRY(airy_relax_read_basis(job, fd, electrode, next[a > 1], drop, err));
    for (int64_t x = 0; x < length; x++) drop[x] = roots[a * length + x] * (drop[x] - own[x]);
  }
done:
  return rc;
}

// Returns their number, padded to whole lanes. `own` is the row of the electrode's basis.
static int64_t find_wall_drops(const airy_relax_job *job, int64_t electrode, airy_relax_row row,
                               const double *own, double *drops) {
  int64_t count = 0;
  EACH_CUT_NODE(job, airy_relax_node(job->level, 0, row.y, row.z), cut) {
    for (int side = 0; side < AIRY_RELAX_SIDES; side++)
      if (cut->wall[side])
        drops[count++] = sqrt(cut->g[side]) * ((cut->wall[side] == electrode + 1) - own[cut->x]);
  }
  while (count % LANES) drops[count++] = 0;
  return count;
}

static double dot(const double *a, const double *b, int64_t count) {
  double part[LANES] = {0}, sum = 0;
  for (int64_t i = 0; i < count; i += LANES)
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) part[lane] += a[i + lane] * b[i + lane];
  for (int lane = 0; lane < LANES; lane++) sum += part[lane];
  return sum;
}

static int add_row_products(const airy_relax_job *job, int fd, airy_relax_row row, double *scratch,
                            airy_exact_sum *sums, airy_err *err) {
  int rc = AIRY_OK;
  int64_t length = job->grid.nodes[0], links = link_count(job), step[AIRY_RELAX_SIDES];
  double *roots = scratch, *own = roots + links, *drops = own + links, g[AIRY_RELAX_SIDES];
  double *products = drops + job->electrodes * links, *product = products;
  for (int64_t x = 0; x < length; x++) {
    node_links(job, x, row, step, g);
    roots[x] = sqrt(g[1]);
    roots[length + x] = sqrt(g[5]);
    if (!job->level->flat) roots[2 * length + x] = sqrt(g[3]);
  }
  for (int64_t e = 0; e < job->electrodes; e++) {
    TRY(read_drops(job, fd, e, row, roots, own, drops + e * links, err));
    int64_t used = node_link_count(job);
    used += find_wall_drops(job, e, row, own, drops + e * links + used);
    for (int64_t f = 0; f <= e; f++) *product++ = dot(drops + e * links, drops + f * links, used);
  }
  airy_lock(AIRY_LOCK_BRIEF);
  for (int64_t pair = 0; pair < pair_count(job); pair++)
    airy_exact_add(&sums[pair], products[pair]);
  airy_unlock(AIRY_LOCK_BRIEF);
done:
  return rc;
}

// The sums are those of the lower triangle, row by row.
static void add_gap_products(const airy_relax_job *job, airy_exact_sum *sums) {
  for (int64_t i = 0; i < job->cuts.gap_count; i++) {
    const airy_relax_gap *gap = &job->cuts.gaps[i];
    int64_t e = gap->own - 1, f = gap->other - 1;
    if (e < 0) continue;
    airy_exact_sum *row = sums + e * (e + 1) / 2;
    airy_exact_add(&row[e], gap->g);
    if (f >= 0 && f < e) airy_exact_add(&row[f], -gap->g);
  }
}

static int add_products(airy_relax_job *job, airy_pool *pool, airy_exact_sum **sums,
                        airy_err *err) {
  int rc, fd = -1, failed = AIRY_OK;
  double *scratch;
  ALLOC(&job->pool, job->maxwell, job->electrodes * job->electrodes);
  ALLOC(pool, *sums, pair_count(job));
  ALLOC(pool, scratch, airy_times(job->threads, scratch_count(job)));
  TRY(airy_file_open(job->scratch, &fd, NULL, err) ? AIRY_ERUN : AIRY_OK);
  EACH_TILE_ROW(job, ) {
    airy_err cause;
    int code = add_row_products(job, fd, airy_relax_box_row(&tile, index),
                                scratch + omp_get_thread_num() * scratch_count(job), *sums, &cause);
    if (!code) continue;
    airy_lock(AIRY_LOCK_BRIEF);
    failed = code;
    *err = cause;
    airy_unlock(AIRY_LOCK_BRIEF);
  }
  add_gap_products(job, *sums);
  rc = failed;
done:
  if (fd >= 0) close(fd);
  return rc;
}

// The sum over links of g times both bases' drops is symmetric, and squares the bases' error.
int airy_relax_find_capacitance(airy_relax_job *job, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_exact_sum *sums = NULL;
  TRY(airy_agree(job->comm, add_products(job, &pool, &sums, err), err));
  airy_exact_share(job->comm, sums, pair_count(job));
  for (int64_t e = 0, count = job->electrodes; e < count; e++)
    for (int64_t f = 0; f <= e; f++)
      job->maxwell[e * count + f] = job->maxwell[f * count + e] =
          job->link_unit * airy_exact_value(sums++);
  rc = check_range(job, "capacitance", job->maxwell, job->electrodes * job->electrodes, err);
done:
  airy_pool_free(&pool);
  return rc;
}
