// The unpacked chunks of stacks, which a rank's threads share, so that tiles with halos unpack each
// about once. It holds *cells*: chunks, or small ones in groups.
#pragma once

#include "volume/stack.h"

typedef struct airy_chunk_cache airy_chunk_cache;

bool airy_stack_has_chunks(const airy_stack *stack);

// The sides of such a stack's cells. Returns the bytes of one.
int64_t airy_chunk_cache_cell(const airy_stack *stack, int64_t *sides);

// The bytes of all the cells that so many planes of so many whole rows may touch.
int64_t airy_chunk_cache_span_bytes(const airy_stack *stack, int64_t planes, int64_t rows);

// For cells of up to `cell_bytes`. Memory is taken as they are read.
int airy_chunk_cache_create(int64_t cells, int64_t cell_bytes, airy_chunk_cache **cache,
                            airy_err *err);
void airy_chunk_cache_free(airy_chunk_cache *cache);

// Fills a view through the stack's cache. From any thread, with a reader of its own.
int airy_chunk_cache_read(airy_array_reader *reader, const airy_stack *stack, int64_t volume,
                          const airy_view *to, airy_err *err);
