// Fills the ghost layers of a tile from the ranks that own them.
//
// Each kind of exchange sends only the layers, and the colour in each, that the next pass reads.
// Its rows are packed where they lie, so a GPU makes one copy each way for each axis that is split.
#pragma once

#include "relax/job.h"

// One array of a level.
typedef struct {
  airy_relax_buffer buffer;
  int64_t start, element_bytes; // the first is in elements
} airy_relax_halo_array;

int airy_relax_plan_halos(airy_relax_job *job, airy_err *err);

// Collective. For a buffer that is laid out as the finest level: where the kernels run, or else on
// the host.
void airy_relax_exchange(airy_relax_job *job, airy_relax_buffer buffer, bool on_device);

// Collective. Completes an array of floats that each rank has filled its part of: the ghosts, or on
// the first level that all ranks hold, the other ranks' nodes, which must have been zero. It works
// on the host for AIRY_RELAX_HALO_TERMS, and else where the kernels run.
void airy_relax_complete(airy_relax_job *job, int level, int array, airy_relax_halo_kind kind);

// Between runs of an array on the host and a packed copy of them.
void airy_relax_pack(const airy_relax_job *job, const airy_relax_runs *runs,
                     airy_relax_halo_array array, char *packed);
void airy_relax_unpack(const airy_relax_job *job, const airy_relax_runs *runs,
                       airy_relax_halo_array array, const char *packed);

// Appends a run to those that were listed last.
int airy_relax_add_run(airy_relax_job *job, airy_relax_runs *runs, int64_t start, airy_err *err);
