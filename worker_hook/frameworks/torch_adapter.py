"""Everything that raydbg knows about torch.distributed, private names included.

A rank that waits in a collective cannot be given more time: its time-out was fixed when the call began,
and it has no link on which to hear of the pause. So each time-out gets its extra time on its way into torch.
While nobody is paused, `hooks/watchdog.py` takes that time away again.
"""

from __future__ import annotations

import os
import sys

from ..support import guard, job, settings
from ..support.entry_points import entry_point

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from datetime import timedelta
    from types import FrameType, ModuleType
    from typing import Any

    from ...protocol.ls_entry import Entry

_C10D = "torch.distributed.distributed_c10d"
# Each has a parameter named `timeout`. No release of torch has them all.
_TAKE_A_TIME_OUT = (
    "init_process_group",
    "_new_group_with_tag",
    "split_group",
    "_set_pg_timeout",
    "set_timeout",
    "barrier",
    "monitored_barrier",
)
_SET_UP = _TAKE_A_TIME_OUT[:3]
_listeners: list[Callable[[int], None]] = []
_patience: list[float] = []  # How long each of this process's groups waits for a rank, in seconds.
# Each longer time-out, with the job's own. torch passes them on to its own functions, and they must not grow again.
_extended: dict[timedelta, timedelta] = {}
_threads_of_group: dict[str, set[str]] = {}  # Those that began as it was made, by the group's name.


def rank_and_world() -> tuple[int, int] | None:
    group: Any = getattr(job.peek(_C10D, "_world"), "default_pg", None)
    is_real = group is not None and type(group) is job.peek(_C10D, "ProcessGroup")
    return (group.rank(), group.size()) if is_real else None


def own_time_out(extended: float) -> float:
    """What the job asked for, given what torch has. Both are in seconds."""
    pairs = [(longer.total_seconds(), own.total_seconds()) for longer, own in list(_extended.items())]
    return next((own for longer, own in pairs if abs(longer - extended) < 0.01), extended)


def shortest_time_out() -> float:
    return min((each.total_seconds() for each in list(_extended.values())), default=float("inf"))


def threads_of(group: str) -> set[str]:
    return _threads_of_group.get(group, set())


def extend_time_outs(c10d: Any, on_set_up: Callable[[int], None]) -> None:
    """`on_set_up` gets 1 as a group's set-up begins, -1 as it ends, and 0 for a new shortest time-out."""
    _listeners.append(on_set_up)
    package = vars(sys.modules["torch.distributed"])
    for name in filter(vars(c10d).__contains__, _TAKE_A_TIME_OUT):
        original = vars(c10d)[name]
        vars(c10d)[name] = _extending(original, is_set_up=name in _SET_UP)
        if package.get(name) is original:  # The hook was turned on after the import.
            package[name] = vars(c10d)[name]
    if default := vars(c10d).get("_get_default_timeout"):
        c10d._get_default_timeout = lambda backend: _longer(default(backend))
    if set_timeout := getattr(c10d.ProcessGroup, "set_timeout", None):
        c10d.ProcessGroup.set_timeout = lambda self, timeout: set_timeout(self, _longer(timeout))
    make_group = c10d._new_process_group_helper

    def new_group(*arguments: Any, **options: Any) -> Any:
        with guard.Contained("cannot extend torch.distributed's time-out"):
            _note_group(options["timeout"], options.get("backend_options") or options.get("pg_options"))
        before = _thread_ids()
        made = make_group(*arguments, **options)
        with guard.Contained("cannot watch for a hang"):
            if name := getattr(made[0], "group_name", None):
                _threads_of_group[name] = _thread_ids() - before
        return made

    c10d._new_process_group_helper = new_group


def _thread_ids() -> set[str]:
    try:
        return set(os.listdir("/proc/self/task"))
    except OSError:
        return set()


def _tell(change: int) -> None:
    with guard.Contained("cannot watch for a hang"):
        for listener in _listeners:
            listener(change)


def _extending(function: Any, *, is_set_up: bool) -> Any:
    import functools

    inner = function
    while hasattr(inner, "__wrapped__"):
        inner = inner.__wrapped__
    names = inner.__code__.co_varnames[: inner.__code__.co_argcount]
    if "timeout" not in names:
        return function
    position, default = names.index("timeout"), dict(zip(names[::-1], (inner.__defaults__ or ())[::-1])).get("timeout")

    @functools.wraps(function)
    def extended(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > position:
            arguments = (*arguments[:position], _longer(arguments[position]), *arguments[position + 1 :])
        elif (timeout := options.get("timeout", default)) is not None:
            options["timeout"] = _longer(timeout)
        if not is_set_up:
            return function(*arguments, **options)
        _tell(1)
        try:
            return function(*arguments, **options)
        finally:
            _tell(-1)

    return extended


def _longer(timeout: Any) -> Any:
    """Whatever is no timedelta goes through as it is, for torch to complain of."""
    with guard.Contained("cannot extend torch.distributed's time-out"):
        kind = job.peek(_C10D, "timedelta")
        if isinstance(timeout, kind) and timeout not in _extended and kind(0) < timeout < kind(days=10_000):
            own, is_shortest = timeout, timeout.total_seconds() < shortest_time_out()
            timeout += kind(seconds=settings.peer_grace())
            _extended[timeout] = own
            if is_shortest:
                _tell(0)
    return timeout


def _note_group(timeout: timedelta, backend_options: Any) -> None:
    _patience.append(timeout.total_seconds())
    # torch is about to overwrite this one, and would warn if it differed.
    if backend_options is not None and _longer(getattr(backend_options, "_timeout", None)) == timeout:
        backend_options._timeout = timeout


def replace_breakpoint(distributed: ModuleType, pause_at: Callable[[FrameType], None]) -> None:
    if not distributed.is_available():
        return
    hits: dict[tuple[str, int], int] = {}

    @entry_point
    def breakpoint(rank: int = 0, skip: int = 0, timeout_s: float | None = 3600) -> None:
        frame = sys._getframe(1)
        site = frame.f_code.co_filename, frame.f_lineno
        hits[site] = hits.get(site, 0) + 1
        if hits[site] > skip:
            _wait_at_least(distributed.distributed_c10d, timeout_s)
            if distributed.get_rank() == rank:
                pause_at(frame)
            distributed.barrier()

    breakpoint.__module__, breakpoint.__qualname__ = "torch.distributed", "breakpoint"  # So that a job can pickle it.
    vars(distributed)["breakpoint"] = breakpoint


def _wait_at_least(c10d: Any, seconds: float | None) -> None:
    if seconds is not None and seconds > min(_patience, default=0):
        with guard.Contained("cannot extend torch.distributed's time-out"):
            timeout = c10d.timedelta(seconds=seconds)
            _extended.setdefault(timeout, timeout)
            for group in list(c10d._world.pg_map):
                c10d._set_pg_timeout(timeout, group)
            _patience[:] = [seconds]


def deadline_note(entry: Entry) -> str | None:
    """At a stop that the other ranks do not share, say when they will give up. Steps do not repeat it."""
    if not _patience or entry.paused_at is None or entry.reason == "step":
        return None
    import time

    from ...protocol.spelling import format_duration

    left = format_duration(entry.paused_at + min(_patience) - time.time())
    return f"Ranks that wait for this one in a collective time out in about {left} (RAYDBG_PEER_GRACE)."
