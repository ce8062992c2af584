#include "run/files/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file.h"

enum { TOKEN_DIGITS = 16 };

// A claim's text: the token in hexadecimal, a blank, and the path of the run's first claim.
typedef struct {
  char text[TOKEN_DIGITS + 1 + PATH_MAX];
} record;

static record read_record(int fd) {
  record r = {""};
  if (pread(fd, r.text, sizeof r.text - 1, 0) < 0) *r.text = 0;
  return r;
}

static uint64_t token_in(const record *r) { return strtoull(r->text, NULL, 16); }

static int open_claim(const char *partial, int flags, char path[PATH_MAX]) {
  errno = ENAMETOOLONG;
  if (snprintf(path, PATH_MAX, "%s" AIRY_CLAIM_SUFFIX, partial) >= PATH_MAX) return -1;
  return open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, DEFFILEMODE);
}

// These locks reach across the nodes of GPFS, where flock's do not, and unlike POSIX's they survive
// the closing of another descriptor. A file system without locks gives another error.
static bool try_lock(int fd) {
  return !fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) ||
         (errno != EAGAIN && errno != EACCES);
}

// `path` is the claim's own file, which we have locked.
static bool is_alive(const record *claim, const char *path) {
  const char *first_path = claim->text + TOKEN_DIGITS + 1;
  if (airy_file_same(first_path, path)) return false;
  int fd = open(first_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return false;
  struct flock lock = {.l_type = F_WRLCK};
  record first = read_record(fd);
  bool alive = token_in(&first) == token_in(claim) && !fcntl(fd, F_OFD_GETLK, &lock) &&
               lock.l_type != F_UNLCK;
  close(fd);
  return alive;
}

// If the name has moved on to another file, its holder ended since we opened it, and another began.
static bool is_free(int fd, const char *path) {
  struct stat opened, named;
  if (!try_lock(fd) || fstat(fd, &opened) || stat(path, &named)) return false;
  if (opened.st_ino != named.st_ino) return false;
  if (!opened.st_size) return true;
  record earlier = read_record(fd);
  return !is_alive(&earlier, path);
}

static int become_claimant(airy_claimant *claimant, int fd, const char *path, airy_pool *pool,
                           airy_err *err) {
  int rc;
  char absolute[PATH_MAX];
  uint64_t token;
  NEED(realpath(path, absolute) && getrandom(&token, sizeof token, 0) == sizeof token, AIRY_ERUN,
       "%s: %s", path, strerror(errno));
  PRINT(pool, claimant->first, "%s", absolute);
  claimant->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0); // closing the other sends its text to NFS's server
  NEED(claimant->fd >= 0, AIRY_ERUN, "%s: %s", path, strerror(errno));
  claimant->token = token | 1;
done:
  return rc;
}

int airy_claim_take(airy_claimant *claimant, const char *partial, airy_pool *pool, airy_err *err) {
  int rc;
  char path[PATH_MAX];
  record own;
  int fd = open_claim(partial, O_RDWR | O_CREAT, path);
  NEED(fd >= 0, errno == ENOSPC || errno == EDQUOT ? AIRY_ERUN : AIRY_EINPUT, "%s: %s", path,
       strerror(errno));
  NEED(is_free(fd, path), AIRY_EINPUT, "%s is locked: another run is writing this output", path);
  rc = claimant->token ? AIRY_OK : become_claimant(claimant, fd, path, pool, err);
  if (!rc) {
    int bytes =
        snprintf(own.text, sizeof own.text, "%016" PRIx64 " %s", claimant->token, claimant->first);
    if (write(fd, own.text, (size_t)bytes) != bytes || ftruncate(fd, bytes))
      rc = FAILURE(AIRY_ERUN, "%s: %s", path, strerror(errno));
  }
  if (rc) unlink(path);
done:
  if (fd >= 0) close(fd);
  return rc;
}

int airy_claim_check(uint64_t token, const char *partial, airy_err *err) {
  int rc;
  char path[PATH_MAX];
  if (!token) return AIRY_OK;
  int fd = open_claim(partial, O_RDONLY, path);
  NEED(fd >= 0 || errno == ENOENT, AIRY_ERUN, "%s: %s", path, strerror(errno));
  record claim = read_record(fd);
  NEED(token_in(&claim) == token, AIRY_ERUN,
       "%s is no longer this run's: another run has taken it over, or %s was removed", partial,
       path);
done:
  if (fd >= 0) close(fd);
  return rc;
}

void airy_claim_drop(uint64_t token, const char *partial) {
  char path[PATH_MAX];
  int fd = open_claim(partial, O_RDONLY, path);
  if (fd < 0) return;
  record claim = read_record(fd);
  close(fd);
  if (token && token_in(&claim) == token) unlink(path);
}

void airy_claimant_unlock(airy_claimant *claimant) {
  if (claimant->token) close(claimant->fd);
  claimant->token = 0;
}
