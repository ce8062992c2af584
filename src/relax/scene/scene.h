// Materials and electrodes as shapes, in a scene's own unit of length.
#pragma once

#include "io/text/yaml_tree.h"
#include "relax/job.h"

// Each axis is bounded either by an interval or by the radius.
typedef struct {
  double from[3], to[3];
  bool round[3];
  double centre[3], radius;
} airy_relax_shape;

typedef struct {
  const airy_yaml *node; // may be NULL
  int64_t shapes;
  airy_relax_shape *shape; // the first, less the others
  int64_t electrode;       // from 1; 0 for a material
  double coefficient, source;
} airy_relax_entry;

typedef struct {
  double unit_m, origin[3], spacing[3];
  int64_t entries;
  airy_relax_entry *entry; // materials first
  bool has_coefficient, has_source;
  int64_t electrodes;
  const char **name; // [electrode]
  double *potential;
} airy_relax_scene;

// All lives in the pool.
int airy_relax_scene_read(const char *path, airy_pool *pool, airy_relax_grid *grid,
                          airy_relax_scene *scene, airy_err *err);

// Collective, and agrees on failure. Fills the tile's potential, free nodes, electrodes, k and q.
int airy_relax_scene_paint(const airy_relax_scene *scene, airy_relax_job *job, airy_err *err);
