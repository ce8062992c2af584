// Finds where a scene's surfaces cut the grid's links. Each node sees to its links up each axis,
// for both of their ends, so the two always agree.
#include "core/lock.h"
#include "relax/scene/means.h"
#include "relax/scene/passes.h"
#include "relax/surfaces/cuts.h"
#include "relax/tile.h"

enum { HELD_BYTES = 1 << 18 }; // of a thread's own list
enum { PAIRS = AIRY_RELAX_MOST_ELECTRODES + 1 };
static const double same_k = 1e-12; // relative

// What one thread has found.
typedef struct {
  airy_relax_cut_list list;
  airy_relax_range k;
  int64_t shorted; // the first two electrodes that touch at different potentials, as one number
  char gap[64];    // to the next thread's cache line
} findings;

typedef struct {
  const airy_relax_job *job;
  const airy_relax_geometry *geometry;
  airy_relax_box cut_box, tile;
  findings *findings; // [thread]
  airy_relax_cut_list list;
} cutter;

typedef struct {
  const cutter *cutter;
  airy_relax_walker *walker;
  const airy_relax_selection *parts;
  findings *findings;
  int axis;
  int64_t node[2][3], at[2]; // of its low and its high end
  bool free[2];
  int electrode[2];
} link;

// An electrode or a Dirichlet edge, between two shares of a link's length.
typedef struct {
  double from, to;
  int electrode;
} conductor;

static int side_at(const link *l, int end) { return 2 * l->axis + !end; }

static double coefficient(const link *l, double from, double to) {
  double k = airy_relax_link_coefficient(l->walker, l->parts, l->node[0], l->axis, from, to);
  return isnan(k) ? 1 / l->cutter->job->level->conductance : k;
}

// True if the solver would find this k from the nodes' own.
static bool follows_from_nodes(const link *l, double k) {
  const airy_relax_job *job = l->cutter->job;
  double resistivity = job->level->conductance;
  if (job->resistivity)
    resistivity =
        (job->resistivity[l->at[0]] + job->resistivity[l->at[1]]) / (l->free[0] + l->free[1]);
  return fabs(k * resistivity - 1) < same_k;
}

static int add_cut(const link *l, int end, double k, double share, int wall, airy_err *err) {
  const airy_relax_level *level = l->cutter->job->level;
  if (!l->free[end] || !airy_relax_holds(level, &l->cutter->cut_box, l->node[end])) return AIRY_OK;
  airy_relax_cut cut = airy_relax_cut_of(level, l->node[end], side_at(l, end), k, share);
  cut.wall = (uint16_t)wall;
  l->findings->k.low = airy_relax_lesser(l->findings->k.low, k);
  l->findings->k.high = airy_relax_greater(l->findings->k.high, k);
  return airy_buffer_append(&l->findings->list.cuts, &cut, sizeof cut, err);
}

static int keep_whole(const link *l, airy_err *err) {
  double k = coefficient(l, 0, 1);
  if (follows_from_nodes(l, k)) return AIRY_OK;
  int rc = add_cut(l, 0, k, 1, 0, err);
  return rc ? rc : add_cut(l, 1, k, 1, 0, err);
}

// From a free end to the nearest conductor.
static int end_on(const link *l, int end, conductor wall, airy_err *err) {
  double from = end ? wall.to : 0, to = end ? 1 : wall.from;
  if (to - from == 1 && !l->free[!end] && wall.electrode == l->electrode[!end])
    return keep_whole(l, err);
  return add_cut(l, end, coefficient(l, from, to), to - from, wall.electrode, err);
}

static void note_contact(const link *l, int64_t one, int64_t other) {
  const double *potential = l->cutter->geometry->scene->potential;
  if (!one || !other || potential[one - 1] == potential[other - 1]) return;
  int64_t pair = airy_min(one, other) * PAIRS + airy_max(one, other);
  l->findings->shorted = airy_min(l->findings->shorted, pair);
}

