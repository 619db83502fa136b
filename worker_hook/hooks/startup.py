"""What the settings ask for before any breakpoint: hooks for exceptions, and watching."""

from __future__ import annotations

import os
import sys

from .. import UNDER_RUN
from ..support import guard
from . import ways_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_HELPERS = ("multiprocessing.resource_tracker", "multiprocessing.forkserver", "raydbg")


def apply_settings() -> None:
    if UNDER_RUN in os.environ:
        _end_quietly_on_abort()
    if "RAYDBG_POST_MORTEM" not in os.environ and "RAYDBG_WATCH" not in os.environ:
        return
    from ..support import settings

    if not (settings.post_mortem() or settings.watch()) or _is_plumbing():
        return
    if settings.post_mortem():
        _catch_exceptions()
    if settings.watch():
        watch()


def watch() -> None:
    """Link this process to the broker, and each child that it forks too."""
    _connect()
    # Registered last, so that in a child it runs once `threading` and `logging` have reset their locks.
    os.register_at_fork(after_in_child=_connect)


def _connect() -> None:
    with guard.Contained("cannot watch this process"):
        from ..process import current

        current.agent().watch()


def _is_plumbing() -> bool:
    """Whether this is one of Ray's processes, a helper of multiprocessing, or raydbg's own command.

    They inherit the job's variables, but are not the job. A Ray worker is set up later, when it connects.
    """
    program = os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) else ""
    if program in ("ray", "raydbg"):
        return True
    words = getattr(sys, "orig_argv", None)
    if words is None:  # Python 3.9
        try:
            with open("/proc/self/cmdline") as source:
                words = source.read().split("\0")
        except (OSError, ValueError):
            words = list(getattr(sys, "argv", ()))
    return any(
        word.startswith(("ray.", *_HELPERS, *(f"from {each}" for each in _HELPERS)))
        or any(f"/ray/{folder}/" in word for folder in ("_private", "dashboard", "autoscaler"))
        for word in words[1:4]
    )


def _end_quietly_on_abort() -> None:
    """Under `raydbg run` the user has just typed `q`, and needs no traceback. Ray's copy of the error counts too."""
    program_hook = sys.excepthook

    def in_program(kind: Any, error: BaseException, traceback: Any) -> None:
        if isinstance(error, getattr(sys.modules.get("bdb"), "BdbQuit", ())) and guard.ABORTED in str(error):
            import signal

            guard.say("the job was ended from the prompt")
            # `raydbg run` sends a slow job one SIGINT, which would cut exit handlers such as Ray's short.
            signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler))
        else:
            program_hook(kind, error, traceback)

    sys.excepthook = in_program


def _catch_exceptions() -> None:
    from ..support import on_import

    program_hook = sys.excepthook

    def in_program(kind: Any, error: BaseException, traceback: Any) -> None:
        if not hasattr(sys, "ps1"):
            ways_in.report_failure(error)
        program_hook(kind, error, traceback)

    def patch_threading(threading: ModuleType) -> None:
        thread_hook = threading.excepthook

        def in_thread(arguments: Any) -> None:
            ways_in.report_failure(arguments.exc_value)
            thread_hook(arguments)

        vars(threading)["excepthook"] = in_thread

    def patch_multiprocessing(process: ModuleType) -> None:
        """A child process prints its own traceback, and never calls sys.excepthook."""
        bootstrap = process.BaseProcess._bootstrap

        def with_hook(self: Any, *arguments: Any, **options: Any) -> Any:
            self.run = catching(self.run)
            return bootstrap(self, *arguments, **options)

        process.BaseProcess._bootstrap = with_hook

    sys.excepthook = in_program
    on_import.call("threading", patch_threading)
    on_import.call("multiprocessing.process", patch_multiprocessing)


def catching(function: Any) -> Any:
    """Wrap a function whose caller would swallow an exception that leaves it."""

    def run(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except Exception as error:
            ways_in.report_failure(error)
            raise

    run.__name__ = getattr(function, "__name__", "run")
    return run
