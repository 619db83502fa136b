"""Takes a module or a nested value apart into named tensors and plain values."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ....common.errors import RaydbgError
from ....protocol.features.diff import MOST_LEAVES
from ...core.inspection import looking, reprs
from ...integrations.torch import training_adapter
from ...runtime import job

_DEEPEST = 20


def of(value: object, expression: str) -> dict[str, Any]:
    """The leaves of `value`, by name. A value that has no parts is named by the expression."""
    found = list(islice(_walk(value, "", 0), MOST_LEAVES + 1))
    if len(found) > MOST_LEAVES:
        raise RaydbgError(f"it has more than {MOST_LEAVES:,} parts; compare a part of it, or make one tensor of them")
    named: dict[str, Any] = {}
    for name, leaf in found:
        while name in named:  # As the keys "a.b", and "b" under "a", would be.
            name += "'"
        named[name or expression] = leaf
    return named


def _walk(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > _DEEPEST:
        raise RaydbgError(f"it is nested more than {_DEEPEST} deep, or holds itself; compare a part of it")
    if (parts := _parts_of(value)) is None:
        yield path, value
        return
    for name, part in parts:
        separator = "" if name[:1] == "[" or not path else "."
        yield from _walk(part, f"{path}{separator}{name}", depth + 1)


def _parts_of(value: Any) -> Iterable[tuple[str, Any]] | None:
    if training_adapter.is_module(value):
        return training_adapter.tensors_of(training_adapter.unwrapped(value))
    if isinstance(value, job.peek("numpy.ma", "MaskedArray") or ()):
        return [("data", value.data), ("mask", value.mask)]
    if training_adapter.is_optimizer(value):
        return value.state_dict().items()  # type: ignore[no-any-return]
    if isinstance(value, job.peek("_collections_abc", "Mapping")):
        try:
            pairs = looking.pairs_of(value, MOST_LEAVES + 1)
        except looking.WouldChange:
            return None
        return [(key[:300] if type(key) is str else f"[{reprs.bounded(key, 60)[0]}]", item) for key, item in pairs]
    if isinstance(value, (list, tuple)):
        items = looking.without_own_iterator(value)
        return zip(getattr(value, "_fields", None) or map("[{}]".format, range(len(items))), items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return None
