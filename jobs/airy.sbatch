#!/bin/bash
# Runs one airy command under srun. Near the time limit it saves, requeues itself and resumes.
#
#   sbatch -N4 -c16 --ntasks-per-node=4 -t 8:00:00 jobs/airy.sbatch vis obsparam.yaml -o sim.uvh5
#
# $AIRY names the program (default: airy on PATH), $SLURM_MPI_TYPE srun's MPI plugin, and
# $AIRY_MOST_REQUEUES when to give up (default: 100). $AIRY_RANKS leaves the job's other tasks idle.
# The job fails once three runs in a row have saved nothing new.
#SBATCH --job-name=airy
#SBATCH --signal=USR1@50
#SBATCH --requeue
#SBATCH --open-mode=append

words=("$@")
case ${1:-} in
  bench | devices | -* | '') ;;
  *) words+=(--resume) ;;
esac

# Without -c, a node's ranks share the cores that the job has on its smallest node.
nodes=${SLURM_JOB_NUM_NODES:-1}
per_node=$(((${SLURM_NTASKS:-$nodes} + nodes - 1) / nodes))
least=$(tr , '\n' <<<"${SLURM_JOB_CPUS_PER_NODE:-1}" | sed 's/(.*//' | sort -n | head -1)
cores=${SLURM_CPUS_PER_TASK:-$((least > per_node ? least / per_node : 1))}
export OMP_NUM_THREADS=$cores

# Ranks are bound to their cores, and threads are not: one more than these serves the others.
# Some versions of srun do not inherit sbatch's -c.
launch=(--mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit=1 --cpus-per-task="$cores" --cpu-bind=cores)
if [ -n "${AIRY_RANKS:-}" ]; then
  launch+=(--ntasks="$AIRY_RANKS" --nodes=$(((AIRY_RANKS + per_node - 1) / per_node)))
fi

# Passes airy's messages on, and prints its count of the runs in a row that have saved nothing.
count_idle_runs() {
  local line count=0
  trap '' TERM USR1 # if this ended first, srun would get SIGPIPE while the ranks are saving
  while IFS= read -r line || [ -n "$line" ]; do
    printf '%s\n' "$line" >&2
    if [[ $line =~ ([0-9]+)\ runs?\ in\ a\ row\ ha(s|ve)\ saved\ nothing\ new ]]; then
      count=${BASH_REMATCH[1]}
    fi
  done
  echo "$count"
}

exec 3>&1
idle_runs=$(
  srun "${launch[@]}" "${AIRY:-airy}" "${words[@]}" 2>&1 >&3 | count_idle_runs
  exit "${PIPESTATUS[0]}"
)
status=$?
if ((status == 75 && idle_runs >= 3)); then
  echo "airy.sbatch: giving up, as $idle_runs runs in a row have saved nothing new: one unit of" \
    "this job outlasts its time limit. Submit it again with a longer --time, or with more cores" \
    "for each rank. The finished work is kept." >&2
  exit 1
fi
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < ${AIRY_MOST_REQUEUES:-100})); then
  # The job ID of an array's last task names the whole array.
  job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
  exec scontrol requeue "$job"
fi
exit $status
