// Allocations that share a lifetime and are freed together.
#pragma once

#include <stddef.h>

#include "core/error.h"

enum { AIRY_CACHE_LINE = 64 };

// Starts zeroed. With `measuring` set it only counts bytes, and its blocks must not be touched.
typedef struct {
  struct airy_pool_block *newest;
  int64_t bytes;
  bool measuring;
} airy_pool;

// Zeroed and aligned to a cache line. NULL if the size overflows or memory is short.
void *airy_pool_alloc(airy_pool *pool, int64_t count, size_t size);
// The same for a block that is used out of order, where huge pages save most misses of the TLB.
void *airy_pool_alloc_huge(airy_pool *pool, int64_t count, size_t size);
// From 2 MiB on, it starts on a huge page, so that a disk can take it as it lies.
void *airy_pool_alloc_pages(airy_pool *pool, int64_t bytes);
void *airy_pool_copy(airy_pool *pool, const void *items, int64_t count, size_t size);
char *airy_pool_printf(airy_pool *pool, const char *format, ...) AIRY_PRINTF(2);
void airy_pool_free(airy_pool *pool);

void airy_advise_huge_pages(void *data, int64_t bytes); // for the whole ones within it

#define OUT_OF_MEMORY FAILURE(AIRY_ERUN, "out of memory")
#define HAVE_MEMORY(pointer) TRY((pointer) ? AIRY_OK : OUT_OF_MEMORY)
#define ALLOC(pool, pointer, count)                              \
  do {                                                           \
    (pointer) = airy_pool_alloc(pool, count, sizeof *(pointer)); \
    HAVE_MEMORY(pointer);                                        \
  } while (0)
#define ALLOC_HUGE(pool, pointer, count)                              \
  do {                                                                \
    (pointer) = airy_pool_alloc_huge(pool, count, sizeof *(pointer)); \
    HAVE_MEMORY(pointer);                                             \
  } while (0)
#define COPY(pool, pointer, items, count)                              \
  do {                                                                 \
    (pointer) = airy_pool_copy(pool, items, count, sizeof *(pointer)); \
    HAVE_MEMORY(pointer);                                              \
  } while (0)
#define PRINT(pool, pointer, ...)                    \
  do {                                               \
    (pointer) = airy_pool_printf(pool, __VA_ARGS__); \
    HAVE_MEMORY(pointer);                            \
  } while (0)
