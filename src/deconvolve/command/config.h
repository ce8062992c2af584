// The command's options, and the library's set-up that they stand for.
#pragma once

#include "volume/series.h"

enum { AIRY_METHOD_ACCELERATED, AIRY_METHOD_RL, AIRY_METHOD_WIENER };

typedef struct {
  airy_stack_config stacks;
  airy_texts psfs;
  int64_t iterations, psf_size, psf_planes;
  int method, edge, psf_origin;
  const char *background, *psf_background, *wavelengths, *excitations, *sigma, *halo, *save_psf;
  double tv, aperture, immersion_index, sample_index, depth_um, pinhole, alpha;
  bool ignores_psf_voxel, streams;

  // Of a benchmark.
  int64_t size[3], psf_sides[3], volumes;
  int symmetry;
} airy_deconvolve_config;

extern const airy_opt airy_deconvolve_options[], airy_deconvolve_bench_options[];
extern const char *const airy_deconvolve_psf_models[]; // the values of --psf that name no file

// For a user who has given no number of iterations: sets the method's own.
void airy_deconvolve_config_default_iterations(airy_deconvolve_config *config);

// Reads the PSFs' files into the pool. Leaves the image alone.
int airy_deconvolve_config_read(const airy_deconvolve_config *config, airy_inputs *inputs,
                                airy_pool *pool, airy_deconvolve_setup *setup, airy_err *err);
