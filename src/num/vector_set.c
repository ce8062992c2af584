#include "num/vector_set.h"

#include <string.h>

int airy_vector_set_create(airy_vector_set *set, int64_t most_keys, airy_pool *pool,
                           airy_err *err) {
  int rc;
  int64_t slots = 2;
  while (slots < 2 * most_keys) slots *= 2;
  *set = (airy_vector_set){.mask = slots - 1};
  ALLOC_HUGE(pool, set->keys, most_keys);
  ALLOC_HUGE(pool, set->slots, slots);
  memset(set->slots, 0, slots * sizeof *set->slots); // a page that is read first faults twice
done:
  return rc;
}

static bool same(const airy_vector_key *a, const airy_vector_key *b) {
  return a->at[0] == b->at[0] && a->at[1] == b->at[1] && a->at[2] == b->at[2] &&
         a->at[3] == b->at[3];
}

// The slot that holds the key, or the empty one where it belongs.
static int64_t *slot_of(const airy_vector_set *set, airy_vector_key key) {
  uint64_t hash = 0;
  for (int i = 0; i < 4; i++) {
    double unsigned_zero = key.at[i] + 0.0;
    uint64_t bits;
    memcpy(&bits, &unsigned_zero, sizeof bits);
    hash = (hash ^ bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  }
  for (;; hash++) {
    int64_t *slot = &set->slots[hash & (uint64_t)set->mask];
    if (!*slot || same(&set->keys[*slot - 1], &key)) return slot;
  }
}

int64_t airy_vector_set_find(const airy_vector_set *set, airy_vector_key key) {
  return *slot_of(set, key) - 1;
}

int64_t airy_vector_set_add(airy_vector_set *set, airy_vector_key key) {
  int64_t *slot = slot_of(set, key);
  if (!*slot) {
    set->keys[set->count] = key;
    *slot = ++set->count;
  }
  return *slot - 1;
}
