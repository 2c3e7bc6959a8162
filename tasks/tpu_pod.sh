#!/usr/bin/env bash
# `svibjax generate` on every host of a TPU pod slice. UNTESTED: svibjax has never run on a TPU.
# Each host needs svibjax on its PATH and the same shared file system, with atomic renames.
#   tasks/tpu_pod.sh NAME ZONE stupd/spatial --split train --format parquet --out /mnt/shared/stupd/train
# After a pre-emption, run it again.
set -euo pipefail
name=$1 zone=$2
shift 2
exec gcloud compute tpus tpu-vm ssh "$name" --zone "$zone" --worker=all \
    --command "svibjax generate $(printf '%q ' "$@") --distributed"
