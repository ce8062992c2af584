#include "io/mapping.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/machine.h"

static void (*report_fault)(const char *path); // set once, as a handler takes no argument of ours

void airy_mapping_allow(void (*on_fault)(const char *path)) { report_fault = on_fault; }

// The signal comes from this thread's own read of data, so it is not inside stdio or malloc.
static void catch_fault(int number, siginfo_t *fault, void *context) {
  (void)context;
  char line[PATH_MAX + 256];
  uintptr_t address = (uintptr_t)fault->si_addr;
  FILE *maps = fault->si_code == BUS_ADRERR ? fopen("/proc/self/maps", "re") : NULL;
  while (maps && fgets(line, sizeof line, maps)) { // "FIRST-END PERMISSIONS ... /PATH"
    char *rest;
    line[strcspn(line, "\n")] = 0;
    uintptr_t first = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
    if (address >= first && address < end && strchr(rest, '/')) report_fault(strchr(rest, '/'));
  }
  if (maps) fclose(maps);
  signal(number, SIG_DFL);
  raise(number);
}

void *airy_mapping_open(int fd, int64_t bytes) {
  // Each thread maps a file for itself, which would use up a limited address space.
  if (!report_fault || airy_machine_address_bytes() < INT64_MAX) return NULL;
  // Not at the start, as MPI's transports set handlers of their own.
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = catch_fault, .sa_flags = SA_SIGINFO}, NULL);
  void *map = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
  return map == MAP_FAILED ? NULL : map;
}
