"""Every private name of pytest's and pytest-timeout's that raydbg uses."""

from __future__ import annotations

from ..support import job, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_RAISES = {"_pytest.python_api": ("RaisesContext",), "_pytest.raises": ("RaisesExc", "RaisesGroup")}  # Moved in 8.4.
_STREAMS = ("in_", "out", "err")
_managers: list[Any] = []  # That of the first run in this process.


def replace_set_trace(debugging: Any, set_trace: Callable[..., None]) -> None:
    """pytest puts this method in the place of `pdb.set_trace`, and offers it as `pytest.set_trace`."""
    debugging.pytestPDB.set_trace = staticmethod(set_trace)


def on_start(note: Callable[[], None]) -> None:
    def patch(capture: Any) -> None:
        start = capture.CaptureManager.start_global_capturing

        def patched(self: Any) -> None:
            start(self)
            _managers[:] = _managers or [self]
            note()

        capture.CaptureManager.start_global_capturing = patched

    on_import.call("_pytest.capture", patch)


def real_descriptor(number: int) -> int:
    """While pytest captures a standard stream, it keeps the real one under another number."""
    for manager in _managers:
        for captures in (manager._global_capturing, getattr(manager._capture_fixture, "_capture", None)):
            if (saved := getattr(getattr(captures, _STREAMS[number], None), "targetfd_save", None)) is not None:
                return int(saved)
    return number


def new_debugger() -> Any:
    """pytest's own pdb, which suspends the capture until its `continue`. None outside pytest."""
    plugin = job.peek("_pytest.debugging", "pytestPDB")
    return plugin._init_pdb("set_trace") if _managers and plugin is not None and plugin._config else None


def resume_capture(debugger: Any) -> None:
    """For a pdb that pytest has made, and that will never get that `continue`."""
    if (manager := getattr(debugger, "_pytest_capman", None)) is not None:
        manager.resume()


def on_failure(note: Callable[[BaseException], None]) -> None:
    """Where --pdb would stop, unless it will: not at a skip or an expected failure, and before any teardown."""

    def patch(runner: Any) -> None:
        is_failure = runner.check_interactive_exception

        def patched(call: Any, report: Any) -> Any:
            config = getattr(job.peek("_pytest.debugging", "pytestPDB"), "_config", None)
            if (failed := is_failure(call, report)) and not (config and config.option.usepdb):
                note(call.excinfo.value)
            return failed

        runner.check_interactive_exception = patched

    on_import.call("_pytest.runner", patch)


def around_raises(count: Callable[[int], None]) -> None:
    """`count` gets 1 as a `with pytest.raises` begins, and -1 as it ends."""

    def patch_class(manager: Any) -> None:
        enter, leave = manager.__enter__, manager.__exit__

        def __enter__(self: Any) -> Any:
            count(1)
            return enter(self)

        def __exit__(self: Any, *arguments: Any) -> Any:
            __tracebackhide__ = True
            count(-1)
            return leave(self, *arguments)

        manager.__enter__, manager.__exit__ = __enter__, __exit__

    def patch(module: Any) -> None:
        for name in _RAISES[module.__name__]:
            if name in vars(module):
                patch_class(vars(module)[name])

    for module_name in _RAISES:
        on_import.call(module_name, patch)


def excuse_time_outs(was_held_within: Callable[[float], bool]) -> None:
    """As under pdb, a test that has been held has no time limit any more."""

    def excusing(expire: Callable[..., None]) -> Callable[..., None]:
        def patched(item: Any, settings: Any) -> None:
            __tracebackhide__ = True
            if not was_held_within(getattr(settings, "timeout", settings)):  # A plain number before release 2.2.
                expire(item, settings)

        return patched

    def patch(module: Any) -> None:
        for name in ("timeout_sigalrm", "timeout_timer"):
            if getattr(module, name).__module__ != __name__:  # A program may run pytest more than once.
                setattr(module, name, excusing(getattr(module, name)))

    on_import.call("pytest_timeout", patch)
