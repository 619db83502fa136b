"""Reaches a broker through Slurm, where a firewall keeps this host from dialling compute nodes."""

from __future__ import annotations

import os
import subprocess
import sys

from ...protocol.errors import Unreachable
from ...transport.records import Record
from .stdio import Command

_STEP_SECONDS = 20.0


def job_runs(job: str) -> bool | None:
    """None if Slurm cannot say."""
    command = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}"]
    # A default filter, such as SQUEUE_PARTITION, would make a running job look ended.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10, env=env)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if done.returncode:
        return False if "invalid job id" in done.stderr.lower() else None
    return any(state in done.stdout for state in ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING"))


def open_hop(record: Record) -> Command:
    """A step beside the broker that only copies bytes. TLS runs through it, as srun's own stdio is in clear."""
    node = record.slurm_node or record.host.partition(".")[0]
    srun = [
        "srun",
        f"--jobid={record.slurm_job}",
        "--overlap",
        "--nodes=1",
        "--ntasks=1",
        f"--nodelist={node}",
    ]
    # The job's own Python is the one that is known to exist on its nodes.
    python = record.python or sys.executable
    hop = Command([*srun, "--job-name=raydbg", python, "-m", "raydbg", "pipe", "--to", str(record.listens_on)])
    if not hop.answers(_STEP_SECONDS):
        hop.stop()
        raise Unreachable(f"srun cannot start a step in job {record.slurm_job} ({hop.last_words})", "srun")
    return hop


def is_spare_task() -> bool:
    """An srun with no --ntasks starts the far end once for each task, and gives them all the same input."""
    return "SLURM_STEP_ID" in os.environ and os.environ.get("SLURM_PROCID", "0") != "0"
