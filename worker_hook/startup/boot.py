"""The hook's public functions, and the code that turns it on. Every process loads this, so it imports next to nothing.

The rest is loaded at the first breakpoint, or when the job imports a library that needs a patch. It is loaded apart
from the job's modules: an import inside any function below goes through `loader.py`.
"""

import os
import sys

from .. import (
    AT_START,
    CANNOT_SAVE,
    CAPTURE,
    FOR_EDITORS,
    HOOK,
    IS_POSIX,
    LAUNCHER,
    MARKERS,
    NO_SLURM_JOB,
    OUR_VARIABLES,
    SET_LATER,
    SETTINGS,
    TERMINAL_OWNER,
    TURN_THE_HOOK_ON,
    UNDER_RUN,
    done,
    skipped_calls,
)
from ..wrapping import WrappedCall, wrap
from . import loader, wake_signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, FrameType, ModuleType, TracebackType
    from typing import Any

globals()["__builtins__"] = loader.BUILTINS

# The keys of the table in `patches.py`.
_PATCHED_LIBRARIES = ["_pytest", "cloudpickle", "hydra", "ipdb", "joblib", "pdb", "ray", "submitit", "torch"]
_PATCHED_LIBRARIES += ["concurrent.futures.process", "multiprocessing.pool", "multiprocessing.popen_fork"]
_PATCHED_LIBRARIES += ["multiprocessing.spawn"]
_RAYS_HOOKS = "ray.util.rpdb."  # Ray writes these into PYTHONBREAKPOINT, so they are not the user's choice.
# These scripts of Ray's run none of the job's code, so the patches would only cost them time and memory.
_RAYS_SERVICES = (
    "/ray/_private/log_monitor.py",
    "/ray/_private/runtime_env/agent/main.py",
    "/ray/_private/workers/setup_worker.py",
    "/ray/autoscaler/_private/monitor.py",
    "/ray/dashboard/dashboard.py",
)
_SYS, _POSIX = AT_START["sys"], AT_START.get("posix", {})
_jobs_import: "Callable[[str], Any]" = AT_START["builtins"]["__import__"]
_getframe: "Callable[[int], FrameType]" = _SYS["_getframe"]


def set_trace(*_: object, header: "str | None" = None, commands: "Sequence[str] | None" = None, **__: object) -> None:
    """Pause the calling thread on this line until someone continues it, or RAYDBG_TIMEOUT runs out."""
    frame = _getframe(1)
    try:
        skipped_calls[id(frame.f_code)][frame.f_lasti] += 1
        return
    except KeyError:
        pass
    if loader.load_guard():
        from . import entry_points

        entry_points.pause_at(frame, header, commands)


def post_mortem(exc: "BaseException | TracebackType | None" = None) -> None:
    """Pause where `exc` was raised. By default that is the exception being handled."""
    error = _SYS["exc_info"]()[1] if exc is None else exc
    if loader.load_guard():
        from . import entry_points

        entry_points.post_mortem(error, _print_errors_once)


def snapshot(path: "str | os.PathLike[str] | None" = None) -> "str | None":
    """Save what a pause here would show, without pausing. Returns the file's path, or None after a warning.

    `path` is a file or a folder. By default the snapshot goes where `raydbg snapshots` lists it.
    """
    frame = _getframe(1)
    decoded_path = None if path is None else os.fsdecode(path)
    if not loader.load_guard(CANNOT_SAVE):
        return None
    from . import entry_points

    return entry_points.save_at(frame, decoded_path)


class catch_nan:
    """Inside this `with` block, the thread pauses where an operation of torch or numpy first makes a NaN.

    With `fast`, only the outputs of torch's modules are checked, and the gradients before an optimizer's step.
    """

    def __init__(self, *, fast: bool = False) -> None:
        self.fast = fast

    def __enter__(self) -> None:
        if loader.load_guard("cannot turn the NaN check on"):
            from . import entry_points

            entry_points.enter_nan_block(fast=self.fast)

    def __exit__(self, *_: object) -> None:
        if "guard" in done:
            from . import entry_points

            entry_points.leave_nan_block()


def install() -> None:
    """Send this process's breakpoints to raydbg, and those of the Ray workers and children that it starts."""
    if loader.first_time("breakpoints"):
        # Ray overwrites the variable, and Python reads it anew at each breakpoint. So take the hook itself.
        sys.breakpointhook = set_trace
        os.environ["PYTHONBREAKPOINT"] = HOOK
        _turn_on()


