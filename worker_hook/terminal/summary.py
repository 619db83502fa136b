"""`info`: summaries of arrays, tensors, data frames and nests of them.

It imports none of those libraries: a value can only be theirs if the job has loaded them already.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import sys
from collections.abc import Iterable
from typing import Any

from ...protocol import nests, statistics
from ..inspection import reprs
from ..support import job


def describe(value: object) -> str:
    return nests.describe(value, _look)


def is_instance(value: object, module: str, name: str) -> bool:
    kind = job.peek(module, name)
    return isinstance(kind, type) and isinstance(value, kind)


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
    try:
        return f" {statistics.of(statistics.slabs(array), library, with_mean=False)}"
    except (RuntimeError, TypeError, NotImplementedError):  # Meta, sparse, complex or quantised.
        return ""
