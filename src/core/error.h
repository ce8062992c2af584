// One way out: a function declares `int rc`, takes `airy_err *err` and ends in `done:`.
#pragma once

#include "airy.h"

#define AIRY_PRINTF(format_at) __attribute__((format(printf, (format_at), (format_at) + 1)))

void airy_err_set(airy_err *err, const char *format, ...) AIRY_PRINTF(2);

// Puts "PREFIX: " before the message if rc is an error. Returns rc.
int airy_err_prefix(int rc, airy_err *err, const char *format, ...) AIRY_PRINTF(3);

#define TRY(call)      \
  do {                 \
    rc = (call);       \
    if (rc) goto done; \
  } while (0)
#define FAILURE(code, ...) (airy_err_set(err, __VA_ARGS__), (code))
#define NEED(ok, code, ...) TRY((ok) ? AIRY_OK : FAILURE(code, __VA_ARGS__))
