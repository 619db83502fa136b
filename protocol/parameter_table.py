"""What `info` shows of a module: its parameters and their gradients, with the suspicious ones first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .spelling import count
from .statistics import Statistics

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


def render(kind: str, parameters: list[Parameter], buffers: Iterable[tuple[str, Statistics | None]]) -> str:
    """Buffers are named only if they hold a NaN, since masks hold Infs by design."""
    usual = _median(each.values for each in parameters), _median(each.gradient for each in parameters)
    any_has_gradient = any(each.has_gradient for each in parameters)
    judged = [(_suspicions(each, *usual, expects_gradient=any_has_gradient), each) for each in parameters]
    judged.sort(key=lambda each: min((rank for rank, _ in each[0]), default=float("inf")))
    suspicious = sum(bool(found) for found, _ in judged)
    rows = [_HEADINGS, *(_cells(each, [text for _, text in sorted(found)]) for found, each in judged[:_MOST_ROWS])]
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS))]
    lines = [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows] * bool(parameters)
    rest = [f"  ... and {len(judged) - _MOST_ROWS:,} more; ask for a part of it"] * (len(judged) > _MOST_ROWS)
    spoilt = [f"  The buffer {name} holds {known.nan:,} NaN" for name, known in buffers if known and known.nan]
    head = f"{kind} with {count(len(parameters), 'parameter')}" + f", {suspicious:,} suspicious" * bool(suspicious)
    return "\n".join([head, *lines, *rest, *spoilt[:_MOST_ROWS]])


def _suspicions(
    parameter: Parameter, usual_value: float, usual_gradient: float, *, expects_gradient: bool
) -> list[tuple[int, str]]:
    """Each with its rank; the gravest has the lowest."""
    values, gradient = parameter.values or Statistics(), parameter.gradient or Statistics()
    signs = [
        (values.nan, f"{values.nan:,} NaN"),
        (values.inf, f"{values.inf:,} Inf"),
        (gradient.nan, f"{gradient.nan:,} NaN in gradient"),
        (gradient.inf, f"{gradient.inf:,} Inf in gradient"),
        (_largest(gradient) > _OUTLIER * usual_gradient > 0, "huge gradient"),
        (_largest(values) > _OUTLIER * usual_value > 0, "huge values"),
        (expects_gradient and parameter.is_trained and not parameter.has_gradient, "no gradient"),
        (usual_gradient and gradient.min == gradient.max == 0 and not gradient.nan + gradient.inf, "zero gradient"),
    ]
    return [(rank, text) for rank, (applies, text) in enumerate(signs) if applies]


def _cells(parameter: Parameter, suspicions: list[str]) -> tuple[str, ...]:
    gradient = _extent(parameter.gradient) if parameter.has_gradient else "none" if parameter.is_trained else "frozen"
    return parameter.name, str(parameter.shape), _extent(parameter.values), gradient, ", ".join(suspicions)


def _extent(known: Statistics | None) -> str:
    return "not read" if known is None else "-" if known.min is None else f"{known.min:.3g} to {known.max:.3g}"


def _largest(known: Statistics | None) -> float:
    return 0.0 if known is None or known.min is None else float(max(abs(known.min), abs(known.max)))


def _median(every: Iterable[Statistics | None]) -> float:
    sizes = sorted(filter(None, map(_largest, every)))
    return sizes[(len(sizes) - 1) // 2] if sizes else 0.0
