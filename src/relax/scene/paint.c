// Turns a scene's shapes into a tile's nodes.
#include "io/text/yaml_value.h"
#include "relax/scene/scene.h"
#include "relax/tile.h"

// A shape among the nodes, along our axes.
typedef struct {
  airy_relax_box box;
  double origin[3], spacing[3]; // from its centre; zeros along an axis that is not round
  double radius_squared;
} footprint;

static int64_t layer_at(double position, int64_t nodes) {
  return (int64_t)fmin(fmax(position, -1), (double)nodes);
}

static footprint footprint_of(const airy_relax_scene *scene, const airy_relax_grid *grid,
                              const airy_relax_shape *shape) {
  footprint f = {.box.end[AIRY_RELAX_Y] = 1};
  double slack = INFINITY;
  for (int a = 0; a < grid->dimensions; a++) slack = fmin(slack, 1e-6 * scene->spacing[a]);
  f.radius_squared = (shape->radius + slack) * (shape->radius + slack);
  for (int a = 0; a < grid->dimensions; a++) {
    int ours = airy_relax_axis(grid->dimensions, a);
    double h = scene->spacing[a], origin = scene->origin[a];
    double low = fmin(shape->from[a], shape->to[a]), high = fmax(shape->from[a], shape->to[a]);
    if (shape->round[a]) {
      low = shape->centre[a] - shape->radius;
      high = shape->centre[a] + shape->radius;
      f.origin[ours] = origin - shape->centre[a];
      f.spacing[ours] = h;
    }
    double first = ceil((low - slack - origin) / h), last = floor((high + slack - origin) / h);
    if (!shape->round[a] && high - low < h - slack) // so that a thin plate never vanishes
      first = last = floor(((low + high) / 2 - origin) / h + 0.5);
    f.box.first[ours] = layer_at(first, grid->nodes[a]);
    f.box.end[ours] = layer_at(last, grid->nodes[a]) + 1;
  }
  return f;
}

static bool covers(const footprint *f, const int64_t node[3]) {
  double squared = 0;
  for (int a = 0; a < 3; a++) {
    if (node[a] < f->box.first[a] || node[a] >= f->box.end[a]) return false;
    double distance = f->origin[a] + (double)node[a] * f->spacing[a];
    squared += distance * distance;
  }
  return squared <= f->radius_squared;
}

static void paint_node(const airy_relax_scene *scene, const airy_relax_entry *entry,
                       airy_relax_job *job, int64_t at) {
  if (entry->electrode) {
    job->electrode[at] = (uint16_t)entry->electrode;
    job->potential[at] = scene->potential[entry->electrode - 1];
    job->free[at] = 0;
    return;
  }
  if (job->resistivity) job->resistivity[at] = entry->coefficient;
  if (job->source) job->source[at] = entry->source;
}

// Returns the number of this tile's nodes that it covers.
static int64_t paint_entry(const airy_relax_scene *scene, const airy_relax_entry *entry,
                           footprint *prints, airy_relax_job *job) {
  for (int64_t i = 0; i < entry->shapes; i++)
    prints[i] = footprint_of(scene, &job->grid, entry->shape + i);
  airy_relax_box box = airy_relax_tile(job->level);
  for (int a = 0; a < 3; a++) {
    box.first[a] = airy_max(box.first[a], prints->box.first[a]);
    box.end[a] = airy_max(box.first[a], airy_min(box.end[a], prints->box.end[a]));
  }
  int64_t covered = 0;
#pragma omp parallel for num_threads(job->threads) if (airy_relax_box_nodes(&box) > 1 << 12) reduction(+ : covered)
  for (int64_t index = 0; index < airy_relax_box_rows(&box); index++) {
    airy_relax_row row = airy_relax_box_row(&box, index);
    int64_t at = airy_relax_node(job->level, 0, row.y, row.z);
    for (int64_t x = box.first[AIRY_RELAX_X]; x < box.end[AIRY_RELAX_X]; x++) {
      bool inside = true;
      for (int64_t i = 0; inside && i < entry->shapes; i++)
        inside = covers(&prints[i], (int64_t[]){x, row.y, row.z}) == !i;
      if (inside) paint_node(scene, entry, job, at + x);
      covered += inside;
    }
  }
  return covered;
}

static void clear_tile(airy_relax_job *job) {
  EACH_TILE_ROW(job, ) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    memset(job->free + at, 1, length);
    // A page that is read first, and written later, costs two faults.
    memset(job->potential + at, 0, length * sizeof *job->potential);
    if (job->resistivity)
      for (int64_t x = 0; x < length; x++) job->resistivity[at + x] = 1;
  }
}

int airy_relax_scene_paint(const airy_relax_scene *scene, airy_relax_job *job, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t most_shapes = 0, *covered = airy_pool_alloc(&pool, scene->entries, sizeof *covered);
  for (int64_t i = 0; i < scene->entries; i++)
    most_shapes = airy_max(most_shapes, scene->entry[i].shapes);
  footprint *prints = airy_pool_alloc(&pool, most_shapes, sizeof *prints);
  TRY(airy_agree(job->comm, covered && prints ? AIRY_OK : OUT_OF_MEMORY, err));
  clear_tile(job);
  for (int64_t i = 0; i < scene->entries; i++)
    covered[i] = paint_entry(scene, &scene->entry[i], prints, job);
  airy_comm_sum_integers(job->comm, covered, scene->entries);
  for (int64_t i = 0; i < scene->entries; i++)
    if (scene->entry[i].node)
      NEED_AT(covered[i], scene->entry[i].node, "%s",
              "has an entry that covers no node of the grid");
done:
  airy_pool_free(&pool);
  return rc;
}
