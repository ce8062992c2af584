#include "mpi/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base.h"
#include "core/pool.h"
#include "mpi/mpi_io.h"

enum { MOST_BYTES_A_CALL = 1 << 30, WRITE_BACK_BYTES = 4 << 20, BOUNCE_BYTES = 8 << 20 };

struct airy_shared_file {
  const char *path;
  int fd;
  airy_mpi_file *mpi; // NULL for one rank
  int64_t unflushed_bytes;
  int direct_fd; // -1 unless large writes go past the page cache
  int64_t page_bytes, memory_alignment;
  airy_pool pool;
  char *bounce; // for data that is not so aligned
};

static int open_own(const char *path, airy_shared_file **out, airy_err *err) {
  int rc;
  *out = calloc(1, sizeof **out);
  HAVE_MEMORY(*out);
  **out = (airy_shared_file){.path = path, .fd = open(path, O_WRONLY | O_CLOEXEC), .direct_fd = -1};
  NEED((*out)->fd >= 0, AIRY_ERUN, "%s: %s", path, strerror(errno));
done:
  return rc;
}

int airy_shared_file_open(const airy_comm *comm, const char *path, airy_shared_file **out,
                          airy_err *err) {
  int rc;
  TRY(airy_agree(comm, open_own(path, out, err), err));
  if (airy_comm_size(comm) == 1) goto done;
  rc = airy_agree(comm, airy_mpi_file_open(comm, false, path, &(*out)->mpi, err), err);
done:
  if (rc && *out && (*out)->fd >= 0) close((*out)->fd);
  if (rc) {
    free(*out);
    *out = NULL;
  }
  return rc;
}

int airy_shared_file_open_apart(const airy_comm *comm, const char *path, airy_shared_file **out,
                                airy_err *err) {
  int rc = airy_shared_file_open(airy_comm_alone(), path, out, err);
  if (rc || airy_comm_size(comm) == 1) return rc;
  return airy_mpi_file_open(comm, true, path, &(*out)->mpi, err);
}

void airy_shared_file_bypass_cache(airy_shared_file *file) {
#ifdef STATX_DIOALIGN // Linux 6.1
  struct statx status;
  file->page_bytes = sysconf(_SC_PAGESIZE);
  if (file->mpi || statx(file->fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) ||
      !(status.stx_mask & STATX_DIOALIGN) || !status.stx_dio_offset_align ||
      airy_max(status.stx_dio_offset_align, status.stx_dio_mem_align) > file->page_bytes)
    return;
  file->memory_alignment = airy_max(status.stx_dio_mem_align, status.stx_dio_offset_align);
  file->direct_fd = open(file->path, O_WRONLY | O_DIRECT | O_CLOEXEC);
#else
  (void)file;
#endif
}

static int put(airy_shared_file *file, int fd, int64_t offset, const char *data, int64_t bytes,
               airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t at = 0; at < bytes;) {
    int count = (int)airy_min(bytes - at, MOST_BYTES_A_CALL);
    const char *from = data + at;
    if (file->mpi)
      TRY(airy_mpi_file_write(file->mpi, offset + at, from, &count, err));
    else
      count = (int)pwrite(fd, from, count, offset + at);
    if (count < 0 && errno == EFAULT && fd == file->direct_fd) {
      fd = file->fd; // a GPU's driver may pin memory in a way that the disk cannot read
      continue;
    }
    NEED(count > 0, AIRY_ERUN, "%s: %s", file->path, strerror(errno));
    at += count;
  }
  if (fd == file->fd) file->unflushed_bytes += bytes;
  if (file->unflushed_bytes >= WRITE_BACK_BYTES) { // the disk starts now, and the sync is short
    sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    file->unflushed_bytes = 0;
  }
done:
  return rc;
}

static int put_pages(airy_shared_file *file, int64_t offset, const char *data, int64_t bytes,
                     airy_err *err) {
  int rc = AIRY_OK;
  if ((uintptr_t)data % file->memory_alignment == 0)
    return put(file, file->direct_fd, offset, data, bytes, err);
  if (!file->bounce) file->bounce = airy_pool_alloc_pages(&file->pool, BOUNCE_BYTES);
  HAVE_MEMORY(file->bounce);
  int64_t each =
      airy_round_up(airy_div_up(bytes, airy_div_up(bytes, BOUNCE_BYTES)), file->page_bytes);
  for (int64_t at = 0; at < bytes; at += each) {
    int64_t count = airy_min(bytes - at, each);
    TRY(put(file, file->direct_fd, offset + at, memcpy(file->bounce, data + at, count), count,
            err));
  }
done:
  return rc;
}

// A page that is shared with a neighbouring write goes through the cache, which joins the two.
int airy_shared_file_write(airy_shared_file *file, int64_t offset, const void *data, int64_t bytes,
                           airy_err *err) {
  if (file->direct_fd < 0 || bytes < AIRY_LEAST_DIRECT_BYTES)
    return put(file, file->fd, offset, data, bytes, err);
  int rc;
  const char *from = data;
  int64_t head = airy_round_up(offset, file->page_bytes) - offset,
          end = bytes - (offset + bytes) % file->page_bytes;
  TRY(put(file, file->fd, offset, from, head, err));
  TRY(put_pages(file, offset + head, from + head, end - head, err));
  rc = put(file, file->fd, offset + end, from + end, bytes - end, err);
done:
  return rc;
}

int airy_shared_file_close(const airy_comm *comm, airy_shared_file *file, int rc, airy_err *err) {
  if (!file) return airy_agree(comm, rc, err);
  airy_err later;
  int closed = file->mpi ? airy_mpi_file_close(file->mpi, rc ? &later : err) : AIRY_OK;
  if (!rc) rc = closed;
  if (!rc && fdatasync(file->fd)) rc = FAILURE(AIRY_ERUN, "%s: %s", file->path, strerror(errno));
  close(file->fd);
  if (file->direct_fd >= 0) close(file->direct_fd);
  airy_pool_free(&file->pool);
  free(file);
  return airy_agree(comm, rc, err);
}
