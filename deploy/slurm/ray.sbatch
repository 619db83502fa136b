#!/bin/bash
# Starts Ray on the job's nodes, and runs a driver on the first, with breakpoints on:
#
#   sbatch ray.sbatch python train.py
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

head=$SLURMD_NODENAME
head_ip=$(getent ahostsv4 "$head" | awk '$1 !~ /^127\./ && !found++ { print $1 }')
: "${head_ip:?$head resolves only to loopback; set head_ip in this script}"
port=${RAY_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export RAY_ADDRESS=$head_ip:$port

read -ra options <<<"${RAY_START_OPTIONS:-}"
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${options[@]}")
# The others keep trying until the head answers. After the first five minutes, losing one does not end the step.
on_each_node='
  head=$1; shift
  if [[ $SLURMD_NODENAME == "$head" ]]; then
    exec "$@" --head --node-ip-address="${RAY_ADDRESS%:*}" --port="${RAY_ADDRESS#*:}" --include-dashboard=false
  fi
  trap : TERM  # Without cgroups, Slurm would lose track of Ray once this shell had ended.
  "$@" --address="$RAY_ADDRESS" || ((SECONDS > 300))
'

# Newer Ray needs a token, which the nodes read from your home folder. Older Ray has no such command.
ray get-auth-token --generate >/dev/null 2>&1 || true

# Left to Slurm, Ray would hold the nodes for a while after the driver's end, to drain.
trap 'jobs -p | xargs -r kill' EXIT
# One step, since Slurm refuses one on fewer than all nodes in a job that has asked for --gpus.
# After `sbatch --export=NONE`, srun would drop the variables above.
nodes=$SLURM_JOB_NUM_NODES
srun --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  --export=ALL --kill-on-bad-exit=1 --wait=0 bash -c "$on_each_node" bash "$head" "${start[@]}" &
step=$!

# Wait until every node has joined, but hold the nodes no longer once one has failed.
timeout 300 python - "$nodes" <<'PYTHON' &
import sys, time, ray

while not ray.is_initialized():
    try:
        ray.init(logging_level="ERROR")
    except ConnectionError:
        time.sleep(1)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(0.2)
PYTHON
joining=$!
fail() { echo "Ray did not come up on every node; its own message is above" >&2; exit 1; }
while kill -0 "$joining" 2>/dev/null; do
  kill -0 "$step" 2>/dev/null || fail
  sleep 0.2
done
wait "$joining" || fail

"$@"
