#include "io/held.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char descriptors[] = "/proc/self/fd/";

static _Thread_local const airy_held *in_use;

const airy_held *airy_held_find(const airy_held *list, const char *name) {
  while (list && strcmp(list->name, name) != 0) list = list->next;
  return list;
}

const airy_held *airy_held_use(const airy_held *list) {
  const airy_held *before = in_use;
  in_use = list;
  return before;
}

const char *airy_held_path(const char *name) {
  const airy_held *held = airy_held_find(in_use, name);
  return held && held->path ? held->path : name;
}

int airy_memory_file_create(airy_memory_file *file, const void *data, int64_t bytes,
                            airy_err *err) {
  file->fd = memfd_create("airy", MFD_CLOEXEC);
  if (file->fd < 0) return FAILURE(AIRY_ERUN, "cannot make a file in memory: %s", strerror(errno));
  snprintf(file->path, sizeof file->path, "%s%d", descriptors, file->fd);
  for (int64_t at = 0, count; at < bytes; at += count) {
    count = write(file->fd, (const char *)data + at, (size_t)(bytes - at));
    if (count <= 0) return FAILURE(AIRY_ERUN, "cannot fill a file in memory: %s", strerror(errno));
  }
  return AIRY_OK;
}

void airy_memory_file_close(airy_memory_file *file) {
  if (*file->path) close(file->fd);
  *file->path = 0;
}

bool airy_path_is_in_memory(const char *path) {
  return !strncmp(path, descriptors, strlen(descriptors));
}
