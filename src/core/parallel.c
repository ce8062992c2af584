#include "core/parallel.h"

#include <omp.h>
#include <stdatomic.h>

#include "core/guest.h"
#include "core/lock.h"

int airy_parallel_for(int threads, int64_t count, airy_parallel_step *step, void *self,
                      airy_err *err) {
  AIRY_LENDING(AIRY_LOCK_HDF5); // a step may need it
  int rc = AIRY_OK;
  _Atomic int64_t first_failure = count;
#pragma omp parallel num_threads(threads) if (threads > 1 && count > 1)
  {
    AIRY_IN_C_LOCALE;
#pragma omp for schedule(guided) nowait
    for (int64_t index = 0; index < count; index++) {
      airy_err cause;
      int failure = index < first_failure ? step(self, index, omp_get_thread_num(), &cause) : 0;
      if (!failure) continue;
      airy_lock(AIRY_LOCK_BRIEF);
      if (index < first_failure) {
        first_failure = index;
        rc = failure;
        *err = cause;
      }
      airy_unlock(AIRY_LOCK_BRIEF);
    }
  }
  return rc;
}
