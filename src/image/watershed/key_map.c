#include "image/watershed/key_map.h"

#include <string.h>

enum { LEAST_BITS = 8 };

typedef struct __attribute__((packed)) {
  int64_t key;
  uint32_t number;
} cell;

// The key's cell, or the empty one where it would go.
static cell *seek(const airy_key_map *map, int64_t key) {
  cell *cells = (cell *)map->room.at;
  uint64_t last = (UINT64_C(1) << map->bits) - 1;
  uint64_t i = (uint64_t)key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - map->bits);
  while (cells[i].number != AIRY_NO_NUMBER && cells[i].key != key) i = (i + 1) & last;
  return &cells[i];
}

uint32_t airy_key_map_find(const airy_key_map *map, int64_t key) {
  return map->count ? seek(map, key)->number : AIRY_NO_NUMBER;
}

static int grow(airy_key_map *map, airy_err *err) {
  int rc;
  airy_key_map larger = {.count = map->count, .bits = map->bits ? map->bits + 1 : LEAST_BITS};
  const cell *old = (const cell *)map->room.at;
  TRY(airy_buffer_fit(&larger.room, (int64_t)sizeof(cell) << larger.bits, err));
  memset(larger.room.at, 0xFF, sizeof(cell) << larger.bits);
  for (int64_t i = 0; map->bits && i < INT64_C(1) << map->bits; i++)
    if (old[i].number != AIRY_NO_NUMBER) *seek(&larger, old[i].key) = old[i];
  airy_buffer_free(&map->room);
  *map = larger;
done:
  return rc;
}

int airy_key_map_add(airy_key_map *map, int64_t key, uint32_t number, airy_err *err) {
  int rc = AIRY_OK;
  if (4 * (map->count + 1) > INT64_C(3) << map->bits) TRY(grow(map, err));
  *seek(map, key) = (cell){.key = key, .number = number};
  map->count++;
done:
  return rc;
}
