"""What happens in a process that a feature may want to hear of. `startup/features.py` says which one hears what.

A listener takes the same arguments as the event's function here, and runs on the same thread.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, NamedTuple

from ..runtime import guard, registry

if TYPE_CHECKING:
    from types import FrameType

    from ...protocol.ls_entry import Entry
    from .tracing.stop import Stop


class NearLimit(NamedTuple):
    """A limit that may soon end the job. Only the few processes that hold a slot announce it."""

    cause: str  # "memory" or "time_limit"
    slot: str  # What is saved replaces what this run has last saved in that slot.
    sentence: str  # Which limit it is, and how near.
    room: float  # The bytes of memory that a listener may take.
    is_urgent: bool = True  # Otherwise the job may only be filling up, and nobody need hear of it yet.
    ends_at: float | None = None
    explain: Callable[[], tuple[str, str]] | None = None  # Gives a sentence on the reason, and a longer text.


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


def hang_reported(report: str) -> None:
    """Announce, on a background thread, that a collective does not end. Only the rank that logs it has a `report`."""
    _emit("hang_reported", report)


def limit_nears(limit: NearLimit) -> None:
    """Announce that on a background thread."""
    _emit("limit_nears", limit)


def driver_connected() -> None:
    """Announce that this process has begun a Ray job."""
    _emit("driver_connected")


def may_have_missed_a_command() -> None:
    """Announce, on a background thread, that a command for this job may have passed this new or idle process over."""
    _emit("may_have_missed_a_command")


def failure_saved(entry: Entry, place: str) -> None:
    """Announce a snapshot of an error. The entry has that error's text, with the job's credentials masked."""
    _emit("failure_saved", entry, place)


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
