"""Tells a tensor of which each rank holds only a part, as under FSDP or tensor parallelism. It calls no collective."""

from __future__ import annotations

import math
from typing import Any

from ....common import shards
from ....common.shards import UNKNOWN_SHARD, Shard
from ...runtime import job

# FSDP 1, DeepSpeed's ZeRO 3 and Megatron set these on a parameter that they have cut up.
_MARKS_OF_A_SHARD = ("_is_flat_param", "_fsdp_flattened", "ds_shape", "tensor_model_parallel")
_DTENSOR_MODULES = ("torch.distributed.tensor", "torch.distributed._tensor")


def is_dtensor(value: object) -> bool:
    return any(type(value) is job.peek(module, "DTensor") for module in _DTENSOR_MODULES)


def split(value: Any) -> tuple[str, Any]:
    """A name for the shard that this rank holds, or "" for the whole; and a plain tensor of it."""
    if not issubclass(type(value), job.peek("torch", "Tensor") or ()):
        return "", value
    own = vars(value)
    if is_dtensor(value):
        return _name_of(describe(value)), value._local_tensor
    if "_local_shards" in own:  # A ShardedTensor.
        return UNKNOWN_SHARD, next((shard.tensor for shard in own["_local_shards"]), None)
    is_shard = any(own.get(mark) for mark in _MARKS_OF_A_SHARD)
    return UNKNOWN_SHARD if is_shard else "", value


def describe(dtensor: Any) -> Shard:
    mesh, placements = dtensor._spec.mesh, dtensor._spec.placements
    with job.load("torch")._C.DisableTorchFunction():
        whole, local = list(dtensor.shape), list(dtensor._local_tensor.shape)
    shard = Shard(local, list(map(repr, placements)), list(mesh.shape), list(mesh.mesh_dim_names or ()))
    shard.coordinate = list(mesh.get_coordinate() or ())
    if shard.coordinate and (cuts := _cuts(placements, shard)) is not None:
        offset, expected = shards.block_of(whole, cuts)
        shard.offset = offset if expected == local else None
    return shard


def glance(dtensor: Any) -> str:
    """A short description with only what is the same on all ranks, so that their stacks still fold."""
    with job.load("torch")._C.DisableTorchFunction():
        return f"{tuple(dtensor.shape)} {dtensor.dtype} {describe(dtensor).layout}"


def _cuts(placements: Any, shard: Shard) -> list[tuple[int, int, int]] | None:
    """The cuts, in the order in which they were made. Under FSDP with tensor parallelism, a strided one came last."""
    cuts: list[tuple[int, int, int]] = []
    strided: list[tuple[int, int, int]] = []
    for place, placement in enumerate(placements):
        if placement.is_replicate() or placement.is_partial():
            continue
        cut = placement.dim, shard.mesh[place], shard.coordinate[place]
        if (factor := getattr(placement, "split_factor", 1)) == 1:
            cuts.append(cut)
            continue
        later = zip(placements[place + 1 :], shard.mesh[place + 1 :])
        if factor != math.prod(size for other, size in later if getattr(other, "dim", None) == placement.dim):
            return None
        strided.insert(0, cut)
    return cuts + strided


def _name_of(shard: Shard) -> str:
    """A name for the shard. Ranks that give the same name should hold the same values."""
    if not shard.coordinate:
        return UNKNOWN_SHARD
    held = [
        f"{axis}={coordinate}"
        for axis, (placement, size, coordinate) in enumerate(zip(shard.placements, shard.mesh, shard.coordinate))
        if size > 1 and not placement.startswith("Replicate")
    ]
    return f"{shard.axes}{shard.mesh} {' '.join(held)}" if held else ""
