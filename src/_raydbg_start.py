"""`raydbg.pth` runs this as any Python starts. It loads the hook only once a variable asks for that.

It stands outside the package, and apart from the .pth file, whose lines Python would compile at every start.
"""

import os
import sys

# With only these set, there is nothing to do. Any other name that starts with RAYDBG_ is the hook's to check.
_PASSIVE = ("ADDRESS", "HANG", "HOME", "MAX_PAUSES", "PEER_GRACE", "PTRACE", "RANKS", "SNAPSHOTS", "TIMEOUT", "UPLINK")
_set_variable = os._Environ.__setitem__


def _concerns_the_hook(name: str) -> bool:
    if name == "PYTHONBREAKPOINT":
        return "raydbg." in os.environ[name]
    return name.startswith("RAYDBG_") and name[7:] not in _PASSIVE


def _set_and_follow(table: "os._Environ[str]", name: str, value: str) -> None:
    """A program may set the variables itself, as a notebook's %env does."""
    _set_variable(table, name, value)
    if table is os.environ and (_concerns_the_hook(name) or (name == "PYTHONBREAKPOINT" and "raydbg" in sys.modules)):
        _follow_settings(name)


def _follow_settings(changed: "str | None") -> None:
    """The path may lead to another release than this file's, as when a job ships its own."""
    try:
        raydbg = __import__("raydbg")
        if hasattr(raydbg, "follow_settings"):
            raydbg.follow_settings(changed)
        elif "raydbg." in os.environ.get("PYTHONBREAKPOINT", ""):
            raydbg.install()
    except Exception:
        if changed is None:  # Python then reports it, and goes on. The program's assignment must not fail.
            raise


if _set_variable.__module__ != __name__:  # Python may read a .pth file twice.
    os._Environ.__setitem__ = _set_and_follow  # type: ignore[method-assign,assignment]
    if any(map(_concerns_the_hook, os.environ)):
        _follow_settings(None)
