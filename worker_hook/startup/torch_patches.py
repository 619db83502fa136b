"""Fits the hook into the set-up of torch.distributed's groups: decides on a grace period, and starts the watchdog."""

from __future__ import annotations

from ...common.formats import format_duration
from ..integrations.torch import timeouts_adapter, torch_adapter
from ..runtime import guard, on_import, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patch

_unlogged_reasons: list[str] = []  # Why the job has a grace, until its log has been told.
_had_world = [False]  # Whether the default group was there before the set-up that is under way.


def rows() -> list[Patch]:
    return timeouts_adapter.rows(_on_set_up)


def _on_set_up(change: int) -> None:
    """`change` is 1 before a group is made, -1 after that, and 0 when a time-out has changed."""
    from ..features.stuck import watchdog
    from ..integrations.torch.peers import peers
    from . import intent, resting

    has_world = torch_adapter.rank_and_world() is not None
    if change == 1:
        _had_world[0] = has_world
        with guard.Contained("cannot tell whether the job means to pause"):
            if settings.peer_grace() and not peers.value.is_for_good and not has_world:
                _give_grace(intent.find())
            if watchdog.is_armed():
                peers.value.take_grace()
    elif change == -1 and has_world and not _had_world[0]:
        _had_world[0] = True
        peers.value.on_new_world()
        resting.begin()
        _log_reasons()
        if settings.peer_grace() and settings.takes_breakpoints() and not peers.value.is_for_good:
            on_import.before_each(_before_import)
    watchdog.on_set_up(change)


def _before_import(name: str, path: Any) -> None:
    from ..integrations.torch.peers import peers
    from . import intent

    if not peers.value.is_for_good and peers.value.is_rank:
        _give_grace(intent.find_in_import(name, path))
        _log_reasons()


def _give_grace(reason: str) -> None:
    from ..integrations.torch.peers import peers

    if reason:
        peers.value.is_for_good = True
        _unlogged_reasons[:] = [reason]
        peers.value.take_grace()


def _log_reasons() -> None:
    while _unlogged_reasons:
        reason = _unlogged_reasons.pop()
        rank_and_world = torch_adapter.rank_and_world()
        if rank_and_world and rank_and_world[0] == 0:
            grace = format_duration(settings.peer_grace())
            guard.say(f"torch.distributed waits {grace} longer for a rank, which may pause, since {reason}")
