// The check of a batch's results, on any device.
#include <float.h>
#include <inttypes.h>

#include "integrate/overflow.h"
#include "num/finite.h"

static bool has_infinity(const float *values, int64_t count) {
  int found = 0;
  for (int64_t i = 0; i < count; i++) found |= fabsf(values[i]) > FLT_MAX;
  return found;
}

int airy_integrate_check_results(const airy_integrate_piece *p, airy_err *err) {
  const airy_integrate_results *r = &p->batch.results;
  int64_t bins = p->job->model.weights.bins;
  for (int i = 0; i < p->batch.frames; i++) {
    if (p->batch.fault[i]) continue;
    int64_t at = i * bins;
    if (has_infinity(r->intensity + at, bins) ||
        (r->errors && has_infinity(r->errors + at, bins)) ||
        (r->count && !(airy_doubles_within(r->sum_signal + at, bins, DBL_MAX) &&
                       airy_doubles_within(r->sum_normalization + at, bins, DBL_MAX))))
      return FAILURE(AIRY_ERUN,
                     "the sums of frame %" PRId64
                     " overflow; check its values, and the dark, flat, normalization and geometry",
                     p->batch.first + i);
  }
  return AIRY_OK;
}
