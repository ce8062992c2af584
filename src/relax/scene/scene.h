// Materials and electrodes as shapes, in a scene's own unit of length.
#pragma once

#include "core/log.h"
#include "io/text/yaml_tree.h"
#include "relax/job.h"
#include "relax/scene/shape.h"

struct airy_relax_entry {
  const airy_yaml *node; // may be NULL
  int64_t shapes;
  airy_relax_shape *shape; // the first, less the others
  int64_t electrode;       // from 1; 0 for a material
  double coefficient, source;
};

typedef struct {
  double unit_m, origin[3], spacing[3];
  int64_t entries;
  airy_relax_entry *entry; // materials first
  bool has_coefficient, has_source;
  int64_t electrodes;
  const char **name; // [electrode]
  double *potential;
  airy_relax_stated stated;
  bool lies_between_nodes; // once loaded: its nodes alone would give other results
} airy_relax_scene;

// All lives in the pool.
int airy_relax_scene_read(const char *path, airy_pool *pool, airy_relax_grid *grid,
                          airy_relax_scene *scene, airy_err *err);

// Once the edges are known: a shape that spans all nodes of a periodic axis goes all the way round.
void airy_relax_scene_close_seams(airy_relax_scene *scene, const airy_relax_grid *grid);

// Once the grid has a new spacing: gives it as many nodes as keep its extent, and shrinks the
// spacing to fit. False if it is the scene's own.
bool airy_relax_scene_respace(airy_relax_scene *scene, airy_relax_grid *grid);

// Collective, and agrees on failure. Makes the tile's equations, once the job has been made for it.
int airy_relax_scene_load(airy_relax_scene *scene, airy_relax_job *job, const char *name,
                          const airy_log *log, airy_err *err);
