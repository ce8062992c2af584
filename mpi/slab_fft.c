#include "mpi/slab_fft.h"

#ifdef AIRY_FFTW_MPI

#include <fftw3-mpi.h>

#include "core/lock.h"

const bool airy_slab_fft_is_built = true;

static MPI_Comm ranks_of(const airy_comm *comm) {
  return MPI_Comm_f2c((MPI_Fint)airy_comm_fortran_handle(comm));
}

airy_slab_fft airy_slab_fft_share(const airy_comm *comm, int64_t size) {
  AIRY_HOLDING(AIRY_LOCK_FFTW);
  ptrdiff_t rows, first_row, columns, first_column;
  fftw_mpi_init();
  ptrdiff_t room = fftw_mpi_local_size_2d_transposed(size, size, ranks_of(comm), &rows, &first_row,
                                                     &columns, &first_column);
  return (airy_slab_fft){.first_row = first_row,
                         .rows = rows,
                         .first_column = first_column,
                         .columns = columns,
                         .room = room};
}

int airy_slab_fft_plan(airy_slab_fft *fft, const airy_comm *comm, int64_t size, double *data,
                       airy_err *err) {
  AIRY_HOLDING(AIRY_LOCK_FFTW);
  fft->plan =
      fftw_mpi_plan_dft_2d(size, size, (fftw_complex *)data, (fftw_complex *)data, ranks_of(comm),
                           FFTW_FORWARD, FFTW_ESTIMATE | FFTW_MPI_TRANSPOSED_OUT);
  return fft->plan ? AIRY_OK : FAILURE(AIRY_ERUN, "FFTW has no plan for a plane in slabs");
}

void airy_slab_fft_run(const airy_slab_fft *fft) { fftw_execute(fft->plan); }

void airy_slab_fft_clear(airy_slab_fft *fft) {
  AIRY_HOLDING(AIRY_LOCK_FFTW);
  if (fft->plan) fftw_destroy_plan(fft->plan);
  fft->plan = NULL;
}

#else

const bool airy_slab_fft_is_built = false;

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(readability-non-const-parameter,misc-unused-parameters)
airy_slab_fft airy_slab_fft_share(const airy_comm *comm, int64_t size) {
  return (airy_slab_fft){0};
}

int airy_slab_fft_plan(airy_slab_fft *fft, const airy_comm *comm, int64_t size, double *data,
                       airy_err *err) {
  return FAILURE(AIRY_EINPUT, "this airy was built without FFTW's MPI interface");
}

void airy_slab_fft_run(const airy_slab_fft *fft) {}
void airy_slab_fft_clear(airy_slab_fft *fft) {}
// NOLINTEND(readability-non-const-parameter,misc-unused-parameters)

#endif
