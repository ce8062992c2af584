#include "io/array/frames.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/base.h"
#include "core/guest.h"
#include "io/array/formats/npy.h"
#include "io/array/frame_formats.h"
#include "io/array/gzip.h"
#include "io/file.h"

enum { MOST_HEADER_BYTES = 1 << 20, MOST_TRAILER_BYTES = 8192, FIT2D_HEADER_BYTES = 1024 };

int airy_frame_list_add(airy_frame_list *list, airy_frame frame, airy_err *err) {
  int rc;
  bool possible = frame.rows > 0 && frame.columns > 0 &&
                  airy_times(frame.rows, frame.columns) <= AIRY_MOST_PIXELS;
  NEED(possible || frame.fault, AIRY_EINPUT,
       "%s has %" PRId64 " by %" PRId64 " pixels, expected 1 to %d in all",
       airy_frame_name(&frame).text, frame.rows, frame.columns, AIRY_MOST_PIXELS);
  if (!possible) frame.rows = frame.columns = 0;
  if (list->count == list->room) {
    airy_frame *longer = realloc(list->at, (2 * list->room + 1) * sizeof *longer);
    HAVE_MEMORY(longer);
    list->at = longer;
    list->room = 2 * list->room + 1;
  }
  list->at[list->count++] = frame;
done:
  return rc;
}

int airy_frames_check_claim(const char *path, int64_t count, int64_t present, airy_err *err) {
  if (count <= present + AIRY_MOST_MISSING_FRAMES) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s claims %" PRId64 " frames, far more than it holds", path, count);
}

int airy_frame_source_add(const airy_frame_source *source, airy_frame frame, int64_t count,
                          airy_err *err) {
  int rc;
  int64_t step = frame.storage == AIRY_STORED_COLUMNS ? 0 : frame.bytes;
  int64_t present = airy_max(source->bytes - frame.offset, 0) / airy_max(frame.bytes, 1);
  if (!step && present) present = source->bytes; // each frame has some of all the values
  TRY(airy_frames_check_claim(source->path, count, present, err));
  frame.path = source->path;
  for (int64_t i = 0; i < count; i++) {
    frame.index = source->list->count;
    if (frame.bytes > source->bytes - frame.offset) frame.fault = AIRY_FRAME_TRUNCATED;
    TRY(airy_frame_list_add(source->list, frame, err));
    if (!frame.fault) frame.offset += step;
  }
done:
  return rc;
}

int airy_frame_source_header(const airy_frame_source *source, int64_t offset,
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
  if (found) *found = 0;
  for (char *c = *text; found && c < found; c++)
    if (!*c) *c = ' ';
  if (!found) *text = NULL;
done:
  return rc;
}

static int list_npy(const airy_frame_source *source, airy_err *err) {
  _Static_assert((int)AIRY_FRAME_HEAD_BYTES >= AIRY_NPY_MOST_HEADER_BYTES, "the head is too short");
  int rc;
  airy_npy npy;
  // The whole frames of a truncated stack are still of use.
  TRY(airy_npy_parse(source->path, source->head, INT64_MAX, &npy, err));
  NEED(npy.rank == 2 || npy.rank == 3, AIRY_EINPUT, "%s has %d axes, expected 2 or 3", source->path,
       npy.rank);
  airy_frame frame = {.rows = npy.shape[npy.rank - 2],
                      .columns = npy.shape[npy.rank - 1],
                      .type = npy.type,
                      .storage = npy.fortran_order ? AIRY_STORED_COLUMNS : AIRY_STORED_PLAIN,
                      .offset = npy.offset,
                      .depth = npy.rank == 3 ? npy.shape[0] : 1};
  frame.bytes = airy_times(airy_times(frame.rows, frame.columns),
                           airy_times(npy.type.bytes, npy.fortran_order ? frame.depth : 1));
  rc = airy_frame_source_add(source, frame, frame.depth, err);
done:
  return rc;
}

static int list_fit2d_mask(const airy_frame_source *source, airy_err *err) {
  int32_t size[2];
  memcpy(size, source->head + 16, sizeof size);
  airy_frame frame = {.rows = size[1],
                      .columns = size[0],
                      .type = {AIRY_UNSIGNED, 1},
                      .storage = AIRY_STORED_FIT2D_BITS,
                      .offset = FIT2D_HEADER_BYTES,
                      .bytes = airy_div_up(size[0], 32) * 4 * size[1]};
  return airy_frame_source_add(source, frame, 1, err);
}