def follow_settings(changed: "str | None" = None) -> None:
    """Turn the hook on or off as our variables ask: as Python starts, and when the program has `changed` one."""
    try:
        # Ray's setup_worker.py only sets a worker's variables, and then starts another Python.
        if changed and (changed[7:] in OUR_VARIABLES or "".join(sys.argv[:1]).endswith("setup_worker.py")):
            return
        names = [changed] if changed else os.environ
        if any(name[:7] == "RAYDBG_" and name[7:] not in SETTINGS + OUR_VARIABLES for name in names):
            from ..runtime import settings

            settings.warn_of_unknown_names()
        chosen = os.environ.get("PYTHONBREAKPOINT", "")
        if "raydbg." in chosen and "breakpoints" not in done:
            install()
        elif changed == "PYTHONBREAKPOINT" and "breakpoints" in done:
            if "raydbg." not in chosen and not chosen.startswith(_RAYS_HOOKS):
                del done["breakpoints"]
                sys.breakpointhook = sys.__breakpointhook__
        elif changed in (None, *TURN_THE_HOOK_ON) and _is_turned_on_by_a_setting():
            may_take_breakpoints = (not chosen or chosen.startswith(_RAYS_HOOKS)) and "on" not in done
            if may_take_breakpoints:
                install()
            else:
                _turn_on()
    except Exception as error:
        loader.warn("cannot install the hook", error)


def follow_environment() -> None:
    """From now on, obey our variables as the program sets them."""

    def after_setting(call: WrappedCall) -> None:
        name = call.get("key")
        if call.has_returned and call.get("self") is os.environ and name.startswith(("RAYDBG_", "PYTHONBREAKPOINT")):
            follow_settings(name)

    if loader.first_time("environment"):
        environ_type: Any = type(os.environ)
        if environ_type is os._Environ:  # Not a dict that the job has put in its place.
            wrapper = wrap(environ_type.__setitem__, None, after_setting, loader.contain)
            environ_type.__setitem__ = wrapper  # type: ignore[method-assign]


def _is_turned_on_by_a_setting() -> bool:
    if "armed settings" not in done and not any(os.environ.get(name, "0") != "0" for name in TURN_THE_HOOK_ON):
        return False
    from ..runtime import settings

    return (
        settings.post_mortem()
        or settings.retry()
        or settings.watch()
        or bool(settings.breakpoints() or settings.nan())
        or "armed settings" in done
    )


def _turn_on() -> None:
    try:
        if loader.first_time("on"):
            for name in SET_LATER:
                os.environ.setdefault(name, "")
            sys.meta_path.insert(0, _FirstImport())
            follow_environment()
        for library in _PATCHED_LIBRARIES:
            if library in sys.modules:
                _register_patches(library)
        if not IS_POSIX:
            return
        session = f"{_POSIX['getsid'](0)}:"
        if not os.environ.get(TERMINAL_OWNER, "").startswith(session):
            os.environ[TERMINAL_OWNER] = f"{session}{_POSIX['getpid']()}"
        # A subinterpreter has no signals.
        if sys.platform == "linux" and "_signal" in AT_START and loader.first_time("signal"):
            wake_signal.install()
        if loader.first_time("excepthook"):
            _hook_uncaught_errors()
            _note_dead_threads()
        if any(name in os.environ for name in (UNDER_RUN, "RAYDBG_PTRACE", *TURN_THE_HOOK_ON)):
            from . import from_settings

            from_settings.apply_settings()
        if _may_have_a_marker() and loader.first_time("marker"):
            from . import from_settings

            from_settings.follow_marker()
        if _may_be_a_fork_server() and loader.first_time("fork server"):
            _POSIX["register_at_fork"](before=_before_serving_a_fork)
    except Exception as error:
        loader.warn("cannot install the hook", error)


def _clock() -> float:
    """Read `perf_counter`, looked up anew, since freezegun replaces a clock that it finds among a module's names."""
    return AT_START["time"]["perf_counter"]() if "time" in AT_START else 0.0


def _hook_uncaught_errors() -> None:
    """Arrange to save a snapshot of an error that ends the program.

    Libraries compare `sys.excepthook` with `sys.__excepthook__`, so both become ours. The exit handler is for a job
    that then sets a hook of its own.
    """
    show = _SYS["__excepthook__"]

    def excepthook(kind: "type[BaseException]", error: BaseException, traceback: "TracebackType | None", /) -> None:
        began = _clock()
        show(kind, error, traceback)
        _save_uncaught_error(error, began)

    if sys.excepthook is show:
        sys.excepthook = sys.__excepthook__ = excepthook
    _jobs_import("atexit").register(lambda: _save_uncaught_error(getattr(sys, "last_value", None), _clock()))


def _note_dead_threads() -> None:
    """Note each thread that an exception ends. `threading` takes its hook from `_thread` as it is imported."""

    def note(call: WrappedCall) -> None:
        if call.has_returned and issubclass(type(call.arguments[0].exc_value), Exception):
            from ..runtime import dead_threads

            dead_threads.note(call.arguments[0].thread, call.arguments[0].exc_value)

    original = AT_START["_thread"]["_excepthook"]
    wrapper = wrap(original, None, note, loader.contain)
    for module, name in (("_thread", "_excepthook"), ("threading", "excepthook"), ("threading", "__excepthook__")):
        if getattr(sys.modules.get(module), name, None) is original:
            setattr(sys.modules[module], name, wrapper)


