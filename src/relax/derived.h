// What follows from solutions: fields, charges and capacitances. All on the host, in SI units.
#pragma once

#include "relax/layout.h"

// A row of minus the gradient along one of the user's axes.
void airy_relax_field_row(const airy_relax_job *job, int axis, airy_relax_row row, double *field);

// Collective. True if a fixed node on a Neumann edge has a free neighbour along the edge's normal.
bool airy_relax_field_meets_edge(const airy_relax_job *job);

// Collective, and agree on failure. `charges` has room for each electrode's.
int airy_relax_find_charges(const airy_relax_job *job, double *charges, airy_err *err);
int airy_relax_find_capacitance(airy_relax_job *job, airy_err *err); // from the scratch file

// Fills in job->charged, unless that would be much of the tile.
int airy_relax_list_charged_nodes(airy_relax_job *job, airy_err *err);

int64_t airy_relax_capacitance_bytes(const airy_relax_job *job);

// A row of the basis of an electrode, counted from 0, from the open scratch file.
int airy_relax_read_basis(const airy_relax_job *job, int fd, int64_t electrode, airy_relax_row row,
                          double *values, airy_err *err);
