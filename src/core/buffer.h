// Host memory that grows on demand.
#pragma once

#include "core/pool.h"

// Starts zeroed.
typedef struct {
  char *at;      // aligned to a cache line
  int64_t bytes; // that there is room for
  int64_t used;  // by airy_buffer_append
  void *block;
} airy_buffer;

// Makes room for so many bytes, and keeps what the buffer holds.
int airy_buffer_fit(airy_buffer *buffer, int64_t bytes, airy_err *err);

// The same for contents that may be lost. New memory is zeroed, and on huge pages.
int airy_buffer_renew(airy_buffer *buffer, int64_t bytes, airy_err *err);

int airy_buffer_append(airy_buffer *buffer, const void *data, int64_t bytes, airy_err *err);

// Leaves it zeroed.
void airy_buffer_free(airy_buffer *buffer);
