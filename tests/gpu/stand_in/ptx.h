// What the statements of ptx_instructions.py call.
#pragma once

#include <fenv.h>
#include <string.h>
#include <tgmath.h>

#include "kernel.h"

#define INLINE static inline __attribute__((always_inline))

#define COUNT(instructions, bytes)    \
  ptx_instructions += (instructions); \
  ptx_global_bytes += (bytes)

#define ANNOUNCE(crc, list)                                 \
  __attribute__((constructor)) static void announce(void) { \
    static ptx_module module = {crc, list};                 \
    module.next = ptx_modules;                              \
    ptx_modules = &module;                                  \
  }

// A card gives the sign bit alone for a NaN, unless it goes from a float to 32 bits or fewer.
#define SATURATED(type, x, least, most)                                                         \
  (isnan(x)         ? (type)(sizeof(x) + sizeof(type) > 8 ? 1ull << (8 * sizeof(type) - 1) : 0) \
   : (x) <= (least) ? (type)(least)                                                             \
   : (x) >= (most)  ? (type)(most)                                                              \
                    : (type)(x))

#define REINTERPRET(name, from, to)     \
  INLINE to name(from value) {          \
    to same;                            \
    memcpy(&same, &value, sizeof same); \
    return same;                        \
  }
REINTERPRET(bits_of_float, float, uint32_t)
REINTERPRET(bits_of_double, double, uint64_t)
REINTERPRET(float_of_bits, uint32_t, float)
REINTERPRET(double_of_bits, uint64_t, double)

INLINE void *in_global(uint64_t address, int bytes) {
  if ((address & (device_bit | (bytes - 1))) != device_bit)
    ptx_bad_access("global", address, bytes);
  return host_pointer(address);
}

INLINE void *in_shared(uint32_t address, int bytes) {
  if (address % bytes || (uint64_t)address + bytes > ptx_shared_used)
    ptx_bad_access("shared", address, bytes);
  return ptx_shared + address;
}

INLINE void *in_local(uint64_t address, int bytes) {
  if (address % bytes) ptx_bad_access("local", address, bytes);
  return (void *)address;
}

INLINE void *in_param(uint64_t address, int bytes) { return (void *)address; }

INLINE void *in_const(uint64_t address, int bytes) { return in_global(address, bytes); }

INLINE void *in_generic(uint64_t address, int bytes) {
  return address & device_bit ? in_global(address, bytes) : in_local(address, bytes);
}

INLINE uint64_t low_bits(int count) { return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX; }

INLINE uint64_t insert_bits(uint64_t field, uint64_t base, int start, int length) {
  if (start >= 64) return base;
  uint64_t mask = low_bits(length) << start;
  return (base & ~mask) | (field << start & mask);
}

// `value` is widened as its own type is, so a signed one has its sign beyond its last bit.
INLINE uint64_t extract_bits(__int128 value, int start, int length, bool is_signed) {
  uint64_t field = (uint64_t)(value >> (start < 64 ? start : 64)) & low_bits(length);
  bool negative = is_signed && length > 0 && length <= 64 && field >> (length - 1);
  return negative ? field | ~low_bits(length) : field;
}

INLINE uint64_t reverse_bits(uint64_t value, int bits) {
  uint64_t reversed = 0;
  for (int bit = 0; bit < bits; bit++) reversed |= (value >> bit & 1) << (bits - 1 - bit);
  return reversed;
}

INLINE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint64_t both = (uint64_t)high << 32 | low;
  uint32_t result = 0;
  for (int place = 0; place < 4; place++) {
    uint32_t selector = selectors >> 4 * place;
    uint32_t byte = both >> 8 * (selector & 7) & 0xff;
    if (selector & 8) byte = byte & 0x80 ? 0xff : 0;
    result |= byte << 8 * place;
  }
  return result;
}
