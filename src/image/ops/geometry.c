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

static const char *const axis_names[] = {[AXIS_Z] = "z", [AXIS_Y] = "y", [AXIS_X] = "x", NULL};

enum { MAX, MIN, MEAN, SUM };
static const char *const methods[] = {
    [MAX] = "max", [MIN] = "min", [MEAN] = "mean", [SUM] = "sum", NULL};

typedef struct {
  int method, axis;
} project_keys;

static const airy_opt project_options[] = {
    {"method", AIRY_OPT_CHOICE, offsetof(project_keys, method), .preset = "max", .choices = methods,
     .help = "max and min keep the type"},
    {"axis", AIRY_OPT_CHOICE, offsetof(project_keys, axis), .preset = "z", .choices = axis_names,
     .help = "that gets length 1"},
    {0}};

static AIRY_IMAGE_BIND(bind_project) {
  static const int hows[] = {
      [MAX] = IMAGE_MAX, [MIN] = IMAGE_MIN, [MEAN] = IMAGE_SUM, [SUM] = IMAGE_SUM};
  const project_keys *keys = step->keys;
  int64_t side[] = {1, 1, 1};
  side[keys->axis] = step->in.size[keys->axis];
  pool_blocks(step, hows[keys->method], side, keys->method == MEAN);
  if (side[keys->axis] > 1) { // a projection has no thickness, so its objects have areas
    step->out.voxel_um[keys->axis] = 1;
    step->out.known[keys->axis] = false;
  }
  return AIRY_OK;
}

typedef struct {
  airy_image_size_key factor;
} bin_keys;

static const airy_opt bin_options[] = {
    {"factor", AIRY_OPT_PARSED, offsetof(bin_keys, factor), AIRY_IMAGE_SIZE_KEY, .required = true,
     .help = "the sides of a block"},
    {0}};

