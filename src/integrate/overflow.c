#include "integrate/overflow.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "num/finite.h"

static bool has_infinity(const float *values, int64_t count) {
  int found = 0;
  for (int64_t i = 0; i < count; i++) found |= fabsf(values[i]) > FLT_MAX;
  return found;
}

int airy_integrate_check_row(const airy_integrate_results *r, int64_t row, int64_t bins,
                             const char *noun, int64_t number, airy_err *err) {
  int64_t at = row * bins;
  if (has_infinity(r->intensity + at, bins) || (r->errors && has_infinity(r->errors + at, bins)) ||
      (r->count && !(airy_doubles_within(r->sum_signal + at, bins, DBL_MAX) &&
                     airy_doubles_within(r->sum_normalization + at, bins, DBL_MAX))))
    return FAILURE(AIRY_ERUN,
                   "the sums of %s %" PRId64
                   " overflow; check its values, and the dark, flat, normalization and geometry",
                   noun, number);
  return AIRY_OK;
}
