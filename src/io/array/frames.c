#include "io/array/frames.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "core/parallel.h"
#include "io/array/gzip.h"
#include "io/array/h5/fetch.h"
#include "io/array/table.h"
#include "io/file.h"

enum { MOST_TRAILER_BYTES = 8192 };

// What a thread makes of one input.
typedef struct {
  const char *path, *dataset;
  const airy_array *given;
  airy_frame_list list;
  bool listed;
  const airy_array_format *format; // NULL if none knows it
  int rc;
  char *problem;
  int64_t joined; // the frames that it gave
} listing;

static int list_open_file(const airy_array_source *open, listing *found, airy_err *err) {
  char head[AIRY_ARRAY_HEAD_BYTES + 1];
  airy_array_source source = *open;
  found->list.count = 0;
  int rc = airy_array_source_recognise(&source, head, &found->format, err);
  if (rc || !found->format || found->format->list_datasets) return rc;
  return airy_array_source_list(&source, found->format, err);
}

// Most hold one frame, which their start and the length in their trailer are enough to show. The
// start also shows a file of no known format, which may be vast.
static bool list_from_gzip_start(airy_array_source source, listing *found) {
  airy_err ignored;
  bool settled = false;
  int64_t claimed = airy_gzip_claimed_bytes(source.fd, source.bytes);
  if (!airy_gzip_open(source.path, INT64_C(4) * AIRY_ARRAY_HEAD_BYTES, INT64_MAX, &source.fd,
                      &source.bytes, &(bool){0}, &ignored)) {
    bool longer = source.bytes < claimed && !ftruncate(source.fd, claimed);
    if (longer) source.bytes = claimed;
    bool listed = !list_open_file(&source, found, &ignored);
    airy_frame *f = found->list.at;
    bool lone = listed && longer && found->list.count == 1 && !f->fault &&
                airy_storage_streams(f->storage) &&
                claimed - f->offset - f->bytes < MOST_TRAILER_BYTES;
    if (lone) {
      f->gzipped = true;
      f->unzipped_bytes = claimed;
    }
    settled = lone || (listed && !found->format);
  }
  if (source.fd >= 0) close(source.fd);
  return settled;
}

static int list_gzipped(airy_array_source source, int64_t room, listing *found, airy_err *err) {
  bool whole;
  if (list_from_gzip_start(source, found)) return AIRY_OK;
  int rc = airy_gzip_open(source.path, INT64_MAX, room, &source.fd, &source.bytes, &whole, err);
  if (!rc) rc = list_open_file(&source, found, err);
  if (source.fd >= 0) close(source.fd);
  for (int64_t i = 0; i < found->list.count; i++) {
    airy_frame *f = &found->list.at[i];
    f->gzipped = true;
    f->needs_fetch = found->list.count > 1;
    if (!whole && !f->fault) f->fault = AIRY_FRAME_CORRUPT; // only the checksum vouches for it
  }
  return rc;
}

static int list_file(listing *found, const char *const *monitor_keys, int64_t room, airy_err *err) {
  airy_array_source source = {.path = found->path,
                              .given = found->given,
                              .fd = -1,
                              .monitor_keys = monitor_keys,
                              .list = &found->list};
  if (found->given) return list_open_file(&source, found, err);
  int rc = airy_file_open(source.path, &source.fd, &source.bytes, err);
  if (rc) return rc;
  rc = airy_gzip_claimed_bytes(source.fd, source.bytes) >= 0
           ? list_gzipped(source, room, found, err)
           : list_open_file(&source, found, err);
  close(source.fd);
  return rc;
}

static int join(airy_frames *frames, const listing *found, airy_err *err) {
  int rc;
  const airy_array_format *format = found->format;
  HAVE_MEMORY(!found->rc || found->problem);
  NEED(!found->rc || (found->rc == AIRY_EINPUT && format && !found->given), found->rc, "%s",
       found->problem);
  TRY(airy_array_check_dataset(format, found->path, found->dataset, err));
  if (format && format->list_datasets)
    return format->list_datasets(frames, found->path, found->dataset, err);
  for (int64_t i = 0; i < found->list.count; i++)
    TRY(airy_frame_list_add(&frames->list, found->list.at[i], err));
  if (format && !found->rc) goto done;
  airy_frame bad = {.path = found->path, .index = found->list.count, .fault = AIRY_FRAME_CORRUPT};
  if (!found->rc) airy_array_refuse_unknown(found->path, err);
  PRINT(&frames->pool, bad.problem, "%s", found->rc ? found->problem : err->text);
  rc = airy_frame_list_add(&frames->list, bad, err);
done:
  return rc;
}

