#!/bin/bash
# Runs a command once for each rank, with breakpoints on:
#
#   sbatch srun.sbatch python train.py
#
# Submit it from a shell in which the job's Python environment is active.
#SBATCH --job-name=ranks
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
set -euo pipefail
: "${1:?give the command to run, such as: python train.py}"

export PYTHONBREAKPOINT=raydbg.set_trace
srun --export=ALL "$@"  # After `sbatch --export=NONE`, srun would drop the variable.
