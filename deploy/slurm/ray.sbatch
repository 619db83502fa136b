#!/bin/bash
# Starts Ray on the job's nodes, and runs a driver on the first, with breakpoints on:
#
#   sbatch deploy/slurm/ray.sbatch python train.py
#
# Submit it from a shell in which the job's Python environment is active.
# RAY_START_OPTIONS adds to each node's `ray start`; RAY_PORT is the head's port.
#SBATCH --job-name=ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
set -euo pipefail
: "${1:?give the driver to run, such as: python train.py}"

export PYTHONBREAKPOINT=raydbg.set_trace
raydbg broker start --detach  # Returns once the broker is ready. It ends with this script.

head=$SLURMD_NODENAME
head_ip=$(getent ahostsv4 "$head" | awk '$1 !~ /^127\./ && !found++ { print $1 }')
: "${head_ip:?$head resolves only to loopback; set head_ip in this script}"
port=${RAY_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export RAY_ADDRESS=$head_ip:$port

read -ra options <<<"${RAY_START_OPTIONS:-}"
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${options[@]}")
step=(srun --cpus-per-task="$SLURM_CPUS_PER_TASK")

# wait_for N: until N nodes have joined.
wait_for() {
  timeout 300 python - "$1" <<'PYTHON' || { echo "Ray did not come up on $1 node(s)" >&2; exit 1; }
import sys, time, ray

while not ray.is_initialized():
    try:
        ray.init(logging_level="ERROR")
    except ConnectionError:
        time.sleep(1)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(0.2)
PYTHON
}

# Left to Slurm, Ray would hold the nodes for a while after the driver's end, to drain.
trap 'jobs -p | xargs -r kill' EXIT
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" \
  "${start[@]}" --head --node-ip-address="$head_ip" --port="$port" --include-dashboard=false &
if ((others = SLURM_JOB_NUM_NODES - 1)); then
  # These keep trying until the head answers.
  "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$head" "${start[@]}" --address="$RAY_ADDRESS" &
fi
wait_for "$SLURM_JOB_NUM_NODES"

"$@"
