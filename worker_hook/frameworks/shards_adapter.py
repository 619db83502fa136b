"""Tells a tensor of which each rank holds only a part, as under FSDP or tensor parallelism."""

from __future__ import annotations

from typing import Any

from ...protocol.fingerprints import UNKNOWN_SHARD
from ..support import job

# FSDP 1, DeepSpeed's ZeRO 3 and Megatron set these on a parameter that they have cut up.
_MARKS_OF_A_SHARD = ("_is_flat_param", "_fsdp_flattened", "ds_shape", "tensor_model_parallel")


def split(value: Any) -> tuple[str, Any]:
    """Which shard this rank holds, or "" for the whole; and a plain tensor of it. It calls no collective."""
    if not issubclass(type(value), job.peek("torch", "Tensor") or ()):
        return "", value
    own = vars(value)
    if type(value).__name__ == "DTensor":
        coordinates = value.device_mesh.get_coordinate() or ()
        held = [(axis, at) for axis, at in enumerate(coordinates) if not value.placements[axis].is_replicate()]
        return _name_of(value.device_mesh, held), value._local_tensor
    if "_local_shards" in own:  # A ShardedTensor.
        return UNKNOWN_SHARD, next((each.tensor for each in own["_local_shards"]), None)
    return UNKNOWN_SHARD if any(own.get(each) for each in _MARKS_OF_A_SHARD) else "", value


def _name_of(mesh: Any, held: list[tuple[int, int]]) -> str:
    return ",".join(f"{axis}:{at}" for axis, at in held if mesh.size(axis) > 1)
