"""Works out who is paused: the task, job, node and rank that go into an entry."""

from __future__ import annotations

import os
import socket
import sys

from ...protocol import jobs, limits
from ...protocol.ls_entry import ID_ALPHABET, ID_LENGTH, ID_LETTERS, Entry
from ...protocol.text import clip, clip_start
from ..support import guard
from ..support.threads import JobThread
from . import torch_adapter
from .ray import children

# The innermost launcher comes first: torchrun sets RANK inside an srun step that has a rank of its own.
_RANKS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
)
_SAME_LAUNCH = (("TORCHELASTIC_RUN_ID",), ("MASTER_ADDR", "MASTER_PORT"), ("PMIX_NAMESPACE",))


def new_id() -> str:
    """It uses the system's randomness, since the job may have seeded `random` alike in every rank."""
    first, *rest = os.urandom(ID_LENGTH)
    return ID_LETTERS[first % len(ID_LETTERS)] + "".join(ID_ALPHABET[each % len(ID_ALPHABET)] for each in rest)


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
    entry.job = jobs.slurm_id(entry.labels) or _launch()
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
    # A Ray worker inherits the Slurm or MPI rank of the `ray start` on its node, which is not its own.
    for rank_name, world_name in _RANKS[:1] if in_ray else _RANKS:
        batch_script = rank_name == "SLURM_PROCID" and "SLURM_STEP_ID" not in os.environ
        if entry.rank is None and not batch_script and (rank := _number(rank_name)) is not None:
            entry.rank, entry.world = rank, _number(world_name)
    if not in_ray:
        entry.cpus = float(_number("SLURM_CPUS_PER_TASK") or 0)
        entry.gpus = float(_number("SLURM_GPUS_PER_TASK") or 0)
    entry.name, entry.job = clip_start(entry.name, 200), clip(entry.job, 100)
    entry.labels = {label: clip(value, 200) for label, value in entry.labels.items()}
    return entry


def _launch() -> str:
    """With no Ray or Slurm job, the processes that one command started count as a job."""
    for names in _SAME_LAUNCH:
        if "none" not in (values := [os.environ.get(name) or "none" for name in names]):
            return ":".join(socket.gethostname() if each in ("localhost", "127.0.0.1") else each for each in values)
    return f"{socket.gethostname()}:{os.getsid(0)}"


def _number(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= limits.RANK else None