// Every so many inputs.
typedef struct {
  listing *first;
  int64_t stride, room_bytes;
  const char *const *monitor_keys;
} share;

// A file's failure is kept, as it may count as no more than a bad frame.
static int list_one(void *self, int64_t index, int thread, airy_err *err) {
  (void)thread;
  const share *s = self;
  listing *found = &s->first[index * s->stride];
  if (found->listed) return AIRY_OK;
  found->rc = list_file(found, s->monitor_keys, s->room_bytes, err);
  found->listed = true;
  if (found->rc) found->problem = strdup(err->text);
  return AIRY_OK;
}

// Every so many from `first` on, unless they are known already.
static int list_files(const airy_frames *frames, listing *found, int64_t first, int64_t stride,
                      int64_t count, airy_err *err) {
  if (first >= count) return AIRY_OK;
  int threads = (int)airy_clamp(count / stride / 4, 1, frames->threads);
  share s = {.first = found + first,
             .stride = stride,
             .room_bytes = airy_frames_room(frames) / threads,
             .monitor_keys = frames->monitor_keys};
  return airy_parallel_for(threads, airy_div_up(count - first, stride), list_one, &s, err);
}

// A frame as ranks exchange it, with no pointer.
typedef struct {
  airy_frame frame;
  int format; // in airy_array_formats
} lone_frame;

// A file of one sound frame, as scans have by the thousand, is opened by one rank only.
static int share_listings(const airy_frames *frames, airy_lockstep *step, listing *found,
                          int64_t count, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_comm *comm = airy_lockstep_comm(step);
  lone_frame *lone;
  ALLOC(pool, lone, count);
  TRY(list_files(frames, found, airy_comm_rank(comm), airy_comm_size(comm), count, err));
  for (int64_t i = 0; i < count; i++) {
    if (found[i].rc || found[i].given || found[i].list.count != 1 || found[i].list.at->fault)
      continue;
    lone[i].frame = *found[i].list.at;
    lone[i].frame.path = NULL;
    lone[i].frame.decode = NULL;
    while (airy_array_formats[lone[i].format] != found[i].format) lone[i].format++;
  }
  TRY(airy_lockstep_meet(step, AIRY_OK, err));
  airy_comm_or(comm, (uint8_t *)lone, count * (int64_t)sizeof *lone);
  for (int64_t i = 0; i < count; i++) {
    if (found[i].listed || !lone[i].frame.rows) continue;
    found[i].listed = true;
    found[i].format = airy_array_formats[lone[i].format];
    lone[i].frame.path = found[i].path;
    lone[i].frame.decode = found[i].format->decode;
    TRY(airy_frame_list_add(&found[i].list, lone[i].frame, err));
  }
done:
  return rc;
}

// Ranks find a growing file at different lengths, and all keep what the earliest found. The inputs'
// frames end the list.
static int agree_on_counts(airy_frame_list *list, airy_lockstep *step, const listing *found,
                           int64_t count, airy_pool *pool, airy_err *err) {
  int rc;
  double *negated;
  int64_t from = list->count;
  ALLOC(pool, negated, count);
  for (int64_t i = 0; i < count; i++) {
    negated[i] = -(double)found[i].joined;
    from -= found[i].joined;
  }
  TRY(airy_lockstep_meet(step, AIRY_OK, err));
  airy_comm_max_reals(airy_lockstep_comm(step), negated, (int)count);
  list->count = from;
  for (int64_t i = 0; i < count; from += found[i++].joined) {
    int64_t least = (int64_t)-negated[i];
    if (from > list->count)
      memmove(list->at + list->count, list->at + from, least * sizeof *list->at);
    list->count += least;
  }
done:
  return rc;
}

