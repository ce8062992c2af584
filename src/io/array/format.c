#include "io/array/format.h"

#include <string.h>

#include "core/base.h"
#include "io/file.h"

enum { MOST_HEADER_BYTES = 1 << 20 };

int64_t airy_array_count(const int64_t *shape, int axes) {
  int64_t count = 1;
  for (int axis = 0; axis < axes; axis++) count = airy_times(count, shape[axis]);
  return count;
}

int64_t airy_array_span(int rank, const int64_t *shape, const int64_t *stride, int value_bytes) {
  if (!airy_array_count(shape, rank)) return 0;
  int64_t bytes = value_bytes;
  for (int axis = 0; axis < rank; axis++) bytes += airy_times(shape[axis] - 1, stride[axis]);
  return bytes;
}

void airy_array_pack(airy_stored_array *array) {
  int64_t bytes = array->type.bytes;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    array->stride[axis] = bytes;
    bytes = airy_times(bytes, array->shape[axis]);
  }
}

static int add_frame(const airy_array_source *source, airy_frame frame, airy_err *err) {
  frame.path = source->path;
  frame.index = source->list->count;
  if (!frame.memory && frame.bytes > source->bytes - frame.offset)
    frame.fault = AIRY_FRAME_TRUNCATED;
  return airy_frame_list_add(source->list, frame, err);
}

int airy_array_source_add(const airy_array_source *source, airy_frame frame, int64_t count,
                          airy_err *err) {
  int rc;
  int64_t present = airy_max(source->bytes - frame.offset, 0) / airy_max(frame.bytes, 1);
  TRY(airy_frames_check_claim(source->path, count, present, err));
  for (int64_t i = 0; i < count; i++) {
    TRY(add_frame(source, frame, err));
    if (i < present) frame.offset += frame.bytes;
  }
done:
  return rc;
}

int airy_array_source_header(const airy_array_source *source, int64_t offset,
                             const char *const *marks, airy_pool *pool, char **text, int64_t *end,
                             airy_err *err) {
  int rc = AIRY_OK;
  char *found = NULL;
  int64_t left = airy_min(source->bytes - offset, MOST_HEADER_BYTES);
  *text = NULL;
  for (int64_t most = 4096, bytes = 0; !found && bytes < left; most *= 16) {
    bytes = airy_min(most, left);
    ALLOC(pool, *text, bytes + 1);
    TRY(airy_file_read_at(source->fd, source->path, offset, bytes, *text, err));
    for (const char *const *mark = marks; *mark; mark++) {
      char *at = memmem(*text, found ? found - *text : bytes, *mark, strlen(*mark));
      if (at) {
        found = at;
        *end = offset + (at - *text) + (int64_t)strlen(*mark);
      }
    }
  }
  if (!found) {
    *text = NULL;
    goto done;
  }
  *found = 0;
  for (char *c = *text; c < found; c++)
    if (!*c) *c = ' ';
done:
  return rc;
}

// Of a strided array, with the last axis of the planes counting fastest.
static int64_t plane_offset(const airy_stored_array *array, int64_t plane) {
  int64_t offset = array->offset;
  for (int axis = array->rank - 3; axis >= 0; axis--) {
    int64_t index = plane % array->shape[axis], stride = array->stride[axis];
    offset += stride < 0 ? index * stride : airy_times(index, stride);
    plane /= array->shape[axis];
  }
  return offset;
}

// The whole frames of a truncated file are still of use.
static int list_planes(const airy_array_source *source, const airy_stored_array *array,
                       airy_err *err) {
  int rc, row = array->rank - 2, size = array->type.bytes;
  NEED(row >= 0, AIRY_EINPUT, "%s has %d axes, expected rows and columns at least", source->path,
       array->rank);
  const int64_t *shape = array->shape + row, *stride = array->stride + row;
  int64_t count = airy_array_count(array->shape, row);
  bool packed = stride[1] == size && stride[0] == airy_times(shape[1], size);
  airy_frame frame = {
      .rows = shape[0], .columns = shape[1], .type = array->type, .stride = {stride[0], stride[1]}};
  int64_t unpacked = airy_times(airy_array_count(shape, 2), size);
  frame.bytes = array->memory ? unpacked : airy_array_span(2, shape, stride, size);
  if (!array->memory)
    TRY(airy_frames_check_claim(source->path, count, source->bytes / airy_max(unpacked, 1), err));
  for (int64_t plane = 0; plane < count; plane++) {
    if (array->memory)
      frame.memory = array->memory + plane_offset(array, plane);
    else
      frame.offset = plane_offset(array, plane);
    bool aligned = (uintptr_t)frame.memory % size == 0; // plain memory is used where it lies
    frame.storage = packed && aligned ? AIRY_STORED_PLAIN : AIRY_STORED_STRIDED;
    TRY(add_frame(source, frame, err));
  }
done:
  return rc;
}

int airy_array_source_list(const airy_array_source *source, const airy_array_format *format,
                           airy_err *err) {
  if (format->list) return format->list(source, err);
  airy_pool pool = {0};
  airy_stored_array array = {.path = source->path};
  int rc = format->open(source, &pool, &array, err);
  if (!rc) rc = list_planes(source, &array, err);
  airy_pool_free(&pool);
  return rc;
}

// Sets the strides that the first frames suggest. True if all the frames bear them out.
static bool find_strides(airy_stored_array *array, const airy_frame *frames, int64_t count) {
  airy_array_pack(array);
  array->offset = frames->offset;
  for (int axis = 0; axis < array->rank - 2; axis++) {
    int64_t next = airy_array_count(array->shape + axis + 1, array->rank - 3 - axis);
    array->stride[axis] = array->shape[axis] > 1 ? frames[next].offset - frames->offset : 0;
  }
  for (int64_t i = 0; i < count; i++)
    if (frames[i].storage != AIRY_STORED_PLAIN || *frames[i].md5.text ||
        frames[i].type.big_endian != frames->type.big_endian ||
        frames[i].offset != plane_offset(array, i) || strcmp(frames[i].path, array->path) != 0)
      return false;
  return true;
}

int airy_array_take_frames(airy_stored_array *array, const airy_frame *frames, airy_pool *pool,
                           airy_err *err) {
  int rc = AIRY_OK, row = array->rank - 2;
  int64_t count = airy_array_count(array->shape, row);
  bool plain = true;
  for (const airy_frame *f = frames; f < frames + count; f++) {
    if (f->fault) TRY(airy_frame_refuse(f, f->fault, err));
    NEED(airy_frames_are_alike(f, frames), AIRY_EINPUT,
         "%s differs from the first in its size or type", airy_frame_name(f).text);
    plain &= f->storage == AIRY_STORED_PLAIN;
  }
  array->type = frames->type;
  array->layout = AIRY_ARRAY_STRIDED;
  if (find_strides(array, frames, count)) goto done;
  array->layout = AIRY_ARRAY_FRAMES;
  COPY(pool, array->frames, frames, count);
  if (plain) goto done;
  for (int axis = 0; axis < array->rank; axis++)
    array->grain[axis] = axis < row ? 1 : array->shape[axis];
done:
  return rc;
}
