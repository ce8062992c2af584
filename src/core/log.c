#include "core/log.h"

#include "core/guest.h"

void airy_warn(const airy_log *log, const char *format, ...) {
  if (!log->warn) return;
  airy_err message;
  va_list args;
  va_start(args, format);
  airy_err_format(&message, format, args);
  va_end(args);
  AIRY_IN_HOST_LOCALE;
  log->warn(log->user, message.text);
}
