// Where the rows lie in a map, and the motors' values that are kept beside them.
#pragma once

#include "integrate/command/sources.h"
#include "integrate/job.h"
#include "io/diffraction/goniometer.h"

enum { AIRY_INTEGRATE_MOST_SCAN_AXES = 3 };

typedef struct {
  const char *name;
  const double *value; // [frame]
} airy_integrate_kept;

typedef struct {
  int rank; // 1 unless the rows form a map
  int64_t shape[AIRY_INTEGRATE_MOST_SCAN_AXES];
  bool zigzag;
  int kept_count;
  airy_integrate_kept *kept;
} airy_integrate_scan;

// Also sets job->merge. The scan lives in the job's pool.
int airy_integrate_scan_read(const airy_integrate_config *config,
                             const airy_integrate_selection *selection, airy_integrate_job *job,
                             airy_integrate_scan *scan, airy_err *err);

// A row's index along each of the scan's axes.
void airy_integrate_scan_place(const airy_integrate_scan *scan, int64_t row, int64_t *index);

// The mean over a row's sound frames, or over all if there is none. `fault` is the row's own.
double airy_integrate_kept_value(const airy_integrate_job *job, const airy_integrate_kept *kept,
                                 int64_t row, const uint8_t *fault);

// Gives job->poses, from the calibration or a goniometer, which may be NULL, and from --incidence.
// If all frames have one pose, that goes to *only instead.
int airy_integrate_scan_poses(const airy_integrate_config *config,
                              const airy_integrate_selection *selection,
                              const airy_goniometer *goniometer, const airy_poni *poni,
                              airy_integrate_job *job, airy_integrate_pose *only, airy_err *err);
