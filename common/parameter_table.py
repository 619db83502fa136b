"""What `info` shows of a module: its parameters and their gradients, with the suspicious ones first."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .formats import count
from .shards import Shard
from .statistics import Statistics
from .table import Table

_MOST_ROWS = 30
_OUTLIER = 1000  # So many times the median of the largest values is suspicious.
_HEADINGS = ("parameter", "shape", "values", "gradient", "")


class Parameter(NamedTuple):
    name: str
    shape: tuple[int, ...]
    is_trained: bool
    values: Statistics | None  # None if they cannot be read.
    has_gradient: bool
    gradient: Statistics | None
    shard: Shard | None = None  # If the statistics are only of this rank's part.

    @property
    def size(self) -> int:
        return math.prod(self.shape if self.shard is None else self.shard.shape)


def render(kind: str, parameters: list[Parameter], buffers: Iterable[tuple[str, Statistics | None]]) -> str:
    """The table of a module's parameters. A buffer is named only if it holds a NaN, since masks hold Infs by design."""
    usual_value = _median(parameter.values for parameter in parameters)
    usual_gradient = _median(parameter.gradient for parameter in parameters)
    any_has_gradient = any(parameter.has_gradient for parameter in parameters)
    judged = [
        (_suspicions(parameter, usual_value, usual_gradient, expects_gradient=any_has_gradient), parameter)
        for parameter in parameters
    ]
    judged.sort(key=lambda pair: min((priority for priority, _ in pair[0]), default=float("inf")))
    suspicious = sum(bool(found) for found, _ in judged)
    rows = [_cells(parameter, [text for _, text in sorted(found)]) for found, parameter in judged[:_MOST_ROWS]]
    lines = [f"  {line}" for line in Table(_HEADINGS, rows).lines()] if rows else []
    if len(judged) > _MOST_ROWS:
        lines.append(f"  ... and {len(judged) - _MOST_ROWS:,} more; ask for a part of it")
    with_nan = [f"  The buffer {name} holds {known.nan:,} NaN" for name, known in buffers if known and known.nan]
    head = f"{kind} with {count(len(parameters), 'parameter')}"
    if suspicious:
        head += f", {suspicious:,} suspicious"
    if shards := [parameter.shard for parameter in parameters if parameter.shard is not None]:
        layouts = Counter(shard.layout for shard in shards)
        head += f"; the figures are of this rank's shards, {'mostly ' if len(layouts) > 1 else ''}with "
        head += layouts.most_common(1)[0][0]
    return "\n".join([head, *lines, *with_nan[:_MOST_ROWS]])


def _suspicions(
    parameter: Parameter, usual_value: float, usual_gradient: float, *, expects_gradient: bool
) -> list[tuple[int, str]]:
    """What is suspicious about a parameter, as pairs of a priority and a text. The gravest has the lowest number."""
    values, gradient = parameter.values or Statistics(), parameter.gradient or Statistics()
    checks = [
        (values.nan, f"{values.nan:,} NaN"),
        (values.inf, f"{values.inf:,} Inf"),
        (gradient.nan, f"{gradient.nan:,} NaN in gradient"),
        (gradient.inf, f"{gradient.inf:,} Inf in gradient"),
        (_largest(gradient) > _OUTLIER * usual_gradient > 0, "huge gradient"),
        (_largest(values) > _OUTLIER * usual_value > 0, "huge values"),
        (expects_gradient and parameter.is_trained and not parameter.has_gradient, "no gradient"),
        (usual_gradient and gradient.min == gradient.max == 0 and not gradient.nan + gradient.inf, "zero gradient"),
    ]
    return [(priority, text) for priority, (applies, text) in enumerate(checks) if applies]


def _cells(parameter: Parameter, suspicions: list[str]) -> tuple[str, ...]:
    size, shape = parameter.size, str(parameter.shape)
    gradient = "none" if parameter.is_trained else "frozen"
    gradient = _extent(parameter.gradient, size) if parameter.has_gradient else gradient
    if parameter.shard is not None:
        shape += f" {parameter.shard.block}"
    return parameter.name, shape, _extent(parameter.values, size), gradient, ", ".join(suspicions)


def _extent(known: Statistics | None, size: int) -> str:
    if known is None:
        return "not read"
    extent = "-" if known.min is None else f"{known.min:.3g} to {known.max:.3g}"
    return f"{extent} in {known.seen:,} of {size:,}" if known.seen < size else extent


def _largest(known: Statistics | None) -> float:
    return 0.0 if known is None or known.min is None else float(max(abs(known.min), abs(known.max)))


def _median(statistics: Iterable[Statistics | None]) -> float:
    sizes = sorted(filter(None, map(_largest, statistics)))
    return sizes[(len(sizes) - 1) // 2] if sizes else 0.0
