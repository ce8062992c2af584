#!/bin/bash
# Runs one airy command under srun. Near the time limit it saves, requeues itself and resumes.
#
#   sbatch -N4 -c16 --ntasks-per-node=4 -t 8:00:00 jobs/airy.sbatch vis obsparam.yaml -o sim.uvh5
#
# $AIRY names the program (default: airy on PATH), and $SLURM_MPI_TYPE srun's MPI plugin.
#SBATCH --job-name=airy
#SBATCH --signal=USR1@50
#SBATCH --requeue
#SBATCH --open-mode=append

words=("$@")
case ${1:-} in
  bench | devices | -* | '') ;;
  *) words+=(--resume) ;;
esac

# Some versions of srun do not inherit sbatch's -c.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit=1 \
  ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} "${AIRY:-airy}" "${words[@]}"
status=$?
if ((status == 75)); then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