int airy_frames_add(airy_frames *frames, airy_lockstep *step, const char *const *names,
                    const airy_array *const *given, int64_t count, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  listing *found = NULL;
  ALLOC(&pool, found, count);
  for (int64_t i = 0; i < count; i++) {
    found[i].given = given ? given[i] : NULL;
    if (found[i].given)
      PRINT(&frames->pool, found[i].path, "%s", names[i]);
    else
      TRY(airy_array_split_name(names[i], &frames->pool, &found[i].path, &found[i].dataset, err));
  }
  bool has_ranks = airy_comm_size(airy_lockstep_comm(step)) > 1;
  if (has_ranks) TRY(share_listings(frames, step, found, count, &pool, err));
  TRY(list_files(frames, found, 0, 1, count, err));
  for (int64_t i = 0; i < count; i++) {
    int64_t before = frames->list.count;
    TRY(join(frames, &found[i], err));
    found[i].joined = frames->list.count - before;
  }
  if (has_ranks) rc = agree_on_counts(&frames->list, step, found, count, &pool, err);
done:
  if (found)
    for (int64_t i = 0; i < count; i++) {
      free(found[i].list.at);
      free(found[i].problem);
    }
  airy_pool_free(&pool);
  return rc;
}

int64_t airy_frames_fetch_bytes(const airy_frame *frame) {
  if (!frame->needs_fetch || frame->fault) return 0;
  bool as_stored = frame->dataset && frame->storage != AIRY_STORED_HDF5;
  return airy_max(as_stored ? frame->bytes : 0, airy_frame_unpacked_bytes(frame));
}

static void close_open(airy_frames *frames) {
  if (frames->open.gzipped && frames->unzipped_fd >= 0) close(frames->unzipped_fd);
  airy_h5_fetcher_free(frames->fetcher);
  frames->open = (airy_frame){0};
  frames->fetcher = NULL;
}

// A stack is unzipped once, and its frames are read from that copy.
static int fetch_unzipped(airy_frames *frames, airy_frame *frame, void *room, airy_err *err) {
  int rc;
  const void *values;
  airy_frame_reader reader = {0};
  if (!frames->open.path) {
    frames->open = *frame;
    TRY(airy_gzip_open(frame->path, INT64_MAX, airy_frames_room(frames), &frames->unzipped_fd,
                       &(int64_t){0}, &(bool){0}, err));
  }
  rc = airy_frame_start_in(&reader, frame, frames->unzipped_fd, frames->cpu_level, err);
  if (!rc) rc = airy_frame_read(&reader, frame->rows * frame->columns, room, &values, err);
  frame->fault = reader.frame.fault;
  if (frame->fault) rc = AIRY_OK;
  frame->storage = AIRY_STORED_PLAIN;
  frame->type.big_endian = frame->gzipped = false;
  frame->bytes = airy_frame_unpacked_bytes(frame);
done:
  airy_frame_reader_clear(&reader);
  return rc;
}

int airy_frames_fetch(airy_frames *frames, airy_frame *frame, void *room, airy_err *err) {
  if (!frame->needs_fetch || frame->fault) return AIRY_OK;
  if (frame->path != frames->open.path || frame->dataset != frames->open.dataset)
    close_open(frames);
  int rc = (frame->dataset ? airy_h5_fetch_frame : fetch_unzipped)(frames, frame, room, err);
  frame->memory = room;
  frame->needs_fetch = false;
  if (rc) close_open(frames);
  return rc;
}

int airy_frames_visit(airy_frames *frames, const airy_frame *frame, airy_frame_taker *take,
                      void *self, airy_err *err) {
  enum { RUN = 4096 };
  int rc;
  airy_pool pool = {0};
  airy_frame_reader reader = {0};
  airy_frame fetched = *frame;
  double stored[RUN], values[RUN];
  char *room;
  ALLOC(&pool, room, airy_frames_fetch_bytes(frame));
  TRY(airy_frames_fetch(frames, &fetched, room, err));
  TRY(airy_frame_start(&reader, &fetched, frames->cpu_level, err));
  for (int64_t first = 0, pixels = frame->rows * frame->columns; first < pixels; first += RUN) {
    const void *raw;
    int64_t count = airy_min(RUN, pixels - first);
    TRY(airy_frame_read(&reader, count, stored, &raw, err));
    airy_elements_to_doubles(frame->type, raw, count, values);
    take(self, first, count, values);
  }
done:
  airy_frame_reader_clear(&reader);
  airy_pool_free(&pool);
  return rc;
}

void airy_frames_clear(airy_frames *frames) {
  close_open(frames);
  free(frames->list.at);
  free(frames->pixel_masks.at);
  airy_pool_free(&frames->pool);
  *frames = (airy_frames){.cpu_level = frames->cpu_level, .threads = frames->threads};
}
