// Ops over a window around each voxel. A row of step->windows has one for each axis.
#include <stdlib.h>

#include "image/cpu/rows.h"
#include "image/op.h"

enum { MOST_RADIUS = 1 << 15, MOST_LINES = 1 << 20 };
enum { MOST_SHARED_SUM = 255 }; // longer ones are quicker in passes that double them

static airy_image_window window_along(int how, int axis, int64_t radius) {
  airy_image_window window = {.how = how, .size = {1, 1, 1}, .taps = 2 * radius + 1, .divisor = 1};
  window.size[axis] = window.taps;
  window.before[axis] = radius;
  return window;
}

// The box with the windows' halo, as far as `within` goes.
static airy_box widened(airy_box box, const airy_image_window *windows, int count,
                        const airy_box *within) {
  for (int i = 0; i < count; i++)
    for (int a = 0; a < 3; a++) {
      int64_t end = airy_min(airy_box_end(&box, a) + windows[i].before[a], airy_box_end(within, a));
      box.at[a] = airy_max(box.at[a] - windows[i].before[a], within->at[a]);
      box.size[a] = end - box.at[a];
    }
  return box;
}

static bool is_separable(const airy_image_window *windows) {
  for (int a = 0; a < 3; a++)
    if (windows[a].reach || windows[a].how == IMAGE_MEDIAN ||
        (a != AXIS_X && windows[a].how == IMAGE_SUM &&
         (windows[a].divisor != 1 || windows[a].taps > MOST_SHARED_SUM)))
      return false;
  return true;
}

// Applies a row of windows in turn, in one pass or else through the first two spares.
static int apply_windows(airy_image_worker *w, const airy_view *in,
                         const airy_image_window *windows, const airy_view *out, airy_err *err) {
  int rc = AIRY_OK, last = AXIS_X;
  while (last >= 0 && windows[last].taps <= 1) last--;
  if (last < 0) return airy_image_copy(w, in, out, err);
  if (w->kernels->separable && is_separable(windows))
    return w->kernels->separable(w, in, windows, out, err);
  airy_view from = *in;
  for (int a = 0; !rc && a <= last; a++) {
    if (windows[a].taps <= 1) continue;
    airy_view to =
        a == last ? *out
                  : airy_image_spare(w, a, widened(out->box, windows + a + 1, AXIS_X - a, &in->box),
                                     out->type);
    rc = w->kernels->window(w, &from, &windows[a], &to, err);
    from = to;
  }
  return rc;
}

static AIRY_IMAGE_RUN(run_windows) { return apply_windows(w, in, step->windows[0], out, err); }

static int bind_bell(airy_image_step *step, const airy_size *size, airy_image_window *windows,
                     airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  for (int a = 0; a < 3; a++) {
    double sigma = airy_image_step_voxels(step, size, a), sum = 0;
    NEED(4 * sigma <= MOST_RADIUS, AIRY_EINPUT, "sigma is %g voxels, expected at most %d", sigma,
         MOST_RADIUS / 4);
    // Taps beyond the volume's length all meet its edge, and so join the last one within it.
    int64_t reach = (int64_t)(4 * sigma + 0.5), radius = airy_min(reach, step->in.size[a] - 1);
    double *weights;
    windows[a] = window_along(IMAGE_WEIGH, a, radius);
    if (!radius) continue;
    ALLOC(pool, weights, windows[a].taps);
    for (int64_t d = -reach; d <= reach; d++) {
      double bell = exp(-0.5 * (double)(d * d) / (sigma * sigma));
      weights[radius + airy_clamp(d, -radius, radius)] += bell;
      sum += bell;
    }
    for (int64_t i = 0; i < windows[a].taps; i++) weights[i] /= sum;
    windows[a].weights = airy_image_step_narrow(step, weights, windows[a].taps);
    step->before[a] = step->after[a] = airy_max(step->before[a], radius);
    step->ns += 0.1 + 0.02 * (double)radius;
    step->halo_ns += 0.05 + 0.004 * (double)radius;
  }
  step->out.type = step->real;
  step->spares = 2;
done:
  return rc;
}

typedef struct {
  airy_image_size_key sigma;
} gaussian_keys;

static const airy_opt gaussian_options[] = {
    {"sigma", AIRY_OPT_PARSED, offsetof(gaussian_keys, sigma), AIRY_IMAGE_SIZE_KEY,
     .required = true, .help = "the standard deviation; 0 skips an axis"},
    {0}};