static AIRY_IMAGE_BIND(bind_bin) {
  const bin_keys *keys = step->keys;
  int rc;
  int64_t side[3];
  TRY(airy_image_whole_voxels(&step->in, "factor", &keys->factor.size, side, err));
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

enum { ALONG_X, ALONG_Y };
static const char *const scan_axes[] = {[ALONG_X] = "x", [ALONG_Y] = "y", NULL};

typedef struct {
  double shift, angle_deg;
  int axis;
} deskew_keys;

static const airy_opt deskew_options[] = {
    {"shift", AIRY_OPT_REAL, offsetof(deskew_keys, shift), .value = "PIXELS", AIRY_OPT_FINITE,
     .help = "along x, from each plane to the next"},
    {"angle", AIRY_OPT_REAL, offsetof(deskew_keys, angle_deg), .value = "DEGREES", .min = -90,
     .max = 90, .help = "in place of shift: of a light sheet to the coverslip"},
    {"axis", AIRY_OPT_CHOICE, offsetof(deskew_keys, axis), .preset = "x", .choices = scan_axes,
     .help = "with angle: the axis of a plane that slopes"},
    {0}};

// In voxels of the sloping axis, the input's (z, x) lies at Z = x sin A, X = x cos A + z s.
static int bind_angle(airy_image_step *step, airy_err *err) {
  int rc;
  const deskew_keys *keys = step->keys;
  const int axis = keys->axis == ALONG_X ? AXIS_X : AXIS_Y;
  const int64_t *size = step->in.size;
  double angle = fabs(keys->angle_deg) * AIRY_DEGREE, sine = sin(angle), cosine = cos(angle);
  double stride = step->in.voxel_um[AXIS_Z] / step->in.voxel_um[axis],
         sign = copysign(1, keys->angle_deg);
  double length = (double)(size[axis] - 1) * cosine + (double)(size[AXIS_Z] - 1) * stride;
  NEED(fabs(keys->angle_deg) >= 1e-3 && fabs(keys->angle_deg) < 90, AIRY_EINPUT,
       "angle is %g, expected a size between 0 and 90 degrees", keys->angle_deg);
  NEED(step->in.known[AXIS_Z] && step->in.known[axis], AIRY_EINPUT,
       "an angle needs the stage's step and the pixel's size; pass --voxel ZxYxX");
  NEED(length < AIRY_LONGEST_AXIS && stride > 1e-3, AIRY_EINPUT,
       "the stage's step is %g pixels, which is out of range", stride);
  step->out.size[AXIS_Z] = (int64_t)((double)(size[axis] - 1) * sine + 1e-6) + 1;
  step->out.size[axis] = (int64_t)(length + 1e-6) + 1;
  step->out.voxel_um[AXIS_Z] = step->in.voxel_um[axis];
  image_map *map = &step->map;
  map->m[AXIS_Z][AXIS_Z] = -sign * cosine / sine / stride;
  map->m[AXIS_Z][axis] = sign / stride;
  map->m[AXIS_Z][3] = sign < 0 ? (double)(size[AXIS_Z] - 1) : 0;
  map->m[axis][AXIS_Z] = 1 / sine;
  map->m[axis][axis] = 0;
  map->slide_axis = axis;
  map->slide = sign * stride * cosine;
  allow_fractions(step, AXIS_Z, true);
  step->before[axis] = step->after[axis] = (int64_t)(stride * cosine) + 3;
  step->may_overflow = false;
  step->ns = 0.4;
  step->halo_ns = 0.3;
  if (axis == AXIS_X) step->section_bytes = 128;
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_deskew) {
  const deskew_keys *keys = step->keys;
  bool has_angle = airy_image_step_has_key(step, "angle");
  if (has_angle == airy_image_step_has_key(step, "shift"))
    return FAILURE(AIRY_EINPUT, "deskew needs shift or angle, as in deskew:angle=30, but not both");
  if (has_angle) return bind_angle(step, err);
  if (airy_image_step_has_key(step, "axis"))
    return FAILURE(AIRY_EINPUT, "axis applies only to an angle");
  double shift = keys->shift, travel = fabs(shift) * (double)(step->in.size[AXIS_Z] - 1);
  if (travel > AIRY_LONGEST_AXIS)
    return FAILURE(AIRY_EINPUT, "shift is %g, which would make rows of over %d voxels", shift,
                   AIRY_LONGEST_AXIS);
  step->out.size[AXIS_X] += (int64_t)ceil(travel);
  step->map.m[AXIS_X][AXIS_Z] = -shift;
  step->map.m[AXIS_X][3] = shift < 0 ? -travel : 0;
  step->map.zero_outside = true;
  step->may_overflow = false;
  allow_fractions(step, AXIS_X, true);
  return AIRY_OK;
}

typedef struct {
  airy_image_size_key start, size;
} crop_keys;

static const airy_opt crop_options[] = {
    {"start", AIRY_OPT_PARSED, offsetof(crop_keys, start), .preset = "0", AIRY_IMAGE_SIZE_KEY,
     .help = "the box's first voxel"},
    {"size", AIRY_OPT_PARSED, offsetof(crop_keys, size), .preset = "0", AIRY_IMAGE_SIZE_KEY,
     .help = "of the box; 0 runs to the end"},
    {0}};

static AIRY_IMAGE_BIND(bind_crop) {
  const crop_keys *keys = step->keys;
  int rc;
  int64_t start[3], *size = step->out.size;
  TRY(airy_image_whole_voxels(&step->in, "start", &keys->start.size, start, err));
  TRY(airy_image_whole_voxels(&step->in, "size", &keys->size.size, size, err));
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

typedef struct {
  int axis;
} flip_keys;

static const airy_opt flip_options[] = {
    {"axis", AIRY_OPT_CHOICE, offsetof(flip_keys, axis), .preset = "z", .choices = axis_names,
     .help = "that is reversed"},
    {0}};

static AIRY_IMAGE_BIND(bind_flip) {
  const flip_keys *keys = step->keys;
  int axis = keys->axis;
  step->map.m[axis][axis] = -1;
  step->map.m[axis][3] = (double)step->in.size[axis] - 1;
  return AIRY_OK;
}

static const char *const orders[] = {"zxy", "yzx", "yxz", "xzy", "xyz", "zyx", NULL};

typedef struct {
  int axes;
} transpose_keys;

static const airy_opt transpose_options[] = {
    {"axes", AIRY_OPT_CHOICE, offsetof(transpose_keys, axes), .preset = "zxy", .choices = orders,
     .help = "the input's axes that become z, y and x"},
    {0}};

static AIRY_IMAGE_BIND(bind_transpose) {
  const transpose_keys *keys = step->keys;
  const char *axes = orders[keys->axes];
  memset(step->map.m, 0, sizeof step->map.m);
  for (int a = 0; a < 3; a++) {
    int from = 'z' - axes[a];
    step->map.m[from][a] = 1;
    step->out.size[a] = step->in.size[from];
    step->out.voxel_um[a] = step->in.voxel_um[from];
    step->out.known[a] = step->in.known[from];
  }
  step->ns = 0.7;
  return AIRY_OK;
}

typedef struct {
  const char *text;
  double at[3 * 4];
  int count;
} matrix_key;

// Semicolons, or blanks without a comma, may part up to three equal rows. Anything else with both
// kinds of mark could have decimal commas.
static bool parse_matrix(const char *text, void *field) {
  static const char marks[] = ",; ";
  matrix_key *matrix = field;
  int rows = 0, row_start = 0, width = 0;
  bool commas = strchr(text, ',');
  char row_mark = strchr(text, ';') ? ';' : ' ';
  for (const char *at = text + strspn(text, marks); *at;) {
    if (matrix->count == COUNT_OF(matrix->at)) return false;
    double *number = &matrix->at[matrix->count++];
    const char *end = airy_text_leading_number(at, number);
    if (end != at + strcspn(at, marks) || !isfinite(*number)) return false;
    size_t gap = strspn(end, marks);
    at = end + gap;
    bool ends_row = !*at || (memchr(end, row_mark, gap) && !memchr(end, ',', gap));
    if (!ends_row || !commas) continue;
    if (++rows > 3 || (width && matrix->count - row_start != width)) return false;
    width = matrix->count - row_start;
    row_start = matrix->count;
  }
  return true;
}

static const airy_opt_parser matrix_parser = {
    .parse = parse_matrix, .expected = "up to 12 numbers, with decimal points and in equal rows"};

enum { LINEAR, NEAREST };
enum { REPEATED, ZERO };
static const char *const interpolations[] = {[LINEAR] = "linear", [NEAREST] = "nearest", NULL};
static const char *const outsides[] = {[REPEATED] = "nearest", [ZERO] = "zero", NULL};

typedef struct {
  matrix_key matrix;
  airy_image_size_key size;
  int interpolation, outside;
} affine_keys;

static const airy_opt affine_options[] = {
    {"matrix", AIRY_OPT_PARSED, offsetof(affine_keys, matrix), .value = "M,...",
     .parser = &matrix_parser, .required = true,
     .help = "by rows; leads from an output voxel to its place in the input"},
    {"size", AIRY_OPT_PARSED, offsetof(affine_keys, size), .preset = "0", AIRY_IMAGE_SIZE_KEY,
     .help = "of the result; 0 is the input's"},
    {"interpolation", AIRY_OPT_CHOICE, offsetof(affine_keys, interpolation), .preset = "linear",
     .choices = interpolations, .help = "nearest keeps the type"},
    {"outside", AIRY_OPT_CHOICE, offsetof(affine_keys, outside), .preset = "nearest",
     .choices = outsides, .help = "what lies beyond the input"},
    {0}};

// Of a cosine and of a determinant. It lets a rotation be typed with three digits.
static const double matrix_tolerance = 2e-3;

// In um², of two of the matrix's columns. A column is the step in the input from one output voxel
// to the next.
static double dot_columns(const airy_image_step *step, int i, int j) {
  const double *um = step->in.voxel_um;
  double sum = 0;
  for (int a = 0; a < 3; a++) sum += (step->map.m[a][i] * um[a]) * (step->map.m[a][j] * um[a]);
  return sum;
}

static double determinant(const image_map *map) {
  const double(*m)[4] = map->m;
  double sum = 0;
  for (int i = 0; i < 3; i++) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    sum += m[0][i] * (m[1][j] * m[2][k] - m[1][k] * m[2][j]);
  }
  return sum;
}

// Columns at right angles are the sides of the result's voxel. No three sides describe a slanted
// one, which keeps the input's.
static int map_voxel(airy_image_step *step, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  const airy_form *in = &step->in;
  double length_um[3], side_um[3], scale = fabs(determinant(&step->map));
  bool slanted = false;
  for (int a = 0; a < 3; a++) length_um[a] = sqrt(dot_columns(step, a, a));
  for (int a = 0; a < 3; a++) {
    int b = (a + 1) % 3;
    slanted |= fabs(dot_columns(step, a, b)) > matrix_tolerance * length_um[a] * length_um[b];
  }
  for (int a = 0; a < 3; a++) {
    bool same = fabs(length_um[a] / in->voxel_um[a] - 1) < 1e-12; // but for rounding
    side_um[a] = slanted || same ? in->voxel_um[a] : length_um[a];
    for (int from = 0; from < 3; from++)
      if (!in->known[from] && (step->map.m[from][a] != 0 || (slanted && from == a))) side_um[a] = 0;
    if (side_um[a] != airy_form_side_um(in, a))
      step->change = "affine gives its result the voxel that its matrix implies";
  }
  airy_form_set_voxel(&step->out, side_um);
  if (slanted && fabs(scale - 1) > matrix_tolerance)
    PRINT(pool, step->warning,
          "the matrix slants the voxel, so its size is kept, though its volume changes %.3g times; "
          "scale in an affine of its own",
          scale);
done:
  return rc;
}

// The matrix has a row for each of z, y and x, or of y and x, and may end each with an offset.
static AIRY_IMAGE_BIND(bind_affine) {
  const affine_keys *keys = step->keys;
  int rc, count = keys->matrix.count, axes = count > 6 ? 3 : 2, columns = count / axes;
  int64_t size[3];
  NEED(count == 4 || count == 6 || count == 9 || count == 12, AIRY_EINPUT,
       "matrix has %d numbers, expected 3 rows of 3 or 4, or for planes 2 rows of 2 or 3", count);
  for (int i = 0; i < count; i++) {
    double number = keys->matrix.at[i];
    NEED(fabs(number) <= AIRY_LONGEST_AXIS, AIRY_EINPUT, "matrix holds %g, expected at most %d",
         number, AIRY_LONGEST_AXIS);
    step->map.m[3 - axes + i / columns][3 - axes + i % columns] = number;
  }
  if (airy_form_is_calibrated(&step->in)) TRY(map_voxel(step, pool, err));
  TRY(airy_form_check_um(&step->out, step->entry->longest_um, "a size in um", err));
  TRY(airy_image_whole_voxels(&step->out, "size", &keys->size.size, size, err));
  for (int a = 0; a < 3; a++) {
    if (size[a]) step->out.size[a] = size[a];
    if (a >= 3 - axes) allow_fractions(step, a, keys->interpolation == LINEAR);
  }
  step->map.zero_outside = keys->outside == ZERO;
  step->takes_numbers = true;
  step->spares = 1;
  step->ns = 3;
  step->halo_ns = 0.2;
done:
  return rc;
}

typedef struct {
  airy_image_size_key voxel;
  int interpolation;
} resample_keys;

static const airy_opt resample_options[] = {
    {"voxel", AIRY_OPT_PARSED, offsetof(resample_keys, voxel), .value = "ZxYxX",
     .parser = &airy_image_size_parser, .required = true, .help = "the new voxel's size in um"},
    {"interpolation", AIRY_OPT_CHOICE, offsetof(resample_keys, interpolation), .preset = "linear",
     .choices = interpolations, .help = "nearest keeps the type"},
    {0}};

static AIRY_IMAGE_BIND(bind_resample) {
  int rc;
  const resample_keys *keys = step->keys;
  const double *um = keys->voxel.size.along;
  TRY(airy_form_check_um(&step->in, NULL, "a new voxel", err));
  step->map.by_axes = true;
  step->map.linear = keys->interpolation == LINEAR;
  if (step->map.linear) step->out.type = step->real;
  for (int a = 0; a < 3; a++) {
    if (step->in.size[a] == 1) continue;
    double ratio = um[a] / step->in.voxel_um[a],
           length = rint((double)step->in.size[a] * step->in.voxel_um[a] / um[a]);
    NEED(length >= 1 && length <= AIRY_LONGEST_AXIS, AIRY_EINPUT,
         "a voxel of %g um along %s would leave %g voxels, expected 1 to %d", um[a], axis_names[a],
         length, AIRY_LONGEST_AXIS);
    step->out.size[a] = (int64_t)length;
    step->out.voxel_um[a] = um[a];
    step->map.m[a][a] = ratio;
    step->map.m[a][3] = ratio / 2 - 0.5;
    allow_fractions(step, a, step->map.linear);
  }
  step->takes_numbers = true;
  step->ns = step->map.linear ? 0.3 : 3;
  step->halo_ns = 0.5;
done:
  return rc;
}

// A step for each axis, which needs all of it. So the planner can cut the volume anew between them.
static AIRY_IMAGE_BIND(bind_distance) {
  int axis = step->part;
  const int64_t *size = step->in.size;
  int rc = airy_form_check_one_unit(&step->in, "a distance", err);
  if (rc) return rc;
  if (size[axis] == 1 && axis != AXIS_X) {
    step->op.run = NULL;
    return AIRY_OK;
  }
  double length_um = (double)size[axis] * step->in.voxel_um[axis];
  if (length_um > 1e18) // the squares of three such still add up in a float
    return FAILURE(AIRY_EINPUT, "an axis is %g um long, expected at most 1e18", length_um);
  bool first = (axis == AXIS_Z || size[AXIS_Z] == 1) && (axis != AXIS_X || size[AXIS_Y] == 1);
  step->envelope = (airy_image_envelope){.axis = axis,
                                         .voxel_um = step->in.voxel_um[axis],
                                         .from_mask = first,
                                         .takes_root = axis == AXIS_X};
  step->before[axis] = step->after[axis] = size[axis];
  step->out.type = step->real;
  step->halo_ns = first ? 0.7 : 3;
  return AIRY_OK;
}

const airy_image_op airy_image_geometry_ops[] = {
    {.name = "project",
     .summary = "the maximum, minimum, mean or sum along an axis",
     AIRY_IMAGE_KEYS(project_options, project_keys),
     .bind = bind_project,
     .run = run_blocks,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "bin",
     .summary = "the means of blocks; remainders are dropped, and the voxel grows",
     AIRY_IMAGE_KEYS(bin_options, bin_keys),
     .bind = bind_bin,
     .run = run_blocks,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "deskew",
     .summary =
         "a stage scan sheared or turned upright, with linear interpolation and zeros outside",
     AIRY_IMAGE_KEYS(deskew_options, deskew_keys),
     .bind = bind_deskew,
     .run = run_map,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "crop",
     .summary = "a box of the input, in its type",
     AIRY_IMAGE_KEYS(crop_options, crop_keys),
     .bind = bind_crop,
     .run = run_map,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "flip",
     .summary = "the input mirrored, in its type",
     AIRY_IMAGE_KEYS(flip_options, flip_keys),
     .bind = bind_flip,
     .run = run_map,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "transpose",
     .summary = "the input with its axes in another order, in its type",
     AIRY_IMAGE_KEYS(transpose_options, transpose_keys),
     .bind = bind_transpose,
     .run = run_map,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "affine",
     .summary = "the input resampled, as by SciPy's affine_transform",
     AIRY_IMAGE_KEYS(affine_options, affine_keys),
     .bind = bind_affine,
     .run = run_map,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "resample",
     .summary = "the same volume on voxels of another size",
     AIRY_IMAGE_KEYS(resample_options, resample_keys),
     .bind = bind_resample,
     .run = run_map,
     .stage = AIRY_IMAGE_STAGE_GEOMETRY},
    {.name = "distance",
     .summary = "the exact distance in um to the nearest zero, or infinity if there is none",
     .bind = bind_distance,
     .run = run_distance,
     .stage = AIRY_IMAGE_STAGE_DISTANCE,
     .more_steps = 2},
    {0}};
