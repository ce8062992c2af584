// Copies plain values that are evenly spaced, in a file or in memory, into a packed array.
#pragma once

#include "core/error.h"

enum { AIRY_STRIDED_MOST_AXES = 5 };

typedef struct {
  int fd; // of the file `path`, unless `memory` is set
  const char *path, *memory;
  int64_t offset; // of the first value
  int value_bytes, rank;
  int64_t size[AIRY_STRIDED_MOST_AXES];
  int64_t stride[AIRY_STRIDED_MOST_AXES]; // in bytes, of either sign
} airy_strided;

// In C's order, and in the stored byte order. From any thread.
int airy_strided_read(const airy_strided *from, void *values, airy_err *err);
