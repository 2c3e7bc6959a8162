#!/usr/bin/env bash
# One svibjax command on every host of a TPU pod slice. UNTESTED: svibjax has never run on a TPU.
# Each host needs svibjax[tpu,gcs] on its PATH, and a service account that may write to the bucket.
#   tasks/tpu_pod.sh NAME ZONE benchmark svib --model i2i-vit --preset paper --out gs://BUCKET/svib
#   tasks/tpu_pod.sh NAME ZONE stupd/spatial --format arrayrecord --out gs://BUCKET/stupd
# Without a command's name, it is `generate`. After a pre-emption, run it again.
set -euo pipefail
name=$1 zone=$2
shift 2
case $1 in benchmark | train | evaluate | generate | bench) ;; *) set -- generate "$@" ;; esac
exec gcloud compute tpus tpu-vm ssh "$name" --zone "$zone" --worker=all \
    --command "svibjax $(printf '%q ' "$@") --distributed"
