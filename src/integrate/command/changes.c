#include "integrate/command/changes.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "integrate/validity.h"

static bool leaves_out_more(airy_integrate_valid_values now, airy_integrate_valid_values before) {
  return now.least != before.least || now.most != before.most || now.holes != before.holes;
}

static const char *change_of_frame(const airy_integrate_model *model, const airy_frame *f) {
  bool is_uint32 = f->type.kind == AIRY_UNSIGNED && f->type.bytes == 4;
  if (!strncmp(model->detector->name, "Jungfrau", strlen("Jungfrau")) && !is_uint32)
    return "a Jungfrau's values are no longer judged as a Dectris detector's";
  if (airy_integrate_is_dectris(model) && f->type.kind == AIRY_FLOAT)
    return "a float frame's values between -3, -2 and -1 are valid";
  if (leaves_out_more(airy_integrate_valid_in_frame(model, f->type, f->marks),
                      airy_integrate_valid_in_frame(model, f->type, (airy_marks){0})))
    return "values that a frame's own file marks as invalid are left out";
  return NULL;
}

// Only the negative ones were left out, as they are of floats that have no marks.
static bool variances_changed(const airy_integrate_model *model, const airy_frame *f) {
  airy_integrate_valid_values now = airy_integrate_valid_in_variances(model, f->type, f->marks);
  double most = f->type.kind == AIRY_FLOAT
                    ? FLT_MAX
                    : ldexp(1, 8 * f->type.bytes - (f->type.kind == AIRY_SIGNED)) - 1;
  return leaves_out_more(now, (airy_integrate_valid_values){.least = 0, .most = most});
}

static const char *find_change(const airy_integrate_reduction *r, bool corrections_changed) {
  const airy_integrate_model *model = &r->job.model;
  const airy_frames *source = &r->sources[AIRY_INTEGRATE_VALUES];
  const airy_frame *variances = r->job.rows[AIRY_INTEGRATE_VARIANCES].frame;
  for (int64_t row = 0; row < r->job.frames; row++) {
    const airy_frame *frame = &r->job.rows[AIRY_INTEGRATE_VALUES].frame[row];
    const char *change = frame->fault ? NULL : change_of_frame(model, frame);
    if (change) return change;
    if (variances && !variances[row].fault)
      corrections_changed |= variances_changed(model, &variances[row]);
  }
  if (corrections_changed) return "the invalid pixels of a dark, flat or variance are left out";
  if (source->pixel_masks.count > source->usual_masks)
    return "the masks of the frames' detector and master file, and a virtual dataset's gaps, are "
           "applied";
  if (source->shadows_key) return "a monitor is looked for beside the frames first";
  if (source->lacks_parts) return "a virtual frame that lacks a module is a bad frame";
  if (*model->detector->gaps[0] || *model->detector->gaps[1])
    if (model->pixel_binning[0] > 1 || model->pixel_binning[1] > 1)
      return "a binned detector's gaps are binned too";
  return NULL;
}

void airy_integrate_note_changes(const airy_integrate_reduction *r, bool corrections_changed,
                                 airy_inputs *inputs) {
  const char *change = find_change(r, corrections_changed);
  if (change) airy_inputs_note_change(inputs, change);
}
