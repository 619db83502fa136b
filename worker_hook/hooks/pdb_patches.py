"""Leads every way in which pdb and ipdb stop a program to raydbg.

The patches are on the class, so they also catch subclasses, such as pytest's and IPython's.
"""

from __future__ import annotations

import sys

from ..frameworks import pytest_adapter
from ..support import job
from ..support.entry_points import entry_point
from . import uncaught, ways_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any


def patch_pdb(pdb: Any, set_trace: Callable[..., None]) -> None:
    debugger = pdb.Pdb
    own = {name: getattr(debugger, name) for name in ("set_trace", "interaction", "run", "runeval", "runcall")}

    @entry_point
    def trace_from(self: Any, frame: FrameType | None = None, **options: Any) -> None:
        frame = frame or sys._getframe(1)
        if _has_own_console(self):
            return own["set_trace"](self, frame, **options)  # type: ignore[no-any-return]
        pytest_adapter.resume_capture(self)
        ways_in.pause_at(frame, commands=options.get("commands"))

    def interaction(self: Any, frame: FrameType | None, error: Any) -> None:
        if frame is not None or error is None or _has_own_console(self) or _in_ipython():
            return own["interaction"](self, frame, error)  # type: ignore[no-any-return]
        pytest_adapter.resume_capture(self)
        ways_in.post_mortem(error, uncaught.print_errors_once)

    def stepping_into(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
        def method(self: Any, /, *arguments: Any, **options: Any) -> Any:
            if _has_own_console(self) or _in_ipython() or sys._getframe(1).f_code.co_name == "do_debug":
                return own[name](self, *arguments, **options)
            pytest_adapter.resume_capture(self)
            return run(*arguments, **options)

        return method

    debugger.set_trace, debugger.interaction = trace_from, interaction
    debugger.run, debugger.runeval = stepping_into("run", _run), stepping_into("runeval", _evaluate)
    debugger.runcall = stepping_into("runcall", ways_in.step_into)
    pdb.set_trace = set_trace
    if hasattr(pdb, "set_trace_async"):
        _patch_async(pdb)


def _patch_async(pdb: Any) -> None:
    own = pdb.Pdb.set_trace_async

    async def trace_from(self: Any, frame: FrameType | None = None, **options: Any) -> None:
        frame = frame or sys._getframe(1)
        if _has_own_console(self):
            return await own(self, frame, **options)  # type: ignore[no-any-return]
        ways_in.pause_at(frame, commands=options.get("commands"))

    async def set_trace_async(*, header: str | None = None, commands: list[str] | None = None) -> None:
        ways_in.pause_at(sys._getframe(1), header, commands)

    set_trace_async.__module__, set_trace_async.__qualname__ = "pdb", "set_trace_async"  # So that a job can pickle it.
    pdb.Pdb.set_trace_async, pdb.set_trace_async = trace_from, set_trace_async


def patch_ipdb(ipdb: ModuleType) -> None:
    @entry_point
    def set_trace(frame: FrameType | None = None, context: object = None, cond: bool = True) -> None:
        if cond:
            ways_in.pause_at(frame or sys._getframe(1))

    def post_mortem(tb: Any = None) -> None:
        ways_in.post_mortem(tb or sys.exc_info()[1], uncaught.print_errors_once)

    for function in (set_trace, post_mortem):
        function.__module__, function.__qualname__ = "ipdb", function.__name__  # So that a job can pickle it.
    for module in (ipdb, sys.modules["ipdb.__main__"]):  # The rest of ipdb looks them up in the second.
        vars(module).update(
            set_trace=set_trace, sset_trace=set_trace, post_mortem=post_mortem, spost_mortem=post_mortem
        )


def _has_own_console(debugger: Any) -> bool:
    """As remote-pdb's has, and the one that raydbg starts in the job's own terminal."""
    is_default = getattr(debugger, "stdin", None) is sys.stdin and getattr(debugger, "stdout", None) is sys.stdout
    is_doctests = type(debugger).__module__ == "doctest"  # It only writes past doctest's own capture.
    return not (is_default or is_doctests) or hasattr(debugger, "started_by_raydbg")


def _in_ipython() -> bool:
    """There, %debug is meant for the shell or the notebook in which it was typed."""
    return bool(job.peek("builtins", "__IPYTHON__"))


def _run(cmd: Any, globals: dict[str, Any] | None = None, locals: Any = None) -> None:
    ways_in.step_into(exec, cmd, _scope(globals), locals)


def _evaluate(expr: Any, globals: dict[str, Any] | None = None, locals: Any = None) -> Any:
    return ways_in.step_into(eval, expr, _scope(globals), locals)


def _scope(given: dict[str, Any] | None) -> dict[str, Any]:
    """With the job's builtins, or `exec` would put ours there."""
    scope = vars(sys.modules["__main__"]) if given is None else given
    scope.setdefault("__builtins__", vars(sys.modules["builtins"]))
    return scope
