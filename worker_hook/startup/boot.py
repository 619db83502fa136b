"""The hook's public functions. It is loaded in every process of a job, so it imports next to nothing.

The rest is loaded at the first breakpoint, or when the job imports a library that needs a patch. It is loaded apart
from the job's modules: an import inside any function below goes through `runtime/isolation/importer.py`.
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
    MARKERS,
    NO_SLURM_JOB,
    OUR_SIGNAL,
    OUR_VARIABLES,
    SET_LATER,
    SETTINGS,
    TERMINAL_OWNER,
    UNDER_RUN,
    WAKE_SIGNAL,
    WATCHES_SIGNALS,
    done,
    skipped_calls,
)
from ..wrapping import WrappedCall, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType, TracebackType
    from typing import Any

_OUR_BUILTINS = {"__import__": lambda *arguments: _import_apart(*arguments), "__raydbg__": True}
globals()["__builtins__"] = {**AT_START["builtins"], **_OUR_BUILTINS}

# The keys of the table in `patches.py`.
_PATCHED_LIBRARIES = ["_pytest", "cloudpickle", "hydra", "ipdb", "joblib", "pdb", "ray", "submitit", "torch"]
_PATCHED_LIBRARIES += ["concurrent.futures.process", "multiprocessing"]
_TURN_THE_HOOK_ON = ("RAYDBG_BREAK", "RAYDBG_NAN", "RAYDBG_POST_MORTEM", "RAYDBG_WATCH")
_RAYS_HOOKS = "ray.util.rpdb."  # Ray writes these into PYTHONBREAKPOINT, so they are not the user's choice.
# These scripts of Ray's run none of the job's code, so the patches would only cost them time and memory.
_RAYS_SERVICES = (
    "/ray/_private/log_monitor.py",
    "/ray/_private/runtime_env/agent/main.py",
    "/ray/_private/workers/setup_worker.py",
    "/ray/autoscaler/_private/monitor.py",
    "/ray/dashboard/dashboard.py",
)
_FRAMES_FOR_LOADING = 200
_EVENT_LOOPS = ("asyncio.", "trio.")  # These pass over a signal that they have no handler for.
_PACKAGES = {name: sys.modules[name] for name in ("raydbg", "raydbg.worker_hook")}
_PATH_FINDER = sys.modules["_frozen_importlib_external"].PathFinder
_SYS, _POSIX, _SIGNAL = AT_START["sys"], AT_START.get("posix", {}), AT_START.get("_signal", {})
_jobs_import: "Callable[[str], Any]" = AT_START["builtins"]["__import__"]
_getframe: "Callable[[int], FrameType]" = _SYS["_getframe"]
# The importer's methods, not the importer: eventlet replaces every lock that it can reach through attributes.
_importer: "dict[str, tuple[Callable[[], None], Callable[..., Any], Callable[[], bool]]]" = {}
_release_import_lock = AT_START["_thread"]["RLock"]().release
# A child would inherit half a module from a thread that is importing. By the first import, a fork may have begun.
if IS_POSIX:
    _POSIX["register_at_fork"](
        before=_release_import_lock.__self__.acquire,
        after_in_parent=_release_import_lock,
        after_in_child=_release_import_lock,
    )


def set_trace(*_: object, header: "str | None" = None, commands: "Sequence[str] | None" = None, **__: object) -> None:
    """Pause the calling thread on this line until someone continues it, or RAYDBG_TIMEOUT runs out."""
    frame = _getframe(1)
    try:
        skipped_calls[id(frame.f_code)][frame.f_lasti] += 1
        return
    except KeyError:
        pass
    if _load_guard():
        from . import entry_points

        entry_points.pause_at(frame, header, commands)


def post_mortem(exc: "BaseException | TracebackType | None" = None) -> None:
    """Pause where `exc` was raised. By default that is the exception being handled."""
    error = _SYS["exc_info"]()[1] if exc is None else exc
    if _load_guard():
        from . import entry_points

        entry_points.post_mortem(error, _print_errors_once)


def snapshot(path: "str | os.PathLike[str] | None" = None) -> "str | None":
    """Save what a pause here would show, and go on. Gives the file's path, or None after a warning that says why not.

    `path` is a file or a folder. By default the snapshot goes where `raydbg snapshots` lists it.
    """
    frame, wanted = _getframe(1), None if path is None else os.fsdecode(path)
    if not _load_guard(CANNOT_SAVE):
        return None
    from . import entry_points

    return entry_points.save_at(frame, wanted)


class catch_nan:
    """Inside this `with` block, the thread pauses where an operation of torch or numpy first makes a NaN.

    With `fast`, only the outputs of torch's modules are checked, and the gradients before an optimizer's step.
    """

    def __init__(self, *, fast: bool = False) -> None:
        self.fast = fast

    def __enter__(self) -> None:
        if _load_guard("cannot turn the NaN check on"):
            from . import entry_points

            entry_points.enter_nan_block(fast=self.fast)

    def __exit__(self, *_: object) -> None:
        if "guard" in done:
            from . import entry_points

            entry_points.leave_nan_block()


def install() -> None:
    """Send this process's breakpoints to raydbg, and those of the Ray workers and children that it starts."""
    if _first_time("breakpoints"):
        # Ray overwrites the variable, and Python reads it anew at each breakpoint. So take the hook itself.
        sys.breakpointhook = set_trace
        os.environ["PYTHONBREAKPOINT"] = HOOK
        _turn_on()


