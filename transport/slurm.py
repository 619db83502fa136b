"""Asks Slurm about a job. Thousands of ranks must not all ask the site's controller, so at most two of a job's do."""

from __future__ import annotations

import functools
import itertools
import os
import re
import shutil
import subprocess
from typing import Callable, NamedTuple, Optional

SECONDS = 10.0
OUR_STEPS_NAME = "raydbg"
# These variables locate Slurm. Its others describe an allocation, or are a user's defaults for another purpose.
_WHERE_SLURM_IS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_RUNS = ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING")
PENDING = ("PENDING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
NOT_ENDED = (*PENDING, *_RUNS, "SIGNALING", "RESIZING")
_NOT_SET_UP = ("configuration source", "accounting storage is disabled")
Runner = Callable[..., Optional["subprocess.CompletedProcess[str]"]]


def environment() -> dict[str, str]:
    """The environment for Slurm's commands, without Slurm's own settings.

    SQUEUE_PARTITION would hide a job, and srun would ask for an enclosing job's memory.
    """
    foreign = ("SLURM_", "SACCT_", "SINFO_", "SQUEUE_", "SRUN_")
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
    output = own_jobs("--states=RUNNING", "--format=%i %A %N %j") or ""
    rows = [row for row in (line.split(" ", 3) for line in output.splitlines()) if len(row) == 4]
    return [RunningJob(job, number, host_names(nodes), name) for job, number, nodes, name in rows]


def own_jobs(*options: str) -> str | None:
    """squeue's `answer` on the user's jobs. Without --all, it would leave hidden partitions out."""
    return answer("squeue", "--noheader", f"--user={os.getuid()}", "--all", *options)


def answer(*command: str) -> str | None:
    """The command's output. None where that part of Slurm is not set up. Raises OSError if it does not answer."""
    done = run(*command)
    if done is None and shutil.which(command[0]):
        raise OSError("it did not answer in time")
    if done is None or any(words in done.stderr for words in _NOT_SET_UP):
        return None
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2])
    return done.stdout


def host_names(nodes: str) -> list[str]:
    """The names in such a list as gpu[01-03,07],login. `scontrol show hostnames` would take a process for each job."""
    names: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", nodes):
        pieces = [_numbers_in(piece) if "[" in piece else [piece] for piece in re.split(r"(\[[^\]]*\])", pattern)]
        names += map("".join, itertools.product(*pieces))
    return names


def _numbers_in(brackets: str) -> list[str]:
    spans = re.findall(r"([0-9]+)(?:-([0-9]+))?", brackets)
    return [str(number).zfill(len(low)) for low, high in spans for number in range(int(low), int(high or low) + 1)]


def job_runs(job: str) -> bool | None:
    """Whether the job is running, or None if Slurm cannot say."""
    state = job_field(job, "State")
    return None if state is None else state in _RUNS


def seconds_left(job: str) -> float | None:
    """The time until the job's limit. None if it has no limit, or Slurm cannot say."""
    return parse_time(job_field(job, "TimeLeft") or "")


def parse_time(text: str) -> float | None:
    """The seconds in such a time as 1-02:00:00. None for a word, such as UNLIMITED."""
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    if found is None:
        return None
    return sum(int(digits or 0) * unit for digits, unit in zip(found.groups(), (86400, 3600, 60, 1)))


def job_field(job: str, field: str, runner: Runner | None = None) -> str | None:
    """One of squeue's fields for the job. Empty if Slurm knows no such job, and None if it cannot say."""
    done = (runner or run)("squeue", "--noheader", "--states=all", f"--Format=JobID:40,{field}:40", f"--jobs={job}")
    if done is None:
        return None
    if done.returncode:
        return "" if "invalid job id" in done.stderr.lower() else None
    values = {row[0]: row[1] for row in map(str.split, done.stdout.splitlines()) if len(row) > 1}
    return values.get(job) or next(iter(values.values()), "")  # The id of an array's last task also names the rest.


@functools.cache
def cluster_name() -> str:
    """The name of the cluster that this host's commands talk to. Empty if Slurm cannot say."""
    done = run("scontrol", "show", "config")
    found = done and re.search(r"^ClusterName *= *(\S+)", done.stdout, re.MULTILINE)
    return found[1] if found else ""


def run(*command: str) -> subprocess.CompletedProcess[str] | None:
    """None if the command is missing, or takes too long. It gives moments as seconds since 1970."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=SECONDS,
            env={**environment(), "SLURM_TIME_FORMAT": "%s"},
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
