#include "run/inputs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "io/file.h"

enum { MOST_HASHED_BYTES = 4 << 20 }; // larger files count by size and time

static void read_version(const char *path, int64_t version[3]) {
  struct stat status = {0};
  stat(path, &status);
  version[0] = status.st_size, version[1] = status.st_mtim.tv_sec,
  version[2] = status.st_mtim.tv_nsec;
}

int airy_inputs_add(airy_inputs *inputs, const char *path, airy_err *err) {
  int rc;
  struct airy_input *input;
  TRY(airy_file_check(path, NULL, err));
  ALLOC(&inputs->pool, input, 1);
  PRINT(&inputs->pool, input->path, "%s", path);
  read_version(path, input->version);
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

static int absorb_file(uLong *crc, const struct airy_input *input, airy_err *err) {
  int rc;
  const char *path = input->path;
  bool large = input->version[0] > MOST_HASHED_BYTES;
  FILE *file = fopen(path, "rb");
  NEED(file, AIRY_EINPUT, "%s: %s", path, strerror(errno));
  *crc = crc32_z(*crc, (const Bytef *)input->version,
                 large ? sizeof input->version : sizeof *input->version);
  Bytef block[1 << 16];
  for (size_t bytes; !large && (bytes = fread(block, 1, sizeof block, file));)
    *crc = crc32_z(*crc, block, bytes);
  NEED(!ferror(file), AIRY_EINPUT, "%s: %s", path, strerror(errno));
  int64_t now[3];
  read_version(path, now);
  NEED(!memcmp(now, input->version, sizeof now), AIRY_EINPUT,
       "%s changed while the job was being read", path);
done:
  if (file) fclose(file);
  return rc;
}

int airy_inputs_stamp(airy_inputs *inputs, const char *settings, airy_stamp *stamp, airy_err *err) {
  int rc;
  uLong of_files = 0, of_settings = crc32_z(0, (const Bytef *)settings, strlen(settings));
  int64_t length = 1;
  for (const struct airy_input *input = inputs->first; input; input = input->next)
    length += (int64_t)strlen(input->path) + 1;
  char *list;
  ALLOC(&inputs->pool, list, length);
  stamp->inputs = list;
  for (const struct airy_input *input = inputs->first; input; input = input->next) {
    TRY(absorb_file(&of_files, input, err));
    char *end = stpcpy(stpcpy(list, input->path), "\n");
    airy_text_repair(list);
    list = end;
  }
  snprintf(stamp->fingerprint.text, sizeof stamp->fingerprint.text, "%08x%08x",
           (unsigned)of_settings, (unsigned)of_files);
done:
  return rc;
}
