#!/bin/bash
# Runs a command on 1, 2, 4... of the job's ranks, and keeps the reports for tools/scaling.
#
#   strong:  sbatch -N8 -c16 --ntasks-per-node=4 jobs/scaling.sbatch vis obsparam.yaml -o sim.uvh5
#   weak:    sbatch -N8 -c16 --ntasks-per-node=4 jobs/scaling.sbatch bench vis 'times={20*ranks}'
#
# {ranks} or {N*ranks} in a word becomes that number, and makes the scaling weak. Reports and the
# output go to a new folder, scaling-JOB, and the output is then removed.
#SBATCH --job-name=airy-scaling
#SBATCH --exclusive
#SBATCH --no-requeue
set -euo pipefail

# sbatch runs a copy of this script, so SLURM is asked where the others are. The job ID of an
# array's last task names the whole array.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
jobs=$(squeue --noheader --jobs="$job" --format=%o | sed 's,[^/]*\.sbatch.*,,')
folder=scaling-$SLURM_JOB_ID most=${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES}
mkdir "$folder"

for ((ranks = 1; ; ranks = 2 * ranks < most ? 2 * ranks : most)); do
  kind=strong words=() last=
  mkdir "$folder/output"
  for word; do
    while [[ $word =~ \{(([0-9]+)\*)?ranks\} ]]; do
      kind=weak word=${word/"${BASH_REMATCH[0]}"/$((${BASH_REMATCH[2]:-1} * ranks))}
    done
    [[ $last != -o && $last != --output ]] || word=$folder/output/${word##*/}
    words+=("$word") last=$word
  done
  [ "$1" = bench ] && flag=-o || flag=--report
  AIRY_RANKS=$ranks AIRY_MOST_REQUEUES=0 bash "${jobs}airy.sbatch" "${words[@]}" "$flag" "$folder/$kind-$ranks.json"
  rm -r "$folder/output"
  ((ranks < most)) || break
done
echo "Now run: tools/scaling $folder/*.json --plot scaling.png"
