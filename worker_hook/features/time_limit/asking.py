"""Asks Slurm, from inside the job, how long the job has left."""

from __future__ import annotations

import os
import socket
import subprocess
import time

from ....transport import slurm
from ...runtime import descriptors, unseen_child


def take_turn(rank: int) -> socket.socket | None:
    """A socket, if this process is to ask for as long as it keeps that. It never listens, and only its name counts.

    On a node, one process can have each name. There are two, since rank 0 may be the one that hangs with the GIL.
    """
    name = f"\0raydbg-asks-slurm-{os.getuid()}-{os.environ['SLURM_JOB_ID']}-{rank}"
    turn = descriptors.new_socket(socket.AF_UNIX)
    try:
        turn.bind(name.encode()[:100])
    except OSError:
        turn.close()
        return None
    return turn


def seconds_left() -> float | None:
    """By Slurm's answer. Where there is none, as in a container, by the variable that Slurm sets from 23.02 on."""
    field = slurm.job_field(os.environ["SLURM_JOB_ID"], "TimeLeft", _run_unseen)
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    if field is None and end.isascii() and end.isdecimal():
        return float(end) - time.time()
    return slurm.parse_time(field or "")


def _run_unseen(*command: str) -> subprocess.CompletedProcess[str] | None:
    try:
        return subprocess.CompletedProcess(command, *unseen_child.run([*command], slurm.environment(), slurm.SECONDS))
    except OSError:
        return None
