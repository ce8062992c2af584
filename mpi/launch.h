// What started this process, as its environment tells. Nothing here calls MPI.
#pragma once

#include <stdbool.h>

typedef struct {
  const char *launcher; // such as "srun"; NULL if the process was started by hand
  bool offers_mpi;      // the launcher can join the tasks into one job
  int tasks;            // that it started, or the least that it can have
  bool tasks_are_known;
} airy_launch;

airy_launch airy_launch_read(void);

// If mpirun chose this process's binding by itself, the cores that --bind-to none would give.
// Otherwise 0.
int airy_launch_unbound_cores(void);
