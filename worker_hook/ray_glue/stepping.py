"""`remote` and `get`: steps that end in another process. The client finds that stop by a label."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

from ...protocol.errors import RaydbgError
from .. import frames, guard
from . import adapter

if TYPE_CHECKING:
    from ..pause import Pause

_ARM_SECONDS = 10.0
_trap: dict[str, tuple[str, str | None]] = {}  # At most one: the label, and the method that it waits for.
_undo: dict[int, Callable[[], None]] = {}
_used: deque[str] = deque(maxlen=1000)


def into_next_call(pause: Pause) -> str:
    if "ray.job_id" not in pause.entry.labels:
        raise RaydbgError("`remote` steps into a Ray call, and this process is not connected to Ray")
    label = os.urandom(8).hex()

    def on_actor_call(handle: Any, method: str) -> None:
        with guard.Contained("cannot step into the actor"):
            armed = handle.__ray_call__.remote(_trap_in_actor, label, method)
            sys.modules["ray"].wait([armed], timeout=_ARM_SECONDS)  # Concurrent actors keep no order.

    _undo.pop(pause.ident, lambda: None)()
    _undo[pause.ident] = adapter.flag_next_call(label, on_actor_call)
    return f"raydbg.step={label}"


def out_to_caller(pause: Pause) -> str:
    from .patches import DRIVER_HOOKED

    if "ray.task_id" not in pause.entry.labels:
        raise RaydbgError("`get` steps out of a Ray task, and this is not one")
    if DRIVER_HOOKED not in os.environ:  # Ray's own debugger would block that caller for good.
        raise RaydbgError("`get` needs the hook in the driver too; start it with PYTHONBREAKPOINT=raydbg.set_trace")
    label = os.urandom(8).hex()
    adapter.flag_result(label)
    return f"raydbg.step={label}"


def on_get(label: str, frame: FrameType) -> Callable[[], None] | None:
    """Ray calls this at every ray.get of the result; only the first one stops."""
    if label in _used:
        return None
    _used.append(label)
    caller = next((each for each in frames.outward(frame) if not frames.is_plumbing(each)), frame)
    return lambda: guard.enter("arrive", caller, label, "arrival")


def trap(label: str, method: str | None) -> None:
    """Stop on the first line of the task that is about to run, or of the next call of an actor's method."""
    _trap["set"] = label, method
    on_task_start()


def on_task_start() -> None:
    if _trap and sys.gettrace() is None:
        sys.settrace(_on_call)


def on_task_end() -> None:
    _undo.pop(threading.get_ident(), lambda: None)()
    if _trap.get("set", ("", ""))[1] is None:  # The task never reached code of its own.
        _trap.clear()


def _trap_in_actor(actor: object, label: str, method: str) -> None:
    from .. import threads

    trap(label, method)
    for ident in adapter.event_loop_threads():  # An async actor runs this on a fiber, but its methods there.
        threads.visit(ident, lambda frame: on_task_start())


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    label, method = _trap.get("set", ("", None))
    if not label:
        sys.settrace(None)
        return None
    if frames.is_plumbing(frame) or not (frame.f_code.co_name == method if method else frames.is_users(frame)):
        return None
    _trap.clear()

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            frame.f_trace = None
            sys.settrace(None)
            guard.enter("arrive", frame, label, "line")
        return frame.f_trace

    return on_line
