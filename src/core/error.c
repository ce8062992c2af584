#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

void airy_err_set(airy_err *err, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(err->text, sizeof err->text, format, args);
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
