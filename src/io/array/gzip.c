#include "io/array/gzip.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <zlib.h>

#include "core/base.h"
#include "core/pool.h"
#include "core/text.h"

int64_t airy_gzip_claimed_bytes(int fd, int64_t file_bytes) {
  uint8_t magic[2], length[4] = {0};
  if (pread(fd, magic, sizeof magic, 0) != sizeof magic || magic[0] != 0x1F || magic[1] != 0x8B)
    return -1;
  if (pread(fd, length, sizeof length, file_bytes - 4) != sizeof length) return 0;
  int64_t claimed = length[0] | length[1] << 8 | length[2] << 16 | (int64_t)length[3] << 24;
  return claimed <= airy_times(file_bytes, AIRY_DEFLATE_MOST_RATIO) ? claimed : 0;
}

// Replaces *fd with a copy of its bytes on a disk.
static int move_to_disk(int *fd, int64_t bytes, airy_err *err) {
  int rc, disk = -1;
  airy_pool pool = {0};
  const char *given = getenv("TMPDIR"), *folder = given && *given ? given : "/var/tmp";
  struct statfs system;
  char *name;
  PRINT(&pool, name, "%s/airy-XXXXXX", folder);
  disk = mkostemp(name, O_CLOEXEC);
  NEED(disk >= 0 && !unlink(name) && !fstatfs(disk, &system), AIRY_ERUN, "%s: %s", folder,
       strerror(errno));
  NEED(system.f_type != TMPFS_MAGIC, AIRY_ERUN, "%s is in memory too", folder);
  for (off_t at = 0; at < bytes;)
    NEED(sendfile(disk, *fd, &at, bytes - at) > 0, AIRY_ERUN, "%s: %s", folder, strerror(errno));
  close(*fd);
  *fd = disk;
done:
  if (rc && disk >= 0) close(disk);
  airy_pool_free(&pool);
  return rc;
}

static int append(int *fd, int64_t bytes, int64_t room, const char *piece, int count,
                  airy_err *err) {
  int rc = AIRY_OK;
  if (bytes <= room && bytes + count > room) TRY(move_to_disk(fd, bytes, err));
  for (int64_t at = 0, written; at < count; at += written) {
    written = write(*fd, piece + at, count - at);
    NEED(written > 0, AIRY_ERUN, "%s", strerror(errno));
  }
done:
  return rc;
}

int airy_gzip_open(const char *path, int64_t most, int64_t room, int *fd, int64_t *bytes,
                   bool *whole, airy_err *err) {
  int rc, count = 1, status = Z_OK;
  char piece[1 << 16];
  *whole = false;
  *fd = memfd_create("unzipped", MFD_CLOEXEC);
  gzFile file = *fd < 0 ? NULL : gzopen(path, "rbe");
  NEED(file, AIRY_ERUN, "%s: %s", path, strerror(errno));
  for (*bytes = 0; *bytes < most && count > 0 && status == Z_OK; *bytes += count) {
    count = (int)airy_max(gzread(file, piece, sizeof piece), 0);
    gzerror(file, &status); // now, as in zlib 1.3.2 the next read forgets a cut-off end
    if (!rc) rc = append(fd, *bytes, room, piece, count, err); // after a failure it only counts
  }
  TRY(airy_err_prefix(rc, err,
                      "%s unzips to %s, and may take %s of memory; set TMPDIR to a disk with room, "
                      "or unzip it first",
                      path, airy_text_bytes(*bytes).text, airy_text_bytes(room).text));
  *whole = status == Z_OK;
done:
  if (file) gzclose(file);
  return rc;
}
