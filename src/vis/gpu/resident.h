// What stays on a GPU for a whole run, for all of its streams to read: the sky, the beams and the
// scheme. The kernels in gpu/kernels/vis give the layouts.
#pragma once

#include "vis/job.h"

// The buffers of each sky.
enum {
  AIRY_VIS_ON_XYZ,
  AIRY_VIS_ON_SKY_PLANES,
  AIRY_VIS_ON_SPECTRA,
  AIRY_VIS_ON_SHAPES,
  AIRY_VIS_SKY_BUFFERS
};

// Those of each scheme.
enum {
  AIRY_VIS_ON_POSITIONS,
  AIRY_VIS_ON_BEAM_OF,
  AIRY_VIS_ON_TERMS,
  AIRY_VIS_ON_READINGS,
  AIRY_VIS_SCHEME_BUFFERS
};

// The rest.
enum {
  AIRY_VIS_ON_BEAMS,
  AIRY_VIS_ON_BEAM_CHANNELS,
  AIRY_VIS_ON_BEAM_PLANES, // and the stations' elements
  AIRY_VIS_ON_PATTERN,
  AIRY_VIS_ON_FOOTPRINT,
  AIRY_VIS_ON_TAPS,
  AIRY_VIS_ON_BUFFERS
};

struct airy_vis_resident {
  airy_stream *stream; // owns the buffers
  airy_buf buf[AIRY_VIS_ON_BUFFERS];
  airy_buf scheme[AIRY_VIS_SCHEME_BUFFERS], direct[AIRY_VIS_SCHEME_BUFFERS];
  airy_buf sky[][AIRY_VIS_SKY_BUFFERS];
};

// The sources that the direct sum takes in one launch, whose operand about fills a card's cache.
static inline int64_t airy_vis_direct_gpu_chunk(const airy_vis_job *job) {
  return airy_min(airy_max((1 << 17) / job->direct.slots, 16),
                  job->choices[AIRY_VIS_BLOCK_SOURCES]);
}

// Sets plan->device_bytes, and notes the buffers.
void airy_vis_resident_measure(const airy_vis_job *job, airy_plan *plan);

// Returns once all has arrived. Free *out even after a failure.
int airy_vis_resident_create(const airy_vis_job *job, airy_gpu *gpu, airy_vis_resident **out,
                             airy_err *err);
void airy_vis_resident_free(airy_vis_resident *resident);

airy_vis_gpu_pairing airy_vis_pairing_of(const airy_vis_group *group);

// `first` is where the planes start in their buffer.
airy_vis_gpu_channel airy_vis_channel_of(const airy_taps *taps, int64_t first, int64_t plane_size,
                                         double scale);
