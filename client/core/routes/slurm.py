"""The steps that raydbg runs inside a Slurm job: node agents, a broker, and a hop through a firewall to a broker."""

from __future__ import annotations

import os
import sys

from ....common.errors import Unreachable
from ....protocol.node_agent import IN_CONTAINER, SlurmJob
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
# This host's Python may be one that the nodes do not have. $0 is a list of Pythons, and their arguments follow it.
_WITH_ANY_PYTHON = 'IFS=:; for python in $0; do "$python" "$@" && exit; done; unset IFS'
# Where raydbg is only in the job's image, join the namespaces of one of its Pythons, as `enroot exec` does.
_IN_THE_CONTAINER = rf"""
differs() {{ [ "$(readlink "$1/ns/$2")" != "$(readlink "/proc/$$/ns/$2")" ]; }}
variable() {{ tr '\0' '\n' <"$1/environ" | sed -n "s/^$2=//p"; }}
found=
for process in /proc/[0-9]*; do
  [ -O "$process" ] && case $(readlink "$process/exe") in */python*) true ;; *) false ;; esac &&
    differs "$process" mnt && [ "$(variable "$process" SLURM_JOB_ID)" = "$SLURM_JOB_ID" ] && found="$found $process"
done 2>/dev/null
[ "$(for process in $found; do readlink "$process/ns/mnt"; done | sort -u | wc -l)" -le 1 ] || export {IN_CONTAINER}=1
for process in $found; do
  options=
  for kind in user pid net uts; do differs "$process" $kind && options="$options --$kind"; done
  nsenter --target "${{process#/proc/}}" --preserve-credentials --mount --root --wd $options \
    env PATH="$(variable "$process" PATH)" PYTHONPATH="$(variable "$process" PYTHONPATH)" \
    "$(tr '\0' '\n' <"$process/cmdline" | head -n 1)" "$@" && exit
done
"""


def running_jobs() -> list[SlurmJob]:
    """Raises OSError if Slurm does not answer."""
    return [SlurmJob(job.id, job.name, job.nodes, job.number) for job in slurm.running_jobs()]


def python_in_job(
    job: SlurmJob, nodes: list[str], arguments: list[str], *, jobs_python: str = "", or_in_container: bool = False
) -> list[str]:
    """The command that runs Python with these arguments, once on each of these nodes of the job."""
    component = job.id.partition("+")[2]
    srun = step_beside(job.whole if component else job.number, nodes, component)
    srun += ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]  # One node's failure must not end the others' tasks.
    pythons = dict.fromkeys(filter(None, (sys.executable, jobs_python, "python3")))
    script = "\n".join([_WITH_ANY_PYTHON, _IN_THE_CONTAINER if or_in_container else "", "exit 1"])
    return [*srun, "/bin/sh", "-c", script, ":".join(pythons), *arguments]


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
    srun = ["srun", f"--jobid={job}", f"--job-name={slurm.OUR_STEPS_NAME}", f"--nodelist={','.join(nodes)}"]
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
