// What ops ask of a step: its sizes, its second image and the voxels that it needs.
#include <inttypes.h>
#include <string.h>

#include "image/flow.h"

bool airy_image_step_has_key(const airy_image_step *step, const char *name) {
  const airy_opt *row = airy_opt_find(step->entry->rows, name);
  return row && step->entry->given[row - step->entry->rows];
}

static double in_voxels(const airy_form *form, const airy_size *size, int axis) {
  return size->along[axis] / (size->in_um ? form->voxel_um[axis] : 1);
}

double airy_image_step_voxels(const airy_image_step *step, const airy_size *size, int axis) {
  return step->in.size[axis] > 1 ? in_voxels(&step->in, size, axis) : 0;
}

int airy_image_whole_voxels(const airy_form *form, const char *key, const airy_size *size,
                            int64_t *voxels, airy_err *err) {
  for (int a = 0; a < 3; a++) {
    double exact = in_voxels(form, size, a);
    if (exact > AIRY_LONGEST_AXIS || !(size->in_um || airy_is_whole(exact)))
      return FAILURE(AIRY_EINPUT, "%s is %g voxels, expected a whole number up to %d", key, exact,
                     AIRY_LONGEST_AXIS);
    voxels[a] = llrint(exact);
  }
  return AIRY_OK;
}

const void *airy_image_step_narrow(const airy_image_step *step, double *values, int64_t count) {
  if (step->real == AIRY_F64) return values;
  for (int64_t i = 0; i < count; i++)
    memcpy((float *)values + i, &(float){(float)values[i]}, sizeof(float));
  return values;
}

int airy_image_step_check_other(const airy_image_step *step, bool may_be_plane, airy_err *err) {
  int rc;
  const airy_stack *other = step->other, *in = &step->pair->input, *out = &step->pair->output;
  const int64_t *own = step->in.size, *size = other->form.size;
  NEED((size[AXIS_Z] == own[AXIS_Z] || (may_be_plane && size[AXIS_Z] == 1)) &&
           size[AXIS_Y] == own[AXIS_Y] && size[AXIS_X] == own[AXIS_X],
       AIRY_EINPUT, "the shapes do not match: %s has %s voxels, expected %s%s", other->path,
       airy_size_show(size).text, airy_size_show(own).text,
       may_be_plane ? " or one such plane" : "");
  NEED((other->times == 1 || other->times == in->times || other->times == out->times) &&
           (step->other_channel >= 0 || other->channels == 1 || other->channels == in->channels ||
            other->channels == out->channels),
       AIRY_EINPUT,
       "the shapes do not match: %s has %" PRId64 " time points and %" PRId64
       " channels, expected 1 or %" PRId64 ", and 1 or %" PRId64,
       other->path, other->times, other->channels, in->times, in->channels);
done:
  return rc;
}

// Its time points and channels follow the input's if they are as many, and else those chosen.
int64_t airy_image_step_other_volume(const airy_image_step *step, const airy_image_flow *flow) {
  const airy_stack *other = step->other, *in = &step->pair->input, *out = &step->pair->output;
  int64_t source = airy_pair_source(step->pair, flow->volume);
  int64_t t = other->times == in->times ? source / in->channels
                                        : flow->volume / out->channels % other->times;
  int64_t c = other->channels == in->channels ? source % in->channels
                                              : flow->volume % out->channels % other->channels;
  return t * other->channels + (step->other_channel >= 0 ? step->other_channel : c);
}

airy_stack_reader *airy_image_step_reader(airy_image_worker *w, const airy_image_flow *flow,
                                          const airy_image_step *step) {
  return &w->readers[1 + (step - flow->chain_plan->steps) % (AIRY_IMAGE_READERS - 1)];
}

airy_box airy_image_step_source(const airy_image_step *step, airy_box out) {
  airy_box in;
  for (int a = 0; a < 3; a++) {
    const double *m = step->map.m[a], last = (double)step->in.size[a] - 1;
    double low = image_place(m, out.at[0], out.at[1], out.at[2]), high = low;
    for (int b = 0; b < 3; b++) *(m[b] < 0 ? &low : &high) += m[b] * (double)(out.size[b] - 1);
    in.at[a] = (int64_t)fmin(fmax(floor(low) - (double)step->before[a], 0), last);
    in.size[a] = (int64_t)fmin(fmax(floor(high) + (double)step->after[a], 0), last) + 1 - in.at[a];
  }
  return in;
}

void airy_image_step_reach(const airy_image_step *step, const int64_t *out, int64_t *in) {
  for (int a = 0; a < 3; a++) {
    double span = 0;
    bool whole = airy_is_whole(step->map.m[a][3]);
    for (int b = 0; b < 3; b++) {
      span += fabs(step->map.m[a][b]) * (double)(out[b] - 1);
      whole &= airy_is_whole(step->map.m[a][b]);
    }
    in[a] = airy_min((int64_t)span + (whole ? 1 : 3) + step->before[a] + step->after[a],
                     step->in.size[a]);
  }
}
