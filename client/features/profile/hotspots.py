"""Finds the function of the user's that accounts for some time, or for a difference in time."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ....protocol.ls_entry import place
from .stacks import Function, Weights

_MOST_OF_IT = 0.6


class Hotspot(NamedTuple):
    function: Function
    line: int  # That with the most weight.
    caller: Function | None

    def __str__(self) -> str:
        return f"{self.function.title} ({place(self.function.file, self.line)})"

    def with_caller(self) -> str:
        is_telling = self.caller is not None and self.caller.name not in ("<module>", "main")
        return f"{self}, called by {self.caller.title}" if self.caller and is_telling else str(self)

    def weight_in(self, weights: Weights) -> float:
        """With that of its callees."""
        return sum(weight for stack, weight in weights.items() if self.function in stack.functions)


def by_function(weights: Weights) -> dict[Function, float]:
    """The weight of each of the user's functions, with that of the libraries which it calls."""
    found: dict[Function, float] = defaultdict(float)
    for stack, weight in weights.items():
        found[stack.calls[-1][0]] += weight
    return found


def with_callees(weights: Weights) -> dict[Function, float]:
    found: dict[Function, float] = defaultdict(float)
    for stack, weight in weights.items():
        for function in stack.functions:
            found[function] += weight
    return found


def heaviest(weights: Weights) -> Hotspot | None:
    """The function with the most weight of its own."""
    own = by_function(weights)
    if not own:
        return None
    function = max(own, key=own.__getitem__)
    return _within(function, {stack: weight for stack, weight in weights.items() if stack.calls[-1][0] == function})


def accounting_for(weights: Weights) -> Hotspot | None:
    """The innermost function that, with its callees, has most of the weight. Weights may be negative."""
    totals = with_callees(weights)
    if not totals or (most := max(totals.values())) <= 0:
        return None
    candidates = {function for function, total in totals.items() if total >= _MOST_OF_IT * most}
    depths = {
        function: depth for stack in weights for function, depth in stack.functions.items() if function in candidates
    }
    function = max(depths, key=lambda candidate: (depths[candidate], totals[candidate]))
    own = by_function(weights)
    if own.get(function, 0.0) < totals[function] / 2 and function.name in ("<module>", "main"):
        return heaviest(weights)  # That the whole program takes the time says nothing.
    return _within(function, weights)


def _within(function: Function, weights: Weights) -> Hotspot:
    lines: dict[int, float] = defaultdict(float)
    callers: dict[Function | None, float] = defaultdict(float)
    for stack, weight in weights.items():
        if (depth := stack.functions.get(function)) is not None:
            lines[stack.calls[depth][1]] += weight
            callers[stack.calls[depth - 1][0] if depth else None] += weight
    return Hotspot(function, max(lines, key=lines.__getitem__), max(callers, key=callers.__getitem__))
