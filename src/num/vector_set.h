// A hash set of keys of four doubles, which numbers them in order of arrival.
#pragma once

#include "core/pool.h"

typedef struct {
  double at[4];
} airy_vector_key;

typedef struct {
  int64_t count, mask;
  airy_vector_key *keys;
  int64_t *slots; // a key's number plus one, or 0
} airy_vector_set;

int airy_vector_set_create(airy_vector_set *set, int64_t most_keys, airy_pool *pool, airy_err *err);

// The key's number, or -1.
int64_t airy_vector_set_find(const airy_vector_set *set, airy_vector_key key);

// The key's number, which is the old `count` if it is new.
int64_t airy_vector_set_add(airy_vector_set *set, airy_vector_key key);