def follow_settings(changed: "str | None" = None) -> None:
    """Called as Python starts, and when the program has `changed` one of our variables."""
    try:
        # That script of Ray's only sets a worker's variables, and then starts another Python.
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
        elif changed in (None, *_TURN_THE_HOOK_ON) and _is_turned_on_by_a_setting():
            is_free = (not chosen or chosen.startswith(_RAYS_HOOKS)) and "on" not in done
            install() if is_free else _turn_on()
    except Exception as error:
        _warn("cannot install the hook", error)


def follow_environment() -> None:
    """From now on, obey our variables as the program sets them."""

    def after_setting(call: WrappedCall) -> None:
        name = call.get("key")
        if call.has_returned and call.get("self") is os.environ and name.startswith(("RAYDBG_", "PYTHONBREAKPOINT")):
            follow_settings(name)

    if _first_time("environment"):
        kind: Any = type(os.environ)
        if kind is os._Environ:  # Not a dict that the job has put in its place.
            kind.__setitem__ = wrap(kind.__setitem__, None, after_setting, _contain)  # type: ignore[method-assign]


def _is_turned_on_by_a_setting() -> bool:
    if "armed settings" not in done and not any(os.environ.get(name, "0") != "0" for name in _TURN_THE_HOOK_ON):
        return False
    from ..runtime import settings

    return (
        settings.post_mortem()
        or settings.watch()
        or bool(settings.breakpoints() or settings.nan())
        or "armed settings" in done
    )


def _turn_on() -> None:
    try:
        if _first_time("on"):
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
        if sys.platform == "linux" and _SIGNAL and _first_time("signal"):  # A subinterpreter has no signals.
            _follow_wakeup_descriptor()
        if _first_time("last words"):
            _await_uncaught_error()
        if any(name in os.environ for name in (UNDER_RUN, "RAYDBG_PTRACE", *_TURN_THE_HOOK_ON)):
            from . import from_settings

            from_settings.apply_settings()
        if _may_have_a_marker() and _first_time("sign"):
            from . import from_settings

            from_settings.follow_marker()
        if _may_be_a_fork_server() and _first_time("fork server"):
            _POSIX["register_at_fork"](before=_before_serving_a_fork)
    except Exception as error:
        _warn("cannot install the hook", error)


def _clock() -> float:
    """It is looked up each time, since freezegun replaces a clock that it finds among a module's names."""
    return AT_START["time"]["perf_counter"]() if "time" in AT_START else 0.0


def _await_uncaught_error() -> None:
    """Libraries compare the two hooks, so both become ours. The exit handler is for a job that then sets its own."""
    show = _SYS["__excepthook__"]

    def excepthook(kind: "type[BaseException]", error: BaseException, traceback: "TracebackType | None", /) -> None:
        began = _clock()
        show(kind, error, traceback)
        _save_uncaught_error(error, began)

    if sys.excepthook is show:
        sys.excepthook = sys.__excepthook__ = excepthook
    _jobs_import("atexit").register(lambda: _save_uncaught_error(getattr(sys, "last_value", None), _clock()))


def _save_uncaught_error(error: "BaseException | None", began: float) -> None:
    """Prompts and pytest set `last_value` too, but only an error that ends the program has left its oldest frame."""
    try:
        traceback = error.__traceback__ if isinstance(error, Exception) else None
        if traceback is None or error is not getattr(sys, "last_value", None) or hasattr(sys, "ps1"):
            return
        oldest = traceback.tb_frame
        is_programs = oldest.f_back is None and oldest.f_code.co_name in ("<module>", "_run_module_as_main")
        if is_programs and _first_time("uncaught error") and _load_guard(CANNOT_SAVE):
            from . import from_settings

            from_settings.save_programs_failure(error, began)
    except BaseException:  # As from Ctrl-C. The program is ending, and must do so as it would have.
        pass


