#include "run/state.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "core/base.h"
#include "io/file.h"

enum { FORMAT_VERSION = 1 };
static const char magic[8] = {'a', 'i', 'r', 'y', 's', 't', 'a', 't'};

// Little-endian 64-bit words. A bit for each unit follows them, and then the checksum.
enum {
  MAGIC,
  VERSION,
  FINGERPRINT,
  UNITS = FINGERPRINT + 2,
  PARTIAL_BYTES,
  MAY_OVERWRITE,
  CHOICES,
  BITS = CHOICES + AIRY_PLAN_CHOICES
};

static int64_t word_count(int64_t units) { return BITS + airy_div_up(units, 64) + 1; }

static uint64_t checksum(const uint64_t *words, int64_t count) {
  return crc32_z(0, (const Bytef *)words, (count - 1) * sizeof *words);
}

// A file system without locks gives another error, and we go on without.
static bool held_by_another(int fd) { return flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; }

int airy_state_lock(airy_state_file *file, const char *path, airy_pool *pool, airy_err *err) {
  int rc, fd = -1;
  struct stat opened, named;
  *file = (airy_state_file){.path = path, .fd = -1};
  PRINT(pool, file->draft, "%s.new", path);
  fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  NEED(fd >= 0, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  // If the name has moved on to another file, its holder saved or finished since we opened it.
  NEED(!held_by_another(fd) && !fstat(fd, &opened) && !stat(path, &named) &&
           opened.st_ino == named.st_ino,
       AIRY_EINPUT, "%s is locked: another run is writing this output", path);
  file->fd = fd;
  file->empty = !opened.st_size;
done:
  if (rc && fd >= 0) close(fd);
  return rc;
}

int airy_state_load(const airy_state_file *file, airy_pool *pool, airy_state *state,
                    airy_err *err) {
  int rc;
  struct stat status;
  uint64_t *words;
  bool *finished;
  NEED(!file->empty, AIRY_EINPUT, "%s is missing or empty", file->path);
  NEED(!fstat(file->fd, &status), AIRY_ERUN, "%s: %s", file->path, strerror(errno));
  int64_t count = status.st_size / 8;
  NEED(count > BITS && count <= word_count(INT32_MAX), AIRY_EINPUT, "%s is damaged", file->path);
  ALLOC(pool, words, count + 1);
  NEED(pread(file->fd, words, count * 8 + 8, 0) == count * 8 &&
           !memcmp(words, magic, sizeof magic) &&
           le64toh(words[count - 1]) == checksum(words, count),
       AIRY_EINPUT, "%s is damaged", file->path);
  NEED(le64toh(words[VERSION]) == FORMAT_VERSION, AIRY_EINPUT,
       "%s has format version %" PRIu64 ", from a newer airy", file->path, le64toh(words[VERSION]));
  *state = (airy_state){.units = (int64_t)(le64toh(words[UNITS]) & INT32_MAX),
                        .partial_bytes = (int64_t)le64toh(words[PARTIAL_BYTES]),
                        .may_overwrite = words[MAY_OVERWRITE]};
  NEED(count == word_count(state->units), AIRY_EINPUT, "%s is damaged", file->path);
  memcpy(state->fingerprint.text, words + FINGERPRINT, 2 * sizeof *words);
  for (int i = 0; i < AIRY_PLAN_CHOICES; i++)
    state->choices[i] = (int64_t)le64toh(words[CHOICES + i]);
  ALLOC(pool, finished, state->units);
  for (int64_t unit = 0; unit < state->units; unit++) {
    finished[unit] = ((const uint8_t *)(words + BITS))[unit / 8] >> unit % 8 & 1;
    if (finished[unit]) state->finished = finished;
  }
done:
  return rc;
}

int airy_state_save(airy_state_file *file, const airy_state *state, airy_err *err) {
  int rc, fd = -1;
  airy_pool pool = {0};
  int64_t count = word_count(state->units);
  uint64_t *words;
  ALLOC(&pool, words, count);
  memcpy(words + MAGIC, magic, sizeof magic);
  memcpy(words + FINGERPRINT, state->fingerprint.text, 2 * sizeof *words);
  words[VERSION] = htole64(FORMAT_VERSION);
  words[UNITS] = htole64(state->units);
  words[PARTIAL_BYTES] = htole64(state->partial_bytes);
  words[MAY_OVERWRITE] = htole64(state->may_overwrite);
  for (int i = 0; i < AIRY_PLAN_CHOICES; i++) words[CHOICES + i] = htole64(state->choices[i]);
  for (int64_t unit = 0; state->finished && unit < state->units; unit++)
    ((uint8_t *)(words + BITS))[unit / 8] |= state->finished[unit] << unit % 8;
  words[count - 1] = htole64(checksum(words, count));
  TRY(airy_file_write_new(file->draft, words, count * 8, &fd, err));
  flock(fd, LOCK_EX | LOCK_NB); // before it takes the name
  TRY(airy_file_publish(file->draft, file->path, err));
  int old = file->fd;
  file->fd = fd, file->empty = false;
  fd = old;
done:
  if (rc && fd >= 0) unlink(file->draft);
  if (fd >= 0) close(fd);
  airy_pool_free(&pool);
  return rc;
}

void airy_state_unlock(airy_state_file *file, bool remove) {
  if (file->fd < 0) return;
  if (remove || file->empty) {
    unlink(file->draft);
    unlink(file->path);
  }
  close(file->fd);
  file->fd = -1;
}
