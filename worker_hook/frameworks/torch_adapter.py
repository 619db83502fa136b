"""Everything that raydbg knows about torch.distributed, private names included.

A rank that waits in a collective cannot be given more time: its time-out was fixed when the call began,
and it has no link on which to hear of the pause. So each group gets its extra time when it is made.
"""

from __future__ import annotations

import sys

from ..support import guard, settings
from ..support.entry_points import entry_point

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

    from ...protocol.ls_entry import Entry

_patience: list[float] = []  # How long each of this process's groups waits for a rank, in seconds.


def patch(distributed: ModuleType, pause_at: Callable[[FrameType], None]) -> None:
    if not distributed.is_available():
        return
    c10d = distributed.distributed_c10d
    make_group = c10d._new_process_group_helper
    hits: dict[tuple[str, int], int] = {}

    def new_group(*arguments: Any, **options: Any) -> Any:
        made = make_group(*arguments, **options)
        with guard.Contained("cannot extend torch.distributed's time-out"):
            _extend(c10d, made[0], options.get("timeout"))
        return made

    @entry_point
    def breakpoint(rank: int = 0, skip: int = 0, timeout_s: float | None = 3600) -> None:
        frame = sys._getframe(1)
        site = frame.f_code.co_filename, frame.f_lineno
        hits[site] = hits.get(site, 0) + 1
        if hits[site] > skip:
            _wait_at_least(c10d, timeout_s)
            if distributed.get_rank() == rank:
                pause_at(frame)
            distributed.barrier()

    breakpoint.__module__, breakpoint.__qualname__ = "torch.distributed", "breakpoint"  # So that a job can pickle it.
    vars(c10d)["_new_process_group_helper"] = new_group
    vars(distributed)["breakpoint"] = breakpoint


def _wait_at_least(c10d: Any, seconds: float | None) -> None:
    timedelta = c10d.timedelta
    if seconds is not None and seconds > min(_patience, default=0):
        with guard.Contained("cannot extend torch.distributed's time-out"):
            for group in list(c10d._world.pg_map):
                c10d._set_pg_timeout(timedelta(seconds=seconds), group)
            _patience[:] = [seconds]


def _extend(c10d: Any, group: Any, timeout: Any) -> None:
    timedelta = c10d.timedelta
    if timeout is None or not isinstance(group, c10d.ProcessGroup):
        return
    _patience.append(timeout.total_seconds())
    if grace := settings.peer_grace():
        backends = [group._get_backend(device) for device in group._device_types]
        if backends and all(hasattr(backend, "_set_default_timeout") for backend in backends):
            for backend in backends:
                backend._set_default_timeout(timeout + timedelta(seconds=grace))
            _patience[-1] += grace


def deadline_note(entry: Entry) -> str | None:
    """At a stop that the other ranks do not share, say when they will give up. Steps do not repeat it."""
    if not _patience or entry.paused_at is None or entry.reason == "step":
        return None
    import time

    from ...protocol.spelling import format_duration

    left = format_duration(entry.paused_at + min(_patience) - time.time())
    return f"Ranks that wait for this one in a collective time out in about {left} (RAYDBG_PEER_GRACE)."
