"""Writes the format of torch.distributed.checkpoint from single ranks, with no collective.

Its own `save` gathers plans and results through the process group. Here each rank leaves them in a file instead.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Any, Callable

from ....common.errors import RaydbgError
from ....common.shards import UNKNOWN_SHARD
from ...runtime import job
from . import cuda_adapter, shards_adapter, training_adapter

_DCP = "torch.distributed.checkpoint"
_INDEX_OF_RANK = ".index-of-rank"
_SAMPLED = 8


def is_container(value: object) -> bool:
    return type(value) in (dict, list, tuple)


def _items_of(container: Any) -> Any:
    return container.values() if type(container) is dict else container


def members_of(value: Any) -> list[Any]:
    """What its lists and dicts hold, or else the value itself."""
    return [member for item in _items_of(value) for member in members_of(item)] if is_container(value) else [value]


def is_worth_saving(value: object) -> bool:
    """Whether it is a model, an optimizer, a scheduler or a loss scaler, or a list or a dict of those."""
    if is_container(value):
        return bool(value) and all(not is_container(item) and is_worth_saving(item) for item in _items_of(value))
    others = (job.peek("torch.optim.lr_scheduler", "LRScheduler"), job.peek("torch.amp.grad_scaler", "GradScaler"))
    if training_adapter.is_module(value):
        return bool(training_adapter.tensors_of(value))
    return training_adapter.is_optimizer(value) or issubclass(type(value), tuple(filter(None, others)))


def state_of(name: str, value: Any) -> Any:
    """The value's state dict, or the value itself if it has none. Under FSDP2, that has this rank's shards."""
    if type(value) is dict:
        return {key: state_of(name, item) for key, item in value.items()}
    if is_container(value):
        states = [state_of(name, item) for item in value]
        return value if all(state is item for state, item in zip(states, value)) else states
    if type(value).__name__ == "ZeroRedundancyOptimizer":
        raise RaydbgError(f"only a collective can gather {name}; to save the rest, give their names after the folder")
    if not training_adapter.is_module(value):
        return value.state_dict() if hasattr(value, "state_dict") else value
    is_fsdp_1 = any(type(module).__name__ == "FullyShardedDataParallel" for module in value.modules())
    kinds = {shards_adapter.split(tensor)[0] for _, tensor in training_adapter.tensors_of(value)}
    if is_fsdp_1 or UNKNOWN_SHARD in kinds:
        raise RaydbgError(f"{name} is sharded by FSDP 1, DeepSpeed or Megatron, which only they can save")
    with _without_resharding(value):
        state = value.state_dict(keep_vars=True)
    shards = _shards_of_gathered(value)
    is_tensor = job.peek("torch", "is_tensor")
    for key, part in state.items():
        state[key] = shards.get(id(part), part).detach() if is_tensor(part) else part
    return state


def updates_made(values: list[Any]) -> int:
    """The count of steps that these optimizers keep. If they keep none, how often the weights have been changed."""
    states = [state for value in filter(training_adapter.is_optimizer, values) for state in value.state.values()]
    if steps := [int(state["step"]) for state in states if "step" in state]:
        return max(steps)
    modules = list(filter(training_adapter.is_module, values))
    shards = {key: shard for module in modules for key, shard in _shards_of_gathered(module).items()}
    weights = [shards.get(id(weight), weight) for module in modules for weight in module.parameters()]
    return max(training_adapter.changes_to(weights), default=0)


def sample_of_weights(values: list[Any]) -> list[tuple[str, object]]:
    """The name of each parameter of these models, with a few of its values unless it is sharded."""
    sample: list[tuple[str, object]] = []
    with cuda_adapter.on_own_stream():
        for module in filter(training_adapter.is_module, values):
            shards = _shards_of_gathered(module)
            for name, weight in module.named_parameters():
                is_plain = type(weight) is job.peek("torch.nn", "Parameter") and not (
                    weight.is_meta or weight.is_sparse
                )
                is_whole = is_plain and id(weight) not in shards and weight.is_contiguous()
                sample.append((name, weight.detach().view(-1)[:_SAMPLED].tolist() if is_whole else None))
    return sample


def _shards_of_gathered(model: Any) -> dict[int, Any]:
    """The shard of each parameter of FSDP2's, by the id of what stands in its place just now."""
    found = {}
    for module in model.modules():
        if (state := module._get_fsdp_state() if hasattr(type(module), "_get_fsdp_state") else None) is not None:
            for group in filter(None, getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]):
                for parameter in group.fsdp_params:
                    place = parameter._module_info
                    found[id(getattr(place.module, place.param_name))] = parameter.sharded_param
    return found


@contextlib.contextmanager
def _without_resharding(model: Any) -> Iterator[None]:
    """FSDP2's hook would free the gathered parameters, which the job may be in the middle of using."""
    hooks_before = {module: module._state_dict_pre_hooks for module in model.modules() if module._state_dict_pre_hooks}
    try:
        for module, hooks in hooks_before.items():
            kept = [(key, hook) for key, hook in hooks.items() if getattr(hook, "__name__", "") != "to_sharded_hook"]
            vars(module)["_state_dict_pre_hooks"] = type(hooks)(kept)
        yield
    finally:
        for module, hooks in hooks_before.items():
            vars(module)["_state_dict_pre_hooks"] = hooks


