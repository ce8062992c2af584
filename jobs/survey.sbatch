#!/bin/bash
# A large airy vis survey: a task of the array for each set-up, such as a night or a band.
#
#   sbatch --array=0-29 jobs/survey.sbatch nights/*.yaml
#
# NAME.yaml gives NAME.uvh5 and its report, NAME.json. Each task saves and requeues as airy.sbatch
# does. Submitting the line again finishes what is missing, and leaves the rest alone.
#SBATCH --job-name=airy-survey
#SBATCH --nodes=16
#SBATCH --ntasks-per-node=2
#SBATCH --exclusive
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@50
#SBATCH --requeue
#SBATCH --open-mode=append

setups=("$@")
setup=${setups[${SLURM_ARRAY_TASK_ID:-0}]:?the array has more tasks than there are set-ups}
if ((${SLURM_ARRAY_TASK_MAX:-0} < $# - 1)); then
  echo "Warning: of the $# set-ups, those after number ${SLURM_ARRAY_TASK_MAX:-0} have no task." >&2
fi

# sbatch runs a copy of this script, so SLURM is asked where the others are. The job ID of an
# array's last task names the whole array.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
jobs=$(squeue --noheader --jobs="$job" --format=%o | sed 's,[^/]*\.sbatch.*,,')
exec bash "${jobs}airy.sbatch" vis "$setup" -o "${setup%.*}.uvh5" --report "${setup%.*}.json"
