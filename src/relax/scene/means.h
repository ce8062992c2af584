// The means of a scene's materials over part of a cell, leaving out what is inside electrodes.
#pragma once

#include "relax/scene/walk.h"

// Sums over a box. The unit of volume is the same throughout a grid.
typedef struct {
  double volume;
  double source; // q times the volume outside electrodes
} airy_relax_integrals;

// Over a box of indices that is no wider than a cell.
airy_relax_integrals airy_relax_integrate(airy_relax_walker *walker,
                                          const airy_relax_selection *parts,
                                          const airy_relax_bounds *indices);

// The k of a node's link up an axis, between two shares of its length. NaN if that lies wholly in
// electrodes. The parts are those within a cell of the node.
double airy_relax_link_coefficient(airy_relax_walker *walker, const airy_relax_selection *parts,
                                   const int64_t node[3], int axis, double from, double to);
