// Convolution with a kernel from a file: direct, or for a large one by an FFT of each tile.
#include <string.h>

#include "image/op.h"
#include "io/array/element.h"

enum { MOST_DIRECT_TAPS = 1000, MOST_TAPS = 1 << 27 };

static int64_t smooth_length(int64_t length) {
  for (;; length++) {
    int64_t rest = length;
    for (int factor = 2; factor <= 5; factor++)
      while (rest % factor == 0) rest /= factor;
    if (rest == 1 && (length % 4 == 0 || length < 16)) return length;
  }
}

int64_t airy_image_step_transform_size(const airy_image_step *step, const int64_t *out,
                                       int64_t *size) {
  for (int a = 0; a < 3; a++)
    size[a] = smooth_length(airy_max(out[a] + step->before[a] + step->after[a], 1 + (a == AXIS_X)));
  return airy_voxels((int64_t[]){size[AXIS_Z], size[AXIS_Y], size[AXIS_X] / 2 * 2 + 2});
}

// In the second spare and then the first, the kernel and the tile are transformed. The product's
// inverse is right from where the kernel no longer wraps round.
static AIRY_IMAGE_RUN(run_transform) {
  int rc;
  const airy_image_window *window = step->windows[0];
  airy_box padded = {{0}}, kernel = {{0}, {window->size[0], window->size[1], window->size[2]}};
  int64_t reals = airy_image_step_transform_size(step, out->box.size, padded.size);
  airy_fft_shape shape = {
      .batch = 1, .precision = out->type == AIRY_F64 ? AIRY_DOUBLE : AIRY_SINGLE, .real = true};
  image_map mirror = {.zero_outside = true};
  for (int a = 0; a < 3; a++) {
    if (padded.size[a] > 1) shape.size[shape.rank++] = padded.size[a];
    mirror.m[a][a] = -1;
    mirror.m[a][3] = (double)kernel.size[a] - 1;
    mirror.size[a] = kernel.size[a];
  }
  airy_view block = airy_image_spare(w, 0, padded, out->type), weights;
  block.stride[AXIS_Z] = reals / padded.size[AXIS_Z];
  block.stride[AXIS_Y] = block.stride[AXIS_Z] / padded.size[AXIS_Y];
  airy_view spectrum = block;
  spectrum.buf = w->slots[AIRY_IMAGE_FIRST_SPARE + 1];
  if (w->spectrum_of != step || memcmp(w->spectrum_size, padded.size, sizeof padded.size) != 0) {
    weights = airy_view_packed((airy_buf){(void *)window->weights}, kernel, out->type);
    TRY(airy_image_upload(w, &weights, block.buf, &weights, err));
    TRY(w->kernels->resample(w, &weights, &mirror, &spectrum, err));
    TRY(airy_fft_run(w->fft, &shape, false, spectrum.buf, err));
    w->spectrum_of = step;
    memcpy(w->spectrum_size, padded.size, sizeof padded.size);
  }
  for (int a = 0; a < 3; a++) block.box.at[a] = out->box.at[a] - step->before[a];
  TRY(w->kernels->resample(w, in, &step->map, &block, err));
  TRY(airy_fft_run(w->fft, &shape, false, block.buf, err));
  TRY(w->kernels->multiply(w, &block, spectrum.buf, reals / 2, 1 / (double)airy_voxels(padded.size),
                           err));
  TRY(airy_fft_run(w->fft, &shape, true, block.buf, err));
  for (int a = 0; a < 3; a++) block.box.at[a] -= step->after[a];
  rc = airy_image_copy(w, &block, out, err);
done:
  return rc;
}

static AIRY_IMAGE_RUN(run_direct) { return w->kernels->window(w, in, step->windows[0], out, err); }

// The window holds the kernel mirrored, and summed over the axes on which the volume has length 1.
static AIRY_IMAGE_BIND(bind_convolve) {
  int rc;
  const airy_stack *file = step->other;
  const int64_t *side = file->form.size;
  airy_image_window *window = step->windows[0];
  airy_stack_reader reader = {0};
  airy_pool scratch = {0};
  airy_view kernel;
  char *room;
  double *values, *weights;
  NEED(file->times * file->channels == 1 && airy_voxels(side) <= MOST_TAPS, AIRY_EINPUT,
       "%s has several volumes or over %d voxels, expected one kernel", file->path, MOST_TAPS);
  for (int a = 0; a < 3; a++) {
    window->size[a] = step->in.size[a] > 1 ? side[a] : 1;
    step->after[a] = window->size[a] / 2;
    step->before[a] = window->before[a] = window->size[a] - 1 - step->after[a];
  }
  window->how = IMAGE_WEIGH;
  window->taps = airy_voxels(window->size);
  ALLOC(pool, weights, window->taps);
  ALLOC(&scratch, values, side[AXIS_X]);
  ALLOC(&scratch, room, airy_form_bytes(&file->form));
  const int64_t *size = window->size;
  const airy_box all = airy_form_box(&file->form);
  TRY(airy_stack_read(&reader, file, 0, all, room, &kernel, err));
  step->holds_other = true;
  AIRY_EACH_ROW(all, z, y) {
    airy_elements_to_doubles(airy_sample_element(kernel.type), airy_view_row(&kernel, z, y),
                             side[AXIS_X], values);
    for (int64_t x = 0; x < side[AXIS_X]; x++)
      weights[window->taps - 1 - ((z % size[0] * size[1] + y % size[1]) * size[2] + x % size[2])] +=
          values[x];
  }
  window->weights = airy_image_step_narrow(step, weights, window->taps);
  step->out.type = step->real;
  step->ns = 0.2 + 0.012 * (double)window->taps;
  if (window->taps > MOST_DIRECT_TAPS) {
    step->op.run = run_transform;
    step->transforms = true;
    step->spares = 2;
    step->ns = 0;
    step->halo_ns = 8;
  }
done:
  airy_stack_reader_close(&reader);
  airy_pool_free(&scratch);
  return rc;
}

typedef struct {
  const char *kernel;
} convolve_keys;

static const airy_opt convolve_options[] = {
    {"kernel", AIRY_OPT_TEXT, offsetof(convolve_keys, kernel), .value = "FILE",
     .role = AIRY_OPT_FILES, .required = true, .help = "one volume of weights"},
    {0}};

const airy_image_op airy_image_convolve_ops[] = {
    {.name = "convolve",
     .summary = "the sum of k(j) a(i + floor(K/2) - j) for a kernel of side K, not normalised",
     AIRY_IMAGE_KEYS(convolve_options, convolve_keys),
     .bind = bind_convolve,
     .run = run_direct,
     .stage = AIRY_IMAGE_STAGE_FILTERS},
    {0}};
