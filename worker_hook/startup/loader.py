"""Loads the rest of the hook apart from the job's modules, and contains a fault until the guard can.

Every process of a job loads this module, so it imports next to nothing. In a module that takes `BUILTINS` for its own,
an import inside a function goes through `runtime/isolation/importer.py`.
"""

import sys

from .. import AT_START, FAULT_HEADING, IS_POSIX, done

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

BUILTINS = {**AT_START["builtins"], "__import__": lambda *arguments: import_apart(*arguments), "__raydbg__": True}
globals()["__builtins__"] = BUILTINS

_FRAMES_FOR_LOADING = 200
_PACKAGES = {name: sys.modules[name] for name in ("raydbg", "raydbg.worker_hook")}
_PATH_FINDER = sys.modules["_frozen_importlib_external"].PathFinder
_SYS, _POSIX = AT_START["sys"], AT_START.get("posix", {})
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


def is_loading() -> bool:
    """Whether this thread is in the middle of one of our imports."""
    return bool(_importer) and _importer["first"][2]()


def import_apart(*arguments: "Any") -> "Any":
    """Do what `__import__` does, but apart from the job's modules."""
    if not IS_POSIX:  # There the hook only hands its settings to a Ray cluster, which needs no copies.
        return AT_START["builtins"]["__import__"](*arguments)
    if not _importer:
        name = "raydbg.worker_hook.runtime.isolation.importer"
        folder = f"{_PACKAGES['raydbg.worker_hook'].__path__[0]}/runtime/isolation"
        names: dict[str, Any] = {"__name__": name, "__builtins__": AT_START["builtins"]}
        exec(_PATH_FINDER.find_spec(name, [folder]).loader.get_code(name), names)
        importer = names["Importer"](AT_START, _PACKAGES, _release_import_lock.__self__)
        # Another thread may have been quicker.
        _importer.setdefault("first", (importer.finish, importer.run, importer.is_loading))
    finish, run, _ = _importer["first"]
    finish()
    return run(*arguments)


def load_guard(what: str = "cannot pause here") -> bool:
    """Import the guard and the entry points. False, after a warning that starts with `what`, if that fails.

    The guard cannot contain a failure of its own import, as when the job has no descriptor left.
    """
    if (3, 12) <= sys.version_info < (3, 12, 4) and not AT_START["_thread"].get("_is_main_interpreter", lambda: True)():
        warn(what, RuntimeError("before Python 3.12.4, that corrupts memory in a subinterpreter"))
        return False
    limit = _SYS["getrecursionlimit"]()
    loading = "guard" not in done
    try:
        if loading:  # The job may be close to its limit.
            _SYS["setrecursionlimit"](limit + _FRAMES_FOR_LOADING)
        import_apart("raydbg.worker_hook.startup.entry_points")
    except Exception as error:
        if not isinstance(error, (OSError, ImportError, RecursionError, MemoryError)) and _came_from_the_job(error):
            raise
        warn(what, error)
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
    """Whether the job's own code raised the error, as one of its signal handlers may."""
    traceback = error.__traceback__
    while traceback is not None:
        frame, traceback = traceback.tb_frame, traceback.tb_next
        if "__raydbg__" not in frame.f_builtins and not str(frame.f_globals.get("__name__")).startswith("raydbg."):
            return True
    return False


def contain(fault: Exception) -> bool:
    """Do what `guard.contain` does, for the wrappers that are put in place before the guard is loaded."""
    if _came_from_the_job(fault):
        return False
    warn("cannot follow the job's settings", fault)
    return True


def warn(what: str, error: Exception) -> None:
    """Write one warning to stderr, unless descriptor 2 is a file of the job's. What Python opens is not inheritable."""
    try:
        if first_time(what) and _POSIX["get_inheritable"](2):
            _POSIX["write"](2, f"raydbg: {what} ({error!a}); the job goes on\n".encode())
            if error.__traceback__ and _POSIX["environ"].get(b"RAYDBG_DEBUG", b"") not in (b"", b"0"):
                _POSIX["write"](2, FAULT_HEADING.encode())
                _SYS["__excepthook__"](type(error), error, error.__traceback__)
    except Exception:
        pass


def first_time(what: str) -> bool:
    """Note this step in `done`. True if it was not there yet."""
    first = what not in done
    done[what] = None
    return first
