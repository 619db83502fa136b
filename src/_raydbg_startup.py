"""Loads the hook as any Python starts, if a variable asks for that.

`raydbg.start` names `start` to Python 3.15 and later, and `raydbg.pth` calls it on earlier ones. This module lies
outside the package, and apart from the .pth file, whose lines Python would compile at every start.
"""

import os
import sys

# With only these set, there is nothing to do. The hook checks any other name that starts with RAYDBG_.
_PASSIVE = (
    "ADDRESS",
    "DEBUG",
    "HANG",
    "HOME",
    "MAX_PAUSES",
    "NOTIFY",
    "PEER_GRACE",
    "PTRACE",
    "RANKS",
    "SNAPSHOT_QUOTA",
    "SNAPSHOTS",
    "TIMEOUT",
    "UPLINK",
)


def start() -> None:
    sys.modules.pop(__name__, None)  # With the hook off, the job has no module of ours.
    if "raydbg." in os.environ.get("PYTHONBREAKPOINT", "") or _has_an_active_setting():
        __import__("raydbg").follow_settings(None)


def _has_an_active_setting() -> bool:
    return any(name[:7] == "RAYDBG_" and name[7:] not in _PASSIVE for name in os.environ)
