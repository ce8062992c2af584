// A dataset of an HDF5 file. The folder io/array/h5 finds its frames and unpacks its chunks.
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/array/format.h"
#include "io/array/h5/chunks.h"
#include "io/array/h5/datasets.h"
#include "io/array/h5/virtual.h"
#include "io/file.h"

static bool recognise(const airy_array_source *source) { return airy_h5_is_hdf5(source->path); }

static int add_linked(airy_stored_array *array, const char *path, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  airy_linked_file *file;
  if (airy_file_same(path, array->path)) goto done;
  ALLOC(pool, file, 1);
  PRINT(pool, file->path, "%s", path);
  file->next = array->linked;
  array->linked = file;
done:
  return rc;
}

// HDF5 would fill in silently for a frame that no source holds.
static int check_virtual(const airy_h5_stack *stack, hid_t file, airy_pool *pool,
                         airy_stored_array *array, airy_err *err) {
  int rc;
  airy_frames found = {0};
  bool addressed = true;
  TRY(airy_h5_list_dataset(&found, file, array->dataset, &found.list, err));
  for (const airy_linked_file *source = found.linked; source; source = source->next)
    TRY(add_linked(array, source->path, pool, err));
  for (const airy_frame *f = found.list.at; f < found.list.at + found.list.count; f++) {
    NEED(f->fault != AIRY_FRAME_UNWRITTEN || array->sparse, AIRY_EINPUT,
         "%s was never written; --sparse takes it as zeros, or as the fill value",
         airy_frame_name(f).text);
    addressed &= !f->fault && !f->needs_fetch && airy_frames_are_alike(f, &stack->like);
  }
  for (int axis = 0; axis < array->rank; axis++)
    array->grain[axis] = axis < array->rank - 2 ? 1 : array->shape[axis];
  array->chunk_bytes = found.chunk_bytes / 2;
  if (!addressed || !found.list.count) goto done;
  // Whole frames are read straight from their sources, without HDF5's lock.
  airy_frame last = {0}, kept = {0};
  for (airy_frame *f = found.list.at; f < found.list.at + found.list.count; f++) {
    if (f->dataset != last.dataset) {
      last = *f;
      PRINT(pool, kept.path, "%s", f->path);
      PRINT(pool, kept.dataset, "%s", f->dataset);
    }
    f->path = kept.path;
    f->dataset = kept.dataset;
  }
  memset(array->grain, 0, sizeof array->grain);
  rc = airy_array_take_frames(array, found.list.at, pool, err);
done:
  free(found.list.at);
  airy_pool_free(&found.pool);
  return rc;
}

static int open_dataset(const airy_array_source *source, airy_h5_stack *stack, airy_pool *pool,
                        airy_stored_array *array, airy_err *err) {
  int rc;
  hid_t file;
  const char *path = source->path;
  PRINT(pool, array->dataset, "%s", source->dataset ? source->dataset : source->default_dataset);
  const char *name = array->dataset;
  TRY(airy_h5_open(path, &stack->scope, &file, err));
  NEED(airy_h5_has(file, name), AIRY_EINPUT, "%s has no dataset %s; name one as %s:/NAME", path,
       name, path);
  TRY(airy_h5_dataset_open(pool, file, name, source->takes_wide_numbers, stack, err));
  NEED(stack->rank <= AIRY_ARRAY_MOST_AXES, AIRY_EINPUT, "%s: %s has %d axes, expected 2 to %d",
       path, name, stack->rank, AIRY_ARRAY_MOST_AXES);
  array->type = stack->like.type;
  array->rank = stack->rank;
  array->layout = AIRY_ARRAY_CHUNKS;
  for (int axis = 0; axis < stack->rank; axis++)
    array->shape[axis] = (int64_t)(stack->shape[axis] & INT64_MAX);
  int precision = (int)H5Tget_precision(airy_h5_keep(&stack->scope, H5Dget_type(stack->dataset)));
  array->odd_type =
      stack->converted && (array->type.kind == AIRY_FLOAT || precision <= 4 * array->type.bytes);
  if (H5Pget_layout(stack->layout) == H5D_VIRTUAL)
    return check_virtual(stack, file, pool, array, err);
  if (H5Pget_external_count(stack->layout) <= 0)
    TRY(airy_h5_check_written(file, name, stack->dataset,
                              array->sparse ? AIRY_GAPS_TAKEN : AIRY_GAPS_OFFERED, err));
  TRY(add_linked(array, stack->like.path, pool, err));
  haddr_t address = H5Dget_offset(stack->dataset);
  if (address != HADDR_UNDEF && H5Dget_storage_size(stack->dataset) && !array->linked &&
      !stack->converted) {
    array->layout = AIRY_ARRAY_STRIDED;
    array->offset = (int64_t)address;
    airy_array_pack(array);
    goto done;
  }
  for (int axis = 0; axis < array->rank; axis++)
    array->grain[axis] = airy_max((int64_t)stack->chunk[axis], 1);
  array->chunk_bytes = airy_times(airy_array_count(array->grain, array->rank), array->type.bytes);
done:
  return rc;
}

