"""A debugger for jobs on Ray and Slurm clusters.

With the hook on, every Python process of a job imports this module at start-up. So it imports nothing,
and each public name is loaded when it is first used.
"""

__all__ = [
    "Client",
    "Entry",
    "RaydbgError",
    "Session",
    "Unreachable",
    "catch_nan",
    "install",
    "post_mortem",
    "set_trace",
    "snapshot",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .client.api import Client
    from .client.core.sessions.session import Session
    from .common.errors import RaydbgError, Unreachable
    from .protocol.ls_entry import Entry
    from .protocol.version import __version__ as __version__
    from .worker_hook.startup.boot import catch_nan, install, post_mortem, set_trace, snapshot

_MODULES = {
    "__version__": "protocol.version",
    "Client": "client.api",
    "Session": "client.core.sessions.session",
    "Entry": "protocol.ls_entry",
    "RaydbgError": "common.errors",
    "Unreachable": "common.errors",
    "follow_settings": "worker_hook.startup.boot",  # Only for _raydbg_startup.py.
    "follow_environment": "worker_hook.startup.boot",  # Only for _raydbg_ipython.py.
    "catch_nan": "worker_hook.startup.boot",
    "install": "worker_hook.startup.boot",
    "post_mortem": "worker_hook.startup.boot",
    "set_trace": "worker_hook.startup.boot",
    "snapshot": "worker_hook.startup.boot",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'raydbg' has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(f"raydbg.{_MODULES[name]}", fromlist=[name]), name)
    return value
