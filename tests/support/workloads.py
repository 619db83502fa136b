"""Starts the jobs of `benchmarks/workloads/`."""

import signal
import sys

from .cluster import scratch_for_ray
from .world import ROOT, free_port

STATUS_OF = {"ddp": 0, "loader": 0, "ray_retries": 0, "pool": 0, "threads": 0, "checkpoint": -signal.SIGTERM}


def start(world, name, variables):
    """Start a workload as if it were a task of a Slurm job."""
    if name == "ray_retries":
        scratch_for_ray(world)
    launcher = ["torchrun", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = launcher if name == "ddp" else [sys.executable]
    shared = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "SLURM_JOB_ID": "7"}
    return world.start(*command, ROOT / "benchmarks" / "workloads" / f"{name}.py", env={**shared, **variables})
