// The time that an H100 on PCIe 5 would take for counted work. The rates are the maker's.
#pragma once

#include <math.h>

typedef struct {
  double instructions, memory_bytes, launches, bus_bytes;
} airy_card_work;

// Kernels wait for arithmetic or for memory. Copies count in full, though streams hide some.
static inline double airy_card_seconds(airy_card_work work) {
  return fmax(work.instructions / 2e13, work.memory_bytes / 3e12) + 4e-6 * work.launches +
         work.bus_bytes / 5e10;
}

// The cores that a cluster gives with a card. Their number may not follow the thread count, which
// would then change the bits.
enum { AIRY_CORES_PER_CARD = 16 };
