#include "run/results.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base.h"
#include "io/hdf5/h5.h"

int airy_results_add(airy_results *results, int64_t input, const char *name, airy_array array,
                     airy_err *err) {
  int rc;
  airy_result *result;
  ALLOC(&results->pool, result, 1);
  result->array = array;
  if (results->numbered)
    PRINT(&results->pool, result->name, "%" PRId64 "/%s", input, name);
  else
    PRINT(&results->pool, result->name, "%s", name);
  if (results->last)
    results->last->next = result;
  else
    results->first = result;
  results->last = result;
done:
  return rc;
}

// A walk through one file.
typedef struct {
  airy_results *results;
  int64_t input;
  const airy_memory_file *file;
  const char *object; // whose attributes are next
  int rc;
  airy_err *err;
} walk;

// The outputs' only compounds are complex numbers, and their only enums are booleans.
static airy_element element_of(hid_t type) {
  airy_element element = {.bytes = (int)H5Tget_size(type)};
  switch (H5Tget_class(type)) {
    case H5T_STRING: return (airy_element){.kind = AIRY_TEXT, .bytes = element.bytes};
    case H5T_COMPOUND: element.kind = AIRY_COMPLEX; break;
    case H5T_FLOAT: element.kind = AIRY_FLOAT; break;
    case H5T_ENUM: element.kind = AIRY_UNSIGNED; break;
    default: element.kind = H5Tget_sign(type) == H5T_SGN_NONE ? AIRY_UNSIGNED : AIRY_SIGNED;
  }
  element.big_endian = H5Tget_order(type) == H5T_ORDER_BE;
  return element;
}

// A packed array without its data. Returns its size in bytes.
static int64_t lay_out(hid_t type, hid_t space, airy_array *array) {
  _Static_assert((int)AIRY_H5_MOST_AXES <= (int)AIRY_MOST_AXES, "a dataset may not fit an array");
  hsize_t shape[H5S_MAX_RANK];
  *array = (airy_array){.type = element_of(type)};
  array->rank = H5Sget_simple_extent_dims(space, shape, NULL);
  int64_t bytes = array->type.bytes;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    array->shape[axis] = (int64_t)shape[axis];
    array->strides[axis] = bytes;
    bytes *= array->shape[axis];
  }
  return bytes;
}

static int check(herr_t status, const char *name, airy_err *err) {
  if (status >= 0) return AIRY_OK;
  return FAILURE(AIRY_ERUN, "the result %s: %s", name, airy_h5_reason().text);
}

// Gives the last result the file's own pages.
static int map_last(const walk *w, int64_t offset, int64_t bytes, airy_err *err) {
  airy_result *result = w->results->last;
  int64_t lead = offset % sysconf(_SC_PAGESIZE);
  char *mapping = mmap(NULL, (size_t)(lead + bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE,
                       w->file->fd, offset - lead);
  if (mapping == MAP_FAILED)
    return FAILURE(AIRY_ERUN, "the result %s: %s", result->name, strerror(errno));
  result->mapping = mapping;
  result->mapped_bytes = (size_t)(lead + bytes);
  result->array.data = mapping + lead;
  return AIRY_OK;
}

static int take_dataset(const walk *w, hid_t dataset, const char *name, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  airy_array array;
  char *data;
  hid_t type = airy_h5_keep(&scope, H5Dget_type(dataset));
  int64_t bytes = lay_out(type, airy_h5_keep(&scope, H5Dget_space(dataset)), &array);
  haddr_t offset = H5Dget_offset(dataset);
  // A mapping keeps the whole file in memory, so only the bulk of a file is worth one.
  if (offset != HADDR_UNDEF && offset % array.type.bytes == 0 &&
      bytes > lseek(w->file->fd, 0, SEEK_END) / 2) {
    TRY(airy_results_add(w->results, w->input, name, array, err));
    rc = map_last(w, (int64_t)offset, bytes, err);
    goto done;
  }
  if (H5Dget_storage_size(dataset)) {
    ALLOC(&w->results->pool, data, bytes);
    TRY(check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data), name, err));
  } else { // it has one value throughout
    hid_t layout = airy_h5_keep(&scope, H5Dget_create_plist(dataset));
    ALLOC(&w->results->pool, data, array.type.bytes);
    if (bytes) TRY(check(H5Pget_fill_value(layout, type, data), name, err));
    memset(array.strides, 0, sizeof array.strides);
  }
  array.data = data;
  rc = airy_results_add(w->results, w->input, name, array, err);
done:
  airy_h5_release(&scope);
  return rc;
}

static int take_attribute(const walk *w, hid_t object, const char *name, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  airy_array array;
  char *data;
  hid_t attribute = airy_h5_keep(&scope, H5Aopen(object, name, H5P_DEFAULT));
  hid_t type = airy_h5_keep(&scope, H5Aget_type(attribute));
  int64_t bytes = lay_out(type, airy_h5_keep(&scope, H5Aget_space(attribute)), &array);
  ALLOC(&w->results->pool, data, bytes);
  TRY(check(H5Aread(attribute, type, data), name, err));
  array.data = data;
  rc = airy_results_add(w->results, w->input, airy_text_print("%s@%s", w->object, name).text, array,
                        err);
done:
  airy_h5_release(&scope);
  return rc;
}

static herr_t visit_attribute(hid_t object, const char *name, const H5A_info_t *info, void *self) {
  (void)info;
  walk *w = self;
  // A job in memory has no use for a fingerprint, and spares itself a true one.
  if (strcmp(name, "airy_fingerprint") != 0) w->rc = take_attribute(w, object, name, w->err);
  return w->rc != AIRY_OK;
}

static herr_t take_attributes(walk *w, hid_t object, const char *name) {
  w->object = name;
  return H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_attribute, w);
}

static herr_t visit_object(hid_t file, const char *name, const H5L_info_t *info, void *self) {
  (void)info;
  walk *w = self;
  hid_t object = H5Oopen(file, name, H5P_DEFAULT);
  if (object < 0) return -1;
  if (H5Iget_type(object) == H5I_DATASET) w->rc = take_dataset(w, object, name, w->err);
  herr_t status = w->rc ? 1 : take_attributes(w, object, name);
  H5Oclose(object);
  return status;
}

int airy_results_take_file(airy_results *results, int64_t input, const airy_memory_file *file,
                           airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  walk w = {.results = results, .input = input, .file = file, .err = err};
  hid_t root;
  TRY(airy_h5_open(file->path, &scope, &root, err));
  herr_t status = H5Lvisit(root, H5_INDEX_NAME, H5_ITER_INC, visit_object, &w);
  if (!status) status = take_attributes(&w, root, "");
  rc = w.rc ? w.rc : check(status, "in memory", err);
done:
  airy_h5_release(&scope);
  return rc;
}

void airy_results_clear(airy_results *results) {
  for (const airy_result *result = results->first; result; result = result->next)
    if (result->mapping) munmap(result->mapping, result->mapped_bytes);
  airy_pool_free(&results->pool);
  *results = (airy_results){0};
}
