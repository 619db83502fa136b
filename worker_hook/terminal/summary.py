"""`info`: summaries of arrays, tensors, data frames and nests of them.

It imports none of those libraries: a value can only be theirs if the job has loaded them already.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from ...protocol import nests, parameter_table, spread, statistics
from ...protocol.parameter_table import Parameter
from ...protocol.statistics import Statistics
from ..frameworks import arrays_adapter, shards_adapter
from ..inspection import reprs
from ..support import job


def describe(value: object) -> str:
    if is_instance(value, "torch.nn", "Module"):
        return _table_of(value)
    if (numbers := _numbers_of(value)) is None or (known := _measure(*numbers)) is None:
        return nests.describe(value, _look)
    array, library = numbers
    rows = spread.rows(partial(_slabs, array, library), array.shape, library, known)
    return "\n".join([f"{_head_of(value)} {known}", *rows])


def is_instance(value: object, module: str, name: str) -> bool:
    kind = job.peek(module, name)
    return isinstance(kind, type) and isinstance(value, kind)


def _look(value: Any) -> tuple[str, Iterable[tuple[str, Any]]]:
    kind = type(value).__name__
    if head := _head_of(value):
        known = (numbers := _numbers_of(value)) and _measure(*numbers)
        missing = f" missing={value.isna().sum()}" if is_instance(value, "pandas", "Series") else ""
        return f"{head} {known}" if known else head + missing, ()
    if is_instance(value, "pandas", "DataFrame"):
        return f"{kind} shape={value.shape}", ((repr(name), column) for name, column in value.items())
    if is_instance(value, "torch.nn", "Module"):
        return kind, value.named_parameters()
    if is_instance(value, "_collections_abc", "Mapping"):
        return f"{kind} of {len(value)}", ((reprs.bounded(key, 60)[0], item) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        names = getattr(value, "_fields", None) or (f"[{index}]" for index in itertools.count())
        return f"{kind} of {len(value)}", zip(names, value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return kind, ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    text, whole = reprs.bounded(value, 100)
    return f"{kind} {text}{'' if whole else '...'}", ()


def _head_of(value: Any) -> str:
    """Empty if it is no array."""
    is_tensor = is_instance(value, "torch", "Tensor")
    has_device = is_tensor or is_instance(value, "jax", "Array")
    if not (has_device or is_instance(value, "numpy", "ndarray") or is_instance(value, "pandas", "Series")):
        return ""
    head = f"{type(value).__name__} shape={tuple(value.shape)} dtype={value.dtype}"
    head += f" device={value.device}" if has_device else ""
    head += f" layout={value.layout}" if is_tensor and "strided" not in str(value.layout) else ""
    is_part = is_tensor and shards_adapter.split(value)[0]
    return head + " requires_grad" * (is_tensor and value.requires_grad) + " (this rank's shard:)" * bool(is_part)


def _numbers_of(value: Any) -> tuple[Any, Any] | None:
    """An array, and the module whose functions take it. On a whole DTensor, those would be collectives."""
    if is_instance(value, "torch", "Tensor"):
        return shards_adapter.split(value)[1], sys.modules["torch"]
    if is_instance(value, "pandas", "Series") and getattr(value.dtype, "kind", "O") in "fiu":
        return value.to_numpy("float64", na_value=math.nan), sys.modules["numpy"]
    if is_instance(value, "numpy", "ndarray") and value.dtype.kind in "fiub":
        return value, sys.modules["numpy"]
    return (value, sys.modules["jax.numpy"]) if is_instance(value, "jax", "Array") else None


def _slabs(array: Any, library: Any) -> Iterator[Any]:
    if library is not sys.modules.get("torch"):
        return statistics.slabs(array)
    tensor = arrays_adapter.TorchTensor(array)
    with tensor.reading():
        tensor.check({tensor.device: False})  # At a prompt it may take its time.
    return tensor.real_slabs()


def _measure(array: Any, library: Any) -> Statistics | None:
    try:
        if array is None or "complex" in str(array.dtype):
            return None
        return statistics.of(_slabs(array, library), library, with_mean=False)
    except (arrays_adapter.Unreadable, RuntimeError, TypeError):  # Meta, sparse, quantised or freed.
        return None


def _table_of(module: Any) -> str:
    def measure(tensor: Any) -> Statistics | None:
        return (numbers := _numbers_of(tensor)) and _measure(*numbers)

    parameters = [
        Parameter(name, _shape_of(it), it.requires_grad, measure(it), it.grad is not None, measure(it.grad))
        for name, it in module.named_parameters()
    ]
    buffers = ((name, measure(each)) for name, each in module.named_buffers())
    return parameter_table.render(type(module).__name__, parameters, buffers)


def _shape_of(parameter: Any) -> tuple[int, ...]:
    return () if is_instance(parameter, "torch.nn", "UninitializedParameter") else tuple(parameter.shape)
