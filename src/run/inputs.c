#include "run/inputs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "io/file.h"

enum { MOST_HASHED_BYTES = 16 << 20 }; // larger files count by size and time

typedef struct {
  uLong crc, adler;
} digest;

int airy_inputs_add(airy_inputs *inputs, const char *path, airy_err *err) {
  int rc;
  struct airy_input *input;
  TRY(airy_file_check(path, NULL, err));
  ALLOC(&inputs->pool, input, 1);
  PRINT(&inputs->pool, input->path, "%s", path);
  *(inputs->last ? &inputs->last->next : &inputs->first) = input;
  inputs->last = input;
done:
  return rc;
}

const char *airy_inputs_find(const airy_inputs *inputs, const char *path) {
  for (const struct airy_input *input = inputs->first; input; input = input->next)
    if (airy_file_same(input->path, path)) return input->path;
  return NULL;
}

static void absorb(digest *d, const void *data, size_t bytes) {
  d->crc = crc32_z(d->crc, data, bytes);
  d->adler = adler32_z(d->adler, data, bytes);
}

static int absorb_file(digest *d, const char *path, airy_err *err) {
  int rc;
  struct stat status;
  FILE *file = fopen(path, "rb");
  NEED(file && !fstat(fileno(file), &status), AIRY_EINPUT, "%s: %s", path, strerror(errno));
  absorb(d, &(int64_t){status.st_size}, sizeof(int64_t));
  if (status.st_size > MOST_HASHED_BYTES) {
    absorb(d, (int64_t[]){status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, 2 * sizeof(int64_t));
    goto done;
  }
  char block[1 << 16];
  for (size_t bytes; (bytes = fread(block, 1, sizeof block, file));) absorb(d, block, bytes);
  NEED(!ferror(file), AIRY_EINPUT, "%s: %s", path, strerror(errno));
done:
  if (file) fclose(file);
  return rc;
}

int airy_inputs_stamp(airy_inputs *inputs, airy_stamp *stamp, airy_err *err) {
  int rc;
  digest d = {0, 1};
  absorb(&d, stamp->settings, strlen(stamp->settings));
  int64_t length = 1;
  for (const struct airy_input *input = inputs->first; input; input = input->next)
    length += (int64_t)strlen(input->path) + 1;
  char *list;
  ALLOC(&inputs->pool, list, length);
  stamp->inputs = list;
  for (const struct airy_input *input = inputs->first; input; input = input->next) {
    TRY(absorb_file(&d, input->path, err));
    char *end = stpcpy(stpcpy(list, input->path), "\n");
    airy_text_repair(list);
    list = end;
  }
  snprintf(stamp->fingerprint.text, sizeof stamp->fingerprint.text, "%08x%08x", (unsigned)d.crc,
           (unsigned)d.adler);
done:
  return rc;
}
