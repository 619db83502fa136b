"""Hooks for an error that leaves a program, a thread or a child process.

Each lets the traceback be printed first, so that the log has it even if the job is ended during the post-mortem.
"""

from __future__ import annotations

import sys

from .. import done
from ..runtime import guard, job, on_import, post_mortem
from ..runtime.error_set import printed
from ..runtime.patching import Patch, WrappedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Report = Callable[[BaseException], None]

_report: list[Report] = []  # Empty unless errors may pause.


def pause_on_errors(report: Report) -> None:
    _report[:] = [report]
    print_errors_once()


def print_errors_once() -> None:
    """Install the hooks. They also keep Python from repeating a traceback that a post-mortem has printed."""
    if "error hooks" not in done:
        done["error hooks"] = None
        _patch_sys()
        on_import.call("threading", _patch_threading)
        Patch("multiprocessing.process", "BaseProcess._bootstrap", before=_before_child_starts).register()


def _handle(error: BaseException | None, show: Callable[[], object], *, is_default: bool, may_pause: bool) -> None:
    if error is None or not (is_default and error in printed):
        show()
    if error is not None and may_pause and post_mortem.is_wanted() and _report:
        printed.add(error)
        with guard.Contained("cannot flush stderr"):
            if not getattr(sys.stderr, "closed", True):
                sys.stderr.flush()
        _report[0](error)


def _patch_sys() -> None:
    hook = sys.excepthook

    def in_program(kind: Any, error: BaseException, traceback: Any) -> None:
        is_default = hook is sys.__excepthook__ or str(getattr(hook, "__module__", "")).startswith("raydbg.")
        _handle(error, lambda: hook(kind, error, traceback), is_default=is_default, may_pause=not hasattr(sys, "ps1"))

    sys.excepthook = in_program


def _patch_threading(threading: Any) -> None:
    hook = threading.excepthook
    is_default = hook is job.peek("_thread", "_excepthook")

    def in_thread(arguments: Any) -> None:
        _handle(arguments.exc_value, lambda: hook(arguments), is_default=is_default, may_pause=True)

    threading.excepthook = in_thread


def _before_child_starts(call: WrappedCall) -> None:
    """Wrap a child process's `run`, since the child prints its own traceback, and never calls sys.excepthook."""
    process = call.arguments[0]
    attributes, jobs_run = vars(process), process.run
    jobs_attribute = {"run": jobs_run} if "run" in attributes else {}

    def run(*arguments: Any, **options: Any) -> None:
        del attributes["run"]  # The job's code never sees it there.
        attributes.update(jobs_attribute)
        try:
            jobs_run(*arguments, **options)
        except Exception as error:
            _leave_child(process.name, error, sys._getframe(1))

    attributes["run"] = run


def _leave_child(name: str, error: Exception, bootstrap: FrameType) -> None:
    """Print what multiprocessing would have, pause, and end with its status."""

    def show() -> None:
        traceback: Any = error.__traceback__
        error.__traceback__ = type(traceback)(traceback.tb_next, bootstrap, bootstrap.f_lasti, bootstrap.f_lineno)
        sys.stderr.write(f"Process {name}:\n")
        job.load("traceback").print_exception(type(error), error, error.__traceback__)

    _handle(error, show, is_default=True, may_pause=True)
    raise SystemExit(1)
