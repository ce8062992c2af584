// An op is a row of a table. A chain's entries are ops with their keys' values, and a step is an
// entry bound to the size, type and voxels of what reaches it.
#pragma once

#include "core/options.h"
#include "image/kernels.h"
#include "volume/series.h"

enum { AIRY_IMAGE_MOST_STEPS = 256 }; // a longer chain is refused

// The field of a key that takes one number or ZxYxX, in voxels or with the suffix um.
typedef struct {
  const char *text;
  airy_size size; // zeros unless given
} airy_image_size_key;

extern const airy_opt_parser airy_image_size_parser;
#define AIRY_IMAGE_SIZE_KEY .value = "SIZE", .parser = &airy_image_size_parser

enum {
  AIRY_IMAGE_STAGE_POINTS = AIRY_STAGE_OWN,
  AIRY_IMAGE_STAGE_FILTERS,
  AIRY_IMAGE_STAGE_GEOMETRY, // of all the ops that move or pool voxels, which `measure` follows
  AIRY_IMAGE_STAGE_HISTOGRAM,
  AIRY_IMAGE_STAGE_LABEL,
  AIRY_IMAGE_STAGE_DISTANCE,
  AIRY_IMAGE_STAGE_MEASURE,
  AIRY_IMAGE_STAGE_DECONVOLVE
};

typedef struct airy_image_step airy_image_step;
typedef struct airy_image_flow airy_image_flow;

typedef struct {
  const char *name;
  const char *summary; // one line on its result, for the help and the manual

  // Its keys, as rows over a struct of `keys_bytes`. NULL if it has none. One key may name a second
  // image (AIRY_OPT_FILES), and one a table (AIRY_OPT_TARGET).
  const airy_opt *options;
  size_t keys_bytes;
  const char *const *models; // words that may stand in place of a file's name, or NULL
  // For an op whose options are a command's: fits a copy of a row, or returns false to drop it.
  bool (*adapt)(airy_opt *row);

  // Gets a step that leaves its input as it is, and sets what differs.
  int (*bind)(airy_image_step *step, airy_pool *pool, airy_err *err);
  // Fills `out` from `in`, which has the halo that `bind` asked for.
  int (*run)(airy_image_worker *w, const airy_image_flow *flow, const airy_image_step *step,
             const airy_view *in, const airy_view *out, airy_err *err);
  // For an op that must see the whole volume, in sweeps over it. Collective.
  int (*run_whole)(airy_image_flow *flow, const airy_image_step *step, airy_err *err);
  int stage;      // AIRY_IMAGE_STAGE_..., under which the report counts its time
  int variant;    // tells apart the ops that share functions
  int more_steps; // that it takes after its first
} airy_image_op;

// In an op's row: its table of options, and the struct that they fill.
#define AIRY_IMAGE_KEYS(table, type) .options = (table), .keys_bytes = sizeof(type)

// All ops, in the manual's order. NULL from the last index on.
const airy_image_op *airy_image_op_at(int index);

// An op's keys as they are typed, in a table that ends with {0}. A flag takes true or false.
int airy_image_op_keys(const airy_image_op *op, airy_pool *pool, const airy_opt **keys,
                       airy_err *err);

typedef struct {
  const airy_image_op *op;
  const airy_opt *rows;     // from airy_image_op_keys
  bool *given;              // for each row
  void *keys;               // the op's struct
  const char *file, *table; // the paths of its second image and its table, or NULL
  double longest_um[3];     // of its sizes that are in um
  bool takes_numbers;       // a real key is given
  const char *text;         // NAME:key=value,key=value
} airy_image_entry;

struct airy_image_step {
  airy_image_op op; // without `run` and `run_whole` if it does nothing
  const airy_image_entry *entry;
  const void *keys; // the op's struct
  int part;         // of its op
  const airy_stack_pair *pair;
  const airy_stack *other; // the second image
  int64_t other_channel;   // the one channel to take from it, or -1 to follow the input's
  bool holds_other;        // `bind` has read all of the second image
  const char *table;       // the path of the table that it makes
  int table_number;
  airy_form in, out;
  airy_sample real;    // float32, or in double precision float64
  const char *warning; // for the user, or NULL
  const char *change;  // NULL, or why airy 0.1.0 gave another result

  // Of `measure`: the geometric steps that its intensities take on their way from `other`.
  airy_image_step *moves;
  int move_count;

  // Both of these start true if the step has a second image or was given a real key.
  bool takes_numbers; // of the user's, so that an infinite distance may not pass through
  bool may_overflow;  // even on integers, so that the chain's result must be checked

  // A voxel needs the input from `before` its place on the map to `after` it.
  image_map map;
  int64_t before[3], after[3];
  bool paints;     // its whole-volume op writes the result, from tiles of whole rows
  bool transforms; // by FFT
  int spares;      // buffers that `run` takes with airy_image_spare
  // What it holds on the host for each voxel of a tile. A whole-volume op that sets this works
  // there, and reads its tiles itself, by airy_image_flow_read.
  int host_bytes;
  int section_bytes;  // the same for each voxel of a tile's section in z and x
  bool all_columns;   // of its table
  double ns, halo_ns; // for each voxel of the output, and of the input, on one core

  airy_image_formula formula;
  airy_image_window windows[3][3]; // as the op sees fit
  airy_image_envelope envelope;
  // The job of a deconvolve step, which reads a store and has its own workers.
  const struct airy_deconvolve_job *deconvolution;
};

bool airy_image_step_has_key(const airy_image_step *step, const char *name); // the user gave it

// A size in voxels, which is 0 on an axis of length 1.
double airy_image_step_voxels(const airy_image_step *step, const airy_size *size, int axis);

// A size on all axes, in whole voxels of this form.
int airy_image_whole_voxels(const airy_form *form, const char *key, const airy_size *size,
                            int64_t *voxels, airy_err *err);

// Makes an array one of step->real, in place.
const void *airy_image_step_narrow(const airy_image_step *step, double *values, int64_t count);

// Checks that step->other has this size or is one plane of it, and has volumes for the input's.
int airy_image_step_check_other(const airy_image_step *step, bool may_be_plane, airy_err *err);
int64_t airy_image_step_other_volume(const airy_image_step *step, const airy_image_flow *flow);
airy_stack_reader *airy_image_step_reader(airy_image_worker *w, const airy_image_flow *flow,
                                          const airy_image_step *step);

// The box of the input that a box of the output needs, and a bound on its size wherever that lies.
airy_box airy_image_step_source(const airy_image_step *step, airy_box out);
void airy_image_step_reach(const airy_image_step *step, const int64_t *out, int64_t *in);

// The size of the transform for an output of this size, and the reals that it takes.
int64_t airy_image_step_transform_size(const airy_image_step *step, const int64_t *out,
                                       int64_t *size);

int airy_image_run_formula(airy_image_worker *w, const airy_image_flow *flow,
                           const airy_image_step *step, const airy_view *in, const airy_view *out,
                           airy_err *err);

// The heads of an op's `run` and `bind`.
#define AIRY_IMAGE_RUN(name)                                                          \
  int name(airy_image_worker *w, const airy_image_flow *flow __attribute__((unused)), \
           const airy_image_step *step __attribute__((unused)), const airy_view *in,  \
           const airy_view *out, airy_err *err)
#define AIRY_IMAGE_BIND(name)                                              \
  int name(airy_image_step *step, airy_pool *pool __attribute__((unused)), \
           airy_err *err __attribute__((unused)))
