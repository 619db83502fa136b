"""`raydbg.pth` runs this as any Python starts. It loads the hook only if a variable asks for that.

It stands outside the package, and apart from the .pth file, whose lines Python would compile at every start.
"""

import os

# With only these set, there is nothing to do. Any other name that starts with RAYDBG_ is the hook's to check.
_PASSIVE = (
    "ADDRESS",
    "HANG",
    "HOME",
    "MAX_PAUSES",
    "PEER_GRACE",
    "PTRACE",
    "RANKS",
    "SNAPSHOT_QUOTA",
    "SNAPSHOTS",
    "TIMEOUT",
    "UPLINK",
)


def _concerns_the_hook(name: str) -> bool:
    if name == "PYTHONBREAKPOINT":
        return "raydbg." in os.environ[name]
    return name.startswith("RAYDBG_") and name[7:] not in _PASSIVE


if any(map(_concerns_the_hook, os.environ)):
    raydbg = __import__("raydbg")
    # The path may lead to another release than this file's, as when a job ships its own.
    if hasattr(raydbg, "follow_settings"):
        raydbg.follow_settings(None)
    elif "raydbg." in os.environ.get("PYTHONBREAKPOINT", ""):
        raydbg.install()
