// What the solver asks of a device. An entry works on a whole tile, whose ghosts are up to date.
#pragma once

#include "relax/halo.h"

// This rank's part of a sum and of a maximum. Starts zeroed, and entries add to it.
typedef struct {
  airy_exact_sum sum;
  double most;
} airy_relax_tally;

// A device's failure goes to job->rc, and its later entries do nothing.
struct airy_relax_kernels {
  int (*open)(airy_relax_job *job, airy_err *err); // sets job->tail

  // Bytes of a buffer, to and from the host. The host's must stay as they are until a wait.
  void (*fetch)(airy_relax_job *job, airy_relax_buffer buffer, int64_t offset, int64_t bytes);
  void (*put)(airy_relax_job *job, airy_relax_buffer buffer, int64_t offset, int64_t bytes);
  void (*wait)(airy_relax_job *job);

  // Gives the host a packed copy of some runs, in room of job->packed_bytes, and waits for it.
  char *(*pack)(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array);
  // The reverse, from a place in that room.
  void (*unpack)(airy_relax_job *job, const airy_relax_runs *runs, airy_relax_halo_array array,
                 const char *packed);

  // r = scale (b - A u), from doubles. Sums r r.
  void (*residual)(airy_relax_job *job, double scale, airy_relax_tally *tally);
  // Smooths from zero or from the last visit's result, and restricts what is left of r. With a
  // tally, sums z times (r and what is left). Where the next level is gathered, the rest of it is
  // 0. But for an odd seam, it also leaves the red z of AIRY_RELAX_SMOOTHED_GHOSTS ghost layers.
  // If any node has moved, it leaves the tile's black z too.
  void (*descend)(airy_relax_job *job, int level, bool from_zero, airy_relax_tally *tally);
  // One of job->regrouping's lists.
  void (*add_terms)(airy_relax_job *job, airy_relax_term_list list);
  // All visits to job->tail.
  void (*finish_cycle)(airy_relax_job *job);
  // Corrects and smooths z, and stores z + keep p as p. With a tally, sums r p and finds max |z|.
  void (*ascend)(airy_relax_job *job, int level, float keep, airy_relax_tally *tally);
  // Sums r z on the second level.
  void (*coarse_dot)(airy_relax_job *job, airy_relax_tally *tally);
  // Sums p A p.
  void (*energy)(airy_relax_job *job, airy_relax_tally *tally);
  // u += length p, on the first ghosts too.
  void (*step)(airy_relax_job *job, double length);
  // Of u on the tile; low is above high if it is empty.
  airy_relax_range (*span)(airy_relax_job *job);

  // A pass of jacobi or sor, into the next potential, which then changes places with it.
  void (*sweep)(airy_relax_job *job, int stages);
};

extern const airy_relax_kernels airy_relax_cpu, airy_relax_gpu;

int64_t airy_relax_cpu_scratch_bytes(const airy_relax_job *job); // for each thread

// AIRY_EINPUT if the kernels cannot address so large a tile.
int airy_relax_gpu_plan_buffers(const airy_relax_job *job, airy_plan *plan, airy_err *err);