static AIRY_IMAGE_BIND(bind_gaussian) {
  const gaussian_keys *keys = step->keys;
  return bind_bell(step, &keys->sigma.size, step->windows[0], pool, err);
}

typedef struct {
  airy_image_size_key sigma1, sigma2;
} dog_keys;

static const airy_opt dog_options[] = {
    {"sigma1", AIRY_OPT_PARSED, offsetof(dog_keys, sigma1), AIRY_IMAGE_SIZE_KEY, .required = true,
     .help = "of the first Gaussian"},
    {"sigma2", AIRY_OPT_PARSED, offsetof(dog_keys, sigma2), AIRY_IMAGE_SIZE_KEY, .required = true,
     .help = "of the second Gaussian"},
    {0}};

static AIRY_IMAGE_BIND(bind_dog) {
  const dog_keys *keys = step->keys;
  int rc = bind_bell(step, &keys->sigma1.size, step->windows[0], pool, err);
  if (!rc) rc = bind_bell(step, &keys->sigma2.size, step->windows[1], pool, err);
  step->spares = 3;
  return rc;
}

static AIRY_IMAGE_RUN(run_dog) {
  int rc;
  airy_view second = airy_image_spare(w, 2, out->box, out->type);
  TRY(apply_windows(w, in, step->windows[0], out, err));
  TRY(apply_windows(w, in, step->windows[1], &second, err));
  rc = w->kernels->point(w, out, &second, (airy_image_formula){.how = IMAGE_SUBTRACT}, out, err);
done:
  return rc;
}

enum { LAPLACE, SOBEL };

// The Laplacian's one window, or Sobel's for each axis.
static AIRY_IMAGE_BIND(bind_derivatives) {
  int rc = AIRY_OK;
  for (int axis = 0; axis < (step->op.variant == SOBEL ? 3 : 1); axis++) {
    airy_image_window *window = &step->windows[0][axis];
    double *weights;
    for (int a = 0; a < 3; a++) {
      step->before[a] = step->after[a] = window->before[a] = step->in.size[a] > 1;
      window->size[a] = 1 + 2 * window->before[a];
    }
    window->how = IMAGE_WEIGH;
    window->taps = airy_voxels(window->size);
    ALLOC(pool, weights, window->taps);
    for (int64_t i = 0; i < window->taps; i++) {
      airy_box tap = airy_tiles_box(window->size, (int64_t[]){1, 1, 1}, i);
      int64_t sobel = 1, away = 0, axes = 0;
      for (int a = 0; a < 3; a++) {
        int64_t d = tap.at[a] - window->before[a];
        sobel *= a == axis ? d : d || !window->before[a] ? 1 : 2;
        away += d != 0;
        axes += window->before[a];
      }
      weights[i] = (double)(step->op.variant == SOBEL ? sobel : away ? away == 1 : -2 * axes);
    }
    window->weights = airy_image_step_narrow(step, weights, window->taps);
    step->ns += 0.4;
  }
  step->out.type = step->real;
  step->spares = 1;
done:
  return rc;
}

static AIRY_IMAGE_RUN(run_derivatives) {
  const airy_image_window *windows = step->windows[0];
  if (step->op.variant == LAPLACE) return w->kernels->window(w, in, windows, out, err);
  int rc = w->kernels->window(w, in, &windows[AXIS_X], out, err);
  airy_view slope = airy_image_spare(w, 0, out->box, out->type);
  for (int a = 0; !rc && a < AXIS_X; a++) {
    if (!step->before[a]) continue;
    rc = w->kernels->window(w, in, &windows[a], &slope, err);
    if (!rc)
      rc = w->kernels->point(w, out, &slope, (airy_image_formula){.how = IMAGE_HYPOT}, out, err);
  }
  if (!rc && !step->before[AXIS_Z] && !step->before[AXIS_Y])
    rc = w->kernels->point(w, out, NULL, (airy_image_formula){.how = IMAGE_ABS}, out, err);
  return rc;
}

