#include "io/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/text.h"
#include "io/held.h"

int airy_file_check(const char *path, int64_t *bytes, airy_err *err) {
  int rc;
  struct stat status;
  const char *file = airy_held_path(path);
  NEED(!stat(file, &status) && !access(file, R_OK), AIRY_EINPUT, "%s: %s", path, strerror(errno));
  NEED(S_ISREG(status.st_mode), AIRY_EINPUT, "%s is %s, expected a file", path,
       S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  if (bytes) *bytes = status.st_size;
done:
  return rc;
}

int airy_file_check_text(const char *path, char **text, int64_t bytes, airy_err *err) {
  int rc;
  NEED(strlen(*text) == (size_t)bytes, AIRY_EINPUT,
       "%s holds zero bytes, as binary and UTF-16 files do; expected UTF-8 text", path);
  if (!strncmp(*text, "\xEF\xBB\xBF", 3)) *text += 3;
done:
  return rc;
}

int airy_file_read_text(const char *path, int64_t most_bytes, airy_pool *pool, char **text,
                        airy_err *err) {
  int rc;
  FILE *file = NULL;
  int64_t bytes;
  TRY(airy_file_check(path, &bytes, err));
  NEED(bytes <= most_bytes, AIRY_EINPUT, "%s has %s, expected at most %s", path,
       airy_text_bytes(bytes).text, airy_text_bytes(most_bytes).text);
  file = fopen(airy_held_path(path), "rb");
  NEED(file, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  char head[4096] = {0}, *start = head; // shows a large binary file before it is read
  TRY(airy_file_check_text(path, &start, (int64_t)fread(head, 1, sizeof head - 1, file), err));
  rewind(file);
  ALLOC(pool, *text, bytes + 1);
  NEED(fread(*text, 1, bytes, file) == (size_t)bytes, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  rc = airy_file_check_text(path, text, bytes, err);
done:
  if (file) fclose(file);
  return rc;
}

bool airy_file_exists(const char *path) {
  struct stat status;
  return !lstat(airy_held_path(path), &status);
}

bool airy_file_same(const char *a, const char *b) {
  struct stat first, second;
  return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

const char *airy_file_folder(const char *path, airy_pool *pool) {
  const char *slash = strrchr(path, '/');
  return slash ? airy_pool_printf(pool, "%.*s", (int)(slash - path) + 1, path) : "./";
}

int airy_file_check_twins(const char *given, const char *beside, airy_err *err) {
  enum { PIECE_BYTES = 1 << 15 };
  int rc, fd[2] = {-1, -1};
  int64_t bytes[2];
  char piece[2][PIECE_BYTES];
  if (airy_file_same(given, beside)) return AIRY_OK;
  TRY(airy_file_open(given, &fd[0], &bytes[0], err));
  TRY(airy_file_open(beside, &fd[1], &bytes[1], err));
  bool same = bytes[0] == bytes[1];
  for (int64_t at = 0; same && at < bytes[0]; at += PIECE_BYTES) {
    int64_t count = bytes[0] - at < PIECE_BYTES ? bytes[0] - at : PIECE_BYTES;
    TRY(airy_file_read_at(fd[0], given, at, count, piece[0], err));
    TRY(airy_file_read_at(fd[1], beside, at, count, piece[1], err));
    same = !memcmp(piece[0], piece[1], count);
  }
  NEED(same, AIRY_EINPUT,
       "both %s in the working folder and %s exist, and they differ; give an absolute path, or run "
       "from another folder",
       given, beside);
done:
  for (int i = 0; i < 2; i++)
    if (fd[i] >= 0) close(fd[i]);
  return rc;
}

int airy_file_locate(const char *name, const char *named_in, airy_pool *pool, const char **path,
                     airy_err *err) {
  int rc;
  NEED(!strstr(name, "://"), AIRY_EINPUT, "'%s' is a URL; download it and give its path", name);
  *path = name;
  if (*name != '/' && airy_held_path(name) == name) {
    const char *folder = airy_file_folder(named_in, pool), *beside;
    HAVE_MEMORY(folder);
    PRINT(pool, beside, "%s%s", folder, name);
    if (!airy_file_exists(name)) *path = beside;
    NEED(airy_file_exists(*path), AIRY_EINPUT, "no file '%s', as given or beside %s", name,
         named_in);
    if (airy_file_exists(beside)) TRY(airy_file_check_twins(*path, beside, err));
  }
  rc = airy_file_check(*path, NULL, err);
done:
  return rc;
}

int airy_file_beside(const char *name, const char *named_in, airy_pool *pool, const char **path,
                     airy_err *err) {
  int rc;
  const char *folder = *name == '/' ? "" : airy_file_folder(named_in, pool);
  HAVE_MEMORY(folder);
  PRINT(pool, *path, "%s%s", folder, name);
  rc = airy_file_check(*path, NULL, err);
done:
  return rc;
}

// The descriptor stays open, or is -1.
static int write_start(const char *path, const void *data, int64_t bytes, int *fd, airy_err *err) {
  int rc;
  *fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
  NEED(*fd >= 0, AIRY_ERUN, "%s: %s", path, strerror(errno));
  for (int64_t at = 0, count; at < bytes; at += count) {
    count = write(*fd, (const char *)data + at, bytes - at);
    NEED(count > 0, AIRY_ERUN, "%s: %s", path, strerror(errno));
  }
done:
  return rc;
}

int airy_file_save(const char *path, const void *data, int64_t bytes, airy_err *err) {
  int rc, fd;
  TRY(write_start(path, data, bytes, &fd, err));
  NEED(!fsync(fd), AIRY_ERUN, "%s: %s", path, strerror(errno));
done:
  if (fd >= 0) close(fd);
  return rc;
}

int airy_file_reserve(const char *path, airy_err *err) {
  int rc, fd = open(path, O_WRONLY | O_CLOEXEC);
  struct stat status;
  NEED(fd >= 0 && !fstat(fd, &status), AIRY_ERUN, "%s: %s", path, strerror(errno));
  // Not posix_fallocate, which writes to every block where the file system lacks this call.
  NEED(!status.st_size || !fallocate(fd, 0, 0, status.st_size) || errno == EOPNOTSUPP ||
           errno == ENOSYS,
       AIRY_ERUN, "%s: cannot reserve %s: %s", path, airy_text_bytes(status.st_size).text,
       strerror(errno));
done:
  if (fd >= 0) close(fd);
  return rc;
}

int airy_file_create(const char *path, const void *header, int64_t header_bytes, int64_t length,
                     airy_err *err) {
  int rc, fd;
  TRY(write_start(path, header, header_bytes, &fd, err));
  NEED(!ftruncate(fd, length), AIRY_ERUN, "%s: %s", path, strerror(errno));
  rc = airy_file_reserve(path, err);
done:
  if (fd >= 0) close(fd);
  return rc;
}

int airy_file_open(const char *path, int *fd, int64_t *bytes, airy_err *err) {
  int rc;
  *fd = -1;
  TRY(airy_file_check(path, bytes, err));
  *fd = open(airy_held_path(path), O_RDONLY | O_CLOEXEC);
  NEED(*fd >= 0, AIRY_EINPUT, "%s: %s", path, strerror(errno));
done:
  return rc;
}

int airy_file_read_at(int fd, const char *path, int64_t offset, int64_t bytes, void *data,
                      airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t at = 0, count; at < bytes; at += count) {
    count = pread(fd, (char *)data + at, bytes - at, offset + at);
    NEED(count > 0, AIRY_EINPUT, "%s: %s", path, count ? strerror(errno) : "it is truncated");
  }
done:
  return rc;
}

int airy_file_sync(const char *path, airy_err *err) {
  int rc, fd = open(path, O_WRONLY | O_CLOEXEC);
  NEED(fd >= 0 && !fsync(fd), AIRY_ERUN, "%s: %s", path, strerror(errno));
done:
  if (fd >= 0) close(fd);
  return rc;
}

void airy_file_write_back(const char *path) {
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  if (fd < 0) return;
  sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
  close(fd);
}

void airy_folder_clear(const char *folder, const char *pattern) {
  DIR *listing = opendir(folder);
  if (!listing) return;
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (!fnmatch(pattern, entry->d_name, FNM_EXTMATCH)) unlinkat(dirfd(listing), entry->d_name, 0);
  closedir(listing);
  rmdir(folder);
}
