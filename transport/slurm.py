"""Asks Slurm about a job. Only brokers and clients do: thousands of ranks must not all ask the site's controller."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
from typing import NamedTuple

_ANSWER_SECONDS = 10.0
# These variables locate Slurm. Its others describe an allocation, or are a user's defaults for another purpose.
_WHERE_SLURM_IS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_RUNS = ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING")


def environment() -> dict[str, str]:
    """The environment for Slurm's commands, without Slurm's own settings.

    SQUEUE_PARTITION would hide a job, and srun would ask for an enclosing job's memory.
    """
    foreign = ("SLURM_", "SQUEUE_", "SRUN_")
    return {
        name: value for name, value in os.environ.items() if name in _WHERE_SLURM_IS or not name.startswith(foreign)
    }


class RunningJob(NamedTuple):
    id: str  # As squeue shows it: 4711, 4711_3 or 4711+1.
    number: str
    nodes: list[str]
    name: str


def running_jobs() -> list[RunningJob]:
    """The user's running jobs; none where Slurm is not set up. Raises OSError if Slurm does not answer."""
    options = f"--user={os.getuid()}", "--all", "--states=RUNNING"  # Without --all, hidden partitions are left out.
    done = _run("squeue", "--noheader", *options, "--format=%i %A %N %j")
    if done is None and shutil.which("squeue"):
        raise OSError("it did not answer in time")
    if done is None or "configuration source" in done.stderr:
        return []
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2])
    rows = [row for row in (line.split(" ", 3) for line in done.stdout.splitlines()) if len(row) == 4]
    return [RunningJob(job, number, _host_names(nodes), name) for job, number, nodes, name in rows]


def _host_names(nodes: str) -> list[str]:
    done = _run("scontrol", "show", "hostnames", nodes) if "[" in nodes else None
    return nodes.split(",") if done is None else done.stdout.split()


def job_runs(job: str) -> bool | None:
    """Whether the job is running, or None if Slurm cannot say."""
    state = job_field(job, "State")
    return None if state is None else state in _RUNS


def seconds_left(job: str) -> float | None:
    """The time until the job's limit. None if it has no limit, or Slurm cannot say."""
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", job_field(job, "TimeLeft") or "")
    if found is None:
        return None
    return sum(int(digits or 0) * unit for digits, unit in zip(found.groups(), (86400, 3600, 60, 1)))


def job_field(job: str, field: str) -> str | None:
    """One of squeue's fields for the job. Empty if Slurm knows no such job, and None if it cannot say."""
    done = _run("squeue", "--noheader", "--states=all", f"--Format=JobID:40,{field}:40", f"--jobs={job}")
    if done is None:
        return None
    if done.returncode:
        return "" if "invalid job id" in done.stderr.lower() else None
    values = {row[0]: row[1] for row in map(str.split, done.stdout.splitlines()) if len(row) > 1}
    return values.get(job) or next(iter(values.values()), "")  # The id of an array's last task also names the rest.


@functools.cache
def cluster_name() -> str:
    """The name of the cluster that this host's commands talk to. Empty if Slurm cannot say."""
    done = _run("scontrol", "show", "config")
    found = done and re.search(r"^ClusterName *= *(\S+)", done.stdout, re.MULTILINE)
    return found[1] if found else ""


def _run(*command: str) -> subprocess.CompletedProcess[str] | None:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
            env=environment(),
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
