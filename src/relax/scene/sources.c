// A node takes the source of its cell, but only as far as halfway to an electrode. The rest goes
// straight to that electrode, so that Gauss's law holds and nothing passes a thin wall.
#include <stdatomic.h>

#include "core/lock.h"
#include "relax/scene/means.h"
#include "relax/scene/passes.h"
#include "relax/surfaces/cuts.h"

static const double same_source = 1e-12; // relative

typedef struct {
  airy_relax_job *job;
  airy_exact_sum *taken; // [electrode], as q times the level's volumes
  atomic_bool moved;
} sharer;

static bool has_source(const airy_relax_selection *parts) {
  for (int64_t i = 0; i < parts->materials; i++)
    if (parts->at[i]->entry->source) return true;
  return false;
}

static void give(sharer *s, int electrode, double source) {
  if (!electrode || !source) return;
  airy_lock(AIRY_LOCK_BRIEF);
  airy_exact_add(&s->taken[electrode - 1], source);
  airy_unlock(AIRY_LOCK_BRIEF);
  s->moved = true;
}

// Cuts the slab off a cell that lies nearer the wall on this side than to the node.
static airy_relax_bounds cut_slab(airy_relax_bounds *cell, const int64_t node[3], int side,
                                  double share) {
  int a = side / 2;
  airy_relax_bounds slab = *cell;
  if (side % 2)
    slab.low[a] = cell->high[a] = (double)node[a] + share / 2;
  else
    slab.high[a] = cell->low[a] = (double)node[a] - share / 2;
  return slab;
}

static int share_cell(void *self, airy_relax_walker *walker, const airy_relax_selection *parts,
                      const airy_relax_box *box, airy_err *err) {
  (void)err;
  sharer *s = self;
  const airy_relax_job *job = s->job;
  const int64_t *node = box->first;
  if (!has_source(parts)) return AIRY_OK;
  int64_t at = airy_relax_node(job->level, node[0], node[1], node[2]);
  airy_relax_bounds cell;
  for (int a = 0; a < 3; a++) {
    cell.low[a] = (double)node[a] - 0.5;
    cell.high[a] = (double)node[a] + 0.5;
  }
  const airy_relax_cut_node *cut =
      job->free[at] & AIRY_RELAX_IS_CUT ? airy_relax_cut_node_at(job, at) : NULL;
  double whole = 0, beside[AIRY_RELAX_SIDES] = {0}, g[AIRY_RELAX_SIDES];
  for (int side = 0; cut && side < AIRY_RELAX_SIDES; side++) {
    if (!cut->wall[side]) continue;
    airy_relax_bounds slab = cut_slab(&cell, node, side, cut->share[side]);
    airy_relax_integrals sums = airy_relax_integrate(walker, parts, &slab);
    whole += sums.volume;
    beside[side] = sums.source;
  }
  airy_relax_integrals own = airy_relax_integrate(walker, parts, &cell);
  whole += own.volume;
  if (!(whole > 0)) return AIRY_OK; // the grid lies so far out that rounding leaves it no cells

  double volume = airy_relax_cell_links_double(job->level, node[0], node[1], node[2], g);
  double mean = own.source / whole;
  for (int side = 0; cut && side < AIRY_RELAX_SIDES; side++)
    give(s, cut->wall[side], beside[side] / whole * volume);
  if (!job->free[at]) {
    if (job->electrode) give(s, job->electrode[at], mean * volume);
  } else if (fabs(mean - job->source[at]) > same_source * fabs(mean)) {
    job->source[at] = mean;
    s->moved = true;
  }
  return AIRY_OK;
}

static int share_tile(const airy_relax_geometry *geometry, sharer *s, airy_pool *pool,
                      airy_err *err) {
  int rc;
  airy_relax_job *job = s->job;
  airy_relax_walk walk = {
      .geometry = geometry, .before = 1, .after = 1, .visit = share_cell, .self = s};
  ALLOC(pool, s->taken, job->electrodes);
  ALLOC(&job->pool, job->wall_sources, job->electrodes + 1);
  rc = airy_relax_walk_box(&walk, job, airy_relax_tile(job->level), err);
done:
  return rc;
}

int airy_relax_share_sources(const airy_relax_geometry *geometry, airy_relax_job *job, bool *moved,
                             airy_err *err) {
  int rc;
  airy_pool pool = {0};
  sharer s = {.job = job};
  TRY(airy_agree(job->comm, share_tile(geometry, &s, &pool, err), err));
  airy_exact_share(job->comm, s.taken, job->electrodes);
  for (int64_t e = 0; e < job->electrodes; e++)
    job->wall_sources[e + 1] = job->link_unit * job->level->load * airy_exact_value(&s.taken[e]);
  int64_t anywhere = s.moved;
  airy_comm_max(job->comm, &anywhere);
  *moved = anywhere;
done:
  airy_pool_free(&pool);
  return rc;
}
