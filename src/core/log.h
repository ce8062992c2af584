// Warnings, passed to whoever runs the library.
#pragma once

#include "core/error.h"

typedef struct {
  void (*warn)(void *user, const char *text); // may be NULL
  void *user;
} airy_log;

void airy_warn(const airy_log *log, const char *format, ...) AIRY_PRINTF(2);
