#!/usr/bin/env bash
# One shard of every split for each job of an array. UNTESTED on a Slurm cluster.
# From the clone, with an array that counts from 0:
#   sbatch --array=0-15 --gpus=1 tasks/slurm.sh svib --out /shared/svib
# To repeat some jobs only, keep the number of shards: SHARDS=16 sbatch --array=3,7 ...
#SBATCH --job-name=svibjax
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --requeue
set -euo pipefail
exec "${PYTHON:-.venv/bin/python}" tasks/build.py "$@" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}"
