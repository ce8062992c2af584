#include "core/error.h"

#include <stdio.h>

#include "core/guest.h"

void airy_err_format(airy_err *err, const char *format, va_list args) {
  AIRY_IN_C_LOCALE; // any thread may fail
  airy_err raw;
  char *to = err->text;
  vsnprintf(raw.text, sizeof raw.text, format, args);
  for (const char *from = raw.text; *from && to < err->text + sizeof err->text - 5; from++)
    to += sprintf(to, (uint8_t)*from < ' ' || *from == 127 ? "\\x%02X" : "%c", *from);
  *to = 0;
}

void airy_err_set(airy_err *err, const char *format, ...) {
  va_list args;
  va_start(args, format);
  airy_err_format(err, format, args);
  va_end(args);
}

int airy_err_prefix(int rc, airy_err *err, const char *format, ...) {
  if (!rc) return rc;
  airy_err prefix, cause = *err;
  va_list args;
  va_start(args, format);
  vsnprintf(prefix.text, sizeof prefix.text, format, args);
  va_end(args);
  airy_err_set(err, "%s: %s", prefix.text, cause.text);
  return rc;
}
