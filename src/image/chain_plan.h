// How one input goes through the chain: in legs, each of which sweeps over the volume in tiles.
#pragma once

#include "image/op.h"

// A tile goes through the steps from `first` up to `end`, and then to a survey or into a store.
typedef struct {
  int first, end;
  const airy_step *survey; // step `end`, or NULL
  airy_form form;          // of what the steps give
  bool stores;
  airy_sample stored_type;
  int64_t tile[3], tiles;
  airy_image_needs needs;
  int64_t result_bytes, decoder_bytes;
  double work_ns, wall_ns; // for one volume
} airy_leg;

typedef struct {
  airy_stack_pair *pair;
  airy_step *steps;
  airy_leg *legs;
  int step_count, leg_count;
  int64_t first_volume, volumes, first_unit;
  int64_t held_bytes; // the largest volume that is stored between legs
} airy_route;

typedef struct {
  int64_t threads;      // of a rank
  double volume_shares; // the ranks that there are for each volume, which may be under 1
  int64_t bytes;        // for all those threads
  const int64_t *tile;  // the user's, or zeros
  bool on_gpu, maps;
  int64_t buffer_bytes; // the most that the device allows in one buffer
} airy_tile_limits;

// What a worker takes on the host, and on a GPU.
int64_t airy_leg_host_bytes(const airy_leg *leg, bool on_gpu);
int64_t airy_leg_device_bytes(const airy_leg *leg, bool on_gpu);

int airy_route_plan(airy_route *route, const airy_tile_limits *limits, airy_pool *pool,
                    airy_err *err);

// The box that a leg's steps must give for a tile. Where parts are found, it overlaps earlier
// tiles.
airy_box airy_leg_box(const airy_leg *leg, int64_t tile);
