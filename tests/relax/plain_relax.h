// airy relax's equations, written out plainly from docs/relax.md, and random problems for them.
#pragma once

#include "airy.h"
#include "check.h"
#include "core/pool.h"

typedef struct {
  airy_pool pool;
  airy_relax_setup setup;
  int64_t nodes;
  uint8_t *fixed; // with the Dirichlet edges
  double *coefficient, *potential, *source;
} plain_problem;

// With arrays of zeros, a coefficient of 1 that the set-up does not name, and fixed edges.
plain_problem plain_blank(airy_relax_grid grid);

// Edges, spacings, scattered fixed nodes and blocks of k are all drawn. `potential` is then the
// exact solution, as the source is made to fit it.
plain_problem plain_random(dice *d, int dimensions, const int64_t *nodes, bool uniform);

// Sums g (u[i] - u[j]) and g over a node's links. Returns its volume.
double plain_outflow(const plain_problem *p, const double *u, int64_t i, double *flow,
                     double *diagonal);

// From free nodes at 0.
void plain_sweeps(const plain_problem *p, airy_relax_method method, int64_t iterations, double *u);
