// The check of a row of results, on any device.
#pragma once

#include "core/error.h"

// The message calls the row so, with this number.
int airy_integrate_check_row(const airy_integrate_results *results, int64_t row, int64_t bins,
                             const char *noun, int64_t number, airy_err *err);
