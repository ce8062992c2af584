// Refuses a scene whose equations would not be those of what it draws.
#include "io/text/yaml_value.h"
#include "relax/scene/passes.h"
#include "relax/scene/tracer.h"
#include "relax/tile.h"

static const double about_one = 1 - 1e-6; // a size that is written as a cell may be rounded down

static double side_of(const airy_relax_shape *shape, int axis) {
  return shape->bounds.high[axis] - shape->bounds.low[axis];
}

static int check_radius(const airy_relax_scene *scene, const airy_relax_entry *entry,
                        const airy_relax_shape *shape, airy_err *err) {
  int rc = AIRY_OK;
  for (int a = 0; a < 3; a++)
    NEED_AT(!shape->round[a] || 2 * shape->radius >= about_one * scene->spacing[a], entry->node,
            "has a radius of %g, expected at least half the spacing of %g; use a smaller spacing",
            shape->radius, scene->spacing[a]);
done:
  return rc;
}

// Any wire that is thinner than a cell acts as one of a fifth of a cell's radius. One of no size at
// all is a row of points, and asks for just that.
static int check_wire(const airy_relax_scene *scene, const airy_relax_grid *grid,
                      const airy_relax_entry *entry, airy_err *err) {
  int rc, thin = 0;
  double widest = 0;
  for (int a = 0; a < grid->dimensions; a++) {
    double side = side_of(entry->shape, a);
    bool about_axis = grid->cylindrical && a == 1 && entry->shape->bounds.low[a] <= 0;
    if (about_axis) side = 2 * entry->shape->bounds.high[a];
    if (side >= about_one * scene->spacing[a]) continue;
    thin += about_axis ? 2 : 1;
    widest = fmax(widest, side);
  }
  NEED_AT(thin < 2 || !widest, entry->node,
          "has a wire %g across, expected at least one spacing; use a smaller spacing", widest);
done:
  return rc;
}

// A sheet changes no mean of k or q, and removes nothing but from another sheet.
static int check_volume(const airy_relax_grid *grid, const airy_relax_entry *entry,
                        const airy_relax_shape *shape, airy_err *err) {
  int rc = AIRY_OK;
  bool hole = shape != entry->shape;
  for (int a = 0; a < grid->dimensions && !shape->point; a++) {
    bool in_sheet = entry->electrode && !side_of(entry->shape, a);
    NEED_AT(side_of(shape, a) || in_sheet, entry->node,
            "has %s with no thickness along %c, which would change nothing; give it its true one",
            hole ? "a hole" : "an entry", "xyz"[a]);
  }
done:
  return rc;
}

static bool meets_line(airy_relax_tracer *tracer, const airy_relax_selection *entry,
                       const int64_t node[3], int axis) {
  const airy_relax_geometry *geometry = tracer->geometry;
  airy_relax_trace_nodes(tracer, entry, node, axis);
  for (int64_t i = 0; i < tracer->found.count; i++)
    if (tracer->found.at[i].high >= geometry->origin[axis] - geometry->slack &&
        tracer->found.at[i].low <= airy_relax_far_end(geometry, axis) + geometry->slack)
      return true;
  return false;
}

static bool meets_grid(airy_relax_tracer *tracer, const airy_relax_selection *entry) {
  const airy_relax_bounds *bounds = &entry->at[0]->shape.bounds;
  airy_relax_box box;
  for (int a = 0; a < 3; a++)
    airy_relax_nodes_between(tracer->geometry, a, bounds->low[a], bounds->high[a], &box.first[a],
                             &box.end[a]);
  for (int axis = 0; axis < 3; axis++) {
    int a = (axis + 1) % 3, b = (axis + 2) % 3;
    int64_t node[3] = {0};
    for (node[a] = box.first[a]; node[a] < box.end[a]; node[a]++)
      for (node[b] = box.first[b]; node[b] < box.end[b]; node[b]++)
        if (meets_line(tracer, entry, node, axis)) return true;
  }
  return false;
}

static int check_entry(airy_relax_tracer *tracer, const airy_relax_grid *grid,
                       const airy_relax_selection *parts, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_scene *scene = tracer->geometry->scene;
  const airy_relax_entry *entry = parts->at[0]->entry;
  if (!entry->node) goto done;
  for (int64_t i = 0; i < entry->shapes; i++) {
    TRY(check_radius(scene, entry, &entry->shape[i], err));
    TRY(check_volume(grid, entry, &entry->shape[i], err));
  }
  NEED_AT(
      meets_grid(tracer, parts), entry->node, "%s",
      "has an entry that covers no node and cuts no link of the grid; move it, or use a smaller "
      "spacing");
  if (entry->electrode) rc = check_wire(scene, grid, entry, err);
done:
  return rc;
}

int airy_relax_check_entries(const airy_relax_geometry *geometry, const airy_relax_job *job,
                             airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_tracer tracer = {.geometry = geometry};
  for (int64_t first = 0; !rc && first < geometry->all.count;) {
    airy_relax_selection entry = airy_relax_select_entry(&geometry->all, first);
    rc = check_entry(&tracer, &job->grid, &entry, err);
    first += entry.count;
  }
  int closed = airy_relax_tracer_close(&tracer, err);
  return airy_agree(job->comm, closed ? closed : rc, err);
}

// Collective. True if a node of this edge belongs to no electrode.
static bool is_bare(const airy_relax_job *job, int axis, int end) {
  int ours = airy_relax_axis(job->grid.dimensions, axis);
  int64_t layer = end * (job->grid.nodes[axis] - 1), bare = !job->electrode;
  airy_relax_box box = airy_relax_tile(job->level);
  box.first[ours] = airy_max(box.first[ours], layer);
  box.end[ours] = airy_max(box.first[ours], airy_min(box.end[ours], layer + 1));
  for (int64_t i = 0; !bare && i < airy_relax_box_rows(&box); i++) {
    const uint16_t *electrode = job->electrode + airy_relax_tile_place(job, &box, i);
    for (int64_t x = box.first[AIRY_RELAX_X]; x < box.end[AIRY_RELAX_X]; x++) bare |= !electrode[x];
  }
  airy_comm_max(job->comm, &bare);
  return bare;
}

int airy_relax_check_heat_edges(const airy_relax_scene *scene, const airy_relax_job *job,
                                const char *name, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_grid *grid = &job->grid;
  for (int side = 0; grid->physics == AIRY_HEAT && side < 2 * grid->dimensions; side++) {
    int axis = side / 2, end = side % 2;
    if (scene->stated.edge[axis][end] || grid->edges[axis][end] != AIRY_DIRICHLET) continue;
    NEED(!is_bare(job, axis, end), AIRY_EINPUT,
         "%s: edges leaves out %s, and no electrode covers it, so it would be a wall at 0 K; write "
         "'edges: neumann' for walls that pass no heat, or dirichlet for 0 K",
         name, airy_relax_side_names[3 + side]);
  }
done:
  return rc;
}
