// cmocka, and the few helpers that the C tests share.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "core/base.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

// A failure jumps away, which abort() tells the static analyser.
#define CHECK(ok, ...)          \
  do {                          \
    if (!(ok)) {                \
      print_error(__VA_ARGS__); \
      fail();                   \
      abort();                  \
    }                           \
  } while (0)

// These two need an `airy_err err`.
#define assert_ok(call) CHECK(!(call), "%s\n", err.text)
#define assert_refused(call, words)                                                         \
  CHECK((call) == AIRY_EINPUT && strstr(err.text, words), "expected '%s' in '%s'\n", words, \
        err.text)

#define assert_near(value, expected, tolerance)                                                \
  CHECK(fabs((value) - (expected)) <= (tolerance), "%.17g, expected %.17g\n", (double)(value), \
        (double)(expected))

typedef struct {
  unsigned short state[3];
} dice;

static inline dice seeded(int seed) {
  return (dice){{0x330E, (unsigned short)(seed * 40503), (unsigned short)seed}};
}
static inline double uniform(dice *d, double low, double high) {
  return low + (high - low) * erand48(d->state);
}
static inline int roll(dice *d, int low, int high) {
  return low + (int)(erand48(d->state) * (high - low + 1));
}
