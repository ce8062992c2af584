// An array that the library's caller holds.
#include "io/array/format.h"

static bool recognise(const airy_array_source *source) { return source->given; }

static int open_array(const airy_array_source *source, airy_pool *pool, airy_stored_array *array,
                      airy_err *err) {
  (void)pool;
  int rc;
  const airy_array *given = source->given;
  NEED(given->rank <= AIRY_ARRAY_MOST_AXES, AIRY_EINPUT, "%s has %d axes, expected at most %d",
       source->path, given->rank, AIRY_ARRAY_MOST_AXES);
  array->memory = given->data;
  array->type = given->type;
  array->rank = given->rank;
  for (int axis = 0; axis < given->rank; axis++) {
    array->shape[axis] = given->shape[axis];
    array->stride[axis] = given->strides[axis];
  }
done:
  return rc;
}

const airy_array_format airy_memory_format = {.recognise = recognise, .open = open_array};
