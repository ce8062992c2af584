#include "integrate/command/first_frame.h"

#include <math.h>

#include "core/base.h"
#include "integrate/command/orientation.h"
#include "integrate/validity.h"

// Of the pixels at this step, which is a prime so as not to follow the modules.
enum { LARGE_FRAME_PIXELS = 1 << 20, LARGE_FRAME_STEP = 13 };

typedef struct {
  airy_integrate_valid_values valid;
  const uint8_t *mask;
  int64_t step;
  double sum, pixels;
} counting;

static void add_counts(void *self, int64_t first, int64_t count, const double *values) {
  counting *c = self;
  for (int64_t i = airy_round_up(first, c->step) - first; i < count; i += c->step) {
    float value = airy_integrate_judge(c->valid, values[i]);
    if (isnan(value) || c->mask[first + i]) continue;
    c->sum += value;
    c->pixels++;
  }
}

static int warn_of_few_counts(const airy_integrate_images *images, airy_frames *frames,
                              const airy_integrate_model *model, airy_err *err) {
  const airy_frame *frame = images->like;
  counting c = {.valid = airy_integrate_valid_in_frame(model, frame->type, frame->marks),
                .mask = model->corrections.mask,
                .step = frame->rows * frame->columns > LARGE_FRAME_PIXELS ? LARGE_FRAME_STEP : 1};
  int rc = airy_frames_visit(frames, frame, add_counts, &c, err);
  if (!rc && c.sum < c.pixels)
    airy_warn(&images->ctx->log,
              "%s has %.2g counts a pixel, so the errors of --errors poisson, which takes at least "
              "1, are too large; pass --errors counts",
              frame->path, c.sum / c.pixels);
  return rc == AIRY_EINPUT ? AIRY_OK : rc; // the run tells of a bad frame, or skips it
}

int airy_integrate_check_first_frame(const airy_integrate_images *images, airy_frames *frames,
                                     const airy_integrate_model *model, airy_err *err) {
  if (!airy_lockstep_leads(&images->inputs->step)) return AIRY_OK;
  int rc = images->has_orientation ? AIRY_OK
                                   : airy_integrate_check_orientation(images, frames, model, err);
  if (rc || model->setup.errors != AIRY_ERRORS_POISSON) return rc;
  return warn_of_few_counts(images, frames, model, err);
}
