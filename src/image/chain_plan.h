// How one input goes through the chain: in phases, each of which sweeps over the volume in tiles.
#pragma once

#include "image/op.h"

// A tile goes through the steps from `first` up to `end`, and then to a whole-volume op or into a
// store.
typedef struct {
  int first, end;
  const airy_image_step *whole_step; // step `end`, or NULL
  airy_form form;                    // of what the steps give
  bool stores;
  airy_sample stored_type;
  int64_t tile[3], tiles;
  airy_image_needs needs;
  int64_t result_bytes, decoder_bytes, own_bytes; // the last are an op's, on the host
  double read_ns, work_ns, wall_ns;               // for one volume
} airy_image_phase;

typedef struct {
  airy_stack_pair *pair;
  airy_image_step *steps;
  airy_image_phase *phases;
  int step_count, phase_count;
  int64_t first_volume, volumes, first_unit;
  int64_t held_bytes; // the largest volume that is stored between phases
} airy_image_chain_plan;

typedef struct {
  int64_t threads;      // of a rank
  double volume_shares; // the ranks that there are for each volume, which may be under 1
  int64_t bytes;        // for all those threads
  const int64_t *tile;  // the user's, or zeros
  bool on_gpu, maps;
  int64_t cache_bytes;  // of unpacked chunks that all tiles of a volume share
  int64_t buffer_bytes; // the most that the device allows in one buffer
} airy_image_tile_limits;

// What a worker takes on the host, and on a GPU.
int64_t airy_image_phase_host_bytes(const airy_image_phase *phase, bool on_gpu);
int64_t airy_image_phase_device_bytes(const airy_image_phase *phase, bool on_gpu);

int airy_image_chain_plan_make(airy_image_chain_plan *chain_plan,
                               const airy_image_tile_limits *limits, airy_pool *pool,
                               airy_err *err);

// The estimate for one volume on a GPU, which may hold it between phases or not. In gpu/cost.c.
double airy_image_gpu_seconds(const airy_image_chain_plan *chain_plan, bool held);

// The box that a phase's steps must give for a tile. Where parts are found, it overlaps earlier
// tiles.
airy_box airy_image_phase_box(const airy_image_phase *phase, int64_t tile);
