#include "mpi/launch.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"

// 0 if the variable is not set.
static int number_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? (int)airy_clamp(strtol(text, NULL, 10), 0, INT_MAX - 1) : 0;
}

// Whether this is a command in the shell of srun --pty, whose other tasks do not run it. Steps that
// start from that shell inherit SLURM_PTY_PORT, but only the task with the terminal leads a
// session.
static bool is_in_srun_shell(void) {
  pid_t task = number_in("SLURM_TASK_PID");
  return getenv("SLURM_PTY_PORT") && (!task || (getsid(task) == task && getpid() != task));
}

static airy_launch by_srun(bool offers_mpi) {
  if (is_in_srun_shell()) return (airy_launch){0};
  return (airy_launch){.launcher = "srun",
                       .offers_mpi = offers_mpi,
                       .tasks = number_in("SLURM_STEP_NUM_TASKS"),
                       .tasks_are_known = true};
}

// `tasks` is 0 if the launcher does not tell.
static airy_launch by_mpi_launcher(const char *launcher, int tasks, int rank) {
  int least = (int)airy_max(rank + 1, number_in("MPI_LOCALNRANKS"));
  return (airy_launch){.launcher = launcher,
                       .offers_mpi = true,
                       .tasks = tasks ? tasks : least,
                       .tasks_are_known = tasks > 0};
}

// srun comes last, as the others may run inside a step of SLURM's and inherit its variables.
airy_launch airy_launch_read(void) {
  if (getenv("OMPI_COMM_WORLD_SIZE"))
    return by_mpi_launcher("Open MPI's mpirun", number_in("OMPI_COMM_WORLD_SIZE"), 0);
  if (getenv("PMI_PORT") && getenv("PMI_ID"))
    return by_mpi_launcher("MPICH's mpiexec", 0, number_in("PMI_ID"));
  bool in_step = getenv("SLURM_STEP_NUM_TASKS"), by_hydra = getenv("MPI_LOCALNRANKS");
  if (getenv("PMI_RANK")) {
    if (in_step && getenv("PMI_JOBID") && !by_hydra) return by_srun(true);
    return by_mpi_launcher(by_hydra ? "MPICH's mpiexec" : "a PMI launcher", number_in("PMI_SIZE"),
                           number_in("PMI_RANK"));
  }
  if (getenv("PMIX_RANK")) {
    const char *job = getenv("PMIX_NAMESPACE");
    if (in_step && job && !strncmp(job, "slurm.", strlen("slurm."))) return by_srun(true);
    return by_mpi_launcher("a PMIx launcher", 0, number_in("PMIX_RANK"));
  }
  return in_step ? by_srun(false) : (airy_launch){0};
}

// mpirun gives each task a process group, so it is the parent of our group's leader. 0 if unknown.
static pid_t mpirun_process(void) {
  char path[64], line[256];
  pid_t parent = 0;
  snprintf(path, sizeof path, "/proc/%d/status", (int)getpgrp());
  FILE *file = fopen(path, "r");
  if (!file) return 0;
  while (fgets(line, sizeof line, file))
    if (!strncmp(line, "PPid:", strlen("PPid:")))
      parent = (pid_t)strtol(line + strlen("PPid:"), NULL, 10);
  fclose(file);
  return parent;
}

int airy_launch_unbound_cores(void) {
  static const char *const choices[] = {
      "OMPI_MCA_hwloc_base_binding_policy",    "OMPI_MCA_hwloc_base_cpu_list",
      "OMPI_MCA_hwloc_base_cpu_set",           "OMPI_MCA_orte_rankfile",
      "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_hwloc_default_cpu_list"};
  if (!getenv("OMPI_COMM_WORLD_SIZE")) return 0;
  for (int i = 0; i < COUNT_OF(choices); i++)
    if (getenv(choices[i])) return 0;
  const char *mapping = getenv("OMPI_MCA_rmaps_base_mapping_policy");
  if (mapping && strcasestr(mapping, "pe=")) return 0;
  cpu_set_t cores;
  return sched_getaffinity(mpirun_process(), sizeof cores, &cores) ? 0 : CPU_COUNT(&cores);
}
