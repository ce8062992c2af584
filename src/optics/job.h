// A system and its sweep, checked, and what computing them takes.
#pragma once

#include "optics/engine.h"
#include "optics/sampling/sampling.h"
#include "optics/sweep.h"

// One thread's or one rank's means of computing.
typedef struct {
  airy_optics_engine engine;
  airy_pool pool; // the point's
  int64_t point;  // -1 for none
  airy_optics_system system;
  double first_flux;
  double *sum, *image; // for ranks that work together: the point's result, and one wavelength's
} airy_optics_tracer;

typedef struct {
  // Given by the caller.
  const airy_yaml *root;
  const airy_optics_array *arrays;
  int64_t array_count;
  airy_optics_program_style style;
  bool runs_again; // so the rank's worker lasts until the job is cleared

  // The job's own, which start zeroed.
  airy_pool pool;
  const airy_ctx *ctx;
  airy_optics_sweep sweep;
  airy_optics_shared_grid least; // that every point takes
  unsigned said, changes;        // bits of airy_optics_sampling_warn and _changes
  int64_t steepest; // of the phases that alias, packed so that the steepest is the largest
  int64_t most_npix;
  airy_optics_system base;    // the first point
  airy_optics_program sample; // its first wavelength, whose sheets are those of all
  double first_flux;
  int64_t renewals; // of its arrays
  int64_t most_wavelengths, pairs;
  int64_t field_samples, screen_samples, scratch_samples; // the most that a program needs
  int64_t gpu_buffer_bytes; // the largest that one would make on a GPU
  int64_t ffts, matrices;   // transforms of lines in all
  int64_t scales_late;      // not 0 if a flux is known only once its wavelength has been propagated
  double seconds, gpu_seconds;

  bool sums_on_gpu;        // a point is one piece
  bool together;           // as the plan is
  airy_optics_slabs slabs; // one rank, unless ranks share each wavefront
  airy_worker worker;      // the rank's, if together
} airy_optics_job;

extern const airy_work airy_optics_work;

// Reads and checks every point. `inputs` may be NULL, or else the caller ends its lockstep.
int airy_optics_job_load(airy_optics_job *job, const airy_ctx *ctx, airy_inputs *inputs,
                         airy_err *err);
// Takes the present values of the caller's arrays. False if the job must be loaded anew for them.
bool airy_optics_job_renew(airy_optics_job *job);
void airy_optics_job_clear(airy_optics_job *job);

// In the pool. Planes that the sweep leaves alone are the first point's, once that is read.
int airy_optics_point(const airy_optics_job *job, int64_t point, airy_inputs *inputs,
                      airy_pool *pool, airy_optics_system *system, airy_err *err);

// The sum of T^2 of the first plane.
int airy_optics_first_flux(const airy_optics_system *system, int threads, double *flux,
                           airy_err *err);

// The result as it is stored, which for coarse Fresnel pixels is the sums of its samples.
static inline int64_t airy_optics_result_side(const airy_optics_job *job, int axis) {
  return airy_optics_window_side(&job->sample.sheet->window, axis) / job->sample.sheet->binning;
}

static inline double airy_optics_result_pixel(const airy_optics_job *job) {
  return job->sample.sheet->pixel * (double)job->sample.sheet->binning;
}

// Adds this rank's rows of a PSF to the sums over squares of samples.
void airy_optics_bin(const airy_optics_job *job, const double *psf, int64_t binning, double *sums);

// What a sink was given, or for ranks that work together, this rank's part. NULL if it has none.
double *airy_optics_result(const airy_optics_job *job, void *given);
