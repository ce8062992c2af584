// Runs the passes that turn a scene into a tile's equations.
#include "relax/multigrid/regroup.h"
#include "relax/scene/passes.h"
#include "relax/surfaces/cuts.h"
#include "relax/tile.h"

// Thinner than a cell along an axis, and not on one layer of nodes.
static bool is_loose_plate(const airy_relax_scene *scene, const airy_relax_shape *shape) {
  for (int a = 0; a < 3 && scene->spacing[a] && !shape->point; a++) {
    double low = (shape->bounds.low[a] - scene->origin[a]) / scene->spacing[a];
    double high = (shape->bounds.high[a] - scene->origin[a]) / scene->spacing[a];
    double off = fmax(fabs(low - round(low)), fabs(high - round(low)));
    if (high - low < 1 - airy_relax_touch && off > airy_relax_touch) return true;
  }
  return false;
}

// These may cut no link, and still are not the nodes that format version 1 took for them.
static bool has_holes_or_loose_plates(const airy_relax_scene *scene) {
  for (int64_t i = 0; i < scene->entries; i++)
    if (scene->entry[i].shapes > 1 || is_loose_plate(scene, scene->entry[i].shape)) return true;
  return false;
}

int airy_relax_scene_load(airy_relax_scene *scene, airy_relax_job *job, const char *name,
                          const airy_log *log, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_relax_geometry geometry;
  bool sources_moved = false;
  TRY(airy_agree(job->comm, airy_relax_geometry_place(scene, job, &pool, &geometry, err), err));
  TRY(airy_relax_check_entries(&geometry, job, err));
  TRY(airy_relax_paint(&geometry, job, err));
  TRY(airy_relax_check_heat_edges(scene, job, name, err));
  airy_relax_mark_free(job, AIRY_RELAX_FREE_AS_MARKED);
  airy_relax_settle_links(job);
  TRY(airy_relax_find_cuts(&geometry, job, log, err));
  TRY(airy_relax_regroup(job, err));
  if (job->source) {
    TRY(airy_relax_share_sources(&geometry, job, &sources_moved, err));
    TRY(airy_relax_settle_source(job, name, err));
  }
  scene->lies_between_nodes = job->cuts.any_nodes || (job->cuts.any_gaps && job->charges) ||
                              sources_moved || has_holes_or_loose_plates(scene);
done:
  airy_pool_free(&pool);
  return rc;
}
