"""Works out who is paused: the task, job, node and rank that go into an entry."""

from __future__ import annotations

import os
import socket
import sys

from ...common.text import clip, clip_start
from ...protocol import jobs
from ...protocol.ls_entry import ID_LENGTH, Entry, id_from
from ..runtime import guard
from ..runtime.threads import JobThread
from .ray import children
from .torch import torch_adapter


def new_id() -> str:
    """A new id, from the system's randomness, since the job may have seeded `random` alike in every rank."""
    return id_from(os.urandom(ID_LENGTH))


def this_thread() -> Entry:
    """A new entry with all that is known of the calling thread, except where it has stopped."""
    entry = Entry(new_id(), thread=clip(JobThread.current().name, 100))
    return _fill_in(entry, this_thread=True, ask_ray=True)


def process(process_id: str, *, ask_ray: bool = True) -> Entry:
    """An entry for the whole process. It has a name only where Ray gives one."""
    return _fill_in(Entry(process_id, state="running", process=process_id), this_thread=False, ask_ray=ask_ray)


def may_call_ray() -> bool:
    return "ray" in sys.modules


def running_clock() -> str | None:
    """What will end or spoil a long pause of the calling thread."""
    if may_call_ray():
        with guard.Contained("cannot tell which of Ray's clocks run"):
            from .ray import clocks_adapter

            return clocks_adapter.warning()
    return None


def program_name() -> str:
    return os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) and sys.argv[0] else "python"


def _fill_in(entry: Entry, *, this_thread: bool, ask_ray: bool) -> Entry:
    entry.host, entry.pid = socket.gethostname(), os.getpid()
    entry.labels = jobs.slurm_labels(os.environ)
    if "LOCAL_RANK" in os.environ:
        entry.labels["local_rank"] = os.environ["LOCAL_RANK"]
    if jobs.TORCHRUN in os.environ:
        entry.labels[jobs.PARENT_PID] = str(os.getppid())
    entry.job = jobs.key_of(os.environ, entry.host, os.getsid(0))
    if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal() and len(end) < 12:
        entry.job_ends_at = float(end)
    children.describe(entry)
    in_ray = False
    if ask_ray and may_call_ray():
        with guard.Contained("cannot tell which Ray task this is"):
            from .ray import adapter

            in_ray = adapter.describe(entry, this_thread)
    if entry.rank is None:
        with guard.Contained("cannot ask torch for the rank"):
            entry.rank, entry.world = torch_adapter.rank_and_world() or (None, None)
    if entry.rank is None:
        entry.rank, entry.world, _ = jobs.rank_from(os.environ, in_ray=in_ray)
    if not in_ray:
        entry.cpus = float(jobs.number_in(os.environ, "SLURM_CPUS_PER_TASK") or 0)
        entry.gpus = float(jobs.number_in(os.environ, "SLURM_GPUS_PER_TASK") or 0)
    entry.name, entry.job = clip_start(entry.name, 200), clip(entry.job, 100)
    entry.labels = {label: clip(value, 200) for label, value in entry.labels.items()}
    return entry
