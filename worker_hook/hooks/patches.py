"""Says which patch each library gets. A patch is applied once the job has imported its library."""

from __future__ import annotations

from .. import IS_POSIX
from ..frameworks import catchers_adapter
from ..support import on_import
from ..support.entry_points import entry_point
from . import ways_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType


def register(*entry_points: Callable[..., object]) -> None:
    """Those that apply however the hook was turned on."""
    for function in entry_points:
        entry_point(function)
    on_import.call("ray._private.worker", _patch_ray)
    if not IS_POSIX:  # There, the hook only hands its settings to a Ray cluster.
        return
    on_import.call("torch.distributed.distributed_c10d", _patch_torch)
    on_import.call("torch._dynamo.eval_frame", _patch_dynamo)
    on_import.call("_pytest", _patch_pytest)
    for name in ("cloudpickle.cloudpickle", "cloudpickle.cloudpickle_fast", "joblib.externals.cloudpickle.cloudpickle"):
        on_import.call(name, _patch_cloudpickle)
    for name in ("hydra.core.utils", "submitit.core.utils", "torch.multiprocessing.spawn"):
        on_import.call(name, _patch_catcher)
    for name in catchers_adapter.OF_CHILDREN:
        on_import.call(name, _patch_for_children)


def register_for_breakpoints(set_trace: Callable[..., None]) -> None:
    """Those that apply only if `breakpoint()` is ours."""

    def patch_pdb(pdb: ModuleType) -> None:
        from . import pdb_patches

        pdb_patches.patch_pdb(pdb, set_trace)

    def patch_pytest(debugging: ModuleType) -> None:
        from ..frameworks import pytest_adapter

        pytest_adapter.replace_set_trace(debugging, set_trace)

    on_import.call("ray._private.worker", _patch_rays_breakpoint)
    if IS_POSIX:
        on_import.call("pdb", patch_pdb)
        on_import.call("ipdb", _patch_ipdb)
        on_import.call("_pytest.debugging", patch_pytest)
        on_import.call("torch.distributed", _patch_torchs_breakpoint)


def _patch_ipdb(ipdb: ModuleType) -> None:
    from . import pdb_patches

    pdb_patches.patch_ipdb(ipdb)


def _patch_ray(worker: ModuleType) -> None:
    from . import ray_patches

    ray_patches.apply()


def _patch_rays_breakpoint(worker: ModuleType) -> None:
    from . import ray_patches

    ray_patches.take_breakpoints()


def _patch_torch(c10d: ModuleType) -> None:
    from ..frameworks import torch_adapter

    def on_set_up(change: int) -> None:
        from . import watchdog

        watchdog.on_set_up(change)

    torch_adapter.extend_time_outs(c10d, on_set_up)


def _patch_torchs_breakpoint(distributed: ModuleType) -> None:
    from ..frameworks import torch_adapter

    torch_adapter.replace_breakpoint(distributed, ways_in.pause_at)


def _patch_dynamo(eval_frame: ModuleType) -> None:
    from ..frameworks import dynamo_adapter

    dynamo_adapter.patch(eval_frame)


def _patch_pytest(package: ModuleType) -> None:
    from . import pytest_patches

    pytest_patches.apply()


def _patch_cloudpickle(module: ModuleType) -> None:
    from ..frameworks import cloudpickle_adapter, sent_code

    cloudpickle_adapter.on_pickled_function(module, sent_code.save_source)


def _patch_catcher(module: ModuleType) -> None:
    catchers_adapter.patch(module, ways_in.on_failure)


def _patch_for_children(module: ModuleType) -> None:
    """These never pause: a parent may be waiting with a time-out. For a whole child, `uncaught.py` does that."""
    catchers_adapter.patch_for_children(module, ways_in.save_failure)
