// Made-up jobs for airy bench.
#pragma once

#include "vis/job.h"

enum { AIRY_VIS_ROUGH_DISC, AIRY_VIS_FLAT_DISC, AIRY_VIS_LATTICE };
extern const char *const airy_vis_arrays[];

typedef struct {
  int64_t antennas, sources, channels, times, beams;
  double beam_step_deg; // 0 for Airy beams
  int array;
  double width_m;
} airy_vis_sizes;

// All pairs of antennas on a lattice or strewn over a disc, and sources over the whole sky with
// power-law spectra, from 140 to 160 MHz. The same sizes always give the same job.
int airy_vis_make_bench(const airy_ctx *ctx, const airy_vis_sizes *sizes, airy_vis_job *job,
                        airy_err *err);
