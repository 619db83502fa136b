"""Says which patch each library gets. A patch is applied once the job has imported its library."""

from __future__ import annotations

import sys

from ..support import on_import
from . import ways_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType


def register(set_trace: Callable[..., None]) -> None:
    on_import.call("pdb", lambda pdb: vars(pdb).update(set_trace=set_trace))
    on_import.call("ipdb", _patch_ipdb)
    on_import.call("ray._private.worker", _patch_ray)
    on_import.call("torch.distributed", _patch_torch)


def _patch_ipdb(ipdb: ModuleType) -> None:
    def set_trace(frame: FrameType | None = None, context: object = None, cond: bool = True) -> None:
        if cond:
            ways_in.pause_at(frame or sys._getframe(1))

    vars(ipdb).update(set_trace=set_trace, sset_trace=set_trace)


def _patch_ray(worker: ModuleType) -> None:
    from . import ray_patches

    ray_patches.apply()


def _patch_torch(distributed: ModuleType) -> None:
    from ..frameworks import torch_adapter

    torch_adapter.patch(distributed, ways_in.pause_at)
