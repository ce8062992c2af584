// Disjoint sets, in which a parent's index is never above its child's.
#pragma once

#include <stdint.h>

static inline uint32_t airy_image_root(uint32_t *parent, uint32_t i) {
  for (; parent[i] != i; i = parent[i]) parent[i] = parent[parent[i]];
  return i;
}

static inline void airy_image_unite(uint32_t *parent, uint32_t a, uint32_t b) {
  a = airy_image_root(parent, a);
  b = airy_image_root(parent, b);
  parent[a > b ? a : b] = a > b ? b : a;
}
