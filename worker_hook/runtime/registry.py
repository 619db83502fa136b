"""How the core reaches features and front ends, which it may not import. `startup/features.py` fills it in.

Each path is relative to `worker_hook`, and its module is imported only when it is first needed.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Feature:
    """What one feature, or one front end, adds to a process.

    - `operations` is a module. Its `HANDLERS` answer the operations whose names start with the feature's and a dot.
    - `events` maps each event of `core/events.py` to its listener. `on_fault` starts the warning if a listener fails.
    - `armed_kind` is a subclass of `ArmedKind`, for a feature that stays armed for a whole job.
    - `commands` has the function that gives the output of each of its prompt's commands, from the thread's frames.
    - `explains_errors` is a function that gives a text for a snapshot, or "", from an error and its frames.
    - `periodic` is a function for the resting thread. It gives the seconds until its next call, or None for never.
    - `sessions` has the function that opens a session, for each mode of `attach`.
    """

    def __init__(
        self,
        *,
        operations: str = "",
        events: dict[str, str] | None = None,
        on_fault: str = "a feature failed",
        armed_kind: str = "",
        commands: dict[str, str] | None = None,
        explains_errors: str = "",
        periodic: str = "",
        sessions: dict[str, str] | None = None,
    ) -> None:
        self.operations = operations
        self.events = events or {}
        self.on_fault = on_fault
        self.armed_kind = armed_kind
        self.commands = commands or {}
        self.explains_errors = explains_errors
        self.periodic = periodic
        self.sessions = sessions or {}


features: dict[str, Feature] = {}


def load(path: str) -> Any:
    """What "module:name" names, or the module itself."""
    module_name, _, name = path.partition(":")
    module = __import__(f"raydbg.worker_hook.{module_name}", globals(), None, ("__name__",))
    return getattr(module, name) if name else module