def _may_have_a_marker() -> bool:
    """A sign says that breakpoints or logpoints stand for a job."""
    home = os.path.expanduser(os.environ.get("RAYDBG_HOME", "").strip(" '\"") or "~/.raydbg")
    folders = os.environ.get("SLURM_JOB_ID", NO_SLURM_JOB), FOR_EDITORS
    if not any(_POSIX["access"](f"{home}/{MARKERS}/{folder}", 0) for folder in folders):
        return False
    return bool(_jobs_import("raydbg.worker_hook.markers").worker_hook.markers.is_any_meant(f"{home}/{MARKERS}"))


def _may_be_a_fork_server() -> bool:
    if sys.version_info >= (3, 10):
        return "multiprocessing.forkserver" in "".join(sys.orig_argv)
    return getattr(sys, "argv", [])[:1] == ["-c"]


def _before_serving_a_fork() -> None:
    """No client wakes the fork server of `multiprocessing`, so its children have no points to inherit."""
    try:
        if _may_have_a_marker() and _first_time("sign for children"):
            from . import from_settings

            from_settings.follow_marker_in_children()
    except Exception as error:
        _warn("cannot give a child the job's breakpoints", error)


# Every release has these three in `raydbg` itself, so a pickle that names them there loads on any node.
set_trace.__module__ = post_mortem.__module__ = install.__module__ = "raydbg"
snapshot.__module__ = catch_nan.__module__ = "raydbg"


def attach_capture(error: BaseException, capture: bytes) -> None:
    """A pool's worker names this function in the pickle of a task's error. See `features/snapshots/task_errors.py`."""
    try:  # noqa: SIM105 (contextlib is too heavy for start-up)
        setattr(error.__cause__, CAPTURE, capture)  # That is the pool's own object, which holds the traceback's text.
    except Exception:
        pass


def trap_in_actor(actor: object, label: str, method: str) -> None:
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

        return on_import.FINDER.find_spec(name, path, target)  # It has come too late to be asked for this import.


class _Waker(int):
    """Our signal handler. It equals SIG_DFL, so that is what the `signal` module shows the job in its place.

    So the job never gets hold of it, and it is freed as soon as the job sets a handler of its own.
    """

    def __call__(self, number: int, frame: "FrameType | None") -> None:
        if number == OUR_SIGNAL:  # It is caught only as a sign for scouts. Let it end the process, as it would have.
            _SIGNAL["signal"](number, _SIGNAL["SIG_DFL"])
            _POSIX["kill"](_POSIX["getpid"](), number)
            return
        is_loading = _importer and _importer["first"][2]()  # A scout tries again.
        if not is_loading and _load_guard():
            from . import entry_points

            entry_points.wake()

    def __del__(self) -> None:
        """Take down the sign that tells scouts that SIGURG is ours."""
        try:
            if (
                type(_SIGNAL["getsignal"](WAKE_SIGNAL)) is not _Waker
                and type(_SIGNAL["getsignal"](OUR_SIGNAL)) is _Waker
            ):
                _SIGNAL["signal"](OUR_SIGNAL, _SIGNAL["SIG_DFL"])
        except Exception:  # Python is ending.
            pass


def _follow_wakeup_descriptor() -> None:
    """Python tells the job's wake-up descriptor of every signal that has a handler. So ours goes while there is one."""

    def before_setting(call: WrappedCall) -> None:
        if call.arguments and call.arguments[0] != -1 and not _is_event_loop(call.caller):
            done[WATCHES_SIGNALS] = None
            if type(_SIGNAL["getsignal"](WAKE_SIGNAL)) is _Waker:
                _SIGNAL["signal"](WAKE_SIGNAL, _SIGNAL["SIG_DFL"])

    def after_setting(call: WrappedCall) -> None:
        if call.has_returned and call.arguments == [-1] and WATCHES_SIGNALS in done:
            del done[WATCHES_SIGNALS]
            _listen_for_node_agents()

    original = _SIGNAL["set_wakeup_fd"]
    # Off the main thread both fail, and the original has its own error for that.
    wrapper = wrap(original, before_setting, after_setting, lambda it: type(it) is ValueError or _contain(it))
    for module in (sys.modules.get("_signal"), sys.modules.get("signal")):
        if getattr(module, "set_wakeup_fd", None) is original:
            vars(module)["set_wakeup_fd"] = wrapper
    if "signal" in sys.modules and _has_wakeup_descriptor() and "asyncio" not in sys.modules:
        done[WATCHES_SIGNALS] = None  # The hook was turned on late.
    else:
        _listen_for_node_agents()


def _has_wakeup_descriptor() -> bool:
    """Python tells only as it is replaced."""
    try:
        descriptor: int = _SIGNAL["set_wakeup_fd"](-1)
        _SIGNAL["set_wakeup_fd"](descriptor, warn_on_full_buffer=False)
    except (ValueError, OSError):  # Only the main thread may.
        return False
    return descriptor != -1


