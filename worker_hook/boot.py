"""The hook's entry points. This loads in every process of a job, so it imports next to nothing."""

import os
import sys

from . import guard, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType, ModuleType, TracebackType

HOOK = "raydbg.set_trace"
OWNER = "RAYDBG_TERMINAL_OWNER"

# Breakpoints that this process passes over: id of the code -> offset of the call -> hits since the last
# count. `skips.py` fills it. It is here so that a muted breakpoint in a hot loop costs two look-ups.
passed: "dict[int, dict[int, int]]" = {}
passed_code: "list[CodeType]" = []  # Keeps those ids from being used again.
_installed = False


def set_trace(*_: object, header: "str | None" = None, **__: object) -> None:
    """Pause the calling thread on this line until someone continues it, or RAYDBG_TIMEOUT runs out."""
    frame = sys._getframe(1)
    try:
        passed[id(frame.f_code)][frame.f_lasti] += 1
        return
    except KeyError:
        pass
    pause_at(frame, header)


def post_mortem(exc: "BaseException | TracebackType | None" = None) -> None:
    """Pause where `exc` was raised. By default that is the exception being handled."""
    guard.enter("pause_on_exception", sys.exc_info()[1] if exc is None else exc)


def pause_at(frame: "FrameType", header: "str | None" = None) -> None:
    guard.enter("pause_at_breakpoint", frame, header)


def install() -> None:
    """Send this process's breakpoints to raydbg, and those of the Ray workers and children that it starts."""
    global _installed
    if not _installed:
        _installed = True
        with guard.Contained("cannot install the hook"):
            _install()


def _install() -> None:
    # Ray overwrites the variable, and Python reads it anew at each breakpoint. So take the hook itself.
    sys.breakpointhook = set_trace
    os.environ["PYTHONBREAKPOINT"] = HOOK
    session = f"{os.getsid(0)}:"
    if not os.environ.get(OWNER, "").startswith(session):
        os.environ[OWNER] = f"{session}{os.getpid()}"
    on_import.call("pdb", _patch_pdb)
    on_import.call("ipdb", _patch_ipdb)
    on_import.call("ray._private.worker", lambda _: __import__("raydbg.worker_hook.ray_glue.patches"))
    on_import.call("torch.distributed", _patch_torch)
    if any(name.startswith("RAYDBG_") and name != OWNER for name in os.environ):
        from . import startup

        startup.apply_settings()


def _patch_pdb(pdb: "ModuleType") -> None:
    vars(pdb)["set_trace"] = set_trace


def _patch_ipdb(ipdb: "ModuleType") -> None:
    def set_trace(frame: "FrameType | None" = None, context: object = None, cond: bool = True) -> None:
        if cond:
            pause_at(frame or sys._getframe(1))

    vars(ipdb).update(set_trace=set_trace, sset_trace=set_trace)


def _patch_torch(distributed: "ModuleType") -> None:
    from . import torch_adapter

    torch_adapter.patch(distributed)
