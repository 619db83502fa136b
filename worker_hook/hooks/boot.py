"""The hook's public functions. `raydbg.pth` loads this in every process of a job, so it imports nothing else of ours.

The rest is loaded at the first breakpoint, or when the job imports a library that needs a patch.
"""

import os
import sys

from .. import HOOK, TERMINAL_OWNER, UNDER_RUN, skipped_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType, TracebackType

_PATCHED_LIBRARIES = ("pdb", "ipdb", "ray", "torch")
_SETTINGS_FOR_START_UP = (UNDER_RUN, "RAYDBG_POST_MORTEM", "RAYDBG_WATCH")
_done: "set[str]" = set()  # What happens once in a process and its forks.


def set_trace(*_: object, header: "str | None" = None, **__: object) -> None:
    """Pause the calling thread on this line until someone continues it, or RAYDBG_TIMEOUT runs out."""
    frame = sys._getframe(1)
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
    if _load_guard():
        from . import ways_in

        ways_in.post_mortem(sys.exc_info()[1] if exc is None else exc)


def install() -> None:
    """Send this process's breakpoints to raydbg, and those of the Ray workers and children that it starts."""
    if not _first_time("install"):
        return
    # Ray overwrites the variable, and Python reads it anew at each breakpoint. So take the hook itself.
    sys.breakpointhook = set_trace
    try:
        os.environ["PYTHONBREAKPOINT"] = HOOK
        session = f"{os.getsid(0)}:"
        if not os.environ.get(TERMINAL_OWNER, "").startswith(session):
            os.environ[TERMINAL_OWNER] = f"{session}{os.getpid()}"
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


class _FirstImport:
    """An import hook that loads the patches when the job first imports a library that needs one."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _PATCHED_LIBRARIES or not _register_patches():
            return None
        from ..support import on_import

        return on_import.FINDER.find_spec(name, path, target)  # It has come too late to be asked for this import.


def _register_patches() -> bool:
    if not _load_guard():
        return False
    from ..support import guard

    with guard.Contained("cannot patch pdb, Ray and torch"):
        from . import patches

        if _first_time("patches"):
            patches.register(set_trace)
        return True
    return False


def _load_guard() -> bool:
    """The guard cannot contain a failure of its own import, as when the job has no descriptor left."""
    try:
        from . import ways_in  # noqa: F401
    except (OSError, ImportError, RecursionError, MemoryError) as error:
        _warn("cannot pause here", error)
        return False
    return True


def _warn(what: str, error: Exception) -> None:
    if _first_time(what):
        try:  # noqa: SIM105 (contextlib is too heavy for start-up)
            os.write(2, f"raydbg: {what} ({error!a}); the job goes on\n".encode())
        except OSError:
            pass


def _first_time(what: str) -> bool:
    first = what not in _done
    _done.add(what)
    return first
