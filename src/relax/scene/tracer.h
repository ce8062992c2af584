// Finds what a scene holds along a line. Later entries lie over earlier ones.
#pragma once

#include "relax/scene/geometry.h"

// One thread's room. Set `geometry`, and zero the rest.
typedef struct {
  const airy_relax_geometry *geometry;
  airy_relax_segments found; // by the latest call
  airy_relax_segments entry;
} airy_relax_tracer;

// Frees its room. AIRY_ERUN if memory ran short in any call, whose result was then not whole.
int airy_relax_tracer_close(airy_relax_tracer *tracer, airy_err *err);

// Along a line through a node. Such lines often lie in a surface, which then belongs to the solid.
void airy_relax_trace_nodes(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                            const int64_t node[3], int axis);

// Along a line that lies in no surface.
void airy_relax_trace(airy_relax_tracer *tracer, const airy_relax_selection *parts,
                      const airy_relax_line *line);
