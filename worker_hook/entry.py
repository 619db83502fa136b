"""Decides whether a breakpoint or an exception pauses. `guard.enter` calls these, with tracing off.

Each returns what the job's thread must call as it goes on, or None if it did not pause.
"""

from __future__ import annotations

import bdb
import sys
import threading
from collections import deque
from types import FrameType, TracebackType
from typing import Any, Callable

from ..protocol.ls_entry import Entry, place
from ..protocol.text import clip, one_line
from . import describe, frames, guard, settings, skips
from .ray_glue import failures

_seen: deque[tuple[int, type, int]] = deque(maxlen=64)  # Not the errors themselves: they hold tensors.


def pause_at_breakpoint(frame: FrameType, header: object, tracer: Any) -> Callable[[], None] | None:
    if _is_stopped():
        return None
    entry = describe.current(describe.new_id(), "")
    site = (entry.job, clip(frame.f_code.co_filename, 1000), frames.line_of(frame))
    why = skips.reason(site) or (None if settings.allows_rank(entry.rank) else "rank")
    if why is not None:
        skips.count_hit(site, why, frame)
        if why == "rank":
            guard.warn(one_line(f"rank {entry.rank} passes {place(*site[1:])}, since RAYDBG_RANKS leaves it out"))
        return None
    return _hold(entry, tracer, "hook", frames.stack_of(frame), None, "" if header is None else str(header))


def pause_on_exception(error: object, tracer: Any) -> Callable[[], None] | None:
    if isinstance(error, TracebackType):
        handled = sys.exc_info()[1]
        same = handled is not None and handled.__traceback__ is error
        error = handled if same else Exception("a traceback").with_traceback(error)
    error = error if error is not None else getattr(sys, "last_value", None)
    if not isinstance(error, BaseException) or error.__traceback__ is None:
        guard.say("post_mortem() needs an exception that was raised; pass one, or call it in an except block")
        return None
    entry = describe.current(describe.new_id(), "")
    if _is_stopped() or not settings.allows_rank(entry.rank):
        return None
    _seen.append(_fingerprint(error))
    stack = frames.trimmed(frames.traceback_entries(error.__traceback__))
    on_fiber = all(map(frames.is_ours, frames.outward(sys._getframe())))
    if not on_fiber or threading.current_thread() is threading.main_thread():
        return _hold(entry, tracer, "failure", stack, error, "")

    # An async actor's errors arrive on a fiber, whose small stack an expression at the prompt could overflow.
    def hold() -> None:
        with guard.Contained("cannot pause here"):
            _hold(entry, None, "failure", stack, error, "")()

    thread = threading.Thread(target=hold, name="raydbg-post-mortem", daemon=True)
    thread.start()
    thread.join()
    return None


def pause_on_failure(error: BaseException | None, tracer: Any) -> Callable[[], None] | None:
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
        if _fingerprint(cause) in _seen or failures.came_from_elsewhere(cause):
            return None
        cause = cause.__cause__
    _seen.append(_fingerprint(error))
    if failures.is_retry(describe.current("", ""), f"{type(error).__name__}:{stack[-1][1]}"):
        return None
    return pause_on_exception(error, tracer)


def arrive(frame: FrameType, label: str, cause: str, tracer: Any) -> Callable[[], None] | None:
    """The far end of `remote` or `get`: stop in `frame`, under a label that the client is waiting for."""
    entry = describe.current(describe.new_id(), "")
    entry.labels["raydbg.step"] = label
    return _hold(entry, tracer, cause, frames.stack_of(frame), None, "")


def _fingerprint(error: BaseException) -> tuple[int, type, int]:
    entries = frames.traceback_entries(error.__traceback__)
    return (
        id(error),
        type(error),
        hash((id(entries[-1][0]), entries[-1][1], repr(error.args)[:200])) if entries else 0,
    )


def _is_stopped() -> bool:
    """Whether this is code run from the prompt. As under pdb, its breakpoints do nothing."""
    agent = getattr(sys.modules.get("raydbg.worker_hook.agent"), "current", None)
    pause = agent and agent.pauses.get(threading.get_ident())
    return bool(pause and pause.stop)


def _hold(
    entry: Entry, tracer: Any, cause: str, stack: list[tuple[FrameType, int]], value: Any, header: str
) -> Callable[[], None]:
    from . import agent
    from .pause import Stop

    ours = agent.get()
    entry.process = ours.id
    if str(getattr(tracer, "__module__", "")).startswith("raydbg."):
        tracer = None
    return ours.pause_of_this_thread(entry, tracer).hold(Stop(cause, stack, value, clip(header, 10_000)))
