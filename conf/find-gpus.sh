#!/bin/sh
# Lists this machine's GPUs, in the form that Spark asks of a discovery script.
set -eu
indices=$(nvidia-smi --query-gpu=index --format=csv,noheader)
printf '{"name": "gpu", "addresses": [%s]}\n' "$(echo "$indices" | sed 's/.*/"&"/' | paste -s -d, -)"
