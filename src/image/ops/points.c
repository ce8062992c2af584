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

static AIRY_IMAGE_BIND(bind_unary) {
  int how = step->op.variant;
  step->formula.how = how;
  step->out.type = how >= IMAGE_ABOVE ? AIRY_U8 : step->real;
  return AIRY_OK;
}

static AIRY_IMAGE_BIND(bind_binary) {
  int rc;
  NEED(isnan(step->args->value) != !step->other, AIRY_EINPUT, "expected either value or image");
  if (step->other) TRY(airy_image_step_check_other(step, true, err));
  step->formula.b = step->args->value;
  step->spares = 1;
  rc = bind_unary(step, pool, err);
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_clip) {
  int rc;
  double low = step->args->value, high = step->args->second_value;
  NEED(!isnan(low) || !isnan(high), AIRY_EINPUT, "expected min, max or both");
  NEED(!(low > high), AIRY_EINPUT, "min is %g, expected at most max, which is %g", low, high);
  step->formula.b = fmax(low, -INFINITY);
  step->formula.c = fmin(high, INFINITY);
  rc = bind_unary(step, pool, err);
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_convert) {
  step->out.type = (airy_sample[]){AIRY_U8, AIRY_U16, AIRY_U32, AIRY_F32}[step->args->choice];
  return AIRY_OK;
}

#define BINARY(name, how)                                                                     \
  {                                                                                           \
    name, {KEY("value", NUMBER, value, false), KEY("image", FILE, file, false)}, bind_binary, \
        airy_image_run_formula, AIRY_IMAGE_STAGE_POINTS, how                                  \
  }

const airy_image_op airy_image_point_ops[] = {
    BINARY("add", IMAGE_ADD),
    BINARY("subtract", IMAGE_SUBTRACT),
    BINARY("multiply", IMAGE_MULTIPLY),
    BINARY("divide", IMAGE_DIVIDE),
    BINARY("and", IMAGE_AND),
    BINARY("or", IMAGE_OR),
    BINARY("xor", IMAGE_XOR),
    {"not", {{0}}, bind_unary, airy_image_run_formula, AIRY_IMAGE_STAGE_POINTS, IMAGE_EQUAL},
    {"abs", {{0}}, bind_unary, airy_image_run_formula, AIRY_IMAGE_STAGE_POINTS, IMAGE_ABS},
    {"clip",
     {KEY("min", NUMBER, value, false), KEY("max", NUMBER, second_value, false)},
     bind_clip,
     airy_image_run_formula,
     AIRY_IMAGE_STAGE_POINTS,
     IMAGE_CLIP},
    {"convert",
     {KEY("type", CHOICE, choice, CHOICES("uint8", "uint16", "uint32", "float32"))},
     bind_convert,
     airy_image_run_formula,
     AIRY_IMAGE_STAGE_POINTS},
    {0}};
