"""The near end of `remote` and `get`: asks Ray to stop another process, where `startup/ray_stepping.py` takes over."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from typing import TYPE_CHECKING, Any, Callable

from ....common.errors import RaydbgError
from ....protocol.dap import STEP_LABEL
from ...runtime import guard, settings
from ...runtime.fork import PerProcess
from . import adapter, pickled

if TYPE_CHECKING:
    from ....protocol.ls_entry import Entry

DRIVER_HOOKED = "RAYDBG_DRIVER_HOOKED"  # A driver with the hook on sets this for its workers.
_ARM_SECONDS = 10.0
# By thread: how to take back a `remote` for which no call has come yet.
_undo: PerProcess[dict[int, Callable[[], None]]] = PerProcess(dict)


def into_next_call(entry: Entry, editor: str = "") -> str:
    """Have the calling thread's next remote call stop. Returns a selector for that stop."""
    if not adapter.is_connected():
        raise RaydbgError("`remote` steps into a Ray call, and this process is not connected to Ray")
    if not settings.takes_breakpoints():  # Ray's own debugger would get the task.
        raise RaydbgError("`remote` needs the job to be started with PYTHONBREAKPOINT=raydbg.set_trace")
    label = editor + os.urandom(8).hex()

    def on_actor_call(handle: Any, method: str) -> None:
        with guard.Contained("cannot step into the actor"):
            armed = handle.__ray_call__.remote(pickled.TRAP_IN_ACTOR, label, method)
            if not sys.modules["ray"].wait([armed], timeout=_ARM_SECONDS)[0]:  # Some actors run calls in any order.
                guard.say("the actor is starting or busy; if it is async or has threads, `remote` may miss this call")

    cancel()
    _undo.value[get_ident()] = adapter.flag_next_call(label, on_actor_call)
    return f"{STEP_LABEL}={label}"


def out_to_caller(entry: Entry) -> str:
    """Have the caller stop at its ray.get of this task's result. Returns a selector for that stop."""
    if "ray.task_id" not in entry.labels:
        raise RaydbgError("`get` steps out of a Ray task, and this is not one")
    if DRIVER_HOOKED not in os.environ:  # Ray's own debugger would block that caller for good.
        raise RaydbgError("`get` needs the hook in the driver too; start it with PYTHONBREAKPOINT=raydbg.set_trace")
    label = os.urandom(8).hex()
    adapter.flag_result(label)
    return f"{STEP_LABEL}={label}"


def cancel() -> None:
    """Take back the calling thread's `remote`, if it has made no remote call since."""
    if undo := _undo.value.pop(get_ident(), None):
        undo()
