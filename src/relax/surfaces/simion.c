#include "relax/surfaces/simion.h"

#include "io/file.h"
#include "io/simion_surfaces.h"
#include "relax/surfaces/cuts.h"
#include "relax/tile.h"

// SIMION runs on Windows, where a name's case does not count.
int airy_relax_surfaces_beside(const char *array, airy_pool *pool, const char **path,
                               airy_err *err) {
  int rc, stem = (int)(strrchr(array, '.') - array);
  const char *upper;
  PRINT(pool, *path, "%.*s.pa-surf", stem, array);
  PRINT(pool, upper, "%.*s.PA-SURF", stem, array);
  if (!airy_file_exists(*path) && airy_file_exists(upper)) *path = upper;
done:
  return rc;
}

typedef struct {
  const airy_relax_job *job;
  const char *path;
  airy_relax_box box;
  airy_relax_cut_list list, latest;
} loader;

static int cut_side(loader *l, const airy_simion_surface *surface, const int64_t node[3], int side,
                    airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_job *job = l->job;
  const airy_relax_level *level = job->level;
  int64_t at = airy_relax_node(level, node[0], node[1], node[2]), step[AIRY_RELAX_SIDES];
  double share = side % 2 ? surface->distance : 1 - surface->distance;
  if (!job->free[at] || share == 1) goto done;
  airy_relax_steps(level, node[0], node[1], node[2], step);
  NEED(!job->free[at + step[side]], AIRY_EINPUT,
       "%s has a surface along %c from the node %s, where the array has no electrode; pass "
       "--ignore-surfaces if it belongs to another array",
       l->path, "xyz"[surface->axis], airy_relax_show_node(&job->grid, surface->node).text);
  airy_relax_cut cut = airy_relax_cut_of(level, node, side, 1, share);
  TRY(airy_buffer_append(&l->latest.cuts, &cut, sizeof cut, err));
  rc = airy_relax_cut_list_take(job, &l->list, &l->latest, err);
done:
  return rc;
}

// The least index from `first` on that stands for this node. On a periodic axis, ghosts repeat it.
static int64_t first_image(const airy_relax_level_axis *axis, int64_t node, int64_t first) {
  if (axis->periodic) return first + airy_relax_wrap(axis, node - first);
  return node >= first ? node : INT64_MAX;
}

static int64_t next_image(const airy_relax_level_axis *axis, int64_t image) {
  return axis->periodic ? image + axis->nodes : INT64_MAX;
}

static int cut_images(loader *l, const airy_simion_surface *surface, const int64_t node[3],
                      int side, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_level_axis *y = &l->job->level->axis[AIRY_RELAX_Y], *z = y + 1;
  for (int64_t k = first_image(z, node[2], l->box.first[2]); k < l->box.end[2];
       k = next_image(z, k))
    for (int64_t j = first_image(y, node[1], l->box.first[1]); j < l->box.end[1];
         j = next_image(y, j))
      TRY(cut_side(l, surface, (int64_t[]){node[0], j, k}, side, err));
done:
  return rc;
}

// A surface beyond the last node cuts no link.
static int take_surface(void *self, const airy_simion_surface *surface, airy_err *err) {
  loader *l = self;
  const airy_relax_level_axis *axes = l->job->level->axis;
  if (surface->axis >= l->job->grid.dimensions) return AIRY_OK;
  int axis = airy_relax_axis(l->job->grid.dimensions, surface->axis);
  int64_t node[3], rest = surface->node;
  for (int a = 0; a < 3; a++) {
    node[a] = rest % axes[a].nodes;
    rest /= axes[a].nodes;
  }
  if (node[axis] == axes[axis].nodes - 1) return AIRY_OK;
  int rc = cut_images(l, surface, node, 2 * axis + 1, err);
  node[axis]++;
  return rc ? rc : cut_images(l, surface, node, 2 * axis, err);
}

int airy_relax_load_surfaces(airy_relax_job *job, const char *path, airy_err *err) {
  loader l = {.job = job, .path = path, .box = airy_relax_cut_box(job->level)};
  int rc = airy_simion_read_surfaces(path, airy_relax_nodes(job->level), take_surface, &l, err);
  TRY(airy_agree(job->comm, rc, err));
  rc = airy_relax_settle_cuts(job, &l.list, err);
done:
  airy_relax_cut_list_free(&l.latest);
  airy_relax_cut_list_free(&l.list);
  return rc;
}
