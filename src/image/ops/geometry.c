// Ops that move or pool voxels, and the distance transform.
#include <string.h>

#include "image/op.h"

static AIRY_IMAGE_RUN(run_map) { return w->kernels->resample(w, in, &step->map, out, err); }
static AIRY_IMAGE_RUN(run_blocks) { return w->kernels->reduce(w, in, step->windows[0], out, err); }
static AIRY_IMAGE_RUN(run_distance) {
  return w->kernels->envelope(w, in, &step->envelope, out, err);
}

static void pool_blocks(airy_image_step *step, int how, const int64_t *side, bool averages) {
  airy_image_window *block = step->windows[0];
  for (int a = 0; a < 3; a++) {
    block->size[a] = side[a];
    step->out.size[a] /= side[a];
    step->map.m[a][a] = (double)side[a];
    step->after[a] = side[a] - 1;
  }
  block->how = how;
  block->divisor = averages ? (double)airy_voxels(side) : 1;
  if (how == IMAGE_SUM) step->out.type = step->real;
  step->halo_ns = 0.2;
}

static AIRY_IMAGE_BIND(bind_project) {
  enum { MEAN = 2 };
  int64_t side[] = {1, 1, 1};
  int axis = step->args->second_choice, method = step->args->choice;
  side[axis] = step->in.size[axis];
  pool_blocks(step, (int[]){IMAGE_MAX, IMAGE_MIN, IMAGE_SUM, IMAGE_SUM}[method], side,
              method == MEAN);
  return AIRY_OK;
}

static AIRY_IMAGE_BIND(bind_bin) {
  int rc;
  int64_t side[3];
  TRY(airy_image_step_whole_voxels(step, "factor", &step->args->size, side, err));
  for (int a = 0; a < 3; a++) {
    if (step->in.size[a] == 1) side[a] = 1;
    NEED(side[a] >= 1 && side[a] <= step->in.size[a], AIRY_EINPUT,
         "factor is %s, expected 1 up to the volume's %s", airy_size_show(side).text,
         airy_size_show(step->in.size).text);
    step->out.voxel_um[a] *= (double)side[a];
  }
  pool_blocks(step, IMAGE_SUM, side, true);
done:
  return rc;
}

// A voxel's worth of slack covers the rounding of its place.
static void allow_fractions(airy_image_step *step, int axis, bool linear) {
  step->before[axis] = 1;
  step->after[axis] = 2;
  step->map.linear = linear;
  if (linear) step->out.type = step->real;
}

static AIRY_IMAGE_BIND(bind_deskew) {
  double shift = step->args->value, travel = fabs(shift) * (double)(step->in.size[AXIS_Z] - 1);
  if (travel > AIRY_LONGEST_AXIS)
    return FAILURE(AIRY_EINPUT, "shift is %g, which would make rows of over %d voxels", shift,
                   AIRY_LONGEST_AXIS);
  step->out.size[AXIS_X] += (int64_t)ceil(travel);
  step->map.m[AXIS_X][AXIS_Z] = -shift;
  step->map.m[AXIS_X][3] = shift < 0 ? -travel : 0;
  step->map.zero_outside = true;
  allow_fractions(step, AXIS_X, true);
  return AIRY_OK;
}

static AIRY_IMAGE_BIND(bind_crop) {
  int rc;
  int64_t start[3], *size = step->out.size;
  TRY(airy_image_step_whole_voxels(step, "start", &step->args->size, start, err));
  TRY(airy_image_step_whole_voxels(step, "size", &step->args->second_size, size, err));
  for (int a = 0; a < 3; a++) {
    if (step->in.size[a] == 1) start[a] = size[a] = 0;
    if (!size[a]) size[a] = step->in.size[a] - start[a];
    step->map.m[a][3] = (double)start[a];
  }
  for (int a = 0; a < 3; a++)
    NEED(size[a] > 0 && start[a] + size[a] <= step->in.size[a], AIRY_EINPUT,
         "%s voxels from %s do not lie within the volume's %s", airy_size_show(size).text,
         airy_size_show(start).text, airy_size_show(step->in.size).text);
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_flip) {
  int axis = step->args->choice;
  step->map.m[axis][axis] = -1;
  step->map.m[axis][3] = (double)step->in.size[axis] - 1;
  return AIRY_OK;
}

