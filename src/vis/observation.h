// A job as the command has it: read from pyuvsim's files, and bound for a UVH5 file.
#pragma once

#include "io/uvh5.h"
#include "io/yaml_value.h"
#include "run/inputs.h"
#include "vis/job.h"

typedef struct {
  airy_vis_job job; // first, so that the driver may take this for one
  airy_uvh5_header header;
  airy_catalog catalog; // without its arrays, but open if the sky is streamed
  airy_uvh5 *file;
} airy_observation;

// Collective. Fills a zeroed observation. `eop_path` may be NULL.
int airy_observation_read(airy_ctx *ctx, const char *obsparam, const char *eop_path,
                          airy_inputs *inputs, airy_observation *observation, airy_err *err);

// The rest is for the readers of the obsparam file's sections.

typedef struct {
  airy_observation *observation;
  airy_uvh5_header *header;
  airy_vis_model *model;
  airy_pool *pool; // the job's
  airy_pool scratch;
  const airy_log *log;
  airy_inputs *inputs;
  int64_t *beam_id;   // [antenna], as in the layout
  int32_t *by_number; // antennas in order of their numbers
  const char *layout_path;
} airy_obsparam;

// Finds the file that a value names, and lists it as an input. The path lives in the job's pool.
int airy_obsparam_file(airy_obsparam *r, const airy_yaml *node, const char **path, airy_err *err);

// Text for the output's header, which outlives the YAML tree.
int airy_obsparam_name(airy_obsparam *r, const airy_yaml *node, const char **name, airy_err *err);

// In this order.
int airy_obsparam_frequencies(airy_obsparam *r, const airy_yaml *section, airy_err *err);
int airy_obsparam_times(airy_obsparam *r, const airy_yaml *section, airy_err *err);
int airy_obsparam_layout(airy_obsparam *r, const airy_yaml *file, airy_err *err);
int airy_obsparam_baselines(airy_obsparam *r, const airy_yaml *root, airy_err *err);
int airy_obsparam_telescope(airy_obsparam *r, const airy_yaml *section, airy_err *err);

// What a telescope file says of one beam.
typedef struct {
  airy_vis_beam beam;
  const airy_yaml *file; // for a grid

  double feed_angle_rad[2];
  const char *mount; // NULL if not given
} airy_beam_entry;

// `telescope` is the file's top level, whose diameter, sigma and x_orientation are defaults.
int airy_obsparam_beam(airy_obsparam *r, const airy_yaml *node, const airy_yaml *telescope,
                       airy_beam_entry *entry, airy_err *err);

extern const char *const airy_mount_types[];
