// A hash table from 64-bit keys to numbers.
#pragma once

#include "core/buffer.h"

// Starts zeroed. Free its `room`.
typedef struct {
  airy_buffer room;
  int64_t count;
  int bits;
} airy_key_map;

#define AIRY_NO_NUMBER UINT32_MAX

// AIRY_NO_NUMBER if the key is not there.
uint32_t airy_key_map_find(const airy_key_map *map, int64_t key);

// The key is not yet there.
int airy_key_map_add(airy_key_map *map, int64_t key, uint32_t number, airy_err *err);
