#include "mpi/comm.h"

#include <hdf5.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/base.h"
#include "core/machine.h"
#include "core/pool.h"
#include "mpi/launch.h"
#include "mpi/mpi_io.h"
#include "mpi/shared_file.h"

enum { TAG = 1, EXCHANGE_TAG, MOST_BYTES_A_CALL = 1 << 30 };

struct airy_comm {
  airy_launch launch;
  bool uses_mpi, borrowed;
  MPI_Comm ranks;
  airy_traffic *traffic;
};

struct airy_mpi_file {
  const char *path;
  MPI_File handle;
};

const bool airy_mpi_is_built = true;

static const airy_comm alone = {.uses_mpi = false};

static bool started_mpi; // so this is the program, which may change its environment

int64_t airy_comm_fortran_handle(const airy_comm *comm) { return MPI_Comm_c2f(comm->ranks); }

const airy_comm *airy_comm_alone(void) { return &alone; }

int airy_comm_start(const airy_comm **comm, airy_err *err) {
  int rc = AIRY_OK, provided;
  airy_launch launch = airy_launch_read();
  *comm = &alone;
  if (!launch.launcher) goto done;
  airy_comm *world = calloc(1, sizeof *world + sizeof *world->traffic);
  HAVE_MEMORY(world);
  // A task may start MPI only once in its life, and a lone one may be a script of many commands.
  bool is_lone = launch.tasks_are_known && launch.tasks <= 1;
  *world = (airy_comm){.launch = launch,
                       .uses_mpi = launch.offers_mpi && !is_lone,
                       .ranks = MPI_COMM_WORLD,
                       .traffic = (airy_traffic *)(world + 1)};
  *comm = world;
  if (!world->uses_mpi) goto done;
  // If it starts after MPI, HDF5 ends itself in MPI_Finalize, and after a failed close crashes
  // there.
  H5dont_atexit();
  H5open();
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  started_mpi = true;
  NEED(provided >= MPI_THREAD_FUNNELED, AIRY_ERUN, "this MPI library does not allow threads");
done:
  return rc;
}

int airy_comm_borrow(int64_t fortran_handle, const airy_comm **comm, airy_err *err) {
  int rc, started, ended;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  NEED(started && !ended, AIRY_EINPUT,
       "the MPI that airy was built with is not running, so the communicator is none of its own");
  MPI_Comm given = MPI_Comm_f2c((MPI_Fint)fortran_handle);
  NEED(given && given != MPI_COMM_NULL, AIRY_EINPUT, "the communicator is null, or unknown to MPI");
  airy_comm *copy = calloc(1, sizeof *copy + sizeof *copy->traffic);
  HAVE_MEMORY(copy);
  *copy = (airy_comm){.uses_mpi = true, .borrowed = true, .traffic = (airy_traffic *)(copy + 1)};
  MPI_Comm_dup(given, &copy->ranks); // so that our messages never meet the host's
  *comm = copy;
done:
  return rc;
}

int airy_comm_check_launch(const airy_comm *comm, airy_err *err) {
  const airy_launch *launch = &comm->launch;
  if (launch->tasks <= airy_comm_size(comm)) return AIRY_OK;
  if (!comm->uses_mpi)
    return FAILURE(
        AIRY_EINPUT,
        "srun started %d tasks without MPI, and all would write one output; use srun --mpi=pmix",
        launch->tasks);
  char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Get_library_version(library, &length);
  library[strcspn(library, ",\n")] = 0;
  for (char *tab; (tab = strchr(library, '\t'));) *tab = ' ';
  return FAILURE(AIRY_EINPUT,
                 "%s started %s%d tasks, but MPI joined only %d; use a launcher that suits the MPI "
                 "that airy was built with (%.80s)",
                 launch->launcher, launch->tasks_are_known ? "" : "at least ", launch->tasks,
                 airy_comm_size(comm), library);
}

void airy_comm_finish(const airy_comm *comm) {
  int ended = true;
  if (comm->uses_mpi) MPI_Finalized(&ended);
  if (!ended && comm->borrowed) MPI_Comm_free(&(MPI_Comm){comm->ranks});
  if (!ended && !comm->borrowed) MPI_Finalize();
  if (comm != &alone) free((void *)comm);
}

airy_traffic airy_comm_traffic(const airy_comm *comm) {
  return comm->uses_mpi ? *comm->traffic : (airy_traffic){0};
}