class RankWriter:
    """One rank's part of a checkpoint. It holds the job's own tensors, and no copies."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._planner = job.load(_DCP).DefaultSavePlanner()
        self._planner.set_up_planner(state, is_coordinator=True)
        self._plan = self._planner.create_local_plan()
        self._parts = self._planner.state_dict
        self._versions = training_adapter.changes_to(list(self._parts.values()))

    @property
    def keys(self) -> list[str]:
        return sorted(self._parts)

    @property
    def shards(self) -> list[tuple[str, list[int]]]:
        """The name and the offsets of each part of which other ranks hold the rest."""
        return [(item.index.fqn, list(item.index.offset)) for item in self._plan.items if self._is_shard(item)]

    def leave_out_whole_parts(self) -> None:
        self._plan = dataclasses.replace(self._plan, items=list(filter(self._is_shard, self._plan.items)))

    @property
    def size(self) -> int:
        return sum(map(_bytes_of, self._plan.items))

    def write(self, folder: str, rank: int, on_progress: Callable[[int], None]) -> None:
        writer = job.load(_DCP).FileSystemWriter(folder, per_thread_copy_ahead=0)
        plan = writer.prepare_global_plan([self._plan] * (rank + 1))[rank]  # That names the rank's file.
        resolve = self._planner.resolve_data

        def resolve_and_count(item: Any) -> Any:
            on_progress(_bytes_of(item))
            return resolve(item)

        self._planner.resolve_data = resolve_and_count
        with cuda_adapter.on_own_stream():
            results = writer.write_data(plan, self._planner).value()
        if training_adapter.changes_to(list(self._parts.values())) != self._versions:
            raise RaydbgError("the job changed its tensors while they were being saved; pause it first")
        with open(os.path.join(folder, f"{_INDEX_OF_RANK}-{rank}"), "xb") as out:
            job.load("pickle").dump((plan, results), out)
            out.flush()
            os.fsync(out.fileno())

    def _is_shard(self, item: Any) -> bool:
        return bool(shards_adapter.split(self._parts[item.index.fqn])[0])


def _bytes_of(item: Any) -> int:
    data = item.tensor_data
    return 0 if data is None else math.prod(data.chunk.sizes) * int(data.properties.dtype.itemsize)


def write_index(folder: str, writers: int) -> int:
    """Check that every shard is in the folder, and only then make it a checkpoint. Gives the bytes of its data."""
    files = [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.startswith(_INDEX_OF_RANK)]
    if len(files) != writers:
        raise RaydbgError(
            f"it sees the files of only {len(files)} of {writers} ranks; use a folder that all nodes share"
        )
    plans, results = [], []
    seen: set[tuple[str, object]] = set()
    for file in files:
        with open(file, "rb") as stream:
            plan, written = job.load("pickle").load(stream)
        # Ranks may hold some shards in common.
        plans.append(dataclasses.replace(plan, items=[item for item in plan.items if _key(item.index) not in seen]))
        results.append([result for result in written if _key(result.index) not in seen])
        seen.update(_key(item.index) for item in plan.items)
    _check_whole([item for plan in plans for item in plan.items])
    size = _check_on_disk(folder, [result for some in results for result in some])
    dcp = job.load(_DCP)
    planner = dcp.DefaultSavePlanner()
    planner.set_up_planner({}, is_coordinator=True)
    dcp.FileSystemWriter(folder, overwrite=False).finish(planner.create_global_plan(plans)[1], results)
    for file in files:
        os.unlink(file)
    return size


def _key(index: Any) -> tuple[str, object]:
    return index.fqn, index.offset and tuple(index.offset)


def _check_whole(items: list[Any]) -> None:
    lacking: dict[str, int] = {}
    for item in items:
        if (data := item.tensor_data) is not None:
            whole = lacking.get(item.index.fqn, math.prod(data.size))
            lacking[item.index.fqn] = whole - math.prod(data.chunk.sizes)
    if names := [name for name, elements in lacking.items() if elements]:
        more = f" and of {len(names) - 1} more" if len(names) > 1 else ""
        raise RaydbgError(f"shards of {names[0]}{more} are missing; all ranks that hold them must be alive, and chosen")


def _check_on_disk(folder: str, results: list[Any]) -> int:
    ends: dict[str, int] = {}
    for place in (result.storage_data for result in results):
        ends[place.relative_path] = max(ends.get(place.relative_path, 0), place.offset + place.length)
    for name, end in ends.items():
        with open(os.path.join(folder, name), "rb") as stream:  # Opening it makes NFS look again.
            if os.fstat(stream.fileno()).st_size < end:
                raise RaydbgError(f"{name} is shorter than what was written to it")
    return sum(ends.values())
