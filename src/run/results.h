// The named arrays that a job in memory gives its caller.
#pragma once

#include "core/pool.h"
#include "io/held.h"

typedef struct airy_result {
  const char *name;
  airy_array array;
  void *mapping; // that holds the data, or NULL if the pool does
  size_t mapped_bytes;
  struct airy_result *next;
} airy_result;

// Starts zeroed.
typedef struct {
  bool numbered; // the job is a batch, so each name starts with its input's number, as in 2/data
  airy_pool pool;
  airy_result *first, *last;
} airy_results;

// The array's data must last as long as the pool.
int airy_results_add(airy_results *results, int64_t input, const char *name, airy_array array,
                     airy_err *err);

// Adds each dataset of an HDF5 file by its path, and each attribute as PATH@NAME. They outlast the
// file.
int airy_results_take_file(airy_results *results, int64_t input, const airy_memory_file *file,
                           airy_err *err);

void airy_results_clear(airy_results *results);
