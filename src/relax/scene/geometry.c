#include "relax/scene/geometry.h"

#include "relax/surfaces/cuts.h"

// Lines look up to one slack aside and one ahead, and rounding adds to that.
enum { SLACKS_OF_MARGIN = 4 };

static double index_at(const airy_relax_geometry *geometry, int axis, double position) {
  if (!geometry->spacing[axis]) return 0;
  double index = (position - geometry->origin[axis]) / geometry->spacing[axis];
  return fmin(fmax(index, -2), (double)geometry->axis[axis].nodes + 1);
}

void airy_relax_nodes_between(const airy_relax_geometry *geometry, int axis, double low,
                              double high, int64_t *first, int64_t *end) {
  *first = airy_max((int64_t)ceil(index_at(geometry, axis, low - geometry->slack)), 0);
  *end = airy_min((int64_t)floor(index_at(geometry, axis, high + geometry->slack)) + 1,
                  geometry->axis[axis].nodes);
}

double airy_relax_far_end(const airy_relax_geometry *geometry, int axis) {
  const airy_relax_level_axis *along = &geometry->axis[axis];
  return airy_relax_position(geometry, axis, (double)(along->nodes - !along->periodic));
}

static airy_relax_shape along_our_axes(const airy_relax_shape *given, int dimensions) {
  airy_relax_shape shape = {.radius = given->radius, .point = given->point};
  for (int a = 0; a < dimensions; a++) {
    int ours = airy_relax_axis(dimensions, a);
    shape.bounds.low[ours] = given->bounds.low[a];
    shape.bounds.high[ours] = given->bounds.high[a];
    shape.round[ours] = given->round[a];
    shape.centre[ours] = given->centre[a];
  }
  return shape;
}

// An electrode's point is a node. Any other needs a volume, and is that node's cell.
static void move_to_node(const airy_relax_geometry *geometry, airy_relax_part *part) {
  airy_relax_bounds *bounds = &part->shape.bounds;
  double half = part->entry->electrode && !part->hole ? 0 : 0.5;
  for (int a = 0; a < 3; a++) {
    double node = floor(index_at(geometry, a, bounds->low[a]) + 0.5);
    bounds->low[a] = airy_relax_position(geometry, a, node - half);
    bounds->high[a] = airy_relax_position(geometry, a, node + half);
  }
}

// A face on the grid's edge parts nothing, and moving it out saves looking at it. But a hole may
// end flush with it.
static void move_off_edges(const airy_relax_geometry *geometry, airy_relax_shape *shape) {
  for (int a = 0; a < 3; a++) {
    if (shape->round[a]) continue;
    double *low = &shape->bounds.low[a], *high = &shape->bounds.high[a];
    if (fabs(*low - geometry->origin[a]) <= geometry->slack) *low -= geometry->spacing[a];
    if (fabs(*high - airy_relax_far_end(geometry, a)) <= geometry->slack)
      *high += geometry->spacing[a];
  }
}

static void place_part(const airy_relax_geometry *geometry, airy_relax_part *part) {
  airy_relax_shape *shape = &part->shape;
  if (shape->point) move_to_node(geometry, part);
  if (part->entry->shapes == 1) {
    move_off_edges(geometry, shape);
  } else if (!part->hole && geometry->axis[AIRY_RELAX_Z].radial) {
    // Nothing lies beyond the axis, so a hole that reaches it leaves no skin there.
    double *low = &shape->bounds.low[AIRY_RELAX_Z];
    *low = fmax(*low, fmin(shape->bounds.high[AIRY_RELAX_Z], 0));
  }
}

int airy_relax_geometry_place(const airy_relax_scene *scene, const airy_relax_job *job,
                              airy_pool *pool, airy_relax_geometry *geometry, airy_err *err) {
  int rc, dimensions = job->grid.dimensions;
  *geometry = (airy_relax_geometry){.scene = scene, .axis = job->level->axis, .slack = INFINITY};
  for (int a = 0; a < dimensions; a++) {
    geometry->origin[airy_relax_axis(dimensions, a)] = scene->origin[a];
    geometry->spacing[airy_relax_axis(dimensions, a)] = scene->spacing[a];
    geometry->slack = fmin(geometry->slack, airy_relax_touch * scene->spacing[a]);
  }
  int64_t count = 0;
  for (int64_t e = 0; e < scene->entries; e++) count += scene->entry[e].shapes;
  airy_relax_selection *all = &geometry->all;
  airy_relax_part *part;
  ALLOC(pool, part, count);
  all->at = airy_pool_alloc(pool, count, sizeof(airy_relax_part *));
  HAVE_MEMORY(all->at);
  for (const airy_relax_entry *entry = scene->entry; entry < scene->entry + scene->entries; entry++)
    for (int64_t i = 0; i < entry->shapes; i++, part++) {
      *part = (airy_relax_part){
          .shape = along_our_axes(&entry->shape[i], dimensions), .entry = entry, .hole = i > 0};
      place_part(geometry, part);
      all->at[all->count++] = part;
      all->materials += !entry->electrode;
    }
done:
  return rc;
}

