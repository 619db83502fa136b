"""Turns the trees of one or several walks into the rows of a table. Nothing here touches the job."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ....common.memory.report import HOST, OTHER_VARIABLES, Holder
from ....common.text import clip
from . import tree
from .tree import Named

_LEAST_BYTES, _LEAST_RISE = 100_000, 10_000
_MOST_LARGE, _MOST_GROWING = 10, 4  # Rows, for each place.
_LEAST_SHARE_OF_GROWTH = 0.25
_LEAST_SHARE_BESIDE_PARAMETERS = 0.25
_LEAST_CONFIRMED = 0.5  # The process must grow by this share of what a holder does, unless that gains objects.
_ESTIMATED_SHARE = 0.01
_LONGEST_PATH = 1000

Series = Sequence[Counter[str]]  # The counts of one holder in each walk.


def of(walks: Sequence[Named], seconds: float, growth: dict[str, float]) -> list[Holder]:
    """`seconds` lie between the first walk and the last. `growth` is that of the whole process, by place."""
    found = []
    for place in [name for name in walks[-1].counts if name not in tree.NO_PLACES]:
        picker = _Picker(place, seconds, growth.get(place, 0.0))
        rows = [row for child in walks[-1].children for row in picker.rows(_in_each(walks, child))]
        rows = [row for row in rows if row.bytes + row.unwritten >= _LEAST_BYTES or row.growth_per_second]
        largest = sorted(rows, key=lambda row: -row.bytes - row.unwritten)
        growing = sorted((row for row in largest[_MOST_LARGE:] if row.growth_per_second), key=_slowness)
        kept = largest[:_MOST_LARGE] + growing[:_MOST_GROWING]
        if (rest := walks[-1].counts[place] - sum(row.bytes for row in kept)) >= _LEAST_BYTES:
            kept.append(Holder(OTHER_VARIABLES, rest, place=place, is_estimate=bool(walks[-1].counts[tree.ESTIMATES])))
        found += kept
    return sorted(found, key=lambda row: -row.bytes)


def _slowness(row: Holder) -> float:
    return -row.growth_per_second


def _in_each(parents: Sequence[Named], child: Named) -> list[Named]:
    return [*(parent.child_like(child) for parent in parents[:-1]), child]


class _Picker:
    def __init__(self, place: str, seconds: float, growth_of_process: float) -> None:
        self._place, self._seconds, self._growth_of_process = place, seconds, growth_of_process

    def rows(self, versions: list[Named]) -> Iterator[Holder]:
        """The rows of the parts that stand out, and one for the rest. `versions` are one value in each walk."""
        named = versions[-1]
        rest = [version.counts.copy() for version in versions]
        growth = self._growth(rest)
        gains_items = len({version.length for version in versions if version.length is not None}) > 1
        is_split = False
        for child in [] if gains_items or named.least_share > 1 else named.children:
            parts = _in_each(versions, child)
            grows = self._growth([part.counts for part in parts]) > _LEAST_SHARE_OF_GROWTH * growth
            if grows or self._is_large_part(child, named):
                yield from self.rows(parts)
                is_split = True
                for counts, part in zip(rest, parts):
                    counts.subtract(part.counts)
        yield self._row(named, rest, is_split=is_split)

    def _is_large_part(self, part: Named, whole: Named) -> bool:
        size, least_share = part.counts[self._place] + part.counts[tree.UNWRITTEN], whole.least_share
        if part.is_member:  # A model is one row, unless a layer keeps much beside its weights.
            size, least_share = size - part.counts[tree.IN_PARAMETERS], _LEAST_SHARE_BESIDE_PARAMETERS
        return size >= max(_LEAST_BYTES, least_share * (whole.counts[self._place] + whole.counts[tree.UNWRITTEN]))

    def _growth(self, series: Series) -> float:
        """Bytes a second, if it rose through the walks, and that is no accident of a sample or a step."""
        rise = series[-1][self._place] - series[0][self._place]
        if rise < _LEAST_RISE or not _rises(series, self._place):
            return 0.0
        rate = rise / self._seconds
        return rate if _rises(series, tree.OBJECTS) or self._growth_of_process >= _LEAST_CONFIRMED * rate else 0.0

    def _row(self, named: Named, series: Series, *, is_split: bool) -> Holder:
        counts = series[-1]
        size = counts[self._place]
        what = named.kind if named.length is None else f"{named.kind} of {named.length:,}"
        row = Holder(clip(named.path, _LONGEST_PATH), size, self._growth(series), self._place, named.function)
        row.what = clip(f"the rest of this {named.kind}" if is_split else what, 100)
        row.is_estimate = counts[tree.ESTIMATES] > _ESTIMATED_SHARE * size
        row.is_partial, row.thread = counts[tree.UNREAD] > 0, clip(named.thread, _LONGEST_PATH)
        row.objects, row.graphs = counts[tree.OBJECTS], counts[tree.GRAPHS]
        row.is_running_sum = counts[tree.RUNNING_SUMS] > 0
        row.in_tracebacks = min(size, counts[tree.IN_TRACEBACKS])
        if self._place == HOST:
            row.in_shared_memory = counts[tree.IN_SHARED_MEMORY]
            row.unwritten = counts[tree.UNWRITTEN] if counts[tree.UNWRITTEN] > max(_LEAST_BYTES, size / 20) else 0
        if named.capacity is not None and named.length:
            row.room = size * (named.capacity - named.length) // named.length
        elif row.unwritten and not _rises(series, tree.OBJECTS):
            row.room = row.unwritten
        return row


def _rises(series: Series, name: str) -> bool:
    """Whether it never fell, and rose in both halves."""
    values = [counts[name] for counts in series]
    return values == sorted(values) and values[0] < values[len(values) // 2] < values[-1]
