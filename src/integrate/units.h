// How frames make rows of the output, and how both are cut into the driver's units.
//
// A row adds the sums of `merge` consecutive frames of each detector. A unit is some whole rows.
// But a long row is cut into parts of a fixed length, each a unit whose result is its sums. Those
// are added in order once all are there. So no bit depends on ranks, threads or batches.
#pragma once

#include "integrate/job.h"

static inline int64_t airy_integrate_merge(const airy_integrate_job *job) {
  return job->merge ? job->merge : 1;
}

static inline int64_t airy_integrate_rows(const airy_integrate_job *job) {
  return job->frames / airy_integrate_merge(job);
}

int64_t airy_integrate_detectors(const airy_integrate_job *job);

// Of a row.
int64_t airy_integrate_parts(const airy_integrate_job *job);

int64_t airy_integrate_units_in_all(const airy_integrate_job *job);

typedef struct {
  int64_t first_frame, frames, first_row, rows;
  airy_integrate_results results; // of whole rows; the sums are there together or not at all
  airy_integrate_row_sums *part;  // [bin], in their place for a part of a row
  uint8_t *fault;                 // [frame][detector], an airy_frame_fault
} airy_integrate_share;

// A unit's share of the job, and the arrays in its result, which may be NULL.
airy_integrate_share airy_integrate_share_of(const airy_integrate_job *job, int64_t unit,
                                             void *result);

// The same for so many whole rows.
airy_integrate_share airy_integrate_share_of_rows(const airy_integrate_job *job, int64_t first_row,
                                                  int64_t rows, void *result);
int64_t airy_integrate_rows_bytes(const airy_integrate_job *job, int64_t rows);

int64_t airy_integrate_unit_bytes(const airy_integrate_job *job);

// Fills the results from sums[row][bin]. A row of bad frames alone is NaN.
int airy_integrate_divide_sums(const airy_integrate_job *job, const airy_integrate_row_sums *sums,
                               const airy_integrate_share *share, airy_err *err);

void airy_integrate_divide_row(const airy_integrate_model *model,
                               const airy_integrate_row_sums *sums,
                               const airy_integrate_results *results, int64_t row);

void airy_integrate_spoil_row(const airy_integrate_results *results, int64_t row, int64_t bins);
