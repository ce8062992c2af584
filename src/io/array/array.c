#include "io/array/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "io/array/gzip.h"
#include "io/array/strided.h"
#include "io/file.h"

_Static_assert((int)AIRY_ARRAY_MOST_AXES <= AIRY_STRIDED_MOST_AXES, "too many axes");

static void close_file(airy_array_reader *reader) {
  if (reader->path) close(reader->fd);
  reader->path = NULL;
}

int airy_array_reader_open(airy_array_reader *reader, const char *path, airy_err *err) {
  if (reader->path == path) return AIRY_OK;
  close_file(reader);
  int rc = airy_file_open(path, &reader->fd, &reader->file_bytes, err);
  if (!rc) reader->path = path;
  return rc;
}

void airy_array_reader_close(airy_array_reader *reader) {
  close_file(reader);
  airy_frame_reader_clear(&reader->frames);
  if (reader->state) reader->format->free_state(reader->state);
  *reader = (airy_array_reader){0};
}

static int read_strided(airy_array_reader *reader, const airy_stored_array *array,
                        const airy_array_box *box, void *values, airy_err *err) {
  int rc;
  if (!array->memory) TRY(airy_array_reader_open(reader, array->path, err));
  airy_strided from = {.fd = reader->fd,
                       .path = array->path,
                       .memory = array->memory,
                       .offset = array->offset,
                       .value_bytes = array->type.bytes,
                       .rank = array->rank};
  for (int axis = 0; axis < array->rank; axis++) {
    from.offset += box->at[axis] * array->stride[axis];
    from.size[axis] = box->size[axis];
    from.stride[axis] = array->stride[axis];
  }
  TRY(airy_strided_read(&from, values, err));
  airy_elements_to_native(array->type, values, airy_array_count(box->size, array->rank));
done:
  return rc;
}

// To the frame's end, where its checksum is checked.
static int read_streamed(airy_array_reader *reader, const airy_frame *frame,
                         const airy_frame_window *w, char *values, airy_err *err) {
  int rc;
  airy_cpu_level level;
  int64_t size = frame->type.bytes;
  char *room = malloc(frame->columns * size);
  HAVE_MEMORY(room);
  TRY(airy_machine_cpu_level(&level, err));
  TRY(airy_frame_start_in(&reader->frames, frame, reader->fd, level, err));
  for (int64_t y = 0; y < frame->rows; y++) {
    const void *row;
    TRY(airy_frame_read(&reader->frames, frame->columns, room, &row, err));
    if (y >= w->top && y < w->top + w->rows)
      memcpy(values + (y - w->top) * w->columns * size, (const char *)row + w->left * size,
             w->columns * size);
  }
done:
  free(room);
  return rc;
}

static int read_window(airy_array_reader *reader, const airy_frame *frame,
                       const airy_frame_window *w, char *values, airy_err *err) {
  int rc = airy_array_reader_open(reader, frame->path, err);
  if (rc) return rc;
  if (frame->storage == AIRY_STORED_BY_LIBRARY)
    return frame->decode(reader->fd, frame, w, values)
               ? AIRY_OK
               : FAILURE(AIRY_EINPUT, "%s: plane %" PRId64 " is corrupt", frame->path,
                         frame->index);
  if (frame->storage != AIRY_STORED_PLAIN || *frame->md5.text)
    return read_streamed(reader, frame, w, values, err);
  airy_stored_array plane = {.path = frame->path,
                             .type = frame->type,
                             .rank = 2,
                             .shape = {frame->rows, frame->columns},
                             .offset = frame->offset};
  airy_array_pack(&plane);
  airy_array_box box = {.at = {w->top, w->left}, .size = {w->rows, w->columns}};
  return read_strided(reader, &plane, &box, values, err);
}

static int read_frames(airy_array_reader *reader, const airy_stored_array *array,
                       const airy_array_box *box, char *values, airy_err *err) {
  int rc = AIRY_OK, row = array->rank - 2;
  airy_frame_window window = {.top = box->at[row],
                              .left = box->at[row + 1],
                              .rows = box->size[row],
                              .columns = box->size[row + 1]};
  int64_t bytes = window.rows * window.columns * array->type.bytes;
  for (int64_t i = 0, planes = airy_array_count(box->size, row); i < planes; i++) {
    int64_t plane = 0, later = planes;
    for (int axis = 0; axis < row; axis++) {
      later /= box->size[axis];
      plane = plane * array->shape[axis] + box->at[axis] + i / later % box->size[axis];
    }
    TRY(read_window(reader, &array->frames[plane], &window, values + i * bytes, err));
  }
done:
  return rc;
}

static void remove_bias(uint16_t *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] ^= 0x8000;
}

int airy_array_read(airy_array_reader *reader, const airy_stored_array *array,
                    const airy_array_box *box, void *values, airy_err *err) {
  int rc = AIRY_OK;
  switch (array->layout) {
    case AIRY_ARRAY_STRIDED: TRY(read_strided(reader, array, box, values, err)); break;
    case AIRY_ARRAY_FRAMES: TRY(read_frames(reader, array, box, values, err)); break;
    case AIRY_ARRAY_CHUNKS:
      reader->format = array->format;
      TRY(array->format->read(&reader->state, array, box, values, err));
  }
  if (array->biased) remove_bias(values, airy_array_count(box->size, array->rank));
done:
  return rc;
}