static void set_extent(const airy_relax_geometry *geometry, int axis, double low, double high,
                       airy_relax_bounds *piece) {
  piece->low[axis] = airy_relax_position(geometry, axis, low);
  piece->high[axis] = airy_relax_position(geometry, axis, high);
}

// A box that ends with a period has the next one's first node too, as a piece of no width.
void airy_relax_region_of(const airy_relax_geometry *geometry, const airy_relax_bounds *indices,
                          airy_relax_region *region) {
  region->count = 1;
  for (int a = 0; a < 3; a++) {
    bool periodic = geometry->axis[a].periodic;
    double low = indices->low[a], high = indices->high[a];
    double last = (double)(geometry->axis[a].nodes - !periodic);
    double shift = periodic ? last * floor(low / last) : 0;
    low = airy_relax_greater(low - shift, 0);
    high -= shift;
    int count = region->count;
    for (int i = 0; i < count; i++) {
      set_extent(geometry, a, low, airy_relax_lesser(high, last), &region->piece[i]);
      if (!periodic || high < last) continue;
      region->piece[region->count] = region->piece[i];
      set_extent(geometry, a, 0, airy_relax_lesser(high - last, low),
                 &region->piece[region->count++]);
    }
  }
}

static airy_relax_relation relate(const airy_relax_part *part, const airy_relax_bounds *pieces,
                                  int count) {
  airy_relax_relation relation = airy_relax_shape_relate(&part->shape, pieces);
  for (int i = 1; i < count; i++)
    if (airy_relax_shape_relate(&part->shape, &pieces[i]) != relation) return AIRY_RELAX_CROSSED;
  return relation;
}

airy_relax_selection airy_relax_select_entry(const airy_relax_selection *from, int64_t first) {
  airy_relax_selection entry = {.at = from->at + first, .count = 1};
  while (first + entry.count < from->count && entry.at[entry.count]->hole) entry.count++;
  return entry;
}

// Lists the parts of one entry that matter, and returns their number in *count.
static airy_relax_relation relate_entry(const airy_relax_selection *entry,
                                        const airy_relax_bounds *pieces, int piece_count,
                                        const airy_relax_part **kept, int64_t *count) {
  airy_relax_relation solid = relate(entry->at[0], pieces, piece_count);
  if (solid == AIRY_RELAX_OUTSIDE) return solid;
  kept[0] = entry->at[0];
  *count = 1;
  for (int64_t i = 1; i < entry->count; i++) {
    airy_relax_relation hole = relate(entry->at[i], pieces, piece_count);
    if (hole == AIRY_RELAX_INSIDE) return AIRY_RELAX_OUTSIDE;
    if (hole == AIRY_RELAX_CROSSED) kept[(*count)++] = entry->at[i];
  }
  return *count > 1 ? AIRY_RELAX_CROSSED : solid;
}

airy_relax_selection airy_relax_select(const airy_relax_geometry *geometry,
                                       const airy_relax_selection *from,
                                       const airy_relax_region *region,
                                       const airy_relax_part **room) {
  airy_relax_bounds pieces[COUNT_OF(region->piece)];
  for (int i = 0; i < region->count; i++)
    for (int a = 0; a < 3; a++) {
      double margin = geometry->spacing[a] ? SLACKS_OF_MARGIN * geometry->slack : 0;
      pieces[i].low[a] = region->piece[i].low[a] - margin;
      pieces[i].high[a] = region->piece[i].high[a] + margin;
    }
  airy_relax_selection chosen = {.at = room};
  for (int64_t first = 0, count = 0; first < from->count;) {
    airy_relax_selection entry = airy_relax_select_entry(from, first);
    bool material = first < from->materials;
    first += entry.count;
    airy_relax_relation relation =
        relate_entry(&entry, pieces, region->count, room + chosen.count, &count);
    if (relation == AIRY_RELAX_OUTSIDE) continue;
    if (relation == AIRY_RELAX_INSIDE) { // it hides all before it
      room[0] = entry.at[0];
      chosen = (airy_relax_selection){.at = room};
    } else if (material) {
      chosen.material_crosses = true;
    } else {
      chosen.electrode_crosses = true;
    }
    chosen.count += count;
    if (material) chosen.materials = chosen.count;
  }
  return chosen;
}
