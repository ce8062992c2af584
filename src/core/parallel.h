// A loop on threads whose steps may fail.
#pragma once

#include "core/error.h"

// `thread` counts from 0, and is below the number of threads that was asked for.
typedef int airy_parallel_step(void *self, int64_t index, int thread, airy_err *err);

// Takes the steps from 0 up to `count`, in the C locale. Returns the failure with the lowest index,
// whatever the timing. Steps after a failed one may be left out.
int airy_parallel_for(int threads, int64_t count, airy_parallel_step *step, void *self,
                      airy_err *err);
