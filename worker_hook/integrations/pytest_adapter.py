"""Every private name of pytest's and pytest-timeout's that raydbg uses."""

from __future__ import annotations

from ..runtime import job
from ..runtime.patching import Patch, WrappedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_RAISES = {"_pytest.python_api": ("RaisesContext",), "_pytest.raises": ("RaisesExc", "RaisesGroup")}  # Moved in 8.4.
_STREAMS = ("in_", "out", "err")
_managers: list[Any] = []  # The capture manager of the first run in this process.


def replace_set_trace(set_trace: Callable[..., None]) -> Patch:
    """pytest puts this method in the place of `pdb.set_trace`, and offers it as `pytest.set_trace`."""
    return Patch("_pytest.debugging", "pytestPDB.set_trace", replace=staticmethod(set_trace))


def on_start(note: Callable[[], None]) -> Patch:
    def after(call: WrappedCall) -> None:
        if call.has_returned:
            if not _managers:
                _managers[:] = call.arguments[:1]
            note()

    return Patch("_pytest.capture", "CaptureManager.start_global_capturing", after=after)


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
    """Resume the capture for a pdb that pytest has made, and that will never get its `continue`."""
    if (manager := getattr(debugger, "_pytest_capman", None)) is not None:
        manager.resume()


def on_failure(note: Callable[[BaseException], None]) -> Patch:
    """Call `note` where --pdb would stop, unless it will: before teardown, not at a skip or an expected failure."""

    def after(call: WrappedCall) -> None:
        config = getattr(job.peek("_pytest.debugging", "pytestPDB"), "_config", None)
        if call.result and not (config and config.option.usepdb):
            note(call.get("call").excinfo.value)

    return Patch("_pytest.runner", "check_interactive_exception", after=after)


def around_raises(on_enter: Callable[[], None], on_exit: Callable[[], None]) -> list[Patch]:
    """Patches that call these two around each `with pytest.raises`."""
    rows = []
    for module, classes in _RAISES.items():
        for name in classes:
            rows.append(Patch(module, f"{name}.__enter__", before=lambda call: on_enter(), optional=True))
            rows.append(Patch(module, f"{name}.__exit__", before=lambda call: on_exit(), optional=True))
    return rows


def exempt_from_time_outs(was_held_within: Callable[[float], bool]) -> list[Patch]:
    """As under pdb, a test that has been held has no time limit any more."""

    def before(call: WrappedCall) -> None:
        settings = call.get("settings") or call.get("timeout")  # A plain number before release 2.2.
        if was_held_within(getattr(settings, "timeout", settings)):
            call.skip()

    return [Patch("pytest_timeout", name, before=before) for name in ("timeout_sigalrm", "timeout_timer")]
