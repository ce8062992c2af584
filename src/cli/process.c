// What the program settles for its whole process. libairy leaves these things to its host.
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "io/hdf5/h5.h"
#include "io/mapping.h"

// The run ends as if it were killed, which leaves no output under its final name.
static void end_without_input(const char *path) {
  static atomic_flag told = ATOMIC_FLAG_INIT;
  airy_err err;
  while (atomic_flag_test_and_set(&told)) pause(); // another thread is ending the run
  airy_err_set(&err, "%s was cut short while it was being read, or cannot be read", path);
  dprintf(STDERR_FILENO, "airy: error: %s\n", err.text);
  _exit(AIRY_ERUN);
}

// Each thread of integrate has a file open for each frame of its batch.
static void allow_many_files(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit)) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Before main, as MPI's threads would make it unsafe to set the environment.
__attribute__((constructor)) static void own_process(void) {
  airy_h5_own_library();
  allow_many_files();
  airy_mapping_allow(end_without_input);
}