def _is_event_loop(caller: "FrameType | None") -> bool:
    """uvloop is compiled, so its caller is a frame that does not name the function."""
    if caller is not None and "set_wakeup_fd" in caller.f_code.co_names:
        return str(caller.f_globals.get("__name__")).startswith(_EVENT_LOOPS)
    return "uvloop" in sys.modules


def _listen_for_node_agents() -> None:
    if all(_SIGNAL["getsignal"](number) == _SIGNAL["SIG_DFL"] for number in (WAKE_SIGNAL, OUR_SIGNAL)):
        try:
            _SIGNAL["signal"](WAKE_SIGNAL, _Waker())
            _SIGNAL["signal"](OUR_SIGNAL, _Waker())
        except (ValueError, OSError):  # Only the main thread may.
            pass


def _print_errors_once() -> None:
    from . import uncaught

    uncaught.print_errors_once()


def _register_patches(library: str) -> bool:
    if str([*getattr(sys, "argv", ()), ""][0]).endswith(_RAYS_SERVICES) or not _load_guard():
        return False
    from ..runtime import entry_point_registry, guard

    with guard.Contained("cannot patch the job's libraries"):
        from . import patches

        if _first_time("entry points"):
            called_by_the_job = set_trace, post_mortem, snapshot, catch_nan.__enter__, catch_nan.__exit__
            for function in (*called_by_the_job, _FirstImport.find_spec, _Waker.__call__):
                entry_point_registry.entry_point(function)
        patches.register(library, set_trace if "breakpoints" in done else None)
        return True
    return False


def _import_apart(*arguments: "Any") -> "Any":
    if not IS_POSIX:  # There the hook only hands its settings to a Ray cluster, which needs no copies.
        return AT_START["builtins"]["__import__"](*arguments)
    if not _importer:
        name = "raydbg.worker_hook.runtime.isolation.importer"
        folder = f"{_PACKAGES['raydbg.worker_hook'].__path__[0]}/runtime/isolation"
        names: dict[str, Any] = {"__name__": name, "__builtins__": AT_START["builtins"]}
        exec(_PATH_FINDER.find_spec(name, [folder]).loader.get_code(name), names)
        made = names["Importer"](AT_START, _PACKAGES, _release_import_lock.__self__)
        _importer.setdefault("first", (made.finish, made.run, made.is_loading))  # Another thread may have been quicker.
    finish, run, _ = _importer["first"]
    finish()
    return run(*arguments)


def _load_guard(what: str = "cannot pause here") -> bool:
    """The guard cannot contain a failure of its own import, as when the job has no descriptor left."""
    if (3, 12) <= sys.version_info < (3, 12, 4) and not AT_START["_thread"].get("_is_main_interpreter", lambda: True)():
        _warn(what, RuntimeError("before Python 3.12.4, that corrupts memory in a subinterpreter"))
        return False
    limit = _SYS["getrecursionlimit"]()
    loading = "guard" not in done
    try:
        if loading:  # The job may be close to its limit.
            _SYS["setrecursionlimit"](limit + _FRAMES_FOR_LOADING)
        from . import entry_points  # noqa: F401
    except Exception as error:
        if not isinstance(error, (OSError, ImportError, RecursionError, MemoryError)) and _came_from_the_job(error):
            raise
        _warn(what, error)
        return False
    finally:
        if loading and _SYS["getrecursionlimit"]() == limit + _FRAMES_FOR_LOADING:
            try:  # noqa: SIM105 (contextlib is too heavy for start-up)
                _SYS["setrecursionlimit"](limit)
            except RecursionError:  # Python 3.9 refuses within 50 frames of it.
                pass
    done["guard"] = None
    return True


def _came_from_the_job(error: Exception) -> bool:
    """As from one of its signal handlers."""
    traceback = error.__traceback__
    while traceback is not None:
        frame, traceback = traceback.tb_frame, traceback.tb_next
        if "__raydbg__" not in frame.f_builtins and not str(frame.f_globals.get("__name__")).startswith("raydbg."):
            return True
    return False


def _contain(fault: Exception) -> bool:
    """For the wrappers that are put in place before the guard is loaded."""
    if _came_from_the_job(fault):
        return False
    _warn("cannot follow the job's settings", fault)
    return True


def _warn(what: str, error: Exception) -> None:
    """What Python opens is not inheritable, so this leaves alone a file that has merely got stderr's number."""
    try:
        if _first_time(what) and _POSIX["get_inheritable"](2):
            _POSIX["write"](2, f"raydbg: {what} ({error!a}); the job goes on\n".encode())
    except Exception:
        pass


def _first_time(what: str) -> bool:
    first = what not in done
    done[what] = None
    return first