int airy_array_read_doubles(airy_array_reader *reader, const airy_stored_array *array,
                            const airy_array_box *box, double *values, airy_err *err) {
  int64_t count = airy_array_count(box->size, array->rank);
  char *stored = (char *)(values + count) - count * array->type.bytes;
  int rc = airy_array_read(reader, array, box, stored, err);
  if (!rc) airy_elements_to_doubles(array->type, stored, count, values);
  return rc;
}

// For a format that only lists frames: they are the planes.
static int open_as_frames(airy_array_source source, airy_pool *pool, airy_stored_array *array,
                          airy_err *err) {
  int rc;
  airy_frame_list list = {0};
  source.list = &list;
  TRY(array->format->list(&source, err));
  NEED(list.count, AIRY_EINPUT, "%s holds no frames", source.path);
  if (list.count > 1) array->shape[array->rank++] = list.count;
  array->shape[array->rank++] = list.at->rows;
  array->shape[array->rank++] = list.at->columns;
  rc = airy_array_take_frames(array, list.at, pool, err);
done:
  free(list.at);
  return rc;
}

static int check_length(const airy_stored_array *array, int64_t file_bytes, airy_err *err) {
  int64_t forward[AIRY_ARRAY_MOST_AXES];
  for (int axis = 0; axis < array->rank; axis++) forward[axis] = airy_max(array->stride[axis], 0);
  int64_t needed = airy_array_span(array->rank, array->shape, forward, array->type.bytes);
  if (array->offset >= 0 && needed <= file_bytes - array->offset) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "%s is truncated: it has %" PRId64 " bytes of values, expected %" PRId64,
                 array->path, file_bytes - array->offset, needed);
}

static int refuse_unzipped(const char *path, airy_err *err) {
  return FAILURE(AIRY_EINPUT,
                 "%s unzips to over %s with the inputs before it, which is all that may be held; "
                 "unzip it first",
                 path, airy_text_bytes(AIRY_MOST_UNZIPPED_BYTES).text);
}

// Replaces the source's file with an unzipped copy.
static int unzip(airy_array_source *source, airy_err *err) {
  int rc;
  bool whole;
  close(source->fd);
  TRY(airy_gzip_open(source->path, AIRY_MOST_UNZIPPED_BYTES + 1, INT64_MAX, &source->fd,
                     &source->bytes, &whole, err));
  if (source->bytes > AIRY_MOST_UNZIPPED_BYTES) TRY(refuse_unzipped(source->path, err));
  NEED(whole, AIRY_EINPUT, "%s is truncated or corrupt: it does not unzip", source->path);
done:
  return rc;
}

// Makes the array one in memory. Takes over the descriptor of its unzipped copy.
static int hold(airy_array_source *source, airy_pool *pool, airy_stored_array *array,
                airy_err *err) {
  int rc = AIRY_OK;
  airy_array_reader reader = {.path = array->path, .fd = source->fd};
  airy_array_box all = {0};
  airy_stored_array held = {.format = array->format,
                            .path = array->path,
                            .type = {.kind = array->type.kind, .bytes = array->type.bytes},
                            .rank = array->rank};
  int64_t bytes = airy_times(airy_array_count(array->shape, array->rank), held.type.bytes);
  char *values;
  source->fd = -1;
  if (pool->bytes + bytes > AIRY_MOST_UNZIPPED_BYTES) TRY(refuse_unzipped(array->path, err));
  ALLOC(pool, values, bytes);
  memcpy(all.size, array->shape, sizeof all.size);
  if (bytes) TRY(airy_array_read(&reader, array, &all, values, err));
  memcpy(held.shape, array->shape, sizeof held.shape);
  held.memory = values;
  airy_array_pack(&held);
  *array = held;
done:
  airy_array_reader_close(&reader);
  return rc;
}

int airy_array_open(const char *name, airy_array_choice choice, airy_pool *pool,
                    airy_stored_array *array, airy_err *err) {
  int rc;
  char head[AIRY_ARRAY_HEAD_BYTES + 1];
  bool gzipped = false;
  airy_array_source source = {.given = choice.given,
                              .fd = -1,
                              .default_dataset = choice.default_dataset,
                              .takes_wide_numbers = choice.takes_wide_numbers};
  *array = (airy_stored_array){.sparse = choice.sparse};
  if (choice.given) {
    PRINT(pool, source.path, "%s", name);
  } else {
    TRY(airy_array_split_name(name, pool, &source.path, &source.dataset, err));
    TRY(airy_file_open(source.path, &source.fd, &source.bytes, err));
    gzipped = airy_gzip_claimed_bytes(source.fd, source.bytes) >= 0;
    if (gzipped) TRY(unzip(&source, err));
  }
  array->path = source.path;
  TRY(airy_array_source_recognise(&source, head, &array->format, err));
  // An HDF5 file's user block may look like any other format.
  if (!choice.given && airy_hdf5_format.recognise(&source)) array->format = &airy_hdf5_format;
  TRY(airy_array_check_dataset(array->format, source.path, source.dataset, err));
  if (!array->format) {
    rc = airy_array_refuse_unknown(source.path, err);
    goto done;
  }
  if (array->format == &airy_tiff_format && choice.open_tiff)
    TRY(choice.open_tiff(choice.self, &source, pool, array, err));
  else if (array->format->open)
    TRY(array->format->open(&source, pool, array, err));
  else
    TRY(open_as_frames(source, pool, array, err));
  if (array->layout == AIRY_ARRAY_STRIDED && !array->memory)
    TRY(check_length(array, source.bytes, err));
  if (gzipped) rc = hold(&source, pool, array, err);
done:
  if (source.fd >= 0) close(source.fd);
  return rc;
}
