"""The table of patches: for each library, the functions that raydbg wraps or replaces.

A library's rows are loaded as the job begins to import it, and each is applied once its module has been imported. The
rows are in the adapters, beside the other private names of that library. Here they meet the code that they call.
"""

from __future__ import annotations

from .. import IS_POSIX, done
from ..integrations import error_handlers_adapter, spawn_adapter
from ..runtime import on_import
from . import entry_points

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..runtime.patching import Patch

    SetTrace = Callable[..., None]

# Many programs import multiprocessing, and start no child. It imports this only for its first.
_STARTS_CHILDREN = "multiprocessing.popen_fork"


def register(library: str, set_trace: SetTrace | None) -> None:
    """Register a library's patches. Given `set_trace`, raydbg also takes the place of that library's own debugger."""
    if not IS_POSIX and library != "ray":  # There, the hook only hands its settings to a Ray cluster.
        return
    if library in ALWAYS and f"patches of {library}" not in done:
        done[f"patches of {library}"] = None
        for patch in ALWAYS[library]():
            patch.register()
    if set_trace is not None and library in FOR_BREAKPOINTS and f"debugger of {library}" not in done:
        done[f"debugger of {library}"] = None
        for patch in FOR_BREAKPOINTS[library](set_trace):
            patch.register()


def _ray() -> list[Patch]:
    from . import ray_patches

    on_import.call("ray._private.worker", lambda worker: ray_patches.catch_up())
    return ray_patches.rows()


def _torch() -> list[Patch]:
    from ..integrations.torch import dynamo_adapter
    from . import torch_patches

    on_import.call("torch", _after_torch)
    on_import.call("torch._dynamo.eval_frame", dynamo_adapter.exempt_entry_points)
    error_handlers = error_handlers_adapter.of_torch(
        entry_points.on_last_failure, entry_points.capture_task_error, entry_points.prepare_for_task_errors
    )
    return [*torch_patches.rows(), *dynamo_adapter.rows(), *error_handlers]


def _after_torch(_: object) -> None:
    from . import resting

    resting.begin_beside_threads()


def _pytest() -> list[Patch]:
    from . import pytest_patches

    return pytest_patches.rows()


def _cloudpickle(*modules: str) -> list[Patch]:
    from ..integrations.cloudpickle import cloudpickle_adapter, sent_code

    return [cloudpickle_adapter.on_pickled_function(module, sent_code.save_source) for module in modules]


def _pool(module: str) -> list[Patch]:
    return error_handlers_adapter.of_pool(module, entry_points.capture_task_error, entry_points.prepare_for_task_errors)


def _spawned_children(module: str) -> list[Patch]:
    register(_STARTS_CHILDREN, None)  # Such a child has not inherited those patches.
    return [spawn_adapter.take_from_parent(module, entry_points.take_up_reloads)]


def _rays_debugger(set_trace: SetTrace) -> list[Patch]:
    from . import ray_patches

    return ray_patches.debugger_rows()


def _pdb(set_trace: SetTrace) -> list[Patch]:
    from . import pdb_patches

    return pdb_patches.pdb_rows(set_trace)


def _ipdb(set_trace: SetTrace) -> list[Patch]:
    from . import pdb_patches

    return pdb_patches.ipdb_rows()


def _pytests_debugger(set_trace: SetTrace) -> list[Patch]:
    from ..integrations import pytest_adapter

    return [pytest_adapter.replace_set_trace(set_trace)]


def _torchs_debugger(set_trace: SetTrace) -> list[Patch]:
    from ..integrations.torch import torch_adapter

    return [torch_adapter.replace_breakpoint(entry_points.pause_at)]


# The patches that apply however the hook was turned on. `boot.py` repeats the keys of both tables.
ALWAYS: dict[str, Callable[[], list[Patch]]] = {
    "_pytest": _pytest,
    "cloudpickle": lambda: _cloudpickle("cloudpickle.cloudpickle", "cloudpickle.cloudpickle_fast"),
    "concurrent.futures.process": lambda: _pool("concurrent.futures.process"),
    "hydra": lambda: error_handlers_adapter.of_hydra(entry_points.on_failure, entry_points.on_last_failure),
    "joblib": lambda: [
        *_cloudpickle("joblib.externals.cloudpickle.cloudpickle"),
        *_pool("joblib.externals.loky.process_executor"),
        *_spawned_children(spawn_adapter.JOBLIB),
    ],
    "multiprocessing.pool": lambda: _pool("multiprocessing.pool"),
    # A child only saves here: its parent may be waiting with a time-out. For a post-mortem, see `uncaught.py`.
    _STARTS_CHILDREN: lambda: error_handlers_adapter.of_child(entry_points.save_failure),
    "multiprocessing.spawn": lambda: _spawned_children(spawn_adapter.MULTIPROCESSING),
    "ray": _ray,
    "submitit": lambda: error_handlers_adapter.of_submitit(entry_points.on_last_failure),
    "torch": _torch,
}
# The patches that apply only when raydbg handles `breakpoint()`.
FOR_BREAKPOINTS: dict[str, Callable[[SetTrace], list[Patch]]] = {
    "_pytest": _pytests_debugger,
    "ipdb": _ipdb,
    "pdb": _pdb,
    "ray": _rays_debugger,
    "torch": _torchs_debugger,
}
