// A scene's shapes, placed on the grid: along the solver's axes, and in the scene's unit of length.
//
// An *index* counts nodes along an axis, and may lie between two. A periodic axis repeats what lies
// from its first node to one spacing past its last.
#pragma once

#include "relax/scene/scene.h"

typedef struct {
  airy_relax_shape shape;
  const airy_relax_entry *entry;
  bool hole; // in the last part that is none
} airy_relax_part;

// The parts that matter somewhere, in the scene's order.
typedef struct {
  const airy_relax_part **at;
  int64_t count, materials;                 // so many of the first are materials'
  bool material_crosses, electrode_crosses; // a surface may pass through that place
} airy_relax_selection;

typedef struct {
  const airy_relax_scene *scene;
  const airy_relax_level_axis *axis; // the finest level's three
  double origin[3], spacing[3];      // 0 along the axis that a 2-D grid lacks
  double slack;                      // a surface so near a node passes through it
  airy_relax_selection all;
} airy_relax_geometry;

// All lives in the pool.
int airy_relax_geometry_place(const airy_relax_scene *scene, const airy_relax_job *job,
                              airy_pool *pool, airy_relax_geometry *geometry, airy_err *err);

static inline double airy_relax_position(const airy_relax_geometry *geometry, int axis,
                                         double index) {
  return geometry->origin[axis] + index * geometry->spacing[axis];
}

// The nodes from `first` up to `end` lie between two positions, with the slack.
void airy_relax_nodes_between(const airy_relax_geometry *geometry, int axis, double low,
                              double high, int64_t *first, int64_t *end);

// The position of the grid's far end.
double airy_relax_far_end(const airy_relax_geometry *geometry, int axis);

// What the grid holds of a box, in pieces where it passes the end of a period.
typedef struct {
  int count;
  airy_relax_bounds piece[8];
} airy_relax_region;

void airy_relax_region_of(const airy_relax_geometry *geometry, const airy_relax_bounds *indices,
                          airy_relax_region *region);

// Those of the parts that matter in a region or within the slack of it. `room` has a place for
// each.
airy_relax_selection airy_relax_select(const airy_relax_geometry *geometry,
                                       const airy_relax_selection *from,
                                       const airy_relax_region *region,
                                       const airy_relax_part **room);

// The parts of the entry that starts at this place in a selection.
airy_relax_selection airy_relax_select_entry(const airy_relax_selection *from, int64_t first);

static inline airy_relax_selection airy_relax_select_electrodes(const airy_relax_selection *from) {
  return (airy_relax_selection){.at = from->at + from->materials,
                                .count = from->count - from->materials,
                                .electrode_crosses = from->electrode_crosses};
}
