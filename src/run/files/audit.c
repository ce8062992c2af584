#include "run/files/audit.h"

#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "io/file.h"
#include "num/checksum.h"

enum { PIECE_BYTES = 1 << 20 };

void airy_audit_start(airy_audit *audit, int share, int shares, int64_t known) {
  audit->share = share;
  audit->shares = shares;
  audit->known = known;
  audit->position = 0;
  audit->sum = 0;
}

static void close_file(airy_audit *audit) {
  if (audit->path && audit->fd >= 0) close(audit->fd);
  airy_h5_release(&audit->scope);
  audit->path = NULL;
}

void airy_audit_close(airy_audit *audit) {
  close_file(audit);
  airy_pool_free(&audit->pool);
  audit->buffer = NULL;
}

static int open_file(airy_audit *audit, const char *path, bool as_hdf5, airy_err *err) {
  int rc = AIRY_OK;
  if (!audit->buffer) ALLOC(&audit->pool, audit->buffer, PIECE_BYTES);
  if (audit->path == path && as_hdf5 == (audit->fd < 0)) goto done;
  close_file(audit);
  audit->fd = -1;
  TRY(as_hdf5 ? airy_h5_open_output(path, &audit->scope, &audit->file, err)
              : airy_file_open(path, &audit->fd, NULL, err));
  audit->path = path;
done:
  return rc;
}

// Of the piece that starts at the position. No piece straddles the end of what is known.
static bool must_read(const airy_audit *audit) {
  return audit->position >= audit->known &&
         audit->position / PIECE_BYTES % audit->shares == audit->share;
}

int airy_audit_bytes(airy_audit *audit, const char *path, int64_t offset, int64_t bytes,
                     airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t at = 0; at < bytes; at += PIECE_BYTES) {
    int64_t count = airy_min(PIECE_BYTES, bytes - at);
    if (must_read(audit)) {
      TRY(open_file(audit, path, false, err));
      TRY(airy_file_read_at(audit->fd, path, offset + at, count, audit->buffer, err));
      audit->sum += airy_checksum(audit->position, audit->buffer, count);
    }
    audit->position += count;
  }
done:
  return rc;
}

typedef struct {
  hid_t dataset, type;
  int rank;
  int64_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
} box;

// The box is one step long on the axes before this one.
static int sum_box(airy_audit *audit, box *b, int axis, airy_err *err) {
  int rc = AIRY_OK;
  int64_t first = b->start[axis], steps = b->count[axis];
  int64_t step_bytes = (int64_t)H5Tget_size(b->type);
  for (int later = axis + 1; later < b->rank; later++) step_bytes *= b->count[later];
  for (int64_t at = 0; at < steps; at += b->count[axis]) {
    b->start[axis] = first + at;
    b->count[axis] = airy_clamp(PIECE_BYTES / step_bytes, 1, steps - at);
    int64_t bytes = b->count[axis] * step_bytes;
    if (bytes > PIECE_BYTES) {
      TRY(sum_box(audit, b, axis + 1, err));
      continue;
    }
    if (must_read(audit)) {
      TRY(airy_h5_read_box(b->dataset, b->type, b->start, b->count, audit->buffer, err));
      audit->sum += airy_checksum(audit->position, audit->buffer, bytes);
    }
    audit->position += bytes;
  }
done:
  b->start[axis] = first;
  b->count[axis] = steps;
  return rc;
}

// For attributes, scalars and texts, which were whole in memory when they were written.
static int sum_whole(airy_audit *audit, hid_t id, hid_t type, hid_t space, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t bytes = airy_times(H5Sget_simple_extent_npoints(space), (int64_t)H5Tget_size(type));
  char *values;
  ALLOC(&pool, values, bytes);
  herr_t status = H5Iget_type(id) == H5I_ATTR
                      ? H5Aread(id, type, values)
                      : H5Dread(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
  NEED(status >= 0, AIRY_EINPUT, "%s: %s", audit->path, airy_h5_reason().text);
  if (must_read(audit)) audit->sum += airy_checksum(audit->position, values, bytes);
  audit->position += bytes;
done:
  airy_pool_free(&pool);
  return rc;
}

static int sum_dataset(airy_audit *audit, hid_t dataset, int axes, const int64_t *start,
                       const int64_t *count, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hsize_t shape[H5S_MAX_RANK];
  hid_t space = airy_h5_keep(&scope, H5Dget_space(dataset));
  box b = {.dataset = dataset,
           .type = airy_h5_keep(&scope, H5Dget_type(dataset)),
           .rank = H5Sget_simple_extent_dims(space, shape, NULL)};
  NEED(b.type >= 0 && b.rank >= axes, AIRY_EINPUT, "%s is damaged", audit->path);
  for (int axis = 0; axis < b.rank; axis++) {
    b.start[axis] = axis < axes ? start[axis] : 0;
    b.count[axis] = axis < axes ? count[axis] : (int64_t)shape[axis];
    if (!b.count[axis]) goto done;
  }
  rc = !b.rank || H5Tget_class(b.type) == H5T_STRING ? sum_whole(audit, dataset, b.type, space, err)
                                                     : sum_box(audit, &b, 0, err);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_audit_box(airy_audit *audit, const char *path, const char *name, int axes,
                   const int64_t *start, const int64_t *count, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  TRY(open_file(audit, path, true, err));
  hid_t dataset = airy_h5_keep(&scope, H5Dopen2(audit->file, name, H5P_DEFAULT));
  rc = sum_dataset(audit, dataset, axes, start, count, err);
done:
  airy_h5_release(&scope);
  return rc;
}

typedef struct {
  airy_audit *audit;
  const char *const *filled;
  int rc;
  airy_err *err;
} header_walk;

static herr_t visit_attribute(hid_t object, const char *name, const H5A_info_t *info, void *self) {
  (void)info;
  header_walk *walk = self;
  airy_h5_scope scope = {0};
  if (airy_words_find(walk->filled, name) >= 0) return 0;
  hid_t id = airy_h5_keep(&scope, H5Aopen(object, name, H5P_DEFAULT));
  walk->rc = sum_whole(walk->audit, id, airy_h5_keep(&scope, H5Aget_type(id)),
                       airy_h5_keep(&scope, H5Aget_space(id)), walk->err);
  airy_h5_release(&scope);
  return walk->rc ? -1 : 0;
}

static herr_t visit_object(hid_t file, const char *name, const H5L_info_t *info, void *self) {
  (void)info;
  header_walk *walk = self;
  airy_h5_scope scope = {0};
  hid_t object = airy_h5_keep(&scope, H5Oopen(file, name, H5P_DEFAULT));
  herr_t status = H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_attribute, walk);
  if (status >= 0 && H5Iget_type(object) == H5I_DATASET &&
      airy_words_find(walk->filled, name) < 0 && H5Dget_storage_size(object))
    walk->rc = sum_dataset(walk->audit, object, 0, NULL, NULL, walk->err);
  airy_h5_release(&scope);
  return walk->rc ? -1 : status;
}

int airy_audit_h5_header(airy_audit *audit, const char *path, const char *const *filled,
                         airy_err *err) {
  int rc;
  header_walk walk = {.audit = audit, .filled = filled, .err = err};
  TRY(open_file(audit, path, true, err));
  bool walked = visit_object(audit->file, "/", NULL, &walk) >= 0 &&
                H5Lvisit(audit->file, H5_INDEX_NAME, H5_ITER_INC, visit_object, &walk) >= 0;
  TRY(walk.rc);
  NEED(walked, AIRY_EINPUT, "%s is damaged", path);
done:
  return rc;
}
