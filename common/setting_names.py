"""The one table of the RAYDBG_* variables that a user may set in a job. docs/reference.md describes each.

Start-up cannot afford to import it, so `worker_hook/__init__.py` and `src/_raydbg_startup.py` have copies, which a test
compares with it.
"""

from typing import NamedTuple


class Setting(NamedTuple):
    name: str
    turns_the_hook_on: bool = False  # As PYTHONBREAKPOINT does. A process of our own gets it as "0".
    is_shared: bool = True  # A Ray driver hands it to its workers as it is.


SETTINGS = (
    Setting("RAYDBG_ADDRESS", is_shared=False),  # An address holds a token, so it travels another way.
    Setting("RAYDBG_BREAK", turns_the_hook_on=True),
    Setting("RAYDBG_DEBUG"),
    Setting("RAYDBG_HANG"),
    Setting("RAYDBG_HOME", is_shared=False),  # A worker has another working folder, so it gets an absolute path.
    Setting("RAYDBG_MAX_PAUSES"),
    Setting("RAYDBG_NAN", turns_the_hook_on=True),
    Setting("RAYDBG_NOTIFY"),
    Setting("RAYDBG_PEER_GRACE"),
    Setting("RAYDBG_POST_MORTEM", turns_the_hook_on=True),
    Setting("RAYDBG_PTRACE"),
    Setting("RAYDBG_RANKS"),
    Setting("RAYDBG_RETRY", turns_the_hook_on=True),
    Setting("RAYDBG_SNAPSHOT_QUOTA"),
    Setting("RAYDBG_SNAPSHOTS", is_shared=False),  # As RAYDBG_HOME.
    Setting("RAYDBG_TIMEOUT"),
    Setting("RAYDBG_UPLINK", is_shared=False),  # As RAYDBG_ADDRESS.
    Setting("RAYDBG_WATCH", turns_the_hook_on=True),
)
TURN_THE_HOOK_ON = tuple(setting.name for setting in SETTINGS if setting.turns_the_hook_on)
SHARED_WITH_RAY_WORKERS = tuple(setting.name for setting in SETTINGS if setting.is_shared)
# The variables that keep the hook off in a process of raydbg's own.
HOOK_OFF = dict.fromkeys(("PYTHONBREAKPOINT", "RAYDBG_PTRACE", *TURN_THE_HOOK_ON), "0")
