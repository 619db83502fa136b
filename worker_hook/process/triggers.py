"""Decides whether a breakpoint or an exception pauses. These run inside `guard.enter`, with tracing off.

Each returns what the job's thread must call as it goes on, or None if it did not pause.
"""

from __future__ import annotations

import bdb
import sys
import threading
from collections import deque
from types import FrameType, TracebackType
from typing import TYPE_CHECKING

from ...protocol.ls_entry import Entry, place
from ...protocol.text import clip, one_line
from ..frameworks import describe
from ..frameworks.ray import failures, stepping
from ..inspection import frames
from ..pausing.skips import skips
from ..support import guard, settings
from ..support.fork import PerProcess
from ..tracing.stop import Cause, Stop
from . import current

if TYPE_CHECKING:
    from ..support.guard import GoOn, TraceFunction

# Fingerprints of the errors that have paused. The errors themselves would keep the job's tensors alive.
_seen: PerProcess[deque[tuple[int, type, int]]] = PerProcess(lambda: deque(maxlen=64))


def at_breakpoint(frame: FrameType, header: object, jobs_tracer: TraceFunction) -> GoOn | None:
    if _is_stopped():
        return None
    entry = describe.this_thread()
    site = (entry.job, clip(frame.f_code.co_filename, 1000), frames.line_of(frame))
    why = skips.value.reason(site) or (None if settings.allows_rank(entry.rank) else "rank")
    if why is not None:
        skips.value.count_hit(site, why, frame)
        if why == "rank":
            guard.warn(one_line(f"rank {entry.rank} passes {place(*site[1:])}, since RAYDBG_RANKS leaves it out"))
        return None
    text = "" if header is None else clip(str(header), 10_000)
    return _hold(entry, Stop(Cause.HOOK, frames.stack_of(frame), text), jobs_tracer)


def at_exception(error: object, jobs_tracer: TraceFunction) -> GoOn | None:
    if isinstance(error, TracebackType):
        handled = sys.exc_info()[1]
        same = handled is not None and handled.__traceback__ is error
        error = handled if same else Exception("a traceback").with_traceback(error)
    error = error if error is not None else getattr(sys, "last_value", None)
    if not isinstance(error, BaseException) or error.__traceback__ is None:
        guard.say("post_mortem() needs an exception that was raised; pass one, or call it in an except block")
        return None
    entry = describe.this_thread()
    if _is_stopped() or not settings.allows_rank(entry.rank):
        return None
    _seen.value.append(_fingerprint(error))
    stop = Stop(Cause.FAILURE, frames.trimmed(frames.traceback_entries(error.__traceback__)), error=error)
    on_fiber = all(map(frames.is_ours, frames.outward(sys._getframe())))
    if not on_fiber or threading.current_thread() is threading.main_thread():
        return _hold(entry, stop, jobs_tracer)

    # An async actor's errors arrive on a fiber, whose small stack an expression at the prompt could overflow.
    def hold() -> None:
        with guard.Contained("cannot pause here"):
            _hold(entry, stop, None)()

    thread = threading.Thread(target=hold, name="raydbg-post-mortem", daemon=True)
    thread.start()
    thread.join()
    return None


def at_failure(error: BaseException | None, jobs_tracer: TraceFunction) -> GoOn | None:
    """For RAYDBG_POST_MORTEM: pause once for each error, where the user's code raised it."""
    error = failures.unwrap(error)
    if not isinstance(error, Exception) or isinstance(error, (bdb.BdbQuit, StopIteration)):
        return None
    stack = frames.traceback_entries(error.__traceback__)
    if all(frames.is_plumbing(frame) for frame, _ in stack):
        return None
    cause: BaseException | None = error
    for _ in range(100):
        if cause is None:
            break
        if _fingerprint(cause) in _seen.value or failures.came_from_elsewhere(cause):
            return None
        cause = cause.__cause__
    _seen.value.append(_fingerprint(error))
    if failures.is_retry(describe.this_thread(), f"{type(error).__name__}:{stack[-1][1]}"):
        return None
    return at_exception(error, jobs_tracer)


def at_arrival(frame: FrameType, label: str, cause: Cause, jobs_tracer: TraceFunction) -> GoOn | None:
    """The far end of `remote` or `get`: stop in `frame`, under the label that the client is waiting for."""
    entry = describe.this_thread()
    entry.labels[stepping.LABEL] = label
    return _hold(entry, Stop(cause, frames.stack_of(frame)), jobs_tracer)


def _fingerprint(error: BaseException) -> tuple[int, type, int]:
    entries = frames.traceback_entries(error.__traceback__)
    return (
        id(error),
        type(error),
        hash((id(entries[-1][0]), entries[-1][1], repr(error.args)[:200])) if entries else 0,
    )


def _is_stopped() -> bool:
    """Whether this is code run from the prompt. As under pdb, its breakpoints do nothing."""
    agent = current.existing_agent()
    pause = agent and agent.pause_of(threading.get_ident())
    return bool(pause and pause.stop)


def _hold(entry: Entry, stop: Stop, jobs_tracer: TraceFunction) -> GoOn:
    agent = current.agent()
    entry.process = agent.id
    if str(getattr(jobs_tracer, "__module__", "")).startswith("raydbg."):  # The thread was stepping.
        jobs_tracer = None
    return agent.pause_of_this_thread(entry, jobs_tracer).hold(stop)
