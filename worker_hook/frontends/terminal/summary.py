"""`info`: summaries of arrays, tensors, data frames and containers of them.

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

from ....common import histogram, nested, parameter_table, statistics
from ....common.parameter_table import Parameter
from ....common.shards import Measured, Shard
from ....common.statistics import Statistics
from ....protocol.messages import Measurements
from ...core.inspection import looking, reprs
from ...integrations import arrays_adapter
from ...integrations.torch import shards_adapter
from ...runtime import job

_MOST_ITEMS = 100  # More than are shown.


def describe(value: object) -> tuple[str, Measurements]:
    """The summary's text, and what a group's prompt needs to join the shards of all ranks."""
    if is_instance(value, "torch.nn", "Module"):
        return _table_of(value)
    numbers = _numbers_of(value)
    stats = None if numbers is None else _measure(*numbers)
    if numbers is None or stats is None:
        return nested.describe(value, _text_and_children), Measurements("", [])
    array, library = numbers
    slabs = partial(_slabs, array, library)
    shard = _shard_of(value)
    whole_shape = getattr(value, "shape", ())
    text = "\n".join(
        [f"{_head_of(value)} {stats}", *histogram.rows(slabs, array.shape, library, stats, shard, whole_shape)]
    )
    if shard is None or not shard.placements:
        return text, Measurements("", [])
    measured = Measured("", list(whole_shape), stats, shard)
    if stats.nan:
        measured.first_nan = histogram.locate(slabs(), array.shape, library, library.isnan, shard).first
    if stats.inf:
        measured.first_inf = histogram.locate(slabs(), array.shape, library, library.isinf, shard).first
    return text, Measurements("", [measured])


def is_instance(value: object, module: str, name: str) -> bool:
    kind = job.peek(module, name)
    return isinstance(kind, type) and isinstance(value, kind)


def _text_and_children(value: Any) -> tuple[str, Iterable[tuple[str, Any]]]:
    kind = type(value).__name__
    if head := _head_of(value):
        numbers = _numbers_of(value)
        if numbers and (stats := _measure(*numbers)):
            return f"{head} {stats}", ()
        is_column = is_instance(value, "pandas", "Series") and numbers is None
        missing = f" missing={value.isna().sum()}" if is_column else ""
        if why := arrays_adapter.why_unreadable(value):
            return f"{head} (not read: {why})", ()
        return head + missing, ()
    if is_instance(value, "pandas", "DataFrame"):
        return f"{kind} shape={value.shape}", ((repr(name), column) for name, column in value.items())
    if is_instance(value, "torch.nn", "Module"):
        return kind, value.named_parameters()
    if is_instance(value, "_collections_abc", "Mapping"):
        try:
            pairs = looking.pairs_of(value, _MOST_ITEMS)
        except looking.WouldChange:
            return f"{kind}, which is not listed, since that would use it up", ()
        return f"{kind} of {len(value)}", ((reprs.bounded(key, 60)[0], item) for key, item in pairs)
    if isinstance(value, (list, tuple)):
        names = getattr(value, "_fields", None) or (f"[{index}]" for index in itertools.count())
        items = looking.without_own_iterator(value)
        return f"{kind} of {len(items)}", zip(names, items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return kind, ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    text, whole = reprs.bounded(value, 100)
    return f"{kind} {text}{'' if whole else '...'}", ()


def _head_of(value: Any) -> str:
    """An array's type, shape, dtype and the like. Empty if the value is no array."""
    is_tensor = is_instance(value, "torch", "Tensor")
    has_device = is_tensor or is_instance(value, "jax", "Array")
    if not (has_device or is_instance(value, "numpy", "ndarray") or is_instance(value, "pandas", "Series")):
        return ""
    head = f"{type(value).__name__} shape={tuple(value.shape)} dtype={value.dtype}"
    if has_device:
        head += f" device={value.device}"
    if is_tensor and "strided" not in str(value.layout):
        head += f" layout={value.layout}"
    if is_tensor and value.requires_grad:
        head += " requires_grad"
    if (shard := _shard_of(value)) is None:
        return head
    return f"{head} {shard.layout}, {shard.name}:" if shard.placements else f"{head} ({shard.name}:)"


def _shard_of(value: Any) -> Shard | None:
    if shards_adapter.is_dtensor(value):
        return shards_adapter.describe(value)
    name, local = shards_adapter.split(value)
    return Shard(list(getattr(local, "shape", ()))) if name else None


def _numbers_of(value: Any) -> tuple[Any, Any] | None:
    """The value's array, and the module whose functions take it. Of a DTensor, the local shard: no collective runs."""
    if is_instance(value, "torch", "Tensor"):
        return shards_adapter.split(value)[1], sys.modules["torch"]
    if is_instance(value, "pandas", "Series") and getattr(value.dtype, "kind", "O") in "fiu":
        if is_instance(value.dtype, "numpy", "dtype"):  # Then `to_numpy` gives a view.
            return value.to_numpy(), sys.modules["numpy"]
        return value.to_numpy("float64", na_value=math.nan), sys.modules["numpy"]
    if is_instance(value, "numpy", "ndarray") and value.dtype.kind in "fiub":
        return value, sys.modules["numpy"]
    return (value, sys.modules["jax.numpy"]) if is_instance(value, "jax", "Array") else None


def _slabs(array: Any, library: Any) -> Iterator[Any]:
    if (source := arrays_adapter.array_of(array)) is None or is_instance(array, "numpy.ma", "MaskedArray"):
        if source is not None:
            source.check({})
        return statistics.slabs(array)
    with source.reading():
        source.check({source.device: False})  # At a prompt the read may take its time.
    return map(source.real, source.slabs(on_host=False))


def _measure(array: Any, library: Any) -> Statistics | None:
    try:
        if array is None or "complex" in str(array.dtype):
            return None
        return statistics.of(_slabs(array, library), library)
    except (arrays_adapter.Unreadable, RuntimeError, TypeError):  # Meta, sparse, quantised or freed.
        return None


def _table_of(module: Any) -> tuple[str, Measurements]:
    def measure(tensor: Any) -> Statistics | None:
        numbers = _numbers_of(tensor)
        return None if numbers is None else _measure(*numbers)

    parameters = []
    shared = Measurements(type(module).__name__, [])
    for name, tensor in module.named_parameters():
        shape, gradient = _shape_of(tensor), tensor.grad
        shard = shards_adapter.describe(tensor) if shards_adapter.is_dtensor(tensor) else None
        row = Parameter(
            name, shape, tensor.requires_grad, measure(tensor), gradient is not None, measure(gradient), shard
        )
        parameters.append(row)
        if shard is not None:
            shared.tensors.append(Measured(name, list(shape), row.values, shard, is_trained=row.is_trained))
        if shard is not None and shards_adapter.is_dtensor(gradient):
            of_gradient = shards_adapter.describe(gradient)
            shared.tensors.append(Measured(name, list(shape), row.gradient, of_gradient, is_gradient=True))
    buffers = ((name, measure(buffer)) for name, buffer in module.named_buffers())
    return parameter_table.render(shared.module, parameters, buffers), shared


def _shape_of(parameter: Any) -> tuple[int, ...]:
    return () if is_instance(parameter, "torch.nn", "UninitializedParameter") else tuple(parameter.shape)