// The voxels with sum (d / radius)^2 <= 1.
static int shape_ball(airy_image_window *window, airy_pool *pool, airy_err *err) {
  int rc;
  float *reach;
  const int64_t *r = window->before, lines = window->size[AXIS_Z] * window->size[AXIS_Y];
  ALLOC(pool, reach, lines);
  window->reach = reach;
  window->taps = 0;
  for (int64_t k = 0; k < lines; k++) {
    int64_t dz = k / window->size[AXIS_Y] - r[AXIS_Z], dy = k % window->size[AXIS_Y] - r[AXIS_Y];
    double z = (double)dz / fmax((double)r[AXIS_Z], 1), y = (double)dy / fmax((double)r[AXIS_Y], 1);
    double left = 1 + 1e-14 - z * z - y * y; // keeps the voxels on the surface
    reach[k] = left < 0 ? -1 : (float)floor(sqrt(left) * (double)r[AXIS_X]);
    window->taps += airy_max(2 * (int64_t)reach[k] + 1, 0);
  }
done:
  return rc;
}

// The last axis divides. Before it, short sums are quickest as weighted ones.
static int plan_sums(const airy_image_step *step, airy_image_window *windows, double divisor,
                     airy_pool *pool, airy_err *err) {
  enum { MOST_WEIGHED = AIRY_IMAGE_FOLD_ROWS - 1 };
  int rc, last = AXIS_X;
  double *ones;
  ALLOC(pool, ones, MOST_WEIGHED);
  for (int i = 0; i < MOST_WEIGHED; i++) ones[i] = 1;
  const void *weights = airy_image_step_narrow(step, ones, MOST_WEIGHED);
  while (last && windows[last].taps == 1) last--;
  windows[last].divisor = divisor;
  for (int a = 0; a < last; a++)
    if (windows[a].taps <= MOST_WEIGHED) {
      windows[a].how = IMAGE_WEIGH;
      windows[a].weights = weights;
    }
done:
  return rc;
}

enum { BOX, SPHERE };
static const char *const shapes[] = {[BOX] = "box", [SPHERE] = "sphere", NULL};

typedef struct {
  airy_image_size_key radius;
  int shape;
} neighbourhood_keys;

static const airy_opt neighbourhood_options[] = {
    {"radius", AIRY_OPT_PARSED, offsetof(neighbourhood_keys, radius), AIRY_IMAGE_SIZE_KEY,
     .required = true, .help = "of the neighbourhood, rounded to voxels"},
    {"shape", AIRY_OPT_CHOICE, offsetof(neighbourhood_keys, shape), .preset = "box",
     .choices = shapes, .help = "of the neighbourhood"},
    {0}};

static int bind_neighbourhood(airy_image_step *step, int how, airy_image_window *windows,
                              airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  const neighbourhood_keys *keys = step->keys;
  airy_image_window whole = {.how = how};
  for (int a = 0; a < 3; a++) {
    double voxels = rint(airy_image_step_voxels(step, &keys->radius.size, a));
    NEED(voxels <= MOST_RADIUS, AIRY_EINPUT, "radius is %g voxels, expected at most %d", voxels,
         MOST_RADIUS);
    int64_t radius = (int64_t)voxels;
    windows[a] = window_along(how, a, radius);
    whole.before[a] = radius;
    whole.size[a] = 2 * radius + 1;
    step->before[a] += radius;
    step->after[a] += radius;
  }
  whole.taps = airy_voxels(whole.size);
  double bytes = (double)airy_sample_bytes(step->out.type);
  if (how != IMAGE_MEDIAN && keys->shape == BOX) {
    if (how == IMAGE_SUM) TRY(plan_sums(step, windows, (double)whole.taps, pool, err));
    step->ns += 0.1 * bytes;
    step->halo_ns += 0.1 * bytes;
    goto done;
  }
  int64_t lines = whole.size[AXIS_Z] * whole.size[AXIS_Y];
  NEED(lines <= MOST_LINES && whole.taps < INT32_MAX, AIRY_EINPUT,
       "its window of %s voxels is too large", airy_size_show(whole.size).text);
  if (keys->shape == SPHERE) TRY(shape_ball(&whole, pool, err));
  if (how == IMAGE_MEDIAN && whole.taps > 1)
    TRY(airy_image_network_plan(&whole, step->in.type, pool, err));
  whole.divisor = (double)whole.taps;
  windows[0] = whole;
  windows[1] = windows[2] = (airy_image_window){0};
  step->ns += how != IMAGE_MEDIAN ? 0.03 * bytes * (double)lines
              : whole.network     ? 0.04 * bytes * (double)whole.taps
                                  : 10 + 1.5 * (double)lines;
done:
  return rc;
}

