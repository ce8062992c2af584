// Boxes of a ZYX volume, and the voxels of one in memory. Triples are in that order.
#pragma once

#include "core/base.h"
#include "core/text.h"
#include "gpu/gpu.h"
#include "gpu/kernels/samples.h"

enum { AXIS_Z, AXIS_Y, AXIS_X };

extern const char *const airy_sample_names[];
airy_element airy_sample_element(airy_sample type);
bool airy_sample_of(airy_element element, airy_sample *type); // false if there is none

static inline int64_t airy_sample_bytes(airy_sample type) {
  static const int bytes[AIRY_SAMPLES] = {
      [AIRY_U8] = 1,  [AIRY_I8] = 1,  [AIRY_U16] = 2, [AIRY_I16] = 2,
      [AIRY_U32] = 4, [AIRY_I32] = 4, [AIRY_F32] = 4, [AIRY_F64] = 8};
  return bytes[type];
}

static inline bool airy_sample_is_float(airy_sample type) {
  return type == AIRY_F32 || type == AIRY_F64;
}

// A float cannot hold all its values.
static inline bool airy_sample_is_wide(airy_sample type) {
  return type == AIRY_U32 || type == AIRY_I32 || type == AIRY_F64;
}

typedef struct {
  int64_t size[3];
  double voxel_um[3];
  bool known[3]; // the voxel's sides. One that is not starts as 1, and so counts voxels.
  airy_sample type;
} airy_form;

// Sets the voxel from sides in um, which are 0 where they are unknown.
void airy_form_set_voxel(airy_form *form, const double *um);

// The voxel's side in um, or 0 if it is unknown.
static inline double airy_form_side_um(const airy_form *form, int axis) {
  return form->known[axis] ? form->voxel_um[axis] : 0;
}

static inline bool airy_form_is_calibrated(const airy_form *form) {
  return form->known[AXIS_Z] || form->known[AXIS_Y] || form->known[AXIS_X];
}

// Some side is known, but not that along an axis longer than 1.
bool airy_form_is_partly_calibrated(const airy_form *form);

// Refuses lengths in um, unless they are 0 on each axis that is longer than 1 and has no known
// side. NULL stands for any lengths. `what` is the subject of the message.
int airy_form_check_um(const airy_form *form, const double *lengths_um, const char *what,
                       airy_err *err);

// For what works in um or in voxels, but not in a mixture of the two.
int airy_form_check_one_unit(const airy_form *form, const char *what, airy_err *err);

enum { AIRY_LONGEST_AXIS = 1 << 30 };

typedef struct {
  int64_t at[3], size[3];
} airy_box;

static inline int64_t airy_voxels(const int64_t *size) {
  return airy_times(airy_times(size[0], size[1]), size[2]);
}
static inline int64_t airy_form_bytes(const airy_form *form) {
  return airy_times(airy_voxels(form->size), airy_sample_bytes(form->type));
}
static inline airy_box airy_form_box(const airy_form *form) {
  return (airy_box){.size = {form->size[0], form->size[1], form->size[2]}};
}
static inline int64_t airy_box_end(const airy_box *box, int axis) {
  return box->at[axis] + box->size[axis];
}

// The index in the box that is nearest to `at`.
static inline int64_t airy_box_nearest(const airy_box *box, int axis, int64_t at) {
  return airy_clamp(at, box->at[axis], airy_box_end(box, axis) - 1);
}

// Tiles are laid from index 0, and numbered with x fastest.
int64_t airy_tiles_count(const int64_t *size, const int64_t *tile);
airy_box airy_tiles_box(const int64_t *size, const int64_t *tile, int64_t index);

typedef struct {
  airy_buf buf; // of the box's first voxel
  airy_box box;
  int64_t stride[2]; // voxels from plane to plane, and from row to row
  airy_sample type;
  bool on_device;
  bool pinned; // on the host, where a GPU can copy it directly
} airy_view;

airy_view airy_view_packed(airy_buf buf, airy_box box, airy_sample type);
airy_view airy_view_part(const airy_view *view, airy_box box);

static inline bool airy_view_is_packed(const airy_view *view) {
  const int64_t *size = view->box.size;
  return view->stride[AXIS_Y] == size[AXIS_X] &&
         view->stride[AXIS_Z] == size[AXIS_Y] * size[AXIS_X];
}

// On the host, by the volume's indices.
static inline char *airy_view_at(const airy_view *view, int64_t z, int64_t y, int64_t x) {
  const int64_t *at = view->box.at;
  int64_t index = (z - at[0]) * view->stride[0] + (y - at[1]) * view->stride[1] + x - at[2];
  return (char *)view->buf.handle + view->buf.offset + index * airy_sample_bytes(view->type);
}
static inline char *airy_view_row(const airy_view *view, int64_t z, int64_t y) {
  return airy_view_at(view, z, y, view->box.at[AXIS_X]);
}

#define AIRY_EACH_ROW(box, z, y)                                      \
  for (int64_t z = (box).at[0]; (z) < airy_box_end(&(box), 0); (z)++) \
    for (int64_t y = (box).at[1]; (y) < airy_box_end(&(box), 1); (y)++)

void airy_view_copy(const airy_view *from, const airy_view *to); // the box of `to`, on the host

airy_phrase airy_size_show(const int64_t *size); // "ZxYxX"

// One number or ZxYxX, none negative, with or without the suffix um.
typedef struct {
  double along[3];
  bool given, in_um;
} airy_size;

bool airy_size_parse(const char *text, airy_size *size);

extern const airy_unit airy_micron_units[], airy_second_units[];
