"""What happens in a process that a feature may want to hear of. `startup/features.py` says which one hears what.

A listener takes the same arguments as the event's function here, and runs on the same thread.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..runtime import guard, registry

if TYPE_CHECKING:
    from types import FrameType

    from ...protocol.ls_entry import Entry
    from .tracing.stop import Stop


def error_escaped(error: BaseException | None, heard_at: float, is_main_program: bool, ends_process: bool) -> None:
    """Announce that `error` is leaving a training function, or with `is_main_program` the whole program.

    `heard_at` is when we first heard of it, by `time.perf_counter`.
    """
    _emit("error_escaped", error, heard_at, is_main_program, ends_process)


def post_mortem_started(error: BaseException) -> None:
    _emit("post_mortem_started", error)


def pause_unattended(entry: Entry, stop: Stop, seconds: float) -> None:
    """Announce that nobody has attached for a while, or that the thread will resume. It can wait `seconds` more."""
    _emit("pause_unattended", entry, stop, seconds)


def hang_reported() -> None:
    """Announce, on a background thread, that this rank has logged a collective that does not end."""
    _emit("hang_reported")


def explanation_of(error: BaseException, stack: list[FrameType]) -> str:
    """What the features can add to the snapshot of this error, such as a table of memory."""
    texts = []
    for feature in registry.features.values():
        if feature.explains_errors:
            with guard.Contained("cannot add all that is known to the snapshot"):
                texts.append(registry.load(feature.explains_errors)(error, stack))
    return "\n".join(filter(None, texts))


def _emit(event: str, *arguments: object) -> None:
    for feature in registry.features.values():
        if event in feature.events:
            with guard.Contained(feature.on_fault):
                registry.load(feature.events[event])(*arguments)
