// Ops that take each voxel alone.
#include "image/op.h"

AIRY_IMAGE_RUN(airy_image_run_formula) {
  int rc;
  airy_view other;
  if (!step->other) return w->kernels->point(w, in, NULL, step->formula, out, err);
  airy_box box = out->box;
  bool plane = step->other->form.size[AXIS_Z] == 1;
  if (plane) {
    box.at[AXIS_Z] = 0;
    box.size[AXIS_Z] = 1;
  }
  TRY(airy_image_fetch(w, airy_image_step_reader(w, flow, step), step->other,
                       airy_image_step_other_volume(step, flow), box,
                       w->slots[AIRY_IMAGE_FIRST_SPARE], &other, err));
  if (plane) {
    other.box = out->box;
    other.stride[AXIS_Z] = 0;
  }
  rc = w->kernels->point(w, in, &other, step->formula, out, err);
done:
  return rc;
}

// The op's variant is its formula.
static AIRY_IMAGE_BIND(bind_formula) {
  step->formula.how = step->op.variant;
  step->out.type = step->real;
  step->may_overflow = true; // unless the op knows better
  return AIRY_OK;
}

static AIRY_IMAGE_BIND(bind_not) {
  step->formula = (airy_image_formula){.how = IMAGE_EQUAL, .b = 0};
  step->out.type = AIRY_U8;
  return AIRY_OK;
}

// Integers have at most 32 bits, so no sum, product or quotient with such a number overflows.
static bool is_ordinary(double number) { return fabs(number) > 1e-20 && fabs(number) < 1e20; }

typedef struct {
  double value;
  const char *image;
} operand_keys;

static const airy_opt operand_options[] = {
    {"value", AIRY_OPT_REAL, offsetof(operand_keys, value), .value = "V", AIRY_OPT_FINITE,
     .help = "the second operand, as a number"},
    {"image", AIRY_OPT_TEXT, offsetof(operand_keys, image), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "the second operand, as a stack or one plane"},
    {0}};

static AIRY_IMAGE_BIND(bind_arithmetic) {
  int rc;
  const operand_keys *keys = step->keys;
  NEED(airy_image_step_has_key(step, "value") != (keys->image != NULL), AIRY_EINPUT,
       "expected either value or image");
  if (step->other) TRY(airy_image_step_check_other(step, true, err));
  step->formula.b = keys->value;
  step->spares = 1;
  rc = bind_formula(step, pool, err);
  step->may_overflow = step->other || !is_ordinary(keys->value);
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_logic) {
  int rc = bind_arithmetic(step, pool, err);
  step->out.type = AIRY_U8;
  return rc;
}

typedef struct {
  double min, max;
} clip_keys;

static const airy_opt clip_options[] = {
    {"min", AIRY_OPT_REAL, offsetof(clip_keys, min), .preset = "-inf", .value = "V",
     .min = -INFINITY, .max = INFINITY, .help = "smaller values become this"},
    {"max", AIRY_OPT_REAL, offsetof(clip_keys, max), .preset = "inf", .value = "V",
     .min = -INFINITY, .max = INFINITY, .help = "greater values become this"},
    {0}};

static AIRY_IMAGE_BIND(bind_clip) {
  int rc;
  const clip_keys *keys = step->keys;
  NEED(isfinite(keys->min) || isfinite(keys->max), AIRY_EINPUT, "expected min, max or both");
  NEED(keys->min <= keys->max, AIRY_EINPUT, "min is %g, expected at most max, which is %g",
       keys->min, keys->max);
  step->formula = (airy_image_formula){.how = IMAGE_CLIP, .b = keys->min, .c = keys->max};
  step->may_overflow = keys->min > FLT_MAX || keys->max < -FLT_MAX;
  step->out.type = step->real;
done:
  return rc;
}

enum { TO_U8, TO_U16, TO_U32, TO_F32 };
static const char *const types[] = {
    [TO_U8] = "uint8", [TO_U16] = "uint16", [TO_U32] = "uint32", [TO_F32] = "float32", NULL};

typedef struct {
  int type;
} convert_keys;

static const airy_opt convert_options[] = {
    {"type", AIRY_OPT_CHOICE, offsetof(convert_keys, type), .preset = "uint8", .choices = types,
     .help = "of the result"},
    {0}};

static AIRY_IMAGE_BIND(bind_convert) {
  static const airy_sample samples[] = {
      [TO_U8] = AIRY_U8, [TO_U16] = AIRY_U16, [TO_U32] = AIRY_U32, [TO_F32] = AIRY_F32};
  const convert_keys *keys = step->keys;
  step->formula.how = IMAGE_COPY;
  step->out.type = samples[keys->type];
  return AIRY_OK;
}

const airy_image_op airy_image_point_ops[] = {
    {.name = "add",
     .summary = "the input plus a value or an image",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_arithmetic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_ADD},
    {.name = "subtract",
     .summary = "the input less a value or an image",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_arithmetic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_SUBTRACT},
    {.name = "multiply",
     .summary = "the input times a value or an image",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_arithmetic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_MULTIPLY},
    {.name = "divide",
     .summary = "the input over a value or an image; division by 0 gives 0",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_arithmetic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_DIVIDE},
    {.name = "and",
     .summary = "uint8: 1 where neither the input nor the operand is 0",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_logic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_AND},
    {.name = "or",
     .summary = "uint8: 1 where the input or the operand is not 0",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_logic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_OR},
    {.name = "xor",
     .summary = "uint8: 1 where just one of the input and the operand is 0",
     AIRY_IMAGE_KEYS(operand_options, operand_keys),
     .bind = bind_logic,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_XOR},
    {.name = "not",
     .summary = "uint8: 1 where the input is 0",
     .bind = bind_not,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS},
    {.name = "abs",
     .summary = "the absolute value",
     .bind = bind_formula,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS,
     .variant = IMAGE_ABS},
    {.name = "clip",
     .summary = "the input, kept within one limit or two",
     AIRY_IMAGE_KEYS(clip_options, clip_keys),
     .bind = bind_clip,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS},
    {.name = "convert",
     .summary = "another type; rounds half to even and saturates, without scaling",
     AIRY_IMAGE_KEYS(convert_options, convert_keys),
     .bind = bind_convert,
     .run = airy_image_run_formula,
     .stage = AIRY_IMAGE_STAGE_POINTS},
    {0}};
