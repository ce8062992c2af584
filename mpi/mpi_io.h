// MPI-IO, for shared_file.c. Only a job of several ranks calls these.
#pragma once

#include "mpi/comm.h"

typedef struct airy_mpi_file airy_mpi_file;

// Collective, unless this rank opens it `apart`. `path` is borrowed. *out is NULL on failure.
int airy_mpi_file_open(const airy_comm *comm, bool apart, const char *path, airy_mpi_file **out,
                       airy_err *err);

// Sets *bytes to the number that it wrote.
int airy_mpi_file_write(airy_mpi_file *file, int64_t offset, const void *data, int *bytes,
                        airy_err *err);

int airy_mpi_file_close(airy_mpi_file *file, airy_err *err); // by the ranks that opened it
