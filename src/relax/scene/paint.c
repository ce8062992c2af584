// Gives a tile's nodes what a scene has at their places.
#include "relax/scene/passes.h"
#include "relax/scene/walk.h"
#include "relax/tile.h"

static void paint_nodes(const airy_relax_scene *scene, const airy_relax_entry *entry,
                        airy_relax_job *job, int64_t first, int64_t end) {
  if (entry->electrode) {
    double potential = scene->potential[entry->electrode - 1];
    for (int64_t at = first; at < end; at++) job->electrode[at] = (uint16_t)entry->electrode;
    for (int64_t at = first; at < end; at++) job->potential[at] = potential;
    if (first < end) memset(job->free + first, 0, end - first);
    return;
  }
  if (job->resistivity)
    for (int64_t at = first; at < end; at++) job->resistivity[at] = entry->coefficient;
  if (job->source)
    for (int64_t at = first; at < end; at++) job->source[at] = entry->source;
}

static void paint_row(airy_relax_job *job, airy_relax_tracer *tracer,
                      const airy_relax_selection *entry, airy_relax_row row) {
  int64_t at = airy_relax_node(job->level, 0, row.y, row.z), first, end;
  airy_relax_trace_nodes(tracer, entry, (int64_t[]){0, row.y, row.z}, AIRY_RELAX_X);
  for (int64_t i = 0; i < tracer->found.count; i++) {
    const airy_relax_segment *segment = &tracer->found.at[i];
    airy_relax_nodes_between(tracer->geometry, AIRY_RELAX_X, segment->low, segment->high, &first,
                             &end);
    paint_nodes(tracer->geometry->scene, segment->entry, job, at + first, at + end);
  }
}

// Entry by entry, so that a node on two surfaces goes to the later.
static int paint_rows(void *job, airy_relax_walker *walker, const airy_relax_selection *parts,
                      const airy_relax_box *box, airy_err *err) {
  (void)err;
  for (int64_t first = 0; first < parts->count;) {
    airy_relax_selection entry = airy_relax_select_entry(parts, first);
    for (int64_t i = 0; i < airy_relax_box_rows(box); i++)
      paint_row(job, &walker->tracer, &entry, airy_relax_box_row(box, i));
    first += entry.count;
  }
  return AIRY_OK;
}

static void clear_tile(airy_relax_job *job) {
  EACH_TILE_ROW(job, ) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    memset(job->free + at, AIRY_RELAX_IS_FREE, length);
    // A page that is read first, and written later, costs two faults.
    memset(job->potential + at, 0, length * sizeof *job->potential);
    if (job->resistivity)
      for (int64_t x = 0; x < length; x++) job->resistivity[at + x] = 1;
  }
}

// The ghosts are painted too, as their electrodes are never exchanged.
int airy_relax_paint(const airy_relax_geometry *geometry, airy_relax_job *job, airy_err *err) {
  airy_relax_walk walk = {.geometry = geometry, .by_rows = true, .visit = paint_rows, .self = job};
  clear_tile(job);
  int rc = airy_relax_walk_box(&walk, job, airy_relax_with_ghosts(job->level, 0), err);
  return airy_agree(job->comm, rc, err);
}