// Between two conductors that follow each other.
static int bridge(const link *l, conductor low, conductor high, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_level *level = l->cutter->job->level;
  double share = high.from - low.to;
  if (low.electrode == high.electrode) goto done;
  if (share <= 2 * airy_relax_touch) {
    note_contact(l, low.electrode, high.electrode);
    goto done;
  }
  double k = coefficient(l, low.to, high.from);
  double g = airy_relax_stretch_link(level, l->node[0], side_at(l, 0), k, low.to, high.from);
  for (int end = 0; end < 2; end++) {
    airy_relax_gap gap = {.at = l->at[end],
                          .g = g,
                          .share = (float)share,
                          .own = (uint16_t)(end ? high : low).electrode,
                          .other = (uint16_t)(end ? low : high).electrode,
                          .side = side_at(l, end)};
    if (airy_relax_holds(level, &l->cutter->tile, l->node[end]))
      TRY(airy_buffer_append(&l->findings->list.gaps, &gap, sizeof gap, err));
  }
done:
  return rc;
}

// Such a link is part of the edge, which touches any electrode on it.
static bool lies_in_dirichlet_edge(const link *l) {
  const airy_relax_grid *grid = &l->cutter->job->grid;
  for (int a = 0; a < grid->dimensions; a++) {
    int ours = airy_relax_axis(grid->dimensions, a);
    if (ours != l->axis && airy_relax_on_dirichlet_edge(grid, a, l->node[0][ours])) return true;
  }
  return false;
}

static double share_at(double position, double start, double stop, double slack) {
  if (position <= start + slack) return 0;
  return position >= stop - slack ? 1 : (position - start) / (stop - start);
}

// The link's conductors are taken in their order. A fixed node is one, whatever the line finds.
static int cut_link(const link *l, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_geometry *geometry = l->cutter->geometry;
  const airy_relax_segments *found = &l->walker->tracer.found;
  airy_relax_selection electrodes = airy_relax_select_electrodes(l->parts);
  double index = (double)airy_relax_wrap(&geometry->axis[l->axis], l->node[0][l->axis]);
  double start = airy_relax_position(geometry, l->axis, index);
  double stop = airy_relax_position(geometry, l->axis, index + 1), slack = geometry->slack;
  bool any = !l->free[0];
  conductor last = {.electrode = l->electrode[0]};
  airy_relax_trace_nodes(&l->walker->tracer, &electrodes, l->node[0], l->axis);
  for (int64_t i = 0; i < found->count + !l->free[1]; i++) {
    conductor next = {.from = 1, .to = 1, .electrode = l->electrode[1]};
    if (i < found->count) {
      const airy_relax_segment *segment = &found->at[i];
      if (segment->high < start - slack || segment->low > stop + slack) continue;
      next = (conductor){.from = share_at(segment->low, start, stop, slack),
                         .to = share_at(segment->high, start, stop, slack),
                         .electrode = (int)segment->entry->electrode};
    }
    TRY(any ? bridge(l, last, next, err) : end_on(l, 0, next, err));
    last = next;
    any = true;
  }
  if (l->free[1]) rc = any ? end_on(l, 1, last, err) : keep_whole(l, err);
done:
  return rc;
}

// Most links between fixed nodes lie deep in one electrode.
static bool can_matter(const link *l) {
  if (l->free[0] || l->free[1]) return true;
  if (!l->parts->electrode_crosses || lies_in_dirichlet_edge(l)) return false;
  if (l->electrode[0] != l->electrode[1]) return true;
  for (int64_t i = l->parts->materials; i < l->parts->count; i++)
    if (l->parts->at[i]->entry->electrode != l->electrode[0]) return true;
  return false;
}

