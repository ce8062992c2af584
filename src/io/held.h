// What the library's caller has put under a name, in place of a file.
#pragma once

#include "core/error.h"

typedef struct airy_held {
  const char *name;
  airy_array array; // of real numbers, with no empty axis; or a file's text, as a single element
  const char *path; // of a file in memory that has the text; NULL for numbers
  const struct airy_held *next;
} airy_held;

// The first of the list with that name, or NULL.
const airy_held *airy_held_find(const airy_held *list, const char *name);

// io/file.h then reads the list's texts in place of files, on this thread, as set-up files name
// each other at any depth. Returns the list before.
const airy_held *airy_held_use(const airy_held *list);

// What to open for a name: that of a held text's file, or else the name itself.
const char *airy_held_path(const char *name);

// A file in memory, which no disk holds and which ends with its descriptor or the process.
typedef struct {
  int fd; // 0 or more once `path` is set
  char path[32];
} airy_memory_file;

int airy_memory_file_create(airy_memory_file *file, const void *data, int64_t bytes, airy_err *err);
void airy_memory_file_close(airy_memory_file *file); // takes a zeroed one
bool airy_path_is_in_memory(const char *path);