static void note(const airy_comm *comm, int kind, int count, MPI_Datatype type) {
  int each;
  MPI_Type_size(type, &each);
  comm->traffic->calls[kind]++;
  comm->traffic->bytes[kind] += (double)count * each;
}

int airy_comm_rank(const airy_comm *comm) {
  int rank = 0;
  if (comm->uses_mpi) MPI_Comm_rank(comm->ranks, &rank);
  return rank;
}

int airy_comm_size(const airy_comm *comm) {
  int size = 1;
  if (comm->uses_mpi) MPI_Comm_size(comm->ranks, &size);
  return size;
}

// Comes before MPI_Wait, which would spin for as long as the slowest rank takes.
static void doze(MPI_Request request) {
  double sleep_after_s = airy_clock_s() + 1e-3;
  for (int complete = 0; !complete;) {
    MPI_Request_get_status(request, &complete, MPI_STATUS_IGNORE);
    if (!complete && airy_clock_s() > sleep_after_s)
      nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
  }
}

static void reduce(const airy_comm *comm, void *values, int count, MPI_Datatype type, MPI_Op op) {
  if (!comm->uses_mpi) return;
  MPI_Request request;
  note(comm, AIRY_COLLECTIVES, count, type);
  MPI_Iallreduce(MPI_IN_PLACE, values, count, type, op, comm->ranks, &request);
  doze(request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void broadcast(const airy_comm *comm, int root, char *data, int64_t bytes) {
  if (!comm->uses_mpi) return;
  for (int64_t at = 0; at < bytes; at += MOST_BYTES_A_CALL) {
    MPI_Request request;
    int count = (int)airy_min(bytes - at, MOST_BYTES_A_CALL);
    note(comm, AIRY_COLLECTIVES, count, MPI_BYTE);
    MPI_Ibcast(data + at, count, MPI_BYTE, root, comm->ranks, &request);
    doze(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

int airy_comm_worst(const airy_comm *comm, int rc, airy_err *err) {
  struct {
    int rc, rank;
  } top = {.rc = rc, .rank = airy_comm_rank(comm)};
  reduce(comm, &top, 1, MPI_2INT, MPI_MAXLOC);
  if (top.rc) broadcast(comm, top.rank, err->text, sizeof err->text);
  return top.rc;
}

void airy_comm_broadcast(const airy_comm *comm, void *data, int64_t bytes) {
  broadcast(comm, 0, data, bytes);
}

void airy_comm_sum(const airy_comm *comm, double *values, int count) {
  reduce(comm, values, count, MPI_DOUBLE, MPI_SUM);
}

void airy_comm_max(const airy_comm *comm, int64_t *value) {
  reduce(comm, value, 1, MPI_INT64_T, MPI_MAX);
}

void airy_comm_sum_integers(const airy_comm *comm, int64_t *values, int64_t count) {
  const int64_t most = MOST_BYTES_A_CALL / sizeof *values;
  for (int64_t at = 0; at < count; at += most)
    reduce(comm, values + at, (int)airy_min(count - at, most), MPI_UINT64_T, MPI_SUM);
}

void airy_comm_max_reals(const airy_comm *comm, double *values, int count) {
  reduce(comm, values, count, MPI_DOUBLE, MPI_MAX);
}

void airy_comm_or(const airy_comm *comm, uint8_t *bits, int64_t count) {
  for (int64_t at = 0; at < count; at += MOST_BYTES_A_CALL)
    reduce(comm, bits + at, (int)airy_min(count - at, MOST_BYTES_A_CALL), MPI_UINT8_T, MPI_BOR);
}

static MPI_Comm ranks_of_node(const airy_comm *comm) {
  MPI_Comm node;
  MPI_Comm_split_type(comm->ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  return node;
}

void airy_comm_place_on_node(const airy_comm *comm, int *rank, int *size) {
  *rank = 0;
  *size = 1;
  if (!comm->uses_mpi) return;
  MPI_Comm node = ranks_of_node(comm);
  MPI_Comm_rank(node, rank);
  MPI_Comm_size(node, size);
  MPI_Comm_free(&node);
}

void airy_comm_sum_on_node(const airy_comm *comm, int *values, int count) {
  if (!comm->uses_mpi) return;
  MPI_Comm node = ranks_of_node(comm);
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, node);
  MPI_Comm_free(&node);
}

void airy_comm_send(const airy_comm *comm, int rank, const int64_t *words, int count) {
  if (!comm->uses_mpi) return;
  MPI_Request request;
  note(comm, AIRY_MESSAGES, count, MPI_INT64_T);
  MPI_Isend(words, count, MPI_INT64_T, rank, TAG, comm->ranks, &request);
  doze(request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int airy_comm_poll(const airy_comm *comm, int *rank, int64_t *words, int capacity) {
  int waiting = 0, count;
  MPI_Status status;
  if (!comm->uses_mpi) return 0;
  // A probe may only fetch the message from the network, for the next one to find.
  for (int probes = 0; !waiting && probes < 2; probes++)
    MPI_Iprobe(MPI_ANY_SOURCE, TAG, comm->ranks, &waiting, &status);
  if (!waiting) return 0;
  *rank = status.MPI_SOURCE;
  MPI_Recv(words, capacity, MPI_INT64_T, *rank, TAG, comm->ranks, &status);
  MPI_Get_count(&status, MPI_INT64_T, &count);
  return count;
}

// A round moves a piece of each transfer, so that counts fit an int.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow requests through loops
void airy_comm_exchange(const airy_comm *comm, airy_transfer *transfers, int count) {
  _Static_assert(sizeof(MPI_Request) <= sizeof transfers->request, "no room for a request");
  if (!comm->uses_mpi) return;
  int64_t most = 0;
  for (int i = 0; i < count; i++) most = airy_max(most, transfers[i].bytes);
  for (int64_t at = 0; at < most; at += MOST_BYTES_A_CALL) {
    for (airy_transfer *t = transfers; t < transfers + count; t++) {
      if (t->bytes <= at) continue;
      int bytes = (int)airy_min(t->bytes - at, MOST_BYTES_A_CALL);
      char *data = (char *)t->data + at;
      MPI_Request request;
      if (t->sends) {
        note(comm, AIRY_MESSAGES, bytes, MPI_BYTE);
        MPI_Isend(data, bytes, MPI_BYTE, t->rank, EXCHANGE_TAG, comm->ranks, &request);
      } else {
        MPI_Irecv(data, bytes, MPI_BYTE, t->rank, EXCHANGE_TAG, comm->ranks, &request);
      }
      memcpy(&t->request, &request, sizeof(MPI_Request)); // a pointer, or in MPICH an int
    }
    for (airy_transfer *t = transfers; t < transfers + count; t++) {
      if (t->bytes <= at) continue;
      MPI_Request request;
      memcpy(&request, &t->request, sizeof(MPI_Request));
      doze(request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

bool airy_comm_share_hdf5(const airy_comm *comm, const char *path, int64_t access_list) {
  if (airy_comm_size(comm) == 1) return true;
  airy_comm_expect_path(path);
  return H5Pset_fapl_mpio(access_list, comm->ranks, MPI_INFO_NULL) >= 0;
}

void airy_comm_expect_path(const char *path) {
  // This part of Open MPI aborts on a name of 256 bytes, with its own suffix. Others replace it.
  if (started_mpi && strlen(path) > 200) setenv("OMPI_MCA_sharedfp", "^lockedfile", 0);
}

static int check_io(int status, const char *path, airy_err *err) {
  char reason[MPI_MAX_ERROR_STRING];
  int length;
  if (status == MPI_SUCCESS) return AIRY_OK;
  MPI_Error_string(status, reason, &length);
  return FAILURE(AIRY_ERUN, "%s: %s", path, reason);
}

int airy_mpi_file_open(const airy_comm *comm, bool apart, const char *path, airy_mpi_file **out,
                       airy_err *err) {
  int rc;
  airy_mpi_file *file = calloc(1, sizeof *file);
  *out = NULL;
  TRY(airy_agree(apart ? &alone : comm, file ? AIRY_OK : OUT_OF_MEMORY, err));
  file->path = path;
  airy_comm_expect_path(path);
  TRY(check_io(MPI_File_open(apart ? MPI_COMM_SELF : comm->ranks, path, MPI_MODE_WRONLY,
                             MPI_INFO_NULL, &file->handle),
               path, err));
  *out = file;
  file = NULL;
done:
  free(file);
  return rc;
}

int airy_mpi_file_write(airy_mpi_file *file, int64_t offset, const void *data, int *bytes,
                        airy_err *err) {
  MPI_Status status;
  int rc = check_io(MPI_File_write_at(file->handle, offset, data, *bytes, MPI_BYTE, &status),
                    file->path, err);
  if (!rc) MPI_Get_count(&status, MPI_BYTE, bytes);
  return rc;
}

int airy_mpi_file_close(airy_mpi_file *file, airy_err *err) {
  int rc = check_io(MPI_File_close(&file->handle), file->path, err);
  free(file);
  return rc;
}
