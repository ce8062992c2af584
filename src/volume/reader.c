// Reads boxes of a stack, on any thread.
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/array/element.h"
#include "io/array/formats/tiff.h"
#include "io/file.h"
#include "io/hdf5/links.h"
#include "io/hdf5/values.h"
#include "io/mapping.h"
#include "volume/stack.h"

int64_t airy_stack_offset(const airy_stack *stack, int64_t volume, int64_t z, int64_t y,
                          int64_t x) {
  const airy_form *form = &stack->form;
  int64_t plane = stack->storage == AIRY_IN_PAGES
                      ? stack->pages[volume * form->size[AXIS_Z] + z].offset
                      : stack->offset + volume / stack->channels * stack->step[0] +
                            volume % stack->channels * stack->step[1] + z * stack->step[2];
  return plane + (y * form->size[AXIS_X] + x) * airy_sample_bytes(form->type);
}

airy_view airy_stack_view(const airy_stack *stack, char *start, int64_t volume) {
  airy_buf buf = {start + airy_stack_offset(stack, volume, 0, 0, 0)};
  airy_view view = airy_view_packed(buf, airy_form_box(&stack->form), stack->form.type);
  view.stride[AXIS_Z] = stack->step[2] / airy_sample_bytes(view.type);
  return view;
}

bool airy_stack_can_map(const airy_stack *stack) {
  int64_t bytes = airy_sample_bytes(stack->form.type);
  return stack->storage == AIRY_IN_PLANES && !stack->biased && stack->step[2] >= 0 &&
         (bytes == 1 || stack->big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)) &&
         (stack->offset | stack->step[0] | stack->step[1] | stack->step[2]) % bytes == 0;
}

void airy_stack_reader_close(airy_stack_reader *reader) {
  if (reader->stack && reader->fd >= 0) close(reader->fd);
  if (reader->map) munmap(reader->map, reader->map_bytes);
  if (reader->scope.count) {
    airy_h5_host host = airy_h5_enter();
    airy_h5_release(&reader->scope);
    airy_h5_leave(host);
  }
  *reader = (airy_stack_reader){reader->maps};
}

// The byte after the last of plain planes, which may run backwards.
static int64_t end_of_planes(const airy_stack *stack) {
  const int64_t counts[] = {stack->times, stack->channels, stack->form.size[AXIS_Z]};
  int64_t end = stack->offset + airy_form_bytes(&stack->form) / counts[2];
  for (int a = 0; a < 3; a++) end += airy_max((counts[a] - 1) * stack->step[a], 0);
  return end;
}

static int open_file(airy_stack_reader *r, const airy_stack *stack, airy_err *err) {
  int rc;
  airy_stack_reader_close(r);
  TRY(airy_file_open(stack->path, &r->fd, &r->map_bytes, err));
  r->stack = stack;
  if (r->maps && airy_stack_can_map(stack) && end_of_planes(stack) <= r->map_bytes)
    r->map = airy_mapping_open(r->fd, r->map_bytes);
done:
  return rc;
}

static int read_h5(airy_stack_reader *r, int64_t volume, const airy_view *view, airy_err *err) {
  int rc;
  const airy_stack *stack = r->stack;
  const int64_t *at = view->box.at, *size = view->box.size;
  if (!r->type) {
    hid_t file;
    airy_h5_number number;
    airy_sample type;
    airy_h5_release(&r->scope);
    TRY(airy_h5_open(stack->path, &r->scope, &file, err));
    TRY(airy_h5_open_linked(file, stack->dataset, &r->scope, &r->dataset, err));
    TRY(airy_h5_check_storage(r->dataset, err));
    NEED(airy_h5_number_of(r->dataset, &number) && airy_sample_of(number.element, &type) &&
             type == view->type,
         AIRY_EINPUT, "%s changed while it was being read", stack->path);
    r->type = airy_h5_native_type(number.element);
  }
  hid_t space = H5Dget_space(r->dataset);
  int rank = H5Sget_simple_extent_ndims(space);
  H5Sclose(space);
  int64_t first[] = {volume / stack->channels, volume % stack->channels, at[0], at[1], at[2]};
  int64_t start[5] = {0}, count[] = {1, 1, 1, 1, 1};
  for (int a = 0; a < 5; a++) {
    int axis = stack->axis_of[a];
    if (axis >= 0) {
      start[axis] = first[a];
      count[axis] = a < 2 ? 1 : size[a - 2];
    }
  }
  NEED(rank >= 2 && rank <= 5, AIRY_EINPUT, "%s changed while it was being read", stack->path);
  if (stack->sparse) memset(view->buf.handle, 0, airy_voxels(size) * airy_sample_bytes(view->type));
  rc = airy_h5_read_box(r->dataset, r->type, start, count, view->buf.handle, err);
done:
  return rc;
}

