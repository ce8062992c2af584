#include "io/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "core/base.h"
#include "io/file.h"

enum { MOST_LINKS = 40, COMPARED_BYTES = 1 << 15, OWNER_ONLY = S_IRUSR | S_IWUSR };

static const char access_list[] = "system.posix_acl_access";

// A file system without owners or modes refuses these calls, and then has no secret to keep.
static void take_permissions(int fd, const char *model, const struct stat *status, mode_t more) {
  char list[XATTR_SIZE_MAX];
  mode_t mode = (status->st_mode & ACCESSPERMS) | more;
  bool same_group =
      !fchown(fd, status->st_uid, status->st_gid) || !fchown(fd, (uid_t)-1, status->st_gid);
  ssize_t bytes = getxattr(model, access_list, list, sizeof list);
  if (bytes > 0 && same_group)
    fsetxattr(fd, access_list, list, (size_t)bytes, 0);
  else
    fremovexattr(fd, access_list); // which the folder may have handed down
  if (!same_group) mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3; // ours gets what others had
  fchmod(fd, mode);
}

// The time of birth serves better than the inode, which ext4 reuses at once and FAT forgets.
static uint64_t identity_at(int fd, const char *path, int flags) {
  struct statx status;
  if (statx(fd, path, flags, STATX_INO | STATX_BTIME, &status)) return 0;
  if (!(status.stx_mask & STATX_BTIME) || !status.stx_btime.tv_sec) return status.stx_ino;
  return (uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec;
}

uint64_t airy_draft_identity(const char *draft) {
  return identity_at(AT_FDCWD, draft, AT_SYMLINK_NOFOLLOW);
}

int airy_draft_begin(const char *draft, const char *model, uint64_t *identity, airy_err *err) {
  int rc, fd = -1;
  struct stat status;
  bool has_model = model && !stat(model, &status);
  // Never truncated, as ranks of a killed run may still be writing to it.
  NEED(!unlink(draft) || errno == ENOENT, AIRY_ERUN, "%s: %s", draft, strerror(errno));
  fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, has_model ? OWNER_ONLY : DEFFILEMODE);
  NEED(fd >= 0, AIRY_ERUN, "%s: %s", draft, strerror(errno));
  if (has_model) take_permissions(fd, model, &status, OWNER_ONLY);
  if (identity) *identity = identity_at(fd, "", AT_EMPTY_PATH);
done:
  if (fd >= 0) close(fd);
  return rc;
}

// NFS and GPFS lack the flag, but a link is as exclusive. What has neither gets a last look.
static int rename_exclusively(const char *draft, const char *path) {
  if (!renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE)) return 0;
  if (errno != EINVAL && errno != ENOSYS) return -1;
  if (!link(draft, path)) return unlink(draft);
  if (!airy_file_exists(path)) return rename(draft, path);
  errno = EEXIST;
  return -1;
}

static int rename_over(const char *draft, const char *path) {
  struct stat status;
  if (airy_file_same(draft, path)) return unlink(draft); // a kill came between link and unlink
  int fd = stat(path, &status) ? -1 : open(draft, O_RDONLY | O_CLOEXEC);
  if (fd >= 0) {
    take_permissions(fd, path, &status, 0);
    close(fd);
  }
  return rename(draft, path);
}

static int move_to_other_disk(const char *draft, const char *path, bool may_replace,
                              airy_err *err) {
  int rc, from = -1, to = -1;
  int64_t bytes;
  airy_pool pool = {0};
  const char *copy = NULL;
  PRINT(&pool, copy, "%s.partial.copy", path);
  TRY(airy_file_open(draft, &from, &bytes, err));
  TRY(airy_draft_begin(copy, path, NULL, err));
  to = open(copy, O_WRONLY | O_CLOEXEC);
  for (off_t at = 0; at < bytes;)
    NEED(sendfile(to, from, &at, (size_t)(bytes - at)) > 0, AIRY_ERUN, "%s: %s", copy,
         strerror(errno));
  NEED(!fsync(to), AIRY_ERUN, "%s: %s", copy, strerror(errno));
  TRY(airy_draft_rename(copy, path, may_replace, err));
  TRY(airy_draft_sync_folder(path, err));
  unlink(draft);
done:
  if (rc && copy) unlink(copy);
  if (from >= 0) close(from);
  if (to >= 0) close(to);
  airy_pool_free(&pool);
  return rc;
}

int airy_draft_rename(const char *draft, const char *path, bool may_replace, airy_err *err) {
  if (!(may_replace ? rename_over : rename_exclusively)(draft, path)) return AIRY_OK;
  if (errno == EXDEV) return move_to_other_disk(draft, path, may_replace, err);
  return FAILURE(errno == EEXIST ? AIRY_EINPUT : AIRY_ERUN, "%s: %s", path, strerror(errno));
}

int airy_draft_sync_folder(const char *path, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char *folder = airy_file_folder(path, &pool);
  HAVE_MEMORY(folder);
  // Some file systems cannot sync a folder. Its files are whole either way.
  int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd >= 0) {
    fsync(fd);
    close(fd);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_draft_publish(const char *draft, const char *path, airy_err *err) {
  int rc = airy_draft_rename(draft, path, true, err);
  return rc ? rc : airy_draft_sync_folder(path, err);
}

bool airy_draft_equals(const char *draft, const char *path) {
  FILE *ours = fopen(draft, "re"), *theirs = fopen(path, "re");
  bool same = ours && theirs;
  while (same && !feof(ours)) {
    char own[COMPARED_BYTES], other[COMPARED_BYTES];
    size_t bytes = fread(own, 1, sizeof own, ours);
    same = fread(other, 1, sizeof other, theirs) == bytes && !memcmp(own, other, bytes) &&
           !ferror(ours) && !ferror(theirs);
  }
  if (ours) fclose(ours);
  if (theirs) fclose(theirs);
  return same;
}

int airy_draft_follow_links(const char *name, airy_pool *pool, const char **path, airy_err *err) {
  int rc = AIRY_OK;
  char target[PATH_MAX];
  *path = name;
  for (int links = 0;; links++) {
    ssize_t length = readlink(*path, target, sizeof target);
    if (length < 0) break;
    NEED(links < MOST_LINKS, AIRY_EINPUT, "%s: %s", name, strerror(ELOOP));
    const char *folder = *target == '/' ? "" : airy_file_folder(*path, pool);
    HAVE_MEMORY(folder);
    PRINT(pool, *path, "%s%.*s", folder, (int)length, target);
  }
done:
  return rc;
}
