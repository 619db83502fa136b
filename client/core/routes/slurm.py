"""Reaches a broker through Slurm, where a firewall keeps this host from dialling compute nodes."""

from __future__ import annotations

import os
import sys

from ....common.errors import Unreachable
from ....storage.records import Record
from ....transport import slurm
from .stdio import Command

_STEP_SECONDS = 20.0
# Tries each Python after the endpoint, and then the PATH. One that cannot run raydbg has read no input.
_FAR_END = """
to=$1; shift
for python; do "$python" -m raydbg pipe --to "$to" && exit; done
exec raydbg pipe --to "$to"
"""


def job_runs(record: Record) -> bool | None:
    """Whether the record's job runs; None if Slurm cannot say. Clusters that share a home folder share records too."""
    if is_on_another_cluster(record):
        return None
    runs = slurm.job_runs(record.slurm_job)
    is_surely_here = bool(record.slurm_cluster and slurm.cluster_name())
    return runs if runs or is_surely_here or record.stale else None


def is_on_another_cluster(record: Record) -> bool:
    return bool(record.slurm_cluster) and slurm.cluster_name() not in ("", record.slurm_cluster)


def step_beside(job: str, nodes: list[str], component: str) -> list[str]:
    """The srun command for one task on each of these nodes. `component` is the job's place in a heterogeneous one."""
    srun = ["srun", f"--jobid={job}", "--job-name=raydbg", f"--nodelist={','.join(nodes)}"]
    srun += [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1", "--mpi=none"]
    # The step takes nothing from the job. Before Slurm 22.05, --overlap shares only the CPUs.
    srun += ["--overlap", "--mem=0", "--gres=none", "--chdir=/"]
    if component.isdecimal():
        srun.append(f"--het-group={component}")
    return srun


def open_hop(record: Record) -> Command:
    """A step beside the broker that only copies bytes. TLS runs through it, as srun's own stdio is in clear."""
    node = record.slurm_node or record.host.partition(".")[0]
    component = slurm.job_field(record.slurm_job, "HetJobOffset") or ""
    srun = step_beside(record.slurm_job, [node], component)
    # The job's own Python is the likeliest to exist on its nodes, unless that is only inside a container.
    pythons = dict.fromkeys(filter(None, (record.python, sys.executable)))
    hop = Command([*srun, "/bin/sh", "-c", _FAR_END, "sh", str(record.listens_on), *pythons], slurm.environment())
    if not hop.answers(_STEP_SECONDS):
        hop.stop()
        raise Unreachable(f"srun cannot start a step in job {record.slurm_id} ({hop.last_lines})", "srun")
    return hop


def is_spare_task() -> bool:
    """True in all but the first task. An srun with no --ntasks starts a far end in each, all with the same input."""
    return "SLURM_STEP_ID" in os.environ and os.environ.get("SLURM_PROCID", "0") != "0"
