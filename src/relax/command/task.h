// A job as the program has it: with its files, and what they are to hold.
#pragma once

#include "io/simion.h"
#include "relax/scene/scene.h"
#include "run/command.h"

// The options.
typedef struct {
  int method, physics;
  bool overrides_physics;
  double tolerance;
  int64_t max_iterations, iterations;
  const char *edges, *spacing;
  bool field, capacitance, basis, ignore_surfaces, sparse;
  airy_texts potentials;

  int64_t nodes[3]; // the rest are a benchmark's
  double contrast;
} airy_relax_config;

typedef enum {
  AIRY_RELAX_TO_HDF5,
  AIRY_RELAX_TO_NPY,
  AIRY_RELAX_TO_TEXT,
  AIRY_RELAX_TO_SIMION
} airy_relax_target;

typedef struct {
  airy_relax_job job; // first, as the driver takes the task for it
  const airy_ctx *ctx;
  airy_relax_scene scene;                  // other inputs may fill in its electrodes too
  airy_simion simion;                      // with no header bytes, for other inputs
  int64_t first_nodes[AIRY_SIMION_LISTED]; // of its numbered electrodes
  const char *surfaces;                    // the .pa-surf beside it, or NULL
  bool ignores_surfaces;

  const char *output; // NULL for none
  bool dry;
  airy_relax_target target;
  bool field, basis; // datasets
  bool family;       // a .pa0, with a file for each electrode

  airy_targets *targets;
  airy_target **bases;        // of a family
  airy_target *surfaces_copy; // may be NULL
  const char *partial;
  hid_t file;
} airy_relax_task;

static inline bool airy_relax_has_surfaces(const airy_relax_task *task) {
  return task->surfaces && !task->ignores_surfaces;
}

// Collective, and agree on failure. The goal is set already.
int airy_relax_read(airy_relax_task *task, const airy_relax_config *config, const char *path,
                    airy_inputs *inputs, airy_err *err);
int airy_relax_make_bench(airy_relax_task *task, const airy_relax_config *config, airy_err *err);
