#include "integrate/units.h"

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "integrate/overflow.h"

// A part is a GPU's batch, or two of the CPU's. A frame that needs its own weights takes ten times
// as long.
enum { PART_FRAMES = 32, MOVING_PART_FRAMES = 4 };

int64_t airy_integrate_detectors(const airy_integrate_job *job) {
  int64_t count = 0;
  for (; job; job = job->next) count++;
  return count;
}

static int64_t part_frames(const airy_integrate_job *job) {
  return job->poses ? MOVING_PART_FRAMES : PART_FRAMES;
}

int64_t airy_integrate_parts(const airy_integrate_job *job) {
  return job->merge > 2 * part_frames(job) ? airy_div_up(job->merge, part_frames(job)) : 1;
}

int64_t airy_integrate_units_in_all(const airy_integrate_job *job) {
  return airy_div_up(airy_integrate_rows(job), job->unit_rows) * airy_integrate_parts(job);
}

static int64_t bytes_per_bin(const airy_integrate_job *job) {
  return (job->keeps_sums ? 3 * 8 : 0) + (job->model.setup.errors ? 2 * 4 : 4);
}

int64_t airy_integrate_rows_bytes(const airy_integrate_job *job, int64_t rows) {
  return rows * (job->model.weights.bins * bytes_per_bin(job) +
                 airy_integrate_merge(job) * airy_integrate_detectors(job));
}

int64_t airy_integrate_unit_bytes(const airy_integrate_job *job) {
  if (airy_integrate_parts(job) == 1) return airy_integrate_rows_bytes(job, job->unit_rows);
  return job->model.weights.bins * (int64_t)sizeof(airy_integrate_row_sums) +
         part_frames(job) * airy_integrate_detectors(job);
}

airy_integrate_share airy_integrate_share_of_rows(const airy_integrate_job *job, int64_t first_row,
                                                  int64_t rows, void *result) {
  int64_t merge = airy_integrate_merge(job), plane = rows * job->model.weights.bins;
  airy_integrate_share share = {.first_frame = first_row * merge,
                                .frames = rows * merge,
                                .first_row = first_row,
                                .rows = rows};
  if (!result) return share;
  double *sums = result;
  float *curves = (float *)(sums + (job->keeps_sums ? 3 * plane : 0));
  share.results = (airy_integrate_results){
      .intensity = curves, .errors = job->model.setup.errors ? curves + plane : NULL};
  if (job->keeps_sums) {
    share.results.sum_signal = sums;
    share.results.sum_normalization = sums + plane;
    share.results.count = sums + 2 * plane;
  }
  share.fault = (uint8_t *)result + plane * bytes_per_bin(job);
  return share;
}

airy_integrate_share airy_integrate_share_of(const airy_integrate_job *job, int64_t unit,
                                             void *result) {
  int64_t parts = airy_integrate_parts(job), row = unit / parts * job->unit_rows;
  if (parts == 1)
    return airy_integrate_share_of_rows(
        job, row, airy_min(job->unit_rows, airy_integrate_rows(job) - row), result);
  int64_t before = unit % parts * part_frames(job);
  airy_integrate_share share = {.first_frame = row * job->merge + before,
                                .frames = airy_min(part_frames(job), job->merge - before),
                                .first_row = row,
                                .rows = 1,
                                .part = result};
  if (result) share.fault = (uint8_t *)(share.part + job->model.weights.bins);
  return share;
}

void airy_integrate_spoil_row(const airy_integrate_results *r, int64_t row, int64_t bins) {
  for (int64_t at = row * bins; at < (row + 1) * bins; at++) {
    r->intensity[at] = NAN;
    if (r->errors) r->errors[at] = NAN;
    if (r->count) r->sum_signal[at] = r->sum_normalization[at] = r->count[at] = NAN;
  }
}

void airy_integrate_divide_row(const airy_integrate_model *model,
                               const airy_integrate_row_sums *sums, const airy_integrate_results *r,
                               int64_t row) {
  int64_t bins = model->weights.bins;
  float empty = (float)model->setup.empty;
  bool floored = model->setup.errors == AIRY_ERRORS_COUNTS;
  for (int64_t at = row * bins; at < (row + 1) * bins; at++) {
    airy_integrate_row_sums s = sums[at];
    r->intensity[at] = airy_integrate_bin_value(s.signal, s.norm, 1, empty);
    if (floored) s.variance = airy_integrate_floor_variance(s.variance, s.squares, s.count);
    if (r->errors) r->errors[at] = airy_integrate_bin_value(sqrt(s.variance), s.norm, 1, empty);
    if (!r->count) continue;
    r->sum_signal[at] = s.signal;
    r->sum_normalization[at] = s.norm;
    r->count[at] = s.count;
  }
}

int airy_integrate_divide_sums(const airy_integrate_job *job, const airy_integrate_row_sums *sums,
                               const airy_integrate_share *share, airy_err *err) {
  int rc = AIRY_OK;
  int64_t bins = job->model.weights.bins;
  int64_t faults = airy_integrate_merge(job) * airy_integrate_detectors(job);
  for (int64_t row = 0; row < share->rows; row++) {
    if (!memchr(share->fault + row * faults, AIRY_FRAME_SOUND, faults)) {
      airy_integrate_spoil_row(&share->results, row, bins);
      continue;
    }
    airy_integrate_divide_row(&job->model, sums, &share->results, row);
    TRY(airy_integrate_check_row(&share->results, row, bins, "row", share->first_row + row, err));
  }
done:
  return rc;
}
