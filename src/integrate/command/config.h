// The options of airy integrate, from flags and from pyFAI's worker JSON.
#pragma once

#include "integrate/model.h"
#include "run/command.h"

enum { AIRY_INTEGRATE_ROWS_BY_NAME, AIRY_INTEGRATE_ROWS_STORED, AIRY_INTEGRATE_ROWS_FLIPPED };

// Numbers for which "none" differs from zero are kept as text.
typedef struct {
  const char *poni_path, *config_path, *goniometer_path, *detectors_path;
  int64_t bins, azimuth_bins, orientation, clip_iterations, sample_orientation;
  int unit, azimuth_unit, split, errors, mask_rows;
  const char *radial_range, *azimuth_range, *polarization, *dummy, *saturation, *empty;
  const char *frames, *incidence, *merge, *scan_shape;
  airy_texts masks, darks, flats, variances, monitors, keeps, positions;
  double normalization, delta_dummy, sigma_clip, tilt_deg;
  bool chi_zero, no_solid_angle, median, sums, skip_bad, no_checksum, ignore_parallax, zigzag, bare;

  // Only a worker's JSON sets these.
  const airy_yaml *poni_map;
  bool config_gives_unit, config_gives_split;
  double polarization_axis_rad;

  // A benchmark's.
  int64_t bench_frames, rows, columns;
  int bits, compression;
} airy_integrate_config;

extern const airy_opt airy_integrate_options[], airy_integrate_bench_options[];

// Sets the options that no flag has. Their texts live in the pool.
int airy_integrate_config_read(const airy_request *request, airy_pool *pool, airy_err *err);

// Refuses options that do not go together, or that would have no effect.
int airy_integrate_config_check(const airy_request *request, airy_err *err);

// All of a set-up but for its shape, geometry and images. Its ranges live in the pool.
int airy_integrate_config_setup(const airy_integrate_config *config, airy_pool *pool,
                                airy_integrate_setup *setup, airy_err *err);
