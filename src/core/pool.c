#include "core/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base.h"

#ifdef AIRY_SANITIZED
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) (void)0
#endif

enum { HUGE_PAGE = 2 << 20 };

struct airy_pool_block {
  struct airy_pool_block *older;
};

void *airy_pool_alloc(airy_pool *pool, int64_t count, size_t size) {
  if (count < 0) return NULL;
  int64_t bytes = airy_times(count, (int64_t)size);
  if (pool->measuring) {
    pool->bytes = airy_times(pool->bytes + bytes, 1);
    return pool;
  }
  if (bytes > INT64_C(1) << 48) return NULL;
  // Unlike aligned_alloc and memset, calloc leaves large blocks unmapped until they are used.
  struct airy_pool_block *block = calloc(1, bytes + AIRY_CACHE_LINE);
  if (!block) return NULL;
  block->older = pool->newest;
  pool->newest = block;
  pool->bytes += bytes;
  size_t slack = (uintptr_t)block % AIRY_CACHE_LINE;
  char *data = (char *)block + AIRY_CACHE_LINE - slack;
  ASAN_POISON_MEMORY_REGION(data + bytes, slack);
  return data;
}

void airy_advise_huge_pages(void *data, int64_t bytes) {
  int64_t lead = (int64_t)(-(uintptr_t)data % HUGE_PAGE), rest = bytes - lead;
  if (rest >= HUGE_PAGE) madvise((char *)data + lead, rest - rest % HUGE_PAGE, MADV_HUGEPAGE);
}

void *airy_pool_alloc_huge(airy_pool *pool, int64_t count, size_t size) {
  char *data = airy_pool_alloc(pool, count, size);
  if (data && !pool->measuring) airy_advise_huge_pages(data, count * (int64_t)size);
  return data;
}

void *airy_pool_alloc_pages(airy_pool *pool, int64_t bytes) {
  if (bytes < HUGE_PAGE) return airy_pool_alloc(pool, bytes, 1);
  char *data = airy_pool_alloc(pool, bytes + HUGE_PAGE, 1);
  if (!data) return NULL;
  data += -(uintptr_t)data % HUGE_PAGE;
  madvise(data, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
  return data;
}

void *airy_pool_copy(airy_pool *pool, const void *items, int64_t count, size_t size) {
  void *copy = airy_pool_alloc(pool, count, size);
  if (copy && count) memcpy(copy, items, count * size);
  return copy;
}

char *airy_pool_printf(airy_pool *pool, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  char *text = length < 0 ? NULL : airy_pool_alloc(pool, length + INT64_C(1), 1);
  if (!text) return NULL;
  va_start(args, format);
  vsnprintf(text, (size_t)length + 1, format, args);
  va_end(args);
  return text;
}

void airy_pool_free(airy_pool *pool) {
  while (pool->newest) {
    struct airy_pool_block *block = pool->newest;
    pool->newest = block->older;
    free(block);
  }
  pool->bytes = 0;
}
