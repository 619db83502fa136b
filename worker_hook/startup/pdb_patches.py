"""Redirects to raydbg each function with which pdb and ipdb stop a program.

The patches are on the class, so they also catch subclasses, such as pytest's and IPython's.
"""

from __future__ import annotations

import sys

from ..integrations import pytest_adapter
from ..runtime import job
from ..runtime.patching import Patch, WrappedCall
from . import entry_points, uncaught

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any


def pdb_rows(set_trace: Callable[..., None]) -> list[Patch]:
    return [
        Patch("pdb", "set_trace", replace=set_trace),
        Patch("pdb", "Pdb.set_trace", before=_on_set_trace),
        Patch("pdb", "Pdb.interaction", before=_on_interaction),
        Patch("pdb", "Pdb.run", before=_stepping_into(_run)),
        Patch("pdb", "Pdb.runeval", before=_stepping_into(_evaluate)),
        Patch("pdb", "Pdb.runcall", before=_stepping_into(entry_points.step_into)),
        Patch("pdb", "set_trace_async", before=_on_set_trace_async, optional=True),
        Patch("pdb", "Pdb.set_trace_async", before=_on_set_trace_async, optional=True),
    ]


def ipdb_rows() -> list[Patch]:
    def on_set_trace(call: WrappedCall) -> None:
        if call.get("cond", True):
            call.run_instead(entry_points.pause_at, call.get("frame") or call.caller)

    def on_post_mortem(call: WrappedCall) -> None:
        call.run_instead(entry_points.post_mortem, call.get("tb") or sys.exc_info()[1], uncaught.print_errors_once)

    return [
        Patch("ipdb.__main__", "set_trace", before=on_set_trace),
        Patch("ipdb.__main__", "post_mortem", before=on_post_mortem),
        Patch("ipdb.stdout", "sset_trace", before=on_set_trace, optional=True),
        Patch("ipdb.stdout", "spost_mortem", before=on_post_mortem, optional=True),
    ]


def _on_set_trace(call: WrappedCall) -> None:
    debugger = call.arguments[0]
    frame = call.get("frame") or call.caller
    if _has_own_console(debugger):
        call.set("frame", frame)  # Otherwise it would stop in the wrapper.
    else:
        pytest_adapter.resume_capture(debugger)
        call.run_instead(entry_points.pause_at, frame, commands=call.get("commands"))


def _on_set_trace_async(call: WrappedCall) -> None:
    debugger = call.get("self")
    frame = call.get("frame") or call.caller
    if debugger is None or not _has_own_console(debugger):
        call.run_instead(_pause_when_awaited, frame, call.get("header"), call.get("commands"))


async def _pause_when_awaited(frame: FrameType, header: str | None, commands: list[str] | None) -> None:
    entry_points.pause_at(frame, header, commands)


def _on_interaction(call: WrappedCall) -> None:
    """Take over a post-mortem, which is an interaction with an error and no frame."""
    debugger = call.arguments[0]
    error = [*call.arguments, *call.options.values()][-1]  # This last parameter has had several names.
    if call.get("frame") is None and error is not None and not (_has_own_console(debugger) or _in_ipython()):
        pytest_adapter.resume_capture(debugger)
        call.run_instead(entry_points.post_mortem, error, uncaught.print_errors_once)


def _stepping_into(run: Callable[..., Any]) -> Callable[[WrappedCall], None]:
    def before(call: WrappedCall) -> None:
        debugger, *arguments = call.arguments
        is_nested = call.caller is not None and call.caller.f_code.co_name == "do_debug"
        if not (_has_own_console(debugger) or _in_ipython() or is_nested):
            pytest_adapter.resume_capture(debugger)
            call.run_instead(run, *arguments, **call.options)

    return before


def _has_own_console(debugger: Any) -> bool:
    """Whether this debugger is to be left alone, as is remote-pdb, or the pdb that we start in the job's terminal."""
    is_default = getattr(debugger, "stdin", None) is sys.stdin and getattr(debugger, "stdout", None) is sys.stdout
    is_doctests = type(debugger).__module__ == "doctest"  # It only writes past doctest's own capture.
    return not (is_default or is_doctests) or hasattr(debugger, "started_by_raydbg")


def _in_ipython() -> bool:
    """Whether this is IPython, where %debug is meant for the shell or the notebook in which it was typed."""
    return bool(job.peek("builtins", "__IPYTHON__"))


def _run(cmd: Any, globals: dict[str, Any] | None = None, locals: Any = None, *_: object, **__: object) -> None:
    entry_points.step_into(exec, cmd, _scope(globals), locals)


def _evaluate(expr: Any, globals: dict[str, Any] | None = None, locals: Any = None, *_: object, **__: object) -> Any:
    return entry_points.step_into(eval, expr, _scope(globals), locals)


def _scope(given: dict[str, Any] | None) -> dict[str, Any]:
    """The globals to run in. They get the job's builtins, or `exec` would put ours there."""
    scope = vars(sys.modules["__main__"]) if given is None else given
    scope.setdefault("__builtins__", vars(sys.modules["builtins"]))
    return scope
