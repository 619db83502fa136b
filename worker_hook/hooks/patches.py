"""Says which patch each library gets. A patch is applied once the job has imported its library."""

from __future__ import annotations

import sys

from ..support import on_import
from ..support.entry_points import entry_point
from . import ways_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType


def register(set_trace: Callable[..., None], *other_entry_points: Callable[..., object]) -> None:
    for function in (set_trace, *other_entry_points):
        entry_point(function)
    on_import.call("pdb", lambda pdb: vars(pdb).update(set_trace=set_trace))
    on_import.call("ipdb", _patch_ipdb)
    on_import.call("ray._private.worker", _patch_ray)
    on_import.call("torch.distributed", _patch_torch)
    on_import.call("torch._dynamo.eval_frame", _patch_dynamo)


def _patch_ipdb(ipdb: ModuleType) -> None:
    @entry_point
    def set_trace(frame: FrameType | None = None, context: object = None, cond: bool = True) -> None:
        if cond:
            ways_in.pause_at(frame or sys._getframe(1))

    set_trace.__module__, set_trace.__qualname__ = "ipdb", "set_trace"  # So that a job can pickle it.
    vars(ipdb).update(set_trace=set_trace, sset_trace=set_trace)


def _patch_ray(worker: ModuleType) -> None:
    from . import ray_patches

    ray_patches.apply()


def _patch_torch(distributed: ModuleType) -> None:
    from ..frameworks import torch_adapter

    torch_adapter.patch(distributed, ways_in.pause_at)


def _patch_dynamo(eval_frame: ModuleType) -> None:
    from ..frameworks import dynamo_adapter

    dynamo_adapter.patch(eval_frame)
