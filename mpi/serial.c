// Stands in for comm.c in a build without MPI. Every job has one rank, so a collective call leaves
// its values as they are.
#include <stdlib.h>

#include "core/pool.h"
#include "mpi/launch.h"
#include "mpi/mpi_io.h"
#include "mpi/shared_file.h"

// NOLINTBEGIN(readability-non-const-parameter,misc-unused-parameters): as in comm.c
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct airy_comm {
  airy_launch launch;
};

const bool airy_mpi_is_built = false;

static const airy_comm alone = {.launch.launcher = NULL};

static int refuse(airy_err *err) {
  return FAILURE(AIRY_EINPUT, "this airy was built without MPI; build it with -DAIRY_MPI=ON");
}

const airy_comm *airy_comm_alone(void) { return &alone; }

int airy_comm_start(const airy_comm **comm, airy_err *err) {
  airy_launch launch = airy_launch_read();
  *comm = &alone;
  if (!launch.launcher) return AIRY_OK;
  airy_comm *task = calloc(1, sizeof *task);
  if (!task) return OUT_OF_MEMORY;
  task->launch = launch;
  *comm = task;
  return AIRY_OK;
}

int airy_comm_borrow(int64_t fortran_handle, const airy_comm **comm, airy_err *err) {
  return refuse(err);
}

void airy_comm_finish(const airy_comm *comm) {
  if (comm != &alone) free((void *)comm);
}

int airy_comm_check_launch(const airy_comm *comm, airy_err *err) {
  const airy_launch *launch = &comm->launch;
  if (launch->tasks <= 1) return AIRY_OK;
  return airy_err_prefix(
      refuse(err), err, "%s started %s%d tasks without MPI, and all would write one output",
      launch->launcher, launch->tasks_are_known ? "" : "at least ", launch->tasks);
}

airy_traffic airy_comm_traffic(const airy_comm *comm) { return (airy_traffic){0}; }
int airy_comm_rank(const airy_comm *comm) { return 0; }
int airy_comm_size(const airy_comm *comm) { return 1; }

void airy_comm_place_on_node(const airy_comm *comm, int *rank, int *size) {
  *rank = 0;
  *size = 1;
}

int airy_comm_worst(const airy_comm *comm, int rc, airy_err *err) { return rc; }
void airy_comm_broadcast(const airy_comm *comm, void *data, int64_t bytes) {}
void airy_comm_sum(const airy_comm *comm, double *values, int count) {}
void airy_comm_sum_integers(const airy_comm *comm, int64_t *values, int64_t count) {}
void airy_comm_max(const airy_comm *comm, int64_t *value) {}
void airy_comm_max_reals(const airy_comm *comm, double *values, int count) {}
void airy_comm_or(const airy_comm *comm, uint8_t *bits, int64_t count) {}
void airy_comm_sum_on_node(const airy_comm *comm, int *values, int count) {}
void airy_comm_send(const airy_comm *comm, int rank, const int64_t *words, int count) {}
int airy_comm_poll(const airy_comm *comm, int *rank, int64_t *words, int capacity) { return 0; }
void airy_comm_exchange(const airy_comm *comm, airy_transfer *transfers, int count) {}
bool airy_comm_share_hdf5(const airy_comm *comm, const char *path, int64_t access_list) {
  return true;
}
int64_t airy_comm_fortran_handle(const airy_comm *comm) { return 0; }
void airy_comm_expect_path(const char *path) {}

int airy_mpi_file_open(const airy_comm *comm, bool apart, const char *path, airy_mpi_file **out,
                       airy_err *err) {
  *out = NULL;
  return refuse(err);
}

int airy_mpi_file_write(airy_mpi_file *file, int64_t offset, const void *data, int *bytes,
                        airy_err *err) {
  return refuse(err);
}

int airy_mpi_file_close(airy_mpi_file *file, airy_err *err) { return refuse(err); }
// NOLINTEND(readability-non-const-parameter,misc-unused-parameters)
