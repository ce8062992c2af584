#!/bin/bash
# As airy.sbatch, with a rank for each card. Set both counts to the cards that a node has.
#
#   sbatch -N2 --gpus-per-node=4 --ntasks-per-node=4 jobs/gpu.sbatch vis obsparam.yaml -o sim.uvh5
#
# A --device among the words replaces cuda. Ranks see all of a node's cards and take them in turn.
#SBATCH --job-name=airy-gpu
#SBATCH --gpus-per-node=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --signal=USR1@50
#SBATCH --requeue
#SBATCH --open-mode=append

# sbatch runs a copy of this script, so SLURM is asked where the others are. The job ID of an
# array's last task names the whole array.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
jobs=$(squeue --noheader --jobs="$job" --format=%o | sed 's,[^/]*\.sbatch.*,,')
exec bash "${jobs}airy.sbatch" "$1" --device cuda "${@:2}"
