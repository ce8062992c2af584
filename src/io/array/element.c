#include "io/array/element.h"

#include <math.h>
#include <string.h>

#define SWAP(bits)                                                             \
  for (char *at = values; count--; at += (bits) / 8) {                         \
    uint##bits##_t value;                                                      \
    memcpy(&value, at, sizeof value);                                          \
    memcpy(at, &(uint##bits##_t){__builtin_bswap##bits(value)}, sizeof value); \
  }

void airy_elements_to_native(airy_element type, void *values, int64_t count) {
  if (type.big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)) return;
  if (type.bytes == 2) SWAP(16)
  if (type.bytes == 4) SWAP(32)
  if (type.bytes == 8) SWAP(64)
}

static double from_half(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent     ? ldexp(1024 + fraction, exponent - 25)
                               : ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

#define WIDEN(stored, expression)                                        \
  for (int64_t i = 0; i < count; i++) {                                  \
    stored value;                                                        \
    memcpy(&value, (const char *)from + i * sizeof value, sizeof value); \
    to[i] = (double)(expression);                                        \
  }

static void widen_unsigned(int bytes, const void *from, int64_t count, double *to) {
  if (bytes == 1) WIDEN(uint8_t, value)
  if (bytes == 2) WIDEN(uint16_t, value)
  if (bytes == 4) WIDEN(uint32_t, value)
  if (bytes == 8) WIDEN(uint64_t, value)
}

static void widen_signed(int bytes, const void *from, int64_t count, double *to) {
  if (bytes == 1) WIDEN(int8_t, value)
  if (bytes == 2) WIDEN(int16_t, value)
  if (bytes == 4) WIDEN(int32_t, value)
  if (bytes == 8) WIDEN(int64_t, value)
}

static void widen_floats(int bytes, const void *from, int64_t count, double *to) {
  if (bytes == 2) WIDEN(uint16_t, from_half(value))
  if (bytes == 4) WIDEN(float, value)
  if (bytes == 8 && from != to) memmove(to, from, count * sizeof *to);
}

void airy_elements_to_doubles(airy_element type, const void *from, int64_t count, double *to) {
  switch (type.kind) {
    case AIRY_UNSIGNED: widen_unsigned(type.bytes, from, count, to); break;
    case AIRY_SIGNED: widen_signed(type.bytes, from, count, to); break;
    default: widen_floats(type.bytes, from, count, to);
  }
}
