// The forward transform of a square of complex doubles that ranks share, through FFTW's MPI
// interface. Each rank has some rows before it, and some columns after it.
#pragma once

#include "mpi/comm.h"

extern const bool airy_slab_fft_is_built;

typedef struct {
  int64_t first_row, rows, first_column, columns;
  int64_t room; // complex numbers, for [row][size] and then [column][size]
  void *plan;
} airy_slab_fft;

// Collective, on several ranks. Fills in all but the plan.
airy_slab_fft airy_slab_fft_share(const airy_comm *comm, int64_t size);

// Collective. The transform is in place, and planning leaves the data alone.
int airy_slab_fft_plan(airy_slab_fft *fft, const airy_comm *comm, int64_t size, double *data,
                       airy_err *err);
void airy_slab_fft_run(const airy_slab_fft *fft);
void airy_slab_fft_clear(airy_slab_fft *fft);