def _save_uncaught_error(error: "BaseException | None", began: float) -> None:
    """Save a snapshot of `error`, if it is ending the program.

    Prompts and pytest set `last_value` too, but only an error that ends the program has left its oldest frame.
    """
    try:
        if not isinstance(error, Exception):
            return
        traceback = error.__traceback__
        if error is not getattr(sys, "last_value", None) or hasattr(sys, "ps1"):
            return
        if traceback is None:  # The script could not be compiled.
            ends_program = isinstance(error, SyntaxError) and str(error.filename).endswith(sys.argv[0])
        else:
            oldest = traceback.tb_frame
            is_oldest = oldest.f_back is None or oldest.f_back.f_globals.get("__name__") == LAUNCHER
            ends_program = is_oldest and oldest.f_code.co_name in ("<module>", "_run_module_as_main")
        if ends_program and loader.first_time("uncaught error") and loader.load_guard(CANNOT_SAVE):
            from . import from_settings

            from_settings.save_programs_failure(error, began)
    except BaseException:  # As from Ctrl-C. The program is ending, and must do so as it would have.
        pass


def _may_have_a_marker() -> bool:
    """Whether a marker file says that something may be armed for this process's job."""
    given = os.environ.get("RAYDBG_HOME", "").strip(" '\"")
    homes = [given] if given else ["~/.raydbg", f"/tmp/raydbg-{_POSIX['getuid']()}"]  # As in `storage/home.py`.
    folders = os.environ.get("SLURM_JOB_ID", NO_SLURM_JOB), FOR_EDITORS
    for home in map(os.path.expanduser, homes):
        if any(_POSIX["access"](f"{home}/{MARKERS}/{folder}", 0) for folder in folders):
            markers = _jobs_import("raydbg.worker_hook.markers").worker_hook.markers
            return bool(markers.any_applies(f"{home}/{MARKERS}"))
    return False


def _may_be_a_fork_server() -> bool:
    if sys.version_info >= (3, 10):
        return "multiprocessing.forkserver" in "".join(sys.orig_argv)
    return getattr(sys, "argv", [])[:1] == ["-c"]


def _before_serving_a_fork() -> None:
    """Have the children of a fork server look for a marker. No client wakes the server, so they inherit nothing."""
    try:
        if _may_have_a_marker() and loader.first_time("marker for children"):
            from . import from_settings

            from_settings.follow_marker_in_children()
    except Exception as error:
        loader.warn("cannot give a child the job's breakpoints", error)


# So that a pickle has the names that users know.
set_trace.__module__ = post_mortem.__module__ = install.__module__ = "raydbg"
snapshot.__module__ = catch_nan.__module__ = "raydbg"


def attach_capture(error: BaseException, capture: bytes) -> None:
    """Give a task's error its variables, as the pool unpickles that error. See `features/snapshots/task_errors.py`."""
    try:  # noqa: SIM105 (contextlib is too heavy for start-up)
        setattr(error.__cause__, CAPTURE, capture)  # That is the pool's own object, which holds the traceback's text.
    except Exception:
        pass


def rewrite_script(code: "CodeType") -> "CodeType":
    """For `python -m raydbg.retry`, which has compiled the script."""
    if "retry" not in done:
        return code
    from . import from_settings

    return from_settings.rewrite_script(code)


def trap_in_actor(actor: object, label: str, method: str) -> None:
    """Runs in an actor, for a step into its `method`. `integrations/ray/pickled.py` names this function."""
    from . import ray_stepping

    ray_stepping.trap_in_actor(label, method)


class _FirstImport:
    """An import hook that loads the patches when the job first imports a library that needs one."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _PATCHED_LIBRARIES or not _register_patches(name):
            return None
        from ..runtime import on_import

        return on_import.FINDER.find_spec(name, path, target)  # It was added too late for Python to ask it this time.


def _print_errors_once() -> None:
    from . import uncaught

    uncaught.print_errors_once()


def _register_patches(library: str) -> bool:
    """Register the patches for `library`. False if this process needs none, or if that has failed."""
    if str([*getattr(sys, "argv", ()), ""][0]).endswith(_RAYS_SERVICES) or not loader.load_guard():
        return False
    from ..runtime import entry_point_registry, guard

    with guard.Contained("cannot patch the job's libraries"):
        from . import patches

        if loader.first_time("entry points"):
            called_by_the_job = set_trace, post_mortem, snapshot, catch_nan.__enter__, catch_nan.__exit__
            for function in (*called_by_the_job, _FirstImport.find_spec, wake_signal.Waker.__call__):
                entry_point_registry.entry_point(function)
        patches.register(library, set_trace if "breakpoints" in done else None)
        return True
    return False