static int cut_node(void *self, airy_relax_walker *walker, const airy_relax_selection *parts,
                    const airy_relax_box *box, airy_err *err) {
  int rc = AIRY_OK;
  cutter *c = self;
  const airy_relax_level *level = c->job->level;
  link l = {
      .cutter = c, .walker = walker, .parts = parts, .findings = &c->findings[walker->thread]};
  for (l.axis = 0; l.axis < 3; l.axis++) {
    const airy_relax_level_axis *axis = &level->axis[l.axis];
    if (!axis->periodic && box->first[l.axis] == axis->nodes - 1) continue;
    for (int end = 0; end < 2; end++) {
      int64_t *node = l.node[end];
      memcpy(node, box->first, sizeof box->first);
      node[l.axis] += end;
      l.at[end] = airy_relax_node(level, node[0], node[1], node[2]);
      l.free[end] = c->job->free[l.at[end]];
      l.electrode[end] = !l.free[end] && c->job->electrode ? c->job->electrode[l.at[end]] : 0;
    }
    if (can_matter(&l)) TRY(cut_link(&l, err));
  }
  airy_relax_cut_list *own = &l.findings->list;
  if (own->cuts.used + own->gaps.used < HELD_BYTES) goto done;
  airy_lock(AIRY_LOCK_BRIEF);
  rc = airy_relax_cut_list_take(c->job, &c->list, own, err);
  airy_unlock(AIRY_LOCK_BRIEF);
done:
  return rc;
}

// Leaves what all threads found in the cutter's list and the first one's findings.
static int search(cutter *c, airy_err *err) {
  const airy_relax_job *job = c->job;
  airy_relax_walk walk = {
      .geometry = c->geometry, .before = 1, .after = 1, .visit = cut_node, .self = c};
  airy_relax_box box = c->cut_box; // and the links that lead into it
  memcpy(box.first, airy_relax_with_ghosts(job->level, 0).first, sizeof box.first);
  for (int i = 0; i < job->threads; i++)
    c->findings[i] = (findings){.k = {INFINITY, 0}, .shorted = INT64_MAX};
  int rc = airy_relax_walk_box(&walk, job, box, err);
  for (findings *all = c->findings, *own = all; own < all + job->threads; own++) {
    if (!rc) rc = airy_relax_cut_list_take(job, &c->list, &own->list, err);
    airy_relax_cut_list_free(&own->list);
    all->k = (airy_relax_range){fmin(all->k.low, own->k.low), fmax(all->k.high, own->k.high)};
    all->shorted = airy_min(all->shorted, own->shorted);
  }
  return rc;
}

// Collective.
static void warn_of_short(const cutter *c, const airy_log *log) {
  const airy_relax_scene *scene = c->geometry->scene;
  int64_t negated = -c->findings->shorted;
  airy_comm_max(c->job->comm, &negated);
  if (-negated == INT64_MAX || !scene->name) return;
  int64_t one = -negated / PAIRS - 1, other = -negated % PAIRS - 1;
  airy_warn(
      log,
      "the electrodes '%.80s' and '%.80s' touch, at potentials of %g and %g, so their charges "
      "grow without end on finer grids; leave a gap between them",
      scene->name[one], scene->name[other], scene->potential[one], scene->potential[other]);
}

static int list_walls(const airy_relax_scene *scene, airy_relax_job *job, airy_err *err) {
  int rc;
  ALLOC(&job->pool, job->given_walls, job->electrodes + 1);
  ALLOC(&job->pool, job->walls, job->electrodes + 1);
  for (int64_t e = 0; e < job->electrodes; e++)
    job->walls[e + 1] = job->given_walls[e + 1] = scene->potential[e];
done:
  return rc;
}

int airy_relax_find_cuts(const airy_relax_geometry *geometry, airy_relax_job *job,
                         const airy_log *log, airy_err *err) {
  airy_pool pool = {0};
  cutter c = {.job = job,
              .geometry = geometry,
              .cut_box = airy_relax_cut_box(job->level),
              .tile = airy_relax_tile(job->level),
              .findings = airy_pool_alloc(&pool, job->threads, sizeof(findings))};
  int rc = c.findings ? list_walls(geometry->scene, job, err) : OUT_OF_MEMORY;
  TRY(airy_agree(job->comm, rc ? rc : search(&c, err), err));
  warn_of_short(&c, log);
  airy_relax_widen_contrast(job, c.findings->k);
  rc = airy_relax_settle_cuts(job, &c.list, err);
done:
  airy_relax_cut_list_free(&c.list);
  airy_pool_free(&pool);
  return rc;
}