static int read_planes(const airy_stack_reader *r, int64_t volume, const airy_view *view,
                       airy_err *err) {
  int rc = AIRY_OK;
  const airy_stack *stack = r->stack;
  const airy_box *box = &view->box;
  airy_tiff_window w = {box->at[1], box->at[2], box->size[1], box->size[2],
                        airy_sample_bytes(view->type)};
  airy_element stored = {.bytes = (int)w.value_bytes, .big_endian = stack->big_endian};
  int64_t rows = w.columns == stack->form.size[AXIS_X] ? w.rows : 1;
  for (int64_t z = box->at[AXIS_Z]; z < airy_box_end(box, AXIS_Z); z++) {
    int64_t plane = volume * stack->form.size[AXIS_Z] + z;
    if (stack->storage == AIRY_IN_PAGES && stack->pages[plane].packed) {
      NEED(airy_tiff_decode_window(r->fd, stack->pages[plane].offset, &w,
                                   airy_view_row(view, z, w.top)),
           AIRY_EINPUT, "%s: plane %" PRId64 " is corrupt", stack->path, plane);
      continue;
    }
    for (int64_t y = w.top; y < w.top + w.rows; y += rows) {
      char *to = airy_view_row(view, z, y);
      TRY(airy_file_read_at(r->fd, stack->path, airy_stack_offset(stack, volume, z, y, w.left),
                            rows * w.columns * w.value_bytes, to, err));
      airy_elements_to_native(stored, to, rows * w.columns);
    }
  }
  uint16_t *values = view->buf.handle;
  for (int64_t i = 0, count = stack->biased ? airy_voxels(box->size) : 0; i < count; i++)
    values[i] ^= 0x8000;
done:
  return rc;
}

static int check_finite(const airy_stack *stack, int64_t volume, const airy_view *view,
                        airy_err *err) {
  int64_t count = view->box.size[AXIS_X];
  AIRY_EACH_ROW(view->box, z, y) {
    const float *floats = (const float *)airy_view_row(view, z, y);
    const double *doubles = (const double *)floats;
    int bad = view->type == AIRY_F64; // only floats are worth a first look in vectors
    for (int64_t x = 0; view->type == AIRY_F32 && x < count; x++) bad |= !isfinite(floats[x]);
    for (int64_t x = 0; bad && x < count; x++) {
      double value = view->type == AIRY_F32 ? floats[x] : doubles[x];
      if (!isfinite(value))
        return FAILURE(AIRY_EINPUT,
                       "%s has %s at t=%" PRId64 " c=%" PRId64 " z=%" PRId64 " y=%" PRId64
                       " x=%" PRId64 ", expected finite values",
                       stack->path, isnan(value) ? "NaN" : "an infinite value",
                       volume / stack->channels, volume % stack->channels, z, y,
                       view->box.at[AXIS_X] + x);
    }
  }
  return AIRY_OK;
}

int airy_stack_read(airy_stack_reader *reader, const airy_stack *stack, int64_t volume,
                    airy_box box, void *room, airy_view *view, airy_err *err) {
  int rc = AIRY_OK;
  if (!stack->memory && reader->stack != stack) TRY(open_file(reader, stack, err));
  *view = airy_view_packed((airy_buf){room}, box, stack->form.type);
  if (stack->memory || reader->map) {
    airy_view whole = airy_stack_view(stack, stack->memory ? stack->memory : reader->map, volume);
    *view = airy_view_part(&whole, box);
  } else if (stack->storage == AIRY_IN_HDF5) {
    airy_h5_host host = airy_h5_enter();
    rc = read_h5(reader, volume, view, err);
    airy_h5_leave(host);
  } else {
    rc = read_planes(reader, volume, view, err);
  }
  if (!rc && view->type >= AIRY_F32 && !stack->trusted) rc = check_finite(stack, volume, view, err);
done:
  return rc;
}
