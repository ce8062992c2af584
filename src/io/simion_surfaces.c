#include "io/simion_surfaces.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "io/file.h"

enum { VERSION = 1, TAG_BYTES = 4, SPARE_BYTES = 4, PAIR_BYTES = 16, PAIRS_AT_ONCE = 1024 };
static const char signature[] = "SIMEXP\xff\x7f";

typedef struct {
  const char *path;
  int fd;
  int64_t offset, bytes; // of the next read, and of the file
  int64_t nodes;
  airy_simion_surface_taker *take;
  void *self;
} reader;

static int read_next(reader *r, void *data, int64_t bytes, airy_err *err) {
  int rc;
  NEED(bytes <= r->bytes - r->offset, AIRY_EINPUT,
       "%s is truncated: it has %" PRId64 " bytes, expected at least %" PRId64, r->path, r->bytes,
       r->offset + bytes);
  TRY(airy_file_read_at(r->fd, r->path, r->offset, bytes, data, err));
  r->offset += bytes;
done:
  return rc;
}

static int read_heading(reader *r, char tag[TAG_BYTES], int64_t *bytes, airy_err *err) {
  int rc;
  uint32_t short_length;
  uint64_t length;
  TRY(read_next(r, &short_length, sizeof short_length, err));
  length = le32toh(short_length);
  if (length == UINT32_MAX) {
    TRY(read_next(r, &length, sizeof length, err));
    length = le64toh(length);
  }
  TRY(read_next(r, tag, TAG_BYTES, err));
  int64_t left = r->bytes - r->offset - SPARE_BYTES;
  NEED(left >= 0 && length <= (uint64_t)left, AIRY_EINPUT,
       "%s is truncated: it ends within the chunk of %" PRIu64 " bytes at byte %" PRId64, r->path,
       length, r->offset);
  *bytes = (int64_t)length;
done:
  return rc;
}

static int read_version(reader *r, const char *tag, int64_t bytes, airy_err *err) {
  int rc;
  uint32_t version;
  NEED(!memcmp(tag, "FHDR", TAG_BYTES) && bytes >= (int64_t)sizeof version, AIRY_EINPUT,
       "%s does not start with the chunk FHDR", r->path);
  TRY(read_next(r, &version, sizeof version, err));
  NEED(le32toh(version) == VERSION, AIRY_EINPUT, "%s has version %" PRIu32 ", expected %d", r->path,
       le32toh(version), VERSION);
done:
  return rc;
}

static int take_pair(const reader *r, int axis, const uint64_t pair[2], airy_err *err) {
  int rc;
  uint64_t node = le64toh(pair[0]), bits = le64toh(pair[1]);
  airy_simion_surface surface = {.axis = axis, .node = (int64_t)node};
  memcpy(&surface.distance, &bits, sizeof bits);
  NEED(node < (uint64_t)r->nodes, AIRY_EINPUT,
       "%s has a surface at node %" PRIu64 ", but the array has %" PRId64 " nodes", r->path, node,
       r->nodes);
  NEED(surface.distance >= 0 && surface.distance <= 1, AIRY_EINPUT,
       "%s has a surface %g cells from node %" PRIu64 ", expected 0 to 1", r->path,
       surface.distance, node);
  rc = r->take(r->self, &surface, err);
done:
  return rc;
}

static int read_pairs(reader *r, int axis, int64_t bytes, airy_err *err) {
  int rc;
  uint64_t pairs[PAIRS_AT_ONCE][2];
  NEED(bytes % PAIR_BYTES == 0, AIRY_EINPUT,
       "%s has a chunk %cOFF of %" PRId64 " bytes, expected a multiple of %d", r->path, "XYZ"[axis],
       bytes, PAIR_BYTES);
  for (int64_t left = bytes / PAIR_BYTES; left > 0; left -= PAIRS_AT_ONCE) {
    int64_t count = airy_min(left, PAIRS_AT_ONCE);
    TRY(read_next(r, pairs, count * PAIR_BYTES, err));
    for (int64_t i = 0; i < count; i++) TRY(take_pair(r, axis, pairs[i], err));
  }
done:
  return rc;
}

// Chunks of other kinds are passed over.
static int read_chunk(reader *r, bool first, airy_err *err) {
  static const char *const axis_tags[] = {"XOFF", "YOFF", "ZOFF"};
  int rc;
  char tag[TAG_BYTES];
  int64_t bytes;
  TRY(read_heading(r, tag, &bytes, err));
  int64_t end = r->offset + bytes + SPARE_BYTES;
  if (first) TRY(read_version(r, tag, bytes, err));
  for (int axis = 0; axis < COUNT_OF(axis_tags); axis++)
    if (!memcmp(tag, axis_tags[axis], TAG_BYTES)) TRY(read_pairs(r, axis, bytes, err));
  r->offset = end;
done:
  return rc;
}

int airy_simion_read_surfaces(const char *path, int64_t nodes, airy_simion_surface_taker *take,
                              void *self, airy_err *err) {
  int rc;
  reader r = {.path = path, .nodes = nodes, .take = take, .self = self};
  char start[sizeof signature - 1];
  TRY(airy_file_open(path, &r.fd, &r.bytes, err));
  TRY(read_next(&r, start, sizeof start, err));
  NEED(!memcmp(start, signature, sizeof start), AIRY_EINPUT,
       "%s does not start with SIMEXP, as SIMION's surfaces do", path);
  for (int chunk = 0; !chunk || r.offset < r.bytes; chunk++) {
    NEED(chunk < AIRY_SIMION_MOST_CHUNKS, AIRY_EINPUT, "%s has over %d chunks", path,
         AIRY_SIMION_MOST_CHUNKS);
    TRY(read_chunk(&r, !chunk, err));
  }
done:
  if (r.fd >= 0) close(r.fd);
  return rc;
}
