// An op is a row of a table. A chain's entries are ops with their arguments, and a step is an
// entry bound to the size, type and voxels of what reaches it.
#pragma once

#include "image/kernels.h"
#include "volume/series.h"

enum { AIRY_IMAGE_MOST_KEYS = 16, AIRY_IMAGE_MOST_STEPS = 256 };

typedef struct {
  airy_size size, second_size;
  double value, second_value, channel; // NaN unless given
  int choice, second_choice;           // 0 unless given
  const char *file, *table;
  struct {
    double at[12];
    int count;
  } numbers;
  const char *texts[AIRY_IMAGE_MOST_KEYS]; // as typed
  uint32_t given;                          // a bit for each key
} airy_image_op_args;

typedef enum {
  AIRY_IMAGE_KEY_SIZE,
  AIRY_IMAGE_KEY_NUMBER,
  AIRY_IMAGE_KEY_NUMBERS,
  AIRY_IMAGE_KEY_CHOICE,
  AIRY_IMAGE_KEY_FILE, // unless it is one of the choices
  AIRY_IMAGE_KEY_TABLE,
  AIRY_IMAGE_KEY_TEXT
} airy_image_key_kind;

typedef struct {
  const char *name;
  airy_image_key_kind kind;
  size_t offset;
  bool required;
  const char *const *choices;
} airy_image_key;

#define KEY(name, kind, field, ...) \
  { name, AIRY_IMAGE_KEY_##kind, offsetof(airy_image_op_args, field), __VA_ARGS__ }
#define CHOICES(...) \
  .choices = (const char *const[]) { __VA_ARGS__, NULL }

enum {
  AIRY_IMAGE_STAGE_POINTS = AIRY_STAGE_OWN,
  AIRY_IMAGE_STAGE_FILTERS,
  AIRY_IMAGE_STAGE_GEOMETRY,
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
  airy_image_key keys[AIRY_IMAGE_MOST_KEYS + 1];
  // Finds a step that leaves its input as it is, with `run` and `run_whole` from here, and changes
  // it.
  int (*bind)(airy_image_step *step, airy_pool *pool, airy_err *err);
  int (*run)(airy_image_worker *w, const airy_image_flow *flow, const airy_image_step *step,
             const airy_view *in, const airy_view *out, airy_err *err);
  int stage, variant;
  // For an op that must see the whole volume, in sweeps over it. Collective.
  int (*run_whole)(airy_image_flow *flow, const airy_image_step *step, airy_err *err);
  int more_steps; // that it takes after its first
} airy_image_op;

// Each ends with {0}.
extern const airy_image_op airy_image_filter_ops[], airy_image_convolve_ops[],
    airy_image_point_ops[], airy_image_geometry_ops[], airy_image_threshold_ops[],
    airy_image_label_ops[], airy_image_measure_ops[], airy_image_deconvolve_ops[];

typedef struct {
  const airy_image_op *op;
  airy_image_op_args args;
  const char *text; // NAME:key=value,key=value
} airy_image_entry;

struct airy_image_step {
  airy_image_op op; // without `run` and `run_whole` if it does nothing
  const airy_image_op_args *args;
  int part; // of its op
  const airy_stack_pair *pair;
  const airy_stack *other; // the file that it names
  bool holds_other;        // `bind` has read all of that
  const char *table;       // the path of the table that it makes
  int table_number;
  airy_form in, out;
  airy_sample real; // float32, or in double precision float64

  // A voxel needs the input from `before` its place on the map to `after` it.
  image_map map;
  int64_t before[3], after[3];
  bool paints;     // its whole-volume op writes the result, from tiles of whole rows
  bool transforms; // by FFT
  int spares;
  double ns, halo_ns; // for each voxel of the output, and of the input, on one core

  airy_image_formula formula;
  airy_image_window windows[3][3]; // as the op sees fit
  airy_image_envelope envelope;
  const struct airy_deconvolve_job
      *deconvolution; // its whole-volume op reads a store, and has its own workers
};

// A size in voxels, which is 0 on an axis of length 1.
double airy_image_step_voxels(const airy_image_step *step, const airy_size *size, int axis);
int airy_image_step_whole_voxels(const airy_image_step *step, const char *key,
                                 const airy_size *size, int64_t *voxels, airy_err *err);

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

#define AIRY_IMAGE_RUN(name)                                                          \
  int name(airy_image_worker *w, const airy_image_flow *flow __attribute__((unused)), \
           const airy_image_step *step, const airy_view *in, const airy_view *out, airy_err *err)
#define AIRY_IMAGE_BIND(name)                                              \
  int name(airy_image_step *step, airy_pool *pool __attribute__((unused)), \
           airy_err *err __attribute__((unused)))
