"""Lays out rows of text in columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Callable

_GAP = "  "
_NARROWEST, _WIDEST = 4, 200  # Of a column that must shrink, and of any in a terminal.
_NARROWEST_TERMINAL = 60
Measure = Callable[[str], int]  # Gives a text's width. The client has rich's `cell_len`, but a job may not load rich.


class Table:
    def __init__(self, headings: Sequence[str], rows: Sequence[Sequence[str]], measure: Measure = len) -> None:
        self._headings, self._rows, self._measure = headings, rows, measure
        self._keep_end: Collection[int] = ()
        self.widths = {index: max(map(measure, column)) for index, column in enumerate(zip(headings, *rows))}

    def shrink_to(self, width: int, *, may_shrink: Collection[int], keep_end: Collection[int]) -> None:
        """Drop the empty columns, and narrow the widest. Cells of the columns `keep_end` lose their start if cut."""
        shown = [index for index in self.widths if any(row[index] for row in self._rows)]
        widths = {index: min(_WIDEST, self.widths[index]) for index in shown}
        while sum(widths.values()) + len(_GAP) * (len(shown) - 1) > max(width, _NARROWEST_TERMINAL):
            shrinking = [index for index in shown if index in may_shrink and widths[index] > _NARROWEST]
            widths[max(shrinking or shown, key=widths.__getitem__)] -= 1
        self.widths, self._keep_end = widths, keep_end

    def line(self, cells: Sequence[str]) -> str:
        return _GAP.join(
            fit(cells[index], width, self._measure, keep_end=index in self._keep_end)
            for index, width in self.widths.items()
        ).rstrip()

    def lines(self) -> list[str]:
        return [self.line(cells) for cells in [self._headings, *self._rows]]


def fit(text: str, width: int, measure: Measure = len, *, keep_end: bool = False) -> str:
    """Pad the text to this width, or cut it and mark the cut with a tilde."""
    if measure(text) <= width:
        return text + " " * (width - measure(text))
    if keep_end:
        return "~" + _crop(text[::-1], width - 1, measure)[::-1]
    return _crop(text, width - 1, measure) + "~"


def _crop(text: str, width: int, measure: Measure) -> str:
    """Cut the text to this width. A space takes the place of a wide character that only half fits."""
    length = 0
    while length < len(text) and measure(text[: length + 1]) <= width:
        length += 1
    return text[:length] + " " * (width - measure(text[:length]))
