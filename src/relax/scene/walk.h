// Visits the nodes of a box that a scene's shapes bear on. It halves the box again and again, and
// keeps for each half only the shapes that reach it, so the time follows the surfaces' area.
#pragma once

#include "relax/scene/tracer.h"

// One thread's room.
typedef struct {
  int thread;
  airy_relax_tracer tracer, sampler; // the second is for means
  const airy_relax_part **spare;     // for a selection from the visitor's
  double *breaks;                    // for the bounds of all parts along an axis, and two more
  airy_buffer strips, lines;         // for means
  bool failed;                       // memory ran short for those
} airy_relax_walker;

// Makes one of its buffers hold so many items. NULL if there are none, or if memory is short.
void *airy_relax_walker_room(airy_relax_walker *walker, airy_buffer *buffer, int64_t count,
                             int64_t size);

typedef struct {
  const airy_relax_geometry *geometry;
  double before, after; // a node is concerned with so many cells along each axis
  // Visit all rows that a shape reaches, a few at a time, in place of each node near a surface.
  bool by_rows;
  int (*visit)(void *self, airy_relax_walker *walker, const airy_relax_selection *parts,
               const airy_relax_box *box, airy_err *err);
  void *self;
} airy_relax_walk;

// On the job's threads, in any order.
int airy_relax_walk_box(const airy_relax_walk *walk, const airy_relax_job *job, airy_relax_box box,
                        airy_err *err);