// Zstandard shrinks a blank image about 32,000 times.
enum { MOST_TIFF_RATIO = 1 << 16 };

static int list_tiff(const airy_frame_source *source, airy_err *err) {
  int rc = airy_tiff_list(source, err);
  for (int64_t i = 0; i < source->list->count; i++) {
    airy_frame *page = &source->list->at[i];
    page->in_tiff = true;
    if (!page->fault && airy_frame_unpacked_bytes(page) / MOST_TIFF_RATIO > source->bytes)
      page->fault = AIRY_FRAME_CORRUPT;
  }
  return rc;
}

static int list_by_content(const airy_frame_source *source, bool *known, airy_err *err) {
  const char *head = source->head;
  *known = true;
  if (!memcmp(head, "\x93NUMPY", 6)) return list_npy(source, err);
  if (!memcmp(head, "II*", 4) || !memcmp(head, "II+", 4) || !memcmp(head, "MM\0*", 4) ||
      !memcmp(head, "MM\0+", 4))
    return list_tiff(source, err);
  if (head[0] == 'M' && head[4] == 'A' && head[8] == 'S' && head[12] == 'K')
    return list_fit2d_mask(source, err);
  if (head[strspn(head, " \r\n")] == '{') return airy_edf_list(source, err);
  if (!strncasecmp(head, "###CBF", 6) || strstr(head, "_array_data."))
    return airy_cbf_list(source, err);
  *known = false;
  return AIRY_OK;
}

// What a thread makes of one file.
typedef struct {
  const char *path;
  airy_frame_list list;
  bool listed, known;
  int rc;
  char *problem;
} listing;

static int list_open_file(airy_frame_source *source, listing *found, airy_err *err) {
  char head[AIRY_FRAME_HEAD_BYTES + 1] = "";
  found->list.count = 0;
  int rc = airy_file_read_at(source->fd, source->path, 0, airy_min(source->bytes, sizeof head - 1),
                             head, err);
  airy_frame_source with_head = *source;
  with_head.head = head;
  return rc ? rc : list_by_content(&with_head, &found->known, err);
}

// Most hold one frame, which their start and the length in their trailer are enough to show. The
// start also shows a file of no known format, which may be vast.
static bool list_from_gzip_start(airy_frame_source source, listing *found) {
  airy_err ignored;
  bool settled = false;
  int64_t claimed = airy_gzip_claimed_bytes(source.fd, source.bytes);
  if (!airy_gzip_open(source.path, INT64_C(4) * AIRY_FRAME_HEAD_BYTES, INT64_MAX, &source.fd,
                      &source.bytes, &(bool){0}, &ignored)) {
    bool longer = source.bytes < claimed && !ftruncate(source.fd, claimed);
    if (longer) source.bytes = claimed;
    bool listed = !list_open_file(&source, found, &ignored);
    airy_frame *f = found->list.at;
    bool lone = listed && longer && found->list.count == 1 && !f->fault &&
                f->storage <= AIRY_STORED_BYTE_OFFSET &&
                claimed - f->offset - f->bytes < MOST_TRAILER_BYTES;
    if (lone) {
      f->gzipped = true;
      f->unzipped_bytes = claimed;
    }
    settled = lone || (listed && !found->known);
  }
  if (source.fd >= 0) close(source.fd);
  return settled;
}

