"""`info`: summaries of arrays, tensors, data frames and nests of them.

It imports none of those libraries: a value can only be theirs if the job has loaded them already.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ..inspection import reprs
from ..support import job

_MOST_ITEMS = 20
_MOST_LINES = 200
_DEEPEST = 5
_SLAB = 1 << 22  # Elements examined at a time, so that the masks stay small beside a huge array.


def describe(value: object) -> str:
    lines = list(itertools.islice(_lines(value, "", 0), _MOST_LINES + 1))
    return "\n".join(lines[:_MOST_LINES] + ["... (ask for a part of it)"] * (len(lines) > _MOST_LINES))


def is_instance(value: object, module: str, name: str) -> bool:
    kind = job.peek(module, name)
    return isinstance(kind, type) and isinstance(value, kind)


def _lines(value: Any, label: str, depth: int) -> Iterator[str]:
    head, children = _look(value)
    yield f"{'  ' * depth}{label}{head}"
    if depth < _DEEPEST:
        for index, (name, child) in enumerate(children):
            if index == _MOST_ITEMS:
                yield f"{'  ' * (depth + 1)}... and more"
                break
            yield from _lines(child, f"{name}: ", depth + 1)


def _look(value: Any) -> tuple[str, Iterable[tuple[str, Any]]]:
    kind = type(value).__name__
    if is_instance(value, "torch", "Tensor"):
        grad = " requires_grad" if value.requires_grad else ""
        head = f"{kind} shape={tuple(value.shape)} dtype={value.dtype} device={value.device}{grad}"
        return head + _statistics(value.detach(), sys.modules["torch"]), ()
    if is_instance(value, "pandas", "DataFrame"):
        return f"{kind} shape={value.shape}", ((repr(name), column) for name, column in value.items())
    if is_instance(value, "pandas", "Series"):
        numeric = getattr(value.dtype, "kind", "O") in "fiu"
        numbers = _statistics(value.to_numpy("float64", na_value=math.nan), sys.modules["numpy"]) if numeric else ""
        return (
            f"{kind} shape={value.shape} dtype={value.dtype}{numbers or f' missing={value.isna().sum()}'}",
            (),
        )
    if is_instance(value, "numpy", "ndarray"):
        numbers = _statistics(value, sys.modules["numpy"]) if value.dtype.kind in "fiub" else ""
        return f"{kind} shape={value.shape} dtype={value.dtype}{numbers}", ()
    if is_instance(value, "jax", "Array"):
        head = f"{kind} shape={value.shape} dtype={value.dtype} device={value.device}"
        return head + _statistics(value, sys.modules["jax.numpy"]), ()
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


def _statistics(array: Any, library: Any) -> str:
    low, high, nans, infinities = math.inf, -math.inf, 0, 0
    try:
        for slab in _slabs(array):
            nans += int(library.isnan(slab).sum())
            infinities += int(library.isinf(slab).sum())
            finite = slab[library.isfinite(slab)]
            if math.prod(finite.shape):
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    except (RuntimeError, TypeError, NotImplementedError):  # Meta, sparse, complex or quantised.
        return ""
    extent = f" min={low:.6g} max={high:.6g}" if low <= high else ""
    return f"{extent} nan={nans} inf={infinities}"


def _slabs(array: Any) -> Iterator[Any]:
    size = math.prod(array.shape)
    if size <= _SLAB:
        yield array.reshape(-1)
    elif (rows := _SLAB // (size // array.shape[0])) == 0:
        for index in range(array.shape[0]):
            yield from _slabs(array[index])
    else:
        for start in range(0, array.shape[0], rows):
            yield array[start : start + rows].reshape(-1)
