"""The text with which a stop for a NaN begins."""

from __future__ import annotations

from typing import Any, NamedTuple

from ....common import histogram, statistics
from ...integrations import arrays_adapter
from ...integrations.torch import training_adapter
from .places import Place

_MOST_INPUTS = 8
FROM_OUTSIDE = "It came in with the data, the weights or a constant: no operation that was checked made it."


class LastInf(NamedTuple):
    operation: str
    place: Place


class Overwritten(NamedTuple):
    """Stands for an input that was too large to copy before an operator wrote over it."""

    dtype: str
    shape: tuple[int, ...]
    extremes: Any

    def __repr__(self) -> str:
        low, high = self.extremes.tolist()
        return f"{self.dtype} {self.shape} min={low:.6g} max={high:.6g}; overwritten, and too large to keep"


def inside(place: Place | None) -> str:
    path = place.module_path() if place else ""
    return f" in {path}" if path else ""


def rows_for(inputs: list[Any], result: Any) -> list[str]:
    rows = [f"$inputs[{index}]: {describe(value)}" for index, value in enumerate(inputs[:_MOST_INPUTS])]
    return [*rows, f"$result: {describe(result)}"]


def describe(value: Any) -> str:
    if isinstance(value, (Overwritten, int, float, complex)):
        return repr(value)
    with training_adapter.unseen():
        tensor = arrays_adapter.TorchTensor(value)
        head = f"{tensor.dtype.removeprefix('torch.')} {tensor.shape}"
        try:
            tensor.check({tensor.device: False})
        except arrays_adapter.Unreadable:
            return head
        found = statistics.of(map(tensor.real, tensor.slabs(on_host=False)), tensor.library)
        if not (tensor.shape and (found.nan or found.inf)):
            return f"{head} {found}"
        test = tensor.library.isnan if found.nan else tensor.library.isinf
        first = histogram.locate(
            map(tensor.real, tensor.slabs(on_host=False)), tensor.shape, tensor.library, test
        ).first
        return f"{head} {found}; the first {'NaN' if found.nan else 'Inf'} is at {first}"


def last_inf(last: LastInf | None) -> list[str]:
    return [f"The last Inf from finite values was made by {last.operation} at {_quoted(last.place)}"] if last else []


def forward_line(place: Place | None) -> str:
    if place is None:
        return "Its forward pass ran before the check was on; the next step will show that line."
    return f"Its forward pass is at {_quoted(place)}"


def earlier_line(place: Place) -> str:
    return f"It was made inside the call at {_quoted(place)}"


def text(headline: str, rows: list[str]) -> str:
    return "\n  ".join([headline, *rows])


def _quoted(place: Place) -> str:
    line = place.text()[:200]
    return f"{place}:\n      {line}" if line else f"{place}."
