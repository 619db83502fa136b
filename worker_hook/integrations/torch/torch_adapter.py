"""The rank that torch.distributed has given this process, and torch's own `breakpoint`."""

from __future__ import annotations

import sys

from ...runtime import job, settings
from ...runtime.entry_point_registry import entry_point
from ...runtime.patching import Patch, WrappedCall
from . import timeouts_adapter
from .timeouts_adapter import C10D

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any


def rank_and_world() -> tuple[int, int] | None:
    group: Any = getattr(job.peek(C10D, "_world"), "default_pg", None)
    is_real = group is not None and type(group) is job.peek(C10D, "ProcessGroup")
    return (group.rank(), group.size()) if is_real else None


def replace_breakpoint(pause_at: Callable[[FrameType], None]) -> Patch:
    """As in torch's own, one rank pauses, and the others wait for it in a barrier."""
    hits: dict[tuple[str, int], int] = {}

    @entry_point
    def pause_one_rank(frame: FrameType, rank: int) -> None:
        distributed = sys.modules["torch.distributed"]
        if distributed.get_rank() == rank:
            pause_at(frame)
        distributed.barrier()

    def before(call: WrappedCall) -> None:
        assert call.caller is not None
        site = call.caller.f_code.co_filename, call.caller.f_lineno
        hits[site] = hits.get(site, 0) + 1
        if hits[site] <= call.get("skip", 0):
            call.skip()
            return
        if (seconds := call.get("timeout_s", 3600)) is not None and settings.timeout():
            timeouts_adapter.wait_at_least(seconds)
        call.run_instead(pause_one_rank, call.caller, call.get("rank", 0))

    return Patch("torch.distributed", "breakpoint", before=before, optional=True)  # A build may have no `distributed`.
