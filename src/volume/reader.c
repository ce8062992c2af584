// Reads boxes of a stack, on any thread.
#include <inttypes.h>
#include <math.h>
#include <sys/mman.h>

#include "io/mapping.h"
#include "volume/chunk_cache.h"

int64_t airy_stack_offset(const airy_stack *stack, int64_t volume, int64_t z, int64_t y,
                          int64_t x) {
  const airy_form *form = &stack->form;
  int64_t plane = stack->offset + volume / stack->channels * stack->step[0] +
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
  return stack->storage == AIRY_IN_PLANES && stack->step[2] >= 0 &&
         (bytes == 1 || stack->big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)) &&
         (stack->offset | stack->step[0] | stack->step[1] | stack->step[2]) % bytes == 0;
}

void airy_stack_reader_close(airy_stack_reader *reader) {
  if (reader->map) munmap(reader->map, reader->array.file_bytes);
  airy_array_reader_close(&reader->array);
  *reader = (airy_stack_reader){.maps = reader->maps};
}

// The byte after the last of plain planes, which may run backwards.
static int64_t end_of_planes(const airy_stack *stack) {
  const int64_t counts[] = {stack->times, stack->channels, stack->form.size[AXIS_Z]};
  int64_t end = stack->offset + airy_form_bytes(&stack->form) / counts[2];
  for (int a = 0; a < 3; a++) end += airy_max((counts[a] - 1) * stack->step[a], 0);
  return end;
}

static int turn_to(airy_stack_reader *r, const airy_stack *stack, airy_err *err) {
  int rc = AIRY_OK;
  airy_stack_reader_close(r);
  if (r->maps && airy_stack_can_map(stack)) {
    TRY(airy_array_reader_open(&r->array, stack->path, err));
    if (end_of_planes(stack) <= r->array.file_bytes)
      r->map = airy_mapping_open(r->array.fd, r->array.file_bytes);
  }
  r->stack = stack;
done:
  return rc;
}

// Our own files have plain planes, and were never opened as arrays.
static int read_planes(airy_array_reader *reader, const airy_stack *stack, int64_t volume,
                       airy_box box, void *values, airy_err *err) {
  airy_stored_array planes = {.path = stack->path,
                              .type = airy_sample_element(stack->form.type),
                              .rank = 3,
                              .offset = airy_stack_offset(stack, volume, 0, 0, 0)};
  airy_array_box part = {0};
  for (int a = 0; a < 3; a++) {
    planes.shape[a] = stack->form.size[a];
    part.at[a] = box.at[a];
    part.size[a] = box.size[a];
  }
  airy_array_pack(&planes);
  planes.stride[AXIS_Z] = stack->step[2];
  planes.type.big_endian = stack->big_endian;
  return airy_array_read(reader, &planes, &part, values, err);
}

int airy_stack_read_array(airy_array_reader *reader, const airy_stack *stack, int64_t volume,
                          airy_box box, void *values, airy_err *err) {
  const int64_t first[] = {volume / stack->channels, volume % stack->channels, box.at[AXIS_Z],
                           box.at[AXIS_Y], box.at[AXIS_X]};
  airy_array_box part = {.size = {1, 1, 1, 1, 1}};
  for (int a = 0; a < 5; a++) {
    int axis = stack->axis_of[a];
    if (axis < 0) continue;
    part.at[axis] = first[a];
    if (a >= 2) part.size[axis] = box.size[a - 2];
  }
  return airy_array_read(reader, stack->array, &part, values, err);
}

static bool are_finite(const float *values, int64_t count) {
  int bad = false;
  for (int64_t x = 0; x < count; x++) bad |= !isfinite(values[x]);
  return !bad;
}

static int check_finite(const airy_stack *stack, int64_t volume, const airy_view *view,
                        airy_err *err) {
  int64_t count = view->box.size[AXIS_X];
  AIRY_EACH_ROW(view->box, z, y) {
    const float *floats = (const float *)airy_view_row(view, z, y);
    const double *doubles = (const double *)floats;
    if (view->type == AIRY_F32 && are_finite(floats, count)) continue; // a first look, in vectors
    for (int64_t x = 0; x < count; x++) {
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

// The box's planes come from one file, or each from its own.
static int read_files(airy_stack_reader *reader, const airy_stack *stack, int64_t volume,
                      const airy_view *to, airy_err *err) {
  int rc = AIRY_OK;
  const int64_t *counts = stack->file_counts, depth = stack->files->form.size[AXIS_Z];
  const int64_t t = volume / stack->channels, c = volume % stack->channels;
  const airy_stack *first = stack->files + (t % counts[0] * counts[1] + c % counts[1]) * counts[2];
  const int64_t own = t / counts[0] * first->channels + c / counts[1];
  airy_box box = to->box;
  if (depth == 1) box.size[AXIS_Z] = 1;
  reader->maps = false; // each file is read too briefly to repay that
  for (int64_t z = box.at[AXIS_Z]; z < airy_box_end(&to->box, AXIS_Z); z += box.size[AXIS_Z]) {
    airy_view found;
    char *room = airy_view_row(to, z, box.at[AXIS_Y]);
    box.at[AXIS_Z] = z % depth;
    TRY(airy_stack_read(reader, first + z / depth, own, box, room, &found, err));
    airy_view packed = airy_view_packed((airy_buf){room}, box, to->type);
    if (found.buf.handle != room) airy_view_copy(&found, &packed);
  }
done:
  return rc;
}

int airy_stack_read(airy_stack_reader *reader, const airy_stack *stack, int64_t volume,
                    airy_box box, void *room, airy_view *view, airy_err *err) {
  int rc = AIRY_OK;
  *view = airy_view_packed((airy_buf){room}, box, stack->form.type);
  if (stack->files) return read_files(reader, stack, volume, view, err);
  if (!stack->memory && reader->stack != stack) TRY(turn_to(reader, stack, err));
  if (stack->memory || reader->map) {
    airy_view whole = airy_stack_view(stack, stack->memory ? stack->memory : reader->map, volume);
    *view = airy_view_part(&whole, box);
  } else if (!airy_voxels(box.size)) {
    goto done;
  } else if (stack->cache) {
    TRY(airy_chunk_cache_read(&reader->array, stack, volume, view, err));
  } else if (stack->storage == AIRY_IN_ARRAY) {
    TRY(airy_stack_read_array(&reader->array, stack, volume, box, room, err));
  } else {
    TRY(read_planes(&reader->array, stack, volume, box, room, err));
  }
  if (airy_sample_is_float(view->type) && !stack->trusted)
    rc = check_finite(stack, volume, view, err);
done:
  return rc;
}
