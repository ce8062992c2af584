// The job's ranks. Without a launcher there is one rank, and one rank never starts MPI.
// Only the main thread may call these. Ranks that wait sleep, and leave their core to others.
#pragma once

#include <stddef.h>

#include "core/error.h"

typedef struct airy_comm airy_comm;

extern const bool airy_mpi_is_built; // if not, serial.c stands in, and every job has one rank

// A job of one rank, for the library. It needs no freeing.
const airy_comm *airy_comm_alone(void);

// Starts MPI if a launcher may have started several tasks. Sets *comm even on failure.
int airy_comm_start(const airy_comm **comm, airy_err *err);

// Collective. A copy of the host's communicator, which MPI_Comm_c2f has made a number of.
int airy_comm_borrow(int64_t fortran_handle, const airy_comm **comm, airy_err *err);

// Collective, after either. Ends MPI if airy started it.
void airy_comm_finish(const airy_comm *comm);

// Refuses a launch whose tasks are not all ranks of this job, as each would do all of the work.
int airy_comm_check_launch(const airy_comm *comm, airy_err *err);

// What this rank has sent: the calls and the bytes of its messages, and of its collectives.
enum { AIRY_MESSAGES, AIRY_COLLECTIVES };
typedef struct {
  double calls[2], bytes[2];
} airy_traffic;

airy_traffic airy_comm_traffic(const airy_comm *comm);

// As MPI_Comm_c2f gives it, for a job of several ranks.
int64_t airy_comm_fortran_handle(const airy_comm *comm);

int airy_comm_rank(const airy_comm *comm);
int airy_comm_size(const airy_comm *comm);

// Collective. This rank's place among those on its node, and their number.
void airy_comm_place_on_node(const airy_comm *comm, int *rank, int *size);

// Collective. All get the highest code, and its first rank's message.
int airy_comm_worst(const airy_comm *comm, int rc, airy_err *err);

// The same, in a form that shows static analysers that a failure stays one.
static inline int airy_agree(const airy_comm *comm, int rc, airy_err *err) {
  int worst = airy_comm_worst(comm, rc, err);
  return worst ? worst : rc;
}

// Collective, and in place.
void airy_comm_broadcast(const airy_comm *comm, void *data, int64_t bytes); // from rank 0
void airy_comm_sum(const airy_comm *comm, double *values, int count);
void airy_comm_sum_integers(const airy_comm *comm, int64_t *values, int64_t count); // modulo 2^64
void airy_comm_max(const airy_comm *comm, int64_t *value);
void airy_comm_max_reals(const airy_comm *comm, double *values, int count);
void airy_comm_or(const airy_comm *comm, uint8_t *bits, int64_t count);
void airy_comm_sum_on_node(const airy_comm *comm, int *values, int count);

// Messages of whole numbers, which arrive in the order sent.
void airy_comm_send(const airy_comm *comm, int rank, const int64_t *words, int count);

// Takes a waiting message from any rank and returns its length, or returns 0 at once.
int airy_comm_poll(const airy_comm *comm, int *rank, int64_t *words, int capacity);

typedef struct {
  int rank;
  bool sends;
  void *data;
  int64_t bytes;
  void *request; // room for MPI's handle
} airy_transfer;

// Sends and receives all at once. Two ranks list the transfers between them in the same order.
void airy_comm_exchange(const airy_comm *comm, airy_transfer *transfers, int count);

// Makes an HDF5 file access list use MPI-IO, if there are several ranks. False on failure.
bool airy_comm_share_hdf5(const airy_comm *comm, const char *path, int64_t access_list);
