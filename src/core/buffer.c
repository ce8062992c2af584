#include "core/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "core/base.h"

static char *aligned(void *block) { return (char *)block + -(uintptr_t)block % AIRY_CACHE_LINE; }

int airy_buffer_fit(airy_buffer *buffer, int64_t bytes, airy_err *err) {
  if (buffer->at && bytes <= buffer->bytes) return AIRY_OK;
  bytes = airy_max(bytes, 2 * buffer->bytes);
  ptrdiff_t lead = buffer->at ? buffer->at - (char *)buffer->block : 0;
  char *block = realloc(buffer->block, bytes + AIRY_CACHE_LINE); // large ones move without a copy
  if (!block) return OUT_OF_MEMORY;
  buffer->at = aligned(block);
  if (buffer->at != block + lead) memmove(buffer->at, block + lead, buffer->bytes);
  buffer->block = block;
  buffer->bytes = bytes;
  return AIRY_OK;
}

int airy_buffer_renew(airy_buffer *buffer, int64_t bytes, airy_err *err) {
  if (buffer->at && bytes <= buffer->bytes) return AIRY_OK;
  airy_buffer_free(buffer);
  bytes += bytes / 8; // as the next need may be a little more
  buffer->block = calloc(1, bytes + AIRY_CACHE_LINE);
  if (!buffer->block) return OUT_OF_MEMORY;
  buffer->at = aligned(buffer->block);
  buffer->bytes = bytes;
  airy_advise_huge_pages(buffer->at, bytes);
  return AIRY_OK;
}

int airy_buffer_append(airy_buffer *buffer, const void *data, int64_t bytes, airy_err *err) {
  int rc = airy_buffer_fit(buffer, buffer->used + bytes, err);
  if (rc || !bytes) return rc;
  memcpy(buffer->at + buffer->used, data, bytes);
  buffer->used += bytes;
  return AIRY_OK;
}

void airy_buffer_free(airy_buffer *buffer) {
  free(buffer->block);
  *buffer = (airy_buffer){0};
}