static int list_gzipped(airy_frame_source source, int64_t room, listing *found, airy_err *err) {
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

static int list_file(listing *found, const char *monitor_key, int64_t room, airy_err *err) {
  airy_frame_source source = {found->path, monitor_key, .list = &found->list};
  int rc = airy_file_open(source.path, &source.fd, &source.bytes, err);
  if (rc) return rc;
  rc = airy_gzip_claimed_bytes(source.fd, source.bytes) >= 0
           ? list_gzipped(source, room, found, err)
           : list_open_file(&source, found, err);
  close(source.fd);
  return rc;
}

const char *airy_frames_path(const char *name, airy_pool *pool) {
  const char *colons = strstr(name, "::");
  if (colons && airy_file_exists(name)) colons = NULL;
  return airy_pool_printf(pool, "%.*s", (int)(colons ? (size_t)(colons - name) : strlen(name)),
                          name);
}

static int join(airy_frames *frames, const char *name, const listing *found, airy_err *err) {
  int rc;
  const char *path = found->path, *dataset = name[strlen(path)] ? name + strlen(path) + 2 : NULL;
  HAVE_MEMORY(!found->rc || found->problem);
  NEED(!found->rc || (found->rc == AIRY_EINPUT && found->known), found->rc, "%s", found->problem);
  if (!found->known && airy_h5_is_hdf5(path))
    return airy_h5_list_frames(frames, path, dataset, err);
  NEED(!dataset, AIRY_EINPUT, "%s is not an HDF5 file, so it has no dataset %s", path, dataset);
  for (int64_t i = 0; i < found->list.count; i++)
    TRY(airy_frame_list_add(&frames->list, found->list.at[i], err));
  if (found->known && !found->rc) goto done;
  int64_t bytes;
  airy_frame bad = {path, .index = found->list.count, .fault = AIRY_FRAME_CORRUPT};
  TRY(airy_file_check(path, &bytes, err));
  if (found->rc)
    PRINT(&frames->pool, bad.problem, "%s", found->problem);
  else
    PRINT(&frames->pool, bad.problem, "%s is %s, expected EDF, CBF, TIFF, npy or HDF5", path,
          bytes ? "of an unknown format" : "empty");
  rc = airy_frame_list_add(&frames->list, bad, err);
done:
  return rc;
}

// Every so many from `first` on, unless they are known already.
static void list_files(const airy_frames *frames, listing *found, int64_t first, int64_t stride,
                       int64_t count) {
  int64_t threads = airy_clamp(count / stride / 4, 1, frames->threads);
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int64_t i = first; i < count; i += stride) {
    AIRY_IN_C_LOCALE;
    airy_err problem;
    if (found[i].listed) continue;
    found[i].rc =
        list_file(&found[i], frames->monitor_key, airy_frames_room(frames) / threads, &problem);
    found[i].listed = true;
    if (found[i].rc) found[i].problem = strdup(problem.text);
  }
}

// A file of one sound frame, as scans have by the thousand, is opened by one rank only.
static int share_listings(const airy_frames *frames, airy_lockstep *step, listing *found,
                          int64_t count, airy_pool *pool, airy_err *err) {
  int rc;
  const airy_comm *comm = airy_lockstep_comm(step);
  airy_frame *lone;
  ALLOC(pool, lone, count);
  list_files(frames, found, airy_comm_rank(comm), airy_comm_size(comm), count);
  for (int64_t i = 0; i < count; i++) {
    if (found[i].rc || found[i].list.count != 1 || found[i].list.at->fault) continue;
    lone[i] = *found[i].list.at;
    lone[i].path = NULL;
  }
  TRY(airy_lockstep_meet(step, AIRY_OK, err));
  airy_comm_or(comm, (uint8_t *)lone, count * (int64_t)sizeof *lone);
  for (int64_t i = 0; i < count; i++) {
    if (found[i].listed || !lone[i].rows) continue;
    lone[i].path = found[i].path;
    found[i].listed = found[i].known = true;
    TRY(airy_frame_list_add(&found[i].list, lone[i], err));
  }
done:
  return rc;
}

int airy_frames_add(airy_frames *frames, airy_lockstep *step, const char *const *names,
                    int64_t count, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  listing *found = NULL;
  ALLOC(&pool, found, count);
  for (int64_t i = 0; i < count; i++) {
    found[i].path = airy_frames_path(names[i], &frames->pool);
    HAVE_MEMORY(found[i].path);
  }
  if (airy_comm_size(airy_lockstep_comm(step)) > 1)
    TRY(share_listings(frames, step, found, count, &pool, err));
  list_files(frames, found, 0, 1, count);
  for (int64_t i = 0; i < count; i++) TRY(join(frames, names[i], &found[i], err));
done:
  for (int64_t i = 0; found && i < count; i++) {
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
  char path[32];
  const void *values;
  airy_frame_reader reader = {0};
  if (!frames->open.path) {
    frames->open = *frame;
    TRY(airy_gzip_open(frame->path, INT64_MAX, airy_frames_room(frames), &frames->unzipped_fd,
                       &(int64_t){0}, &(bool){0}, err));
  }
  airy_frame copy = *frame;
  snprintf(path, sizeof path, "/proc/self/fd/%d", frames->unzipped_fd);
  copy.path = path;
  copy.gzipped = false;
  rc = airy_frame_start(&reader, &copy, frames->cpu_level, err);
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
  *frames = (airy_frames){frames->cpu_level, frames->threads};
}