static AIRY_IMAGE_BIND(bind_transpose) {
  const char *axes = step->op.keys[0].choices[step->args->choice];
  memset(step->map.m, 0, sizeof step->map.m);
  for (int a = 0; a < 3; a++) {
    int from = 'z' - axes[a];
    step->map.m[from][a] = 1;
    step->out.size[a] = step->in.size[from];
    step->out.voxel_um[a] = step->in.voxel_um[from];
  }
  step->ns = 0.7;
  return AIRY_OK;
}

// The matrix has a row for each of z, y and x, or of y and x, and may end each with an offset.
static AIRY_IMAGE_BIND(bind_affine) {
  int rc, count = step->args->numbers.count, axes = count > 6 ? 3 : 2, columns = count / axes;
  int64_t size[3];
  NEED(count == 4 || count == 6 || count == 9 || count == 12, AIRY_EINPUT,
       "matrix has %d numbers, expected 3 rows of 3 or 4, or for planes 2 rows of 2 or 3", count);
  TRY(airy_image_step_whole_voxels(step, "size", &step->args->size, size, err));
  for (int i = 0; i < count; i++) {
    double number = step->args->numbers.at[i];
    NEED(fabs(number) <= AIRY_LONGEST_AXIS, AIRY_EINPUT, "matrix holds %g, expected at most %d",
         number, AIRY_LONGEST_AXIS);
    step->map.m[3 - axes + i / columns][3 - axes + i % columns] = number;
  }
  for (int a = 0; a < 3; a++) {
    if (size[a]) step->out.size[a] = size[a];
    if (a >= 3 - axes) allow_fractions(step, a, step->args->choice == 0);
  }
  step->map.zero_outside = step->args->second_choice;
  step->spares = 1;
  step->ns = 3;
  step->halo_ns = 0.2;
done:
  return rc;
}

// A step for each axis, which needs all of it. So the planner can cut the volume anew between them.
static AIRY_IMAGE_BIND(bind_distance) {
  int axis = step->part;
  const int64_t *size = step->in.size;
  if (size[axis] == 1 && axis != AXIS_X) {
    step->op.run = NULL;
    return AIRY_OK;
  }
  double length_um = (double)size[axis] * step->in.voxel_um[axis];
  if (length_um > 1e18) // the squares of three such still add up in a float
    return FAILURE(AIRY_EINPUT, "an axis is %g um long, expected at most 1e18", length_um);
  bool first = (axis == AXIS_Z || size[AXIS_Z] == 1) && (axis != AXIS_X || size[AXIS_Y] == 1);
  step->envelope = (airy_image_envelope){axis, step->in.voxel_um[axis], first, axis == AXIS_X};
  step->before[axis] = step->after[axis] = size[axis];
  step->out.type = step->real;
  step->halo_ns = first ? 0.7 : 3;
  return AIRY_OK;
}

static const char *const axis_names[] = {"z", "y", "x", NULL};

const airy_image_op airy_image_geometry_ops[] = {
    {"project",
     {KEY("method", CHOICE, choice, CHOICES("max", "min", "mean", "sum")),
      KEY("axis", CHOICE, second_choice, false, axis_names)},
     bind_project,
     run_blocks,
     AIRY_IMAGE_STAGE_GEOMETRY},
    {"bin", {KEY("factor", SIZE, size, true)}, bind_bin, run_blocks, AIRY_IMAGE_STAGE_GEOMETRY},
    {"deskew",
     {KEY("shift", NUMBER, value, true)},
     bind_deskew,
     run_map,
     AIRY_IMAGE_STAGE_GEOMETRY},
    {"crop",
     {KEY("start", SIZE, size, false), KEY("size", SIZE, second_size, false)},
     bind_crop,
     run_map,
     AIRY_IMAGE_STAGE_GEOMETRY},
    {"flip",
     {KEY("axis", CHOICE, choice, false, axis_names)},
     bind_flip,
     run_map,
     AIRY_IMAGE_STAGE_GEOMETRY},
    {"transpose",
     {KEY("axes", CHOICE, choice, CHOICES("zxy", "yzx", "yxz", "xzy", "xyz", "zyx"))},
     bind_transpose,
     run_map,
     AIRY_IMAGE_STAGE_GEOMETRY},
    {"affine",
     {KEY("matrix", NUMBERS, numbers, true), KEY("size", SIZE, size, false),
      KEY("interpolation", CHOICE, choice, CHOICES("linear", "nearest")),
      KEY("outside", CHOICE, second_choice, CHOICES("nearest", "zero"))},
     bind_affine,
     run_map,
     AIRY_IMAGE_STAGE_GEOMETRY},
    {"distance", {{0}}, bind_distance, run_distance, AIRY_IMAGE_STAGE_DISTANCE, .more_steps = 2},
    {0}};
