// Preloaded into airy, this stands in for other people and for lesser file systems.
//
// $MEDDLE_COMMAND runs once in a shell, while airy's main thread waits. That is when airy looks for
// a stop for the $MEDDLE_LOOKS-th time, or later if it has not made $MEDDLE_WRITES writes since its
// first look. $MEDDLE_LACKS lists what the file system lacks: locks, fallocate, noreplace or link.
// Files whose names hold $MEDDLE_FULL cannot be synced, as if they were over a quota.
// airy is killed when it looks for a stop for the $MEDDLE_LAST_LOOK-th time, or once the path
// $MEDDLE_KILLED_AT exists.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#pragma GCC diagnostic ignored "-Wpedantic" // dlsym gives functions as data
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_long looks, writes;

static const char *text_of(const char *name) {
  const char *text = getenv(name);
  return text ? text : "";
}

static long setting(const char *name) { return strtol(text_of(name), NULL, 10); }

static bool lacks(const char *feature) { return strstr(text_of("MEDDLE_LACKS"), feature); }

static int fail(int error) {
  errno = error;
  return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, cert-env33-c)
int sigpending(sigset_t *pending) {
  const char *command = getenv("MEDDLE_COMMAND");
  if (++looks >= setting("MEDDLE_LOOKS") && writes >= setting("MEDDLE_WRITES") && command) {
    unsetenv("MEDDLE_COMMAND"); // for this process and for those that it starts
    if (system(command)) abort();
  }
  if (looks == setting("MEDDLE_LAST_LOOK")) raise(SIGKILL);
  if (!access(text_of("MEDDLE_KILLED_AT"), F_OK)) raise(SIGKILL);
  return REAL(sigpending)(pending);
}

ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset) {
  writes += looks > 0;
  return REAL(pwrite)(fd, data, bytes, offset);
}

ssize_t pwrite64(int fd, const void *data, size_t bytes, off64_t offset) {
  return pwrite(fd, data, bytes, offset);
}

int fcntl(int fd, int request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  if (!lacks("locks") || (request != F_OFD_SETLK && request != F_OFD_GETLK))
    return REAL(fcntl)(fd, request, argument);
  if (request == F_OFD_GETLK) ((struct flock *)argument)->l_type = F_UNLCK;
  return 0;
}

// As on GPFS, where it does not reach other nodes.
int flock(int fd, int operation) {
  (void)fd;
  (void)operation;
  return 0;
}

int fallocate(int fd, int mode, off_t offset, off_t bytes) {
  return lacks("fallocate") ? fail(EOPNOTSUPP) : REAL(fallocate)(fd, mode, offset, bytes);
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
  return lacks("noreplace") ? fail(EINVAL)
                            : REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int link(const char *from, const char *to) {
  return lacks("link") ? fail(EPERM) : REAL(link)(from, to);
}

int fsync(int fd) {
  char descriptor[64], path[PATH_MAX] = "";
  snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", fd);
  bool full = *text_of("MEDDLE_FULL") && readlink(descriptor, path, sizeof path - 1) > 0 &&
              strstr(path, text_of("MEDDLE_FULL"));
  return full ? fail(EDQUOT) : REAL(fsync)(fd);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, cert-env33-c)