// The op's variant says what becomes of the neighbourhood's values.
static AIRY_IMAGE_BIND(bind_rank) {
  int how = step->op.variant;
  if (how != IMAGE_MEDIAN) step->spares = 2;
  if (how == IMAGE_SUM) step->out.type = step->real;
  return bind_neighbourhood(step, how, step->windows[0], pool, err);
}

// The extreme that the op's variant names, and then the other one.
static AIRY_IMAGE_BIND(bind_two_ranks) {
  int rc, first = step->op.variant, second = first == IMAGE_MIN ? IMAGE_MAX : IMAGE_MIN;
  step->spares = 3;
  TRY(bind_neighbourhood(step, first, step->windows[0], pool, err));
  rc = bind_neighbourhood(step, second, step->windows[1], pool, err);
done:
  return rc;
}

static AIRY_IMAGE_RUN(run_two_ranks) {
  int rc;
  airy_view first =
      airy_image_spare(w, 2, widened(out->box, step->windows[1], 3, &in->box), in->type);
  TRY(apply_windows(w, in, step->windows[0], &first, err));
  rc = apply_windows(w, &first, step->windows[1], out, err);
done:
  return rc;
}

static AIRY_IMAGE_RUN(run_tophat) {
  int rc;
  TRY(run_two_ranks(w, flow, step, in, out, err));
  rc = w->kernels->point(w, in, out, (airy_image_formula){.how = IMAGE_SUBTRACT}, out, err);
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_maxima) {
  int rc = bind_neighbourhood(step, IMAGE_MAX, step->windows[0], pool, err);
  step->spares = 3;
  step->out.type = AIRY_U8;
  return rc;
}

static AIRY_IMAGE_RUN(run_maxima) {
  int rc;
  airy_view greatest = airy_image_spare(w, 2, out->box, in->type);
  TRY(apply_windows(w, in, step->windows[0], &greatest, err));
  rc = w->kernels->point(w, in, &greatest, (airy_image_formula){.how = IMAGE_EQUAL}, out, err);
done:
  return rc;
}

const airy_image_op airy_image_filter_ops[] = {
    {.name = "gaussian",
     .summary = "a blur with weights exp(-d^2 / 2 sigma^2) of sum 1, out to 4 sigma",
     AIRY_IMAGE_KEYS(gaussian_options, gaussian_keys),
     .bind = bind_gaussian,
     .run = run_windows,
     .stage = AIRY_IMAGE_STAGE_FILTERS},
    {.name = "dog",
     .summary = "the first Gaussian blur less the second",
     AIRY_IMAGE_KEYS(dog_options, dog_keys),
     .bind = bind_dog,
     .run = run_dog,
     .stage = AIRY_IMAGE_STAGE_FILTERS},
    {.name = "laplace",
     .summary = "[1, -2, 1], summed over the axes",
     .bind = bind_derivatives,
     .run = run_derivatives,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = LAPLACE},
    {.name = "sobel",
     .summary = "the root sum of squares of [-1, 0, 1] along each axis, with [1, 2, 1] across",
     .bind = bind_derivatives,
     .run = run_derivatives,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = SOBEL},
    {.name = "mean",
     .summary = "the mean of the neighbourhood",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_rank,
     .run = run_windows,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_SUM},
    {.name = "median",
     .summary = "the median of the neighbourhood, in the input's type",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_rank,
     .run = run_windows,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_MEDIAN},
    {.name = "erode",
     .summary = "the minimum of the neighbourhood, in the input's type",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_rank,
     .run = run_windows,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_MIN},
    {.name = "dilate",
     .summary = "the maximum of the neighbourhood, in the input's type",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_rank,
     .run = run_windows,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_MAX},
    {.name = "open",
     .summary = "erode and then dilate, in the input's type",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_two_ranks,
     .run = run_two_ranks,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_MIN},
    {.name = "close",
     .summary = "dilate and then erode, in the input's type",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_two_ranks,
     .run = run_two_ranks,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_MAX},
    {.name = "tophat",
     .summary = "the input less its opening, in the input's type",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_two_ranks,
     .run = run_tophat,
     .stage = AIRY_IMAGE_STAGE_FILTERS,
     .variant = IMAGE_MIN},
    {.name = "maxima",
     .summary = "uint8: 1 where no neighbour is greater",
     AIRY_IMAGE_KEYS(neighbourhood_options, neighbourhood_keys),
     .bind = bind_maxima,
     .run = run_maxima,
     .stage = AIRY_IMAGE_STAGE_FILTERS},
    {0}};