static int open_array(const airy_array_source *source, airy_pool *pool, airy_stored_array *array,
                      airy_err *err) {
  airy_h5_stack stack = {0};
  airy_h5_host host = airy_h5_enter();
  int rc = open_dataset(source, &stack, pool, array, err);
  airy_h5_release(&stack.scope);
  airy_h5_leave(host);
  return rc;
}

// What one thread has open.
typedef struct {
  airy_pool pool;
  airy_h5_stack stack;
  hid_t type; // in which HDF5 gives the values; 0 until all is open
  airy_cpu_level level;
  airy_frame_reader frames;
} reader;

static int open_reader(reader *r, const airy_stored_array *array, airy_err *err) {
  int rc;
  hid_t file;
  airy_h5_stack *stack = &r->stack;
  airy_h5_release(&stack->scope);
  TRY(airy_machine_cpu_level(&r->level, err));
  TRY(airy_h5_open(array->path, &stack->scope, &file, err));
  TRY(airy_h5_dataset_open(&r->pool, file, array->dataset, true, stack, err));
  airy_element type = stack->like.type;
  NEED(stack->rank == array->rank && type.kind == array->type.kind &&
           type.bytes == array->type.bytes && type.big_endian == array->type.big_endian,
       AIRY_EINPUT, "%s changed while it was being read", array->path);
  r->type = airy_h5_stack_type(stack);
done:
  return rc;
}

// Only the reading of a chunk's stored bytes takes HDF5's lock, so threads unpack side by side.
static bool unpack_chunks(reader *r, const airy_h5_box *box) {
  bool ok = true;
  for (int64_t i = 0, count = airy_h5_chunks_count(&r->stack, box); ok && i < count; i++) {
    airy_h5_chunk chunk;
    airy_h5_host host = airy_h5_enter();
    ok = airy_h5_chunk_read(&r->stack, box, i, &chunk);
    airy_h5_leave(host);
    ok = ok && airy_h5_chunk_unpack(&r->stack, &chunk, box, r->level, &r->frames);
    free(chunk.stored);
  }
  return ok;
}

static int read_box(void **state, const airy_stored_array *array, const airy_array_box *box,
                    void *values, airy_err *err) {
  int rc = AIRY_OK;
  if (!*state) *state = calloc(1, sizeof(reader));
  reader *r = *state;
  HAVE_MEMORY(r);
  int64_t count = airy_array_count(box->size, array->rank);
  if (!r->type) {
    airy_h5_host host = airy_h5_enter();
    rc = open_reader(r, array, err);
    airy_h5_leave(host);
    TRY(rc);
  }
  // HDF5 reads parts of plain chunks, and has the last word on those that we cannot unpack.
  bool packed = r->stack.packing != AIRY_STORED_HDF5 && r->stack.packing != AIRY_STORED_PLAIN;
  if (!packed ||
      !unpack_chunks(r, &(airy_h5_box){.at = box->at, .size = box->size, .values = values})) {
    if (array->sparse) memset(values, 0, count * array->type.bytes);
    airy_h5_host host = airy_h5_enter();
    rc = airy_h5_read_box(r->stack.dataset, r->type, box->at, box->size, values, err);
    airy_h5_leave(host);
  }
  airy_elements_to_native(array->type, values, count);
done:
  return rc;
}

static void free_reader(void *state) {
  reader *r = state;
  airy_h5_host host = airy_h5_enter();
  airy_h5_release(&r->stack.scope);
  airy_h5_leave(host);
  airy_frame_reader_clear(&r->frames);
  airy_pool_free(&r->pool);
  free(r);
}

const airy_array_format airy_hdf5_format = {.name = "HDF5",
                                            .recognise = recognise,
                                            .open = open_array,
                                            .list_datasets = airy_h5_list_frames,
                                            .read = read_box,
                                            .free_state = free_reader};
