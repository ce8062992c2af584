// For tests that run on the device that their first argument names.
#pragma once

#include <stdio.h>

#include "check.h"
#include "run/device.h"

enum { SKIPPED = 77 };

// 0, or the code to exit with.
static inline int open_named_device(int argc, char **argv, airy_ctx *ctx) {
  airy_err err;
  airy_settings settings = {.device = argc > 1 ? argv[1] : "cpu", .threads = 2};
  int rc = airy_ctx_open_alone(ctx, &settings, &err);
  if (rc) printf("%s\n", err.text);
  if (!rc && argc > 2) cmocka_set_test_filter(argv[2]);
  return rc == AIRY_EINPUT ? SKIPPED : rc;
}

// Copies doubles to reals of either precision, and back.
static inline void narrow(airy_precision precision, const double *from, int64_t count, void *to) {
  for (int64_t i = 0; i < count; i++)
    if (precision == AIRY_SINGLE)
      ((float *)to)[i] = (float)from[i];
    else
      ((double *)to)[i] = from[i];
}

static inline double real_at(airy_precision precision, const void *reals, int64_t i) {
  return precision == AIRY_SINGLE ? ((const float *)reals)[i] : ((const double *)reals)[i];
}
