"""The hook's public functions. `raydbg.pth` loads this in every process of a job, so it imports nothing else of ours.

The rest is loaded at the first breakpoint, or when the job imports a library that needs a patch. It is loaded apart
from the job's modules: an import inside any function below goes through `isolation/importer.py`.
"""

import os
import sys

from .. import AT_START, HOOK, TERMINAL_OWNER, UNDER_RUN, skipped_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType, TracebackType
    from typing import Any

_OUR_BUILTINS = {"__import__": lambda *arguments: _import_apart(*arguments), "__raydbg__": True}
globals()["__builtins__"] = {**AT_START["builtins"], **_OUR_BUILTINS}

_PATCHED_LIBRARIES = ("pdb", "ipdb", "ray", "torch")
_SETTINGS_FOR_START_UP = (UNDER_RUN, "RAYDBG_POST_MORTEM", "RAYDBG_WATCH")
_FRAMES_FOR_LOADING = 200
_PACKAGES = {name: sys.modules[name] for name in ("raydbg", "raydbg.worker_hook")}
_PATH_FINDER = sys.modules["_frozen_importlib_external"].PathFinder
_SYS, _POSIX = AT_START["sys"], AT_START.get("posix", {})
_getframe: "Callable[[int], FrameType]" = _SYS["_getframe"]
_done: "set[str]" = set()  # What happens once in a process and its forks.
# The importer's methods, not the importer: eventlet replaces every lock that it can reach through attributes.
_importer: "dict[str, tuple[Callable[[], None], Callable[..., Any]]]" = {}


def set_trace(*_: object, header: "str | None" = None, **__: object) -> None:
    """Pause the calling thread on this line until someone continues it, or RAYDBG_TIMEOUT runs out."""
    frame = _getframe(1)
    try:
        skipped_calls[id(frame.f_code)][frame.f_lasti] += 1
        return
    except KeyError:
        pass
    if _load_guard():
        from . import ways_in

        ways_in.pause_at(frame, header)


def post_mortem(exc: "BaseException | TracebackType | None" = None) -> None:
    """Pause where `exc` was raised. By default that is the exception being handled."""
    error = _SYS["exc_info"]()[1] if exc is None else exc
    if _load_guard():
        from . import ways_in

        ways_in.post_mortem(error, _print_errors_once)


def install() -> None:
    """Send this process's breakpoints to raydbg, and those of the Ray workers and children that it starts."""
    if not _first_time("install"):
        return
    # Ray overwrites the variable, and Python reads it anew at each breakpoint. So take the hook itself.
    sys.breakpointhook = set_trace
    try:
        os.environ["PYTHONBREAKPOINT"] = HOOK
        session = f"{_POSIX['getsid'](0)}:"
        if not os.environ.get(TERMINAL_OWNER, "").startswith(session):
            os.environ[TERMINAL_OWNER] = f"{session}{_POSIX['getpid']()}"
        if any(name in sys.modules for name in _PATCHED_LIBRARIES):
            _register_patches()
        else:
            sys.meta_path.insert(0, _FirstImport())
        if any(name in os.environ for name in _SETTINGS_FOR_START_UP):
            from . import startup

            startup.apply_settings()
    except Exception as error:
        _warn("cannot install the hook", error)


# Every release has these three in `raydbg` itself, so a pickle that names them there loads on any node.
set_trace.__module__ = post_mortem.__module__ = install.__module__ = "raydbg"


def trap_in_actor(actor: object, label: str, method: str) -> None:
    from . import ray_stepping

    ray_stepping.trap_in_actor(label, method)


class _FirstImport:
    """An import hook that loads the patches when the job first imports a library that needs one."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _PATCHED_LIBRARIES or not _register_patches():
            return None
        from ..support import on_import

        return on_import.FINDER.find_spec(name, path, target)  # It has come too late to be asked for this import.


def _print_errors_once() -> None:
    from . import uncaught

    uncaught.print_errors_once()


def _register_patches() -> bool:
    if not _load_guard():
        return False
    from ..support import guard

    with guard.Contained("cannot patch pdb, Ray and torch"):
        from . import patches

        if _first_time("patches"):
            patches.register(set_trace, post_mortem, _FirstImport.find_spec)
        return True
    return False


def _import_apart(*arguments: "Any") -> "Any":
    if not _importer:
        name = "raydbg.worker_hook.isolation.importer"
        folder = f"{_PACKAGES['raydbg.worker_hook'].__path__[0]}/isolation"
        names: dict[str, Any] = {"__name__": name, "__builtins__": AT_START["builtins"]}
        exec(_PATH_FINDER.find_spec(name, [folder]).loader.get_code(name), names)
        made = names["Importer"](AT_START, _PACKAGES)
        _importer.setdefault("first", (made.finish, made.run))  # Another thread may have been quicker.
    finish, run = _importer["first"]
    finish()
    return run(*arguments)


def _load_guard() -> bool:
    """The guard cannot contain a failure of its own import, as when the job has no descriptor left."""
    limit = _SYS["getrecursionlimit"]()
    loading = "guard" not in _done
    try:
        if loading:  # The job may be close to its limit.
            _SYS["setrecursionlimit"](limit + _FRAMES_FOR_LOADING)
        from . import ways_in  # noqa: F401
    except (OSError, ImportError, RecursionError, MemoryError) as error:
        _warn("cannot pause here", error)
        return False
    finally:
        if loading and _SYS["getrecursionlimit"]() == limit + _FRAMES_FOR_LOADING:
            try:  # noqa: SIM105 (contextlib is too heavy for start-up)
                _SYS["setrecursionlimit"](limit)
            except RecursionError:  # Python 3.9 refuses within 50 frames of it.
                pass
    _done.add("guard")
    return True


def _warn(what: str, error: Exception) -> None:
    """What Python opens is not inheritable, so this leaves alone a file that has merely got stderr's number."""
    try:
        if _first_time(what) and _POSIX["get_inheritable"](2):
            _POSIX["write"](2, f"raydbg: {what} ({error!a}); the job goes on\n".encode())
    except Exception:
        pass


def _first_time(what: str) -> bool:
    first = what not in _done
    _done.add(what)
    return first
